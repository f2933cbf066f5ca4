"""Times that Arrow leaves raw when it reads Parquet: a database's intervals, and pandas' periods."""

import json
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from fitcli.data.cells.shapes import are_valid, arrow_array, values_of

# A period is a count from 1970: of how many of which of numpy's units.
_PERIODS = {"Y-DEC": "Y", "A-DEC": "Y", "Q-DEC": "3M", "M": "M", "D": "D", "h": "h", "min": "m", "s": "s"}


def decoders(stored_schema: Any, arrow_schema: Any) -> dict[int, Callable[[Any], Any]]:
    """By the position of the column."""
    intervals = {column.path for column in stored_schema if column.converted_type == "INTERVAL"}
    found: dict[int, Callable[[Any], Any]] = {}
    for at, field in enumerate(arrow_schema):
        if field.name in intervals:
            found[at] = _intervals
        elif unit := _PERIODS.get(_frequency(field)):
            found[at] = partial(_period_starts, unit=unit)
    return found


def _frequency(field: Any) -> str:
    """Empty for what is no period. Arrow knows the type itself only if the caller has used pandas."""
    metadata = field.metadata or {}
    if metadata.get(b"ARROW:extension:name") == b"pandas.period":
        return str(json.loads(metadata[b"ARROW:extension:metadata"])["freq"])
    return str(getattr(field.type, "freq", ""))


def _period_starts(array: Any, unit: str) -> Any:
    counts = getattr(array, "storage", array)
    starts = values_of(counts, np.int64).astype(f"M8[{unit}]").astype("M8[s]")
    return arrow_array(starts.view(np.int64), pa.timestamp("s"), are_valid(counts))


def _intervals(array: Any) -> Any:
    stored = values_of(array, [("months", "<i4"), ("days", "<i4"), ("milliseconds", "<u4")])
    parts = stored.astype([("months", np.int32), ("days", np.int32), ("nanoseconds", np.int64)])
    parts["nanoseconds"] *= 10**6
    return arrow_array(parts.view("V16"), pa.month_day_nano_interval(), are_valid(array))
