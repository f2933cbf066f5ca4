"""The charts of fit, cost and sweep. What few runs draw is imported where it is used."""

from typing import TYPE_CHECKING

import numpy as np

from fitcli.render.charts.chart import MOST_STYLES, Chart
from fitcli.render.charts.data_charts import agreement_chart, is_of_one_variable, lines_chart, rows_chart
from fitcli.render.charts.tracing import Subject

if TYPE_CHECKING:
    from fitcli.commands.cost import CostResult
    from fitcli.commands.descents import Descents
    from fitcli.commands.fit import FitResult
    from fitcli.commands.sweep import SweepResult


@np.errstate(all="ignore")
def fit_charts(result: "FitResult", equation: str = "") -> list[Chart]:
    if "linked" in result.plots and result.descents and result.descents.maps:
        return _linked_panels(result, result.descents, equation)
    charts = []
    for plot in result.plots:
        if plot == "path" and result.descents:
            from fitcli.render.charts.descent_charts import path_charts

            charts += path_charts(result.descents)
        elif chart := _fit_plot(result, plot):
            charts.append(chart._replace(equation=equation) if plot == "fit" else chart)
    return charts


def _linked_panels(result: "FitResult", descents: "Descents", equation: str) -> list[Chart]:
    """The rows beside the J that was descended; and where there is room, J by step and any other map."""
    from fitcli.render.charts.cost_charts import parts_to_draw, steps_chart
    from fitcli.render.charts.descent_charts import RowsPanel, linked_map, path_charts, with_sticks

    (run,), surface = descents.runs.values(), descents.maps[-1]
    if result.fits[0].point is not None and (fitted := _fit_plot(result, "fit")):
        name, rows = "fit", with_sticks(fitted)
    else:
        name, rows = "h", RowsPanel(descents).at({"h": parts_to_draw(surface, {"h": run})["h"].thetas[-1]})
    return [
        rows._replace(equation=equation),
        linked_map(surface, descents.runs, name),
        steps_chart([("", run)])._replace(equation="", is_optional=True),
        *(chart._replace(equation="", is_optional=True, is_linked=True) for chart in path_charts(descents)[:-1]),
    ]


def _model_chart(subject: Subject) -> Chart | None:
    """One model over its rows."""
    data = subject.data
    if data.classes and (not data.family.has_one_predictor or (len(data.features) == 2 and not data.categories)):
        from fitcli.render.charts.class_charts import class_chart

        return class_chart(subject)
    return rows_chart(subject)


def _fit_plot(result: "FitResult", plot: str) -> Chart | None:
    (data,), (fit,) = result.plot_data, result.fits
    point = fit.point
    if plot == "fit":
        if point is None and fit.status != "separated":
            return None
        return _model_chart(Subject("", data, point, fit.uncertainty, result.heading.level))
    if plot in ("residuals", "qq"):
        from fitcli.render.charts.residual_charts import qq_chart, residuals_chart

        draw = qq_chart if plot == "qq" else residuals_chart
        return draw(data, point) if point is not None else None
    from fitcli.render.charts.cost_charts import learning_chart, steps_chart

    if plot == "cost" and fit.history:
        return steps_chart([("", fit.history)])
    return learning_chart(result.learning) if plot == "learning" and result.learning else None


@np.errstate(all="ignore")
def cost_charts(result: "CostResult") -> list[Chart]:
    data, guesses = result.plot_data, result.guesses[: MOST_STYLES - 2]
    if data is None:
        return []
    if result.is_saved_model:
        chart = _model_chart(Subject("", data, guesses[0].point))
        return [chart] if chart else []
    subjects = [
        Subject(f"#{number}" if len(guesses) > 1 else "h", data, guess.point) for number, guess in enumerate(guesses, 1)
    ]
    if result.best:
        subjects.append(Subject("best", data, result.best.point))
    from fitcli.render.charts.descent_charts import guesses_map, with_sticks

    rows = with_sticks(
        lines_chart(subjects, shares_rows=True) if is_of_one_variable(data) else agreement_chart(subjects)
    )
    if result.surface is None:
        return [rows]
    return [
        rows,
        guesses_map(result.surface, {each.label: guess for each, guess in zip(subjects, guesses, strict=False)}),
    ]


@np.errstate(all="ignore")
def sweep_charts(result: "SweepResult", as_surface: bool = False) -> list[Chart]:
    """Maps go side by side. Surfaces need more room, and are all seen from the side that suits the first."""
    from fitcli.render.charts.cost_charts import surface_chart
    from fitcli.render.charts.descent_charts import BOWL_TITLES

    charts: list[Chart] = []
    has_two_bowls = any(picture.surface.coordinates for picture in result.pictures)
    for at, (surface, caption, has_path) in enumerate(result.pictures):
        runs = {"descent": result.history} if result.history and has_path else {}
        title = "; ".join(filter(None, [caption, BOWL_TITLES[at] if has_two_bowls and has_path else ""]))
        chart = surface_chart(surface, runs, in_perspective=as_surface)._replace(title=title)
        if charts and chart.heights and as_surface:
            chart = chart._replace(heights=chart.heights._replace(leader=charts[0].heights), is_optional=True)
        charts.append(chart._replace(is_linked=at == 1, is_optional=at > 1) if not as_surface else chart)
    return charts
