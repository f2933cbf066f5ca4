"""Where a command's words go: the report to standard output, and all else to standard error."""

import os
import re
import sys
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any

from fitcli.errors import DataError, NoAnswerError
from fitcli.options.option import Given, refuse
from fitcli.progress import Progress, unwatched
from fitcli.render.terminal.progress_bar import ProgressBar
from fitcli.render.text import can_show_symbols, inert

if TYPE_CHECKING:
    from fitcli.api.reports import Report
    from fitcli.fitting.solution import Failure
    from fitcli.render.terminal.screen import Screen

Bytes = Callable[[], Iterable[Any]]
_CONTROLS = rb"[\x00-\x08\x0b-\x1f\x7f]|\xc2[\x80-\x9f]"


def say(label: str, text: str, ascii_only: bool = False) -> None:
    line = f"{label}: {inert(text, ascii_only or not can_show_symbols(sys.stderr.encoding))}"
    if sys.stderr.isatty():
        import textwrap

        width = max(os.get_terminal_size(sys.stderr.fileno()).columns, 40)
        line = textwrap.fill(line, width, subsequent_indent="  ", break_on_hyphens=False, break_long_words=False)
    print(line, file=sys.stderr, flush=True)


class Output:
    """A context, so that the progress bar is gone before anything else is written."""

    def __init__(self, given: Given, default: str = "table") -> None:
        self.format: str = given.get("format", default)
        self.is_for_people = self.format == "table"
        if not self.is_for_people:
            refuse(given, ["digits"], f"to --format {self.format}, which has full precision")
        refuse(given, ["ascii" if self.format == "csv" else "verbatim"], f"to --format {self.format}")
        self.verbatim, self._ascii = "verbatim" in given, "ascii" in given
        self.has_plots = self.is_for_people and "no_plot" not in given
        self._digits = given.get("digits", 6)
        self._bar = ProgressBar()
        self.progress: Progress = self._bar if sys.stderr.isatty() else unwatched

    def __enter__(self) -> "Output":
        return self

    def __exit__(self, *error: object) -> None:
        self._bar.close()

    def write(self, pieces: Iterable[Any]) -> None:
        is_terminal = sys.stdout.isatty()
        for piece in pieces:
            if is_terminal:
                self._bar.close()
            if is_terminal and self.format != "table":  # the cells of a file must not command the terminal
                piece = re.sub(_CONTROLS, lambda found: b"\\x%02x" % found[0][-1], piece)
            self._send(piece)

    def _send(self, piece: Any) -> None:
        try:
            left = memoryview(piece)
            while len(left):  # an unbuffered stream may take only a part
                left = left[sys.stdout.buffer.write(left) :]
            sys.stdout.buffer.flush()
        except BrokenPipeError:
            raise
        except OSError as error:
            raise DataError(f"can't write the output: {error.strerror}") from error

    def report(self, report: "Report") -> None:
        self.render(lambda screen: report.show(screen, self.has_plots), report.json, lambda: report.csv(self.verbatim))
        self.conclude(report.notices, report.failure)

    def render(self, table: "Callable[[Screen], None]", json: Bytes, csv: Bytes) -> None:
        if self.format != "table":
            self.write(json() if self.format == "json" else csv())
            return
        from fitcli.render.terminal.screen import Screen

        screen = Screen(self._digits, self._ascii or not can_show_symbols(sys.stdout.encoding))
        table(screen)
        self.write([screen.text().encode(sys.stdout.encoding, "backslashreplace")])

    def conclude(self, notices: Iterable[str], failure: "Failure | None" = None) -> None:
        self._bar.close()
        for notice in notices:
            say("note", notice, self._ascii)
        if failure:
            raise NoAnswerError(*failure)


def end_when_reader_leaves() -> None:
    """Without this, a stream that waits for input would notice the closed pipe only at its next write."""
    import select
    import threading

    def watch() -> None:
        watcher = select.poll()
        watcher.register(1, 0)
        if watcher.poll()[0][1] & (select.POLLERR | select.POLLHUP):
            os._exit(0)

    if hasattr(select, "poll") and sys.stdout is sys.__stdout__:
        threading.Thread(target=watch, daemon=True).start()
