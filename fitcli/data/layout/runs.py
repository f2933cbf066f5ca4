"""Runs of like rows in the first lines of a file: the delimiter that splits them, and which of them are tables."""

import re
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

from fitcli import limits
from fitcli.data.columns import VALUES
from fitcli.data.layout.header import find_header, shares_labels
from fitcli.data.layout.lines import Dialect, RowShape, SplitLine, is_failed_reading
from fitcli.data.layout.records import SPACES, WIDE_GAPS
from fitcli.data.options import ReadOptions
from fitcli.errors import DataError

_DELIMITERS = ("\t", ";", ",", "|", SPACES, WIDE_GAPS)  # in the order that breaks a tie
_FREE_TEXT = ("COMMAND", "CMD", "ARGS", "Mounted on")  # last columns of ps, top and df, whose cells hold spaces
_SETTINGS_NAMES = {"value", "values", "setting", "parameter", "key", "property", "wert", "valeur"}
_HEADING_LINES = 50  # how far above a run its header may be, comments and all
_FEWEST_UNHEADED_ROWS = 3  # fewer rows with no header are as likely two settings
_FEWEST_NAMED_ROWS = 8  # fewer rows that each start with a name of their own are as likely settings
_MINOR_RATIO = 10  # a table above one this many times its length is part of the preamble, like a list of channels
_WEIGHED_ROWS = 50
_SURE_ROWS, _SURE_SHARE = 9, 0.8  # with so many rows under one header, no other delimiter need be tried
_UNLIKELY = 1 / 20  # the weight of a run that is probably no table


class RowRun:
    """Like rows, with the lines that head them."""

    def __init__(self, above: list[SplitLine], rows: list[SplitLine], shape: RowShape, is_alone: bool = True) -> None:
        """With `is_alone` there is nothing else in the file, so this is no preamble and no log."""
        self.above, self.rows, self.shape, self._is_alone = above, rows, shape, is_alone
        self.header = find_header(above, rows[0], shape)
        names = self.header.names
        self.line = names.number if names else self.header.first_row.number
        is_named = names is not None and not shares_labels(names, rows[0])  # else it is a row with no values
        self.names = [name.casefold() for name in names.filled] if names and is_named else []
        # A header that had to be split again, or has a name too few or too many, is less of a sign.
        self._is_headed = is_named and names in above and len(names.cells) == shape.width

    @property
    def is_list(self) -> bool:
        """Whether each row is a name of its own with one value, as settings are."""
        with_several, keys = sum(row.value_count > 1 for row in self.rows), {row.cells[0] for row in self.rows}
        return self.shape.kinds[0] == "text" and 2 * with_several <= len(self.rows) < 2 * len(keys)

    @property
    def is_table(self) -> bool:
        """Whether it is too regular to be settings, or lines of a log that happen to be alike."""
        shape, count = self.shape, len(self.rows)
        is_mostly_values = len(shape.value_columns) > 1 and 2 * len(shape.value_columns) > shape.least_width
        if self._are_settings():
            return False
        if not self.names:
            fewest = _FEWEST_NAMED_ROWS if shape.kinds[0] == "text" else _FEWEST_UNHEADED_ROWS
            return is_mostly_values and count >= fewest
        return count > 1 or is_mostly_values

    def _are_settings(self) -> bool:
        """Whether named rows hold unlike values, such as a count and a date, or their header is a setting too."""
        shape = self.shape
        if shape.kinds[0] != "text" or not shape.value_columns:
            return False
        at = shape.value_columns[0]
        unlike = sum(row.kinds[at] in VALUES and row.kinds[at] != shape.kinds[at] for row in shape.rows)
        has_one_name = len(self.names) > 2 and len(set(self.names[1:])) == 1  # as in Unit,Volt,Volt
        if _FEWEST_NAMED_ROWS * unlike >= len(shape.rows) or has_one_name:
            return True
        decimals = {len(row.cells[at].partition(".")[2]) for row in self.rows}
        are_uneven = shape.kinds[at] == "quantity" or (len(decimals) > 3 and len(self.rows) < _WEIGHED_ROWS)
        return self.is_list and (are_uneven or any(name in _SETTINGS_NAMES or name[-1] in ":=" for name in self.names))

    @property
    def weight(self) -> float:
        """How many characters it explains as values. The heaviest run decides the delimiter, and is a table."""
        shape, sample = self.shape, self.rows[:_WEIGHED_ROWS]
        cells = ((row.cells[at], row.kinds[at]) for row in sample for at in shape.value_columns)
        weight: float = sum(2 if kind == "quantity" else len(cell) + 1 for cell, kind in cells if kind in VALUES)
        if self._is_alone or self.is_table:
            weight *= len(self.rows) / len(sample)
        elif not self.names or self.is_list or self._are_settings():
            weight *= _UNLIKELY  # settings, or a long log, must not outweigh a short table
        if self._has_other_delimiter(sample[-1]):
            weight *= _UNLIKELY
        if self.is_list and len(self.rows) < _FEWEST_NAMED_ROWS:
            weight /= 5
        if self._is_headed:
            weight *= 2
        # Any text splits at spaces, and any is a single column.
        return weight * (0.9 if shape.is_spaced else 1) * (0.8 if shape.width == 1 else 1)

    def _has_other_delimiter(self, row: SplitLine) -> bool:
        """Whether one is left inside a row's cells, or would have made a header of the line above the rows."""
        pattern = r"[a-z]\d?[,;][-\d]" if self.shape.is_spaced else r"\t"
        top = self.above[-1].text if self.above and self.shape.is_spaced and not self.names else ""
        marks = [mark for mark in ",;" if f"{mark} " not in top and not top.startswith("#")]  # else it is prose
        would_head = any(0 < top.count(mark) == row.text.count(mark) for mark in marks)
        return would_head or any(re.search(pattern, cell) for cell in row.cells[:_WEIGHED_ROWS])

    def is_table_above(self, main: "RowRun") -> bool:
        """Whether this is a table of its own, or the start of the main one, and not its settings."""
        shared, count = (set(self.names) & set(main.names)) - _SETTINGS_NAMES, len(self.rows)
        if main.header.names and main.header.names.cells in (line.cells for line in self.above):
            return True
        if 2 * len(shared) > len(self.names) or (shared and self.shape.width == main.shape.width):
            return True
        if self.is_list and main.is_list:
            return bool(self.names) and count >= _FEWEST_UNHEADED_ROWS
        if self.is_list:
            return self.is_table and count >= max(_FEWEST_NAMED_ROWS, len(main.rows))
        is_alike = self.shape.kinds[0] == main.shape.kinds[0] and all(main.shape.role(r) == "row" for r in self.rows)
        if self.shape.kinds[0] != "text":
            return self.is_table or (is_alike and (count > 1 or bool(self.names)))
        is_start = is_alike and len(self.names) == self.shape.width
        return self.is_table and (is_start or count >= min(_FEWEST_NAMED_ROWS, len(main.rows)))

    def is_minor_beside(self, main: "RowRun") -> bool:
        """Whether a table is only part of the preamble of a later one: small beside it, and about something else."""
        is_small = _MINOR_RATIO * len(self.rows) <= len(main.rows) or len(self.rows) < min(3, len(main.rows))
        is_apart = self.rows[-1].number + 1 < main.line
        is_unlike = self.shape.kinds != main.shape.kinds or len(self.rows) == 1
        is_other = self.shape.width != main.shape.width or (is_apart and is_unlike)
        return is_small and is_other and set(self.names).isdisjoint(main.names)


