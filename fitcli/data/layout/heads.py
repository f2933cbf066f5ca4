"""The layout of a table, from the first lines of a file or those after another table."""

import re

from fitcli import limits
from fitcli.data.layout.dialects import Dialect, Head, read_head
from fitcli.data.layout.feed import Feed
from fitcli.data.layout.gaps import find_gaps, reasons_to_skip
from fitcli.data.layout.header import is_units
from fitcli.data.layout.layout import Layout
from fitcli.data.layout.regions import Run, first_table
from fitcli.data.layout.rows import Shape
from fitcli.data.layout.samples import Sight
from fitcli.data.layout.skipped import is_summary
from fitcli.data.options import ReadOptions
from fitcli.data.sources import decode
from fitcli.errors import DataError

_HEAD_BYTES = 64 << 10
_FEWEST_HEAD_LINES = 8


def first_layout(feed: Feed, options: ReadOptions) -> Layout | None:
    """The feed is left at the table's first row."""
    feed.skip_lines(options.skip or 0)
    lines, is_whole = _head_lines(feed)
    if lines and "=" in lines[0][:5] and (hint := re.fullmatch(r'(?i)"?sep=(.)"?', lines[0])):
        options = options._replace(delimiter=options.delimiter or hint[1])
        feed.skip_lines(1)
        lines, is_whole = _head_lines(feed)
    first_line = feed.line
    while True:
        # Comments may fill the head. The last of them stay, as one may be the header.
        while not is_whole and not feed.is_live and lines and _are_comments(lines[: len(lines) * 3 // 4 + 1]):
            feed.skip_lines(len(lines) // 2 + 1)
            lines, is_whole = _head_lines(feed)
        head = read_head(lines, feed.line, options, feed.name)._replace(is_whole=is_whole)
        run = first_table(head.runs) if head.runs else _run_of_words(head)
        if is_whole or not feed.is_live or len(lines) >= limits.HEAD_LINES or _has_a_row(run):
            break
        lines, is_whole = _head_lines(feed, more_than=len(lines))
    _refuse_binary(lines, feed, run)
    if run is None:
        return None
    layout = _layout(feed, head, run)
    layout.top_line = first_line
    return layout


def later_layout(feed: Feed, dialect: Dialect) -> Layout | None:
    lines, is_whole = _head_lines(feed, more_than=2)
    head = Head.of(lines, feed.line, dialect, feed.name)._replace(is_whole=is_whole)
    run = head.runs[0] if head.runs else _run_of_words(head)
    return _layout(feed, head, run) if run else None


def _layout(feed: Feed, head: Head, run: Run) -> Layout:
    """The layout of a run of rows, which keeps as its first rows only those that are its own."""
    layout = Layout(head, run, feed)
    feed.skip_lines(layout.first_line - feed.line)
    rows = layout.rows
    gaps = find_gaps(rows, range(len(rows)), layout)
    layout.ending, layout.rows = gaps.ending, rows[: gaps.end]
    is_closing = layout.is_whole or layout.ending is not None
    skipped = reasons_to_skip(Sight(layout.rows, layout, is_head=True), gaps, is_closing)
    layout.summaries = {rows[index].line: reason for index, reason in skipped.items() if is_summary(reason)}
    layout.rows = [row for index, row in enumerate(layout.rows) if index not in skipped and not row.is_blank]
    return layout


def _run_of_words(head: Head) -> Run | None:
    """With no values to go by, the first line shows the table's width."""
    lines = [row for row in head.rows if not row.is_blank and not row.is_comment(among_names=True)]
    return Run([], lines, Shape(lines[:1], head.dialect.is_spaced)) if lines else None


def _has_a_row(run: Run | None) -> bool:
    """Whether the lines that a live pipe has sent go past its titles, header and units."""
    if run is None:
        return False
    if run.shape.valued:
        return bool(run.names) or not run.is_list or len(run.rows) >= _FEWEST_HEAD_LINES
    return len(run.rows) > 1 and len(run.rows[-1].cells) == run.shape.width and not is_units(run.rows[-1])


def _are_comments(lines: list[str]) -> bool:
    return all(line.lstrip()[:2] in ("", "#", "# ", "##", "#\t") for line in lines)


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


def _refuse_binary(lines: list[str], feed: Feed, run: Run | None) -> None:
    """Instruments pad their settings with NUL bytes, but a table does not start with one, as a tar archive does."""
    padded = {number for number, line in enumerate(lines, feed.line) if "\0" in line}
    if not padded:
        return
    if run is None or not run.is_table or run.line in padded:
        raise DataError(
            f"{feed.name} is not a table in text, Parquet or xlsx",
            "unpack it if it is an archive, or name its --encoding",
        )
