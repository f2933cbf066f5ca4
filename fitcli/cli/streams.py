"""Standard output and error, made to behave alike whatever they are joined to, and whichever library writes."""

import errno
import io
import os
import sys
from contextlib import suppress
from typing import Any

from fitcli.errors import DataError


class _Outlet(io.RawIOBase):
    """The bytes beneath a standard stream. A write is whole, or else an error."""

    def __init__(self, stream: Any) -> None:
        self._stream = stream  # which would close its file if it were collected
        self._raw = getattr(stream.buffer, "raw", stream.buffer)  # under python -u the buffer is the raw file

    def writable(self) -> bool:
        return True

    def fileno(self) -> int:
        return int(self._raw.fileno())

    def isatty(self) -> bool:
        """Windows calls NUL a terminal, but only a real one has a size."""
        try:
            os.get_terminal_size(self.fileno())
        except OSError:
            return False
        return True

    def _write_all(self, data: Any) -> None:
        left = memoryview(data).cast("B")
        while left:
            count = self._raw.write(left)
            if count is None:  # a non-blocking pipe that is full
                import select

                select.select([], [self._raw], [])
            else:
                left = left[count:]


class _Report(_Outlet):
    def write(self, data: Any) -> int:
        try:
            self._write_all(data)
        except OSError as error:
            # Windows reports a pipe whose reader has left as an invalid argument.
            if error.errno == errno.EPIPE or (sys.platform == "win32" and error.errno == errno.EINVAL):
                raise BrokenPipeError(errno.EPIPE, error.strerror) from error
            raise DataError(f"can't write the output: {error.strerror}") from error
        return memoryview(data).nbytes


class _Messages(_Outlet):
    def write(self, data: Any) -> int:
        with suppress(OSError):  # there is nowhere left to say so, and the exit code still tells the outcome
            self._write_all(data)
        return memoryview(data).nbytes


def _wrapped(stream: Any, outlet: type[_Outlet]) -> io.TextIOWrapper:
    if stream is None:  # closed by the caller
        stream = open(os.devnull, "w")  # noqa: SIM115
    raw: Any = outlet(stream)
    return io.TextIOWrapper(raw, stream.encoding, stream.errors, write_through=True)


def replace_streams() -> None:
    """Neither has a buffer, so nothing is left to flush at the end."""
    sys.stdout = sys.__stdout__ = _wrapped(sys.stdout, _Report)  # type: ignore[misc]
    sys.stderr = sys.__stderr__ = _wrapped(sys.stderr, _Messages)  # type: ignore[misc]
