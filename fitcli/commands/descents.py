"""What the pictures and tables of descent need: its runs, the rows, and the maps of J that the runs cross."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from fitcli.arrays import Array
from fitcli.commands.landscape import Landscape, Surface, gradient_at
from fitcli.commands.plot_data import PlotData
from fitcli.core.numerics.basis import Basis
from fitcli.core.numerics.double_double import DoubleDouble
from fitcli.core.solvers.driver import History
from fitcli.errors import UsageError
from fitcli.fitting.models.base import Model
from fitcli.options.spec import Method

_MOST_PATHS = 10
_MOST_LISTED_STEPS = 50
_FIRST_STEPS = 10  # of a longer run, after which the steps that are listed grow apart
_LATER_STEPS = 5


class Descents(NamedTuple):
    """Some runs on one J. A θ that was only guessed is a run of no steps."""

    runs: Mapping[str, History]  # by label
    plot_data: PlotData
    basis: Basis
    best: Array | None  # θ at the minimum
    is_shadow: bool  # more parameters move than a map has axes, so the steps do not lie on it
    maps: Sequence[Surface] = ()  # in the data's units, then standardised if descent is; the steps follow the last

    @classmethod
    def of(cls, model: Model, runs: Mapping[str, History], plot_data: PlotData) -> "Descents":
        best = model.true_minimum.theta if model.true_minimum else None
        is_shadow = len(model.names) - len(model.parameters.held) not in (1, 2)
        return cls(runs, plot_data, model.basis, best, is_shadow)

    def with_maps(self, model: Model, method: Method, indices: list[int] | None = None) -> "Descents":
        """Adds J around the runs, over two parameters: by default the first that are free. The others stay fitted."""
        indices = indices or np.flatnonzero(model.parameters.is_free)[:2].tolist()
        if not indices:
            raise UsageError("there is no path to draw, as every parameter is held")
        landscape = Landscape(model, indices, model.true_minimum, {}, sample=self.plot_data.sample)
        landscapes = filter(None, [landscape, landscape.as_descended(model, method)])
        return self._replace(maps=[each.map_under(self.runs.values()) for each in landscapes])

    def point(self, theta: Array) -> Array:
        """Converts θ to the working coordinates that the plot data uses."""
        return self.basis.to_working.exactly(DoubleDouble(theta)).hi


def with_named_start(method: Method, model: Model, indices: list[int]) -> Method:
    """Where only some parameters move, --init may give just their values, in the order that they were chosen."""
    values = [] if method.init is None or "=" in method.init else method.init.split(",")
    if not len(values) == len(indices) < len(model.names):
        return method
    symbols = model.parameters.symbols
    return method._replace(init=",".join(f"{symbols[at]}={value}" for at, value in zip(indices, values, strict=True)))


def lone_descent(model: Model, method: Method, run: History, plot_data: PlotData, plots: tuple[str, ...]) -> Descents:
    """The run of a fit. It has maps if its path was asked for, or if linked panels can show all that moves."""
    descents = Descents.of(model, {"descent": run}, plot_data)
    is_linked = bool({"linked", "frames"} & {*plots}) and not descents.is_shadow and model.has_direct_method
    return descents.with_maps(model, method) if is_linked or "path" in plots else descents


def rival_descents(model: Model, methods: list[Method], runs: Mapping[str, History]) -> Descents:
    if not runs:
        raise UsageError("there are no paths to draw, as no candidate takes steps", "add --method gd")
    if len(runs) > _MOST_PATHS or not model.has_direct_method:
        raise UsageError(f"a map can show up to {_MOST_PATHS} paths, of a model that can be solved directly")
    method = next((each for each in methods if each.name == "gd"), methods[0])
    return Descents.of(model, runs, PlotData.of(model)).with_maps(model, method)


class StepTable(NamedTuple):
    """Some steps of a run, with a row for each."""

    numbers: Array
    costs: Array
    thetas: Array
    gradients: Array  # of J in θ, on all the rows
    is_standardised: bool  # the steps then follow the gradient in other coordinates


def step_table(model: Model, method: Method, history: History) -> StepTable:
    rows = np.arange(len(history.numbers))
    if len(rows) > _MOST_LISTED_STEPS + 1:
        later = np.geomspace(_FIRST_STEPS, rows[-1], _LATER_STEPS + 1).round().astype(int)
        rows = np.append(rows[:_FIRST_STEPS], later)
    thetas = history.thetas[rows]
    gradients = np.array([gradient_at(model, model.working(theta)) for theta in thetas])
    is_standardised = method.name == "gd" and method.standardises
    return StepTable(history.numbers[rows], history.costs[rows], thetas, gradients, is_standardised)
