"""A line split into cells and classified, and the shape that the rows of one table share."""

import re
from collections import Counter
from functools import cached_property
from typing import NamedTuple

from fitcli.data.cells.shapes import MISSING
from fitcli.data.columns import VALUES, Kind, majority

_NOT_DETECTED = ("ND", "BDL", "LOD", "LOQ", "BLOD", "BLOQ", "BLLOQ")
_FAULTS = ("ERR", "ERROR", "OVER", "OVERFLOW", "FAIL", "FAILED")  # in capitals only, as "error" may name a column


class Row(NamedTuple):
    line: int
    cells: list[str]  # without outer spaces
    kinds: list[Kind]
    text: str

    @property
    def value_count(self) -> int:
        return len(self.kinds) - self.kinds.count("text") - self.kinds.count("empty")

    @property
    def is_words(self) -> bool:
        return "text" in self.kinds and not self.value_count

    @property
    def is_blank(self) -> bool:
        return not any(self.cells)

    @property
    def filled_width(self) -> int:
        """The width without trailing empty cells."""
        return next((width for width in range(len(self.cells), 0, -1) if self.cells[width - 1]), 0)

    def is_comment(self, among_names: bool = False) -> bool:
        """A # starts a comment, but not in #N/A, nor in a name such as #3 in a column of names."""
        text = self.text.lstrip()
        if not text.startswith("#") or self.cells[0] in MISSING:
            return False
        return not among_names or text[1:2] in " \t#"


class Shape:
    """What most of some rows are like: their width, and the kind of each column."""

    def __init__(self, rows: list[Row], is_spaced: bool) -> None:
        """`is_spaced` says that spaces separate the cells, so that a sentence splits too."""
        self.is_spaced = is_spaced
        self.width = Counter(len(row.cells) for row in rows).most_common(1)[0][0]
        self.rows = [row for row in rows if len(row.cells) == self.width]
        columns = list(zip(*(row.kinds for row in self.rows), strict=True))
        kind_of = {column: majority(column) for column in set(columns)}  # in a wide table most are alike
        self.kinds = [kind_of[column] for column in columns]
        self.valued = [at for at, kind in enumerate(self.kinds) if kind in VALUES]
        # Rows may stop short of the columns at the end that are empty.
        self.least_width = max((at for at, kind in enumerate(self.kinds, 1) if kind != "empty"), default=1)

    @cached_property
    def length(self) -> int:
        """The number of rows that fit."""
        return sum(map(self.fits, self.rows))

    def name_columns(self, count: int) -> None:
        """A named column must be in each row, unless most rows leave it out."""
        self.least_width = max(self.least_width, min(count, self.width))
        self.width = max(self.width, count)
        self.kinds += ["empty"] * (self.width - len(self.kinds))

    def columns_of_digits(self) -> list[int]:
        """The columns of values that don't start with a letter, as Jan 5 and USD 5 do."""
        return [at for at in self.valued if self.rows[-1].kinds[at] == "empty" or self.rows[-1].cells[at][:1] < "A"]

    def is_comment(self, row: Row) -> bool:
        return row.is_comment(among_names=self.kinds[0] == "text" and len(row.cells) == self.width)

    def has_width(self, row: Row) -> bool:
        if len(row.cells) < self.least_width:
            return False
        if self.is_spaced and self.width > 1 and "text" not in (*self.kinds, *row.kinds[: self.width]):
            return all(kind == "text" for kind in row.kinds[self.width :])  # a remark such as "Provisional"
        return not any(row.cells[self.width :])

    def words_in(self, row: Row) -> list[str]:
        """The cells that are out of place where the table has values: text, or 10mg or Jan-24 among numbers."""
        return [row.cells[at] for at in self.valued if at < len(row.cells) and _is_word(row.kinds[at], self.kinds[at])]

    def values_in(self, row: Row) -> int:
        filled = sum(row.kinds[at] != "empty" for at in self.valued if at < len(row.cells))
        return filled - len(self.words_in(row))

    def fits(self, row: Row) -> bool:
        """Whether this is plainly one of the table's rows."""
        if row.kinds == self.kinds and self.valued and row.cells[0][:1] != "#":
            return True
        if not self.has_width(row) or row.is_blank or self.is_comment(row):
            return False
        if not self.valued:
            return True
        if words := self.words_in(row):
            return self.values_in(row) > len(words)
        return any(row.cells[at] for at in self.valued) or "text" not in row.kinds  # else it may be a title

    def has_failed_readings(self, row: Row) -> bool:
        """As in ND,ND or <0.1,<0.5, which are words but not names."""
        return any(map(is_failed_reading, self.words_in(row)))

    def resembles(self, row: Row) -> bool:
        """Whether this could be a damaged row, which must be refused by name and never skipped as a title or a note."""
        values, words = self.values_in(row), self.words_in(row)
        if self.has_width(row):
            return values > 0 or self.has_failed_readings(row)
        cut_short = sum(bool(re.fullmatch(r"[-+.$(]?\d[-+\d.,;:/|eET \t]*", word)) for word in words)
        return values + cut_short > len(words) - cut_short


def is_failed_reading(cell: str) -> bool:
    is_limit = cell.startswith(("<", ">", "≤", "≥")) and not cell.endswith((">", "<"))  # unlike <OPEN>
    return is_limit or cell.replace(".", "").upper() in _NOT_DETECTED or cell in _FAULTS


def _is_word(kind: Kind, column_kind: Kind) -> bool:
    if column_kind == "number":
        return kind not in ("number", "empty")
    return kind == "text" or (column_kind == "date" and kind in ("quantity", "duration"))
