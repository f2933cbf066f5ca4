"""Rows with like labels stand or fall together, and the first of them settle it for the rest of the table."""

import re
from collections import Counter
from collections.abc import Mapping

from fitcli.data.layout.labels import Mark, label_of, marks_of, read_label
from fitcli.data.layout.samples import Sight
from fitcli.data.layout.skipped import summary_reason
from fitcli.data.layout.summaries import LAST_ROWS, Search
from fitcli.errors import DataError


def find_summaries(sight: Sight, roles: Mapping[int, str], is_closing: bool) -> dict[int, str]:
    """The reason to skip each, by index. The layout learns their marks, and the labels that are levels."""
    rows, layout, shape = sight.rows, sight.layout, sight.layout.shape
    search = Search(sight, roles, is_closing)
    search.run()
    found = set(search.found)
    labels = {at: label for at in search.indices if at in roles and (label := label_of(rows[at], shape))}
    votes: Counter[str] = Counter()
    for at, label in labels.items():
        votes[label.form] += 1 if at in found else -1
    valued = set(search.indices)
    data = (at for at in reversed(range(len(rows))) if at not in found and (at in valued or at not in roles))
    last_row = next(data, 0) if is_closing else len(rows)
    inner = {at for at in found if at < last_row}
    marks = {at: marks_of(rows[at], shape) for at in search.indices} if inner else {}
    for mark in {mark for at in inner for mark in marks[at]} - layout.marks:
        marked = [at for at in marks if mark in marks[at]]
        proven = [at for at in marked if at in search.found]
        if _is_crossed(mark, [search.found[at] for at in proven if roles.get(at + 1) != "repeat"], sight):
            found -= set(marked)
            votes.update({labels[at].form: -len(marked) for at in marked if at in labels})
        elif 2 * len(proven) > len(marked) and (len(proven) > 1 or read_label(mark.words)):
            layout.marks = layout.marks | {mark}
    # A closing sum is no level, though a firm above it has the same name.
    found = {at for at in found if at not in labels or votes[labels[at].form] >= (1 if at in inner else 0)}
    found |= {at for at in search.indices if layout.is_marked(rows[at])}
    if is_closing and not found.isdisjoint(labels):
        found |= _derived_rows(sorted(found), search, sight)
    layout.levels = layout.levels | (set(votes) - {labels[at].form for at in found if at in labels})
    unmarked = sorted(at for at in found & inner if at not in labels and not layout.is_marked(rows[at]))
    if len(unmarked) > 1 and not is_closing:
        raise DataError(
            f"{layout.source}, {layout.row_word} {rows[unmarked[0]].line} sums up the rows above it, "
            "but has no label by which to find all such rows",
            "label them Total, or remove them",
        )
    return {at: summary_reason(labels[at].text if at in labels else "") for at in found}


def _derived_rows(found: list[int], search: Search, sight: Sight) -> set[int]:
    """The few rows under a table's only summaries, such as Percent or Change, unless they are labelled as rows are."""
    rest = [
        at for at in range(found[0], len(sight.rows))[: 4 * LAST_ROWS] if at not in found and sight.rows[at].value_count
    ]
    is_one_block = all(search.found.get(at, range(1, 1)).start == 0 for at in found)
    if not is_one_block or sight.layout.shape.kinds[0] != "text" or found[0] < len(rest) or len(rest) > LAST_ROWS:
        return set()
    usual = {
        re.sub(r"\d+", "9", row.cells[0]) for row in sight.layout.shape.rows if row.line < sight.rows[found[0]].line
    }
    are_new = all(re.sub(r"\d+", "9", sight.rows[at].cells[0]) not in usual for at in rest)
    return set(rest) if are_new else set()


def _is_crossed(mark: Mark, groups: list[range], sight: Sight) -> bool:
    """Men, Women and Total, over and over, are three levels, and the totals may be what is wanted."""
    label = read_label(mark.words)
    is_sum = label is None or (label.statistic == "sum" and "sub" not in mark.words)
    if len(groups) < 2 or not is_sum or not mark.words.isalpha() or mark.words == "null":
        return False
    first, second = ({row.cells[mark.position] for row in sight.group(span, ()).rows} - {""} for span in groups[:2])
    return len(first) > 1 and first == second and sight.layout.shape.kinds[mark.position] == "text"
