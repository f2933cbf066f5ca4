"""Notices that a sound fit may still not be the one that its data calls for."""

from collections.abc import Iterator

import numpy as np

from fitcli.arrays import Array
from fitcli.core.families.family import Family, Loss, Measures
from fitcli.core.inference.covariance import Covariance
from fitcli.core.inference.distributions import chi_squared_tail
from fitcli.core.numerics.matrix import Batch
from fitcli.dataset.dataset import Dataset
from fitcli.fitting.models.base import Model
from fitcli.fitting.models.terms_model import TermsModel
from fitcli.fitting.solution import Solution, precision_failure
from fitcli.options.spec import Spec

_UNEVEN_SCALES = 10  # the ratio of two columns' SDs at which a ridge falls 100 times harder on one
_MANY_LEVELS = 100  # of a category, whose rows then scroll the others off any screen
_OVERDISPERSED = 1.5  # the errors are then a fifth too small
_UNLIKELY = 0.001  # a notice needs evidence this strong, so that it is seldom given by chance
_LEAST_Z, _LEAST_ROBUST_Z = 3.29, 2.58  # which chance exceeds once in 2,000 times, and once in 200
_CORRELATED = "residuals are correlated"
_EITHER_CURE = "--se hac for a series, or --cluster where the rows come in groups; or the model may lack a curve"
_STEPS_BACK = 0.1  # a column counts as sorted if less than this share of its steps go the other way
_FEWEST_IN_A_SERIES = 20
_RESIDUAL_ROUNDING = 1e-12  # as a share of y; smaller residuals are only rounding


def model_advice(model: Model) -> Iterator[str]:
    """Notices about the choice of model, which are the same for every group."""
    is_least_squares = model.loss.is_quadratic
    if is_least_squares and not model.curve and model.design.dataset.is_target_binary:
        yield "the target is only ever 0 or 1; for a probability, use --family logistic"
    if is_least_squares and not model.curve:
        formula, columns_of = model.design.formula, model.design.encoding.columns_of
        for term, columns in zip(formula.terms, columns_of, strict=True):
            if len(term.factors) == 1 and len(columns) >= _MANY_LEVELS:
                name = term.label()
                yield f"if the levels of {name} are only controls, absorb them, as in y ~ x | {name}, which is quicker"
    if is_least_squares and "--robust" in model.spec.error_options:
        yield "--robust changes only the errors; to keep outliers from pulling the fit, use --loss huber"


def fit_advice(model: Model, solution: Solution, metrics: Measures, covariance: Covariance | None) -> Iterator[str]:
    """Notices about one fit. `covariance` is None unless the fit has standard errors."""
    if model.design.rows and (caution := model.family.caution(model.rows)):
        yield caution
    yield from penalty_advice(model)
    if covariance and covariance.is_model_based and model.loss.errors == "likelihood":
        cure = "--family negbin, or --robust" if model.family.target_kind == "count" else "--robust"
        if model.spec.weights_kind == "repeats":  # which they would no longer be under --robust
            cure += " with --frequency in place of --weights"
        df = float(model.fitted(solution.point, model.rank(solution)).residual_df)
        yield from _overdispersion(metrics, df, cure)
    if covariance:
        yield from _own_serial_correlation(model, solution.point.hi)


def penalty_advice(model: Model) -> list[str]:
    if not isinstance(model, TermsModel) or not model.penalty or model.penalty.standardize:
        return []
    return uneven_scales(model.design.encoding.names, model.term_spreads)


def uneven_scales(names: list[str], spreads: Array) -> list[str]:
    """A notice if the columns differ much in SD, since a penalty falls hardest on those that vary least."""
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
    """A notice if Pearson's χ² / df is well above 1, and is so by more than chance."""
    dispersion = metrics.get("dispersion", np.nan)
    if dispersion > _OVERDISPERSED and chi_squared_tail(dispersion * df, df) < _UNLIKELY:
        yield (
            f"overdispersion: the counts vary {dispersion:.3g} times as much as the model allows, so the errors are "
            f"about {np.sqrt(dispersion):.2g} times too small; use {cure}"
        )


def tests_serial_correlation(spec: Spec, covariance: Covariance | None) -> bool:
    """Whether the read must keep the last rows, to test their residuals for serial correlation.

    Rows with a --frequency are a table of counts and not a series, so they are not tested.
    """
    is_series = spec.family.has_one_predictor and "frequency" not in spec.roles and not spec.share
    return is_series and covariance is not None and covariance.assumes_independent_rows


def partial_testing_notice(dataset: Dataset, notices: list[list[str]]) -> Iterator[str]:
    """Says that the test for serial correlation reached only some groups, as memory held the last rows of no more.

    `notices` has a list for each group. If no tested group has correlated residuals the others are unlikely to, and
    nothing is said.
    """
    if dataset.groups_with_runs < len(notices) and any(text.startswith(_CORRELATED) for own in notices for text in own):
        yield (
            f"only the first {dataset.groups_with_runs:,} groups of the file were tested for correlated residuals; "
            "a larger FITCLI_MEMORY_MB tests more"
        )


