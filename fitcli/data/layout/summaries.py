"""The rows that sum up other rows, among a table's rows and under them.

The first few rows with some form of label settle it for all that follow, so a summary's group is seldom needed.
"""

from collections.abc import Mapping
from typing import NamedTuple

from fitcli.data.layout import proofs
from fitcli.data.layout.claims import Group, claims_of
from fitcli.data.layout.labels import LEADING, Label, label_of
from fitcli.data.layout.layout import Layout
from fitcli.data.layout.rows import Row
from fitcli.data.layout.samples import Sight
from fitcli.data.layout.skipped import summary_reason

MOST_BARE_SUMMARIES = 3  # closing rows with no label at all
_FEWEST_BARE_ROWS = 4  # under fewer, such a row may hold their sums by chance
_MOST_VOTES = 5
_COMPARED_ROWS = 10


class Block(NamedTuple):
    """Labelled rows that stand together."""

    labels: dict[int, Label]  # by index
    start: int | None  # of the group above it, if that is not the top of the table
    stop: int  # of the group below it
    closes: bool  # the table, or one of some files that were joined


def find_summaries(sight: Sight, spans: list[range], roles: Mapping[int, str], is_closing: bool) -> dict[int, str]:
    """The reason to skip each, by index. With `is_closing`, the last span is the end of the table."""
    rows, layout = sight.rows, sight.layout
    blocks: list[Block] = []
    start = None
    for span in spans:
        labels = {at: label for at in span if roles[at] == "labelled" and (label := label_of(rows[at], layout.shape))}
        closes = (is_closing and span is spans[-1]) or any(roles[at] == "repeat" for at in span)
        has_lead = any(label.text and label.statistic in LEADING for label in labels.values())
        if labels and (closes or any(label.statistic in LEADING for label in labels.values())):
            blocks[-1:] = [block._replace(stop=span.start) for block in blocks[-1:]]
            blocks.append(Block(labels, start, len(rows), closes))
        start = max(labels, default=span.start) + 1 if has_lead or (labels and closes) or closes else start
    closing = blocks[-1] if blocks and is_closing and max(blocks[-1].labels) in spans[-1] else None
    for block in blocks:
        for label in block.labels.values() if block is not closing else ():
            if label.form not in layout.verdicts:
                layout.verdicts[label.form] = _marks_summaries(label, blocks, sight)
    found = {
        at: label.text for block in blocks for at, label in block.labels.items() if layout.verdicts.get(label.form)
    }
    if closing:
        found |= {at: closing.labels[at].text for at in _closing_summaries(closing, sight)}
    if is_closing and not layout.dialect.options.live:
        found |= dict.fromkeys(_bare_summaries(spans[-1].start, sight), "")
    return {at: summary_reason(text) for at, text in found.items()}


def _marks_summaries(label: Label, blocks: list[Block], sight: Sight) -> bool:
    """By a vote of the first rows whose labels have this form. One that is under a single row has no say."""
    voters = [(at, block) for block in blocks for at, other in block.labels.items() if other.form == label.form]
    votes = [
        label.statistic == "other" or _is_borne_out(at, block, sight) or _is_borne_out(at, block, sight, alone=True)
        for at, block in voters[:_MOST_VOTES]
        if at - (block.start or 0) != 1 or proofs.needs_no_proof(sight.rows[at], label, sight.layout.shape)
    ]
    if 2 * sum(votes) > len(votes) and not _is_crossed(label, voters[:2], sight):
        return True
    sight.layout.levels |= {label.text} - {""}
    return False


def _is_crossed(label: Label, voters: list[tuple[int, Block]], sight: Sight) -> bool:
    """Men, Women and Total, over and over, are three levels, and the totals may be what is wanted."""
    if len(voters) < 2 or label.statistic not in ("sum", "sum or mean") or not label.text or "sub" in label.form:
        return False
    if any(block.labels[at] != label or block.closes and block is voters[0][1] for at, block in voters):
        return False
    position = sight.rows[voters[0][0]].cells.index(label.text)
    first, second = ({row.cells[position] for row in sight.group(block.start, at).rows} for at, block in voters)
    return len(first) > 1 and first == second


