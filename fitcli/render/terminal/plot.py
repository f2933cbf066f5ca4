"""Charts as lines of text, within a given width and number of lines.

Bands, regions, means and residual strips are left to a figure, since at this size they would bury the rows.
"""

import math
from collections.abc import Sequence

import numpy as np

from fitcli.render.charts.axes import Axis
from fitcli.render.charts.chart import Chart, in_rows
from fitcli.render.terminal.canvas import FRAME_LINES, Canvas
from fitcli.render.terminal.marks import Pen
from fitcli.render.terminal.screen import Line, Screen, width_of
from fitcli.render.text import in_ascii

LEAST_LINES = 10  # of a chart with its names and legend; it takes more than it was given rather than fewer
_USUAL_LINES, _USUAL_MAP_LINES = 14, 22
_MOST_LINES, _MOST_MAP_LINES = 24, 32
_LEAST_ROWS = 5  # inside the frame
_LEAST_WIDTH, _ROOMY_WIDTH, _MOST_WIDTH = 38, 53, 110
_PANEL_LINES, _LEAST_PANEL_LINES, _LEAST_PANEL_WIDTH = 10, 8, 18
_LINES_AROUND_PANELS = 3  # the names of the axes, and a caption
_GUTTER = 3
_LEAST_LABEL = 5  # letters of a level's name


def charts_lines(screen: Screen, charts: Sequence[Chart], width: int, lines: int | None = None) -> list[Line]:
    """Draws the charts in so many `lines`, or at their usual height. Two share a row if linked, or as room asks."""
    half = (width - _GUTTER) // 2
    rows = in_rows(charts, pairs_all=half >= _ROOMY_WIDTH)
    if lines is not None and len(rows) > 1 and lines < len(rows) * (_USUAL_LINES + 1) - 1:
        rows = in_rows([chart for chart in charts if not chart.is_optional], pairs_all=True)
    if half < _LEAST_WIDTH:
        rows = [[chart] for row in rows for chart in row]
    drawn: list[Line] = []
    for row in rows:
        each_width = min(half if len(row) == 2 else width, _MOST_WIDTH)
        is_map = any(chart.heights or chart.regions for chart in row)
        height = _USUAL_MAP_LINES if is_map else _USUAL_LINES
        if lines is not None:
            height = min(max((lines + 1) // len(rows) - 1, LEAST_LINES), _MOST_MAP_LINES if is_map else _MOST_LINES)
        elif row[0].panels and len(charts) == 1:
            height = max(height, _PANEL_LINES * row[0].grid[0] + _LINES_AROUND_PANELS)
        block = side_by_side([chart_lines(screen, chart, each_width, height) for chart in row], each_width + _GUTTER)
        drawn += [[], *block] if drawn else block
    return drawn


def side_by_side(blocks: list[list[Line]], stride: int) -> list[Line]:
    """Each block of lines starts `stride` columns right of the one before."""
    lines: list[Line] = [[] for _ in range(max(map(len, blocks)))]
    for number, block in enumerate(blocks):
        for line, part in zip(lines, block, strict=False):
            line += [_spaces(number * stride - width_of(line)), *part] if number else part
    return lines


def _spaces(count: int) -> tuple[str, str]:
    return "".ljust(count), ""


@np.errstate(all="ignore")
def chart_lines(screen: Screen, chart: Chart, width: int, height: int) -> list[Line]:
    """The y axis is named above the frame; the x axis, the legend and the caption go below it."""
    chart = chart._replace(series=[each for each in chart.series if each.role != "means"]).with_gap_at_zero()
    if chart.panels and (in_panels := _panels_lines(screen, chart, width, height)):
        return in_panels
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

        below += screen.flowed(heights_key(screen, chart, width), " ", width)
    below += _captions(screen, chart, width)
    rows = max(height - 1 - len(below) - FRAME_LINES, _LEAST_ROWS)
    if chart.in_perspective:
        from fitcli.render.terminal.relief import surface_lines

        return [above, *surface_lines(screen, chart, pen, width, rows + FRAME_LINES), *below]
    return [above, *_plot(screen, chart, pen, width, rows), *below]


def _panels_lines(screen: Screen, chart: Chart, width: int, height: int) -> list[Line]:
    """Draws as many panels to a row as the height calls for, or nothing if they would be too small to read."""
    below = [_centred(_name(screen, chart.x, width), width), *_captions(screen, chart, width)]
    room, panels = height - 1 - len(below), chart.in_panels()
    down = min(chart.grid[0], room // _LEAST_PANEL_LINES)
    across = math.ceil(len(panels) / max(down, 1))
    stride = (width + 1) // across
    if down < 1 or stride <= _LEAST_PANEL_WIDTH:
        return []
    lines = [_name(screen, chart.y, width)]
    for start in range(0, len(panels), across):
        blocks = []
        for panel in panels[start : start + across]:
            title = _centred([(screen.shortened(screen.shown(panel.title), stride - 1), "")], stride - 1)
            rows = room // down - 1 - FRAME_LINES
            blocks.append([title, *_plot(screen, panel, Pen(screen, panel), stride - 1, rows)])
        lines += side_by_side(blocks, stride)
    return [*lines, *below]


def _captions(screen: Screen, chart: Chart, width: int) -> list[Line]:
    lines: list[Line] = []
    for text, style in ((chart.title, ""), (chart.notes, "dim")):
        words = (screen.shortened(word, width) for word in screen.shown(text).split())
        lines += screen.flowed(([(word, style)] for word in words), " ", width)
    return lines


def _name(screen: Screen, axis: Axis, width: int) -> Line:
    return [(screen.shortened(screen.shown(axis.title), width), "bold")]


def _centred(line: Line, width: int) -> Line:
    return [_spaces((width - width_of(line)) // 2), *line]


def _plot(screen: Screen, chart: Chart, pen: Pen, width: int, rows: int) -> list[Line]:
    """The frame with its ticks, and so many `rows` of marks inside it."""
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
    x_ticks = tuple(zip(x_scale(np.array(x_values)).tolist(), x_labels, strict=True))
    lines = canvas.framed_lines(x_ticks, tuple(zip(y_scale(np.array(values)).tolist(), labels, strict=True)))
    return [[(in_ascii(text), style) for text, style in line] for line in lines] if screen.ascii_only else lines
