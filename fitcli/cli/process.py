"""The process as a whole: its settings at start-up, its standard streams, and its signals."""

import errno
import gc
import importlib
import io
import os
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from types import ModuleType
from typing import Any

from fitcli.api.files import remove_drafts
from fitcli.blas import THREAD_VARIABLES
from fitcli.errors import DataError

SELDOM_USED = (
    *("ctypes", "ipaddress", "pickle", "socket", "subprocess"),  # which typer, numpy and Arrow import for rare needs
    *("numpy._core._add_newdocs", "numpy._core._add_newdocs_scalars"),  # which only attach docstrings to functions
    *("PIL.Image", "PIL.ImageOps", "PIL.ImageSequence"),  # with which plotext could show pictures
)


def defer_import(name: str, **known: Any) -> None:
    """Make `import name` give a stand-in, which imports the module when asked for anything that is not `known`."""
    stand_in, lock = ModuleType(name), threading.Lock()

    def from_module(attribute: str) -> Any:
        with lock:
            if sys.modules.get(name) is stand_in:
                del sys.modules[name]
        return getattr(importlib.import_module(name), attribute)

    vars(stand_in).update(known, __getattr__=from_module)
    sys.modules.setdefault(name, stand_in)


def tune_process() -> None:
    """Settings to make before numpy and Arrow load. Each saves over 3% of some run."""
    for name in THREAD_VARIABLES:
        os.environ[name] = "1"  # so that BLAS does not even start its threads
    # Arrow's own allocator is no quicker here, keeps more memory, and reserves more than a ulimit may allow.
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
    gc.set_threshold(200_000)  # imports make many objects and no garbage
    # Once it has freed a block this large, glibc keeps freed memory rather than fault it in again for each chunk.
    bytes(30 << 20)
    for name in SELDOM_USED:
        defer_import(name)
    # numpy.linalg loads all of numpy's type aliases, a tenth of a small run, to write NDArray[...] in annotations.
    defer_import("numpy._typing", NDArray=list, __path__=[])
    # plotext would typeset its whole manual on import, which is a third of a small run with a plot.
    defer_import("plotext._doc.doc", docs=None, __path__=[])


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
    """Make standard output and error behave alike whatever they are joined to, and whichever library writes.

    Neither has a buffer, so nothing is left to flush at the end.
    """
    sys.stdout = sys.__stdout__ = _wrapped(sys.stdout, _Report)  # type: ignore[misc]
    sys.stderr = sys.__stderr__ = _wrapped(sys.stderr, _Messages)  # type: ignore[misc]


_SIGNALS = ("SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT", "SIGBREAK")  # each system has some of them


@contextmanager
def ending_by_signal() -> Iterator[None]:
    """Tidy up on a signal, and then end by it: a shell stops its loop only for a command that the signal ended.

    Inside, each signal is a KeyboardInterrupt, which erases the progress bar as it passes.
    """
    known = [getattr(signal, name) for name in _SIGNALS if hasattr(signal, name)]
    heeded = [number for number in known if signal.getsignal(number) != signal.SIG_IGN]  # nohup ignores SIGHUP
    received: list[int] = []

    def stop_handling() -> None:
        for number in heeded:
            signal.signal(number, signal.SIG_DFL)

    def interrupt(number: int, frame: object) -> None:
        received.append(number)
        remove_drafts()  # now, so that a second signal may end the process at once
        stop_handling()
        raise KeyboardInterrupt

    try:
        for number in heeded:
            signal.signal(number, interrupt)
        yield
        stop_handling()
    finally:
        if received and sys.platform != "win32":  # where no process ends by a signal
            signal.raise_signal(received[0])
