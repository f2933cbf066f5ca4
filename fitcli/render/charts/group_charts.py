"""Charts of a fit for each group: their lines together, in panels, or only their estimates."""

import numpy as np

from fitcli.arrays import Array
from fitcli.commands.fit import FitResult
from fitcli.render.charts.axes import Axis
from fitcli.render.charts.chart import MOST_STYLES, Chart, Series
from fitcli.render.charts.data_charts import (
    agreement_chart,
    is_of_one_variable,
    level_axis,
    lines_chart,
    sampling_caption,
)
from fitcli.render.charts.panels import lines_overlap, panels_for, suit_panels
from fitcli.render.charts.tracing import Subject

_MOST_PARAMETERS = 4
_MOST_NAMED_GROUPS = 30
_MOST_GROUPS = 300


@np.errstate(all="ignore")
def groups_charts(result: FitResult, for_figure: bool = False) -> list[Chart]:
    """A few groups share a plot, unless their lines overlap. More get a panel each, or a plot of their estimates."""

    subjects = [
        Subject(fit.group or "", data, None if fit.failure else fit.point, fit.uncertainty, result.heading.level)
        for fit, data in zip(result.fits, result.plot_data, strict=False)
        if len(data.sample.y)
    ]
    names, are_many = [subject.label for subject in subjects], len(result.fits) > MOST_STYLES
    has_lines = bool(subjects) and is_of_one_variable(subjects[0].data)
    if are_many and not (for_figure and has_lines and suit_panels(names)):
        return _estimate_charts(result)
    sampling = sampling_caption(*(subject.data for subject in subjects))
    if has_lines:
        chart = lines_chart(subjects, shares_rows=False, sampling=sampling)
        return [chart._replace(panels=panels_for(names)) if are_many or lines_overlap(chart) else chart]
    if all(subject.point is None for subject in subjects):
        return []
    return [agreement_chart(subjects)._replace(caption=sampling)]


def _estimate_charts(result: FitResult) -> list[Chart]:
    """Each parameter's estimates, group by group. An intercept is drawn only where there is nothing else."""
    heading = result.heading
    fitted = [fit for fit in result.fits if fit.table is not None]
    if not fitted:
        return []
    places = np.linspace(0, len(fitted) - 1, min(len(fitted), _MOST_GROUPS)).round().astype(int)
    groups = [fitted[place] for place in places]
    tables = np.array([fit.table for fit in groups])
    names = heading.parameters.names
    first = 1 if heading.parameters.has_intercept and len(names) > 1 else 0
    sampling = f"an even sample of {len(groups):,} of the {len(fitted):,} groups" if len(groups) < len(fitted) else ""
    return [
        _estimate_chart(result, names[position], [fit.group or "" for fit in groups], tables[:, position], sampling)
        for position in range(first, min(first + _MOST_PARAMETERS, len(names)))
    ]


def _estimate_chart(result: FitResult, parameter: str, groups: list[str], table: Array, sampling: str) -> Chart:
    """A few groups by name, each with its interval; many in the order of their estimates."""
    estimates, _, _, _, lows, highs = table.T
    y = Axis(f"estimate for {parameter}")
    if len(groups) > _MOST_NAMED_GROUPS:
        series = [Series("data", np.linspace(0, 1, len(groups)), np.sort(estimates))]
        return Chart(Axis(f"quantile among the groups of {result.by}"), y, series, caption=sampling)
    reaches = None if np.isnan(highs).all() else np.array([estimates - lows, highs - estimates])
    caption = "" if reaches is None else f"bars are {100 * result.heading.level:g}% intervals"
    series = [Series("data", np.arange(len(groups), dtype=float), estimates, errors=reaches)]
    return Chart(level_axis(result.by or "", groups), y, series, caption=caption)
