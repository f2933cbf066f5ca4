"""An axis: its limits, its round ticks, and the map from data to the unit interval."""

import math
from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np

from fitcli.arrays import Array
from fitcli.rounding import multiple, round_step

Tick = tuple[float, str]

_FAR = 1e6  # in lengths of the axis; a point further out is drawn toward here, which keeps clipping finite
_LARGEST_POWER = 308.25  # of ten, in a double
_PLAIN_LETTERS = 7  # a label this short needs no exponent
_DAY = 86_400  # seconds
_CALENDAR_DAYS = 2e6  # from 1970, within which a date has a year of four digits
_DECADES = 100  # the ratio of the largest value to the smallest at which a log axis comes into question
_CROWDED = 0.15  # of the largest value; if half the distinct values are below this, a plain axis would crowd them
_SECONDS = (1, 2, 5, 15, 30, 60, 120, 300, 900, 1800, 3600, 7200, 10800, 21600, 43200)
_DATE_STEPS = (
    *((seconds, "s") for seconds in _SECONDS),
    *((days, "D") for days in (1, 2, 7, 14)),
    *((months, "M") for months in (1, 2, 3, 6)),
    *((years * 10**power, "Y") for power in range(4) for years in (1, 2, 5)),
)
_ROUND_MOMENTS = {"D": 4, "Y": 30}  # counted from 1970: a Monday, and the year 2000
_DAYS = {"s": 1 / _DAY, "D": 1.0, "M": 30.44, "Y": 365.25}


class Axis(NamedTuple):
    name: str
    kind: Literal["number", "whole", "log", "date", "duration"] = "number"  # dates and durations count days
    limits: tuple[float, float] | None = None  # what lies beyond them is clipped
    labels: tuple[Tick, ...] = ()  # to show in place of round ticks, as for categories
    zero_at: float | None = None  # where a log axis shows 0, left of all else
    gap: float | None = None  # the ratio of the least positive value to that place, if lines are broken between them
    label: str | None = None  # the user's own, in place of the name

    @property
    def title(self) -> str:
        return self.label if self.label is not None else f"{self.name} (log scale)" if self.kind == "log" else self.name

    def placed(self, values: Array) -> Array:
        """The values as the axis shows them, which differ only at a log axis's 0."""
        return values if self.zero_at is None else np.where(values == 0, self.zero_at, values)


def log_axis(name: str, values: Array) -> Axis:
    """Any values at 0, such as a blank dose, get a place and a tick of their own."""
    positive = values[values > 0]
    if not (values == 0).any():
        return Axis(name, "log")
    gap = max((positive.max() / positive.min()) ** 0.15, 2.0)
    return Axis(name, "log", zero_at=float(positive.min() / gap), gap=float(gap))


def distinct(values: Array) -> Array:
    """The distinct values in order. np.unique would import much that a small fit does not need."""
    ordered = np.sort(values)
    return ordered[np.diff(ordered, prepend=-np.inf) > 0]


