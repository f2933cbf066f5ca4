"""Blocks of predictions as CSV or JSON. Arrow joins the pieces of each row, so no Python runs for one."""

from collections.abc import Iterable, Iterator
from functools import partial, reduce
from itertools import chain, count, groupby
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute

from fitcli.arrays import Array
from fitcli.data.blocks import Echo
from fitcli.data.cells.dates import SECONDS_A_DAY
from fitcli.data.cells.shapes import Cells, arrow_array, binary_array, binary_list, bytes_of, index_array
from fitcli.predict.forward import PredictedRows, PredictionJob
from fitcli.render.documents.formats import (
    FORMULA_STARTS,
    NEEDS_QUOTES,
    csv_cell,
    csv_rows,
    is_formula,
    json_bytes,
    json_stream,
    json_tail,
)
from fitcli.render.documents.results import notices_key

_MAY_BE_FORMULA = np.isin(np.arange(256), list((FORMULA_STARTS + " ").encode()))
_FIRST_DAY, _LAST_DAY = -719_162, 2_932_896  # of the years that have four digits
_LONGEST_DURATION = 1e8  # days, whose microseconds still fit 64 bits


class _Style(NamedTuple):
    unknown: bytes
    quote: bytes  # around a date or a duration
    row_end: bytes  # one byte


_CSV = _Style(unknown=b"", quote=b"", row_end=b"\n")
_JSON = _Style(unknown=b"null", quote=b'"', row_end=b"}")


def _joined(*pieces: Any) -> Any:
    """Joins arrays row by row. Bytes that all rows share are joined first, as Arrow's time goes by the pieces."""
    arrays: list[Any] = []
    for is_shared, run in groupby(pieces, lambda piece: isinstance(piece, bytes)):
        some = list(run)
        arrays += [binary_list([b"".join(some)])[0]] if is_shared else some
    return pyarrow.compute.binary_join_element_wise(*arrays, binary_list([b""])[0])


def _number_cells(values: Array, unknown: bytes, end: bytes) -> Any:
    """The text of a JSON list, cut after each comma, which becomes `end`."""
    text = json_bytes(np.ascontiguousarray(values))
    text = text if np.isfinite(values).all() else text.replace(b"null", unknown)
    view = np.frombuffer(text, np.uint8)[1:].copy()
    ends = np.append(np.flatnonzero(view == ord(",")), len(view) - 1)
    view[ends] = ord(end)
    return binary_array(view, np.append(0, ends + 1))


def _clock_cells(microseconds: Array, first_byte: int) -> Any:
    """ISO text from some byte on, with milliseconds or microseconds only where there are some."""
    text = microseconds.astype("M8[us]").astype("S26").view(np.uint8).reshape(-1, 26)[:, first_byte:]
    widths = np.select([microseconds % 1_000_000 == 0, microseconds % 1_000 == 0], [19, 23], 26) - first_byte
    return binary_array(text[np.arange(text.shape[1]) < widths[:, None]], np.append(0, widths.cumsum()))


def _whole_milliseconds(days: Array) -> Array:
    """Converts days to microseconds, rounded to the millisecond."""
    return np.asarray(np.round(days * (1_000 * SECONDS_A_DAY)).astype(np.int64) * 1_000)


def _duration_cells(days: Array) -> Any:
    """Writes durations as `duration_text` does, but a whole column at once."""
    size = np.abs(days)
    exact = np.round(size * (1_000_000 * SECONDS_A_DAY)).astype(np.int64)
    hours, rest = np.divmod(np.where(size * SECONDS_A_DAY < 1, exact, _whole_milliseconds(size)), 3_600_000_000)
    signs = binary_list([b"", b"-"]).take(index_array((days < 0) & (hours + rest > 0)))
    hour_cells = arrow_array(hours, pa.int64()).cast(pa.string()).cast(pa.binary())
    return _joined(signs, hour_cells, _clock_cells(rest, len("1970-01-01T00")))


def _time_cells(days: Array, kind: str, style: _Style, end: bytes) -> Any:
    is_known = (days >= _FIRST_DAY) & (days < _LAST_DAY) if kind == "date" else np.abs(days) < _LONGEST_DURATION
    days = np.where(is_known, days, 0.0)
    cells = _clock_cells(_whole_milliseconds(days), 0) if kind == "date" else _duration_cells(days)
    data, bounds = bytes_of(_joined(style.quote, cells, style.quote, end))
    return binary_array(data, bounds, is_known).fill_null(binary_list([style.unknown + end])[0])


