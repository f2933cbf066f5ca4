"""The letter and the colour that a terminal gives each series."""

import numpy as np

from fitcli.arrays import Array
from fitcli.render.charts.axes import Scale
from fitcli.render.charts.chart import Chart, Series
from fitcli.render.terminal.canvas import Canvas, Ink
from fitcli.render.terminal.screen import Line, Screen

# Mid tones of the 256 colours, which read on light and dark backgrounds alike.
_COLOURS = (33, 166, 34, 164, 37, 160, 136, 99, 205, 64, 67, 130)
GREY = Ink(244)
_MARKERS = "•×+◆▲○■▼◇△□▽"
_GROUP_MARKERS = "○+×◆▲•■▼◇△□▽"  # for rows of several kinds, the first two of which must differ at a glance
_ASCII_MARKERS = "o+x#^@=v%&$~"
_SPECIAL = {"path": "•o", "start": "▲^", "current": "◉O", "best": "★M"}  # each marker, and its ASCII
_SPECIAL_COLOURS = {"start": 34, "best": 160}
_ON_SHADING = (231, 196, 201, 208, 16, 218, 130)  # white, red and others that no shade of a map is near
_KEY_SHADE = 25  # behind those colours in a legend, as white or black may be the terminal's own background
_CROWD = 300  # points beyond which they are drawn small, and under the lines
_MOST_BARS = 40
_LEAST_SPACING = 8  # columns between the marks that tell one line from another


def _ink_of(index: int) -> Ink:
    return Ink(_COLOURS[index % len(_COLOURS)])


class Pen:
    """Draws the series of one chart, and their keys."""

    def __init__(self, screen: Screen, chart: Chart) -> None:
        self._screen, self._chart = screen, chart
        points = chart.having("data")
        self._is_crowded = sum(len(series.x) for series in points) > _CROWD
        self._markers = _GROUP_MARKERS if len(points) > 1 else _MARKERS
        self._has_small_points = self._is_crowded and len(points) == 1
        # Without colour, lines differ only by the marks on them; but a line with rows of its own is known by those.
        lines = {series.index for series in chart.having("line")}
        self._marks_lines = len(lines - {series.index for series in points}) > 1
        self._spacing = max(_LEAST_SPACING, 3 * len(lines))
        self._has_many_lines = len(lines) > 1
        self._has_rivals = len({series.index for series in chart.having("path", "current")}) > 1

    def _ink(self, series: Series) -> Ink:
        if series.role in _SPECIAL and self._chart.heights:
            is_coloured = series.role == "path" or (series.role == "current" and self._has_rivals)
            return Ink(_ON_SHADING[series.index % len(_ON_SHADING) if is_coloured else 0], is_bold=True)
        if series.role in _SPECIAL_COLOURS:
            return Ink(_SPECIAL_COLOURS[series.role])
        return GREY if series.role in ("guide", "choice", "sticks") else _ink_of(series.index)

    def _marker(self, series: Series) -> str:
        is_ascii = self._screen.ascii_only
        if series.role in _SPECIAL and not (self._has_rivals and series.role in ("path", "current")):
            return _SPECIAL[series.role][is_ascii]
        if series.role == "data" and self._has_small_points:
            return "." if is_ascii else "·"
        return (_ASCII_MARKERS if is_ascii else self._markers)[series.index % len(_MARKERS)]

    def _stroke(self, series: Series) -> str | None:
        """The letter that a line is made of; None is braille dots."""
        if series.role == "choice":
            return "|" if self._screen.ascii_only else "│"
        if not self._screen.ascii_only:
            return None
        if series.role == "sticks":
            return ":"
        if series.role == "line" and self._marks_lines:
            return self._marker(series)
        return "*" if series.role in ("line", "path") and not self._has_many_lines else "."

    def key(self, series: Series) -> Line:
        is_upright = series.role in ("choice", "sticks")
        is_plain_line = is_upright or series.role == "guide" or (series.role == "line" and not self._marks_lines)
        stroke = self._stroke(series) or ("⡇" if is_upright else "⠒")
        sample = stroke * (1 if is_upright else 2) if is_plain_line else self._marker(series)
        paper = f" on color({_KEY_SHADE})" if self._chart.heights else ""
        return [(sample, self._ink(series).rich_style + paper), (" " + self._screen.shown(series.label), "")]

    def draw(self, canvas: Canvas, x_scale: Scale, y_scale: Scale) -> None:
        placed = [series._replace(x=x_scale(series.x), y=y_scale(series.y)) for series in self._chart.series]
        if sum(len(series.x) for series in placed if series.errors is not None) <= _MOST_BARS:
            for series in self._chart.series:
                if series.errors is not None:
                    low, high = y_scale.reach(*series.bar_ends)
                    self._draw_bars(canvas, x_scale(series.x), low, high, self._ink(series))
        self.draw_placed(canvas, placed)

    def _draw_bars(self, canvas: Canvas, x: Array, low: Array, high: Array, ink: Ink) -> None:
        is_long = (high - low) * canvas.rows > 1.5  # a shorter bar would hide behind its point
        ends = np.array([low, high, np.full(len(x), np.nan)]).T[is_long]
        canvas.line(x[is_long].repeat(3), ends.ravel(), ink, "|" if self._screen.ascii_only else "│")

    def draw_placed(self, canvas: Canvas, placed: list[Series]) -> None:
        """Draws series that are in the unit square already."""
        if self._is_crowded:
            self._draw_points(canvas, [series for series in placed if series.role == "data"])
        for series in placed:
            if series.role in ("line", "guide", "choice", "sticks", "scores", "path"):
                canvas.line(series.x, series.y, self._ink(series), self._stroke(series))
        for series in placed:
            if series.role == "line" and self._marks_lines:
                rows, columns = canvas.cells(*canvas.along(series.x, series.y))
                _, firsts = np.unique(columns, return_index=True)
                # Staggered, so that lines that coincide all show.
                chosen = firsts[min(3 * series.index % self._spacing, len(firsts) // 2) :: self._spacing]
                canvas.put((rows[chosen], columns[chosen]), self._marker(series), self._ink(series))
        if not self._is_crowded:
            self._draw_points(canvas, [series for series in placed if series.role == "data"])
        for series in placed:
            if series.role in ("scores", *_SPECIAL):
                canvas.mark(series.x, series.y, self._marker(series), self._ink(series))

    def _draw_points(self, canvas: Canvas, groups: list[Series]) -> None:
        """A cell goes to the group with the most rows in it, or the last group would hide all the others."""
        most = np.zeros((canvas.rows, canvas.columns), int)
        for series in groups:
            counts = np.zeros_like(most)
            np.add.at(counts, canvas.cells(series.x, series.y), 1)
            rows, columns = np.nonzero(counts > most)
            canvas.put((rows, columns), self._marker(series), self._ink(series))
            most = np.maximum(most, counts)
