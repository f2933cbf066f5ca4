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
from fitcli.data.layout.summaries import LAST_ROWS, ends_plainly
from fitcli.data.sources import decode
from fitcli.errors import DataError

_FIRST_CHUNK_BYTES = 1 << 17  # a file that just outgrows its head should not pay for a large buffer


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
        starts, last = [end], list[Row]()
        lines = islice(_backwards(data, starts, last, quotes, layout), limits.HEAD_LINES)
        doubtful = layout.gap_length(lines, rows_passed=0 if layout.dialect.options.live else LAST_ROWS)
        is_closing = doubtful == limits.HEAD_LINES or (has_ended and not ends_plainly(last[::-1], layout))
        if not has_ended and not is_closing:
            end = starts[doubtful]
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
                is_closing=is_closing,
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


def _backwards(data: bytearray, starts: list[int], rows: list[Row], quotes: Quotes, layout: Layout) -> Iterator[Row]:
    """The rows before `starts[0]`, last first. Each is added to `rows`, and its start to `starts`."""
    while end := starts[-1]:
        starts.append(_record_start(data, end - 1, quotes))
        rows.append(layout.dialect.row(layout.head_end, decode(data[starts[-1] : end]).rstrip("\r\n")))
        yield rows[-1]
