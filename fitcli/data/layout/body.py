"""Finding the table in the first lines of a file: its delimiter, and the row where its data starts."""

import re
from collections import Counter
from typing import NamedTuple

from fitcli import limits
from fitcli.data.cells.shapes import MISSING
from fitcli.data.columns import Kind, kinds_of, majority
from fitcli.data.layout.records import GAP, SPACES, WIDE_GAPS, separator, split_record, squeeze
from fitcli.data.options import ReadOptions
from fitcli.data.sources import decode
from fitcli.errors import DataError

DELIMITERS = ("\t", ";", ",", "|", SPACES, WIDE_GAPS)  # in the order that breaks a tie
VALUES = ("number", "date")


class Row(NamedTuple):
    line: int  # counted from 0, within the lines looked at
    text: str
    cells: list[str]
    kinds: list[Kind]
    source: str  # its first line, with any spaces as they were

    @property
    def value_count(self) -> int:
        return self.kinds.count("number") + self.kinds.count("date")

    @property
    def is_words(self) -> bool:
        return "text" in self.kinds and not self.value_count

    @property
    def filled_width(self) -> int:
        """The width without trailing empty cells."""
        return max((position for position, cell in enumerate(self.cells, 1) if cell), default=0)


class Body(NamedTuple):
    """A reading of the lines as a table."""

    delimiter: str
    above: list[Row]  # all that is not blank before the data: titles, settings, the header
    rows: list[Row]
    width: int
    kinds: list[Kind]
    score: float
    is_tidy: bool = False  # it has a header, several columns, and hardly a row of another width
    last_line: int = 0  # of a row that has the table's width and some value


def is_comment(text: str, first_cell: str, first_column_is_text: bool = False) -> bool:
    """A # starts a comment, but not in #N/A, nor in a name such as #3 in a column of names."""
    text = text.lstrip()
    if not text.startswith("#") or first_cell in MISSING:
        return False
    return not first_column_is_text or text[1:2] in f" \t{GAP}#"


def find_body(lines: list[bytes], options: ReadOptions, name: str) -> Body:
    """Try each delimiter, and keep the one under which the most text reads as columns of values."""
    text = b"".join(line.rstrip(b"\r\n") + b"\n" for line in lines)
    if options.delimiter:
        return _body(_rows(text, options.delimiter, options, name), options.delimiter, options)
    marks = [mark for mark in DELIMITERS if mark.encode() in text or (mark == SPACES and b"\t" in text)]
    if "," not in marks or options.decimal == ",":  # the table may be a single column
        marks.append(";" if "," in marks else ",")
    bodies: list[Body] = []
    for mark in marks:
        bodies.append(_body(_rows(text, mark, options, name), mark, options))
        if bodies[-1].score > 1.2 * len(text):
            break  # a header over rows that are mostly values: no other delimiter comes close
    # Settings may read well under another delimiter, but the table is what comes last.
    start = max((body.rows[0].line for body in bodies if body.is_tidy and len(body.rows) > 1), default=0)
    return max(bodies, key=lambda body: (body.last_line >= start, body.is_tidy, body.score))


def _rows(data: bytes, delimiter: str, options: ReadOptions, name: str) -> list[Row]:
    between, sources = separator(delimiter), decode(data).split("\n")
    if between == GAP:
        data = b"".join(squeeze(part, delimiter) for part in (data.splitlines(True) if b'"' in data else [data]))
    lines = decode(data).split("\n")
    rows: list[Row] = []
    number = 0
    while number < len(lines):
        text = lines[number]
        if text.count('"') % 2 and not is_comment(text, "#", first_column_is_text=True):
            record = _whole_record(lines, number, between)
            if record is None and len(rows) > 3 and number > len(lines) // 2:
                break  # these lines may end inside a cell; if the file does, that is found as it is read
            text = record or text
        cells = split_record(text, between)
        if len(cells) > limits.COLUMNS:
            raise DataError(f"{name} has {len(cells):,} columns; the limit is {limits.COLUMNS:,}")
        if any(cells):
            rows.append(Row(number, text, cells, kinds_of(cells, options), sources[number]))
        number += text.count("\n") + 1
    return rows


