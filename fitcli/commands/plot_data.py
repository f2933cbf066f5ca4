"""What a picture of the data needs: a sample of the rows, and a way to evaluate any point on them."""

from typing import Literal, NamedTuple

import numpy as np

from fitcli.arrays import Array
from fitcli.core.families.family import Classes, Family, Loss
from fitcli.core.numerics.matrix import Batch, Matrix
from fitcli.core.predictors import Predictor
from fitcli.dataset.dataset import Dataset
from fitcli.fitting.models.base import Model
from fitcli.fitting.summary import Fit
from fitcli.formula.encoding import Transform
from fitcli.formula.terms import Roles, Term, Variable

Kind = Literal["number", "date", "duration"]


class Dimension(NamedTuple):
    name: str
    kind: Kind
    values: Array  # in the sample


class Category(NamedTuple):
    name: str
    levels: list[str]
    codes: Array  # in the sample


class PlotData(NamedTuple):
    dimensions: list[Dimension]  # the numeric columns that the model uses
    categories: list[Category]
    target: str
    target_kind: Kind
    classes: Classes
    sample: Batch
    rows: int  # that the sample was drawn from, which under --frequency may each stand for several
    family: Family
    loss: Loss
    predictor: Predictor
    is_curve: bool
    transform: Transform
    roles: Roles
    constants: frozenset[str] = frozenset()  # the dimensions that have one value in each group

    @classmethod
    def of(cls, model: Model) -> "PlotData":
        dataset, encoding = model.design.dataset, model.design.encoding
        values, batch = dataset.sample(encoding)
        transform, target = dataset.transform(encoding, 0), dataset.roles.target
        dimensions = [
            Dimension(name, _kind(dataset, name), values[dataset.recipe.row_of(Variable(name))])
            for name in transform.numbers
        ]
        data = cls(
            dimensions=dimensions,
            constants=_constant_columns(dimensions),
            categories=[_category(dataset, transform, name) for name in transform.labels],
            target=target.label(),
            target_kind=_kind(dataset, target.label()),
            classes=dataset.classes,
            sample=batch,
            rows=min(int(model.counts.rows), model.design.dataset.tally.rows),
            family=model.family,
            loss=model.spec.loss if dataset.groups else model.loss,
            predictor=model.predictor,
            is_curve=model.curve is not None,
            transform=transform,
            roles=dataset.roles,
        )
        return data._within(model) if encoding.formula.effects else data._weighted_at(model.near)

    def _weighted_at(self, point: Array | None) -> "PlotData":
        """Gives the sample its weights at a point, if weights come from the fitted value."""
        if point is None or not (rule := self.transform.formula.fitted_weights):
            return self
        from fitcli.fitting.reweighting import reweighted

        return self._replace(sample=reweighted(self.sample, rule, self.linear_predictor(point)))

    def _within(self, model: Model) -> "PlotData":
        """Takes absorbed effects out of both axes. That leaves an x to draw along only if it is the one term."""
        sample, transform, dimensions = model.as_fitted(self.sample), self.transform, []
        if len(transform.encoding.names) == 1 and "offset" not in self.roles:
            x = Variable(f"{transform.encoding.names[0]}, less effects")
            dimensions = [Dimension(x.name, "number", sample.x.dense[0])]
            transform = Transform(transform.formula._replace(terms=(Term.plain(x),)), levels={}, origins={x: 0.0})
        target = Variable(f"{self.target}, less effects")
        return self._replace(
            dimensions=dimensions,
            categories=[],
            target=target.name,
            target_kind="number",
            sample=sample,
            transform=transform,
            roles=Roles(self.roles.without("offset"), target=Term.plain(target)),
        )

    @classmethod
    def of_groups(cls, model: Model, fits: list[Fit]) -> tuple["PlotData", ...]:
        """Gives each group its part of the sample. A column that is constant in each, as a dose is, is no axis."""
        dataset, whole, parts = model.design.dataset, cls.of(model), []
        groups = dataset.sample_groups()
        for fit in fits:
            data = whole.take(np.flatnonzero(groups == fit.code))
            transform = dataset.transform(model.design.encoding, fit.code)
            data = data._replace(
                rows=min(fit.rows, model.design.dataset.rows_read[fit.code]),
                loss=fit.loss or whole.loss,
                transform=transform,
            )
            if fit.curve:
                from fitcli.fitting.curves.losses import curve_predictor

                data = data._replace(predictor=curve_predictor(fit.curve, data.family))
            parts.append(data._weighted_at(fit.point))
        constants = frozenset.intersection(*(_constant_columns(data.dimensions) for data in parts))
        return tuple(data._replace(constants=constants) for data in parts)

    def take(self, rows: Array) -> "PlotData":
        return self._replace(
            dimensions=[each._replace(values=each.values[rows]) for each in self.dimensions],
            categories=[each._replace(codes=each.codes[rows]) for each in self.categories],
            sample=self.sample.take(rows),
        )

    @property
    def is_of_rates(self) -> bool:
        """Counts with an offset are comparable only once they are divided by their exposure."""
        return self.family.target_kind == "count" and "offset" in self.roles

    @property
    def features(self) -> list[Dimension]:
        """The dimensions along which a picture of the model varies. A rate does not vary with its exposure."""
        varying = [each for each in self.dimensions if each.name not in self.constants] or self.dimensions
        if not self.is_of_rates:
            return varying
        used = {name for term in self.transform.formula.terms for name in term.columns}
        return [each for each in varying if each.name in used]

    def linear_predictor(self, point: Array) -> Array:
        return self.predictor.evaluate(self.sample.x, point)

    def fitted(self, point: Array) -> Array:
        return self.family.mean(self.linear_predictor(point))

    def variance_inflation(self, point: Array) -> Array | float:
        """The factor by which --sigma-x multiplies the variance of each row's residual, which is 1 without it."""
        if not (x := self.transform.formula.uncertain_x):
            return 1.0
        from fitcli.fitting.curves.curve import Curve
        from fitcli.fitting.models.errors_in_x import variance_inflation

        assert isinstance(self.predictor, Curve)
        return variance_inflation(self.predictor, x, self.sample, point)

    def matrix_at(self, *coordinates: Array) -> Matrix:
        """The model's matrix at some values of the features, with all else as in the first row of the sample."""
        given = {each.name: values for each, values in zip(self.features, coordinates, strict=True)}
        numbers = [given.get(each.name, np.full(len(coordinates[0]), each.values[0])) for each in self.dimensions]
        return self.transform.matrix_at(np.array(numbers), [each.codes[0] for each in self.categories])


def _constant_columns(dimensions: list[Dimension]) -> frozenset[str]:
    return frozenset(each.name for each in dimensions if (each.values == each.values[:1]).all())


def _kind(dataset: Dataset, column: str) -> Kind:
    kind = dataset.readings[column].kind if column in dataset.readings else None
    return "date" if kind == "date" else "duration" if kind == "duration" else "number"


def _category(dataset: Dataset, transform: Transform, name: str) -> Category:
    """The dataset numbers levels as it meets them, and a transform in their sorted order."""
    levels = list(transform.levels[name].names)
    place = {level: code for code, level in enumerate(levels)}
    recoded = np.array([place.get(level, 0) for level in dataset.levels[name].names])
    return Category(name, levels, recoded[dataset.sample_codes()[dataset.recipe.categories.index(name)]])
