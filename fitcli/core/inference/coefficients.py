"""Standard errors, intervals and measures of fit. Any leading axes are groups."""

from typing import NamedTuple

import numpy as np

from fitcli.arrays import Array, over_rows
from fitcli.core.families.losses import Loss
from fitcli.core.inference.distributions import critical_value, f_tail, two_sided_p
from fitcli.core.numerics.double_double import DoubleDouble
from fitcli.core.numerics.matrix import Batch, Rows

COEFFICIENT_FIELDS = ("estimate", "std_error", "statistic", "p_value", "ci_low", "ci_high")


def row_norms(matrix: Array) -> Array:
    largest = np.abs(matrix).max(axis=-1, keepdims=True, initial=0)
    return np.asarray(largest[..., 0] * np.linalg.norm(matrix / np.where(largest > 0, largest, 1), axis=-1))


def coefficient_table(theta: Array, errors: Array, freedom: Array | float, level: float) -> Array:
    """(..., terms, COEFFICIENT_FIELDS). NaN in, NaN out."""
    freedom = np.asarray(freedom, float)[..., None]
    statistic = theta / errors
    reach = critical_value(level, freedom) * errors
    return np.stack([theta, errors, statistic, two_sided_p(statistic, freedom), theta - reach, theta + reach], -1)


class Counts(NamedTuple):
    rows: Array
    weight: Array  # Σ w
    log_weight: Array  # Σ log w


def linear_metrics(
    squares: DoubleDouble,
    null_squares: DoubleDouble,
    counts: Counts,
    rank: Array,
    has_intercept: bool,
    known_errors: bool,
) -> dict[str, Array]:
    """As R's `summary.lm` and `AIC`. An infinite `rank` says that it is not known, as under a penalty."""
    rows, left = counts.rows, squares.hi
    freedom = np.where(rows > rank, rows - rank, np.nan)
    terms = np.where(rank > has_intercept, rank - has_intercept, np.nan)
    total = np.where(null_squares.hi > 0, null_squares.hi, np.nan)
    explained = np.where(rank == has_intercept, 0, (null_squares - squares).hi)
    f_statistic = explained / terms / (left / freedom)
    log_likelihood = (counts.log_weight - rows * (np.log(2 * np.pi * left / rows) + 1)) / 2
    metrics = {
        "mse": left / counts.weight,
        "rmse": np.sqrt(left / counts.weight),
        "r_squared": explained / total,
        "adj_r_squared": 1 - left / freedom / (total / (rows - has_intercept)),
        "residual_sd": np.sqrt(left / freedom),
        "f_statistic": f_statistic,
        "f_p_value": f_tail(f_statistic, terms, freedom),
        "aic": np.where(rows > rank, 2 * (rank + 1) - 2 * log_likelihood, np.nan),
    }
    return metrics | ({"chi_squared": left, "reduced_chi_squared": left / freedom} if known_errors else {})


class RowDiagnostics(NamedTuple):
    whitened: Array  # each row times the root of the inverse Hessian
    slope: Array  # of its weighted loss
    curvature: Array
    leverage: Array

    @classmethod
    def of(cls, batch: Batch, loss: Loss, point: Array, root: Array) -> "RowDiagnostics":
        z, whitened = batch.x.times(point), batch.x.times(root.T)
        slope, curvature = batch.weighted(loss.slope(z, batch.y)), batch.weighted(loss.curvature(z, batch.y))
        return cls(whitened, slope, curvature, curvature * np.einsum("ij,ij->j", whitened, whitened))

    @property
    def left_out(self) -> Array:
        """1 - leverage; NaN for a row that alone decides some parameter."""
        return np.where(self.leverage < 1 - 1e-10, 1 - self.leverage, np.nan)


def robust_root(rows: Rows, loss: Loss, point: Array, root: Array) -> Array:
    """A root of the HC3 covariance H⁻¹ (Σ s² x xᵀ / (1 - h)²) H⁻¹, where `root` is one of H⁻¹."""

    def meat(slab: Batch) -> tuple[Array]:
        found = RowDiagnostics.of(slab, loss, point, root)
        scores = found.whitened * (found.slope / found.left_out)
        return (over_rows(scores, scores.T),)

    (total,) = rows.sums(lambda batch: batch.sums(meat, len(point)))
    if not np.isfinite(total).all():
        return np.full(root.shape, np.nan)
    values, vectors = np.linalg.eigh(total)
    return np.asarray(root @ (vectors * np.sqrt(np.maximum(values, 0))))


class Influence(NamedTuple):
    places: Array
    residuals: Array
    leverages: Array
    distances: Array  # Cook's

    def top(self, count: int) -> "Influence":
        ranking = np.where(np.isnan(self.distances), np.inf, self.distances)
        near = np.flatnonzero(ranking >= np.partition(ranking, -count)[-count]) if len(ranking) > count else None
        near = np.arange(len(ranking)) if near is None else near
        order = near[np.argsort(-ranking[near], kind="stable")[:count]]
        return Influence(*(field[order] for field in self))

    @classmethod
    def joined(cls, parts: list["Influence"]) -> "Influence":
        return cls(*map(np.concatenate, zip(*parts, strict=True)))


def most_influential(rows: Rows, loss: Loss, point: Array, root: Array, dispersion: float, count: int) -> Influence:
    """The rows whose removal would move the fit most. One that decides a parameter alone comes first."""

    def of_slab(batch: Batch) -> Influence:
        assert batch.places is not None
        found = RowDiagnostics.of(batch, loss, point, root)
        reach = np.einsum("ij,ij->j", found.whitened, found.whitened)
        distances = (found.slope / found.left_out) ** 2 * reach / (root.shape[1] * dispersion)
        residuals = batch.y - loss.hypothesis(batch.x.times(point))
        return Influence(batch.places, residuals, found.leverage, distances).top(count)

    def of_batch(batch: Batch) -> Influence:
        return Influence.joined([of_slab(slab) for slab in batch.slabs(len(point))]).top(count)

    return Influence.joined(list(rows.each(of_batch))).top(count)
