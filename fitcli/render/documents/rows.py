"""Blocks of predictions as CSV or JSON. Arrow joins the pieces of each row, so no Python runs for one."""

from collections.abc import Iterator
from functools import reduce
from itertools import chain, groupby
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute

from fitcli.arrays import Array
from fitcli.commands.predict import Predictions
from fitcli.data.blocks import Echo
from fitcli.data.cells.shapes import Cells, binary_array, binary_list, bytes_of, index_array
from fitcli.render.documents.formats import FORMULA_STARTS, NEEDS_QUOTES, csv_cell, is_formula, json_bytes

_MAY_BE_FORMULA = np.isin(np.arange(256), list((FORMULA_STARTS + " ").encode()))


def _joined(*pieces: Any) -> Any:
    """Row by row; a piece is an array, or bytes that every row shares. Arrow's time goes by their number."""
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


def _date_cells(days: Array, unknown: bytes, end: bytes) -> Any:
    """To the second; in quotes where `unknown` is JSON's null."""
    known = np.abs(days - 1_100_000) < 1_800_000  # the years that have four digits
    text = np.round(np.where(known, days, 0) * 86_400).astype("M8[s]").astype("S19")
    quote = b'"' if unknown else b""
    cells = _joined(quote, binary_array(text.view(np.uint8), np.arange(len(days) + 1) * 19, known), quote, end)
    return cells.fill_null(binary_list([unknown + end])[0])


def _outputs(block: Predictions, names: list[str], classes: list[bytes], unknown: bytes, last: bytes) -> Iterator[Any]:
    """Each cell ends with a comma, and the last of a row with the byte `last`."""
    for name in names:
        end = last if name == names[-1] else b","
        if name == "class" and block.classes is not None:
            yield binary_list([text + end for text in (*classes, unknown)]).take(index_array(block.classes % 3))
        else:
            cells = _date_cells if block.is_date(name) else _number_cells
            yield cells(block.numbers[name], unknown, end)


def json_rows(block: Predictions, names: list[str], classes: tuple[str, ...]) -> Any:
    """An object for each row, each after a comma."""
    if not len(block.numbers["prediction"]):
        return b""
    keys = [b'"%b":' % name.encode() for name in names]
    cells = _outputs(block, names, list(map(json_bytes, classes)), b"null", b"}")
    return bytes_of(_joined(b",\n{", *chain(*zip(keys, cells, strict=True))))[0].data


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


def csv_lines(block: Predictions, names: list[str], classes: tuple[str, ...], verbatim: bool) -> Any:
    if not len(block.numbers["prediction"]):
        return b""
    assert block.echo is not None
    labels = [csv_cell(name, verbatim) for name in classes]
    inputs = [piece for column in _inputs(block.echo, verbatim) for piece in (*column, b",")]
    return bytes_of(_joined(*inputs, *_outputs(block, names, labels, b"", b"\n")))[0].data
