"""The tables of a text file, one after another, and the choice among them."""

import io
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import TYPE_CHECKING

from fitcli import limits
from fitcli.data.layout.chunks import Sample, cut
from fitcli.data.layout.dialects import Dialect, Head, read_head
from fitcli.data.layout.feed import Feed
from fitcli.data.layout.header import is_units
from fitcli.data.layout.layout import Layout
from fitcli.data.layout.records import Chunk, for_arrow
from fitcli.data.layout.regions import MINOR_SHARE, Body, first_body
from fitcli.data.layout.rows import Shape
from fitcli.data.layout.summaries import is_bare_total, subtotal_words
from fitcli.data.options import ReadOptions
from fitcli.data.sources import Stream, decode
from fitcli.errors import DataError, FitError, counted

if TYPE_CHECKING:
    from fitcli.data.layout.gaps import Sorted

HEAD_BYTES = 64 << 10
_FEWEST_HEAD_LINES = 8
_MOST_LISTED = 8
_PASSING_BYTES = 2 << 20


def choose_table(feed: Feed, options: ReadOptions) -> Layout | None:
    """The table to read, with the feed at its first row. None for an empty file."""
    first = _first_layout(feed, options)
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
        layout.rows = layout.rows if not options.table else []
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
    yield from islice(_tables(feed, _later_layout(feed, layout.dialect)), 1, None)


def up_to_next_table(feed: Feed, layout: Layout, size: int) -> Iterator[Chunk]:
    """A table's chunks. Each is searched here, in order, and the feed is left at the next table."""
    from fitcli.data.layout.sieve import Sieve

    for chunk in cut(feed, layout, size):
        if layout.ending is None:
            sieve = Sieve(for_arrow(chunk, layout.dialect.delimiter, layout.dialect.most_cells), layout)
            layout.ending = sieve.sort_out(None).ending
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
        if layout.ending is None or not _is_settings(layout):
            yield layout
        if feed.is_live and layout.ending is None and not layout.dialect.options.table:
            return
        for _ in up_to_next_table(feed, layout, _PASSING_BYTES):
            pass
        if layout.ending is None:
            return
        feed.skip_lines(layout.ending.next_table - feed.line)
        layout = _later_layout(feed, layout.dialect)


def _is_settings(layout: Layout) -> bool:
    """Judged again by its own rows, since its run may have gone on into the next table."""
    return not layout.rows or layout.body._replace(shape=Shape(layout.rows, layout.shape.is_spaced)).is_settings


def _is_minor(upper: Layout, lower: Layout) -> bool:
    shares_name = not {name.casefold() for name in upper.names if name}.isdisjoint(map(str.casefold, lower.names))
    is_small = MINOR_SHARE * len(upper.rows) <= len(lower.rows) or len(upper.rows) < min(3, len(lower.rows))
    is_apart = upper.ending is not None and upper.ending.last_line + 1 < lower.line
    is_unlike = upper.shape.width != lower.shape.width or (is_apart and upper.shape.kinds != lower.shape.kinds)
    return is_small and not shares_name and (is_unlike or (len(upper.rows) == 1 and (is_apart or not upper.names)))


def _lines(lines: list[int], row_word: str) -> str:
    shown = [str(line) for line in lines[:_MOST_LISTED]] + (["more"] if len(lines) > _MOST_LISTED else [])
    return f"{row_word}s {', '.join(shown[:-1])} and {shown[-1]}" if len(shown) > 1 else f"{row_word} {shown[0]}"


