"""The failures that a user can mend, and the wording that their messages share."""

from collections.abc import Iterable


class FitError(Exception):
    def __init__(self, message: str, hint: str = "") -> None:
        super().__init__(message)
        self.hint = hint


class DataError(FitError):
    """A file or its data can't be used."""


class UsageError(FitError):
    """The call is wrong."""


class NoAnswerError(FitError):
    """The report was printed, but it holds no answer to trust."""


def quote(text: str) -> str:
    return f'"{text}"' if len(text) <= 80 else f'"{text[:77]}..."'


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}" + "s" * (number != 1)


def listed(names: Iterable[str], most: int = 6) -> str:
    names = list(names)
    shown = ", ".join(names[:most])
    return shown if len(names) <= most else f"{shown} and {len(names) - most:,} more"
