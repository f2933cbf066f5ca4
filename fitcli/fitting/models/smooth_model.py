"""Any smooth loss on the rows, by Newton's method."""

from collections.abc import Iterable
from functools import cached_property
from typing import ClassVar

import numpy as np

from fitcli.arrays import Array
from fitcli.core.families.family import Loss
from fitcli.core.inference.covariance import whitened_hessian
from fitcli.core.numerics.double_double import DoubleDouble
from fitcli.core.numerics.gram import Gram
from fitcli.core.numerics.matrix import SLAB, Rows
from fitcli.core.solvers.driver import Trace, drive
from fitcli.core.solvers.fold_fits import FoldFits
from fitcli.core.solvers.newton import MOST_STEPS, NewtonRule, newton_steps
from fitcli.core.solvers.objective import RowObjective
from fitcli.core.solvers.scale import SettledScale, settle_scale
from fitcli.errors import counted, listed, quote
from fitcli.fitting.models.base import SAME_MINIMUM
from fitcli.fitting.models.terms_model import TermsModel
from fitcli.fitting.separation import separation_failure
from fitcli.fitting.solution import NOT_UNIQUE, Failure, Solution
from fitcli.options.spec import Method
from fitcli.progress import Progress

_SAMPLE_STRIDE = 16  # on a large table Newton starts from a fit to one batch in so many
_LEAST_SAMPLE_BATCHES = 4
_SAMPLE_ROWS_A_PARAMETER = 50
_MOST_SAMPLE_STEPS = 12
_MOST_TRIAL_STEPS = 60  # to find whether a few terms separate the classes
_LEAST_RESIDUAL = 1e-9  # as a share of y; with smaller ones a step could not be told from noise
_FLAT_INFLATION = 1e8  # the inverse Hessian is this much larger than that of least squares only where J is flat
_FOLD_ROWS_A_PARAMETER = 5  # with fewer, no Hessian is near enough to every fold's
_MOST_FOLD_SHARE = 0.6  # a fold with more of the cross-products in some direction is fitted by itself
_FOLDS_A_PASS = 10