def _first_layout(feed: Feed, options: ReadOptions) -> Layout | None:
    feed.skip_lines(options.skip or 0)
    lines, is_whole = _head_lines(feed)
    if lines and (hint := re.fullmatch(r'(?i)"?sep=(.)"?', lines[0]) if "=" in lines[0][:5] else None):
        options = options._replace(delimiter=options.delimiter or hint[1])
        feed.skip_lines(1)
        lines, is_whole = _head_lines(feed)
    first_line = feed.line
    while True:
        while not is_whole and not feed.is_live and lines and _are_comments(lines[: len(lines) * 3 // 4 + 1]):
            feed.skip_lines(len(lines) // 2 + 1)
            lines, is_whole = _head_lines(feed)
        head = read_head(lines, feed.line, options, feed.name)._replace(is_whole=is_whole)
        body = first_body(head.bodies) if head.bodies else _words_body(head)
        if is_whole or not feed.is_live or len(lines) >= limits.HEAD_LINES or _has_a_row(body):
            break
        lines, is_whole = _head_lines(feed, more_than=len(lines))
    _refuse_binary(lines, feed, body)
    layout = body and _layout(feed, head, body)
    if layout:
        layout.top_line = first_line
    return layout


def _later_layout(feed: Feed, dialect: Dialect) -> Layout | None:
    lines, is_whole = _head_lines(feed, more_than=2)
    head = Head.of(lines, feed.line, dialect, feed.name)._replace(is_whole=is_whole)
    body = head.bodies[0] if head.bodies else _words_body(head)
    return _layout(feed, head, body) if body else None


def _layout(feed: Feed, head: Head, body: Body) -> Layout:
    """The layout of a run of rows, which keeps as its first rows only those that are its own."""
    layout = Layout(head, body, feed)
    feed.skip_lines(layout.header.first_line - feed.line)
    is_plain = all(map(layout.is_row, layout.rows)) and not layout.closing_length(layout.rows[-1:])
    if not is_plain:
        found = _sort_out(layout, None)
        layout.ending, layout.rows = found.ending, layout.rows[: found.end]
    is_complete = layout.is_whole or layout.ending is not None
    layout.subtotal_words = subtotal_words(layout.rows, layout.shape)
    if is_complete and is_bare_total(rows := list(filter(layout.is_row, layout.rows)), layout.shape):
        layout.bare_total = rows[-1].cells
    if not is_plain or layout.subtotal_words or layout.bare_total:
        skipped = _sort_out(layout, Sample(layout) if is_complete else None).skipped
        layout.rows = [row for index, row in enumerate(layout.rows) if index not in skipped and not row.is_blank]
    return layout


def _sort_out(layout: Layout, closing: Sample | None) -> "Sorted":
    from fitcli.data.layout.gaps import sort_out

    return sort_out(layout.rows, range(len(layout.rows)), layout, closing)


def _words_body(head: Head) -> Body | None:
    """With no values to go by, the first row heads the rest."""
    filled = [row for row in head.rows if not row.is_blank]
    start = next((index for index, row in enumerate(filled) if not row.is_comment(among_names=True)), None)
    if start is None:
        return None
    shape = Shape([filled[start]], head.dialect.is_spaced)
    if head.dialect.options.header is not False:
        start += 1
    return Body(shape, filled[:start], filled[start:])


def _has_a_row(body: Body | None) -> bool:
    """Whether the lines that a live pipe has sent go past its titles, header and units."""
    if body is None or not body.rows:
        return False
    if body.shape.valued:
        return not body.is_settings
    return len(body.rows[-1].cells) == body.shape.width and not is_units(body.rows[-1])


def _are_comments(lines: list[str]) -> bool:
    return all(line.lstrip()[:2] in ("", "#", "# ", "##", "#\t") for line in lines)


def _head_lines(feed: Feed, more_than: int = 0) -> tuple[list[str], bool]:
    """The next whole lines, which are left in the feed, and whether they are all."""
    size, enough = HEAD_BYTES, more_than if feed.is_live else _FEWEST_HEAD_LINES
    while True:
        data = feed.take(size)
        has_ended = feed.has_ended
        *lines, rest = data.split(b"\n")
        is_enough = has_ended or len(lines) > enough or (b"\0" in data and len(data) >= HEAD_BYTES)
        feed.put_back(data, wants_more=not is_enough)
        for number, line in enumerate([*lines, rest] if size > limits.LINE_BYTES else (), feed.line):
            if len(line) > limits.LINE_BYTES:
                raise feed.line_too_long(number)
        if is_enough:
            texts = [decode(line).rstrip("\r") for line in (lines or [rest])[: limits.HEAD_LINES]]
            return texts, has_ended and len(lines) <= limits.HEAD_LINES
        size = max(size, 2 * len(data))


def _refuse_binary(lines: list[str], feed: Feed, body: Body | None) -> None:
    """Instruments pad their settings with NUL bytes, but a table does not start with one, as a tar archive does."""
    padded = {number for number, line in enumerate(lines, feed.line) if "\0" in line}
    if not padded:
        return
    if body is None or not body.is_table or (body.above[-1:] or body.rows)[0].line in padded:
        raise DataError(
            f"{feed.name} is not a table in text, Parquet or xlsx",
            "unpack it if it is an archive, or name its --encoding",
        )
