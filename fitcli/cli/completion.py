"""What Tab offers for the value of an option."""

import os
import re
from collections.abc import Iterable

from fitcli.data.options import ReadOptions
from fitcli.data.table import Table
from fitcli.errors import FitError
from fitcli.formula.curve_parser import NAMED_CURVES
from fitcli.options.option import Option

_PLAIN_NAME = r"[\w.-]+"  # a shell would not quote what it inserts, so other names are not offered


def column_names(paths: Iterable[str]) -> list[str]:
    """The columns of the first regular file that can be read. A pipe is left alone, as it can be read only once."""
    for path in filter(os.path.isfile, map(os.path.expanduser, paths)):
        try:
            return [column.name for column in Table.open(path, ReadOptions()).columns.all]
        except FitError:
            continue
    return []


def choices_of(key: str, option: Option) -> tuple[str, ...]:
    return tuple(NAMED_CURVES) if key == "curve" else option.choices


def completions(key: str, option: Option, files: list[str], typed: str) -> list[str]:
    """In a list such as a,b or a+b, the last item is completed."""
    names = list(choices_of(key, option))
    if option.takes_columns:
        names = [name for name in column_names(files) if re.fullmatch(_PLAIN_NAME, name)]
    before = re.sub(r"[^,+]*$", "", typed)
    return [before + name for name in names]
