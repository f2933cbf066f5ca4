"""How long work tells whoever is watching how far it is."""

from collections.abc import Callable

# Called with the activity, the amount done, and the total where that is known.
Progress = Callable[[str, float, float | None], None]


def unwatched(activity: str, done: float, total: float | None) -> None:
    """The progress of work that nobody watches goes nowhere."""


def part_of(progress: Progress, number: int, count: int) -> Progress:
    """For one of so many equal parts of some work, numbered from 0."""
    return lambda activity, done, total: progress(activity, number + (done / total if total else 0), count)
