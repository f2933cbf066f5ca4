"""A line split into cells, and the role that it has beside the rows of a table."""

import re
from collections import Counter
from contextlib import suppress
from typing import Literal, NamedTuple

import numpy as np

from fitcli.arrays import Array
from fitcli.data.cells import numbers
from fitcli.data.cells.shapes import MISSING
from fitcli.data.columns import VALUES, Kind, kinds_of, majority
from fitcli.data.layout.records import GAP, SPACES, WIDE_GAPS, split_record
from fitcli.data.options import ReadOptions

# A "damaged" row must be refused by name, and never skipped as a title or a note, which are "words".
LineRole = Literal["blank", "comment", "row", "damaged", "words"]

# A limit or a fault in place of a measurement. Faults are in capitals only, as "error" may name a column.
_FAILED_READING = r"[<>≤≥].*[^<>]|(?i:n\.?d\.?|bdl|blq|b?l?lo[dq]|tntc|undetermined)|ERR(OR)?|OVER(FLOW)?|FAIL(ED)?"
_BROKEN_NUMBER = r"[-+.$(]?\d[-+\d.,;:/|eET \t]*"


class SplitLine(NamedTuple):
    number: int  # as an editor counts
    cells: list[str]  # without outer spaces
    kinds: list[Kind]
    text: str

    @property
    def value_count(self) -> int:
        """How many cells hold a number, a date or a duration."""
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


class Dialect(NamedTuple):
    """How the lines of a file are split into cells."""

    delimiter: str
    options: ReadOptions
    most_cells: int | None = None  # where the last cell runs to the end of the line

    @property
    def is_spaced(self) -> bool:
        return self.delimiter in (SPACES, WIDE_GAPS)

    def split(self, number: int, text: str) -> SplitLine:
        text = text.replace("\0", "").replace("\f", "").removeprefix("\ufeff")
        if self.is_spaced and GAP in text:  # from a chunk that has been squeezed
            cells, text = split_record(text, GAP), text.replace(GAP, " ")
        else:
            cells = split_record(text, self.delimiter)
        if self.most_cells and len(cells) > self.most_cells:
            cells[self.most_cells - 1 :] = [" ".join(cells[self.most_cells - 1 :])]
        if "---" in text and not text.strip("-+|:,; \t"):  # a rule, though one cell of dashes is a missing value
            return SplitLine(number, cells, ["text" if cell else "empty" for cell in cells], text)
        return SplitLine(number, cells, kinds_of(cells, self.options), text)


