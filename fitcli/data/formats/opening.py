"""Which reader a file needs, going by its first bytes."""

import os
import re
from collections.abc import Sequence
from typing import Literal

from fitcli.data.formats.delimited import DelimitedReader
from fitcli.data.formats.reader import Reader
from fitcli.data.options import ReadOptions
from fitcli.data.sources import Stream, as_utf8, open_stream
from fitcli.errors import DataError, UsageError

LAYOUT_OPTIONS = ("delimiter", "header", "skip", "sheet", "table")
_JSON_HEAD_BYTES = 1 << 16
_JSON_START = rb'(?m)^[ \t]*(?:\[\s*)?\{\s*(?:"(?:[^"\\\n]|\\.)*"\s*:|\}\s*[{,])'
_LISTS_OF_NUMBERS = rb"\[(?![^,]*\])[][\s,\d.eE+nul-]*"
_MOST_LINES_BEFORE_JSON = 20  # such as a program's banner, which is then refused by its line
_WORKBOOK_STARTS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


def refuse(options: ReadOptions, fields: Sequence[str], name: str, kind: str) -> None:
    """Any of these options that was given, since it has no meaning for a source of this kind."""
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
        from fitcli.data.formats.parquet import ParquetReader, refuse_versioned_table

        refuse(refusable, (*LAYOUT_OPTIONS, "encoding"), stream.name, "Parquet")
        if not is_alone and path != "-":  # as from *.parquet
            refuse_versioned_table(path)
        return ParquetReader(stream, options)
    if start.startswith(_WORKBOOK_STARTS):
        from fitcli.data.formats.workbook import WorkbookReader

        refuse(refusable, ("delimiter", "encoding"), stream.name, "a workbook")
        return WorkbookReader(stream, options)
    refuse(refusable, ("sheet",), stream.name, "not a workbook")
    stream = as_utf8(stream, options.encoding)
    if options.delimiter is None and (form := _json_form(stream, options.live)):
        from fitcli.data.formats.json_table import JsonReader

        refuse(refusable, ("header", "table"), stream.name, "JSON")
        return JsonReader(stream, options, is_a_line_each=form == "lines")
    return DelimitedReader(stream, options)


def _json_form(stream: Stream, is_live: bool) -> Literal["lines", "objects"] | None:
    """Whether it has an object on each line, or objects laid out in some other way, or is not JSON."""
    head = stream.peek_line(_JSON_HEAD_BYTES)
    if not is_live or head.strip() in (b"{", b"["):
        head = stream.peek(_JSON_HEAD_BYTES)
    if head.strip() == b"[]":
        return "objects"
    if head.startswith(b"[") and re.fullmatch(_LISTS_OF_NUMBERS, head):
        raise DataError(
            f"{stream.name} holds JSON lists of numbers, not an object for each row",
            "turn each list into a row with jq -r '@csv', or jq -r '.[] | @csv' if they are in an array",
        )
    start = re.search(_JSON_START, head) if b"{" in head else None
    if start is None or head.count(b"\n", 0, start.start()) > _MOST_LINES_BEFORE_JSON:
        return None
    lines = [line.strip() for line in head[start.start() :].strip().split(b"\n")]
    last_whole = lines[-1] if len(head) < _JSON_HEAD_BYTES or len(lines) == 1 else lines[-2]
    if not re.search(rb'[][{}`]|"\s*:', last_whole) and re.search(rb"[^,;\s][,;\t| ]+[-\d]", last_whole):
        return None  # settings in JSON, above a table in text
    is_one_object = lines[0].startswith(b"{") and lines[0].endswith(b"}") and not re.match(rb"[^[]*\}\s*\{", lines[0])
    return "lines" if is_one_object and not any(line.startswith((b",", b"}")) for line in lines[1:2]) else "objects"