def find_runs(lines: list[SplitLine], dialect: Dialect) -> Iterator[RowRun]:
    """Among some lines, none of them blank."""
    index_of = {line.number: index for index, line in enumerate(lines)}
    # If every row starts with #, those are names.
    stretches = _stretches([line for line in lines if not line.is_comment()])
    stretches = stretches or _stretches([line for line in lines if not line.is_comment(among_names=True)])
    for stretch in stretches:
        top = index_of[stretch[0].number]
        shape = RowShape(_of_header_width(stretch, lines[top - 1]) if top else stretch, dialect)
        rows = [row for row in shape.rows if shape.role(row) == "row"] or shape.rows
        above = lines[max(top - _HEADING_LINES, 0) : index_of[rows[0].number]]
        yield RowRun(above, rows, shape, is_alone=len(stretches) == 1 and top < 2)


def _of_header_width(stretch: list[SplitLine], above: SplitLine) -> list[SplitLine]:
    """Where the first rows, or half of all, have their header's width, those of another are damaged."""
    rows = [row for row in stretch if len(row.cells) == len(above.cells)]
    are_first = rows[:2] == stretch[:2] and all(row.kinds[-1] in VALUES for row in rows[:2])
    return rows if not above.value_count and (are_first or 2 * len(rows) >= len(stretch)) else stretch


def _stretches(lines: list[SplitLine]) -> list[list[SplitLine]]:
    """The lines that hold values, parted wherever a table may end."""
    stretches: list[list[SplitLine]] = []
    with_values = [index for index, line in enumerate(lines) if line.value_count]
    for before, index in pairwise([-1, *with_values]):
        if before < 0 or _may_end_between(lines[before], lines[before + 1 : index], lines[index]):
            stretches.append([])
        stretches[-1].append(lines[index])
    return stretches


