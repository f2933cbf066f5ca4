"""The lasso from cross-products: coordinate descent finds the terms that are not zero, and a solve their values."""

import math
from typing import NamedTuple

import numpy as np

from fitcli.arrays import Array
from fitcli.core.numerics.basis import Basis
from fitcli.core.numerics.double_double import DoubleDouble
from fitcli.core.numerics.gram import ROUNDING, Gram
from fitcli.core.solvers.active_set import ExactLasso

_DOUBLE_ROUNDING = 2e-15  # of a sum of doubles, as a share of its terms
_GRAM_ROUNDING = 1e-28  # the square of the input's: spreadsheets keep 15 digits
_DAMPING = 1e-10  # on H's unit diagonal, so that dependent terms can be solved for; the steps then run to a zero
_MOST_INFLATION = 1e4  # of a term's variance by the others, for a solve in doubles to keep 12 digits
_CLEAR = 1e-9  # a slope short of l1 by this share leaves no doubt that its term is zero
_MOST_ROUNDS = 30


class LassoFit(NamedTuple):
    theta: Array
    iterations: int
    is_converged: bool
    is_unique: bool


class LassoMinimum(NamedTuple):
    point: DoubleDouble  # in working coordinates
    theta: Array  # in the data's units, with exact zeros
    iterations: int
    is_converged: bool
    is_unique: bool


class _Estimate(NamedTuple):
    theta: Array
    rounds: int
    inverse: Array | None  # of H on the terms that are not zero, where θ is clearly the one minimum


def solve_lasso(hessian: Array, pull: Array, l1: Array, start: Array | None) -> LassoFit:
    """Minimises θᵀHθ/2 - pullᵀθ + Σ l1 |θ|."""
    with np.errstate(all="ignore"):
        estimate = _in_doubles(hessian, pull, l1, start)
        if estimate.inverse is not None:
            return LassoFit(estimate.theta, estimate.rounds, is_converged=True, is_unique=True)
        lasso = ExactLasso(DoubleDouble(hessian), DoubleDouble(pull), l1, _DOUBLE_ROUNDING)
        theta, solves, is_converged = lasso.minimum(estimate.theta)
        return LassoFit(theta.hi, estimate.rounds + solves, is_converged, lasso.is_unique(theta))


def lasso_of_gram(gram: Gram, basis: Basis, l1: Array, ridge: Array, start: Array | None = None) -> LassoMinimum:
    """Minimises Σ w (y - h)²/2 + Σ l1 |θ| + Σ ridge θ²/2 over the user's θ. An intercept is never penalised."""
    terms = slice(int(basis.has_intercept), None)
    with np.errstate(all="ignore"):
        hessian, pull = _raw_quadratic(gram, basis)
        if np.any(ridge):
            hessian = hessian + np.diag(ridge[terms])
        lasso = ExactLasso(hessian, pull, l1[terms], _GRAM_ROUNDING)
        estimate = _in_doubles(hessian.hi, pull.hi, lasso.l1, None if start is None else start[terms])
        slopes = _corrected(lasso, estimate)
        solves, is_converged, is_unique = 0, True, True
        if slopes is None:
            slopes, solves, is_converged = lasso.minimum(estimate.theta)
            is_unique = lasso.is_unique(slopes)
        point, theta = _with_intercept(gram, basis, slopes)
    return LassoMinimum(point, theta, estimate.rounds + solves, is_converged, is_unique)


def _is_sheared(basis: Basis) -> bool:
    """Whether any θ but the intercept differs from its working coordinate."""
    return bool((basis.to_working.rows >= int(basis.has_intercept)).any())


def _raw_quadratic(gram: Gram, basis: Basis) -> tuple[DoubleDouble, DoubleDouble]:
    """H and the pull for the user's θ, with the intercept at its best for each θ, and so left out."""
    first = int(basis.has_intercept)
    products = gram.centred(slice(2, None)) if basis.has_intercept else gram.products[1:, 1:]
    varies = np.diagonal(products.hi) > ROUNDING * np.diagonal(gram.products.hi)[1 + first :]
    if not varies.all():
        products = products.where(varies[:, None] & varies)
    hessian, pull = products[:-1, :-1], products[:-1, -1]
    if _is_sheared(basis):
        shear = basis.to_working.matrix()[first:, first:]
        hessian, pull = shear.mT @ (hessian @ shear), shear.mT.times(pull)
    return hessian, pull


def _with_intercept(gram: Gram, basis: Basis, slopes: DoubleDouble) -> tuple[DoubleDouble, Array]:
    """The working point and the user's θ."""
    if not basis.has_intercept:
        return basis.to_working.exactly(slopes), slopes.hi
    theta = DoubleDouble(np.append(0, slopes.hi), np.append(0, slopes.lo))
    point = basis.to_working.exactly(theta)
    from_origins, point[0] = point[0].copy(), 0.0
    sums = gram.products[0]
    intercept = (sums[-1] - (sums[1:-1] * point).sum(-1)) / sums[0] + gram.y_origin
    point[0], theta[0] = intercept, intercept - from_origins
    return point, theta.hi


