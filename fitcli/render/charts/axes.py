"""An axis: its limits, its round ticks, and the map from data to the unit interval."""

import math
from typing import NamedTuple

import numpy as np

from fitcli.arrays import Array
from fitcli.rounding import multiple, round_step

_FAR = 1e6  # in lengths of the axis; a point further out is drawn toward here, which keeps clipping finite
_SECONDS = (1, 2, 5, 15, 30, 60, 120, 300, 900, 1800, 3600, 7200, 10800, 21600, 43200)
_DATE_STEPS = (
    *((seconds, "s") for seconds in _SECONDS),
    *((days, "D") for days in (1, 2, 7, 14)),
    *((months, "M") for months in (1, 2, 3, 6)),
    *((years * 10**power, "Y") for power in range(4) for years in (1, 2, 5)),
)
_DAYS = {"s": 1 / 86_400, "D": 1.0, "M": 30.44, "Y": 365.25}


class Axis(NamedTuple):
    name: str
    is_date: bool = False
    is_log: bool = False
    is_whole: bool = False


class Scale:
    def __init__(self, axis: Axis, values: Array) -> None:
        self.axis = axis
        values = self._warped(values)
        values = values[np.isfinite(values)]
        low, high = (float(values.min()), float(values.max())) if len(values) else (0.0, 1.0)
        if high - low < 1e-320 or low == high:
            margin = 1.0 if axis.is_date or abs(low) < 1e-300 else abs(low) / 10
            low, high = max(low - margin, -np.finfo(float).max), min(high + margin, np.finfo(float).max)
        self.low, self.high = float(low), float(high)
        self._shrink = 0.25 if max(abs(low), abs(high)) > 1e300 else 1.0  # so that high - low can't overflow
        self._span = high * self._shrink - low * self._shrink

    def _warped(self, values: Array) -> Array:
        return np.log10(values) if self.axis.is_log else np.asarray(values, float)

    def _unit(self, warped: Array) -> Array:
        return np.asarray(np.clip((warped * self._shrink - self.low * self._shrink) / self._span, -_FAR, _FAR))

    def __call__(self, values: Array) -> Array:
        return self._unit(self._warped(values))

    def ticks(self, most: int, room: int | None = None) -> tuple[list[float], list[str]]:
        """At most so many, and where they share a line, few enough for their labels to fit in `room`."""
        found: list[tuple[float, str]] = []
        for count in range(max(most, 2), 1, -1):
            found = self._ticks(count) or found
            if room is None or len(found) * (max((len(label) for _, label in found), default=0) + 3) <= room:
                break
        return self._unit(np.array([value for value, _ in found])).tolist(), [label for _, label in found]

    def _ticks(self, count: int) -> list[tuple[float, str]]:
        low, high = self.low, self.high
        if self.axis.is_date and max(abs(low), abs(high)) < 2e6 and high - low > 3 / 86_400:
            return _date_ticks(low, high, count)
        if self.axis.is_log and 0.9 < high - low < 3 and abs(low) < 300:
            rungs = (1, 2, 5) if 3 * (high - low) <= count else (1, 3)
            values = [float(f"{rung}e{power}") for power in range(math.floor(low), math.ceil(high)) for rung in rungs]
            return [(math.log10(value), round_label(value)) for value in values if low <= math.log10(value) <= high]
        if self.axis.is_log and high - low < 1.5:
            inner = Scale(Axis(""), 10.0 ** np.array([low, min(high, 308.25)]))._ticks(count)
            return [(math.log10(value), label) for value, label in inner if value > 0]
        rough = max(self._span / count / self._shrink, 1e-15 * abs(low), 1e-15 * abs(high), 1e-320)
        step = min(round_step(rough, 1), 1e308)
        step = max(step, 1.0) if self.axis.is_log or (self.axis.is_whole and high - low >= 1) else step
        steps = range(math.ceil(low / step - 1e-9), math.floor(high / step + 1e-9) + 1)
        values = [value for at in steps if math.isfinite(value := multiple(at, step))]
        if len(values) < 2 and count < 20 and (finer := self._ticks(count + 1)):
            return finer
        if self.axis.is_log:
            return [(value, round_label(10**value) if abs(value) < 4 else f"1e{value:.0f}") for value in values]
        return [(value, round_label(value)) for value in values]


def round_label(value: float) -> str:
    """The shorter of plain and scientific notation, with all the digits that tell it from its neighbours."""
    plain = np.format_float_positional(value + 0.0, trim="-")
    scientific = np.format_float_scientific(value, trim="-", exp_digits=1).replace("e+", "e")
    return plain if len(plain) <= max(len(scientific) + 1, 7) else scientific


def _date_ticks(low: float, high: float, count: int) -> list[tuple[float, str]]:
    size, unit = next(
        ((size, unit) for size, unit in _DATE_STEPS if size * _DAYS[unit] * count >= high - low), _DATE_STEPS[-1]
    )
    ends = np.array([math.floor(low * 86_400), math.ceil(high * 86_400)], "M8[s]").astype(f"M8[{unit}]").astype(int)
    first = ends[0] - (ends[0] + 1970 * (unit == "Y")) % size
    moments = np.arange(first, ends[1] + 1, size).astype(f"M8[{unit}]")
    days = moments.astype("M8[s]").astype(np.int64) / 86_400
    labels = [str(moment) for moment in moments]
    if unit == "s":
        same_day = math.floor(low) == math.floor(high)
        labels = [label[11 if same_day else 5 : 16 if size >= 60 else 19].replace("T", " ") for label in labels]
    return [(day, label) for day, label in zip(days.tolist(), labels, strict=True) if low <= day <= high]
