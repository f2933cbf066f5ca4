"""The charts of one fit. Those of J, which few runs draw, are imported where they are used."""

import numpy as np

from fitcli.arrays import Array
from fitcli.commands.fit import FitResult
from fitcli.commands.plot_data import PlotData
from fitcli.render.charts.axes import Axis
from fitcli.render.charts.chart import Chart, Series
from fitcli.render.charts.data_charts import model_chart, sampling_caption
from fitcli.render.charts.tracing import Subject
from fitcli.render.screens import wording

_SEED = 730_201  # not one that simulated data is likely to share, which would tie the two together
_LEAST_SHARE = 1e-12  # keeps a normal quantile finite


def fit_charts(result: FitResult, number: wording.Digits) -> list[Chart]:
    if "linked" in result.plots and result.descents and result.descents.maps:
        from fitcli.render.charts.descent_charts import linked_panels

        fitted = None if result.fits[0].point is None else _fit_plot(result, "fit")
        return linked_panels(result.descents, fitted, _equation(result, number))
    charts = []
    for plot in result.plots:
        if plot == "path" and result.descents:
            from fitcli.render.charts.descent_charts import path_charts

            charts += path_charts(result.descents)
        elif chart := _fit_plot(result, plot):
            charts.append(chart._replace(equation=_equation(result, number)) if plot == "fit" else chart)
    return charts


def _equation(result: FitResult, number: wording.Digits) -> str:
    """The fitted equation, under a warning if it is not that of a minimum."""
    (fit,) = result.fits
    lines = [wording.VERDICTS[fit.status]] if fit.status in wording.VERDICTS else []
    if fit.table is not None:
        lines.append(wording.labelled_equations(result.heading, {"": fit.table[:, 0]}, number, {"": fit.table[:, 1]}))
    return "\n".join(lines)


def _fit_plot(result: FitResult, plot: str) -> Chart | None:
    (data,), (fit,) = result.plot_data, result.fits
    point = fit.point
    if plot == "fit":
        if point is None and fit.status != "separated":
            return None
        return model_chart(Subject("", data, point, fit.uncertainty, result.heading.level))
    if plot in ("residuals", "qq"):
        draw = _qq_chart if plot == "qq" else _residuals_chart
        return draw(data, point) if point is not None else None
    from fitcli.render.charts.cost_charts import learning_chart, steps_chart

    if plot == "cost" and fit.history:
        return steps_chart([("", fit.history)])
    return learning_chart(result.learning) if plot == "learning" and result.learning else None


def _residuals(data: PlotData, point: Array) -> tuple[str, Array]:
    """The residuals and their name. They are scaled to one variance in every row, as far as the model knows it."""
    sample, z = data.sample, data.linear_predictor(point)
    name, residuals = "residual", data.family.residuals(z, sample.y)
    if data.loss.errors in ("likelihood", "pearson"):
        least = np.nan_to_num(data.loss.value(data.family.link(sample.y), sample.y))  # 0 where the link is infinite
        deviances = 2 * np.maximum(data.loss.value(z, sample.y) - least, 0)
        name, residuals = "deviance residual", np.sign(residuals) * np.sqrt(deviances)
    residuals = sample.sqrt_weighted(residuals) / np.sqrt(sample.frequency * data.variance_inflation(point))
    return f"weighted {name}" if data.roles.weights else name, residuals


def _quantile_residuals(data: PlotData, point: Array) -> Array:
    """Dunn and Smyth's: a class has no normal residual, but a random quantile within it does if the model is right."""
    y, fitted = data.sample.y.astype(int), data.fitted(point)
    shares = np.array([1 - fitted, fitted]) if data.family.has_one_predictor else fitted
    rows = np.arange(len(y))
    quantiles = shares.cumsum(axis=0)[y, rows] - np.random.default_rng(_SEED).random(len(y)) * shares[y, rows]
    return _normal_quantiles(quantiles.clip(_LEAST_SHARE, 1 - _LEAST_SHARE))


def _normal_quantiles(shares: Array) -> Array:
    from statistics import NormalDist

    return np.array(list(map(NormalDist().inv_cdf, shares.tolist())))


def _residuals_chart(data: PlotData, point: Array) -> Chart:
    fitted = data.fitted(point)
    if data.family.has_one_predictor:
        x = Axis(f"fitted {data.family.subject(data.target, data.classes)}", data.target_kind)
        name, residuals = _residuals(data, point)
    else:
        x, fitted = Axis("fitted P(the likeliest class)"), fitted.max(axis=0)
        name, residuals = "randomised quantile residual", _quantile_residuals(data, point)
    zero = Series("guide", np.array([fitted.min(), fitted.max()]), np.zeros(2))
    return Chart(x, Axis(name), [zero, Series("data", fitted, residuals)], caption=sampling_caption(data))


def _qq_chart(data: PlotData, point: Array) -> Chart:
    """The sorted residuals against normal quantiles, with a line through the quartiles."""
    if data.classes:
        name, residuals = "randomised quantile residual", _quantile_residuals(data, point)
    else:
        name, residuals = _residuals(data, point)
    normal = _normal_quantiles((np.arange(len(residuals)) + 0.625) / (len(residuals) + 0.25))  # Blom's positions
    low, high = np.quantile(residuals, [0.25, 0.75])
    through_quartiles = (low + high) / 2 + normal * (high - low) / (2 * _normal_quantiles(np.array([0.75])))
    series = [
        Series("guide", normal, through_quartiles, "if normal"),
        Series("data", normal, np.sort(residuals), "rows"),
    ]
    y = Axis(name, limits=(residuals.min(), residuals.max()))
    return Chart(Axis("normal quantile"), y, series, caption=sampling_caption(data))
