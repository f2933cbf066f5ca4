"""fit: one model, its coefficients and its measures."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from fitcli.arrays import Array
from fitcli.core.inference.coefficients import most_influential
from fitcli.core.solvers.driver import History, Trace
from fitcli.dataset.read import Dataset, Needs, read_dataset
from fitcli.errors import UsageError
from fitcli.fitting.methods import solve
from fitcli.fitting.problem import Problem, Solution
from fitcli.fitting.report import Fit, Inference, Uncertainty, report
from fitcli.fitting.spec import Input, Method, ModelRequest
from fitcli.formula.terms import Variable

if TYPE_CHECKING:
    from fitcli.commands.landscape import Surface
    from fitcli.commands.scene import Scene
    from fitcli.fitting.model import Model

INFLUENTIAL_ROWS = 5


class FitRequest(NamedTuple):
    model: ModelRequest = ModelRequest()
    method: Method = Method()
    inference: Inference = Inference()
    plots: tuple[str, ...] = ()
    wants_model: bool = False


class Heading(NamedTuple):
    """What is the same for every fit of one request."""

    family: str
    loss: str
    l2: float
    target: str
    terms: list[str]
    has_intercept: bool
    classes: tuple[str, str] | None  # the one counted as 0, then as 1
    inference: Inference

    @classmethod
    def of(cls, dataset: Dataset, request: FitRequest) -> "Heading":
        model, target = request.model, dataset.recipe.roles.target
        assert target is not None
        names = dataset.encodings[0].names
        return cls(
            model.family,
            model.loss,
            model.l2,
            target.label(),
            names,
            model.intercept,
            dataset.classes,
            request.inference,
        )


class InfluentialRow(NamedTuple):
    source: str
    line: int
    residual: float
    leverage: float
    distance: float


class FitResult(NamedTuple):
    heading: Heading
    fit: Fit
    point: Array | None  # in working coordinates
    history: History | None
    scene: "Scene | None"
    surface: "Surface | None"
    influential: list[InfluentialRow]
    has_many_sources: bool
    model: "Model | None"


def fit(source: Input, request: FitRequest, trace: Trace | None = None) -> FitResult:
    model, method, plots = request.model, request.method, request.plots
    keeps_rows = request.inference.robust or method.batch_size is not None
    needs = Needs(rows=keeps_rows, places="residuals" in plots, sample=bool(plots))
    dataset = read_dataset(source.open(), [model], needs)
    problem = Problem.of(dataset, dataset.encodings[0], model.family, model.loss, model.l2)
    if problem.summary is None and (request.inference.robust or "path" in plots):
        raise UsageError(f"--robust and --plot path can't apply to {len(problem.names):,} terms")
    solution = solve(problem, method, source.progress, trace=trace)
    result, spread = report(problem, solution, request.inference, dataset.tally.dropped)
    result.notices[:0] = dataset.notices
    scene = surface = saved = None
    if plots:
        from fitcli.commands.scene import Scene

        scene = Scene.of(dataset, dataset.encodings[0], problem.loss)
    if "path" in plots and solution.history:
        from fitcli.commands.landscape import surface_under

        surface = surface_under(problem, solution.history)
    if request.wants_model and solution.failure is None:
        saved = _model(dataset, source.options.na, problem, solution, result, spread)
    influential = _influential(dataset, problem, solution, spread) if needs.places else []
    point = solution.point.hi if solution.has_estimates else None
    return FitResult(
        Heading.of(dataset, request),
        result,
        point,
        solution.history,
        scene,
        surface,
        influential,
        len(source.paths) > 1,
        saved,
    )


def _influential(
    dataset: Dataset, problem: Problem, solution: Solution, spread: Uncertainty | None
) -> list[InfluentialRow]:
    if solution.root is None or spread is None or not spread.variance > 0:
        return []
    rows = problem.row_objective().rows
    found = most_influential(
        rows, problem.loss, solution.point.hi, solution.root, float(spread.variance), INFLUENTIAL_ROWS
    )
    return [
        InfluentialRow(*dataset.place(place), *rest) for place, *rest in zip(*(f.tolist() for f in found), strict=True)
    ]


def _model(
    dataset: Dataset,
    missing: tuple[str, ...],
    problem: Problem,
    solution: Solution,
    fit: Fit,
    spread: Uncertainty | None,
) -> "Model":
    from fitcli.fitting.model import Model

    transform = dataset.transform(dataset.encodings[0])
    rows = {name: dataset.recipe.row_of(Variable(name)) for name in dataset.recipe.numbers}
    ranges = {name: (float(dataset.tally.low[row]), float(dataset.tally.high[row])) for name, row in rows.items()}
    assert fit.table is not None
    has_spread = spread is not None and bool(np.isfinite(spread.root).all())
    return Model(
        family=problem.family,
        loss=problem.loss.name,
        l2=problem.l2,
        rows=fit.rows,
        roles=dataset.recipe.roles,
        classes=dataset.classes,
        transform=transform,
        estimates=fit.table[:, 0],
        point=solution.point.hi,
        root=spread.root if spread and has_spread else None,
        freedom=float(spread.freedom) if spread else np.inf,
        variance=float(spread.variance) if spread else np.nan,
        ranges=ranges,
        dates=frozenset(dataset.dates),
        missing=missing,
    )
