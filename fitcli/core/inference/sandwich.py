"""Sandwich covariances H⁻¹ (Σ g gᵀ) H⁻¹, which take the noise from the gradients g of the rows; and influence."""

from abc import abstractmethod
from typing import NamedTuple

import numpy as np

from fitcli.arrays import Array, over_rows
from fitcli.core.families.family import Family, Fitted
from fitcli.core.inference.covariance import Covariance, Uncertainty
from fitcli.core.numerics.matrix import Batch

_FULL_LEVERAGE = 1 - 1e-10  # within rounding of 1


class RowDiagnostics(NamedTuple):
    scores: Array
    whitened: Array  # each row's Jacobian times the root of the inverse Hessian
    slopes: Array  # of its weighted loss
    squared_length: Array  # of `whitened`
    leverage: Array

    @classmethod
    def of(cls, batch: Batch, fitted: Fitted) -> "RowDiagnostics":
        """`fitted.cov_factor` must be that of the inverse Hessian."""
        z = fitted.linear_predictor(batch)
        whitened = fitted.predictor.jacobian(batch.x, fitted.point).times(fitted.cov_factor.T)
        squared_length = np.einsum("ij,ij->j", whitened, whitened)
        leverage = fitted.loss.weighted_information(z, batch) * squared_length
        return cls(z, whitened, fitted.loss.weighted_gradient(z, batch), squared_length, leverage)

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


def most_influential(fitted: Fitted, family: Family, *, variance: float, count: int) -> Influence:
    """The rows whose removal would move the fit most. One that decides a parameter alone comes first."""

    def of_slab(slab: Batch) -> Influence:
        assert slab.places is not None
        found = RowDiagnostics.of(slab, fitted)
        distances = (found.slopes / found.one_minus_leverage) ** 2 * found.squared_length / (fitted.rank * variance)
        return Influence(slab.places, family.residuals(found.scores, slab.y), found.leverage, distances).top(count)

    def of_batch(batch: Batch) -> Influence:
        return Influence.joined([of_slab(slab) for slab in batch.slabs(len(fitted.point))]).top(count)

    return Influence.joined(list(fitted.rows.each(of_batch))).top(count)


_CANCELLED = 1e-16  # a sum of gradients whose square is this share of their own squares is only rounding
_WELL_CONDITIONED = 1e-7  # the least eigenvalue over the largest, for all of them to have 9 digits


class Sandwich(Covariance):
    is_model_based = False

    def __init__(self, usual: Covariance) -> None:
        self._usual = usual

    def hessian_factor(self, fitted: Fitted) -> Array:
        return self._usual.hessian_factor(fitted)

    def at(self, fitted: Fitted) -> Uncertainty:
        usual = self._usual.at(fitted)._replace(errors=None)
        if usual.notice or not fitted.cov_factor.size:  # the Hessian can't be trusted, or nothing was estimated
            return usual
        bread = self.hessian_factor(fitted)
        meat, uncertainty = self._meat(fitted._replace(cov_factor=bread), usual)
        if meat is None or fitted.residual_df <= 0:
            return uncertainty._replace(cov_factor=np.full(bread.shape, np.nan))
        values, vectors = np.linalg.eigh(meat)
        if values[0] > _WELL_CONDITIONED * values[-1]:
            return uncertainty._replace(cov_factor=bread @ (vectors * np.sqrt(values)))
        # Small errors drown in the rounding of large ones, unless each has an axis of its own to be summed along.
        bread = bread @ vectors
        meat, uncertainty = self._meat(fitted._replace(cov_factor=bread), usual)
        assert meat is not None
        sizes = np.sqrt(np.diagonal(meat))
        units = np.where(sizes > 0, sizes, 1)
        values, vectors = np.linalg.eigh(meat / units / units[:, None])
        return uncertainty._replace(cov_factor=(bread * sizes) @ (vectors * np.sqrt(np.maximum(values, 0))))

    @abstractmethod
    def _meat(self, fitted: Fitted, usual: Uncertainty) -> tuple[Array | None, Uncertainty]:
        """Σ g gᵀ in the coordinates of `fitted.cov_factor`, or None where it is undefined; and what else changes."""


