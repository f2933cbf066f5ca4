"""Arrow arrays of any type as numbers or as text, and the values of Python and numpy as Arrow arrays.

A column whose cells differ in type, as a workbook's may, is a sparse union with a child for each type.
"""

from collections.abc import Sequence
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from numbers import Real
from typing import Any, Literal

import numpy as np
import pyarrow as pa

from fitcli.arrays import Array
from fitcli.data.cells import dates
from fitcli.data.cells.shapes import Numbers, are_valid, arrow_array, binary_array, binary_list, bytes_of, values_of
from fitcli.data.sources import encode

_TICKS_A_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}


def stored_kind(arrow_type: Any) -> Literal["number", "date", "duration"] | None:
    """None for text, and for whatever can only be shown as text."""
    if pa.types.is_dictionary(arrow_type):
        return stored_kind(arrow_type.value_type)
    if pa.types.is_integer(arrow_type) or pa.types.is_floating(arrow_type) or pa.types.is_decimal(arrow_type):
        return "number"
    if pa.types.is_timestamp(arrow_type) or pa.types.is_date(arrow_type):
        return "date"
    return "duration" if pa.types.is_temporal(arrow_type) else None


def parts_of(array: Any) -> list[Any]:
    """An array for each type of cell, null in the rows that have another."""
    if pa.types.is_union(array.type) and array.type.mode == "sparse":
        return [array.field(child) for child in range(array.type.num_fields)]
    return [array]


def matrix_of(batch: Any) -> Array:
    """A row for each column of a batch of doubles and integers."""
    tensor = np.asarray(batch.to_tensor(null_to_nan=True, row_major=False)).T
    return tensor if tensor.flags.writeable else tensor.copy()


def stored_values(array: Any) -> Numbers:
    """Numbers as they are, and dates and durations as days. Nulls become NaN."""
    if pa.types.is_dictionary(array.type):
        array = array.dictionary_decode()
    if not pa.types.is_temporal(array.type):
        if pa.types.is_decimal(array.type):
            array = array.cast(pa.string())  # the direct cast misrounds
        return Numbers(matrix_of(pa.record_batch([array.cast(pa.float64(), safe=False)], ["number"]))[0])
    if pa.types.is_interval(array.type):
        return Numbers(_interval_days(array))
    if array.type == pa.date32():
        return stored_values(array.view(pa.int32()))
    ticks = values_of(array, np.int32 if array.type.bit_width == 32 else np.int64).astype(np.int64, copy=False)
    ticks_a_day = dates.SECONDS_A_DAY * _TICKS_A_SECOND[getattr(array.type, "unit", "ms")]
    valid = are_valid(array) if array.null_count else None
    days, remainders = dates.split_days(ticks if valid is None else ticks * valid, ticks_a_day)
    if valid is not None:
        days[~valid] = np.nan
    return Numbers(days, remainders if stored_kind(array.type) == "date" else None)


def _interval_days(array: Any) -> Array:
    """A database's interval. A month has no fixed length, so one with months is infinite, and thus a bad cell."""
    parts = values_of(array, [("months", np.int32), ("days", np.int32), ("nanoseconds", np.int64)])
    days = np.where(parts["months"] == 0, parts["days"] + parts["nanoseconds"] / dates.NANOSECONDS_A_DAY, np.inf)
    return np.where(are_valid(array), days, np.nan)


def as_text(*parts: Any) -> Any:
    """The cells of a column, or of some of its parts, as a binary array in which a null is empty."""
    if len(parts) == 1 and parts[0].type == pa.binary() and not parts[0].null_count:
        return parts[0]
    import pyarrow.compute

    texts = [_text_of(part) for array in parts for part in parts_of(array)]
    return pyarrow.compute.coalesce(*texts, binary_list([b""])[0])


