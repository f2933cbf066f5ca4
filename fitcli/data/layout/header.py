"""The lines that head a run of rows, and which of them names the columns."""

import re
from itertools import pairwise, takewhile
from typing import NamedTuple

from fitcli.data.columns import kinds_of
from fitcli.data.layout.lines import RowShape, SplitLine, is_failed_reading, read_value
from fitcli.errors import DataError, counted

_MOST_HEADER_LINES = 3  # groups, names and units
_NEARBY_ROWS = 20
_UNIT = r"""(?x) [(\[<].*[)\]>] | [-=:_+\ ]+ | .*[°µμΩ%$€£].* | \w{1,4}/\w{1,4} | EUR|USD|GBP|AU|[Uu]nits?|a\.u\.
    | \d+[dns] | (?i:(?:milli|kilo|centi)?(?:second|minute|hour|met(?:re|er)|gram|lit(?:re|er))s?)
    | (?i:(?:milli|kilo)?(?:volt|amp|ampere|watt|degree)s?)
    | (?: (?:[kMGcdmnpu]?(?:m|s|g|l|L|A|V|W|Wh|J|N|Pa|Hz|K|B|mol|bar|[oO]hm) | deg\ ?[CF]? | [CF] | sec | min | hPa
          | h | hr | d | days? | y(?:ea)?rs? | ft | in | lbs? | sq\ ?ft | psi | rpm | ppm | mph | dB | counts?)
          \^?-?[0-9²³]?(?:[/*·\ ]|$) )+"""
_UNITS_THAT_NAME = {"day", "year", "hour", "count", "unit", "min"}  # as often the name of a column


class Header(NamedTuple):
    lines: list[SplitLine]  # top first: groups, names and units, all of whose cells name the columns
    names: SplitLine | None
    first_row: SplitLine


def find_header(above: list[SplitLine], first_row: SplitLine, shape: RowShape) -> Header:
    """From the lines above a sound row, none of them blank."""
    lines = [line for line in above if shape.role(line) != "comment" or _has_hash_for_a_name(line, shape)]
    # Under a header, whatever resembles a row is one, to be refused by name. Elsewhere it may be a setting.
    count = len(list(takewhile(lambda line: _resembles(line, first_row, shape), reversed(lines))))
    if not any(_as_names(line, shape) for line in lines[: len(lines) - count][-2:]):
        count = len(list(takewhile(lambda line: _is_unheaded_row(line, shape), reversed(lines))))
    if count:
        lines, first_row = lines[:-count], lines[-count]
    above = [line for line in above if line.number < first_row.number]
    stack = _lines_of_names(lines, shape) or _commented_header(above, shape)
    # A line that is wider than the rows is no header if it is under one, or is set apart as a title is.
    is_wider = bool(stack) and stack[-1].filled_width > shape.width
    is_apart = is_wider and first_row.number > above[-1].number + 1
    if not stack or is_apart or (is_wider and any(line.filled_width == shape.width for line in stack)):
        return Header([], None, first_row)
    at = len(stack) - 1
    while at and _outranks(stack[at - 1], stack[at], shape, above):
        at -= 1
    if at < len(stack) - 1 and _has_label(stack[-1], shape):
        first_row = stack.pop()
    return Header(stack, stack[at], first_row)


def _lines_of_names(lines: list[SplitLine], shape: RowShape) -> list[SplitLine]:
    """The last of some lines that could name the columns, top first."""
    stack: list[SplitLine] = []
    for line in reversed(lines[-_MOST_HEADER_LINES:]):
        is_over_units = bool(stack) and is_units(stack[0])
        is_next = not stack or stack[0].number - line.number <= (2 if is_over_units else 1)
        if is_over_units and len(line.cells) == len(stack[0].cells) and has_numbers_for_names(line):
            return [line, *stack]
        if is_next and (names := _as_names(line, shape)):
            stack.insert(0, names)
        elif not (all(map(is_units, stack)) and _is_filler(line, shape)):
            break
    return stack


def _resembles(line: SplitLine, row: SplitLine, shape: RowShape) -> bool:
    """Whether a line above a row is a row too, though it may be damaged or have no values."""
    if shape.role(line) != "words":
        return shape.role(line) != "comment"
    has_words = bool(shape.words_and_values(line)[0])
    return shape.has_width(line) and len(line.filled) > 1 and (not has_words or shares_labels(line, row))


