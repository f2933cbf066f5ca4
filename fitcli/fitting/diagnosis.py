"""Words for what went wrong with a fit, or is special about it, and what to do."""

import numpy as np

from fitcli.arrays import Array
from fitcli.core.families.losses import LOG_LOSS
from fitcli.core.numerics.matrix import Batch, Rows
from fitcli.core.solvers.objective import RowObjective
from fitcli.errors import counted, listed
from fitcli.fitting.problem import Failure, Problem, Solution

SCALING_NOTICE = "descent ran on standardised columns (see --no-scale); θ is in the data's own units"
_MOST_TRIED_TERMS = 8


def redundancy(
    names: list[str], dropped: Array, repeats: Array, sizes: Array, has_intercept: bool, rows: int
) -> list[str]:
    """Name each term that can't be estimated, with the terms that it repeats."""
    positions = np.flatnonzero(dropped)
    if rows < len(names) and len(positions) == len(names) - rows:
        lost = listed(names[position] for position in positions)
        return [f"{counted(rows, 'row')} can't determine {len(names)} parameters, so there is no estimate for {lost}"]
    notices = []
    for position in positions[:5]:
        shares = np.abs(repeats[:, position]) * sizes
        shares[: int(has_intercept)] = shares[position] = 0
        others = [names[at] for at in np.flatnonzero(shares > 1e-7 * max(shares.max(), sizes[position]))]
        if others:
            reason = f"repeats {listed(others)}" if len(others) == 1 else f"is a combination of {listed(others)}"
        else:
            reason = "is constant" if has_intercept else "is always zero"
        notices.append(f"{names[position]} {reason}, so it has no estimate")
    if len(positions) > 5:
        notices.append(f"nor can {listed(names[position] for position in positions[5:])} be estimated")
    return notices


def separation(problem: Problem, solution: Solution) -> Failure:
    objective = problem.row_objective()
    direction = problem.basis.to_raw(solution.point.hi if solution.escape is None else solution.escape)
    pulls = np.abs(direction) * problem.moments.spreads * problem.basis.penalised
    ranked = [int(at) for at in np.argsort(-pulls) if pulls[at] > 1e-5 * pulls.max()]
    is_partial = solution.escape is not None
    if not is_partial and problem.summary:
        ranked = _fewest_that_separate(problem, objective, ranked)
    terms = listed(problem.names[at] for at in sorted(ranked)) or "the intercept"
    extent = "in some rows (partial separation)" if is_partial else "in every row (complete separation)"
    return Failure(
        f"the classes are separated: {terms} decide{'s' * (len(ranked) < 2)} the class {extent}, "
        "so J keeps falling as θ grows and no finite estimate exists",
        "add a penalty, such as --l2 1, or leave out " + ("that term" if len(ranked) < 2 else "those terms"),
    )


def _fewest_that_separate(problem: Problem, objective: RowObjective, ranked: list[int]) -> list[int]:
    """Any term can tilt a separating plane a little, so try the strongest few on their own."""
    first = objective.rows.fetch(objective.rows.numbers[0])
    to_working = problem.basis.to_working.matrix().hi
    for count in range(1, min(len(ranked), _MOST_TRIED_TERMS)):
        frame = to_working[:, [0] * problem.basis.has_intercept + ranked[:count]]
        if all(_separates(problem, rows, first, frame) for rows in (Rows.of(first), objective.rows)):
            return ranked[:count]
    return ranked


def _separates(problem: Problem, rows: Rows, first: Batch, directions: Array) -> bool:
    if problem.basis.has_intercept:
        directions = directions.copy()
        directions[0, 1:] = 0  # the intercept takes up any offset
    frame = directions / np.maximum(np.abs(first.x.times(directions.T)).max(axis=1), 1e-300)
    objective = problem.row_objective(LOG_LOSS).on(rows)
    found = problem.newton(objective, np.zeros(len(problem.names)), most=60, frame=frame)
    return found.status == "separated" and found.escape is None
