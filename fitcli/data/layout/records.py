"""Delimited text cut into chunks of whole records, and the records inside a chunk."""

import csv
import re
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

import numpy as np

from fitcli import limits
from fitcli.arrays import Array
from fitcli.data.sources import Stream
from fitcli.errors import DataError

SPACES = " "  # any run of spaces and tabs separates
WIDE_GAPS = "  "  # a tab or two spaces separate, so that a cell may hold single spaces
GAP = "\x1f"  # what a run of either kind is turned into
NEWLINE, RETURN, QUOTE = b'\n\r"'

_QUOTE_IN_COMMENT = rb'#(?<![^\n]#)[ \t\x1f#][^"\n]*+"[^\n]*+'

csv.field_size_limit(limits.LINE_BYTES)


class Chunk(NamedTuple):
    data: bytes | bytearray  # whole records; the last one ends with a newline too
    line: int  # of the first record, as an editor counts
    line_count: int
    loose_quotes: bool = False  # some quote is inside a cell, or has spaces outside it


def separator(delimiter: str) -> str:
    """The one character between cells, once `squeeze` has run."""
    return GAP if delimiter in (SPACES, WIDE_GAPS) else delimiter


def _separators(delimiter: str) -> bytes:
    return b" \t" if separator(delimiter) == GAP != delimiter else delimiter.encode()


@cache
def _quoted_cell(delimiter: str) -> re.Pattern[bytes]:
    ends = re.escape(_separators(delimiter)) + rb"\r\n"
    pad = b"" if b" " in _separators(delimiter) else b" *+"
    cell = rb'(?<![^%b])%b("(?:[^"]++|"")*+(?:"|\Z))%b([^%b])?' % (ends, pad, pad, ends)
    return re.compile(_QUOTE_IN_COMMENT + b"|" + cell)


class Quotes(NamedTuple):
    opens: Array
    closes: Array  # the length of the data, for a quote that does not close properly
    loose: bool

    def inside(self, positions: Array) -> Array:
        closed_by = np.append(self.closes, -1)[np.searchsorted(self.opens, positions) - 1]
        return np.asarray(positions < closed_by)


def find_quotes(data: bytes | bytearray, delimiter: str) -> Quotes:
    view = np.frombuffer(data, np.uint8)
    marks = np.flatnonzero(view == QUOTE) if QUOTE in data else np.empty(0, np.intp)
    is_edge = np.zeros(256, bool)
    is_edge[list(_separators(delimiter) + b'\r\n"')] = True
    opens, closes = marks[0::2], marks[1::2]
    outer = (view.take(opens - 1, mode="clip"), view.take(closes + 1, mode="clip"))
    is_commented = len(marks) and b"#" in data and re.search(_QUOTE_IN_COMMENT, data)
    if not is_commented and all(is_edge.take(neighbours).all() for neighbours in outer):
        return Quotes(opens, np.append(closes, len(data)) if len(marks) % 2 else closes, False)
    # Quotes don't simply alternate, as in 5" nails: only one at the start of a cell opens anything.
    spans = []
    for cell in _quoted_cell(delimiter).finditer(data):
        if cell[1] is None:
            continue
        if cell[1].count(b'"') % 2 or (cell[2] and b"\n" in cell[1]):
            spans.append((cell.start(1), len(data)))
            break
        spans.append((cell.start(1), cell.end(1) - 1))
    opens, closes = np.array(spans, np.intp).reshape(-1, 2).T
    return Quotes(opens, closes, True)


def unpad_quotes(data: bytes | bytearray, delimiter: str) -> bytes:
    """Arrow honours a quote only as the first byte of a cell."""
    return _quoted_cell(delimiter).sub(lambda cell: cell[0] if cell[2] else cell[1] or cell[0], data)


