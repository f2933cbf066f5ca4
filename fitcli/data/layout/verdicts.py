"""Rows with like labels stand or fall together, and the first of them settle it for the rest of the table."""

from collections import Counter
from collections.abc import Mapping

from fitcli.data.layout.labels import Mark, label_of, marks_of, read_label
from fitcli.data.layout.samples import Sight
from fitcli.data.layout.skipped import summary_reason
from fitcli.data.layout.summaries import Search
from fitcli.errors import DataError


def find_summaries(sight: Sight, roles: Mapping[int, str], is_closing: bool) -> dict[int, str]:
    """The reason to skip each, by index. The layout learns their marks, and the labels that are levels."""
    rows, layout, shape = sight.rows, sight.layout, sight.layout.shape
    search = Search(sight, roles, is_closing)
    search.run()
    found = set(search.found)
    texts = {at: label.text for at in search.indices if at in roles and (label := label_of(rows[at], shape))}
    votes: Counter[str] = Counter()
    for at, text in texts.items():
        votes[text] += 1 if at in found else -1
    valued = set(search.indices)
    data = (at for at in reversed(range(len(rows))) if at not in found and (at in valued or at not in roles))
    last_row = next(data, 0) if is_closing else len(rows)
    inner = {at for at in found if at < last_row}
    marks = {at: marks_of(rows[at], shape) for at in search.indices} if inner else {}
    for mark in {mark for at in inner for mark in marks[at]} - layout.marks:
        marked = [at for at in marks if mark in marks[at]]
        proven = [at for at in marked if at in search.found]
        if _is_crossed(mark, [search.found[at] for at in proven], sight):
            found -= set(marked)
            votes.update({texts[at]: -len(marked) for at in marked if at in texts})
        elif 2 * len(proven) > len(marked) and (len(proven) > 1 or read_label(mark.words)):
            layout.marks = layout.marks | {mark}
    # A closing sum is no level, though a firm above it has the same name.
    found = {
        at for at in found if at not in texts or votes[texts[at]] > 0 or (at not in inner and votes[texts[at]] == 0)
    }
    found |= {at for at in search.indices if layout.is_marked(rows[at])}
    layout.levels = layout.levels | ({*texts.values()} - {texts.get(at) for at in found})
    unmarked = sorted(at for at in found & inner if at not in texts and not layout.is_marked(rows[at]))
    if len(unmarked) > 1 and not is_closing:
        raise DataError(
            f"{layout.source}, {layout.row_word} {rows[unmarked[0]].line} sums up the rows above it, "
            "but has no label by which to find all such rows",
            "label them Total, or remove them",
        )
    return {at: summary_reason(texts.get(at, "")) for at in found}


def _is_crossed(mark: Mark, groups: list[range], sight: Sight) -> bool:
    """Men, Women and Total, over and over, are three levels, and the totals may be what is wanted."""
    label = read_label(mark.words)
    is_sum = label is None or (label.statistic == "sum" and "sub" not in mark.words)
    if len(groups) < 2 or not is_sum or not mark.words.isalpha() or mark.words == "null":
        return False
    first, second = ({row.cells[mark.position] for row in sight.group(span, ()).rows} - {""} for span in groups[:2])
    return len(first) > 1 and first == second and sight.layout.shape.kinds[mark.position] == "text"
