"""The names of a table's columns, from the rows at its top."""

import re
from itertools import pairwise
from typing import NamedTuple

from fitcli.data.columns import Column, kinds_of, named_columns, with_cells
from fitcli.data.layout import VALUES, Body, Row, is_comment
from fitcli.data.options import ReadOptions
from fitcli.data.records import GAP, separator, split_record
from fitcli.errors import DataError, counted

_UNIT = r"""(?x) [(\[].*[)\]] | [-=:_\ ]+ | .*[°µμΩ%$€£].* | EUR|USD|GBP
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

    head = _naming_row(stack) if stack else None
    skipped = [row for row in above if head is None or row.line < head.line]
    if skipped and options.skip is None:
        _refuse_second_table(skipped, rows, name, first_line)
    if skipped:
        remarks.append(f"skipped {counted(len(skipped), 'line')} above the table")
    if head is None:
        remarks.append("found no header, so the columns are c1, c2, ...")
    elif under := [row for row in above if row.line > head.line and not is_comment(row.text, "#")]:
        remarks.append(f"skipped line {first_line + under[0].line} under the header as units")

    width = body.width
    headings = [" ".join(cell.split()) for cell in head.cells] if head else []
    row_names = len(headings) == width - 1 and head is not None and body.kinds[-1] != "empty"
    headings = ([""] * row_names + headings + [""] * width)[:width]
    regular = [row.cells for row in rows if len(row.cells) == width]
    others = [row.cells for row in stack if row is not head and len(row.cells) == width]
    columns = [
        with_cells(column, [cells[position] for cells in regular], options)._replace(
            aliases=tuple(cells[position] for cells in others)
        )
        for position, column in enumerate(named_columns(headings))
    ]
    if head and width > 2 and headings[0] in ("", "Unnamed: 0"):
        columns[0] = columns[0]._replace(is_row_label=True)
    return Header(columns, head.cells if head else [], rows, remarks)


def _header_rows(body: Body) -> list[Row]:
    """The rows just above the data that could name its columns, top first."""
    plain = [row for row in body.above if not is_comment(row.text, row.cells[0]) or _heads_with_hash(row, body)]
    stack: list[Row] = []
    for row in reversed(plain[-3:]):
        if (fitted := _fitted(row, body)) and (not stack or row.line + 2 > stack[0].line):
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
    return row if len(row.cells) == body.width - 1 and row.is_words and _has_row_names(row, body) else None


def _has_row_names(head: Row, body: Body) -> bool:
    """R leaves the column of row names out of the header."""
    names = [row.cells[0] for row in body.rows]
    start = int(names[0] == "1") if names else 0
    counting = names == [str(number) for number in range(start, start + len(names))]
    quoted = all(row.text.startswith('"') for row in body.rows)
    plausible = quoted or (len(head.cells) > 1 and (counting or body.kinds[0] == "text"))
    return plausible and len(set(names)) == len(names)


def _naming_row(stack: list[Row]) -> Row:
    """Of several header rows the lowest names the columns, unless it holds their units."""
    for upper, lower in reversed(list(pairwise(stack))):
        filled, upper_filled = ([cell for cell in row.cells if cell] for row in (lower, upper))
        is_units = all(re.fullmatch(_UNIT, cell) for cell in filled)
        if upper.value_count or not (
            len(upper_filled) > len(filled) or (is_units and len(upper_filled) == len(filled))
        ):
            return lower
    return stack[0]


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


def _refuse_second_table(skipped: list[Row], rows: list[Row], name: str, first_line: int) -> None:
    """Settings may be skipped unasked, but not what looks like a table of its own."""
    for index, head in enumerate(skipped):
        under = skipped[index + 1 : index + 4]
        tabular = [row for row in under if len(row.cells) == len(head.cells) and row.value_count > 1]
        if head.is_words and len(tabular) == 3 and len(skipped) - index > len(rows):
            raise DataError(
                f"{name} has a table at line {first_line + head.line} and another "
                f"after line {first_line + skipped[-1].line}",
                f"pass --skip {first_line + skipped[-1].line} for the second, or remove it to use the first",
            )
