"""The robust SD of the residuals, found together with a fit whose loss depends on it."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fitcli.arrays import Array
from fitcli.core.numerics.matrix import Batch, Rows
from fitcli.core.numerics.order import quantiles
from fitcli.core.predictors import Predictor

NORMAL_MAD = 0.6745  # the median of |r| for a standard normal, rounded as R's rlm has it
_TOLERANCE = 1e-9
_MOST_ROUNDS = 200
_FASTEST_SHRINK = 1e-3  # a secant step may cut the scale by no more, so that it passes no solution unseen
_RESIDUAL_ROUNDING = 1e-14


class Scale(NamedTuple):
    robust_sd: float
    point: Array  # the fit at that scale
    rounds: int
    is_settled: bool
    has_vanished: bool  # over half of the rows lie on the fit, so the scale is only rounding


def robust_sd(rows: Rows, predictor: Predictor, point: Array) -> float:
    """median |√w r| / 0.6745, which for normal noise estimates its SD."""

    def sizes(batch: Batch) -> Array:
        return np.asarray(np.abs(batch.root_weighted(batch.y - predictor.evaluate(batch.x, point))))

    return quantiles(rows, sizes, [0.5], weighted=False)[0] / NORMAL_MAD


def settle_scale(rows: Rows, predictor: Predictor, start: Array, refit: Callable[[float, Array], Array]) -> Scale:
    """Solve s = robust SD(the fit at scale s) by the secant method. `refit` takes a scale, and a point to start at."""
    some = rows.fetch(rows.numbers[0])
    typical_y = np.sort(np.abs(some.root_weighted(some.y)))[len(some.y) * 3 // 4] if len(some.y) else 0.0
    least = _RESIDUAL_ROUNDING * (float(typical_y) or robust_sd(rows, predictor, start) or 1.0)
    point, scale = start, max(robust_sd(rows, predictor, start), least)
    low, high = 0.0, np.inf  # the solution lies between
    earlier: tuple[float, float] | None = None
    for rounds in range(1, _MOST_ROUNDS + 1):
        point = refit(scale, point)
        found = max(robust_sd(rows, predictor, point), least)
        gap = found - scale
        if min(abs(gap), high - low) <= _TOLERANCE * scale + least:
            return Scale(scale, point, rounds, is_settled=True, has_vanished=scale <= 100 * least)
        low, high = (scale, high) if gap > 0 else (low, scale)
        guess = found
        if earlier and gap != earlier[1]:
            secant = scale - gap * (scale - earlier[0]) / (gap - earlier[1])
            if (secant - scale) * gap > 0:
                guess = max(secant, _FASTEST_SHRINK * found, least)
        earlier = scale, gap
        scale = guess if low < guess < high else (low + high) / 2
    return Scale(scale, point, rounds, is_settled=False, has_vanished=False)
