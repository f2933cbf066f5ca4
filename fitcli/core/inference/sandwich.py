"""Sandwich covariances H⁻¹ (Σ g gᵀ) H⁻¹, which take the noise from the gradients g of the rows; and influence."""

import math
from abc import abstractmethod
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from fitcli.arrays import Array
from fitcli.core.families.family import Family, Fitted
from fitcli.core.inference.covariance import Covariance, Uncertainty
from fitcli.core.inference.gradients import (
    ClusterProducts,
    Gradients,
    SparseGradients,
    by_cluster,
    by_window,
    cheapest_gradients,
    one_minus,
)
from fitcli.core.numerics.matrix import Batch

_CANCELLED = 1e-16  # a sum of gradients whose square is this share of their own squares is only rounding
_WELL_CONDITIONED = 1e-7  # the least eigenvalue over the largest, for all of them to have 9 digits
_NO_EIGENVALUE = 1e-13  # as a share of the largest
_NEGATIVE_EIGENVALUE = -1e-9  # beyond rounding, in a matrix whose entries are at most 1


class _Meat(NamedTuple):
    products: Array | None  # Σ g gᵀ with its small-sample correction; None where it is undefined
    uncertainty: Uncertainty  # with any degrees of freedom and notice of its own
    is_indefinite: bool = False


class Sandwich(Covariance):
    """A covariance H⁻¹ M H⁻¹. Each subclass gives its own meat M, and `usual` is the model's own covariance."""

    is_model_based = False

    def __init__(self, usual: Covariance) -> None:
        self._usual = usual

    def hessian_factor(self, fitted: Fitted) -> Array:
        return self._usual.hessian_factor(fitted)

    def at(self, fitted: Fitted) -> Uncertainty:
        usual = self._usual.at(fitted)._replace(errors=None)
        if usual.notice or not fitted.cov_factor.size:  # the Hessian can't be trusted, or nothing was estimated
            return usual
        gradients = self._gradients(fitted._replace(cov_factor=self.hessian_factor(fitted)))
        meat = self._meat(gradients, usual)
        if meat.products is None or fitted.residual_df <= 0:
            return meat.uncertainty._replace(cov_factor=np.full(fitted.cov_factor.shape, np.nan))
        if meat.is_indefinite:
            covariance = gradients.bread @ meat.products @ gradients.bread.T
            return meat.uncertainty._replace(cov_factor=_without_negative_variances(covariance, fitted))
        if not isinstance(gradients, SparseGradients):
            values, vectors = np.linalg.eigh(meat.products)
            if not values[0] > _WELL_CONDITIONED * values[-1]:
                # Small errors drown in the rounding of large ones, unless each is summed along an axis of its own.
                gradients = Gradients(fitted._replace(cov_factor=gradients.bread @ vectors))
                meat = self._meat(gradients, usual)
        assert meat.products is not None
        return meat.uncertainty._replace(cov_factor=gradients.bread @ _factor(meat.products))

    def _gradients(self, fitted: Fitted) -> Gradients:
        return cheapest_gradients(fitted)

    @abstractmethod
    def _meat(self, gradients: Gradients, usual: Uncertainty) -> _Meat: ...


def _correction_df(fitted: Fitted) -> float:
    """The m − p of the small-sample corrections. Effects that are nested in clusters don't count in p."""
    return float(fitted.residual_df + fitted.nested_effects) or math.nan


def _factor(products: Array) -> Array:
    """F with F Fᵀ the products, which may be singular."""
    sizes = np.sqrt(np.maximum(np.diagonal(products), 0))
    units = np.where(sizes > 0, sizes, np.inf)
    correlations = products / units / units[:, None]
    with suppress(np.linalg.LinAlgError):  # Cholesky's is much the quicker, where it is safe
        lower = np.linalg.cholesky(correlations)
        if np.diagonal(lower).min() ** 2 > _WELL_CONDITIONED:
            return np.asarray(sizes[:, None] * lower)
    varying = np.flatnonzero(sizes)
    values, vectors = np.linalg.eigh(correlations[np.ix_(varying, varying)])
    factor = np.zeros(products.shape)
    factor[varying, : len(varying)] = vectors * np.sqrt(values * (values > _NO_EIGENVALUE * values.max(initial=0)))
    return np.asarray(sizes[:, None] * factor)


