"""predict --inverse: the x at which a model of one variable gives a certain y."""

from typing import NamedTuple

import numpy as np

from fitcli.arrays import Array
from fitcli.commands.predict import Interval, PredictRequest, given_row, range_text, weight_of, weighting_recipe
from fitcli.core.numerics.roots import search_grid, stretch_around, zeros
from fitcli.data.blocks import Block
from fitcli.data.options import ReadOptions
from fitcli.data.table import Table
from fitcli.errors import DataError, UsageError, listed
from fitcli.fitting.model import Model
from fitcli.fitting.solution import Failure
from fitcli.formula.terms import Term
from fitcli.options.values import finite_number


class Crossing(NamedTuple):
    x: float
    low: float  # NaN where the interval is unbounded or unknown
    high: float


class InverseResult(NamedTuple):
    variable: str
    is_date: bool
    goal: str
    level: float | None  # None where the model has no intervals
    solutions: list[Crossing]
    notices: list[str]
    failure: Failure | None


def _goal(model: Model, text: str, options: ReadOptions) -> tuple[float, float]:
    """The value asked for, and the value that θ·x must then take."""
    target = model.target
    if model.kind_of(target.columns[0]) == "date":
        value = _row(model, Table.of_cells("--inverse", {target.columns[0]: text}, options), [])[0][target.columns[0]]
    else:
        value = finite_number(text.replace(options.decimal or ".", "."), "--inverse")
    if model.classes and not 0 < value < 1:
        raise UsageError(f"--inverse needs a probability between 0 and 1 for a logistic model, not {text}")
    if not model.gives_own_units:
        return value, float(model.family.link(np.array(value)))
    score = float(target.evaluate(lambda name: np.array([value]))[0])
    if not np.isfinite(score):
        raise UsageError(f"the model is of {target.label()}, which has no value where {target.columns[0]} is {text}")
    return value, score


def _row(model: Model, table: Table, labels: list[str]) -> tuple[dict[str, float], list[int]]:
    """The numbers that a table of one row supplies, and the codes of some levels."""
    table.adopt(model.readings, labels)
    numbers = [name for name in model.ranges if name in table.columns.positions]

    def read(block: Block) -> tuple[dict[str, float], list[int]]:
        pairs = zip(model.transform.levels.values(), block.labels, strict=False)
        codes = [int(levels.encode(found, block.places)[0]) for levels, found in pairs]
        return dict(zip(numbers, block.numbers[:, 0].tolist(), strict=True)), codes

    found = list(table.scan(numbers, labels, read, keeps_every_row=True))
    if not found or -1 in found[0][1] or np.isnan(list(found[0][0].values())).any():
        raise DataError(f"{table.name} has a missing value")
    return found[0]


def invert(model: Model, text: str, at: dict[str, str], request: PredictRequest, options: ReadOptions) -> InverseResult:
    transform, target, labels = model.transform, model.target, model.transform.labels
    if labels and not at:
        raise UsageError(f"--inverse needs a level of {listed(labels)}", f"add --at {labels[0]}=LEVEL")
    if model.classes and request.weights:
        raise UsageError("--weights can't apply to a logistic model's interval")
    numbers, codes = _row(model, given_row(model, at, options, request), labels) if at else ({}, [])
    free = [name for name in transform.recipe.numbers if name not in numbers]
    if len(free) != 1:
        raise UsageError(
            f"--inverse solves for one variable, but the model has {len(free)} free" + f": {listed(free)}" * bool(free),
            "fix all but one with --at NAME=VALUE",
        )
    name, (value, goal) = free[0], _goal(model, text, options)
    outside = [
        other
        for other, x in numbers.items()
        if other in transform.recipe.numbers and not model.ranges[other][0] <= x <= model.ranges[other][1]
    ]
    if model.gives_own_units:
        numbers[target.columns[0]] = value  # a weight may depend on it

    def columns(names: list[str], x: Array) -> Array:
        return np.array([x if other == name else np.full(len(x), numbers[other]) for other in names])

    def miss(x: Array) -> Array:
        return np.asarray(
            model.predictor.scores(transform.matrix_at(columns(transform.recipe.numbers, x), codes), model.point) - goal
        )

    low, high = model.ranges[name]
    grid = search_grid(low, high)
    inside = miss(grid[(grid >= low) & (grid <= high)])
    found = zeros(miss, grid, 1e-14 * max(np.median(np.abs(inside[np.isfinite(inside)] + goal)), abs(goal)))
    gaps = np.maximum(np.maximum(low - found, found - high), 0)
    within = found[gaps <= 1e-9 * (high - low)]
    label = f"P({target.label()} = {model.classes[1]})" if model.classes else target.label()
    label = target.columns[0] if model.gives_own_units else label
    result = InverseResult(name, model.kind_of(name) == "date", f"{label} = {text}", request.level, [], [], None)
    if not len(found):
        return result._replace(
            failure=Failure(f"the model gives {result.goal} at no single {name}", "plot the fit to see its range")
        )
    if not len(within):
        within = found[[gaps.argmin()]]
        outside.append(name)
    if outside:
        ranges = listed(f"{other} ({range_text(model, other)})" for other in outside)
        result.notices.append(f"extrapolating beyond the training range of {ranges}")
    if model.uncertainty is None and request.interval is None:
        result.notices.append("there is no interval, as the model has no standard errors")
        return result._replace(level=None, solutions=[Crossing(x, np.nan, np.nan) for x in within.tolist()])

    kind = request.interval or ("confidence" if model.classes else "prediction")
    interval = Interval(model, kind, request.level)
    weight = weight_of(model, request.weights, None, [name, *numbers]) if kind == "prediction" else 1.0
    weighting = weighting_recipe(model, weight)

    def weights(x: Array) -> Array | float:
        return weighting.values(columns(weighting.numbers, x))[-1] if isinstance(weight, Term) else weight

    if not np.all((weights(within) > 0) & (weights(within) < np.inf)):
        raise DataError(
            "the new row's weight must be above zero and finite", "give it with --at, or as --weights NUMBER"
        )

    def is_plausible(x: Array) -> Array:
        reach = interval.reach(transform.matrix_at(columns(transform.recipe.numbers, x), codes), weights(x))
        return np.asarray(np.abs(miss(x)) <= reach)

    for x in within.tolist():
        ends = stretch_around(is_plausible, grid, x)
        result.solutions.append(Crossing(x, *(ends if np.isfinite(ends).all() else (np.nan, np.nan))))
    if any(np.isnan(solution.low) for solution in result.solutions):
        result.notices.append(
            f"the interval is unbounded: at this level the slope may be zero, so the data don't pin {name} down"
        )
    return result
