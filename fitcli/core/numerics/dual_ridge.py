"""Ridge with fewer rows than terms, as the shortest solution of as many equations as there are rows.

With z = (√λ θ, √w r), the squares are ‖z‖², and each row says x θ + r = y, or B z = d. Taking the first row from the
others removes the intercept, which has no penalty. B stays well conditioned where XᵀX + λ is hopelessly not.
"""

import numpy as np

from fitcli.arrays import Array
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
from fitcli.core.numerics.gram import Gram
from fitcli.core.numerics.gram_schmidt import Tolerance, orthogonalise
from fitcli.core.numerics.kept_rows import ExactRows
from fitcli.core.numerics.solution import LeastSquares
from fitcli.core.numerics.vectors import norm, safe_norm


def solve_dual(
    rows: ExactRows, gram: Gram, basis: Basis, ridge: Array, in_doubles: bool = False
) -> LeastSquares | None:
    """`gram`, `basis` and `ridge` are stacks of one. None unless every term but the intercept has a penalty."""
    basis, first = basis.of_groups(0), int(basis.has_intercept)
    count, penalised = rows.columns.shape[1], ridge.shape[-1] - first
    if count <= first or not (ridge[0, first:] > 0).all():
        return None
    weights = np.ones(count) if rows.weights is None else rows.weights
    scales = DoubleDouble(1.0) / DoubleDouble(np.append(ridge[0, first:], weights)).sqrt()  # (θ, r) = scales z
    x, x_summands = _raw_rows(rows.columns[1:-1].mT, basis)
    full = DoubleDouble.joined([x[:, first:], DoubleDouble(np.eye(count))]) * scales
    sizes = safe_norm(np.hstack([x_summands[:, first:], np.eye(count)]) * scales.hi)  # what rounding is a share of
    equations, targets, y = full, rows.columns[-1], rows.columns[-1]
    if first:
        equations, targets, sizes = full[1:] - full[:1], y[1:] - y[:1], sizes[1:] + sizes[0]
    vectors, root, dropped, _ = orthogonalise(
        equations, Tolerance(np.zeros(len(sizes)), np.zeros(len(sizes), bool)), in_doubles
    )
    if dropped.any():
        return None

    precision = (DOUBLE_ERROR if in_doubles else DOUBLE_DOUBLE_ERROR) * np.sqrt(len(sizes))
    whitened = root.mT.times(targets)
    z, squares = vectors.mT.times(whitened), (whitened * whitened).sum(0)
    residuals = equations[:, penalised:].mT.times(root.times(whitened))  # the tail of z, with digits of its own
    theta = DoubleDouble.zeros(ridge[0].shape)
    theta[first:] = (z * scales)[:penalised]

    # Each θ is a z for some vector a. Its unit error is the length of what the equations leave of a.
    overlaps = (vectors[:, :penalised] * scales[:penalised]).hi.T
    left = DoubleDouble(1.0) - (vectors[:, :penalised] * vectors[:, :penalised]).sum(0)
    unit_errors, lengths = np.sqrt(np.maximum(left.hi - precision, 0)) * scales.hi[:penalised], scales.hi[:penalised]
    raw_root = np.zeros((len(theta.hi), len(theta.hi)))
    _fill_root(raw_root[first:, first:], vectors.hi, scales.hi[:penalised])
    if first:
        theta[0] = y[0] + gram.y_origin[0] - (full[0] * z).sum(0)
        overlap = vectors.times(full[0])
        unit_errors = np.append(safe_norm((full[0] - vectors.mT.times(overlap)).hi), unit_errors)
        overlaps, lengths = np.vstack([overlap.hi, overlaps]), np.append(sizes.min(), lengths)
        raw_root[0] = -(weights @ x.hi[:, 1:] / weights.sum()) @ raw_root[1:]
        raw_root[0, 0] = weights.sum() ** -0.5

    # A change E in B moves z by (I - QᵀQ) Eᵀ (B Bᵀ)⁻¹ d - B⁺ E z.
    length = np.sqrt(squares.hi)
    condition = condition_number(root.hi, sizes)
    theta_errors = precision * length * (lengths + norm((overlaps @ root.hi.T) * sizes))
    theta_error = share(theta_errors, np.maximum(np.abs(theta.hi), unit_errors * length)).max()
    point = basis.to_working.exactly(theta)
    summands = norm(np.append(x_summands @ np.abs(theta.hi) * np.sqrt(weights), length))
    shear, reach = basis.to_working, np.abs(raw_root[:first]).sum(axis=1)
    reach = np.append(reach, scales.hi[:penalised])  # each row of the root is right to the rounding of this
    reach[shear.rows] += np.abs(shear.strip.hi) @ reach
    raw_root[shear.rows] += shear.strip.hi @ raw_root
    return LeastSquares(
        point=point[None],
        theta=theta[None],
        squares=squares[None],
        residual_squares=(residuals * residuals).sum(0)[None],
        root=raw_root[None],
        dropped=np.zeros(ridge.shape, bool),
        repeats=None,
        unit_errors=unit_errors[None],
        fitted_error=precision * (condition * length + summands)[None],
        digits=digits_of(2 * precision * condition + theta_error)[None],
        double_digits=digits_of(DOUBLE_ERROR * norm(reach * gram.norms)),
        prediction_digits=prediction_digits(gram.from_origin(point[None]), gram),
    )


def _raw_rows(working: DoubleDouble, basis: Basis) -> tuple[DoubleDouble, Array]:
    """The rows in the data's units, and the sizes of the numbers that were added to get them."""
    shear = basis.to_working
    raw = working.copy()
    if len(shear.rows):
        for row in range(raw.shape[0]):  # as vectors, so that each entry is rounded by its own summands
            raw[row] = working[row] + shear.strip.mT.times(working[row, shear.rows])
    return raw, np.abs(working.hi) + np.abs(working.hi[:, shear.rows]) @ np.abs(shear.strip.hi)


def _fill_root(root: Array, vectors: Array, scales: Array) -> None:
    """With Q = [A C], the inverse of XᵀX + λ is I - AᵀA in units of 1/√λ, whose root is I - Aᵀ (I + √(C Cᵀ))⁻¹ A."""
    terms = len(scales)
    directions, sines, _ = np.linalg.svd(vectors[:, terms:], full_matrices=False)
    turned = directions.T @ vectors[:, :terms]
    np.matmul(-(turned * scales).T / (1 + sines), turned, out=root)
    root[np.arange(terms), np.arange(terms)] += scales
