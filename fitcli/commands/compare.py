"""compare: methods, models or fixed lines side by side, on the same rows."""

import time
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from fitcli.commands.cost import cost_of_thetas
from fitcli.commands.cross_validation import Folds, Trial
from fitcli.commands.plot_data import PlotData
from fitcli.commands.ranking import (
    PATH_POINTS,
    Candidate,
    Entry,
    along_path,
    best_of_each_kind,
    check_count,
    label_of,
    varying_settings,
)
from fitcli.core.families.family import Loss
from fitcli.core.families.linear import quantile_aic, robust_aic
from fitcli.data.table import Table
from fitcli.dataset.dataset import Dataset
from fitcli.dataset.design import Design
from fitcli.dataset.plan import Plan
from fitcli.dataset.read import read
from fitcli.errors import DataError, UsageError, counted, listed
from fitcli.fitting.advice import penalty_advice
from fitcli.fitting.methods import settle_methods, solve, summarise_with_intervals
from fitcli.fitting.models import build_model, model_class
from fitcli.fitting.models.base import Model
from fitcli.fitting.planning import plan_models, read_like, settle_baselines
from fitcli.fitting.solution import SCALING_NOTICE, Failure, Solution, precision_failure
from fitcli.fitting.standard_errors import choose_covariance, settle_errors
from fitcli.fitting.summary import Fit, Heading, RowCount, estimates_of
from fitcli.options.commands import ErrorOptions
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
    validation: RowCount | None = None  # of the file given to --validate

    @property
    def varying(self) -> set[str]:
        """The settings in which the candidates differ."""
        return {name for candidate in self.candidates for name in candidate.settings}


class _Run(NamedTuple):
    entry: Entry
    model: Model
    solution: Solution
    seconds: float
    heading: Heading | None = None  # this and the fit are there under --estimates
    fit: Fit | None = None


def _compare_lines(source: Source, spec: Spec, thetas: list[str], *, wants_sample: bool) -> CompareResult:
    result = cost_of_thetas(source, spec, thetas, wants_sample=wants_sample)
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
            plot_data=result.plot_data,
        )
        for text, guess in zip(thetas, result.guesses, strict=True)
    ]
    scored = [at for at, candidate in enumerate(candidates) if candidate.cost < np.inf]
    best = min(scored, key=lambda at: candidates[at].cost, default=None)
    return CompareResult(candidates, best, "cost", heading, result.notices)


def compare(source: Source, given: Given, *, wants_sample: bool) -> CompareResult:
    if "theta" in given:
        fitting = ["terms", "cv", "cv_by", "validate", "estimates", "method", "plot"]
        fitting += declared(DescentOptions, ConstraintOptions, ErrorOptions)
        refuse(given, fitting, "to fixed lines, which are not fitted")
        return _compare_lines(source, single_model(given), given["theta"], wants_sample=wants_sample)
    _refuse_idle_options(given)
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
    dataset = read(table, _with_needs(plan, entries, table, given)._replace(sample=wants_sample))
    _check_folds(dataset, folds)
    settle_baselines(specs, dataset)
    design_of = {each: Design.of(dataset, dataset.encodings.index(each)) for each in dict.fromkeys(dataset.encodings)}
    designs = [design_of[encoding] for encoding in dataset.encodings]
    if "estimates" in given:
        entries = [_with_settled_errors(entry, dataset) for entry in entries]
    entries = [point for entry in entries for point in along_path(entry, designs[entry.place])]
    runs = _run_all(entries, designs, source.progress)
    if "estimates" in given:
        runs = list(map(_with_estimates, runs))

    unseen = None
    if "validate" in given:
        other = source._replace(data=given["validate"]).open()
        fitted = plan._replace(formulas=[design.formula for design in designs], like=dataset.learned, notices=())
        unseen = _validation_rows(other, fitted, dataset)
    judge = _Judge(runs, unseen=unseen, has_folds=folds > 0, wants_sample=wants_sample, progress=source.progress)
    is_method_chosen = any(method.name for method in methods)
    candidates = [
        judge.candidate(run, own) for run, own in zip(runs, varying_settings(entries, is_method_chosen), strict=True)
    ]
    zero_cost = _ZERO_COST * runs[0].model.predictor_scale ** 2 if runs[0].model.spec.loss.is_quadratic else 0.0
    winners = best_of_each_kind(candidates, judge.criterion, zero_cost)
    notices = [
        *dict.fromkeys(notice for run in runs for notice in run.model.notices),
        *_notices_of_fits(runs),
        *_notices_of_folds(dataset),
        *judge.notices,
        *_cautions(runs, candidates, winners, judge.criterion),
    ]
    is_one_kind = len({candidate.kind for candidate in candidates}) == 1
    return CompareResult(
        candidates=candidates,
        best=next(iter(winners.values()), None) if is_one_kind else None,
        criterion=judge.criterion,
        heading=Heading.of(runs[0].model),
        descents=_descents(runs, candidates) if wants_paths and wants_sample else None,
        notices=notices,
        validation=RowCount(int(unseen.counts.rows.sum()), unseen.tally.dropped, unseen.tally.filtered)
        if unseen
        else None,
    )


