"""The names of a table's columns, from the rows at its top."""

import re
from itertools import pairwise
from typing import NamedTuple

from fitcli.data.columns import Column, kinds_of, named_columns, with_cells
from fitcli.data.layout.body import VALUES, Body, Row, is_comment
from fitcli.data.layout.records import GAP, SPACES, separator, split_record
from fitcli.data.options import ReadOptions
from fitcli.errors import DataError, counted

_UNIT = r"""(?x) [(\[].*[)\]] | [-=:_\ ]+ | .*[°µμΩ%$€£].* | \w{1,4}/\w{1,4} | EUR|USD|GBP|AU|a\.u\.
    | (?i:(?:milli|kilo|centi)?(?:second|minute|hour|met(?:re|er)|gram|volt|amp|watt|lit(?:re|er)|degree|unit)s?)
    | (?: (?:[kMGcdmnpu]?(?:m|s|g|l|L|A|V|W|Wh|J|N|Pa|Hz|K|B|mol|bar|[oO]hm) | deg\ ?[CF]? | [CF] | sec | min
          | h | hr | d | days? | y(?:ea)?rs? | ft | in | lbs? | sq\ ?ft | psi | rpm | ppm | mph | dB | counts?)
          \^?-?[0-9²³]?(?:[/*·\ ]|$) )+"""


class Header(NamedTuple):
    columns: list[Column]
    cells: list[str]  # the header row as written; empty where there is none
    rows: list[Row]  # the first rows of data
    remarks: list[str]


def find_header(body: Body, options: ReadOptions, name: str, first_line: int) -> Header:
    """`first_line` is the line of the file at which the rows' own count starts."""
    above, rows, remarks = list(body.above), list(body.rows), []
    stack = [] if options.header is False else _header_rows(body)
    if options.header is False:
        while above and len(above[-1].cells) == body.width > 1 and not is_comment(above[-1].text, "#"):
            rows.insert(0, above.pop())
    elif (
        rows
        and (not stack or _has_years(body) or _is_title_over_words(stack[-1], body))
        and _first_row_heads(body, options, name, first_line)
    ):
        stack = [rows[0]]
        above.append(rows.pop(0))
        if not stack[0].is_words and options.header is None:
            remarks.append(f"took line {first_line + stack[0].line} as the header (else pass --no-header)")
    elif not stack and above and options.header is None:
        _refuse_misfit(above[-1], body, name, first_line)

    head = _naming_row(stack, body) if stack else None
    if head and head is not stack[-1] and _is_damaged_row(stack[-1], body):
        rows.insert(0, stack.pop())
        above = [row for row in above if row.line != rows[0].line]
    skipped = [row for row in above if head is None or row.line < head.line]
    if skipped and options.skip is None:
        _refuse_second_table(skipped, head.cells if head else [], rows, name, first_line)
    if skipped:
        remarks.append(f"skipped {counted(len(skipped), 'line')} above the table")
    if head is None:
        remarks.append("found no header, so the columns are c1, c2, ...")
    elif under := [row for row in above if row.line > head.line and not is_comment(row.text, "#")]:
        remarks.append(f"skipped line {first_line + under[0].line} under the header as units")

    width = body.width
    headings = [" ".join(cell.split()) for cell in head.cells] if head else []
    row_names = len(headings) == width - 1 and head is not None and body.kinds[-1] != "empty"
    remarks += ["took the first column, which the header leaves out, as row names"] * row_names
    headings = ([""] * row_names + headings + [""] * width)[:width]
    regular = [row.cells for row in rows if len(row.cells) == width]
    others = [row.cells for row in stack if row is not head and len(row.cells) == width]
    columns = [
        with_cells(column, [cells[position] for cells in regular], options)._replace(
            aliases=tuple(cells[position] for cells in others)
        )
        for position, column in enumerate(named_columns(headings))
    ]
    for at, heading in enumerate(headings if head and width > 2 else ()):
        if (at, heading) == (0, "") or re.fullmatch(r"Unnamed: 0(\.\d+)?", heading):
            columns[at] = columns[at]._replace(is_row_label=True)
    return Header(columns, head.cells if head else [], rows, remarks)


