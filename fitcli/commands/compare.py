"""compare: methods, models or fixed lines side by side, on the same rows."""

import time
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from fitcli.commands.candidates import (
    PATH_POINTS,
    Candidate,
    Entry,
    along_path,
    best_of_each_kind,
    check_count,
    label_of,
    varying_settings,
)
from fitcli.commands.cost import cost_of_thetas
from fitcli.commands.cross_validation import Folds, Trial
from fitcli.commands.scene import Scene
from fitcli.core.families.family import Loss
from fitcli.core.families.linear import quantile_aic, robust_aic
from fitcli.dataset.dataset import Dataset
from fitcli.dataset.design import Design
from fitcli.dataset.plan import Plan
from fitcli.dataset.read import read
from fitcli.errors import UsageError, listed
from fitcli.fitting.advice import penalty_advice
from fitcli.fitting.methods import settle_methods, solve
from fitcli.fitting.models import build_model, model_class
from fitcli.fitting.models.base import Model
from fitcli.fitting.planning import plan_models, read_like
from fitcli.fitting.solution import SCALING_NOTICE, Failure, Solution, precision_failure
from fitcli.fitting.summary import Heading, estimates_of
from fitcli.options.option import Given, declared, refuse
from fitcli.options.output import is_animated
from fitcli.options.shared import ConstraintOptions, DescentOptions
from fitcli.options.spec import DIRECT, Method, Source, Spec, method_specs, model_specs, single_model
from fitcli.progress import Progress, unwatched

if TYPE_CHECKING:
    from fitcli.commands.descents import Descents

_ZERO_COST = 1e-12  # of the variance of y
_ROUNDING = 1e-14  # of the spread of y
_CROWDED = 0.5  # estimates for each row, past which AIC keeps falling as a fit comes to pass through the rows


class CompareResult(NamedTuple):
    candidates: list[Candidate]
    best: int | None
    criterion: str
    heading: Heading  # of the first candidate
    notices: list[str]
    descents: "Descents | None" = None  # for --plot path


class _Run(NamedTuple):
    entry: Entry
    model: Model
    solution: Solution
    seconds: float


def _compare_lines(source: Source, spec: Spec, thetas: list[str], *, wants_scene: bool) -> CompareResult:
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


def compare(source: Source, given: Given, *, wants_scenes: bool) -> CompareResult:
    if "theta" in given:
        fitting = ["terms", "cv", "validate", "method", "plot", *declared(DescentOptions, ConstraintOptions)]
        refuse(given, fitting, "to fixed lines, which are not fitted")
        return _compare_lines(source, single_model(given), given["theta"], wants_scene=wants_scenes)
    if "validate" in given:
        refuse(given, ["cv"], "together with --validate, which takes the place of folds")
    if "cv" not in given and "batch_size" not in given:
        refuse(given, ["seed"], "without --cv or --batch-size, as nothing else is random")
    specs = model_specs(given)
    methods, folds = _methods(given, specs), given.get("cv", 0)
    check_count(len(specs) * len(methods))
    wants_paths = "plot" in given or is_animated(given)
    if wants_paths and (len(specs) > 1 or specs[0].path):
        raise UsageError("paths can share a map only if they descend one J", "vary only --alpha, --init or --method")

    table = source.open()
    specs, plan = plan_models(table, specs)
    if "effects" in plan.roles:
        refuse(given, ["cv", "validate"], "to absorbed effects, as held-out rows may have other levels", "use cat()")
    if plan.formulas[0].fitted_weights:
        refuse(given, ["cv", "validate"], "to weights from the fitted value, which differ from fit to fit")
    entries = _entries(specs, methods, plan)
    keeps_rows = plan.rows or any(entry.method.batch_size for entry in entries)
    dataset = read(table, plan._replace(rows=keeps_rows, sample=wants_scenes, folds=folds, seed=given.get("seed", 0)))
    if folds > dataset.tally.rows:
        rows = dataset.tally.rows
        raise UsageError(f"--cv {folds} is more than the {rows:,} rows", f"--cv {rows} leaves one out")
    design_of = {formula: Design.of(dataset, plan.formulas.index(formula)) for formula in dict.fromkeys(plan.formulas)}
    designs = [design_of[formula] for formula in plan.formulas]
    entries = [point for entry in entries for point in along_path(entry, designs[entry.place])]
    if wants_paths:  # or a method may take a short cut, with no steps to draw
        entries = [each._replace(method=each.method._replace(is_watched=each.method.name != "gd")) for each in entries]
    runs = _run_all(entries, designs, source.progress)

    unseen = None
    if "validate" in given:
        other = source._replace(data=given["validate"]).open()
        unseen = read_like(other, plan._replace(like=dataset.learned, notices=()), dataset.readings)
    judge = _Judge(runs, unseen=unseen, has_folds=folds > 0, wants_scenes=wants_scenes, progress=source.progress)
    is_method_chosen = any(method.name for method in methods)
    candidates = [
        judge.candidate(run, own) for run, own in zip(runs, varying_settings(entries, is_method_chosen), strict=True)
    ]
    zero_cost = _ZERO_COST * runs[0].model.predictor_scale ** 2 if runs[0].model.spec.loss.is_quadratic else 0.0
    winners = best_of_each_kind(candidates, judge.criterion, zero_cost)
    notices = [
        *dict.fromkeys(notice for run in runs for notice in run.model.notices),
        *judge.notices,
        *_cautions(runs, candidates, winners, judge.criterion),
    ]
    is_one_kind = len({candidate.kind for candidate in candidates}) == 1
    return CompareResult(
        candidates=candidates,
        best=next(iter(winners.values()), None) if is_one_kind else None,
        criterion=judge.criterion,
        heading=Heading.of(runs[0].model),
        descents=_descents(runs, candidates) if wants_paths and wants_scenes else None,
        notices=notices,
    )


