"""cost: J, MSE and the gradient of given parameters."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from fitcli.arrays import Array
from fitcli.commands.scene import Scene
from fitcli.core.numerics.double_double import DoubleDouble
from fitcli.dataset.read import Dataset, Needs, read_dataset
from fitcli.fitting.problem import Problem
from fitcli.fitting.spec import Input, ModelRequest, parse_theta

if TYPE_CHECKING:
    from fitcli.fitting.model import Model


class Guess(NamedTuple):
    theta: Array
    point: Array  # in working coordinates
    cost: float
    mse: float
    gradient: Array
    excess: float  # of J over its minimum; NaN where there is none


class CostResult(NamedTuple):
    terms: list[str]
    has_intercept: bool
    guesses: list[Guess]
    best: Guess | None
    rows: int
    rows_dropped: int
    scene: Scene | None
    notices: list[str]


def evaluate(problem: Problem, theta: Array, point: DoubleDouble) -> Guess:
    objective, minimum = problem.objective, problem.true_minimum
    cost = objective.cost(point)
    excess = max(cost - minimum.cost, 0.0) if minimum else np.nan
    gradient = problem.basis.to_working.transposed(objective.gradient(point))
    return Guess(theta, point.hi, cost, objective.mean_squared_error(point), gradient, excess)


def cost_of_thetas(source: Input, model: ModelRequest, texts: list[str], wants_scene: bool) -> CostResult:
    dataset = read_dataset(source.open(), [model], Needs(sample=wants_scene))
    problem = Problem.of(dataset, dataset.encodings[0], model.family, model.loss, model.l2)
    thetas = [np.array(parse_theta(text, "--theta", problem.names, model.intercept)) for text in texts]
    return _result(
        dataset, problem, [evaluate(problem, theta, problem.working(theta)) for theta in thetas], wants_scene
    )


def cost_of_model(source: Input, model: "Model", wants_scene: bool) -> CostResult:
    """Scoring asks how well the model predicts, so the penalty that it was fitted with is left out."""
    table = source.open()
    recipe = model.transform.recipe
    table.adopt(model.kinds(), [*recipe.numbers, *recipe.labels, *sorted(model.roles.columns - {""})])
    dataset = Dataset(table, [model.transform.formula], model.roles, Needs(sample=wants_scene), saved=model)
    problem = Problem.of(dataset, dataset.encodings[0], model.family, model.loss, 0.0)
    if model.l2:
        dataset.notices.append("J leaves out the penalty that the model was fitted with")
    return _result(dataset, problem, [evaluate(problem, model.estimates, DoubleDouble(model.point))], wants_scene)


def _result(dataset: Dataset, problem: Problem, guesses: list[Guess], wants_scene: bool) -> CostResult:
    minimum, best, scene = problem.true_minimum, None, None
    if wants_scene:
        scene = Scene.of(dataset, dataset.encodings[0], problem.loss)
        if minimum:
            best = evaluate(problem, minimum.theta.hi, minimum.point)
    tally = dataset.tally
    return CostResult(
        problem.names, problem.basis.has_intercept, guesses, best, tally.rows, tally.dropped, scene, dataset.notices
    )
