"""fit: one model, its coefficients and its measures."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

from fitcli.arrays import Array
from fitcli.commands.heading import Heading
from fitcli.core.inference.covariance import Covariance
from fitcli.core.numerics.least_squares import TRUSTED_DIGITS
from fitcli.core.solvers.driver import History
from fitcli.dataset.dataset import Dataset
from fitcli.errors import DataError, UsageError
from fitcli.fitting.advice import advice
from fitcli.fitting.methods import solve
from fitcli.fitting.plan import plan_models, settle_methods
from fitcli.fitting.problems.problem import Problem
from fitcli.fitting.report import Fit, report
from fitcli.fitting.setup import Design, Setup
from fitcli.fitting.solution import Failure, Solution
from fitcli.fitting.spec import Inference, Method, ModelSpec, Source
from fitcli.fitting.uncertainty import choose_covariance

if TYPE_CHECKING:
    from fitcli.commands.landscape import Surface
    from fitcli.commands.learning import LearningCurve
    from fitcli.commands.scene import Scene
    from fitcli.fitting.model import Model

INFLUENTIAL_ROWS = 5
_PLOT_DIGITS = 3  # as many as a picture can show


class FitSpec(NamedTuple):
    model: ModelSpec = ModelSpec()
    method: Method = Method()
    inference: Inference = Inference()
    plots: tuple[str, ...] | None = ()  # None leaves the choice to suit the method
    wants_model: bool = False


class Prepared(NamedTuple):
    """A spec once the data has been read for it."""

    dataset: Dataset
    setup: Setup
    method: Method
    covariance: Covariance | None
    plots: tuple[str, ...]


class InfluentialRow(NamedTuple):
    source: str
    line: int
    residual: float
    leverage: float
    distance: float


class FitResult(NamedTuple):
    heading: Heading
    fit: Fit
    plots: tuple[str, ...]
    point: Array | None  # in working coordinates
    history: History | None
    scene: "Scene | None"
    surface: "Surface | None"
    learning: "LearningCurve | None"
    influential: list[InfluentialRow]
    has_many_sources: bool
    model: "Model | Failure | None"  # if it was wanted: the model, or why there is none to trust


def prepare(source: Source, spec: FitSpec) -> Prepared:
    table = source.open()
    planned = plan_models(table, [spec.model])
    (setup,) = planned.setups
    (method,) = settle_methods([spec.method], setup)
    covariance = choose_covariance(setup, method, spec.inference)
    plots = _settle_plots(spec.plots, setup, method)
    if method.name != "gd" and {"cost", "path"} & {*plots}:  # else it may take a short cut, with no steps to draw
        method = method._replace(is_watched=True)
    is_grouped = planned.plan.roles.by is not None
    dataset = planned.read(
        table,
        rows=method.batch_size is not None or (covariance is not None and covariance.needs_rows),
        few_passes=method.batch_size is None and not is_grouped,
        places="residuals" in plots or setup.curve is not None,
        sample=bool(plots),
        run=covariance is not None and setup.family.is_in_units_of_y and not is_grouped,
        group_ranges=spec.wants_model or bool(plots),
    )
    if spec.inference.is_clustered and dataset.cluster_count < 2:
        raise DataError(
            f"{table.name}: {dataset.roles.cluster} has only one cluster",
            "clustered errors need several, and are best with dozens",
        )
    return Prepared(dataset, setup, method, covariance, plots)


def _settle_plots(plots: tuple[str, ...] | None, setup: Setup, method: Method) -> tuple[str, ...]:
    if plots is None:
        return ("fit", "cost") if method.name == "gd" else ("fit",)
    if {"cost", "path"} & {*plots} and method.name not in setup.kind.stepping_methods:
        raise UsageError(
            "--plot cost and --plot path can't apply to a direct solve, which takes no steps",
            "add --method gd" if "gd" in setup.kind.methods else "fitcli sweep shows J",
        )
    if {"path", "learning"} & {*plots} and not setup.kind.has_direct_method:
        raise UsageError(f"--plot path and --plot learning can't apply to {setup.kind.description(setup)}")
    return plots


def fit(source: Source, spec: FitSpec, trace: Callable[[bool, Array, Array, Array], None] | None = None) -> FitResult:
    """`trace` is told whether there is an intercept, and the numbers, costs and θ of some steps."""
    dataset, setup, method, covariance, plots = prepare(source, spec)
    problem = setup.on(Design.of(dataset))
    solution = solve(
        problem, method, progress=source.progress, trace=trace and partial(trace, problem.parameters.has_intercept)
    )
    result = report(problem, solution, covariance, spec.inference)._replace(rows_dropped=dataset.tally.dropped)
    result.notices[:0] = dataset.notices
    if result.table is not None:
        result.notices.extend(advice(problem, solution, result, covariance, spec.inference))
    if plots and result.table is not None and problem.precision_failure(_PLOT_DIGITS, of_errors=False):
        result.notices.append("there is no plot, as precision runs out when this fit is evaluated")
        plots = ()
    scene = surface = learning = None
    if plots:
        from fitcli.commands.scene import Scene

        scene = Scene.of(problem)
    if "path" in plots and solution.history:
        from fitcli.commands.landscape import surface_under

        surface = surface_under(problem, solution.history)
    if "learning" in plots and scene and result.table is not None:
        from fitcli.commands.learning import learning_curve

        learning = learning_curve(problem, solution, scene.sample, source.progress)
        if learning is None:
            result.notices.append("there is no learning curve, as the rows are too few to fit subsets of them")
    return FitResult(
        heading=Heading.of(problem, covariance, spec.inference.level),
        fit=result,
        plots=plots,
        point=None if result.table is None else solution.point.hi,
        history=solution.history,
        scene=scene,
        surface=surface,
        learning=learning,
        influential=_influential(problem, solution, covariance, result) if "residuals" in plots else [],
        has_many_sources=len(dataset.tally.sources) > 1,
        model=model_to_trust(problem, solution, result) if spec.wants_model else None,
    )


def model_to_trust(problem: Problem, solution: Solution, fit: Fit) -> "Model | Failure":
    from fitcli.fitting.model import Model

    failure = fit.failure or problem.precision_failure(TRUSTED_DIGITS, of_errors=fit.uncertainty is not None)
    return failure or Model.of(problem, solution, fit)


def _influential(problem: Problem, solution: Solution, covariance: Covariance | None, fit: Fit) -> list[InfluentialRow]:
    variance = fit.uncertainty.variance if fit.uncertainty else None
    if covariance is None or variance is None or not variance > 0 or not problem.family.has_one_predictor:
        return []
    if problem.precision_failure(TRUSTED_DIGITS):
        return []
    from fitcli.core.inference.sandwich import most_influential

    minimum = problem.as_minimum(solution)
    minimum = minimum._replace(cov_factor=covariance.hessian_factor(minimum))
    found = most_influential(minimum, problem.family, variance=float(variance), count=INFLUENTIAL_ROWS)
    rows = zip(*(field.tolist() for field in found), strict=True)
    return [InfluentialRow(*problem.design.dataset.place(place), *rest) for place, *rest in rows]
