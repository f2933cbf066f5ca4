"""The lasso for any smooth loss: the minimum of m J + Σ l1 |θ| over the user's θ.

Most θ stay at zero, so only a working set of terms is fitted: those that are not zero at the start, and those whose
gradient is nearest to its l1, as in Tibshirani's strong rule. One gradient then shows whether any other term should
enter. From the minimum at a nearby λ, none usually does.

Every lasso ends in the one solver for a quadratic, in active_set.py. `GramLasso` calls it once, since squared error
is a quadratic. `RowLasso` calls it at each of Newton's steps, on the quadratic that matches its loss there.
"""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np

from fitcli.arrays import Array
from fitcli.core.numerics.basis import Basis
from fitcli.core.numerics.double_double import DoubleDouble
from fitcli.core.numerics.gram import ROUNDING, Gram
from fitcli.core.solvers.active_set import QuadraticMinimum, exact_quadratic_lasso, quadratic_lasso
from fitcli.core.solvers.newton import MOST_STEPS, ROUNDING_STEP, largest_margin_change
from fitcli.core.solvers.objective import Derivatives, RowObjective
from fitcli.progress import Progress, unwatched

_LEAST_CANDIDATES = 32  # the terms at zero that join the working set at once; or half the active ones, if that is more
_SIX_DIGITS = 1e-6
_GRADIENT_ROUNDING = 1e-14  # as a share of its terms

_MOST_HALVINGS = 80
_COST_ROUNDING = 1e-12  # the share by which J may seem to rise on a good step
_SHORT_STEP = 1e-6  # in standard errors; the step is then taken, which squares what is left
_SMALL_MOVE = 1e-3  # a flat J gives a short step that still moves far, so this bounds it as a share of the point
_SMALL_CHANGE = 1e-5  # of any row's margin
_MOST_IDLE_STEPS = 10  # in a row that have to be cut and then gain nothing; rounding rules the model by then


class LassoMinimum(NamedTuple):
    point: DoubleDouble  # in working coordinates
    theta: Array  # in the data's units, with exact zeros
    iterations: int
    is_converged: bool
    is_unique: bool


