"""A y that is any number, and the losses of its residual r = y − z."""

import numpy as np

from fitcli.arrays import Array
from fitcli.core.families.family import Family, Fitted, Loss, LossSettings, Measures
from fitcli.core.inference.covariance import psi_sums
from fitcli.core.inference.measures import least_squares_measures
from fitcli.core.numerics.double_double import DoubleDouble
from fitcli.core.numerics.matrix import Batch, Rows
from fitcli.core.numerics.order import quantiles
from fitcli.core.predictors import Predictor

HUBER_SDS = 1.345  # δ, in robust SDs, at which the fit is 95% as efficient as least squares on normal noise
NORMAL_MAD = 0.6745  # the median of |r| for a standard normal, rounded as R's rlm has it
_RESIDUAL_ROUNDING = 1e-14  # of y
_TRACE_OF_CURVATURE = 1e-10  # too little to change a digit, yet it keeps Newton's equations solvable


class Squared(Loss):
    """r² / 2"""

    name = "squared"
    shape = "a parabola"
    errors = "least squares"
    greatest_curvature = 1.0
    is_quadratic = True

    def value(self, z: Array, y: Array) -> Array:
        return np.asarray((z - y) ** 2 / 2)

    def gradient(self, z: Array, y: Array) -> Array:
        return np.asarray(z - y)

    def hessian(self, z: Array, y: Array) -> Array:
        return np.ones_like(z)


class Absolute(Loss):
    """|r|"""

    name = "absolute"
    shape = "a V of straight pieces"
    errors = "kernel"
    greatest_curvature = None
    quantile = 0.5

    def value(self, z: Array, y: Array) -> Array:
        return np.asarray(np.abs(z - y))

    def gradient(self, z: Array, y: Array) -> Array:
        return np.asarray(np.sign(z - y))

    def hessian(self, z: Array, y: Array) -> Array:
        return np.zeros_like(z)


class Quantile(Absolute):
    """r (τ − [r < 0]), the check loss."""

    name = "quantile"
    shape = "a tilted V"
    settings_used = ("quantile",)

    @property
    def quantile(self) -> float:  # type: ignore[override]
        return self.settings.quantile or 0.5

    @property
    def label(self) -> str:
        return f"quantile {self.quantile:g}"

    def value(self, z: Array, y: Array) -> Array:
        return np.asarray((z - y) * self.gradient(z, y))

    def gradient(self, z: Array, y: Array) -> Array:
        return np.asarray((y < z) - self.quantile)


