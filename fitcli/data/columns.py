"""What each column holds, judged from its first cells, and how a name finds it."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache
from typing import Literal, NamedTuple

from fitcli.data.cells import dates, numbers
from fitcli.data.cells.shapes import MISSING_VALUES, shape_of
from fitcli.data.options import ReadOptions
from fitcli.errors import UsageError, listed, quote

Kind = Literal["number", "date", "text", "empty"]
_MISSING_SHAPES = frozenset(map(shape_of, MISSING_VALUES))
_INFINITIES = ("inf", "infinity", "∞")
_WITHOUT_UNDECODABLE = dict.fromkeys(range(0xDC80, 0xDD00))


class Column(NamedTuple):
    name: str
    kind: Kind
    cells: Sequence[str] = ()  # the first ones, without those that are missing
    heading: str = ""  # as the file has it: it may be empty or repeated, which a name is not
    aliases: tuple[str, ...] = ()  # from the other rows of a header that has several
    is_row_label: bool = False


@lru_cache(maxsize=8192)
def _kind_of_shape(shape: str, date_format: str | None) -> Kind:
    if shape in _MISSING_SHAPES:
        return "empty"
    if date_format and re.search("[^9]", shape) and dates.spelling(shape, date_format):
        return "date"
    # An infinity, or a currency sign in another encoding, is a bad cell of a numeric column.
    legible = shape.translate(_WITHOUT_UNDECODABLE)
    if any(numbers.spelling(legible, mark) for mark in numbers.MARKS):
        return "number"
    if shape.lstrip("+-").lower() in _INFINITIES:
        return "number"
    may_be_date = shape.count("9") >= 3 and re.search("[-/.: ,T]|9[A-Za-z]{3}9", shape)
    return "date" if may_be_date and dates.spelling(shape, dates.ORDERS[0]) else "text"


def kinds_of(cells: Sequence[str], options: ReadOptions) -> list[Kind]:
    """The kind of each of some cells that have no outer spaces."""
    shapes = shape_of("\0".join(cells)).split("\0")
    return [
        "empty" if cell in options.na else _kind_of_shape(shape, options.date_format)
        for cell, shape in zip(cells, shapes, strict=False)
    ]


def majority(kinds: Sequence[Kind]) -> Kind:
    """Half is enough for numbers or dates, so that a bad cell is an error and not a change of kind."""
    number, date, text = kinds.count("number"), kinds.count("date"), kinds.count("text")
    if text > number + date:
        return "text"
    return "date" if date > number else "number" if number else "empty"


def with_cells(column: Column, cells: Sequence[str], options: ReadOptions) -> Column:
    kinds = kinds_of(cells, options)
    present = [cell for cell, kind in zip(cells, kinds, strict=True) if kind != "empty"]
    kind, spelled = majority(kinds), options.date_format or ""
    # Digits alone, such as 20240131, are a date only where a format of several parts fits them all.
    if kind == "number" and spelled.count("%") > 1:
        width = len(spelled) + 2 * spelled.count("%Y") + spelled.count("%j")
        if all(len(cell) == width and dates.spelling(shape_of(cell), spelled) for cell in present):
            kind = "date"
    return column._replace(kind=kind, cells=present)


def named_columns(headings: list[str]) -> list[Column]:
    """An empty heading becomes c<position>, and a repeated one gets #<position>."""
    names = [heading or f"c{position}" for position, heading in enumerate(headings, 1)]
    counts = Counter(names)
    return [
        Column(f"{name}#{position}" if counts[name] > 1 else name, "empty", heading=heading)
        for position, (name, heading) in enumerate(zip(names, headings, strict=True), 1)
    ]


def _folded(name: str) -> str:
    return unicodedata.normalize("NFKC", name).strip().casefold()


def _squeezed(name: str) -> str:
    return re.sub(r"[\s_]+|(?<=[^\W\d])-(?=[^\W\d])", "", _folded(name))


class Columns:
    """A table's columns, found by name."""

    def __init__(self, columns: list[Column], source: str) -> None:
        self.all = columns
        self.source = source
        self.positions = {column.name: position for position, column in enumerate(columns)}
        self.letters = set("".join(self.positions))

    def __getitem__(self, name: str) -> Column:
        return self.all[self.positions[name]]

    def named(self, name: str) -> Column | None:
        """By exact name, else whatever the letter case and spacing, else by another row of the header."""
        if name in self.positions:
            return self[name]
        if not name.strip():
            return None
        for simplify, aliased in ((_folded, False), (_squeezed, False), (_squeezed, True)):
            wanted = simplify(name)
            matches = [
                column
                for column in self.all
                if wanted in map(simplify, column.aliases if aliased else (column.name, column.heading))
            ]
            if len(matches) > 1:
                raise UsageError(
                    f"{quote(name)} could be more than one column of {self.source}",
                    f"choose from {listed(quote(column.name) for column in matches)}",
                )
            if matches:
                return matches[0]
        return None

    def find(self, name: str) -> Column | None:
        """By name, else by position from 1."""
        column, digits = self.named(name), name.strip()
        if column is None and digits.isdecimal() and len(digits) < 9 and 1 <= int(digits) <= len(self.all):
            return self.all[int(digits) - 1]
        return column
