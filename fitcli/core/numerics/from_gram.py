"""The normal equation, solved from cross-products for any number of groups at once."""

import numpy as np

from fitcli.arrays import Array
from fitcli.core.numerics.accuracy import DOUBLE_DOUBLE_ERROR, condition_number, squares_yardstick
from fitcli.core.numerics.basis import Basis
from fitcli.core.numerics.double_double import DoubleDouble
from fitcli.core.numerics.gram import ROUNDING, Gram
from fitcli.core.numerics.redundancy import Doubts, doubts_about, input_noise, underflows
from fitcli.core.numerics.solution import LeastSquares, Minimum, in_raw_units, without_dropped_terms
from fitcli.core.numerics.vectors import norm
from fitcli.core.numerics.whitening import whitening_of

_MOST_REFINEMENTS = 30  # each at least halves the error, and most gain many digits


def penalty_rows(basis: Basis, ridge: Array) -> DoubleDouble:
    """Ridge is least squares with a row √λj θj = 0 for each parameter. These are those, as (..., terms, rows)."""
    return (basis.to_raw.matrix() * DoubleDouble(ridge[..., None]).sqrt()).mT


def penalised(gram: Gram, basis: Basis, ridge: Array | None) -> Gram:
    """The cross-products with the penalty's rows added."""
    if ridge is None or not np.any(ridge):
        return gram
    products, terms = gram.products.copy(), 1 + np.arange(ridge.shape[-1])
    is_sheared = np.isin(terms - 1, basis.to_raw.rows)
    products[..., terms, terms] = products[..., terms, terms] + np.where(is_sheared, 0, ridge)
    if ridge[..., is_sheared].any():  # any other row of T is a row of the identity
        rows = basis.to_raw.dense_rows() * DoubleDouble(ridge[..., basis.to_raw.rows, None]).sqrt()
        products[..., 1:-1, 1:-1] = products[..., 1:-1, 1:-1] + rows.mT.gram()
    return Gram(products, gram.y_origin, gram.page_error)


def solve_from_gram(gram: Gram, basis: Basis, ridge: Array | None) -> tuple[LeastSquares, Doubts]:
    """The products are off by `page_error` in every direction, and by u ‖xi‖ ‖xj‖ in each entry.

    With κ the condition number and S² the summands' squares, the second puts u κ² into the inverse, u κ S into the
    fitted values and u S² into the squares.
    """
    whole = penalised(gram, basis, ridge)
    noise = input_noise(gram.norms, basis.offsets, gram.weight)
    if ridge is not None:
        noise = np.where(ridge > 0, np.sqrt(ROUNDING) * whole.norms, noise)
    cov_factor, factor_error, dropped, repeats = whitening_of(whole.xx, noise)
    is_lost = underflows(whole.norms)
    if ridge is not None:  # a penalised term is never redundant, so one that seems so was lost to rounding
        is_lost |= (dropped & (ridge > 0)).any(axis=-1)
        dropped = dropped & (ridge == 0)
    if not dropped.any():
        repeats = None
    doubts = doubts_about(gram, basis, cov_factor.hi, dropped, repeats)
    cov_factor, moving_error = without_dropped_terms(cov_factor, repeats, dropped, whole.norms, basis)

    point, slope = _refined(whole, cov_factor.hi)
    squares, summand_squares = whole.squares_given(point, slope), whole.summand_squares(point)
    condition, spread = condition_number(cov_factor.hi, whole.norms), np.sqrt(dropped.shape[-1])
    precision = DOUBLE_DOUBLE_ERROR * spread
    unsolved = norm(
        np.vecdot(cov_factor.hi.mT, slope.hi[:, None, :])
    )  # the gradient, where the Hessian is the identity
    fitted_error = unsolved + gram.page_error * np.sqrt(squares.hi) + precision * condition * np.sqrt(summand_squares)
    found = Minimum(
        point=point,
        squares=squares,
        residual_squares=squares if ridge is None else gram.squares(gram.from_origin(point, +1)),
        cov_factor=cov_factor,
        dropped=dropped,
        repeats=repeats,
        norms=whole.norms,
        factor_error=np.where(is_lost, 1.0, gram.page_error + moving_error + factor_error),
        fitted_error=fitted_error,
        squares_error=np.where(squares.hi > 0, precision, precision + ROUNDING) * summand_squares,
        yardstick=squares_yardstick(gram, squares.hi, point),
    )
    return in_raw_units(found, gram, basis), doubts


def _refined(gram: Gram, cov_factor: Array) -> tuple[DoubleDouble, DoubleDouble]:
    """Solve in doubles, then correct by the exact Xᵀ(y - h) until double-double has no more to give."""
    point, slope = DoubleDouble.zeros(gram.xy.shape), gram.xy
    floor, previous = ROUNDING * np.sqrt(gram.yy.hi), np.full(len(cov_factor), np.inf)
    for _ in range(_MOST_REFINEMENTS):
        whitened = np.vecdot(cov_factor.mT, slope.hi[:, None, :])
        size = norm(whitened)
        is_gaining = (size > floor) & (size < previous / 2)
        if not is_gaining.any():
            break
        previous = np.where(is_gaining, size, 0)
        point = point + np.where(is_gaining[:, None], np.vecdot(cov_factor, whitened[:, None, :]), 0)
        slope = gram.xy - gram.xx.times(point)
    return point, slope
