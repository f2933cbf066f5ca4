"""A chart's heights as a surface in perspective, in the unit cube."""

from typing import Any

import numpy as np
from matplotlib.colors import Normalize

from fitcli.render.charts.axes import Axis, Scale
from fitcli.render.charts.chart import Chart
from fitcli.render.charts.perspective import rise_at, series_on_floor, viewpoint
from fitcli.render.figure import style
from fitcli.render.figure.plane import Keys, look_of, set_ticks

_MOST_POINTS = 61  # along each side; more facets would only swell an SVG
_TICKS = 5
_BOX_HEIGHT = 0.7  # of a side of the floor
_OVER_A_BOWL, _OVER_RIDGES = 36, 52  # the height of the eye, in degrees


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
    elevation = _OVER_A_BOWL if (heights.leader or heights).is_convex else _OVER_RIDGES
    unit_square = chart._replace(x=Axis("", limits=(0, 1)), y=Axis("", limits=(0, 1)))
    keys: Keys = []
    for series in series_on_floor(chart, np.tan(np.radians(elevation)) / _BOX_HEIGHT):
        (line,) = axes.plot(series.x, series.y, rise_at(heights, series.x, series.y), **look_of(unit_square, series))
        keys.append((line, series.label))
    for ruler, scale in ((axes.xaxis, x_scale), (axes.yaxis, y_scale), (axes.zaxis, z_scale)):
        set_ticks(ruler, scale, most=_TICKS)
        ruler.set_pane_color((1, 1, 1, 0))
    axes.set(xlim=(0, 1), ylim=(0, 1), zlim=(0, 1))
    axes.view_init(elev=elevation, azim=np.degrees(viewpoint(heights)[1]) + 180)
    axes.set_box_aspect((1, 1, _BOX_HEIGHT), zoom=0.92)
    return keys
