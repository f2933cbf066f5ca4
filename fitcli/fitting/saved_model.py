"""A fitted model on its own: all that is needed to apply it to new rows."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from fitcli.arrays import Array
from fitcli.core.families.family import Classes, Family, Loss
from fitcli.core.inference.covariance import Uncertainty
from fitcli.core.penalty import Penalty
from fitcli.core.predictors import Predictor
from fitcli.data.cells.dates import SECONDS_A_DAY, value_text
from fitcli.data.cells.readings import Reading
from fitcli.dataset.dataset import Dataset
from fitcli.dataset.plan import Learned
from fitcli.fitting.parameters import Effects
from fitcli.fitting.solution import Failure, precision_failure
from fitcli.fitting.summary import Fit, Heading
from fitcli.formula.encoding import Transform
from fitcli.formula.expression import Expression
from fitcli.formula.terms import Roles, Term

# A transformation that is undone rightly comes back to within rounding; a wrong branch misses by far more.
_UNDO_TOLERANCE = 1e-6
_UNDO_TOLERANCE_AT_ZERO = 1e-9  # as a share of the column's size


class SavedFit(NamedTuple):
    """One fit, with no tie to the rows that it came from."""

    family: Family
    loss: Loss  # complete, with the δ that the fit found
    penalty: Penalty
    curve: Expression | None
    rows: int
    roles: Roles
    classes: Classes
    transform: Transform
    estimates: Array  # θ; NaN for a redundant term
    point: Array  # θ in working coordinates, from which predictions come
    uncertainty: Uncertainty | None
    ranges: dict[str, tuple[float, float]]
    readings: dict[str, Reading]  # how each column was read in training, which is how new data must be read
    absent_levels: Mapping[str, list[str]]  # of each category, those that other groups had but this model's rows lacked
    effects: Mapping[str, Effects] = {}  # of each absorbed factor

    @property
    def predictor(self) -> Predictor:
        if self.curve is None:
            return self.family.predictor(self.classes)
        from fitcli.fitting.curves.losses import curve_predictor

        return curve_predictor(self.curve, self.family)

    @property
    def names(self) -> list[str]:
        """The names of the parameters."""
        if self.curve is not None:
            return list(self.curve.parameters)
        return self.family.parameter_names(self.transform.encoding.names, self.classes)

    @property
    def learned(self) -> Learned:
        levels = {name: levels.names for name, levels in self.transform.levels.items()}
        return Learned(levels, self.transform.origins, self.classes)

    @property
    def target(self) -> Term:
        return self.roles.target

    @property
    def features(self) -> list[str]:
        """The numeric columns of the terms, whose training ranges show when a prediction extrapolates.

        An offset or a part of the calendar is not among them.
        """
        factors = (factor for term in self.transform.formula.terms for factor in term.numeric)
        return list(dict.fromkeys(name for factor in factors for name in factor.variable.columns))

    def kind_of(self, column: str) -> str:
        return self.readings[column].kind if column in self.readings else "number"

    def range_text(self, column: str) -> str:
        return " to ".join(value_text(end, self.kind_of(column)) for end in self.ranges[column])

    @property
    def gives_own_units(self) -> bool:
        """Whether the target's transformation can be undone over its training range; y² can't be where y < 0."""
        if not self.family.is_in_units_of_y or len(self.target.columns) > 1 or self.target.level_tests:
            return False
        if self.target.is_column:
            return True
        ends = np.array(self.ranges[self.target.columns[0]])
        undone = self.target.undo(self.target.evaluate(lambda name: ends))
        slack = _UNDO_TOLERANCE_AT_ZERO * np.abs(ends).max()
        return undone is not None and np.allclose(undone, ends, rtol=_UNDO_TOLERANCE, atol=slack)

    def rounded(self, values: Array, column: str) -> Array:
        """A column's values with dates rounded to the second.

        They are left as they are if the column spans under a day, or if its ends show fractions of a second.
        """
        if self.kind_of(column) != "date":
            return values
        low, high = np.round(np.array(self.ranges[column]) * SECONDS_A_DAY, 3)
        if self.transform.exact_times and (high - low < SECONDS_A_DAY or low % 1 or high % 1):
            return values
        return np.asarray(np.round(values * SECONDS_A_DAY) / SECONDS_A_DAY)


class SavedModel(NamedTuple):
    """What --save writes: one fit, or one for each group. They share their terms, levels and readings."""

    fits: dict[str, SavedFit]  # by group, or under "" if there are no groups
    by_columns: tuple[str, ...] = ()
    unfitted: tuple[str, ...] = ()  # the groups that the data had, but that gave no fit to trust

    @property
    def by(self) -> str | None:
        return ", ".join(self.by_columns) or None

    @property
    def first(self) -> SavedFit:
        """Any one of the fits, from which to read what they all share."""
        return next(iter(self.fits.values()))


def model_to_save(dataset: Dataset, heading: Heading, fits: list[Fit]) -> SavedModel | Failure:
    """The fits that can be trusted, or why there is none."""
    if dataset.groups and heading.effects:
        return Failure("absorbed effects are not kept for each group", "save one group, chosen with --where")
    saved, failure = {}, None
    for fit in fits:
        failure = fit.failure or precision_failure(fit.digits)
        if not failure and fit.table is not None:
            saved[fit.group or ""] = _fit_to_save(dataset, heading, fit)
    if not saved:
        no_group = Failure("no group has a fit to trust", "fit one alone, with --where, to see why")
        return failure if failure and not dataset.groups else no_group
    unfitted = tuple(fit.group for fit in fits if fit.group and fit.group not in saved)
    return SavedModel(saved, tuple(dataset.roles["by"].categories) if dataset.groups else (), unfitted)


def _fit_to_save(dataset: Dataset, heading: Heading, fit: Fit) -> SavedFit:
    assert fit.table is not None and fit.point is not None
    has_errors = fit.uncertainty is not None and np.isfinite(fit.uncertainty.cov_factor).all()
    return SavedFit(
        family=heading.family,
        loss=fit.loss or heading.loss,
        penalty=heading.penalty,
        curve=fit.curve,
        rows=fit.rows,
        roles=dataset.roles.without("by", "cluster", "where", "frequency", "time"),
        classes=dataset.classes,
        transform=dataset.transform(dataset.encodings[0], fit.code),
        estimates=fit.table[:, 0],
        point=fit.point,
        uncertainty=fit.uncertainty if has_errors and not fit.effects else None,
        ranges=dataset.group_ranges(fit.code),
        readings=dataset.readings,
        absent_levels=fit.absent_levels,
        effects=fit.effects,
    )
