"""Runs of like rows, and which of them are tables."""

import re
from collections.abc import Iterator
from itertools import pairwise

from fitcli.data.columns import VALUES
from fitcli.data.layout.header import find_header, shares_labels
from fitcli.data.layout.rows import Row, Shape, is_failed_reading

_SETTINGS_NAMES = {"value", "values", "setting", "parameter", "key", "property", "wert", "valeur"}
_HEADING_LINES = 50  # how far above a run its header may be, comments and all
_FEWEST_UNHEADED_ROWS = 3  # fewer rows with no header are as likely two settings
_FEWEST_LISTED_ROWS = 8  # fewer rows that each start with a name of their own are as likely settings
_WEIGHED_ROWS = 50


class Run:
    """Like rows, with the lines that head them."""

    def __init__(self, above: list[Row], rows: list[Row], shape: Shape, is_all: bool = True) -> None:
        """With `is_all` there is nothing else in the file, so this is no preamble and no log."""
        self.above, self.rows, self.shape, self._is_all = above, rows, shape, is_all
        self.header = find_header(above, rows[0], shape)
        names = self.header.names
        self.line = names.line if names else self.header.first.line
        # Otherwise it is a row with no values, or both are lines of a comment as MATLAB marks them.
        is_named = names is not None and not shares_labels(names, rows[0])
        is_named = is_named and not all(row and row.text.startswith("% ") for row in (names, rows[0]))
        self.names = [name.casefold() for name in names.filled] if names and is_named else []
        # A header that had to be split again, or has a name too few or too many, is less of a sign.
        self.is_headed = is_named and names in above and len(names.cells) == shape.width

    @property
    def is_list(self) -> bool:
        """Whether each row is a name of its own with one value, as settings are."""
        with_several, keys = sum(row.value_count > 1 for row in self.rows), {row.cells[0] for row in self.rows}
        return self.shape.kinds[0] == "text" and 2 * with_several <= len(self.rows) < 2 * len(keys)

    @property
    def is_table(self) -> bool:
        """Whether it is too regular to be settings, or lines of a log that happen to be alike."""
        shape, count = self.shape, len(self.rows)
        is_mostly_values = len(shape.valued) > 1 and 2 * len(shape.valued) > shape.least_width
        if not self.names:
            fewest = _FEWEST_LISTED_ROWS if shape.kinds[0] == "text" else _FEWEST_UNHEADED_ROWS
            return is_mostly_values and count >= fewest
        if self.is_list:
            return count > 1 and not self._is_settings()
        return count > 1 or is_mostly_values

    def _is_settings(self) -> bool:
        """Whether a list's header says so, or its values are unlike one another."""
        if self.names[0][-1] in ":=" or not _SETTINGS_NAMES.isdisjoint(self.names):
            return True
        if any(row.kinds[-1] == "quantity" for row in self.shape.rows):
            return True
        decimals = {len(row.cells[at].partition(".")[2]) for row in self.rows for at in self.shape.valued[:1]}
        return len(decimals) > 3 and len(self.rows) < _WEIGHED_ROWS

    @property
    def weight(self) -> float:
        """How much of the text it explains as values. The heaviest run decides the delimiter."""
        shape = self.shape
        sample = self.rows[:_WEIGHED_ROWS]
        cells = ((row.cells[at], row.kinds[at]) for row in sample for at in shape.valued)
        weight: float = sum(2 if kind == "quantity" else len(cell) + 1 for cell, kind in cells if kind in VALUES)
        if self._is_all or self.is_table:
            weight *= len(self.rows) / len(sample)
        elif not self.names or self.is_list:
            weight /= 20  # settings, or a long log, must not outweigh a short table
        if self._has_other_delimiter(sample[-1]):
            weight /= 20
        if self.is_list and len(self.rows) < _FEWEST_LISTED_ROWS:
            weight /= 5
        if self.is_headed:
            weight *= 2
        # Any text splits at spaces, and any is a single column.
        return weight * (0.9 if shape.is_spaced else 1) * (0.8 if shape.width == 1 else 1)

    def _has_other_delimiter(self, row: Row) -> bool:
        """Whether one is left inside a row's cells, or would have made a header of the line above the rows."""
        pattern = r"[a-z]\d?[,;][-\d]" if self.shape.is_spaced else r"\t"
        top = self.above[-1].text if self.above and self.shape.is_spaced and not self.names else ""
        marks = [mark for mark in ",;" if f"{mark} " not in top and not top.startswith("#")]  # else it is prose
        would_head = any(0 < top.count(mark) == row.text.count(mark) for mark in marks)
        return would_head or any(re.search(pattern, cell) for cell in row.cells[:_WEIGHED_ROWS])

    def is_table_above(self, main: "Run") -> bool:
        """Whether this is a table of its own, or the start of the main one, and not its preamble."""
        shared, count = (set(self.names) & set(main.names)) - _SETTINGS_NAMES, len(self.rows)
        if main.header.names and main.header.names.cells in (row.cells for row in self.above):
            return True
        if 2 * len(shared) > len(self.names) or (shared and self.shape.width == main.shape.width):
            return True
        do_rows_fit = all(main.shape.role(row) == "row" for row in self.rows)
        is_alike = do_rows_fit and self.shape.kinds[0] == main.shape.kinds[0]
        if self.shape.kinds[0] != "text":
            return self.is_table or (is_alike and (count > 1 or bool(self.names)))
        if self.is_list and self.names and main.is_list and count >= _FEWEST_UNHEADED_ROWS:
            sizes = [len(row.cells[at]) for row in self.rows for at in self.shape.valued[:1]]
            if sizes and max(sizes) - min(sizes) <= 1:  # settings are seldom so even
                return True
        if self.is_list:
            return self.is_table and count >= max(_FEWEST_LISTED_ROWS, len(main.rows))
        is_start = is_alike and len(self.names) == self.shape.width
        return self.is_table and (is_start or count >= min(_FEWEST_LISTED_ROWS, len(main.rows)))


