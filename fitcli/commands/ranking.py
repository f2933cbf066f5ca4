"""The candidates of a comparison: their labels, their scores, and which is best."""

from typing import Any, NamedTuple

import numpy as np

from fitcli.arrays import Array
from fitcli.commands.cross_validation import Folds, Trial
from fitcli.commands.plot_data import PlotData
from fitcli.core.families.family import Loss
from fitcli.core.families.linear import quantile_aic, robust_aic
from fitcli.core.solvers.driver import History
from fitcli.dataset.dataset import Dataset
from fitcli.dataset.design import Design
from fitcli.errors import counted, listed
from fitcli.fitting.advice import penalty_advice
from fitcli.fitting.models import build_model
from fitcli.fitting.models.base import Model
from fitcli.fitting.solution import SCALING_NOTICE, Failure, Solution, precision_failure
from fitcli.fitting.summary import Fit, Heading, estimates_of
from fitcli.options.spec import Method, Spec
from fitcli.progress import Progress

CRITERIA = {"cost": "J", "cv_cost": "held-out J", "aic": "AIC", "aicc": "AICc"}  # fields of a candidate, with titles
OF_METHODS = {"method", "alpha", "init", "momentum", "batch"}  # the settings that leave J as it is
_COST_TIE = 1e-6  # the first six digits
_AIC_TIE = 1e-9
_ZERO_COST = 1e-12  # of the variance of y
_ROUNDING = 1e-14  # of the spread of y
_CROWDED = 0.5  # estimates for each row, past which AIC keeps falling as a fit comes to pass through the rows


class Entry(NamedTuple):
    """One model with one method."""

    spec: Spec
    place: int  # of its model in the plan
    method: Method

    @property
    def settings(self) -> dict[str, Any]:
        """All that a label may show; None does not apply."""
        spec, method, is_descent = self.spec, self.method, self.method.name == "gd"
        return {
            "terms": spec.curve or spec.formula or " + ".join(spec.features),
            "degree": spec.degree,
            "loss": spec.loss.name,
            "quantile": spec.loss_settings.quantile,
            "delta": spec.loss_settings.delta,
            "l1": spec.penalty.l1,
            "l2": spec.penalty.l2,
            "method": method.name,
            "alpha": method.alpha,
            "init": method.init,
            "momentum": method.momentum if is_descent else None,
            "batch": method.batch_size,
        }


class SolvedEntry(NamedTuple):
    """An entry that has been solved."""

    entry: Entry
    model: Model
    solution: Solution
    seconds: float
    heading: Heading | None = None  # this and the fit are there under --estimates
    fit: Fit | None = None


def varying_settings(entries: list[Entry], is_method_chosen: bool) -> list[dict[str, Any]]:
    """The settings in which each entry differs from another. A method that only follows from the loss is left out."""
    settings = [entry.settings for entry in entries]
    descents = [own for own in settings if own["method"] == "gd"]
    varying = []
    for name in settings[0]:
        among = descents if name in ("momentum", "batch") else settings
        if len({own[name] for own in among}) > 1 and (name != "method" or is_method_chosen):
            varying.append(name)
    shown = [{name: own[name] for name in varying if own[name] is not None} for own in settings]
    for own in shown:
        if "quantile" in own:  # which names its loss
            own.pop("loss", None)
    return shown


def _label_of(settings: dict[str, Any], method: Method) -> str:
    words = []
    for name, value in settings.items():
        text = f"{value:g}" if isinstance(value, float) else str(value)
        words.append(text if name in ("terms", "method") else f"{name}={text}")
    return " ".join(words).strip() or method.name or "fit"


class Candidate(NamedTuple):
    label: str
    status: str
    cost: float
    kind: str  # of cost; those of different kinds are never ranked against each other
    terms: list[str]
    theta: Array | None
    settings: dict[str, Any]  # those in which it differs from the others, such as degree or l2
    iterations: int = 0
    seconds: float = 0.0
    cv_cost: float = np.nan
    training_cost: float = np.nan  # without the penalty, like cv_cost
    aic: float = np.nan
    aicc: float = np.nan  # of a curve
    rows: int = 0  # that it was fitted to; absorbed effects drop their singletons
    least_cost: float = np.nan  # the minimum of its own J
    history: History | None = None
    point: Array | None = None  # in the working coordinates of its plot data
    plot_data: PlotData | None = None
    heading: Heading | None = None  # this and the fit are there under --estimates
    fit: Fit | None = None

    @property
    def size(self) -> int:
        """How many terms it uses."""
        return len(self.terms) if self.theta is None else int(np.count_nonzero(np.nan_to_num(self.theta)))


