"""The lines between and after a table's rows: comments, repeats of its header, another table, summaries and notes."""

import math
import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from fitcli import limits
from fitcli.data.cells.shapes import shape_of
from fitcli.data.layout.chunks import Sample
from fitcli.data.layout.header import names_in_comment
from fitcli.data.layout.layout import Ending, Layout
from fitcli.data.layout.regions import bodies
from fitcli.data.layout.rows import Row, Shape
from fitcli.data.layout.skipped import BLANK, COMMENT, NOTE, REPEAT, is_summary, summary_reason
from fitcli.data.layout.summaries import MOST_SUMMARIES, first_summary, is_bare_total, label_of

_NOTE = r"(?i)(sources?|notes?):|copyright\b|[*©\x1a]|```|\(\d+ rows?\)|[-+=_~]{3,}$|\W*(end|eof|eod)\b"


class Sorted(NamedTuple):
    skipped: dict[int, str]  # the reason, by index
    odd: list[int]  # lines that are blank, or that stay in the table though they may be damaged
    end: int  # the index after the table's last line
    ending: Ending | None  # where another table follows


def sort_out(rows: Sequence[Row], suspects: Iterable[int], layout: Layout, closing: Sample | None = None) -> Sorted:
    """Only `suspects` and their neighbours are looked at. With `closing`, no rows of the table follow these."""
    looked_at, end = _look_into(rows, suspects, layout)
    next_table = rows[end].line if end < len(rows) else None
    while next_table and end and (rows[end - 1].is_blank or _is_title(rows[end - 1], layout)):
        end -= 1
    skipped = {index: reason for index in looked_at if index < end and (reason := _reason(rows[index], layout))}
    # Each of some files that were joined may close with summaries.
    for joint in [index for index in skipped if skipped[index] == REPEAT and index - 1 not in skipped]:
        skipped |= {at: why for at, why in _closing(rows, joint, layout, Sample(layout)).items() if is_summary(why)}
    if closing:
        skipped |= _closing(rows, end, layout, closing)
    odd = [index for index in looked_at if index < end and index not in skipped]
    return Sorted(skipped, odd, end, Ending(rows[end].line - 1, next_table) if next_table else None)


def _look_into(rows: Sequence[Row], suspects: Iterable[int], layout: Layout) -> tuple[list[int], int]:
    """The indices of all that lies in a gap around some suspect, and where the table ends."""
    looked_at: list[int] = []
    stop = 0
    for index in suspects:
        if index < stop or layout.is_row(rows[index]):
            continue
        start = index
        while start > stop and not layout.is_row(rows[start - 1]):
            start -= 1
        line, stop = None, index
        while line is None and stop < len(rows) and not layout.is_row(rows[stop]):
            # A table of another width is all one gap, and need not be read to its end.
            limit = min(stop + max(limits.HEAD_LINES, stop - start), len(rows))
            stop = next((at for at in range(stop + 1, limit) if layout.is_row(rows[at])), limit)
            after = rows[stop] if stop < len(rows) and layout.is_row(rows[stop]) else None
            line = _next_table([rows[at] for at in range(start, stop)], after, layout)
        if line is not None:
            end = next(at for at in range(start, stop + 1) if rows[at].line >= line)
            return [*looked_at, *range(start, end)], end
        looked_at += range(start, stop)
    return looked_at, len(rows)


def _reason(row: Row, layout: Layout) -> str | None:
    if layout.shape.is_comment(row):
        return COMMENT
    if layout.repeats_heading(row):
        return REPEAT
    return summary_reason(label_of(row, layout.shape) or "") if layout.is_subtotal(row) else None


def _next_table(gap: list[Row], after: Row | None, layout: Layout) -> int | None:
    """The line at which another table starts in a gap. `after` is the row that ends the gap."""
    shape, filled = layout.shape, [row for row in gap if not row.is_blank]
    if len(gap) == 1 and not layout.has_commented_header and shape.is_comment(gap[0]):
        return None  # the commonest gap
    first_blank = min((row.line for row in gap if row.is_blank), default=math.inf)
    titles = [row for row in filled if _is_title(row, layout)]
    first_title = titles[0].line if titles else math.inf
    first_apart = min(first_blank, first_title) + 1
    repeats = [row for row in filled if layout.repeats_names(row)]

    starts = [row for row in repeats if row.line > first_title and (after or row is not filled[-1])]
    if after and filled and _heads(filled[-1], after, filled[-1].line >= first_apart, layout):
        starts.append(filled[-1])
    for body in bodies(filled, shape.is_spaced) if len(filled) > 1 else ():
        first, top = body.rows[0], body.above[-1] if body.above else None
        if shape.has_width(body.shape.rows[0]):
            if top and body.is_table and _heads(top, first, top.line >= first_apart, layout):
                starts.append(top)
        elif body.is_table and (body.names or first.line >= first_apart):
            starts.append(top if top and (body.names or top.is_comment()) else first)
    if after and not starts and not repeats:
        if any(row.line > first_blank and not shape.has_width(row) for row in titles):
            return after.line
        starts = _commented_heading(filled, after, first_blank < after.line, layout)
    starts = [row for row in starts if row.line > layout.header.first_line]
    if not starts:
        return None
    start = min(starts)
    for row in reversed(filled):  # names may stand above units
        if (
            layout.header.first_line < row.line == start.line - 1
            and len(row.cells) == len(start.cells)
            and row.filled_width > 1
        ):
            start = row if row.is_words and start.is_words and not layout.repeats_names(start) else start
    return start.line


