"""Runs of like rows, and which of them is the first table."""

import re
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

from fitcli.data.columns import VALUES
from fitcli.data.layout.rows import Row, Shape, is_failed_reading

_SETTINGS_NAMES = {"value", "values", "setting", "parameter", "key", "property", "wert", "valeur"}
MINOR_SHARE = 10  # a table above one this many times its length is part of the preamble, like a list of channels
_HEADING_ROWS = 50  # how far above a run its header may be, comments and all
_FEWEST_UNHEADED_ROWS = 3  # fewer rows with no header are as likely two settings
_FEWEST_LISTED_ROWS = 8  # of names with one number each, which is how settings look too


class Body(NamedTuple):
    """A run of rows, with the lines just above it."""

    shape: Shape
    above: list[Row]
    rows: list[Row]

    @property
    def names(self) -> list[str]:
        """The row of words that heads the run, if there is one."""
        above = [row for row in self.above if not row.is_comment() or self._is_commented_header(row)]
        for row in reversed(above[-2:]):  # the lower may hold units for only some columns
            if len(row.cells) != self.shape.width or self.shape.values_in(row):
                break
            if row.filled_width >= self.shape.least_width:
                return [cell.casefold() for cell in row.cells]
        return []

    def _is_commented_header(self, row: Row) -> bool:
        return row.filled_width == self.shape.width > 1 and not (self.shape.is_spaced and row.cells[0] == "#")

    @property
    def length(self) -> int:
        return self.shape.length

    @property
    def is_list(self) -> bool:
        """Whether each row is a name of its own with one value, as settings are."""
        rows = self.shape.rows
        if self.shape.kinds[0] != "text":
            return False
        keys = {row.cells[0] for row in rows}
        with_several = sum(row.value_count > 1 for row in rows)
        return 2 * with_several <= len(rows) < 2 * len(keys)

    @property
    def is_settings(self) -> bool:
        rows = self.shape.rows
        if self.shape.kinds[0] == "text" and not self.names:
            return self.is_list or (len(rows) < _FEWEST_LISTED_ROWS and any(map(self.shape.words_in, rows)))
        if not self.is_list:
            return False
        has_units = len({re.sub(r"[-+\d.,]", "", row.cells[-1]) for row in rows if row.kinds[-1] == "quantity"}) > 1
        return has_units or self.names[0].endswith((":", "=")) or not _SETTINGS_NAMES.isdisjoint(self.names)

    @property
    def is_table(self) -> bool:
        """Whether it is too regular to be settings, or lines of a log that happen to be alike."""
        count, values, width = self.length, len(self.shape.valued), self.shape.least_width
        if not values or self.is_settings:
            return False
        is_mostly_values = values > 1 and 2 * values > width
        if self.names:
            return count > 1 or is_mostly_values
        is_regular = count >= max(_FEWEST_UNHEADED_ROWS, len(self.shape.rows) * 3 // 4) and 2 * count > len(self.rows)
        return is_regular and is_mostly_values


def bodies(rows: list[Row], is_spaced: bool) -> Iterator[Body]:
    """Each run of rows with values, among some rows that are not blank."""
    index_of = {row.line: index for index, row in enumerate(rows)}
    for among_names in (False, True):  # if every row starts with #, those are names
        runs = _runs([row for row in rows if not row.is_comment(among_names)])
        floor = 0  # a run can't take over the rows of a table above it
        for run in runs:
            top, end = index_of[run[0].line], index_of[run[-1].line] + 1
            shape = Shape(_as_headed(run, rows[top - 1]) if top else run, is_spaced)
            sound = next((row for row in shape.rows if shape.fits(row)), run[0])
            start = max(_first_row(rows, index_of[sound.line], shape), floor)
            body = Body(shape, rows[max(start - _HEADING_ROWS, 0) : start], rows[start:end])
            floor = end if body.names and body.length > 2 else floor
            yield body
        if runs:
            return


def _as_headed(run: list[Row], above: Row) -> list[Row]:
    """Where a header and its first rows agree on the width, rows of another are damaged, however many they are."""
    agree = above.is_words and all(len(row.cells) == len(above.cells) and row.kinds[-1] in VALUES for row in run[:2])
    return [row for row in run if len(row.cells) == len(above.cells)] if agree and len(run) > 2 else run


def first_body(found: list[Body]) -> Body:
    """The first run that is a table. Where none is sure to be, the longest that is not settings."""
    kept = [body for index, body in enumerate(found) if not _is_preamble(body, found[index + 1 :])]
    longest = max(reversed(kept), key=lambda body: (not body.is_settings, bool(body.names), body.length))
    first = next((body for body in kept if body.is_table), longest)
    return next(body for body in found if body is first or _is_sibling(body, first))


def _is_sibling(body: Body, table: Body) -> bool:
    """A run that is too short to tell by, or is a list, is a table all the same if a later one is just like it."""
    if any([cell.casefold() for cell in row.cells] == table.names for row in body.above[-3:]):
        return True
    if not (body.names and table.names):
        return False
    sizes = [len(row.cells[body.shape.valued[0]]) for row in body.shape.rows] if body.shape.valued else []
    is_even = len(sizes) >= _FEWEST_UNHEADED_ROWS and max(sizes) - min(sizes) <= 1  # as settings seldom are
    return body.names == table.names or (body.is_list and table.is_list and is_even)


def _is_preamble(body: Body, later: list[Body]) -> bool:
    if not later or not body.is_table:
        return False
    may_be_settings = body.is_list or (not body.names and body.shape.kinds[0] == "text")
    if not may_be_settings:
        # A few lines may be alike by chance, above a long run whose header is of an odd form.
        unsure = [other for other in later if other.above and not (other.is_table or other.is_settings)]
        return any(other.above[-1].is_words and other.length >= MINOR_SHARE * body.length for other in unsure)
    # A list under a line such as "Operator,Ann" is settings, unless it outweighs what follows or shares a name.
    later = [other for other in later if other.names or other.is_table]
    if not later or any(name in other.names for other in later for name in body.names if name):
        return False
    return body.length < max(_FEWEST_LISTED_ROWS, *(other.length for other in later))


def _runs(rows: list[Row]) -> list[list[Row]]:
    runs: list[list[Row]] = []
    valued = [index for index, row in enumerate(rows) if row.value_count]
    for count, (before, index) in enumerate(pairwise([-1, *valued])):
        upper, row = rows[before], rows[index]
        # A program's log may follow with no gap, but one odd line is only a damaged row.
        is_log = len(row.cells) != len(upper.cells) and all(
            len(rows[at].cells) != len(upper.cells) and _clashes(rows[at], upper) for at in valued[count : count + 3]
        )
        if before < 0 or is_log or _is_break(upper, rows[before + 1 : index], row):
            runs.append([])
        runs[-1].append(row)
    return runs


def _is_break(upper: Row, between: list[Row], lower: Row) -> bool:
    """Words or a gap end a run if the rows around them differ, and words with a gap do anyway."""
    has_gap = lower.line - upper.line > len(between) + 1 + upper.text.count("\n")
    words = [row for row in between if _clashes(row, lower) and not _shares_labels(row, lower)]
    words = [row for row in words if not any(map(is_failed_reading, row.cells))]
    if not words and not has_gap:
        return False
    if words and has_gap:
        return True
    if words and upper.kinds[0] == "text":  # it may be a setting that has the table's width
        lacks_label = lower.kinds[0] == "empty" and all(words[-1].cells)
        if lacks_label or upper.filled_width != lower.filled_width:
            return True
    return len(lower.cells) != len(upper.cells) or _clashes(upper, lower) or _clashes(lower, upper)


def _shares_labels(row: Row, other: Row) -> bool:
    """Among several labels, a header may share one with a row by chance."""
    shared = sum(bool(cell) and cell == theirs for cell, theirs in zip(row.cells, other.cells, strict=False))
    return shared > (1 if other.kinds.count("text") > 1 else 0)


def _clashes(row: Row, other: Row) -> bool:
    """Whether a row has text where another has a value."""
    return any(kind == "text" and theirs in VALUES for kind, theirs in zip(row.kinds, other.kinds, strict=False))


def _first_row(rows: list[Row], first: int, shape: Shape) -> int:
    """Where the data starts. Above the first sound row may be others that are damaged or lack values."""

    def may_be_data(row: Row) -> bool:
        if shape.words_in(row):
            return len(row.cells) >= shape.width and (shape.values_in(row) > 0 or _shares_labels(row, rows[first]))
        return "text" not in row.kinds or len(row.cells) == shape.width

    start = first
    for index in range(first - 1, -1, -1):
        if not shape.is_comment(rows[index]):
            if not may_be_data(rows[index]):
                break
            start = index
    # Whatever resembles a row between a header and its data is data too.
    nearby = [at for at in range(max(start - 3, 0), start) if not shape.is_comment(rows[at])]
    headers = [at for at in nearby if rows[at].is_words and len(rows[at].cells) == shape.width]
    if headers:
        return next((at for at in nearby if at > headers[-1] and shape.resembles(rows[at])), start)
    while start < first and rows[start].is_words and rows[start].filled_width == 1:
        start += 1  # a title that a spreadsheet has padded
    return start
