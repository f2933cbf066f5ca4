"""Which reader a file needs, going by its first bytes."""

import os
from collections.abc import Sequence

from fitcli.data.formats.reader import Reader
from fitcli.data.formats.text import DelimitedReader
from fitcli.data.options import ReadOptions
from fitcli.data.sources import as_utf8, open_stream
from fitcli.errors import UsageError

LAYOUT_OPTIONS = ("delimiter", "header", "skip", "sheet", "table")
_WORKBOOK_STARTS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


def refuse(options: ReadOptions, fields: Sequence[str], name: str, kind: str) -> None:
    for field in fields:
        if getattr(options, field) is not None and not (field == "table" and options.table == 1):
            raise UsageError(f"--{field} can't apply to {name}, which is {kind}")


def open_file(path: str, options: ReadOptions, is_alone: bool) -> Reader:
    """Among several files an option may be meant for another, so only a lone file refuses one."""
    refusable = options if is_alone else ReadOptions()
    if os.path.isdir(path):
        from fitcli.data.formats.parquet import FolderReader

        folder = FolderReader(path, options)
        refuse(refusable, (*LAYOUT_OPTIONS, "encoding"), path, "Parquet")
        return folder
    stream = open_stream(path)
    start = stream.peek_line(5)
    if start.startswith(b"PAR1") and not start[4:].isalnum() and start[4:] not in b",;\t |":
        from fitcli.data.formats.parquet import ParquetReader

        refuse(refusable, (*LAYOUT_OPTIONS, "encoding"), stream.name, "Parquet")
        return ParquetReader(stream, options)
    if start.startswith(_WORKBOOK_STARTS):
        from fitcli.data.formats.workbook import sheet_as_text

        refuse(refusable, ("delimiter", "encoding"), stream.name, "a workbook")
        text, remarks = sheet_as_text(stream, options.sheet, options.decimal or ".")
        reader = DelimitedReader(text, options._replace(delimiter=","))
        reader.row_word = "row"
        reader.remarks[:0] = remarks
        return reader
    refuse(refusable, ("sheet",), stream.name, "not a workbook")
    return DelimitedReader(as_utf8(stream, options.encoding), options)
