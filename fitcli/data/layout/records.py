"""The records inside a chunk of delimited text, and the quotes that hide their separators."""

import re
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np

from fitcli.arrays import Array
from fitcli.data.layout import bitmaps
from fitcli.data.sources import decode

SPACES = " "  # any run of spaces and tabs separates
WIDE_GAPS = "  "  # a tab or two spaces separate, so that a cell may hold single spaces
GAP = "\x1f"  # what a run of either kind is turned into
NEWLINE, RETURN, QUOTE = b'\n\r"'

_QUOTE_IN_COMMENT = rb'#(?<![^\n]#)[ \t\x1f#][^"\n]*+"[^\n]*+'


class Punctuation(NamedTuple):
    """The line ends, separators and quotes of some text, in bits."""

    newlines: Array
    separators: Array
    quotes: Array | None = None
    quoted: Array | None = None  # from each opening quote up to its closing one

    @classmethod
    def of(cls, data: bytes | bytearray, between: str, loose_quotes: bool = False) -> "Punctuation":
        view = np.frombuffer(data, np.uint8)
        mask = view == ord(between)
        separators = bitmaps.pack(mask)
        newlines = bitmaps.pack(np.equal(view, NEWLINE, out=mask))
        if QUOTE not in data:
            return cls(newlines, separators)
        if loose_quotes:
            opens, closes, _ = find_quotes(data, between)
            mask[:] = False
            mask[opens] = mask[closes[closes < len(view)]] = True
        else:
            np.equal(view, QUOTE, out=mask)
        quotes = bitmaps.pack(mask)
        return cls(newlines, separators, quotes, bitmaps.between_pairs(quotes))

    def has_plain_quotes(self, data: bytes | bytearray) -> bool:
        """Whether quotes stand only at the edges of cells, or doubled, and no cell runs over two lines."""
        if self.quotes is None or self.quoted is None:
            return True
        edges = self.newlines | self.separators | self.quotes
        if (self.quoted & (self.newlines | (self.quotes & ~bitmaps.moved_up(edges)))).any():
            return False
        if RETURN in data:
            edges |= bitmaps.of_byte(data, RETURN)
        strays = bitmaps.places(bitmaps.moved_up(self.quotes & ~self.quoted) & ~edges)
        return not ((strays > 0) & (strays < len(data))).any()


class Chunk(NamedTuple):
    """Some lines of a table, which can be parsed apart from the others."""

    data: bytes | bytearray  # whole records; the last one ends with a newline too
    line: int  # of the first record, as an editor counts
    line_count: int
    loose_quotes: bool = False  # some quote is inside a cell, or has spaces outside it
    is_last: bool = False  # of the table, so that it may end in summaries and notes
    punctuation: Punctuation | None = None  # where the cutting needed it already; it may run past the data
    record_above: str = ""  # the last one of the chunk before
    summaries: tuple[tuple[int, str], ...] = ()  # the line and label of each row to skip

    def holding(self, data: bytes | bytearray) -> "Chunk":
        return self._replace(data=data, punctuation=None)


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


NO_QUOTES = Quotes(np.empty(0, np.intp), np.empty(0, np.intp), loose=False)


def find_quotes(data: bytes | bytearray, delimiter: str) -> Quotes:
    """Where each quoted cell opens and closes."""
    view = np.frombuffer(data, np.uint8)
    marks = np.flatnonzero(view == QUOTE) if QUOTE in data else np.empty(0, np.intp)
    is_edge = np.zeros(256, bool)
    is_edge[list(_separators(delimiter) + b'\r\n"')] = True
    opens, closes = marks[0::2], marks[1::2]
    outer = (view.take(opens - 1, mode="clip"), view.take(closes + 1, mode="clip"))
    is_commented = len(marks) and has_comments(data) and re.search(_QUOTE_IN_COMMENT, data)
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


def squeeze(data: bytes | bytearray, delimiter: str) -> bytes:
    """Aligned text as delimited text: each gap between cells becomes one GAP, and margins go."""
    view = np.frombuffer(data, np.uint8)
    blank = (view == ord(" ")) | (view == ord("\t")) | (view == RETURN)
    edges = np.flatnonzero(np.diff(blank, prepend=False, append=False))
    starts, ends = edges[0::2], edges[1::2]
    margin = (starts == 0) | (view[starts - 1] == NEWLINE) | (view.take(ends, mode="clip") == NEWLINE)
    gap = ~margin
    if delimiter == WIDE_GAPS:
        gap &= (ends - starts > 1) | (view[starts] == ord("\t"))
    if QUOTE in data:
        gap &= ~find_quotes(data, delimiter).inside(starts)
    keep, squeezed = ~blank, view.copy()
    keep[starts[~margin]] = True  # blanks inside a cell shrink to one
    squeezed[starts[gap]] = ord(GAP)
    return bytes(squeezed[keep].data)


def split_record(record: str, delimiter: str) -> list[str]:
    """The cells of one record, without outer spaces."""
    if delimiter in (SPACES, WIDE_GAPS):
        record = record.strip(" \t")
        gap = r"[ \t]++" if delimiter == SPACES else r"(?:[ \t]{2,}+|\t)"
        if '"' not in record:
            return re.split(gap, record)
        cells = re.findall(rf'(?s)(?:"((?:[^"]++|"")*+)"|)(.*?){gap}', record + "\t")
    elif '"' not in record:
        return [cell.strip() for cell in record.split(delimiter)]
    else:
        mark = re.escape(delimiter)
        cells = re.findall(rf'(?: *+"((?:[^"]++|"")*+)"|)([^{mark}]*+){mark}', record + delimiter)
    return [(quoted.replace('""', '"') + bare).strip() for quoted, bare in cells]


