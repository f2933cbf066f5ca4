"""A chart as lines of text.

plotext draws the frame and places the marks. It aborts the process on a NaN or on a point far outside its
limits, so it is given only points inside the unit square, and no more of them than it has room for.
"""

import re
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import numpy as np

from fitcli.arrays import Array
from fitcli.render.charts.axes import Axis, Scale
from fitcli.render.terminal.screen import Line, Screen, width_of
from fitcli.render.text import in_ascii

# Mid tones of the 256 colours, which read on light and dark backgrounds alike.
COLOURS = (33, 166, 34, 164, 37, 160, 136, 99)
GREY = 244
MARKERS = "•×+◆▲○■▼"
_IN_ASCII = dict(zip(MARKERS + "·★", "ox+#^@=v.M", strict=True))
_SIDE_BY_SIDE = 110


class Series(NamedTuple):
    label: str
    x: Array
    y: Array
    kind: Literal["points", "line", "marked line", "limits"]  # NaN breaks a line; limits are not drawn
    colour: int
    marker: str = "•"
    sets_limits: bool = True


class Chart(NamedTuple):
    x: Axis
    y: Axis
    series: list[Series]
    caption: str = ""
    is_tall: bool = False


def _along_line(x: Array, y: Array, columns: int, rows: int) -> tuple[Array, Array]:
    """Points a dot apart along the parts of a line that lie in the unit square."""
    if len(x) < 2:
        return x, y
    starts, moves = np.array([x[:-1], y[:-1]]), np.array([np.diff(x), np.diff(y)])
    edges = (np.array([-1e-9, 1 + 1e-9])[:, None, None] - starts) / moves
    enter, leave = np.maximum(edges.min(axis=0).max(axis=0), 0), np.minimum(edges.max(axis=0).min(axis=0), 1)
    seen = enter <= leave
    starts, moves = (starts + enter * moves)[:, seen], ((leave - enter) * moves)[:, seen]
    counts = np.ceil(np.abs(moves * [[columns], [rows]]).max(axis=0, initial=0)).astype(int) + 2
    segment = np.repeat(np.arange(len(counts)), counts)
    share = (np.arange(len(segment)) - (np.cumsum(counts) - counts)[segment]) / np.maximum(counts - 1, 1)[segment]
    dots = starts[:, segment] + share * moves[:, segment]
    return np.append(dots[0], x), np.append(dots[1], y)


