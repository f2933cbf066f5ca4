"""A flat chart on a pair of matplotlib's axes.

The chart's own scales choose the limits and the ticks, so a figure has those of the screen, for dates, categories and
blank doses too.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.axis import Axis as Ruler
from matplotlib.colors import BoundaryNorm
from matplotlib.patheffects import withStroke

from fitcli.arrays import Array
from fitcli.render.charts.axes import Scale, round_labels
from fitcli.render.charts.chart import Chart, Heights, Regions, Series
from fitcli.render.figure import style

Keys = list[tuple[Any, str]]  # for a legend: an artist or a container of them, and its label

_NAME_WIDTH = 46  # in letters, of a line of an axis's name
_LEAST_NAME_WIDTH = 14
_TICK_LETTERS_AN_INCH = 11  # along an x axis
_SMALL_PANEL = 2.0  # inches; a smaller one has smaller marks
_LEAST_SPAN = 1e-11  # of an axis, as a share of its values, for matplotlib to keep enough digits
_MARGIN = 0.04  # of an axis, at each end
_LONE_SHADE, _SHARED_SHADE = 0.18, 0.09  # the opacity of a band, which adds up where several overlap
_MANY_POINTS = 300  # beyond which marks are small and translucent
_STEP_SPACING = 0.028  # of the plot; steps that are closer together share a dot
_MOST_UPRIGHT_LEVELS = 6
_LEVEL_WIDTH = 16
_UPRIGHT_PAD = 10  # points
_BREAK = 0.6  # of the way from 0 to the least positive value of a log axis


class _Placement:
    """Where matplotlib is to draw the values of a scale.

    That is at the values themselves, so that a caller can add to the figure. Where matplotlib would overflow or lose
    their digits, it is at their share of the way along the axis.
    """

    def __init__(self, scale: Scale) -> None:
        self.scale = scale
        size, span = max(abs(scale.low), abs(scale.high)), scale.high - scale.low
        is_log = scale.axis.kind == "log"
        self._is_in_units = size < (100 if is_log else 1e100) and span > max(_LEAST_SPAN * size, 1e-100)
        self.is_log = is_log and self._is_in_units

    def at_shares(self, shares: Array) -> Array:
        if not self._is_in_units:
            return shares
        values = self.scale.low + shares * (self.scale.high - self.scale.low)
        return np.asarray(10 ** values.clip(-300, 300) if self.is_log else values)

    def __call__(self, values: Array) -> Array:
        return self.at_shares(self.scale(values))

    def reach(self, low: Array, high: Array) -> tuple[Array, Array]:
        low, high = self.scale.reach(low, high)
        return self.at_shares(low), self.at_shares(high)


def draw_plane(axes: Axes, chart: Chart, size: tuple[float, float], x_scale: Scale | None = None) -> Keys:
    """`size` is about the room that it has, in inches. A strip is given the `x_scale` of the chart above it."""
    (width, height), chart = size, chart.with_gap_at_zero()
    own_x_scale, y_scale = chart.with_bands_in_view().scales()
    x_scale = x_scale or own_x_scale
    across, up = _Placement(x_scale), _Placement(y_scale)
    axes.set(xscale="log" if across.is_log else "linear", yscale="log" if up.is_log else "linear", autoscale_on=False)
    axes.minorticks_off()
    if chart.heights:
        _draw_map(axes, chart.heights, across, up)
    if chart.regions:
        _draw_regions(axes, chart.regions, across, up)
    margin = 0.0 if chart.heights or chart.regions else _MARGIN
    keys: Keys = []
    for series in chart.series:
        x, y, look = across(series.x), up(series.y), look_of(chart, series)
        if max(size) < _SMALL_PANEL:
            look |= {"markersize": look.get("markersize", 0) * max(max(size) / _SMALL_PANEL, 0.4), "linewidth": 1.0}
        if series.errors is not None:
            ends = up.reach(*series.bar_ends)
            axes.vlines(x, *ends, color=look["color"], linewidth=0.8, alpha=look["alpha"])
        # On a map, which has no margin, a mark at the edge must not be cut.
        is_inside = np.all(np.abs(np.array([x_scale(series.x), y_scale(series.y)]) - 0.5) <= 0.5)
        (line,) = axes.plot(x, y, clip_on=bool(margin or not is_inside), **look)
        if series.is_numbered:
            _number_points(axes, x, y)
        if series.role == "means" and series.label:  # its key shows a bar, and belongs to no one group
            keys.append((axes.errorbar([], [], yerr=[], fmt="o", color=style.GREY, linewidth=0.8), series.label))
            continue
        has_sigmas = series.role == "data" and series.label and series.errors is not None
        keys.append((line, f"{series.label} ± σ" if has_sigmas else series.label))
    shade = _LONE_SHADE if len(chart.bands) == 1 else _SHARED_SHADE
    for band in chart.bands:
        ends, colour = up.reach(band.low, band.high), style.colour_of(band.index)
        keys.append((axes.fill_between(across(band.x), *ends, color=colour, alpha=shade, linewidth=0), band.label))

    view = np.array([-margin, 1 + margin])
    axes.set(xlim=across.at_shares(view), ylim=up.at_shares(view))
    set_ticks(axes.xaxis, x_scale, across, most=9, room=round(width * _TICK_LETTERS_AN_INCH))
    set_ticks(axes.yaxis, y_scale, up, most=min(round(3 + height), 7), name_width=round(height * style.LETTERS_AN_INCH))
    if chart.x.zero_at and chart.x.gap:
        _mark_break(axes, across(np.array([chart.x.zero_at * chart.x.gap**_BREAK]))[0])
    if len(axes.get_ylabel()) == 1:  # a lone J on its side is hard to know
        axes.set_ylabel(axes.get_ylabel(), rotation=0, labelpad=_UPRIGHT_PAD)
    if len(chart.x.labels) > _MOST_UPRIGHT_LEVELS:
        axes.tick_params("x", labelrotation=90)
    return keys


def _mark_break(axes: Axes, x: float) -> None:
    """Two strokes through the x axis show that 0, on their left, is not on the log scale."""
    blank = {"facecolor": "white", "edgecolor": "none", "pad": 0}
    axes.text(x, 0, "//", transform=axes.get_xaxis_transform(), ha="center", va="center", bbox=blank)


def _number_points(axes: Axes, x: Array, y: Array) -> None:
    outlined = [withStroke(linewidth=2, foreground="white")]
    for number, point in enumerate(zip(x[1:], y[1:], strict=True), 1):
        axes.annotate(str(number), point, (4, 2), textcoords="offset points", fontsize="x-small", path_effects=outlined)


def move_series(axes: Axes, chart: Chart) -> None:
    """Moves the series that the axes already have to their places in the next frame of an animation."""
    chart = chart.with_gap_at_zero()
    across, up = map(_Placement, chart.scales())
    for line, series in zip(axes.lines, chart.series, strict=True):
        line.set(data=(across(series.x), up(series.y)), markevery=look_of(chart, series).get("markevery"))
        line.set_clip_on(series.role != "best")


def look_of(chart: Chart, series: Series) -> dict[str, Any]:
    """The keywords of matplotlib's `plot`."""
    look: dict[str, Any] = {"color": style.colour_of(series.index), "linestyle": "none", "alpha": 1.0}
    outlined = {"markerfacecolor": "white", "markeredgecolor": "black", "markeredgewidth": 0.8, "zorder": 4}
    match series.role:
        case "data":
            is_crowded = sum(len(each.x) for each in chart.having("data")) > _MANY_POINTS
            look |= {"marker": style.marker_of(series.index), "markeredgewidth": 0, "zorder": 2}
            if chart.having("means"):
                return look | {"markersize": 3.5, "alpha": 0.4}
            return look | ({"markersize": 3, "alpha": 0.45} if is_crowded else {"markersize": 5, "alpha": 0.85})
        case "means":
            return look | {"marker": style.marker_of(series.index), "markeredgewidth": 0, "markersize": 6, "zorder": 3}
        case "choice":
            return look | {"color": "black", "linestyle": "dotted", "linewidth": 1.2, "zorder": 1.5}
        case "line" | "scores":
            # Lines that the legend names need dashes of their own; the others are told by the rows around them.
            named = [each.index for each in chart.having(series.role) if each.label]
            turn = named.index(series.index) if series.label else 0
            marker = style.marker_of(series.index) if series.role == "scores" else "none"
            return look | {"linestyle": style.dashes_of(turn), "marker": marker, "markersize": 4, "zorder": 3}
        case "guide":
            return look | {"color": style.GREY, "linestyle": "dashed", "linewidth": 0.8, "zorder": 1.5}
        case "path":
            look |= {"linestyle": "solid", "linewidth": 1.1, "zorder": 3, "markevery": _spaced_steps(chart, series)}
            look |= {"marker": style.marker_of(series.index - 1), "markersize": 3.2, "markeredgewidth": 0}
            return look | {"path_effects": [withStroke(linewidth=2, foreground="white")]}  # to show on any shade
        case "sticks":
            return look | {"color": style.GREY, "linestyle": "solid", "linewidth": 0.9, "zorder": 1.8}
        case "current":
            look |= {"marker": style.marker_of(series.index - 1), "markersize": 8, "zorder": 5}
            return look | {"markeredgecolor": "white", "markeredgewidth": 1.2}
        case "start":
            return look | outlined | {"marker": "^", "markersize": 7}
        case "best":
            return look | outlined | {"marker": "*", "markersize": 13}


