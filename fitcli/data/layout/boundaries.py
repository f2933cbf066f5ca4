"""Whether another table starts in a gap between rows."""

import re

from fitcli.data.cells.shapes import shape_of
from fitcli.data.layout.claims import Claim
from fitcli.data.layout.header import names_in_comment
from fitcli.data.layout.layout import Layout
from fitcli.data.layout.regions import bodies
from fitcli.data.layout.rows import Row
from fitcli.data.layout.summaries import label_of

_FAULT = r"\b(ERROR|WARNING|(?i:bad|invalid|corrupt(ed)?|timeout|garbage))\b"
_COMPARED = 5  # columns


class Gap:
    """Lines that are not plainly rows, and the row after them if there is one."""

    def __init__(self, lines: list[Row], after: Row | None, layout: Layout) -> None:
        self._after, self._layout, self._shape = after, layout, layout.shape
        self._filled = [row for row in lines if not row.is_blank]
        self._blanks = [row for row in lines if row.is_blank]
        self._titles = [row for row in self._filled if is_title(row, layout)]

    def next_table(self) -> int | None:
        """The line of its header, or of its first row."""
        repeats = [row for row in self._filled if self._layout.repeats_names(row)]
        # The same header continues the table, unless it has a title of its own and something follows it.
        starts = [row for row in repeats if _any_above(self._titles, row) and (self._after or row != self._filled[-1])]
        if self._after and self._filled and self._heads(self._filled[-1], self._after):
            starts.append(self._filled[-1])
        starts += self._tables_within()
        if self._after and not starts and not repeats:
            apart = [row for row in self._titles if _any_above(self._blanks, row) and not self._shape.has_width(row)]
            if apart and not self._is_interruption(apart[-1], self._after):
                return self._after.line
            starts = self._commented_heading(self._after)
        starts = [row for row in starts if row.line > self._layout.header.first_line]
        return self._top_of_header(min(starts)).line if starts else None

    def _is_apart(self, row: Row) -> bool:
        return _any_above(self._blanks, row) or _any_above(self._titles, row)

    def _tables_within(self) -> list[Row]:
        """The first lines of the tables whose rows are unlike this one's, and so lie in the gap."""
        starts = []
        for body in bodies(self._filled, self._shape.is_spaced) if len(self._filled) > 1 else ():
            first, above = body.rows[0], body.above[-1] if body.above else None
            if not body.is_table:
                continue
            if self._shape.has_width(body.shape.rows[0]):
                starts += [above] if above and self._heads(above, first) else []
            elif body.names or self._is_apart(first):
                starts.append(above if above and (body.names or above.is_comment()) else first)
        return starts

    def _heads(self, row: Row, below: Row) -> bool:
        """Whether words among the rows are another header, and not a row whose readings failed."""
        layout, shape = self._layout, self._shape
        if shape.is_comment(row) or layout.repeats_heading(row):
            return False
        if layout.renames_years(row):
            return True
        has_width = shape.has_width(row) or len(row.cells) == len(below.cells)
        if not (has_width and below.value_count and self._could_be_names(row)):
            return False
        words = shape.words_in(row)
        if _shares_name(row.cells, layout.names) or not set(words).isdisjoint(layout.names):
            return True
        for at, cell in enumerate(row.cells[: shape.width]):
            if shape.kinds[at] == "text" and any(shape_of(cell) == shape_of(other.cells[at]) for other in shape.rows):
                return False  # a label like those of the rows
        if len(row.cells) == len(below.cells) and self._is_interruption(row, below):
            return False
        is_under_rows = row.line > layout.header.first_line + 1
        is_under_setting = layout.header.names is None and "text" in shape.rows[0].kinds
        return self._is_apart(row) or (len(words) > 1 and (is_under_rows or is_under_setting))

    def _is_interruption(self, row: Row, below: Row) -> bool:
        """Whether words that could head a table are a damaged row: they tell of a fault, or the numbers carry on."""
        shape, options = self._shape, self._layout.dialect.options
        if not shape.fits(below) or (options.table and not options.skip_bad_rows):
            return False
        if any(title.line < row.line and not shape.has_width(title) for title in self._titles) and shape.has_width(row):
            return False  # a title and a header
        if re.search(_FAULT, row.text):
            return True
        above = [other for other in shape.rows if other.line < row.line and shape.fits(other)]
        if len(above) < 2:
            return False
        lines_on = (below.line - above[-1].line) / (above[-1].line - above[0].line)
        numbers = [at for at in shape.valued if shape.kinds[at] == "number" and below.kinds[at] == "number"]
        claims = [
            Claim([other.cells[at] for other in above], below.cells[at], len(above)) for at in numbers[:_COMPARED]
        ]
        claims = [claim for claim in claims if claim.value is not None and len(claim.values) > 1]
        if series := next((claim for claim in claims if claim.is_ordered()), None):
            return series.carries_on(lines_on)
        return bool(claims) and not self._is_apart(row) and all(claim.is_its("usual") for claim in claims)

    def _could_be_names(self, row: Row) -> bool:
        shape = self._shape
        names, words = [cell for cell in row.cells if cell], shape.words_in(row)
        if not words or shape.values_in(row) or shape.has_failed_readings(row):
            return False
        return min(2, shape.width) <= len(names) == len(set(names)) and all(re.search(r"\w", word) for word in words)

    def _commented_heading(self, after: Row) -> list[Row]:
        """A comment with a word for each column may be only a comment, so it takes two signs to be a header."""
        layout = self._layout
        named = [(row, names_in_comment(row, self._shape)) for row in self._filled if row.is_comment()]
        headings = [(row, names) for row, names in named if names and len(names) == len(after.cells)]
        if not headings or any(names == layout.names for _, names in headings):
            return []
        row, names = headings[-1]
        signs = [bool(self._blanks), layout.has_commented_header, _shares_name(names, layout.names)]
        return [row] if sum(signs) > 1 and not layout.repeats_heading(row) else []

    def _top_of_header(self, start: Row) -> Row:
        """What was found may be the units, with the names above them."""
        for row in reversed(self._filled):
            is_just_above = self._layout.header.first_line < row.line == start.line - 1
            is_alike = len(row.cells) == len(start.cells) and row.filled_width > 1 and row.is_words and start.is_words
            if is_just_above and is_alike and not self._layout.repeats_names(start):
                start = row
        return start


def is_title(row: Row, layout: Layout) -> bool:
    shape = layout.shape
    if layout.reason_to_skip(row) or shape.resembles(row) or label_of(row, shape) is not None:
        return False
    return "text" in row.kinds and (row.filled_width == 1 < shape.width or not shape.has_width(row))


def _any_above(rows: list[Row], row: Row) -> bool:
    return bool(rows) and rows[0].line < row.line


def _shares_name(names: list[str], others: list[str]) -> bool:
    return any(name and name == other for name, other in zip(names, others, strict=False))