def _text_of(array: Any) -> Any:
    if pa.types.is_dictionary(array.type):
        return _text_of(array.dictionary).take(array.indices)
    if array.type in (pa.binary(), pa.large_binary(), pa.binary_view()):
        return array.cast(pa.binary())
    if pa.types.is_duration(array.type) or (pa.types.is_interval(array.type) and _has_no_months(array)):
        return _with_nulls([dates.duration_text(days) for days in stored_values(array).numbers.tolist()], array)
    if pa.types.is_floating(array.type):
        return _float_text(array)
    if pa.types.is_fixed_size_binary(array.type):
        return _with_nulls([(cell or b"").hex() for cell in array.to_pylist()], array)
    if getattr(array.type, "extension_name", "") == "pandas.interval":
        return _bin_text(array)
    try:
        if not isinstance(array.type, pa.BaseExtensionType):
            return _without_idle_zeros(array.cast(pa.string()), array.type).cast(pa.binary())
    except pa.ArrowNotImplementedError:
        pass  # lists and the like, which Python shows well enough
    return _with_nulls(list(map(str, array.to_pylist())), array)


def _bin_text(bins: Any) -> Any:
    """The levels of `pd.cut`, as pandas prints them: (0, 2.5]."""
    form = {"right": "({}, {}]", "left": "[{}, {})", "both": "[{}, {}]", "neither": "({}, {})"}[bins.type.closed]
    ends = zip(*(end.to_pylist() for end in bins.storage.flatten()), strict=True)
    return _with_nulls([form.format(left, right) for left, right in ends], bins)


def _has_no_months(intervals: Any) -> bool:
    return not np.isinf(_interval_days(intervals)).any()


def _float_text(array: Any) -> Any:
    """Arrow would write a long id with an exponent, and NaN as a word."""
    import pyarrow.compute

    values = stored_values(array).numbers
    is_whole = (values == np.trunc(values)) & (np.abs(values) < 2**53)
    wholes = arrow_array(np.where(is_whole, values, 0).astype(np.int64), pa.int64(), is_whole)
    others = arrow_array(values.astype(f"f{array.type.bit_width // 8}"), array.type, ~is_whole & ~np.isnan(values))
    return pyarrow.compute.coalesce(wholes.cast(pa.string()), others.cast(pa.string())).cast(pa.binary())


def _without_idle_zeros(text: Any, arrow_type: Any) -> Any:
    """So that a moment reads the same whichever unit it was stored in."""
    if not (pa.types.is_timestamp(arrow_type) or pa.types.is_time(arrow_type)):
        return text
    import pyarrow.compute

    return pyarrow.compute.replace_substring_regex(text, r"(?: 00:00:00(?:\.0+)?|\.0+)$", "")


def _with_nulls(texts: list[str], like: Any) -> Any:
    return binary_array(*bytes_of(binary_list(list(map(encode, texts)))), are_valid(like))


_ARROW_TYPES = {
    "number": pa.float64(),
    "truth": pa.bool_(),
    "date": pa.timestamp("us"),
    "duration": pa.duration("us"),
    "time": pa.time64("us"),
}
_MICROSECOND = timedelta(microseconds=1)
_LARGEST_EXACT_INTEGER = 2**53  # in a double


def from_numpy(values: Array) -> Any:
    """Without the import of pandas that `pa.array` makes."""
    valid = ~np.ma.getmaskarray(values) if type(values) is not np.ndarray else None
    if values.dtype.kind not in "biufmM":
        return from_objects(values.tolist())
    values = np.asarray(values, values.dtype.newbyteorder("=") if values.itemsize <= 8 else np.float64)
    if values.dtype.kind not in "mM":
        return arrow_array(values, pa.from_numpy_dtype(values.dtype), valid)
    if np.datetime_data(values.dtype) not in (("ms", 1), ("us", 1), ("ns", 1)):
        values = values.astype(f"{values.dtype.kind}8[s]")
    valid = ~np.isnat(values) if valid is None else valid & ~np.isnat(values)
    return arrow_array(values.view(np.int64), pa.from_numpy_dtype(values.dtype), valid)


