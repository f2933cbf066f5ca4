"""The lines that head a run of rows, and which of them names the columns."""

import re
from itertools import takewhile
from typing import NamedTuple

from fitcli.data.columns import kinds_of
from fitcli.data.layout.rows import Row, Shape, is_failed_reading
from fitcli.data.options import ReadOptions

_MOST_HEADER_ROWS = 3  # groups, names and units
_UNIT = r"""(?x) [(\[<].*[)\]>] | [-=:_+\ ]+ | .*[°µμΩ%$€£].* | \w{1,4}/\w{1,4} | EUR|USD|GBP|AU|a\.u\. | \d+[dns]
    | (?i:(?:milli|kilo|centi)?(?:second|minute|hour|met(?:re|er)|gram|volt|amp|watt|lit(?:re|er)|degree|unit)s?)
    | (?: (?:[kMGcdmnpu]?(?:m|s|g|l|L|A|V|W|Wh|J|N|Pa|Hz|K|B|mol|bar|[oO]hm) | deg\ ?[CF]? | [CF] | sec | min | hPa
          | h | hr | d | days? | y(?:ea)?rs? | ft | in | lbs? | sq\ ?ft | psi | rpm | ppm | mph | dB | counts?)
          \^?-?[0-9²³]?(?:[/*·\ ]|$) )+"""
_UNITS_THAT_NAME = {"day", "year", "hour", "count", "unit", "min"}  # as often the name of a column


class Header(NamedTuple):
    rows: list[Row]  # top first: groups, names and units, all of whose cells name the columns
    names: Row | None
    first: Row  # of the data


def find_header(above: list[Row], first: Row, shape: Shape) -> Header:
    """From the lines above a sound row, none of them blank."""
    lines = [row for row in above if shape.role(row) != "comment" or _has_hash_for_a_name(row, shape)]
    # Under a header, whatever resembles a row is one, to be refused by name. Elsewhere it may be a setting.
    count = len(list(takewhile(lambda row: _resembles(row, first, shape), reversed(lines))))
    if not any(_as_names(row, shape) for row in lines[: len(lines) - count][-2:]):
        count = len(list(takewhile(lambda row: _is_unheaded_row(row, shape), reversed(lines))))
    if count:
        lines, first = lines[:-count], lines[-count]
    stack = _lines_of_names(lines, shape) or _commented_header([row for row in above if row.line < first.line], shape)
    # A line that is wider than the rows is no header if it is under one, or is set apart as a title is.
    is_wider = bool(stack) and stack[-1].filled_width > shape.width
    is_apart = is_wider and first.line - stack[-1].line > 1 + sum(row.line > stack[-1].line for row in above)
    if not stack or is_apart or (is_wider and any(row.filled_width == shape.width for row in stack)):
        return Header([], None, first)
    at = len(stack) - 1
    while at and _outranks(stack[at - 1], stack[at], shape, above):
        at -= 1
    if at < len(stack) - 1 and _has_label(stack[-1], shape):
        first = stack.pop()
    return Header(stack, stack[at], first)


def _lines_of_names(lines: list[Row], shape: Shape) -> list[Row]:
    """The last of some lines that could name the columns, top first."""
    stack: list[Row] = []
    for row in reversed(lines[-_MOST_HEADER_ROWS:]):
        is_next = not stack or stack[0].line - row.line <= (2 if is_units(stack[0]) else 1)
        if is_next and (names := _as_names(row, shape)):
            stack.insert(0, names)
        elif not (all(map(is_units, stack)) and _is_filler(row, shape)):
            break
    return stack


def _resembles(row: Row, below: Row, shape: Shape) -> bool:
    if shape.role(row) != "words":
        return shape.role(row) != "comment"
    has_words = bool(shape.words_and_values(row)[0])
    return shape.has_width(row) and len(row.filled) > 1 and (not has_words or shares_labels(row, below))


def _is_unheaded_row(row: Row, shape: Shape) -> bool:
    if "text" not in row.kinds:
        return len(row.cells) >= shape.width
    return shape.has_width(row) and (shape.words_and_values(row)[1] > 0 or all(map(is_failed_reading, row.filled)))


def shares_labels(row: Row, other: Row) -> bool:
    """Among several labels, a header may share one with a row by chance."""
    shared = sum(bool(cell) and cell == theirs for cell, theirs in zip(row.cells, other.cells, strict=False))
    return shared > (1 if other.kinds.count("text") > 1 else 0)


def _has_hash_for_a_name(row: Row, shape: Shape) -> bool:
    return bool(re.match("#( of |$)", row.cells[0])) and len(row.cells) == shape.width and not shape.is_spaced


def _is_filler(row: Row, shape: Shape) -> bool:
    """Between a header and its rows may stand a mark such as [Data], or units under only some names."""
    if row.value_count:
        return False
    return row.filled_width == 1 or (len(row.cells) < shape.width and (row.text[:1].isspace() or is_units(row)))