def _descents(runs: list[_Run], candidates: list[Candidate]) -> "Descents":
    from fitcli.commands.descents import rival_descents

    histories = {f"#{number} {each.label}": each.history for number, each in enumerate(candidates, 1) if each.history}
    return rival_descents(runs[0].model, [run.entry.method for run in runs], histories)


def _refuse_idle_options(given: Given) -> None:
    if "validate" in given:
        refuse(given, ["cv"], "together with --validate, which takes the place of folds")
    if "cv" not in given:
        refuse(given, ["cv_by"], "without --cv", "add --cv 5")
    if "cv" not in given and "batch_size" not in given:
        refuse(given, ["seed"], "without --cv or --batch-size, as nothing else is random")
    if "estimates" not in given:
        refuse(given, declared(ErrorOptions), "without --estimates, as the ranking uses no standard errors")


def _with_needs(plan: Plan, entries: list[Entry], table: Table, given: Given) -> Plan:
    """With the folds, and with the rows if some method or kind of errors needs them."""
    keeps_rows = plan.rows or any(entry.method.batch_size for entry in entries)
    for spec, place, method in entries if "estimates" in given else ():
        covariance = choose_covariance(model_class(spec, plan.formulas[place]), spec, method)
        keeps_rows = keeps_rows or (covariance is not None and covariance.needs_rows)
    if "cv" in given and "cv_by" not in given:
        dates = {column.name for column in table.columns.all if column.kind == "date"}
        plan = plan._replace(time=next(filter(None, (formula.first_date(dates) for formula in plan.formulas)), None))
    return plan._replace(rows=keeps_rows, folds=given.get("cv", 0), seed=given.get("seed", 0))


def _check_folds(dataset: Dataset, folds: int) -> None:
    rows = dataset.tally.rows
    if dataset.time and (folds >= rows or len(dataset.counts.rows) < 2):
        raise UsageError(
            f"--cv {folds} needs {folds + 1:,} spans of time, and {dataset.time} has too few dates for them",
            "use fewer folds, or choose the folds with --cv-by",
        )
    for groups in dataset.role_levels.get("cv_by", ()):
        if folds > (count := len(groups.names)):
            hint = f"--cv {count} leaves one out" if count > 1 else ""
            raise UsageError(f"--cv {folds} is more than the {counted(count, 'group')} of {groups.column}", hint)
    if folds > rows:
        raise UsageError(f"--cv {folds} is more than the {rows:,} rows", f"--cv {rows} leaves one out")


def _validation_rows(table: Table, plan: Plan, training: Dataset) -> Dataset:
    """--where chooses among them too, which someone who used it to split off the training rows must be told."""
    also = "--where applies to the --validate file too"
    try:
        unseen = read_like(table, plan, training.readings)
    except DataError as error:
        if "where" not in plan.roles:
            raise
        raise DataError(str(error), f"{also}; {error.hint}") from error
    unseen.notices = [f"in --validate, {notice}" for notice in unseen.notices if "--where left out" not in notice]
    if left_out := unseen.tally.filtered:
        unseen.notices.insert(0, f"{also}, and left out {counted(left_out, 'row')} of it")
    return unseen


def _notices_of_folds(dataset: Dataset) -> list[str]:
    if dataset.time is None:
        return []
    spans = len(dataset.counts.rows)
    return [f"--cv cut {dataset.time} into {spans:,} spans of time, and predicted each from those before it"]


def _with_settled_errors(entry: Entry, dataset: Dataset) -> Entry:
    kind = model_class(entry.spec, dataset.encodings[entry.place].formula)
    spec, covariance = settle_errors(kind, entry.spec, entry.method, dataset)
    if spec.curve:
        from fitcli.fitting.intervals import with_kind_of_intervals

        spec = with_kind_of_intervals(spec, covariance)
    return entry._replace(spec=spec)


def _with_estimates(run: _Run) -> _Run:
    """With all that fit would report."""
    covariance = choose_covariance(type(run.model), run.entry.spec, run.entry.method)
    solution, fit = summarise_with_intervals(run.model, run.solution, covariance, run.entry.method)
    return run._replace(solution=solution, heading=Heading.of(run.model, covariance), fit=fit)


def _notices_of_fits(runs: list[_Run]) -> list[str]:
    """Each once, with the candidates that have it."""
    owners: dict[str, list[str]] = {}
    for number, run in enumerate(runs, 1):
        for notice in run.fit.notices if run.fit else ():
            owners.setdefault(notice, []).append(f"#{number}")
    return [f"in {listed(numbers)}, {notice}" for notice, numbers in owners.items()]