def _header_rows(body: Body) -> list[Row]:
    """The rows just above the data that could name its columns, top first."""
    plain = [row for row in body.above if not is_comment(row.text, row.cells[0]) or _heads_with_hash(row, body)]
    stack: list[Row] = []
    for row in reversed(plain[-3:]):
        is_next = not stack or stack[0].line - row.line <= 1 + _is_units(stack[0])
        if is_next and (fitted := _fitted(row, body)):
            stack.insert(0, fitted)
        elif stack or row.value_count or row.filled_width > 1:
            break
    if stack or not body.above or (plain and plain[-1] is body.above[-1]):
        return stack
    # numpy and gnuplot write the header as a comment.
    last = body.above[-1]
    cells = split_record(last.text.lstrip("# " + GAP), separator(body.delimiter))
    words = "number" not in kinds_of(cells, ReadOptions()) and not cells[0].endswith(":")
    return [last._replace(cells=cells)] if words and len(cells) == body.width > 1 else []


def _heads_with_hash(row: Row, body: Body) -> bool:
    return row.cells[0] == "#" and len(row.cells) == body.width and separator(body.delimiter) != GAP


def _fitted(row: Row, body: Body) -> Row | None:
    """The row, if it has a cell for each column."""
    filled = max((position for position, kind in enumerate(body.kinds, 1) if kind != "empty"), default=0)
    if len(row.cells) == body.width or filled <= row.filled_width <= body.width:
        is_title = row.filled_width == 1 < filled and body.kinds[0] not in VALUES
        return None if is_title else row
    if row.is_words and body.delimiter == SPACES:  # names may hold spaces: before a bracket, or where gaps are wider
        for between in (r"\s{2,}|\t", r"\s+(?![(\[])"):
            if len(cells := re.split(between, row.source.strip())) == body.width:
                return row._replace(cells=cells, kinds=["text"] * body.width)
    return row if len(row.cells) == body.width - 1 and row.is_words and _has_row_names(row, body) else None


def _has_row_names(head: Row, body: Body) -> bool:
    """R and pandas leave the column of row names out of the header. A comma in a number widens a row too."""
    rows = [row for row in body.rows if len(row.cells) == body.width]
    names = [row.cells[0] for row in rows]
    if len(set(names)) < len(names):
        return False
    if all(row.text.startswith('"') for row in rows):
        return True
    is_counting = all(name.isdecimal() for name in names) and names == sorted(names, key=lambda name: (len(name), name))
    if body.delimiter == ",":
        columns = zip(*(row.cells[1:] for row in rows), strict=True)
        has_thousands = any(all(re.fullmatch(r"\d{3}(\.\d+)?", cell) for cell in cells) for cells in columns)
        if has_thousands or (is_counting and not any("." in row.text for row in rows)):
            return False
    return len(head.cells) > 1 and (is_counting or body.kinds[0] == "text")


def _naming_row(stack: list[Row], body: Body) -> Row:
    """Of several header rows the lowest names the columns, unless it holds their units or is a damaged row."""
    for upper, lower in reversed(list(pairwise(stack))):
        filled, upper_filled = ([cell for cell in row.cells if cell] for row in (lower, upper))
        units = [bool(re.fullmatch(_UNIT, cell)) for cell in filled]
        is_alone = not any(row.line == upper.line - 1 for row in body.above) and len(set(upper_filled)) > 1
        is_under = all(units) or (is_alone and (2 * sum(units) >= len(units) or _is_damaged_row(lower, body)))
        if upper.value_count or len(upper_filled) < len(filled) + (not is_under):
            return lower
    return stack[0]


def _is_units(row: Row) -> bool:
    return all(re.fullmatch(_UNIT, cell) for cell in row.cells if cell)


def _is_damaged_row(row: Row, body: Body) -> bool:
    """A row of units has nothing to say under a column of text."""
    pairs = zip(row.cells, body.kinds, strict=False)
    return any(kind == "text" and cell and not re.fullmatch(_UNIT, cell) for cell, kind in pairs)


