"""The lines that close a table: its summaries and notes."""

import re
from collections.abc import Sequence

from fitcli.data.layout.chunks import Sample
from fitcli.data.layout.layout import Layout
from fitcli.data.layout.rows import Row, Shape
from fitcli.data.layout.skipped import BLANK, COMMENT, NOTE, summary_reason
from fitcli.data.layout.summaries import MOST_SUMMARIES, first_summary, is_bare_total, label_of

_NOTE = r"(?i)(sources?|notes?):|copyright\b|[*©\x1a]|```|\(\d+ rows?\)|[-+=_~]{3,}$|\W*(end|eof|eod)\b"


def closing_lines(rows: Sequence[Row], end: int, layout: Layout, sample: Sample) -> dict[int, str]:
    """The summaries and notes among the last rows before `end`, by index."""
    start = end - layout.closing_length(rows[index] for index in reversed(range(end)))
    last = [rows[index] for index in range(start, end)]
    summaries = _summaries(last, rows[start - 1] if start else None, layout, sample)
    shape, skipped = layout.shape, {}
    is_apart = in_notes = False
    for index, row in enumerate(last, start):
        if row.is_blank:
            skipped[index], is_apart = BLANK, True
        elif reason := layout.reason_to_skip(row):
            skipped[index], is_apart = reason, is_apart or reason != COMMENT
        elif row in summaries and not (in_notes and not shape.has_width(row)):
            skipped[index], is_apart = summary_reason(label_of(row, shape) or ""), True
        elif not shape.fits(row) and (in_notes or _is_note(row, is_apart, shape)):
            skipped[index], in_notes = NOTE, True
        else:  # a row after all, so the lines above it are not at the end
            skipped = {at: reason for at, reason in skipped.items() if reason not in (BLANK, NOTE)}
            is_apart = in_notes = False
    return skipped


def _summaries(last: list[Row], nearest: Row | None, layout: Layout, sample: Sample) -> list[Row]:
    shape, unexplained = layout.shape, [row for row in last if not layout.reason_to_skip(row)]
    labelled = [row for row in unexplained if label_of(row, shape) is not None][:MOST_SUMMARIES]
    bare = next((row for row in reversed(unexplained) if shape.fits(row) and row not in labelled), None)
    if bare and is_bare_total(bare, *sample.rows_above(bare.line, last, nearest), shape):
        return [bare, *labelled]
    if not labelled:
        return []
    above, count = sample.rows_above(labelled[0].line, last, nearest)
    return labelled[first_summary(labelled, above, count, shape) :]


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
