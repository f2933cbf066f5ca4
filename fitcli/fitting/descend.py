"""Gradient descent on a problem: the run, and an account of how it ended."""

from collections.abc import Iterator

import numpy as np

from fitcli.arrays import Array
from fitcli.core.numerics.double_double import DoubleDouble
from fitcli.core.solvers.driver import Run, Steps, Trace, drive
from fitcli.core.solvers.newton import view_at
from fitcli.core.solvers.stopping import SIX_DIGITS, DescentRule, Distance, Extrapolation, Goal, Locate
from fitcli.errors import counted
from fitcli.fitting.problems.problem import Problem
from fitcli.fitting.solution import SCALING_NOTICE, Failure, Solution
from fitcli.fitting.spec import Method
from fitcli.fitting.step_sizes import StepSizes
from fitcli.rounding import round_down

# Caps on the steps of a run that is to converge.
_MOST_MATRIX_STEPS = 10_000_000
_MOST_NOISY_STEPS = 2_000_000
_MOST_STEPS = 1_000_000
_MOST_NOISY_EPOCHS = 2_500  # on a small table, where a run of millions of steps would teach nothing
_LEAST_NOISY_CAP = 200_000

_TEXTBOOK_STEPS = 1_000  # taken one by one before a smooth run may leap

# Steps after which a hopeless run may be given up.
_PATIENCE = 10_000
_DEAR_PATIENCE = 1_000
_DEAR_WORK = 100_000  # numbers touched by a step

_SLOW_STEPS = 10_000  # so many call for an explanation
_NEARBY = 0.1  # of a parameter's natural size, within which Newton's step is trusted to find a minimum
_TRUE_ZERO = 1e-15  # of that size


