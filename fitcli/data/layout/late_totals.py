"""Subtotals of groups so long that none is among a table's first lines."""

from collections.abc import Iterable, Sequence

from fitcli.data.layout.layout import Layout
from fitcli.data.layout.rows import Row
from fitcli.data.layout.skipped import summary_reason
from fitcli.data.layout.summaries import label_of, statistic_word, sums_up, towers_in
from fitcli.data.sources import decode

_NEIGHBOURS = 20  # rows on each side
_MOST_TOTALS = 250  # in a chunk; with more the word is part of the data, since the groups are long


def places_of_totals(data: bytes | bytearray, layout: Layout) -> list[int]:
    """A place in each line that is labelled as a total, unless the table's first rows have that label too."""
    places: list[int] = []
    for letters in (b"otal", b"OTAL"):  # far faster than a pattern that ignores case
        place = -1
        while len(places) <= _MOST_TOTALS and (place := data.find(letters, place + 1)) >= 0:
            places.append(place)
    if layout.is_whole or len(places) > _MOST_TOTALS:
        return []

    def is_labelled(place: int) -> bool:
        line = data[data.rfind(b"\n", 0, place) + 1 : data.find(b"\n", place)]
        label = _total_label(layout.dialect.row(layout.head_end, decode(line).rstrip("\r")), layout)
        return label is not None and not layout.label_counts[label]

    return list(filter(is_labelled, places))


def late_totals(rows: Sequence[Row], indices: Iterable[int], layout: Layout) -> dict[int, str]:
    """The reason to skip each of these rows that is a total of others, by index."""
    found = {}
    for index in indices:
        label = _total_label(rows[index], layout)
        if label and _is_total(rows, index, label, layout):
            found[index] = summary_reason(label)
    return found


def _total_label(row: Row, layout: Layout) -> str | None:
    label = label_of(row, layout.shape) or ""
    return label if statistic_word(label) in ("total", "totals", "subtotal") else None


def _is_total(rows: Sequence[Row], index: int, label: str, layout: Layout) -> bool:
    row, shape = rows[index], layout.shape
    if statistic_word(label) == "subtotal":
        return True
    if any(label in rows[at].cells for at in (index - 1, index + 1) if 0 <= at < len(rows)):
        return False  # a level, in a table that is sorted by it
    nearby = [rows[at] for at in range(max(index - _NEIGHBOURS, 0), min(index + _NEIGHBOURS + 1, len(rows)))]
    data = [other for other in nearby if layout.is_row(other) and not _total_label(other, layout)]
    totals_above = [other.line for other in nearby if other.line < row.line and _total_label(other, layout)]
    group = [other for other in data if max(totals_above, default=0) < other.line < row.line]
    if totals_above and sums_up(row, group, len(group), shape):
        return True
    filled = [at for at in shape.valued if at < len(row.cells) and row.kinds[at] == "number"]
    towering = sum(towers_in(at, row, data or shape.rows) for at in filled)
    # "Total Recall" may have earned far more than the films around it, but is not also far longer.
    return 2 * towering > len(filled) or (towering > 0 and label.casefold().rstrip(":").endswith("total"))
