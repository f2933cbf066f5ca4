"""An explorer as lines of text: its numbers above, the linked panels between, and the keys below."""

import re
from typing import NamedTuple

import numpy as np

from fitcli.arrays import Array
from fitcli.commands.landscape import Surface
from fitcli.explore.explorer import RULES, Explorer
from fitcli.render.charts.chart import Chart
from fitcli.render.charts.cost_charts import steps_chart
from fitcli.render.charts.descent_charts import RowsPanel, linked_map
from fitcli.render.screens.wording import parameter_labels
from fitcli.render.terminal.plot import LEAST_LINES, chart_lines, side_by_side
from fitcli.render.terminal.screen import APART, Line, Screen
from fitcli.rounding import round_down

_GUTTER = 2
_LEAST_THIRD = 38  # columns for each panel, to show both bowls
_LEAST_WIDTH = 12
_SQUARE = 0.6  # lines for each column of a panel, with its names and legend, whose plot looks square


class _MapArea(NamedTuple):
    """The cells inside the frame of a map."""

    surface: Surface
    left: int
    top: int
    columns: int
    rows: int

    def place(self, column: int, row: int) -> Array | None:
        """The place on the map at the middle of a cell, or None outside the frame."""
        shares = np.array([(column - self.left + 0.5) / self.columns, 1 - (row - self.top + 0.5) / self.rows])
        low, high = self.surface.ends
        return low + shares[: len(low)] * (high - low) if ((shares > 0) & (shares < 1)).all() else None


class ExplorerView:
    def __init__(self, explorer: Explorer, screen: Screen) -> None:
        self._explorer, self._screen = explorer, screen
        self._descents, self._rows = explorer.descents, RowsPanel(explorer.descents)
        self._areas: list[_MapArea] = []

    def lines(self, width: int, height: int, *, is_playing: bool) -> list[Line]:
        """Where the window is too small for all, it is the panels that are cut."""
        above, below = self._numbers(), self._keys(width, is_playing)
        room = max(height - len(above) - len(below), 0)
        panels = self._panels(width, room, top=len(above))[:room]
        return [*above, *panels, *[[]] * (room - len(panels)), *below]

    def click(self, column: int, row: int) -> None:
        for area in self._areas:
            if (place := area.place(column, row)) is not None:
                self._explorer.move_to(area.surface, place)

    def _numbers(self) -> list[Line]:
        """Always three lines, so that the panels stay where they are. A message takes the place of the last."""
        explorer, screen, method = self._explorer, self._screen, self._explorer.method
        labels, limit = parameter_labels(explorer.heading), explorer.alpha_limit
        state = [f"{labels[at]} = {screen.number(explorer.theta[at])}" for at in explorer.indices]
        state.append(f"J = {screen.number(explorer.cost)}")
        gradient = [f"gradient = {', '.join(map(screen.brief, explorer.gradient))}", f"step {explorer.steps:,}"]
        if (bowl := explorer.descents.maps[-1]).coordinates:
            state.append(f"standardised θ = {', '.join(map(screen.brief, bowl.place(explorer.theta)))}")
            gradient[0] = f"standardised {gradient[0]}"
        if method.name == "gd" and method.alpha:
            gradient.append(f"α = {method.alpha:g}" + (f" (limit {round_down(limit, 3):g})" if limit else ""))
        settings = [explorer.rule, explorer.model.loss.label, "standardised" if method.standardises else "not scaled"]
        settings += [f"{labels[at]} held at {screen.number(x)}" for at, x in explorer.model.parameters.held.items()]
        last = ([explorer.message], "bold reverse") if explorer.message else (settings, "dim")
        return [[(screen.shown(APART.join(texts)), style)] for texts, style in ((state, "bold"), (gradient, ""), last)]

    def _keys(self, width: int, is_playing: bool) -> list[Line]:
        arrows = "arrows" if self._screen.ascii_only else "←↑↓→"
        keys = {
            f"{arrows}/click": "move",
            "s": "step",
            "space": "pause" if is_playing else "play ",
            "+/-": "α",
            "a": "auto α",
            "z": "scaling",
            "l": "loss",
        }
        keys |= {str(number): rule for number, rule in enumerate(RULES, 1)}
        keys |= {"d": "direct answer", "r": "reset", "q": "quit"}
        items: list[Line] = [
            [(key, "bold"), (" ", ""), (self._screen.shown(text), "reverse" if text == self._explorer.rule else "")]
            for key, text in keys.items()
        ]
        return self._screen.flowed(items, "  ", width)

    def _panels(self, width: int, height: int, top: int) -> list[Line]:
        explorer, trail = self._explorer, self._explorer.trail
        if explorer.descents is not self._descents:
            self._descents, self._rows = explorer.descents, RowsPanel(explorer.descents)
        maps = self._descents.maps if width >= 3 * _LEAST_THIRD + 2 * _GUTTER else self._descents.maps[-1:]
        charts: list[Chart] = [
            self._rows.at({"h": explorer.theta}),
            *(linked_map(surface, {"descent": trail}, "h") for surface in maps),
        ]
        stride = max((width + _GUTTER) // len(charts), _LEAST_WIDTH)
        # Panels that are much taller than wide would make a round bowl look narrow, so J by step gets the rest.
        spare = height - int(_SQUARE * stride)
        spare = spare if spare >= LEAST_LINES else 0
        blocks = [chart_lines(self._screen, chart, stride - _GUTTER, height - spare) for chart in charts]
        self._areas = [
            _area_of(surface, block, number * stride, top)
            for number, (surface, block) in enumerate(zip(maps, blocks[1:], strict=True), 1)
        ]
        below = chart_lines(self._screen, steps_chart([("", trail)]), width, spare) if spare else []
        return [*side_by_side(blocks, stride), *below]


def _area_of(surface: Surface, block: list[Line], left: int, top: int) -> _MapArea:
    """Finds a map's frame in its lines: the top and the bottom are those that hold only corners and a rule."""
    texts = ["".join(text for text, _ in line) for line in block]
    first, *_, last = (row for row, text in enumerate(texts) if re.fullmatch(r" *[┌└+][─┬+-]+[┐┘+]", text))
    margin = len(texts[first]) - len(texts[first].lstrip()) + 1
    return _MapArea(surface, left + margin, top + first + 1, len(texts[first]) - margin - 1, last - first - 1)
