"""A grid of character cells to draw on. Places are in the unit square, and what lies outside it is clipped.

plotext draws the frame and its ticks. The marks are set with numpy, which is quick enough for a moving picture.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from fitcli.arrays import Array
from fitcli.render.terminal.screen import Line

Cells = tuple[Array, ...]  # rows from the top, and columns
Ticks = tuple[tuple[float, str], ...]  # each with its place and its label

UNPAINTED = -1  # in an array of colours
FRAME_LINES = 3  # its top, its bottom and the ticks' labels
_EDGE = 1e-6  # by which rounding may put a point that is on the frame outside it
_BRAILLE = 0x2800  # the code of a cell without dots, to which each dot adds a bit
_DOT_BITS = np.array([[0x01, 0x08], [0x02, 0x10], [0x04, 0x20], [0x40, 0x80]], np.uint32)  # four down, two across


class Ink(NamedTuple):
    colour: int | None = None  # of the 256
    is_bold: bool = False

    @property
    def rich_style(self) -> str:
        return f"{'bold' * self.is_bold} {'' if self.colour is None else f'color({self.colour})'}".strip()


class Canvas:
    """Later marks cover earlier ones, except that the dots in a cell add up."""

    def __init__(self, columns: int, rows: int) -> None:
        self.columns, self.rows = columns, rows
        self._papers = np.full((rows, columns), UNPAINTED)  # the background of each cell
        self._codes = np.full((rows, columns), ord(" "), np.uint32)  # of its letter
        self._colours = np.full((rows, columns), UNPAINTED)  # of its letter
        self._is_bold = np.zeros((rows, columns), bool)

    def cells(self, x: Array, y: Array, across: int = 1, down: int = 1) -> tuple[Array, Array]:
        """The row and column of each point that is in view, on a grid with so many places to a cell."""
        inside = (np.abs(x - 0.5) <= 0.5 + _EDGE) & (np.abs(y - 0.5) <= 0.5 + _EDGE)
        rows, columns = self.rows * down, self.columns * across
        from_bottom = (y[inside] * rows).astype(int).clip(0, rows - 1)
        return rows - 1 - from_bottom, (x[inside] * columns).astype(int).clip(0, columns - 1)

    def centres(self, across: int = 1, down: int = 1) -> tuple[Array, Array]:
        """x of each column and y of each row, on such a grid."""
        rows, columns = self.rows * down, self.columns * across
        return (np.arange(columns) + 0.5) / columns, 1 - (np.arange(rows) + 0.5) / rows

    def put(self, cells: Cells, letter: str, ink: Ink) -> None:
        self._codes[cells] = ord(letter)
        self._colours[cells] = UNPAINTED if ink.colour is None else ink.colour
        self._is_bold[cells] = ink.is_bold

    def put_dots(self, dots: Cells, ink: Ink) -> None:
        (rows, down), (columns, across) = np.divmod(dots[0], 4), np.divmod(dots[1], 2)
        earlier = self._codes[rows, columns]
        self.put((rows, columns), chr(_BRAILLE), ink)
        kept = np.where(earlier & 0xFF00 == _BRAILLE, earlier, 0)
        np.bitwise_or.at(self._codes, (rows, columns), kept | _DOT_BITS[down, across])

    def fill(self, letters: Array) -> None:
        """A letter for each cell; an empty one leaves it as it is."""
        for letter in sorted(set(letters.ravel().tolist()) - {""}):
            self.put(np.nonzero(letters == letter), letter, Ink())

    def paint(self, colours: Array, *, in_halves: bool) -> None:
        """`colours` has two rows for each of the canvas, which half blocks can show."""
        upper, lower = colours[::2], colours[1::2]
        self._papers = np.where(upper == UNPAINTED, UNPAINTED, lower)
        codes = np.where(upper == UNPAINTED, ord("▄"), ord("▀"))
        is_split = (upper != lower) & in_halves
        self._codes[colours.reshape(self.rows, 2, -1).max(axis=1) != UNPAINTED] = ord(" ")
        self._codes[is_split] = codes[is_split]
        self._colours[is_split] = np.where(upper == UNPAINTED, lower, upper)[is_split]

    def mark(self, x: Array, y: Array, letter: str, ink: Ink) -> None:
        self.put(self.cells(x, y), letter, ink)

    def line(self, x: Array, y: Array, ink: Ink, letter: str | None = None) -> None:
        """Draws a line in braille dots, or in a letter if one is given."""
        x, y = self.along(x, y)
        if letter:
            self.mark(x, y, letter, ink)
        else:
            self.put_dots(self.cells(x, y, across=2, down=4), ink)

    def along(self, x: Array, y: Array) -> tuple[Array, Array]:
        """Points a dot apart along the parts of a line that are in view, by Liang and Barsky's clipping."""
        if len(x) < 2:
            return x, y
        starts, moves = np.array([x[:-1], y[:-1]]), np.array([np.diff(x), np.diff(y)])
        edges = (np.array([-1e-9, 1 + 1e-9])[:, None, None] - starts) / moves
        enter, leave = np.maximum(edges.min(axis=0).max(axis=0), 0), np.minimum(edges.max(axis=0).min(axis=0), 1)
        seen = enter <= leave
        starts, moves = (starts + enter * moves)[:, seen], ((leave - enter) * moves)[:, seen]
        lengths = np.abs(moves * [[2 * self.columns], [4 * self.rows]]).max(axis=0, initial=0)
        counts = np.ceil(lengths).astype(int) + 1
        segment = np.repeat(np.arange(len(counts)), counts)
        step = np.arange(len(segment)) - (np.cumsum(counts) - counts)[segment]
        dots = starts[:, segment] + step / np.maximum(counts - 1, 1)[segment] * moves[:, segment]
        return np.append(dots[0], x), np.append(dots[1], y)

    def lines(self) -> list[Line]:
        """The canvas as lines of text, each cut into runs of one style."""
        looks = np.array([self._colours, self._papers, self._is_bold])
        starts_run = np.abs(np.diff(looks, prepend=UNPAINTED - 1)).sum(axis=0)
        lines = []
        for row, text in enumerate(self._codes.view(f"U{self.columns}").ravel().tolist()):
            starts = np.flatnonzero(starts_run[row]).tolist()
            runs = zip(starts, [*starts[1:], None], looks[:, row, starts].T.tolist(), strict=True)
            lines.append([(text[start:end], _style(*look)) for start, end, look in runs])
        return lines

    def framed_lines(self, x_ticks: Ticks, y_ticks: Ticks) -> list[Line]:
        """The labels of the ticks take room beside the canvas and below it."""
        top, *sides, bottom, labels = _frame(self.columns, self.rows, x_ticks, y_ticks)
        left = top.index("┌") + 1
        rows = [
            [(side[:left], ""), *line, (side[left + self.columns :], "")]
            for side, line in zip(sides, self.lines(), strict=True)
        ]
        return [[(top, "")], *rows, [(bottom, "")], [(labels, "")]]


@lru_cache
def _style(colour: int, paper: int, is_bold: bool) -> str:
    ink = Ink(None if colour == UNPAINTED else colour, is_bold).rich_style
    return ink if paper == UNPAINTED else f"{ink} on color({paper})".strip()


@lru_cache
def _frame(columns: int, rows: int, x_ticks: Ticks, y_ticks: Ticks) -> list[str]:
    """The lines of an empty plot."""
    import plotext

    plotext.terminal.limit(False, False)
    figure = plotext.figure
    figure.clear()
    figure.plot_size(columns + 2 + max((len(label) for _, label in y_ticks), default=0), rows + FRAME_LINES)
    for name, ticks in (("x", x_ticks), ("y", y_ticks)):
        ruler = figure.ruler(name)
        ruler.lim(0, 1)
        ruler.alignment(lim="edge")
        ruler.ticks([min(max(place, 1e-4), 1 - 1e-4) for place, _ in ticks], [label for _, label in ticks])
    return [line.rstrip() for line in figure.build().string(colorless=True).splitlines()]