def _may_end_between(upper: SplitLine, between: list[SplitLine], lower: SplitLine) -> bool:
    """It takes two signs: a blank line, a change in the cells' kinds, and each word that could be a name."""
    is_alike = lower.kinds == upper.kinds or (
        len(lower.cells) == len(upper.cells) and not _words_over_values(lower, upper) + _words_over_values(upper, lower)
    )
    if is_alike and not between:  # as nearly every line is
        return False
    has_gap = lower.number - upper.number > len(between) + 1 + upper.text.count("\n")
    headers = [line for line in between if not (shares_labels(line, lower) or any(map(is_failed_reading, line.cells)))]
    return max((_words_over_values(line, lower) for line in headers), default=0) + has_gap + (not is_alike) >= 2


def _words_over_values(line: SplitLine, other: SplitLine) -> int:
    """In how many cells a line has text where another has a value."""
    return sum(kind == "text" and theirs in VALUES for kind, theirs in zip(line.kinds, other.kinds, strict=False))


class FirstLines(NamedTuple):
    """The first lines of a file, or those after a table, under one dialect."""

    dialect: Dialect
    lines: list[SplitLine]  # blank ones too
    runs: list[RowRun]

    @classmethod
    def split(cls, texts: list[str], first_number: int, dialect: Dialect, source: str) -> "FirstLines":
        lines: list[SplitLine] = []
        index, splitter = 0, dialect._replace(most_cells=None)
        while index < len(texts):
            text = texts[index]
            if text.count('"') % 2 and not re.match(r"\s*#[\s#]", text):
                record = _whole_record(texts[index:], dialect)
                if record is None and len(lines) > 3 and index > len(texts) // 2:
                    break  # these lines may end inside a cell; if the file does, that is found as it is read
                text = record or text
            splitter = dialect if text.rstrip().endswith(_FREE_TEXT) else splitter
            lines.append(splitter.split(first_number + index, text))
            if len(lines[-1].cells) > limits.COLUMNS:
                raise DataError(f"{source} has {len(lines[-1].cells):,} columns; the limit is {limits.COLUMNS:,}")
            index += text.count("\n") + 1
        return cls(dialect, lines, list(find_runs([line for line in lines if not line.is_blank], dialect)))

    @classmethod
    def in_best_dialect(cls, texts: list[str], first_number: int, options: ReadOptions, source: str) -> "FirstLines":
        """The delimiter is the one under which the most text reads as a table."""
        text = "\n".join(texts)
        marks = [mark for mark in _DELIMITERS if mark in text or (mark == SPACES and "\t" in text)]
        if "," not in marks or options.decimal == ",":  # the table may be a single column
            marks.append(";" if "," in marks else ",")
        tried = []
        for mark in [options.delimiter] if options.delimiter else marks:
            tried.append(cls.split(texts, first_number, Dialect(mark, options, _most_cells(texts, mark)), source))
            if tried[-1]._is_one_table():
                break
        return max(tried, key=cls._weight) if len(tried) > 1 else tried[0]

    def _is_one_table(self) -> bool:
        if len(self.runs) != 1 or not self.runs[0].names or self.runs[0].shape.width == 1:
            return False
        return len(self.runs[0].shape.rows) >= max(_SURE_ROWS, _SURE_SHARE * len(self.lines))

    def _weight(self) -> float:
        if self.runs:
            return max(run.weight for run in self.runs)
        # Words alone count for next to nothing: by the columns on which all lines agree.
        widths = {len(line.cells) for line in self._uncommented()}
        return 1e-6 * (widths.pop() if len(widths) == 1 and not self.dialect.is_spaced else 0.5)

    def _uncommented(self) -> list[SplitLine]:
        return [line for line in self.lines if not line.is_blank and not line.is_comment(among_names=True)]

    def tables(self) -> list[RowRun]:
        """The runs that are tables, down to the heaviest. With no values to go by, the first line shows the width."""
        if not self.runs:
            lines = self._uncommented()
            return [RowRun([], lines, RowShape(lines[:1], self.dialect))] if lines else []
        main = max(reversed(self.runs), key=lambda run: run.weight) if len(self.runs) > 1 else self.runs[0]
        return [*(run for run in self.runs if run.line < main.line and run.is_table_above(main)), main]


def _most_cells(texts: list[str], delimiter: str) -> int | None:
    """The number of columns, where the last is free text."""
    for text in texts[:10] if delimiter == SPACES else ():
        for name in _FREE_TEXT:
            if text.rstrip().endswith(" " + name):
                return len(text.split()) - name.count(" ")
    return None


def _whole_record(texts: list[str], dialect: Dialect) -> str | None:
    """The first line with those that follow it, where a quoted cell runs on and then closes properly."""
    mark = r" \t" if dialect.is_spaced else re.escape(dialect.delimiter)
    padding = "" if dialect.is_spaced else " *+"
    cell = rf'(?:{padding}"(?:[^"]++|"")*+"{padding}|(?!{padding}")[^{mark}\n]*+)'
    record = re.match(rf"{cell}(?:[{mark}]{cell})*+(?=\n)", "\n".join(texts) + "\n")
    return record[0] if record else None
