"""The choice of a method for a problem, and the run."""

import numpy as np

from fitcli import limits
from fitcli.arrays import Array
from fitcli.core.solvers.driver import Trace
from fitcli.core.solvers.newton import MOST_STEPS
from fitcli.errors import UsageError, counted, listed
from fitcli.fitting.diagnosis import separation
from fitcli.fitting.problem import Failure, Problem, Solution
from fitcli.fitting.spec import Method, parse_theta
from fitcli.progress import Progress, unwatched

_STEPS_TO_SHOW = 1000


def direct_method(family: str) -> str:
    return "normal" if family == "linear" else "newton"


def solve(
    problem: Problem,
    method: Method,
    progress: Progress = unwatched,
    watched: slice | Array = slice(2),
    trace: Trace | None = None,
) -> Solution:
    """`watched` picks the parameters whose path is kept."""
    too_wide = problem.summary is None
    name = method.name or ("gd" if too_wide or not problem.loss.convex else direct_method(problem.family))
    if too_wide and name != "gd":
        raise UsageError(
            f"{len(problem.names):,} terms are too many for --method {name}; its limit is {limits.DIRECT_TERMS:,}",
            "use --method gd",
        )

    def follow(numbers: Array, costs: Array, thetas: Array) -> None:
        progress("descending", float(numbers[-1]), method.iters)
        if trace:
            trace(numbers, costs, thetas)

    is_separated = not (too_wide or problem.is_linear) and problem.log_minimum.status == "separated"
    if is_separated and not (trace or method.iters is not None):
        return _separated(problem, problem.log_minimum._replace(method=name, iterations=0, history=None))
    if name == "gd":
        from fitcli.fitting.descend import Descent

        if is_separated:  # the steps were asked for, though they lead nowhere
            method = method._replace(iters=_STEPS_TO_SHOW if method.iters is None else method.iters)
        solution = Descent(problem, method).run(watched, follow)
        if is_separated:
            return _separated(problem, solution)
        return _too_wide(problem, solution) if too_wide else _with_lower_minimum(problem, solution)
    assert problem.minimum is not None
    if problem.is_linear:  # one Newton step is the normal equation
        return problem.minimum._replace(method=name, iterations=int(name == "newton"))
    solution = _newton(problem, method, follow if trace else None)
    return _separated(problem, solution) if is_separated else _with_lower_minimum(problem, solution)


def _separated(problem: Problem, run: Solution) -> Solution:
    theta = listed(f"{value:.6g}" for value in run.theta.hi)
    notices = (f"after {counted(run.iterations, 'step')} θ is {theta}, which is no estimate",) * bool(run.history)
    return run._replace(
        status="separated", cost=np.nan, notices=notices, failure=separation(problem, problem.log_minimum)
    )


def _newton(problem: Problem, method: Method, trace: Trace | None) -> Solution:
    solution, exactly = problem.minimum, method.iters is not None
    if solution is None or trace or exactly or method.init is not None:
        theta = [0.0] * len(problem.names)
        if method.init is not None:
            theta = parse_theta(method.init, "--init", problem.names, problem.basis.has_intercept)
        start = problem.working(np.where(problem.dropped, 0, theta)).hi
        most = MOST_STEPS if method.iters is None else method.iters
        solution = problem.newton(problem.row_objective(), start, most, exactly, trace=trace)
    if solution.status == "converged":
        return solution
    steps = counted(solution.iterations, "step")
    if exactly and problem.minimum:
        gap = np.abs(solution.theta.hi - problem.minimum.theta.hi).max()
        return solution._replace(notices=(f"after {steps} θ is still up to {gap:.3g} from the minimum",))
    hint = "try another --init" + ("" if problem.loss.convex else ", or --loss log")
    solution = solution._replace(status="stalled") if solution.status == "separated" else solution
    return solution._replace(failure=Failure(f"Newton's method found no minimum in {steps}", hint))


def _with_lower_minimum(problem: Problem, solution: Solution) -> Solution:
    if problem.loss.convex or solution.status != "converged":
        return solution
    notice = "this J is not convex, so another --init may end elsewhere"
    if problem.minimum and problem.minimum.cost < solution.cost * (1 - 1e-4):
        notice = f"this is only a local minimum: J is {problem.minimum.cost:.6g} elsewhere; try another --init"
    return solution._replace(root=None, notices=(*solution.notices, notice))


def _too_wide(problem: Problem, solution: Solution) -> Solution:
    notices = [f"over {limits.DIRECT_TERMS:,} terms, descent works on the rows and redundant terms are not sought"]
    if not problem.l2 and len(problem.names) > problem.counts.rows:
        notices.append("with more terms than rows many θ fit equally well; this is the one nearest the start")
    if not (problem.is_linear or problem.l2 or solution.status == "diverged"):
        rows = problem.row_objective().rows
        if all(rows.each(lambda batch: bool((batch.x.times(solution.point.hi) * (batch.y - 0.5) > 0).all()))):
            solution = solution._replace(status="separated")
            return solution._replace(failure=separation(problem, solution))
    return solution._replace(notices=(*solution.notices, *notices))
