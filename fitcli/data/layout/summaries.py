"""The search for rows that sum up others: which rows to try, and against which groups."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping
from itertools import islice, pairwise

from fitcli.data.layout.claims import Group, claims_of
from fitcli.data.layout.labels import Label, is_minor_statistic, label_of, lacks_usual_label
from fitcli.data.layout.layout import MOST_SUMMARIES, Layout
from fitcli.data.layout.proofs import Candidate, is_summary
from fitcli.data.layout.rows import Row, label_pattern
from fitcli.data.layout.samples import MOST_ROWS, SAMPLE_ROWS, Sight
from fitcli.data.layout.subtotals import Sums

LAST_ROWS = 4  # that are tried whatever their labels
_MOST_TRIES = 3  # of a label that is not borne out, or of rows that lack one
_NO_LABEL = ""


class Search:
    """One pass down some lines. `roles` has those that are not plainly rows, by index."""

    def __init__(self, sight: Sight, roles: Mapping[int, str], is_closing: bool) -> None:
        self._sight, self._rows, self._layout, self._shape = sight, sight.rows, sight.layout, sight.layout.shape
        self._roles, self._is_complete = roles, is_closing and sight.is_head
        end = len(self._rows)
        self._labelled = {at for at in roles if roles[at] == "labelled"}
        self._closing_from = self._start_of_closing() if is_closing else end
        lines = range(end) if sight.is_head else sorted({*roles, *range(self._closing_from, end)})
        self.indices = [at for at in lines if roles.get(at) not in ("comment", "repeat") and self._rows[at].value_count]
        self._odd = {at for at in self.indices if lacks_usual_label(self._rows[at], self._shape)}
        self._left_out = {at for at in roles if roles[at] == "repeat" or self._shape.role(self._rows[at]) != "row"}
        self._sums = Sums(self._rows if sight.is_head else [], self._shape)
        self._chained = self._sums.chained(self.indices, self._is_complete) if sight.is_head else set()
        self._failures: Counter[str] = Counter()
        self._proven: set[str] = set()  # the forms of labels
        self.found: dict[int, range] = {}  # each summary, with the indices of the group above it

    def _start_of_closing(self) -> int:
        """Of the last rows and the summaries among them. A table of labels alone has none."""
        last_rows = list(islice((at for at in reversed(range(len(self._rows))) if at not in self._roles), LAST_ROWS))
        labelled = sorted(self._labelled)[-MOST_SUMMARIES - 1 : -MOST_SUMMARIES]
        return max([min(last_rows, default=len(self._rows) if self._sight.is_head else 0), *labelled])

    def run(self) -> None:
        start = after_label = 0  # of the rows since the last summary, and since the last label
        sums = self._running_sums(start)
        for before, index in pairwise([-1, *self.indices]):
            gap = range(before + 1, index)
            between = [self._roles.get(at, "row") for at in gap[-LAST_ROWS:]] if gap else []
            if before in self.found or "repeat" in between:
                start, sums = before + 1, self._running_sums(before + 1)
            in_company = before in self.found and "row" not in between
            is_odd = index in self._odd and self._failures[_NO_LABEL] < _MOST_TRIES
            if in_company or is_odd or index in sums or index in self._labelled or index >= self._closing_from:
                candidate = self._candidate(index, in_company, is_after_gap="blank" in between)
                own = self.found[before] if in_company else range(start, index)
                may_lead = candidate.label and candidate.is_near_end and before >= 0 and not (in_company or between)
                if may_lead and is_minor_statistic(self._rows[before], self._shape):  # as Q1 does above a median
                    self._try(candidate, [before, index], [range(start, before)])
                if index not in self.found:
                    self._try(candidate, [index], [own, range(after_label, index), range(index)])
                if index not in self.found and (candidate.label or is_odd):
                    self._failures[candidate.label.form if candidate.label else _NO_LABEL] += 1
            if index in self._labelled or index in self._odd:
                after_label = index + 1

    def _try(self, candidate: Candidate, indices: list[int], above: list[range]) -> None:
        """The last of `indices` is the candidate's, and the others stand or fall with it."""
        if self._is_summary(candidate, indices[-1], above):
            self.found |= dict.fromkeys(indices, above[0])
            self._left_out.update(indices)
            self._proven |= {candidate.label.form} if candidate.label else set()

    def _is_summary(self, candidate: Candidate, index: int, above: list[range]) -> bool:
        """An ordinary row is tried against a sample first, which spares most tables the splitting of every line."""
        if self._layout.is_marked(candidate.row):
            return True
        neighbour = index + 1 if candidate.in_company or index == 0 or candidate.is_first else index - 1
        is_level = index in self._labelled and index < self._closing_from
        if candidate.label is None and (is_level or self._are_named_alike(index, neighbour)):
            return False
        if index in self._chained:
            return True
        is_ordinary = not (self._sight.is_head or candidate.label or candidate.in_company or candidate.is_after_gap)
        return all(
            is_summary(candidate, self._groups(index, above, most_rows), self._shape)
            for most_rows in ((SAMPLE_ROWS, MOST_ROWS) if is_ordinary else (MOST_ROWS,))
        )

    def _are_named_alike(self, index: int, other: int) -> bool:
        """As s8 and s9 are, which makes both data whatever their numbers."""
        if other == len(self._rows):
            return False
        own, theirs = (
            [label_pattern(cell) for cell, kind in zip(row.cells, row.kinds, strict=True) if kind in ("text", "date")]
            for row in (self._rows[index], self._rows[other])
        )
        is_alike = own == theirs and self._rows[index].kinds == self._rows[other].kinds
        return bool(own) and is_alike

    def _running_sums(self, start: int) -> set[int]:
        """In the head, the rows that may be totals by no known word: the first, and any that equals a running sum."""
        is_first_in_doubt = self._is_complete or (self._sight.is_head and self._shape.kinds[0] == "text")
        return self._sums.totals_from(start) | self._chained | set(self.indices[:1] if is_first_in_doubt else ())

    def _candidate(self, index: int, in_company: bool, is_after_gap: bool) -> Candidate:
        ends_file = self._roles.get(index + 1) == "repeat"
        is_last = index >= self._closing_from and all(at in self._roles for at in range(index + 1, len(self._rows)))
        return Candidate(
            row=self._rows[index],
            label=self._label(index, tries=1 if is_last and not in_company else _MOST_TRIES),
            in_company=in_company,
            is_first=self._sight.is_head and index == self.indices[0],
            is_above_label=index + 1 in self._labelled or (index >= self._closing_from and index + 2 in self._labelled),
            is_after_gap=is_after_gap,
            is_near_end=ends_file or index >= self._closing_from,
            closes=ends_file or is_last,
        )

    def _label(self, index: int, tries: int) -> Label | None:
        """None for a level: a label that has failed so often, or a new one that the next row has too."""
        label = label_of(self._rows[index], self._shape)
        if label is None or label.form in self._layout.levels or self._failures[label.form] >= tries:
            return None
        neighbours = (self._rows[at] for at in (index - 1, index + 1) if 0 <= at < len(self._rows))
        is_new = label.form not in self._proven  # else the table's may follow its last group's
        return None if is_new and any(label.text in other.cells for other in neighbours) else label

    def _groups(self, index: int, above: list[range], most_rows: int) -> Iterator[Group]:
        """The rows that a summary may be of: some above it, its group below, or on top of a table all the rest."""
        for span in dict.fromkeys(above):
            yield self._sight.group(span, self._left_out, most_rows)
        if not self._sight.is_head:
            return
        end, apart = len(self._rows), self._labelled | self._odd
        later = {at for at in apart if at > index}
        below = next(at for at in range(index + 1, end + 1) if at not in later)
        stop = min((at for at in later if at > below), default=end)
        spans = [(range(below, stop), self._left_out)] if index in apart else []
        if self.indices[len(self.found)] == index:  # only summaries stand above it
            spans += [(range(index + 1, end), self._left_out | others) for others in {frozenset(), frozenset(later)}]
        for span, left_out in spans:
            group = self._sight.group(span, left_out)
            yield group if span.stop < end or self._is_complete else group._replace(size=math.inf)


def ends_plainly(last: list[Row], layout: Layout) -> bool:
    """Whether a table's last lines are all rows, none of them with a number that is far out or finer."""
    if any(layout.role(row) != "row" for row in last):
        return False
    others = [row for row in (*layout.rows[:10], *last[:1]) if layout.shape.role(row) == "row"]
    claims = (claim for row in last[1:] for claim in claims_of(row, Group(others, len(others)), layout.shape))
    return layout.is_whole or not any(claim.is_far_out or claim.is_finer for claim in claims)
