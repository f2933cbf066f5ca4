"""ns(x, df): the natural cubic spline, in the basis of R's `splines::ns`.

It is cubic between its knots, and straight beyond the outer two. A column of the basis is the expression
ns(x, df, j, *knots). The knots are quantiles of x, so they are absent until the rows have been read, and until then
the column stands for x itself.
"""

from functools import lru_cache
from typing import Any

import numpy as np

from fitcli.arrays import Array

_CUBIC = 3
_SHIFT_FROM_AN_END = 1 / 8  # of the way to the next knot, as in R


def spline_column(x: Array, df: Any, place: Any, *knots: Any) -> Array:
    """The values of the column at this place in the basis, counted from 1."""
    if not knots:
        return x
    spline = _basis(tuple(map(float, knots)))[int(place) - 1]
    ends = np.array([knots[0], knots[-1]])
    inside = np.clip(x, *ends)
    return np.asarray(spline(inside) + (x - inside) * np.where(x < inside, *spline(ends, nu=1)))


@lru_cache(maxsize=64)
def _basis(knots: tuple[float, ...]) -> list[Any]:
    """The B-splines but the first, which the intercept stands for, combined so as to have no bend at either end."""
    from scipy.interpolate import BSpline

    padded = np.pad(knots, _CUBIC, mode="edge")
    b_splines = np.eye(len(padded) - _CUBIC - 1)[:, 1:]
    bends = BSpline(padded, b_splines, _CUBIC)([knots[0], knots[-1]], nu=2)
    without_bend = np.linalg.qr(bends.T, mode="complete").Q[:, 2:]
    return [BSpline(padded, coefficients, _CUBIC) for coefficients in (b_splines @ without_bend).T]


def knots_at(quantiles: Array) -> Array | None:
    """The quantiles from 0 to 1, with any inner one that ties with an end moved inward. None if all tie."""
    low, *_, high = quantiles
    knots = quantiles.copy()
    inner = knots[1:-1]
    if low == high or (len(inner) and ((inner == low).all() or (inner == high).all())):
        return None
    if (inner == low).any():
        inner[inner == low] += (inner[inner > low].min() - low) * _SHIFT_FROM_AN_END
    if (inner == high).any():
        inner[inner == high] -= (high - inner[inner < high].max()) * _SHIFT_FROM_AN_END
    return knots
