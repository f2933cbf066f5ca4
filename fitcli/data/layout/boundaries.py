"""Whether another table starts in a gap between rows."""

import math
import re

from fitcli.data.cells.shapes import shape_of
from fitcli.data.layout.claims import Group, claims_of
from fitcli.data.layout.first_row import has_years, is_year
from fitcli.data.layout.header import find_header
from fitcli.data.layout.layout import Layout
from fitcli.data.layout.regions import find_runs
from fitcli.data.layout.rows import Row, Shape, label_pattern

_FAULT = r"\b(ERROR|WARNING|(?i:bad|invalid|corrupt(ed)?|timeout|garbage))\b"
_CLOSING = r"(?i)\W*(end( of (data|file))?|eof|eod|done)\W*$|(sources?|notes?):|copyright\b"  # and never a title
_RESULT = r"(?i)(elapsed|trailer)\b|([a-z].*)?[:=]$"
_NOTE = _CLOSING + r"|\W*(end|done|finished|elapsed)\b|[*©\x1a]|```|\(\d+ rows?\)|[-+=_~]{3,}$"
_UNEVEN_STEPS = 3  # the factor by which a series may outrun its pace so far


class Gap:
    """Lines that are not plainly rows."""

    def __init__(self, lines: list[Row], layout: Layout) -> None:
        self._layout, self._shape = layout, layout.shape
        self._lines = [row for row in lines if not row.is_blank]
        self._first_blank = min((row.line for row in lines if row.is_blank), default=math.inf)
        self._titles = [row for row in self._lines if is_title(row, layout)]
        # gnuplot parts its data sets by two blank lines, and heads them with comments.
        is_data_set = bool(self._lines) and self._first_blank + 2 <= self._lines[0].line
        self._has_commented_heads = layout.has_commented_header or (is_data_set and not layout.names)
        self._may_have_commented_names = self._has_commented_heads or (is_data_set and not self._shape.is_spaced)
        self._own_names = [name.casefold() for name in layout.names if name]

    def next_table(self, after: Row | None) -> int | None:
        """The line of its header, or of its first row. `after` is the row that ends the gap."""
        shape = self._shape
        if self._lines and all(self._layout.is_marked(row) for row in self._lines):
            return None
        # The rows of a table that is unlike this one lie in the gap.
        for run in find_runs(self._lines, shape.is_spaced) if len(self._lines) > 1 else ():
            if run.is_table and run.names and (shape.has_width(run.rows[0]) or run.names == self._own_names):
                return self._table_of(run.rows[0], above=run.above)
            if run.is_table and not shape.has_width(run.rows[0]) and (run.names or self._is_apart(run.line)):
                return run.line
        return self._table_of(after, above=self._lines) if after else None

    def _is_titled(self, line: int) -> bool:
        return bool(self._titles) and self._titles[0].line < line

    def _is_apart(self, line: int) -> bool:
        return self._first_blank < line or self._is_titled(line)

    def _table_of(self, row: Row, above: list[Row]) -> int | None:
        """Where the table of a row that could be this one's starts, if it is another."""
        layout, shape = self._layout, self._shape
        for line in [*above, row]:
            has_own_name = layout.role(line) == "words" and shape.role(line) == "row"
            is_named_apart = self._is_apart(line.line) and _is_named_by_years(line, shape)
            if line.value_count > 1 and (has_own_name or is_named_apart):
                return line.line  # its names are years
        header = find_header(above, row, shape)
        if header.names and _could_be_names(header.names, layout):
            top = next(line for line in header.rows if line not in self._titles or line is header.names)
            return top.line if header.names.line > layout.first_line and self._heads(header.names, row) else None
        # With no names of its own it takes a gap and a title, which may be a comment of words.
        titles = [title for title in self._titles if not shape.has_width(title) or _is_unlike_rows(title, layout)]
        if self._has_commented_heads and not any(map(layout.repeats_heading, above)):
            titles += [line for line in above if re.fullmatch(r"\s*#\s*\S+ \D+", line.text) and not line.value_count]
        is_titled = titles and self._first_blank < titles[-1].line
        return row.line if is_titled and not _is_interruption(titles[-1], row, layout, is_apart=True) else None

    def _heads(self, names: Row, below: Row) -> bool:
        """Whether words that could be names start another table."""
        layout, folded = self._layout, [name.casefold() for name in names.filled]
        if folded == self._own_names:
            return self._is_titled(names.line)  # without a title of its own, the same header continues the table
        shares_name, is_apart = not set(folded).isdisjoint(self._own_names), self._is_apart(names.line)
        is_break = not _is_interruption(names, below, layout, is_apart)
        if names.is_comment():  # it may be only a comment, so it takes two signs
            if self._may_have_commented_names:
                return is_break or shares_name
            return is_apart and is_break and shares_name
        if shares_name or (self._is_titled(names.line) and not self._shape.has_width(self._titles[0])):
            return True
        fewest_words = 2 if names.line > layout.first_line + 1 else 3  # under a single row, nothing shows a break
        return is_break and (is_apart or len(self._shape.words_and_values(names)[0]) >= fewest_words)


