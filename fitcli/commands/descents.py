"""What the pictures and tables of descent need: its runs, the rows, and the maps of J that the runs cross."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from fitcli.arrays import Array
from fitcli.commands.landscape import Landscape, Surface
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
    maps: list[Surface]  # in the data's units, and then standardised if descent is; the steps follow the last
    is_shadow: bool = False  # more parameters move than a map has axes, so the steps do not lie on it

    @classmethod
    def of(cls, model: Model, runs: Mapping[str, History], plot_data: PlotData, maps: list[Surface]) -> "Descents":
        best = model.true_minimum.theta if model.true_minimum else None
        return cls(runs, plot_data, model.basis, best, maps, is_shadow=not fits_on_a_map(model))

    def point(self, theta: Array) -> Array:
        """In the working coordinates of the plot data."""
        return self.basis.to_working.exactly(DoubleDouble(theta)).hi


def fits_on_a_map(model: Model) -> bool:
    return len(model.names) - len(model.parameters.held) in (1, 2)


def with_named_start(method: Method, model: Model, indices: list[int]) -> Method:
    """Where only some parameters move, --init may give just their values, in the order that they were chosen."""
    values = [] if method.init is None or "=" in method.init else method.init.split(",")
    if not len(values) == len(indices) < len(model.names):
        return method
    symbols = model.parameters.symbols
    return method._replace(init=",".join(f"{symbols[at]}={value}" for at, value in zip(indices, values, strict=True)))


def maps_under(
    model: Model, method: Method, runs: Mapping[str, History], plot_data: PlotData, indices: list[int] | None = None
) -> list[Surface]:
    """J around the runs, over two parameters: by default the first that are free. The others are at the minimum."""
    indices = indices or np.flatnonzero(model.parameters.is_free)[:2].tolist()
    if not indices:
        raise UsageError("there is no path to draw, as every parameter is held")
    landscape = Landscape(model, indices, model.true_minimum, {}, sample=plot_data.sample)
    return [each.map_under(runs.values()) for each in (landscape, landscape.as_descended(model, method)) if each]


def lone_descent(model: Model, method: Method, run: History, plot_data: PlotData, plots: tuple[str, ...]) -> Descents:
    """It has maps if its path was asked for, or if linked panels can show all that moves."""
    is_linked = bool({"linked", "frames"} & {*plots}) and fits_on_a_map(model) and model.has_direct_method
    runs = {"descent": run}
    maps = maps_under(model, method, runs, plot_data) if is_linked or "path" in plots else []
    return Descents.of(model, runs, plot_data, maps)


def rival_descents(model: Model, methods: list[Method], runs: Mapping[str, History]) -> Descents:
    if not runs:
        raise UsageError("there are no paths to draw, as no candidate takes steps", "add --method gd")
    if len(runs) > _MOST_PATHS or not model.has_direct_method:
        raise UsageError(f"a map can show up to {_MOST_PATHS} paths, of a model that can be solved directly")
    plot_data, method = PlotData.of(model), next((each for each in methods if each.name == "gd"), methods[0])
    return Descents.of(model, runs, plot_data, maps_under(model, method, runs, plot_data))


def gradient_at(model: Model, theta: Array) -> Array:
    return model.basis.to_working.transposed(model.objective.gradient(model.working(theta)))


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
    gradients = np.array([gradient_at(model, theta) for theta in thetas])
    is_standardised = method.name == "gd" and method.standardises
    return StepTable(history.numbers[rows], history.costs[rows], thetas, gradients, is_standardised)
