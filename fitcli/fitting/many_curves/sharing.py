"""One curve on many groups that have some parameters in common.

Given the shared parameters, each group's own are a small fit of their own. So the joint cost is minimised over the
shared parameters alone, with a batch of those fits inside each evaluation, and the work grows only as the groups do.
Shapes: p parameters of the curve, s of them shared and o a group's own; k points.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from fitcli.arrays import Array
from fitcli.core.numerics.matrix import Rows
from fitcli.core.solvers.marquardt import Box, Objective, Quadratics, from_hessians, minimise, triangulate
from fitcli.errors import DataError
from fitcli.fitting.curves.canonical import canonical_form
from fitcli.fitting.curves.curve_fit import fit_curve
from fitcli.fitting.curves.fitter import CurveFitter
from fitcli.fitting.curves.search import SAME_COST
from fitcli.fitting.many_curves.stacked_curve import ROWS_AT_ONCE, GroupedCurve, objective_on_groups, sorted_by_group
from fitcli.fitting.many_curves.stacked_search import fit_many, reference_branch
from fitcli.fitting.solution import Failure

_ROUGH, _EXACT = 1e-5, 1e-18  # what Gauss-Newton may still promise, as shares of the cost
_INNER = 1e-13  # the same for the fits inside, whose cost is then right to its rounding
_MOST_STEPS, _MOST_INNER_STEPS = 10, 25
_MOST_ROUNDS = 10
_RECENT_FITS = 128
_STARTING_GROUPS, _STARTS = 4, 2  # groups whose values of the shared parameters are tried, and starts that are taken
_MOST_CHECKS = 4
_NO_GAIN = 1e-8  # of the cost, in a whole round


class SharedCost:
    """The joint cost near an anchor, which is a point for each group, as (p, groups), with equal shared parameters."""

    def __init__(self, objective: Objective, box: Box, shared: Sequence[int], anchor: Array) -> None:
        """`objective` has a problem for each group. A parameter that is held must be among the `shared`."""
        self._objective, self._box, self.anchor = objective, box, anchor
        self.shared, self.own = list(shared), [j for j in range(len(anchor)) if j not in shared]
        self._groups = np.arange(anchor.shape[1])
        self._recent = anchor[:, None]  # (p, some, groups): the last fits of all the groups

    def anchored(self, anchor: Array) -> "SharedCost":
        return SharedCost(self._objective, self._box, self.shared, anchor)

    def own_fits(self, values: Array, share: float = _INNER) -> Quadratics:
        """At each of k values (s, k) of the shared parameters in turn, every group's minimum over its own.

        A group starts from the anchor, or from the recent fit with the nearest shared values if that is lower.
        """
        points, groups = np.tile(self.anchor, values.shape[1]), np.tile(self._groups, values.shape[1])
        points[self.shared] = values.repeat(len(self._groups), axis=1)
        if not self.own:
            return self._objective(points, groups)

        def of_own(own_points: Array, problems: Array) -> Quadratics:
            whole = points[:, problems]
            whole[self.own] = own_points
            at = self._objective(whole, groups[problems])
            return Quadratics(own_points, at.costs, triangulate(at.triangles[[*self.own, -1]]))

        gaps = np.abs(self._recent[self.shared, None, :, 0] - values[..., None])  # (s, k, some)
        nearest = np.nansum(gaps / gaps.max(axis=2, keepdims=True), axis=0).argmin(axis=1)
        start = of_own(points[self.own], np.arange(len(groups)))
        warm = of_own(self._recent[self.own][:, nearest].reshape(len(self.own), -1), np.arange(len(groups)))
        is_lower = np.flatnonzero(warm.costs < start.costs)
        start.put(is_lower, warm.take(is_lower))
        box = self._box.take(self.own)
        points[self.own] = minimise(of_own, start, box, most_steps=_MOST_INNER_STEPS, share=share)[0].points
        self._recent = np.hstack([points.reshape(len(points), values.shape[1], -1), self._recent])[:, :_RECENT_FITS]
        return self._objective(points, groups)

    def own_first(self, at: Quadratics) -> Array:
        """The triangles with the columns of the own parameters first, but for those that press on a bound.

        Their last s rows are then what the group says of the shared parameters, once its own have followed them.
        """
        is_inside = (at.points > self._box.low[:, None]) & (at.points < self._box.high[:, None])
        columns = at.triangles[[*self.own, *self.shared, -1]]
        columns[: len(self.own)] *= is_inside[self.own, None]
        return triangulate(columns)

    def minimum(self, is_rough: bool) -> tuple[Quadratics, float]:
        """Every group at the joint minimum below the anchor, and the share of the cost that a step still promises."""
        cost, box, least = self, self._box.take(self.shared), np.inf
        share = _ROUGH if is_rough else _EXACT
        for _ in range(1 if is_rough else _MOST_ROUNDS):
            objective = cost.focused(np.empty((1, 0), int), is_exact=True)
            start = objective(cost.anchor[self.shared, :1], np.zeros(1, int))
            reached, decrements = minimise(objective, start, box, most_steps=_MOST_STEPS, share=share)
            at = cost.own_fits(reached.points, _EXACT)
            if decrements[0] <= _INNER * reached.costs[0] or not reached.costs[0] < least * (1 - _NO_GAIN):
                break
            cost, least = cost.anchored(at.points), reached.costs[0]
        return at, float(decrements[0] / reached.costs[0])

    def box_of(self, focus_size: int) -> Box:
        return self._box.take(self.shared + self.own * focus_size)

    def points_of(self, focus: Array) -> Array:
        """The anchor, as the points of `focused`."""
        shared = self.anchor[self.shared, :1].repeat(len(focus), axis=1)
        return np.vstack([shared, *(self.anchor[self.own][:, groups] for groups in focus.T)])

    def focused(self, focus: Array, is_exact: bool) -> Objective:
        """The joint cost as a function of the shared parameters and then the own ones of a few groups.

        `focus` is (problems, those groups). The other groups take their best values: if not `is_exact`, only on paper,
        by the quadratic at the anchor.
        """
        count, size = len(self.shared), len(self.own)
        others = self._refitted_others(focus) if is_exact and count else self._quadratic_others(focus)

        def objective(points: Array, problems: Array) -> Quadratics:
            rest = others(points[:count], problems)
            columns = np.zeros((len(points) + 1, count + focus.shape[1] * (count + size), len(problems)))
            columns[[*range(count), -1], :count] = rest.triangles
            costs, whole = rest.costs, np.empty((count + size, len(problems)))
            for number, groups in enumerate(focus[problems].T):
                places = [*range(count), *range(count + number * size, count + (number + 1) * size)]
                whole[self.shared + self.own] = points[places]
                at, first_row = self._objective(whole.copy(), groups), count + number * len(whole)
                columns[[*places, -1], first_row : first_row + len(whole)] = at.triangles[[*self.shared, *self.own, -1]]
                costs = costs + at.costs
            return Quadratics(points, costs, triangulate(columns))

        return objective

    def _refitted_others(self, focus: Array) -> Objective:
        count, size = len(self.shared), len(self.own)

        def objective(values: Array, problems: Array) -> Quadratics:
            at = self.own_fits(values)
            is_other = (self._groups != focus[problems, :, None]).all(axis=1).ravel()
            costs = np.where(is_other, at.costs, 0.0).reshape(len(problems), -1).sum(axis=1)
            rows = np.where(is_other, self.own_first(at)[size:, size:], 0.0).reshape(
                count + 1, count, len(problems), -1
            )
            stacked = rows.swapaxes(2, 3).reshape(count + 1, -1, len(problems))
            return Quadratics(values, costs, triangulate(stacked))

        return objective

    def _quadratic_others(self, focus: Array) -> Objective:
        at = self._objective(self.anchor, self._groups)
        rows = self.own_first(at)[len(self.own) :, len(self.own) :]
        products = np.einsum("ing,jng->gij", rows, rows)
        products = products.sum(axis=0) - products[focus].sum(axis=1)
        triangles = from_hessians(products[:, :-1, :-1], products[:, :-1, -1])
        least_costs = at.costs.sum() - at.costs[focus].sum(axis=1) - np.square(triangles[-1]).sum(axis=0)

        def objective(values: Array, problems: Array) -> Quadratics:
            moved = triangles[..., problems]
            moved[-1] -= np.einsum("snk,sk->nk", moved[:-1], values - self.anchor[self.shared, :1])
            return Quadratics(values, least_costs[problems] + np.square(moved[-1]).sum(axis=0), moved)

        return objective


class JointMinimum(NamedTuple):
    cost: SharedCost  # anchored there
    at: Quadratics  # of each group
    promise: float  # the share of the cost that a step of the shared parameters still promises to gain
    failures: Mapping[int, Failure] = {}  # of the groups whose own parameters have no best values

    @property
    def total(self) -> float:
        return float(self.at.costs.sum())


def _of_group(rows: Rows, code: int, count: int) -> Rows:
    """Picked out again at each pass, so that memory stays flat."""
    return rows.mapped(lambda batch: batch.take(np.flatnonzero(batch.roles["cell"] == code)))._replace(size=count)


class JointFitter:
    """Finds the joint minimum with no start. Groups are numbered in the order of their `codes`."""

    def __init__(self, pooled: CurveFitter, shared: Sequence[int], counts: Array) -> None:
        """`pooled` has all the rows, each with its group's code, and `counts` has how many each code has."""
        self.pooled, self._shared, self.codes = pooled, list(shared), np.flatnonzero(counts)
        self.counts = counts[self.codes]
        if pooled.rows.size > ROWS_AT_ONCE:
            self._rows = [_of_group(pooled.rows, code, int(counts[code])) for code in self.codes.tolist()]
        else:
            rows, ends = sorted_by_group(pooled.rows), np.cumsum(self.counts).tolist()
            self._rows = [Rows.of(rows.take(slice(*span))) for span in zip([0, *ends], ends, strict=False)]
        self._near = reference_branch(pooled)
        self._objective = objective_on_groups(pooled, self._rows)

    def _each_alone(self, fitter: CurveFitter, search: Callable[[int, CurveFitter], Array | None]) -> Array:
        """The minimum of each group, as (p, groups), with NaN where there is none."""
        points = np.full((len(fitter.box.low), len(self.codes)), np.nan)

        def searched(group: int) -> Array | None:
            try:
                own = replace(fitter, rows=self._rows[group])
                point = search(group, own)
            except DataError:  # such as too few rows
                return None
            if point is not None:
                points[:, group] = canonical_form(own.projection, point, self._near) if self._near else point
            return point

        if isinstance(self._objective, GroupedCurve) and not fitter.curve_loss:
            curve = GroupedCurve(fitter, self._objective.rows, self.counts)
            groups, minima = fit_many(curve, searched, self._near)
            points[:, groups] = minima.points
        else:
            for group in range(len(self.codes)):
                searched(group)
        return points

    @cached_property
    def _separate(self) -> tuple[Array, Array]:
        """Each group's lowest point when nothing is shared, and which of those are minima."""
        is_minimum = np.ones(len(self.codes), bool)

        def search(group: int, fitter: CurveFitter) -> Array:
            best = fitter.refinements()[0]
            is_minimum[group] = best.has_converged
            return best.point

        points = self._each_alone(self.pooled, search)
        return points, is_minimum & ~np.isnan(points[0])

    def separate_cost(self, joint: JointMinimum) -> tuple[float, int]:
        """The least cost when nothing is shared, and how many parameters that estimates."""
        at, free = self._objective(self._separate[0], np.arange(len(self.codes))), len(self.pooled.form.free)
        # A curve can go through as many rows as it has parameters.
        costs = np.where(self.counts < free, 0.0, np.fmin(at.costs, joint.at.costs))
        ranks = np.where(np.isfinite(at.costs), np.count_nonzero(np.diagonal(at.triangles), axis=1), free)
        ranks = np.where(self._separate[1], ranks, np.minimum(self.counts, free))
        return float(costs.sum()), int(ranks.sum())

    def minimum(self, pooled_point: Array) -> JointMinimum:
        """From the pooled fit, and from the groups' own fits with the median shared values or some group's."""
        points, is_minimum = self._separate
        anchors = [np.tile(pooled_point[:, None], len(self.codes))]
        if is_minimum.any():
            fitted = points[:, is_minimum]
            median = np.sort(fitted, axis=1)[:, fitted.shape[1] // 2]
            examples = fitted.T[:: -(-fitted.shape[1] // _STARTING_GROUPS)]
            for values in (median, *examples):
                anchors.append(np.where(is_minimum, points, median[:, None]))
                anchors[-1][self._shared] = values[self._shared, None]
        starts = [self._cost(anchor).own_fits(anchor[self._shared, :1]) for anchor in anchors]
        starts.sort(key=lambda start: float(start.costs.sum()))
        minima = [self._descend(start.points, is_rough=True) for start in starts[:_STARTS]]
        return self._checked(min(minima, key=lambda joint: joint.total))

    def at(self, anchor: Array) -> JointMinimum:
        """For a point that is known to be the minimum."""
        return JointMinimum(self._cost(anchor), self._objective(anchor, np.arange(len(self.codes))), promise=0.0)

    def minimum_from(self, anchor: Array) -> JointMinimum:
        return self._checked(self._descend(anchor, is_rough=True))

    def _checked(self, joint: JointMinimum) -> JointMinimum:
        """The minimum below that point, once no group's search finds better values of its own there."""
        anchor, lost = joint.at.points, dict[int, Failure]()
        for _ in range(_MOST_CHECKS if joint.cost.own else 0):
            found, failures = self._searched(joint.at.points[:, 0], passed_over=lost)
            is_taken = found.costs <= joint.at.costs * (1 + SAME_COST)
            if self.pooled.named and self.pooled.named.above:  # or another plateau would be the one that is shared
                upper, lower = map(self.pooled.curve.parameters.index, self.pooled.named.above)
                is_above = (found.points[upper] > found.points[lower]), (anchor[upper] > anchor[lower])
                is_taken &= is_above[0] | ~is_above[1]
            lost |= {group: why for group, why in failures.items() if is_taken[group]}
            gain = (joint.at.costs - found.costs)[is_taken].sum()
            joint = self._descend(np.where(is_taken, found.points, joint.at.points), failures=lost)
            if gain <= SAME_COST * joint.total:
                break
        return joint

    def _searched(self, point: Array, passed_over: Collection[int]) -> tuple[Quadratics, dict[int, Failure]]:
        """Each group's own search, with the shared parameters held as they are in the point."""
        held, failures = {j: float(point[j]) for j in self._shared}, {}
        start = {j: value for j, value in self.pooled.start.items() if j not in held}
        fitter = replace(self.pooled, parameters=self.pooled.parameters._replace(held=held), start=start)

        def search(group: int, own: CurveFitter) -> Array | None:
            if group in passed_over:
                return None
            solution = fit_curve(own, weight=1.0)
            if solution.failure:
                failures[group] = solution.failure
            return solution.theta

        return self._objective(self._each_alone(fitter, search), np.arange(len(self.codes))), failures

    def _cost(self, anchor: Array, lost: Sequence[int] = ()) -> SharedCost:
        """The groups that are `lost` keep their own parameters as far as those ran off, and so still count."""
        own, is_lost = np.delete(np.arange(len(anchor)), self._shared), np.isin(np.arange(len(self.codes)), lost)

        def objective(points: Array, groups: Array) -> Quadratics:
            at = self._objective(points, groups)
            at.triangles[own] *= ~is_lost[groups]
            return at

        return SharedCost(objective, self.pooled.box, self._shared, anchor)

    def _descend(self, anchor: Array, failures: Mapping[int, Failure] = {}, is_rough: bool = False) -> JointMinimum:
        cost = self._cost(anchor, list(failures))
        at, promise = cost.minimum(is_rough)
        return JointMinimum(cost.anchored(at.points), at, promise, failures)