def spans_decades(values: Array) -> bool:
    """Whether the values are so spread, and so crowded at the low end, that they read better on a log axis."""
    positive = distinct(values[values > 0])
    if len(positive) < 4 or values.min() < 0:
        return False
    middle = positive[(len(positive) - 1) // 2]
    return bool(positive[-1] >= _DECADES * positive[0] and middle < _CROWDED * positive[-1])


class Scale:
    """`low` and `high` are the limits, as logarithms on a log axis."""

    def __init__(self, axis: Axis, values: Array) -> None:
        self.axis = axis
        values = self._warped(values if axis.limits is None else np.array(axis.limits))
        values = values[np.isfinite(values)]
        low, high = (float(values.min()), float(values.max())) if len(values) else (0.0, 1.0)
        if high - low < 1e-320:
            is_a_day = axis.kind == "date" and abs(low) < _CALENDAR_DAYS
            margin = 1.0 if is_a_day or abs(low) < 1e-300 else abs(low) / 10
            low, high = max(low - margin, -np.finfo(float).max), min(high + margin, np.finfo(float).max)
        self.low, self.high = float(low), float(high)
        self._shrink = 0.25 if max(abs(low), abs(high)) > 1e300 else 1.0  # so that high - low can't overflow
        self._span = high * self._shrink - low * self._shrink

    def _warped(self, values: Array) -> Array:
        with np.errstate(all="ignore"):
            return np.log10(self.axis.placed(values)) if self.axis.kind == "log" else np.asarray(values, float)

    def _unwarped(self, value: float) -> float:
        return float(10 ** min(value, _LARGEST_POWER)) if self.axis.kind == "log" else value

    def __call__(self, values: Array) -> Array:
        """Maps values to 0 at the low limit and 1 at the high one. What a log axis can't show is NaN."""
        shares = (self._warped(values) * self._shrink - self.low * self._shrink) / self._span
        return np.asarray(np.clip(shares, -_FAR, _FAR))

    def reach(self, low: Array, high: Array) -> tuple[Array, Array]:
        """The ends of bars or a band. On a log axis, one that goes below 0 runs off the bottom."""
        return np.where(np.isnan(self(low)) & (low < 0), -_FAR, self(low)), self(high)

    @property
    def limits(self) -> tuple[float, float]:
        return self._unwarped(self.low), self._unwarped(self.high)

    def widened_to(self, values: Array) -> tuple[float, float]:
        """Limits that show some more values, but not so far out that what is there now would look flat."""
        ends = np.append(self._warped(values), [self.low, self.high])
        ends = ends.clip(2 * self.low - self.high, 2 * self.high - self.low)
        return self._unwarped(float(np.nanmin(ends))), self._unwarped(float(np.nanmax(ends)))

    def ticks(self, most: int, room: int | None = None) -> tuple[list[float], list[str]]:
        """The values and labels of about `most` ticks, or fewer if their labels must fit in `room` letters."""
        if self.axis.labels:
            return [value for value, _ in self.axis.labels], [label for _, label in self.axis.labels]
        found: list[Tick] = []
        for count in range(max(most, 2), 1, -1):
            found = self._ticks(count) or found
            if room is None or len(found) * (max((len(label) for _, label in found), default=0) + 3) <= room:
                break
        found = [(self._unwarped(value), label) for value, label in found]
        if (zero := self.axis.zero_at) is not None:
            clear_of_zero = zero * 10 ** (0.08 * (self.high - self.low))
            found = [(zero, "0"), *(tick for tick in found if tick[0] > clear_of_zero)]
        return [value for value, _ in found], [label for _, label in found]

    def _ticks(self, count: int) -> list[Tick]:
        """About `count` ticks. A log axis has them at 1, 2 and 5 within a few decades, else at powers of ten."""
        low, high, kind = self.low, self.high, self.axis.kind
        if kind in ("date", "duration") and max(abs(low), abs(high)) < _CALENDAR_DAYS:
            if kind == "duration":
                return _duration_ticks(low, high, count)
            if high - low > 3 / _DAY:
                return _date_ticks(low, high, count)
        if kind != "log":
            return self._round_ticks(count, is_whole=kind == "whole" and high - low >= 1)
        if 0.9 < high - low < 3 and abs(low) < 300:
            rungs = (1, 2, 5) if 3 * (high - low) <= count else (1, 3)
            values = [float(f"{rung}e{power}") for power in range(math.floor(low), math.ceil(high)) for rung in rungs]
            values = [value for value in values if low <= math.log10(value) <= high]
            return list(zip(map(math.log10, values), round_labels(values), strict=True))
        if high - low < 1.5:
            plain = Scale(Axis(""), np.array(self.limits))._ticks(count)
            return [(math.log10(value), label) for value, label in plain if value > 0]
        powers = [power for power, _ in self._round_ticks(count, is_whole=True) if abs(power) < _LARGEST_POWER]
        return list(zip(powers, round_labels([float(f"1e{power:.0f}") for power in powers]), strict=True))

    def _round_ticks(self, count: int, *, is_whole: bool) -> list[Tick]:
        """Multiples of 1, 2 or 5 times a power of ten; at least two of them."""
        low, high = self.low, self.high
        rough = max(self._span / count / self._shrink, 1e-15 * abs(low), 1e-15 * abs(high), 1e-320)
        step = min(round_step(rough, 1), 1e308)
        step = max(step, 1.0) if is_whole else step
        steps = range(math.ceil(low / step - 1e-9), math.floor(high / step + 1e-9) + 1)
        values = [value for at in steps if math.isfinite(value := multiple(at, step))]
        if len(values) < 2 and count < 20 and (finer := self._round_ticks(count + 1, is_whole=is_whole)):
            return finer
        return list(zip(values, round_labels(values), strict=True))


def round_labels(values: Sequence[float]) -> list[str]:
    """Labels with the digits that tell the values apart. All are plain or all scientific, whichever is shorter."""
    plain = [np.format_float_positional(value + 0.0, trim="-") for value in values]
    scientific = [
        np.format_float_scientific(value, trim="-", exp_digits=1).replace("e+", "e") if value else "0"
        for value in values
    ]
    plain_width, scientific_width = (max(map(len, labels), default=0) for labels in (plain, scientific))
    return plain if plain_width <= max(scientific_width + 1, _PLAIN_LETTERS) else scientific


def _date_ticks(low: float, high: float, count: int) -> list[Tick]:
    """Ticks at round moments of the calendar, with no more of the date than tells them apart."""
    size, unit = next(
        ((size, unit) for size, unit in _DATE_STEPS if size * _DAYS[unit] * count >= high - low), _DATE_STEPS[-1]
    )
    ends = np.array([math.floor(low * _DAY), math.ceil(high * _DAY)], "M8[s]").astype(f"M8[{unit}]").astype(int)
    first = ends[0] - (ends[0] - _ROUND_MOMENTS.get(unit, 0)) % size
    moments = np.arange(first, ends[1] + 1, size).astype(f"M8[{unit}]")
    days = moments.astype("M8[s]").astype(np.int64) / _DAY
    labels = [str(moment) for moment in moments]
    if unit == "s":
        start = len("2024-01-31T") if math.floor(low) == math.floor(high) else len("2024-")
        labels = [label[start : -3 if size >= 60 else None].replace("T", " ") for label in labels]
    return [(day, label) for day, label in zip(days.tolist(), labels, strict=True) if low <= day <= high]


def _duration_ticks(low: float, high: float, count: int) -> list[Tick]:
    """Ticks that read as a clock does, unless their steps are under a second or over half a day."""
    from fitcli.data.cells.dates import duration_text

    rough = (high - low) * _DAY / count
    if not _SECONDS[0] / 2 < rough <= _SECONDS[-1]:
        unit, per_day = ("s", _DAY) if rough < 1 else ("d", 1)
        plain = Scale(Axis(""), np.array([low, high]) * per_day)._ticks(count)
        return [(value / per_day, label + unit) for value, label in plain]
    size = next(size for size in _SECONDS if size >= rough)
    steps = range(math.ceil(low * _DAY / size - 1e-9), math.floor(high * _DAY / size + 1e-9) + 1)
    return [(step * size / _DAY, duration_text(step * size / _DAY)) for step in steps]
