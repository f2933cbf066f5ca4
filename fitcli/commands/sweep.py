"""sweep: J on a grid of one or two parameters."""

import math
from typing import NamedTuple

import numpy as np

from fitcli import limits
from fitcli.arrays import Array
from fitcli.commands.cost import require_precision
from fitcli.commands.landscape import Landscape, Surface, even_grid
from fitcli.dataset.design import Design
from fitcli.dataset.read import read
from fitcli.errors import UsageError
from fitcli.fitting.methods import settle_methods, solve
from fitcli.fitting.models import build_model, model_class
from fitcli.fitting.models.base import Model
from fitcli.fitting.planning import plan_models
from fitcli.fitting.solution import Failure
from fitcli.fitting.summary import Heading
from fitcli.options.option import Given, declared, refuse
from fitcli.options.shared import DescentOptions
from fitcli.options.spec import Method, Source, single_method, single_model

_USUAL_POINTS = 21


class Held(NamedTuple):
    parameter: str
    term: str
    value: float
    is_given: bool


class Picture(NamedTuple):
    surface: Surface  # the sweep's ranges, on a finer grid
    caption: str


class SweepResult(NamedTuple):
    surface: Surface
    least_cost: float  # at the surface's `lowest`; NaN where there is none
    held: list[Held]
    heading: Heading
    pictures: list[Picture]  # of this J, and beside it of the family's usual loss if that is another
    notices: list[str]
    failure: Failure | None


def sweep(source: Source, given: Given, *, wants_pictures: bool) -> SweepResult:
    swept = _swept_parameters(given)
    ranges, steps = given.get("range", []), _steps(given, len(swept))
    method = _descent(given, wants_pictures)
    spec = single_model({name: value for name, value in given.items() if name != "hold"})
    table = source.open()
    (spec,), plan = plan_models(table, [spec])
    if method:
        (method,) = settle_methods([method], model_class(spec, plan.formulas[0]), spec)
    dataset = read(table, plan._replace(rows=plan.rows or (method is not None and method.batch_size is not None)))
    model = build_model(spec, Design.of(dataset))
    indices = [each if isinstance(each, int) else model.parameters.find(each) for each in swept]
    if max(indices) >= len(model.names):
        raise UsageError(f"this plot needs two parameters, but the model has only {model.names[0]}", "leave out --plot")
    holds = model.parameters.assignments(tuple(given.get("hold", ())), "--hold")
    if len({*indices, *holds}) < len(indices) + len(holds):
        raise UsageError("a parameter can be swept or held only once")
    require_precision(model)

    notices, has_others = list(model.notices), len(indices) + len(holds) < len(model.names)
    minimum = model.minimum or solve(model, progress=source.progress)
    fitted = minimum if minimum.status == "converged" else None
    if fitted is None:
        reason = model.missing_minimum.message if model.missing_minimum else "no minimum was found"
        notices.append(f"{reason}; parameters that are not held stay where descent starts" if has_others else reason)
    landscape = Landscape(model, indices, fitted, holds)
    path = failure = None
    if method:
        descent = solve(model, method, progress=source.progress, watched=np.array(indices))
        path, failure = descent.history.thetas if descent.history else None, descent.failure
        notices += descent.notices

    source.progress("sweeping", 0, None)
    surface = landscape.surface(_grids(landscape, ranges, steps, path, len(swept)), path)
    if not surface.holds_lowest and surface.lowest is not None:
        names = surface.terms if surface.is_of_curve else surface.parameters
        where = ", ".join(f"{name} = {at:.6g}" for name, at in zip(names, surface.lowest, strict=True))
        notices.append(f"the minimum lies outside this range, at {where}")
    held = [
        Held(symbol, name, float(landscape.theta.hi[index]), index in holds or not fitted)
        for index, (symbol, name) in enumerate(zip(model.parameters.symbols, model.names, strict=True))
        if index not in indices
    ]
    return SweepResult(
        surface=surface,
        least_cost=landscape.least_cost(),
        held=held,
        heading=Heading.of(model),
        pictures=_pictures(model, landscape, surface, indices) if wants_pictures else [],
        notices=notices,
        failure=failure,
    )


def _swept_parameters(given: Given) -> list[str | int]:
    """Each by its name, or its position."""
    if "plot" in given and len(given.get("param", ())) == 1:
        raise UsageError(
            f"--plot {given['plot']} needs two parameters", "give --param twice, or none for the first two"
        )
    swept: list[str | int] = given.get("param", [0, 1] if "plot" in given else ["theta1"])
    if len(swept) > 2:
        raise UsageError("a sweep takes one --param or two")
    if max(len(given.get("range", ())), len(given.get("steps", ()))) > len(swept):
        raise UsageError("there are more --range or --steps than --param", "name each parameter, as in --param theta0")
    return swept


def _steps(given: Given, axes: int) -> list[int]:
    """The points along each axis, or nothing if they are left to the default."""
    steps: list[int] = given.get("steps", [])
    steps = steps * axes if len(steps) == 1 else steps
    if (points := math.prod(steps)) > limits.SWEEP_POINTS:
        raise UsageError(f"the sweep has {points:,} points; the limit is {limits.SWEEP_POINTS:,}", "lower --steps")
    return steps


def _descent(given: Given, wants_pictures: bool) -> Method | None:
    """The run to draw on J, if any option of descent asks for one."""
    if not given.keys() & declared(DescentOptions):
        return None
    if not wants_pictures:
        hint = "fitcli fit --trace lists its steps"
        refuse(given, declared(DescentOptions), "without the plot, on which descent is drawn", hint)
    refuse(given, ["hold"], "together with descent, which moves every parameter")
    return single_method({**given, "method": ["gd"]})


def _grids(
    landscape: Landscape, given_ranges: list[tuple[float, float]], steps: list[int], path: Array | None, axes: int
) -> list[Array]:
    ranges = [(low, high, _USUAL_POINTS) for low, high in given_ranges]
    if len(ranges) < axes:
        ranges += landscape.default_ranges(path)[len(ranges) :]
    return [even_grid(low, high, steps[at] if steps else points) for at, (low, high, points) in enumerate(ranges)]


def _pictures(model: Model, landscape: Landscape, surface: Surface, indices: list[int]) -> list[Picture]:
    """The surface on a grid fine enough to draw, and beside it the family's usual loss if this is another."""
    fine = landscape.picture_points()
    if min(map(len, surface.grids)) < fine:
        surface = landscape.surface([even_grid(grid[0], grid[-1], fine) for grid in surface.grids], surface.path)
    loss, usual = model.spec.loss, model.family.losses[0]()
    if usual.name == loss.name:
        return [Picture(surface, "")]
    other = build_model(model.spec.with_loss(usual), model.design)
    holds = {index: float(value) for index, value in enumerate(landscape.theta.hi) if index not in indices}
    beside = Landscape(other, indices, other.true_minimum, holds)
    shape, usual_shape = ("", "") if model.curve else (f": {loss.shape}", f": {usual.shape}")
    return [
        Picture(surface, f"{loss.label}{shape}"),
        Picture(beside.surface(surface.grids), f"{usual.label} on the same ranges{usual_shape}"),
    ]
