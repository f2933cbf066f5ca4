"""Rows that sum up other rows. The numbers decide, as Max may be a person: a label only says how sure they must be."""

import math
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from itertools import islice, pairwise

from fitcli.data.layout.claims import Group, claims_of, column_numbers, evidence
from fitcli.data.layout.labels import LEADING, Label, label_of
from fitcli.data.layout.layout import Layout
from fitcli.data.layout.rows import Row
from fitcli.data.layout.samples import Sight

# The evidence needed, in bits: of a row that names its statistic, of one that stands apart, and of any other.
_NAMED, _APART, _ANY = 1, 10, 16
_ROUNDED_ROWS = 5e-3  # a named summary may come from rows that had more digits than are shown
_PLAIN_TOTAL = r"(?i)(totals?( \(.*\))?|sum|summe|gesamt|totale|totaal)\s*:?"
_SURE_TOTAL = r"(?i).*(grand |sub-?)totals?\b.*"
LAST_ROWS = 4  # that are tried whatever their labels
_MOST_TRIES = 3  # of a label that is not borne out
_SUMMED_COLUMNS = 4


class Search:
    """One pass down some lines. `roles` has those that are not plainly rows, by index."""

    def __init__(self, sight: Sight, roles: Mapping[int, str], is_closing: bool) -> None:
        self._sight, self._rows, self._layout, self._shape = sight, sight.rows, sight.layout, sight.layout.shape
        self._roles, self._is_complete = roles, is_closing and sight.is_head
        end = len(sight.rows)
        last_rows = islice((at for at in reversed(range(end)) if at not in roles), LAST_ROWS)
        self.closing_from = min(last_rows, default=0) if is_closing else end
        lines = range(end) if sight.is_head else sorted({*roles, *range(self.closing_from, end)})
        self.indices = [at for at in lines if roles.get(at) not in ("comment", "repeat") and self._rows[at].value_count]
        self._left_out = {at for at in roles if roles[at] == "repeat" or self._shape.role(self._rows[at]) != "row"}
        self._failures: Counter[str] = Counter()
        self.found: dict[int, range] = {}  # each summary, with the indices of the group above it

    def run(self) -> "Search":
        # In the head, running sums point to the totals that no known word marks.
        columns = self._shape.valued[-_SUMMED_COLUMNS:] if self._sight.is_head else []
        numbers = [column_numbers(self._rows, at)[0] for at in columns]
        sums, start, after_label = [0.0] * len(columns), 0, 0
        for before, index in pairwise([-1, *self.indices]):
            between = {self._roles.get(at, "row") for at in range(max(before + 1, index - LAST_ROWS), index)}
            in_company = before in self.found and "row" not in between
            if before in self.found or "repeat" in between:
                sums, start = [0.0] * len(columns), before + 1
            values = [column[index] or 0.0 for column in numbers]
            is_sum = any(a and math.isclose(a, b, rel_tol=_ROUNDED_ROWS) for a, b in zip(sums, values, strict=True))
            if is_sum or in_company or index in self._roles or index == 0 or index >= self.closing_from:
                own = self.found[before] if in_company else range(start, index)
                if self._is_summary(index, [own, range(after_label, index), range(index)], in_company, between):
                    self.found[index] = own
                    self._left_out.add(index)
            sums = [a + b for a, b in zip(sums, values, strict=True)]
            after_label = index + 1 if self._roles.get(index) == "labelled" else after_label
        return self

    def _is_summary(self, index: int, spans: list[range], in_company: bool, between: set[str]) -> bool:
        row, shape = self._rows[index], self._shape
        label, ends_file = self._label(index), self._roles.get(index + 1) == "repeat"
        is_near_end = ends_file or index >= self.closing_from
        closes = ends_file or (is_near_end and all(at in self._roles for at in range(index + 1, len(self._rows))))
        has_word = bool(shape.words_and_values(row)[0])
        if self._layout.is_marked(row) or (in_company and ((closes and label) or (is_near_end and has_word))):
            return True
        if label is None:
            lacks_label = any(row.kinds[at : at + 1] == ["empty"] != [shape.kinds[at]] for at in shape.label_columns)
            is_apart = in_company or has_word or lacks_label or "blank" in between
            statistics = ["sum", "mean", "sd", "sem"] if is_near_end or in_company else ["sum"]
            return not self._layout.dialect.options.live and any(
                evidence(row, group, shape, statistics) >= (_APART if is_apart else _ANY)
                for group in self._groups(index, spans if is_apart or spans[0].start else spans[2:], label)
                if len(group.rows) > (1 if is_apart else 2)
            )
        if self._needs_no_proof(index, label, in_company, closes):
            return True
        is_new = not self._failures[label.text]  # a firm may be called Total too
        needed = _NAMED if in_company or (is_new if closes else label.statistic in LEADING) else _APART
        statistics = (
            ["sum", "mean"] if "total" in label.text.casefold() or "sum" in label.statistic else [label.statistic]
        )
        for group in self._groups(index, spans, label):
            if evidence(row, group, shape, statistics, slack=_ROUNDED_ROWS) >= needed:
                return True
            # A closing Total holds rates too, and may count rows that are not there.
            claims = (
                claims_of(row, group, shape) if closes and is_new and re.fullmatch(_PLAIN_TOTAL, label.text) else ()
            )
            if any(claim.is_far_out or claim.surprise("sum", _ROUNDED_ROWS) for claim in claims):
                return True
        self._failures[label.text] += 1
        return False

    def _label(self, index: int) -> Label | None:
        """None for a level: a label that has failed before, or that the next row has too."""
        label = label_of(self._rows[index], self._shape)
        if label is None or label.text in self._layout.levels or self._failures[label.text] >= _MOST_TRIES:
            return None
        neighbours = (self._rows[at] for at in (index - 1, index + 1) if 0 <= at < len(self._rows))
        return None if any(label.text in other.cells for other in neighbours) else label

    def _needs_no_proof(self, index: int, label: Label, in_company: bool, closes: bool) -> bool:
        """Whether the label is among other summaries, can mean nothing else, or stands where the rows have numbers."""
        row, shape = self._rows[index], self._shape
        if label.statistic == "other":
            return in_company or (closes and self._roles.get(index + 1) == "labelled" and len(label.text) > 3)
        if re.fullmatch(_SURE_TOTAL if shape.has_width(row) else f"{_PLAIN_TOTAL}|{_SURE_TOTAL[4:]}", label.text):
            return True
        is_in_numbers = label.text == row.cells[0] and label.text in shape.words_and_values(row)[0]
        return is_in_numbers and all(other.kinds[0] != "text" for other in shape.rows[:20] if other.line < row.line)

    def _groups(self, index: int, spans: list[range], label: Label | None) -> Iterator[Group]:
        """The rows that a summary may be of: some above it, and in the head those below."""
        for span in dict.fromkeys(spans):
            yield self._sight.group(span, self._left_out)
        if not self._sight.is_head or not (label or index == 0):
            return
        end, labelled = len(self._rows), {at for at, role in self._roles.items() if role == "labelled" and at > index}
        below = next(at for at in range(index + 1, end + 1) if at not in labelled)
        if stop := min((at for at in labelled if at > below), default=None):
            yield self._sight.group(range(below, stop), self._left_out)
        for left_out in (self._left_out, self._left_out | labelled) if len(self.found) == index else ():
            group = self._sight.group(range(index + 1, end), left_out)
            if self._is_complete or label:
                yield group if self._is_complete else group._replace(size=math.inf)


def ends_plainly(last: list[Row], layout: Layout) -> bool:
    """Whether a table's last lines are all rows, none of them with a number that is far out."""
    if any(layout.role(row) != "row" for row in last):
        return False
    others = [row for row in (*layout.rows[:10], *last[:1]) if layout.shape.role(row) == "row"]
    claims = (claim for row in last[1:] for claim in claims_of(row, Group(others, len(others)), layout.shape))
    return layout.is_whole or not any(claim.is_far_out for claim in claims)