class HC3(Sandwich):
    """Each row's gradient is divided by 1 − its leverage, as in R's `sandwich::vcovHC`."""

    title = "robust se"

    def _meat(self, fitted: Fitted, usual: Uncertainty) -> tuple[Array | None, Uncertainty]:
        def meat(slab: Batch) -> tuple[Array]:
            found = RowDiagnostics.of(slab, fitted)
            gradients = found.whitened * (found.slopes / found.one_minus_leverage)
            return (over_rows(gradients, gradients.T),)

        (total,) = fitted.rows.sums(lambda batch: batch.sums(meat, len(fitted.point)))
        if np.isfinite(total).all():
            return total, usual
        return None, usual._replace(notice="robust errors are undefined, since one row alone decides some parameter")


class Clustered(Sandwich):
    """Gradients are summed within each cluster, as in R's `sandwich::vcovCL(type = "HC1")`."""

    title = "cluster se"
    assumes_independent_rows = False
    FEW_CLUSTERS = 10  # with fewer, the errors are known to be too small

    def _meat(self, fitted: Fitted, usual: Uncertainty) -> tuple[Array | None, Uncertainty]:
        rank = fitted.cov_factor.shape[1]

        def cluster_sums(batch: Batch) -> tuple[Array, Array, Array]:
            """The clusters that a batch has, the gradient of each, and the squares of its rows' gradients."""
            slopes = fitted.loss.weighted_gradient(fitted.linear_predictor(batch), batch)
            whitened = fitted.predictor.jacobian(batch.x, fitted.point).times(fitted.cov_factor.T)
            whitened *= slopes
            gradients = whitened if slopes.ndim == 1 else whitened.sum(axis=1)
            present, positions = np.unique(batch.roles["cluster"][0], return_inverse=True)
            sums = np.array([np.bincount(positions, row, len(present)) for row in gradients])
            return present, sums, np.einsum("ij,ij->i", gradients, gradients)

        sums, is_seen, row_squares = np.zeros((rank, 0)), np.zeros(0, bool), np.zeros(rank)
        for present, gradients, squares in fitted.rows.each(cluster_sums):
            row_squares += squares
            if (lacking := present.max(initial=-1) + 1 - len(is_seen)) > 0:
                lacking = max(lacking, len(is_seen) // 2)
                sums, is_seen = np.pad(sums, [(0, 0), (0, lacking)]), np.pad(is_seen, (0, lacking))
            sums[:, present] += gradients
            is_seen[present] = True
        clusters = int(is_seen.sum())
        usual = usual._replace(degrees_of_freedom=np.array(clusters - 1.0), rank_limit=clusters - 1)
        if clusters < 2:
            return None, usual._replace(notice="clustered errors are undefined, as there is only one cluster")
        if clusters < self.FEW_CLUSTERS:
            usual = usual._replace(notice=f"with only {clusters} clusters, clustered errors tend to be too small")
        if (sums**2).sum() < _CANCELLED * row_squares.sum():
            return None, usual._replace(notice="clustered errors are undefined, as the terms fit each cluster's mean")
        is_cancelled = (sums**2).sum(axis=1) < _CANCELLED * row_squares
        sums[is_cancelled] = 0
        if (left := int(np.count_nonzero(~is_cancelled))) < min(clusters - 1, rank):
            notice = "some terms fit single clusters' means, so the errors of those terms are far too small"
            usual = usual._replace(rank_limit=left, notice=notice)
        correction = clusters / (clusters - 1) * (fitted.counts.rows - 1) / (fitted.residual_df + fitted.nested_effects)
        return sums @ sums.T * correction, usual
