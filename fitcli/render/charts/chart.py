"""A chart says what each of its parts is. The terminal and the figure each choose colours and marks for them."""

from collections.abc import Sequence
from itertools import zip_longest
from typing import Literal, NamedTuple

import numpy as np

from fitcli.arrays import Array
from fitcli.errors import counted
from fitcli.render.charts.axes import Axis, Scale

Role = Literal[
    "data",  # points, one for each row
    "means",  # of the rows that share an x, which a figure draws over those rows
    "line",  # a fit, or J; NaN breaks it
    "scores",  # a few points, joined by a line
    "guide",  # a faint line to judge the rest by
    "choice",  # an upright line at the x that was chosen
    "path",  # the steps of descent, joined by a line
    "start",  # of descent
    "current",  # on J, the θ whose line has the same index
    "sticks",  # from each row to a line; NaN parts them
    "best",  # a minimum, or the winner of a comparison
]
MOST_STYLES = 12  # the indices that a back end must tell apart
_LEVELS = 6
_TOP_SHARE = 0.93  # of the map lies below the top; the rest may be a wall that would flatten all else
_CROWDING = 1.8  # levels rise as this power of their number, which spaces the rings of a bowl about evenly
_STUB = 0.3  # of the gap between a log axis's 0 and its first value


class Series(NamedTuple):
    role: Role
    x: Array
    y: Array
    label: str = ""  # for the legend; empty is left out of it
    # Parts with one index belong together, as a group's rows, line and band do.
    index: int = 0  # type: ignore[assignment]
    errors: Array | None = None  # how far each point's bar reaches; as two rows, below it and above it
    is_numbered: bool = False  # a figure writes each point's number beside it

    @property
    def bar_ends(self) -> tuple[Array, Array]:
        assert self.errors is not None
        below, above = np.broadcast_to(self.errors, (2, len(self.y)))
        return self.y - below, self.y + above


class Band(NamedTuple):
    """An interval around a line. NaN breaks it."""

    x: Array
    low: Array
    high: Array
    label: str = ""
    index: int = 0  # type: ignore[assignment]


class Regions(NamedTuple):
    """The class that is predicted at each point of a grid."""

    x: Array
    y: Array
    indices: Array  # (x, y): the index of that class's series, or -1 where the model is undefined


class Heights(NamedTuple):
    """A quantity over an even grid."""

    name: str
    x: Array
    y: Array
    z: Array  # (x, y); it may hold NaN and inf
    levels: list[float]  # of the contours, rising; a map is shaded between them
    is_convex: bool = True
    leader: "Heights | None" = None  # a surface beside this one, which decides the side that both are seen from

    @property
    def span(self) -> tuple[float, float]:
        """The heights that a surface shows. A wall far above the last contour is cut off, or all else looks flat."""
        finite = self.z[np.isfinite(self.z)]
        if not self.levels:
            return (float(finite.min()), float(finite.max())) if len(finite) else (0.0, 1.0)
        low = float(finite.min())
        return low, min(float(finite.max()), low + 3 * (self.levels[-1] - low))


class Panel(NamedTuple):
    """A small plot of some of a chart's series, on the same scales as the other panels."""

    title: str
    indices: tuple[int, ...]  # of the series and bands that it shows
    row: int
    column: int


