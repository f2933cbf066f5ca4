"""The lines under a table that are not data: totals and notes."""

import re
from collections import deque
from collections.abc import Iterator

from fitcli.data.header import Header
from fitcli.data.records import Chunk, Records, separator, split_record
from fitcli.data.sources import decode
from fitcli.errors import quote

_TAIL_BYTES = 8192
_MOST_NOTES = 20
_TOTAL = r"(?i)(?:(?:grand |sub-?)?totals?(?: \(.*\))?|sum|summe|gesamt|totale|totaal|mean|average)\s*:?"
_NOTE = r"(?i)(?:sources?|notes?|copyright)\b|[*©\x1a]|```|\(\d+ rows?\)"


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


def _backwards(chunks: deque[Chunk], delimiter: str) -> Iterator[tuple[int, list[str]]]:
    for chunk in reversed(chunks):
        records = Records.of(chunk, delimiter)
        for start, end, line in zip(records.starts[::-1], records.ends[::-1], records.lines[::-1], strict=True):
            text = decode(chunk.data[start:end])
            cells = split_record(text, delimiter) if separator(delimiter) == delimiter else text.split()
            yield int(line), [cell for cell in cells if cell]


def _footer_line(records: Iterator[tuple[int, list[str]]], header: Header, remarks: list[str]) -> int | None:
    """Where the footer starts. A lone word could be a row cut short, so a gap or a total must set it apart."""
    end, totals, notes, unsure = None, [], 0, 0
    for line, cells in records:
        if cells and re.fullmatch(_TOTAL, cells[0]) and not _is_a_level(cells[0], line, header):
            totals.append(f"skipped the {quote(cells[0])} row on line {line}")
        elif cells and re.match(_NOTE, cells[0]) and (len(cells) < len(header.columns) or ":" in cells[0]):
            notes += 1
        elif len(cells) == 1 < len(header.columns) and cells[0][0].isalpha() and unsure < _MOST_NOTES:
            unsure += 1
            continue
        elif cells:
            break
        end, notes, unsure = line, notes + unsure, 0
    remarks.extend(totals[::-1])
    if notes:
        remarks.append("skipped the notes under the table")
    return end


def _is_a_level(label: str, line: int, header: Header) -> bool:
    """A "Total" that also labels rows higher up is a category like any other."""
    return any(label in row.cells for row in header.rows if row.line < line)
