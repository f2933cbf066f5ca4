"""The screen of sweep."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fitcli.arrays import Array
from fitcli.commands.sweep import SweepResult
from fitcli.render.screens import wording
from fitcli.render.terminal.screen import Screen, TableColumn
from fitcli.render.text import number, steps_text, theta_symbol

_MOST_ROWS = 25
_MOST_GRID_SIDE = 7
_ALL_DIGITS = 17


class _Swept(NamedTuple):
    name: str
    points: int
    label: Callable[[int], str]  # of a point on its grid
    lowest: int  # the point at which J is lowest


def show_sweep(screen: Screen, result: SweepResult, with_plots: bool) -> None:
    surface = result.surface
    names = surface.terms if result.heading.curve else list(map(theta_symbol, surface.parameters))
    lowest, cost = surface.grid_minimum
    swept = [
        _Swept(name, len(grid), _labeller(screen, grid), int(np.searchsorted(grid, value)))
        for name, grid, value in zip(names, surface.grids, lowest, strict=True)
    ]
    screen.begin("verdict")
    where = ", ".join(f"{each.name} = {each.label(each.lowest)}" for each in swept)
    screen.items([f"lowest J on the grid = {screen.number(cost)}", f"at {where}"], " ", "bold")
    if surface.lowest is not None and screen.number(result.least_cost) != screen.number(cost):
        exact = ", ".join(f"{name} = {screen.number(x)}" for name, x in zip(names, surface.lowest, strict=True))
        screen.items([f"minimum J = {screen.number(result.least_cost)}", f"at {exact}"], " ")
    if run := result.history:
        end = ", ".join(
            f"{name} = {screen.number(x)}" for name, x in zip(names, surface.place(run.thetas[-1]), strict=True)
        )
        screen.items([f"{steps_text(run)}:", f"J = {screen.number(run.costs[-1])}", f"at {end}"], " ")
    screen.items(_circumstances(screen, result), style="dim")
    screen.begin("answer")
    if len(swept) == 1:
        _show_line(screen, surface.costs, swept[0], screen.sampled_rows(_MOST_ROWS) if with_plots else _MOST_ROWS)
    elif not with_plots:
        _show_grid(screen, surface.costs, *swept)


def _circumstances(screen: Screen, result: SweepResult) -> list[str]:
    """A curve's parameters go by their own names, and those of terms by θ."""
    heading, surface, texts = result.heading, result.surface, []
    if not heading.curve:
        texts += [
            f"{theta_symbol(name)} is {term}" for name, term in zip(surface.parameters, surface.terms, strict=True)
        ]
    for held in result.held[: wording.MOST_NAMED_VALUES]:
        name = held.term if heading.curve else f"{theta_symbol(held.parameter)} ({held.term})"
        texts.append(f"{name} {'held' if held.is_given else 'fitted'} at {screen.number(held.value)}")
    if len(result.held) > wording.MOST_NAMED_VALUES:
        texts.append(f"and {len(result.held) - wording.MOST_NAMED_VALUES:,} more")
    return [*texts, wording.rows_text(heading.rows), *wording.cost_settings(screen, heading, {})]


def _show_line(screen: Screen, costs: Array, swept: _Swept, most: int) -> None:
    rows = wording.spread(swept.points, most, swept.lowest)
    columns = [
        TableColumn(swept.name, list(map(swept.label, rows))),
        screen.numbers("J", costs[rows]),
        TableColumn("", ["← lowest" if row == swept.lowest else "" for row in rows], is_text=True),
    ]
    screen.gap()
    screen.table(columns, rows.index(swept.lowest))
    if len(rows) < swept.points:
        screen.prose(f"{len(rows)} of {swept.points:,} points; --format csv has them all", "dim")


def _show_grid(screen: Screen, costs: Array, down: _Swept, across: _Swept) -> None:
    """Where columns must go, those nearest the lowest J stay."""
    rows = wording.spread(down.points, _MOST_GRID_SIDE, down.lowest)
    columns = [
        screen.numbers(f"{across.name}={across.label(at)}", costs[rows, at], abs(at - across.lowest))
        for at in wording.spread(across.points, _MOST_GRID_SIDE, across.lowest)
    ]
    screen.gap()
    screen.table([TableColumn(down.name, list(map(down.label, rows))), *columns], rows.index(down.lowest))


def _labeller(screen: Screen, grid: Array) -> Callable[[int], str]:
    """Labels a grid's points, with more digits than usual if neighbours would look the same."""
    step = max(grid[1] - grid[0], np.finfo(float).tiny)
    needed = math.ceil(math.log10(np.abs(grid).max()) - math.log10(step)) + 1
    return lambda index: number(grid[index], min(max(screen.digits, needed), _ALL_DIGITS))
