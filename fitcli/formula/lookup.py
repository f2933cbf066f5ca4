"""Finding a column, and the errors for one that is absent or of no use."""

from fitcli.data.columns import VALUES, Column, Columns, kinds_of, with_cells
from fitcli.data.options import ReadOptions
from fitcli.data.sources import ENCODING_HINT, is_undecodable
from fitcli.errors import DataError, FitError, UsageError, listed, quote


def find_column(text: str, columns: Columns) -> Column:
    """By its name, which may be in backticks, or by its position."""
    bare = text.strip()
    if len(bare) > 1 and bare[0] == bare[-1] == "`":
        bare = bare[1:-1]
    if found := columns.named(text) or columns.find(bare) or columns.find_late(bare.strip()):
        return usable(found, columns.source)
    raise _unknown(bare.strip(), columns)


def look_past_words(columns: Columns) -> None:
    """Take a column of values to be one even if most of its first cells are a few words, such as "timeout".

    This is for --where, which may well turn those rows away. If it does not, each is a bad cell.
    """
    options = ReadOptions()
    for position, column in enumerate(columns.all):
        if column.kind == "text":
            distinct = list(dict.fromkeys(column.cells))
            kinds = kinds_of(distinct, options)
            values = {cell for cell, kind in zip(distinct, kinds, strict=True) if kind in VALUES}
            if 2 * len(values) > len(distinct):
                columns.all[position] = with_cells(column, [cell for cell in column.cells if cell in values], options)


def holds_truths(column: Column) -> bool:
    return bool(column.cells) and all(cell.lower() in ("true", "false") for cell in column.cells)


def _unknown(name: str, columns: Columns) -> FitError:
    import difflib

    names = list(columns.positions)
    if not name.isascii() and (garbled := [known for known in names if is_undecodable(known)]):
        return _undecodable(garbled[0], columns.source)
    near = difflib.get_close_matches(name[:200], names)
    hint = f"did you mean {' or '.join(map(quote, near))}?" if near else f"it has {listed(map(quote, names), 12)}"
    return UsageError(f"{columns.source} has no column {quote(name)}", hint)


def _undecodable(name: str, source: str) -> DataError:
    return DataError(f"{source}: the column name {quote(name)} is not UTF-8 text", ENCODING_HINT)


def usable(column: Column, source: str) -> Column:
    if is_undecodable(column.name):
        raise _undecodable(column.name, source)
    return column


def split_names(text: str, columns: Columns) -> list[str]:
    """A list cut at its commas, but for those inside a column's name, brackets or backticks."""
    pieces, items = text.split(","), []
    most = 1 + max(name.count(",") for name in columns.positions)
    while pieces:
        size = next((size for size in range(most, 0, -1) if columns.named(",".join(pieces[:size]))), 0)
        if not size:
            size = next((size for size in range(1, len(pieces)) if _is_closed(",".join(pieces[:size]))), len(pieces))
        items.append(",".join(pieces[:size]).strip())
        del pieces[:size]
    return items


def _is_closed(text: str) -> bool:
    return text.count("(") <= text.count(")") and text.count("`") % 2 == 0
