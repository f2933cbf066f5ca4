"""The lowest minimum of one curve on each of thousands of small groups.

A few groups get the full search. Their answers and some random points are candidates, from the best of which every
other group descends. A group whose descent leaves any doubt gets more starts, and in the end the full search.
Shapes: p parameters, k points.
"""

import sys
from collections.abc import Callable, Mapping
from dataclasses import replace
from itertools import chain, combinations, repeat
from typing import NamedTuple

import numpy as np

from fitcli.arrays import Array
from fitcli.core.numerics.matrix import Rows
from fitcli.core.solvers.marquardt import Quadratics, column_lengths, cov_factors, minimise
from fitcli.errors import DataError
from fitcli.fitting.curves.canonical import canonical_form
from fitcli.fitting.curves.curve_fit import RIVAL_VARIANCES
from fitcli.fitting.curves.fitter import CurveFitter
from fitcli.fitting.curves.search import SAME_COST, ordinary_points
from fitcli.fitting.many_curves.stacked_curve import GroupedCurve

_FEW_GROUPS, _FEW_IN_DOUBT = 12, 32  # so few groups, or so few left for the last round, are searched one by one
_SEARCHED = 3  # groups that get the full search before a round that needs more candidates
_WORTHWHILE = 0.25  # the share of its groups that the last round must settle, to be run again
_MOST_BEND = 2  # near a minimum that is beyond doubt, J rises as a parabola to within this factor
_MOST_UNEXPLAINED = 0.25  # and the curve leaves no more of y's variance, in which another feature could hide
_AGREEING = 0.4  # or else this share of the last round's starts must reach it
_NEAR_VARIANCES = 16  # a kind of start that came this close for one of the first groups is tried for all
_WEAKEST = 1e-5  # a parameter with less of its Jacobian's column to itself may be undetermined
_SCOUTED, _SETTLED, _EXACT = 1e-7, 1e-14, 1e-18  # what Gauss-Newton may still promise, as shares of the cost
_MOST_STEPS = 40


class _Round(NamedTuple):
    most_groups: int
    candidates: int
    starts: int


# The first finds candidates for the second, which settles most groups. The last is repeated for as long as it pays.
_ROUNDS = (_Round(48, 48, 12), _Round(sys.maxsize, 16, 1), _Round(sys.maxsize, 96, 16))


def fit_many(
    curve: GroupedCurve, search: Callable[[int], Array | None], near: Mapping[int, float]
) -> tuple[Array, Quadratics]:
    """The groups that the batch has fitted beyond doubt, and their minima, on the branch that is nearest to `near`.

    Each other group is given to `search`, which fits it alone and returns its minimum if it has one.
    """
    waiting, answers = np.arange(len(curve.counts)), np.empty((len(curve.box.low), 0))
    fitted, minima = [waiting[:0]], [curve(answers, waiting[:0])]
    branch, mirrors = _Branch(curve, near), curve.form.nonlinear
    # A wave or a corner gives J a local minimum for each cycle or row, so starts that agree prove nothing.
    has_ripples = curve.form.corners or curve.form.jumps or any(wave.parameters for wave in curve.form.waves)
    for plan in chain(_ROUNDS, repeat(_ROUNDS[-1])):
        if len(waiting) <= (_FEW_IN_DOUBT if plan is _ROUNDS[-1] else _FEW_GROUPS) or has_ripples:
            break
        has_candidates = plan.starts == 1 and answers.shape[1] >= plan.candidates
        searched, waiting = _some(waiting, 0 if has_candidates else _SEARCHED)
        known = [point for point in map(search, searched.tolist()) if point is not None]
        wanted = plan.candidates // (2 if plan.starts > 1 else 1) - len(known)
        known += list(answers[:, _some(np.arange(answers.shape[1]), wanted)[0]].T)
        candidates = np.array([*known, *_random_points(curve, searched, plan.candidates - len(known))]).T

        groups, others = _some(waiting, plan.most_groups)
        reached, is_sure = _descend(curve, groups, candidates, plan)
        is_sure &= branch.move_onto(reached, groups, is_sure)
        margins = {j: _margins(curve, reached, groups, {j: -reached.points[j]}) for j in mirrors}
        for margin in margins.values():  # the mirror image of a curve often fits nearly as well
            is_sure &= ~(margin < RIVAL_VARIANCES)
        if curve.fitter.start:  # which must lead to the same minimum
            is_sure &= np.isnan(_margins(curve, reached, groups, curve.fitter.start))
        if plan is _ROUNDS[0] and is_sure.any():
            mirrors = [j for j in mirrors if (margins[j] < _NEAR_VARIANCES).any()]

        fitted.append(groups[is_sure])
        minima.append(reached.take(np.flatnonzero(is_sure)))
        answers, waiting = np.hstack([answers, minima[-1].points]), np.sort(np.append(others, groups[~is_sure]))
        if plan is _ROUNDS[-1] and is_sure.mean() < _WORTHWHILE:
            break
    for group in waiting.tolist():
        search(group)
    return np.concatenate(fitted), Quadratics.joined(minima)


