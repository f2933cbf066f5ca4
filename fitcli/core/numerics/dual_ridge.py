"""Ridge with fewer rows than terms, as the shortest solution of as many equations as there are rows.

With z = (√λ θ, √w r), the squares are ‖z‖², and each row says x θ + r = y, or B z = d. Taking one row from the
others removes the intercept, which has no penalty. B stays well conditioned where XᵀX + λ is hopelessly not.
"""

from typing import NamedTuple

import numpy as np

from fitcli.arrays import Array, norm, safe_norm
from fitcli.core.numerics.accuracy import (
    DOUBLE_DOUBLE_ERROR,
    DOUBLE_ERROR,
    condition_number,
    digits_of,
    prediction_digits,
    share,
)
from fitcli.core.numerics.basis import Basis
from fitcli.core.numerics.double_double import DoubleDouble
from fitcli.core.numerics.gram import ExactRows, Gram
from fitcli.core.numerics.gram_schmidt import Orthogonal, Tolerance, orthogonalise
from fitcli.core.numerics.least_squares_fit import LeastSquares


class _Equations(NamedTuple):
    """B z = d. The columns of B are the penalised terms, then the rows' residuals."""

    matrix: DoubleDouble
    targets: DoubleDouble
    sizes: Array  # for each equation, the norm of which its rounding is a share


class _Estimates(NamedTuple):
    """Each θ is a constant plus a z, for some vector a. With Q spanning the rows of B:"""

    theta: DoubleDouble
    unit_errors: Array  # the length of (I - QᵀQ) a
    lengths: Array  # of a
    overlaps: Array  # Q a


def solve_dual(
    rows: ExactRows, gram: Gram, basis: Basis, ridge: Array, in_doubles: bool = False
) -> LeastSquares | None:
    """`gram`, `basis` and `ridge` are stacks of one. None unless every term but the intercept has a penalty."""
    basis, penalised = basis.of_groups(0), slice(int(basis.has_intercept), None)
    count, penalties = len(rows.cells), ridge[0, penalised]
    if count < 2 or not (penalties > 0).all():
        return None
    weights = np.ones(count) if rows.weights is None else rows.weights
    scales = DoubleDouble(1.0) / DoubleDouble(np.append(penalties, weights)).sqrt()  # (θ, r) = scales z
    x, x_summands = _uncentred_design(rows.columns[1:-1].mT, basis)
    equations = each_row = _Equations(
        matrix=DoubleDouble.joined([x[:, penalised], DoubleDouble(np.eye(count))]) * scales,
        targets=rows.columns[-1],
        sizes=safe_norm(np.hstack([x_summands[:, penalised], np.eye(count)]) * scales.hi),
    )
    if basis.has_intercept:
        equations = _less_smallest_row(each_row)
    orthogonal = orthogonalise(equations.matrix, Tolerance.keeping_all(len(equations.sizes)), in_doubles)
    if orthogonal.dropped.any():
        return None

    precision = (DOUBLE_ERROR if in_doubles else DOUBLE_DOUBLE_ERROR) * np.sqrt(count)
    whitened = orthogonal.cov_factor.mT.times(equations.targets)
    z, squares = orthogonal.vectors.mT.times(whitened), (whitened * whitened).sum(0)
    # The tail of z again, as Bᵀ (B Bᵀ)⁻¹ d, which keeps its digits however small it is beside the rest.
    residuals = equations.matrix[:, -count:].mT.times(orthogonal.cov_factor.times(whitened))
    estimates = _slopes(z, orthogonal.vectors, scales[:-count], precision)
    if basis.has_intercept:
        estimates = _with_intercept(estimates, z, orthogonal.vectors, each_row, gram.y_origin[0])

    # A change E in B moves z by (I - QᵀQ) Eᵀ (B Bᵀ)⁻¹ d - B⁺ E z. The first part is a share of each unit error.
    length, theta = np.sqrt(squares.hi), estimates.theta
    z_error = precision * condition_number(orthogonal.cov_factor.hi, equations.sizes)
    sensitivities = estimates.lengths + norm((estimates.overlaps @ orthogonal.cov_factor.hi.T) * equations.sizes)
    theta_errors = share(precision * length * sensitivities, np.maximum(abs(theta.hi), estimates.unit_errors * length))
    summands = norm(x_summands @ np.abs(theta.hi) * np.sqrt(weights))
    point = basis.to_working.exactly(theta)[None]
    cov_factor, factor_sizes = _working_factor(orthogonal, scales.hi[:-count], basis, x.hi, weights)
    return LeastSquares(
        point=point,
        theta=theta[None],
        squares=squares[None],
        residual_squares=(residuals * residuals).sum(0)[None],
        cov_factor=cov_factor[None],
        dropped=np.zeros(ridge.shape, bool),
        repeats=None,
        unit_errors=estimates.unit_errors[None],
        fitted_error=(z_error * length + precision * summands)[None],
        digits=digits_of(2 * z_error + theta_errors.max())[None],
        double_digits=digits_of(DOUBLE_ERROR * norm(factor_sizes * gram.norms)),
        prediction_digits=prediction_digits(gram.from_origin(point), gram),
    )


