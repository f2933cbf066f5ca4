"""The options that say how a table is written."""

import codecs
from collections.abc import Mapping
from typing import Annotated, TypedDict

from fitcli.data.cells.date_formats import format_grammar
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
    if name and kind.lower() in ("number", "category"):
        return name, kind.lower()
    if not name or "%" not in kind:
        hint = "KIND is number, category, or a format of dates or times such as %d/%m/%Y"
        raise UsageError(f"{option} needs COLUMN=KIND, not {quote(text)}", hint)
    format_grammar(kind, option)
    return name, kind


def _spelling(text: str, option: str) -> str:
    return text.strip()


class InputOptions(TypedDict, total=False):
    delimiter: Annotated[str, Option("Input", "One character, tab or space.", "CHAR", _delimiter)]
    decimal: Annotated[str, Option("Input", "Decimal mark: a point or a comma.", "MARK", choices=(".", ","))]
    header: Annotated[bool, Option("Input", "Row 1 names the columns, or not.", has_opposite=True)]
    skip: Annotated[int, Option("Input", "Skip the first N lines.", "N", whole(0))]
    table: Annotated[int, Option("Input", "The Nth table of the file.", "N", whole(1))]
    sheet: Annotated[str | int, Option("Input", "A sheet, by name or number.", "NAME")]
    date_format: Annotated[str, Option("Input", "As in %d/%m/%Y.", "FORMAT", _date_format)]
    as_: Annotated[
        Texts | Mapping[str, str],
        Option("Input", "number, category or a date format.", "COLUMN=KIND", _column_and_kind, many="repeat"),
    ]
    encoding: Annotated[str, Option("Input", "Default: UTF-8, or as a BOM says.", "NAME", _encoding)]
    na: Annotated[Texts, Option("Input", "Means a missing value. Repeatable.", "TEXT", _spelling, many="repeat")]
    not_na: Annotated[Texts, Option("Input", "Is a real value. Repeatable.", "TEXT", _spelling, many="repeat")]
    skip_bad_rows: Annotated[bool, Option("Input", "Drop and count unreadable rows.")]


def read_options(given: Given) -> ReadOptions:
    fields = {name: given[name] for name in declared(InputOptions) if name in given}
    fields |= {name: tuple(dict.fromkeys(value)) for name, value in fields.items() if isinstance(value, list)}
    return ReadOptions(**fields)
