"""What the user asks of a curve's fit, beyond the formula."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from fitcli.core.families.family import Loss
from fitcli.core.solvers.marquardt import Box
from fitcli.errors import UsageError
from fitcli.fitting.curves.curve import Curve


class Settings(NamedTuple):
    """Parameters go by name."""

    start: Mapping[str, float] = {}  # with every free parameter, there is no search
    holds: Mapping[str, float] = {}
    bounds: Mapping[str, tuple[float, float]] = {}  # an open end is infinite
    loss: Loss | None = None  # None for least squares
    most_steps: int | None = None
    is_named: bool = False  # the answer takes its canonical form, whatever the start


def box_of(curve: Curve, settings: Settings) -> Box:
    """A parameter that is held has that value for both its bounds."""
    box = Box(np.full(len(curve.parameters), -np.inf), np.full(len(curve.parameters), np.inf))
    for position, name in enumerate(curve.parameters):
        low, high = settings.bounds.get(name, (-np.inf, np.inf))
        for option, values in (("--init", settings.start), ("--hold", settings.holds)):
            if name in values and not low <= values[name] <= high:
                raise UsageError(f"{option} puts {name} at {values[name]:g}, outside its bound {low:g}:{high:g}")
        box.low[position], box.high[position] = settings.holds.get(name, low), settings.holds.get(name, high)
    return box
