"""A quantity over two axes, such as J: as a map of its heights, or as a surface in perspective."""

import math
from typing import NamedTuple

import numpy as np

from fitcli.arrays import Array
from fitcli.render.charts.axes import Scale, round_labels
from fitcli.render.charts.chart import Chart, Heights, contour_line
from fitcli.render.charts.perspective import CORNERS, height_at, rise_at, series_on_floor, viewpoint
from fitcli.render.terminal.canvas import UNPAINTED, Canvas, Ink
from fitcli.render.terminal.marks import GREY, Pen
from fitcli.render.terminal.screen import Line, Screen, width_of
from fitcli.render.text import number

# From dark blue through green to yellow: lightness alone orders them, for readers who can't tell the hues.
_SHADES = (17, 25, 31, 37, 78, 149, 227)
_TONES = ".:-=+#@"  # the same in ink
_LETTERS = "abcdefghij"


def _grades(heights: Heights, z: Array) -> Array:
    """Which of the shades each height takes. What is undefined counts as highest."""
    return np.asarray(np.searchsorted(heights.levels, z) * (len(_SHADES) - 1) // max(len(heights.levels), 1))


def shades(heights: Heights, z: Array) -> Array:
    return np.array(_SHADES)[_grades(heights, z)]


def tones(heights: Heights, z: Array) -> Array:
    return np.array(list(_TONES))[_grades(heights, z)]


def draw_map(screen: Screen, canvas: Canvas, heights: Heights, x_scale: Scale, y_scale: Scale) -> None:
    if screen.has_colour:
        z = height_at(heights, *np.meshgrid(*canvas.centres(down=2)))
        canvas.paint(shades(heights, z), in_halves=not screen.ascii_only)
        return
    if not heights.is_convex:  # its cliffs would make a tangle of contours
        canvas.fill(tones(heights, height_at(heights, *np.meshgrid(*canvas.centres()))))
        return
    lines = [contour_line(heights.x, heights.y, heights.z, level) for level in heights.levels]
    for letter, (x, y) in zip(_LETTERS, lines, strict=False):
        canvas.line(x_scale(x), y_scale(y), GREY, letter if screen.ascii_only else None)
    for letter, (x, y) in zip(_LETTERS, lines, strict=False):
        spots = np.flatnonzero(~np.isnan(x))
        spots = spots[[int(len(spots) * share) for share in (0.2, 0.7)]] if len(spots) else spots
        canvas.mark(x_scale(x[spots]), y_scale(y[spots]), letter, Ink())


def heights_key(screen: Screen, chart: Chart, width: int) -> list[Line]:
    """The shades with the levels between them, or the level of each letter. A narrow key names only the end levels."""
    heights = chart.heights
    assert heights is not None
    labels = round_labels(heights.levels)
    if not screen.has_colour and not chart.in_perspective and heights.is_convex:
        keys: list[Line] = [[(f"{key} {heights.name}={at} ", "")] for key, at in zip(_LETTERS, labels, strict=False)]
        return keys if _fits(keys, width) else [*keys[:1], [(screen.shown("… "), "")], *keys[-1:]]
    if not labels or (chart.in_perspective and not screen.has_colour and not screen.ascii_only):  # a mesh
        return []
    tops = np.array([*heights.levels, np.inf])
    if screen.has_colour:
        swatches = [("  ", f"on color({shade})") for shade in shades(heights, tops)]
    else:
        swatches = [(tone + tone, "") for tone in tones(heights, tops).tolist()]
    steps: list[Line] = [[swatch, (f" {label}", "")] for swatch, label in zip(swatches, labels, strict=False)]
    keys = [[(heights.name, "bold")], *steps, [swatches[-1]]]
    return keys if _fits(keys, width) else [*keys[:2], swatches[1:-1], [(labels[-1], "")], keys[-1]]


def _fits(keys: list[Line], width: int) -> bool:
    return sum(width_of(key) + 1 for key in keys) <= width + 1


_DISTANCE = 3.0  # of the eye from the middle of the floor
_EYE_HEIGHT = 3.5
_RAY_STEPS = 300
_COLUMNS_A_SQUARE = 8  # of the mesh
_MOST_ASPECT = 4  # columns to a row; a wider picture would look flat


class _View:
    """A surface in perspective.

    The floor is the unit square, and heights run from 0 to 1. Each column of the picture is a ray along the floor from
    the eye. Walking along it, a point can be seen if it stands above all that came before: the floating horizon.
    """

    def __init__(self, heights: Heights) -> None:
        self.heights = heights
        self.low, self.high = heights.span
        self.near, angle = viewpoint(heights)
        shares = np.linspace(0, 1, 25)
        self.ahead = np.array([math.cos(angle), math.sin(angle)])
        self.right = np.array([math.sin(angle), -math.cos(angle)])
        across, up = np.meshgrid(shares, shares)
        x, floor = self._seen(across, up, np.zeros(up.shape))
        top = max(self._seen(across, up, self.rise(across, up))[1].max(), self._seen(*self.left_corner, rise=1.0)[1])
        self._frame = x.min(), np.ptp(x), floor.min(), top - floor.min()

    @property
    def left_corner(self) -> tuple[Array, Array]:
        return CORNERS[self.near - 1, 0], CORNERS[self.near - 1, 1]

    def rise(self, across: Array, up: Array) -> Array:
        return rise_at(self.heights, across, up)

    def _seen(self, across: Array, up: Array, rise: Array | float) -> tuple[Array, Array]:
        depth = _DISTANCE + (across - 0.5) * self.ahead[0] + (up - 0.5) * self.ahead[1]
        aside = (across - 0.5) * self.right[0] + (up - 0.5) * self.right[1]
        return aside / depth, (rise - _EYE_HEIGHT) / depth

    def project(self, across: Array, up: Array, rise: Array | float) -> tuple[Array, Array]:
        """Maps a point over the floor to the canvas's unit square."""
        (x, y), (left, width, bottom, height) = self._seen(across, up, rise), self._frame
        return (x - left) / width, (y - bottom) / height

    def cast(self, x: Array, y: Array) -> "_Hits":
        """What is seen at each row y and column x of the canvas."""
        depth = _DISTANCE + np.linspace(-0.71, 0.71, _RAY_STEPS)  # the floor's half diagonal each way
        aside = (self._frame[0] + x[:, None] * self._frame[1]) * depth
        across, up = (0.5 + (depth - _DISTANCE) * self.ahead[axis] + aside * self.right[axis] for axis in (0, 1))
        is_on_floor = (np.abs(across - 0.5) <= 0.5) & (np.abs(up - 0.5) <= 0.5)
        seen = np.where(is_on_floor, self.project(across, up, self.rise(across, up))[1], -np.inf)
        horizons = np.maximum.accumulate(seen, axis=1)
        steps = np.array([np.searchsorted(horizon, y) for horizon in horizons]).T
        # What lies below a ray's first point on the surface is under its near edge.
        is_hit = (steps > is_on_floor.argmax(axis=1)) & (steps < _RAY_STEPS)
        at = np.arange(len(x)), np.minimum(steps, _RAY_STEPS - 1)
        return _Hits(is_hit, across[at], up[at])


class _Hits(NamedTuple):
    is_hit: Array
    across: Array
    up: Array


def surface_lines(screen: Screen, chart: Chart, pen: Pen, width: int, rows: int) -> list[Line]:
    assert chart.heights is not None
    view = _View(chart.heights)
    ends = [number(value, 3) for value in (view.low, view.high)]
    margin = max(map(len, ends)) + 1
    canvas = Canvas(max(min(width - margin, _MOST_ASPECT * rows), 2), rows - 1)
    _draw_stand(screen, canvas, view)
    _draw_surface(screen, canvas, view)
    placed = []
    for series in series_on_floor(chart, (_EYE_HEIGHT - 0.5) / _DISTANCE):
        x, y = view.project(series.x, series.y, view.rise(series.x, series.y))
        placed.append(series._replace(x=x, y=y))
    pen.draw_placed(canvas, placed)
    x, y = view.project(*view.left_corner, rise=np.array([0.0, 1.0]))
    label_of_row = dict(zip(canvas.cells(np.zeros(2), y.clip(0, 1))[0].tolist(), ends, strict=True))
    lines = [
        [(label_of_row.get(row, "").rjust(margin - 1) + " ", ""), *cells, (last.rstrip() if not style else last, style)]
        for row, (*cells, (last, style)) in enumerate(canvas.lines())
    ]
    return [*lines, _floor_names(screen, chart, view, margin + canvas.columns, width)]


def _draw_stand(screen: Screen, canvas: Canvas, view: _View) -> None:
    """The two near edges of the floor, and a post at each of their ends."""
    corners = CORNERS[[view.near - 1, view.near, (view.near + 1) % 4]]
    canvas.line(*view.project(corners[:, 0], corners[:, 1], 0.0), GREY, "'" if screen.ascii_only else None)
    for corner, top in zip(corners, [1.0, *view.rise(*corners[1:].T)], strict=True):
        x, y = view.project(corner[0], corner[1], np.array([0.0, top]))
        canvas.line(np.full(2, x), y, GREY, "|" if screen.ascii_only else None)


def _draw_surface(screen: Screen, canvas: Canvas, view: _View) -> None:
    heights = view.heights
    if screen.has_colour:
        hits = view.cast(*canvas.centres(down=2))
        colours = shades(heights, height_at(heights, hits.across, hits.up))
        canvas.paint(np.where(hits.is_hit, colours, UNPAINTED), in_halves=not screen.ascii_only)
    elif screen.ascii_only:
        hits = view.cast(*canvas.centres())
        canvas.fill(np.where(hits.is_hit, tones(heights, height_at(heights, hits.across, hits.up)), ""))
    else:
        hits = view.cast(*canvas.centres(across=2, down=4))
        count = max(canvas.columns // _COLUMNS_A_SQUARE, 6)
        across, up = (np.minimum(share * count, count - 1).astype(int) for share in (hits.across, hits.up))
        squares = np.pad(np.where(hits.is_hit, across * count + up, -1), ((1, 0), (1, 0)), constant_values=-1)
        is_edge = (squares[1:, 1:] != squares[:-1, 1:]) | (squares[1:, 1:] != squares[1:, :-1])
        canvas.put_dots(np.nonzero(is_edge), GREY)


def _floor_names(screen: Screen, chart: Chart, view: _View, picture_width: int, width: int) -> Line:
    """Under each near edge, its parameter between the values at its left and right ends."""
    names: list[Line] = []
    for first in (view.near - 1, view.near):
        start, end = CORNERS[first], CORNERS[(first + 1) % 4]
        side = int(start[0] == end[0])
        axis, grid = (chart.x, view.heights.x) if side == 0 else (chart.y, view.heights.y)
        left, right = (number(grid[-1] if corner[side] else grid[0], 4) for corner in (start, end))
        span = f" {left} to {right}"
        name, room = screen.shown(axis.name), max(width // 2 - 1 - len(span), 6)
        name = screen.shortened(name if len(name) <= room else name.partition(" (")[0], room)  # θ0 (intercept)
        names.append([(name, "bold"), (span, "")])
    spare = min(picture_width, width) - sum(map(width_of, names))
    if sum(map(width_of, names)) + 1 > width:
        return [(screen.shortened(" ".join(name[0][0] for name in names), width), "bold")]
    return [("".ljust(spare // 4), ""), *names[0], (" ".ljust(spare // 2), ""), *names[1]]
