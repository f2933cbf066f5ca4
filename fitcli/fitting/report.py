"""A solution as a fit: its coefficient table, its measures and its tests."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from fitcli.arrays import Array
from fitcli.core.families.family import Measures
from fitcli.core.inference.coefficients import coefficient_table
from fitcli.core.inference.covariance import Covariance, Uncertainty
from fitcli.core.numerics.least_squares import TRUSTED_DIGITS
from fitcli.fitting.problems.problem import Problem
from fitcli.fitting.solution import Failure, Solution
from fitcli.fitting.spec import Inference

if TYPE_CHECKING:
    from fitcli.fitting.term_tests import TermTest

NO_RESIDUALS = "the fit passes through every row, which leaves nothing to estimate errors from"


class Fit(NamedTuple):
    method: str
    status: str
    rows: int
    cost: float
    table: Array | None  # (parameters, COEFFICIENT_FIELDS)
    metrics: Measures
    notices: list[str]
    failure: Failure | None = None
    rows_dropped: int = 0
    iterations: int = 0
    alpha: float | None = None
    tests: "list[TermTest] | None" = None
    confusion: Array | None = None  # of three or more classes: actual by predicted
    uncertainty: Uncertainty | None = None
    constraints: Mapping[str, str] = {}  # "held" or "at bound", for each parameter that is


def report(problem: Problem, solution: Solution, covariance: Covariance | None, inference: Inference) -> Fit:
    works_on_point = covariance is not None and (covariance.needs_rows or inference.tests_terms)
    if works_on_point and solution.has_estimates and (failure := problem.precision_failure(TRUSTED_DIGITS)):
        solution = solution.as_imprecise(failure)
    fit = Fit(
        method=solution.method,
        status=solution.status,
        rows=int(problem.counts.rows),
        cost=np.nan if solution.status == "separated" else solution.cost,
        table=None,
        metrics={},
        notices=list(solution.notices),
        failure=solution.failure,
        iterations=solution.iterations,
        alpha=solution.alpha,
        tests=[] if inference.tests_terms else None,
    )
    if not solution.has_estimates:
        return fit
    estimates = problem.estimates(solution)
    fit.notices[:0] = problem.redundancy_notices(are_left_out=bool(np.isnan(estimates).any()))
    covariance = None if solution.cov_factor is None else covariance
    rank = problem.rank(solution) if covariance else None
    metrics = problem.measures(solution.point, rank, inference.has_known_errors) | problem.loss.measures
    fit = fit._replace(metrics=metrics, confusion=problem.confusion(solution.point))
    if covariance:
        fit = _with_uncertainty(fit, problem, solution, covariance, inference)
    without_error = np.isnan(estimates) if solution.without_error is None else solution.without_error
    table = coefficient_table(
        estimates, problem.basis, fit.uncertainty, level=inference.level, without_error=without_error
    )
    return fit._replace(table=table, constraints=problem.constraints(solution))


def _with_uncertainty(
    fit: Fit, problem: Problem, solution: Solution, covariance: Covariance, inference: Inference
) -> Fit:
    uncertainty = covariance.at(problem.as_minimum(solution))
    if uncertainty.notice:
        fit.notices.append(uncertainty.notice)
    elif uncertainty.degrees_of_freedom == 0:
        fit.notices.append(NO_RESIDUALS)
    if not covariance.is_model_based and "f_statistic" in fit.metrics:
        from fitcli.fitting.term_tests import overall_f

        fit.metrics.update(overall_f(problem, solution, uncertainty))
    if inference.tests_terms:
        from fitcli.fitting.term_tests import term_tests

        fit = fit._replace(tests=term_tests(problem, solution, covariance, uncertainty))
    return fit._replace(uncertainty=uncertainty)
