"""What the user asks of a curve's fit, beyond the formula."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from fitcli.core.families.family import Loss
from fitcli.core.solvers.marquardt import Box
from fitcli.errors import UsageError, quote
from fitcli.fitting.curves.curve import Curve
from fitcli.fitting.curves.named import curve_name
from fitcli.fitting.parameters import Parameters
from fitcli.fitting.setup import CurveSetup
from fitcli.options.values import finite_number


class Settings(NamedTuple):
    """Parameters go by name."""

    start: Mapping[str, float] = {}  # with every free parameter, there is no search
    holds: Mapping[str, float] = {}
    bounds: Mapping[str, tuple[float, float]] = {}  # an open end is infinite
    loss: Loss | None = None  # None for least squares
    most_steps: int | None = None
    is_named: bool = False  # the answer takes its canonical form, whatever the start


def settings_of(setup: CurveSetup, parameters: Parameters) -> Settings:
    holds = parameters.assignments(setup.holds, "--hold")
    bounds = parameters.assigned_texts(setup.bounds, "--bound")
    return Settings(
        holds={parameters.names[index]: value for index, value in holds.items()},
        bounds={parameters.names[index]: _bound(text) for index, text in bounds.items()},
        is_named=curve_name(setup.text) is not None,
    )


def start_of(init: str, parameters: Parameters) -> dict[str, float]:
    """Some parameters by name, or all of them in order."""
    values = parameters.assignments((init,), "--init") if "=" in init else enumerate(parameters.theta(init, "--init"))
    return {parameters.names[index]: float(value) for index, value in dict(values).items()}


def _bound(text: str) -> tuple[float, float]:
    ends = [end.strip() for end in text.split(":")]
    if len(ends) == 2 and any(ends):
        low = -np.inf if ends[0].lower() in ("", "-inf") else finite_number(ends[0], "--bound")
        high = np.inf if ends[1].lower() in ("", "inf") else finite_number(ends[1], "--bound")
        if low <= high:
            return low, high
    raise UsageError(f"--bound needs LOW:HIGH with LOW below HIGH, not {quote(text)}", "either may be left empty")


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
