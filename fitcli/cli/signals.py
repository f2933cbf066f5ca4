"""Tidy up on a signal, and then end by it: a shell stops its loop only for a command that the signal ended."""

import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from fitcli.api.files import remove_drafts

_NAMES = ("SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT", "SIGBREAK")  # each system has some of them


@contextmanager
def ending_by_signal() -> Iterator[None]:
    """Inside, each signal is a KeyboardInterrupt, which erases the progress bar as it passes."""
    known = [getattr(signal, name) for name in _NAMES if hasattr(signal, name)]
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
