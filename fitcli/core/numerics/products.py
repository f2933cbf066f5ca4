"""The cross-products of a page of rows: one plain product where that loses nothing, else an exact one.

A page's plain products are accepted only if they give every sum of squares Σ w (v z)², whatever v, to within
PLAIN_PAGE_ERROR of itself. That holds in turn for any sum of such pages, any subset of the columns and any basis.
"""

from collections.abc import Callable, Iterator
from functools import reduce

import numpy as np

from fitcli.arrays import Array, norm, over_rows
from fitcli.core.numerics.double_double import DoubleDouble

# A long sum in doubles is off by up to 1e-13 of its columns' sizes, so no combination may be a smaller share of those.
_LEAST_EIGENVALUE = 1e-3
# Each entry was rounded by 1e-16 of its size before centring or taking residuals, which do not undo that. So no
# combination may have squares under this share of the squares as they were then.
_LEAST_REMAINDER = 1e-10
_EXACT_SLAB = 1 << 17  # numbers at a time; with fewer, threads spend their time waiting for the interpreter
_LIFT = 1024  # times y's own squares, added to them so that only an earlier column can stop an elimination
_MOST_COLUMNS_AT_ONCE = 32  # past this, LAPACK on each matrix of a stack beats numpy on all of them
_CLASSES_A_DOUBLING = 3  # of the rows in a cell, so that padding adds a quarter at most

ExactColumns = Callable[[Array, slice], DoubleDouble]


