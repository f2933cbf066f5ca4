"""compare: methods, models or fixed lines side by side, on the same rows."""

import time
from typing import Any, NamedTuple

import numpy as np

from fitcli.commands.candidates import PATH_POINTS, Entry, along_path, check_count, label_of, varying_settings
from fitcli.commands.cost import cost_of_thetas
from fitcli.commands.heading import Heading
from fitcli.commands.ranking import Candidate, best_of_each_kind
from fitcli.commands.scene import Scene
from fitcli.commands.validation import Folds
from fitcli.core.families.family import Loss
from fitcli.core.families.linear import robust_aic
from fitcli.core.numerics.least_squares import TRUSTED_DIGITS
from fitcli.dataset.dataset import Dataset
from fitcli.errors import UsageError, listed
from fitcli.fitting.advice import uneven_scales
from fitcli.fitting.methods import solve
from fitcli.fitting.plan import Planned, plan_models, read_like, settle_methods
from fitcli.fitting.problems.problem import Problem
from fitcli.fitting.setup import Design
from fitcli.fitting.solution import SCALING_NOTICE, Failure, Solution
from fitcli.fitting.spec import DIRECT, Method, ModelSpec, Source
from fitcli.progress import Progress

_ZERO_COST = 1e-12  # of the variance of y
_ROUNDING = 1e-14  # of the spread of y
_CROWDED = 0.5  # estimates for each row, past which AIC keeps falling as a fit comes to pass through the rows


class CompareSpec(NamedTuple):
    models: list[ModelSpec]
    methods: list[Method]
    folds: int = 0
    seed: int = 0
    validation: Source | None = None
    wants_scenes: bool = False


class CompareResult(NamedTuple):
    candidates: list[Candidate]
    best: int | None
    criterion: str
    heading: Heading  # of the first candidate
    notices: list[str]


class _Run(NamedTuple):
    entry: Entry
    problem: Problem
    solution: Solution
    seconds: float


def compare_lines(source: Source, spec: ModelSpec, thetas: list[str], *, wants_scene: bool) -> CompareResult:
    result = cost_of_thetas(source, spec, thetas, wants_scene=wants_scene)
    heading = result.heading
    candidates = [
        Candidate(
            label=f"theta={text}",
            status="fixed",
            cost=guess.cost,
            kind=heading.loss.label,
            terms=heading.parameters.names,
            theta=guess.theta,
            settings={},
            training_cost=guess.cost,
            point=guess.point,
            scene=result.scene,
        )
        for text, guess in zip(thetas, result.guesses, strict=True)
    ]
    scored = [at for at, candidate in enumerate(candidates) if candidate.cost < np.inf]
    best = min(scored, key=lambda at: candidates[at].cost, default=None)
    return CompareResult(candidates, best, "cost", heading, result.notices)


def compare(source: Source, spec: CompareSpec) -> CompareResult:
    check_count(len(spec.models) * len(spec.methods))
    table = source.open()
    planned = plan_models(table, spec.models)
    entries = _entries(planned, spec)
    keeps_rows = any(entry.method.batch_size for entry in entries)
    dataset = planned.read(table, rows=keeps_rows, sample=spec.wants_scenes, folds=spec.folds, seed=spec.seed)
    if spec.folds > dataset.tally.rows:
        raise UsageError(
            f"--cv {spec.folds} is more than the {dataset.tally.rows:,} rows",
            f"--cv {dataset.tally.rows} leaves one out",
        )
    designs = [Design.of(dataset, formula) for formula in range(len(dataset.encodings))]
    entries = [point for entry in entries for point in along_path(entry, designs[entry.formula])]
    runs = _run_all(entries, designs, source.progress)
    judge = _Judge(runs, dataset, planned, spec, source.progress)
    is_method_chosen = any(method.name for method in spec.methods)
    candidates = [
        judge.candidate(run, own) for run, own in zip(runs, varying_settings(entries, is_method_chosen), strict=True)
    ]
    zero_cost = _ZERO_COST * runs[0].problem.predictor_scale ** 2 if runs[0].problem.setup.loss.is_quadratic else 0.0
    winners = best_of_each_kind(candidates, judge.criterion, zero_cost)
    notices = [*dataset.notices, *judge.notices, *_cautions(runs, candidates, winners, judge.criterion)]
    is_one_kind = len({candidate.kind for candidate in candidates}) == 1
    return CompareResult(
        candidates=candidates,
        best=next(iter(winners.values()), None) if is_one_kind else None,
        criterion=judge.criterion,
        heading=Heading.of(runs[0].problem),
        notices=notices,
    )