def _is_unheaded_row(line: SplitLine, shape: RowShape) -> bool:
    if "text" not in line.kinds:
        return len(line.cells) >= shape.width
    has_values = shape.words_and_values(line)[1] > 0
    return shape.has_width(line) and (has_values or all(map(is_failed_reading, line.filled)))


def shares_labels(line: SplitLine, row: SplitLine) -> bool:
    """Whether a line has a row's labels, as a header would not. Among several, it may share one by chance."""
    shared = sum(bool(cell) and cell == theirs for cell, theirs in zip(line.cells, row.cells, strict=False))
    return shared > (1 if row.kinds.count("text") > 1 else 0)


def _has_hash_for_a_name(line: SplitLine, shape: RowShape) -> bool:
    return bool(re.match("#( of |$)", line.cells[0])) and len(line.cells) == shape.width and not shape.is_spaced


def _is_filler(line: SplitLine, shape: RowShape) -> bool:
    """Between a header and its rows may stand a mark such as [Data], or units under only some names."""
    is_short = len(line.cells) < shape.width and (line.text[:1].isspace() or is_units(line))
    return not line.value_count and (line.filled_width == 1 or is_short)


def _as_names(line: SplitLine, shape: RowShape) -> SplitLine | None:
    """A line of words, if it can be read as a name for each column."""
    if shape.words_and_values(line)[1]:
        return None
    if len(line.cells) == shape.width or shape.least_width <= line.filled_width <= shape.width:
        is_title = line.filled_width == 1 < shape.least_width and 0 not in shape.value_columns
        return None if is_title else line
    if line.value_count:
        return None
    if shape.is_spaced:  # names may hold spaces: where the gaps are wider, or before a bracket
        for between in (r"\s{2,}|\t", r"\s+(?![(\[])"):
            if len(cells := re.split(between, line.text.strip())) == shape.width:
                return line._replace(cells=cells, kinds=["text"] * shape.width)
    elif 1 < shape.width < line.filled_width:
        # No row fills the last columns. A comma inside a name widens a header too, but has a space after it.
        return line if line.text.count(", ") in (0, len(line.cells) - 1) else None
    return line if len(line.cells) == shape.width - 1 and _has_row_names(line, shape) else None


def _has_row_names(names: SplitLine, shape: RowShape) -> bool:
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


def _commented_header(above: list[SplitLine], shape: RowShape) -> list[SplitLine]:
    """numpy and gnuplot write the header as the last comment that says anything, or as the one above its units."""
    stack: list[SplitLine] = []
    for line in reversed([line for line in above if "".join(line.cells).strip("#-= \t")]):
        first = line.cells[0].lstrip("# \t")
        cells = [first, *line.cells[1:]] if first or not shape.is_spaced else line.cells[1:]
        if len(cells) == 1 and "\t" in shape.rows[0].text:  # gnuplot takes spaces and tabs alike
            cells = first.split()
        if not line.is_comment() or len(cells) != shape.width or len(cells) == 1 or cells[0].endswith(":"):
            break
        kinds = kinds_of(cells, shape.dialect.options)
        if "number" in kinds or (stack and _share_of_units(stack[0]) < 0.5):
            break
        stack.insert(0, line._replace(cells=cells, kinds=kinds))
    return stack


def _outranks(upper: SplitLine, lower: SplitLine, shape: RowShape, above: list[SplitLine]) -> bool:
    """The lower of two lines names the columns, unless it has fewer names, holds units, or is a damaged row."""
    if upper.value_count > lower.value_count:
        return is_units(lower) and has_numbers_for_names(upper)
    is_top = not any(line.number == upper.number - 1 for line in above) and len(set(upper.filled)) > 1
    has_some_units = _share_of_units(lower) >= 0.5 and _UNITS_THAT_NAME.isdisjoint(lower.cells)
    has_one_word = len(set(lower.filled)) == 1 < len(set(upper.filled))
    if is_units(lower) or has_one_word or (is_top and (has_some_units or _has_label(lower, shape))):
        return len(upper.filled) >= len(lower.filled)
    return len(upper.filled) > len(lower.filled)


def is_units(line: SplitLine) -> bool:
    return _share_of_units(line) == 1


def _share_of_units(line: SplitLine) -> float:
    return sum(bool(re.fullmatch(_UNIT, cell)) for cell in line.filled) / max(len(line.filled), 1)


