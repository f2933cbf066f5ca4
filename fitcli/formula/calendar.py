"""The weekday, month and hour of a count of days from 1970-01-01."""

import numpy as np

from fitcli.arrays import Array

_MICROSECONDS_AN_HOUR = 3_600_000_000
_WEEKDAYS = ["Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday"]
_MONTHS = ["January", "February", "March", "April", "May", "June"]
_MONTHS += ["July", "August", "September", "October", "November", "December"]

# The name of each value of each function, in calendar order.
LEVELS: dict[str, dict[int, str]] = {
    "weekday": dict(enumerate(_WEEKDAYS, 1)),
    "month": dict(enumerate(_MONTHS, 1)),
    "hour": {hour: str(hour) for hour in range(24)},
}


def _whole_hours(days: Array) -> Array:
    """Rounded to the microsecond first, since 13:00 as a double may fall just short of 13 hours."""
    return np.asarray(np.rint(days * (24 * _MICROSECONDS_AN_HOUR)) // _MICROSECONDS_AN_HOUR)


def hour(days: Array) -> Array:
    return _whole_hours(days) % 24


def weekday(days: Array) -> Array:
    """From 1 for Monday. Day 0 was a Thursday."""
    return np.asarray((_whole_hours(days) // 24 + 3) % 7 + 1)


def month(days: Array) -> Array:
    is_known = np.isfinite(days)
    whole_days = np.where(is_known, _whole_hours(days) // 24, 0).astype(np.int64)
    months = whole_days.astype("datetime64[D]").astype("datetime64[M]").astype(np.int64)
    return np.where(is_known, months % 12 + 1, np.nan)


def value_of(function: str, name: str) -> int | None:
    """The value that a name stands for, in full or by its first three letters."""
    wanted = name.strip().casefold()
    for value, level in LEVELS[function].items():
        if wanted in (level.casefold(), level[:3].casefold(), str(value)):
            return value
    return None
