"""A grid of character cells to draw on. Places are in the unit square, and what lies outside it is clipped."""

from itertools import groupby

import numpy as np

from fitcli.arrays import Array
from fitcli.render.terminal.screen import Line

_BRAILLE = 0x2800
_DOT_BITS = np.array([[1, 8], [2, 16], [4, 32], [64, 128]])  # of a braille letter, by a dot's row and column
_EDGE = 1e-6  # by which rounding may put a point that is on the frame outside it


class Canvas:
    def __init__(self, columns: int, rows: int) -> None:
        self.columns, self.rows = columns, rows
        self.letters = np.full((rows, columns), " ")
        self.inks = np.full((rows, columns), "", object)
        self.papers = np.full((rows, columns), "", object)
        self._dots = np.zeros((rows, columns), np.uint32)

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

    def put(self, cells: tuple[Array, ...], letter: str | Array, ink: str | Array) -> None:
        self.letters[cells], self.inks[cells], self._dots[cells] = letter, ink, 0

    def mark(self, x: Array, y: Array, letter: str, ink: str) -> None:
        self.put(self.cells(x, y), letter, ink)

    def put_dots(self, dots: tuple[Array, ...], ink: str) -> None:
        """On the grid of braille dots, two across and four down to a cell."""
        rows, columns = dots
        cells = rows // 4, columns // 2
        self._dots[cells] = np.where(self.inks[cells] == ink, self._dots[cells], 0)  # a cell has but one ink
        np.bitwise_or.at(self._dots, cells, _DOT_BITS[rows % 4, columns % 2].astype(np.uint32))
        self.letters[cells], self.inks[cells] = (self._dots[cells] + np.uint32(_BRAILLE)).view("U1"), ink

    def line(self, x: Array, y: Array, ink: str, letter: str | None = None) -> None:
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

    def lines(self) -> list[Line]:
        lines = []
        for letters, inks, papers in zip(self.letters.tolist(), self.inks.tolist(), self.papers.tolist(), strict=True):
            styles = (f"{ink} on {paper}".strip() if paper else ink for ink, paper in zip(inks, papers, strict=True))
            runs = groupby(zip(letters, styles, strict=True), key=lambda cell: cell[1])
            lines.append([("".join(letter for letter, _ in run), style) for style, run in runs])
        return lines
