"""A map of heights: shaded where there is colour, and otherwise in lettered contours or in tones."""

import numpy as np

from fitcli.arrays import Array
from fitcli.render.charts.axes import Scale, round_label
from fitcli.render.charts.chart import Chart, Heights
from fitcli.render.charts.contours import contour_line
from fitcli.render.terminal.canvas import Canvas, Ink
from fitcli.render.terminal.marks import GREY
from fitcli.render.terminal.screen import Line, Screen

# From dark blue through green to yellow: lightness alone orders them, for readers who can't tell the hues.
_SHADES = (17, 25, 31, 37, 78, 149, 227)
_TONES = ".:-=+#@"  # the same in ink
_LETTERS = "abcdefghij"


def height_at(heights: Heights, across: Array, up: Array) -> Array:
    """By bilinear interpolation, at shares of the way along each side."""
    z = heights.z
    i, j = (np.nan_to_num(share).clip(0, 1) * (count - 1) for share, count in zip((across, up), z.shape, strict=True))
    left, below = np.minimum(i.astype(int), z.shape[0] - 2), np.minimum(j.astype(int), z.shape[1] - 2)
    near, far = (z[left, row] * (left + 1 - i) + z[left + 1, row] * (i - left) for row in (below, below + 1))
    return np.asarray(near * (below + 1 - j) + far * (j - below))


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


def heights_key(screen: Screen, chart: Chart) -> list[Line]:
    """The shades with the levels between them, or the level of each letter."""
    heights = chart.heights
    assert heights is not None
    labels = list(map(round_label, heights.levels))
    if not screen.has_colour and not chart.in_perspective and heights.is_convex:
        return [[(f"{letter} {heights.name}={label} ", "")] for letter, label in zip(_LETTERS, labels, strict=False)]
    if not labels or (chart.in_perspective and not screen.has_colour and not screen.ascii_only):  # a mesh
        return []
    tops = np.array([*heights.levels, np.inf])
    if screen.has_colour:
        swatches = [("  ", f"on color({shade})") for shade in shades(heights, tops)]
    else:
        swatches = [(tone + tone, "") for tone in tones(heights, tops).tolist()]
    steps: list[Line] = [[swatch, (f" {label}", "")] for swatch, label in zip(swatches, labels, strict=False)]
    return [[(heights.name, "bold")], *steps, [swatches[-1]]]