def _without_negative_variances(covariance: Array, fitted: Fitted) -> Array:
    """A factor of the covariance after the negative eigenvalues of θ's covariance are set to 0, as in fixest."""
    assert fitted.basis is not None
    to_raw, to_working = fitted.basis.to_raw, fitted.basis.to_working
    values, vectors = np.linalg.eigh(to_raw.of_columns(to_raw(covariance)))
    return to_working.of_columns(vectors * np.sqrt(np.maximum(values, 0)))


class HC1(Sandwich):
    """White's, times m/(m − p), as R's `sandwich::vcovHC(type = "HC1")` and Stata's robust."""

    title = "HC1 se"

    def _meat(self, gradients: Gradients, usual: Uncertainty) -> _Meat:
        def products(slab: Batch) -> tuple[Array]:
            return (gradients.products(slab, gradients.slopes(slab) / np.sqrt(slab.frequency)),)

        fitted = gradients.fitted
        (total,) = fitted.rows.sums(lambda batch: batch.sums(products, gradients.numbers_a_row))
        return _Meat(total * (fitted.counts.rows / _correction_df(fitted)), usual)


class HC3(Sandwich):
    """Each row's gradient is divided by 1 − its leverage, as in R's `sandwich::vcovHC`."""

    title = "robust se"

    def _meat(self, gradients: Gradients, usual: Uncertainty) -> _Meat:
        def products(slab: Batch) -> tuple[Array]:
            slopes = gradients.slopes(slab) / np.sqrt(slab.frequency) / one_minus(gradients.leverages(slab))
            return (gradients.products(slab, slopes),)

        (total,) = gradients.fitted.rows.sums(lambda batch: batch.sums(products, gradients.numbers_a_row))
        if np.isfinite(total).all():
            return _Meat(total, usual)
        notice = "robust (HC3) errors are undefined, since one row alone decides some parameter; use --se hc1"
        return _Meat(None, usual._replace(notice=notice))


class NeweyWest(Sandwich):
    """For a series, as R's `sandwich::NeweyWest(prewhite = FALSE, adjust = TRUE)`."""

    title = "HAC se"
    assumes_independent_rows = False

    def __init__(self, usual: Covariance, lags: int | None, budget: int) -> None:
        super().__init__(usual)
        self._lags, self._budget = lags, budget

    def _gradients(self, fitted: Fitted) -> Gradients:
        return Gradients(fitted)

    def _meat(self, gradients: Gradients, usual: Uncertainty) -> _Meat:
        rows = int(gradients.fitted.counts.rows)
        lags = math.floor(4 * (rows / 100) ** (2 / 9)) if self._lags is None else self._lags
        if lags >= rows:
            return _Meat(None, usual._replace(notice=f"HAC errors are undefined, as {lags:,} lags need more rows"))
        total = by_window(gradients, lags, self._budget)
        return _Meat(total * (rows / _correction_df(gradients.fitted)), usual._replace(lags=lags))


