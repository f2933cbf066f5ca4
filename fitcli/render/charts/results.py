"""The charts of each command's result. What few runs draw is imported where it is used."""

from typing import TYPE_CHECKING

import numpy as np

from fitcli.render.charts.chart import MOST_STYLES, Chart
from fitcli.render.charts.data_charts import (
    agreement_chart,
    fit_chart,
    is_of_one_variable,
    lines_chart,
    sampling_caption,
)
from fitcli.render.charts.tracing import Subject

if TYPE_CHECKING:
    from fitcli.commands.compare import CompareResult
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


def _fit_plot(result: "FitResult", plot: str) -> Chart | None:
    (scene,), (fit,) = result.scenes, result.fits
    point = fit.point
    if plot == "fit":
        if point is None and fit.status != "separated":
            return None
        return fit_chart(Subject("", scene, point, fit.uncertainty, result.heading.level))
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
def groups_charts(result: "FitResult", for_figure: bool = False) -> list[Chart]:
    """A few groups share a plot, unless their lines overlap. More get a panel each, or a plot of their estimates."""
    from fitcli.render.charts.estimate_charts import estimate_charts
    from fitcli.render.charts.panels import lines_overlap, panels_for, suit_panels

    subjects = [
        Subject(fit.group or "", scene, None if fit.failure else fit.point, fit.uncertainty, result.heading.level)
        for fit, scene in zip(result.fits, result.scenes, strict=False)
        if len(scene.sample.y)
    ]
    names, are_many = [subject.label for subject in subjects], len(result.fits) > MOST_STYLES
    has_lines = bool(subjects) and is_of_one_variable(subjects[0].scene)
    if are_many and not (for_figure and has_lines and suit_panels(names)):
        return estimate_charts(result)
    sampling = sampling_caption(*(subject.scene for subject in subjects))
    if has_lines:
        chart = lines_chart(subjects, shares_rows=False, sampling=sampling)
        return [chart._replace(panels=panels_for(names)) if are_many or lines_overlap(chart) else chart]
    if all(subject.point is None for subject in subjects):
        return []
    return [agreement_chart(subjects)._replace(caption=sampling)]


@np.errstate(all="ignore")
def cost_charts(result: "CostResult") -> list[Chart]:
    scene, guesses = result.scene, result.guesses[: MOST_STYLES - 2]
    if scene is None:
        return []
    if result.is_saved_model:
        chart = fit_chart(Subject("", scene, guesses[0].point))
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


@np.errstate(all="ignore")
def compare_charts(result: "CompareResult") -> list[Chart]:
    from fitcli.render.charts.rival_charts import rival_charts

    return rival_charts(result)