def _is_title(row: Row, layout: Layout) -> bool:
    shape = layout.shape
    if _reason(row, layout) or shape.resembles(row) or label_of(row, shape) is not None:
        return False
    return "text" in row.kinds and (row.filled_width == 1 < shape.width or not shape.has_width(row))


def _heads(row: Row, below: Row, is_apart: bool, layout: Layout) -> bool:
    """Whether words among the rows are another header, and not a row whose readings failed."""
    shape, names = layout.shape, [cell for cell in row.cells if cell]
    words = shape.words_in(row)
    if layout.renames_years(row):
        return not layout.repeats_heading(row)
    if shape.is_comment(row) or not words or len(set(names)) < len(names):
        return False
    if len(row.cells) != len(below.cells) and not shape.has_width(row):
        return False
    if layout.repeats_heading(row) or not below.value_count or not all(re.search(r"\w", word) for word in words):
        return False
    if shape.values_in(row) or shape.has_failed_readings(row) or len(names) < min(2, shape.width):
        return False
    if any(cell and cell == name for cell, name in zip(row.cells, layout.names, strict=False)) or {*words} & {
        *layout.names
    }:
        return True
    for at, cell in enumerate(row.cells[: shape.width]):
        if shape.kinds[at] == "text" and shape_of(cell) in {shape_of(other.cells[at]) for other in shape.rows}:
            return False  # a label like those of the rows
    is_under_setting = layout.header.names is None and "text" in shape.rows[0].kinds
    return is_apart or (len(words) > 1 and (row.line > layout.header.first_line + 1 or is_under_setting))


def _commented_heading(gap: list[Row], after: Row, has_blank: bool, layout: Layout) -> list[Row]:
    """A comment of as many words as there are columns may be only a comment, so it takes two signs of a header."""
    named = [(row, names_in_comment(row, layout.shape)) for row in gap if row.is_comment()]
    headings = [(row, names) for row, names in named if names and len(names) == len(after.cells)]
    if not headings or any(names == layout.names for _, names in headings) or layout.repeats_heading(headings[-1][0]):
        return []
    row, names = headings[-1]
    signs = [
        has_blank,
        layout.has_commented_header,
        any(name == old for name, old in zip(names, layout.names, strict=False)),
    ]
    return [row] if sum(signs) > 1 else []


def _summaries(last: list[Row], nearest: Row | None, layout: Layout, sample: Sample) -> list[Row]:
    shape, unexplained = layout.shape, [row for row in last if not _reason(row, layout)]
    labelled = [row for row in unexplained if label_of(row, shape) is not None][:MOST_SUMMARIES]
    for bare in [row for row in unexplained if shape.fits(row) and row not in labelled][-1:]:
        if is_bare_total(bare, *sample.rows_above(bare.line, last, nearest), shape):
            return [bare, *labelled]
    if not labelled:
        return []
    above, count = sample.rows_above(labelled[0].line, last, nearest)
    return labelled[first_summary(labelled, above, count, shape) :]


def _closing(rows: Sequence[Row], end: int, layout: Layout, sample: Sample) -> dict[int, str]:
    """The summaries and notes among the last rows before `end`, by index."""
    start = end - layout.closing_length(rows[index] for index in reversed(range(end)))
    last = [rows[index] for index in range(start, end)]
    summaries = _summaries(last, rows[start - 1] if start else None, layout, sample)
    shape, skipped = layout.shape, {}
    is_apart = in_notes = False
    for index, row in enumerate(last, start):
        if row.is_blank:
            skipped[index], is_apart = BLANK, True
        elif reason := _reason(row, layout):
            skipped[index], is_apart = reason, is_apart or reason != COMMENT
        elif row in summaries and not (in_notes and not shape.has_width(row)):
            skipped[index], is_apart = summary_reason(label_of(row, shape) or ""), True
        elif not shape.fits(row) and (in_notes or _is_note(row, is_apart, shape)):
            skipped[index], in_notes = NOTE, True
        else:  # a row after all, so the lines above it are not at the end
            skipped = {at: reason for at, reason in skipped.items() if reason not in (BLANK, NOTE)}
            is_apart = in_notes = False
    return skipped


def _is_note(row: Row, is_apart: bool, shape: Shape) -> bool:
    """Mere labels could be a row that is cut off or lacks its values, so a note needs a gap or a sentence."""
    is_full = shape.has_width(row)
    if is_full and shape.resembles(row):
        return False
    is_setting = row.cells[0].endswith((":", "=")) and row.value_count < 2
    if is_setting or re.match(_NOTE, row.cells[0] if is_full else row.text.strip(' "')):
        return True
    if shape.resembles(row):
        return False
    word_count, is_alone = len(row.text.split()), sum(map(bool, row.cells)) == 1
    if shape.words_in(row):
        if shape.width == 1:
            return is_apart or word_count > 2
        is_sentence = shape.is_spaced and shape.kinds[0] != "text"
        return not is_full or is_alone or is_apart or is_sentence or "±" in row.cells[0]
    if is_apart:
        return not is_full or (is_alone and (word_count > 2 or not row.cells[0]))
    return is_alone and not is_full and word_count > 3