def reference_branch(pooled: CurveFitter) -> dict[int, float]:
    """Values near which every group's answer is to lie: those to which the user's start leads on all the rows.

    Without a start there are none, as each answer then has the same canonical form.
    """
    if pooled.named or not pooled.start:
        return {}
    try:
        point = replace(pooled, rows=Rows.of(pooled.sample)).refinements()[0].point
    except DataError:
        return {}
    return {j: float(point[j]) for j in pooled.form.nonlinear if not pooled.form.phase_rate(j)}


def _some(groups: Array, count: int) -> tuple[Array, Array]:
    """About that many, evenly spread, and the others."""
    is_chosen = np.zeros(len(groups), bool)
    is_chosen[np.linspace(0, len(groups) - 1, min(count, len(groups))).astype(int)] = True
    return groups[is_chosen], groups[~is_chosen]


def _random_points(curve: GroupedCurve, groups: Array, count: int) -> Array:
    """Of the sizes that the search would try for those groups, as (count, p)."""
    drawn = [
        ordinary_points(curve.projection_of(group), count + turn + 1)[turn :: len(groups)]
        for turn, group in enumerate(groups)
    ]
    return np.vstack(drawn)[:count] if drawn else np.empty(0)


def _descend(curve: GroupedCurve, groups: Array, candidates: Array, plan: _Round) -> tuple[Quadratics, Array]:
    """The lowest minimum that each group reaches from its best candidates, and whether that is beyond doubt."""
    starts = plan.starts
    costs = np.array([curve.with_linear_solved(candidate[:, None], groups)[1] for candidate in candidates.T])
    # The best of each lot, since the best of all would lie together.
    lots = costs.reshape(starts, -1, len(groups))
    chosen, owners = (lots.argmin(axis=1) + lots.shape[1] * np.arange(starts)[:, None]).ravel(), np.tile(groups, starts)
    scouts = _minimise(curve, _start(curve, candidates[:, chosen], owners), owners, _SCOUTED, reach=1.0)[0]
    costs = scouts.costs.reshape(starts, -1)
    best = scouts.take(costs.argmin(axis=0) * len(groups) + np.arange(len(groups)))
    best, is_settled = _minimise(curve, best, groups, _EXACT)

    agrees = costs <= best.costs * (1 + SAME_COST)
    variances = best.costs / curve.spare_rows[groups]
    is_rival = ~agrees & (costs <= best.costs + RIVAL_VARIANCES * variances)
    is_agreed = (agrees.mean(axis=0) >= _AGREEING) & (plan is _ROUNDS[-1])
    is_sure = (is_agreed | _is_parabolic(curve, best, groups, variances)) & ~is_rival.any(axis=0)
    return best, is_sure & is_settled & _is_determined(curve, best, groups, variances)


def _margins(curve: GroupedCurve, at: Quadratics, groups: Array, changes: Mapping[int, Array | float]) -> Array:
    """How much higher, in residual variances, a descent ends with some parameters changed. NaN for the same cost."""
    points = at.points.copy()
    for position, values in changes.items():
        points[position] = values
    gaps = _minimise(curve, _start(curve, points, groups), groups, _SCOUTED, reach=1.0)[0].costs - at.costs
    return np.where(np.abs(gaps) > SAME_COST * at.costs, gaps * curve.spare_rows[groups] / at.costs, np.nan)


def _start(curve: GroupedCurve, points: Array, groups: Array) -> Quadratics:
    return curve(curve.with_linear_solved(points, groups)[0], groups)