def _descents(runs: list[_Run], candidates: list[Candidate]) -> "Descents":
    from fitcli.commands.descents import rival_descents

    histories = {f"#{number} {each.label}": each.history for number, each in enumerate(candidates, 1) if each.history}
    return rival_descents(runs[0].model, [run.entry.method for run in runs], histories)


def _methods(given: Given, specs: list[Spec]) -> list[Method]:
    """With nothing else to vary, the direct method meets gradient descent."""
    has_one_model = len(specs) == 1 and specs[0].path is None
    has_nothing_to_vary = has_one_model and not given.keys() & {"method", "alpha", "momentum", "batch_size", "init"}
    return method_specs({**given, "method": [DIRECT, "gd"]} if has_nothing_to_vary else given)


def _entries(specs: list[Spec], methods: list[Method], plan: Plan) -> list[Entry]:
    """Every model with every method that applies to it."""
    entries = []
    for place, (spec, formula) in enumerate(zip(specs, plan.formulas, strict=True)):
        kind = model_class(spec, formula)
        has_no_rival = methods[0].name == DIRECT and "gd" not in kind.methods
        settled = settle_methods(methods[:1] if has_no_rival else methods, kind, spec)
        entries += [Entry(spec, place, method) for method in settled]
    check_count(sum(PATH_POINTS if entry.spec.path else 1 for entry in entries))
    return entries


def _run_all(entries: list[Entry], designs: list[Design], progress: Progress) -> list[_Run]:
    """Methods share their model, and each λ of a path starts from the fit at the one before."""
    runs: list[_Run] = []
    for entry in entries:
        if entry.spec.path:
            progress("following the path", len(runs), len(entries))
        started, before = time.perf_counter(), runs[-1] if runs else None
        if before and before.entry.spec is entry.spec:
            model = before.model
        elif before and entry.spec.path and before.entry.place == entry.place and not before.solution.failure:
            model = build_model(entry.spec, designs[entry.place], before.solution.point.hi)
        else:
            model = build_model(entry.spec, designs[entry.place])
        solution = solve(model, entry.method, progress=unwatched if entry.spec.path else progress)
        runs.append(_Run(entry, model, solution, time.perf_counter() - started))
    return runs


def _size(run: _Run) -> int:
    """A redundant term adds nothing to it."""
    model = run.model
    return len(model.names) - (0 if model.penalty else int(model.dropped.sum()))


def _is_perfect(model: Model, cost: float, loss: Loss) -> bool:
    """Whether a J is no more than that of residuals which are only rounding. The cross-products see that themselves."""
    if loss.is_quadratic or not model.family.is_in_units_of_y:
        return False
    return bool(cost <= loss.value(np.array([_ROUNDING * model.predictor_scale]), np.zeros(1))[0])


