"""A curve on the rows of each of many groups, as an objective for the batched Levenberg-Marquardt.

Shapes: p parameters, n rows, k points.
"""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from fitcli.arrays import Array
from fitcli.core.numerics.matrix import Batch, Rows
from fitcli.fitting.curves.fitter import CurveFitter
from fitcli.fitting.curves.projection import Projection
from fitcli.fitting.many_curves.quadratics import (
    Objective,
    Quadratics,
    back_substitute,
    clipped,
    triangulate,
    triangulate_safely,
)
from fitcli.formula.derivatives import finite_derivative
from fitcli.formula.expression import Values

MOST_STACKED_ROWS = 2_000  # of a group; a larger one fills numpy's calls by itself
ROWS_AT_ONCE = 1 << 19  # of all the groups that are stacked together
_CELLS = 1 << 14  # rows × points that are evaluated at once, so that they stay in the cache
_SIZE_RATIO = 1.3  # groups are padded to the size of the largest that is within about this ratio


def point_by_point(fitter: CurveFitter, rows_of_groups: Sequence[Rows]) -> Objective:
    """A pass over a group's rows for each point. It takes any loss and any number of rows."""
    objectives = [fitter.objective(rows) for rows in rows_of_groups]

    def objective(points: Array, groups: Array) -> Quadratics:
        costs, columns = np.empty(len(groups)), np.empty((len(points) + 1, len(points), len(groups)))
        for place, group in enumerate(groups.tolist()):
            at = objectives[group].linearise(points[:, place])
            costs[place], columns[:-1, :, place], columns[-1, :, place] = at.costs[0], at.jacobians[0], at.residuals[0]
        return Quadratics(points, costs, triangulate_safely(columns))

    return objective


def sorted_by_group(rows: Rows) -> Batch:
    """All the rows at once, each group's in their own order."""
    whole = rows.whole()
    return whole.take(np.argsort(whole.roles["cell"], kind="stable"))


class _Stack(NamedTuple):
    """Groups of about one size. The shorter ones repeat their last row, with no weight."""

    columns: Array  # (columns, n, groups), or (columns, n, 1) if all the groups have the same
    y: Array  # (n, groups)
    root_weights: Array | None

    def take(self, groups: Array) -> "_Stack":
        columns = self.columns if self.columns.shape[-1] == 1 else self.columns.take(groups, axis=-1)
        root_weights = None if self.root_weights is None else self.root_weights.take(groups, axis=-1)
        return _Stack(columns, self.y.take(groups, axis=-1), root_weights)


