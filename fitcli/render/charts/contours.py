"""Lines of equal height."""

import numpy as np

from fitcli.arrays import Array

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
