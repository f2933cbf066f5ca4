"""sweep: J on a grid of one or two parameters."""

import math
from typing import NamedTuple

from fitcli import limits
from fitcli.arrays import Array
from fitcli.commands.descents import Descents, with_named_start
from fitcli.commands.landscape import Landscape, Surface, even_grid, require_precision
from fitcli.commands.plot_data import PlotData
from fitcli.core.solvers.driver import History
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
from fitcli.options.output import is_animated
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
    has_path: bool = True  # any descent is on this J


class SweepResult(NamedTuple):
    surface: Surface
    least_cost: float  # at the surface's `lowest`; NaN where there is none
    held: list[Held]
    heading: Heading
    pictures: list[Picture]
    history: History | None  # of descent, which moves only the swept parameters
    descents: Descents | None  # for an animation
    notices: list[str]
    failure: Failure | None


def sweep(source: Source, given: Given, *, wants_pictures: bool) -> SweepResult:
    swept = _swept_parameters(given)
    ranges, steps = given.get("range", []), _steps(given, len(swept))
    method = _descent(given)
    spec = single_model({name: value for name, value in given.items() if name != "hold"})
    table = source.open()
    (spec,), plan = plan_models(table, [spec])
    if method:
        (method,) = settle_methods([method], model_class(spec, plan.formulas[0]), spec)
    if method and method.batch_size:
        plan = plan._replace(rows=True, few_passes=False, writes_out=True)
    model = build_model(spec, Design.of(read(table, plan._replace(sample=is_animated(given)))))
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
    history = failure = None
    if method:
        descent = solve(landscape.section, with_named_start(method, model, indices), progress=source.progress)
        history, failure = descent.history, descent.failure
        notices += descent.notices

    source.progress("sweeping", 0, None)
    runs = {"descent": history} if history else {}
    surface = landscape.surface(_grids(landscape, ranges, steps, [*runs.values()], len(swept)))
    pictures, descents = [], None
    if wants_pictures:
        maps = [_finer(landscape, surface)]
        if method and (descended := landscape.as_descended(landscape.section, method)):
            maps.append(descended.map_under(runs.values()))
        pictures = _pictures(model, landscape, maps)
        if is_animated(given):
            descents = Descents.of(landscape.section, runs, PlotData.of(model))._replace(maps=maps)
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
        pictures=pictures,
        history=history,
        descents=descents,
        notices=notices,
        failure=failure,
    )


def _swept_parameters(given: Given) -> list[str | int]:
    """The one or two parameters to sweep, each by its name or its position."""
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


def _descent(given: Given) -> Method | None:
    """The run to draw on J, if any option of descent asks for one."""
    if not given.keys() & declared(DescentOptions) and not is_animated(given):
        return None
    if given.get("format") == "csv" and "figure" not in given:
        refuse(
            given, declared(DescentOptions), "to --format csv, which has only the grid", "--format json has the path"
        )
    return single_method({**given, "method": ["gd"]})


def _grids(
    landscape: Landscape, given_ranges: list[tuple[float, float]], steps: list[int], runs: list[History], axes: int
) -> list[Array]:
    ranges = [(low, high, _USUAL_POINTS) for low, high in given_ranges]
    if len(ranges) < axes:
        ranges += landscape.default_ranges(runs)[len(ranges) :]
    return [even_grid(low, high, steps[at] if steps else points) for at, (low, high, points) in enumerate(ranges)]


def _finer(landscape: Landscape, surface: Surface) -> Surface:
    """The same ranges, on a grid that is fine enough to draw."""
    fine = landscape.picture_points()
    if min(map(len, surface.grids)) >= fine:
        return surface
    return landscape.surface([even_grid(grid[0], grid[-1], fine) for grid in surface.grids])


def _pictures(model: Model, landscape: Landscape, maps: list[Surface]) -> list[Picture]:
    """The maps of this J, and after them the family's usual loss if this is another."""
    loss, usual = model.spec.loss, model.family.losses[0]()
    if usual.name == loss.name:
        return [Picture(surface, "") for surface in maps]
    other, indices = build_model(model.spec.with_loss(usual), model.design), maps[0].indices
    holds = {index: float(value) for index, value in enumerate(landscape.theta.hi) if index not in indices}
    beside = Landscape(other, indices, other.true_minimum, holds).surface(maps[0].grids)
    shape, usual_shape = ("", "") if model.curve else (f": {loss.shape}", f": {usual.shape}")
    return [
        *(Picture(surface, f"{loss.label}{shape}") for surface in maps),
        Picture(beside, f"{usual.label} on the same ranges{usual_shape}", has_path=False),
    ]
