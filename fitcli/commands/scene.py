"""What a picture of the data needs: a sample of the rows, and a way to score any point among them."""

from typing import NamedTuple

import numpy as np

from fitcli.arrays import Array
from fitcli.core.families.family import Classes, Family
from fitcli.core.families.loss import Loss
from fitcli.core.numerics.matrix import Batch
from fitcli.core.predictors import Predictor
from fitcli.fitting.problems.problem import Problem
from fitcli.formula.terms import Variable
from fitcli.formula.transform import Transform


class Dimension(NamedTuple):
    name: str
    is_date: bool
    values: Array  # in the sample


class Scene(NamedTuple):
    dimensions: list[Dimension]  # the numeric columns that the features use
    target: str
    classes: Classes
    sample: Batch
    rows: int
    family: Family
    loss: Loss
    predictor: Predictor
    transform: Transform

    @classmethod
    def of(cls, problem: Problem) -> "Scene":
        """Of a group, only its own part of the sample."""
        dataset, encoding, group = problem.design.dataset, problem.design.encoding, problem.design.group
        values, batch = dataset.sample(encoding)
        own = np.flatnonzero(dataset.sample_groups() == group)
        transform = dataset.transform(encoding, group)
        dimensions = [
            Dimension(name, name in dataset.dates, values[dataset.recipe.row_of(Variable(name)), own])
            for name in transform.numbers
        ]
        assert dataset.roles.target is not None
        return cls(
            dimensions=dimensions,
            target=dataset.roles.target.label(),
            classes=dataset.classes,
            sample=batch.take(own),
            rows=int(problem.counts.rows),
            family=problem.family,
            loss=problem.loss,
            predictor=problem.predictor,
            transform=transform,
        )

    def is_plane_of(self, count: int) -> bool:
        """Whether the model is a function of just so many numeric columns."""
        return len(self.dimensions) == count and not self.transform.levels

    def scores(self, point: Array) -> Array:
        return self.predictor.scores(self.sample.x, point)

    def fitted(self, point: Array) -> Array:
        return self.family.mean(self.scores(point))

    def scores_at(self, point: Array, *coordinates: Array) -> Array:
        return self.predictor.scores(self.transform.matrix_at(np.array(coordinates)), point)