class _Judge:
    """Scores each run by the criterion that suits the whole comparison."""

    def __init__(
        self, runs: list[_Run], *, unseen: Dataset | None, has_folds: bool, wants_scenes: bool, progress: Progress
    ) -> None:
        """`unseen` has the rows of --validate."""
        self._unseen, self._wants_scenes, self._progress = unseen, wants_scenes, progress
        self.notices = [f"in --validate, {notice}" for notice in unseen.notices] if unseen else []
        self._runs = runs
        self._fold_costs: dict[int, float | Failure] = {}  # by the id of a run
        shapes = {(_size(run), run.entry.spec.curve) for run in runs}
        # Each negative binomial's theta absorbs what its terms miss, so their J are alike however well they fit.
        has_rival_thetas = runs[0].model.loss.settings.theta and len({run.model.design.formula for run in runs}) > 1
        self._has_aic = len(shapes) > 1 or bool(has_rival_thetas) or any(run.entry.spec.path for run in runs)
        self.criterion = "cv_cost" if has_folds or unseen else "aic" if self._has_aic else "cost"
        # A loss that takes a scale from its fit is scored for all at that of the fit with the most parameters.
        self._references: dict[str, _Run] = {}
        for run in sorted((run for run in runs if run.solution.has_estimates), key=lambda run: len(run.model.names)):
            self._references[self._kind(run)] = run

    @staticmethod
    def _kind(run: _Run) -> str:
        """Costs may be ranked against each other only if this agrees."""
        loss = run.entry.spec.loss
        return loss.label if loss.settings.delta is None else f"{loss.label} at δ = {loss.settings.delta:g}"

    def candidate(self, run: _Run, settings: dict[str, Any]) -> Candidate:
        entry, model, solution, seconds = run
        minimum = model.true_minimum if solution.status != "imprecise" else None
        candidate = Candidate(
            label=label_of(settings, entry.method),
            status=solution.status,
            cost=solution.cost,
            kind=self._kind(run),
            terms=model.names,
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
        training_cost = max(solution.cost - float(model.strengths.total(solution.theta)) / model.weight, 0.0)
        if entry.spec.loss.needs_scale:
            training_cost = model.unpenalised_cost(solution.point, reference.model.loss)
        candidate = candidate._replace(
            theta=estimates_of(model, solution),
            training_cost=training_cost,
            aic=self._aic(run, training_cost, reference) if self._has_aic else np.nan,
            point=solution.point.hi,
            scene=Scene.of(model) if self._wants_scenes else None,
        )
        if self.criterion != "cv_cost" or solution.failure:
            return candidate
        held_out = self._held_out_cost(run, reference.model.loss)
        if isinstance(held_out, Failure):
            self.notices.append(f"{candidate.label} has no held-out J: {'; '.join(held_out)}")
            return candidate
        return candidate._replace(cv_cost=0.0 if _is_perfect(model, held_out, reference.model.loss) else held_out)

    def _aic(self, run: _Run, training_cost: float, reference: _Run) -> float:
        model, rank = run.model, run.model.rank(run.solution)
        if _is_perfect(model, training_cost, reference.model.loss):
            return -np.inf
        if not model.loss.is_smooth:
            return quantile_aic(model.fitted(run.solution.point, rank))
        measures = model.measures(run.solution.point, rank)
        if "aic" in measures:
            return measures["aic"]
        fitted = reference.model.fitted(reference.solution.point)
        return robust_aic(fitted, training_cost, rank)

    def _held_out_cost(self, run: _Run, scoring: Loss) -> float | Failure:
        entry, model, solution, _ = run
        if self._unseen:
            unseen = build_model(entry.spec, Design.of(self._unseen, entry.place))
            failure = precision_failure(model.digits(of_errors=False))
            return failure or unseen.unpenalised_cost(solution.point, scoring)
        if id(run) not in self._fold_costs:
            self._cross_validate(model.design)
        found = self._fold_costs[id(run)]
        return (
            found._replace(message=f"without one of the folds, {found.message}")
            if isinstance(found, Failure)
            else found
        )

    def _cross_validate(self, design: Design) -> None:
        """All the sound runs of one formula together, since they share its folds."""
        runs = [run for run in self._runs if run.model.design is design]
        runs = [run for run in runs if run.solution.has_estimates and not run.solution.failure]
        trials = [
            Trial(run.model, run.entry.method, run.solution, scoring=self._references[self._kind(run)].model.loss)
            for run in runs
        ]
        self._fold_costs |= zip(map(id, runs), Folds(design, self._progress).held_out_costs(trials), strict=True)


def _cautions(runs: list[_Run], candidates: list[Candidate], winners: dict[str, int], criterion: str) -> list[str]:
    """Why the ranking may mislead."""
    notices = []
    if any(run.solution.history and run.entry.method.name == "gd" and run.entry.method.standardises for run in runs):
        notices.append(SCALING_NOTICE)
    kinds = {candidate.kind for candidate in candidates}
    if len(kinds) > 1:
        notices.append("these costs are of different kinds, so they are not ranked against each other")
        if len(kinds) < len(candidates):
            notices.append(f"the best of each kind: {listed(f'#{at + 1} for {kind}' for kind, at in winners.items())}")
    if criterion == "cost" and len({run.entry.spec.penalty for run in runs}) > 1:
        notices.append("these candidates minimise different J, so the lowest need not predict best; try --cv 5")
    if penalised := next((run.model for run in runs if run.model.penalty), None):
        notices += penalty_advice(penalised)
    if criterion == "aic" and any(_is_crowded(runs[at]) for at in winners.values()):
        notices.append("with so many terms for so few rows, AIC favours a fit that follows the noise; try --cv 5")
    return notices


def _is_crowded(run: _Run) -> bool:
    return bool(run.entry.spec.path and run.model.rank(run.solution) > _CROWDED * run.model.counts.rows)
