"""The names of a table's columns, from the rows at its top."""

import re
from itertools import pairwise
from typing import NamedTuple

from fitcli.data.columns import VALUES, kinds_of
from fitcli.data.layout.regions import Body
from fitcli.data.layout.rows import Row, Shape, is_failed_reading
from fitcli.data.options import ReadOptions
from fitcli.errors import DataError, counted

_MOST_HEADER_ROWS = 3  # groups, names and units
_UNIT = r"""(?x) [(\[].*[)\]] | [-=:_+\ ]+ | .*[°µμΩ%$€£].* | \w{1,4}/\w{1,4} | EUR|USD|GBP|AU|a\.u\. | \d+[dns]
    | (?i:(?:milli|kilo|centi)?(?:second|minute|hour|met(?:re|er)|gram|volt|amp|watt|lit(?:re|er)|degree|unit)s?)
    | (?: (?:[kMGcdmnpu]?(?:m|s|g|l|L|A|V|W|Wh|J|N|Pa|Hz|K|B|mol|bar|[oO]hm) | deg\ ?[CF]? | [CF] | sec | min | hPa
          | h | hr | d | days? | y(?:ea)?rs? | ft | in | lbs? | sq\ ?ft | psi | rpm | ppm | mph | dB | counts?)
          \^?-?[0-9²³]?(?:[/*·\ ]|$) )+"""


class Header(NamedTuple):
    names: Row | None
    others: list[Row]  # rows of groups or units, whose cells name the columns too
    first_line: int  # of the data
    remark: str | None = None


def find_header(body: Body, options: ReadOptions, source: str) -> Header:
    shape, first = body.shape, body.rows[0]
    if options.header is False:
        for row in reversed(body.above):
            if len(row.cells) != shape.width or shape.width == 1 or row.is_comment():
                break
            first = row
        return Header(None, [], first.line)
    stack = _header_rows(body) or _commented_header(body)
    is_titled = bool(stack) and stack[-1].filled_width == 1 < shape.width and bool(shape.words_in(first))
    if (not stack or is_titled or _has_years(body)) and _first_row_heads(body, options, source):
        remark = f"took line {first.line} as the header (else pass --no-header)"
        is_guess = not first.is_words and options.header is None
        return Header(first, [], first.line + 1, remark if is_guess else None)
    # A row of failed readings is data, and so is a row of words that has its own label.
    while stack and shape.has_failed_readings(stack[-1]) and _has_no_names(stack, shape):
        first = stack.pop()
    if not stack:
        _refuse_misfit(body, first, source)
        return Header(None, [], first.line)
    names = _naming_row(stack, body)
    if names is not stack[-1] and _has_label(stack[-1], shape):
        first = stack.pop()
    return Header(names, [row for row in stack if row is not names], first.line)


def _has_no_names(stack: list[Row], shape: Shape) -> bool:
    """ND may be a column's name too, but not where all are such words, or the row above will serve."""
    if len(stack) > 1:
        return stack[-2].filled_width >= shape.least_width
    return "text" not in shape.kinds and all(is_failed_reading(cell) for cell in stack[-1].cells if cell)


def is_units(row: Row) -> bool:
    return _share_of_units(row) == 1


def _share_of_units(row: Row) -> float:
    units = [bool(re.fullmatch(_UNIT, cell)) for cell in row.cells if cell]
    return sum(units) / max(len(units), 1)


def names_in_comment(row: Row, shape: Shape) -> list[str] | None:
    """numpy and gnuplot write the header as a comment."""
    first = row.cells[0].lstrip("# \t")
    cells = [first, *row.cells[1:]] if first or not shape.is_spaced else row.cells[1:]
    if len(cells) < 2 or not any(cells) or cells[0].endswith(":"):
        return None
    return None if "number" in kinds_of(cells, ReadOptions()) else cells


def _commented_header(body: Body) -> list[Row]:
    """The last comment above the data that says anything, or the one above that if it gives units."""
    stack: list[Row] = []
    for row in reversed([row for row in body.above if "".join(row.cells).strip("#-= \t")]):
        cells = names_in_comment(row, body.shape) if row.is_comment() else None
        if cells is None or len(cells) != body.shape.width or (stack and _share_of_units(stack[0]) < 0.5):
            break
        stack.insert(0, row._replace(cells=cells))
    return stack


def _header_rows(body: Body) -> list[Row]:
    """The rows just above the data that could name its columns, top first."""
    shape = body.shape

    def heads_with_hash(row: Row) -> bool:
        return row.cells[0] == "#" and len(row.cells) == shape.width and not shape.is_spaced

    plain = [row for row in body.above if not row.is_comment() or heads_with_hash(row)]
    stack: list[Row] = []
    for row in reversed(plain[-_MOST_HEADER_ROWS:]):
        is_next = not stack or stack[0].line - row.line <= (2 if is_units(stack[0]) else 1)
        is_setting = row.value_count and not stack and row is not plain[-1]  # above a mark such as [Data]
        if is_next and not is_setting and (fitted := _fitted(row, body)):
            stack.insert(0, fitted)
        elif stack or row.value_count or (row.filled_width > 1 and not _has_some_units(row, shape)):
            break
    return stack


def _has_some_units(row: Row, shape: Shape) -> bool:
    """Aligned text has no empty cells, so units under only some names make a short row that is indented."""
    return len(row.cells) < shape.width and (is_units(row) or (shape.is_spaced and row.text[:1].isspace()))


