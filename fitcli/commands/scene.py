"""What a picture of the data needs: a sample of the rows, and a way to score any point among them."""

from typing import NamedTuple

import numpy as np

from fitcli.arrays import Array
from fitcli.core.families.losses import Loss
from fitcli.core.numerics.matrix import Batch
from fitcli.dataset.read import Dataset
from fitcli.formula.encoding import Encoding
from fitcli.formula.terms import Variable
from fitcli.formula.transform import Transform


class Dimension(NamedTuple):
    name: str
    is_date: bool
    values: Array  # in the sample
    low: float  # of all the rows
    high: float


class Scene(NamedTuple):
    dimensions: list[Dimension]  # the numeric columns that the features use
    target: str
    classes: tuple[str, str] | None
    sample: Batch
    rows: int
    loss: Loss
    transform: Transform

    @classmethod
    def of(cls, dataset: Dataset, encoding: Encoding, loss: Loss) -> "Scene":
        values, batch = dataset.sample(encoding)
        transform, tally = dataset.transform(encoding), dataset.tally
        rows = {name: dataset.recipe.row_of(Variable(name)) for name in transform.recipe.numbers}
        dimensions = [
            Dimension(name, name in dataset.dates, values[row], tally.low[row], tally.high[row])
            for name, row in rows.items()
        ]
        target = dataset.recipe.roles.target
        return cls(dimensions, target.label() if target else "", dataset.classes, batch, tally.rows, loss, transform)

    def is_plane_of(self, count: int) -> bool:
        """Whether the model is a function of just so many numeric columns."""
        return len(self.dimensions) == count and not self.transform.levels

    def fitted(self, point: Array) -> Array:
        return self.loss.hypothesis(self.sample.x.times(point))

    def scores_at(self, point: Array, *coordinates: Array) -> Array:
        return self.transform.matrix_at(np.array(coordinates)).times(point)
