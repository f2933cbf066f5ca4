"""Whether another table starts in a gap between rows."""

import re

from fitcli.data.cells.shapes import shape_of
from fitcli.data.layout.claims import Group, claims_of
from fitcli.data.layout.header import Header, find_header
from fitcli.data.layout.layout import Layout
from fitcli.data.layout.regions import find_runs
from fitcli.data.layout.rows import Row

_FAULT = r"\b(ERROR|WARNING|(?i:bad|invalid|corrupt(ed)?|timeout|garbage))\b"
_UNEVEN_STEPS = 3  # the factor by which a series may outrun its pace so far


def next_table(gap: list[Row], after: Row | None, layout: Layout) -> int | None:
    """The line of its header, or of its first row. `after` is the row that ends the gap."""
    shape, lines = layout.shape, [row for row in gap if any(row.cells)]
    blank = next((row.line for row in gap if not any(row.cells)), None)
    titles = [row for row in lines if is_title(row, layout)]
    own_names = [name.casefold() for name in layout.names if name]

    def is_apart(line: int) -> bool:
        return (blank is not None and blank < line) or any(title.line < line for title in titles[:1])

    # The rows of a table that is unlike this one lie in the gap.
    for run in find_runs(lines, shape.is_spaced) if len(lines) > 1 else ():
        if not run.is_table:
            continue
        if run.names and (shape.has_width(run.rows[0]) or run.names == own_names):
            after, lines = run.rows[0], run.above
            break
        if not shape.has_width(run.rows[0]) and (run.names or is_apart(run.line)):
            return run.line
    if after is None or not lines:
        return None
    renamed = [row for row in lines if layout.role(row) == "words" and shape.role(row) == "row"]
    header = Header(renamed, renamed[0], after) if renamed else find_header(lines, after, shape)
    names = header.names
    if names is None or not (renamed or _could_be_names(names, layout)):
        apart = [title for title in titles if blank and blank < title.line and not shape.has_width(title)]
        return after.line if apart and not _is_interruption(apart[-1], after, layout, is_apart=True) else None
    is_titled = any(title.line < names.line for title in titles)
    shared = {name.casefold() for name in names.filled} & set(own_names)
    if [name.casefold() for name in names.filled] == own_names:
        starts = is_titled  # the same header continues the table, unless it has a title of its own
    elif names.is_comment():  # it may be only a comment, so it takes two signs
        starts = sum([blank is not None, any(row.is_comment() for row in layout.header.rows), bool(shared)]) > 1
    elif shared or renamed or (is_titled and not shape.has_width(titles[0])):
        starts = True
    else:
        has_several_words = len(shape.words_and_values(names)[0]) > 1 and names.line > layout.first_line + 1
        starts = is_apart(names.line) or has_several_words
        starts = starts and not _is_interruption(names, after, layout, is_apart(names.line))
    top = next(row for row in header.rows if not is_title(row, layout) or row is names)
    return top.line if starts and names.line > layout.first_line else None


def is_title(row: Row, layout: Layout) -> bool:
    shape = layout.shape
    return layout.role(row) == "words" and (row.filled_width == 1 < shape.width or not shape.has_width(row))


def _could_be_names(row: Row, layout: Layout) -> bool:
    """Distinct words, and no label like those of the rows."""
    shape, (words, _) = layout.shape, layout.shape.words_and_values(row)
    if not set(row.filled).isdisjoint(layout.names) or row.is_comment():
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
        return False
    if re.search(_FAULT, row.text):
        return True
    above = [other for other in shape.rows if other.line < row.line and shape.role(other) == "row"]
    claims = list(claims_of(below, Group(above, len(above)), shape))
    if series := next((claim for claim in claims if claim.is_ordered), None):
        pace = (series.above[-1] - series.above[0]) / (above[-1].line - above[0].line)
        return bool(0 <= (series.value - series.above[-1]) / pace <= _UNEVEN_STEPS * (below.line - above[-1].line))
    return bool(claims) and not is_apart and not any(claim.is_far_out for claim in claims)
