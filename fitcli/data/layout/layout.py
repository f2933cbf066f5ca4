"""One table of a file: where it starts, its columns, and what tells its rows from other lines."""

from collections.abc import Iterable
from typing import Literal, NamedTuple

from fitcli.data.columns import Column, named_columns, with_cells
from fitcli.data.layout.dialects import Head
from fitcli.data.layout.feed import Feed
from fitcli.data.layout.first_row import header_among_rows, is_year, refuse_misfit
from fitcli.data.layout.header import Header
from fitcli.data.layout.labels import Mark, label_of, marks_of
from fitcli.data.layout.regions import Run
from fitcli.data.layout.rows import Role, Row
from fitcli.data.layout.skipped import ABOVE, COMMENT, UNITS, Lines, by_reason
from fitcli.data.sources import decode
from fitcli.errors import quote

MOST_SUMMARIES = 20  # in a row; with more, the labels are part of the data


class Ending(NamedTuple):
    last_line: int
    next_table: int  # the line of its header, or of its first row


class Layout:
    def __init__(self, head: Head, run: Run, feed: Feed) -> None:
        self.dialect, self.shape = head.dialect, run.shape
        self.feed, self.source, self.row_word = feed, feed.name, feed.row_word
        self.header, self.first_line = self._header(run)
        names = self.header.names
        self.line = names.line if names else self.first_line
        self.names = [" ".join(cell.split()) for cell in names.cells] if names else []
        self.has_row_names = 0 < len(self.names) == self.shape.width - 1 and self.shape.kinds[-1] != "empty"
        self.headings = ["", *self.names] if self.has_row_names else self.names
        self.shape.name_columns(max((at for at, name in enumerate(self.headings, 1) if name), default=0))
        self.above = [row for row in head.rows if row.line < self.first_line and not row.is_blank]
        self.rows = [row for row in head.rows if row.line >= self.first_line]  # those in the head
        self._head_line, self.head_end, self.is_whole = head.rows[0].line, head.end, head.is_whole
        self.top_line = self.line  # of the first line that was read, which is above any title
        self.earlier_tables: list[int] = []
        self.ending: Ending | None = None  # once another table is known to follow
        self.summaries: dict[int, str] = {}  # the reason to skip each that is in the head, by line
        self.marks: set[Mark] = set()  # of the summaries that recur
        self.levels: set[str] = set()  # the forms of labels that name a statistic, but are data
        self.has_commented_header = names is not None and names.is_comment()
        self._titles = [row for row in self.above if row.line < self.line and not row.is_comment()]
        # Names such as 0, 1 and 2 could be a row's values too, so a line like them is data.
        self._heading_lines = {
            _folded(row)
            for row in self.above
            if self.shape.role(row) != "row" or (row.line == self.line and not _could_be_values(row))
        }

    def _header(self, run: Run) -> tuple[Header, int]:
        """The header as the options and the first row have it, and the line at which the data starts."""
        header, shape, has_header = run.header, run.shape, self.dialect.options.header
        if has_header is False:
            rows = [row for row in header.rows if len(row.cells) == shape.width > 1 and not row.is_comment()]
            first = rows[0] if rows else header.first
            return Header([], None, first), first.line
        is_given = header.names is None and (has_header or not shape.valued)  # with no values, the first row heads
        if names := header.first if is_given else header_among_rows(header, shape, self.source):
            return Header([names], names, names), names.line + 1
        if header.names is None and (above := [row for row in run.above if row.line < header.first.line]):
            refuse_misfit(above[-1], header.first, shape, self.source)
        return header, header.first.line

    def columns(self) -> list[Column]:
        width = self.shape.width
        rows = [row.cells + [""] * (width - len(row.cells)) for row in self.rows if self.shape.has_width(row)]
        others = [row.cells for row in self.header.rows if row.line != self.line and len(row.cells) == width]
        columns = named_columns((self.headings + [""] * width)[:width])
        for at, column in enumerate(columns):
            is_index = (at == 0 and not column.heading) or column.heading.startswith("Unnamed: 0")
            columns[at] = with_cells(column, [cells[at] for cells in rows], self.dialect.options)._replace(
                aliases=tuple(cells[at] for cells in others), is_row_label=is_index and bool(self.names) and width > 2
            )
        named = [at for at, column in enumerate(columns) if column.heading]
        if len(named) > 1 and named[-1] + 1 < width and columns[named[-1] + 1].kind == "empty":
            columns[named[-1] + 1 :] = [column._replace(is_aside=True) for column in columns[named[-1] + 1 :]]
        return columns

    def skipped_above(self) -> dict[str, Lines]:
        """All that is above the first row, but for the names."""
        reasons = {row.line: ABOVE if row.line < self.line else UNITS for row in self.above if row.line != self.line}
        reasons |= {row.line: COMMENT for row in self.above if row.line > self.line and row.is_comment()}
        runs = [(line, 1, reason) for line, reason in reasons.items()]
        if self.top_line < self._head_line:
            runs.append((self.top_line, self._head_line - self.top_line, ABOVE))
        return by_reason(runs)

    def remarks(self) -> list[str]:
        remarks, names = [], self.header.names
        if names is None:
            remarks.append("found no header, so the columns are c1, c2, ...")
        elif names is self.header.first and names.value_count and self.dialect.options.header is None:
            remarks.append(f"took {self.row_word} {names.line} as the header (else pass --no-header)")
        if self.has_row_names:
            remarks.append("took the first column, which the header leaves out, as row names")
        if self.earlier_tables and not self.dialect.options.table:
            remarks.append(f"passed over a small table at {self.row_word} {self.earlier_tables[-1]} (see --table)")
        if self.ending:
            remarks.append(f"stopped after {self.row_word} {self.ending.last_line}, as another table follows")
        judged = self.rows if self.is_whole else self.rows[:-MOST_SUMMARIES]
        for row in judged:
            if total := next((cell for cell in row.cells[:3] if cell.casefold() in ("total", "total:")), None):
                return [*remarks, f"kept the {quote(total)} row on {self.row_word} {row.line} as data"]
        return remarks

    def late_row(self, record: bytes | bytearray) -> Row:
        """A record from past the head, whose line is not known."""
        return self.dialect.row(self.head_end, decode(record).rstrip("\r\n"))

    def role(self, row: Row) -> Role | Literal["repeat", "labelled"]:
        """A "repeat" is one of the lines above the first row, as where files were joined."""
        role, names = self.shape.role(row), self.header.names
        if role in ("blank", "comment") or not self.shape.valued:
            return role
        if self.repeats_heading(row):
            return "repeat"
        is_setting = role != "row" and row.kinds[0] == "text" and len(row.filled) > 1
        if is_setting and any(row.cells[0] == title.cells[0] for title in self._titles):
            return "repeat"  # a setting, with another value
        if not row.cells[-1] and len(row.filled) == 1 and any(row.kinds == title.kinds for title in self._titles):
            return "words"  # such as 2024, where this table is titled 2023
        if names and names.kinds[0] == "text" and row.cells[0] == names.cells[0] and names.value_count:
            return "words"  # a header of other years is told from a row by its first name alone
        label = label_of(row, self.shape)
        is_known = row.line in self.summaries or self.is_marked(row)
        return "labelled" if is_known or (label and label.form not in self.levels) else role

    def repeats_heading(self, row: Row) -> bool:
        return _folded(row) in self._heading_lines or row.cells[0] == "sep="

    def is_marked(self, row: Row) -> bool:
        return bool(self.marks and row.value_count and self.marks & marks_of(row, self.shape))

    def gap_length(self, lines: Iterable[Row]) -> int:
        """How many of some lines come before a plain row."""
        length = labelled = 0
        for role in map(self.role, lines):
            labelled += role == "labelled"
            if role == "row" or labelled > MOST_SUMMARIES:
                break
            length += 1
        return length


def _could_be_values(names: Row) -> bool:
    return names.value_count == len(names.cells) and not all(map(is_year, names.cells))


def _folded(row: Row) -> str:
    return "\0".join(row.cells).rstrip("\0").casefold()
