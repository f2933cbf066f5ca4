"""Counts that vary more than Poisson's: h = exp z, and the variance is h + h²/θ.

θ is found together with the fit. The formulas use α = 1/θ, which is 0 for Poisson's counts.
"""

import numpy as np

from fitcli.arrays import Array
from fitcli.core.families.family import Fitted, Loss, Measures
from fitcli.core.families.poisson import Poisson
from fitcli.core.inference.distributions import STIRLING_FROM, log_gamma_less_stirling
from fitcli.core.numerics.matrix import Batch, Rows
from fitcli.core.predictors import Predictor

_AS_GOOD_AS_ZERO = 1e-100  # an α with which the formulas give Poisson's to the last digit
_LEAST_EXCESS = 1e-7  # α h, the variance beyond Poisson's as a share of it; a smaller one is lost in rounding


class NegativeBinomialDeviance(Loss):
    """Half the deviance: y log(y / h) − (y + θ) log((y + θ) / (h + θ))."""

    name = "deviance"
    shape = "one bowl"
    errors = "likelihood"
    greatest_curvature = None
    settings_used = ("theta",)
    is_canonical = False

    @property
    def alpha(self) -> float:
        return max(1 / (self.settings.theta or np.inf), _AS_GOOD_AS_ZERO)

    def value(self, z: Array, y: Array) -> Array:
        # Each ratio is written as 1 + u, so that neither a large count nor a large θ loses digits.
        mean, alpha = np.exp(z), self.alpha
        gap = (mean - y) / (1 + alpha * y)
        return np.asarray(y * np.log1p(np.where(y > 0, -gap / mean, 0)) + np.log1p(alpha * gap) / alpha)

    def gradient(self, z: Array, y: Array) -> Array:
        mean = np.exp(z)
        return np.asarray((mean - y) / (1 + self.alpha * mean))

    def hessian(self, z: Array, y: Array) -> Array:
        mean = np.exp(z)
        return np.asarray(mean * (1 + self.alpha * y) / (1 + self.alpha * mean) ** 2)

    def information(self, z: Array, y: Array) -> Array:
        return np.asarray(1 / (np.exp(-z) + self.alpha))

    @property
    def needs_scale(self) -> bool:
        return self.settings.theta is None

    def at_scale(self, scale: float) -> "NegativeBinomialDeviance":
        """The scale is α."""
        return NegativeBinomialDeviance(self.settings._replace(theta=1 / scale if scale else np.inf))

    def next_scale(self, rows: Rows, predictor: Predictor, point: Array) -> float:
        """One step of Fisher's scoring toward the α of greatest likelihood, or 0 if that is Poisson's."""
        events, weight = rows.sums(lambda batch: (batch.total(batch.y), batch.total(np.ones(len(batch.y)))))
        least = _LEAST_EXCESS / max(float(events / weight), 1)
        theta = 1 / max(self.alpha, least)

        def sums(batch: Batch) -> tuple[Array, Array]:
            y, mean = batch.y, np.exp(predictor.evaluate(batch.x, point))
            u = (y - mean) / (mean + theta)
            # The derivative of the log-likelihood in θ, and about the information on α.
            gradient = _digamma_less_log(y + theta) - _digamma_less_log(np.array(theta)) + (np.log1p(u) - u)
            return batch.total(gradient), batch.total((mean / (1 + mean / theta)) ** 2 / 2)

        gradient, information = rows.sums(lambda batch: batch.sums(sums, 4))
        alpha = float(1 / theta - theta**2 * gradient / information)
        return alpha if alpha > least else 0.0


def _digamma_less_log(x: Array) -> Array:
    """ψ(x) − log x, which for a large x would cancel."""
    from scipy.special import digamma

    small = 1 / x**2
    series = -1 / (2 * x) - small * (1 / 12 - small * (1 / 120 - small / 252))
    return np.asarray(np.where(x < STIRLING_FROM, digamma(x) - np.log(x), series))


class NegativeBinomial(Poisson):
    name = "negbin"
    losses = (NegativeBinomialDeviance,)
    headline_measure = "theta"

    def saturated_loss(self, y: Array, loss: Loss) -> Array:
        """Poisson's, plus what Stirling's formula for Γ(y + θ) / Γ(θ) adds to it."""
        assert isinstance(loss, NegativeBinomialDeviance)
        theta = np.array(1 / loss.alpha)
        excess = np.log1p(y / theta) / 2 - log_gamma_less_stirling(y + theta) + log_gamma_less_stirling(theta)
        return np.asarray(super().saturated_loss(y, loss) + excess)

    def measures(self, fitted: Fitted) -> Measures:
        """As those of R's `MASS::glm.nb`, in which θ takes the dispersion's place and counts as a parameter."""
        measures = super().measures(fitted._replace(rank=fitted.rank + 1))
        del measures["dispersion"]
        return measures
