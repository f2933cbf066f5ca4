"""A table cut into chunks that can be parsed apart.

A chunk ends on a row that is plainly data, so a gap between rows lies whole in one chunk, with the row after it.
"""

from collections.abc import Iterator
from itertools import islice, tee

import numpy as np

from fitcli import limits
from fitcli.data.layout import bits
from fitcli.data.layout.dialects import Dialect
from fitcli.data.layout.feed import Feed
from fitcli.data.layout.layout import Layout
from fitcli.data.layout.records import NEWLINE, NO_QUOTES, QUOTE, Chunk, Punctuation, Quotes, find_quotes
from fitcli.data.layout.summaries import LAST_ROWS, ends_plainly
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
        held = _start_of_gap(data, end, quotes, layout) if has_ended or layout.dialect.options.live else end
        if held is not None and not layout.dialect.options.live:
            last_rows = islice(_records_above(data, held, quotes), LAST_ROWS)
            held = _start_of_gap(data, min((span.start for span in last_rows), default=held), quotes, layout)
        is_closing = held is None
        if held is not None and has_ended:
            last = _records_above(data, end, quotes, down_to=max(held - 1, 0))
            is_closing = not ends_plainly([layout.late_row(data[span]) for span in last][::-1], layout)
        elif held is not None:
            end = held  # these lines may close the table, so they wait for what follows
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
    while len(quotes.opens) and (span := quotes.opens.searchsorted(last) - 1) >= 0 and last < quotes.closes[span]:
        last = data.rfind(b"\n", 0, quotes.opens[span])
    return last + 1


def _start_of_gap(data: bytearray, end: int, quotes: Quotes, layout: Layout) -> int | None:
    """Where the last plain row before `end` ends. None if that is so far back that the table is over."""
    spans, ahead = tee(islice(_records_above(data, end, quotes), limits.HEAD_LINES))
    length = layout.gap_length(layout.late_row(data[span]) for span in ahead)
    return min((span.start for span in islice(spans, length)), default=end) if length < limits.HEAD_LINES else None


def _records_above(data: bytearray, end: int, quotes: Quotes, down_to: int = 0) -> Iterator[slice]:
    """Last first."""
    while end > down_to:
        start = _record_start(data, end - 1, quotes)
        yield slice(start, end)
        end = start
