"""Durations, and times of day, as days: 36:10:05, 2 days 03:00:00, 1h30m, PT90S, 6:15 pm."""

import re
from functools import lru_cache

import numpy as np

from fitcli.arrays import Array
from fitcli.data.cells import dates, numbers
from fitcli.data.cells.dates import TIME_ALONE, TimeSpelling
from fitcli.data.cells.shapes import Cells
from fitcli.data.sources import encode

_NANOSECONDS = {"day": 86_400e9, "hour": 3600e9, "minute": 60e9, "second": 1e9, "fraction": 1.0}
_DAY, _HOUR, _MINUTE, _SECOND = (f"(?P<{name}>9{{1,18}})" for name in ("day", "hour", "minute", "second"))
_FRACTION = "(?:[.,](?P<fraction>9{1,9})9*)"
_CLOCK = f"{_HOUR}:(?P<minute>99)(?::(?P<second>99){_FRACTION}?)?"
_WITH_MINUTES_FIRST = (f"(?P<sign>[-−]?){_MINUTE}:(?P<second>99?)", f"(?P<second>99?){_FRACTION}")  # 59.8 beside 1:01.2
_PATTERNS = (
    f"(?P<sign>[-−]?){_MINUTE}:(?P<second>99){_FRACTION}",  # a stopwatch
    f"(?P<sign>[-−]?)(?:(?P<day>9{{1,3}})-(?=99:99:))?{_CLOCK}",  # with the days that ps and Slurm write
    rf"(?P<day_sign>-?){_DAY} days?,? \+?{_CLOCK}",  # Python and pandas, where only the days are negative
    f"(?P<sign>-?)P(?=T?9)(?:{_DAY}D)?(?:T(?:{_HOUR}H)?(?:{_MINUTE}M)?(?:{_SECOND}{_FRACTION}?S)?)?",
    # Two parts at least, since 90s alone is a number with a unit.
    f"(?P<sign>-?)(?=9+ ?[a-z]+ ?9)(?:{_DAY} ?d(?:ays?)? ?)?(?:{_HOUR} ?h(?:rs?|ours?)? ?)?"
    f"(?:{_MINUTE} ?m(?:ins?|inutes?)? ?)?(?:{_SECOND}{_FRACTION}? ?s(?:ecs?|econds?)?)?",
)


@lru_cache(maxsize=4096)
def spelling(shape: str, minutes_first: bool = False) -> TimeSpelling | None:
    """None if cells of this shape are no durations."""
    patterns = (*_WITH_MINUTES_FIRST, *_PATTERNS) if minutes_first else _PATTERNS
    return TimeSpelling.first_in(shape, map(re.compile, patterns))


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
        total = np.array(0.0)
        for name, (start, _) in how.spans.items():
            part = how.part(digits_at, name)
            if encode(shape)[:start].endswith(b":"):
                part = np.where(part < 60, part, np.nan)
            is_negative = "sign" in how.words or f"{name}_sign" in how.words
            total = total + part * (-_NANOSECONDS[name] if is_negative else _NANOSECONDS[name])
        days[rows] = total / dates.NANOSECONDS_A_DAY
    if any(dates.spelling(shape, TIME_ALONE) for shape in others):  # such as 6:15 pm
        days = np.where(np.isnan(days), dates.read_dates(cells, TIME_ALONE).numbers, days)
    if any(map(numbers.unit_of, others)):  # such as 45s beside 1m30s
        mark = "," if any("," in shape for shape in others) else "."
        days = np.where(np.isnan(days), numbers.read_numbers(cells, mark, "s") / dates.SECONDS_A_DAY, days)
    return days
