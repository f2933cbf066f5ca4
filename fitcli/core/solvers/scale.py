"""A loss's dispersion, found together with the fit that depends on it: Huber's δ, or the negative binomial's θ."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fitcli.arrays import Array
from fitcli.core.families.family import Loss
from fitcli.core.numerics.matrix import Rows
from fitcli.core.predictors import Predictor

_TOLERANCE = 1e-9
_MOST_ROUNDS = 200
_FASTEST_SHRINK = 1e-3  # a secant step may cut the scale by no more, so that it passes no solution unseen
_VANISHED = 100  # times the least scale


class SettledScale(NamedTuple):
    value: float
    point: Array  # the fit at that scale
    rounds: int
    is_settled: bool
    has_vanished: bool  # the scale is 0, or only rounding


def settle_scale(
    loss: Loss, rows: Rows, predictor: Predictor, start: Array, refit: Callable[[float, Array], Array]
) -> SettledScale:
    """Solve s = next_scale(the fit at scale s) by the secant method. `refit` takes a scale, and a point to start at."""
    least = loss.least_scale(rows)
    point, scale = start, max(loss.next_scale(rows, predictor, start), least)
    low, high = 0.0, np.inf  # the solution lies between
    earlier: tuple[float, float] | None = None
    for rounds in range(1, _MOST_ROUNDS + 1):
        point = refit(scale, point)
        found = max(loss.at_scale(scale).next_scale(rows, predictor, point), least)
        gap = found - scale
        if min(abs(gap), high - low) <= _TOLERANCE * scale + least:
            return SettledScale(scale, point, rounds, is_settled=True, has_vanished=scale <= _VANISHED * least)
        low, high = (scale, high) if gap > 0 else (low, scale)
        guess = found
        if earlier and gap != earlier[1]:
            secant = scale - gap * (scale - earlier[0]) / (gap - earlier[1])
            if (secant - scale) * gap > 0:
                guess = max(secant, _FASTEST_SHRINK * found, least)
        earlier = scale, gap
        scale = guess if low <= guess < high else (low + high) / 2
    return SettledScale(scale, point, rounds, is_settled=False, has_vanished=False)