def _as_names(row: Row, shape: Shape) -> Row | None:
    """A line of words, if it can be read as a name for each column."""
    if shape.words_and_values(row)[1]:
        return None
    if len(row.cells) == shape.width or shape.least_width <= row.filled_width <= shape.width:
        is_title = row.filled_width == 1 < shape.least_width and 0 not in shape.valued
        return None if is_title else row
    if row.value_count:
        return None
    if shape.is_spaced:  # names may hold spaces: where the gaps are wider, or before a bracket
        for between in (r"\s{2,}|\t", r"\s+(?![(\[])"):
            if len(cells := re.split(between, row.text.strip())) == shape.width:
                return row._replace(cells=cells, kinds=["text"] * shape.width)
        if _has_names_beyond_rows(row, shape):
            return row
    elif 1 < shape.width < row.filled_width:
        # No row fills the last columns. A comma inside a name widens a header too, but has a space after it.
        return row if row.text.count(", ") in (0, len(row.cells) - 1) else None
    return row if len(row.cells) == shape.width - 1 and _has_row_names(row, shape) else None


def _has_names_beyond_rows(names: Row, shape: Shape) -> bool:
    """Whether aligned names stand one above each column, and then run on to the right of all the rows."""
    text, row_end = names.text.expandtabs(), max(len(row.text.rstrip().expandtabs()) for row in shape.rows)
    are_aligned = len(re.split(r"\s{2,}", text.strip())) == len(names.cells)
    return are_aligned and len(text[:row_end].split()) == shape.width < len(names.cells)


def _has_row_names(names: Row, shape: Shape) -> bool:
    """R and pandas leave the column of row names out of the header. A comma in a number widens a row too."""
    labels = [row.cells[0] for row in shape.rows if row.kinds[0] == shape.kinds[0]]
    if len(set(labels)) < len(labels):
        return False
    if all(row.text.startswith('"') for row in shape.rows):
        return True
    is_counting = all(map(str.isdecimal, labels)) and labels == sorted(labels, key=lambda label: (len(label), label))
    has_thousands = all(re.search(r"\d,\d{3}(,|\.\d+|$)", row.text) for row in shape.rows)
    has_decimal_commas = is_counting and all("," in row.text and "." not in row.text for row in shape.rows)
    is_labelled = is_counting or shape.kinds[0] == "text"
    return len(names.cells) > 1 and is_labelled and not (has_thousands or has_decimal_commas)


def _commented_header(above: list[Row], shape: Shape) -> list[Row]:
    """numpy and gnuplot write the header as the last comment that says anything, or as the one above its units."""
    stack: list[Row] = []
    for row in reversed([row for row in above if "".join(row.cells).strip("#-= \t")]):
        first = row.cells[0].lstrip("# \t")
        cells = [first, *row.cells[1:]] if first or not shape.is_spaced else row.cells[1:]
        if len(cells) == 1 and "\t" in shape.rows[0].text:  # gnuplot takes spaces and tabs alike
            cells = first.split()
        if not row.is_comment() or len(cells) != shape.width or len(cells) == 1 or cells[0].endswith(":"):
            break
        kinds = kinds_of(cells, ReadOptions())
        if "number" in kinds or (stack and _share_of_units(stack[0]) < 0.5):
            break
        stack.insert(0, row._replace(cells=cells, kinds=kinds))
    return stack


def _outranks(upper: Row, lower: Row, shape: Shape, above: list[Row]) -> bool:
    """The lower of two lines names the columns, unless it has fewer names, holds units, or is a damaged row."""
    if upper.value_count > lower.value_count:
        return False
    is_alone = not any(row.line == upper.line - 1 for row in above) and len(set(upper.filled)) > 1
    has_some_units = _share_of_units(lower) >= 0.5 and _UNITS_THAT_NAME.isdisjoint(lower.cells)
    has_one_word = len(set(lower.filled)) == 1 < len(set(upper.filled))
    if is_units(lower) or has_one_word or (is_alone and (has_some_units or _has_label(lower, shape))):
        return len(upper.filled) >= len(lower.filled)
    return len(upper.filled) > len(lower.filled)


def is_units(row: Row) -> bool:
    return _share_of_units(row) == 1


def _share_of_units(row: Row) -> float:
    return sum(bool(re.fullmatch(_UNIT, cell)) for cell in row.filled) / max(len(row.filled), 1)


def _has_label(row: Row, shape: Shape) -> bool:
    """A row of units has nothing to say under a column of text."""
    pairs = zip(row.cells, shape.kinds, strict=False)
    return any(kind == "text" and cell and not re.fullmatch(_UNIT, cell) for cell, kind in pairs)
