"""A fitted model on its own: all that is needed to apply it to new rows."""

from typing import NamedTuple

import numpy as np

from fitcli.arrays import Array
from fitcli.core.families.family import Classes, Family, Loss
from fitcli.core.inference.covariance import Uncertainty
from fitcli.core.penalty import Penalty
from fitcli.core.predictors import Predictor
from fitcli.data.cells.dates import SECONDS_A_DAY, value_text
from fitcli.data.cells.readings import Reading
from fitcli.dataset.plan import Learned
from fitcli.fitting.problems.problem import Problem
from fitcli.fitting.report import Fit
from fitcli.fitting.setup import Design
from fitcli.fitting.solution import Solution
from fitcli.formula.expression import Expression
from fitcli.formula.roles import Roles
from fitcli.formula.terms import Term
from fitcli.formula.transform import Transform

# A transformation that is undone rightly comes back to within rounding; a wrong branch misses by far more.
_UNDO_TOLERANCE = 1e-6
_UNDO_TOLERANCE_AT_ZERO = 1e-9  # as a share of the column's size
_ROUNDING = 1e-12  # of a sum of weights


class Model(NamedTuple):
    family: Family
    loss: Loss  # complete, with the δ that the fit found
    penalty: Penalty
    curve: Expression | None
    rows: int
    roles: Roles
    classes: Classes
    transform: Transform
    estimates: Array  # θ; NaN for a redundant term
    point: Array  # the same in working coordinates, from which predictions come
    uncertainty: Uncertainty | None
    ranges: dict[str, tuple[float, float]]
    readings: dict[str, Reading]  # how each column was read in training, which is how new data must be read
    absent_levels: dict[str, list[str]]  # of each category, those that other groups had but this model's rows lacked

    @classmethod
    def of(cls, problem: Problem, solution: Solution, fit: Fit) -> "Model":
        assert fit.table is not None
        dataset, group, uncertainty = problem.design.dataset, problem.design.group, fit.uncertainty
        return cls(
            family=problem.family,
            loss=problem.loss,
            penalty=problem.penalty,
            curve=problem.expression,
            rows=fit.rows,
            roles=dataset.roles._replace(by=None, cluster=None, where=None),
            classes=dataset.classes,
            transform=dataset.transform(problem.design.encoding, group),
            estimates=fit.table[:, 0],
            point=solution.point.hi,
            uncertainty=uncertainty if uncertainty and np.isfinite(uncertainty.cov_factor).all() else None,
            ranges=dataset.group_ranges(group),
            readings=dataset.readings,
            absent_levels=_absent_levels(problem.design) if np.isnan(fit.table[:, 0]).any() else {},
        )

    @property
    def predictor(self) -> Predictor:
        if self.curve is None:
            return self.family.predictor(self.classes)
        from fitcli.fitting.curves.curve import Curve

        return Curve(self.curve)

    @property
    def names(self) -> list[str]:
        """Of the parameters."""
        if self.curve is not None:
            return list(self.curve.parameters)
        return self.family.parameter_names(self.transform.encoding.names, self.classes)

    @property
    def learned(self) -> Learned:
        levels = {name: levels.names for name, levels in self.transform.levels.items()}
        return Learned(levels, self.transform.origins, self.classes)

    @property
    def target(self) -> Term:
        assert self.roles.target is not None
        return self.roles.target

    @property
    def features(self) -> list[str]:
        """The numeric columns that the estimates depend on; an offset's or a calendar's range is no limit."""
        factors = (factor for term in self.transform.formula.terms for factor in term.numeric)
        return list(dict.fromkeys(name for factor in factors for name in factor.variable.columns))

    def kind_of(self, column: str) -> str:
        return self.readings[column].kind if column in self.readings else "number"

    def range_text(self, column: str) -> str:
        return " to ".join(value_text(end, self.kind_of(column)) for end in self.ranges[column])

    @property
    def gives_own_units(self) -> bool:
        """Whether the target's transformation can be undone over its training range; y² can't be where y < 0."""
        if not self.family.is_in_units_of_y or len(self.target.columns) > 1:
            return False
        if self.target.is_column:
            return True
        ends = np.array(self.ranges[self.target.columns[0]])
        undone = self.target.undo(self.target.evaluate(lambda name: ends))
        slack = _UNDO_TOLERANCE_AT_ZERO * np.abs(ends).max()
        return undone is not None and np.allclose(undone, ends, rtol=_UNDO_TOLERANCE, atol=slack)

    def rounded(self, values: Array, column: str) -> Array:
        """Dates to the second, unless the column's span is under a day or its ends show fractions of a second."""
        if self.kind_of(column) != "date":
            return values
        low, high = np.round(np.array(self.ranges[column]) * SECONDS_A_DAY, 3)
        if self.transform.exact_times and (high - low < SECONDS_A_DAY or low % 1 or high % 1):
            return values
        return np.asarray(np.round(values * SECONDS_A_DAY) / SECONDS_A_DAY)


def _absent_levels(design: Design) -> dict[str, list[str]]:
    """A level's weight is the sum of squares of its column, and the baseline has what is left."""
    if design.gram is None:
        return {}
    encoding, total, absent = design.encoding, float(design.gram.weight), {}
    for term, columns in zip(encoding.formula.terms, encoding.columns_of, strict=True):
        if len(term.factors) > 1 or term.label() not in encoding.recipe.labels or term.numeric:
            continue
        weights = design.gram.norms[columns] ** 2
        weight_of_code = dict(zip((encoding.features[at].levels[0][1] for at in columns), weights, strict=True))
        of_baseline = 0.0 if total - weights.sum() <= _ROUNDING * total else total - weights.sum()
        names = design.dataset.levels[term.label()].names
        if lacking := [name for code, name in enumerate(names) if not weight_of_code.get(code, of_baseline)]:
            absent[term.label()] = lacking
    return absent


class GroupedModel(NamedTuple):
    """A model for each value of a column. They share their terms, levels and readings."""

    by: str
    models: dict[str, Model]  # at least one
    unfitted: tuple[str, ...] = ()  # the groups that the data had, but that gave no fit to trust

    @property
    def first(self) -> Model:
        """For what all the models share."""
        return next(iter(self.models.values()))
