"""The candidates of a comparison: every model with every method, their labels, and which is best."""

from typing import Any, NamedTuple

import numpy as np

from fitcli import limits
from fitcli.arrays import Array
from fitcli.commands.plot_data import PlotData
from fitcli.core.solvers.driver import History
from fitcli.dataset.design import Design
from fitcli.errors import UsageError
from fitcli.fitting.models import build_model
from fitcli.fitting.models.terms_model import TermsModel
from fitcli.fitting.summary import Fit, Heading
from fitcli.options.spec import Method, Spec

PATH_POINTS = 30
CRITERIA = {"cost": "J", "cv_cost": "held-out J", "aic": "AIC", "aicc": "AICc"}  # fields of a candidate, with titles
OF_METHODS = {"method", "alpha", "init", "momentum", "batch"}  # the settings that leave J as it is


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


def check_count(count: int) -> None:
    if count > limits.CANDIDATES:
        raise UsageError(f"that is {count:,} candidates; the limit is {limits.CANDIDATES:,}")


def along_path(entry: Entry, design: Design) -> list[Entry]:
    """An entry for each λ of its path, the heaviest first, since each fit starts from the one before."""
    if (path := entry.spec.path) is None:
        return [entry]
    model = build_model(entry.spec, design)
    assert isinstance(model, TermsModel)
    lightest, heaviest = model.path_range(path)
    strengths = [float(f"{value:.2g}") for value in np.geomspace(heaviest, lightest, PATH_POINTS)]
    strengths[0] = float(f"{heaviest * 1.05:.2g}")  # not rounded below it
    penalties = (entry.spec.penalty._replace(**{path: strength}) for strength in dict.fromkeys(strengths))  # type: ignore[arg-type]
    return [entry._replace(spec=entry.spec._replace(penalty=penalty)) for penalty in penalties]


def varying_settings(entries: list[Entry], is_method_chosen: bool) -> list[dict[str, Any]]:
    """For each entry, those in which it differs from another. A method that merely follows from the loss is none."""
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


def label_of(settings: dict[str, Any], method: Method) -> str:
    words = []
    for name, value in settings.items():
        text = f"{value:g}" if isinstance(value, float) else str(value)
        words.append(text if name in ("terms", "method") else f"{name}={text}")
    return " ".join(words).strip() or method.name or "fit"


_COST_TIE = 1e-6  # the first six digits
_AIC_TIE = 1e-9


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


def best_of_each_kind(candidates: list[Candidate], criterion: str, zero_cost: float = 0.0) -> dict[str, int]:
    """Among scores that tie with the lowest: a run that finished, then the fewest terms, then the fewest steps.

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
    return (
        is_unfinished,
        candidate.cost if is_unfinished else 0.0,
        len(candidate.terms),
        sparse_size,
        candidate.iterations,
    )
