"""Charts of J: against steps, against a parameter, as contours, and across models."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from fitcli.arrays import Array
from fitcli.core.solvers.driver import History
from fitcli.render.charts.axes import Axis, round_label
from fitcli.render.terminal.plot import COLOURS, GREY, MARKERS, Chart, Series
from fitcli.render.text import theta_symbol

if TYPE_CHECKING:
    from fitcli.commands.landscape import Surface

_CONTOURS = "abcde"


def _spans(values: Array, ratio: float) -> bool:
    values = values[np.isfinite(values) & (values > 0)]
    return len(values) > 1 and bool(values.max() > ratio * values.min())


def _falls_early(run: History) -> bool:
    """Whether all that can be seen happens in the first tenth of a long run."""
    later = run.costs[run.numbers >= run.numbers[-1] / 10]
    return bool(run.numbers[-1] > 200 and abs(later[0] - later[-1]) < 0.02 * min(later[-1], run.costs[0] - later[-1]))


def steps_chart(runs: Sequence[tuple[str, History]], least: float = np.nan) -> Chart:
    """With the `least` J known, the height above it is drawn, on which a steady rate is a straight line."""
    is_excess = not np.isnan(least)
    series = []
    for turn, (label, history) in enumerate(runs):
        costs = history.costs
        if is_excess:
            costs = np.where(costs - least > 1e-14 * least, costs - least, np.nan)
        style = COLOURS[turn % len(COLOURS)], MARKERS[turn % len(MARKERS)]
        series.append(Series(label, history.numbers, costs, "line" if len(runs) == 1 else "marked line", *style))
    lengths = [max(int(history.numbers[-1]), 1) for _, history in runs]
    heights = np.concatenate([each.y for each in series])
    is_uneven = max(lengths) > 30 * min(lengths) or (not is_excess and all(_falls_early(run) for _, run in runs))
    x = Axis("step", is_log=is_uneven, is_whole=True)
    return Chart(x, Axis("J above its minimum" if is_excess else "J", is_log=_spans(heights, 50)), series)


def models_chart(training: Array, held_out: Array | None) -> Chart:
    numbers = np.arange(1.0, len(training) + 1)
    series = []
    for turn, (label, costs) in enumerate((("training", training), ("held out", held_out))):
        if costs is not None:
            series.append(Series("", numbers, costs, "line", COLOURS[turn]))
            series.append(Series(label, numbers, costs, "points", COLOURS[turn], MARKERS[turn]))
    series.sort(key=lambda each: each.kind == "points")
    is_log = _spans(np.concatenate([each.y for each in series]), 10)
    return Chart(Axis("candidate #", is_whole=True), Axis("J", is_log=is_log), series)


def contour_line(x: Array, y: Array, heights: Array, level: float) -> tuple[Array, Array]:
    """The line at one level, with NaN between its pieces. `heights` has an axis for x, then one for y."""
    import contourpy

    tracer = contourpy.contour_generator(z=np.ma.masked_invalid(heights.T), line_type="ChunkCombinedNan")
    traced = tracer.lines(level)[0][0]
    points = np.empty((0, 2)) if traced is None else np.asarray(traced)
    return np.interp(points[:, 0], np.arange(len(x)), x), np.interp(points[:, 1], np.arange(len(y)), y)


def _levels(costs: Array) -> list[float]:
    """Round levels that share the map about evenly, more closely near the bottom."""
    costs = costs[np.isfinite(costs)]
    if not len(costs):
        return []
    lowest = float(costs.min())
    levels = set()
    for level in np.quantile(costs, np.linspace(0.18, 0.92, len(_CONTOURS)) ** 2).tolist():
        rounded = (float(f"{level:.{digits}g}") for digits in range(1, 18))
        levels.add(next(value for value in rounded if abs(value - level) <= 0.06 * (level - lowest)))
    return sorted(level for level in levels if level > lowest)


def surface_chart(surface: "Surface", caption: str = "") -> Chart:
    axes = [
        Axis(f"{theta_symbol(name)} ({term})") for name, term in zip(surface.parameters, surface.terms, strict=True)
    ]
    at, cost = surface.grid_minimum
    lowest = surface.lowest
    is_true = lowest is not None and all(g[0] <= value <= g[-1] for g, value in zip(surface.grids, lowest, strict=True))
    at = lowest.tolist() if is_true and lowest is not None else at
    label, path = "minimum" if is_true else "lowest here", surface.path
    if len(axes) == 1:
        (x,) = surface.grids
        series = [Series("J", x, surface.costs, "line", COLOURS[0])]
        if path is not None:
            heights = np.interp(path[:, 0], x, surface.costs, np.nan, np.nan)
            series.append(Series("descent", path[:, 0], heights, "points", COLOURS[1], sets_limits=False))
        series.append(Series(label, np.array(at), np.array([cost]), "points", COLOURS[5], "★"))
        return Chart(axes[0], Axis("J"), series, caption)
    x, y = surface.grids
    series, marks = [Series("", x[[0, -1]], y[[0, -1]], "limits", GREY)], []
    for letter, level in zip(_CONTOURS, _levels(surface.costs), strict=False):
        line = contour_line(x, y, surface.costs, level)
        series.append(Series("", *line, "line", GREY, letter, False))
        spots = np.flatnonzero(~np.isnan(line[0]))
        spots = spots[[int(len(spots) * share) for share in (0.2, 0.7)]] if len(spots) else spots
        name = f"J={round_label(level)}"
        marks.append(Series(name, line[0][spots], line[1][spots], "points", COLOURS[0], letter, False))
    if path is not None:
        series.append(Series("", path[:, 0], path[:, 1], "line", COLOURS[1], sets_limits=False))
        marks.append(Series("descent", path[:, 0], path[:, 1], "points", COLOURS[1], "•", False))
        marks.append(Series("start", path[:1, 0], path[:1, 1], "points", COLOURS[2], "▲", False))
    marks.append(Series(label, np.array(at[:1]), np.array(at[1:]), "points", COLOURS[5], "★", False))
    return Chart(axes[0], axes[1], series + marks, caption, is_tall=True)