def _entries(planned: Planned, spec: CompareSpec) -> list[Entry]:
    entries = []
    for model, setup, formula in zip(spec.models, planned.setups, planned.formula_of, strict=True):
        methods = spec.methods
        if methods[0].name == DIRECT and "gd" not in setup.kind.methods:  # there is no descent to set against it
            methods = methods[:1]
        entries += [Entry(model, setup, formula, method) for method in settle_methods(methods, setup)]
    check_count(sum(PATH_POINTS if entry.spec.path else 1 for entry in entries))
    return entries


def _run_all(entries: list[Entry], designs: list[Design], progress: Progress) -> list[_Run]:
    runs: list[_Run] = []
    for entry in entries:
        started, before = time.perf_counter(), runs[-1] if runs else None
        if before and before.entry.setup is entry.setup:
            problem = before.problem
        else:
            is_on_path = before and entry.spec.path and before.entry.spec is entry.spec and not before.solution.failure
            problem = entry.setup.on(
                designs[entry.formula], before.solution.point.hi if before and is_on_path else None
            )
        solution = solve(problem, entry.method, progress=progress)
        runs.append(_Run(entry, problem, solution, time.perf_counter() - started))
    return runs


def _size(run: _Run) -> int:
    """A redundant term adds nothing to it."""
    problem = run.problem
    return len(problem.names) - (0 if problem.penalty else int(problem.dropped.sum()))


def _is_perfect(problem: Problem, cost: float, loss: Loss) -> bool:
    """Whether a J is no more than that of residuals which are only rounding. The cross-products see that themselves."""
    if loss.is_quadratic or not problem.family.is_in_units_of_y:
        return False
    return bool(cost <= loss.value(np.array([_ROUNDING * problem.predictor_scale]), np.zeros(1))[0])


