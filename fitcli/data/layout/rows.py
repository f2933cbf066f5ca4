"""A line split into cells, and the role that it has beside the rows of a table."""

import re
from collections import Counter
from functools import cached_property
from typing import Literal, NamedTuple

from fitcli.data.cells.shapes import MISSING
from fitcli.data.columns import VALUES, Kind, majority

# A "damaged" row must be refused by name, and never skipped as a title or a note, which are "words".
Role = Literal["blank", "comment", "row", "damaged", "words"]

# A limit or a fault in place of a measurement. Faults are in capitals only, as "error" may name a column.
_FAILED_READING = r"[<>≤≥].*[^<>]|(?i:n\.?d\.?|bdl|blq|b?l?lo[dq]|tntc|undetermined)|ERR(OR)?|OVER(FLOW)?|FAIL(ED)?"
_BROKEN_NUMBER = r"[-+.$(]?\d[-+\d.,;:/|eET \t]*"


class Row(NamedTuple):
    line: int
    cells: list[str]  # without outer spaces
    kinds: list[Kind]
    text: str

    @property
    def value_count(self) -> int:
        return len(self.kinds) - self.kinds.count("text") - self.kinds.count("empty")

    @property
    def is_blank(self) -> bool:
        return not any(self.cells)

    @property
    def filled(self) -> list[str]:
        return [cell for cell in self.cells if cell]

    @property
    def filled_width(self) -> int:
        """The width without trailing empty cells."""
        return next((width for width in range(len(self.cells), 0, -1) if self.cells[width - 1]), 0)

    def is_comment(self, among_names: bool = False) -> bool:
        """A # starts a comment, but not in #N/A, nor in a name such as #3 in a column of names."""
        text = self.text.lstrip()
        return text.startswith("#") and self.cells[0] not in MISSING and (not among_names or text[1:2] in " \t#")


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
        self.numeric = [at for at in self.valued if self.kinds[at] in ("number", "quantity")]
        self.text_columns = [at for at, kind in enumerate(self.kinds) if kind == "text"][:2]
        # A summary's label is in the first column, or in one of text, or in the one after its group's name.
        after_name = [at + 1 for at in self.text_columns if len(self.text_columns) == 1 and at + 2 < self.width]
        self.label_columns = sorted({0, *self.text_columns, *after_name})
        # Rows may stop short of the columns at the end that are empty.
        self.least_width = max((at for at, kind in enumerate(self.kinds, 1) if kind != "empty"), default=1)

    def name_columns(self, count: int) -> None:
        """A named column must be in each row, unless most rows leave it out."""
        self.least_width = max(self.least_width, min(count, self.width))
        self.width = max(self.width, count)
        self.kinds += ["empty"] * (self.width - len(self.kinds))

    @cached_property
    def label_patterns(self) -> set[str]:
        return {label_pattern(row.cells[0]) for row in self.rows}

    def has_width(self, row: Row) -> bool:
        if len(row.cells) == self.width:
            return True
        if self.is_spaced and len(row.cells) > self.width > 1 and "text" not in (*self.kinds, *row.kinds[: self.width]):
            # A remark, such as "Provisional".
            return set(row.kinds[self.width :]) == {"text"} or row.cells[self.width].startswith("#")
        return len(row.cells) >= self.least_width and row.filled_width <= self.width

    def words_and_values(self, row: Row) -> tuple[list[str], int]:
        """In the columns of values: the cells that are out of place, as 10mg is among numbers, and how many are not."""
        filled = [at for at in self.valued if at < len(row.cells) and row.kinds[at] != "empty"]
        words = [row.cells[at] for at in filled if _is_word(row.kinds[at], self.kinds[at])]
        return words, len(filled) - len(words)

    def role(self, row: Row) -> Role:
        if row.is_blank:
            return "blank"
        if row.is_comment() and (row.is_comment(among_names=True) or not self._has_hash_in_its_name(row)):
            return "comment"
        if row.kinds == self.kinds:
            return "row"
        words, values = self.words_and_values(row)
        if not self.has_width(row):
            tail = self.kinds[min(self.valued, default=0) :]
            if len(row.cells) > self.width and row.kinds[-len(tail) :] == tail:
                return "damaged"  # its label holds a separator
            broken = sum(bool(re.fullmatch(_BROKEN_NUMBER, word)) for word in words if "date" not in row.kinds)
            return "damaged" if values + broken > len(words) - broken else "words"
        if words and values <= len(words):
            return "damaged" if values or any(map(is_failed_reading, words)) else "words"
        is_bare_label = self.valued and not any(row.cells[at] for at in self.valued)
        return "words" if is_bare_label else "row"  # a bare label may be a title

    def _has_hash_in_its_name(self, row: Row) -> bool:
        """As #3 and #general do, but #s7 among s1 and s2 is a row that was commented out."""
        name = label_pattern(row.cells[0][1:])
        is_commented_out = name[:1].isalpha() and "9" in name and name in self.label_patterns
        are_tags = all(cell.startswith("#") and cell not in MISSING for cell in row.filled) and len(row.filled) > 1
        return self.kinds[0] == "text" and len(row.cells) == self.width and not (is_commented_out or are_tags)


def label_pattern(label: str) -> str:
    """What s1 and s27 have in common."""
    return re.sub(r"\d+", "9", label)


def is_failed_reading(cell: str) -> bool:
    return bool(re.fullmatch(_FAILED_READING, cell))


def _is_word(kind: Kind, column_kind: Kind) -> bool:
    if column_kind == "number":
        return kind != "number"
    return kind == "text" or (column_kind == "date" and kind in ("quantity", "duration"))