class SmoothModel(TermsModel):
    """A generalised linear model, or Huber's loss."""

    methods: ClassVar[tuple[str, ...]] = ("newton", "gd")
    stepping_methods: ClassVar[tuple[str, ...]] = methods

    def _cold_start(self) -> Array:
        """A point to start from: least squares if the predictor is in the units of y, and else the intercept alone."""
        if self.family.is_in_units_of_y:
            return self.least_squares.point.hi
        start = np.zeros(len(self.names))
        if self.parameters.has_intercept:
            start[0] = self.family.starting_intercept(self.rows.thinned(_SAMPLE_STRIDE))
        return start

    @property
    def _near(self) -> Array | None:
        return None if self.dropped.any() else self.near

    def _refit(self, loss: Loss, start: Array) -> Solution:
        return self.newton(self.on_rows(loss), start)

    @cached_property
    def _scale(self) -> SettledScale | None:
        """The dispersion that goes with the fit, where the loss needs one."""
        if not self.spec.loss.needs_scale:
            return None

        def refit(scale: float, start: Array) -> Array:
            found = self._refit(self.spec.loss.at_scale(scale), self.uncentred(start).hi)
            return self.centred(found.point).hi

        start = DoubleDouble(self._cold_start() if self._near is None else self._near)
        # Counts have a minimum at every scale or at none, and Poisson's loss shows most plainly which.
        may_separate = self.family.separation and not self.penalty
        if may_separate and self._refit(self.spec.loss.at_scale(0), start.hi).status == "separated":
            return SettledScale(0.0, start.hi, rounds=0, is_settled=True, has_vanished=True)
        scale = settle_scale(
            self.spec.loss, self.centred_rows(self.rows), self.predictor, self.centred(start).hi, refit
        )
        return scale._replace(point=self.uncentred(scale.point).hi)

    @cached_property
    def loss(self) -> Loss:
        return self.spec.loss.at_scale(self._scale.value) if self._scale else self.spec.loss

    def dispersion(self, objective: RowObjective, point: Array) -> float:
        """The mean square of the loss's derivative, which for squared error is the variance.

        It is 1 for a likelihood.
        """
        if not self.family.is_in_units_of_y:
            return 1.0

        some = next(batch for batch in map(objective.rows.fetch, objective.rows.numbers) if len(batch.y))
        weights = some.weighted(np.ones(len(some.y)))
        slopes = objective.loss.weighted_gradient(self.predictor.evaluate(some.x, point), some)
        typical_y = np.partition(np.abs(some.y), len(some.y) // 2)[len(some.y) // 2]
        return float(max((slopes**2 / weights).sum() / weights.sum(), (_LEAST_RESIDUAL * typical_y) ** 2)) or 1.0

    def newton(
        self,
        objective: RowObjective,
        start: Array,
        *,
        iters: int | None = None,
        most: int = MOST_STEPS,
        has_minimum: bool = False,
        frame: Array | None = None,
        trace: Trace | None = None,
    ) -> Solution:
        """Runs Newton's method from a working point.

        `iters` asks for exactly so many steps, and `frame` confines the steps to the span of its columns.
        """
        objective = objective._replace(rows=self.centred_rows(objective.rows))
        start, shift = self.centred(self.with_holds(DoubleDouble(start))).hi, self._intercept_shift
        rule = NewtonRule(
            objective,
            dispersion=self.dispersion(objective, start),
            has_minimum=has_minimum,
            has_holds=bool(self.parameters.held),
        )
        steps = newton_steps(objective, start, self.frame if frame is None else frame, rule.separation)
        run = drive(
            steps,
            rule,
            lambda points: self.basis.to_raw(points + shift),
            most=most if iters is None else iters,
            exactly=iters is not None,
            trace=trace or (lambda numbers, costs, thetas: self.progress("fitting", float(numbers[-1]), None)),
        )
        local = run.last.quadratic
        assert local is not None
        point, cost, cov_factor = self.uncentred(run.last.points[0]), float(run.last.costs[0]), None
        if run.status == "converged":
            cov_factor = local.cov_factor / np.sqrt(objective.weight)
            if iters is None:
                point, cost = point + local.step, max(cost - local.decrement / 2, 0.0)
        return Solution(
            method="newton",
            status=run.status,
            point=point,
            theta=self.theta_at(point),
            cost=cost,
            iterations=int(run.last.numbers[0]),
            cov_factor=cov_factor,
            history=run.history,
            escape=rule.escape,
        )

    @cached_property
    def convex_minimum(self) -> Solution:
        """The minimum under this loss if it is convex, and else under the family's usual loss."""
        loss = self.loss if self.is_convex else self.family.losses[0]()
        objective, batches = self.on_rows(loss), len(self.rows.numbers)
        if self._scale:
            found = self.newton(objective, self._scale.point)
            if self._scale.has_vanished and self.family.is_in_units_of_y and not self.penalty:
                found = self._without_scale(found)
            return found._replace(iterations=found.iterations + self._scale.rounds)
        if self._near is not None:
            return self.newton(objective, self._near)
        start, sample = self._cold_start(), self.rows.thinned(min(_SAMPLE_STRIDE, batches))
        if batches >= _LEAST_SAMPLE_BATCHES and sample.size > _SAMPLE_ROWS_A_PARAMETER * len(self.names):
            warm = self.newton(objective.on(sample), start, most=_MOST_SAMPLE_STEPS)
            if warm.status == "converged":  # if some of the rows hold θ in place, all of them do
                return self.newton(objective, warm.point.hi, has_minimum=True)
        return self.newton(objective, start)

    def _without_scale(self, near: Solution) -> Solution:
        """The minimum of Huber's loss as δ goes to 0, found by the simplex method.

        J is then δ Σ √w |r| / m, whose corners are beyond Newton's method.
        """
        rows = self.rows.mapped(
            lambda batch: batch if batch.weights is None else batch._replace(weights=np.sqrt(batch.weights))
        )
        found = self.simplex(rows, 0.5, near.point.hi)
        if not found.is_converged:
            return near
        theta = self.theta_at(found.point)
        solution = near._replace(status="converged", point=found.point, theta=theta, cov_factor=self.term_factor)
        return solution if found.is_unique else solution.with_notice(NOT_UNIQUE)

    @cached_property
    def minimum(self) -> Solution:
        found = self.convex_minimum
        if not self.is_convex and found.status != "separated":
            tried = [self.newton(self.on_rows(), start) for start in (np.zeros(len(self.names)), found.point.hi)]
            found = min(tried, key=lambda solution: (solution.status != "converged", solution.cost))
        return self._checked(found)

    def _checked(self, found: Solution) -> Solution:
        """The solution with the covariance factor for its standard errors, and a notice if it is not unique."""
        if found.cov_factor is None:
            return found
        if self._scale and (found := found.given_scale(self._scale, self.loss)).cov_factor is None:
            return found
        if not self.family.is_in_units_of_y:
            return found if self.loss.is_canonical else found._replace(cov_factor=self._information_factor(found))
        if ((self.gram.xx.hi @ found.cov_factor) * found.cov_factor).sum() > _FLAT_INFLATION:
            found = found.with_notice(NOT_UNIQUE)
        return found._replace(cov_factor=self.term_factor)

    def _information_factor(self, found: Solution) -> Array:
        """The covariance factor from the expected Hessian, as R's `glm` has it, in place of the observed one."""
        factor, ridge = found.cov_factor, self.strengths.ridge
        assert factor is not None
        fitted = self.fitted(found.point)._replace(cov_factor=factor)
        information = whitened_hessian(fitted, self.loss.weighted_information)
        if ridge is not None:
            raw = self.basis.to_raw(factor.T)
            information += (raw * ridge) @ raw.T
        return np.asarray(np.linalg.solve(np.linalg.cholesky(information), factor.T).T)

    @cached_property
    def flawed_target(self) -> Failure | None:
        """The failure for a target that sends the intercept to infinity, such as one with a single class.

        No penalty applies to the intercept, so none can cure it.
        """
        if not self.parameters.has_intercept or 0 in self.parameters.held:
            return None
        outcome = "so J keeps falling as the intercept grows and no finite estimate exists"
        if flaw := self.family.flaw(self.rows):
            return Failure(f"the rows have {flaw}, {outcome}", "check the target, or use more rows")
        if absent := self.family.absent_classes(self.rows, self.design.classes):
            hint = "leave out rare classes with --where, or fit one class against the rest with --positive"
            return Failure(f"no row is of class {listed(map(quote, absent))}, {outcome}", hint)
        return None

    @cached_property
    def missing_minimum(self) -> Failure | None:
        """The failure for a target that sends the intercept to infinity, or for terms that separate the rows."""
        if (
            self.predictor_count > 1 and self.flawed_target
        ):  # Newton's method can't see a whole class fade under a penalty
            return self.flawed_target
        if self.family.separation is None or self.convex_minimum.status == "converged":
            return None
        if self.flawed_target or self.convex_minimum.status != "separated":
            return self.flawed_target
        return separation_failure(self, self.convex_minimum, self._separates)

    def _separates(self, rows: Rows, frame: Array) -> bool:
        """Whether some θ within the frame puts all of those rows on their own side."""
        objective = self.on_rows(self.family.losses[0](self.loss.settings)).on(rows)
        found = self.newton(objective, np.zeros(len(self.names)), most=_MOST_TRIAL_STEPS, frame=frame)
        return found.status == "separated" and found.escape is None

    def solve(self, method: Method, trace: Trace | None = None) -> Solution:
        """The minimum, or with --init or --iters the end of Newton's steps as they were asked for."""
        solution = self.minimum
        if method.step_options:
            start = self.working(np.where(self.dropped, 0, self.start(method.init))).hi
            solution = self._checked(self.newton(self.on_rows(), start, iters=method.iters, trace=trace))
        if solution.status == "converged":
            return self._noting_other_minima(solution)
        if solution.failure:
            return solution
        steps = counted(solution.iterations, "step")
        if method.iters is not None and solution.status != "separated":
            gap = np.abs(solution.theta - self.minimum.theta).max()
            return solution.with_notice(f"after {steps} θ is still up to {gap:.3g} from the minimum")
        hint = "try another --init" if self.is_convex else f"try another --init, or --loss {self.family.losses[0].name}"
        if offset := self.design.dataset.roles.get("offset"):
            hint = f"the offset {offset.label()} is added as it is, so an exposure goes in as log(hours)"
        status = "stalled" if solution.status == "separated" else solution.status
        return solution._replace(status=status, failure=Failure(f"Newton's method found no minimum in {steps}", hint))

    def judged(self, solution: Solution) -> Solution:
        if solution.status != "converged":
            return solution
        if self.is_convex:
            return solution._replace(notices=(*solution.notices, *self.minimum.notices))
        return self._noting_other_minima(solution)

    def _noting_other_minima(self, solution: Solution) -> Solution:
        """The solution with a notice, if J is not convex, that there is or may be a lower minimum."""
        if self.is_convex:
            return solution
        notice = "this J is not convex, so another --init may end elsewhere"
        if self.minimum.cost < solution.cost * (1 - SAME_MINIMUM):
            notice = f"this is only a local minimum: J is {self.minimum.cost:.6g} elsewhere; try another --init"
        return solution.with_notice(notice)

    @property
    def _directions_to_folds(self) -> Array | None:
        """The directions, as columns, in which the fit without a fold may differ from the fit to all the rows.

        It is None if the minimum is not unique along them. Each fold is then fitted by itself.
        """
        return None if self.minimum.cov_factor is None or not self.frame.size else self.frame

    def fold_losses(self, grams: Iterable[tuple[slice, Gram, Gram]], scoring: Loss, progress: Progress) -> Array:
        """The total loss of each fold under the fit to the others; NaN for a fold that must be fitted by itself.

        `grams` yields a slice of the folds at a time, with their held-out and their training cross-products.
        """
        losses, rescales = np.full(len(self.design.dataset.counts.rows), np.nan), self.spec.loss.needs_scale
        has_plain_median = (
            self.family.is_in_units_of_y and len(self.rows.numbers) == 1 and "frequency" not in self.spec.roles
        )
        is_tall = self.needs_gram and self.rows.size >= _FOLD_ROWS_A_PARAMETER * len(self.names)
        if (
            self.predictor_count > 1
            or not is_tall
            or (rescales and not has_plain_median)
            or (frame := self._directions_to_folds) is None
        ):
            return losses
        fitted, factor = self.fitted(self.minimum.point), self.term_factor
        fits = FoldFits(self.on_rows()._replace(rows=fitted.rows), fitted.point, frame, rescales=rescales)
        count = max(SLAB // self.rows.size, _FOLDS_A_PASS)
        for batch_of_folds, held, training in grams:
            # A fold that holds all that is known of some direction leaves no gradient to show the lack.
            shares = np.linalg.eigvalsh(factor.T @ held.xx.hi @ factor)[:, -1]
            small = np.flatnonzero(shares < _MOST_FOLD_SHARE)
            for some in (small[start : start + count] for start in range(0, len(small), count)):
                folds = batch_of_folds.start + some
                progress("cross-validating", folds[0], len(losses))
                others = training.of_groups(some)
                strengths = self.penalty.on_gram(others, self.basis)
                losses[folds] = fits.held_out_losses(folds, others.weight, strengths, scoring)
        return losses

    def rank(self, solution: Solution) -> float:
        return self.hat_trace(self.minimum.cov_factor)
