"""The text of an option as a checked value."""

import math
import re
from collections.abc import Callable, Iterable
from typing import TypeVar

from fitcli import limits
from fitcli.errors import UsageError, quote

Value = TypeVar("Value")
Parse = Callable[[str, str], Value]  # from an option's text and its name

_LARGEST_WHOLE = 10**15
_TWO_DOTS = r"(?<!\.)\.\.(?!\.)"  # not three, as 0...5 could end at 5 or at .5


def any_text(text: str, option: str) -> str:
    return text


def some_text(text: str, option: str) -> str:
    if not text.strip():
        raise UsageError(f"{option} needs a value")
    return text


def real(wanted: str, holds: Callable[[float], bool] = math.isfinite) -> Parse[float]:
    def parse(text: str, option: str) -> float:
        try:
            value = float(text.replace("−", "-"))
        except ValueError:
            value = math.nan
        if not (math.isfinite(value) and holds(value)):
            raise UsageError(f"{option} needs {wanted}, not {quote(text.strip())}")
        return value

    return parse


finite_number = real("a finite number")
positive_number = real("a number above 0", lambda value: value > 0)
share = real("a number between 0 and 1, such as 0.95", lambda value: 0 < value < 1)


def whole(least: int, most: int = _LARGEST_WHOLE) -> Parse[int]:
    """1e4 is a whole number too."""
    wanted = f"a whole number from {least:,}" + (f" to {most:,}" if most < _LARGEST_WHOLE else " up")
    parse = real(wanted, lambda value: value.is_integer() and least <= value <= most)
    return lambda text, option: int(parse(text, option))


def either(names: Iterable[str]) -> str:
    *others, last = names
    return f"{', '.join(others)} or {last}" if others else last


def choice(names: Iterable[str], text: str, option: str) -> str:
    if (chosen := text.strip().lower()) not in names:
        raise UsageError(f"{option} takes {either(names)}, not {quote(text)}")
    return chosen


def with_colon(text: str, option: str = "") -> str:
    """A range of numbers may be written LOW:HIGH or LOW..HIGH. This gives the first spelling."""
    return re.sub(_TWO_DOTS, ":", text)


def range_ends(text: str, *, may_hold_colons: bool = False) -> list[str]:
    """The two ends of a range, or the text alone if it is one value. A time such as 12:30 `may_hold_colons`."""
    ends = re.split(_TWO_DOTS, text)
    return ends if len(ends) > 1 or may_hold_colons else text.split(":")


def interval(text: str, option: str) -> tuple[float, float]:
    ends = [real("two numbers, as in 0:2")(end, option) for end in range_ends(text)]
    if len(ends) != 2 or not ends[0] < ends[1]:
        raise UsageError(f"{option} needs LOW:HIGH with LOW below HIGH, not {quote(text)}")
    return ends[0], ends[1]


def list_items(text: str, option: str) -> list[str]:
    """A list joined by commas, in which 1:4 or 1..4 stands for 1,2,3,4."""
    items: list[str] = []
    for piece in text.split(","):
        run = re.fullmatch(r"\s*([0-9]{1,3}):([0-9]{1,3})\s*", with_colon(piece))
        numbers = range(int(run[1]), int(run[2]) + 1) if run else ()
        items += map(str, numbers) if numbers else [piece]
    if len(items) > limits.CANDIDATES:
        raise UsageError(f"{option} has more values than the limit of {limits.CANDIDATES:,}")
    return items
