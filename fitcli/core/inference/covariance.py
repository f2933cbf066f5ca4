"""The covariance of the estimates, in each of the ways that it can be found."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import ClassVar, NamedTuple

import numpy as np

from fitcli.arrays import Array, over_rows
from fitcli.core.families.family import ErrorMethod, Fitted
from fitcli.core.numerics.matrix import Batch

_FEW_CURVED = 0.5  # as a share of the rows; a δ that comes from the residuals' median always holds more


class Uncertainty(NamedTuple):
    """The estimated covariance of a fit, with its degrees of freedom. Any leading axes are groups."""

    cov_factor: Array  # F with F Fᵀ the covariance, in working coordinates; NaN where that is undefined
    degrees_of_freedom: Array  # infinite for the normal distribution
    variance: Array | None  # of a new row of weight 1, where the fit estimates one
    notice: str | None = None
    rank_limit: int | None = None  # of the covariance, where it may be below the number of estimates
    errors: Array | None = None  # of θ, where they are known more exactly than `cov_factor` gives them
    unit_errors: Array | None = None  # what `errors` would be at a variance of 1
    clusters: tuple[int, ...] = ()  # how many each column of --cluster has
    lags: int | None = None

    def of_group(self, group: int) -> "Uncertainty":
        assert self.variance is not None
        return Uncertainty(self.cov_factor[group], self.degrees_of_freedom[group], self.variance[group])


class Covariance(ABC):
    """One way to estimate the covariance of the estimates."""

    title: ClassVar[str] = "std error"
    needs_rows: ClassVar[bool] = True
    is_model_based: ClassVar[bool] = True  # it trusts the model's own account of the noise
    assumes_independent_rows: ClassVar[bool] = True

    @abstractmethod
    def at(self, fitted: Fitted) -> Uncertainty: ...

    def hessian_factor(self, fitted: Fitted) -> Array:
        """F such that F Fᵀ is the inverse Hessian of m J, the total cost."""
        return fitted.cov_factor


class Classical(Covariance):
    """s² (XᵀWX)⁻¹, with s² from the residuals."""

    needs_rows = False

    def at(self, fitted: Fitted) -> Uncertainty:
        df = fitted.residual_df
        variance = np.where(df > 0, 2 * fitted.total_cost / df, np.nan)
        sd = np.sqrt(variance)[..., None]
        errors = None if fitted.unit_errors is None else fitted.unit_errors * sd
        return Uncertainty(
            fitted.cov_factor * sd[..., None], df, variance, errors=errors, unit_errors=fitted.unit_errors
        )


class KnownVariance(Covariance):
    """The inverse Hessian as it is: for known errors, and for a likelihood with no scale to estimate."""

    needs_rows = False

    def at(self, fitted: Fitted) -> Uncertainty:
        ones = np.ones(fitted.rank.shape)
        return Uncertainty(fitted.cov_factor, np.inf * ones, ones, errors=fitted.unit_errors)


class PearsonDispersion(Covariance):
    """The inverse information times Pearson's χ² for each degree of freedom, as R's `summary.glm`."""

    def at(self, fitted: Fitted) -> Uncertainty:
        def pearson(batch: Batch) -> tuple[Array]:
            return (batch.total(fitted.loss.pearson_squares(fitted.linear_predictor(batch), batch.y)),)

        df = fitted.residual_df
        dispersion = np.where(df > 0, fitted.rows.sums(pearson)[0] / df, np.nan)
        return Uncertainty(fitted.cov_factor * np.sqrt(dispersion), df, dispersion)


def psi_sums(fitted: Fitted) -> tuple[Array, ...]:
    """Σψ², Σψ′ and Σψ′² over the weighted residuals √w r, where ψ is the derivative of a robust loss."""

    def sums(batch: Batch) -> tuple[Array, ...]:
        z, weights = fitted.linear_predictor(batch), batch.weighted(np.ones(len(batch.y)))
        squared_slopes = fitted.loss.weighted_gradient(z, batch) ** 2 / weights
        curvatures = fitted.loss.weighted_hessian(z, batch) / weights
        return squared_slopes.sum(), curvatures.sum(), (curvatures**2).sum()

    return fitted.rows.sums(sums)


def whitened_hessian(fitted: Fitted, curvatures: Callable[[Array, Batch], Array]) -> Array:
    """Fᵀ (Σ c x xᵀ) F, for the fit's covariance factor F and each row's curvature c at its linear predictor.

    Each row is multiplied by F before any sum, so that no digit cancels.
    """

    def sums(slab: Batch) -> tuple[Array]:
        whitened = fitted.predictor.jacobian(slab.x, fitted.point).times(fitted.cov_factor.T)
        return (over_rows(whitened * curvatures(fitted.linear_predictor(slab), slab), whitened.T),)

    return fitted.rows.sums(lambda batch: batch.sums(sums, len(fitted.point)))[0]


class MEstimator(Covariance):
    """Huber's κ² Σψ²/(n − p) / mean(ψ′)² (XᵀWX)⁻¹, as R's `summary.rlm`; ψ is the loss's slope."""

    def at(self, fitted: Fitted) -> Uncertainty:
        squared_slopes, curvature, squared_curvature = psi_sums(fitted)
        rows, df = fitted.counts.rows, fitted.residual_df
        mean = curvature / rows
        # However small δ is, the fit draws one row inside it for each estimate. Those say nothing of the noise.
        if mean < _FEW_CURVED and curvature < 2 * fitted.rank:
            notice = "there are no standard errors, as too few rows lie where the loss is curved; raise --delta"
            return Uncertainty(fitted.cov_factor * np.nan, df, np.array(np.nan), notice)
        kappa = 1 + fitted.rank * (squared_curvature - rows * mean**2) / (rows - 1) / (rows * mean**2)
        sd = np.where(df > 0, np.sqrt(squared_slopes / df) * kappa / mean, np.nan)
        return Uncertainty(fitted.cov_factor * sd, df, sd**2)

    def hessian_factor(self, fitted: Fitted) -> Array:
        """The factor for the loss's own Hessian, since `fitted.cov_factor` is that of least squares."""
        values, vectors = np.linalg.eigh(whitened_hessian(fitted, fitted.loss.weighted_hessian))
        return np.asarray(fitted.cov_factor @ (vectors / np.sqrt(values)))


class Kernel(Covariance):
    """Powell's sandwich for a quantile, as R's `summary.rq(se = "ker")`."""

    def at(self, fitted: Fitted) -> Uncertainty:
        from fitcli.core.inference.kernel import kernel_factor

        assert fitted.loss.quantile is not None
        (weight,) = fitted.rows.sums(lambda batch: (batch.total(np.ones(len(batch.y))),))
        frame = fitted.cov_factor * np.sqrt(weight)
        cov_factor = kernel_factor(fitted.rows, fitted.loss.quantile, fitted.point, frame, int(fitted.counts.rows))
        notice = None
        if fitted.residual_df > 0 and np.isnan(cov_factor).any():
            notice = "there are no standard errors, as too many residuals are equal to estimate their density"
        return Uncertainty(cov_factor, fitted.residual_df, None, notice)


USUAL_COVARIANCES: dict[ErrorMethod, Covariance] = {
    "least squares": Classical(),
    "likelihood": KnownVariance(),
    "pearson": PearsonDispersion(),
    "m-estimator": MEstimator(),
    "kernel": Kernel(),
}
