"""Whether a row sums up others. The numbers decide, as Max may be a person: a label says how sure they must be."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from fitcli.data.layout.claims import FEW_ROWS, Group, claims_of, evidence
from fitcli.data.layout.labels import LEADING, Label
from fitcli.data.layout.rows import Row, Shape

# The evidence needed, in bits: of a row that names its statistic, of one that stands apart, and of any other.
_NAMED, _APART, _ANY = 1, 10, 16
ROUNDED_ROWS = 5e-3  # a summary may come from rows that had more digits than are shown
_PLAIN_TOTAL = r"(?i)(totals?( \(.*\))?|sum|summe|gesamt|totale|totaal)\s*:?"
_SURE_TOTAL = r"(?i)(grand |sub-?)totals?\b"


class Candidate(NamedTuple):
    row: Row
    label: Label | None  # None too for one that is known to be a level
    in_company: bool  # right under a summary
    is_after_gap: bool
    is_near_end: bool  # of the table, or of one of some files that were joined
    closes: bool  # no plain row lies between it and that end


def is_summary(candidate: Candidate, groups: Iterable[Group], shape: Shape) -> bool:
    """`groups` are the rows that it may be a summary of."""
    if candidate.label is None:
        return _is_unnamed_summary(candidate, groups, shape)
    if _needs_no_proof(candidate, candidate.label, shape):
        return True
    row, (text, statistic) = candidate.row, candidate.label
    is_expected = candidate.in_company or candidate.closes or statistic in LEADING
    statistics = ["sum", "mean"] if "sum" in statistic or "total" in text.casefold() else [statistic]
    for group in groups:
        if evidence(row, group, shape, statistics, slack=ROUNDED_ROWS) >= (_NAMED if is_expected else _APART):
            return True
        # A closing Total holds rates too, and may count rows that are not there.
        is_total = candidate.closes and re.fullmatch(_PLAIN_TOTAL, text)
        if is_total and any(c.is_far_out or c.surprise("sum", ROUNDED_ROWS) for c in claims_of(row, group, shape)):
            return True
    return False


def _needs_no_proof(candidate: Candidate, label: Label, shape: Shape) -> bool:
    """Whether the label is among other summaries, can mean nothing else, or stands where the rows have numbers."""
    row = candidate.row
    if candidate.in_company and (candidate.closes or label.statistic == "other"):
        return True
    if re.search(_SURE_TOTAL, label.text) or (re.fullmatch(_PLAIN_TOTAL, label.text) and not shape.has_width(row)):
        return True
    is_in_numbers = label.text == row.cells[0] and label.text in shape.words_and_values(row)[0]
    return is_in_numbers and all(other.kinds[0] != "text" for other in shape.rows[:20] if other.line < row.line)


def _is_unnamed_summary(candidate: Candidate, groups: Iterable[Group], shape: Shape) -> bool:
    row = candidate.row
    has_word = bool(shape.words_and_values(row)[0])
    if has_word and candidate.in_company and candidate.is_near_end:
        return True
    kinds = zip(row.kinds, shape.kinds, strict=False)
    lacks_label = any(at in shape.label_columns and own == "empty" != usual for at, (own, usual) in enumerate(kinds))
    is_apart = has_word or lacks_label or candidate.in_company or candidate.is_after_gap
    statistics = ["sum", "mean", "sd", "sem"] if candidate.is_near_end or candidate.in_company else ["sum"]
    needed = _APART if is_apart else _ANY
    large_enough = (group for group in groups if is_apart or len(group.rows) >= FEW_ROWS)
    return any(evidence(row, group, shape, statistics) >= needed for group in large_enough)
