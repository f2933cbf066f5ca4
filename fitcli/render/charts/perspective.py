"""A chart's heights as a surface over the unit square, and the side from which it is best seen."""

import math

import numpy as np

from fitcli.arrays import Array
from fitcli.render.charts.chart import Chart, Heights, Series

CORNERS = np.array([[0, 0], [1, 0], [1, 1], [0, 1]], float)  # anticlockwise
_TURN = math.radians(20)  # from a diagonal, so that one near edge is seen nearly face on
_FAN = np.radians([-25, -12, 0, 12, 25])  # of the lines of sight that are followed out from the lowest point


def height_at(heights: Heights, across: Array, up: Array) -> Array:
    """Interpolates the height bilinearly, at shares of the way along each side."""
    z = heights.z
    i, j = (np.nan_to_num(share).clip(0, 1) * (count - 1) for share, count in zip((across, up), z.shape, strict=True))
    left, below = np.minimum(i.astype(int), z.shape[0] - 2), np.minimum(j.astype(int), z.shape[1] - 2)
    near, far = (z[left, row] * (left + 1 - i) + z[left + 1, row] * (i - left) for row in (below, below + 1))
    return np.asarray(near * (below + 1 - j) + far * (j - below))


def rise_at(heights: Heights, across: Array, up: Array) -> Array:
    """The same, from 0 at the bottom of the surface to 1 at its top. What is undefined counts as highest."""
    low, high = heights.span
    shares = (height_at(heights, across, up) - low) / (high - low or 1.0)
    return np.asarray(np.nan_to_num(shares, nan=1.0).clip(0, 1))


def viewpoint(heights: Heights) -> tuple[int, float]:
    """The corner nearest to the eye, and the bearing along which it looks, in radians.

    Of two bearings from each corner, it is the one on which the least stands between the eye and the lowest point.
    """
    heights = heights.leader or heights
    lowest = np.unravel_index(np.nan_to_num(heights.z, nan=np.inf).argmin(), heights.z.shape)
    start, distances = np.divide(lowest, np.subtract(heights.z.shape, 1)), np.linspace(0, 0.5, 40)[:, None]

    def obstruction(view: tuple[int, float]) -> float:
        bearings = view[1] + _FAN
        return float(
            rise_at(heights, start[0] - distances * np.cos(bearings), start[1] - distances * np.sin(bearings)).mean()
        )

    diagonals = [math.atan2(0.5 - y, 0.5 - x) for x, y in CORNERS]
    views = [(corner, diagonal + turn) for corner, diagonal in enumerate(diagonals) for turn in (_TURN, -_TURN)]
    return min(views, key=obstruction)


def series_on_floor(chart: Chart, steepness: float) -> list[Series]:
    """Places the series in the unit square, with NaN outside it. Steps that the surface hides become a faint line.

    `steepness` is the rise of a line of sight for each unit along the floor.
    """
    assert chart.heights is not None
    (x_scale, y_scale), bearing = chart.scales(), viewpoint(chart.heights)[1]
    distances, placed = np.linspace(0.02, 1, 50)[:, None], []
    for series in chart.series:
        across, up = x_scale(series.x), y_scale(series.y)
        series = series._replace(x=np.where(_is_on_floor(across, up), across, np.nan), y=up)
        if series.role == "path":
            sight = across - distances * math.cos(bearing), up - distances * math.sin(bearing)
            is_above = rise_at(chart.heights, *sight) > rise_at(chart.heights, across, up) + steepness * distances
            is_hidden = (is_above & _is_on_floor(*sight)).any(axis=0) & ~np.isnan(series.x)
            if is_hidden.any():
                placed.append(series._replace(role="guide", label="hidden steps"))
                series = series._replace(x=np.where(is_hidden, np.nan, series.x))
        placed.append(series)
    return placed


def _is_on_floor(across: Array, up: Array) -> Array:
    return np.asarray((np.abs(across - 0.5) <= 0.5) & (np.abs(up - 0.5) <= 0.5))
