"""Gradient descent on a model: the size of its steps, the run, and an account of how it ended."""

from collections.abc import Callable, Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np

from fitcli.arrays import Array
from fitcli.core.numerics.double_double import DoubleDouble
from fitcli.core.solvers.coordinates import Coordinates
from fitcli.core.solvers.descent import GradientDescent, largest_curvature, largest_stable_step
from fitcli.core.solvers.driver import Iterates, SolverRun, Status, Trace, drive
from fitcli.core.solvers.minibatch import MiniBatches
from fitcli.core.solvers.newton import local_quadratic
from fitcli.core.solvers.stopping import SIX_DIGITS, DescentRule, Distance, Extrapolation, Goal, Locate
from fitcli.fitting.models.base import Model
from fitcli.fitting.models.terms_model import TermsModel
from fitcli.fitting.redundancy import folding_matrix
from fitcli.fitting.solution import SCALING_NOTICE, Failure, Solution
from fitcli.options.spec import Method
from fitcli.rounding import round_down

MatrixTimes = Callable[[Array], Array]

# Caps on the steps of a run that is to converge.
_MOST_MATRIX_STEPS = 10_000_000
_MOST_NOISY_STEPS = 2_000_000
_MOST_STEPS = 1_000_000
_MOST_NOISY_EPOCHS = 2_500  # on a small table, where a run of millions of steps would teach nothing
_LEAST_NOISY_CAP = 200_000

_TEXTBOOK_STEPS = 1_000  # taken one by one, before a run may skip ahead by many steps at once

# Iterates after which a hopeless run may be given up.
_PATIENCE = 10_000
_COSTLY_PATIENCE = 1_000
_COSTLY_WORK = 100_000  # a step that touches so many numbers is costly

_SLOW_STEPS = 10_000  # so many call for an explanation
_SLOW_UNFINISHED_STEPS = 100  # and so do these, in a run that has not converged
_SETTLING_TIMES = 3  # the error along the flattest direction must fall by so many factors of e
_NEARBY = 0.1  # of a parameter's natural size, within which Newton's step is trusted to find a minimum
_TRUE_ZERO = 1e-15  # of that size
_GUESSED_CONDITION = 100  # the greatest curvature over the least, where no minimum is known


class Iterate(NamedTuple):
    number: int
    cost: float
    theta: Array
    status: Status | None = None  # only the last of a run has one


class StepSizes:
    """How curved J is in descent's coordinates, which decides how large a step can be and how many are needed."""

    def __init__(self, model: Model, method: Method, coordinates: Coordinates, start: Array) -> None:
        """`start` is a working point."""
        self._model, self._method, self._coordinates, self._start = model, method, coordinates, start
        self.is_noisy = method.batch_size is not None and method.batch_size < int(model.counts.rows)

    def descent(self, alpha: float) -> GradientDescent:
        return GradientDescent(self._model.objective, self._coordinates, alpha, self._method.momentum)

    def batches(self, alpha: float) -> MiniBatches:
        assert self._method.batch_size is not None
        return MiniBatches(self._model.on_rows(), self.descent(alpha), self._method.batch_size, self._method.seed)

    def _largest_eigenvalue(self, hessian_times: MatrixTimes) -> float:
        """The largest eigenvalue, in descent's coordinates, of a Hessian that is given in working coordinates."""
        coordinates, is_free = self._coordinates, self._coordinates.is_free
        return largest_curvature(
            lambda point: coordinates.pull_back(hessian_times(coordinates.to_working(point * is_free))) * is_free,
            len(self._start),
        )

    @cached_property
    def greatest_curvature(self) -> float:
        """The largest eigenvalue of the Hessian that descent should meet.

        It comes from XᵀWX times the bound on the loss's second derivative. Without such a bound, it is the larger of
        those at the start and at the minimum.
        """
        model = self._model
        greatest, ridge = model.loss.greatest_curvature, model.strengths.ridge
        if greatest is None or not isinstance(model, TermsModel):
            points = [self._start, *([model.true_minimum.point.hi] if model.true_minimum else [])]
            return max(self._largest_eigenvalue(model.objective.hessian(point).dot) for point in points)

        def bound_times(point: Array) -> Array:
            product = greatest * model.gram_times(point)
            if ridge is not None:
                product = product + model.basis.to_raw.transposed(ridge * model.basis.to_raw(point))
            return np.asarray(product / model.weight)

        return self._largest_eigenvalue(bound_times)

    @cached_property
    def least_curvature(self) -> float | None:
        """The smallest eigenvalue of the Hessian at the minimum, among the directions that can be estimated."""
        minimum = self._model.minimum
        if minimum is None or minimum.cov_factor is None or not minimum.cov_factor.size:
            return None
        cov_factor = self._coordinates.from_theta(self._model.basis.to_raw(minimum.cov_factor.T))
        return 1 / (
            self._model.weight * largest_curvature(lambda point: (cov_factor @ point) @ cov_factor, cov_factor.shape[1])
        )

    @property
    def least_curvature_or_guess(self) -> float:
        return self.least_curvature or self.greatest_curvature / _GUESSED_CONDITION

    @cached_property
    def safe(self) -> float:
        """The default α, which is 1 over the greatest curvature, to two digits."""
        curvature = self.greatest_curvature
        if self.is_noisy:
            minimum = self._model.true_minimum
            points = [self._start, *([minimum.point.hi] if minimum else [])]
            of_a_row = max(map(self.batches(0.0).row_curvature, points))
            curvature += of_a_row
        # Momentum carries θ past the minimum, to where a loss with no bound on its curvature is far steeper.
        if self.is_noisy or self._model.loss.greatest_curvature is None:
            curvature /= 1 - self._method.momentum
        return float(f"{1 / curvature:.2g}") if 0 < curvature < np.inf else 1.0

    @cached_property
    def stable(self) -> float:
        """The largest α that can settle at the minimum, or at any point where the minimum is not known."""
        curvature, minimum = self.greatest_curvature, self._model.true_minimum
        if minimum and self._model.needs_rows:
            curvature = self._largest_eigenvalue(self._model.objective.hessian(minimum.point.hi).dot)
        return largest_stable_step(curvature, self._method.momentum)


