"""The lines between and after a table's rows: comments, repeats of its header, another table, summaries and notes."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from fitcli import limits
from fitcli.data.layout.boundaries import Gap, is_title
from fitcli.data.layout.chunks import Sample
from fitcli.data.layout.closing import closing_lines
from fitcli.data.layout.layout import Ending, Layout
from fitcli.data.layout.rows import Row
from fitcli.data.layout.skipped import REPEAT, is_summary


class Sorted(NamedTuple):
    skipped: dict[int, str]  # the reason, by index
    odd: list[int]  # lines that are blank, or that stay in the table though they may be damaged
    end: int  # the index after the table's last line
    ending: Ending | None  # where another table follows


def sort_out(rows: Sequence[Row], suspects: Iterable[int], layout: Layout, closing: Sample | None = None) -> Sorted:
    """Only `suspects` and their neighbours are looked at. With `closing`, no rows of the table follow these."""
    looked_at, end = _look_into(rows, suspects, layout)
    next_table = rows[end].line if end < len(rows) else None
    while next_table and end and (rows[end - 1].is_blank or is_title(rows[end - 1], layout)):
        end -= 1
    looked_at = [index for index in looked_at if index < end]
    skipped = {index: reason for index in looked_at if (reason := layout.reason_to_skip(rows[index]))}
    # Each of some files that were joined may close with summaries.
    for joint in [index for index in skipped if skipped[index] == REPEAT and index - 1 not in skipped]:
        above = closing_lines(rows, joint, layout, Sample(layout))
        skipped |= {index: reason for index, reason in above.items() if is_summary(reason)}
    if closing:
        skipped |= closing_lines(rows, end, layout, closing)
    odd = [index for index in looked_at if index not in skipped]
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
            line = Gap([rows[at] for at in range(start, stop)], after, layout).next_table()
        if line is not None:
            end = next(at for at in range(start, stop + 1) if rows[at].line >= line)
            return [*looked_at, *range(start, end)], end
        looked_at += range(start, stop)
    return looked_at, len(rows)
