"""Powell's kernel sandwich for a quantile fit, as quantreg's summary(se = "ker") forms it.

The covariance is τ(1 - τ) H⁻¹ XᵀX H⁻¹, where H = Σ f x xᵀ and f is a normal kernel at the row's residual.
As in quantreg, a weight multiplies both x and the residual.
"""

import math
from statistics import NormalDist

import numpy as np

from fitcli.arrays import Array, over_rows
from fitcli.core.numerics.matrix import Batch, Matrix, Rows
from fitcli.core.numerics.order import quantiles

_IQR_IN_SDS = 1.34
_ROUNDING = 2e-15  # of a residual, as a share of the terms that form it
_SUSPECT = 1e-9  # a spread of residuals below this share of y may be only their rounding
_FAR = 200.0  # (r / bandwidth)² beyond which the kernel is nothing, and exp slows down


def kernel_factor(rows: Rows, tau: float, point: Array, frame: Array, size: int) -> Array:
    """F such that F Fᵀ is the covariance of the point; NaN if the residuals have no spread to give a density.

    `size` is the number of rows, each counted as many times as its frequency.
    """

    undefined = np.full(frame.shape, np.nan)
    if size <= frame.shape[1]:
        return undefined
    bandwidth = _normal_span(tau, size) * _spread(rows, point, size)
    if not 0 < bandwidth < math.inf:
        return undefined

    def sums(batch: Batch) -> tuple[Array, ...]:
        distances = np.minimum(np.square(_residuals(batch, point) / bandwidth), _FAR)
        kernel = np.exp(-0.5 * distances)
        # Whitening before the products keeps the digits of a polynomial; categories are quicker as they are.
        x = batch.x if len(batch.x.slots) else Matrix.of_dense(batch.x.times(frame.T))
        if batch.weights is None:
            return (x.gram(kernel),)
        squares = batch.weights**2 / batch.frequency
        return x.gram(kernel * squares), x.gram(squares)

    grams = rows.sums(lambda batch: batch.sums(sums, len(batch.x.dense) + 4))
    if len(rows.fetch(rows.numbers[0]).x.slots):
        grams = tuple(frame.T @ gram @ frame for gram in grams)
    hessian = grams[0] / (bandwidth * math.sqrt(2 * math.pi))
    outer = grams[1] if len(grams) > 1 else size * np.eye(frame.shape[1])
    try:
        return np.asarray(math.sqrt(tau * (1 - tau)) * frame @ np.linalg.solve(hessian, np.linalg.cholesky(outer)))
    except np.linalg.LinAlgError:
        return undefined


def _normal_span(tau: float, size: int) -> float:
    """The distance between the normal's quantiles at τ ± Hall and Sheather's bandwidth."""
    normal, tail = NormalDist(), min(tau, 1 - tau)
    z = normal.inv_cdf(tail)
    half = (normal.inv_cdf(0.975) ** 2 * 1.5 * normal.pdf(z) ** 2 / (2 * z**2 + 1) / size) ** (1 / 3)
    while half >= tail:
        half /= 2
    return normal.inv_cdf(tail + half) - normal.inv_cdf(tail - half)


def _residuals(batch: Batch, point: Array) -> Array:
    y = batch.y if batch.x.offset is None else batch.y - batch.x.offset
    return np.asarray(batch.weighted(y - batch.x.times(point)) / batch.frequency)


def _spread(rows: Rows, point: Array, size: int) -> float:
    """The lesser of the residuals' SD and their interquartile range in SDs."""

    def without_rounding(batch: Batch) -> Array:
        residuals = _residuals(batch, point)
        sizes = batch.weighted(batch.x.mapped(np.abs).times(np.abs(point))) / batch.frequency
        return np.where(np.abs(residuals) > _ROUNDING * sizes, residuals, 0)

    low, high = quantiles(rows, lambda batch: _residuals(batch, point), [0.25, 0.75], weighted=False)
    middle = (low + high) / 2

    def sums(batch: Batch) -> tuple[Array, ...]:
        centred = _residuals(batch, point) - middle
        repeated = centred * batch.frequency
        return repeated.sum(), over_rows(repeated, centred), batch.total(np.abs(batch.y))

    first, second, y_size = rows.sums(sums)
    if high - low < _SUSPECT * y_size / size:
        low, high = quantiles(rows, without_rounding, [0.25, 0.75], weighted=False)
    variance = (second - first**2 / size) / (size - 1)
    return float(np.fmin(np.sqrt(variance), (high - low) / _IQR_IN_SDS))
