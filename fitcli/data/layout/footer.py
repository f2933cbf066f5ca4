"""The lines under a table that are not data: totals and notes."""

import math
import re
from collections import deque
from collections.abc import Iterator

from fitcli.data.cells.numbers import read_number
from fitcli.data.cells.readings import first_mark
from fitcli.data.columns import kinds_of
from fitcli.data.layout.body import VALUES, is_comment
from fitcli.data.layout.header import Header
from fitcli.data.layout.records import GAP, Chunk, Records, separator, split_record
from fitcli.data.options import ReadOptions
from fitcli.data.sources import decode
from fitcli.errors import quote

_TAIL_BYTES = 8192
_MOST_NOTES = 20
_TOTAL = r"(?i:(?:grand |sub-?)?totals?(?: \(.*\))?|sum|summe|gesamt|totale|totaal)\s*:?"
_PERHAPS_TOTAL = _TOTAL + r"|(?i:.*\btotals?\b.*|all|overall|mean|average|):?"
_NOTE = r"(?i)(?:sources?|notes?):|copyright\b|[*©\x1a]|```|\(\d+ rows?\)|\+-[-+]+$"


def without_footer(chunks: Iterator[Chunk], delimiter: str, header: Header, remarks: list[str]) -> Iterator[Chunk]:
    held: deque[Chunk] = deque()
    later_bytes = 0
    for chunk in chunks:
        later_bytes += len(chunk.data) if held else 0
        held.append(chunk)
        while later_bytes > _TAIL_BYTES:
            yield held.popleft()
            later_bytes -= len(held[0].data)
    end = _footer_line(_backwards(held, delimiter), header, remarks)
    for chunk in held:
        if end is None or chunk.line + chunk.line_count <= end:
            yield chunk
        elif chunk.line < end:
            records = Records.of(chunk, delimiter)
            size = records.starts[records.lines.searchsorted(end)]
            yield chunk._replace(data=chunk.data[:size], line_count=end - chunk.line)


def _backwards(chunks: deque[Chunk], delimiter: str) -> Iterator[tuple[int, str, list[str]]]:
    for chunk in reversed(chunks):
        records = Records.of(chunk, delimiter)
        for start, end, line in zip(records.starts[::-1], records.ends[::-1], records.lines[::-1], strict=True):
            text = decode(chunk.data[start:end]).strip("\r\n")
            yield (
                int(line),
                text,
                (text.split() if separator(delimiter) == GAP else split_record(text, delimiter)) or [""],
            )


def _footer_line(records: Iterator[tuple[int, str, list[str]]], header: Header, remarks: list[str]) -> int | None:
    """Where the footer starts. Mere words could be a row cut short, so a gap or a total must set them apart."""
    width, has_values = len(header.columns), any(column.kind in VALUES for column in header.columns)
    end, totals, has_notes = None, [], False
    unsure: list[bool] = []  # for each row of words so far, whether a gap above it is enough
    for line, text, cells in records:
        filled = [cell for cell in cells if cell]
        kinds = kinds_of(filled, ReadOptions())
        if len(filled) == width and "text" not in kinds:
            break
        is_words = has_values and not any(kind in VALUES for kind in kinds)
        is_sentence = len(filled) == 1 and len(text.split()) > 2
        if not filled:
            if not all(unsure):
                continue
        elif is_comment(text, cells[0], first_column_is_text=True):
            continue
        elif (label := _total_label(cells, line, header)) is not None:
            totals.append(f"skipped the {quote(label) if label else 'total'} row on line {line}")
        elif re.match(_NOTE, filled[0]) and (len(cells) < width or (is_words and len(filled) == 1)):
            has_notes = True
        elif (is_words or (is_sentence and width > 1)) and len(unsure) < _MOST_NOTES:
            unsure.append(len(cells) < width or is_sentence)
            continue
        else:
            break
        end, has_notes, unsure = line, has_notes or bool(unsure), []
    remarks += [*totals[::-1], *["skipped the notes under the table"] * has_notes]
    inner = (row for row in header.rows if end is None or row.line < end)
    if row := next((row for row in inner if row.kinds[0] == "text" and re.fullmatch(_TOTAL, row.cells[0])), None):
        remarks.append(f"kept the {quote(row.cells[0])} row on line {row.line} as data")
    return end


def _total_label(cells: list[str], line: int, header: Header) -> str | None:
    """A row's label, if it sums up the table. The numbers decide, since a firm may well be called Total."""
    columns, kinds = header.columns, kinds_of(cells, ReadOptions())
    at = next((at for at, kind in enumerate(kinds) if kind == "text"), None)
    if at is None:
        at = next((at for at, column in enumerate(columns[: len(cells)]) if column.kind in ("text", "date")), None)
    if at is None or not re.fullmatch(_PERHAPS_TOTAL, cells[at]):
        return None
    label, is_plain = cells[at], re.fullmatch(_TOTAL, cells[at])
    if label and (len(cells) != len(columns) or columns[at].kind in VALUES):
        return label if is_plain or len(cells) == len(columns) else None
    above = [row.cells for row in header.rows if row.line < line and len(row.cells) == len(columns)]
    if len(cells) != len(columns) or any(row[at] == label for row in above):
        return None
    above = [row for row in above if not re.fullmatch(_PERHAPS_TOTAL, row[at])]
    is_whole = any(row.line >= line for row in header.rows)
    sums, means, usual = [], [], []
    for position, column in enumerate(columns):
        mark = first_mark(column) or "."
        value, *others = (read_number(row[position], mark) for row in (cells, *above))
        values = [other for other in others if other is not None and abs(other) < 1e300]
        if column.kind == "number" and value is not None and len(values) > 1:
            total, low, high = math.fsum(values), min(values), max(values)
            sums.append(math.isclose(value, total, rel_tol=5e-3) if is_whole else low >= 0 and value > total)
            means.append(abs(value - total / len(values)) <= (0.02 if is_whole else 0.2) * (high - low))
            usual.append(2 * low - high <= value <= 2 * high - low)
    if is_plain:
        return label if any(sums) or all(means) or not all(usual) else None
    return label if sums and len(above) > 2 and (2 * sum(sums) > len(sums) or (label and all(means))) else None