def find_runs(lines: list[Row], is_spaced: bool) -> Iterator[Run]:
    """Among some lines, none of them blank."""
    index_of = {row.line: index for index, row in enumerate(lines)}
    # If every row starts with #, those are names.
    stretches = _stretches([row for row in lines if not row.is_comment()])
    stretches = stretches or _stretches([row for row in lines if not row.is_comment(among_names=True)])
    for stretch in stretches:
        top = index_of[stretch[0].line]
        shape = Shape(_as_headed(stretch, lines[top - 1]) if top else stretch, is_spaced)
        rows = [row for row in shape.rows if shape.role(row) == "row"] or shape.rows
        start = index_of[rows[0].line]
        yield Run(lines[max(top - _HEADING_LINES, 0) : start], rows, shape, is_all=len(stretches) == 1 and top < 2)


def _as_headed(stretch: list[Row], above: Row) -> list[Row]:
    """Where the first rows, or half of all, have their header's width, those of another are damaged."""
    rows = [row for row in stretch if len(row.cells) == len(above.cells)]
    are_first = rows[:2] == stretch[:2] and all(row.kinds[-1] in VALUES for row in rows[:2])
    return rows if not above.value_count and (are_first or 2 * len(rows) >= len(stretch)) else stretch


def _stretches(lines: list[Row]) -> list[list[Row]]:
    """The lines that hold values, parted wherever a table may end."""
    stretches: list[list[Row]] = []
    valued = [index for index, row in enumerate(lines) if row.value_count]
    for before, index in pairwise([-1, *valued]):
        if before < 0 or _may_end_between(lines[before], lines[before + 1 : index], lines[index]):
            stretches.append([])
        stretches[-1].append(lines[index])
    return stretches


def _may_end_between(upper: Row, between: list[Row], lower: Row) -> bool:
    """It takes two signs: a blank line, a change in the cells' kinds, and each word that could be a name."""
    is_alike = lower.kinds == upper.kinds or (
        len(lower.cells) == len(upper.cells) and not _clashes(lower, upper) and not _clashes(upper, lower)
    )
    if is_alike and not between:  # as nearly every line is
        return False
    has_gap = lower.line - upper.line > len(between) + 1 + upper.text.count("\n")
    word_count = max((_words_over(other, lower) for other in between), default=0)
    return word_count + has_gap + (not is_alike) >= 2


def _words_over(row: Row, below: Row) -> int:
    """How many of a row's cells could name the values below them."""
    return 0 if shares_labels(row, below) or any(map(is_failed_reading, row.cells)) else _clashes(row, below)


def _clashes(row: Row, other: Row) -> int:
    """In how many cells a row has text where another has a value."""
    return sum(kind == "text" and theirs in VALUES for kind, theirs in zip(row.kinds, other.kinds, strict=False))


def first_table(runs: list[Run]) -> Run:
    """The heaviest run is a table. What lies above it is its preamble, unless that is a table too."""
    main = max(reversed(runs), key=lambda run: run.weight) if len(runs) > 1 else runs[0]
    return next(run for run in runs if run is main or (run.line < main.line and run.is_table_above(main)))