class LassoSolver(ABC):
    """`held` has the value of each θ that is fixed, and NaN for the others. An intercept's l1 must be 0."""

    basis: Basis

    @abstractmethod
    def of_terms(self, terms: Array) -> "LassoSolver":
        """For the model in which every other θ is zero."""

    @abstractmethod
    def minimum_of_all(self, l1: Array, held: Array, start: Array) -> LassoMinimum:
        """With every term in the working set."""

    @abstractmethod
    def gradient(self, point: DoubleDouble) -> tuple[Array, Array]:
        """Of the rows' total loss in working coordinates, and a bound on its rounding."""

    def raw_gradient(self, point: DoubleDouble, held: Array) -> tuple[Array, Array]:
        """The same in the user's θ. At a minimum, a θ that is zero would enter if its l1 were below |gradient|."""
        gradient, rounding = self.gradient(point)
        if np.isnan(held[0]):  # a free intercept has no gradient, and a far origin would magnify its rounding
            gradient, rounding = gradient * self.basis.penalised, rounding * self.basis.penalised
        change = self.basis.to_working
        return change.transposed(gradient), rounding + rounding[change.rows] @ np.abs(change.additions.hi)

    @np.errstate(all="ignore")  # an overflow ends as no convergence
    def minimum(self, l1: Array, held: Array, start: Array, progress: Progress = unwatched) -> LassoMinimum:
        """The minimum over all the terms, from the working point `start`. The working set grows until it holds it."""
        is_free = np.isnan(held)
        is_working = np.where(is_free, (start != 0) | (l1 == 0), held != 0)
        is_working[self.basis.to_raw.rows] = is_working[self.basis.to_working.rows] = True
        is_working[0] = True
        point, found, iterations = DoubleDouble(start * is_working), None, 0
        while found is None or found.is_converged:
            progress("fitting", iterations, None)
            outside = np.flatnonzero(is_free & ~is_working)
            count = max(_LEAST_CANDIDATES, int(np.count_nonzero(point.hi)) // 2)
            if len(outside) > (0 if found else count):
                gradient, rounding = self.raw_gradient(point, held)
                nearness = (np.abs(gradient) + rounding)[outside] / l1[outside]
                if found and nearness.max() < 1 - _SIX_DIGITS:
                    break
                outside = outside[np.argsort(-nearness)[:count]]
            elif found:
                break
            is_working[outside] = True
            found = self._minimum_among(np.flatnonzero(is_working), l1, held, point.hi)
            point, iterations = found.point, iterations + found.iterations
        assert found is not None
        return found._replace(iterations=iterations)

    def _minimum_among(self, terms: Array, l1: Array, held: Array, start: Array) -> LassoMinimum:
        """The minimum at which every other θ is zero."""
        if len(terms) == len(l1):
            return self.minimum_of_all(l1, held, start)
        found = self.of_terms(terms).minimum_of_all(l1[terms], held[terms], start[terms])
        point, theta = DoubleDouble.zeros(l1.shape), np.zeros(len(l1))
        point[terms], theta[terms] = found.point, found.theta
        return found._replace(point=point, theta=theta)


class GramLasso(LassoSolver):
    """Σ w (y - h)²/2 + Σ ridge θ²/2 from the cross-products, in double-double."""

    def __init__(self, gram: Gram, basis: Basis, ridge: Array | None = None) -> None:
        self._gram, self.basis, self._ridge = gram, basis, ridge

    def of_terms(self, terms: Array) -> "GramLasso":
        ridge = None if self._ridge is None else self._ridge[terms]
        return GramLasso(self._gram.of_terms(terms), self.basis.of_terms(terms), ridge)

    def gradient(self, point: DoubleDouble) -> tuple[Array, Array]:
        gram = self._gram
        summands = np.sqrt(gram.yy.hi) + np.abs(gram.from_origin(point).hi) @ gram.norms
        return gram.rounded_gradient(point), _GRADIENT_ROUNDING * summands * gram.norms

    def minimum_of_all(self, l1: Array, held: Array, start: Array) -> LassoMinimum:
        """Solves for the free slopes in the user's θ, on which the penalty falls. A free intercept then follows."""
        has_free_intercept = self.basis.has_intercept and bool(np.isnan(held[0]))
        terms = np.arange(int(has_free_intercept), len(l1))
        hessian, xy = self._quadratic(has_free_intercept)
        theta, is_free = DoubleDouble(np.nan_to_num(held)), np.isnan(held[terms])
        if not is_free.all():
            hessian, xy = hessian[np.ix_(is_free, is_free)], (xy - hessian.times(theta[terms]))[is_free]
        free = terms[is_free]
        found = exact_quadratic_lasso(hessian, xy, l1[free], self.basis.to_raw(start)[free])
        theta[free] = found.theta
        point = self.basis.to_working.exactly(theta)
        if has_free_intercept:  # the mean of y, less that of the other terms
            from_origins, point[0] = point[0].copy(), 0.0
            sums = self._gram.products[0]
            point[0] = (sums[-1] - (sums[1:-1] * point).sum(-1)) / sums[0] + self._gram.y_origin
            theta[0] = point[0] - from_origins
        return LassoMinimum(point, theta.hi, found.iterations, found.is_converged, found.is_unique)

    def _quadratic(self, has_free_intercept: bool) -> tuple[DoubleDouble, DoubleDouble]:
        """XᵀX + ridge and Xᵀy for the user's θ. A free intercept is taken out by centring the columns."""
        gram, first = self._gram, int(has_free_intercept)
        products = gram.centred(slice(2, None)) if has_free_intercept else gram.products[1:, 1:]
        varies = np.diagonal(products.hi) > ROUNDING * np.diagonal(gram.products.hi)[1 + first :]
        if not varies.all():
            products = products.where(varies[:, None] & varies)
        hessian, xy = products[:-1, :-1], products[:-1, -1]
        if not has_free_intercept:
            xy = xy + gram.products[0, 1:-1] * gram.y_origin
        if (self.basis.to_working.rows >= first).any():
            change = self.basis.to_working.matrix()[first:, first:]
            hessian, xy = change.mT @ (hessian @ change), change.mT.times(xy)
        return hessian if self._ridge is None else hessian + np.diag(self._ridge[first:]), xy


class RowLasso(LassoSolver):
    """Any smooth convex loss, by proximal Newton: a series of lasso problems on the quadratic model of J.

    `spreads` has that of each of the user's columns. `dispersion` turns the length of a step into standard errors.
    """

    def __init__(
        self, objective: RowObjective, spreads: Array, dispersion: float, progress: Progress = unwatched
    ) -> None:
        self._progress = progress
        self._objective, self.basis, self._spreads, self._dispersion = objective, objective.basis, spreads, dispersion

    def of_terms(self, terms: Array) -> "RowLasso":
        whole = self._objective
        objective = whole._replace(
            rows=whole.rows.mapped(lambda batch: batch._replace(x=batch.x.of_terms(terms))),
            basis=self.basis.of_terms(terms),
            ridge=None if whole.ridge is None else whole.ridge[terms],
        )
        return RowLasso(objective, self._spreads[terms], self._dispersion, self._progress)

    def gradient(self, point: DoubleDouble) -> tuple[Array, Array]:
        return self._objective.gradient(point) * self._objective.weight, np.zeros(point.shape)

    def minimum_of_all(self, l1: Array, held: Array, start: Array) -> LassoMinimum:
        """Steps are taken in each free θ times its column's spread.

        A free intercept stays the working one. It is not centred on the means, since a far row drags a mean away, and
        the other rows then look alike.
        """
        is_free, first = np.isnan(held), np.eye(len(l1))[0]
        to_working, theta = self.basis.to_working.matrix().hi, np.where(is_free, self.basis.to_raw(start), held)
        has_free_intercept = self.basis.has_intercept and is_free[0]
        if has_free_intercept:
            to_working[0], theta[0] = first, start[0]
        scale = np.where(self._spreads > 0, self._spreads, 1)[is_free]
        base, frame = to_working @ (theta * ~is_free), to_working[:, is_free] / scale
        found = self._proximal_newton(base, frame, l1[is_free] / scale / self._objective.weight, theta[is_free] * scale)
        theta[is_free] = found.theta.hi / scale
        point = DoubleDouble(to_working @ theta)
        if has_free_intercept:
            theta[0] = self.basis.to_raw.exactly(point).hi[0]
        return LassoMinimum(point, theta, found.iterations, found.is_converged, found.is_unique)

    def _proximal_newton(self, base: Array, frame: Array, l1: Array, start: Array) -> QuadraticMinimum:
        """The v at which J(base + frame v) + Σ l1 |v| is least."""
        objective, point, previous_length, idle_steps = self._objective, start, np.inf, 0

        def derivatives_at(point: Array) -> Derivatives:
            found = objective.derivatives(base + frame @ point, frame)
            return found._replace(cost=found.cost + float(np.abs(point) @ l1))

        found = derivatives_at(point)
        for iteration in range(1, MOST_STEPS + 1):
            self._progress("fitting", iteration, None)
            if not np.isfinite(found.hessian).all():
                break
            model = _model_minimum(found, l1, point)
            step = whole_step = model.theta.hi - point
            length = np.sqrt(abs(step @ found.hessian @ step) * objective.rows.size / self._dispersion)
            is_short = length < (_SHORT_STEP if length < previous_length / 2 else ROUNDING_STEP)
            small_move = _SMALL_MOVE * np.abs(point).max(initial=np.sqrt(self._dispersion))
            is_small = (np.abs(step) <= small_move).all()
            working = base + frame @ point
            if is_short and is_small and largest_margin_change(objective, working, frame @ step) <= _SMALL_CHANGE:
                return model._replace(iterations=iteration)
            previous_length, cost = length, found.cost
            for _ in range(_MOST_HALVINGS):
                if (found := derivatives_at(point + step)).cost <= cost * (1 + _COST_ROUNDING):
                    break
                step = step / 2
            has_fallen = found.cost < cost * (1 - _COST_ROUNDING)
            idle_steps = 0 if has_fallen or step is whole_step else idle_steps + 1
            if idle_steps == _MOST_IDLE_STEPS:
                break
            point = point + step
        return QuadraticMinimum(DoubleDouble(point), iteration, is_converged=False, is_unique=True)


def _model_minimum(found: Derivatives, l1: Array, point: Array) -> QuadraticMinimum:
    """The minimum of the quadratic model at a point, plus the lasso.

    The solver is given H θ − g, in whose rounding a light row's share can drown beside a heavy one's. So its answer
    is corrected, and then checked, by gradients that come from g itself.
    """
    hessian = found.hessian
    model = quadratic_lasso(hessian, hessian @ point - found.gradient, l1, point)
    theta, signs = model.theta.hi.copy(), np.sign(model.theta.hi)
    is_active = (signs != 0) | (l1 == 0)
    misses = found.gradient + hessian @ (theta - point) + l1 * signs
    try:
        theta[is_active] -= np.linalg.solve(hessian[is_active][:, is_active], misses[is_active])
    except np.linalg.LinAlgError:  # the active terms repeat each other, and the solver has dealt with that
        return model
    if ((np.sign(theta) != signs) & (l1 > 0)).any():
        is_rounding = np.abs(theta - model.theta.hi).max() <= _SIX_DIGITS * np.abs(theta).max()
        return model._replace(is_converged=model.is_converged and bool(is_rounding))
    gradient = found.gradient + hessian @ (theta - point)
    rounding = _GRADIENT_ROUNDING * (np.abs(found.gradient) + np.abs(hessian) @ np.abs(theta - point))
    stays_zero = np.abs(gradient) <= l1 * (1 + _SIX_DIGITS) + rounding
    is_converged = model.is_converged and bool((is_active | stays_zero).all())
    return model._replace(theta=DoubleDouble(theta), is_converged=is_converged)
