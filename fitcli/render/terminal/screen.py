"""A report for people, built line by line to fit the terminal's width."""

import io
import math
import os
import random
import re
import sys
from collections.abc import Iterable, Sequence
from itertools import repeat
from typing import Literal, NamedTuple, cast

from rich.cells import cell_len

from fitcli.render.text import USUAL_DIGITS, inert, number
from fitcli.render.widths import shortened, wrapped

# rich draws a random number as it loads, which would move the stream of a caller who has seeded Python's generator.
_random_state = random.getstate()
try:
    from rich.console import Console
    from rich.segment import Segment, Segments
    from rich.style import Style
finally:
    random.setstate(_random_state)

Line = list[tuple[str, str]]  # runs of text, each with a rich style
# What some lines are to the report, which decides where they go in a window that is too short for all of it.
Part = Literal[
    "verdict",  # the equation, or the winner
    "answer",
    "detail",  # such as the working of J
    "afterword",  # a detail that follows the plots
]
APART = "   "  # between the items of a line

_GUTTER = 2
_PIPED_WIDTH = 80
_LEAST_WIDTH = 30
_LEAST_COLUMN_WIDTH = 8
_NAME_SHARE = 0.4  # of the width, which a column of names may take before other columns go
_BRIEF_DIGITS = 4
_LEAST_SAMPLED_ROWS = 5
_LINES_BESIDE_A_SAMPLE = 14  # the verdict, the prompt, and a plot's frame; the plot and the table share the rest


class TableColumn(NamedTuple):
    title: str
    cells: Sequence[str]
    is_text: bool = False
    spare: int = 0  # when space is short the highest goes first; 0 never goes


def width_of(line: Line) -> int:
    return sum(cell_len(text) for text, _ in line)


