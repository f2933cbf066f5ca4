"""Blocks of predictions as CSV or JSON. Arrow joins the pieces of each row, so no Python runs for one."""

from functools import reduce
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute

from fitcli.analysis.predict import Predictions
from fitcli.arrays import Array
from fitcli.data.blocks import Echo
from fitcli.data.shapes import Cells, binary_array, binary_list, bytes_of, index_array
from fitcli.render.formats import FORMULA_STARTS, NEEDS_QUOTES, csv_cell, is_formula, json_bytes

_MAY_BE_FORMULA = np.isin(np.arange(256), list((FORMULA_STARTS + " ").encode()))


def _joined(*pieces: Any) -> Any:
    """Row by row; a piece is an array, or bytes that every row shares."""
    arrays = [binary_list([piece])[0] if isinstance(piece, bytes) else piece for piece in (*pieces, b"")]
    return pyarrow.compute.binary_join_element_wise(*arrays)


def _number_cells(values: Array, unknown: bytes) -> Any:
    text = json_bytes(np.ascontiguousarray(values))
    text = text if np.isfinite(values).all() else text.replace(b"null", unknown)
    view = np.frombuffer(text, np.uint8)[1:]
    ends = np.append(np.flatnonzero(view == ord(",")), len(view) - 1)
    return binary_array(text[1:-1].replace(b",", b""), np.append(0, ends - np.arange(len(ends))))


def _date_cells(days: Array, unknown: bytes) -> Any:
    """To the second; in quotes where `unknown` is JSON's null."""
    known = np.abs(days - 1_100_000) < 1_800_000  # the years that have four digits
    text = np.round(np.where(known, days, 0) * 86_400).astype("M8[s]").astype("S19")
    quote = b'"' if unknown else b""
    cells = _joined(quote, binary_array(text.view(np.uint8), np.arange(len(days) + 1) * 19, known), quote)
    return cells.fill_null(binary_list([unknown])[0])


def _outputs(block: Predictions, names: list[str], classes: list[bytes], unknown: bytes) -> list[Any]:
    cells = {
        name: _date_cells(values, unknown) if block.are_dates and name != "residual" else _number_cells(values, unknown)
        for name, values in block.numbers.items()
    }
    if block.classes is not None:
        cells["class"] = binary_list([*classes, unknown]).take(index_array(block.classes % 3))
    return [cells[name] for name in names]


def json_rows(block: Predictions, names: list[str], classes: tuple[str, ...]) -> Any:
    """An object for each row, each after a comma."""
    if not len(block.numbers["prediction"]):
        return b""
    keys = [b'%b"%b":' % (b"," if at else b",\n{", name.encode()) for at, name in enumerate(names)]
    cells = _outputs(block, names, list(map(json_bytes, classes)), b"null")
    return bytes_of(_joined(*chain(*zip(keys, cells, strict=True)), b"}"))[0].data


def _formulas(array: Any) -> Array | None:
    """Which cells a spreadsheet would run, if any."""
    data, bounds = bytes_of(array)
    rows = np.flatnonzero(_MAY_BE_FORMULA[data.take(bounds[:-1], mode="clip")]) if len(data) else bounds[:0]
    if not len(rows):
        return None
    cells, found = Cells.of(array.take(index_array(rows))), np.zeros(len(array), bool)
    found[rows] = np.array(list(map(is_formula, cells.shapes)))[cells.codes]
    return found if found.any() else None


def _as_csv(array: Any, verbatim: bool) -> list[Any]:
    """The pieces that make a column's cells safe and quoted."""
    pieces, data = [array], bytes_of(array)[0].tobytes()
    if marks := [mark for mark in NEEDS_QUOTES if ord(mark) in data]:
        special = reduce(pyarrow.compute.or_, (pyarrow.compute.match_substring(array, mark) for mark in marks))
        quotes = binary_list([b"", b'"']).take(special.cast(pa.int8()))
        pieces = [quotes, pyarrow.compute.replace_substring(array, '"', '""') if '"' in marks else array, quotes]
    if not verbatim and (formulas := _formulas(array)) is not None:
        pieces.insert(len(pieces) // 2, binary_list([b"", b"'"]).take(index_array(formulas)))
    return pieces


def _inputs(echo: Echo, verbatim: bool) -> list[list[Any]]:
    """The input's own lines where they need no change, else its cells."""
    if echo.lines and (verbatim or all(text is None or _formulas(text) is None for text in echo.texts)):
        return [[echo.lines()]]
    return [_as_csv(cells, verbatim or text is None) for cells, text in zip(echo.cells(), echo.texts, strict=True)]


def csv_lines(block: Predictions, names: list[str], classes: tuple[str, ...], verbatim: bool) -> Any:
    if not len(block.numbers["prediction"]):
        return b""
    assert block.echo is not None
    labels = [csv_cell(name, verbatim) for name in classes]
    columns = _inputs(block.echo, verbatim) + [[cells] for cells in _outputs(block, names, labels, b"")]
    pieces = [piece for column in columns for piece in (*column, b",")]
    return bytes_of(_joined(*pieces[:-1], b"\n"))[0].data