def _has_label(line: SplitLine, shape: RowShape) -> bool:
    """A line of units has nothing to say under a column of text."""
    pairs = zip(line.cells, shape.kinds, strict=False)
    return any(kind == "text" and cell and not re.fullmatch(_UNIT, cell) for cell, kind in pairs)


def has_numbers_for_names(line: SplitLine) -> bool:
    """Whether rising whole numbers follow a word or an empty corner, as channels, wells and years do."""
    numbers = [cell for cell, kind in zip(line.cells, line.kinds, strict=True) if kind == "number"]
    if not numbers or line.kinds[0] == "number" or not all(map(str.isdecimal, numbers)):
        return False
    return all(float(left) < float(right) for left, right in pairwise(numbers))


def is_year(cell: str) -> bool:
    return len(cell) == 4 and cell.isdecimal() and 1800 <= int(cell) <= 2200


def has_years_for_names(line: SplitLine, shape: RowShape) -> bool:
    """Whether a line's numbers are years in order, over columns that hold something else."""
    years = {at: cell for at, cell in enumerate(line.cells) if line.kinds[at] == "number"}
    if not years or not all(map(is_year, years.values())):
        return False
    steps = [int(later) - int(earlier) for earlier, later in pairwise(years.values())]
    if not (min(steps, default=1) > 0 or max(steps) < 0):
        return False
    others = [row for row in shape.rows[:_NEARBY_ROWS] if row.number != line.number]
    are_years = [is_year(row.cells[at]) for row in others for at in years if row.kinds[at : at + 1] == ["number"]]
    return not any(are_years) or (set(steps) == {1} and not all(are_years))


def header_among_rows(header: Header, shape: RowShape, source: str) -> SplitLine | None:
    """A first row that is the header though it holds numbers. Where that can't be told, the user is asked."""
    names, top = header.names, shape.rows[0]
    first = top if top.value_count > 1 and has_years_for_names(top, shape) else header.first_row
    rest = [row for row in shape.rows if row.number > first.number]
    is_banner = names and names.value_count and header.lines[-1].number + 1 < first.number  # as sar prints
    if len(first.cells) != shape.width or not rest or (names and all(names.cells) and not is_banner):
        return None
    words, count = shape.words_and_values(first)
    are_years = has_years_for_names(first, shape) and (count > 1 or bool(words))
    is_under_title = names is None or ((is_banner or len(names.filled) == 1) and bool(words))
    is_listing = "duration" in first.kinds and first.kinds in (row.kinds for row in rest)  # ls -l: times among years
    if not (are_years or is_under_title) or any(map(is_failed_reading, words)) or is_listing:
        return None
    numbers = [cell for cell, kind in zip(first.cells, first.kinds, strict=True) if kind == "number"]
    is_counting = count > 1 and numbers == list(map(str, range(count)))  # as pandas names columns
    has_corner = not first.cells[0] and (are_years or is_counting)  # empty, above the rows' own names
    if len(words) > count or has_corner or (are_years and "text" in first.kinds):
        return first
    if words or are_years or _are_column_numbers(numbers, rest):
        written = " ".join(first.text.split())[:80]
        raise DataError(
            f"{source}, line {first.number}: can't tell whether this is the header or a row of data: {written}",
            "pass --header or --no-header",
        )
    return None


def _are_column_numbers(numbers: list[str], rest: list[SplitLine]) -> bool:
    """Whether 0, 1 or 1, 2 stands over rows that hold only fractions, and is not the start of a series."""
    is_counting = len(numbers) > 1 and numbers in ([str(at + start) for at in range(len(numbers))] for start in (0, 1))
    if not is_counting or any(cell.lstrip("-").isdecimal() for row in rest for cell in row.cells):
        return False
    series = [float(numbers[0]), *(read_value(row.cells[0], ".") for row in rest[:3])]
    return numbers[:3] == ["0", "1", "2"] or series not in (sorted(series), sorted(series, reverse=True))


def refuse_header_of_wrong_width(line: SplitLine, first_row: SplitLine, shape: RowShape, source: str) -> None:
    """Several words right above rows that have no header are likelier a header of the wrong width than a title."""
    is_prose = shape.is_spaced or line.is_comment() or line.value_count or line.filled_width == 1
    if first_row.number == line.number + 1 and not is_prose:
        raise DataError(
            f"{source}, line {first_row.number} has {counted(shape.width, 'cell')}, "
            f"but the header above it has {len(line.cells)}",
            f"quote cells that hold the delimiter; if that is a title, pass --skip {line.number}",
        )