def _minimise(
    curve: GroupedCurve, start: Quadratics, groups: Array, share: float, reach: float = np.inf
) -> tuple[Quadratics, Array]:
    """Also marks those that have settled."""

    def objective(points: Array, problems: Array) -> Quadratics:
        return curve(points, groups[problems])

    at, decrements = minimise(objective, start, curve.box, most_steps=_MOST_STEPS, share=share, reach=reach)
    return at, (decrements <= max(share, _SETTLED) * at.costs) & np.isfinite(at.costs)


def _is_determined(curve: GroupedCurve, at: Quadratics, groups: Array, variances: Array) -> Array:
    free = curve.form.free
    own_shares = np.abs(np.diagonal(at.triangles).T) / column_lengths(at.triangles)
    is_inside = (at.points > curve.box.low[:, None]) & (at.points < curve.box.high[:, None])
    return np.asarray(((own_shares > _WEAKEST) & is_inside)[free].all(axis=0) & np.isfinite(variances))


def _is_parabolic(curve: GroupedCurve, at: Quadratics, groups: Array, variances: Array) -> Array:
    """Whether J rises as its quadratic says, two standard errors to each side in each nonlinear parameter,
    and the curve explains most of y.

    The noise is then small beside the curve's features, and a lower minimum would have to draw nearly the same curve.
    """
    factors = cov_factors(at.triangles)
    covariances = np.einsum("ick,jck->ijk", factors, factors)
    is_parabolic = at.costs < _MOST_UNEXPLAINED * curve.null_squares[groups]
    for j in curve.form.nonlinear:
        for errors in (-2, 2):
            moved = at.points + errors * covariances[j] * np.sqrt(variances / covariances[j, j])
            ratios = (curve.with_linear_solved(moved, groups)[1] - at.costs) / (errors**2 * variances)
            is_parabolic &= (ratios > 1 / _MOST_BEND) & (ratios < _MOST_BEND)
    return is_parabolic


class _Branch:
    """Puts many answers in their canonical form, which is too slow to find for each.

    That form depends on the signs and the order of the parameters. So one answer of each such pattern is put in it,
    and the others follow suit.
    """

    def __init__(self, curve: GroupedCurve, near: Mapping[int, float]) -> None:
        self._curve, self._near = curve, near
        self._examples: dict[bytes, tuple[Array, Array]] = {}  # by pattern: an answer, and its canonical form

    def move_onto(self, at: Quadratics, groups: Array, is_wanted: Array) -> Array:
        """Changes `at`, and marks the answers that are now on the branch."""
        wanted = np.flatnonzero(is_wanted)
        points, is_changed = self._followed(at.points[:, wanted], groups[wanted])
        moving, is_on_branch = wanted[is_changed], is_wanted.copy()
        start = _start(self._curve, points[:, is_changed], groups[moving])
        moved, is_settled = _minimise(self._curve, start, groups[moving], _EXACT)
        is_same_curve = is_settled & (np.abs(moved.costs - at.costs[moving]) <= SAME_COST * moved.costs)
        is_on_branch[moving] = is_same_curve
        arrived = np.flatnonzero(is_same_curve)
        is_on_branch[moving[arrived]] = ~self._followed(moved.points[:, arrived], groups[moving[arrived]])[1]
        at.put(moving[arrived], moved.take(arrived))
        return is_on_branch

    def _followed(self, points: Array, groups: Array) -> tuple[Array, Array]:
        """The points, each changed as the example of its pattern was, and which of them have changed."""
        form, named = self._curve.form, self._curve.fitter.named
        pairs = [*combinations(form.linear, 2), *combinations(form.nonlinear, 2)]
        patterns = np.array([*(points > 0), *(points[i] > points[j] for i, j in pairs)]).T
        members: dict[bytes, list[int]] = {}
        for place, pattern in enumerate(np.ascontiguousarray(patterns)):
            members.setdefault(pattern.tobytes(), []).append(place)
        followed, is_changed = points.copy(), np.zeros(len(groups), bool)
        for key, places in members.items():
            if key not in self._examples:
                example, projection = points[:, places[0]].copy(), self._curve.projection_of(groups[places[0]])
                self._examples[key] = example, canonical_form(projection, example, self._near, named and named.above)
            before, after = self._examples[key]
            if not np.allclose(before, after, rtol=SAME_COST, atol=0):
                is_changed[places] = True
                for j in form.nonlinear:  # each has taken another's size, or else has been multiplied
                    source = next((i for i in form.nonlinear if abs(before[i]) == abs(after[j])), j)
                    followed[j, places] = points[source, places] * after[j] / before[source]
        return followed, is_changed