class Screen:
    def __init__(self, digits: int = USUAL_DIGITS, ascii_only: bool = False, is_plain: bool = False) -> None:
        """`is_plain` is for a result printed from Python: without colour, and of a fixed size."""
        self.digits, self.ascii_only, self.is_plain = digits, ascii_only, is_plain
        self._console = Console(color_system=None if is_plain or os.environ.get("NO_COLOR") else "auto")
        is_window = not is_plain and sys.stdout.isatty()
        is_sized = is_window or (not is_plain and "COLUMNS" in os.environ)
        self.width = max(self._console.width, _LEAST_WIDTH) if is_sized else _PIPED_WIDTH
        self.height = self._console.height if is_window else None
        self.lines: list[Line] = []
        self._part_starts: list[tuple[int, Part]] = [(0, "answer")]

    @property
    def has_colour(self) -> bool:
        return self._console.color_system is not None

    # Numbers and names

    def number(self, value: float, error: float = math.nan) -> str:
        """An estimate, or an end of its interval, is shown at least to the second digit of its standard `error`."""
        return number(value, self.digits, error)

    def brief(self, value: float) -> str:
        """Writes fewer digits, for a figure whose last ones decide nothing, such as t or p."""
        return number(value, _BRIEF_DIGITS if self.digits == USUAL_DIGITS else self.digits)

    def numbers(
        self, title: str, values: Iterable[float], spare: int = 0, errors: Iterable[float] | None = None
    ) -> TableColumn:
        cells = map(self.number, values, repeat(math.nan) if errors is None else errors)
        return TableColumn(title, list(cells), spare=spare)

    def briefs(self, title: str, values: Iterable[float], spare: int = 0) -> TableColumn:
        return TableColumn(title, list(map(self.brief, values)), spare=spare)

    def shown(self, text: str) -> str:
        return inert(text, self.ascii_only)

    def shortened(self, text: str, width: int) -> str:
        return shortened(text, width, self.shown("…"))

    # Parts

    def begin(self, part: Part) -> None:
        self._part_starts.append((len(self.lines), part))

    def lines_of(self, *parts: Part) -> list[Line]:
        ends = [start for start, _ in self._part_starts[1:]] + [len(self.lines)]
        lines: list[Line] = []
        for (start, part), end in zip(self._part_starts, ends, strict=True):
            if part in parts:
                lines += self.lines[start:end]
        return lines

    def sampled_rows(self, most: int) -> int:
        """For a table that shows only some of its rows: how many leave room for a plot in this window."""
        if self.height is None:
            return most
        return min(most, max((self.height - _LINES_BESIDE_A_SAMPLE) // 2, _LEAST_SAMPLED_ROWS))

    # Writing

    def gap(self) -> None:
        if self.lines and self.lines[-1]:
            self.lines.append([])

    def flowed(self, items: Iterable[Line], between: str, width: int, indent: str = "") -> list[Line]:
        """Items set side by side, with a new line rather than a break inside one."""
        lines: list[Line] = []
        for item in items:
            if lines and width_of(lines[-1]) + len(between) + width_of(item) <= width:
                lines[-1] += [(between, ""), *item]
            else:
                lines.append([(indent if lines else "", ""), *item])
        return lines

    def items(self, texts: Iterable[str], between: str = APART, style: str = "", indent: str = "") -> None:
        room = self.width - len(indent)
        pieces: list[str] = []
        for text in map(self.shown, texts):
            pieces += wrapped(text, room) if cell_len(text) > room else [text]
        self.lines += self.flowed(([(piece, style)] for piece in pieces if piece), between, self.width, indent)

    def prose(self, text: str, style: str = "") -> None:
        self.items(text.split(" "), " ", style)

    def table(self, columns: Sequence[TableColumn], marked: int | None = None) -> list[str]:
        """Lesser columns go, then names shrink, but a number is never cut. Returns the titles that stayed."""
        kept = self._with_room([self._set(column) for column in columns])
        widths = self._widths(kept)
        for row, cells in enumerate(zip(*([column.title, *column.cells] for column in kept), strict=True)):
            texts = []
            for column, width, cell in zip(kept, widths, cells, strict=True):
                cell = self.shortened(cell, width)
                padding = " " * (width - cell_len(cell))
                texts.append(cell + padding if column.is_text else padding + cell)
            style = "bold" if row - 1 == marked else ""
            self.lines.append([((" " * _GUTTER).join(texts).rstrip(), style if row else "underline")])
        titles = {column.title for column in kept}
        return [column.title for column in columns if self.shown(column.title) in titles]

    def in_runs(self, names: TableColumn, columns: Sequence[TableColumn]) -> list[list[TableColumn]]:
        """The columns in as few runs as will each fit beside the names."""
        runs: list[list[TableColumn]] = [[]]
        for column in columns:
            widths = [_width(self._set(each)) for each in (*runs[-1], column)]
            if runs[-1] and self._excess([min(_width(names), int(self.width * _NAME_SHARE)), *widths]) > 0:
                runs.append([])
            runs[-1].append(column)
        return runs

    def _set(self, column: TableColumn) -> TableColumn:
        cells = list(map(self.shown, column.cells)) if column.is_text else _aligned(column.cells)
        return column._replace(title=self.shown(column.title), cells=cells)

    def _excess(self, widths: Sequence[int]) -> int:
        return sum(widths) + _GUTTER * (len(widths) - 1) - self.width

    def _with_room(self, columns: list[TableColumn]) -> list[TableColumn]:
        most_for_names = int(self.width * _NAME_SHARE)
        wanted = [min(_width(column), most_for_names) if column.is_text else _width(column) for column in columns]
        kept = list(range(len(columns)))
        while self._excess([wanted[at] for at in kept]) > 0 and (sparest := max(columns[at].spare for at in kept)):
            kept = [at for at in kept if columns[at].spare != sparest]
        return [columns[at] for at in kept]

    def _widths(self, columns: list[TableColumn]) -> list[int]:
        """The widest shrink first."""
        widths = list(map(_width, columns))
        for at in sorted(range(len(columns)), key=lambda at: -widths[at]):
            numbers = [] if columns[at].is_text else columns[at].cells
            least = max([_LEAST_COLUMN_WIDTH, *map(len, numbers)])
            widths[at] -= max(min(self._excess(widths), widths[at] - least), 0)
        return widths

    def text(self) -> str:
        segments = []
        for line in self.lines:
            segments += [Segment(text, Style.parse(style) if style else None) for text, style in line]
            segments.append(Segment.line())
        text = io.StringIO()
        colours = cast(Literal["auto"] | None, self._console.color_system)
        console = Console(file=text, color_system=colours, legacy_windows=False, force_jupyter=False)
        console.print(Segments(segments), crop=False)
        return text.getvalue()


def _width(column: TableColumn) -> int:
    return max(map(cell_len, [column.title, *column.cells]))


def _aligned(cells: Sequence[str]) -> list[str]:
    """Numbers padded so that their decimal points line up, and the stroke of n/a with them."""
    points = [found.start() if (found := re.search(r"[.e/]", cell)) else len(cell) for cell in cells]
    before = max(points, default=0)
    after = max((len(cell) - point for cell, point in zip(cells, points, strict=True)), default=0)
    return [(" " * (before - point) + cell).ljust(before + after) for cell, point in zip(cells, points, strict=True)]
