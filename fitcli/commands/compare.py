"""compare: methods, models or fixed lines side by side, on the same rows."""

import time
from typing import NamedTuple

import numpy as np

from fitcli import limits
from fitcli.commands.cost import cost_of_thetas
from fitcli.commands.descents import Descents, rival_descents
from fitcli.commands.fit import with_interval_kind
from fitcli.commands.ranking import Candidate, Entry, Judge, SolvedEntry, varying_settings
from fitcli.data.table import Table
from fitcli.dataset.dataset import Dataset
from fitcli.dataset.design import Design
from fitcli.dataset.plan import Plan
from fitcli.dataset.read import read
from fitcli.errors import DataError, UsageError, counted, listed
from fitcli.fitting.methods import settle_methods, solve, summarise_with_intervals
from fitcli.fitting.models import build_model, model_class
from fitcli.fitting.models.terms_model import TermsModel
from fitcli.fitting.planning import plan_models, read_like, settle_baselines
from fitcli.fitting.standard_errors import choose_covariance, settle_errors
from fitcli.fitting.summary import Heading, RowCount
from fitcli.options.commands import ErrorOptions
from fitcli.options.option import Given, declared, refuse
from fitcli.options.output import is_animated
from fitcli.options.shared import ConstraintOptions, DescentOptions
from fitcli.options.spec import DIRECT, Method, Source, Spec, method_specs, model_specs, single_model
from fitcli.progress import Progress, unwatched

_PATH_POINTS = 30
_VARIATIONS = ("method", "alpha", "momentum", "batch_size", "init", "estimates")  # worth a run with one model


class CompareResult(NamedTuple):
    candidates: list[Candidate]
    best: int | None
    criterion: str
    heading: Heading  # of the first candidate
    notices: list[str]
    descents: Descents | None = None  # for --plot path
    validation: RowCount | None = None  # of the file given to --validate

    @property
    def varying(self) -> set[str]:
        """The settings in which the candidates differ."""
        return {name for candidate in self.candidates for name in candidate.settings}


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
    _check_count(len(specs) * len(methods))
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
    entries = [point for entry in entries for point in _along_path(entry, designs[entry.place])]
    runs = _run_all(entries, designs, source.progress)
    if "estimates" in given:
        runs = list(map(_with_estimates, runs))

    unseen = None
    if "validate" in given:
        other = source._replace(data=given["validate"]).open()
        fitted = plan._replace(formulas=[design.formula for design in designs], like=dataset.learned, notices=())
        unseen = _validation_rows(other, fitted, dataset)
    judge = Judge(runs, unseen=unseen, has_folds=folds > 0, progress=source.progress)
    settings = varying_settings(entries, is_method_chosen=any(method.name for method in methods))
    candidates, best = judge.rank(settings, wants_sample=wants_sample)
    notices = [
        *dict.fromkeys(notice for run in runs for notice in run.model.notices),
        *_notices_of_fits(runs),
        *_notices_of_folds(dataset),
        *judge.notices,
    ]
    result = CompareResult(candidates, best, judge.criterion, Heading.of(runs[0].model), notices)
    if unseen:
        count = RowCount(int(unseen.counts.rows.sum()), unseen.tally.dropped, unseen.tally.filtered)
        result = result._replace(validation=count)
    if wants_paths and wants_sample:
        paths = {f"#{number} {each.label}": each.history for number, each in enumerate(candidates, 1) if each.history}
        result = result._replace(descents=rival_descents(runs[0].model, [entry.method for entry in entries], paths))
    return result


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
    """Adds the folds to the plan, and keeps the rows if some method or kind of errors needs them."""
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
    return entry._replace(spec=with_interval_kind(spec, covariance))


def _with_estimates(run: SolvedEntry) -> SolvedEntry:
    """Adds all that fit would report: the standard errors, intervals and measures."""
    covariance = choose_covariance(type(run.model), run.entry.spec, run.entry.method)
    solution, fit = summarise_with_intervals(run.model, run.solution, covariance, run.entry.method)
    return run._replace(solution=solution, heading=Heading.of(run.model, covariance), fit=fit)


def _notices_of_fits(runs: list[SolvedEntry]) -> list[str]:
    """Gives each notice of the fits once, with the numbers of the candidates that have it."""
    owners: dict[str, list[str]] = {}
    for number, run in enumerate(runs, 1):
        for notice in run.fit.notices if run.fit else ():
            owners.setdefault(notice, []).append(f"#{number}")
    return [f"in {listed(numbers)}, {notice}" for notice, numbers in owners.items()]


def _methods(given: Given, specs: list[Spec]) -> list[Method]:
    """The methods to compare. With nothing else to vary, the direct method meets gradient descent."""
    has_one_model = len(specs) == 1 and specs[0].path is None
    has_nothing_to_vary = has_one_model and given.keys().isdisjoint(_VARIATIONS)
    return method_specs({**given, "method": [DIRECT, "gd"]} if has_nothing_to_vary else given)


def _entries(specs: list[Spec], methods: list[Method], plan: Plan) -> list[Entry]:
    """Every model with every method that applies to it."""
    entries = []
    for place, (spec, formula) in enumerate(zip(specs, plan.formulas, strict=True)):
        kind = model_class(spec, formula)
        has_no_rival = methods[0].name == DIRECT and "gd" not in kind.methods
        settled = settle_methods(methods[:1] if has_no_rival else methods, kind, spec)
        entries += [Entry(spec, place, method) for method in settled]
    _check_count(sum(_PATH_POINTS if entry.spec.path else 1 for entry in entries))
    return entries


def _check_count(count: int) -> None:
    if count > limits.CANDIDATES:
        raise UsageError(f"that is {count:,} candidates; the limit is {limits.CANDIDATES:,}")


def _along_path(entry: Entry, design: Design) -> list[Entry]:
    """An entry for each λ of its path, the heaviest first, since each fit starts from the one before."""
    if (path := entry.spec.path) is None:
        return [entry]
    model = build_model(entry.spec, design)
    assert isinstance(model, TermsModel)
    lightest, heaviest = model.path_range(path)
    strengths = [float(f"{value:.2g}") for value in np.geomspace(heaviest, lightest, _PATH_POINTS)]
    strengths[0] = float(f"{heaviest * 1.05:.2g}")  # not rounded below it
    penalties = (entry.spec.penalty._replace(**{path: strength}) for strength in dict.fromkeys(strengths))  # type: ignore[arg-type]
    return [entry._replace(spec=entry.spec._replace(penalty=penalty)) for penalty in penalties]


def _run_all(entries: list[Entry], designs: list[Design], progress: Progress) -> list[SolvedEntry]:
    """Methods share their model, and each λ of a path starts from the fit at the one before."""
    runs: list[SolvedEntry] = []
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
        runs.append(SolvedEntry(entry, model, solution, time.perf_counter() - started))
    return runs
