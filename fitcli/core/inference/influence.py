"""How much each row moves a fit: its leverage, and Cook's distance."""

from typing import NamedTuple

import numpy as np

from fitcli.arrays import Array
from fitcli.core.families.family import Family
from fitcli.core.inference.covariance import Minimum
from fitcli.core.numerics.matrix import Batch

_FULL_LEVERAGE = 1 - 1e-10  # within rounding of 1


class RowDiagnostics(NamedTuple):
    scores: Array
    whitened: Array  # each row's Jacobian times the root of the inverse Hessian
    slopes: Array  # of its weighted loss
    squared_length: Array  # of `whitened`
    leverage: Array

    @classmethod
    def of(cls, batch: Batch, minimum: Minimum) -> "RowDiagnostics":
        """`minimum.root` must be that of the inverse Hessian."""
        z = minimum.predictor.scores(batch.x, minimum.point)
        whitened = minimum.predictor.jacobian(batch.x, minimum.point).times(minimum.root.T)
        squared_length = np.einsum("ij,ij->j", whitened, whitened)
        leverage = minimum.loss.curvatures(z, batch) * squared_length
        return cls(z, whitened, minimum.loss.slopes(z, batch), squared_length, leverage)

    @property
    def one_minus_leverage(self) -> Array:
        """NaN for a row that alone decides some parameter."""
        return np.where(self.leverage < _FULL_LEVERAGE, 1 - self.leverage, np.nan)


class Influence(NamedTuple):
    places: Array
    residuals: Array
    leverages: Array
    distances: Array  # Cook's

    def top(self, count: int) -> "Influence":
        ranking = np.where(np.isnan(self.distances), np.inf, self.distances)
        threshold = np.partition(ranking, -count)[-count] if len(ranking) > count else -np.inf
        near = np.flatnonzero(ranking >= threshold)
        order = near[np.argsort(-ranking[near], kind="stable")[:count]]
        return Influence(*(field[order] for field in self))

    @classmethod
    def joined(cls, parts: list["Influence"]) -> "Influence":
        return cls(*map(np.concatenate, zip(*parts, strict=True)))


def most_influential(minimum: Minimum, family: Family, *, variance: float, count: int) -> Influence:
    """The rows whose removal would move the fit most. One that decides a parameter alone comes first."""

    def of_slab(slab: Batch) -> Influence:
        assert slab.places is not None
        found = RowDiagnostics.of(slab, minimum)
        distances = (found.slopes / found.one_minus_leverage) ** 2 * found.squared_length / (minimum.rank * variance)
        return Influence(slab.places, family.residuals(found.scores, slab.y), found.leverage, distances).top(count)

    def of_batch(batch: Batch) -> Influence:
        return Influence.joined([of_slab(slab) for slab in batch.slabs(len(minimum.point))]).top(count)

    return Influence.joined(list(minimum.rows.each(of_batch))).top(count)