def _own_serial_correlation(model: Model, point: Array) -> Iterator[str]:
    """A notice if this model's neighbouring residuals are correlated, judging by its last rows."""
    design = model.design
    if model.counts.rows < _FEWEST_IN_A_SERIES or precision_failure(model.digits(of_errors=False)):
        return
    if tail := design.dataset.tail_run(design.encoding, slice(design.group, design.group + 1)):
        tail = model.as_fitted(tail)
        yield from serial_correlation(tail, model.predictor.evaluate(tail.x, point), model.family, model.loss).values()


def serial_correlation(tail: Batch, z: Array, family: Family, loss: Loss) -> dict[int, str]:
    """A notice for each group of a dataset's `tail_run` in which neighbouring residuals are correlated.

    `z` is the linear predictor. Rows go by their date if they have one; where dates repeat, as in a panel, or there
    are none, the order of the file is tested.
    """
    groups = _SortedGroups(tail.roles["cell"])
    scales = tail.weighted(np.ones(len(z))) if family.is_in_units_of_y else loss.weighted_information(z, tail)
    residuals = np.nan_to_num(loss.weighted_gradient(z, tail) / np.sqrt(np.abs(scales)))  # Pearson's
    is_testable = (groups.sizes >= _FEWEST_IN_A_SERIES) & (
        groups.largest(tail.y - family.mean(z)) > _RESIDUAL_ROUNDING * groups.largest(tail.y)
    )
    notices: dict[int, str] = {}

    def note(correlations: Array, is_correlated: Array, order: str, cure: str) -> None:
        for at in np.flatnonzero(is_correlated & is_testable).tolist():
            notices.setdefault(
                int(groups.codes[at]),
                f"{_CORRELATED} in order of {order} (r = {correlations[at]:.2f} between neighbours), so the errors "
                f"are too small; use {cure}",
            )

    is_series = np.zeros(len(groups.sizes), bool)
    if "time" in tail.roles:
        order = np.lexsort((tail.roles["time"], tail.roles["cell"]))
        is_series = groups.over_neighbours(np.diff(tail.roles["time"][order]) == 0) == 0
        correlations, is_correlated = _lag_test(residuals[order], groups)
        note(correlations, is_correlated & is_series, "date", "--se hac, or add a curve or a season")
        note(correlations, is_correlated, "date", _EITHER_CURE)
    correlations, is_correlated = _lag_test(residuals, groups)
    if (is_correlated := is_correlated & ~is_series).any():
        # Sorting by y correlates the residuals by itself, unless y merely follows a feature that is sorted too.
        follows_a_feature = np.any([groups.is_sorted(column) for column in tail.x.dense], axis=0)
        is_sorted_by_y = groups.is_sorted(tail.y) & ~(follows_a_feature & ("classes" not in family.target_kind))
        note(correlations, is_correlated & ~is_sorted_by_y, "the file", _EITHER_CURE)
    return notices


class _SortedGroups:
    """Sums and maxima within each group, for rows that are sorted by group."""

    def __init__(self, cells: Array) -> None:
        self._starts = np.flatnonzero(np.diff(cells, prepend=-1))
        self.codes, self.sizes = cells[self._starts], np.diff(self._starts, append=len(cells))

    def sums(self, per_row: Array) -> Array:
        return np.add.reduceat(per_row, self._starts)

    def largest(self, per_row: Array) -> Array:
        return np.maximum.reduceat(np.abs(per_row), self._starts)

    def over_neighbours(self, per_pair: Array) -> Array:
        """Each group's sum of values that belong to pairs of adjacent rows.

        A pair that spans two groups is left out.
        """
        per_row = np.concatenate([[0.0], per_pair])
        per_row[self._starts] = 0
        return self.sums(per_row)

    def is_sorted(self, per_row: Array) -> Array:
        """Whether each group's values are sorted or nearly so, as when the file is sorted by another column first."""
        steps = np.diff(per_row)
        rises, falls = self.over_neighbours(steps > 0), self.over_neighbours(steps < 0)
        return np.asarray(np.minimum(rises, falls) < _STEPS_BACK * (rises + falls))


def _lag_test(residuals: Array, groups: _SortedGroups) -> tuple[Array, Array]:
    """The correlation r of neighbours, and whether it is positive beyond chance: Box and Pierce's z = r √m.

    Noise that is larger in some stretches would inflate that, so Σ eₜ eₜ₋₁ must also stand out from its own terms.
    """
    residuals = residuals - np.repeat(groups.sums(residuals) / groups.sizes, groups.sizes)
    residuals /= np.repeat(groups.largest(residuals), groups.sizes)
    products = residuals[1:] * residuals[:-1]
    total = groups.over_neighbours(products)
    correlations = total / groups.sums(residuals**2)
    stands_out = total > _LEAST_ROBUST_Z * np.sqrt(groups.over_neighbours(products**2))
    return correlations, (correlations * np.sqrt(groups.sizes) > _LEAST_Z) & stands_out
