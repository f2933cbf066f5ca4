"""A curve on the rows of each of many groups, as an objective for the batched Levenberg-Marquardt.

Shapes: p parameters, n rows, k points.
"""

from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np

from fitcli.arrays import Array
from fitcli.core.numerics.matrix import Batch, Matrix, Rows
from fitcli.core.solvers.marquardt import Objective, Quadratics, back_substitute, clipped, triangulate
from fitcli.fitting.curves.fitter import CurveFitter
from fitcli.fitting.curves.projection import Projection
from fitcli.fitting.curves.refinement import linearised_rows

MOST_STACKED_ROWS = 2_000  # of a group; a larger one fills numpy's calls by itself
ROWS_AT_ONCE = 1 << 19  # of all the groups that are stacked together
_CELLS = 1 << 14  # rows × points that are evaluated at once, so that they stay in the cache
_SIZE_RATIO = 1.3  # groups are padded to the size of the largest that is within about this ratio


def objective_on_groups(fitter: CurveFitter, rows_of_groups: Sequence[Rows]) -> Objective:
    """A problem for each group. Small groups are stacked, and large ones get a pass over their rows for each point."""
    counts = np.array([rows.size for rows in rows_of_groups])
    if counts.max() <= MOST_STACKED_ROWS and counts.sum() <= ROWS_AT_ONCE:
        parts = [rows.whole() for rows in rows_of_groups]
        return GroupedCurve(fitter, Batch.joined(parts), np.array([len(part.y) for part in parts]))
    objectives = [fitter.objective(rows) for rows in rows_of_groups]

    def objective(points: Array, groups: Array) -> Quadratics:
        found = Quadratics.unfilled(points)
        for place, group in enumerate(groups.tolist()):
            found.put(np.array([place]), objectives[group].linearise(points[:, place]))
        return found

    return objective


def sorted_by_group(rows: Rows) -> Batch:
    """All the rows at once, each group's in their own order."""
    whole = rows.whole()
    return whole.take(np.argsort(whole.roles["cell"], kind="stable"))


class GroupedCurve:
    """The cost of a curve on each group's rows, as a batched objective.

    Groups of about one size make a stack: a `Batch` whose arrays are (n, groups), in which the shorter groups repeat
    their last row with no weight. Its columns are (columns, n, 1) if all the groups have the same.
    """

    def __init__(self, fitter: CurveFitter, rows: Batch, counts: Array) -> None:
        """`rows` has the groups one after another, and `counts` their sizes. The fitter's own rows are not used."""
        self.fitter, self.form, self.box, self.rows, self.counts = fitter, fitter.form, fitter.box, rows, counts
        self.spare_rows = np.maximum(counts - len(self.form.free), 0)
        self._firsts = np.cumsum(counts) - counts
        size_classes = (np.log(counts) / np.log(_SIZE_RATIO)).astype(int)
        self._stack_of, self._place_in_stack = np.zeros((2, len(counts)), int)
        self._stacks: list[Batch] = []
        for number, size_class in enumerate(np.flatnonzero(np.bincount(size_classes))):
            groups = np.flatnonzero(size_classes == size_class)
            self._stack_of[groups], self._place_in_stack[groups] = number, np.arange(len(groups))
            self._stacks.append(self._stacked(groups))

    def _stacked(self, groups: Array) -> Batch:
        counts = self.counts[groups]
        within = np.arange(counts.max())[:, None]
        places = self._firsts[groups] + np.minimum(within, counts - 1)
        columns = self.rows.x.dense.take(places, axis=1)
        weights = (within < counts) * (1.0 if self.rows.weights is None else self.rows.weights[places])
        if (columns == columns[..., :1]).all():
            columns = columns[..., :1].copy()
        return Batch(Matrix.of_dense(columns), self.rows.y[places], None if (weights == 1).all() else weights)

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

    def _slabs(self, groups: Array) -> Iterator[tuple[Array, Batch]]:
        """Some places in `groups`, and the rows of the groups there."""
        stack_of = self._stack_of[groups]
        for number in np.flatnonzero(np.bincount(stack_of)):
            stack, places = self._stacks[number], np.flatnonzero(stack_of == number)
            size = max(_CELLS // len(stack.y), 16)
            for first in range(0, len(places), size):
                some = places[first : first + size]
                yield some, _some_groups(stack, self._place_in_stack[groups[some]])

    def __call__(self, points: Array, groups: Array) -> Quadratics:
        found = Quadratics.unfilled(points)
        for places, stack in self._slabs(groups):
            some_points = points.take(places, axis=1)
            found.costs[places], columns = linearised_rows(self.form, self.fitter.curve_loss, stack, some_points)
            found.triangles[..., places] = triangulate(columns)
        found.costs[~np.isfinite(found.costs + found.triangles.sum(axis=(0, 1)))] = np.inf
        return found

    def with_linear_solved(self, points: Array, groups: Array) -> tuple[Array, Array]:
        """The points with the best values of their linear parameters, and their costs. One point may serve all."""
        form, solved, costs = self.form, np.empty((len(points), len(groups))), np.empty(len(groups))
        solved[:] = points
        for places, stack in self._slabs(groups):
            some_points = points if points.shape[1] == 1 else points.take(places, axis=1)
            values = form.curve.values(stack.x.dense, dict(enumerate(some_points)))
            columns = np.empty((len(form.linear) + 1, *stack.y.shape))
            for index, term in enumerate(form.terms):
                columns[index] = values(term)
            columns[-1] = stack.y - values(form.rest)
            if stack.weights is not None:
                columns *= np.sqrt(stack.weights)
            solved[np.array(form.linear, int)[:, None], places] = back_substitute(triangulate(columns))
            costs[places] = np.einsum("nk,nk->k", columns[-1], columns[-1])
        return clipped(solved, self.box), np.where(costs >= 0, costs, np.inf)


def _some_groups(stack: Batch, groups: Array) -> Batch:
    x = stack.x if stack.x.dense.shape[-1] == 1 else Matrix.of_dense(stack.x.dense.take(groups, axis=-1))
    return Batch(
        x, stack.y.take(groups, axis=-1), None if stack.weights is None else stack.weights.take(groups, axis=-1)
    )
