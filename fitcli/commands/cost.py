"""cost: J, MSE and the gradient of given parameters, or of a saved model."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from fitcli.arrays import Array
from fitcli.commands.heading import Heading
from fitcli.commands.scene import Scene
from fitcli.core.families.family import Measures
from fitcli.core.numerics.double_double import DoubleDouble
from fitcli.core.numerics.least_squares import TRUSTED_DIGITS
from fitcli.core.penalty import Penalty
from fitcli.dataset.plan import Plan
from fitcli.errors import DataError, NoAnswerError
from fitcli.fitting.plan import plan_models, read_like
from fitcli.fitting.problems.kinds import problem_kind
from fitcli.fitting.problems.problem import Problem
from fitcli.fitting.setup import CurveSetup, Design, Setup
from fitcli.fitting.solution import Solution
from fitcli.fitting.spec import ModelSpec, Source

if TYPE_CHECKING:
    from fitcli.fitting.model import Model

_NEED_A_FIT = ("adj_r_squared", "residual_sd", "f_statistic", "f_p_value", "aic", "dispersion")


class Guess(NamedTuple):
    theta: Array
    point: Array  # in working coordinates
    cost: float
    mse: float
    gradient: Array
    excess: float  # of J over its minimum; NaN where there is none
    metrics: Measures


class CostResult(NamedTuple):
    heading: Heading
    guesses: list[Guess]
    best: Guess | None
    is_saved_model: bool  # the question is then how well it predicts, and a refit is beside the point
    scene: Scene | None
    notices: list[str]


def require_precision(problem: Problem) -> None:
    """For the commands that evaluate J away from its minimum."""
    if failure := problem.precision_failure(TRUSTED_DIGITS):
        raise NoAnswerError(*failure)


def _minimum(problem: Problem) -> Solution | None:
    """Parameters can be scored on rows that are too few to fit."""
    try:
        return problem.true_minimum
    except DataError:
        return None


def _evaluate(problem: Problem, theta: Array, point: DoubleDouble) -> Guess:
    objective, minimum = problem.objective, _minimum(problem)
    cost, measures = objective.cost(point), problem.measures(point, rank=None)
    return Guess(
        theta=theta,
        point=point.hi,
        cost=cost,
        mse=objective.mean_squared_error(point),
        gradient=problem.basis.to_working.transposed(objective.gradient(point)),
        excess=max(cost - minimum.cost, 0.0) if minimum else np.nan,
        metrics={name: value for name, value in measures.items() if name not in _NEED_A_FIT} | problem.loss.measures,
    )


def cost_of_thetas(source: Source, spec: ModelSpec, texts: list[str], *, wants_scene: bool) -> CostResult:
    table = source.open()
    planned = plan_models(table, [spec])
    dataset = planned.read(table, sample=wants_scene)
    problem = planned.setups[0].on(Design.of(dataset))
    thetas = [problem.parameters.theta(text, "--theta") for text in texts]
    require_precision(problem)
    guesses = [_evaluate(problem, theta, problem.working(theta)) for theta in thetas]
    minimum = _minimum(problem) if wants_scene else None
    notices = list(dataset.notices)
    for text, guess in zip(texts, guesses, strict=True):
        if not np.isfinite(guess.cost):
            notices.append(f"J has no finite value at {text}: there the model overflows or is undefined for some row")
    if problem.setup.loss.needs_scale:
        notices.append(f"J has δ = {problem.loss.measures['delta']:.6g}, as the fit finds it; --delta sets another")
    return CostResult(
        heading=Heading.of(problem),
        guesses=guesses,
        best=_evaluate(problem, minimum.theta.hi, minimum.point) if minimum else None,
        is_saved_model=False,
        scene=Scene.of(problem) if wants_scene else None,
        notices=notices,
    )


def cost_of_model(source: Source, model: "Model", where: str | None, *, wants_scene: bool) -> CostResult:
    """Scoring asks how well the model predicts, so the penalty that it was fitted with is left out."""
    formula = model.transform.formula
    curve = CurveSetup(model.curve, model.curve.text) if model.curve else None
    kind = problem_kind(model.family, model.loss, Penalty(), is_curve=curve is not None, is_wide=formula.is_wide)
    table, roles = source.open(), model.roles
    if where is not None:
        from fitcli.formula.arithmetic import parse_condition

        roles = roles._replace(where=parse_condition(where, table.columns))
    plan = Plan(
        formulas=[formula],
        roles=roles,
        gram=kind.needs_gram,
        rows=kind.needs_rows,
        sample=wants_scene,
        target_kind=model.family.target_kind,
        like=model.learned,
    )
    dataset = read_like(table, plan, model.readings)
    problem = Setup(kind, model.family, model.loss, curve=curve).on(Design.of(dataset), model.point)
    notices = list(dataset.notices)
    if model.penalty:
        notices.append("J leaves out the penalty that the model was fitted with")
    return CostResult(
        heading=Heading.of(problem),
        guesses=[_evaluate(problem, model.estimates, DoubleDouble(model.point))],
        best=None,
        is_saved_model=True,
        scene=Scene.of(problem) if wants_scene else None,
        notices=notices,
    )
