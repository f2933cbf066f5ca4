"""Whether a row's numbers bear its label out. A label only raises the question, since Max may be a person."""

import re

from fitcli.data.layout.claims import Group, claims_of
from fitcli.data.layout.labels import Label
from fitcli.data.layout.rows import Row, Shape

_PLAIN_TOTAL = r"(?i)(totals?( \(.*\))?|sum|summe|gesamt|totale|totaal)\s*:?"
_SURE_TOTAL = r"(?i).*(grand |sub-?)totals?\b.*"


def holds(row: Row, label: Label, group: Group, shape: Shape) -> bool:
    """Whether a row holds what its label says of a group."""
    claims, is_whole = list(claims_of(row, group, shape)), group.size == len(group.rows)

    def share(statistic: str) -> float:
        return sum(claim.is_its(statistic) for claim in claims) / len(claims)

    is_sure_word = label.statistic in ("sum", "mean")
    if not claims or len(group.rows) < (2 if is_sure_word else 3):
        return False  # among so few, anything may happen by chance
    if label.statistic in ("sum", "sum or mean"):
        is_sum = share("sum") > 0.5 if is_sure_word or len(group.rows) > 3 else share("sum") == 1
        if is_sum and (is_whole or any(claim.is_far_out for claim in claims)):
            return True
        return share("mean") == 1 and (bool(label.text) or (len(claims) > 1 and is_whole and len(group.rows) > 4))
    if label.statistic in ("min", "max"):
        return share(label.statistic) == 1
    return share(label.statistic) > 0.5 or (share(label.statistic) == 0.5 and is_whole and len(group.rows) > 4)


def needs_no_proof(row: Row, label: Label, shape: Shape) -> bool:
    """Whether the label can mean nothing else, or stands where the rows have numbers."""
    if re.fullmatch(_SURE_TOTAL, label.text) or (re.fullmatch(_PLAIN_TOTAL, label.text) and not shape.has_width(row)):
        return True
    is_in_numbers = label.text == row.cells[0] and label.text in shape.words_and_values(row)[0]
    return is_in_numbers and all(other.kinds[0] != "text" for other in shape.rows[:20] if other.line < row.line)


def is_closing_total(row: Row, label: Label, group: Group, shape: Shape) -> bool:
    """A plain Total at the end needs less proof: it holds rates too, and may count rows that are not there."""
    claims = claims_of(row, group, shape) if re.fullmatch(_PLAIN_TOTAL, label.text) else ()
    return any(claim.is_its("sum") or claim.is_far_out for claim in claims)


def is_opening_total(row: Row, label: Label, group: Group, shape: Shape) -> bool:
    """Above a long table it counts more rows than are in sight."""
    are_more = [claim.value > claim.above.sum() > 0 for claim in claims_of(row, group, shape)]
    return label.statistic == "sum" and len(group.rows) > 100 and 2 * sum(are_more) > len(are_more)