def _thinned(x: Array, y: Array, columns: int, rows: int) -> tuple[Array, Array]:
    """One point for each place on a grid, in order from the left."""
    inside = (np.abs(x - 0.5) <= 0.5 + 1e-6) & (np.abs(y - 0.5) <= 0.5 + 1e-6)
    x, y = x[inside].clip(0, 1), y[inside].clip(0, 1)
    places = np.minimum(x * columns, columns - 1).astype(int) * rows + np.minimum(y * rows, rows - 1).astype(int)
    taken = np.flatnonzero(np.bincount(places))
    return (taken // rows + 0.5) / columns, (taken % rows + 0.5) / rows


def _marker(screen: Screen, series: Series) -> str:
    if series.kind == "line":
        in_letters = series.marker if series.marker.isascii() else "." if series.colour == GREY else "*"
        return in_letters if screen.ascii_only else "⠒"
    return _IN_ASCII.get(series.marker, series.marker) if screen.ascii_only else series.marker


def _draw_series(
    figure: Any, screen: Screen, series: Series, turn: int, x: Array, y: Array, size: tuple[int, int]
) -> None:
    import plotext

    def put(points: tuple[Array, Array], symbol: str) -> None:
        if len(points[0]):
            marker = plotext.marker(symbol, pixel=series.colour)
            figure.draw(figure.signal(points[0].tolist(), points[1].tolist(), marker=marker))

    columns, rows = size
    if series.kind != "points":
        x, y = _along_line(x, y, 2 * columns, 4 * rows)
    cells = _thinned(x, y, columns, rows)
    if series.kind == "points" or screen.ascii_only:
        put(cells, _marker(screen, series))
        return
    put(_thinned(x, y, 2 * columns, 4 * rows), "braille")
    if series.kind == "marked line":  # staggered, so that lines that coincide all show
        first = min(2 * turn % 7, max(len(cells[0]) - 1, 0))
        put((cells[0][first::7], cells[1][first::7]), series.marker)


def _canvas(screen: Screen, chart: Chart, width: int, height: int) -> list[Line]:
    import plotext

    limiting = [series for series in chart.series if series.sets_limits]
    x_scale = Scale(chart.x, np.concatenate([np.empty(0), *(series.x for series in limiting)]))
    y_scale = Scale(chart.y, np.concatenate([np.empty(0), *(series.y for series in limiting)]))
    y_ticks = y_scale.ticks((height - 2) // 2)
    size = (max(width - 2 - max(map(len, y_ticks[1]), default=0), 2), height - 3)
    plotext.terminal.limit(False, False)
    figure = plotext.figure
    figure.clear()
    figure.theme("colorless")
    figure.plot_size(width, height)
    for name, (positions, labels) in (("x", x_scale.ticks(10, size[0])), ("y", y_ticks)):
        ruler = figure.ruler(name)
        ruler.lim(0, 1)
        ruler.alignment(lim="edge")
        ruler.ticks(np.clip(positions, 1e-4, 1 - 1e-4).tolist(), labels)
    for turn, series in enumerate(chart.series):
        if series.kind != "limits":
            _draw_series(figure, screen, series, turn, x_scale(series.x), y_scale(series.y), size)
    lines = []
    for row in figure.build().string().splitlines():
        runs = re.findall(r"(?:\x1b\[38;5;(\d+)m|\x1b\[[\d;]*m)*([^\x1b]*)", row)
        line = [
            (in_ascii(text) if screen.ascii_only else text, colour and f"color({colour})")
            for colour, text in runs
            if text
        ]
        lines.append([*line[:-1], *((text.rstrip(), style) for text, style in line[-1:])])
    return [line for line in lines if width_of(line)]


def chart_lines(screen: Screen, chart: Chart, width: int, height: int) -> list[Line]:
    """The y axis is named above the frame; the x axis, the legend and the caption go below it."""

    def name(axis: Axis) -> str:
        return screen.shortened(screen.shown(axis.name + " (log scale)" * axis.is_log), width)

    x_name = name(chart.x)
    lines: list[Line] = [[(name(chart.y), "bold")], *_canvas(screen, chart, width, height)]
    lines.append([(" " * ((width - width_of([(x_name, "")])) // 2), ""), (x_name, "bold")])
    legend: list[Line] = [
        [
            (_marker(screen, series) * (1 + (series.kind == "line")), f"color({series.colour})"),
            (" " + screen.shortened(screen.shown(series.label), width - 3), ""),
        ]
        for series in chart.series
        if series.label
    ]
    if len(legend) < 3 and (room := width - width_of(lines[0]) - sum(width_of(item) + 3 for item in legend)) >= 0:
        lines[0] += [(" " * room, ""), *(run for item in legend for run in (("   ", ""), *item))] if legend else []
    else:
        lines += screen.flowed(legend, "   ", width)
    return lines + screen.flowed(([(word, "dim")] for word in screen.shown(chart.caption).split()), " ", width)


def show_charts(screen: Screen, charts: Sequence[Chart]) -> None:
    """Two to a row on a wide screen."""
    across = 2 if screen.width >= _SIDE_BY_SIDE and len(charts) > 1 else 1
    width = min((screen.width - 3 * (across - 1)) // across, 110)
    height = min(max((screen.height - 14) // -(-len(charts) // across) if charts else 0, 12), 22)
    for start in range(0, len(charts), across):
        row = charts[start : start + across]
        tall = max(height, 19) if any(chart.is_tall for chart in row) else height
        left, *others = (chart_lines(screen, chart, width, tall) for chart in row)
        for right in others:
            left += [[] for _ in range(len(right) - len(left))]
            for at, line in enumerate(right):
                left[at] = [*left[at], (" " * (width + 3 - width_of(left[at])), ""), *line]
        screen.gap()
        screen.lines += left