def _less_smallest_row(rows: _Equations) -> _Equations:
    """Takes the smallest equation from the others; a larger one would leave them all nearly parallel to it."""
    smallest = rows.sizes.argmin()
    others = np.arange(len(rows.sizes)) != smallest
    return _Equations(
        matrix=rows.matrix[others] - rows.matrix[smallest],
        targets=rows.targets[others] - rows.targets[smallest],
        sizes=rows.sizes[others] + rows.sizes[smallest],
    )


def _slopes(z: DoubleDouble, vectors: DoubleDouble, scales: DoubleDouble, precision: float) -> _Estimates:
    """The penalised θ, which are the first entries of z in the data's units."""
    z, vectors = z[: len(scales.hi)], vectors[:, : len(scales.hi)]
    left = (DoubleDouble(1.0) - (vectors * vectors).sum(0)).hi
    unit_errors = np.sqrt(np.maximum(left - precision, 0)) * scales.hi  # never overstated, since they are yardsticks
    return _Estimates(z * scales, unit_errors, lengths=scales.hi, overlaps=(vectors.hi * scales.hi).T)


def _with_intercept(
    slopes: _Estimates, z: DoubleDouble, vectors: DoubleDouble, rows: _Equations, y_origin: float
) -> _Estimates:
    """Adds the intercept, from the equation of the row that was taken from the others."""
    smallest = rows.sizes.argmin()
    row = rows.matrix[smallest]
    intercept, overlap = rows.targets[smallest] + y_origin - (row * z).sum(0), vectors.times(row)
    return _Estimates(
        theta=DoubleDouble.joined([intercept[None], slopes.theta]),
        unit_errors=np.append(safe_norm((row - vectors.mT.times(overlap)).hi), slopes.unit_errors),
        lengths=np.append(rows.sizes[smallest], slopes.lengths),
        overlaps=np.vstack([overlap.hi, slopes.overlaps]),
    )


def _uncentred_design(working: DoubleDouble, basis: Basis) -> tuple[DoubleDouble, Array]:
    """The design matrix X in the data's units, from the one in working coordinates. The ridge is on those θ.

    The second result has the size of the numbers that were added to get each entry, which bounds its rounding error.
    """
    change = basis.to_working
    raw = working.copy()
    if len(change.rows):
        for row in range(raw.shape[0]):  # as vectors, so that each entry is rounded by its own summands
            raw[row] = working[row] + change.additions.mT.times(working[row, change.rows])
    return raw, np.abs(working.hi) + np.abs(working.hi[:, change.rows]) @ np.abs(change.additions.hi)


def _working_factor(
    orthogonal: Orthogonal, scales: Array, basis: Basis, x: Array, weights: Array
) -> tuple[Array, Array]:
    """The covariance factor, built in place, and for each of its rows the size of which its rounding is a share.

    With Q = [A C], the inverse of XᵀX + λ is I - AᵀA in units of 1/√λ, whose square root is
    I - Aᵀ (I + √(C Cᵀ))⁻¹ A.
    """
    vectors, slopes = orthogonal.vectors.hi, len(scales)
    directions, sines, _ = np.linalg.svd(vectors[:, slopes:], full_matrices=False)
    turned = directions.T @ vectors[:, :slopes]
    cov_factor, sizes = np.zeros((x.shape[1], x.shape[1])), scales.copy()
    of_slopes = cov_factor[-slopes:, -slopes:]
    np.matmul(-(turned * scales).T / (1 + sines), turned, out=of_slopes)
    of_slopes[np.diag_indices(slopes)] += scales
    if basis.has_intercept:  # it is the mean of y, less the slopes times the means of x
        means = weights @ x[:, 1:] / weights.sum()
        cov_factor[0] = -means @ cov_factor[1:]
        cov_factor[0, 0] = weights.sum() ** -0.5
        sizes = np.append(cov_factor[0, 0] + np.abs(means) @ scales, scales)
    change = basis.to_working
    cov_factor[change.rows] += change.additions.hi @ cov_factor
    return cov_factor, change.summand_sizes(sizes)