def _whole_record(lines: list[str], number: int, between: str) -> str | None:
    """A line with those that follow it, where a quoted cell runs on and then closes properly."""
    mark = re.escape(between)
    cell = rf'(?: *+"(?:[^"]++|"")*+" *+|(?! *")[^{mark}\n]*+)'
    record = re.match(rf"{cell}(?:{mark}{cell})*+(?=\n)", "\n".join(lines[number:]) + "\n")
    return record[0] if record else None


def _body(rows: list[Row], delimiter: str, options: ReadOptions) -> Body:
    content = [row for row in rows if not is_comment(row.text, row.cells[0], first_column_is_text=True)]
    run = _last_run([row for row in content if not is_comment(row.text, row.cells[0])]) or _last_run(content)
    if not run:  # words alone: the first row heads the rest
        width = len(content[0].cells) if content else 0
        first = int(options.header is not False)
        agrees = all(len(row.cells) == width for row in content) and separator(delimiter) != GAP
        score = 1e-6 * (width if agrees else 0.5)
        return Body(delimiter, content[:first], content[first:], width, ["text"] * width, score)
    width = Counter(len(row.cells) for row in run).most_common(1)[0][0]
    regular = [row for row in run if len(row.cells) == width]
    kinds = [majority(column) for column in zip(*(row.kinds for row in regular), strict=True)]
    valued = [position for position, kind in enumerate(kinds) if kind in VALUES]
    content = [row for row in content if not is_comment(row.text, row.cells[0], kinds[0] == "text")]
    data = content[_first_data_row(content, kinds, regular) :]
    above = [row for row in rows if not data or row.line < data[0].line]
    covered = sum(
        len(row.cells[position]) + 1
        for row in data
        if len(row.cells) == width
        for position in valued
        if row.kinds[position] in VALUES
    )
    headed = any(row.is_words and len(row.cells) == width for row in above[-1:])
    weight = (1 + headed) * (0.9 if separator(delimiter) == GAP else 1) * (0.8 if width == 1 else 1)
    is_tidy = headed and width > 1 and bool(valued) and sum(len(row.cells) != width for row in data) <= len(data) / 4
    return Body(delimiter, above, data, width, kinds, covered * weight, is_tidy, regular[-1].line)


def _last_run(rows: list[Row]) -> list[Row]:
    """The rows with values under the last header. Settings come before a table, so the end is the best guide."""
    run: list[Row] = []
    for row in reversed(rows):
        is_words = row.kinds.count("text") > row.filled_width / 2
        if row.value_count:
            run.append(row)
        elif run and is_words and len(row.cells) >= run[-1].filled_width - 1 and len(row.cells) + len(run) > 2:
            break
    return run[::-1]


def _first_data_row(rows: list[Row], column_kinds: list[Kind], run: list[Row]) -> int:
    """The run's own start, unless rows above its header look just like it: then that header is a damaged row."""
    width, valued = len(column_kinds), [at for at, kind in enumerate(column_kinds) if kind in VALUES]

    def fitting_values(row: Row) -> int:
        is_shaped = len(row.cells) == width and all(row.kinds[at] in (column_kinds[at], "empty") for at in valued)
        return sum(row.kinds[at] != "empty" for at in valued) if is_shaped else 0

    def may_be_data(row: Row) -> bool:
        """Damaged rows belong to the table, to be refused by name rather than skipped as a title."""
        kinds = [row.kinds[position] for position in valued if position < len(row.kinds)]
        if "text" in kinds:
            return len(row.cells) >= width and any(kind in VALUES for kind in kinds)
        return "text" not in row.kinds or len(row.cells) == width

    least = min(filter(None, map(fitting_values, run)), default=1)
    first = next((index for index, row in enumerate(rows) if fitting_values(row) >= least), None)
    if first is None:
        first = next((index for index, row in enumerate(rows) if row.line >= run[0].line), len(rows))
    start = first
    while start and valued and may_be_data(rows[start - 1]):
        start -= 1
    # Whatever stands between a header and its data is data too, but a row of words there is a title.
    for index in range(start - 1, max(start - 4, -1), -1):
        row = rows[index]
        if row.is_words and len(row.cells) == width:
            return next((at for at in range(index + 1, start) if rows[at].value_count), start)
    while start < first and rows[start].is_words and rows[start].filled_width == 1:
        start += 1
    return start
