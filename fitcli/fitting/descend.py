"""Gradient descent on a problem: the choice of step, the run, and an account of how it ended."""

from collections.abc import Callable, Iterator
from functools import cached_property

import numpy as np

from fitcli.arrays import Array
from fitcli.core.numerics.double_double import DoubleDouble
from fitcli.core.numerics.matrix import Batch
from fitcli.core.solvers.coordinates import Coordinates
from fitcli.core.solvers.descent import MOST_DOUBLED_TERMS, descent_steps, largest_curvature, largest_stable_step
from fitcli.core.solvers.driver import Run, Steps, Trace, drive
from fitcli.core.solvers.minibatch import MiniBatches
from fitcli.core.solvers.newton import curvature_at
from fitcli.core.solvers.stopping import SIX_DIGITS, DescentRule, Distance, Extrapolation, Goal, Locate
from fitcli.errors import counted
from fitcli.fitting.diagnosis import SCALING_NOTICE
from fitcli.fitting.problem import Failure, Problem, Solution
from fitcli.fitting.spec import Method, parse_theta
from fitcli.rounding import round_down

_SLOW = 10_000  # steps that call for an explanation


class Descent:
    def __init__(self, problem: Problem, method: Method) -> None:
        self._problem, self._method = problem, method
        ridge, moments = problem.l2 / problem.weight, problem.moments
        standard = Coordinates.of(problem.basis, moments, True, ridge)
        if ridge and problem.summary is None:
            # With one scale for all columns, steps stay in the span of the rows, where the minimum is. Else only
            # the penalty would pull them back, at a crawl.
            moments = moments._replace(spreads=np.full(len(moments.spreads), np.sqrt(np.mean(moments.spreads**2))))
        self._coordinates = Coordinates.of(problem.basis, moments, method.scale, ridge)
        if method.scale and problem.summary is None and problem.basis.has_intercept:
            # Among p columns on m rows every other direction has a curvature near p/m, so the intercept gets that too.
            self._coordinates.scale[0] = np.sqrt(np.minimum(problem.counts.rows / len(problem.names), 1))
        self._ridge = ridge * problem.basis.penalised / self._coordinates.scale**2
        least = problem.least_squares
        fold = (
            None if least is None or least.repeats is None else np.linalg.inv(least.repeats) * ~least.dropped[:, None]
        )
        self._distance = Distance(standard.sizes(problem.moments.y_spread), fold)
        self._minimum = problem.true_minimum if problem.loss.convex else None
        self._batches = None
        if method.batch_size and method.batch_size < problem.counts.rows:
            rows = problem.row_objective().rows
            mean_weight = problem.weight / rows.size
            self._batches = MiniBatches(
                rows, problem.loss, self._coordinates, self._ridge, mean_weight, method.batch_size, method.seed
            )
        self._alpha = method.alpha or self._safe_step

    def _top_curvature(self, times: Callable[[Array], Array], ridge: Array | float = 0.0) -> float:
        """From the Hessian in working coordinates to its largest eigenvalue in descent's."""
        coordinates = self._coordinates
        return largest_curvature(
            lambda u: coordinates.pull_back(times(coordinates.to_working(u))) + ridge * u, len(self._ridge)
        )

    @cached_property
    def _greatest_curvature(self) -> float:
        """At any θ."""
        problem = self._problem

        def gram_times(point: Array) -> Array:
            def sums(batch: Batch) -> tuple[Array]:
                return (batch.x.weigh(batch.weighted(batch.x.times(point))),)

            product = problem.summary.xx.hi @ point if problem.summary else problem.row_objective().rows.sums(sums)[0]
            return np.asarray(product * problem.loss.greatest_curvature / problem.weight)

        return self._top_curvature(gram_times, self._ridge)

    @cached_property
    def _safe_step(self) -> float:
        curvature = self._greatest_curvature
        if self._batches:
            curvature = (curvature + self._batches.row_curvature()) / (1 - self._method.momentum)
        return float(f"{1 / curvature:.2g}") if curvature > 0 else 1.0

    @cached_property
    def _stable_step(self) -> float:
        """The largest α that can settle at the minimum, where that is known."""
        curvature = self._greatest_curvature
        minimum = self._problem.true_minimum
        if minimum and not self._problem.is_linear:
            curvature = self._top_curvature(self._problem.objective.hessian(minimum.point.hi).dot)
        return largest_stable_step(curvature, self._method.momentum)

    @cached_property
    def _least_curvature(self) -> float:
        """Of the directions that matter; where it is not known, a guess."""
        minimum = self._problem.minimum
        if minimum is None or minimum.root is None or not minimum.root.size:
            return self._greatest_curvature / 100
        root = self._coordinates.from_theta(self._problem.basis.to_raw(minimum.root.T))
        return 1 / (self._problem.weight * largest_curvature(lambda u: (root @ u) @ root, root.shape[1]))

    def _locate(self) -> Locate:
        problem, minimum = self._problem, self._minimum
        if minimum:
            return lambda steps, thetas: Goal(minimum.theta.hi, minimum.cost, self._stable_step)
        if problem.summary is None:
            may_crawl = problem.l2 and self._method.init is not None
            hidden_rate = self._alpha * self._ridge.max() if may_crawl else np.inf
            return Extrapolation(self._stable_step if problem.is_linear else np.inf, hidden_rate)

        def nearby_bowl(steps: Steps, thetas: Array) -> Goal | None:
            point = self._coordinates.to_working(steps.points[-1])
            cost, curvature, _ = curvature_at(problem.row_objective(), point, problem.frame)
            step = problem.basis.to_raw(curvature.step)
            if curvature.is_positive_definite and (np.abs(step) < 0.1 * self._distance.sizes).all():
                return Goal(self._folded(thetas[-1]) + step, cost - curvature.decrement / 2)
            return None

        return nearby_bowl

    def _separated_below(self) -> float:
        """A J that no misclassified row would allow, where no Newton run has looked for separation; else 0."""
        problem = self._problem
        is_unchecked = problem.summary is None and not (problem.is_linear or problem.l2)
        if not is_unchecked or self._method.iters is not None or problem.weight != problem.counts.rows:
            return 0.0
        return float(problem.loss.value(np.zeros(1), np.zeros(1))[0]) / problem.weight

    def _folded(self, theta: Array) -> Array:
        return theta if self._distance.fold is None else np.asarray(self._distance.fold @ theta)

    def _steps(self, most: int) -> Iterator[Steps]:
        problem, method = self._problem, self._method
        theta = np.zeros(len(problem.names))
        if method.init is not None:
            theta[:] = parse_theta(method.init, "--init", problem.names, problem.basis.has_intercept)
        start = self._coordinates.from_theta(theta)
        if self._batches:
            flattest = self._least_curvature if method.iters is None else None
            return self._batches.steps(problem.objective, start, self._alpha, method.momentum, most, flattest)
        return descent_steps(problem.objective, self._coordinates, start, self._alpha, method.momentum)

    def run(self, watched: slice | Array, trace: Trace | None) -> Solution:
        problem, method, noisy = self._problem, self._method, self._batches is not None
        is_quick = problem.is_linear and len(problem.names) <= MOST_DOUBLED_TERMS and not noisy
        most = 10_000_000 if is_quick else 2_000_000 if noisy else 1_000_000
        patience = 10_000 if problem.objective.work < 100_000 or noisy else 1_000
        floor = (SIX_DIGITS * problem.moments.y_spread) ** 2 / 2
        locate, exactly = self._locate(), method.iters is not None
        most = most if method.iters is None else method.iters
        rule = DescentRule(locate, self._distance, self._alpha, most, patience, noisy, floor, self._separated_below())
        run = drive(self._steps(most), rule, self._coordinates.to_theta, most, exactly, watched, trace)
        theta = self._coordinates.to_theta(run.last.points[0])
        goal = None if run.status == "diverged" else locate(run.last, theta[None])
        point = DoubleDouble(self._coordinates.to_working(run.last.points[0]))
        gap = self._gap(theta, float(run.last.costs[0]), goal)
        root = None
        if run.status == "converged" and goal and not noisy and not (exactly and problem.dropped.any()):
            root = self._minimum.root if self._minimum else None
        if run.status != "diverged" and not exactly:
            theta = self._folded(theta)
            point = problem.working(theta) if self._distance.fold is not None else point
            if root is not None and goal:  # what is left of a true zero is below the accuracy reached
                theta = np.where(np.abs(goal.theta) < 1e-15 * self._distance.sizes, 0.0, theta)
        cost = float(run.last.costs[0]) if run.status == "diverged" else problem.objective.cost(point)
        steps = int(run.last.numbers[0])
        failure = self._failure(run, gap) if not exactly or run.status == "diverged" else None
        notices = self._notices(run, gap) if failure is None else ()
        return Solution(
            "gd", run.status, point, DoubleDouble(theta), cost, steps, root, run.history, self._alpha, notices, failure
        )

    def _gap(self, theta: Array, cost: float, goal: Goal | None) -> str:
        if goal is None:
            return "θ is not near any minimum" if self._problem.summary else "the distance to the minimum is not known"
        error = float(self._distance(theta, goal))
        size = f"{100 * error:.3g}%" if error < 10 else f"{error:.2g} times its value"
        excess = "" if np.isnan(goal.cost) else f", and J is {max(cost - goal.cost, 0):.3g} above it"
        return f"θ is still up to {size} from the minimum{excess}"

    def _notices(self, run: Run, gap: str) -> tuple[str, ...]:
        notices, steps = [], int(run.last.numbers[0])
        if self._method.scale:
            notices.append(SCALING_NOTICE)
        if self._batches:
            notices.append(f"mini-batch steps only hover near the minimum: after {counted(steps, 'step')} {gap}")
        elif self._method.iters is not None:
            state = "θ is at the minimum, to 6 digits" if run.status == "converged" else gap
            notices.append(f"after {counted(steps, 'step')} {state}")
        is_slow = steps > _SLOW or (run.status != "converged" and steps >= 100)
        if is_slow and self._minimum and not self._batches:
            notices.append("descent is slow because {}; {}".format(*self._why_slow()))
        return tuple(notices)

    def _why_slow(self) -> tuple[str, str]:
        problem = self._problem
        ratio = self._greatest_curvature / self._least_curvature
        if self._safe_step / self._alpha > max(min(ratio, 100), 3):
            return f"α is small for this data, which allows {self._safe_step:g}", "raise --alpha, or leave it out"
        if self._batches:
            return "small batches are noisy", "raise --batch-size, or set the steps with --iters"
        if 2 * (1 - self._alpha / self._stable_step) < self._alpha * self._least_curvature:
            return f"α is so near its limit, {self._stable_step:.4g}, that each step overshoots", "lower --alpha"
        is_known = problem.minimum is not None and problem.minimum.root is not None
        shape = "J is a narrow valley" + f", {ratio:.2g} times as curved across as along" * is_known
        if not self._method.scale:
            return f"{shape}, as the columns differ in scale or lie far from zero", "leave out --no-scale"
        direct = f", or --method {'normal' if problem.is_linear else 'newton'}" * is_known
        cause = "some terms nearly repeat others" + " or the classes barely overlap" * (not problem.is_linear)
        return f"{shape}, as {cause}", f"try --momentum 0.9{direct}"

    def _failure(self, run: Run, gap: str) -> Failure | None:
        steps, first, last = (counted(int(run.last.numbers[0]), "step"), run.history.costs[0], run.last.costs[0])
        if not np.isfinite(first):
            return Failure("J overflows at the start", "start nearer, with --init")
        if run.status == "diverged":
            end = f"{last:.3g}" if np.isfinite(last) else "overflow"
            course = (
                f"J rose from {first:.3g} to {end} in {steps}" if not last <= first else f"J still swings after {steps}"
            )
            limit = round_down(2 * self._safe_step if self._batches else self._stable_step, 3)
            hint = f"this data needs --alpha below {limit:g}; leave --alpha out to have it chosen"
            return Failure(f"gradient descent diverged: {course}", hint)
        if run.status == "stalled":
            return Failure(
                f"gradient descent stalled after {steps} at J = {last:.6g}: J has all but stopped falling, yet {gap}",
                "this J has plateaus and endless valleys: try another --init or --alpha, or --loss log"
                if not self._problem.loss.convex
                else "try another --alpha, or a stronger penalty with --l2",
            )
        if run.status == "iteration_limit":
            reason, hint = self._why_slow()
            return Failure(f"gradient descent did not converge: after {steps} {gap}. It is slow because {reason}", hint)
        return None