class _Judge:
    """Scores each run by the criterion that suits the whole comparison."""

    def __init__(
        self, runs: list[_Run], dataset: Dataset, planned: Planned, spec: CompareSpec, progress: Progress
    ) -> None:
        self._spec, self._progress = spec, progress
        self.notices: list[str] = []
        self._folds: dict[int, Folds] = {}
        self._unseen = None
        if spec.validation:
            plan = planned.plan._replace(like=dataset.learned)
            self._unseen = read_like(spec.validation.open(), plan, dataset.readings)
            self.notices += [f"in --validate, {notice}" for notice in self._unseen.notices]
        shapes = {(_size(run), run.entry.spec.curve) for run in runs}
        self._has_aic = len(shapes) > 1 or any(run.entry.spec.path for run in runs)
        self.criterion = "cv_cost" if spec.folds or spec.validation else "aic" if self._has_aic else "cost"
        # A loss that takes a scale from its fit is scored for all at that of the fit with the most parameters.
        self._references: dict[str, _Run] = {}
        for run in sorted((run for run in runs if run.solution.has_estimates), key=lambda run: len(run.problem.names)):
            self._references[self._kind(run)] = run

    @staticmethod
    def _kind(run: _Run) -> str:
        loss = run.entry.setup.loss
        return loss.label if loss.settings.delta is None else f"{loss.label} at δ = {loss.settings.delta:g}"

    def candidate(self, run: _Run, settings: dict[str, Any]) -> Candidate:
        entry, problem, solution, seconds = run
        minimum = problem.true_minimum if solution.status != "imprecise" else None
        candidate = Candidate(
            label=label_of(settings, entry.method),
            status=solution.status,
            cost=solution.cost,
            kind=self._kind(run),
            terms=problem.names,
            theta=None,
            settings=settings,
            iterations=solution.iterations,
            seconds=seconds,
            least_cost=minimum.cost if minimum else np.nan,
            history=solution.history,
        )
        if solution.failure:
            self.notices.append(f"{candidate.label}: {solution.failure.message}; {solution.failure.hint}")
        if not solution.has_estimates:
            return candidate
        reference = self._references[candidate.kind]
        training_cost = max(solution.cost - float(problem.strengths.total(solution.theta.hi)) / problem.weight, 0.0)
        if entry.setup.loss.needs_scale:
            training_cost = problem.unpenalised_cost(solution.point, reference.problem.loss)
        candidate = candidate._replace(
            theta=problem.estimates(solution),
            training_cost=training_cost,
            aic=self._aic(run, training_cost, reference) if self._has_aic else np.nan,
            point=solution.point.hi,
            scene=Scene.of(problem) if self._spec.wants_scenes else None,
        )
        if self.criterion != "cv_cost" or solution.failure:
            return candidate
        held_out = self._held_out_cost(run, reference.problem.loss)
        if isinstance(held_out, Failure):
            self.notices.append(f"{candidate.label} has no held-out J: {'; '.join(held_out)}")
            return candidate
        return candidate._replace(cv_cost=0.0 if _is_perfect(problem, held_out, reference.problem.loss) else held_out)

    def _aic(self, run: _Run, training_cost: float, reference: _Run) -> float:
        problem, rank = run.problem, run.problem.rank(run.solution)
        if _is_perfect(problem, training_cost, reference.problem.loss):
            return -np.inf
        measures = problem.measures(run.solution.point, rank)
        if "aic" in measures:
            return measures["aic"]
        fitted = reference.problem.fitted(reference.solution.point, rank=None)
        return robust_aic(fitted, training_cost, rank)

    def _held_out_cost(self, run: _Run, scoring: Loss) -> float | Failure:
        entry, problem, solution, _ = run
        if self._unseen:
            unseen = entry.setup.on(Design.of(self._unseen, entry.formula))
            failure = problem.precision_failure(TRUSTED_DIGITS, of_errors=False)
            return failure or unseen.unpenalised_cost(solution.point, scoring)
        if entry.formula not in self._folds:
            self._folds = {entry.formula: Folds(problem.design, self._progress)}
        found = self._folds[entry.formula].held_out_cost(problem, entry.method, solution, scoring)
        return (
            found._replace(message=f"without one of the folds, {found.message}")
            if isinstance(found, Failure)
            else found
        )


def _cautions(runs: list[_Run], candidates: list[Candidate], winners: dict[str, int], criterion: str) -> list[str]:
    notices = []
    if any(run.solution.history and run.entry.method.name == "gd" and run.entry.method.standardises for run in runs):
        notices.append(SCALING_NOTICE)
    kinds = {candidate.kind for candidate in candidates}
    if len(kinds) > 1:
        notices.append("these costs are of different kinds, so they are not ranked against each other")
        if len(kinds) < len(candidates):
            notices.append(f"the best of each kind: {listed(f'#{at + 1} for {kind}' for kind, at in winners.items())}")
    if criterion == "cost" and len({run.entry.setup.penalty for run in runs}) > 1:
        notices.append("these candidates minimise different J, so the lowest need not predict best; try --cv 5")
    if penalised := next((run.problem for run in runs if run.problem.penalty), None):
        notices += uneven_scales(penalised)
    if criterion == "aic" and any(_is_crowded(runs[at]) for at in winners.values()):
        notices.append("with so many terms for so few rows, AIC favours a fit that follows the noise; try --cv 5")
    return notices


def _is_crowded(run: _Run) -> bool:
    return bool(run.entry.spec.path and run.problem.rank(run.solution) > _CROWDED * run.problem.counts.rows)