def _methods(given: Given, specs: list[Spec]) -> list[Method]:
    """With nothing else to vary, the direct method meets gradient descent."""
    has_one_model = len(specs) == 1 and specs[0].path is None
    has_nothing_to_vary = has_one_model and not given.keys() & {
        "method",
        "alpha",
        "momentum",
        "batch_size",
        "init",
        "estimates",
    }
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


def _small_sample_correction(run: _Run) -> float:
    """AICc − AIC = 2k(k + 1)/(m − k − 1), where k counts an estimated variance or dispersion too, as AIC does."""
    model = run.model
    has_dispersion = model.family.target_kind in ("number", "positive") or "theta" in model.loss.settings_used
    k, rows = model.rank(run.solution) + has_dispersion, float(model.counts.rows)
    return 2 * k * (k + 1) / (rows - k - 1) if rows > k + 1 else np.nan


def _is_perfect(model: Model, cost: float, loss: Loss) -> bool:
    """Whether a J is no more than that of residuals which are only rounding. The cross-products see that themselves."""
    if loss.is_quadratic or not model.family.is_in_units_of_y:
        return False
    return bool(cost <= loss.value(np.array([_ROUNDING * model.predictor_scale]), np.zeros(1))[0])


class _Judge:
    """Scores each run by the criterion that suits the whole comparison."""

    def __init__(
        self, runs: list[_Run], *, unseen: Dataset | None, has_folds: bool, wants_sample: bool, progress: Progress
    ) -> None:
        """`unseen` has the rows of --validate."""
        self._unseen, self._wants_sample, self._progress = unseen, wants_sample, progress
        self.notices = list(unseen.notices) if unseen else []
        self._runs = runs
        self._fold_costs: dict[int, float | Failure] = {}  # by the id of a run
        shapes = {(_size(run), run.entry.spec.curve, run.model.design.formula.effects) for run in runs}
        # Each negative binomial's theta absorbs what its terms miss, so their J are alike however well they fit.
        has_rival_thetas = runs[0].model.loss.settings.theta and len({run.model.design.formula for run in runs}) > 1
        self._has_aic = len(shapes) > 1 or bool(has_rival_thetas) or any(run.entry.spec.path for run in runs)
        information = "aicc" if runs[0].entry.spec.curve else "aic"
        self.criterion = "cv_cost" if has_folds or unseen else information if self._has_aic else "cost"
        self._has_same_rows = len({int(run.model.counts.rows) for run in runs}) == 1
        # A loss that takes a scale from its fit is scored for all at that of the fit with the most parameters.
        self._references: dict[str, _Run] = {}
        for run in sorted((run for run in runs if run.solution.has_estimates), key=lambda run: len(run.model.names)):
            self._references[self._kind(run)] = run

    def _kind(self, run: _Run) -> str:
        """Costs may be ranked against each other only if this agrees."""
        loss = run.entry.spec.loss
        kind = loss.label if loss.settings.delta is None else f"{loss.label} at δ = {loss.settings.delta:g}"
        return kind if self._has_same_rows else f"{kind} on {counted(int(run.model.counts.rows), 'row')}"

    def candidate(self, run: _Run, settings: dict[str, Any]) -> Candidate:
        entry, model, solution = run.entry, run.model, run.solution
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
            seconds=run.seconds,
            rows=int(model.counts.rows),
            heading=run.heading,
            fit=run.fit,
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
            plot_data=PlotData.of(model) if self._wants_sample else None,
        )
        if entry.spec.curve:
            candidate = candidate._replace(aicc=candidate.aic + _small_sample_correction(run))
        if self.criterion == "aicc" and np.isnan(candidate.aicc):
            self.notices.append(f"{candidate.label} has no AICc, as it has too many parameters for so few rows")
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
        entry, model, solution = run.entry, run.model, run.solution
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
        if len({candidate.rows for candidate in candidates}) > 1:
            notices.append(
                "singletons leave these candidates with different rows, so their J and AIC can't be compared"
            )
        else:
            notices.append("these costs are of different kinds, so they are not ranked against each other")
        if len(kinds) < len(candidates):
            notices.append(f"the best of each kind: {listed(f'#{at + 1} for {kind}' for kind, at in winners.items())}")
    cure = "" if any(run.model.absorbs_effects for run in runs) else "; try --cv 5"
    if criterion == "cost" and len({run.entry.spec.penalty for run in runs}) > 1:
        notices.append(f"these candidates minimise different J, so the lowest need not predict best{cure}")
    if penalised := next((run.model for run in runs if run.model.penalty), None):
        notices += penalty_advice(penalised)
    if criterion == "aic" and any(_is_crowded(runs[at]) for at in winners.values()):
        notices.append(f"with so many terms for so few rows, AIC favours a fit that follows the noise{cure}")
    return notices


def _is_crowded(run: _Run) -> bool:
    return bool(run.entry.spec.path and run.model.rank(run.solution) > _CROWDED * run.model.counts.rows)