class Descent:
    def __init__(self, problem: Problem, method: Method) -> None:
        self._problem, self._method = problem, method
        self._coordinates = problem.coordinates(method)
        self._start = self._coordinates.from_theta(problem.start(method.init))
        self._sizes = StepSizes(problem, method, self._coordinates, self._coordinates.to_working(self._start))
        self._alpha = method.alpha or self._sizes.safe
        self._distance = Distance(problem.sizes, problem.fold)
        self._minimum = problem.true_minimum if problem.is_convex else None  # the only one, if it is known
        is_dear = problem.objective.work >= _DEAR_WORK and not self._sizes.is_noisy
        self._patience = _DEAR_PATIENCE if is_dear else _PATIENCE

    def _locate(self) -> Locate:
        """How to find the minimum that a run is heading for."""
        problem, minimum, frame = self._problem, self._minimum, self._problem.frame
        if minimum:
            return lambda steps, thetas: Goal(minimum.theta.hi, minimum.cost, self._sizes.stable)
        if frame is None:
            # From a start outside the span of the rows, only the penalty pulls θ back, and it may do so unseen.
            ridge, hidden_rate = problem.strengths.ridge, None
            if ridge is not None and self._method.init is not None:
                hidden_rate = self._alpha * (ridge / problem.weight / self._coordinates.scale**2).max()
            return Extrapolation(self._sizes.stable if problem.loss.is_quadratic else np.inf, hidden_rate)

        def nearby_minimum(steps: Steps, thetas: Array) -> Goal | None:
            view = view_at(problem.on_rows(), self._coordinates.to_working(steps.points[-1]), frame)
            step = problem.basis.to_raw(view.curvature.step)
            if view.curvature.is_positive_definite and (np.abs(step) < _NEARBY * problem.sizes).all():
                return Goal(self._distance.folded(thetas[-1]) + step, view.cost - view.curvature.decrement / 2)
            return None

        return nearby_minimum

    def _most_steps(self) -> int:
        method = self._method
        if method.iters is not None:
            return method.iters
        if method.batch_size and self._sizes.is_noisy:
            epochs_cap = _MOST_NOISY_EPOCHS * int(self._problem.counts.rows) // method.batch_size
            most = min(max(epochs_cap, _LEAST_NOISY_CAP), _MOST_NOISY_STEPS)
            # The error along the flattest direction must fall by several factors of e.
            settling = (1 - method.momentum) / (self._alpha * self._sizes.least_curvature_or_guess)
            return most if 3 * settling < most else self._patience
        return _MOST_MATRIX_STEPS if self._sizes.descent(self._alpha).has_fixed_matrix() else _MOST_STEPS

    def _steps(self, most: int) -> Iterator[Steps]:
        method, sizes = self._method, self._sizes
        if sizes.is_noisy:
            least = sizes.least_curvature_or_guess if method.iters is None else None
            return sizes.batches(self._alpha).steps(self._start, most=most, least_curvature=least)
        needs_every_step = method.iters is not None or method.is_watched
        leaps_from = None if needs_every_step else _TEXTBOOK_STEPS
        return sizes.descent(self._alpha).steps(self._start, most=most, leaps_from=leaps_from)

    def run(self, watched: slice | Array, trace: Trace | None) -> Solution:
        problem, is_fixed = self._problem, self._method.iters is not None
        locate, most = self._locate(), self._most_steps()
        rule = DescentRule(
            locate=locate,
            distance=self._distance,
            alpha=self._alpha,
            most=most,
            patience=self._patience,
            is_noisy=self._sizes.is_noisy,
            zero_cost=(SIX_DIGITS * problem.predictor_scale) ** 2 / 2,
            separated_below=0.0 if is_fixed else problem.separated_below(),
        )
        run = drive(
            self._steps(most),
            rule,
            self._coordinates.to_theta,
            most=most,
            exactly=is_fixed,
            watched=watched,
            trace=trace,
        )
        theta, cost = self._coordinates.to_theta(run.last.points[0]), float(run.last.costs[0])
        point = DoubleDouble(self._coordinates.to_working(run.last.points[0]))
        goal = None if run.status == "diverged" else locate(run.last, theta[None])
        gap, cov_factor = self._gap(theta, cost, goal), None
        has_arrived = run.status == "converged" and not self._sizes.is_noisy
        if has_arrived and self._minimum and not (is_fixed and problem.dropped.any()):
            cov_factor = self._minimum.cov_factor
        if run.status != "diverged":
            if not is_fixed and problem.fold is not None:
                theta = self._distance.folded(theta)
                point = problem.working(theta)
            if (
                not is_fixed and cov_factor is not None and goal
            ):  # what is left of a true zero is below the accuracy reached
                theta = np.where(np.abs(goal.theta) < _TRUE_ZERO * problem.sizes, 0.0, theta)
            cost = problem.objective.cost(point)
        failure = self._failure(run, gap, goal) if not is_fixed or run.status == "diverged" else None
        return Solution(
            method="gd",
            status=run.status,
            point=point,
            theta=DoubleDouble(theta),
            cost=cost,
            iterations=int(run.last.numbers[0]),
            cov_factor=cov_factor,
            history=run.history,
            alpha=self._alpha,
            notices=() if failure else self._notices(run, gap),
            failure=failure,
        )

    def _gap(self, theta: Array, cost: float, goal: Goal | None) -> str:
        if goal is None:
            is_known = self._problem.has_direct_method
            return "θ is not near any minimum" if is_known else "the distance to the minimum is not known"
        error = float(self._distance(theta, goal))
        size = f"{100 * error:.3g}%" if error < 10 else f"{error:.2g} times its value"
        excess = "" if goal.cost is None else f", and J is {max(cost - goal.cost, 0):.3g} above it"
        return f"θ is still up to {size} from the minimum{excess}"

    def _notices(self, run: Run, gap: str) -> tuple[str, ...]:
        notices, steps = [], int(run.last.numbers[0])
        if self._method.standardises:
            notices.append(SCALING_NOTICE)
        if self._sizes.is_noisy:
            notices.append(f"mini-batch steps only hover near the minimum: after {counted(steps, 'step')} {gap}")
        elif self._method.iters is not None:
            state = "θ is at the minimum, to 6 digits" if run.status == "converged" else gap
            notices.append(f"after {counted(steps, 'step')} {state}")
        is_slow = steps > _SLOW_STEPS or (run.status != "converged" and steps >= 100)
        if is_slow and self._minimum and not self._sizes.is_noisy:
            reason, hint = self._why_slow()
            notices.append(f"descent is slow because {reason}; {hint}")
        return tuple(notices)

    def _is_far_out(self) -> bool:
        """Whether the start is so far out on a straight side of the loss that the way in is the slow part."""
        problem = self._problem
        if not (self._minimum and problem.family.is_in_units_of_y) or problem.loss.is_quadratic:
            return False
        cost, gradient = problem.objective.cost_and_gradient(self._coordinates.to_working(self._start))
        slope = self._coordinates.pull_back(gradient)
        return bool(cost - self._minimum.cost > _SLOW_STEPS * self._sizes.safe * (slope @ slope))

    def _why_slow(self) -> tuple[str, str]:
        problem, sizes, alpha = self._problem, self._sizes, self._alpha
        least = sizes.least_curvature_or_guess
        condition = sizes.greatest_curvature / least
        if sizes.safe / alpha > np.clip(condition, 3, 100):
            return f"α is small for this data, which allows {sizes.safe:g}", "raise --alpha, or leave it out"
        if self._method.standardises and self._is_far_out():
            reason = "it starts far from y, where the loss is straight and its steps stay short"
            return reason, f"start nearer with --init, or use --method {problem.methods[0]}"
        if sizes.is_noisy and self._method.standardises:
            return "small batches are noisy", "raise --batch-size, or set the steps with --iters"
        if not sizes.is_noisy and 2 * (1 - alpha / sizes.stable) < alpha * least:
            return f"α is so near its limit, {sizes.stable:.4g}, that each step overshoots", "lower --alpha"
        shape, hint = "J is a narrow valley", "raise --momentum" if self._method.momentum else "try --momentum 0.9"
        if sizes.least_curvature is not None:
            shape, hint = (
                f"{shape}, {condition:.2g} times as curved across as along",
                f"{hint}, or --method {problem.methods[0]}",
            )
        if not self._method.standardises:
            return f"{shape}, as the columns differ in scale or lie far from zero", "leave out --no-scale"
        return f"{shape}, as {problem.family.valley_cause}", hint

    def _failure(self, run: Run, gap: str, goal: Goal | None) -> Failure | None:
        steps, first, last = counted(int(run.last.numbers[0]), "step"), run.history.costs[0], run.last.costs[0]
        if not np.isfinite(first):
            return Failure("J overflows at the start", "start nearer, with --init")
        if run.status == "diverged":
            end = f"{last:.3g}" if np.isfinite(last) else "overflow"
            course = (
                f"J still swings after {steps}" if last <= first else f"J rose from {first:.3g} to {end} in {steps}"
            )
            limit = round_down(2 * self._sizes.safe if self._sizes.is_noisy else self._sizes.stable, 3)
            hint = f"this data needs --alpha below {limit:g}; leave --alpha out to have it chosen"
            if self._alpha < limit:  # J is more curved on the way than at either end
                hint = f"try an --alpha well below {self._alpha:g}, or a nearer --init"
            return Failure(f"gradient descent diverged: {course}", hint)
        is_lost = goal is None and not self._problem.is_convex
        other_way = self._problem.surer_way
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
