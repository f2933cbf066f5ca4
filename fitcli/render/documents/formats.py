"""Strict JSON and spreadsheet-safe CSV, at full precision."""

import json
import math
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice
from typing import Any

import numpy as np
import orjson

from fitcli.arrays import Array
from fitcli.data.cells.numbers import MARKS, spelling
from fitcli.data.cells.shapes import shape_of
from fitcli.data.sources import encode

FORMULA_STARTS = "=+-@\t\r"
NEEDS_QUOTES = '",\r\n'
_SLAB = 2000


def json_bytes(value: Any, indented: bool = False) -> bytes:
    """JSON in ASCII, so that any terminal or reader takes it. What is not finite becomes null."""
    data = orjson.dumps(value, option=orjson.OPT_SERIALIZE_NUMPY | (orjson.OPT_INDENT_2 if indented else 0))
    if data.isascii():
        return data
    return re.sub(r"[^\x00-\x7e]+", lambda run: json.dumps(run[0])[1:-1], data.decode()).encode()


def json_document(document: Mapping[str, Any]) -> Iterator[bytes]:
    yield json_bytes(document, indented=True) + b"\n"


def json_items(items: Iterable[Any]) -> Iterator[bytes]:
    """A long list in runs, each item after a comma."""
    remaining = iter(items)
    while slab := list(islice(remaining, _SLAB)):
        yield b"," + json_bytes(slab)[1:-1]


def json_stream(head: Mapping[str, Any], key: str, runs: Iterable[Any]) -> Iterator[bytes]:
    """An object left open after a long list; `json_tail` closes it. Nothing comes before the first run is ready."""
    start = json_bytes({**head, key: []})[:-2]
    for run in runs:
        if len(run):
            yield start + bytes(run[1:]) if start else run
            start = b""
    yield start + b"]"


def json_tail(tail: Mapping[str, Any]) -> bytes:
    return b"," + json_bytes(tail)[1:] + b"\n"


def is_formula(shape: str) -> bool:
    """Whether a spreadsheet would run a cell of this shape. It would not run a number or a lone dash."""
    bare = shape.lstrip(" ")
    return (
        len(bare.rstrip(" ")) > 1
        and bare[0] in FORMULA_STARTS
        and not (bare[0] in "+-" and any(spelling(bare, mark) for mark in MARKS))
    )


def csv_cell(value: Any, verbatim: bool) -> bytes:
    if not isinstance(value, str):
        return b"" if value is None or not math.isfinite(value) else str(value).encode()
    if not verbatim and is_formula(shape_of(value)):
        value = "'" + value
    return encode('"' + value.replace('"', '""') + '"' if re.search(f"[{NEEDS_QUOTES}]", value) else value)


def csv_rows(rows: Iterable[Sequence[Any]], verbatim: bool) -> Iterator[bytes]:
    yield b"".join(b",".join(csv_cell(value, verbatim) for value in row) + b"\n" for row in rows)


def number_lines(matrix: Array) -> list[bytes]:
    """Each row of numbers as a line of CSV, without its end."""
    return json_bytes(np.ascontiguousarray(matrix + 0.0))[2:-2].replace(b"null", b"").split(b"],[")
