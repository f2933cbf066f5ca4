"""One table of a file: where it starts, its columns, and what tells its rows from other lines."""

import re
from collections import Counter
from collections.abc import Iterable
from functools import cached_property
from itertools import chain, pairwise
from typing import NamedTuple

from fitcli.data.columns import Column, named_columns, with_cells
from fitcli.data.layout.dialects import Head
from fitcli.data.layout.feed import Feed
from fitcli.data.layout.header import Header, find_header, is_year
from fitcli.data.layout.records import separator
from fitcli.data.layout.regions import Body
from fitcli.data.layout.rows import Row
from fitcli.data.layout.skipped import ABOVE, COMMENT, REPEAT, UNITS, Lines, by_reason, summary_reason
from fitcli.data.layout.summaries import MOST_SUMMARIES, is_plain_total, label_of, statistic_word, towers_over
from fitcli.data.sources import encode
from fitcli.errors import quote

_COMPARED_ROWS = 20


class Ending(NamedTuple):
    last_line: int
    next_table: int  # the line of its header, or of its first row


class Layout:
    def __init__(self, head: Head, body: Body, feed: Feed) -> None:
        self.dialect, self.body, self.shape = head.dialect, body, body.shape
        self.source, self.row_word = feed.name, feed.row_word
        if body.rows:
            self.header = find_header(body, head.dialect.options, self.source)
        else:
            self.header = Header(body.above[-1], [], head.end)
        self._head_line = head.rows[0].line
        self.earlier_tables: list[int] = []
        self.names = [" ".join(cell.split()) for cell in self.header.names.cells] if self.header.names else []
        self.has_commented_header = self.header.names is not None and self.header.names.text.lstrip().startswith("#")
        self.has_row_names = 0 < len(self.names) == self.shape.width - 1 and self.shape.kinds[-1] != "empty"
        self.headings = ["", *self.names] if self.has_row_names else self.names
        self.shape.name_columns(max((at for at, name in enumerate(self.headings, 1) if name), default=0))
        self.above = [row for row in head.rows if row.line < self.header.first_line and not row.is_blank]
        self.rows = [row for row in head.rows if row.line >= self.header.first_line]  # those in the head
        self.line = self.header.names.line if self.header.names else self.header.first_line
        self.head_end = head.end  # the first line that was not looked at
        self.is_whole = head.is_whole
        self.top_line = self.line  # of the first line that was read, which is above any title
        self.ending: Ending | None = None  # once another table is known to follow
        self.subtotal_words: set[str] = set()
        # Names such as 0, 1 and 2 could be a row's values too, so a line like them is data.
        headings = [row for row in self.above if not self.shape.fits(row) or self._is_sure_header(row)]
        self._heading_lines = set(map(_folded, headings))
        self._names_line = next((_folded(row) for row in headings if row.line == self.line), None)

    def _is_sure_header(self, row: Row) -> bool:
        return row.line == self.line and (row.value_count < len(row.cells) or all(map(is_year, row.cells)))

    def columns(self) -> list[Column]:
        width = self.shape.width
        rows = [(row.cells + [""] * (width - len(row.cells))) for row in self.rows if self._is_sampled(row)]
        others = [row.cells for row in self.header.others if len(row.cells) == width]
        columns = named_columns((self.headings + [""] * width)[:width])
        for at, column in enumerate(columns):
            is_index = (at == 0 and not column.heading) or column.heading.startswith("Unnamed: 0")
            columns[at] = with_cells(column, [cells[at] for cells in rows], self.dialect.options)._replace(
                aliases=tuple(cells[at] for cells in others), is_row_label=is_index and bool(self.names) and width > 2
            )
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
        remarks = [self.header.remark] if self.header.remark else []
        if self.header.names is None:
            remarks.append("found no header, so the columns are c1, c2, ...")
        if self.has_row_names:
            remarks.append("took the first column, which the header leaves out, as row names")
        if self.earlier_tables and not self.dialect.options.table:
            remarks.append(f"passed over a small table at {self.row_word} {self.earlier_tables[-1]} (see --table)")
        if self.ending:
            remarks.append(f"stopped after {self.row_word} {self.ending.last_line}, as another table follows")
        judged = self.rows if self.is_whole else self.rows[:-MOST_SUMMARIES]
        if total := next(filter(is_plain_total, judged), None):
            remarks.append(f"kept the {quote(total.cells[0])} row on {self.row_word} {total.line} as data")
        return remarks

    def may_hide_header(self, data: bytes | bytearray, strict: list[int]) -> bool:
        """Whether a chunk may hold a header whose names passed for values in the `strict` columns, as years do."""
        names = self.header.names
        if names is None or not names.value_count or self._names_line is None or self.has_row_names:
            return False
        if any(at < len(names.kinds) and names.kinds[at] == "text" for at in strict):
            return False
        cells = [names.cells[0], ""] if names.kinds[0] == "text" else names.cells
        between = separator(self.dialect.delimiter)
        glue = re.search(rf'"? *{re.escape(between)} *"?', names.text)  # as the header was written
        return encode((glue[0] if glue else between).join(cells)) in data

    def _is_sampled(self, row: Row) -> bool:
        return self.shape.has_width(row) and not self.shape.is_comment(row) and not self.repeats_heading(row)

    def repeats_heading(self, row: Row) -> bool:
        """Whether a line is one of those above the first row, as where files were joined."""
        return bool(self.shape.valued) and row.line >= self.header.first_line and _folded(row) in self._heading_lines

    def repeats_names(self, row: Row) -> bool:
        return self.repeats_heading(row) and _folded(row) == self._names_line

    def is_subtotal(self, row: Row) -> bool:
        return bool(self.subtotal_words) and statistic_word(label_of(row, self.shape) or "") in self.subtotal_words

    def subtotal_pattern(self) -> bytes:
        return encode("(?i)" + "|".join(self.subtotal_words))

    def is_row(self, row: Row) -> bool:
        is_heading = self.repeats_heading(row) or self.renames_years(row)
        return self.shape.fits(row) and not is_heading and not self.is_subtotal(row)

    def reason_to_skip(self, row: Row) -> str | None:
        """For a line that is skipped wherever it stands."""
        if self.shape.is_comment(row):
            return COMMENT
        if self.repeats_heading(row):
            return REPEAT
        return summary_reason(label_of(row, self.shape) or "") if self.is_subtotal(row) else None

    def renames_years(self, row: Row) -> bool:
        """A header whose names are numbers is told from a row by its first name alone."""
        names = self.header.names
        return (
            names is not None and row.cells[0] == names.cells[0] and names.kinds[0] == "text" and names.value_count > 0
        )

    def closing_length(self, backwards: Iterable[Row]) -> int:
        """How many of some rows, last first, come after the last that is plainly data."""
        length = doubted = 0
        for row, above in pairwise(chain(backwards, [None])):
            if row and self.is_row(row):
                doubted += 1
                may_be_summary = self._is_labelled(row) or (doubted == 1 and self._towers(row, above))
                if doubted > MOST_SUMMARIES or not may_be_summary:
                    break
            length += 1
        return length

    def _is_labelled(self, row: Row) -> bool:
        label = label_of(row, self.shape)
        return label is not None and self.label_counts[label] < 2

    def _towers(self, row: Row, above: Row | None) -> bool:
        """On a live pipe such a row is more likely a spike, which must not wait."""
        others = [other for other in (above, *self.shape.rows[:_COMPARED_ROWS]) if other and other.cells != row.cells]
        return not self.dialect.options.live and towers_over(row, others, self.shape)

    @cached_property
    def label_counts(self) -> Counter[str]:
        return Counter(cell for row in self.rows for cell in row.cells if cell[:1].isalpha())


def _folded(row: Row) -> str:
    return "\0".join(row.cells).rstrip("\0").casefold()