class Descent:
    """One run of gradient descent."""

    def __init__(self, model: Model, method: Method) -> None:
        self._model, self._method = model, method
        self._coordinates = model.coordinates(method)
        if model.parameters.held:
            self._coordinates = self._coordinates._replace(is_free=model.parameters.is_free)
        self._start = self._coordinates.from_theta(model.start(method.init))
        self.step_sizes = StepSizes(model, method, self._coordinates, self._coordinates.to_working(self._start))
        self._alpha = method.alpha or self.step_sizes.safe
        self._distance = Distance(model.sizes, folding_matrix(model))
        self._minimum = model.true_minimum if model.is_convex else None  # the only one, if it is known
        is_costly = model.objective.work >= _COSTLY_WORK and not self.step_sizes.is_noisy
        self._patience = _COSTLY_PATIENCE if is_costly else _PATIENCE

    def _locate(self) -> Locate:
        """A function that finds or estimates the minimum that a run is heading for."""
        model, minimum, frame = self._model, self._minimum, self._model.frame
        if minimum:
            return lambda steps, thetas: Goal(minimum.theta, minimum.cost, self.step_sizes.stable)
        if frame is None:
            # From a start outside the span of the rows, only the penalty pulls θ back, and it may do so unseen.
            ridge, hidden_rate = model.strengths.ridge, None
            if ridge is not None and self._method.init is not None:
                hidden_rate = self._alpha * (ridge / model.weight / self._coordinates.scale**2).max()
            return Extrapolation(self.step_sizes.stable if model.loss.is_quadratic else np.inf, hidden_rate)

        def nearby_minimum(steps: Iterates, thetas: Array) -> Goal | None:
            local = local_quadratic(model.on_rows(), self._coordinates.to_working(steps.points[-1]), frame)
            step = model.basis.to_raw(local.step)
            if local.is_positive_definite and (np.abs(step) < _NEARBY * model.sizes).all():
                return Goal(self._distance.folded(thetas[-1]) + step, local.cost - local.decrement / 2)
            return None

        return nearby_minimum

    def _separated_below(self) -> float:
        """A J low enough to prove that there is no minimum, for a model that can't tell that itself.

        It is the least that one row on the wrong side would cost, if every row has weight 1.
        """
        model = self._model
        if model.has_direct_method or not model.family.separation or model.penalty or model.weight != model.counts.rows:
            return 0.0
        return float(model.loss.value(np.zeros(1), np.zeros(1))[0]) / model.weight

    def _most_steps(self) -> int:
        """The number of steps at which the run is cut off."""
        method = self._method
        if method.iters is not None:
            return method.iters
        if method.batch_size and self.step_sizes.is_noisy:
            epochs_cap = _MOST_NOISY_EPOCHS * int(self._model.counts.rows) // method.batch_size
            most = min(max(epochs_cap, _LEAST_NOISY_CAP), _MOST_NOISY_STEPS)
            settling = (1 - method.momentum) / (self._alpha * self.step_sizes.least_curvature_or_guess)
            return most if _SETTLING_TIMES * settling < most else self._patience
        return _MOST_MATRIX_STEPS if self.step_sizes.descent(self._alpha).has_fixed_matrix() else _MOST_STEPS

    def _steps(self, most: int) -> Iterator[Iterates]:
        method, sizes = self._method, self.step_sizes
        if sizes.is_noisy:
            least = sizes.least_curvature_or_guess if method.iters is None else None
            return sizes.batches(self._alpha).steps(self._start, most=most, least_curvature=least)
        needs_every_step = method.iters is not None or method.is_watched
        leaps_from = None if needs_every_step else _TEXTBOOK_STEPS
        return sizes.descent(self._alpha).steps(self._start, most=most, leaps_from=leaps_from)

    def _rule(self, locate: Locate, most: int) -> DescentRule:
        return DescentRule(
            locate=locate,
            distance=self._distance,
            alpha=self._alpha,
            most=most,
            patience=self._patience,
            is_noisy=self.step_sizes.is_noisy,
            zero_cost=(SIX_DIGITS * self._model.predictor_scale) ** 2 / 2,
            separated_below=self._separated_below() if self._method.iters is None else 0.0,
        )

    def one_by_one(self) -> Iterator[Iterate]:
        """Yields the steps that `run` takes under --iters, until they converge or diverge."""
        most = self._most_steps()
        rule = self._rule(self._locate(), most)
        endings = ("diverged",) if self.step_sizes.is_noisy else ("diverged", "converged")
        for steps in self._steps(most):
            thetas = self._coordinates.to_theta(steps.points)
            stop = rule.stop(steps, thetas)
            for row, theta in enumerate(thetas):
                status = stop.status if stop and stop.row == row and stop.status in endings else None
                yield Iterate(int(steps.numbers[row]), float(steps.costs[row]), theta, status)
                if status:
                    return

    def run(self, trace: Trace | None) -> Solution:
        """Descends until the stopping rule ends the run, or for exactly --iters steps."""
        model, is_fixed = self._model, self._method.iters is not None
        locate, most = self._locate(), self._most_steps()
        rule = self._rule(locate, most)
        run = drive(self._steps(most), rule, self._coordinates.to_theta, most=most, exactly=is_fixed, trace=trace)
        theta, cost = self._coordinates.to_theta(run.last.points[0]), float(run.last.costs[0])
        point = DoubleDouble(self._coordinates.to_working(run.last.points[0]))
        goal = None if run.status == "diverged" else locate(run.last, theta[None])
        gap, cov_factor = self._gap(theta, cost, goal), None
        has_arrived = run.status == "converged" and not self.step_sizes.is_noisy
        if has_arrived and self._minimum and not (is_fixed and model.dropped.any()):
            cov_factor = self._minimum.cov_factor
        if run.status != "diverged":
            if not is_fixed and self._distance.fold is not None:
                theta = self._distance.folded(theta)
                point = model.working(theta)
            if not is_fixed and cov_factor is not None and goal:
                # What is left of a true zero is below the accuracy reached.
                theta = np.where(np.abs(goal.theta) < _TRUE_ZERO * model.sizes, 0.0, theta)
            cost = model.objective.cost(point)
        failure = self._failure(run, gap, goal) if not is_fixed or run.status == "diverged" else None
        return Solution(
            method="gd",
            status=run.status,
            point=point,
            theta=model.parameters.with_held(theta),
            cost=cost,
            iterations=int(run.last.numbers[0]),
            cov_factor=cov_factor,
            history=run.history,
            alpha=self._alpha,
            notices=() if failure else self._notices(run, gap),
            failure=failure,
        )

    def _gap(self, theta: Array, cost: float, goal: Goal | None) -> str:
        """How far θ is from the minimum, in words."""
        if goal is None:
            is_known = self._model.has_direct_method
            return "θ is not near any minimum" if is_known else "the distance to the minimum is not known"
        error = float(self._distance(theta, goal))
        size = f"{100 * error:.3g}%" if error < 10 else f"{error:.2g} times its value"
        excess = "" if goal.cost is None else f", and J is {max(cost - goal.cost, 0):.3g} above it"
        return f"θ is still up to {size} from the minimum{excess}"

    def _notices(self, run: SolverRun, gap: str) -> tuple[str, ...]:
        notices, steps = [], int(run.last.numbers[0])
        if self._method.standardises:
            notices.append(SCALING_NOTICE)
        if run.last.alpha < self._alpha:
            notices.append("α was halved whenever mean J stopped falling; with --iters it stays fixed")
        if self.step_sizes.is_noisy:
            notices.append(f"mini-batch steps only hover near the minimum: after {run.history.counted_steps} {gap}")
        elif self._method.iters is not None:
            state = "θ is at the minimum, to 6 digits" if run.status == "converged" else gap
            notices.append(f"after {run.history.counted_steps} {state}")
        is_slow = steps > _SLOW_STEPS or (run.status != "converged" and steps >= _SLOW_UNFINISHED_STEPS)
        if is_slow and self._minimum and not self.step_sizes.is_noisy:
            reason, hint = self._why_slow()
            notices.append(f"descent is slow because {reason}; {hint}")
        return tuple(notices)

    def _is_far_out(self) -> bool:
        """Whether descent is slow because it starts far out, where a robust loss is linear and the steps stay short."""
        model = self._model
        if not (self._minimum and model.family.is_in_units_of_y) or model.loss.is_quadratic:
            return False
        cost, gradient = model.objective.cost_and_gradient(self._coordinates.to_working(self._start))
        slope = self._coordinates.pull_back(gradient)
        return bool(cost - self._minimum.cost > _SLOW_STEPS * self.step_sizes.safe * (slope @ slope))

    def _why_slow(self) -> tuple[str, str]:
        """The likeliest reason why descent is slow, and a hint."""
        model, sizes, alpha = self._model, self.step_sizes, self._alpha
        least = sizes.least_curvature_or_guess
        condition = sizes.greatest_curvature / least
        if sizes.safe / alpha > np.clip(condition, 3, 100):
            return f"α is small for this data, which allows {sizes.safe:g}", "raise --alpha, or leave it out"
        if self._method.standardises and self._is_far_out():
            reason = "it starts far from y, where the loss is straight and its steps stay short"
            return reason, f"start nearer with --init, or use --method {model.methods[0]}"
        if sizes.is_noisy and self._method.standardises:
            return "small batches are noisy", "raise --batch-size, or set the steps with --iters"
        if not sizes.is_noisy and 2 * (1 - alpha / sizes.stable) < alpha * least:
            return f"α is so near its limit, {sizes.stable:.4g}, that each step overshoots", "lower --alpha"
        shape, hint = "J is a narrow valley", "raise --momentum" if self._method.momentum else "try --momentum 0.9"
        if sizes.least_curvature is not None:
            shape, hint = (
                f"{shape}, {condition:.2g} times as curved across as along",
                f"{hint}, or --method {model.methods[0]}",
            )
        if not self._method.standardises:
            return f"{shape}, as the columns differ in scale or lie far from zero", "leave out --no-scale"
        return f"{shape}, as {model.family.valley_cause}", hint

    def _failure(self, run: SolverRun, gap: str, goal: Goal | None) -> Failure | None:
        """Why the run gave no answer, or None if it gave one. `gap` says in words how far off it ended."""
        steps, first, last = run.history.counted_steps, run.history.costs[0], run.last.costs[0]
        if not np.isfinite(first):
            return Failure("J overflows at the start", "start nearer, with --init")
        if run.status == "diverged":
            end = f"{last:.3g}" if np.isfinite(last) else "overflow"
            course = (
                f"J still swings after {steps}" if last <= first else f"J rose from {first:.3g} to {end} in {steps}"
            )
            limit = round_down(2 * self.step_sizes.safe if self.step_sizes.is_noisy else self.step_sizes.stable, 3)
            hint = f"this data needs --alpha below {limit:g}; leave --alpha out to have it chosen"
            if self._alpha < limit:  # J is more curved on the way than at either end
                hint = f"try an --alpha well below {self._alpha:g}, or a nearer --init"
            return Failure(f"gradient descent diverged: {course}", hint)
        is_lost = goal is None and not self._model.is_convex
        other_way = "--method lm with no --init" if self._model.curve else f"--loss {self._model.family.losses[0].name}"
        lost_hint = f"this J has plateaus and endless valleys: try another --init or --alpha, or {other_way}"
        if run.status == "stalled":
            return Failure(
                f"gradient descent stalled after {steps} at J = {last:.6g}: J has all but stopped falling, yet {gap}",
                lost_hint if is_lost else "try another --alpha, or a stronger penalty with --l2",
            )
        if run.status == "iteration_limit" and is_lost and self._method.standardises:
            return Failure(f"gradient descent did not converge: after {steps} J still falls, and {gap}", lost_hint)
        if run.status == "iteration_limit":
            reason, hint = self._why_slow()
            return Failure(f"gradient descent did not converge: after {steps} {gap}. It is slow because {reason}", hint)
        return None
