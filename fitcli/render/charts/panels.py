"""Small multiples: when lines need panels of their own, and where each panel goes."""

import math
import re
from collections.abc import Sequence

import numpy as np

from fitcli.arrays import Array
from fitcli.render.charts.chart import Chart, Panel

_FEWEST_CROWDED_LINES = 3  # two can always be told apart
_MOST_PANELS = 100
_CLOSE = 0.06  # of the plot's height; lines that are this close for most of their length hide each other
_PROBES = np.linspace(0, 1, 41)  # across the plot
_WELL = r"([A-Pa-p])(0?[1-9]|1[0-9]|2[0-4])"  # A1 to P24, as on a plate of up to 384


def lines_overlap(chart: Chart) -> bool:
    """Whether most of the lines run so close to another that they, or their rows, can't be told apart."""
    x_scale, y_scale = chart.scales()
    lines = [series for series in chart.series if series.role == "line"]
    if len(lines) < _FEWEST_CROWDED_LINES:
        return False
    heights = np.array([_heights_across(x_scale(line.x), y_scale(line.y)) for line in lines])
    gaps = np.abs(heights[:, None] - heights)  # NaN where either of a pair does not reach
    shared, close = np.count_nonzero(~np.isnan(gaps), axis=-1), np.count_nonzero(gaps < _CLOSE, axis=-1)
    is_twin = (close > 0.75 * shared) & ~np.eye(len(lines), dtype=bool)
    return bool(is_twin.any(axis=1).mean() > 0.5)


def _heights_across(x: Array, y: Array) -> Array:
    order = np.argsort(x)
    return np.interp(_PROBES, x[order], y[order], left=np.nan, right=np.nan)


def suit_panels(titles: Sequence[str]) -> bool:
    """Whether they are few enough for a page, or else the wells of a plate."""
    return len(titles) <= _MOST_PANELS or bool(_places_on_plate(titles))


def panels_for(titles: Sequence[str], *, shares_rows: bool = False) -> list[Panel]:
    """One for each line, in a grid that is about square. Wells keep their places on the plate.

    The indices are those that `lines_chart` gives: rows that all the lines share have 0, and the lines follow.
    """
    across = len(titles) if len(titles) <= 3 else math.ceil(math.sqrt(len(titles)))
    places = _places_on_plate(titles) or [divmod(at, across) for at in range(len(titles))]
    return [
        Panel(title, (0, at + 1) if shares_rows else (at,), *place)
        for at, (title, place) in enumerate(zip(titles, places, strict=True))
    ]


def _places_on_plate(titles: Sequence[str]) -> list[tuple[int, int]]:
    """None unless each title names another well. Rows and columns that hold no well are left out."""
    wells = [(found[1].upper(), int(found[2])) for title in titles if (found := re.fullmatch(_WELL, title))]
    letters, numbers = sorted({letter for letter, _ in wells}), sorted({number for _, number in wells})
    is_mostly_full = len(titles) > len(letters) * len(numbers) / 2
    if len(set(wells)) < len(titles) or min(len(letters), len(numbers)) < 2 or not is_mostly_full:
        return []
    return [(letters.index(letter), numbers.index(number)) for letter, number in wells]
