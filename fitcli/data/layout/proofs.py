"""Whether a row sums up others. The numbers decide, as Max may be a person: a label says how sure they must be."""

import math
import re
from collections.abc import Iterable
from typing import NamedTuple

from fitcli.data.layout.claims import FEW_ROWS, ROUNDED_ROWS, Claim, Group, claims_of, evidence
from fitcli.data.layout.labels import LEADING, Label, is_minor_statistic, lacks_usual_label
from fitcli.data.layout.rows import Row, Shape

# The evidence needed, in bits.
_EXPECTED = 1  # of a row that names its statistic, where summaries stand or against a sample, which can give few
_NAMED = 5  # of one that names it among the rows
_APART = 10  # of one that stands apart
_ANY = 14
_OTHERS = ("mean", "sd", "sem")  # beside the sum, what a row may hold with no word to say so
_PLAIN_TOTAL = r"(?i)(totals?( \(.*\))?|sum|summe|gesamt|totale|totaal)\s*:?"
_WHOLE = r"(?i)overall|all( (?!other)\w+)?"
_SURE_LABEL = r"(?i)((grand |sub-?)totals?|(weighted|geometric|harmonic|trimmed) (average|mean)):?"
_FULL_MARKS = r"(?i)points possible|max(imum)?\.? (points|marks|score)"  # which nobody need have reached
_COMPARED_ROWS = 20
_LAST_STEP = 2.5  # times the one before, as in a calibration at 0, 5, 10, 15 and 30, which ends on its own sum


class Candidate(NamedTuple):
    row: Row
    label: Label | None  # None too for one that is known to be a level
    in_company: bool  # right under a summary
    is_first: bool
    is_above_label: bool  # the next row has one too or, near the end, the one after it
    is_after_gap: bool
    is_near_end: bool  # of the table, or of one of some files that were joined
    closes: bool  # no plain row lies between it and that end


def is_summary(candidate: Candidate, groups: Iterable[Group], shape: Shape) -> bool:
    """`groups` are the rows that it may be a summary of."""
    if candidate.label is None:
        return _is_unnamed_summary(candidate, groups, shape)
    if _needs_no_proof(candidate, candidate.label, shape):
        return True
    row, (text, statistic, _) = candidate.row, candidate.label
    is_sum = "sum" in statistic or "total" in text.casefold()
    for group in groups:
        claims = list(claims_of(row, group, shape))
        # A total's rates are means, but in a sample any ordinary row may pass for one.
        has_rates = is_sum and (candidate.closes or not group.is_sample or text.casefold() in ("all", "overall"))
        statistics = ["sum", "mean"] if has_rates else ["sum" if statistic == "sum or mean" else statistic]
        if evidence(claims, statistics, slack=ROUNDED_ROWS) >= _needed(candidate, candidate.label, group, shape):
            return True
        if (candidate.closes or candidate.is_first) and _is_loose_total(candidate, text, claims):
            return True
        if re.fullmatch(_SURE_LABEL, text) and any(
            (claim.surprise("sum", ROUNDED_ROWS) or 0) >= _NAMED for claim in claims
        ):
            return True
    return False


def _is_loose_total(candidate: Candidate, label: str, claims: list[Claim]) -> bool:
    """A table's total holds rates too, and may count rows that are not there."""
    is_plain = bool(re.fullmatch(_PLAIN_TOTAL, label))
    if not (is_plain or re.fullmatch(_WHOLE, label)):
        return False
    amounts = [claim for claim in claims if claim.is_far_out or claim.surprise("sum", ROUNDED_ROWS)]
    if candidate.closes and is_plain:
        return bool(amounts)
    # A firm called Total, or a school called All Saints, may well be the largest, but seldom outweighs the rest.
    outweighs = any(claim.outweighs_group and len(claim.above) > FEW_ROWS for claim in amounts)
    are_rates = all(min(claim.above) <= claim.value <= max(claim.above) for claim in claims if claim not in amounts)
    return outweighs and are_rates