def _is_title_over_words(row: Row, body: Body) -> bool:
    pairs = zip(body.rows[0].kinds, body.kinds, strict=False)
    return row.filled_width == 1 < body.width and any(own == "text" and kind in VALUES for own, kind in pairs)


def _is_year(cell: str) -> bool:
    return len(cell) == 4 and cell.isdecimal() and 1800 <= int(cell) <= 2200


def _has_years(body: Body) -> bool:
    """Whether the first row has rising years, over columns that hold something else."""
    first, *rest = body.rows
    at = [position for position, kind in enumerate(first.kinds) if kind == "number"]
    years = [first.cells[position] for position in at]
    below = [row.cells[position] for row in rest[:20] for position in at if position < len(row.cells)]
    rising = len(years) > 1 and all(map(_is_year, years)) and years == sorted(set(years))
    labelled_above = any(row.is_words and all(row.cells) and len(row.cells) == body.width for row in body.above[-1:])
    return rising and not labelled_above and not any(map(_is_year, below))


def _first_row_heads(body: Body, options: ReadOptions, name: str, first_line: int) -> bool:
    """Whether a first row that holds numbers is the header all the same."""
    first = body.rows[0]
    if options.header:
        return True
    if len(first.cells) != body.width or len(body.rows) == 1:
        return False
    pairs = [
        (cell, own) for cell, own, kind in zip(first.cells, first.kinds, body.kinds, strict=True) if kind in VALUES
    ]
    words = sum(own == "text" for _, own in pairs)
    values = [cell for cell, own in pairs if own in VALUES]
    counting = values == [str(number) for number in range(len(values))]
    if words > len(values) or (words and all(map(_is_year, values))):
        return True
    if "text" in first.kinds and _has_years(body):
        return True
    if counting and len(values) > 1 and not first.cells[0]:
        return True  # pandas: an index, and columns 0, 1, ...
    fractions = all(not cell.lstrip("-").isdecimal() for row in body.rows[1:] for cell in row.cells)
    if words or _has_years(body) or (counting and len(values) > 2 and fractions):
        raise DataError(
            f"{name}, line {first_line + first.line}: can't tell whether this is the header or a row of data: "
            + " ".join(first.text.replace(GAP, " ").split())[:80],
            "pass --header or --no-header",
        )
    return False


def _refuse_misfit(last: Row, body: Body, name: str, first_line: int) -> None:
    adjacent = bool(body.rows) and body.rows[0].line == last.line + 1
    is_prose = separator(body.delimiter) == GAP or is_comment(last.text, "#")
    if last.is_words and last.filled_width > 1 and adjacent and not is_prose:
        raise DataError(
            f"{name}, line {first_line + last.line + 1} has {counted(body.width, 'cell')}, "
            f"but the header above it has {len(last.cells)}",
            f"quote cells that hold the delimiter; if that is a title, pass --skip {first_line + last.line}",
        )


def _refuse_second_table(skipped: list[Row], names: list[str], rows: list[Row], name: str, first_line: int) -> None:
    """Settings may be skipped unasked, but not what looks like a table of its own."""
    for index, head in enumerate(skipped):
        under = [row for row in skipped[index + 1 :] if len(row.cells) == len(head.cells) and row.value_count]
        if not head.is_words or len(under) < 3 or under[0] is not skipped[index + 1]:
            continue
        is_numeric = all("text" not in row.kinds for row in under[:3]) and 3 * len(under) > len(rows)
        unlike_settings = (
            all(row.value_count > 1 for row in under[:3])
            or len({row.cells[0] for row in under}) < len(under) / 2
            or any(cell and cell.lower() != "value" and cell in names for cell in head.cells)
        )
        if is_numeric or (unlike_settings and len(under) >= len(rows)):
            raise DataError(
                f"{name} has a table at line {first_line + head.line} and another "
                f"after line {first_line + skipped[-1].line}",
                f"pass --skip {first_line + skipped[-1].line} for the second, or remove it to use the first",
            )