def _outputs(block: PredictedRows, outputs: dict[str, str], classes: list[bytes], style: _Style) -> Iterator[Any]:
    """The cells of each column. Each ends with a comma, unless it ends the row."""
    for place, (name, kind) in enumerate(outputs.items(), 1):
        values, end = block.columns[name], style.row_end if place == len(outputs) else b","
        if kind == "class":
            yield binary_list([text + end for text in (style.unknown, *classes)]).take(index_array(values + 1))
        elif kind == "number":
            yield _number_cells(values, style.unknown, end)
        else:
            yield _time_cells(values, kind, style, end)


def _json_rows(block: PredictedRows, outputs: dict[str, str], classes: list[bytes]) -> Any:
    """An object for each row, each after a comma."""
    if not block.rows:
        return b""
    keys = [json_bytes(name) + b":" for name in outputs]
    cells = _outputs(block, outputs, classes, _JSON)
    return bytes_of(_joined(b",\n{", *chain(*zip(keys, cells, strict=True))))[0].data


def predictions_json(job: PredictionJob, blocks: Iterable[PredictedRows] | None) -> Iterator[bytes]:
    """Writes the `blocks` that the job has given already, or else its rows as it reads them."""
    present = partial(_json_rows, outputs=job.outputs, classes=list(map(json_bytes, job.classes)))
    runs = job.blocks(present, echo=False) if blocks is None else map(present, blocks)
    head = {}
    if job.points and job.points.axes:
        axes = [axis.values if axis.kind == "number" else np.array(axis.texts(), object) for axis in job.points.axes]
        ranges = zip(job.points.axes, axes, job.points.indices(), strict=True)
        head["at"] = {axis.name: values[indices].tolist() for axis, values, indices in ranges}
    yield from json_stream(head, "predictions", runs)
    yield json_tail(notices_key(job.notices()))


def _formulas(array: Any) -> Array | None:
    """Which cells a spreadsheet would run, if any."""
    data, bounds = bytes_of(array)
    rows = np.flatnonzero(_MAY_BE_FORMULA[data.take(bounds[:-1], mode="clip")]) if len(data) else bounds[:0]
    if not len(rows):
        return None
    cells, found = Cells.of(array.take(index_array(rows))), np.zeros(len(array), bool)
    found[rows] = np.array(list(map(is_formula, cells.shapes)))[cells.codes]
    return found if found.any() else None


def _as_csv(array: Any, verbatim: bool, are_numbers: bool) -> list[Any]:
    """The pieces that make a column's cells safe and quoted."""
    view = bytes_of(array)[0]
    pieces, data = [array], view.tobytes()
    marks = [mark for mark in NEEDS_QUOTES if ord(mark) in data]
    if are_numbers and marks == [","] and np.count_nonzero(view == ord(",")) == len(array):  # a decimal comma each
        pieces = [b'"', array, b'"']
    elif marks:
        special = reduce(pyarrow.compute.or_, (pyarrow.compute.match_substring(array, mark) for mark in marks))
        quotes = binary_list([b"", b'"']).take(special.cast(pa.int8()))
        pieces = [quotes, pyarrow.compute.replace_substring(array, '"', '""') if '"' in marks else array, quotes]
    if not (verbatim or are_numbers) and (formulas := _formulas(array)) is not None:
        pieces.insert(len(pieces) // 2, binary_list([b"", b"'"]).take(index_array(formulas)))
    return pieces


def _inputs(echo: Echo, verbatim: bool) -> list[list[Any]]:
    """The input's own lines where they need no change, else its cells."""
    if echo.lines and (verbatim or all(text is None or _formulas(text) is None for text in echo.texts)):
        return [[echo.lines()]]
    return [_as_csv(cells, verbatim, text is None) for cells, text in zip(echo.cells(), echo.texts, strict=True)]


def _csv_lines(block: PredictedRows, outputs: dict[str, str], classes: list[bytes], verbatim: bool) -> Any:
    if not block.rows:
        return b""
    assert block.echo is not None
    inputs = [piece for column in _inputs(block.echo, verbatim) for piece in (*column, b",")]
    return bytes_of(_joined(*inputs, *_outputs(block, outputs, classes, _CSV)))[0].data


def _unused(name: str, taken: list[str]) -> str:
    """The input keeps its own columns, so a second prediction becomes prediction_2."""
    numbered = (f"{name}_{number}" for number in count(2))
    return next(each for each in chain([name], numbered) if each not in taken)


def predictions_csv(job: PredictionJob, verbatim: bool) -> Iterator[Any]:
    header = csv_rows([[*job.headings, *(_unused(name, job.headings) for name in job.outputs)]], verbatim)
    classes = [csv_cell(name, verbatim) for name in job.classes]
    for lines in job.blocks(partial(_csv_lines, outputs=job.outputs, classes=classes, verbatim=verbatim), echo=True):
        yield from header  # once, and only when the first block is known to be good
        yield lines
    yield from header
