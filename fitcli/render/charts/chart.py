"""A chart says what each of its parts is. The terminal and the figure each choose colours and marks for them."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np

from fitcli.arrays import Array
from fitcli.render.charts.axes import Axis, Scale

Role = Literal[
    "data",  # points, one for each row
    "line",  # a fit, or J; NaN breaks it
    "scores",  # a few points, joined by a line
    "guide",  # a faint line to judge the rest by
    "path",  # the steps of descent, joined by a line
    "start",  # of descent
    "best",  # a minimum, or the winner of a comparison
]
MOST_STYLES = 12  # the indices that a back end must tell apart


class Series(NamedTuple):
    role: Role
    x: Array
    y: Array
    label: str = ""  # for the legend; empty is left out of it
    # Parts with one index belong together, as a group's rows, line and band do.
    index: int = 0  # type: ignore[assignment]
    errors: Array | None = None  # each point's bar reaches this far above and below it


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

    @property
    def span(self) -> tuple[float, float]:
        """The heights that a surface shows. A wall far above the last contour is cut off, or all else looks flat."""
        finite = self.z[np.isfinite(self.z)]
        if not self.levels:
            return (float(finite.min()), float(finite.max())) if len(finite) else (0.0, 1.0)
        low = float(finite.min())
        return low, min(float(finite.max()), low + 3 * (self.levels[-1] - low))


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
    is_optional: bool = False  # a terminal that is short of room gives it to the other charts

    def with_bands_in_view(self) -> "Chart":
        """For a back end that draws them all. The view grows by at most its own height on each side."""
        if not self.bands:
            return self
        ends = np.concatenate([end for band in self.bands for end in (band.low, band.high)])
        return self._replace(y=self.y._replace(limits=self.scales()[1].widened_to(ends)))

    def scales(self) -> tuple[Scale, Scale]:
        """An axis without limits of its own shows all of every series."""
        xs, ys = [np.empty(0)], [np.empty(0)]
        for series in self.series:
            xs.append(series.x)
            ys.append(series.y)
            if series.errors is not None:
                ys += [series.y - series.errors, series.y + series.errors]
        return Scale(self.x, np.concatenate(xs)), Scale(self.y, np.concatenate(ys))


_LEVELS = 6
_TOP_SHARE = 0.93  # of the map lies below the top; the rest may be a wall that would flatten all else
_CROWDING = 1.8  # levels rise as this power of their number, which spaces the rings of a bowl about evenly


def contour_line(x: Array, y: Array, heights: Array, level: float) -> tuple[Array, Array]:
    """The line at one level, with NaN between its pieces. `heights` has an axis for x, then one for y."""
    import contourpy

    tracer = contourpy.contour_generator(z=np.ma.masked_invalid(heights.T), line_type="ChunkCombinedNan")
    traced = tracer.lines(level)[0][0]
    points = np.empty((0, 2)) if traced is None else np.asarray(traced)
    return np.interp(points[:, 0], np.arange(len(x)), x), np.interp(points[:, 1], np.arange(len(y)), y)


def round_levels(heights: Array) -> list[float]:
    """Spaced by height and not by area, which would spend them all on the ripples of a plateau."""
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