class Records:
    """Where each record of a chunk lies, and any of its cells."""

    def __init__(self, chunk: Chunk, between: str) -> None:
        self.view, self.between = np.frombuffer(chunk.data, np.uint8), between
        found = chunk.punctuation or Punctuation.of(chunk.data, between, chunk.loose_quotes)
        marks, newlines = found.newlines | found.separators, bitmaps.places(found.newlines)
        newlines = newlines[: np.searchsorted(newlines, len(self.view))]
        self._line_ends = np.arange(len(newlines))  # those of all the line ends that end a record
        if found.quoted is not None:
            marks &= ~found.quoted
            if (found.quoted & found.newlines).any():
                self._line_ends = np.flatnonzero(~bitmaps.are_set(found.quoted, newlines))
                newlines = newlines[self._line_ends]
        self._first_line = chunk.line
        self.cell_ends = bitmaps.Marks(marks)  # separators and line ends, outside quotes
        self.ends = newlines + 1
        self.starts = np.append(0, self.ends)[:-1]
        self.first_cells = np.append(np.intp(0), self.cell_ends.before(self.ends))  # by number, and one past the last
        self.widths = np.diff(self.first_cells)

    @cached_property
    def lines(self) -> Array:
        return np.asarray(self._first_line + np.append(0, self._line_ends + 1)[:-1])

    @cached_property
    def stops(self) -> Array:
        """Where each record's line end starts."""
        return np.asarray(self.ends - 1 - ((self.view[self.ends - 2] == RETURN) & (self.ends - self.starts > 1)))

    @cached_property
    def are_blank(self) -> Array:
        """Which records hold nothing but separators."""
        return np.asarray(self.stops - self.starts < self.widths)

    @cached_property
    def are_comments(self) -> Array:
        """Which records start with a # and a space, and so are comments in any table."""
        first, second = (self.view.take(self.starts + offset, mode="clip") for offset in (0, 1))
        return np.asarray((first == ord("#")) & (second <= ord(" ")))

    def text(self, index: int) -> str:
        return decode(self.view[self.starts[index] : self.stops[index]].tobytes())

    def cell_starts(self, position: int, rows: Array | slice = slice(None)) -> Array:
        """In records that are wide enough."""
        if position == 0:
            return self.starts[rows]
        return self.cell_ends.nth(self.first_cells[:-1][rows] + (position - 1)) + 1

    def first_bytes(self, places: Array) -> Array:
        """The first byte of each cell that starts at one of some places, past any spaces and quotes."""
        places, found = places.copy(), self.view[places]
        padded = np.flatnonzero(found <= QUOTE)
        while len(padded := padded[(found[padded] == ord(" ")) | (found[padded] == QUOTE)]):
            places[padded] += 1
            found[padded] = self.view[places[padded]]
        return np.asarray(found)

    def spans(self, positions: list[int]) -> tuple[Array, Array]:
        """Where some cells start, and their separators or line ends: a row for each column. Records have one width."""
        count, width = len(self.starts), int(self.widths[0])
        starts, ends = np.empty((2, len(positions), count), np.int32)
        next_position, next_starts = 0, self.starts
        for slot, position in enumerate(positions):
            if position != next_position:
                next_starts = self.cell_starts(position)
            own_ends = self.ends - 1 if position == width - 1 else self.cell_ends.next_from(next_starts)
            starts[slot], ends[slot] = next_starts, own_ends
            next_position, next_starts = position + 1, own_ends + 1
        return starts, ends


def has_comments(data: bytes | bytearray) -> bool:
    """Whether a line starts with #, after any spaces. Most other uses of # are ruled out before the slow search."""
    if b"#" not in data:
        return False
    view = np.frombuffer(data, np.uint8)
    is_likely = view[0] == ord("#") or ((view[1:] == ord("#")) & (view[:-1] <= ord(" "))).any()
    return bool(is_likely and (re.match(rb" *#", data) or re.search(rb"\n *#", data)))


def gathered(view: Array, starts: Array, ends: Array, row_end: int = NEWLINE) -> bytes:
    """Some cells as delimited text of their own. The bounds have a row for each record."""
    lengths = (ends - starts + 1).ravel()  # each with what ends it
    bounds = np.cumsum(lengths, dtype=np.int32)
    shifts = (ends.ravel() + 1 - bounds).astype(np.int32)
    text = view.take(np.repeat(shifts, lengths) + np.arange(lengths.sum(), dtype=np.int32))
    text[bounds.reshape(starts.shape)[:, -1] - 1] = row_end
    return bytes(text.data)


def for_arrow(chunk: Chunk, delimiter: str, most_cells: int | None) -> Chunk:
    """A chunk with one character between cells, and its quotes where Arrow looks for them."""
    if delimiter not in (SPACES, WIDE_GAPS):
        return chunk.holding(unpad_quotes(chunk.data, delimiter)) if chunk.loose_quotes else chunk
    chunk = chunk.holding(squeeze(chunk.data, delimiter))
    if most_cells is None:
        return chunk
    records = Records(chunk, GAP)
    ends = records.cell_ends.nth(np.arange(records.first_cells[-1]))
    surplus = ends[np.arange(len(ends)) - np.repeat(records.first_cells[:-1], records.widths) >= most_cells - 1]
    view = records.view.copy()
    view[surplus[view[surplus] != NEWLINE]] = ord(" ")
    return chunk.holding(view.tobytes())
