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
    delimiter: Annotated[
        str,
        Option(
            "Input",
            "What separates the columns: one character, or the word tab or space. Default: it is detected.",
            "CHAR",
            _delimiter,
        ),
    ]
    decimal: Annotated[
        str,
        Option("Input", "The decimal mark, a point or a comma. Default: it is detected.", "MARK", choices=(".", ",")),
    ]
    header: Annotated[bool, Option("Input", "Say whether the first row names the columns.", has_opposite=True)]
    skip: Annotated[int, Option("Input", "Skip the first N lines.", "N", whole(0))]
    table: Annotated[int, Option("Input", "Read the Nth table of a file that holds several.", "N", whole(1))]
    summaries: Annotated[
        str,
        Option(
            "Input",
            "Keep rows such as Total and Mean as data, or skip them and also a last row that holds the sums.",
            "keep|skip",
            choices=("keep", "skip"),
        ),
    ]
    sheet: Annotated[str | int, Option("Input", "The sheet of a workbook to read, by name or number.", "NAME")]
    date_format: Annotated[str, Option("Input", "How the dates are written, as in %d/%m/%Y.", "FORMAT", _date_format)]
    as_: Annotated[
        Texts | Mapping[str, str],
        Option(
            "Input",
            "Say how to read a column: as a number, a category, or dates in a format such as %d/%m/%Y.",
            "COLUMN=KIND",
            _column_and_kind,
            many="repeat",
        ),
    ]
    encoding: Annotated[
        str,
        Option(
            "Input",
            "The encoding of the text, such as cp1252. Default: UTF-8, or what a byte-order mark says.",
            "NAME",
            _encoding,
        ),
    ]
    na: Annotated[
        Texts,
        Option(
            "Input",
            "Read this text as a missing value, as in --na=-999. Repeat it for each text.",
            "TEXT",
            _spelling,
            many="repeat",
        ),
    ]
    not_na: Annotated[
        Texts,
        Option(
            "Input",
            "Read this text as data, though it usually means a missing value: NA may be Namibia.",
            "TEXT",
            _spelling,
            many="repeat",
        ),
    ]
    skip_bad_rows: Annotated[
        bool, Option("Input", "Skip the rows that can't be read, and say how many, instead of stopping.")
    ]


def read_options(given: Given) -> ReadOptions:
    fields = {name: given[name] for name in declared(InputOptions) if name in given}
    fields |= {name: tuple(dict.fromkeys(value)) for name, value in fields.items() if isinstance(value, list)}
    return ReadOptions(**fields)