class Clustered(Sandwich):
    """Gradients are summed within each cluster, as in R's `sandwich::vcovCL(type = "HC1")`.

    With two columns the meat is that of each, less that of the cells in which they cross. The smaller number of
    clusters then sets the correction and the degrees of freedom, as in fixest.
    """

    title = "cluster se"
    assumes_independent_rows = False
    FEW_CLUSTERS = 10  # with fewer, the errors are known to be too small

    def __init__(self, usual: Covariance, budget: int) -> None:
        super().__init__(usual)
        self._budget = budget

    def _products_by_column(self, gradients: Gradients) -> tuple[list[ClusterProducts], Array | float]:
        """The products clustered by each column and, if there are two columns, by the cells in which they cross."""
        shape = gradients.fitted.cluster_levels

        def by_columns(*columns: int) -> ClusterProducts:
            sizes = [shape[column] for column in columns]

            def label_of(batch: Batch) -> Array:
                codes = [batch.roles["cluster"][column] for column in columns]
                return np.asarray(codes[0] if len(codes) == 1 else np.ravel_multi_index(codes, sizes))

            return by_cluster(gradients, label_of, math.prod(sizes), self._budget)

        return list(map(by_columns, range(len(shape)))), by_columns(0, 1).products if len(shape) == 2 else 0.0

    def _meat(self, gradients: Gradients, usual: Uncertainty) -> _Meat:
        ways, by_cells = self._products_by_column(gradients)
        clusters = min(way.clusters for way in ways)
        usual = usual._replace(
            degrees_of_freedom=np.array(clusters - 1.0),
            rank_limit=clusters - 1 if len(ways) == 1 else None,
            clusters=tuple(way.clusters for way in ways),
        )
        if clusters < 2:
            return _Meat(None, usual._replace(notice="clustered errors are undefined, as there is only one cluster"))
        if clusters < self.FEW_CLUSTERS:
            usual = usual._replace(notice=f"with only {clusters} clusters, clustered errors tend to be too small")
        by_clusters = np.sum([way.products for way in ways], axis=0)
        squares, row_squares = np.diagonal(by_clusters), ways[0].row_squares
        if squares.sum() < _CANCELLED * row_squares.sum():
            notice = "clustered errors are undefined, as the terms fit each cluster's mean"
            return _Meat(None, usual._replace(notice=notice))
        is_left = ~(squares < _CANCELLED * row_squares)
        if (left := int(np.count_nonzero(is_left))) < min(clusters - 1, gradients.axes):
            notice = "some terms fit single clusters' means, so the errors of those terms are far too small"
            usual = usual._replace(rank_limit=left, notice=notice)
        products = (by_clusters - by_cells) * (np.outer(is_left, is_left) if len(ways) == 1 else 1)
        is_indefinite = len(ways) == 2 and _is_indefinite(products, np.sqrt(squares + row_squares))
        if is_indefinite:
            notice = (
                "the two-way covariance had negative eigenvalues, now set to 0, so some errors may be far too small"
            )
            usual = usual._replace(notice="; ".join(filter(None, [usual.notice, notice])))
        fitted = gradients.fitted
        correction = clusters / (clusters - 1) * (fitted.counts.rows - 1) / _correction_df(fitted)
        return _Meat(products * correction, usual, is_indefinite)


def _is_indefinite(products: Array, sizes: Array) -> bool:
    units = np.where(sizes > 0, sizes, 1)
    return bool(np.linalg.eigvalsh(products / units / units[:, None])[0] < _NEGATIVE_EIGENVALUE)


class Influence(NamedTuple):
    """How much each of some rows sways a fit."""

    places: Array
    residuals: Array
    leverages: Array
    distances: Array  # Cook's

    def top(self, count: int) -> "Influence":
        """The `count` rows of greatest Cook's distance, where NaN counts as the greatest."""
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
    gradients = cheapest_gradients(fitted)

    def of_slab(slab: Batch) -> Influence:
        assert slab.places is not None
        leverages = gradients.leverages(slab)
        pulls = gradients.slopes(slab) / slab.frequency / one_minus(leverages)
        distances = pulls**2 * gradients.squared_lengths(slab) / (fitted.rank * variance)
        residuals = family.residuals(fitted.linear_predictor(slab), slab.y)
        return Influence(slab.places, residuals, leverages, distances).top(count)

    def of_batch(batch: Batch) -> Influence:
        return Influence.joined([of_slab(slab) for slab in batch.slabs(gradients.numbers_a_row)]).top(count)

    return Influence.joined(list(fitted.rows.each(of_batch))).top(count)
