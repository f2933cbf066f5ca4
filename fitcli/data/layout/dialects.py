"""How lines are split into cells, and which way suits a file."""

import re
from typing import NamedTuple

from fitcli import limits
from fitcli.data.columns import kinds_of
from fitcli.data.layout.records import GAP, SPACES, WIDE_GAPS, separator, split_record
from fitcli.data.layout.regions import Body, bodies, first_body
from fitcli.data.layout.rows import Row
from fitcli.data.options import ReadOptions
from fitcli.errors import DataError

DELIMITERS = ("\t", ";", ",", "|", SPACES, WIDE_GAPS)  # in the order that breaks a tie
_FREE_TEXT = ("COMMAND", "CMD", "ARGS", "Mounted on")  # last columns of ps, top and df, whose cells hold spaces
_SURE_SCORE = 1.2  # for each character: a header over rows that are mostly values, which no other delimiter can match


class Dialect(NamedTuple):
    delimiter: str
    options: ReadOptions
    most_cells: int | None = None  # where the last cell runs to the end of the line

    @property
    def is_spaced(self) -> bool:
        return self.delimiter in (SPACES, WIDE_GAPS)

    def row(self, line: int, text: str) -> Row:
        text = text.replace("\0", "").removeprefix("\ufeff")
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
    bodies: list[Body]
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
        return cls(
            dialect,
            rows,
            list(bodies([row for row in rows if not row.is_blank], dialect.is_spaced)),
            first_line + index,
        )


def read_head(lines: list[str], first_line: int, options: ReadOptions, source: str) -> Head:
    """Try each delimiter, and keep the one under which the most text reads as columns of values."""
    text = "\n".join(lines)
    marks = [mark for mark in DELIMITERS if mark in text or (mark == SPACES and "\t" in text)]
    if "," not in marks or options.decimal == ",":  # the table may be a single column
        marks.append(";" if "," in marks else ",")
    tried: list[tuple[_Merit, Head]] = []
    for mark in [options.delimiter] if options.delimiter else marks:
        head = Head.of(lines, first_line, Dialect(mark, options, _most_cells(lines, mark)), source)
        tried.append((_merit(head), head))
        merit = tried[-1][0]
        if merit.score > _SURE_SCORE * len(text) or (merit.is_tidy and len(merit.lines) == len(head.rows) - 1 > 8):
            break
    merits = [merit for merit, _ in tried]
    return max(tried, key=lambda pair: (not any(map(pair[0].gives_way_to, merits)), pair[0].is_tidy, pair[0].score))[1]


class _Merit(NamedTuple):
    score: float
    is_tidy: bool = False  # it has a header, several columns, and hardly a row of another width
    is_list: bool = False
    lines: tuple[int, ...] = ()  # of its rows
    is_spaced: bool = False

    def gives_way_to(self, other: "_Merit") -> bool:
        """Settings above a table, or a program's log below it, may read well under another delimiter."""
        if self.is_spaced and self.lines and other.lines and other.lines[0] < self.lines[0] <= other.lines[-1]:
            # Its header is one of the other's rows, as where the uneven gaps of ls -l are taken to separate.
            return other.is_spaced and (other.score > self.score or len(other.lines) > len(self.lines))
        if not (self.lines and other.is_tidy and len(other.lines) > 1):
            return False
        is_above, is_below = self.lines[-1] < other.lines[0], self.lines[0] > other.lines[-1]
        if is_above and (self.is_list or not self.is_tidy):
            return True
        return (is_above or is_below) and not other.is_list and len(self.lines) < len(other.lines)


def _merit(head: Head) -> _Merit:
    if not head.bodies:  # words alone: the most columns on which all lines agree
        widths = {len(row.cells) for row in head.rows if not row.is_blank and not row.is_comment(among_names=True)}
        return _Merit(1e-6 * (widths.pop() if len(widths) == 1 and not head.dialect.is_spaced else 0.5))
    tables = [body for body in head.bodies if body.is_table and not body.is_list]
    body = max(tables, key=lambda body: body.length) if tables else first_body(head.bodies)
    shape = body.shape
    below = [row for row in head.rows if row.line >= body.rows[0].line and len(row.cells) == shape.width]
    covered = sum(
        len(row.cells[at]) + 1 for row in below for at in shape.valued if row.kinds[at] not in ("text", "empty")
    )
    weight = (2 if body.names else 1) * (0.9 if shape.is_spaced else 1) * (0.8 if shape.width == 1 else 1)
    has_inner_tabs = any("\t" in cell for cell in shape.rows[-1].cells)
    is_regular = 4 * len(shape.rows) >= 3 * sum(row.value_count > 0 for row in body.rows) and not has_inner_tabs
    is_tidy = bool(body.names) and shape.width > 1 and bool(shape.valued) and is_regular
    lines = tuple(row.line for row in below if shape.fits(row))
    return _Merit(covered * weight, is_tidy, body.is_list, lines, shape.is_spaced)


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
