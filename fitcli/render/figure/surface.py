"""A chart's heights as a surface in perspective, in the unit cube."""

from typing import Any

import numpy as np
from matplotlib.colors import Normalize

from fitcli.arrays import Array
from fitcli.render.charts.axes import Axis, Scale
from fitcli.render.charts.chart import Chart
from fitcli.render.figure import style
from fitcli.render.figure.plane import Keys, look_of, set_ticks

_MOST_POINTS = 61  # along each side; more facets would only swell an SVG
_TICKS = 5


def draw_surface(axes: Any, chart: Chart) -> Keys:
    """`axes` has matplotlib's 3d projection."""
    heights = chart.heights
    assert heights is not None
    x_scale, y_scale = chart.scales()
    z_scale = Scale(Axis(heights.name, limits=heights.span), np.empty(0))
    x, y, z = x_scale(heights.x), y_scale(heights.y), z_scale(heights.z).clip(0, 1)
    axes.computed_zorder = False  # or the surface would hide what lies on it
    rows, columns = (np.linspace(0, size - 1, min(size, _MOST_POINTS)).round().astype(int) for size in z.shape)
    axes.plot_surface(
        *np.meshgrid(x[rows], y[columns], indexing="ij"),
        z[np.ix_(rows, columns)],
        rstride=1,
        cstride=1,
        cmap=style.HEIGHT_COLOURS,
        norm=Normalize(0, 1),
        edgecolor=(1, 1, 1, 0.25),
        linewidth=0.15,
        zorder=1,
    )
    keys: Keys = []
    for series in chart.series:
        across, along = x_scale(series.x), y_scale(series.y)
        keys.append((axes.plot(across, along, _height_at(z, across, along), **look_of(chart, series))[0], series.label))
    for ruler, scale in ((axes.xaxis, x_scale), (axes.yaxis, y_scale), (axes.zaxis, z_scale)):
        set_ticks(ruler, scale, most=_TICKS)
        ruler.set_pane_color((1, 1, 1, 0))
    axes.set(xlim=(0, 1), ylim=(0, 1), zlim=(0, 1))
    axes.view_init(elev=36, azim=_lowest_corner(z))
    axes.set_box_aspect((4, 4, 2.8), zoom=0.92)
    return keys


def _lowest_corner(z: Array) -> float:
    """The bearing, in degrees, from which the least stands in the way. It is off the diagonal, to show depth."""
    corners = {-125.0: z[0, 0], -55.0: z[-1, 0], 55.0: z[-1, -1], 125.0: z[0, -1]}
    return min(corners, key=lambda bearing: np.nan_to_num(corners[bearing], nan=1.0))


def _height_at(z: Array, x: Array, y: Array) -> Array:
    """By bilinear interpolation on an even grid over the unit square, and NaN outside it."""
    is_inside = (x >= 0) & (x <= 1) & (y >= 0) & (y <= 1)
    rows, columns = (np.where(is_inside, at, 0) * (size - 1) for at, size in zip((x, y), z.shape, strict=True))
    row, column = np.minimum(rows.astype(int), z.shape[0] - 2), np.minimum(columns.astype(int), z.shape[1] - 2)
    near = z[row, column] + (columns - column) * (z[row, column + 1] - z[row, column])
    far = z[row + 1, column] + (columns - column) * (z[row + 1, column + 1] - z[row + 1, column])
    return np.where(is_inside, near + (rows - row) * (far - near), np.nan)
