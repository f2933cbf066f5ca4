"""Python's own values and numpy's arrays as Arrow arrays, without the import of pandas that `pa.array` makes."""

from collections.abc import Sequence
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np
import pyarrow as pa

from fitcli.arrays import Array
from fitcli.data.cells.shapes import arrow_array, binary_array, binary_list, bytes_of
from fitcli.data.sources import encode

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
