"""The bytes of a text file, taken in pieces and put back where too many were taken."""

import numpy as np

from fitcli import limits
from fitcli.data.layout.records import NEWLINE, RETURN
from fitcli.data.sources import LIVE_PATIENCE, Stream
from fitcli.errors import DataError


class Feed:
    def __init__(self, stream: Stream, is_live: bool = False, line: int = 1, row_word: str = "line") -> None:
        """A live feed hands over what has arrived. Otherwise the pieces don't depend on a pipe's timing."""
        self.name, self.is_live, self.row_word = stream.name, is_live, row_word
        self.line = line  # of the next byte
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
