"""Which candidate of a comparison is best, and by what."""

from typing import Any, NamedTuple

import numpy as np

from fitcli.arrays import Array
from fitcli.commands.scene import Scene
from fitcli.core.solvers.driver import History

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
    least_cost: float = np.nan  # the minimum of its own J
    history: History | None = None
    point: Array | None = None  # in the working coordinates of its scene
    scene: Scene | None = None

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
            margin = _AIC_TIE * abs(lowest) if criterion == "aic" else _COST_TIE * lowest + zero_cost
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
