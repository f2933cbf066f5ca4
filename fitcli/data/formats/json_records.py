"""A stream of JSON objects cut into chunks that have one object a line."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from fitcli import limits
from fitcli.arrays import Array
from fitcli.data.options import ReadOptions
from fitcli.data.sources import LIVE_PATIENCE, Stream
from fitcli.errors import DataError

_NEWLINE, _SPACE, _QUOTE, _OPEN, _CLOSE = b'\n "{}'


class Chunk(NamedTuple):
    data: bytes | bytearray  # ends with a line end
    lines: range | Array  # where in the file each of its lines began


def _with_more(stream: Stream, rest: bytearray, size: int, line: int, is_live: bool) -> tuple[bytearray, bool]:
    """What was left over and the next bytes, and whether there were any."""
    if len(rest) > limits.LINE_BYTES:
        raise DataError(
            f"{stream.name}, line {line}: a JSON object is longer than the limit of {limits.LINE_BYTES >> 20} MB",
            "each row must be an object of its own; jq -c '.KEY[]' takes rows out of a larger one",
        )
    data = bytearray(len(rest) + max(size, len(rest)))
    data[: len(rest)] = rest
    with memoryview(data) as whole, whole[len(rest) :] as room:
        count = stream.readinto_arrived(room, LIVE_PATIENCE) if is_live else stream.readinto(room)
    del data[len(rest) + count :]
    return data, count > 0


def _after_skipping(stream: Stream, lines: int) -> int:
    """The number of the next line."""
    left = lines
    while left and (byte := stream.read(1)):
        left -= byte == b"\n"
    return lines + 1


def cut_lines(stream: Stream, size: int, options: ReadOptions) -> Iterator[Chunk]:
    rest, line, has_more = bytearray(), _after_skipping(stream, options.skip or 0), True
    while has_more:
        data, has_more = _with_more(stream, rest, size, line, options.live)
        if data and not has_more:
            data += b"\n"
        end = data.rfind(b"\n") + 1
        rest = data[end:]
        del data[end:]
        if count := int(np.count_nonzero(np.frombuffer(data, np.uint8) == _NEWLINE)):
            yield Chunk(data, range(line, line + count))
            line += count


def cut_objects(stream: Stream, size: int, options: ReadOptions) -> Iterator[Chunk]:
    """For objects in an array, or spread over several lines as jq prints them."""
    rest, line, has_more, open_arrays = bytearray(), _after_skipping(stream, options.skip or 0), True, 0
    while has_more:
        data, has_more = _with_more(stream, rest, size, line, options.live)
        starts, ends = _objects(data)
        if not len(ends):
            rest = data
            continue
        rest = data[ends[-1] :]
        view = np.frombuffer(data, np.uint8)[: ends[-1]]
        newlines = np.flatnonzero(view == _NEWLINE)
        view[newlines] = _SPACE
        open_arrays += _blank_between(view, starts, ends)
        yield Chunk(np.insert(view, ends, _NEWLINE).tobytes(), line + np.searchsorted(newlines, starts))
        line += len(newlines)
    if left := rest.lstrip(b" \t\r\n,[]"):
        line += rest[: len(rest) - len(left)].count(b"\n")
        yield Chunk(left.replace(b"\n", b" ") + b"\n", range(line, line + 1))  # for the parser to refuse
    elif open_arrays + rest.count(b"[") > rest.count(b"]"):
        raise DataError(f"{stream.name} is cut off: its JSON array is never closed", "copy or download it again")


def _objects(data: bytearray) -> tuple[Array, Array]:
    """Where each whole outermost object starts and ends."""
    unescaped = data.replace(b"\\\\", b"__").replace(b'\\"', b"__") if b"\\" in data else data
    view = np.frombuffer(unescaped, np.uint8)
    braces = np.flatnonzero((view == _OPEN) | (view == _CLOSE))
    braces = braces[np.searchsorted(np.flatnonzero(view == _QUOTE), braces) % 2 == 0]
    opens = view[braces] == _OPEN
    depths = np.cumsum(np.where(opens, 1, -1))
    ends = braces[~opens & (depths == 0)] + 1
    return braces[opens & (depths == 1)][: len(ends)], ends


def _blank_between(view: Array, starts: Array, ends: Array) -> int:
    """Blank the commas and brackets between objects, and count the arrays that open there and don't close."""
    gap_starts = np.append(0, ends[:-1])
    lengths = starts - gap_starts
    between = np.arange(lengths.sum()) + np.repeat(gap_starts - (np.cumsum(lengths) - lengths), lengths)
    found = view[between]
    view[between[np.isin(found, list(b",[]"))]] = _SPACE
    return int(np.count_nonzero(found == ord("[")) - np.count_nonzero(found == ord("]")))
