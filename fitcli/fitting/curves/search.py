"""The search for the lowest valley of J, on a sample of the rows.

Each round draws groups of candidates, takes the best of each group a few steps downhill on a few rows, and takes the
best of those to the bottom on the whole sample. Later rounds keep part of the best fit and draw the rest again.
"""

from typing import NamedTuple

import numpy as np

from fitcli.arrays import Array
from fitcli.fitting.curves.candidates import Candidates, Evidence
from fitcli.fitting.curves.projection import Projection
from fitcli.fitting.curves.sampling import Dice, surprises, thinned

_SCOUTING_ROWS = 128
_GROUP_SIZE = 24
_SCOUTING_STEPS, _SCOUTING_TOLERANCE = 12, 1e-4
_FINALISTS = 3
_FINAL_STEPS, _FINAL_TOLERANCE = 50, 1e-9
_MOST_ROUNDS = 16
SAME_COST = 1e-6  # costs this close, as a share, are taken to be of one valley


class Valley(NamedTuple):
    cost: float
    shape: Array  # the nonlinear parameters


def search(projection: Projection, start: dict[int, float], stride: float) -> list[Valley]:
    """The valleys found, lowest first; none if the curve was nowhere finite on all the rows.

    Every candidate begins from the values in `start`. Each row of the sample stands for `stride` rows of the data.
    """
    nonlinear = projection.form.nonlinear
    given = np.array([start.get(position, 0.0) for position in nonlinear])
    is_given = np.array([position in start for position in nonlinear], bool)
    if is_given.all():
        return _bottoms(projection, given[None])
    unknowns = len(nonlinear) - int(is_given.sum())
    groups = min(8 * unknowns, 32)
    is_simple = unknowns <= 2 and not _separate_terms(projection)  # with several terms, all may chase one feature
    valleys: list[Valley] = []
    idle_rounds = 0
    for turn in range(_MOST_ROUNDS):
        dice = Dice(groups * _GROUP_SIZE, seed=turn)
        best = valleys[0] if valleys else None
        if best and turn % 2 == 1 and unknowns > 1:
            is_kept = is_given | _parts_to_keep(projection, groups, turn)
            kept, unexplained = np.where(is_given, given, best.shape), projection.completed(best.shape[None])[1][0]
        else:
            is_kept = np.tile(is_given, (groups, 1))
            kept, unexplained = given, projection.rows.y - _middle(projection.rows.y)
        scouts, evidence = _scouting(projection, unexplained, stride)
        shapes = Candidates(projection.form, projection.box, evidence, dice).draw(kept, is_kept.repeat(_GROUP_SIZE, 0))
        found, votes = _run_round(projection, scouts, shapes)
        valleys = sorted(valleys + found, key=lambda valley: valley.cost)
        if not valleys:
            continue
        has_gained = best is None or valleys[0].cost < best.cost * (1 - SAME_COST) - projection.floor
        idle_rounds = 0 if has_gained else idle_rounds + 1
        is_agreed = is_simple and turn == 0 and votes >= groups / 2
        if is_agreed or idle_rounds >= min(unknowns, 4):
            break
    return valleys


def ordinary_points(projection: Projection, count: int = 12) -> Array:
    """Whole points with nothing special about them, for learning what the formula is like on these rows."""
    form, dice = projection.form, Dice(count)
    evidence = _scouting(projection, projection.rows.y - _middle(projection.rows.y), stride=1)[1]
    none_kept = np.zeros((count, len(form.nonlinear)), bool)
    points = projection.box.clip(np.ones((count, len(projection.box.low))))
    points[:, form.nonlinear] = Candidates(form, projection.box, evidence, dice).draw(points[0], none_kept)
    for position in form.linear:
        points[:, position] = dice.factors(0.5, 2)
    return points


def _middle(values: Array) -> float:
    return float(np.sort(values)[len(values) // 2])


def _separate_terms(projection: Projection) -> list[frozenset[int]]:
    """The nonlinear parameters of each term that has some of them, but not all."""
    form = projection.form
    return list(dict.fromkeys(term.parameters for term in form.terms if 0 < len(term.parameters) < len(form.nonlinear)))


def _parts_to_keep(projection: Projection, groups: int, seed: int) -> Array:
    """For each group, the parameters that keep their best values: a random half, or all but those of one term."""
    nonlinear = projection.form.nonlinear
    is_kept = Dice(groups * len(nonlinear), seed).between().reshape(groups, -1) < 0.5
    if terms := _separate_terms(projection):
        for turn, group in enumerate(range(0, groups, 2)):
            is_kept[group] = [position not in terms[turn % len(terms)] for position in nonlinear]
    is_kept[is_kept.all(axis=1)] = False
    return np.asarray(is_kept)


def _scouting(projection: Projection, unexplained: Array, stride: float) -> tuple[Projection, Evidence]:
    """The same problem on fewer rows, and what the candidates are drawn from."""
    sample, chances = projection.rows, surprises(unexplained)
    count = max(_SCOUTING_ROWS, 16 * len(projection.form.free))
    few = thinned(sample, chances, count)
    if few is not sample:  # it already favours the surprising rows
        chances = np.ones(len(few.y))
    evidence = Evidence(few, chances, columns=sample.x.dense, unexplained=unexplained, stride=stride)
    return Projection(projection.form, few, projection.box), evidence


def _run_round(projection: Projection, scouts: Projection, shapes: Array) -> tuple[list[Valley], int]:
    """The valleys that these candidates lead to, and how many groups agreed on the lowest."""
    costs = scouts.costs(shapes).reshape(-1, _GROUP_SIZE)
    winners = costs.argmin(axis=1) + _GROUP_SIZE * np.arange(len(costs))
    reached = scouts.descend(shapes[winners], _SCOUTING_STEPS, _SCOUTING_TOLERANCE)
    order = np.argsort(reached.costs, kind="stable")
    ranked = reached.costs[order]
    is_new = np.append(True, ranked[1:] > ranked[:-1] * (1 + 10 * _SCOUTING_TOLERANCE) + scouts.floor)
    votes = int(np.sum(np.cumsum(is_new) == 1))
    return _bottoms(projection, reached.points[order[is_new][:_FINALISTS]]), votes


def _bottoms(projection: Projection, shapes: Array) -> list[Valley]:
    if projection.form.nonlinear:
        shapes, costs, *_ = projection.descend(shapes, _FINAL_STEPS, _FINAL_TOLERANCE)
    else:
        costs = projection.costs(shapes)
    return [Valley(float(cost), shape) for cost, shape in zip(costs, shapes, strict=True) if np.isfinite(cost)]