def _corrected(lasso: ExactLasso, estimate: _Estimate) -> DoubleDouble | None:
    """A clear minimum, corrected by its exact slopes. None if there is doubt about any sign."""
    if estimate.inverse is None:
        return None
    theta, signs = DoubleDouble(estimate.theta), np.sign(estimate.theta)
    active = np.flatnonzero(signs)
    if len(active):
        misses = (lasso.pull - lasso.hessian.times(theta) - lasso.l1 * signs).hi
        correction = np.zeros(len(signs))
        correction[active] = estimate.inverse @ misses[active]
        theta = theta + correction
    return theta if (np.sign(theta.hi) == signs).all() else None


def _in_doubles(hessian: Array, pull: Array, l1: Array, start: Array | None) -> _Estimate:
    sizes = np.sqrt(np.maximum(np.diagonal(hessian), 0))
    units = np.where(sizes > 0, 1 / sizes, 0)
    theta = np.zeros(len(pull)) if start is None else start * sizes
    is_idle = (sizes == 0) & (l1 == 0)  # any value of such a term is as good
    hessian, pull, l1 = hessian * units * units[:, None], pull * units, np.where(sizes > 0, l1 * units, 1)
    for rounds in range(1, _MOST_ROUNDS + 1):
        inverse = _solve_active(hessian, pull, l1, theta)
        slopes, is_zero = pull - hessian @ theta, theta == 0
        noise = _DOUBLE_ROUNDING * (np.abs(pull) + np.abs(theta).sum())
        excess = np.abs(slopes) - l1
        if not (is_zero & (excess > noise)).any():
            is_clear = np.where(is_zero, excess < -_CLEAR * l1 - noise, np.abs(slopes - l1 * np.sign(theta)) <= noise)
            if is_clear.all() and not is_idle.any() and np.abs(inverse).max(initial=0) < _MOST_INFLATION:
                return _Estimate(theta * units, rounds, inverse * units[~is_zero] * units[~is_zero, None])
            break
        _coordinate_descent(hessian, slopes, l1, theta, noise)
    return _Estimate(theta * units, rounds, None)


def _coordinate_descent(hessian: Array, slopes: Array, l1: Array, theta: Array, noise: Array) -> None:
    """Sweeps over θ, in place, until its signs hold still. H has a unit diagonal."""
    for _ in range(1 + len(theta) // 20):  # a sweep costs p², and so a solve as much as many of them
        signs = np.sign(theta)
        for term in np.flatnonzero((signs != 0) | (np.abs(slopes) > l1)).tolist():
            free = theta[term] + slopes[term]
            excess = abs(free) - l1[term]
            best = math.copysign(excess, free) if excess > noise[term] else 0.0
            slopes -= (best - theta[term]) * hessian[term]
            theta[term] = best
        if (np.sign(theta) == signs).all():
            break


def _solve_active(hessian: Array, pull: Array, l1: Array, theta: Array) -> Array:
    """Newton's steps on the terms that are not zero, in place, dropping any that reach it. Returns their H⁻¹."""
    active = np.flatnonzero(theta)
    hessian, values = hessian[active][:, active], theta[active]
    target, is_penalised = pull[active] - l1[active] * np.sign(values), l1[active] > 0
    inverse = np.linalg.inv(hessian + _DAMPING * np.eye(len(active)))
    for _ in range(3):  # the later steps make up for the damping
        step = inverse @ (target - hessian @ values)
        inverse = _step_and_drop(values, step, inverse, is_penalised)
    theta[active] = values
    return np.asarray(inverse[values != 0][:, values != 0])


def _step_and_drop(values: Array, step: Array, inverse: Array, is_penalised: Array) -> Array:
    """Moves the values in place. One that reaches zero stays there, and the step turns to the minimum without it.

    Returns H⁻¹ with zeros for those terms. Each takes a column times a row from it, which is cheapest done for all of
    them at once. The computed inverse is not quite symmetric, and for dependent terms that difference matters.
    """
    columns, rows, dropped = np.empty(inverse.shape), np.empty(inverse.shape), list[int]()
    while (is_falling := is_penalised & (values * (values + step) < 0)).any():
        shares = np.where(is_falling, -values / step, np.inf)
        term, count = int(shares.argmin()), len(dropped)
        values += shares[term] * step
        column = inverse[:, term] - rows[:count, term] @ columns[:count]
        rows[count] = inverse[term] - columns[:count, term] @ rows[:count]
        columns[count] = column / column[term]
        step = (1 - shares[term]) * (step - columns[count] * step[term])
        dropped.append(term)
        values[dropped] = step[dropped] = 0
    values += step
    if dropped:
        inverse = inverse - columns[: len(dropped)].T @ rows[: len(dropped)]
        inverse[dropped] = inverse[:, dropped] = 0
    return inverse
