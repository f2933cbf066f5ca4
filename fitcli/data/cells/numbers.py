"""Numbers as people write them: either decimal mark, thousands marks, currency signs, percent and units."""

import re
from collections.abc import Sequence
from functools import cache, lru_cache
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from fitcli.arrays import Array
from fitcli.data.cells import units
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
from fitcli.data.cells.units import CURRENCY
from fitcli.data.sources import encode

MARKS = (".", ",")
_PLAIN = re.compile(r" *([-+]?)(9+\.?9*|\.9+)([eE][-+]?9+|[dD][-+]9+)? *")  # D is Fortran's E
_FORTRAN = r" *([-+]?)(9*\.9+|9+\.)[dD]9+ *"  # a sign or a point tells it from a code such as 1D3
_MINUS = "-−–"
DECIMAL_COMMAS, THOUSANDS_MARKS = "decimal commas", "thousands marks"
_PERCENT_SIGNS = "percent signs (5% is 5)"
_FOOTNOTE_MARKS = "*#†"  # as on the estimates in official statistics
_DROP = 0xFF


@cache
def _grammar(mark: str) -> re.Pattern[str]:
    """Signs and a currency, digits in groups of three or in lakhs, a fraction and an exponent, and what may follow."""
    other, trailing = (",", r"\.") if mark == "." else (r"\.", "")  # 5. is a number, but 5, is part of a list
    return re.compile(
        rf"""\s*+(?P<before>[(+{re.escape(_MINUS)}]?)\s*+(?P<currency>{CURRENCY})?\s*+
        (?P<sign>[(+{re.escape(_MINUS)}]?)(?={re.escape(mark)}?9)
        (?P<digits>(?: 9{{1,3}}(?P<gap>{other}|[ \u00a0\u202f\u2009'’])999(?:(?P=gap)999)*
                     | (?P<lakh>99?(?:{other}99)+{other}999) | 9*+ )
                   (?:{re.escape(mark)}9++|{trailing})? (?:[eE][+{re.escape(_MINUS)}]?9++)? )
        \s*+(?P<unit>%|{CURRENCY})?(?P<after>[)-]?)\s*+""",
        re.VERBOSE,
    )


class NumberSpelling(NamedTuple):
    """How the cells of one shape become plain numbers."""

    edits: bytes  # for each byte, what to xor it with, or _DROP
    negative: bool = False
    grouped_at: int = -1  # where digits with thousands marks start, else -1: 0,123 has no thousands mark
    features: tuple[str, ...] = ()
    unit: str = ""


@lru_cache(maxsize=4096)
def spelling(shape: str, mark: str) -> NumberSpelling | None:
    """None if cells of this shape are no numbers with this decimal mark."""
    if len(shape) > LONGEST_VALUE:
        return None
    if "9" not in shape:  # accountants write zero as a currency sign and a dash
        if "-" not in shape or not re.fullmatch(rf"\s*(?:{CURRENCY}\s*-|-\s*{CURRENCY})\s*", shape):
            return None
        edits = bytes(byte ^ ord("0") if byte == ord("-") else _DROP for byte in encode(shape))
        return NumberSpelling(edits, features=("currency signs",), unit=shape.replace("-", "").strip())
    plain = _PLAIN.fullmatch(shape) or (re.fullmatch(_FORTRAN, shape) if "d9" in shape.lower() else None)
    if plain and (mark == "." or "." not in shape):
        return NumberSpelling(_edits(shape, plain.start(2), len(shape.rstrip()), mark), negative=plain[1] == "-")
    # Names and plain fractions are ruled out here, since a clean file should not pay for compiling the grammar.
    is_word = any(letter.islower() and letter not in CURRENCY + "e" for letter in shape)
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
        DECIMAL_COMMAS: mark == "," and "," in shape,
        THOUSANDS_MARKS: grouped,
        "currency signs": bool(match["currency"]) or match["unit"] not in (None, "%"),
        _PERCENT_SIGNS: match["unit"] == "%",
        "negatives in brackets": signs == "()",
        "trailing minus signs": match["after"] == "-",
    }
    return NumberSpelling(
        edits=_edits(shape, *match.span("digits"), mark),
        negative=signs not in ("", "+"),
        grouped_at=byte_offset(shape, match.start("digits")) if grouped else -1,
        features=tuple(feature for feature, present in features.items() if present),
        unit=match["unit"] or match["currency"] or "",
    )