def is_marked_as_note(row: Row, layout: Layout) -> bool:
    shape, first = layout.shape, row.cells[0]
    role, is_full = shape.role(row), shape.has_width(row)
    if re.match(_RESULT, first) and row.value_count < 2:
        return role == "words" or not is_full or 0 in shape.valued
    is_no_row = role == "words" or not is_full or (0 in shape.valued and ": " in first)  # as in Source: ONS, 2024
    return is_no_row and bool(re.match(_NOTE, first if is_full else row.text.strip(' "')))


def is_title(row: Row, layout: Layout) -> bool:
    shape = layout.shape
    is_short = row.filled_width == 1 < shape.width or not shape.has_width(row)
    return is_short and layout.role(row) == "words" and not re.match(_CLOSING, row.text)


def _is_unlike_rows(title: Row, layout: Layout) -> bool:
    """Whether a label with no values is no row that lacks them, nor one of the table's own section labels."""
    shape = layout.shape
    has_sections = any(row.filled_width == 1 for row in (*layout.above[-1:], *layout.rows[:1]))
    are_named_alike = shape.kinds[0] == "text" and len(shape.label_patterns) == 1
    return are_named_alike and not has_sections and label_pattern(title.cells[0]) not in shape.label_patterns


def _is_named_by_years(row: Row, shape: Shape) -> bool:
    """Among the rows it takes years that follow each other, or round ones."""
    if not (row.cells[0].isalpha() and shape.has_width(row) and has_years(row, shape)):
        return False
    years = [int(cell) for cell in row.cells if is_year(cell)]
    return max(years) - min(years) < len(years) or not any(year % 5 for year in years)


def _could_be_names(row: Row, layout: Layout) -> bool:
    """Distinct words, and no label like those of the rows."""
    shape, (words, _) = layout.shape, layout.shape.words_and_values(row)
    if row.is_comment() or (words and not set(row.filled).isdisjoint(layout.names)):
        return True
    for at, cell in enumerate(row.cells[: shape.width]):
        if shape.kinds[at] == "text" and any(shape_of(cell) == shape_of(other.cells[at]) for other in shape.rows):
            return False
    are_distinct = min(2, shape.width) <= len(row.filled) == len(set(row.filled))
    return are_distinct and shape.role(row) == "words" and any(re.search(r"\w", word) for word in words)


def _is_interruption(row: Row, below: Row, layout: Layout, is_apart: bool) -> bool:
    """Whether words that could head a table are a damaged row: they tell of a fault, or the numbers carry on."""
    shape, options = layout.shape, layout.dialect.options
    if shape.role(below) != "row" or (options.table and not options.skip_bad_rows):
        return False  # with --table, the user has said that there are several
    if re.search(_FAULT, row.text):
        return True
    above = [other for other in shape.rows if other.line < row.line and shape.role(other) == "row"]
    claims = list(claims_of(below, Group(above, len(above)), shape))
    if series := next((claim for claim in claims if claim.is_ordered), None):
        pace = (series.above[-1] - series.above[0]) / (above[-1].line - above[0].line)
        return bool(0 <= (series.value - series.above[-1]) / pace <= _UNEVEN_STEPS * (below.line - above[-1].line))
    return bool(claims) and not is_apart and not any(claim.is_far_out for claim in claims)
