"""A first row that may be the header, though it holds numbers."""

from itertools import pairwise

from fitcli.data.layout.claims import column_numbers
from fitcli.data.layout.header import Header
from fitcli.data.layout.rows import Row, Shape, is_failed_reading
from fitcli.errors import DataError, counted

_TELLING_ROWS = 3  # of a series, which may turn back or start again after them


def is_year(cell: str) -> bool:
    return len(cell) == 4 and cell.isdecimal() and 1800 <= int(cell) <= 2200


def has_years(row: Row, shape: Shape) -> bool:
    """Whether a row's numbers are years in order, over columns that hold something else."""
    years = {at: cell for at, cell in enumerate(row.cells) if row.kinds[at] == "number"}
    if not years or not all(map(is_year, years.values())):
        return False
    steps = [int(later) - int(earlier) for earlier, later in pairwise(years.values())]
    nearest = sorted(shape.rows, key=lambda other: abs(other.line - row.line))[:20]
    others = [other for other in nearest if other.line != row.line]
    are_years = [is_year(other.cells[at]) for other in others for at in years if other.kinds[at] == "number"]
    if not (min(steps, default=1) > 0 or max(steps) < 0):
        return False
    return not any(are_years) or (set(steps) == {1} and not all(are_years))


def header_among_rows(header: Header, shape: Shape, source: str) -> Row | None:
    """A first row that is the header though it holds numbers. Where that can't be told, the user is asked."""
    first = shape.rows[0] if shape.rows[0].value_count > 1 and has_years(shape.rows[0], shape) else header.first
    rest = [row for row in shape.rows if row.line > first.line]
    is_banner = header.names and header.names.value_count and header.names.line + 1 < first.line  # as sar prints
    if len(first.cells) != shape.width or not rest or (header.names and all(header.names.cells) and not is_banner):
        return None
    words, count = shape.words_and_values(first)
    are_years = has_years(first, shape) and (count > 1 or bool(words))
    is_under_title = header.names is None or ((is_banner or len(header.names.filled) == 1) and bool(words))
    is_listing = "duration" in first.kinds and first.kinds in (row.kinds for row in rest)  # ls -l: times among years
    if not (are_years or is_under_title) or any(map(is_failed_reading, words)) or is_listing:
        return None
    numbers = [cell for cell, kind in zip(first.cells, first.kinds, strict=True) if kind == "number"]
    is_counting = count > 1 and numbers == list(map(str, range(count)))  # as pandas names columns
    has_corner = not first.cells[0] and (are_years or is_counting)  # empty, above the rows' own names
    if len(words) > count or has_corner or (are_years and "text" in first.kinds):
        return first
    if words or are_years or _are_column_numbers(numbers, rest, shape):
        written = " ".join(first.text.split())[:80]
        raise DataError(
            f"{source}, line {first.line}: can't tell whether this is the header or a row of data: {written}",
            "pass --header or --no-header",
        )
    return None


def _are_column_numbers(numbers: list[str], rest: list[Row], shape: Shape) -> bool:
    """Whether 0, 1 or 1, 2 stands over fractions, and is not the start of a series."""
    is_counting = len(numbers) > 1 and numbers in ([str(at + start) for at in range(len(numbers))] for start in (0, 1))
    if not is_counting or any(cell.lstrip("-").isdecimal() for row in rest for cell in row.cells):
        return False
    if numbers[:3] == ["0", "1", "2"]:
        return True
    below = column_numbers(rest[:_TELLING_ROWS], shape.numeric[0])[0] if shape.numeric else []
    series = [float(numbers[0]), *filter(None, below)]
    return series not in (sorted(series), sorted(series, reverse=True))


def refuse_misfit(last: Row, first: Row, shape: Shape, source: str) -> None:
    """Several words right above rows that have no header are likelier a header of the wrong width than a title."""
    is_prose = shape.is_spaced or last.is_comment() or last.value_count or last.filled_width == 1
    if first.line == last.line + 1 and not is_prose:
        raise DataError(
            f"{source}, line {first.line} has {counted(shape.width, 'cell')}, "
            f"but the header above it has {len(last.cells)}",
            f"quote cells that hold the delimiter; if that is a title, pass --skip {last.line}",
        )