def _needed(candidate: Candidate, label: Label, group: Group, shape: Shape) -> float:
    is_alone = not (candidate.in_company or candidate.is_above_label)
    is_leading = label.statistic in (*LEADING, "sum or mean")
    may_be_name = "*" not in label.form and label.form != "count" and not is_leading  # as Max is
    if is_alone and label.form in ("* n", "n *"):
        return math.inf  # as likely north
    if is_alone and may_be_name:
        if not candidate.closes:
            return math.inf
        if not candidate.is_after_gap and any(map(str.isalpha, shape.label_patterns - {label.text})):
            return _ANY  # among other names
    if candidate.in_company or (candidate.closes and label.statistic != "sum or mean"):  # All may be a level
        return _EXPECTED
    if is_leading:
        return _EXPECTED if group.is_sample else _NAMED
    return _EXPECTED if may_be_name and group.is_sample and candidate.is_first else _APART


def _needs_no_proof(candidate: Candidate, label: Label, shape: Shape) -> bool:
    """Whether the label is among other summaries, can mean nothing else there, or stands where rows have numbers."""
    row = candidate.row
    if label.statistic == "other":
        return candidate.in_company or (candidate.closes and candidate.is_after_gap)
    if (candidate.in_company and candidate.closes) or (candidate.is_first and re.fullmatch(_FULL_MARKS, label.text)):
        return True
    if label.text != row.filled[0] and shape.has_width(row):
        return False
    if candidate.closes and re.fullmatch(_SURE_LABEL, label.text):
        return True
    if not shape.has_width(row):
        return any(re.fullmatch(pattern, label.text) for pattern in (_PLAIN_TOTAL, _SURE_LABEL))
    is_in_numbers = label.text in shape.words_and_values(row)[0] and label.statistic in LEADING
    is_margin = (
        candidate.closes and label.form == "all" and "" in row.cells[: len(shape.text_columns)]
    )  # of a pivot table
    above = (other for other in shape.rows[:_COMPARED_ROWS] if other.line < row.line)
    return (is_in_numbers or is_margin) and not any(lacks_usual_label(other, shape) for other in above)


def _is_unnamed_summary(candidate: Candidate, groups: Iterable[Group], shape: Shape) -> bool:
    row = candidate.row
    has_word = bool(shape.words_and_values(row)[0])
    if candidate.in_company and candidate.is_near_end and (has_word or is_minor_statistic(row, shape)):
        return True
    is_odd = lacks_usual_label(row, shape)
    is_apart = is_odd or candidate.in_company or candidate.is_after_gap
    for group in groups:
        claims = list(claims_of(row, group, shape))
        # More decimals than the rows have are as good as a name.
        if candidate.is_near_end and len(group.rows) > FEW_ROWS and any(claim.is_finer for claim in claims):
            needed = _EXPECTED if group.is_sample else _APART
            if any(evidence(claims, [statistic], ROUNDED_ROWS) >= needed for statistic in _OTHERS):
                return True
        if group.is_sample and 2 * sum(claim.is_far_out for claim in claims) <= len(claims):
            continue
        if not is_apart and (len(group.rows) < FEW_ROWS or any(claim.is_sample_of_skewed for claim in claims)):
            continue
        choices = [["sum"]] if is_apart or not _ends_series(claims) else []
        if candidate.in_company:
            choices += [[statistic] for statistic in _OTHERS]
        elif candidate.is_near_end:
            choices.append(["mean", "sum"] if is_apart else ["mean"])  # amounts are summed, and rates averaged
            if candidate.closes and not _ends_series(claims):
                choices.append(["count", "sum"])  # a trailer record
        if any(evidence(claims, statistics) >= (_APART if is_apart else _ANY) for statistics in choices):
            return True
        if is_odd and evidence(claims, ["mean"]) >= _ANY:
            return True
    return False


def _ends_series(claims: list[Claim]) -> bool:
    is_near = all(abs(claim.value) <= _LAST_STEP * max(map(abs, claim.above)) for claim in claims)
    return is_near and any(claim.is_ordered for claim in claims)
