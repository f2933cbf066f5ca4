"""A pilot fit to some rows, for a y that the terms all but reproduce.

Cross-products hold 31 digits, so residuals of 1e-13 of y would leave 5 to their squares. The residuals from a pilot
have the same least squares as y itself, and their own cross-products lose nothing to its size.
"""

import numpy as np

from fitcli.arrays import Array
from fitcli.core.numerics.double_double import DoubleDouble
from fitcli.core.numerics.products import cross_products
from fitcli.core.numerics.vectors import norm

_CLOSE = 1e-8  # of y; residuals above this keep 15 digits in the cross-products of y


def pilot_fit(columns: Array) -> Array | None:
    """The slopes of the last of (columns, rows) on the others, if they leave next to nothing of it."""
    norms = norm(columns)
    if not (np.isfinite(norms).all() and norms[-1] > 0):
        return None
    units = np.where(norms > 0, norms, 1)
    x, y = columns[:-1].T / units[:-1], columns[-1] / units[-1]
    slopes = np.linalg.lstsq(x, y)[0]
    return slopes * units[-1] / units[:-1] if norm(y - x @ slopes) < _CLOSE else None


def products_about_pilot(columns: DoubleDouble, weights: Array | None, pilot: Array) -> DoubleDouble:
    """For the (columns, rows) of [1 X y], with y - X pilot in place of y."""
    moved = columns.copy()[None]
    moved[0, -1] = columns[-1] - columns[1:-1].mT.times(DoubleDouble(pilot))
    page_weights = None if weights is None else weights[None]
    return cross_products(moved.hi, page_weights, lambda cells, rows: moved[..., rows], exact=False)[0]
