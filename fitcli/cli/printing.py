"""Where a command's words go: the report to standard output, and all else to standard error."""

import os
import re
import sys
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from fitcli.errors import NoAnswerError
from fitcli.options.option import Given, refuse
from fitcli.progress import Progress, unwatched
from fitcli.render.terminal.progress_bar import ProgressBar
from fitcli.render.text import USUAL_DIGITS, can_show_symbols, inert

if TYPE_CHECKING:
    from fitcli.api.report import Report
    from fitcli.render.terminal.screen import Screen

_LEAST_WIDTH = 40
_CONTROLS = rb"[\x00-\x08\x0b-\x1f\x7f]|\xc2[\x80-\x9f]"


def say(label: str, text: str, ascii_only: bool = False) -> None:
    print(_remark(label, text, ascii_only), file=sys.stderr, flush=True)


def _remark(label: str, text: str, ascii_only: bool) -> str:
    line = f"{label}: {inert(text, ascii_only or not can_show_symbols(sys.stderr.encoding))}"
    if not sys.stderr.isatty():
        return line
    import textwrap

    width = max(os.get_terminal_size(sys.stderr.fileno()).columns, _LEAST_WIDTH)
    return textwrap.fill(line, width, subsequent_indent="  ", break_on_hyphens=False, break_long_words=False)


class Output:
    """A context, so that the progress bar is gone before anything else is written."""

    def __init__(self, given: Given, default: str = "table") -> None:
        self.format: str = given.get("format", default)
        self.is_for_people = self.format in ("table", "markdown")
        if not self.is_for_people and "figure" not in given:
            refuse(given, ["digits"], f"to --format {self.format}, which has full precision")
        refuse(given, ["ascii" if self.format == "csv" else "verbatim"], f"to --format {self.format}")
        self._verbatim, self._ascii = "verbatim" in given, "ascii" in given
        self.has_plots = self.format == "table" and "no_plot" not in given
        self._digits = given.get("digits", USUAL_DIGITS)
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
            if is_terminal and not self.is_for_people:  # the cells of a file must not command the terminal
                piece = re.sub(_CONTROLS, lambda found: b"\\x%02x" % found[0][-1], piece)
            sys.stdout.buffer.write(piece)
            sys.stdout.buffer.flush()

    def report(self, report: "Report") -> None:
        if self.is_for_people:
            self.write([self._page(report).text().encode(sys.stdout.encoding, "backslashreplace")])
        else:
            self.write(report.json() if self.format == "json" else report.csv(self._verbatim))
        self._bar.close()
        for notice in report.notices:
            say("note", notice, self._ascii)
        if report.failure:
            raise NoAnswerError(*report.failure)

    def _page(self, report: "Report") -> "Screen":
        """The report as Markdown, or laid out with its plots for the window."""
        ascii_only = self._ascii or not can_show_symbols(sys.stdout.encoding)
        if self.format == "markdown":
            from fitcli.render.markup import Markdown

            page = Markdown(self._digits, ascii_only)
            report.show(page, with_plots=False)
            if report.figure_path:
                page.image(report.figure_path)
            return page
        from fitcli.render.terminal.screen import Screen
        from fitcli.render.terminal.window import lay_out

        screen = Screen(self._digits, ascii_only)
        report.show(screen, report.shows_plots)
        lay_out(screen, report.charts() if report.shows_plots else [], self._remark_lines(report))
        return screen

    def _remark_lines(self, report: "Report") -> int:
        """How much of the window standard error will take."""
        if not sys.stderr.isatty():
            return 0
        return sum(len(_remark(label, text, self._ascii).splitlines()) for label, text in report.remarks)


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
