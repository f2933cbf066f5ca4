"""The cross-products of a page of rows: one plain product where that loses nothing, else an exact one."""

from collections.abc import Callable, Iterator

import numpy as np

from fitcli.arrays import Array, over_rows
from fitcli.core.numerics.double_double import DoubleDouble

# A plain product has errors near 1e-16 of each column's size. Where no combination of the columns is
# smaller than this share of that size, the answer keeps 12 digits, and a sum of such pages does too.
LEAST_EIGENVALUE = 1e-3
LEAST_RESIDUAL = 1e-9  # of y², for a residual formed in doubles to keep as many digits
_EXACT_SLAB = 1 << 17  # numbers at a time; with fewer, threads spend their time waiting for the interpreter


def _well_conditioned(products: Array) -> tuple[Array, Array]:
    """For each matrix of a stack: with its last column, and without. A column of zeros is exact, and does no harm."""
    size = np.diagonal(products, axis1=-2, axis2=-1)
    shifted = products.copy()
    at = np.arange(size.shape[-1])
    shifted[:, at, at] = np.where(size == 0, 1, size * (1 - LEAST_EIGENVALUE))
    lift = 1024 * shifted[:, -1, -1]  # so that only an earlier column can stop the elimination
    shifted[:, -1, -1] += lift
    pivots = last_pivots(shifted)
    return pivots > lift, pivots > 0


def last_pivots(stack: Array) -> Array:
    """Of Cholesky's elimination; above zero only for a matrix that is positive definite."""
    try:
        roots = np.linalg.cholesky(stack)[:, -1, -1]
        return np.where(np.isfinite(roots), roots**2, 0)
    except np.linalg.LinAlgError:
        if len(stack) == 1:
            return np.zeros(1)
    # LAPACK won't say which of a stack failed, so eliminate here, over all of them at once.
    if stack.shape[-1] > 32:
        return np.concatenate([last_pivots(matrix[None]) for matrix in stack])
    left, good = np.moveaxis(stack, 0, -1), np.ones(len(stack), bool)
    while len(left) > 1:
        good &= left[0, 0] > 0
        left = left[1:, 1:] - left[1:, :1] * (left[:1, 1:] / left[0, 0])
    return np.where(good, left[0, 0], 0)


def _plain(columns: Array, weights: Array | None) -> tuple[DoubleDouble, Array]:
    """The products by one BLAS call, and the cells for which that is good enough."""
    if weights is not None:
        columns = columns * np.sqrt(weights)[:, None]
    # For a few columns, a matrix product spends more on packing than on multiplying.
    sums = np.vecdot(columns[:, :, None], columns[:, None]) if columns.shape[1] <= 6 else over_rows(columns, columns.mT)
    products, (good, good_without_y) = DoubleDouble(sums), _well_conditioned(sums)
    close_fits = np.flatnonzero(good_without_y & ~good)
    if len(close_fits):
        some = slice(None) if len(close_fits) == len(sums) else close_fits
        last_row, good[some] = _by_residual(columns[some], sums[some])
        products[some, -1], products[some, :, -1] = last_row, last_row
    return products, good


def _by_residual(columns: Array, sums: Array) -> tuple[DoubleDouble, Array]:
    """Where only the last column, y, is nearly a sum of the others, write it as Xβ + r and multiply by r."""
    x, xx = columns[:, :-1], sums[:, :-1, :-1]
    absent = np.diagonal(xx, axis1=1, axis2=2)[:, None] == 0
    slopes = np.linalg.solve(xx + absent * np.eye(len(xx[0])), sums[:, :-1, -1:])
    residuals = columns[:, -1] - (slopes.mT @ x)[:, 0]
    xr, rr = over_rows(x, residuals[..., None])[..., 0], np.vecdot(residuals, residuals)
    row, beta = DoubleDouble.zeros(sums.shape[:2]), DoubleDouble(slopes[..., 0])
    row[:, :-1] = DoubleDouble(xx).times(beta) + xr
    row[:, -1] = (beta * (row[:, :-1] + xr)).sum(-1) + rr
    return row, rr > LEAST_RESIDUAL * sums[:, -1, -1]


def cross_products(
    columns: Array, weights: Array | None, exact_columns: Callable[[Array, slice], DoubleDouble], exact: bool
) -> DoubleDouble:
    """Σ w z zᵀ for each cell of rows. `columns` is (cells, columns, rows), and the first column is all ones.

    `exact_columns(cells, rows)` gives some of the same columns without rounding.
    """
    cells, width, rows = columns.shape
    result, left = DoubleDouble.zeros((cells, width, width)), np.arange(cells)
    if not exact and rows >= width:
        result, good = _plain(columns, weights)
        left = left[~good]
        if len(left):  # far from the origin, centring is often all that is needed
            means = result.hi[left, 0] / result.hi[left, 0, :1]
            means[:, 0] = 0
            some = slice(None) if len(left) == cells else left
            centred, good = _plain(columns[some] - means[..., None], None if weights is None else weights[some])
            result[left[good]] = _uncentred(centred[good], means[good])
            left = left[~good]
    span = max(_EXACT_SLAB // width, min(32 * width, 4096))
    step = max(_EXACT_SLAB // (width * max(min(rows, span), width)), 1)
    for start in range(0, len(left), step):
        chosen, total = left[start : start + step], None
        for first in range(0, rows, span):
            part = exact_columns(chosen, slice(first, first + span))
            if weights is not None:
                w = weights[chosen, None, first : first + span]
                part = part.scaled(w) if np.array_equal(w, w > 0) else part * DoubleDouble(w).sqrt()
            total = part.gram() if total is None else total + part.gram()
        assert total is not None
        result[chosen] = total
    return result


def _uncentred(centred: DoubleDouble, means: Array) -> DoubleDouble:
    """With z = c + μ: Σ z zᵀ = Σ c cᵀ + μ tᵀ + t μᵀ, where t = Σ c + μ Σw / 2."""
    sums = centred[:, 0, :1].scaled(0.5) * means + centred[:, 0]
    outer = sums[:, None, :] * means[:, :, None]
    return outer + outer.mT + centred


def padded_cells(keys: Array) -> Iterator[tuple[Array, Array, Array | None]]:
    """The rows of each key, in rectangles of keys with about as many rows.

    Yields the keys, the (keys, rows) indices, and a mask that is 0 on the padding.
    """
    small = keys.astype(np.min_scalar_type(keys.max()))
    order = np.argsort(small, kind="stable")
    ordered = small[order]
    starts = np.flatnonzero(np.append(True, ordered[1:] != ordered[:-1]))
    counts = np.diff(starts, append=len(keys))
    classes = np.ceil(3 * np.log2(counts)).astype(int)
    for size_class in np.flatnonzero(np.bincount(classes)):
        chosen = classes == size_class
        offsets, sizes = np.arange(counts[chosen].max()), counts[chosen, None]
        mask = offsets < sizes
        index = order[starts[chosen, None] + np.minimum(offsets, sizes - 1)]
        yield ordered[starts[chosen]].astype(np.intp), index, None if mask.all() else mask.astype(float)