class Chart(NamedTuple):
    x: Axis
    y: Axis
    series: Sequence[Series] = ()  # the last is drawn on top
    bands: Sequence[Band] = ()
    regions: Regions | None = None
    heights: Heights | None = None
    in_perspective: bool = False  # `heights` is a surface, on which the series lie, and not a map
    title: str = ""
    equation: str = ""  # for a figure; on a screen it stands above the table
    caption: str = ""
    strip: "Chart | None" = None  # of residuals, on the same x axis, for a figure to put below
    panels: Sequence[Panel] = ()  # in which to draw lines that would hide each other, where there is room
    is_optional: bool = False  # a terminal that is short of room gives it to the other charts
    is_linked: bool = False  # it belongs at the right of the chart before it

    def noting(self, *notes: str) -> "Chart":
        """Adds some notes to the caption. Empty ones are left out."""
        return self._replace(caption="; ".join(filter(None, [self.caption, *notes])))

    def having(self, *roles: Role) -> list[Series]:
        return [series for series in self.series if series.role in roles]

    def with_bands_in_view(self) -> "Chart":
        """Widens the y axis to show the bands, by at most its own height on each side."""
        if not self.bands:
            return self
        ends = np.concatenate([end for band in self.bands for end in (band.low, band.high)])
        return self._replace(y=self.y._replace(limits=self.scales()[1].widened_to(ends)))

    def scales(self) -> tuple[Scale, Scale]:
        """An axis without limits of its own shows every series, but no line so far out that the rows look flat."""
        has_rows = bool(self.having("data"))
        xs, ys, lines = [np.empty(0)], [np.empty(0)], [np.empty(0)]
        for series in self.series:
            if has_rows and series.role in ("line", "sticks"):
                lines.append(series.y)
                xs += [] if self.x.kind == "log" else [series.x]  # there, a line toward 0 would take all the room
                continue
            xs.append(series.x)
            ys.append(series.y)
            if series.errors is not None:
                ys += series.bar_ends
        y_scale = Scale(self.y, np.concatenate(ys))
        if self.y.limits is None and len(lines) > 1:
            y_scale = Scale(self.y._replace(limits=y_scale.widened_to(np.concatenate(lines))), np.empty(0))
        return Scale(self.x, np.concatenate(xs)), y_scale

    def with_gap_at_zero(self) -> "Chart":
        """Where a log axis shows 0, a line has a short stub there, and starts again at the first positive value."""
        zero_at, gap = self.x.zero_at, self.x.gap
        if zero_at is None or gap is None:
            return self

        def broken(x: Array, *heights: Array) -> list[Array]:
            kept, zeros = ~(x < zero_at * gap * (1 - 1e-9)), np.flatnonzero(x == 0)[:1]
            stub = [0.0, zero_at * gap**_STUB, np.nan] if len(zeros) else []
            return [np.append(stub, x[kept]), *(np.append(y[zeros].repeat(3), y[kept]) for y in heights)]

        series = []
        for each in self.series:
            x, y = broken(each.x, each.y) if each.role == "line" else (each.x, each.y)
            series.append(each._replace(x=x, y=y))
        bands = []
        for band in self.bands:
            x, low, high = broken(band.x, band.low, band.high)
            bands.append(band._replace(x=x, low=low, high=high))
        return self._replace(series=series, bands=bands)

    @property
    def notes(self) -> str:
        """The caption, with what its log axes leave out."""
        hidden = sum(
            int(np.count_nonzero((rows.x < 0) & (self.x.kind == "log") | (rows.y <= 0) & (self.y.kind == "log")))
            for rows in self.having("data")
            if self.y.zero_at is None
        )
        left_out = f"the log scale leaves out {counted(hidden, 'row')} at or below 0" if hidden else ""
        return self.noting(left_out).caption

    @property
    def grid(self) -> tuple[int, int]:
        """The rows and columns of its panels."""
        return max(panel.row for panel in self.panels) + 1, max(panel.column for panel in self.panels) + 1

    def in_panels(self) -> list["Chart"]:
        """A chart for each panel, with the limits of the whole. Rows have one colour in all, and lines another."""
        x, y = (scale.axis._replace(limits=scale.limits) for scale in self.scales())
        charts = []
        for panel in self.panels:
            series = [
                each._replace(index=int(each.role == "line"), label="")
                for each in self.series
                if each.index in panel.indices
            ]
            bands = [band._replace(index=1) for band in self.bands if band.index in panel.indices]
            charts.append(Chart(x, y, series, bands, title=panel.title))
        return charts


def in_rows(charts: Sequence[Chart], *, pairs_all: bool) -> list[list[Chart]]:
    """Linked charts share a row. With `pairs_all`, so do any two neighbours that are left alone."""
    rows: list[list[Chart]] = []
    for chart, following in zip_longest(charts, charts[1:]):
        is_spoken_for = following is not None and following.is_linked
        if rows and len(rows[-1]) == 1 and (chart.is_linked or (pairs_all and not is_spoken_for)):
            rows[-1].append(chart)
        else:
            rows.append([chart])
    return rows


def headed(charts: list[Chart], equation: str) -> list[Chart]:
    """Puts the equation over any chart that shows the rows."""
    return [chart._replace(equation=equation) if chart.having("data") else chart for chart in charts]


def contour_line(x: Array, y: Array, heights: Array, level: float) -> tuple[Array, Array]:
    """The line at one level, with NaN between its pieces. `heights` has an axis for x, then one for y."""
    import contourpy

    tracer = contourpy.contour_generator(z=np.ma.masked_invalid(heights.T), line_type="ChunkCombinedNan")
    traced = tracer.lines(level)[0][0]
    points = np.empty((0, 2)) if traced is None else np.asarray(traced)
    return np.interp(points[:, 0], np.arange(len(x)), x), np.interp(points[:, 1], np.arange(len(y)), y)


def round_levels(heights: Array) -> list[float]:
    """The levels of contours. They go by height, as going by area would spend them on the ripples of a plateau."""
    heights = heights[np.isfinite(heights)]
    if not len(heights):
        return []
    lowest = float(heights.min())
    rise = float(np.quantile(heights, _TOP_SHARE)) - lowest or float(heights.max()) - lowest
    levels = set()
    for number in range(1, _LEVELS + 1):
        level = lowest + rise * (number / (_LEVELS + 0.5)) ** _CROWDING
        rounded = (float(f"{level:.{digits}g}") for digits in range(1, 18))
        levels.add(next(value for value in rounded if abs(value - level) <= 0.06 * (level - lowest)))
    return sorted(level for level in levels if level > lowest)
