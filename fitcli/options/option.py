"""What an option is, and how the values given for some options are checked.

A group of options is a TypedDict. Its keys are the Python keywords and, with dashes, the long options.
The docstring under a key is its help, of which -h shows the first sentence. Editors show it for the keyword too.
"""

import os
from collections.abc import Iterable, Mapping
from functools import cache
from numbers import Real
from typing import Any, Literal, NamedTuple

from fitcli.errors import UsageError, quote
from fitcli.options.values import Parse, any_text, choice, list_items

Given = Mapping[str, Any]  # checked values, of only those options that were given


class Option(NamedTuple):
    panel: str  # its section of --help
    metavar: str | None = None  # None for a switch
    parse: Parse[Any] = any_text
    choices: tuple[str, ...] = ()
    # "list" takes several values joined by commas, and "repeat" one each time that it is given. Both yield a list.
    many: Literal["list", "repeat"] | None = None
    joiner: str = ""  # what stands between the numbers of one value, which Python gives as a sequence or a mapping
    short: str = ""
    has_opposite: bool = False  # a switch that --no-NAME turns off
    is_data: bool = False  # files, or from Python any table

    @property
    def takes_columns(self) -> bool:
        return (self.metavar or "").startswith(("TERM", "COLUMN"))

    def spellings(self, keyword: str) -> list[str]:
        """The option's names on the command line, such as -y and --target."""
        opposite = flag(f"no_{keyword}") if self.has_opposite else ""
        return [spelling for spelling in (self.short, flag(keyword), opposite) if spelling]


def flag(keyword: str) -> str:
    """A keyword that Python reserves ends in _, as as_ does."""
    return "--" + keyword.removesuffix("_").replace("_", "-")


@cache
def declared(*groups: type) -> dict[str, Option]:
    return {name: kind.__metadata__[0] for group in groups for name, kind in group.__annotations__.items()}


def checked(options: Mapping[str, Option], values: Mapping[str, Any]) -> Given:
    """Checks texts as the command line has them, or Python's own values. None counts as not given."""
    given = {}
    for name, value in values.items():
        if name not in options:
            raise UsageError(f"there is no option {name}", _keyword_hint(name, options))
        if value is not None and (found := _value(options[name], flag(name), value)) is not None:
            given[name] = found
    return given


def _keyword_hint(name: str, options: Mapping[str, Option]) -> str:
    from difflib import get_close_matches

    from fitcli.options.guesses import MEANINGS

    meant, _, value = MEANINGS.get(name.lower().replace("_", "-"), "").partition(" ")
    keywords = [keyword for keyword in options if flag(keyword) == meant] or get_close_matches(name, options, 1)
    return f"did you mean {keywords[0]}{f'={value!r}' if value else ''}?" if keywords else ""


def _value(option: Option, name: str, value: Any) -> Any:
    if option.is_data:
        return value
    if option.metavar is None:
        if value not in (True, False):
            raise UsageError(f"{name} is a switch, which takes True or False, not {value!r}")
        return bool(value) if value or option.has_opposite else None
    texts = _texts(value, option.joiner)
    if option.many == "list":
        texts = list_items(",".join(texts), name) if texts else []
    items = [choice(option.choices, text, name) if option.choices else option.parse(text, name) for text in texts]
    if option.many == "repeat":
        return items or None
    items = list(dict.fromkeys(items))
    if option.many == "list":
        return items or None
    if len(items) > 1:
        first, second, *_ = dict.fromkeys(texts)
        raise UsageError(f"{name} was given twice: {quote(first)} and {quote(second)}")
    return items[0] if items else None


def _texts(value: Any, joiner: str) -> list[str]:
    """What the command line would have, for each time that the option is given. A float's text is exact."""
    if isinstance(value, str | os.PathLike):
        return [os.fspath(value)]
    if isinstance(value, Mapping):
        pairs = [f"{name}={text}" for name, item in value.items() for text in _texts(item, ":")]
        return [joiner.join(pairs)] if joiner else pairs
    if not isinstance(value, Iterable):
        return ["" if value is None else str(value)]
    items = list(value)
    if joiner and items and all(item is None or isinstance(item, Real) for item in items):
        return [joiner.join(text for item in items for text in _texts(item, ""))]
    return [text for item in items for text in _texts(item, joiner)]


def refuse(given: Given, names: Iterable[str], reason: str, hint: str = "") -> None:
    """An option that can't apply is an error."""
    for name in names:
        if name in given:
            raise UsageError(f"{flag(name)} can't apply {reason}", hint)