def sort_of(cell_type: type) -> str:
    """Which child of a union holds such a cell; "null" for none."""
    if cell_type.__name__ in ("NoneType", "NAType", "NaTType", "MaskedConstant"):
        return "null"
    sorts: dict[str, Any] = {
        "truth": bool | np.bool_,
        "date": date | np.datetime64,
        "duration": timedelta | np.timedelta64,
        "time": time,
        "number": Real | Decimal,
    }
    return next((sort for sort, types in sorts.items() if issubclass(cell_type, types)), "text")


def from_objects(cells: Sequence[Any]) -> Any:
    """A plain array where the cells are of one sort, else a union."""
    types = set(map(type, cells))
    if int in types and any(map(_is_long_id, cells)):
        return from_objects([str(Decimal(cell)) if _is_long_id(cell) else cell for cell in cells])
    if float in types and types <= {float, type(None)}:
        return arrow_array(np.array(cells, float), pa.float64())
    if types in ({int}, {int, float}):
        values = _numbers(cells)
        return arrow_array(values, pa.from_numpy_dtype(values.dtype))
    if types == {str}:
        return binary_list(list(map(encode, cells)))
    by_type = {cell_type: sort_of(cell_type) for cell_type in types}
    sorts = np.array([by_type[type(cell)] for cell in cells])
    present = sorted(set(by_type.values()) - {"null"}) or ["text"]
    parts = [_part(cells, sort, sorts == sort) for sort in present]
    if len(parts) == 1:
        return parts[0]
    children = np.minimum(np.searchsorted(present, sorts), len(present) - 1).astype(np.int8)
    return pa.UnionArray.from_sparse(arrow_array(children, pa.int8()), parts)


def _is_long_id(cell: Any) -> bool:
    """Such a whole number keeps all its digits as text, whether it is then read as a number or as a label."""
    return type(cell) is int and abs(cell) >= _LARGEST_EXACT_INTEGER


def _part(cells: Sequence[Any], sort: str, valid: Array) -> Any:
    """The cells of one sort as an Arrow array, which is null in the other rows."""
    rows = np.flatnonzero(valid)
    chosen = [cells[row] for row in rows.tolist()]
    if sort == "text":
        texts = [b""] * len(cells)
        for row, cell in zip(rows.tolist(), chosen, strict=True):
            texts[row] = cell if isinstance(cell, bytes) else encode(str(cell))
        return binary_array(*bytes_of(binary_list(texts)), valid)
    found = _numbers(chosen) if sort == "number" else np.array(chosen if sort == "truth" else list(map(_ticks, chosen)))
    values = np.zeros(len(cells), found.dtype)
    values[rows] = found
    if sort == "number":
        return arrow_array(values, pa.from_numpy_dtype(values.dtype), valid & ~np.isnan(values))
    return arrow_array(values, _ARROW_TYPES[sort], valid & (values != np.iinfo(np.int64).min))  # numpy's NaT


def _numbers(cells: Sequence[Any]) -> Array:
    """As doubles, unless numpy's own integers are too long for that."""
    values = np.array(cells)
    if values.dtype.kind in "iu" and np.abs(values).max() > _LARGEST_EXACT_INTEGER:
        return values
    return values.astype(float)


def _ticks(cell: Any) -> int:
    """Microseconds: since 1970-01-01 UTC for a date, and since midnight for a time."""
    if isinstance(cell, np.generic):
        return int(cell.astype(f"{cell.dtype.kind}8[us]").astype(np.int64))
    if isinstance(cell, time):
        cell = datetime.combine(date(1970, 1, 1), cell.replace(tzinfo=None))
    if isinstance(cell, datetime):
        cell = cell - datetime(1970, 1, 1, tzinfo=UTC if cell.tzinfo else None)
    elif isinstance(cell, date):
        cell = cell - date(1970, 1, 1)
    return int(cell // _MICROSECOND)
