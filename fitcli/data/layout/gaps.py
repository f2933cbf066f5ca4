"""The lines between and after a table's rows: comments, repeats of its header, summaries, notes and other tables."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from fitcli import limits
from fitcli.data.layout.boundaries import Gap, is_marked_as_note, is_title
from fitcli.data.layout.layout import Ending, Layout
from fitcli.data.layout.rows import Row, is_failed_reading
from fitcli.data.layout.samples import Sight
from fitcli.data.layout.skipped import BLANK, COMMENT, NOTE, REPEAT
from fitcli.data.layout.verdicts import find_summaries

_SKIPPED_ANYWHERE = {"comment": COMMENT, "repeat": REPEAT}


class Gaps(NamedTuple):
    spans: list[range]  # of the indices of lines that are not plainly rows
    end: int  # the index after the table's last line
    ending: Ending | None  # where another table follows


def find_gaps(rows: Sequence[Row], suspects: Iterable[int], layout: Layout) -> Gaps:
    """Only `suspects` and their neighbours are looked at."""
    spans: list[range] = []
    stop = 0
    for index in suspects:
        if index < stop or layout.role(rows[index]) == "row":
            continue
        start = index - layout.gap_length(rows[at] for at in reversed(range(stop, index)))
        stop = limit = index
        while stop == limit < len(rows):  # a table of another width is all one gap, and need not be read to its end
            limit = min(stop + max(limits.HEAD_LINES, stop - start), len(rows))
            stop += layout.gap_length(rows[at] for at in range(stop, limit))
            line = Gap([rows[at] for at in range(start, stop)], layout).next_table(rows[stop] if stop < limit else None)
            if line is not None:
                end = next(at for at in range(start, stop + 1) if rows[at].line >= line)
                while end > start and (rows[end - 1].is_blank or is_title(rows[end - 1], layout)):
                    end -= 1
                return Gaps([*spans, range(start, end)], end, Ending(rows[end].line - 1, line))
        spans.append(range(start, stop))
    return Gaps(spans, len(rows), None)


def reasons_to_skip(sight: Sight, gaps: Gaps, is_closing: bool) -> dict[int, str]:
    """By index. `is_closing` says that no rows of the table follow these. What stays may be damaged."""
    rows, layout = sight.rows, sight.layout
    roles = {index: layout.role(rows[index]) for span in gaps.spans for index in span}
    reasons = {index: _SKIPPED_ANYWHERE[role] for index, role in roles.items() if role in _SKIPPED_ANYWHERE}
    for span in gaps.spans:  # each of some files that were joined may end in a note
        above_repeat = range(span.start, next((at for at in span if roles[at] == "repeat"), span.start))
        reasons |= {at: NOTE for at in above_repeat if at not in reasons and is_marked_as_note(rows[at], layout)}
    closing = next((span for span in gaps.spans[-1:] if is_closing and span.stop == gaps.end), range(0))
    if layout.shape.valued and (sight.is_head or not layout.is_whole):
        reasons |= find_summaries(sight, roles, is_closing)
    reasons |= {index: layout.summaries[rows[index].line] for index in roles if rows[index].line in layout.summaries}
    notes: dict[int, str] = {}
    is_apart = False
    for index in closing:
        row = rows[index]
        if index in reasons or roles[index] == "blank":
            is_apart = is_apart or roles[index] != "comment"
            if index not in reasons:
                notes[index] = BLANK
        elif layout.shape.role(row) != "row" and (NOTE in notes.values() or _is_note(row, is_apart, layout)):
            notes[index] = NOTE
        else:  # a row after all, so the lines above it are not at the end
            notes, is_apart = {}, False
    return reasons | notes


def _is_note(row: Row, is_apart: bool, layout: Layout) -> bool:
    """Mere labels could be a row that is cut off or lacks its values, so a note needs a gap or a sentence."""
    shape, first = layout.shape, row.cells[0]
    is_full, is_damaged = shape.has_width(row), shape.role(row) == "damaged"
    if is_apart and len(row.filled) == 2 and 0 in shape.valued and first[:1].isalpha() and not is_failed_reading(first):
        return True  # a result, such as "slope,2.03"
    if is_marked_as_note(row, layout):
        return True
    if is_damaged or (layout.feed.lacks_last_line_end and not is_full and not is_apart):
        return False
    word_count, is_alone = len(row.text.split()), len(row.filled) == 1
    if shape.words_and_values(row)[0]:
        if shape.width == 1:
            return is_apart or word_count > 2
        is_sentence = shape.kinds[0] != "text" and (shape.is_spaced or word_count > shape.width + 1)
        return not is_full or is_alone or is_apart or is_sentence or "±" in row.cells[0]
    if is_apart:
        return not is_full or (is_alone and (word_count > 2 or not row.cells[0]))
    return is_alone and not is_full and (word_count > 3 or ": " in first)
