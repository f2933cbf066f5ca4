"""Whether a cell holds some statistic of the numbers above it."""

import math
import re

import numpy as np

from fitcli.arrays import Array
from fitcli.data.cells.numbers import read_quantity

_ROUNDED_ROWS = 5e-3  # a summary may come from rows that had more digits than are shown
_SAMPLING_ERRORS = 5  # standard errors by which a sample's mean may miss the table's
_SAMPLED_SPREAD = 2.0  # the factor by which a sample's spread may miss the table's
_UNEVEN_STEPS = 3  # the factor by which a series may outrun its pace so far
_LARGEST = 1e150  # whose square is finite


class Claim:
    def __init__(self, above: list[str], cell: str, count: int) -> None:
        """`above` are the `count` cells above this one, or a sample of them."""
        readings = {mark: [read_quantity(text, mark) for text in (cell, *above)] for mark in ".,"}
        mark = min(readings, key=lambda mark: readings[mark].count(None))
        self.value, *values = readings[mark]
        self.values: Array = np.array([value for value in values if value is not None and abs(value) < _LARGEST])
        self._is_sample = count > len(above)
        self._count = len(self.values) * count / max(len(above), 1)  # of those that are not missing
        decimals = re.search(re.escape(mark) + r"(\d*)", cell)
        exponent = re.search(r"\d[eE]([-+]?\d{1,2})\b", cell)
        last_place = 10.0 ** ((int(exponent[1]) if exponent else 0) - (len(decimals[1]) if decimals else 0))
        self._rounding = 0.51 * last_place

    def ends_on(self, extreme: str) -> bool:
        """Whether the last of a sample is its "min" or "max"."""
        return bool(self._is_sample and self.values[-1] == self._statistic(extreme)[0])

    def is_ordered(self) -> bool:
        steps = np.diff(self.values)
        return bool(steps.any() and ((steps >= 0).all() or (steps <= 0).all()))

    def carries_on(self, further: float) -> bool:
        """Whether the cell continues an ordered column, from `further` times that column's length below its end."""
        first, last = float(self.values[0]), float(self.values[-1])
        return 0 <= ((self.value or 0.0) - last) / (last - first) <= _UNEVEN_STEPS * further

    def is_exact_sum(self) -> bool:
        return math.isclose(self.value or 0.0, math.fsum(self.values), abs_tol=self._rounding)

    def is_its(self, statistic: str) -> bool:
        value, low, high = self.value or 0.0, self.values.min(), self.values.max()
        if statistic == "more than the sum":
            return bool(low >= 0 and value > self._statistic("sum")[0])
        if statistic == "usual":  # within the range's own width of the range
            return bool(2 * low - high <= value <= 2 * high - low)
        allowed = (self._allowed(statistic, target) for target in self._statistic(statistic))
        return any(least - self._rounding <= value <= most + self._rounding for least, most in allowed)

    def _statistic(self, name: str) -> list[float]:
        """Its value under each usual definition."""
        values, count = self.values, self._count
        mean, spreads = values.mean(), [values.std(ddof=1), values.std()]
        middle = np.sort(values)[(len(values) - 1) // 2 : len(values) // 2 + 1]
        statistics = {
            "sum": [mean * count],
            "mean": [mean],
            "median": [middle.mean()],
            "min": [values.min()],
            "max": [values.max()],
            "count": [count],
            "sd": spreads,
            "sem": [spread / math.sqrt(count) for spread in spreads],
            "variance": [spread**2 for spread in spreads],
            "range": [np.ptp(values)],
            "cv": [scale * spreads[0] / mean for scale in (1, 100) if mean],
        }
        return statistics.get(name, [])

    def _allowed(self, statistic: str, target: float) -> tuple[float, float]:
        """The range in which the table's own statistic may lie."""
        sd = float(self.values.std(ddof=1))
        if statistic == "min":
            return -math.inf if self._is_sample else target, target
        if statistic == "max":
            return target, math.inf if self._is_sample else target
        if not self._is_sample:
            error = _ROUNDED_ROWS * (sd if statistic in ("mean", "median") else abs(target))
        elif statistic in ("mean", "median", "sum"):
            error = _SAMPLING_ERRORS * sd / math.sqrt(len(self.values)) * (self._count if statistic == "sum" else 1)
        else:
            factor = _SAMPLED_SPREAD ** (2 if statistic == "variance" else 1)
            return target / factor, target * factor
        return target - error, target + error
