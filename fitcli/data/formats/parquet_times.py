"""Times that Arrow leaves raw when it reads Parquet: a database's intervals, and pandas' periods."""

import json
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from fitcli.data.cells.date_formats import MONTHS, WEEKDAYS
from fitcli.data.cells.shapes import are_valid, arrow_array, values_of

# A period is a count from 1970: of how many of which of numpy's units.
_PERIODS = {"Y": (12, "M"), "A": (12, "M"), "Q": (3, "M"), "M": (1, "M"), "W": (7, "D"), "D": (1, "D")}
_PERIODS |= {"h": (1, "h"), "min": (1, "m"), "s": (1, "s")}
_WEEK_ZERO = -10  # the day on which it starts, if weeks end on Sundays
# How far a period is moved by ending with another month than December, or another day than Sunday.
_SHIFTS = {name.upper(): month - 12 for name, month in MONTHS.items()}
_SHIFTS |= {name.upper(): _WEEK_ZERO + day % 7 for day, name in enumerate(WEEKDAYS, 1)}


def decoders(stored_schema: Any, arrow_schema: Any) -> dict[int, Callable[[Any], Any]]:
    """By the position of the column."""
    intervals = {column.path for column in stored_schema if column.converted_type == "INTERVAL"}
    found: dict[int, Callable[[Any], Any]] = {}
    for at, field in enumerate(arrow_schema):
        if field.name in intervals:
            found[at] = _intervals
        base, _, ending = _frequency(field).lstrip("0123456789").partition("-")
        if base in _PERIODS:
            length, unit = _PERIODS[base]
            found[at] = partial(_period_starts, length=length, shift=_SHIFTS.get(ending, 0), unit=unit)
    return found


def _frequency(field: Any) -> str:
    """Empty for what is no period. Arrow knows the type itself only if the caller has used pandas."""
    metadata = field.metadata or {}
    if metadata.get(b"ARROW:extension:name") == b"pandas.period":
        return str(json.loads(metadata[b"ARROW:extension:metadata"])["freq"])
    return str(getattr(field.type, "freq", ""))


def _period_starts(array: Any, length: int, shift: int, unit: str) -> Any:
    counts = getattr(array, "storage", array)
    starts = (length * values_of(counts, np.int64) + shift).astype(f"M8[{unit}]").astype("M8[s]")
    return arrow_array(starts.view(np.int64), pa.timestamp("s"), are_valid(counts))


def _intervals(array: Any) -> Any:
    stored = values_of(array, [("months", "<i4"), ("days", "<i4"), ("milliseconds", "<u4")])
    parts = stored.astype([("months", np.int32), ("days", np.int32), ("nanoseconds", np.int64)])
    parts["nanoseconds"] *= 10**6
    return arrow_array(parts.view("V16"), pa.month_day_nano_interval(), are_valid(array))
