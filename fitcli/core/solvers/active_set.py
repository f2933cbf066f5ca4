"""The lasso's last steps, in double-double, for terms that are dependent or nearly so.

With the signs of the active terms fixed the cost is quadratic, so one solve gives its minimum. A term that reaches
zero on the way there leaves, and then the term that most breaks the KKT conditions enters (Osborne's method).
"""

from typing import NamedTuple

import numpy as np

from fitcli.arrays import Array
from fitcli.core.numerics.double_double import DoubleDouble
from fitcli.core.numerics.normal_equation import whiten

_L1_ROUNDING = 2e-15  # l1 is a product of doubles, and a slope within this share of it counts as equal to it
_TIED = 1e-9  # a slope within this share of l1 might belong to a term that repeats an active one
_MOST_REFINEMENTS = 30


class ExactLasso(NamedTuple):
    """θᵀHθ/2 - pullᵀθ + Σ l1 |θ|"""

    hessian: DoubleDouble
    pull: DoubleDouble
    l1: Array
    rounding: float  # of H and the pull, as a share of their size

    def minimum(self, start: Array) -> tuple[DoubleDouble, int, bool]:
        """θ, the number of solves, and whether the KKT conditions hold."""
        theta, signs = DoubleDouble(start.copy()), np.sign(start)
        is_spurned = np.zeros(len(start), bool)  # it entered and left at once, so only rounding had called for it
        entered = None
        for solves in range(1, 50 + 10 * len(start)):
            active = np.flatnonzero(signs)
            left = self._move(theta, signs, active) if len(active) else None
            if left is not None:
                is_spurned[left] = left == entered
                theta[left], signs[left], entered = 0.0, 0, None
                continue
            if entered is not None:
                is_spurned[:] = False
            slopes = self._slopes(theta)
            excess = (slopes.scaled(np.sign(slopes.hi)) - self.l1).hi
            noise = self._noise(theta)
            is_wanted = (signs == 0) & ~is_spurned & (excess > noise)
            if not is_wanted.any():
                misses = np.where(signs == 0, excess, np.abs(slopes.hi - signs * self.l1))
                return theta, solves, bool((misses <= self._tied(theta)).all())
            entered = int(np.where(is_wanted, excess / self._sizes(), -np.inf).argmax())
            signs[entered] = np.sign(slopes.hi[entered])
        return theta, solves, False

    def is_unique(self, theta: DoubleDouble) -> bool:
        """Other minima differ by a combination of columns that vanishes, among terms whose slope is as large as l1."""
        slopes, is_zero = self._slopes(theta).hi, theta.hi == 0
        tied = np.flatnonzero(is_zero & (np.abs(slopes) >= self.l1 - self._tied(theta)))
        if not len(tied):
            return True
        terms = np.append(np.flatnonzero(~is_zero), tied)
        _, vanishing = self._factor(terms)
        # A penalised term can leave zero only in the sense of its slope.
        senses = np.where(is_zero & (self.l1 > 0), np.sign(slopes), 0)[terms]
        return not any((senses * way >= 0).all() or (senses * way <= 0).all() for way in vanishing)

    def _slopes(self, theta: DoubleDouble) -> DoubleDouble:
        """Downhill, of the smooth part."""
        return self.pull - self.hessian.times(theta)

    def _sizes(self) -> Array:
        return np.asarray(np.sqrt(np.abs(np.diagonal(self.hessian.hi))))

    def _noise(self, theta: DoubleDouble) -> Array:
        terms = np.abs(self.pull.hi) + self._sizes() * (self._sizes() @ np.abs(theta.hi))
        return np.asarray(self.rounding * terms + _L1_ROUNDING * self.l1)

    def _tied(self, theta: DoubleDouble) -> Array:
        """Dependent columns differ by their input's rounding, and their slopes by as large a share of the pull."""
        return np.asarray(100 * self._noise(theta) + np.where(self.l1 > 0, _TIED * self.l1, _TIED * abs(self.pull.hi)))

    def _factor(self, terms: Array) -> tuple[Array, Array]:
        """W with W Wᵀ the inverse of these terms' H, and as rows the combinations of them that vanish."""
        sizes = self._sizes()[terms]
        cov_factor, dropped, repeats = whiten(
            self.hessian[np.ix_(terms, terms)][None], np.sqrt(self.rounding) * sizes[None]
        )
        if repeats is None:
            return cov_factor[0], np.empty((0, len(terms)))
        vanishing = repeats[0].T[dropped[0]]
        is_rounding = np.abs(vanishing) * sizes < _TIED * sizes[dropped[0], None]
        return cov_factor[0], np.where(is_rounding, 0, vanishing)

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
        hessian = self.hessian[np.ix_(active, active)]
        target = self.pull[active] - (self.l1 * signs)[active]
        moved, previous = theta[active], np.inf
        for _ in range(_MOST_REFINEMENTS):
            whitened = (target - hessian.times(moved)).hi @ cov_factor
            size = np.abs(whitened).max()
            floor = self.rounding * (self._sizes()[active] @ np.abs(moved.hi))
            if not floor < size < previous / 2:
                break
            moved, previous = moved + cov_factor @ whitened, size
        return moved - theta[active]
