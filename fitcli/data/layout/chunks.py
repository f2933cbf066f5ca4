"""A table cut into chunks that can be parsed apart.

A chunk ends on a row that is plainly data, so a gap between rows lies whole in one chunk, with the row after it.
"""

from collections.abc import Iterator
from itertools import islice

import numpy as np

from fitcli import limits
from fitcli.data.layout import bits
from fitcli.data.layout.dialects import Dialect
from fitcli.data.layout.feed import Feed
from fitcli.data.layout.layout import Layout
from fitcli.data.layout.records import NEWLINE, NO_QUOTES, QUOTE, Chunk, Punctuation, Quotes, find_quotes
from fitcli.data.layout.rows import Row
from fitcli.data.sources import decode
from fitcli.errors import DataError

_FIRST_CHUNK_BYTES = 1 << 17  # a file that just outgrows its head should not pay for a large buffer
_SAMPLE_ROWS = 400
_SAMPLE_BYTES = 2 << 20


class Cutting:
    """How to cut, which may change on the way, once it is known which columns are wanted."""

    def __init__(self, size: int) -> None:
        self.size = size  # in bytes, roughly
        self.keeps_newlines = False  # for a parser that finds the cells itself


def cut(feed: Feed, layout: Layout, cutting: Cutting) -> Iterator[Chunk]:
    wanted = min(cutting.size, _FIRST_CHUNK_BYTES)
    while not feed.has_ended:
        data = feed.take(wanted)
        has_ended = feed.has_ended
        quotes, punctuation = _quotes(data, layout.dialect)
        newlines = punctuation.newlines if punctuation else None
        if newlines is None and cutting.keeps_newlines:
            newlines = bits.of_byte(data, NEWLINE)
        end = _record_start(data, len(data), quotes)
        unfinished = len(data) - end
        starts = [end]
        doubtful = layout.closing_length(islice(_backwards(data, starts, quotes, layout), limits.HEAD_LINES))
        if not has_ended and doubtful < limits.HEAD_LINES:
            end, doubtful = starts[doubtful], 0
        rest = data[end:]
        feed.put_back(rest, wants_more=True)
        if end:
            del data[end:]
            if newlines is None:
                count = int(np.count_nonzero(np.frombuffer(data, np.uint8) == NEWLINE))
            else:
                count = int(np.bitwise_count(newlines).sum()) - rest.count(b"\n")
            chunk = Chunk(
                data,
                feed.line,
                count,
                loose_quotes=quotes.loose,
                is_closing=doubtful > 0,
                punctuation=punctuation,
                newlines=newlines,
            )
            feed.line += count
            yield chunk
        if unfinished and (has_ended or unfinished > limits.LINE_BYTES):
            line = feed.line + rest[:-unfinished].count(b"\n")
            if NEWLINE not in rest[-unfinished:]:
                raise feed.line_too_long(line)
            raise DataError(
                f"{feed.name}, line {line}: a quote opens here and does not close",
                'close the quote, or write it twice ("") inside a quoted cell',
            )
        wanted = max(cutting.size, 2 * len(rest))


def _quotes(data: bytearray, dialect: Dialect) -> tuple[Quotes, Punctuation | None]:
    """The quotes that may hide a line end. Most files have none such, which their bits show far sooner."""
    if QUOTE not in data:
        return NO_QUOTES, None
    if not dialect.is_spaced and (punctuation := Punctuation.of(data, dialect.delimiter)).has_plain_quotes(data):
        return NO_QUOTES, punctuation
    return find_quotes(data, dialect.delimiter), None


def _record_start(data: bytearray, before: int, quotes: Quotes) -> int:
    """The position after the last line end that is outside quotes."""
    last = data.rfind(b"\n", 0, before)
    while (span := np.searchsorted(quotes.opens, last) - 1) >= 0 and last < quotes.closes[span]:
        last = data.rfind(b"\n", 0, quotes.opens[span])
    return last + 1


def _backwards(data: bytearray, starts: list[int], quotes: Quotes, layout: Layout) -> Iterator[Row]:
    """The rows before `starts[0]`, last first. The start of each is added to `starts`."""
    while end := starts[-1]:
        starts.append(_record_start(data, end - 1, quotes))
        yield layout.dialect.row(layout.header.first_line, decode(data[starts[-1] : end]).rstrip("\r\n"))


class Sample:
    """Lines at even steps through a table of any length, against which to check the summaries under it."""

    def __init__(self, layout: Layout) -> None:
        self._layout = layout
        self._lines: list[bytes | bytearray] = []
        self._last_lines: list[bytes] = []
        self._step = (
            4 * max((len(row.text) for row in layout.rows[:10]), default=1) + 4
        )  # in bytes, as are the next two
        self._next = self._size = 0

    def add(self, chunk: Chunk) -> None:
        data = chunk.data
        if self._layout.is_whole:
            return
        while self._next < len(data):
            start, end = data.rfind(b"\n", 0, self._next) + 1, data.find(b"\n", self._next)
            self._lines.append(data[start:end])
            self._size += end - start
            if len(self._lines) % 2 == 0 and (len(self._lines) >= _SAMPLE_ROWS or self._size > _SAMPLE_BYTES):
                self._lines, self._step = self._lines[1::2], 2 * self._step
                self._size = sum(map(len, self._lines))
            self._next = max(self._next + self._step, end + 1)
        self._next -= len(data)
        if not chunk.is_closing:
            self._last_lines = [bytes(data[data.rfind(b"\n", 0, -1) + 1 : -1])]

    def rows_above(self, line: int, last: list[Row], nearest: Row | None) -> tuple[list[Row], int]:
        """The rows above a line and their number; past the head, a sample and an estimate."""
        layout = self._layout
        known = [row for row in layout.rows if row.line < line and layout.is_row(row)]
        if line <= layout.head_end:
            return known, len(known)
        texts = {tuple(row.cells) for row in last}
        lines = self._lines + ([] if nearest else self._last_lines)
        rows = [layout.dialect.row(line, decode(text).rstrip("\r")) for text in lines] or known
        rows = [*rows, nearest] if nearest else rows
        rows = [row for row in rows if layout.is_row(row) and tuple(row.cells) not in texts]
        first = layout.header.first_line
        return rows, max(round((line - first) * len(known) / max(layout.head_end - first, 1)), len(rows) + 1)
