"""Some rows as a model sees them: their design matrix, or just its cross-products."""

from typing import NamedTuple

import numpy as np

from fitcli.arrays import Array
from fitcli.core.families.family import Classes
from fitcli.core.inference.measures import Counts
from fitcli.core.numerics.basis import Basis
from fitcli.core.numerics.double_double import DoubleDouble
from fitcli.core.numerics.gram import Gram
from fitcli.core.numerics.least_squares_fit import LeastSquares
from fitcli.core.numerics.matrix import Batch, Rows
from fitcli.dataset.dataset import Dataset
from fitcli.formula.encoding import Encoding
from fitcli.formula.terms import Formula


class Design(NamedTuple):
    """All the rows of a dataset, a group, or a training set."""

    dataset: Dataset
    encoding: Encoding
    basis: Basis
    counts: Counts
    gram: Gram | None
    rows: Rows | None
    least_squares: LeastSquares | None = None  # where it has been found already, along with that of other groups
    group: int = 0
    stand_ins: Array | None = None  # marks the terms of levels that are the baseline here, as the usual one is absent

    @classmethod
    def of(cls, dataset: Dataset, model: int = 0) -> "Design":
        """All the rows of a dataset that has no groups, for one of the plan's models."""
        encoding = dataset.encodings[model]
        gram = dataset.gram(encoding)
        return cls(
            dataset=dataset,
            encoding=encoding,
            basis=encoding.basis(dataset.origins).of_groups(0),
            counts=Counts(*(np.asarray(field.sum()) for field in dataset.counts)),
            gram=gram and gram.total(),
            rows=dataset.rows(encoding),
        )

    @property
    def formula(self) -> Formula:
        return self.encoding.formula

    @property
    def classes(self) -> Classes:
        return self.dataset.classes

    def of_batch(self, batch: Batch) -> "Design":
        """The design of the same terms on just the rows of one batch."""
        weights, gram = batch.weighted(np.ones(len(batch.y))), None
        if self.gram is not None:
            columns = np.vstack([np.ones(len(batch.y)), batch.x.full(), batch.y - self.gram.y_origin])
            gram = Gram(DoubleDouble(batch.sqrt_weighted(columns)).gram(), self.gram.y_origin, page_error=0.0)
        counts = Counts(np.array(float(len(batch.y))), weights.sum(), np.log(weights).sum())
        return self._replace(counts=counts, gram=gram, rows=Rows.of(batch), least_squares=None)
