"""compare: methods, models or fixed lines side by side, on the same rows."""

import time
from typing import NamedTuple

import numpy as np

from fitcli.arrays import Array
from fitcli.commands.cost import cost_of_thetas
from fitcli.commands.scene import Scene
from fitcli.commands.validation import held_out_cost
from fitcli.core.solvers.driver import History
from fitcli.dataset.read import Needs, read_dataset
from fitcli.errors import UsageError
from fitcli.fitting.diagnosis import SCALING_NOTICE
from fitcli.fitting.methods import solve
from fitcli.fitting.problem import Problem, Solution
from fitcli.fitting.report import metrics_at
from fitcli.fitting.spec import Input, Method, ModelRequest


class Entry(NamedTuple):
    label: str
    model: ModelRequest
    method: Method


class Candidate(NamedTuple):
    label: str
    status: str
    cost: float
    terms: list[str]
    theta: Array | None
    iterations: int = 0
    seconds: float = 0.0
    cv_cost: float = np.nan
    training_cost: float = np.nan  # without the penalty, like cv_cost
    aic: float = np.nan
    least_cost: float = np.nan  # the minimum of its own J
    history: History | None = None
    point: Array | None = None  # in the working coordinates of its scene
    scene: Scene | None = None


class CompareResult(NamedTuple):
    candidates: list[Candidate]
    best: int | None
    criterion: str
    rows: int
    rows_dropped: int
    notices: list[str]


def compare_lines(source: Input, model: ModelRequest, thetas: list[str], wants_scene: bool) -> CompareResult:
    result = cost_of_thetas(source, model, thetas, wants_scene)
    candidates = [
        Candidate(
            f"theta={text}", "fixed", guess.cost, result.terms, guess.theta, point=guess.point, scene=result.scene
        )
        for text, guess in zip(thetas, result.guesses, strict=True)
    ]
    best = _best(candidates, [candidate.cost for candidate in candidates], 0.0, 0.0)
    return CompareResult(candidates, best, "cost", result.rows, result.rows_dropped, result.notices)


def compare(source: Input, entries: list[Entry], folds: int, seed: int, wants_scene: bool) -> CompareResult:
    shapes = list(dict.fromkeys(entry.model._replace(l2=0.0, loss="") for entry in entries))
    keeps_rows = any(entry.method.batch_size for entry in entries)
    dataset = read_dataset(source.open(), shapes, Needs(rows=keeps_rows, sample=wants_scene, folds=folds, seed=seed))
    if folds > dataset.tally.rows:
        raise UsageError(
            f"--cv {folds} is more than the {dataset.tally.rows:,} rows", f"--cv {dataset.tally.rows} leaves one out"
        )
    sizes_differ = len({len(encoding.names) for encoding in dataset.encodings}) > 1
    notices, candidates = list(dataset.notices), []
    problem, problem_model = None, None
    for label, model, method in entries:
        started = time.perf_counter()
        encoding = dataset.encodings[shapes.index(model._replace(l2=0.0, loss=""))]
        if problem is None or model != problem_model:
            problem, problem_model = Problem.of(dataset, encoding, model.family, model.loss, model.l2), model
        solution = solve(problem, method, source.progress)
        seconds = time.perf_counter() - started
        minimum = problem.true_minimum
        candidate = Candidate(
            label,
            solution.status,
            solution.cost,
            problem.names,
            None,
            solution.iterations,
            seconds,
            least_cost=minimum.cost if minimum else np.nan,
            history=solution.history,
        )
        if solution.has_estimates:
            theta = solution.theta.hi
            penalty = problem.l2 * float(theta**2 @ problem.basis.penalised) / (2 * problem.weight)
            candidate = candidate._replace(
                theta=problem.estimates(solution),
                training_cost=max(solution.cost - penalty, 0.0),
                aic=_aic(problem, solution) if sizes_differ else np.nan,
                point=solution.point.hi,
                scene=Scene.of(dataset, encoding, problem.loss) if wants_scene else None,
            )
        if solution.failure:
            notices.append(f"{label}: {solution.failure.message}; {solution.failure.hint}")
        elif folds:
            held_out = held_out_cost(dataset, encoding, problem, method, solution, source.progress)
            if isinstance(held_out, float):
                candidate = candidate._replace(cv_cost=held_out)
            else:
                notices.append(f"{label} has no held-out J: without one of the folds, {'; '.join(held_out)}")
        candidates.append(candidate)
    if any(c.history and e.method.name == "gd" and e.method.scale for c, e in zip(candidates, entries, strict=True)):
        notices.append(SCALING_NOTICE)
    if len({(entry.model.loss, 0 if folds else entry.model.l2) for entry in entries}) > 1 and (
        folds or not sizes_differ
    ):
        notices.append(
            "these candidates minimise different J, so the lowest need not predict best" + "; try --cv 5" * (not folds)
        )
    criterion = "cv_cost" if folds else "aic" if sizes_differ else "cost"
    assert problem is not None
    floor = 0.0 if criterion == "aic" else 1e-12 * problem.moments.y_spread**2
    best = _best(candidates, [getattr(c, criterion) for c in candidates], 1e-9 if criterion == "aic" else 1e-6, floor)
    return CompareResult(candidates, best, criterion, dataset.tally.rows, dataset.tally.dropped, notices)


def _aic(problem: Problem, solution: Solution) -> float:
    """Under a penalty a parameter counts for less than one: the trace of the hat matrix is their sum."""
    rank, minimum = float(np.count_nonzero(~problem.dropped)), problem.minimum
    if problem.l2 and minimum and minimum.root is not None:
        rank -= problem.l2 * float((problem.basis.to_raw(minimum.root.T) ** 2 @ problem.basis.penalised).sum())
    return metrics_at(problem, solution.point, rank)["aic"]


def _best(candidates: list[Candidate], scores: list[float], tolerance: float, floor: float) -> int | None:
    """Among the scores that tie with the lowest: the fewest terms, then the fewest iterations."""
    eligible = [at for at, candidate in enumerate(candidates) if candidate.theta is not None and scores[at] < np.inf]
    if not eligible:
        return None
    lowest = min(scores[at] for at in eligible)
    tied = [at for at in eligible if scores[at] == lowest or scores[at] <= lowest + tolerance * abs(lowest) + floor]
    return min(tied, key=lambda at: (len(candidates[at].terms), candidates[at].iterations))
