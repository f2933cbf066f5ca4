"""The tables of a text file, one after another, and the choice among them."""

import re
from collections.abc import Iterator

from fitcli import limits
from fitcli.data.layout.chunks import Cutter, Feed
from fitcli.data.layout.gaps import ChunkLines, Gaps
from fitcli.data.layout.header import is_units
from fitcli.data.layout.records import Chunk, for_arrow
from fitcli.data.layout.runs import FirstLines, RowRun
from fitcli.data.layout.table_layout import TableLayout
from fitcli.data.options import ReadOptions
from fitcli.data.sources import decode
from fitcli.errors import DataError, counted

_HEAD_BYTES = 64 << 10
_FEWEST_HEAD_LINES = 8
_PASSING_BYTES = 2 << 20  # of the chunks of a table that is passed over


def choose_table(feed: Feed, options: ReadOptions) -> TableLayout | None:
    """The table to read, with the feed at its first row. None for an empty file."""
    layout = first = _first_table(feed, options)
    if first is None or not options.table:
        if first and first.end:
            raise several_tables(first, first.end.next_table)
        return first
    passed: list[int] = []
    while layout and len(passed) + 1 < options.table:
        passed.append(layout.line)
        layout = _next_table(layout)
    if layout is None:
        raise DataError(
            f"{feed.name} has {counted(len(passed), 'table')}, so there is no --table {options.table}",
            f"the last starts at {feed.row_word} {passed[-1]}",
        )
    layout.earlier_tables, layout.top_line = passed, first.top_line
    return layout


def several_tables(layout: TableLayout, next_table: int) -> DataError:
    number = len(layout.earlier_tables) + 1
    return DataError(
        f"{layout.source} has a table at {layout.row_word} {layout.line} and another at {layout.row_word} {next_table}",
        f"pass --table {number} or --table {number + 1}; if that line is a row of missing values, name them with --na",
    )


def up_to_next_table(layout: TableLayout, cutter: Cutter) -> Iterator[Chunk]:
    """A table's chunks. Each is searched here, in order, and the feed is left after the table's last line."""
    feed, dialect = layout.feed, layout.dialect
    for chunk in cutter:
        if layout.end is None:
            chunk_lines = ChunkLines(for_arrow(chunk, dialect.delimiter, dialect.most_cells), layout)
            layout.end = chunk_lines.find_gaps().table_end
        if layout.end is None or chunk.line + chunk.line_count <= layout.end.last_line:
            yield chunk
            continue
        lines, count = bytes(chunk.data).splitlines(keepends=True), layout.end.last_line + 1 - chunk.line
        feed.put_back(b"".join(lines[count:]))
        feed.line = chunk.line + count
        if count:
            yield chunk.holding(b"".join(lines[:count]))._replace(line_count=count, is_last=True)
        return


def _next_table(layout: TableLayout) -> TableLayout | None:
    """Passes over the rows of a table, to the one that follows it."""
    feed, dialect = layout.feed, layout.dialect
    for _ in up_to_next_table(layout, Cutter(feed, dialect.delimiter, layout.footer_length, _PASSING_BYTES)):
        pass
    if layout.end is None:
        return None
    feed.skip_lines(layout.end.next_table - feed.line)
    texts, is_whole = _head_lines(feed, more_than=2)
    head = FirstLines.split(texts, feed.line, dialect, feed.name)
    runs = head.runs or head.tables()
    return _layout_of(head, runs[0], feed, is_whole) if runs else None


def _first_table(feed: Feed, options: ReadOptions) -> TableLayout | None:
    """Without --table, small tables of something else above a long one are passed over."""
    feed.skip_lines(options.skip or 0)
    texts, is_whole = _head_lines(feed)
    if texts and "=" in texts[0][:5] and (hint := re.fullmatch(r'(?i)"?sep=(.)"?', texts[0])):
        options = options._replace(delimiter=options.delimiter or hint[1])
        feed.skip_lines(1)
        texts, is_whole = _head_lines(feed)
    top_line = feed.line
    # Comments may fill the head. The last of them stay, as one may be the header.
    while not is_whole and not feed.is_live and texts and _are_comments(texts[: len(texts) * 3 // 4 + 1]):
        feed.skip_lines(len(texts) // 2 + 1)
        texts, is_whole = _head_lines(feed)
    while True:
        head = FirstLines.in_best_dialect(texts, feed.line, options, feed.name)
        runs = head.tables()
        if is_whole or not feed.is_live or len(texts) >= limits.HEAD_LINES or (runs and _has_a_row(runs[0])):
            break
        texts, is_whole = _head_lines(feed, more_than=len(texts))
    _refuse_binary(texts, feed, runs)
    if not runs:
        return None
    chosen = next(run for run in runs if run is runs[-1] or options.table or not run.is_minor_beside(runs[-1]))
    layout = _layout_of(head, chosen, feed, is_whole)
    layout.top_line, layout.earlier_tables = top_line, [run.line for run in runs[: runs.index(chosen)]]
    return layout


def _layout_of(head: FirstLines, run: RowRun, feed: Feed, is_whole: bool) -> TableLayout:
    """The layout of a run of rows, which keeps as its first rows only those that are its own."""
    layout = TableLayout(head, run, feed, is_whole)
    feed.skip_lines(layout.first_line - feed.line)
    gaps = Gaps(layout.rows, range(len(layout.rows)), layout)
    layout.end = gaps.table_end
    skipped = gaps.reasons_to_skip(is_last=is_whole or layout.end is not None)
    layout.rows = [row for at, row in enumerate(layout.rows[: gaps.stop]) if at not in skipped and not row.is_blank]
    return layout


def _has_a_row(run: RowRun) -> bool:
    """Whether the lines that a live pipe has sent go past its titles, header and units."""
    if run.shape.value_columns:
        return bool(run.names) or not run.is_list or len(run.rows) >= _FEWEST_HEAD_LINES
    return len(run.rows) > 1 and len(run.rows[-1].cells) == run.shape.width and not is_units(run.rows[-1])


def _are_comments(texts: list[str]) -> bool:
    return all(text.lstrip()[:2] in ("", "#", "# ", "##", "#\t") for text in texts)


def _head_lines(feed: Feed, more_than: int = 0) -> tuple[list[str], bool]:
    """The next whole lines, which are left in the feed, and whether they are all."""
    size, enough = _HEAD_BYTES, more_than if feed.is_live else _FEWEST_HEAD_LINES
    while True:
        data = feed.take(size)
        has_ended = feed.has_ended
        *lines, rest = data.split(b"\n")
        is_enough = has_ended or len(lines) > enough or (b"\0" in data and len(data) >= _HEAD_BYTES)
        feed.put_back(data, wants_more=not is_enough)
        for number, line in enumerate([*lines, rest] if size > limits.LINE_BYTES else (), feed.line):
            if len(line) > limits.LINE_BYTES:
                raise feed.line_too_long(number)
        if is_enough:
            texts = [decode(line).rstrip("\r") for line in (lines or [rest])[: limits.HEAD_LINES]]
            return texts, has_ended and len(lines) <= limits.HEAD_LINES
        size = max(size, 2 * len(data))


def _refuse_binary(texts: list[str], feed: Feed, runs: list[RowRun]) -> None:
    """Instruments pad their settings with NUL bytes, but a table does not start with one, as a tar archive does."""
    padded = {number for number, text in enumerate(texts, feed.line) if "\0" in text}
    if padded and (not runs or not runs[0].is_table or runs[0].line in padded):
        raise DataError(
            f"{feed.name} is not a table in text, Parquet or xlsx",
            "unpack it if it is an archive, or name its --encoding",
        )
