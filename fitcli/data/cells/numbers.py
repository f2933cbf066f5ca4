"""Numbers as people write them: either decimal mark, thousands marks, currency signs and percent."""

import re
from functools import cache, lru_cache
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from fitcli.arrays import Array
from fitcli.data.cells.shapes import (
    LONGEST_VALUE,
    Cells,
    binary_array,
    binary_list,
    byte_offset,
    bytes_of,
    index_array,
    shape_of,
    values_of,
)
from fitcli.data.sources import encode

MARKS = (".", ",")
_PLAIN = re.compile(r" *([-+]?)(9+\.?9*|\.9+)([eE][-+]?9+)? *")
_MINUS = "-−–"
_CURRENCY = r"(?:[A-Z]{0,2}\$|[€£¥₹₩₽₺₪₫₱฿¢]|USD|EUR|GBP|CHF|JPY|CAD|AUD|CNY|INR|kr|zł|Kč)"
_DROP = 0xFF


@cache
def _grammar(mark: str) -> re.Pattern[str]:
    other, trailing = (",", r"\.") if mark == "." else (r"\.", "")  # 5. is a number, but 5, is part of a list
    return re.compile(
        rf"""\s*+(?P<before>[(+{re.escape(_MINUS)}]?)\s*+(?P<currency>{_CURRENCY})?\s*+
        (?P<sign>[(+{re.escape(_MINUS)}]?)(?={re.escape(mark)}?9)
        (?P<digits>(?: 9{{1,3}}(?P<gap>{other}|[ \u00a0\u202f\u2009'’])999(?:(?P=gap)999)*
                     | (?P<lakh>99?(?:{other}99)+{other}999) | 9*+ )
                   (?:{re.escape(mark)}9++|{trailing})? (?:[eE][+{re.escape(_MINUS)}]?9++)? )
        \s*+(?P<unit>%|{_CURRENCY})?(?P<after>[)-]?)\s*+""",
        re.VERBOSE,
    )


class Spelling(NamedTuple):
    """How the cells of one shape become plain numbers."""

    edits: bytes  # for each byte, what to xor it with, or _DROP
    negative: bool
    grouped_at: int  # where digits with thousands marks start, else -1: 0,123 has no thousands mark
    features: tuple[str, ...]


@lru_cache(maxsize=4096)
def spelling(shape: str, mark: str) -> Spelling | None:
    if len(shape) > LONGEST_VALUE:
        return None
    if "9" not in shape:  # accountants write zero as a currency sign and a dash
        if "-" not in shape or not re.fullmatch(rf"\s*(?:{_CURRENCY}\s*-|-\s*{_CURRENCY})\s*", shape):
            return None
        edits = bytes(byte ^ ord("0") if byte == ord("-") else _DROP for byte in encode(shape))
        return Spelling(edits, False, -1, ("currency signs",))
    if (mark == "." or "." not in shape) and (plain := _PLAIN.fullmatch(shape)):
        return Spelling(_edits(shape, plain.start(2), len(shape.rstrip()), mark), plain[1] == "-", -1, ())
    # Names and plain fractions are ruled out here, since a clean file should not pay for compiling the grammar.
    is_word = any(letter.islower() and letter not in _CURRENCY + "e" for letter in shape)
    is_fraction = mark == "," and "." in shape and (".999" not in shape or ".9999" in shape)
    match = None if is_word or is_fraction else _grammar(mark).fullmatch(shape)
    if not match:
        return None
    signs = match["before"] + match["sign"] + match["after"]
    if (len(signs) > 1 or signs in ("(", ")")) and signs != "()":
        return None
    if mark == "," and match["currency"] in ("$", "£") and re.fullmatch("9{1,3},999", match["digits"]):
        return None  # $1,234 is not a dollar and a quarter
    grouped = bool(match["gap"] or match["lakh"])
    features = {
        "decimal commas": mark == "," and "," in shape,
        "thousands marks": grouped,
        "currency signs": bool(match["currency"]) or match["unit"] not in (None, "%"),
        "percent signs (5% is 5)": match["unit"] == "%",
        "negatives in brackets": signs == "()",
    }
    return Spelling(
        _edits(shape, *match.span("digits"), mark),
        signs not in ("", "+"),
        byte_offset(shape, match.start("digits")) if grouped else -1,
        tuple(feature for feature, present in features.items() if present),
    )


def _edits(shape: str, start: int, end: int, mark: str) -> bytes:
    plain = {"9": "9", "e": "e", "E": "E", "+": "+", mark: "."} | dict.fromkeys(_MINUS, "-")
    edits = bytearray()
    for position, letter in enumerate(shape):
        first, *rest = encode(letter)
        edits.append(first ^ ord(plain[letter]) if start <= position < end and letter in plain else _DROP)
        edits.extend([_DROP] * len(rest))
    return bytes(edits)


def read_number(cell: str, mark: str) -> float | None:
    """One cell, for the few that are looked at alone: the first rows, levels and options."""
    how = spelling(shape_of(cell), mark)
    data = encode(cell)
    if how is None or (how.grouped_at >= 0 and data[how.grouped_at] == ord("0")):
        return None
    size = float(bytes(byte ^ edit for byte, edit in zip(data, how.edits, strict=True) if edit != _DROP))
    return -size if how.negative else size


def read_numbers(cells: Cells, mark: str) -> Array:
    """NaN where a cell is not a number."""
    spellings = [
        spelling(shape, mark) or Spelling(bytes([_DROP]) * len(encode(shape)), False, -1, ()) for shape in cells.shapes
    ]
    edits, _ = bytes_of(binary_list([how.edits for how in spellings]).take(index_array(cells.codes)))
    lengths = np.array([len(how.edits) - how.edits.count(_DROP) for how in spellings], np.int32)[cells.codes]
    bounds = np.zeros(len(lengths) + 1, np.int32)
    np.cumsum(lengths, out=bounds[1:])
    readable = lengths > 0
    if any(how.grouped_at >= 0 for how in spellings):
        at = np.array([how.grouped_at for how in spellings])[cells.codes]
        readable &= (at < 0) | (cells.data.take(cells.bounds[:-1] + at, mode="clip") != ord("0"))
    plain = binary_array((cells.data ^ edits)[edits != _DROP], bounds, readable)
    sizes = values_of(plain.cast(pa.float64()), np.float64)
    signs = np.array([-1.0 if how.negative else 1.0 for how in spellings])[cells.codes]
    return np.where(readable, sizes * signs, np.nan)


def features_of(shapes: list[str], mark: str) -> set[str]:
    return {feature for shape in shapes if (how := spelling(shape, mark)) for feature in how.features}
