"""Charts that show what a model has missed."""

from statistics import NormalDist

import numpy as np

from fitcli.arrays import Array
from fitcli.commands.plot_data import PlotData
from fitcli.render.charts.axes import Axis
from fitcli.render.charts.chart import Chart, Series
from fitcli.render.charts.data_charts import sampling_caption

_SEED = 730_201  # not one that simulated data is likely to share, which would tie the two together
_LEAST_SHARE = 1e-12  # keeps a normal quantile finite


def _residuals(data: PlotData, point: Array) -> tuple[str, Array]:
    """With one variance in every row, as far as the model knows it."""
    sample, z = data.sample, data.linear_predictor(point)
    name, residuals = "residual", data.family.residuals(z, sample.y)
    if data.loss.errors in ("likelihood", "pearson"):
        least = np.nan_to_num(data.loss.value(data.family.link(sample.y), sample.y))  # 0 where the link is infinite
        deviances = 2 * np.maximum(data.loss.value(z, sample.y) - least, 0)
        name, residuals = "deviance residual", np.sign(residuals) * np.sqrt(deviances)
    residuals = sample.sqrt_weighted(residuals) / np.sqrt(sample.frequency)
    return f"weighted {name}" if data.roles.weights else name, residuals


def _quantile_residuals(data: PlotData, point: Array) -> Array:
    """Dunn and Smyth's: a class has no normal residual, but a random quantile within it does if the model is right."""
    y, fitted = data.sample.y.astype(int), data.fitted(point)
    shares = np.array([1 - fitted, fitted]) if data.family.has_one_predictor else fitted
    rows = np.arange(len(y))
    quantiles = shares.cumsum(axis=0)[y, rows] - np.random.default_rng(_SEED).random(len(y)) * shares[y, rows]
    return _normal_quantiles(quantiles.clip(_LEAST_SHARE, 1 - _LEAST_SHARE))


def _normal_quantiles(shares: Array) -> Array:
    return np.array(list(map(NormalDist().inv_cdf, shares.tolist())))


def residuals_chart(data: PlotData, point: Array) -> Chart:
    fitted = data.fitted(point)
    if data.family.has_one_predictor:
        x = Axis(f"fitted {data.family.subject(data.target, data.classes)}", data.target_kind)
        name, residuals = _residuals(data, point)
    else:
        x, fitted = Axis("fitted P(the likeliest class)"), fitted.max(axis=0)
        name, residuals = "randomised quantile residual", _quantile_residuals(data, point)
    zero = Series("guide", np.array([fitted.min(), fitted.max()]), np.zeros(2))
    return Chart(x, Axis(name), [zero, Series("data", fitted, residuals)], caption=sampling_caption(data))


def qq_chart(data: PlotData, point: Array) -> Chart:
    """The sorted residuals against normal quantiles, with a line through the quartiles."""
    if data.classes:
        name, residuals = "randomised quantile residual", _quantile_residuals(data, point)
    else:
        name, residuals = _residuals(data, point)
    normal = _normal_quantiles((np.arange(len(residuals)) + 0.625) / (len(residuals) + 0.25))  # Blom's positions
    low, high = np.quantile(residuals, [0.25, 0.75])
    through_quartiles = (low + high) / 2 + normal * (high - low) / (2 * NormalDist().inv_cdf(0.75))
    series = [
        Series("guide", normal, through_quartiles, "if normal"),
        Series("data", normal, np.sort(residuals), "rows"),
    ]
    y = Axis(name, limits=(residuals.min(), residuals.max()))
    return Chart(Axis("normal quantile"), y, series, caption=sampling_caption(data))
