"""The minimum of θᵀHθ/2 - xyᵀθ + Σ l1 |θ|. For least squares, H is XᵀX and xy is Xᵀy.

The terms that are not zero are called active. With their signs fixed the cost is quadratic, so one solve gives its
minimum. Coordinate descent finds those signs, in doubles. Where terms are dependent or nearly so, Osborne's method
takes over in double-double: a term that reaches zero leaves, and the one that most breaks the KKT conditions enters.
Those conditions say that `downhill`, which is xy - Hθ, equals l1 sign θ for an active term, and is within ±l1 else.
"""

import math
from typing import NamedTuple

import numpy as np

from fitcli.arrays import Array, norm
from fitcli.core.numerics.double_double import DoubleDouble
from fitcli.core.numerics.normal_equation import upper_inverse, whitening_of

_DOUBLE_ROUNDING = 2e-15  # of a sum or product of doubles, as a share of its terms
_GRAM_ROUNDING = 1e-28  # the square of the input's: spreadsheets keep 15 digits
_DAMPING = 1e-10  # on H's unit diagonal, so that dependent terms can be solved for; the steps then run to a zero
_MOST_INFLATION = 1e4  # of a term's variance by the others, for a solve in doubles to keep 12 digits
_TIED = 1e-9  # a gradient within this share of l1 might belong to a term that repeats an active one
_MOST_ROUNDS = 100  # of a sweep and a solve; a path takes about 3, and a cold start at a tiny λ about 50
_MOST_REFINEMENTS = 30


class QuadraticMinimum(NamedTuple):
    theta: DoubleDouble
    iterations: int
    is_converged: bool
    is_unique: bool


class _Estimate(NamedTuple):
    theta: Array
    rounds: int
    cov_factor: Array | None  # W with W Wᵀ the inverse of H on the active terms, where θ is clearly the one minimum


@np.errstate(all="ignore")
def quadratic_lasso(hessian: Array, xy: Array, l1: Array, start: Array) -> QuadraticMinimum:
    """For H and xy that are known only in doubles."""
    estimate = _in_doubles(hessian, xy, l1, start)
    if estimate.cov_factor is not None:
        return QuadraticMinimum(DoubleDouble(estimate.theta), estimate.rounds, is_converged=True, is_unique=True)
    return _ExactLasso(DoubleDouble(hessian), DoubleDouble(xy), l1, _DOUBLE_ROUNDING).finish(estimate)


@np.errstate(all="ignore")
def exact_quadratic_lasso(hessian: DoubleDouble, xy: DoubleDouble, l1: Array, start: Array) -> QuadraticMinimum:
    """For H and xy in double-double: a clear minimum in doubles is corrected once by its exact gradient."""
    estimate = _in_doubles(hessian.hi, xy.hi, l1, start)
    if estimate.cov_factor is not None:
        theta, signs = DoubleDouble(estimate.theta.copy()), np.sign(estimate.theta)
        if len(active := np.flatnonzero(signs)):
            misses = xy[active] - hessian.submatrix(active).times(theta[active]) - (l1 * signs)[active]
            theta[active] = theta[active] + estimate.cov_factor @ (misses.hi @ estimate.cov_factor)
        if (np.sign(theta.hi) == signs).all():
            return QuadraticMinimum(theta, estimate.rounds, is_converged=True, is_unique=True)
    return _ExactLasso(hessian, xy, l1, _GRAM_ROUNDING).finish(estimate)


def _in_doubles(hessian: Array, xy: Array, l1: Array, start: Array) -> _Estimate:
    """Solves for the active terms, lets in any that break the KKT conditions, and repeats.

    It works on columns of length 1. The estimate has no `cov_factor` unless the conditions hold beyond all doubt.
    """
    sizes = np.sqrt(np.maximum(np.diagonal(hessian), 0))
    units = np.where(sizes > 0, 1 / sizes, 0)
    theta = start * sizes
    is_idle = (sizes == 0) & (l1 == 0)  # any value of such a term is as good
    hessian, xy, l1 = hessian * units * units[:, None], xy * units, np.where(sizes > 0, l1 * units, 1)
    for rounds in range(1, _MOST_ROUNDS + 1):
        try:
            cov_factor = _solve_active(hessian, xy, l1, theta)
        except np.linalg.LinAlgError:  # rounding has left H indefinite
            break
        downhill, is_zero = xy - hessian @ theta, theta == 0
        noise = _DOUBLE_ROUNDING * (np.abs(xy) + np.abs(theta).sum())
        excess = np.abs(downhill) - l1
        if not (is_zero & (excess > noise)).any():
            is_clear = np.where(is_zero, excess < -_TIED * l1 - noise, np.abs(downhill - l1 * np.sign(theta)) <= noise)
            if is_clear.all() and not is_idle.any() and norm(cov_factor).max(initial=0) ** 2 < _MOST_INFLATION:
                return _Estimate(theta * units, rounds, cov_factor * units[~is_zero, None])
            break
        _coordinate_descent(hessian, downhill, l1, theta, noise)
    return _Estimate(theta * units, rounds, None)