class RowShape:
    """What most of some rows are like: their width, and the kind of each column."""

    def __init__(self, lines: list[SplitLine], dialect: Dialect) -> None:
        self.dialect, self.is_spaced = dialect, dialect.is_spaced
        self.width = Counter(len(line.cells) for line in lines).most_common(1)[0][0]
        self.rows = [line for line in lines if len(line.cells) == self.width]
        columns = list(zip(*(row.kinds for row in self.rows), strict=True))
        kind_of = {column: majority(column) for column in set(columns)}  # in a wide table most are alike
        self.kinds = [kind_of[column] for column in columns]
        self.value_columns = [at for at, kind in enumerate(self.kinds) if kind in VALUES]
        self.number_columns = [at for at in self.value_columns if self.kinds[at] in ("number", "quantity")]
        # Rows may stop short of the columns at the end that are empty.
        self.least_width = max((at for at, kind in enumerate(self.kinds, 1) if kind != "empty"), default=1)
        self._label_patterns: dict[int, set[str]] = {}

    def widen_to_names(self, count: int) -> None:
        """A named column must be in each row, unless most rows leave it out."""
        self.least_width = max(self.least_width, min(count, self.width))
        self.width = max(self.width, count)
        self.kinds += ["empty"] * (self.width - len(self.kinds))

    def has_width(self, line: SplitLine) -> bool:
        """Whether a line has a cell for each column. Aligned numbers may end in a remark, such as Provisional."""
        if len(line.cells) == self.width:
            return True
        is_longer = self.is_spaced and len(line.cells) > self.width > 1
        if is_longer and "text" not in (*self.kinds, *line.kinds[: self.width]):
            return set(line.kinds[self.width :]) == {"text"} or line.cells[self.width].startswith("#")
        return len(line.cells) >= self.least_width and line.filled_width <= self.width

    def words_and_values(self, line: SplitLine) -> tuple[list[str], int]:
        """In the columns of values: the cells that are out of place, as 10mg is among numbers, and how many are not."""
        if line.kinds == self.kinds:
            return [], len(self.value_columns)
        filled = [at for at in self.value_columns if at < len(line.cells) and line.kinds[at] != "empty"]
        words = [line.cells[at] for at in filled if _is_out_of_place(line.kinds[at], self.kinds[at])]
        return words, len(filled) - len(words)

    def role(self, line: SplitLine) -> LineRole:
        if line.is_blank:
            return "blank"
        if line.is_comment() and (line.is_comment(among_names=True) or not self._has_hash_in_its_name(line)):
            return "comment"
        if line.kinds == self.kinds:
            return "row"
        words, values = self.words_and_values(line)
        if not self.has_width(line):
            tail = self.kinds[min(self.value_columns, default=0) :]
            if len(line.cells) > self.width and line.kinds[-len(tail) :] == tail:
                return "damaged"  # its label holds a separator
            broken = sum(bool(re.fullmatch(_BROKEN_NUMBER, word)) for word in words if "date" not in line.kinds)
            return "damaged" if values + broken > len(words) - broken else "words"
        if words and values <= len(words):
            return "damaged" if values or any(map(is_failed_reading, words)) else "words"
        is_bare_label = self.value_columns and not any(line.cells[at] for at in self.value_columns)
        return "words" if is_bare_label else "row"  # a bare label may be a title

    def _has_hash_in_its_name(self, line: SplitLine) -> bool:
        """As #3 and #general do, but #s7 beside s6 is a row that was commented out, and #site,#size are tags."""
        name = label_pattern(line.cells[0][1:])
        is_commented_out = name[:1].isalpha() and "9" in name and name in self.label_patterns(0)
        are_tags = all(cell.startswith("#") and cell not in MISSING for cell in line.filled) and len(line.filled) > 1
        return self.kinds[0] == "text" and len(line.cells) == self.width and not (is_commented_out or are_tags)

    def label_patterns(self, position: int) -> set[str]:
        if position not in self._label_patterns:
            self._label_patterns[position] = {label_pattern(row.cells[position]) for row in self.rows}
        return self._label_patterns[position]

    def decimal_mark(self, position: int) -> str:
        return self.dialect.options.decimal or numbers.first_mark([row.cells[position] for row in self.rows]) or "."


def read_value(cell: str, mark: str) -> float:
    """A cell as a number, whatever its unit or currency, or else NaN."""
    try:
        return float(cell if mark == "." else cell.replace(".", "").replace(",", "."))
    except ValueError:
        value = numbers.read_quantity(cell.strip(), mark)
        return float("nan") if value is None else value


def read_values(cells: list[str], mark: str) -> Array:
    """As `read_value`, but quicker where all are plain numbers."""
    if mark == ".":
        with suppress(ValueError):
            return np.array(cells, float)
    return np.array([read_value(cell, mark) for cell in cells], float)


def label_pattern(label: str) -> str:
    """What s1 and s27 have in common."""
    return re.sub(r"\d+", "9", label)


def is_failed_reading(cell: str) -> bool:
    return bool(re.fullmatch(_FAILED_READING, cell))


def _is_out_of_place(kind: Kind, column_kind: Kind) -> bool:
    if column_kind == "number":
        return kind != "number"
    return kind == "text" or (column_kind == "date" and kind in ("quantity", "duration"))