def _spaced_steps(chart: Chart, path: Series) -> list[int]:
    """The steps that get a dot: every one, until they are too short to tell apart."""
    x_scale, y_scale = chart.scales()
    lengths = np.nan_to_num(np.hypot(np.diff(x_scale(path.x)), np.diff(y_scale(path.y))))
    stretches = np.cumsum(lengths) // _STEP_SPACING
    return [0, *(np.flatnonzero(np.diff(stretches, prepend=0)) + 1).tolist()]


def set_ticks(
    ruler: Ruler,
    scale: Scale,
    place: Callable[[Array], Array] | None = None,
    *,
    most: int,
    room: int | None = None,
    name_width: int = _NAME_WIDTH,
) -> None:
    """Sets the ticks and the name of an axis. Without `place`, a value lies at its share of the way along."""
    values, labels = scale.ticks(most, room)
    if scale.axis.labels:
        labels = [style.lettering(label, _LEVEL_WIDTH) for label in labels]
    elif scale.axis.kind != "date":
        labels = [label.replace("-", "−") for label in labels]
    ruler.set_ticks((place or scale)(np.array(values)), labels)
    ruler.set_label_text(style.lettering(scale.axis.title, max(name_width, _LEAST_NAME_WIDTH), most_lines=2))


def _draw_map(axes: Axes, heights: Heights, across: _Placement, up: _Placement) -> None:
    if len(heights.levels) < 2:  # J is flat
        return
    colours, grid = colormaps[style.HEIGHT_COLOURS], (across(heights.x), up(heights.y))
    steps = BoundaryNorm(heights.levels, colours.N, extend="both")  # as the levels are not evenly spaced
    z = np.ma.masked_invalid(heights.z.T)
    shading = axes.contourf(*grid, z, heights.levels, cmap=colours, norm=steps, extend="both", zorder=0)
    axes.contour(*grid, z, heights.levels, colors="white", linewidths=0.4, zorder=1)
    key = axes.figure.colorbar(shading, ax=axes)
    key.ax.set_title(heights.name, fontsize="medium")
    key.set_ticks(heights.levels, labels=round_labels(heights.levels))


def _draw_regions(axes: Axes, regions: Regions, across: _Placement, up: _Placement) -> None:
    for index in range(regions.indices.max() + 1):
        is_inside = np.where(np.equal(regions.indices.T, index), 1.0, 0.0)
        grid = across(regions.x), up(regions.y)
        axes.contourf(*grid, is_inside, [0.5, 1.5], colors=[style.colour_of(index)], alpha=0.14, zorder=0)
