"""How long work tells whoever is watching how far it is."""

from collections.abc import Callable

# Called with the activity, the amount done, and the total where that is known.
Progress = Callable[[str, float, float | None], None]


def unwatched(activity: str, done: float, total: float | None) -> None:
    """The progress of work that nobody watches goes nowhere."""