def _coordinate_descent(hessian: Array, downhill: Array, l1: Array, theta: Array, noise: Array) -> None:
    """One sweep over θ, in place, which lets terms enter and leave. H has a unit diagonal."""
    for term in np.flatnonzero((theta != 0) | (np.abs(downhill) > l1)).tolist():
        free = theta[term] + downhill[term]
        excess = abs(free) - l1[term]
        best = math.copysign(excess, free) if excess > noise[term] else 0.0
        downhill -= (best - theta[term]) * hessian[term]
        theta[term] = best


def _solve_active(hessian: Array, xy: Array, l1: Array, theta: Array) -> Array:
    """Newton's steps on the terms that are not zero, in place, dropping any that reach it.

    Returns W such that W Wᵀ is the inverse of H on the terms that are left.
    """
    active = np.flatnonzero(theta)
    hessian, values = hessian[active][:, active], theta[active]
    target, is_penalised = xy[active] - l1[active] * np.sign(values), l1[active] > 0
    cov_factor = upper_inverse(np.linalg.cholesky(hessian + _DAMPING * np.eye(len(active))).T)
    for _ in range(3):  # the later steps make up for the damping
        _step_and_drop(values, target - hessian @ values, cov_factor, is_penalised)
    theta[active] = values
    return np.asarray(cov_factor[values != 0])


def _step_and_drop(values: Array, downhill: Array, cov_factor: Array, is_penalised: Array) -> None:
    """Takes Newton's step W Wᵀ `downhill`. A value that reaches zero stays there, and the rest go on without it.

    A step W u leaves a term alone if u is orthogonal to that term's row of W. So each dropped term bars one direction
    of u, and those are projected out of W at the end. Both the values and W change in place.
    """
    whitened, barred, dropped = downhill @ cov_factor, np.empty((0, len(values))), list[int]()
    step = cov_factor @ whitened
    while (is_falling := is_penalised & (values * (values + step) < 0)).any():
        shares = np.where(is_falling, -values / step, np.inf)
        term = int(shares.argmin())
        values += shares[term] * step
        direction = cov_factor[term] - (barred @ cov_factor[term]) @ barred
        barred = np.vstack([barred, direction / norm(direction)])
        whitened = (1 - shares[term]) * (whitened - (barred @ whitened) @ barred)
        step = cov_factor @ whitened
        dropped.append(term)
        values[dropped] = step[dropped] = 0
    values += step
    if dropped:
        cov_factor -= (cov_factor @ barred.T) @ barred
        cov_factor[dropped] = 0


