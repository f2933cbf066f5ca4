"""cost: J, MSE and the gradient of given parameters, or of a saved model."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from fitcli.arrays import Array
from fitcli.commands.landscape import Landscape, Surface, gradient_at, minimum_if_any, require_precision
from fitcli.commands.plot_data import PlotData
from fitcli.core.families.family import Measures
from fitcli.core.numerics.double_double import DoubleDouble
from fitcli.core.solvers.driver import History
from fitcli.dataset.design import Design
from fitcli.dataset.plan import Plan
from fitcli.dataset.read import read
from fitcli.errors import DataError, UsageError
from fitcli.fitting.models import build_model, model_class
from fitcli.fitting.models.base import Model
from fitcli.fitting.planning import needs_single_rows, plan_models, read_like
from fitcli.fitting.solution import Solution
from fitcli.fitting.summary import Heading
from fitcli.formula.resolve import lesser_roles
from fitcli.formula.terms import Roles
from fitcli.options.option import Given, declared, refuse
from fitcli.options.output import is_animated
from fitcli.options.shared import ModelOptions
from fitcli.options.spec import Source, Spec, single_model

if TYPE_CHECKING:
    from fitcli.fitting.saved_model import SavedFit

# The measures that count degrees of freedom, which a θ that was not fitted to these rows does not use up.
_NEED_A_FIT = (
    *("adj_r_squared", "residual_sd", "f_statistic", "f_p_value"),
    *("aic", "dispersion", "chi_squared", "reduced_chi_squared"),
)
_OF_THE_ROWS = ("where", "frequency")  # the roles that a saved model leaves open


class Guess(NamedTuple):
    """One θ, with its J."""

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
    plot_data: PlotData | None
    notices: list[str]
    surface: Surface | None = None  # J over the first two parameters, through the first guess


def _evaluate(model: Model, theta: Array, point: DoubleDouble) -> Guess:
    minimum = minimum_if_any(model)
    cost, measures = model.objective.cost(point), model.measures(point)
    return Guess(
        theta=theta,
        point=point.hi,
        cost=cost,
        mse=model.mean_squared_error(point),
        gradient=gradient_at(model, point),
        excess=max(cost - minimum.cost, 0.0) if minimum else np.nan,
        metrics={name: value for name, value in measures.items() if name not in _NEED_A_FIT} | model.loss.measures,
    )


def cost(source: Source, given: Given, *, wants_sample: bool, wants_map: bool) -> CostResult:
    if is_animated(given):
        raise UsageError("a GIF can't apply to cost, which takes no steps", "fitcli fit --figure descent.gif makes one")
    if "model" in given:
        from fitcli.fitting.model_file import load

        fixed = [name for name in declared(ModelOptions) if name not in _OF_THE_ROWS]
        refuse(given, ["theta", *fixed], "together with --model, which fixes the terms and their values")
        saved = load(given["model"]) if isinstance(given["model"], str) else given["model"]  # Python may pass one
        if saved.by is not None:
            raise DataError(
                f"--model holds a model for each {saved.by}, which only predict can use",
                "save the model of one group, by fitting with --where in place of --by",
            )
        texts = {role: given[role] for role in _OF_THE_ROWS if role in given}
        return _cost_of_saved(source, saved.first, texts, wants_sample=wants_sample)
    if "theta" not in given:
        raise UsageError("there are no parameters to cost", "give them, as in --theta 1.5,0.1, or a saved --model")
    return cost_of_thetas(source, single_model(given), given["theta"], wants_sample=wants_sample, wants_map=wants_map)


def cost_of_thetas(
    source: Source, spec: Spec, texts: list[str], *, wants_sample: bool, wants_map: bool = False
) -> CostResult:
    table = source.open()
    (spec,), plan = plan_models(table, [spec])
    model = build_model(spec, Design.of(read(table, plan._replace(sample=wants_sample))))
    thetas = [model.parameters.theta(text, "--theta") for text in texts]
    require_precision(model)
    guesses = [_evaluate(model, theta, model.working(theta)) for theta in thetas]
    minimum = minimum_if_any(model) if wants_sample else None
    notices = list(model.notices)
    for text, guess in zip(texts, guesses, strict=True):
        if not np.isfinite(guess.cost):
            notices.append(f"J has no finite value at {text}: there the model overflows or is undefined for some row")
    if model.spec.loss.needs_scale:
        delta, theta = model.loss.settings.delta, model.loss.settings.theta
        notices.append(
            f"J has δ = {delta:.6g}, as the fit finds it; --delta sets another"
            if theta is None
            else f"J has the negative binomial's theta = {theta:.6g}, as the fit finds it"
        )
    plot_data = PlotData.of(model) if wants_sample else None
    return CostResult(
        heading=Heading.of(model),
        guesses=guesses,
        best=_evaluate(model, minimum.theta, minimum.point) if minimum else None,
        is_saved_model=False,
        plot_data=plot_data,
        notices=notices,
        surface=_surface_through(model, minimum, guesses, plot_data) if plot_data and wants_map else None,
    )


def _surface_through(
    model: Model, minimum: Solution | None, guesses: list[Guess], plot_data: PlotData
) -> Surface | None:
    """A map of J that passes through the first guess. There is none without a minimum, or a J at that guess."""
    if minimum is None or not np.isfinite(guesses[0].cost):
        return None
    holds = dict(list(enumerate(guesses[0].theta.tolist()))[2:])
    landscape = Landscape(model, [0, 1][: len(model.names)], minimum, holds, sample=plot_data.sample)
    return landscape.map_under(History.at(guess.theta, guess.cost) for guess in guesses)


def _cost_of_saved(source: Source, saved: "SavedFit", texts: dict[str, str], *, wants_sample: bool) -> CostResult:
    """Scoring asks how well the model predicts, so the penalty that it was fitted with is left out."""
    formula = saved.transform.formula._replace(curve=saved.curve)
    spec = Spec(curve=saved.curve.text if saved.curve else None, family_name=saved.family.name).with_loss(saved.loss)
    kind, table = model_class(spec, formula), source.open()
    roles = Roles(saved.roles | lesser_roles(table.columns, texts))
    plan = Plan(
        formulas=[formula],
        roles=roles,
        gram=kind.needs_gram,
        rows=kind.needs_rows or bool(saved.effects or formula.fitted_weights),
        sample=wants_sample,
        target_kind=saved.family.target_kind,
        like=saved.learned,
        writes_out=needs_single_rows(spec, formula),
    )
    design = Design.of(read_like(table, plan, saved.readings))
    if saved.effects:
        from fitcli.fitting.models.absorbed_model import AbsorbedModel

        model: Model = AbsorbedModel(spec, design, known=saved.effects)
    else:
        model = kind(spec, design, saved.point)
    if formula.fitted_weights:
        from fitcli.fitting.reweighting import weighted_at

        model = weighted_at(model, formula.fitted_weights, saved.point)
    notices = list(model.notices)
    if saved.penalty:
        notices.append("J leaves out the penalty that the model was fitted with")
    return CostResult(
        heading=Heading.of(model),
        guesses=[_evaluate(model, saved.estimates, DoubleDouble(saved.point))],
        best=None,
        is_saved_model=True,
        plot_data=PlotData.of(model) if wants_sample else None,
        notices=notices,
    )