class Huber(Loss):
    """r² / 2 within δ, and δ (|r| − δ/2) beyond.

    As in R's rlm, a weight is an inverse variance: δ bounds the weighted residual √w r.
    """

    name = "huber"
    shape = "a parabola with straight sides"
    errors = "m-estimator"
    greatest_curvature = 1.0
    settings_used = ("delta",)

    @property
    def needs_scale(self) -> bool:
        return self.settings.delta is None

    def at_scale(self, scale: float) -> "Huber":
        return Huber(self.settings._replace(delta=HUBER_SDS * scale))

    def next_scale(self, rows: Rows, predictor: Predictor, point: Array) -> float:
        """The robust SD: median |√w r| / 0.6745, which for normal noise estimates its SD."""

        def sizes(batch: Batch) -> Array:
            return np.asarray(np.abs(batch.sqrt_weighted(batch.y - predictor.evaluate(batch.x, point))))

        return quantiles(rows, sizes, [0.5], weighted=False)[0] / NORMAL_MAD

    def least_scale(self, rows: Rows) -> float:
        """The rounding of the upper quartile of |y|, or of the largest if that is 0."""
        some = rows.fetch(rows.numbers[0])
        sizes = np.sort(np.abs(some.sqrt_weighted(some.y)))
        return _RESIDUAL_ROUNDING * (float(sizes[len(sizes) * 3 // 4] or sizes[-1] or 1) if len(sizes) else 1.0)

    @property
    def _delta(self) -> float:
        assert self.settings.delta is not None
        return self.settings.delta

    def value(self, z: Array, y: Array) -> Array:
        slope = self.gradient(z, y)
        return np.asarray(slope * (z - y - slope / 2))

    def gradient(self, z: Array, y: Array) -> Array:
        return np.asarray(np.clip(z - y, -self._delta, self._delta))

    def hessian(self, z: Array, y: Array) -> Array:
        size = np.abs(z - y)
        return np.where(size <= self._delta, 1.0, _TRACE_OF_CURVATURE * self._delta / size)

    def weighted_value(self, z: Array, batch: Batch) -> Array:
        return self.value(batch.sqrt_weighted(z - batch.y), np.zeros(1))

    def weighted_gradient(self, z: Array, batch: Batch) -> Array:
        return batch.sqrt_weighted(self.gradient(batch.sqrt_weighted(z - batch.y), np.zeros(1)))

    def weighted_hessian(self, z: Array, batch: Batch) -> Array:
        return batch.weighted(self.hessian(batch.sqrt_weighted(z - batch.y), np.zeros(1)))


class Linear(Family):
    name = "linear"
    losses = (Squared, Absolute, Huber, Quantile)
    target_kind = "number"
    is_in_units_of_y = True
    options = ("sigma", "l1")
    headline_measure = "r_squared"

    def mean(self, z: Array) -> Array:
        return z

    def link(self, mean: Array) -> Array:
        return mean

    def measures(self, fitted: Fitted) -> Measures:

        def sums(batch: Batch) -> tuple[Array, ...]:
            residuals = batch.y - fitted.linear_predictor(batch)
            return batch.total(residuals**2), batch.total(np.abs(residuals))

        squares, absolutes = fitted.rows.sums(sums)
        found = least_squares_measures(
            squares=DoubleDouble(squares),
            null_squares=DoubleDouble(total_squares(fitted.rows, about_mean=fitted.has_intercept)),
            counts=fitted.counts,
            rank=fitted.rank,
            has_intercept=fitted.has_intercept,
            has_known_errors=fitted.has_known_errors,
        )
        measures = {name: float(value) for name, value in found.items()}
        if fitted.loss.is_quadratic:
            return measures
        # The others assume that the squares were minimised.
        kept = {name: measures[name] for name in ("mse", "rmse", "r_squared")}
        return {"mae": float(absolutes / fitted.counts.weight), **kept}


def total_squares(rows: Rows, *, about_mean: bool) -> float:
    """Σ w (y − ȳ)², or else Σ w y². It is 0 if y varies only by rounding."""
    total, weight = rows.sums(lambda batch: (batch.total(batch.y), batch.total(np.ones(len(batch.y)))))
    centre = total / weight if about_mean else 0.0
    (squares,) = rows.sums(lambda batch: (batch.total((batch.y - centre) ** 2),))
    return float(squares) if squares > weight * (4 * np.spacing(centre)) ** 2 else 0.0


def quantile_aic(fitted: Fitted) -> float:
    """As R's `AIC` of `rq`, from the asymmetric Laplace distribution. Weights shape the fit, but not this sum."""
    tau, rows = fitted.loss.quantile, float(fitted.counts.rows)
    assert tau is not None
    check_loss = Quantile(LossSettings(quantile=tau))
    (total,) = fitted.rows.sums(
        lambda batch: ((check_loss.value(fitted.linear_predictor(batch), batch.y) * batch.frequency).sum(),)
    )
    return float(2 * rows * (1 + np.log(total / rows / (tau * (1 - tau)))) + 2 * fitted.rank)


def robust_aic(reference: Fitted, cost: float, rank: float) -> float:
    """For a fit with a given J under Huber's loss; comparable among fits with one `reference`."""
    # Ronchetti's: a useless parameter lowers 2 m J by about Σψ² / Σψ′, where ψ is the loss's slope.
    squared_slopes, curvature, _ = psi_sums(reference)
    return float(2 * reference.counts.weight * cost * curvature / squared_slopes + 2 * rank)
