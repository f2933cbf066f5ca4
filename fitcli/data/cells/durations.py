"""Durations, and times of day, as days: 36:10:05, 2 days 03:00:00, 1h30m, PT90S, 6:15 pm."""

import re
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from fitcli.arrays import Array
from fitcli.data.cells import dates, numbers
from fitcli.data.cells.dates import TIME_ALONE
from fitcli.data.cells.shapes import LONGEST_VALUE, Cells, byte_offset

_NANOSECONDS = {"day": 86_400e9, "hour": 3600e9, "minute": 60e9, "second": 1e9}
_SECONDS = "(?P<second>9+(?:[.,]9+)?)"
_CLOCK = "(?P<hour>9+):(?P<minute>99)(?::(?P<second>99(?:[.,]9+)?))?"
_MINUTES = "(?P<sign>[-−]?)(?P<minute>9+):(?P<second>99?)"
_UNDER_A_MINUTE = "(?P<second>99?[.,]9+)"  # 59.8 beside 1:01.2
_PATTERNS = (
    "(?P<sign>[-−]?)(?P<minute>9+):(?P<second>99[.,]9+)",  # a stopwatch
    f"(?P<sign>[-−]?)(?:(?P<day>9{{1,3}})-(?=99:99:))?{_CLOCK}",  # with the days that ps and Slurm write
    rf"(?P<day_sign>-?)(?P<day>9+) days?,? \+?{_CLOCK}",  # Python and pandas, where only the days are negative
    f"(?P<sign>-?)P(?=T?9)(?:(?P<day>9+)D)?(?:T(?:(?P<hour>9+)H)?(?:(?P<minute>9+)M)?(?:{_SECONDS}S)?)?",
    # Two parts at least, since 90s alone is a number with a unit.
    "(?P<sign>-?)(?=9+ ?[a-z]+ ?9)(?:(?P<day>9+) ?d(?:ays?)? ?)?(?:(?P<hour>9+) ?h(?:rs?|ours?)? ?)?"
    f"(?:(?P<minute>9+) ?m(?:ins?|inutes?)? ?)?(?:{_SECONDS} ?s(?:ecs?|econds?)?)?",
)


class DurationSpelling(NamedTuple):
    """A duration is a weighted sum of its digits."""

    nanoseconds: dict[int, float]  # by the digit's place in the cell
    tens_of_sixty: tuple[int, ...]  # the places of digits that must be under 6


@lru_cache(maxsize=4096)
def spelling(shape: str, minutes_first: bool = False) -> DurationSpelling | None:
    """None if cells of this shape are no durations."""
    if len(shape) > LONGEST_VALUE:
        return None
    start, end = len(shape) - len(shape.lstrip()), len(shape.rstrip())
    for pattern in (_MINUTES, _UNDER_A_MINUTE, *_PATTERNS) if minutes_first else _PATTERNS:
        if match := re.compile(pattern).fullmatch(shape, start, end):
            return _spelling_of(match)
    return None


def _spelling_of(match: re.Match[str]) -> DurationSpelling:
    parts = match.groupdict()
    weights: dict[int, float] = {}
    tens = []
    for name, size in _NANOSECONDS.items():
        if text := parts.get(name):
            start = byte_offset(match.string, match.start(name))
            is_negative = parts.get("sign") or (name == "day" and parts.get("day_sign"))
            weights |= _digit_weights(text, start, -size if is_negative else size)
            if match.string[: match.start(name)].endswith(":"):
                tens.append(start)
    return DurationSpelling(weights, tuple(tens))


def _digit_weights(number: str, start: int, size: float) -> dict[int, float]:
    """What each digit of a number counts for, by its place in the cell, if the number counts things of this size."""
    point = len(number) - len(number.lstrip("9"))
    whole = {start + at: size * 10 ** (point - 1 - at) for at in range(point)}
    return whole | {start + at: size / 10 ** (at - point) for at in range(point + 1, len(number))}


def is_duration(shape: str) -> bool:
    return bool(spelling(shape) or dates.spelling(shape, TIME_ALONE))


def read_durations(cells: Cells, minutes_first: bool) -> Array:
    """NaN where a cell is not a duration. `minutes_first` is for those in two parts, such as 58:30."""
    days = np.full(len(cells.codes), np.nan)
    others = []
    for shape, rows, digits_at in cells.by_shape():
        how = spelling(shape, minutes_first)
        if how is None:
            others.append(shape)
            continue
        total = sum(weight * digits_at(offset) for offset, weight in how.nanoseconds.items())
        for offset in how.tens_of_sixty:
            total = np.where(digits_at(offset) < 6, total, np.nan)
        days[rows] = total / dates.NANOSECONDS_A_DAY
    if any(dates.spelling(shape, TIME_ALONE) for shape in others):  # such as 6:15 pm
        days = np.where(np.isnan(days), dates.read_dates(cells, TIME_ALONE).numbers, days)
    if any(map(numbers.unit_of, others)):  # such as 45s beside 1m30s
        mark = "," if any("," in shape for shape in others) else "."
        days = np.where(np.isnan(days), numbers.read_numbers(cells, mark, "s") / dates.SECONDS_A_DAY, days)
    return days