class _ExactLasso(NamedTuple):
    """Osborne's active-set method, in double-double."""

    hessian: DoubleDouble
    xy: DoubleDouble
    l1: Array
    rounding: float  # of H and xy, as a share of their size

    def finish(self, estimate: _Estimate) -> QuadraticMinimum:
        """The minimum, from an estimate that doubles could not confirm."""
        theta, solves, is_converged = self._minimum(estimate.theta)
        return QuadraticMinimum(theta, estimate.rounds + solves, is_converged, self._is_unique(theta))

    def _minimum(self, start: Array) -> tuple[DoubleDouble, int, bool]:
        """θ, the number of solves, and whether the KKT conditions hold."""
        theta, signs = DoubleDouble(start.copy()), np.sign(start)
        is_barred = np.zeros(len(start), bool)  # it entered and left at once, so only rounding had called for it
        entered = None
        for solves in range(1, 50 + 10 * len(start)):
            active = np.flatnonzero(signs)
            left = self._move(theta, signs, active) if len(active) else None
            if left is not None:
                is_barred[left] = left == entered
                theta[left], signs[left], entered = 0.0, 0, None
                continue
            if entered is not None:
                is_barred[:] = False
            downhill = self._downhill(theta)
            excess = (downhill.scaled(np.sign(downhill.hi)) - self.l1).hi
            noise = self._noise(theta)
            is_wanted = (signs == 0) & ~is_barred & (excess > noise)
            if not is_wanted.any():
                misses = np.where(signs == 0, excess, np.abs(downhill.hi - signs * self.l1))
                return theta, solves, bool((misses <= self._tied(theta)).all())
            entered = int(np.where(is_wanted, excess / self._sizes(), -np.inf).argmax())
            signs[entered] = np.sign(downhill.hi[entered])
        return theta, solves, False

    def _is_unique(self, theta: DoubleDouble) -> bool:
        """Other minima differ by a combination of columns that vanishes, among terms whose gradient reaches l1."""
        downhill, is_zero = self._downhill(theta).hi, theta.hi == 0
        tied = np.flatnonzero(is_zero & (np.abs(downhill) >= self.l1 - self._tied(theta)))
        if not len(tied):
            return True
        terms = np.append(np.flatnonzero(~is_zero), tied)
        _, vanishing = self._factor(terms)
        # A penalised term can leave zero only by going downhill.
        senses = np.where(is_zero & (self.l1 > 0), np.sign(downhill), 0)[terms]
        return not any((senses * way >= 0).all() or (senses * way <= 0).all() for way in vanishing)

    def _downhill(self, theta: DoubleDouble) -> DoubleDouble:
        return self.xy - self.hessian.times(theta)

    def _sizes(self) -> Array:
        """The norm of each term's column."""
        return np.asarray(np.sqrt(np.abs(np.diagonal(self.hessian.hi))))

    def _noise(self, theta: DoubleDouble) -> Array:
        """How far rounding may have moved each term's gradient."""
        terms = np.abs(self.xy.hi) + self._sizes() * (self._sizes() @ np.abs(theta.hi))
        return np.asarray(self.rounding * terms + _DOUBLE_ROUNDING * self.l1)

    def _tied(self, theta: DoubleDouble) -> Array:
        """Dependent columns differ by their input's rounding, and their gradients by as large a share of xy."""
        return np.asarray(100 * self._noise(theta) + np.where(self.l1 > 0, _TIED * self.l1, _TIED * abs(self.xy.hi)))

    def _factor(self, terms: Array) -> tuple[Array, Array]:
        """W with W Wᵀ the inverse of these terms' H, and as rows the combinations of them that vanish."""
        sizes = self._sizes()[terms]
        found = whitening_of(self.hessian.submatrix(terms)[None], np.sqrt(self.rounding) * sizes[None])
        cov_factor, dropped = found.cov_factor.hi[0], found.dropped[0]
        if found.repeats is None:
            return cov_factor, np.empty((0, len(terms)))
        vanishing = found.repeats[0].T[dropped]
        is_rounding = np.abs(vanishing) * sizes < _TIED * sizes[dropped, None]
        return cov_factor, np.where(is_rounding, 0, vanishing)

    def _move(self, theta: DoubleDouble, signs: Array, active: Array) -> int | None:
        """Moves θ to the minimum for these signs, or as far as the first term to reach zero, which is returned."""
        cov_factor, vanishing = self._factor(active)
        bounds = np.where(self.l1 > 0, signs, 0)[active]
        if len(vanishing):
            way, costs = vanishing[0], (self.l1 * signs)[active]
            if abs(costs @ way) > _TIED * (np.abs(costs) @ np.abs(way)):
                step = DoubleDouble(-np.sign(costs @ way) * way)
            else:  # nothing is gained either way, so the last of the repeating terms gives its share to the others
                last = np.flatnonzero(way)[-1]
                bounds[last] = np.sign(theta.hi[active[last]]) or signs[active[last]]
                step = DoubleDouble(-bounds[last] * way)
        else:
            step = self._newton_step(theta, signs, active, cov_factor)
        shares = np.where(bounds * step.hi < 0, -theta.hi[active] / step.hi, np.inf)
        first = int(shares.argmin())
        if shares[first] > 1 and not len(vanishing):
            theta[active] = theta[active] + step
            return None
        theta[active] = theta[active] + step * shares[first]
        return int(active[first])

    def _newton_step(self, theta: DoubleDouble, signs: Array, active: Array, cov_factor: Array) -> DoubleDouble:
        """The step to the minimum for these signs, refined until double-double has no more to give."""
        hessian = self.hessian.submatrix(active)
        target = self.xy[active] - (self.l1 * signs)[active]
        moved, previous = theta[active], np.inf
        for _ in range(_MOST_REFINEMENTS):
            whitened = (target - hessian.times(moved)).hi @ cov_factor
            size = np.abs(whitened).max()
            floor = self.rounding * (self._sizes()[active] @ np.abs(moved.hi))
            if not floor < size < previous / 2:
                break
            moved, previous = moved + cov_factor @ whitened, size
        return moved - theta[active]
