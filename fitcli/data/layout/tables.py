"""The tables of a text file, one after another, and the choice among them."""

import io
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice

from fitcli.data.layout.chunks import Cutting, cut
from fitcli.data.layout.feed import Feed
from fitcli.data.layout.heads import first_layout, later_layout
from fitcli.data.layout.layout import Layout
from fitcli.data.layout.records import Chunk, for_arrow
from fitcli.data.layout.screen import Screen
from fitcli.data.options import ReadOptions
from fitcli.data.sources import Stream
from fitcli.errors import DataError, FitError, counted

_MINOR_SHARE = 10  # a table above one this many times its length is part of the preamble, like a list of channels
_MOST_LISTED = 8
_PASSING_BYTES = 2 << 20


def choose_table(feed: Feed, options: ReadOptions) -> Layout | None:
    """The table to read, with the feed at its first row. None for an empty file."""
    first = first_layout(feed, options)
    if first is None:
        return None
    tables = _tables(feed, first)
    passed: list[Layout] = []
    for layout in tables:
        if not options.table and passed and not _is_minor(passed[-1], layout):
            raise several_tables(layout, [table.line for table in (*passed, layout)], tables)
        if options.table == len(passed) + 1 or (not options.table and layout.ending is None):
            layout.earlier_tables, layout.top_line = [table.line for table in passed], first.top_line
            return layout
        if options.table:
            layout.rows = []  # only its line is needed now, and there may be thousands of tables
        passed.append(layout)
    raise DataError(
        f"{feed.name} has {counted(len(passed), 'table')}, so there is no --table {options.table}",
        f"the tables start at {_lines([table.line for table in passed], feed.row_word)}",
    )


def several_tables(first: Layout, lines: list[int], later: Iterator[Layout]) -> DataError:
    with suppress(FitError):  # a fault in a later table can wait until that table is chosen
        for layout in islice(later, _MOST_LISTED):
            lines.append(layout.line)
    return DataError(
        f"{first.source} has a table at {first.row_word} {lines[0]} and {'another' if len(lines) == 2 else 'others'} "
        f"at {_lines(lines[1:], first.row_word)}",
        "choose one with --table N, counting from 1; if such a line is a row of missing values, name them with --na",
    )


def tables_in(chunk: Chunk, line: int, layout: Layout) -> Iterator[Layout]:
    """The tables that start in a chunk after the one at `line`."""
    feed = Feed(Stream(io.BytesIO(chunk.data), layout.source), line=chunk.line)
    feed.skip_lines(line - chunk.line)
    yield from islice(_tables(feed, later_layout(feed, layout.dialect)), 1, None)


def up_to_next_table(feed: Feed, layout: Layout, cutting: Cutting) -> Iterator[Chunk]:
    """A table's chunks. Each is searched here, in order, and the feed is left at the next table."""
    from fitcli.data.layout.sieve import Sieve

    screen = Screen(layout)
    for chunk in cut(feed, layout, cutting):
        if layout.ending is None:
            sieve = Sieve(for_arrow(chunk, layout.dialect.delimiter, layout.dialect.most_cells), screen)
            layout.ending = sieve.gaps.ending
        if layout.ending is None or chunk.line + chunk.line_count <= layout.ending.last_line:
            yield chunk
            continue
        lines, count = bytes(chunk.data).splitlines(keepends=True), layout.ending.last_line + 1 - chunk.line
        feed.put_back(b"".join(lines[count:]))
        feed.line = chunk.line + count
        if count:
            yield chunk.holding(b"".join(lines[:count]))._replace(line_count=count, is_closing=True)
        return


def _tables(feed: Feed, layout: Layout | None) -> Iterator[Layout]:
    while layout:
        yield layout
        if feed.is_live and layout.ending is None and not layout.dialect.options.table:
            return
        for _ in up_to_next_table(feed, layout, Cutting(_PASSING_BYTES)):
            pass
        if layout.ending is None:
            return
        feed.skip_lines(layout.ending.next_table - feed.line)
        layout = later_layout(feed, layout.dialect)


def _is_minor(upper: Layout, lower: Layout) -> bool:
    """Whether a table is only part of the preamble of the next: small beside it, and about something else."""
    shares_name = not {name.casefold() for name in upper.names if name}.isdisjoint(map(str.casefold, lower.names))
    is_small = _MINOR_SHARE * len(upper.rows) <= len(lower.rows) or len(upper.rows) < min(3, len(lower.rows))
    is_apart = upper.ending is not None and upper.ending.last_line + 1 < lower.line
    is_unlike = upper.shape.width != lower.shape.width or (is_apart and upper.shape.kinds != lower.shape.kinds)
    return is_small and not shares_name and (is_unlike or (len(upper.rows) == 1 and is_apart))


def _lines(lines: list[int], row_word: str) -> str:
    shown = [str(line) for line in lines[:_MOST_LISTED]] + (["more"] if len(lines) > _MOST_LISTED else [])
    return f"{row_word}s {', '.join(shown[:-1])} and {shown[-1]}" if len(shown) > 1 else f"{row_word} {shown[0]}"