@lru_cache(maxsize=4096)
def quantity_spelling(shape: str, mark: str) -> NumberSpelling | None:
    """The same for a number that may have a unit after it, such as 12ms."""
    if (how := spelling(shape, mark)) or len(shape) > LONGEST_VALUE:
        return how
    unmarked = shape.rstrip().rstrip(_FOOTNOTE_MARKS)
    number, unit = units.suffix_of(unmarked)
    how = spelling(number, mark)
    if how is None or (how.unit and unit):
        return None
    if unmarked != shape.rstrip():
        how = how._replace(features=(*how.features, "numbers without their footnote marks"))
    return how._replace(edits=how.edits.ljust(len(encode(shape)), bytes([_DROP])), unit=unit or how.unit)


def _edits(shape: str, start: int, end: int, mark: str) -> bytes:
    """Those that leave only the number between two places of a shape, as Arrow and `float` want it."""
    plain = {"9": "9", "e": "e", "E": "E", "d": "e", "D": "e", "+": "+", mark: "."} | dict.fromkeys(_MINUS, "-")
    edits = bytearray()
    for position, letter in enumerate(shape):
        first, *rest = encode(letter)
        edits.append(first ^ ord(plain[letter]) if start <= position < end and letter in plain else _DROP)
        edits.extend([_DROP] * len(rest))
    return bytes(edits)


def read_number(cell: str, mark: str) -> float | None:
    """One cell, for the few that are looked at alone: the first rows, levels and options."""
    return _read(cell, spelling(shape_of(cell), mark))


def read_quantity(cell: str, mark: str) -> float | None:
    """The same, passing over any unit."""
    return _read(cell, quantity_spelling(shape_of(cell), mark))


def _read(cell: str, how: NumberSpelling | None) -> float | None:
    data = encode(cell)
    if how is None or (how.grouped_at >= 0 and data[how.grouped_at] == ord("0")):
        return None
    size = float(bytes(byte ^ edit for byte, edit in zip(data, how.edits, strict=True) if edit != _DROP))
    return -size if how.negative else size


def first_mark(cells: Sequence[str]) -> str | None:
    """The decimal mark of the first cell that fits only one."""
    for cell in cells:
        if "." in cell or "," in cell:
            marks = [mark for mark in MARKS if read_quantity(cell, mark) is not None]
            if len(marks) == 1:
                return marks[0]
    return None


def unit_of(shape: str) -> str | None:
    """Empty for a bare number, and None for what is no number at all."""
    how = quantity_spelling(shape, ".") or quantity_spelling(shape, ",")
    return how.unit if how else None


def read_numbers(cells: Cells, mark: str, unit: str | None = None) -> Array:
    """NaN where a cell is not a number, or can't be had in the unit."""
    spellings = [
        quantity_spelling(shape, mark) or NumberSpelling(bytes([_DROP]) * len(encode(shape))) for shape in cells.shapes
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
    values = np.where(readable, sizes * signs, np.nan)
    for code, how in enumerate(spellings):
        if units.ratio(how.unit, unit) != (1, 1):
            rows = cells.codes == code
            values[rows] = in_unit(values[rows], how.unit, unit)
    return values


def in_unit(values: Array, found: str, wanted: str | None) -> Array:
    """NaN where they can't be converted. A bare zero is zero in any unit."""
    ratio = units.ratio(found, wanted)
    if ratio is None:
        return np.where((values == 0) & (found == ""), 0.0, np.nan)
    return values if ratio == (1, 1) else values * float(ratio[0]) / float(ratio[1])


def features_of(shapes: list[str], mark: str, unit: str | None) -> set[str]:
    """What a notice should say of how such cells were read."""
    spellings = [how for shape in shapes if (how := quantity_spelling(shape, mark))]
    converted = {how.unit for how in spellings if units.ratio(how.unit, unit) not in (None, (1, 1))}
    features = {feature for how in spellings for feature in how.features}
    if unit == units.FRACTION and converted:
        return features - {_PERCENT_SIGNS} | {"percent signs as the sheet stores them (5% is 0.05)"}
    return features | {f"{found} converted to {unit}" for found in converted}
