"""Which terms are to blame where J has no minimum."""

from typing import TYPE_CHECKING

import numpy as np

from fitcli.arrays import Array
from fitcli.core.numerics.matrix import Rows
from fitcli.errors import listed
from fitcli.fitting.problems.terms import TermsProblem
from fitcli.fitting.solution import Failure, Solution

if TYPE_CHECKING:
    from fitcli.fitting.problems.smooth import SmoothProblem

_MOST_TRIED_TERMS = 8
_MOST_TRIAL_STEPS = 60
_LEAST_PULL = 1e-5  # of the strongest term's; a weaker one moves only by rounding


def separation_failure(problem: "SmoothProblem", found: Solution) -> Failure:
    if found.escape is None:
        culprits = _fewest_that_separate(problem, _by_pull(problem, found.theta.hi))
        return _failure(problem, _term_names(problem, culprits), is_partial=False)
    direction = problem.basis.to_raw(found.escape)
    culprits = _by_pull(problem, direction)
    names = _levels_that_move(problem, direction, culprits) or _term_names(problem, culprits)
    return _failure(problem, names, is_partial=True)


def complete_separation_failure(problem: TermsProblem, found: Solution) -> Failure:
    return _failure(problem, _term_names(problem, _by_pull(problem, found.theta.hi)), is_partial=False)


def _failure(problem: TermsProblem, names: list[str], *, is_partial: bool) -> Failure:
    assert problem.family.separation is not None
    is_plural = len(names) > 1
    cause = problem.family.separation.explain(
        listed(names) or "the intercept", is_plural=is_plural, is_partial=is_partial
    )
    return Failure(
        f"{cause}, so J keeps falling as θ grows and no finite estimate exists",
        f"add a penalty, such as --l2 1, or leave out {'those terms' if is_plural else 'that term'}",
    )


def _term_names(problem: TermsProblem, positions: list[int]) -> list[str]:
    return [problem.design.encoding.names[at] for at in sorted(positions)]


def _by_pull(problem: TermsProblem, direction: Array) -> list[int]:
    """The terms along which θ moves, the strongest first."""
    largest = np.abs(direction.reshape(problem.scores, -1)).max(axis=0)
    pulls = largest * problem.moments.spreads * problem.design.basis.penalised
    return [int(at) for at in np.argsort(-pulls) if pulls[at] > _LEAST_PULL * pulls.max()]


def _levels_that_move(problem: TermsProblem, direction: Array, culprits: list[int]) -> list[str]:
    """Where one category is to blame. Its baseline has no term, and runs off through the intercept."""
    encoding = problem.design.encoding
    for term, columns in zip(encoding.formula.terms, encoding.columns_of, strict=True):
        if len(term.factors) == 1 and term.categories and culprits and set(culprits) <= set(columns):
            baseline = dict(encoding.formula.baselines).get(term.categories[0])
            levels = problem.design.dataset.levels[term.categories[0]].in_order(baseline)
            if not problem.parameters.has_intercept or len(levels) != len(columns) + 1:
                return []
            runs = direction.reshape(problem.scores, -1)
            moves = np.abs(runs[:, :1] + np.column_stack([np.zeros(len(runs)), runs[:, columns]])).max(axis=0)
            return [
                term.label([level])
                for level, move in zip(levels, moves, strict=True)
                if move > _LEAST_PULL * moves.max()
            ]
    return []


def _fewest_that_separate(problem: "SmoothProblem", ranked: list[int]) -> list[int]:
    """Any term can tilt a separating plane a little, so try the strongest few on their own."""
    first = problem.rows.fetch(problem.rows.numbers[0])
    to_working = problem.design.basis.to_working.matrix().hi
    for count in range(1, min(len(ranked), _MOST_TRIED_TERMS)):
        directions = to_working[:, ranked[:count]]
        if problem.parameters.has_intercept:
            directions[0] = 0  # the intercept takes up any offset
            directions = np.column_stack([to_working[:, 0], directions])
        directions /= np.maximum(np.abs(first.x.times(directions.T)).max(axis=1), np.finfo(float).tiny)
        frame = np.kron(np.eye(problem.scores), directions)
        if all(_separates(problem, rows, frame) for rows in (Rows.of(first), problem.rows)):
            return ranked[:count]
    return ranked


def _separates(problem: "SmoothProblem", rows: Rows, frame: Array) -> bool:
    objective = problem.on_rows(problem.family.losses[0](problem.loss.settings)).on(rows)
    found = problem.newton(objective, np.zeros(len(problem.names)), most=_MOST_TRIAL_STEPS, frame=frame)
    return found.status == "separated" and found.escape is None
