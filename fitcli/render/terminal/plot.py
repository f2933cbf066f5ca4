"""Charts as lines of text, within a given width and number of lines.

Bands, regions and residual strips are left to a figure, since at this size they would bury the rows.
"""

from collections.abc import Sequence

import numpy as np

from fitcli.render.charts.axes import Axis
from fitcli.render.charts.chart import Chart
from fitcli.render.terminal.canvas import FRAME_LINES, Canvas
from fitcli.render.terminal.marks import Pen
from fitcli.render.terminal.screen import Line, Screen, width_of
from fitcli.render.text import in_ascii

LEAST_LINES = 10  # of a chart with its names and legend; it takes more than it was given rather than fewer
_USUAL_LINES, _USUAL_MAP_LINES = 14, 22
_MOST_LINES, _MOST_MAP_LINES = 24, 32
_LEAST_ROWS = 5  # inside the frame
_LEAST_WIDTH, _ROOMY_WIDTH, _MOST_WIDTH = 38, 53, 110
_GUTTER = 3
_LEAST_LABEL = 5  # letters of a level's name


def charts_lines(screen: Screen, charts: Sequence[Chart], width: int, lines: int | None = None) -> list[Line]:
    """Two to a row where there is ample width, or too little height. Without `lines` each has its usual height."""
    half = (width - _GUTTER) // 2
    is_cramped = lines is not None and lines < len(charts) * (_USUAL_LINES + 1) - 1
    if is_cramped and half < _ROOMY_WIDTH:
        charts = [chart for chart in charts if not chart.is_optional]
    across = 2 if len(charts) > 1 and half >= (_LEAST_WIDTH if is_cramped else _ROOMY_WIDTH) else 1
    each_width = min(half if across == 2 else width, _MOST_WIDTH)
    rows = [charts[start : start + across] for start in range(0, len(charts), across)]
    drawn: list[Line] = []
    for row in rows:
        is_map = any(chart.heights or chart.regions for chart in row)
        height = _USUAL_MAP_LINES if is_map else _USUAL_LINES
        if lines is not None:
            height = min(max((lines + 1) // len(rows) - 1, LEAST_LINES), _MOST_MAP_LINES if is_map else _MOST_LINES)
        left, *others = (chart_lines(screen, chart, each_width, height) for chart in row)
        for right in others:
            left += [[] for _ in range(len(right) - len(left))]
            for at, line in enumerate(right):
                left[at] = [*left[at], _spaces(each_width + _GUTTER - width_of(left[at])), *line]
        drawn += [[], *left] if drawn else left
    return drawn


def _spaces(count: int) -> tuple[str, str]:
    return "".ljust(count), ""


@np.errstate(all="ignore")
def chart_lines(screen: Screen, chart: Chart, width: int, height: int) -> list[Line]:
    """The y axis is named above the frame; the x axis, the legend and the caption go below it."""
    pen = Pen(screen, chart)
    keys = [pen.key(series) for series in chart.series if series.label]
    keys = [[mark, (screen.shortened(label, width - 2), style)] for mark, (label, style) in keys]
    above = _name(screen, Axis(chart.heights.name) if chart.heights and chart.in_perspective else chart.y, width)
    below = [] if chart.in_perspective else [_centred(_name(screen, chart.x, width), width)]
    room = width - width_of(above) - sum(width_of(key) + _GUTTER for key in keys)
    if keys and room >= 0:
        above += [_spaces(room), *(run for key in keys for run in (_spaces(_GUTTER), *key))]
    else:
        below += screen.flowed(keys, "   ", width)
    if chart.heights:
        from fitcli.render.terminal.relief import heights_key

        below += screen.flowed(heights_key(screen, chart), " ", width)
    for text, style in ((chart.title, ""), (chart.caption, "dim")):
        words = (screen.shortened(word, width) for word in screen.shown(text).split())
        below += screen.flowed(([(word, style)] for word in words), " ", width)
    rows = max(height - 1 - len(below) - FRAME_LINES, _LEAST_ROWS)
    if chart.in_perspective:
        from fitcli.render.terminal.relief import surface_lines

        return [above, *surface_lines(screen, chart, pen, width, rows + FRAME_LINES), *below]
    return [above, *_plot(screen, chart, pen, width, rows), *below]


def _name(screen: Screen, axis: Axis, width: int) -> Line:
    name = f"{axis.name} (log scale)" if axis.kind == "log" else axis.name
    return [(screen.shortened(screen.shown(name), width), "bold")]


def _centred(line: Line, width: int) -> Line:
    return [_spaces((width - width_of(line)) // 2), *line]


def _plot(screen: Screen, chart: Chart, pen: Pen, width: int, rows: int) -> list[Line]:
    x_scale, y_scale = chart.scales()
    values, labels = y_scale.ticks((rows + 1) // 2)
    canvas = Canvas(max(width - 2 - max(map(len, labels), default=0), 2), rows)
    if chart.heights:
        from fitcli.render.terminal.relief import draw_map

        draw_map(screen, canvas, chart.heights, x_scale, y_scale)
    pen.draw(canvas, x_scale, y_scale)

    x_values, x_labels = x_scale.ticks(10, canvas.columns)
    if chart.x.labels:
        room = max(canvas.columns // len(x_labels) - 1, _LEAST_LABEL)
        x_labels = [screen.shortened(screen.shown(label), room) for label in x_labels]
    lines = canvas.lines(((x_scale(np.array(x_values)), x_labels), (y_scale(np.array(values)), labels)))
    return [[(in_ascii(text), style) for text, style in line] for line in lines] if screen.ascii_only else lines
