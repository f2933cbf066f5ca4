"""The screens of cost and sweep."""

import math
from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from fitcli.arrays import Array
from fitcli.commands.scene import Scene
from fitcli.render.charts.results import cost_charts, sweep_charts
from fitcli.render.screens.fit import equation as right_side
from fitcli.render.screens.fit import rows_text
from fitcli.render.terminal.plot import show_charts
from fitcli.render.terminal.screen import Column, Screen
from fitcli.render.text import number, theta_symbol
from fitcli.rounding import round_step

if TYPE_CHECKING:
    from fitcli.commands.cost import CostResult, Guess
    from fitcli.commands.sweep import SweepResult

_MOST_WORKED_ROWS = 20
_MOST_SWEEP_ROWS = 25
_MOST_GRID_SIDE = 7


def show_costs(screen: Screen, result: "CostResult", with_plot: bool) -> None:
    scene, labels = result.scene, [f"#{number}" for number in range(1, len(result.guesses) + 1)]
    assert scene is not None

    def equation(guess: "Guess") -> list[str]:
        return ["h =", *right_side(screen, result.heading, guess.theta)]

    for label, guess in zip(labels, result.guesses, strict=True):
        screen.gap()
        screen.items([*[label] * (len(labels) > 1), *equation(guess)], " ", "bold", indent="    ")
        excess = [] if math.isnan(guess.excess) else [f"above the minimum by {screen.number(guess.excess)}"]
        screen.items([f"J = {screen.number(guess.cost)}", f"MSE = {screen.number(guess.mse)}", *excess])
        slopes = [screen.number(slope) + "," for slope in guess.gradient[:100].tolist()]
        screen.items(
            ["gradient =", *slopes[:-1], slopes[-1][:-1] + ", …" * (len(guess.theta) > 100)], " ", indent="    "
        )
        if scene.rows <= _MOST_WORKED_ROWS:
            screen.gap()
            screen.table(_working(screen, scene, guess))
    screen.gap()
    if result.best:
        screen.items(
            ["best:", *equation(result.best), f"with J = {screen.number(result.best.cost)}"], " ", indent="    "
        )
    positive = [f"positive class: {scene.classes[1]}"] if scene.classes else []
    screen.items([rows_text(result.heading.rows), *positive], style="dim")
    if with_plot:
        show_charts(screen, cost_charts(result))


def _working(screen: Screen, scene: Scene, guess: "Guess") -> list[Column]:
    sample, fitted = scene.sample, scene.fitted(guess.point)
    columns = [screen.numbers(each.name, each.values, 1 + at) for at, each in enumerate(scene.dimensions)]
    columns += [screen.numbers("y", sample.y), screen.numbers("h", fitted), screen.numbers("h - y", fitted - sample.y)]
    if scene.loss.name == "log":
        columns.append(screen.numbers("log loss", scene.loss.value(scene.scores(guess.point), sample.y)))
    else:
        columns.append(screen.numbers("(h - y)²", (fitted - sample.y) ** 2))
    return columns + ([] if sample.weights is None else [screen.numbers("weight", sample.weights, 1)])


def show_sweep(screen: Screen, result: "SweepResult") -> None:
    surface = result.surface
    symbols = list(map(theta_symbol, surface.parameters))
    at, cost = surface.grid_minimum
    labels = [_distinct(screen, grid) for grid in surface.grids]
    indices = [int(np.searchsorted(grid, value)) for grid, value in zip(surface.grids, at, strict=True)]
    where = ", ".join(
        f"{symbol} = {texts(index)}" for symbol, texts, index in zip(symbols, labels, indices, strict=True)
    )
    screen.items([f"lowest J on the grid = {screen.number(cost)}", f"at {where}"], " ", "bold")
    if surface.lowest is not None and screen.number(result.least_cost) != screen.number(cost):
        exact = ", ".join(f"{symbol} = {screen.number(x)}" for symbol, x in zip(symbols, surface.lowest, strict=True))
        screen.items([f"minimum J = {screen.number(result.least_cost)}", f"at {exact}"], " ")
    held = [
        f"{theta_symbol(parameter)} ({term}) {'held' if is_given else 'fitted'} at {screen.number(value)}"
        for parameter, term, value, is_given in result.held
    ]
    swept = [f"{symbol} is {term}" for symbol, term in zip(symbols, surface.terms, strict=True)]
    rest = [f"and {len(held) - 12:,} more"] * (len(held) > 12)
    screen.items([*swept, *held[:12], *rest, rows_text(result.rows)], style="dim")
    if len(symbols) == 1:
        rows = _spread(len(surface.costs), _MOST_SWEEP_ROWS, indices[0])
        marks = Column("", ["← lowest" * (row == indices[0]) for row in rows], is_text=True)
        columns = [Column(symbols[0], list(map(labels[0], rows))), screen.numbers("J", surface.costs[rows]), marks]
        screen.gap()
        screen.table(columns, rows.index(indices[0]))
        if len(rows) < len(surface.costs):
            screen.prose(f"{len(rows)} of {len(surface.costs):,} points; --format csv has them all", "dim")
    elif not result.pictures:
        rows, across = (
            _spread(len(g), _MOST_GRID_SIDE, index) for g, index in zip(surface.grids, indices, strict=True)
        )
        columns = [
            screen.numbers(f"{symbols[1]}={labels[1](column)}", surface.costs[rows, column], abs(column - indices[1]))
            for column in across
        ]
        screen.gap()
        screen.table([Column(symbols[0], list(map(labels[0], rows))), *columns], rows.index(indices[0]))
    show_charts(screen, sweep_charts(result))


def _distinct(screen: Screen, grid: Array) -> Callable[[int], str]:
    """Labels for a grid's points, with more digits than usual if neighbours would look the same."""
    needed = math.ceil(math.log10(np.abs(grid).max() / max(grid[1] - grid[0], 1e-300))) + 1
    return lambda index: number(grid[index], min(max(screen.digits, needed), 17))


def _spread(count: int, most: int, including: int) -> list[int]:
    stride = 1 if count <= most else int(round_step(count - 1, most - 1))
    return sorted({*range(0, count, stride), count - 1, including})
