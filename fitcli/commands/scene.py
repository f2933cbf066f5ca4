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
from fitcli.formula.terms import Roles, Variable
from fitcli.formula.transform import Transform

Kind = Literal["number", "date", "duration"]


class Dimension(NamedTuple):
    name: str
    kind: Kind
    values: Array  # in the sample


class Category(NamedTuple):
    name: str
    levels: list[str]
    codes: Array  # in the sample


class Scene(NamedTuple):
    dimensions: list[Dimension]  # the numeric columns that the model uses
    categories: list[Category]
    target: str
    target_kind: Kind
    classes: Classes
    sample: Batch
    rows: int
    family: Family
    loss: Loss
    predictor: Predictor
    is_curve: bool
    transform: Transform
    roles: Roles

    @classmethod
    def of(cls, model: Model, fit: Fit | None = None) -> "Scene":
        """With the `fit` of a group, only that group's part of the sample."""
        dataset, encoding, group = model.design.dataset, model.design.encoding, fit.code if fit else 0
        predictor = model.predictor
        if fit and fit.curve:
            from fitcli.fitting.curves.curve import Curve

            predictor = Curve(fit.curve)
        values, batch = dataset.sample(encoding)
        own = np.flatnonzero(dataset.sample_groups() == group)
        transform, target = dataset.transform(encoding, group), dataset.roles.target
        return cls(
            dimensions=[
                Dimension(name, _kind(dataset, name), values[dataset.recipe.row_of(Variable(name)), own])
                for name in transform.numbers
            ],
            categories=[_category(dataset, transform, name, own) for name in transform.labels],
            target=target.label(),
            target_kind=_kind(dataset, target.label()),
            classes=dataset.classes,
            sample=batch.take(own),
            rows=fit.rows if fit else int(model.counts.rows),
            family=model.family,
            loss=(fit.loss or model.spec.loss) if fit else model.loss,
            predictor=predictor,
            is_curve=model.curve is not None,
            transform=transform,
            roles=dataset.roles,
        )

    def take(self, rows: Array) -> "Scene":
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
        if not self.is_of_rates:
            return self.dimensions
        used = {name for term in self.transform.formula.terms for name in term.columns}
        return [each for each in self.dimensions if each.name in used]

    def linear_predictor(self, point: Array) -> Array:
        return self.predictor.evaluate(self.sample.x, point)

    def fitted(self, point: Array) -> Array:
        return self.family.mean(self.linear_predictor(point))

    def matrix_at(self, *coordinates: Array) -> Matrix:
        """At some values of the features, with all else as in the first row of the sample."""
        given = {each.name: values for each, values in zip(self.features, coordinates, strict=True)}
        numbers = [given.get(each.name, np.full(len(coordinates[0]), each.values[0])) for each in self.dimensions]
        return self.transform.matrix_at(np.array(numbers), [each.codes[0] for each in self.categories])


def _kind(dataset: Dataset, column: str) -> Kind:
    kind = dataset.readings[column].kind if column in dataset.readings else None
    return "date" if kind == "date" else "duration" if kind == "duration" else "number"


def _category(dataset: Dataset, transform: Transform, name: str, rows: Array) -> Category:
    """The dataset numbers levels as it meets them, and a transform in their sorted order."""
    levels = list(transform.levels[name].names)
    place = {level: code for code, level in enumerate(levels)}
    recoded = np.array([place.get(level, 0) for level in dataset.levels[name].names])
    return Category(name, levels, recoded[dataset.sample_codes()[dataset.recipe.categories.index(name), rows]])
