"""The charts of fit, cost and sweep. What few runs draw is imported where it is used."""

from typing import TYPE_CHECKING

import numpy as np

from fitcli.render.charts.chart import MOST_STYLES, Chart
from fitcli.render.charts.data_charts import agreement_chart, is_of_one_variable, lines_chart, rows_chart
from fitcli.render.charts.tracing import Subject

if TYPE_CHECKING:
    from fitcli.commands.cost import CostResult
    from fitcli.commands.fit import FitResult
    from fitcli.commands.sweep import SweepResult


@np.errstate(all="ignore")
def fit_charts(result: "FitResult", equation: str = "") -> list[Chart]:
    charts = []
    for plot in result.plots:
        if chart := _fit_plot(result, plot):
            charts.append(chart._replace(equation=equation) if plot == "fit" else chart)
    return charts


def _model_chart(subject: Subject) -> Chart | None:
    """One model over its rows."""
    scene = subject.scene
    if scene.classes and (not scene.family.has_one_predictor or (len(scene.features) == 2 and not scene.categories)):
        from fitcli.render.charts.class_charts import class_chart

        return class_chart(subject)
    return rows_chart(subject)


def _fit_plot(result: "FitResult", plot: str) -> Chart | None:
    (scene,), (fit,) = result.scenes, result.fits
    point = fit.point
    if plot == "fit":
        if point is None and fit.status != "separated":
            return None
        return _model_chart(Subject("", scene, point, fit.uncertainty, result.heading.level))
    if plot in ("residuals", "qq"):
        from fitcli.render.charts.residual_charts import qq_chart, residuals_chart

        draw = qq_chart if plot == "qq" else residuals_chart
        return draw(scene, point) if point is not None else None
    from fitcli.render.charts.cost_charts import learning_chart, steps_chart, surface_chart

    if plot == "cost" and fit.history:
        return steps_chart([("", fit.history)])
    if plot == "path" and result.surface:
        has_others = len(result.heading.parameters.names) > 2
        caption = "the other θ are held at their fitted values" if has_others else ""
        return surface_chart(result.surface)._replace(caption=caption)
    return learning_chart(result.learning) if plot == "learning" and result.learning else None


@np.errstate(all="ignore")
def cost_charts(result: "CostResult") -> list[Chart]:
    scene, guesses = result.scene, result.guesses[: MOST_STYLES - 2]
    if scene is None:
        return []
    if result.is_saved_model:
        chart = _model_chart(Subject("", scene, guesses[0].point))
        return [chart] if chart else []
    subjects = [
        Subject(f"#{number}" if len(guesses) > 1 else "h", scene, guess.point)
        for number, guess in enumerate(guesses, 1)
    ]
    if result.best:
        subjects.append(Subject("best", scene, result.best.point))
    return [lines_chart(subjects, shares_rows=True) if is_of_one_variable(scene) else agreement_chart(subjects)]


@np.errstate(all="ignore")
def sweep_charts(result: "SweepResult", as_surface: bool = False) -> list[Chart]:
    from fitcli.render.charts.cost_charts import surface_chart

    return [
        surface_chart(surface, in_perspective=as_surface)._replace(title=title, is_optional=as_surface and at > 0)
        for at, (surface, title) in enumerate(result.pictures)
    ]