class GroupedCurve:
    """The sum of squares of a curve on each group's rows, as a batched objective."""

    def __init__(self, fitter: CurveFitter, rows: Batch, counts: Array) -> None:
        """`rows` has the groups one after another, and `counts` their sizes. The fitter's own rows are not used."""
        self.fitter, self.form, self.box, self.rows, self.counts = fitter, fitter.form, fitter.box, rows, counts
        self.spare_rows = np.maximum(counts - len(self.form.free), 0)
        self._firsts = np.cumsum(counts) - counts
        size_classes = (np.log(counts) / np.log(_SIZE_RATIO)).astype(int)
        self._stack_of, self._place_in_stack = np.zeros((2, len(counts)), int)
        self._stacks: list[_Stack] = []
        for number, size_class in enumerate(np.flatnonzero(np.bincount(size_classes))):
            groups = np.flatnonzero(size_classes == size_class)
            self._stack_of[groups], self._place_in_stack[groups] = number, np.arange(len(groups))
            self._stacks.append(self._stacked(groups))

    def _stacked(self, groups: Array) -> _Stack:
        counts = self.counts[groups]
        within = np.arange(counts.max())[:, None]
        places = self._firsts[groups] + np.minimum(within, counts - 1)
        columns = self.rows.x.dense.take(places, axis=1)
        weights = (within < counts) * (1.0 if self.rows.weights is None else self.rows.weights[places])
        return _Stack(
            columns[..., :1].copy() if (columns == columns[..., :1]).all() else columns,
            self.rows.y[places],
            None if (weights == 1).all() else np.sqrt(weights),
        )

    @cached_property
    def null_squares(self) -> Array:
        """Of each group's y about its mean."""
        rows, owners = self.rows, np.arange(len(self.counts)).repeat(self.counts)
        means = np.bincount(owners, rows.weighted(rows.y)) / np.bincount(owners, rows.weights)
        return np.bincount(owners, rows.weighted((rows.y - means[owners]) ** 2))

    def rows_of(self, group: int) -> Batch:
        return self.rows.take(slice(self._firsts[group], self._firsts[group] + self.counts[group]))

    def projection_of(self, group: int) -> Projection:
        return Projection(self.form, self.rows_of(group), self.box)

    def _slabs(self, groups: Array) -> Iterator[tuple[Array, _Stack]]:
        """Some places in `groups`, and the rows of the groups there."""
        stack_of = self._stack_of[groups]
        for number in np.flatnonzero(np.bincount(stack_of)):
            stack, places = self._stacks[number], np.flatnonzero(stack_of == number)
            size = max(_CELLS // len(stack.y), 16)
            for first in range(0, len(places), size):
                some = places[first : first + size]
                yield some, stack.take(self._place_in_stack[groups[some]])

    def __call__(self, points: Array, groups: Array) -> Quadratics:
        form, count = self.form, len(points)
        found = Quadratics(points, np.empty(len(groups)), np.empty((count + 1, count, len(groups))))
        for places, stack in self._slabs(groups):
            values = self._values(stack, points.take(places, axis=1))
            columns = np.zeros((count + 1, *stack.y.shape))
            for position in form.free:
                columns[position] = values(form.slopes[position])
            columns[-1] = stack.y - values(form.expression)
            if not np.isfinite(columns.sum()):
                self._take_limits(columns, stack, points.take(places, axis=1))
            if stack.root_weights is not None:
                columns *= stack.root_weights
            found.costs[places] = np.einsum("nk,nk->k", columns[-1], columns[-1])
            found.triangles[..., places] = triangulate(columns)
        found.costs[~np.isfinite(found.costs + found.triangles.sum(axis=(0, 1)))] = np.inf
        return found

    def _take_limits(self, columns: Array, stack: _Stack, points: Array) -> None:
        """Of the derivatives that came out as 0 × ∞, as at a dose of 0. That is slow, so only those cells get it."""
        rows, places = np.nonzero(~np.isfinite(columns.sum(axis=0)) & np.isfinite(columns[-1].sum(axis=0)))
        inputs = np.broadcast_to(stack.columns, (len(stack.columns), *stack.y.shape))[:, rows, places]
        values = self.form.curve.values(inputs, dict(enumerate(points[:, places])))
        for position in self.form.free if len(rows) else ():
            columns[position, rows, places] = finite_derivative(values, self.form.slopes[position])

    def with_linear_solved(self, points: Array, groups: Array) -> tuple[Array, Array]:
        """The points with the best values of their linear parameters, and their costs. One point may serve all."""
        form, solved, costs = self.form, np.empty((len(points), len(groups))), np.empty(len(groups))
        solved[:] = points
        for places, stack in self._slabs(groups):
            values = self._values(stack, points if points.shape[1] == 1 else points.take(places, axis=1))
            columns = np.empty((len(form.linear) + 1, *stack.y.shape))
            for index, term in enumerate(form.terms):
                columns[index] = values(term)
            columns[-1] = stack.y - values(form.rest)
            if stack.root_weights is not None:
                columns *= stack.root_weights
            solved[np.array(form.linear, int)[:, None], places] = back_substitute(triangulate(columns))
            costs[places] = np.einsum("nk,nk->k", columns[-1], columns[-1])
        return clipped(solved, self.box), np.where(costs >= 0, costs, np.inf)

    def _values(self, stack: _Stack, points: Array) -> Values:
        return self.form.curve.values(stack.columns, dict(enumerate(points)))
