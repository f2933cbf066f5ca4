"""Rows with like labels stand or fall together, and the first of them settle it for the rest of the table."""

from collections import Counter
from collections.abc import Mapping
from itertools import islice

from fitcli.data.layout.labels import Mark, label_of, marks_of, read_label
from fitcli.data.layout.rows import Row, label_pattern
from fitcli.data.layout.samples import Sight
from fitcli.data.layout.skipped import summary_reason
from fitcli.data.layout.summaries import LAST_ROWS, Search
from fitcli.errors import DataError


def find_summaries(sight: Sight, roles: Mapping[int, str], is_closing: bool) -> dict[int, str]:
    """The reason to skip each, by index. The layout learns their marks, and the labels that are levels."""
    rows, layout = sight.rows, sight.layout
    search = Search(sight, roles, is_closing)
    search.run()
    labels = {at: label for at in search.indices if at in roles and (label := label_of(rows[at], layout.shape))}
    data = (at for at in reversed(search.indices) if at not in search.found)
    last_row = next(data, 0) if is_closing else len(rows)
    inner = {at for at in search.found if at < last_row}
    found = set(search.found) - _learn_marks(inner, search, sight, roles)
    votes: Counter[str] = Counter()
    for at, label in labels.items():
        votes[label.form] += 1 if at in found else -1
    # A tie is enough at the end, where a total may follow a firm of the same name.
    found = {at for at in found if at not in labels or votes[labels[at].form] >= (1 if at in inner else 0)}
    found |= {at for at in search.indices if layout.is_marked(rows[at])}
    levels = set(votes) - {labels[at].form for at in found if at in labels} - layout.levels
    layout.levels = layout.levels | levels
    if found and levels & {labels[at].form for at in search.found if at in labels}:
        return find_summaries(sight, roles, is_closing)  # others may have been found by the company of mere data
    if is_closing and not found.isdisjoint(labels):
        found |= _derived_rows(found, search, sight)
    unmarked = sorted(at for at in found & inner if at not in labels and not layout.is_marked(rows[at]))
    if unmarked and unmarked[-1] > search.indices[0] and not is_closing:  # the first row may be the whole table's total
        raise DataError(
            f"{layout.source}, {layout.row_word} {rows[unmarked[0]].line} sums up other rows, "
            "but has no label by which to find all such rows",
            "label them Total, or remove them",
        )
    return {at: summary_reason(labels[at].text if at in labels else _first_text(rows[at])) for at in found}


def _first_text(row: Row) -> str:
    return next((cell for cell, kind in zip(row.cells, row.kinds, strict=True) if kind == "text"), "")


def _learn_marks(inner: set[int], search: Search, sight: Sight, roles: Mapping[int, str]) -> set[int]:
    """A mark is trusted if most rows that have it are summaries. Returns the rows whose mark is a level instead."""
    layout, levels = sight.layout, set()
    marks = {at: marks_of(sight.rows[at], layout.shape) for at in search.indices} if inner else {}
    beside = {at + step for at in inner for step in (-1, 1) if 0 <= at + step < len(sight.rows)} - set(search.found)
    # What the rows beside a summary have too, such as their group's name, marks nothing.
    shared = {mark for at in beside - set(roles) for mark in marks_of(sight.rows[at], layout.shape)}
    for mark in {mark for at in inner for mark in marks[at]} - shared - layout.marks:
        marked = [at for at in marks if mark in marks[at]]
        proven = [at for at in marked if at in search.found]
        if _is_crossed(mark, [search.found[at] for at in proven if roles.get(at + 1) != "repeat"], sight):
            levels.update(marked)
        elif 2 * len(proven) > len(marked) and (len(proven) > 1 or read_label(mark.words)):
            layout.marks = layout.marks | {mark}
    return levels


def _derived_rows(found: set[int], search: Search, sight: Sight) -> set[int]:
    """The few rows under a table's only summaries, such as Percent or Change, unless they are labelled as rows are."""
    rows, shape, first = sight.rows, sight.layout.shape, min(found)
    below = (at for at in range(first, len(rows)) if at not in found and rows[at].value_count)
    rest = set(islice(below, LAST_ROWS + 1))
    are_of_whole_table = all(at in search.found and search.found[at].start == 0 for at in found)
    if not are_of_whole_table or shape.kinds[0] != "text" or len(rest) > min(first, LAST_ROWS):
        return set()
    usual = {label_pattern(row.cells[0]) for row in shape.rows if row.line < rows[first].line}
    return rest if usual.isdisjoint(label_pattern(rows[at].cells[0]) for at in rest) else set()


def _is_crossed(mark: Mark, groups: list[range], sight: Sight) -> bool:
    """Men, Women and Total, over and over, are three levels, and the totals may be what is wanted."""
    label = read_label(mark.words)
    is_sum = label is None or (label.statistic == "sum" and "sub" not in mark.words)
    if len(groups) < 2 or not is_sum or not mark.words.isalpha() or mark.words == "null":
        return False
    first, *others = ({row.cells[mark.position] for row in sight.group(span, ()).rows} - {""} for span in groups)
    is_text = sight.layout.shape.kinds[mark.position] == "text"
    return is_text and len(first) > 1 and all(parts == first for parts in others)
