"""What a user may say about how a table is written."""

from typing import NamedTuple


class ReadOptions(NamedTuple):
    delimiter: str | None = None
    decimal: str | None = None
    header: bool | None = None
    skip: int | None = None
    date_format: str | None = None
    sheet: str | None = None
    encoding: str | None = None
    na: tuple[str, ...] = ()
    not_na: tuple[str, ...] = ()
    as_: tuple[tuple[str, str], ...] = ()  # each a column, and "number", "category" or a date format
    table: int | None = None
    summaries: str | None = None  # "keep" or "skip"
    skip_bad_rows: bool = False
    live: bool = False  # rows are answered as they arrive, so none may wait for later ones
    block_bytes: int | None = None  # chosen from the table's width unless a test sets it
