"""sweep: J on a grid of one or two parameters."""

import math
from typing import NamedTuple

import numpy as np

from fitcli import limits
from fitcli.commands.landscape import Landscape, Surface, even_grid
from fitcli.core.families.losses import LOG_LOSS
from fitcli.dataset.read import Needs, read_dataset
from fitcli.errors import UsageError
from fitcli.fitting.methods import solve
from fitcli.fitting.problem import Failure, Problem
from fitcli.fitting.spec import Input, Method, ModelRequest, assignments, parameter_index, parameter_name


class SweepRequest(NamedTuple):
    model: ModelRequest = ModelRequest()
    parameters: tuple[str, ...] = ("theta1",)
    ranges: tuple[tuple[float, float], ...] = ()
    steps: tuple[int, ...] = ()
    holds: tuple[str, ...] = ()
    descent: Method | None = None
    wants_picture: bool = False


class Held(NamedTuple):
    parameter: str
    term: str
    value: float
    is_given: bool


class SweepResult(NamedTuple):
    surface: Surface
    least_cost: float  # at the surface's `lowest`; NaN where there is none
    held: list[Held]
    rows: int
    rows_dropped: int
    picture: Surface | None  # the same ranges on a finer grid
    log_picture: Surface | None  # log loss there, to set beside a J that is not convex
    notices: list[str]
    failure: Failure | None


def sweep(source: Input, request: SweepRequest) -> SweepResult:
    model, count = request.model, len(request.parameters)
    steps = request.steps * count if len(request.steps) == 1 else request.steps
    if math.prod(steps) > limits.SWEEP_POINTS:
        raise UsageError(
            f"the sweep has {math.prod(steps):,} points; the limit is {limits.SWEEP_POINTS:,}", "lower --steps"
        )
    keeps_rows = request.descent is not None and request.descent.batch_size is not None
    dataset = read_dataset(source.open(), [model], Needs(rows=keeps_rows))
    problem = Problem.of(dataset, dataset.encodings[0], model.family, model.loss, model.l2)
    names, notices = problem.names, list(dataset.notices)
    indices = [parameter_index(text, names, model.intercept) for text in request.parameters]
    holds = {k: v for text in request.holds for k, v in assignments(text, "--hold", names, model.intercept).items()}
    if len({*indices, *holds}) < count + len(holds):
        raise UsageError("a parameter can be swept or held only once")

    minimum = problem.minimum or solve(problem, Method(), source.progress)
    fitted = minimum.theta if minimum.status == "converged" else None
    if fitted is None:
        reason = (
            "the classes are separated, so J has no minimum"
            if minimum.status == "separated"
            else "no minimum was found"
        )
        notices.append(reason + "; parameters that are not held stay at 0" * (count + len(holds) < len(names)))
    landscape = Landscape(problem, indices, fitted, holds)
    path = failure = None
    if request.descent:
        descent = solve(problem, request.descent, source.progress, np.array(indices))
        path, failure = descent.history.thetas if descent.history else None, descent.failure
        notices += descent.notices

    ranges = [(low, high, 21) for low, high in request.ranges]
    ranges += landscape.default_ranges(path)[len(ranges) :] if len(ranges) < count else []
    grids = [even_grid(low, high, steps[at] if steps else points) for at, (low, high, points) in enumerate(ranges)]
    source.progress("sweeping", 0, None)
    surface = landscape.surface(grids, path)
    if landscape.lowest is not None and any(
        not g[0] <= at <= g[-1] for g, at in zip(grids, landscape.lowest, strict=True)
    ):
        where = ", ".join(f"{name} = {at:.6g}" for name, at in zip(surface.parameters, landscape.lowest, strict=True))
        notices.append(f"the minimum lies outside this range, at {where}")
    picture = log_picture = None
    if request.wants_picture:
        fine = landscape.picture_points()
        picture = surface
        if min(map(len, grids)) < fine:
            picture = landscape.surface([even_grid(low, high, fine) for low, high, _ in ranges], path)
        if not problem.loss.convex:
            bowl = problem.log_minimum if problem.summary and count == len(names) else None
            lowest = bowl.theta.hi[indices] if bowl and bowl.status == "converged" else None
            log_picture = landscape.surface(picture.grids, None, problem.row_objective(LOG_LOSS))._replace(
                lowest=lowest
            )
    held = [
        Held(
            parameter_name(index, model.intercept), name, float(landscape.theta.hi[index]), index in holds or not fitted
        )
        for index, name in enumerate(names)
        if index not in indices
    ]
    return SweepResult(
        surface,
        landscape.least_cost(),
        held,
        dataset.tally.rows,
        dataset.tally.dropped,
        picture,
        log_picture,
        notices,
        failure,
    )
