"""The options that say how a table is written."""

import codecs
from collections.abc import Mapping
from typing import Annotated, TypedDict

from fitcli.data.cells.dates import format_grammar
from fitcli.data.options import ReadOptions
from fitcli.errors import UsageError, quote
from fitcli.options.option import Given, Option, declared
from fitcli.options.shared import Texts
from fitcli.options.values import whole

_DELIMITER_NAMES = {"tab": "\t", "\\t": "\t", "space": " ", "spaces": " ", "comma": ",", "semicolon": ";", "bar": "|"}


def _delimiter(text: str, option: str) -> str:
    delimiter = _DELIMITER_NAMES.get(text.lower(), text)
    if len(delimiter) != 1 or not delimiter.isascii() or delimiter in '"\r\n\0':
        raise UsageError(f"{option} needs one ASCII character, tab or space, not {quote(delimiter)}")
    return delimiter


def _encoding(text: str, option: str) -> str:
    try:
        codecs.lookup(text)
        "".encode(text)  # some codecs, such as rot13, are not for text
    except (LookupError, ValueError) as error:
        raise UsageError(f"there is no {option} {quote(text)}", "try cp1252, latin-1 or utf-16") from error
    return text


def _date_format(text: str, option: str) -> str:
    format_grammar(text)
    return text


def _column_and_kind(text: str, option: str) -> tuple[str, str]:
    name, _, kind = (part.strip() for part in text.rpartition("="))
    if name and kind.lower() in ("number", "category", "elapsed"):
        return name, kind.lower()
    if not name or "%" not in kind:
        hint = "KIND is number, category, a format such as %d/%m/%Y, or elapsed for the times of a log"
        raise UsageError(f"{option} needs COLUMN=KIND, not {quote(text)}", hint)
    format_grammar(kind, option)
    return name, kind


def _spelling(text: str, option: str) -> str:
    return text.strip()


class InputOptions(TypedDict, total=False):
    delimiter: Annotated[str, Option("Input", "CHAR", _delimiter)]
    """What separates the columns: one character, or the word tab or space. Default: it is detected."""
    decimal: Annotated[str, Option("Input", "MARK", choices=(".", ","))]
    """The decimal mark, a point or a comma. Default: it is detected."""
    header: Annotated[bool, Option("Input", has_opposite=True)]
    """Say whether the first row names the columns."""
    skip: Annotated[int, Option("Input", "N", whole(0))]
    """Skip the first N lines."""
    table: Annotated[int, Option("Input", "N", whole(1))]
    """Read the Nth table of a file that holds several."""
    summaries: Annotated[str, Option("Input", "keep|skip", choices=("keep", "skip"))]
    """Keep rows such as Total and Mean as data, or skip them and also a last row that holds the sums."""
    sheet: Annotated[str | int, Option("Input", "NAME")]
    """The sheet of a workbook to read, by name or number."""
    date_format: Annotated[str, Option("Input", "FORMAT", _date_format)]
    """How the dates are written, as in %d/%m/%Y."""
    as_: Annotated[Texts | Mapping[str, str], Option("Input", "COLUMN=KIND", _column_and_kind, many="repeat")]
    """Say how to read a column: as a number, a category, or dates in a format such as %d/%m/%Y."""
    encoding: Annotated[str, Option("Input", "NAME", _encoding)]
    """The encoding of the text, such as cp1252. Default: UTF-8, or what a byte-order mark says."""
    na: Annotated[Texts, Option("Input", "TEXT", _spelling, many="repeat")]
    """Read this text as a missing value, as in --na=-999. Repeat it for each text."""
    not_na: Annotated[Texts, Option("Input", "TEXT", _spelling, many="repeat")]
    """Read this text as data, though it usually means a missing value: NA may be Namibia."""
    skip_bad_rows: Annotated[bool, Option("Input")]
    """Skip the rows that can't be read, and say how many, instead of stopping."""


def read_options(given: Given) -> ReadOptions:
    fields = {name: given[name] for name in declared(InputOptions) if name in given}
    fields |= {name: tuple(dict.fromkeys(value)) for name, value in fields.items() if isinstance(value, list)}
    return ReadOptions(**fields)
