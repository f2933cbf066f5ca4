"""Notices that a sound fit may still not be the one that its data calls for."""

from collections.abc import Iterator

import numpy as np

from fitcli.arrays import Array
from fitcli.core.inference.covariance import Covariance
from fitcli.core.inference.distributions import chi_squared_tail
from fitcli.core.numerics.least_squares import TRUSTED_DIGITS
from fitcli.core.numerics.matrix import Batch
from fitcli.fitting.problems.problem import Problem
from fitcli.fitting.report import Fit
from fitcli.fitting.solution import Solution
from fitcli.fitting.spec import Inference

_UNEVEN_SCALES = 10  # the ratio of two columns' SDs at which a ridge falls 100 times harder on one
_OVERDISPERSED = 1.5  # the errors are then a fifth too small
_UNLIKELY = 0.001  # a notice needs evidence this strong, so that it is seldom given by chance
_CORRELATED = 0.5  # between neighbours; a trend's error is then 1.7 times what it seems
_FEWEST_IN_A_SERIES = 20
_RESIDUAL_ROUNDING = 1e-12  # of y


def advice(
    problem: Problem, solution: Solution, fit: Fit, covariance: Covariance | None, inference: Inference
) -> Iterator[str]:
    """For a fit to a whole dataset."""
    dataset, is_plain = problem.design.dataset, problem.loss.is_quadratic
    if is_plain and problem.has_terms and dataset.is_target_binary:
        yield "the target is only ever 0 or 1; for a probability, use --family logistic"
    if is_plain and inference.is_robust:
        yield "--robust changes only the errors; to keep outliers from pulling the fit, use --loss huber"
    if problem.design.rows and (caution := problem.family.caution(problem.rows)):
        yield caution
    yield from uneven_scales(problem)
    if covariance and fit.uncertainty and covariance.is_model_based:
        yield from _overdispersion(fit, problem.rank(solution))
    if covariance and fit.uncertainty and covariance.assumes_independent_rows and problem.family.is_in_units_of_y:
        yield from _serial_correlation(problem, solution.point.hi)


def uneven_scales(problem: Problem) -> Iterator[str]:
    if not problem.penalty or problem.penalty.standardize:
        return
    spreads = problem.term_spreads
    varying = np.flatnonzero(spreads > 0)
    if len(varying) > 1:
        names = problem.design.encoding.names
        least, most = varying[spreads[varying].argmin()], varying[spreads[varying].argmax()]
        if (ratio := spreads[most] / spreads[least]) > _UNEVEN_SCALES:
            yield (
                f"{names[most]} varies {float(f'{ratio:.2g}'):g} times as much as {names[least]}, so the penalty falls "
                "on them unevenly; --standardize evens it out"
            )


def _overdispersion(fit: Fit, rank: float) -> Iterator[str]:
    dispersion, df = fit.metrics.get("dispersion", np.nan), fit.rows - rank
    if dispersion > _OVERDISPERSED and chi_squared_tail(dispersion * df, df) < _UNLIKELY:
        yield (
            f"overdispersion: the counts vary {dispersion:.3g} times as much as the model allows, so the errors are "
            f"about {np.sqrt(dispersion):.2g} times too small; use --robust"
        )


def _is_sorted(values: Array) -> bool:
    steps = np.diff(values)
    return bool(steps.any() and ((steps >= 0).all() or (steps <= 0).all()))


def _in_time_order(problem: Problem) -> Batch | None:
    """The last rows, by a date among the terms or else as the file has them."""
    dataset, encoding = problem.design.dataset, problem.design.encoding
    run = dataset.tail_run(encoding)
    dense_names = np.array(encoding.names)[run.x.dense_at]
    for name, column in zip(dense_names, run.x.dense, strict=True):
        if name in dataset.dates:
            return run.take(np.argsort(column, kind="stable"))
    # Sorting by y correlates the residuals by itself, unless y merely follows a feature that is sorted too.
    is_sorted_by_y = _is_sorted(run.y) and not any(map(_is_sorted, run.x.dense))
    return None if is_sorted_by_y else run


def _serial_correlation(problem: Problem, point: Array) -> Iterator[str]:
    if (
        problem.counts.rows < _FEWEST_IN_A_SERIES
        or problem.precision_failure(TRUSTED_DIGITS, of_errors=False)
        or not (run := _in_time_order(problem))
    ):
        return
    residuals = run.y - problem.predictor.evaluate(run.x, point)
    if np.abs(residuals).max() <= _RESIDUAL_ROUNDING * np.abs(run.y).max():
        return
    pulls = problem.loss.weighted_gradient(run.y - residuals, run) / run.root_weighted(np.ones(len(run.y)))
    pulls = (pulls - pulls.mean()) / np.abs(pulls).max()
    correlation = pulls[1:] @ pulls[:-1] / (pulls @ pulls)
    if correlation > _CORRELATED and chi_squared_tail(len(pulls) * correlation**2, 1) < _UNLIKELY:
        yield (
            f"residuals in time or file order are strongly correlated (r = {correlation:.2f} between neighbours), "
            "so the errors and intervals are too narrow; the model may lack a curve or a season"
        )
