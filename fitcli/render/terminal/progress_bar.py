"""A progress bar on standard error, which appears only once work has gone on for a while."""

import time
from typing import TYPE_CHECKING

from fitcli.render.text import inert

if TYPE_CHECKING:
    from rich.progress import Progress, TaskID

_PATIENCE = 0.5  # seconds


class ProgressBar:
    def __init__(self) -> None:
        self._started = time.monotonic()
        self._bar: tuple[Progress, TaskID] | None = None
        self._activity = ""
        self._is_closed = False

    def __call__(self, activity: str, done: float, total: float | None) -> None:
        if self._is_closed or time.monotonic() - self._started < _PATIENCE:
            return
        if self._bar is None:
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
            self._bar = bar, bar.add_task("", total=None, amount="")
            bar.start()
        bar, task = self._bar
        if activity != self._activity:
            bar.remove_task(task)
            task = bar.add_task(inert(activity, ascii_only=True), total=total, amount="")
            self._bar, self._activity = (bar, task), activity
        count = f"{done / 1e6:,.0f} MB" if activity.startswith("reading") else f"{done:,.0f}" * bool(done)
        bar.update(task, completed=done, amount=f"{min(done / total, 1):.0%}" if total else count)

    def close(self) -> None:
        self._is_closed = True
        if self._bar:
            self._bar[0].stop()
            self._bar = None