def _best_of_each_kind(candidates: list[Candidate], criterion: str, zero_cost: float) -> dict[str, int]:
    """The winner for each kind of cost. A tie goes to a finished run, then to fewer terms, then to fewer steps.

    A J under `zero_cost` is as good as zero.
    """
    best = {}
    for kind in dict.fromkeys(candidate.kind for candidate in candidates):
        scores = {
            at: score
            for at, candidate in enumerate(candidates)
            if candidate.kind == kind
            and candidate.theta is not None
            and (score := getattr(candidate, criterion)) < np.inf
        }
        if scores:
            lowest = min(scores.values())
            margin = _AIC_TIE * abs(lowest) if criterion in ("aic", "aicc") else _COST_TIE * lowest + zero_cost
            tied = [at for at, score in scores.items() if score == lowest or score <= lowest + margin]
            best[kind] = min(tied, key=lambda at: _tie_breakers(candidates[at]))
    return best


def _tie_breakers(candidate: Candidate) -> tuple[bool, float, int, int, int]:
    """Of two unfinished runs the one that got further is better, however few steps the other took."""
    is_unfinished = candidate.status not in ("converged", "fixed")
    sparse_size = candidate.size if "l1" in candidate.settings else 0
    cost = candidate.cost if is_unfinished else 0.0
    return is_unfinished, cost, len(candidate.terms), sparse_size, candidate.iterations


def _size(run: SolvedEntry) -> int:
    """A redundant term adds nothing to it."""
    model = run.model
    return len(model.names) - (0 if model.penalty else int(model.dropped.sum()))


def _small_sample_correction(run: SolvedEntry) -> float:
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