def squeeze(data: bytes | bytearray, delimiter: str, quoted: bool = True) -> bytes:
    """Aligned text as delimited text: each gap between cells becomes one GAP, and margins go."""
    view = np.frombuffer(data, np.uint8)
    blank = (view == ord(" ")) | (view == ord("\t")) | (view == RETURN)
    edges = np.flatnonzero(np.diff(blank, prepend=False, append=False))
    starts, ends = edges[0::2], edges[1::2]
    margin = (starts == 0) | (view[starts - 1] == NEWLINE) | (view.take(ends, mode="clip") == NEWLINE)
    gap = ~margin
    if delimiter == WIDE_GAPS:
        gap &= (ends - starts > 1) | (view[starts] == ord("\t"))
    if quoted and QUOTE in data:
        gap &= ~find_quotes(data, delimiter).inside(starts)
    keep, squeezed = ~blank, view.copy()
    keep[starts[~margin]] = True  # blanks inside a cell shrink to one
    squeezed[starts[gap]] = ord(GAP)
    return bytes(squeezed[keep].data)


def split_record(record: str, between: str) -> list[str]:
    """The cells of one record, without outer spaces."""
    if '"' not in record:
        return [cell.strip() for cell in record.split(between)]
    return [cell.strip() for cell in next(csv.reader([record], delimiter=between, skipinitialspace=True))]


def cut(stream: Stream, delimiter: str, line: int, size: int) -> Iterator[Chunk]:
    """Chunks of about `size` bytes, each ending where a record ends."""
    rest, more, ended = b"", min(size, 1 << 16), False  # a small file should not pay for a large buffer
    while not ended:
        data = bytearray(len(rest) + more)
        data[: len(rest)] = rest
        count = stream.readinto(memoryview(data)[len(rest) :])
        if ended := count < more:
            data[len(rest) + count :] = b""
            data += b"" if data.endswith(b"\n") or not data else b"\n"
        _unify_line_ends(data)
        end, loose = _last_record_end(data, delimiter)
        rest = bytes(data[end:])
        if end:
            del data[end:]
            lines = int(np.count_nonzero(np.frombuffer(data, np.uint8) == NEWLINE))
            yield Chunk(data, line, lines, loose)
            line += lines
        if rest and (ended or len(rest) > limits.LINE_BYTES):
            if NEWLINE not in rest:
                raise line_too_long(stream.name, line)
            raise DataError(
                f"{stream.name}, line {line}: a quote opens here and does not close",
                'close the quote, or write it twice ("") inside a quoted cell',
            )
        more = size if end else max(size, len(rest))


def line_too_long(name: str, line: int) -> DataError:
    return DataError(
        f"{name}, line {line} is longer than the limit of {limits.LINE_BYTES >> 20} MB",
        "check that the file is a table with a row on each line",
    )


def _unify_line_ends(data: bytearray) -> None:
    if RETURN in data:
        view = np.frombuffer(data, np.uint8)
        returns = np.flatnonzero(view[:-1] == RETURN)
        view[returns[view[returns + 1] != NEWLINE]] = NEWLINE


def _last_record_end(data: bytearray, delimiter: str) -> tuple[int, bool]:
    last = data.rfind(b"\n")
    if QUOTE not in data:
        return last + 1, False
    quotes = find_quotes(data, delimiter)
    while (span := np.searchsorted(quotes.opens, last) - 1) >= 0 and last < quotes.closes[span]:
        last = data.rfind(b"\n", 0, quotes.opens[span])
    return last + 1, quotes.loose


class Records(NamedTuple):
    """Where each record of a chunk lies; `ends` are past its newline."""

    starts: Array
    ends: Array
    lines: Array
    quotes: Quotes

    @classmethod
    def of(cls, chunk: Chunk, delimiter: str) -> "Records":
        newlines = np.flatnonzero(np.frombuffer(chunk.data, np.uint8) == NEWLINE)
        quotes = find_quotes(chunk.data, delimiter)
        closing = np.flatnonzero(~quotes.inside(newlines))
        ends = newlines[closing] + 1
        return cls(np.append(0, ends)[:-1], ends, chunk.line + np.append(0, closing + 1)[:-1], quotes)

    def are_empty(self, view: Array) -> Array:
        return np.asarray(self.ends - self.starts == 1 + (view[self.starts] == RETURN))

    def widths(self, data: bytes | bytearray, between: str) -> Array:
        separators = np.flatnonzero(np.frombuffer(data, np.uint8) == ord(between))
        if len(self.quotes.opens):
            separators = separators[~self.quotes.inside(separators)]
        return np.diff(np.searchsorted(separators, self.ends), prepend=0) + 1
