"""A report for people, built line by line to fit the terminal's width."""

import io
import os
import re
import sys
from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple, cast

from rich.cells import cell_len, chop_cells
from rich.console import Console
from rich.segment import Segment, Segments
from rich.style import Style

from fitcli.render.text import inert, number

Line = list[tuple[str, str]]  # runs of text, each with a rich style
GUTTER = 2


class Column(NamedTuple):
    title: str
    cells: Sequence[str]
    is_text: bool = False
    spare: int = 0  # when space is short the highest goes first; 0 never goes


def width_of(line: Line) -> int:
    return sum(cell_len(text) for text, _ in line)


def _aligned(cells: Sequence[str]) -> list[str]:
    """Numbers padded so that their decimal points line up."""
    points = [found.start() if (found := re.search(r"[.e]", cell)) else len(cell) for cell in cells]
    before = max(points, default=0)
    after = max((len(cell) - point for cell, point in zip(cells, points, strict=True)), default=0)
    return [(" " * (before - point) + cell).ljust(before + after) for cell, point in zip(cells, points, strict=True)]


class Screen:
    def __init__(self, digits: int = 6, ascii_only: bool = False, is_plain: bool = False) -> None:
        """`is_plain` is for text that goes to no terminal: without colour, and of a fixed size."""
        self.digits, self.ascii_only = digits, ascii_only
        self._console = Console(color_system=None if is_plain or os.environ.get("NO_COLOR") else "auto")
        self.has_colour = self._console.color_system is not None
        is_sized = not is_plain and (sys.stdout.isatty() or "COLUMNS" in os.environ)
        self.width = max(self._console.width, 30) if is_sized else 80
        self.height = self._console.height if sys.stdout.isatty() else 24
        self.lines: list[Line] = []

    def number(self, value: float) -> str:
        return number(value, self.digits)

    def brief(self, value: float) -> str:
        """For a figure whose last digits decide nothing, such as t or p."""
        return number(value, 4 if self.digits == 6 else self.digits)

    def numbers(self, title: str, values: Iterable[float], spare: int = 0) -> Column:
        return Column(title, list(map(self.number, values)), spare=spare)

    def shown(self, text: str) -> str:
        return inert(text, self.ascii_only)

    def shortened(self, text: str, width: int) -> str:
        """Both ends are kept, since names often differ only at one of them."""
        if cell_len(text) <= width:
            return text
        dots = self.shown("…")
        room = max(width - len(dots), 4)
        return chop_cells(text, room - room // 2)[0] + dots + chop_cells(text[::-1], room // 2)[0][::-1]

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

    def items(self, texts: Iterable[str], between: str = "   ", style: str = "", indent: str = "") -> None:
        room = self.width - len(indent)
        parts = (self.shown(text) for text in texts)
        words = (word for part in parts for word in (part.split(" ") if cell_len(part) > room else [part]))
        pieces = (piece for word in words for piece in chop_cells(word, room))
        self.lines += self.flowed(([(piece, style)] for piece in pieces), between, self.width, indent)

    def prose(self, text: str, style: str = "") -> None:
        self.items(text.split(" "), " ", style)

    def table(self, columns: Sequence[Column], marked: int | None = None) -> list[str]:
        """Lesser columns go, then names shrink, but a number is never cut. Returns the titles that stayed."""
        texts = [
            [self.shown(column.title), *(map(self.shown, column.cells) if column.is_text else _aligned(column.cells))]
            for column in columns
        ]
        widths = [max(map(cell_len, cells)) for cells in texts]
        wanted = [min(w, self.width * 2 // 5) if c.is_text else w for c, w in zip(columns, widths, strict=True)]
        kept = list(range(len(columns)))

        def excess(sizes: list[int]) -> int:
            return sum(sizes[at] + GUTTER for at in kept) - GUTTER - self.width

        while excess(wanted) > 0 and (least := max(columns[at].spare for at in kept)):
            kept = [at for at in kept if columns[at].spare != least]
        for at in sorted(kept, key=lambda at: -widths[at]):
            floor = 8 if columns[at].is_text else max(8, *map(len, texts[at][1:]))
            widths[at] -= max(min(excess(widths), widths[at] - floor), 0)
        for row, cells in enumerate(zip(*(texts[at] for at in kept), strict=True)):
            parts = []
            for at, cell in zip(kept, cells, strict=True):
                cell = self.shortened(cell, widths[at])
                padding = " " * (widths[at] - cell_len(cell))
                parts.append(cell + padding if columns[at].is_text else padding + cell)
            style = "underline" if row == 0 else "bold" if row - 1 == marked else ""
            self.lines.append([((" " * GUTTER).join(parts).rstrip(), style)])
        return [columns[at].title for at in kept]

    def text(self) -> str:
        segments = []
        for line in self.lines:
            segments += [Segment(text, Style.parse(style) if style else None) for text, style in line]
            segments.append(Segment.line())
        text = io.StringIO()
        colours = cast(Literal["auto"] | None, self._console.color_system)
        Console(file=text, color_system=colours, legacy_windows=False).print(Segments(segments), crop=False)
        return text.getvalue()
