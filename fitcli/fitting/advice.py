"""Notices that a sound fit may still not be the one that its data calls for."""

from collections.abc import Iterator

import numpy as np

from fitcli.arrays import Array
from fitcli.core.families.family import Measures
from fitcli.core.inference.covariance import Covariance
from fitcli.core.inference.distributions import chi_squared_tail
from fitcli.core.numerics.matrix import Batch
from fitcli.fitting.models.base import Model
from fitcli.fitting.models.terms_model import TermsModel
from fitcli.fitting.solution import Solution, precision_failure

_UNEVEN_SCALES = 10  # the ratio of two columns' SDs at which a ridge falls 100 times harder on one
_MANY_LEVELS = 100  # of a category, whose rows then scroll the others off any screen
_OVERDISPERSED = 1.5  # the errors are then a fifth too small
_UNLIKELY = 0.001  # a notice needs evidence this strong, so that it is seldom given by chance
_CORRELATED = 0.5  # between neighbours; a trend's error is then 1.7 times what it seems
_FEWEST_IN_A_SERIES = 20
_RESIDUAL_ROUNDING = 1e-12  # of y


def model_advice(model: Model) -> Iterator[str]:
    """About the choice of model, which is the same for every group."""
    is_least_squares = model.loss.is_quadratic
    if is_least_squares and not model.curve and model.design.dataset.is_target_binary:
        yield "the target is only ever 0 or 1; for a probability, use --family logistic"
    if is_least_squares and not model.curve:
        formula, columns_of = model.design.formula, model.design.encoding.columns_of
        for term, columns in zip(formula.terms, columns_of, strict=True):
            if len(term.factors) == 1 and len(columns) >= _MANY_LEVELS:
                name = term.label()
                yield f"if the levels of {name} are only controls, absorb them, as in y ~ x | {name}, which is quicker"
    if is_least_squares and model.spec.errors == "hc3":
        yield "--robust changes only the errors; to keep outliers from pulling the fit, use --loss huber"


def fit_advice(model: Model, solution: Solution, metrics: Measures, covariance: Covariance | None) -> Iterator[str]:
    """About one fit. `covariance` is None unless the fit has standard errors."""
    if model.design.rows and (caution := model.family.caution(model.rows)):
        yield caution
    yield from penalty_advice(model)
    if covariance and covariance.is_model_based and model.loss.errors == "likelihood":
        cure = "--family negbin, or --robust" if model.family.target_kind == "count" else "--robust"
        yield from _overdispersion(metrics, df=float(model.counts.rows) - model.rank(solution), cure=cure)
    is_series = model.family.is_in_units_of_y and not model.design.dataset.groups
    if covariance and covariance.assumes_independent_rows and is_series:
        yield from _serial_correlation(model, solution.point.hi)


def penalty_advice(model: Model) -> list[str]:
    if not isinstance(model, TermsModel) or not model.penalty or model.penalty.standardize:
        return []
    return uneven_scales(model.design.encoding.names, model.term_spreads)


def uneven_scales(names: list[str], spreads: Array) -> list[str]:
    """A penalty falls hardest on the columns that vary least, unless they are standardised."""
    varying = np.flatnonzero(spreads > 0)
    if len(varying) < 2:
        return []
    least, most = varying[spreads[varying].argmin()], varying[spreads[varying].argmax()]
    if (ratio := spreads[most] / spreads[least]) <= _UNEVEN_SCALES:
        return []
    return [
        f"{names[most]} varies {float(f'{ratio:.2g}'):g} times as much as {names[least]}, so the penalty falls "
        "on them unevenly; --standardize evens it out"
    ]


def _overdispersion(metrics: Measures, df: float, cure: str) -> Iterator[str]:
    dispersion = metrics.get("dispersion", np.nan)
    if dispersion > _OVERDISPERSED and chi_squared_tail(dispersion * df, df) < _UNLIKELY:
        yield (
            f"overdispersion: the counts vary {dispersion:.3g} times as much as the model allows, so the errors are "
            f"about {np.sqrt(dispersion):.2g} times too small; use {cure}"
        )


def _is_sorted(values: Array) -> bool:
    steps = np.diff(values)
    return bool(steps.any() and ((steps >= 0).all() or (steps <= 0).all()))


def _in_time_order(model: Model) -> Batch | None:
    """The last rows, by a date among the terms or else as the file has them."""
    dataset, encoding = model.design.dataset, model.design.encoding
    run = model.as_fitted(dataset.tail_run(encoding))
    dense_names = np.array(encoding.names)[run.x.dense_at]
    for name, column in zip(dense_names, run.x.dense, strict=True):
        if name in dataset.dates:
            return run.take(np.argsort(column, kind="stable"))
    # Sorting by y correlates the residuals by itself, unless y merely follows a feature that is sorted too.
    is_sorted_by_y = _is_sorted(run.y) and not any(map(_is_sorted, run.x.dense))
    return None if is_sorted_by_y else run


def _serial_correlation(model: Model, point: Array) -> Iterator[str]:
    """The correlation between neighbouring rows' residuals, if it is strong and no accident."""
    if (
        model.counts.rows < _FEWEST_IN_A_SERIES
        or precision_failure(model.digits(of_errors=False))
        or not (run := _in_time_order(model))
    ):
        return
    residuals = run.y - model.predictor.evaluate(run.x, point)
    if np.abs(residuals).max() <= _RESIDUAL_ROUNDING * np.abs(run.y).max():
        return
    pulls = model.loss.weighted_gradient(run.y - residuals, run) / run.root_weighted(np.ones(len(run.y)))
    pulls = (pulls - pulls.mean()) / np.abs(pulls).max()
    correlation = pulls[1:] @ pulls[:-1] / (pulls @ pulls)
    if correlation > _CORRELATED and chi_squared_tail(len(pulls) * correlation**2, 1) < _UNLIKELY:
        yield (
            f"residuals in time or file order are strongly correlated (r = {correlation:.2f} between neighbours), "
            "so the errors and intervals are too narrow; the model may lack a curve or a season"
        )
