"""How lines are split into cells, and which way suits a file."""

import re
from typing import NamedTuple

from fitcli import limits
from fitcli.data.columns import kinds_of
from fitcli.data.layout.records import GAP, SPACES, WIDE_GAPS, separator, split_record
from fitcli.data.layout.regions import Run, find_runs
from fitcli.data.layout.rows import Row
from fitcli.data.options import ReadOptions
from fitcli.errors import DataError

DELIMITERS = ("\t", ";", ",", "|", SPACES, WIDE_GAPS)  # in the order that breaks a tie
_FREE_TEXT = ("COMMAND", "CMD", "ARGS", "Mounted on")  # last columns of ps, top and df, whose cells hold spaces
_SURE_ROWS, _SURE_SHARE = 9, 0.8


class Dialect(NamedTuple):
    delimiter: str
    options: ReadOptions
    most_cells: int | None = None  # where the last cell runs to the end of the line

    @property
    def is_spaced(self) -> bool:
        return self.delimiter in (SPACES, WIDE_GAPS)

    def row(self, line: int, text: str) -> Row:
        text = text.replace("\0", "").replace("\f", "").removeprefix("\ufeff")
        if self.is_spaced and GAP in text:  # from a chunk that has been squeezed
            cells, text = split_record(text, GAP), text.replace(GAP, " ")
        else:
            cells = split_record(text, self.delimiter)
        if self.most_cells and len(cells) > self.most_cells:
            cells[self.most_cells - 1 :] = [" ".join(cells[self.most_cells - 1 :])]
        if "---" in text and not text.strip("-+|:,; \t"):  # a rule, though one cell of dashes is a missing value
            return Row(line, cells, ["text" if cell else "empty" for cell in cells], text)
        return Row(line, cells, kinds_of(cells, self.options), text)


class Head(NamedTuple):
    """The first lines of a file under one dialect."""

    dialect: Dialect
    rows: list[Row]  # blank ones too
    runs: list[Run]
    end: int  # the line after them
    is_whole: bool = False  # the file has no more

    @classmethod
    def of(cls, lines: list[str], first_line: int, dialect: Dialect, source: str) -> "Head":
        rows: list[Row] = []
        index, splitter = 0, dialect._replace(most_cells=None)
        while index < len(lines):
            text = lines[index]
            if text.count('"') % 2 and not re.match(r"\s*#[\s#]", text):
                record = _whole_record(lines[index:], dialect)
                if record is None and len(rows) > 3 and index > len(lines) // 2:
                    break  # these lines may end inside a cell; if the file does, that is found as it is read
                text = record or text
            splitter = dialect if text.rstrip().endswith(_FREE_TEXT) else splitter
            rows.append(splitter.row(first_line + index, text))
            if len(rows[-1].cells) > limits.COLUMNS:
                raise DataError(f"{source} has {len(rows[-1].cells):,} columns; the limit is {limits.COLUMNS:,}")
            index += text.count("\n") + 1
        runs = find_runs([row for row in rows if not row.is_blank], dialect.is_spaced)
        return cls(dialect, rows, list(runs), first_line + index)

    @property
    def is_sure(self) -> bool:
        """Whether nearly every line is a row under one header, so that no other delimiter need be tried."""
        if len(self.runs) != 1 or not self.runs[0].names or self.runs[0].shape.width == 1:
            return False
        return len(self.runs[0].shape.rows) >= max(_SURE_ROWS, _SURE_SHARE * len(self.rows))

    @property
    def weight(self) -> float:
        if self.runs:
            return max(run.weight for run in self.runs)
        # Words alone count for next to nothing: by the columns on which all lines agree.
        widths = {len(row.cells) for row in self.rows if not row.is_blank and not row.is_comment(among_names=True)}
        return 1e-6 * (widths.pop() if len(widths) == 1 and not self.dialect.is_spaced else 0.5)


def read_head(lines: list[str], first_line: int, options: ReadOptions, source: str) -> Head:
    """The delimiters compete: the one under which the most text reads as a table wins."""
    text = "\n".join(lines)
    marks = [mark for mark in DELIMITERS if mark in text or (mark == SPACES and "\t" in text)]
    if "," not in marks or options.decimal == ",":  # the table may be a single column
        marks.append(";" if "," in marks else ",")
    tried = []
    for mark in [options.delimiter] if options.delimiter else marks:
        tried.append(head := Head.of(lines, first_line, Dialect(mark, options, _most_cells(lines, mark)), source))
        if head.is_sure:
            break
    return max(tried, key=lambda head: head.weight) if len(tried) > 1 else tried[0]


def _most_cells(lines: list[str], delimiter: str) -> int | None:
    for line in lines[:10] if delimiter == SPACES else ():
        for name in _FREE_TEXT:
            if line.rstrip().endswith(" " + name):
                return len(line.split()) - name.count(" ")
    return None


def _whole_record(lines: list[str], dialect: Dialect) -> str | None:
    """The first line with those that follow it, where a quoted cell runs on and then closes properly."""
    mark = r" \t" if separator(dialect.delimiter) == GAP else re.escape(dialect.delimiter)
    padding = "" if dialect.is_spaced else " *+"
    cell = rf'(?:{padding}"(?:[^"]++|"")*+"{padding}|(?!{padding}")[^{mark}\n]*+)'
    record = re.match(rf"{cell}(?:[{mark}]{cell})*+(?=\n)", "\n".join(lines) + "\n")
    return record[0] if record else None
