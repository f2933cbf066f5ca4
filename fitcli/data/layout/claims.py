"""Whether a cell holds some statistic of the numbers above it."""

import math
import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from fitcli.arrays import Array
from fitcli.data.cells.numbers import first_mark, read_quantity
from fitcli.data.layout.rows import Row, Shape

_ROUNDED_ROWS = 5e-3  # a summary may come from rows that had more digits than are shown
_SAMPLING_ERRORS = 5  # standard errors by which a sample's mean may miss the table's
_SAMPLING_FACTOR = 2.0  # by which its other statistics may
_FAR_OUT = 1.5  # in widths of the range; above 1, as each term of a doubling series is the sum of those before it
_MOST_COLUMNS = 20  # enough to decide by
_LARGEST = 1e150  # whose square is finite


class Group(NamedTuple):
    rows: list[Row]  # all of them, or an even sample that ends with the last
    size: float


class Claim(NamedTuple):
    value: float
    rounding: float  # half of its last place
    above: Array
    is_finer: bool  # it has more decimals than any of those above
    scale: float  # the rows for each one of these, which is above 1 for a sample

    @property
    def is_ordered(self) -> bool:
        steps = np.diff(self.above)
        return bool(steps.any() and ((steps >= 0).all() or (steps <= 0).all()))

    @property
    def is_far_out(self) -> bool:
        low, high = self.above.min(), self.above.max()
        return not low - _FAR_OUT * (high - low) <= self.value <= high + _FAR_OUT * (high - low)

    def is_its(self, statistic: str, slack: float = _ROUNDED_ROWS) -> bool:
        """Under any usual definition, and as nearly as rounding and sampling allow."""
        values, count = self.above, len(self.above) * self.scale
        sd = float(values.std(ddof=1))
        spreads = [sd, float(values.std())]
        targets = {
            "sum": [values.mean() * count],
            "mean": [values.mean()],
            "median": [np.sort(values)[(len(values) - 1) // 2 : len(values) // 2 + 1].mean()],
            "min": [values.min()],
            "max": [values.max()],
            "count": [count],
            "sd": spreads,
            "sem": [spread / math.sqrt(count) for spread in spreads],
            "variance": [spread**2 for spread in spreads],
        }
        limits = (self._limits(statistic, target, sd, slack) for target in targets.get(statistic, []))
        return any(least - self.rounding <= self.value <= most + self.rounding for least, most in limits)

    def _limits(self, statistic: str, target: float, sd: float, slack: float) -> tuple[float, float]:
        if statistic in ("min", "max"):
            if self.scale == 1 or (self.is_ordered and target == self.above[-1]):
                return target, target
            return (-math.inf, target) if statistic == "min" else (target, math.inf)
        mean_error = sd * (slack if self.scale == 1 else _SAMPLING_ERRORS / math.sqrt(len(self.above)))
        if statistic in ("mean", "median"):
            return target - mean_error, target + mean_error
        if self.scale == 1:
            return target - slack * abs(target), target + slack * abs(target)
        factor = _SAMPLING_FACTOR ** (2 if statistic == "variance" else 1)
        error = mean_error * len(self.above) * self.scale if statistic == "sum" else 0
        return min(target / factor, target - error), max(target * factor, target + error)


def claims_of(row: Row, group: Group, shape: Shape) -> Iterator[Claim]:
    """One for each column in which the row, and at least two of the group, have numbers."""
    for at in shape.valued[:_MOST_COLUMNS] if shape.has_width(row) else ():
        cell, cells = row.cells[at], [other.cells[at] for other in group.rows]
        mark = first_mark([cell, *cells[:20]]) or "."
        if (value := read_quantity(cell, mark)) is None:
            continue
        numbers = [read_quantity(text, mark) for text in cells]
        above = np.array([number for number in numbers if number is not None and abs(number) < _LARGEST])
        if len(above) > 1:
            exponent, decimals = re.search(r"\d[eE]([-+]?\d{1,2})\b", cell), _decimals(cell, mark)
            last_place = 10.0 ** ((int(exponent[1]) if exponent else 0) - decimals)
            is_finer = all(decimals > _decimals(text, mark) for text in cells)
            yield Claim(value, 0.51 * last_place, above, is_finer, group.size / len(cells))


def _decimals(cell: str, mark: str) -> int:
    fraction = cell.partition(mark)[2]
    return len(fraction) - len(fraction.lstrip("0123456789"))
