"""A problem solved by the method asked for."""

import numpy as np

from fitcli.arrays import Array
from fitcli.core.numerics.least_squares import TRUSTED_DIGITS
from fitcli.core.solvers.driver import Trace
from fitcli.errors import counted, listed
from fitcli.fitting.problems.problem import Problem
from fitcli.fitting.solution import Solution
from fitcli.fitting.spec import Method
from fitcli.progress import Progress, unwatched

_STEPS_TO_SHOW = 1000  # of a descent that was asked for, though it leads nowhere


def solve(
    problem: Problem,
    method: Method | None = None,
    *,
    progress: Progress = unwatched,
    watched: slice | Array = slice(2),
    trace: Trace | None = None,
) -> Solution:
    """Without a method, by the problem's own default. `watched` picks the parameters whose path is kept."""
    method = method or Method(problem.default_method(problem.setup))
    assert method.name is not None

    def follow(numbers: Array, costs: Array, thetas: Array) -> None:
        progress("descending", float(numbers[-1]), method.iters)
        if trace:
            trace(numbers, costs, thetas)

    uses_doubles = method.name == "gd" or not problem.is_free_to_evaluate
    if uses_doubles and (failure := problem.precision_failure(TRUSTED_DIGITS)):
        nowhere = problem.working(np.zeros(len(problem.names)))
        return Solution(method.name, "imprecise", nowhere, nowhere, np.nan, failure=failure)
    if problem.missing_minimum:
        return _without_minimum(problem, method, watched, follow)
    return _run(problem, method, watched, follow)


def _run(problem: Problem, method: Method, watched: slice | Array, trace: Trace) -> Solution:
    if method.name != "gd":
        return problem.solve(method, trace)
    from fitcli.fitting.descend import Descent

    return problem.after_descent(Descent(problem, method).run(watched, trace))


def _without_minimum(problem: Problem, method: Method, watched: slice | Array, trace: Trace) -> Solution:
    assert problem.minimum is not None and method.name is not None
    solution = problem.minimum._replace(method=method.name, iterations=0, history=None, notices=())
    if method.is_watched or method.iters is not None:
        if method.name == "gd" and method.iters is None:
            method = method._replace(iters=_STEPS_TO_SHOW)
        solution = _run(problem, method, watched, trace)
        theta = listed(f"{value:.6g}" for value in solution.theta.hi)
        solution = solution._replace(
            notices=(f"after {counted(solution.iterations, 'step')} θ is {theta}, which is no estimate",)
        )
    return solution._replace(status="separated", cost=np.nan, failure=problem.missing_minimum)
