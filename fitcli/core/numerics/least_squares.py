"""The normal equation, solved for any number of groups at once."""

from typing import NamedTuple

import numpy as np

from fitcli.arrays import Array
from fitcli.core.numerics.basis import Basis
from fitcli.core.numerics.double_double import DoubleDouble
from fitcli.core.numerics.gram import ROUNDING, Gram
from fitcli.core.numerics.whitening import whiten

_INPUT_ROUNDING = 1e-14  # spreadsheets keep 15 digits, so a column of sums is exact only to about this
TRUSTED_DIGITS = 6  # as many as a screen shows
_MOST_REFINEMENTS = 30


class LeastSquares(NamedTuple):
    point: DoubleDouble  # the minimum, in working coordinates
    theta: DoubleDouble  # the same in the data's units; 0 for a dropped term
    squares: DoubleDouble  # Σ w (y - h)² + λ Σ θ² there
    root: Array  # W in working coordinates: W Wᵀ is the inverse of XᵀX + λ on the kept terms
    dropped: Array
    repeats: Array | None  # as in Whitening, but in the data's units
    unit_errors: Array  # the standard errors of θ if a row of weight 1 had variance 1
    digits: Array  # at least so many are right in θ, its errors and the squares

    def of_group(self, group: int) -> "LeastSquares":
        repeats = self.repeats[group] if self.repeats is not None and self.dropped[group].any() else None
        return LeastSquares(
            point=self.point[group],
            theta=self.theta[group],
            squares=self.squares[group],
            root=self.root[group],
            dropped=self.dropped[group],
            repeats=repeats,
            unit_errors=self.unit_errors[group],
            digits=self.digits[group],
        )


def penalised(gram: Gram, basis: Basis, ridge: Array | float | None) -> Gram:
    """Ridge is least squares with a row √λj θj = 0 for each parameter."""
    if ridge is None or not np.any(ridge):
        return gram
    ridge = ridge if isinstance(ridge, np.ndarray) else ridge * basis.penalised
    rows = basis.to_raw.matrix()
    products = gram.products.copy()
    products[..., 1:-1, 1:-1] = gram.xx + rows.mT @ (rows * ridge[..., None])
    return Gram(products, gram.y_origin, gram.page_error)


def _noise(summary: Gram, basis: Basis) -> Array:
    """How much of each column could be the rounding of its input."""
    spread = np.sqrt(np.abs(np.diagonal(summary.xx.hi, axis1=-2, axis2=-1)))
    offset = np.abs(basis.offsets) * np.sqrt(summary.weight)[..., None]
    # Whole numbers near 1e15 are exact, so a column whose spread is plain to see keeps it.
    from_offset = np.minimum(_INPUT_ROUNDING * offset, np.maximum(1e-3 * spread, 2.5e-16 * offset))
    return np.asarray(_INPUT_ROUNDING * spread + from_offset)


def solve(gram: Gram, basis: Basis, ridge: Array | float | None = None, whole: Gram | None = None) -> LeastSquares:
    """`whole` is the summary from which this one was got by subtraction, and whose rounding it carries."""
    noise = _noise(whole or gram, basis) * np.ones(gram.xy.shape)
    summary = penalised(gram, basis, ridge)
    if summary is not gram:
        sizes = np.diagonal(summary.xx.hi, axis1=-2, axis2=-1)
        noise = np.sqrt(ROUNDING * sizes)
    root, dropped, repeats = whiten(summary.xx, noise)
    if repeats is not None:
        # A product such as (a - c)(b - d) holds some of a. Where a is dropped, move that share to what a repeats.
        raw = np.where(dropped[:, None, :], basis.to_raw.of_columns(repeats), np.eye(dropped.shape[-1]))
        share = basis.to_raw.of_columns(root) * dropped[..., None]
        if share.any():
            root = root - repeats @ (np.linalg.solve(raw, share) * dropped[..., None])
        repeats = raw
    point, slope = _refined(summary, root)
    squares = summary.squares_given(point, slope)
    point = summary.from_origin(point, +1)
    theta = basis.to_raw.exactly(point)
    reach = np.abs(basis.to_raw.of_columns(root)).max(axis=-1) * np.sqrt(summary.yy.hi)[..., None]
    theta = theta.where((np.abs(theta.hi) > 100 * ROUNDING * reach) & ~dropped)
    unit_errors = np.hypot.reduce(basis.to_raw.of_columns(root), axis=-1)
    inflation = ((np.abs(root) * summary.norms[..., None]).sum(-2) ** 2).sum(-1)
    digits = -np.log10(gram.page_error + 1e-15 + 1e-31 * inflation)
    return LeastSquares(point, theta, squares, root, dropped, repeats, unit_errors, digits)


def _refined(summary: Gram, root: Array) -> tuple[DoubleDouble, DoubleDouble]:
    """Solve in doubles, then correct by the exact residual until double-double has no more to give."""
    point, slope = DoubleDouble.zeros(summary.xy.shape), summary.xy
    floor, previous = ROUNDING * np.sqrt(summary.yy.hi), np.inf
    for _ in range(_MOST_REFINEMENTS):
        whitened = root.mT @ slope.hi[..., None]
        size = np.abs(whitened).max(axis=(-1, -2))
        if not ((size > floor) & (size < previous / 2)).any():
            break
        point, previous = point + (root @ whitened)[..., 0], size
        slope = summary.xy - summary.xx.times(point)
    return point, slope
