"""A plotext figure to draw on. Places are in the unit square, and what lies outside it is clipped.

plotext draws the frame, the ticks and the marks. It aborts the process on a NaN or on a point far outside its
limits, so it is given only points that are in view, and no more of them than it has room for.
"""

import re
from typing import Any, NamedTuple

import numpy as np

from fitcli.arrays import Array
from fitcli.render.charts.axes import distinct
from fitcli.render.terminal.screen import Line

Cells = tuple[Array, ...]  # rows from the top, and columns
Ticks = tuple[Array, list[str]]  # places and labels

UNPAINTED = -1  # in an array of colours
FRAME_LINES = 3  # its top, its bottom and the ticks' labels
_EDGE = 1e-6  # by which rounding may put a point that is on the frame outside it
_BRAILLE = "braille"  # plotext's marker of dots, two across and four down to a cell
_STYLES = {"1": "bold", "2": "dim"}  # by their ANSI codes


class Ink(NamedTuple):
    colour: int | None = None  # of the 256
    style: str | None = None

    @property
    def rich_style(self) -> str:
        return f"{self.style or ''} {'' if self.colour is None else f'color({self.colour})'}".strip()


class Canvas:
    """A grid of character cells, on which later marks cover earlier ones."""

    def __init__(self, columns: int, rows: int) -> None:
        self.columns, self.rows = columns, rows
        self._papers = np.full((rows, columns), UNPAINTED)  # the background of each cell
        self._layers: list[tuple[Cells, str, Ink]] = []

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
        self._layers.append((cells, letter, ink))

    def put_dots(self, dots: Cells, ink: Ink) -> None:
        self.put(dots, _BRAILLE, ink)

    def fill(self, letters: Array) -> None:
        """A letter for each cell; an empty one leaves it as it is."""
        for letter in sorted(set(letters.ravel().tolist()) - {""}):
            self.put(np.nonzero(letters == letter), letter, Ink())

    def paint(self, colours: Array, *, in_halves: bool) -> None:
        """`colours` has two rows for each of the canvas, which half blocks can show."""
        upper, lower = colours[::2], colours[1::2]
        self._papers = np.where(upper == UNPAINTED, UNPAINTED, lower)
        self.put(np.nonzero(self._papers != UNPAINTED), " ", Ink())
        if in_halves:
            for colour in distinct(colours[colours != UNPAINTED]).tolist():
                self.put(np.nonzero((upper == colour) & (lower != colour)), "▀", Ink(colour))
                self.put(np.nonzero((upper == UNPAINTED) & (lower == colour)), "▄", Ink(colour))

    def mark(self, x: Array, y: Array, letter: str, ink: Ink) -> None:
        self.put(self.cells(x, y), letter, ink)

    def line(self, x: Array, y: Array, ink: Ink, letter: str | None = None) -> None:
        """In dots, unless a letter is given."""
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

    def lines(self, ticks: tuple[Ticks, Ticks] | None = None) -> list[Line]:
        """In a frame if it is given the ticks of x and y, whose labels take room beside the canvas."""
        import plotext

        plotext.terminal.limit(False, False)
        figure = plotext.figure
        figure.clear()
        figure.theme("colorless")
        if ticks:
            figure.plot_size(self.columns + 2 + max(map(len, ticks[1][1]), default=0), self.rows + FRAME_LINES)
        else:
            figure.plot_size(self.columns, self.rows)
            figure.axes(False)
        no_ticks: Ticks = (np.empty(0), [])
        for name, (places, labels) in zip("xy", ticks or (no_ticks, no_ticks), strict=True):
            ruler = figure.ruler(name)
            ruler.lim(0, 1)
            ruler.alignment(lim="edge")
            ruler.ticks(places.clip(1e-4, 1 - 1e-4).tolist(), labels)
        for layer in self._layers:
            self._draw(figure, *layer)
        lines = [_runs(text) for text in figure.build().string().splitlines()]
        return [line for line in lines if line] if ticks else lines

    def _draw(self, figure: Any, cells: Cells, symbol: str, ink: Ink) -> None:
        """A marker replaces a cell's background, so each must bring that with it."""
        import plotext

        across, down = (2, 4) if symbol == _BRAILLE else (1, 1)
        x, y = self.centres(across, down)
        rows, columns = np.divmod(distinct(cells[0] * len(x) + cells[1]), len(x))
        papers = self._papers[rows // down, columns // across]
        for paper in distinct(papers).tolist():
            pixel = plotext.pixel(ink.colour, None if paper == UNPAINTED else paper, ink.style)
            points = x[columns[papers == paper]].tolist(), y[rows[papers == paper]].tolist()
            figure.draw(figure.signal(*points, marker=plotext.marker(symbol, pixel=pixel)))


def _runs(text: str) -> Line:
    """From plotext's ANSI codes, in which each run begins with a reset, and without trailing blanks."""
    line = []
    for codes, letters in re.findall(r"((?:\x1b\[[\d;]*m)*)([^\x1b]*)", text):
        words = [_STYLES[code] for code in re.findall(r"\[([12])m", codes)]
        words += [f"color({colour})" for colour in re.findall(r"38;5;(\d+)", codes)]
        words += [f"on color({colour})" for colour in re.findall(r"48;5;(\d+)", codes)]
        if letters:
            line.append((letters, " ".join(words)))
    while line and "on" not in line[-1][1]:
        letters, style = line.pop()
        if letters.strip():
            return [*line, (letters.rstrip(), style)]
    return line