def _fitted(row: Row, body: Body) -> Row | None:
    """The row, if it has a cell for each column."""
    shape = body.shape
    if len(row.cells) == shape.width or shape.least_width <= row.filled_width <= shape.width:
        is_title = row.filled_width == 1 < shape.least_width and shape.kinds[0] not in VALUES
        return None if is_title else row
    if not row.is_words:
        return None
    if shape.is_spaced:  # names may hold spaces: where the gaps are wider, or before a bracket
        for between in (r"\s{2,}|\t", r"\s+(?![(\[])"):
            if len(cells := re.split(between, row.text.strip())) == shape.width:
                return row._replace(cells=cells, kinds=["text"] * shape.width)
    elif 1 < shape.width < row.filled_width < 2 * shape.width:
        # No row fills the last columns. A comma inside a name widens a header too, but has a space after it.
        is_under_header = any(other.is_words and other.filled_width == shape.width for other in body.above[-2:])
        return row if row.text.count(", ") in (0, len(row.cells) - 1) and not is_under_header else None
    return row if len(row.cells) == shape.width - 1 and _has_row_names(row, shape) else None


def _has_row_names(head: Row, shape: Shape) -> bool:
    """R and pandas leave the column of row names out of the header. A comma in a number widens a row too."""
    names = [row.cells[0] for row in shape.rows]
    if len(set(names)) < len(names):
        return False
    if all(row.text.startswith('"') for row in shape.rows):
        return True
    is_counting = all(name.isdecimal() for name in names) and names == sorted(names, key=lambda name: (len(name), name))
    if shape.rows[0].text.startswith(names[0] + ","):
        columns = zip(*(row.cells[1:] for row in shape.rows), strict=True)
        has_thousands = any(all(re.fullmatch(r"\d{3}(\.\d+)?", cell) for cell in cells) for cells in columns)
        if has_thousands or (is_counting and not any("." in row.text for row in shape.rows)):
            return False
    return len(head.cells) > 1 and (is_counting or shape.kinds[0] == "text")


def _naming_row(stack: list[Row], body: Body) -> Row:
    """Of several header rows the lowest names the columns, unless it holds their units or is a damaged row."""
    for upper, lower in reversed(list(pairwise(stack))):
        cells, upper_cells = ([cell for cell in row.cells if cell] for row in (lower, upper))
        upper_is_alone = not any(row.line == upper.line - 1 for row in body.above) and len(set(upper_cells)) > 1
        may_be_under = _share_of_units(lower) >= 0.5 or _has_label(lower, body.shape)
        is_under = is_units(lower) or (upper_is_alone and may_be_under)
        upper_is_fuller = len(upper_cells) >= len(cells) if is_under else len(upper_cells) > len(cells)
        if body.shape.values_in(upper) or not upper_is_fuller:
            return lower
    return stack[0]


def _has_label(row: Row, shape: Shape) -> bool:
    """A row of units has nothing to say under a column of text."""
    pairs = zip(row.cells, shape.kinds, strict=False)
    return any(kind == "text" and cell and not re.fullmatch(_UNIT, cell) for cell, kind in pairs)


def is_year(cell: str) -> bool:
    return len(cell) == 4 and cell.isdecimal() and 1800 <= int(cell) <= 2200


def _has_years(body: Body) -> bool:
    """Whether the first row has years in order, over columns that hold something else."""
    first, *rest = body.rows
    positions = [at for at, kind in enumerate(first.kinds) if kind == "number"]
    years = [first.cells[at] for at in positions]
    if len(years) < 2 or not all(map(is_year, years)) or sorted(set(years)) not in (years, years[::-1]):
        return False
    below = (row.cells[at] for row in rest[:20] for at in positions if at < len(row.cells))
    return not (body.names and all(body.names)) and not any(map(is_year, below))


def _first_row_heads(body: Body, options: ReadOptions, source: str) -> bool:
    """Whether a first row that holds numbers is the header all the same."""
    first, shape = body.rows[0], body.shape
    if options.header:
        return True
    if len(first.cells) != shape.width or len(body.rows) == 1 or shape.has_failed_readings(first):
        return False
    words = len(shape.words_in(first))
    if first.kinds in (row.kinds for row in body.rows[1:]) and "duration" in first.kinds:
        return False  # ls -l has times of day among its years
    values = [first.cells[at] for at in shape.valued if first.kinds[at] in VALUES]
    if words > len(values) or (words and all(map(is_year, values))) or ("text" in first.kinds and _has_years(body)):
        return True
    is_counting = values == [str(number) for number in range(len(values))]
    if is_counting and len(values) > 1 and not first.cells[0]:
        return True  # pandas: an index, and columns 0, 1, ...
    fractions = (not cell.lstrip("-").isdecimal() for row in body.rows[1:] for cell in row.cells)
    if words or _has_years(body) or (is_counting and len(values) > 2 and all(fractions)):
        written = " ".join(first.text.split())[:80]
        raise DataError(
            f"{source}, line {first.line}: can't tell whether this is the header or a row of data: {written}",
            "pass --header or --no-header",
        )
    return False


def _refuse_misfit(body: Body, first: Row, source: str) -> None:
    for last in body.above[-1:]:
        is_prose = body.shape.is_spaced or last.is_comment()
        if last.is_words and last.filled_width > 1 and first.line == last.line + 1 and not is_prose:
            raise DataError(
                f"{source}, line {first.line} has {counted(body.shape.width, 'cell')}, "
                f"but the header above it has {len(last.cells)}",
                f"quote cells that hold the delimiter; if that is a title, pass --skip {last.line}",
            )
