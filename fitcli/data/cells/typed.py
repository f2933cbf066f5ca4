"""Arrow arrays of any type as numbers or as text.

A column whose cells differ in type, as a workbook's may, is a sparse union with a child for each type.
"""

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