def _is_borne_out(index: int, block: Block, sight: Sight, alone: bool = False) -> bool:
    """By its own group, or by all the rows above. With `alone`, the labelled rows above it in its block are left out."""
    row, label, layout = sight.rows[index], block.labels[index], sight.layout
    if proofs.needs_no_proof(row, label, layout.shape):
        return True
    stop = min(block.labels) if alone else index
    groups = [sight.group(start, stop) for start in {block.start, None}]
    if not groups[0].rows and row.line < layout.head_end and block.start is None:  # on top of the rows
        groups = [sight.group(index + 1, end) for end in {block.stop, len(sight.rows)}]
        if not layout.is_whole and any(proofs.is_opening_total(row, label, group, layout.shape) for group in groups):
            return True
    elif block.closes and any(proofs.is_closing_total(row, label, group, layout.shape) for group in groups):
        return True
    return any(proofs.holds(row, label, group, layout.shape) for group in groups)


def _closing_summaries(block: Block, sight: Sight) -> list[int]:
    """All from the first that is borne out. If it leaves out those above it, they are no data either."""
    layout, indices = sight.layout, list(block.labels)
    whole = sight.group(None, indices[0])
    texts = [cell for row in (*whole.rows, *map(sight.rows.__getitem__, indices)) for cell in row.cells]
    for count, (index, label) in enumerate(block.labels.items()):
        if layout.verdicts.get(label.form):
            return indices[count:]
        if label.text in layout.levels or (label.text and texts.count(label.text) > 1):
            # A label that other rows have too is a level, unless this row is the sum of them all.
            if label.statistic == "sum" and proofs.holds(
                sight.rows[index], label._replace(text=""), whole, layout.shape
            ):
                return indices[count:]
        elif _is_borne_out(index, block, sight):
            return [at for at in indices if at >= index or block.labels[at].statistic == "other"]
        elif count and _is_borne_out(index, block, sight, alone=True):
            return indices
    return []


def ends_plainly(last: list[Row], layout: Layout) -> bool:
    """Whether the last lines are all rows, of which none has numbers far out or more decimals, as a computed one may."""
    if any(layout.role(row) != "row" for row in last):
        return False
    suspects = last[1:][-MOST_BARE_SUMMARIES:]
    others = [row for row in (*layout.rows[:_COMPARED_ROWS], *last[:1]) if layout.shape.role(row) == "row"]
    for count in range(len(suspects)):
        row = suspects[count]
        rest = [other for other in others if other.text not in (each.text for each in suspects[count:])]
        claims = claims_of(row, Group(rest, len(rest)), layout.shape)
        if "text" not in row.kinds and any(claim.is_far_out or claim.is_finer for claim in claims):
            return False
    return True


def _bare_summaries(stop: int, sight: Sight) -> list[int]:
    """With no label to go by, every column must hold its sum or mean, and the rows after that other statistics."""
    rows, layout = sight.rows, sight.layout
    span = range(max(stop - MOST_BARE_SUMMARIES - 1, 0), stop)
    if ends_plainly([rows[at] for at in span], layout):
        return []
    last = [at for at in span if layout.role(rows[at]) == "row" and "text" not in rows[at].kinds]
    for count, index in enumerate(last):
        group = sight.group(None, index)

        def is_its(at: int, *statistics: str, group: Group = group) -> bool:
            claims = list(claims_of(rows[at], group, layout.shape))
            return len(claims) > 1 and any(all(claim.is_its(each, slack=0) for claim in claims) for each in statistics)

        if len(group.rows) < _FEWEST_BARE_ROWS or not is_its(index, "sum", "mean"):
            continue
        if last[count + 1 :]:
            if all(is_its(at, "mean", "median", "sd", "sem", "variance") for at in last[count + 1 :]):
                return last[count:]
        elif not any(rows[index - 1].cells) or any(
            c.is_far_out or c.is_finer for c in claims_of(rows[index], group, layout.shape)
        ):
            return [index]  # unlike a centre point
    return []