def cross_products(columns: Array, weights: Array | None, exact_columns: ExactColumns, exact: bool) -> DoubleDouble:
    """Σ w z zᵀ for each cell of rows. `columns` is (cells, columns, rows), and the first column is all ones.

    `exact_columns(cells, rows)` gives some of the same columns without rounding.
    """
    cells, width, rows = columns.shape
    if exact or rows < width:
        products, left = DoubleDouble.zeros((cells, width, width)), np.arange(cells)
    else:
        products, is_good = _plain(columns, weights)
        left = np.flatnonzero(~is_good)
        if len(left):  # far from the origin, centring is often all that is needed
            some = slice(None) if len(left) == cells else left
            first_row = exact_columns(left, slice(1))[..., 0]
            again, is_good = _centred(columns[some], _of_cells(weights, some), products.hi[some], first_row)
            products[left[is_good]] = again
            left = left[~is_good]
    span = max(_EXACT_SLAB // width, min(32 * width, 4096))  # rows enough to outweigh adding up the squares
    step = max(_EXACT_SLAB // (width * max(min(rows, span), width)), 1)
    for start in range(0, len(left), step):
        chosen = left[start : start + step]
        spans = (slice(first, first + span) for first in range(0, rows, span))
        products[chosen] = reduce(
            DoubleDouble.__add__, (_exact(exact_columns, weights, chosen, some_rows) for some_rows in spans)
        )
    return products


def _of_cells(weights: Array | None, cells: slice | Array) -> Array | None:
    return None if weights is None else weights[cells]


def _exact(exact_columns: ExactColumns, weights: Array | None, cells: Array, rows: slice) -> DoubleDouble:
    """The cross-products of some cells and rows, in double-double."""
    columns = exact_columns(cells, rows)
    if weights is not None:
        columns = columns * DoubleDouble(weights[cells, None, rows]).sqrt()
    return columns.gram()


def _plain(columns: Array, weights: Array | None, uncentred: Array | None = None) -> tuple[DoubleDouble, Array]:
    """The products by one BLAS call, and the cells for which that is good enough.

    If the columns were centred, `uncentred` has the squares of each before that.
    """
    if weights is not None:
        columns = columns * np.sqrt(weights)[:, None]
    is_line = columns.shape[1] <= 3  # a matrix product would spend two thirds of its time on packing
    sums = np.vecdot(columns[:, :, None], columns[:, None]) if is_line else over_rows(columns, columns.mT)
    rounded = _diagonals(sums) if uncentred is None else uncentred
    products, (is_good, is_good_without_y) = DoubleDouble(sums), _well_conditioned(sums, rounded)
    close_fits = np.flatnonzero(is_good_without_y & ~is_good)
    if len(close_fits):
        some = slice(None) if len(close_fits) == len(sums) else close_fits
        last_row, is_good[some] = _by_residual(columns[some], sums[some], rounded[some])
        products[some, -1], products[some, :, -1] = last_row, last_row
    return products, is_good


def _centred(columns: Array, weights: Array | None, sums: Array, first_row: DoubleDouble) -> tuple[DoubleDouble, Array]:
    """Plain products about each cell's means: those that are good enough, and which they are."""
    means = sums[:, 0] / sums[:, 0, :1]
    means[:, 0] = 0
    centred = columns - means[..., None]
    # A column with one exact value, such as the year in a sorted file, has no rounding for centring to lay bare.
    is_constant = (first_row.lo == 0) & (first_row.hi == means)
    is_constant[is_constant] = ~centred[is_constant].any(axis=-1)
    products, is_good = _plain(centred, weights, np.where(is_constant, 0, _diagonals(sums)))
    return _uncentred(products[is_good], means[is_good]), is_good


def _diagonals(stack: Array) -> Array:
    return np.diagonal(stack, axis1=-2, axis2=-1)


def _well_conditioned(products: Array, rounded: Array) -> tuple[Array, Array]:
    """Whether each matrix is well conditioned with its last column, and whether without. Zeros do no harm.

    A matrix has no eigenvalue under a bound if it is still positive definite with the bound off its diagonal.
    """
    squares, at = _diagonals(products), np.arange(products.shape[-1])
    least = _LEAST_EIGENVALUE * squares + _LEAST_REMAINDER * rounded
    shifted = products.copy()
    shifted[:, at, at] = np.where(least == 0, 1, squares - least)
    lift = _LIFT * (np.abs(shifted[:, -1, -1]) + least[:, -1])
    shifted[:, -1, -1] += lift
    pivots = last_pivots(shifted)
    return pivots > lift, pivots > 0


def last_pivots(stack: Array) -> Array:
    """The last pivot of Cholesky's elimination of each matrix; above zero only if it is positive definite."""
    try:
        pivots = np.linalg.cholesky(stack)[:, -1, -1] ** 2
        return np.where(np.isfinite(pivots), pivots, 0)
    except np.linalg.LinAlgError:
        if len(stack) == 1:
            return np.zeros(1)
    # LAPACK won't say which of a stack failed, so eliminate here.
    if stack.shape[-1] > _MOST_COLUMNS_AT_ONCE:
        return np.concatenate([last_pivots(matrix[None]) for matrix in stack])
    left, is_positive = np.moveaxis(stack, 0, -1), np.ones(len(stack), bool)
    while len(left) > 1:
        is_positive &= left[0, 0] > 0
        left = left[1:, 1:] - left[1:, :1] * (left[:1, 1:] / left[0, 0])
    return np.where(is_positive, left[0, 0], 0)


def _by_residual(columns: Array, sums: Array, rounded: Array) -> tuple[DoubleDouble, Array]:
    """Where only the last column, y, is nearly a sum of the others, write it as Xβ + r and multiply by r.

    Gives the products with y, and whether r is far enough above the rounding of y and of Xβ.
    """
    x, xx = columns[:, :-1], sums[:, :-1, :-1]
    # LAPACK picks its pivots by size, so with columns in unlike units β would be far off, and r no residual.
    norms = np.sqrt(np.where(_diagonals(xx) > 0, _diagonals(xx), 1))[..., None]
    correlations = np.where(np.eye(xx.shape[-1], dtype=bool), 1, xx / norms / norms.mT)
    slopes = np.linalg.solve(correlations, sums[:, :-1, -1:] / norms) / norms
    residuals = columns[:, -1] - (slopes.mT @ x)[:, 0]
    xr, rr = over_rows(x, residuals[..., None])[..., 0], np.vecdot(residuals, residuals)
    row, beta = DoubleDouble.zeros(sums.shape[:2]), DoubleDouble(slopes[..., 0])
    row[:, :-1] = DoubleDouble(xx).times(beta) + xr
    row[:, -1] = (beta * (row[:, :-1] + xr)).sum(-1) + rr
    summand_squares = rounded[:, -1] + np.vecdot(beta.hi**2, rounded[:, :-1])
    return row, rr > _LEAST_REMAINDER * summand_squares


def _uncentred(centred: DoubleDouble, means: Array) -> DoubleDouble:
    """With z = c + μ: Σ z zᵀ = Σ c cᵀ + μ tᵀ + t μᵀ, where t = Σ c + μ Σw / 2."""
    sums = centred[:, 0, :1].scaled(0.5) * means + centred[:, 0]
    outer = sums[:, None, :] * means[:, :, None]
    return outer + outer.mT + centred


def padded_cells(keys: Array) -> Iterator[tuple[Array, Array, Array | None]]:
    """The rows of each key, in rectangles of keys with about as many rows.

    Yields the keys, the (keys, rows) indices, and a mask that is 0 on the padding.
    """
    small = keys.astype(np.min_scalar_type(keys.max()))  # numpy sorts short integers by radix
    order = np.argsort(small, kind="stable")
    ordered = small[order]
    starts = np.flatnonzero(np.append(True, ordered[1:] != ordered[:-1]))
    counts = np.diff(starts, append=len(keys))
    classes = np.ceil(_CLASSES_A_DOUBLING * np.log2(counts)).astype(int)
    for size_class in np.flatnonzero(np.bincount(classes)):
        chosen = classes == size_class
        offsets, sizes = np.arange(counts[chosen].max()), counts[chosen, None]
        mask = offsets < sizes
        index = order[starts[chosen, None] + np.minimum(offsets, sizes - 1)]
        yield ordered[starts[chosen]].astype(np.intp), index, None if mask.all() else mask.astype(float)


_CLOSE = 1e-8  # of y; residuals above this keep 15 digits in the cross-products of y


def pilot_fit(columns: Array) -> Array | None:
    """The slopes of the last of (columns, rows) on the others, if they leave next to nothing of it.

    Cross-products hold 31 digits, so residuals of 1e-13 of y would leave 5 to their squares. The residuals from this
    pilot have the same least squares as y itself, and their own cross-products lose nothing to its size.
    """
    norms = norm(columns)
    if not (np.isfinite(norms).all() and norms[-1] > 0):
        return None
    units = np.where(norms > 0, norms, 1)
    x, y = columns[:-1].T / units[:-1], columns[-1] / units[-1]
    slopes = np.linalg.lstsq(x, y)[0]
    return slopes * units[-1] / units[:-1] if norm(y - x @ slopes) < _CLOSE else None


def products_about_pilot(columns: DoubleDouble, weights: Array | None, pilot: Array) -> DoubleDouble:
    """The cross-products of the (columns, rows) of [1 X y], with y - X pilot in place of y."""
    moved = columns.copy()[None]
    moved[0, -1] = columns[-1] - columns[1:-1].mT.times(DoubleDouble(pilot))
    page_weights = None if weights is None else weights[None]
    return cross_products(moved.hi, page_weights, lambda cells, rows: moved[..., rows], exact=False)[0]