class Judge:
    """Scores each run by the criterion that suits the whole comparison."""

    def __init__(self, runs: list[SolvedEntry], *, unseen: Dataset | None, has_folds: bool, progress: Progress) -> None:
        """`unseen` has the rows of --validate."""
        self._runs, self._unseen, self._progress = runs, unseen, progress
        self.notices = list(unseen.notices) if unseen else []
        self._fold_costs: dict[int, float | Failure] = {}  # by the id of a run
        self._path_samples: dict[int, PlotData] = {}  # by the place of a spec
        shapes = {(_size(run), run.entry.spec.curve, run.model.design.formula.effects) for run in runs}
        # Each negative binomial's theta absorbs what its terms miss, so their J are alike however well they fit.
        has_rival_thetas = runs[0].model.loss.settings.theta and len({run.model.design.formula for run in runs}) > 1
        self._has_aic = len(shapes) > 1 or bool(has_rival_thetas) or any(run.entry.spec.path for run in runs)
        information = "aicc" if runs[0].entry.spec.curve else "aic"
        self.criterion = "cv_cost" if has_folds or unseen else information if self._has_aic else "cost"
        self._has_same_rows = len({int(run.model.counts.rows) for run in runs}) == 1
        # A loss that takes a scale from its fit is scored for all at that of the fit with the most parameters.
        self._references: dict[str, SolvedEntry] = {}
        for run in sorted((run for run in runs if run.solution.has_estimates), key=lambda run: len(run.model.names)):
            self._references[self._kind(run)] = run

    def rank(self, settings: list[dict[str, Any]], *, wants_sample: bool) -> tuple[list[Candidate], int | None]:
        """The candidates, with the `settings` that tell them apart, and the best if their costs are of one kind."""
        candidates = [self._candidate(*pair, wants_sample) for pair in zip(self._runs, settings, strict=True)]
        first = self._runs[0].model
        zero_cost = _ZERO_COST * first.predictor_scale**2 if first.spec.loss.is_quadratic else 0.0
        winners = _best_of_each_kind(candidates, self.criterion, zero_cost)
        self.notices += _cautions(self._runs, candidates, winners, self.criterion)
        is_one_kind = len({candidate.kind for candidate in candidates}) == 1
        return candidates, next(iter(winners.values()), None) if is_one_kind else None

    def _kind(self, run: SolvedEntry) -> str:
        """Costs may be ranked against each other only if this agrees."""
        loss = run.entry.spec.loss
        kind = loss.label if loss.settings.delta is None else f"{loss.label} at δ = {loss.settings.delta:g}"
        return kind if self._has_same_rows else f"{kind} on {counted(int(run.model.counts.rows), 'row')}"

    def _plot_data(self, run: SolvedEntry) -> PlotData:
        """The fits along a path of λ all draw the same sample, which is slow to form if it is wide."""
        if not run.entry.spec.path or run.entry.place not in self._path_samples:
            self._path_samples[run.entry.place] = PlotData.of(run.model)
        return self._path_samples[run.entry.place]

    def _candidate(self, run: SolvedEntry, settings: dict[str, Any], wants_sample: bool) -> Candidate:
        entry, model, solution = run.entry, run.model, run.solution
        minimum = model.true_minimum if solution.status != "imprecise" else None
        candidate = Candidate(
            label=_label_of(settings, entry.method),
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
            plot_data=self._plot_data(run) if wants_sample else None,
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

    def _aic(self, run: SolvedEntry, training_cost: float, reference: SolvedEntry) -> float:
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

    def _held_out_cost(self, run: SolvedEntry, scoring: Loss) -> float | Failure:
        entry, model, solution = run.entry, run.model, run.solution
        if self._unseen:
            unseen = build_model(entry.spec, Design.of(self._unseen, entry.place))
            failure = precision_failure(model.digits(of_errors=False))
            return failure or unseen.unpenalised_cost(solution.point, scoring)
        if id(run) not in self._fold_costs:
            self._cross_validate(model.design)
        found = self._fold_costs[id(run)]
        if isinstance(found, Failure):
            return found._replace(message=f"without one of the folds, {found.message}")
        return found

    def _cross_validate(self, design: Design) -> None:
        """Scores all the sound runs of one formula together, since they share its folds."""
        runs = [run for run in self._runs if run.model.design is design]
        runs = [run for run in runs if run.solution.has_estimates and not run.solution.failure]
        trials = [
            Trial(run.model, run.entry.method, run.solution, scoring=self._references[self._kind(run)].model.loss)
            for run in runs
        ]
        self._fold_costs |= zip(map(id, runs), Folds(design, self._progress).held_out_costs(trials), strict=True)


def _cautions(
    runs: list[SolvedEntry], candidates: list[Candidate], winners: dict[str, int], criterion: str
) -> list[str]:
    """Why the ranking may mislead."""
    notices = []
    if any(run.solution.history and run.entry.method.name == "gd" and run.entry.method.standardises for run in runs):
        notices.append(SCALING_NOTICE)
    kinds = {candidate.kind for candidate in candidates}
    if len({candidate.rows for candidate in candidates}) > 1:
        notices.append("singletons leave these candidates with different rows, so their J and AIC can't be compared")
    elif len(kinds) > 1:
        notices.append("these costs are of different kinds, so they are not ranked against each other")
    if 1 < len(kinds) < len(candidates):
        notices.append(f"the best of each kind: {listed(f'#{at + 1} for {kind}' for kind, at in winners.items())}")
    cure = "" if any(run.model.absorbs_effects for run in runs) else "; try --cv 5"
    if criterion == "cost" and len({run.entry.spec.penalty for run in runs}) > 1:
        notices.append(f"these candidates minimise different J, so the lowest need not predict best{cure}")
    if penalised := next((run.model for run in runs if run.model.penalty), None):
        notices += penalty_advice(penalised)
    if criterion == "aic" and any(_is_crowded(runs[at]) for at in winners.values()):
        notices.append(f"with so many terms for so few rows, AIC favours a fit that follows the noise{cure}")
    return notices


def _is_crowded(run: SolvedEntry) -> bool:
    return bool(run.entry.spec.path and run.model.rank(run.solution) > _CROWDED * run.model.counts.rows)
