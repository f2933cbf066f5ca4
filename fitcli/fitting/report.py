"""A solution as a fit: its coefficient table and its measures."""

from typing import NamedTuple

import numpy as np

from fitcli.arrays import Array
from fitcli.core.inference.coefficients import Counts, coefficient_table, linear_metrics, robust_root, row_norms
from fitcli.core.numerics.basis import Basis
from fitcli.core.numerics.double_double import DoubleDouble
from fitcli.core.numerics.gram import Gram
from fitcli.core.numerics.least_squares import LeastSquares
from fitcli.fitting.diagnosis import redundancy
from fitcli.fitting.problem import Failure, Problem, Solution


class Inference(NamedTuple):
    level: float = 0.95
    robust: bool = False
    known_errors: bool = False  # the weights are 1/σ², so the residuals don't rescale the errors

    @property
    def is_usual_level(self) -> bool:
        return self.level == Inference().level


class Uncertainty(NamedTuple):
    """Any leading axes are groups."""

    root: Array  # of the covariance, in working coordinates
    freedom: Array  # infinite for the normal distribution
    variance: Array  # of a row of weight 1


class Fit(NamedTuple):
    method: str
    status: str
    rows: int
    rows_dropped: int
    cost: float
    iterations: int
    alpha: float | None
    table: Array | None  # (terms, COEFFICIENT_FIELDS)
    metrics: dict[str, float]
    notices: list[str]
    failure: Failure | None = None


def uncertainty(root: Array, squares: Array | None, counts: Counts, rank: Array, inference: Inference) -> Uncertainty:
    """`squares` is the residual sum of a linear model; without it, or with known errors, nothing is rescaled."""
    if squares is None or inference.known_errors:
        return Uncertainty(root, np.full(np.shape(rank), np.inf), np.ones(np.shape(rank)))
    freedom = counts.rows - rank
    variance = np.where(freedom > 0, squares / freedom, np.nan)
    return Uncertainty(root * np.sqrt(variance)[..., None, None], freedom, variance)


def coefficients(theta: Array, lacking: Array, basis: Basis, spread: Uncertainty | None, level: float) -> Array:
    theta = np.where(lacking, np.nan, theta)
    if spread is None:
        return coefficient_table(theta, np.full(theta.shape, np.nan), np.zeros(theta.shape[:-1]), level)
    errors = np.where(lacking, np.nan, row_norms(basis.to_raw.of_columns(spread.root)))
    return coefficient_table(theta, errors, spread.freedom, level)


def redundancy_notices(names: list[str], least: LeastSquares, summary: Gram, basis: Basis, rows: int) -> list[str]:
    if least.repeats is None:
        return []
    sizes = np.sqrt(np.abs(np.diagonal(summary.xx.hi)))
    return redundancy(names, least.dropped, least.repeats, sizes, basis.has_intercept, rows)


def metrics_at(problem: Problem, point: DoubleDouble, rank: float, known_errors: bool = False) -> dict[str, float]:
    """An infinite `rank` leaves out what needs the number of parameters."""
    has_intercept = problem.basis.has_intercept
    if not problem.is_linear:
        from fitcli.core.families.classification import classification_metrics

        return classification_metrics(problem.row_objective().rows, point.hi, rank, has_intercept)
    least = problem.least_squares
    if least and point is least.point and not problem.l2:
        squares = least.squares
    else:
        squares = DoubleDouble(problem.objective.mean_squared_error(point) * problem.weight)
    if problem.summary:
        null_squares = problem.summary.null_squares(has_intercept)
    else:
        null_squares = DoubleDouble(problem.moments.y_squares)
    metrics = linear_metrics(squares, null_squares, problem.counts, np.array(rank), has_intercept, known_errors)
    return {name: float(value) for name, value in metrics.items()}


def report(
    problem: Problem, solution: Solution, inference: Inference, rows_dropped: int
) -> tuple[Fit, Uncertainty | None]:
    rows, notices = int(problem.counts.rows), list(solution.notices)
    table, metrics, spread = None, {}, None
    if solution.has_estimates:
        dropped, theta = problem.dropped, solution.theta.hi
        rank = np.array(np.count_nonzero(~dropped))
        is_plain = solution.root is not None and not problem.l2
        metrics = metrics_at(problem, solution.point, float(rank) if is_plain else np.inf, inference.known_errors)
        if is_plain and solution.root is not None and problem.least_squares:
            squares = problem.least_squares.squares.hi if problem.is_linear else None
            spread = uncertainty(solution.root, squares, problem.counts, rank, inference)
            if inference.robust:
                root = robust_root(problem.row_objective().rows, problem.loss, solution.point.hi, solution.root)
                spread = spread._replace(root=root)
                notices += ["robust errors are undefined, since one row alone decides some parameter"] * bool(
                    np.isnan(root).any()
                )
            if spread.freedom == 0:
                notices.append("the fit passes through every row, which leaves nothing to estimate errors from")
        lacking = np.isnan(problem.estimates(solution))
        table = coefficients(theta, lacking, problem.basis, spread, inference.level)
        if problem.least_squares and problem.summary:
            found = redundancy_notices(problem.names, problem.least_squares, problem.summary, problem.basis, rows)
            notices[:0] = [n if lacking.any() else n.replace("has no estimate", "could have any value") for n in found]
    cost = solution.cost if solution.status != "separated" else np.nan
    fit = Fit(
        solution.method,
        solution.status,
        rows,
        rows_dropped,
        cost,
        solution.iterations,
        solution.alpha,
        table,
        metrics,
        notices,
        solution.failure,
    )
    return fit, spread
