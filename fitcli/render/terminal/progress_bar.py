"""A progress bar on standard error, which appears only once work has gone on for a while."""

import time
from typing import TYPE_CHECKING

from fitcli.render.text import inert

if TYPE_CHECKING:
    from rich.progress import Progress

_PATIENCE = 0.5  # seconds


class ProgressBar:
    def __init__(self) -> None:
        self._started = time.monotonic()
        self._bar: Progress | None = None
        self._activity: str | None = None
        self._is_closed = False

    def __call__(self, activity: str, done: float, total: float | None) -> None:
        if self._is_closed or time.monotonic() - self._started < _PATIENCE:
            return
        self._bar = bar = self._bar or _started_bar()
        if activity != self._activity:
            for task in bar.task_ids:
                bar.remove_task(task)
            bar.add_task(inert(activity, ascii_only=True), total=total, amount="")
            self._activity = activity
        bar.update(bar.task_ids[0], completed=done, amount=_amount(activity, done, total))

    def close(self) -> None:
        self._is_closed = True
        if self._bar:
            self._bar.stop()
            self._bar = None


def _started_bar() -> "Progress":
    from rich import progress
    from rich.console import Console

    bar = progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TextColumn("{task.fields[amount]}"),
        progress.TimeElapsedColumn(),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
        redirect_stderr=False,
    )
    bar.start()
    return bar


def _amount(activity: str, done: float, total: float | None) -> str:
    if total:
        return f"{min(done / total, 1):.0%}"
    if activity.startswith("reading"):
        return f"{done / 1e6:,.0f} MB"
    return f"{done:,.0f}" if done else ""
