"""The text of options as checked values."""

import re
from collections.abc import Callable
from typing import Any, TypeVar

from fitcli import limits
from fitcli.errors import UsageError, quote

Value = TypeVar("Value")
Parse = Callable[[str, str], Value]  # from an option's text and its name


def real(wanted: str, holds: Callable[[float], bool]) -> Parse[float]:
    def parse(text: str, option: str) -> float:
        try:
            value = float(text)
        except ValueError:
            value = float("nan")
        if value - value != 0 or not holds(value):
            raise UsageError(f"{option} needs {wanted}, not {quote(text)}")
        return value

    return parse


def whole(least: int, most: int = 10**15) -> Parse[int]:
    """1e4 is a whole number too."""
    wanted = f"a whole number from {least:,}" + (f" to {most:,}" if most < 10**15 else " up")
    parse = real(wanted, lambda value: value.is_integer() and least <= value <= most)
    return lambda text, option: int(parse(text, option))


def choice(*names: str) -> Parse[str]:
    def parse(text: str, option: str) -> str:
        if text.strip().lower() not in names:
            raise UsageError(f"{option} takes {', '.join(names[:-1])} or {names[-1]}, not {quote(text)}")
        return text.strip().lower()

    return parse


def each(text: str | None, option: str, parse: Parse[Value]) -> list[Value]:
    """A list joined by commas, in which 1:4 stands for 1,2,3,4."""
    pieces: list[str] = []
    for piece in [] if text is None else text.split(","):
        run = re.fullmatch(r"\s*([0-9]{1,3}):([0-9]{1,3})\s*", piece)
        pieces += list(map(str, range(int(run[1]), int(run[2]) + 1))) or [piece] if run else [piece]
    if len(pieces) > limits.CANDIDATES:
        raise UsageError(f"{option} has more values than the limit of {limits.CANDIDATES:,}")
    return list(dict.fromkeys(parse(piece, option) for piece in pieces))


def one(text: str | None, option: str, parse: Parse[Value]) -> Value | None:
    return None if text is None else parse(text, option)


def level(text: str | None) -> float:
    return one(text, "--level", real("a number between 0 and 1, such as 0.95", lambda value: 0 < value < 1)) or 0.95


def given(**options: Any) -> list[str]:
    """The names of those options that were given."""
    return [f"--{name.replace('_', '-')}" for name, value in options.items() if value not in (None, False, [])]


def refuse(reason: str, hint: str = "", **options: Any) -> None:
    """An option that can't apply is an error."""
    for name in given(**options):
        raise UsageError(f"{name} can't apply {reason}", hint)
