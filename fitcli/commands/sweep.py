"""sweep: J on a grid of one or two parameters."""

import math
from typing import NamedTuple

import numpy as np

from fitcli import limits
from fitcli.arrays import Array
from fitcli.commands.cost import require_precision
from fitcli.commands.heading import Heading
from fitcli.commands.landscape import Landscape, Surface, even_grid
from fitcli.errors import UsageError
from fitcli.fitting.methods import solve
from fitcli.fitting.plan import plan_models, settle_methods
from fitcli.fitting.problems.kinds import problem_kind
from fitcli.fitting.problems.problem import Problem
from fitcli.fitting.setup import Design
from fitcli.fitting.solution import Failure
from fitcli.fitting.spec import Method, ModelSpec, Source

_USUAL_POINTS = 21


class SweepSpec(NamedTuple):
    model: ModelSpec = ModelSpec()
    parameters: tuple[str | int, ...] = ("theta1",)  # each by its name, or its position
    ranges: tuple[tuple[float, float], ...] = ()
    steps: tuple[int, ...] = ()  # none, or one for each parameter
    holds: tuple[str, ...] = ()
    descent: Method | None = None
    wants_pictures: bool = False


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


def sweep(source: Source, spec: SweepSpec) -> SweepResult:
    if (points := math.prod(spec.steps)) > limits.SWEEP_POINTS:
        raise UsageError(f"the sweep has {points:,} points; the limit is {limits.SWEEP_POINTS:,}", "lower --steps")
    table = source.open()
    planned = plan_models(table, [spec.model])
    (setup,) = planned.setups
    method = settle_methods([spec.descent], setup)[0] if spec.descent else None
    dataset = planned.read(table, rows=method is not None and method.batch_size is not None)
    problem = setup.on(Design.of(dataset))
    indices = [each if isinstance(each, int) else problem.parameters.find(each) for each in spec.parameters]
    if max(indices) >= len(problem.names):
        raise UsageError(
            f"this plot needs two parameters, but the model has only {problem.names[0]}", "leave out --plot"
        )
    holds = problem.parameters.assignments(spec.holds, "--hold")
    if len({*indices, *holds}) < len(indices) + len(holds):
        raise UsageError("a parameter can be swept or held only once")
    require_precision(problem)

    notices, has_others = list(dataset.notices), len(indices) + len(holds) < len(problem.names)
    minimum = problem.minimum or solve(problem, progress=source.progress)
    fitted = minimum.theta if minimum.status == "converged" else None
    if fitted is None:
        reason = problem.missing_minimum.message if problem.missing_minimum else "no minimum was found"
        notices.append(f"{reason}; parameters that are not held stay where descent starts" if has_others else reason)
    landscape = Landscape(problem, indices, fitted, holds)
    path = failure = None
    if method:
        descent = solve(problem, method, progress=source.progress, watched=np.array(indices))
        path, failure = descent.history.thetas if descent.history else None, descent.failure
        notices += descent.notices

    source.progress("sweeping", 0, None)
    surface = landscape.surface(_grids(spec, landscape, path), path)
    if not surface.holds_lowest and surface.lowest is not None:
        names = surface.terms if surface.is_of_curve else surface.parameters
        where = ", ".join(f"{name} = {at:.6g}" for name, at in zip(names, surface.lowest, strict=True))
        notices.append(f"the minimum lies outside this range, at {where}")
    held = [
        Held(symbol, name, float(landscape.theta.hi[index]), index in holds or not fitted)
        for index, (symbol, name) in enumerate(zip(problem.parameters.symbols, problem.names, strict=True))
        if index not in indices
    ]
    return SweepResult(
        surface=surface,
        least_cost=landscape.least_cost(),
        held=held,
        heading=Heading.of(problem),
        pictures=_pictures(problem, landscape, surface, indices) if spec.wants_pictures else [],
        notices=notices,
        failure=failure,
    )


def _grids(spec: SweepSpec, landscape: Landscape, path: Array | None) -> list[Array]:
    ranges = [(low, high, _USUAL_POINTS) for low, high in spec.ranges]
    if len(ranges) < len(spec.parameters):
        ranges += landscape.default_ranges(path)[len(ranges) :]
    return [
        even_grid(low, high, spec.steps[at] if spec.steps else points) for at, (low, high, points) in enumerate(ranges)
    ]


def _pictures(problem: Problem, landscape: Landscape, surface: Surface, indices: list[int]) -> list[Picture]:
    fine = landscape.picture_points()
    if min(map(len, surface.grids)) < fine:
        surface = landscape.surface([even_grid(grid[0], grid[-1], fine) for grid in surface.grids], surface.path)
    setup, usual = problem.setup, problem.family.losses[0]()
    if usual.name == setup.loss.name:
        return [Picture(surface, "")]
    kind = problem_kind(
        setup.family, usual, setup.penalty, is_curve=setup.curve is not None, is_wide=not problem.has_direct_method
    )
    other = setup._replace(kind=kind, loss=usual).on(problem.design)
    holds = {index: float(value) for index, value in enumerate(landscape.theta.hi) if index not in indices}
    fitted = other.true_minimum.theta if other.true_minimum else None
    beside = Landscape(other, indices, fitted, holds)
    shape = "" if setup.curve else f": {setup.loss.shape}"
    usual_shape = "" if setup.curve else f": {usual.shape}"
    return [
        Picture(surface, f"{setup.loss.label}{shape}"),
        Picture(beside.surface(surface.grids), f"{usual.label} on the same ranges{usual_shape}"),
    ]
