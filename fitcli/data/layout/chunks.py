"""A text file cut into chunks that can be parsed apart.

A chunk ends on a row that is plainly data. So the lines between two rows lie in one chunk, as do those under the last.
"""

import re
from collections.abc import Callable, Iterator

import numpy as np

from fitcli import limits
from fitcli.data.layout import records
from fitcli.data.layout.records import GAP, NEWLINE, NO_QUOTES, QUOTE, RETURN, Chunk, Punctuation, Quotes
from fitcli.data.sources import LIVE_PATIENCE, Stream, decode
from fitcli.errors import DataError

_DOS_END = re.compile(rb"\x1a\r?$")  # Ctrl-Z, with which DOS ends a file
_FIRST_CHUNK_BYTES = 1 << 17  # a small file should not pay for a large buffer


class Feed:
    """The bytes of a text file, taken in pieces and put back where too many were taken."""

    def __init__(self, stream: Stream, is_live: bool = False, row_word: str = "line") -> None:
        """A live feed hands over what has arrived. Otherwise the pieces don't depend on a pipe's timing."""
        self.name, self.is_live, self.row_word = stream.name, is_live, row_word
        self.line = 1  # of the next byte
        self.lacks_last_line_end = False  # as a file that was cut off does; known once it has ended
        self._stream = stream
        self._held = b""
        self._wants_more = True
        self._stream_ended = False

    @property
    def has_ended(self) -> bool:
        return self._stream_ended and not self._held

    def take(self, size: int) -> bytearray:
        """Up to `size` bytes, in which a lone CR has become LF. The file's last line gets a line end."""
        held, self._held = self._held[:size], self._held[size:]
        if len(held) == size or self._stream_ended or (self.is_live and held and not self._wants_more):
            data = bytearray(held)
        else:
            data = bytearray(size)
            data[: len(held)] = held
            del data[len(held) + self._read_into(memoryview(data)[len(held) :]) :]
        if self.has_ended and (mark := _DOS_END.search(data, max(len(data) - 3, 0))):
            del data[mark.start()]
        if self.has_ended and data and data[-1] != NEWLINE:
            data.append(NEWLINE)
            self.lacks_last_line_end = True
        if RETURN in data:
            view = np.frombuffer(data, np.uint8)
            are_lone = view[:-1] == RETURN
            are_lone &= view[1:] != NEWLINE
            if are_lone.any():
                view[:-1][are_lone] = NEWLINE
        return data

    def _read_into(self, buffer: memoryview) -> int:
        with buffer:
            if self.is_live:
                count = self._stream.readinto_arrived(buffer, LIVE_PATIENCE)
                self._stream_ended = not count
            else:
                count = self._stream.readinto(buffer)
                self._stream_ended = count < len(buffer)
        return count

    def put_back(self, data: bytes | bytearray, wants_more: bool = False) -> None:
        """With `wants_more` these bytes are of no use alone, so even a live feed waits for others."""
        self._held, self._wants_more = bytes(data) + self._held, wants_more

    def skip_lines(self, count: int) -> None:
        while count and not self.has_ended:
            *lines, rest = self.take(1 << 16).split(b"\n", min(count, 1 << 16))
            count, self.line = count - len(lines), self.line + len(lines)
            # Of a line that is skipped, only a last CR matters.
            self.put_back(rest[-1:] if count else rest, wants_more=count > 0)

    def line_too_long(self, line: int) -> DataError:
        return DataError(
            f"{self.name}, line {line} is longer than the limit of {limits.LINE_BYTES >> 20} MB",
            "check that the file is a table with a row on each line",
        )


class Cutter:
    """Cuts what is left of a feed. Its `size` may change once the wanted columns are known."""

    def __init__(self, feed: Feed, delimiter: str, footer_length: Callable[[Iterator[str]], int], size: int) -> None:
        """`footer_length` takes records, last first, and counts those that come before a plain row."""
        self._feed, self._delimiter, self._footer_length = feed, delimiter, footer_length
        self.size = size  # in bytes, roughly

    def __iter__(self) -> Iterator[Chunk]:
        feed, wanted, above = self._feed, min(self.size, _FIRST_CHUNK_BYTES), ""
        while not feed.has_ended:
            data = feed.take(wanted)
            has_ended = feed.has_ended
            quotes, punctuation = self._quotes(data)
            end = _record_start(data, len(data), quotes)
            unfinished = len(data) - end
            footer = None if has_ended else self._footer_start(data, end, quotes)
            end = end if footer is None else footer  # those lines may close the table, so they wait for what follows
            rest = data[end:]
            feed.put_back(rest, wants_more=True)
            if end:
                del data[end:]
                chunk = Chunk(
                    data,
                    line=feed.line,
                    line_count=int(np.count_nonzero(np.frombuffer(data, np.uint8) == NEWLINE)),
                    loose_quotes=quotes.loose,
                    is_last=footer is None,
                    punctuation=punctuation,
                    record_above=above,
                )
                above = decode(data[_record_start(data, end - 1, quotes) :]).rstrip("\r\n")
                feed.line += chunk.line_count
                yield chunk
            if unfinished and (has_ended or unfinished > limits.LINE_BYTES):
                line = feed.line + rest[:-unfinished].count(b"\n")
                if NEWLINE not in rest[-unfinished:]:
                    raise feed.line_too_long(line)
                raise DataError(
                    f"{feed.name}, line {line}: a quote opens here and does not close",
                    'close the quote, or write it twice ("") inside a quoted cell',
                )
            wanted = max(self.size, 2 * len(rest))

    def _quotes(self, data: bytearray) -> tuple[Quotes, Punctuation | None]:
        """The quotes that may hide a line end. Most files have none such, which their bits show far sooner."""
        if QUOTE not in data:
            return NO_QUOTES, None
        if records.separator(self._delimiter) != GAP:
            punctuation = Punctuation.of(data, self._delimiter)
            if punctuation.has_plain_quotes(data):
                return NO_QUOTES, punctuation
        return records.find_quotes(data, self._delimiter), None

    def _footer_start(self, data: bytearray, end: int, quotes: Quotes) -> int | None:
        """Where the last plain row before `end` ends. None if that is so far back that the table is over."""
        bounds = [end]

        def last_first() -> Iterator[str]:
            while bounds[-1] and len(bounds) <= limits.HEAD_LINES:
                bounds.append(_record_start(data, bounds[-1] - 1, quotes))
                yield decode(data[bounds[-1] : bounds[-2]]).rstrip("\r\n")

        length = self._footer_length(last_first())
        return bounds[length] if length < limits.HEAD_LINES else None


def _record_start(data: bytearray, before: int, quotes: Quotes) -> int:
    """The position after the last line end that is outside quotes."""
    last = data.rfind(b"\n", 0, before)
    while len(quotes.opens) and (span := quotes.opens.searchsorted(last) - 1) >= 0 and last < quotes.closes[span]:
        last = data.rfind(b"\n", 0, quotes.opens[span])
    return last + 1
