"""Charts of a fit for each group: their lines together, in small panels, or only their estimates."""

import math
import re
from collections.abc import Sequence

import numpy as np

from fitcli.arrays import Array
from fitcli.commands.fit import FitResult
from fitcli.render.charts.axes import Axis
from fitcli.render.charts.chart import MOST_STYLES, Chart, Panel, Series, headed
from fitcli.render.charts.data_charts import (
    agreement_chart,
    is_of_one_variable,
    level_axis,
    lines_chart,
    sampling_caption,
)
from fitcli.render.charts.tracing import Subject
from fitcli.render.screens import wording

_MOST_PARAMETERS = 4
_MOST_NAMED_GROUPS = 30
_MOST_GROUPS = 300
_FEWEST_CROWDED_LINES = 3  # two can always be told apart
_MOST_PANELS = 100
_CLOSE = 0.06  # of the plot's height; lines that are this close for most of their length hide each other
_PROBES = np.linspace(0, 1, 41)  # across the plot
_WELL = r"([A-Pa-p])(0?[1-9]|1[0-9]|2[0-4])"  # A1 to P24, as on a plate of up to 384


def groups_charts(result: FitResult, number: wording.Digits, for_figure: bool) -> list[Chart]:
    equations = ""
    if len(result.fits) <= wording.MOST_FIGURE_EQUATIONS:
        tables = {f"{result.by} {fit.group}": fit.table for fit in result.fits if fit.table is not None}
        thetas, errors = ({label: table[:, field] for label, table in tables.items()} for field in (0, 1))
        equations = wording.labelled_equations(result.heading, thetas, number, errors)
    return headed(
        _charts(result, for_figure), equations or wording.groups_title(result.heading, len(result.fits), result.by)
    )


def _charts(result: FitResult, for_figure: bool) -> list[Chart]:
    """A few groups share a plot, unless their lines overlap. More get a panel each, or a plot of their estimates."""
    subjects = [
        Subject(fit.group or "", data, None if fit.failure else fit.point, fit.uncertainty, result.heading.level)
        for fit, data in zip(result.fits, result.plot_data, strict=False)
        if len(data.sample.y)
    ]
    names, are_many = [subject.label for subject in subjects], len(result.fits) > MOST_STYLES
    has_lines = bool(subjects) and is_of_one_variable(subjects[0].data)
    suits_panels = len(names) <= _MOST_PANELS or bool(_places_on_plate(names))
    if are_many and not (for_figure and has_lines and suits_panels):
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


def lines_overlap(chart: Chart) -> bool:
    """Whether most of the lines run so close to another that they, or their rows, can't be told apart."""
    x_scale, y_scale = chart.scales()
    lines = chart.having("line")
    if len(lines) < _FEWEST_CROWDED_LINES:
        return False
    heights = np.array([_heights_across(x_scale(line.x), y_scale(line.y)) for line in lines])
    gaps = np.abs(heights[:, None] - heights)  # NaN where either of a pair does not reach
    shared, close = np.count_nonzero(~np.isnan(gaps), axis=-1), np.count_nonzero(gaps < _CLOSE, axis=-1)
    is_twin = (close > 0.75 * shared) & ~np.eye(len(lines), dtype=bool)
    return bool(is_twin.any(axis=1).mean() > 0.5)


def _heights_across(x: Array, y: Array) -> Array:
    order = np.argsort(x)
    return np.interp(_PROBES, x[order], y[order], left=np.nan, right=np.nan)


def panels_for(titles: Sequence[str], *, shares_rows: bool = False) -> list[Panel]:
    """A panel for each line, in a grid that is about square. Wells keep their places on the plate.

    The indices are those that `lines_chart` gives: rows that all the lines share have 0, and the lines follow.
    """
    across = len(titles) if len(titles) <= 3 else math.ceil(math.sqrt(len(titles)))
    places = _places_on_plate(titles) or [divmod(at, across) for at in range(len(titles))]
    return [
        Panel(title, (0, at + 1) if shares_rows else (at,), *place)
        for at, (title, place) in enumerate(zip(titles, places, strict=True))
    ]


def _places_on_plate(titles: Sequence[str]) -> list[tuple[int, int]]:
    """The row and column of each well, if the titles are those of a plate. Empty rows and columns are left out."""
    wells = [(found[1].upper(), int(found[2])) for title in titles if (found := re.fullmatch(_WELL, title))]
    letters, numbers = sorted({letter for letter, _ in wells}), sorted({number for _, number in wells})
    is_mostly_full = len(titles) > len(letters) * len(numbers) / 2
    if len(set(wells)) < len(titles) or min(len(letters), len(numbers)) < 2 or not is_mostly_full:
        return []
    return [(letters.index(letter), numbers.index(number)) for letter, number in wells]
