"""J and its derivatives at a point in working coordinates, from a summary or from the rows."""

from functools import cached_property
from typing import NamedTuple, Protocol

import numpy as np

from fitcli.arrays import Array, over_rows
from fitcli.core.families.losses import Loss
from fitcli.core.numerics.basis import Basis
from fitcli.core.numerics.double_double import DoubleDouble
from fitcli.core.numerics.gram import ROUNDING, Gram
from fitcli.core.numerics.least_squares import LeastSquares, penalised
from fitcli.core.numerics.matrix import SLAB, Batch, Rows


class Objective(Protocol):
    work: int  # about how many numbers one evaluation touches

    def cost(self, point: DoubleDouble) -> float: ...

    def gradient(self, point: DoubleDouble) -> Array: ...

    def mean_squared_error(self, point: DoubleDouble) -> float: ...

    def cost_and_gradient(self, point: Array) -> tuple[float, Array]:
        """In plain doubles, for a solver's inner loop."""

    def hessian(self, point: Array) -> Array: ...

    def along(self, base: DoubleDouble, directions: Array, steps: Array) -> Array:
        """J at base + steps @ directions, for many rows of steps."""


class Quadratic:
    """Squared error as J = J* + |R (φ - φ*)|² / 2, which is never negative and costs nothing in m."""

    def __init__(self, summary: Gram, basis: Basis, l2: float, minimum: LeastSquares) -> None:
        self._plain, self._summary = summary, penalised(summary, basis, l2)
        self._minimum = minimum
        self._weight = float(summary.weight)
        self.least_cost = float(minimum.squares.hi) / (2 * self._weight)
        self.work = len(minimum.dropped) ** 2

    @cached_property
    def factor(self) -> Array:
        """R = Wᵀ G / √m, so that RᵀR is the Hessian."""
        root, gram = self._minimum.root.T, self._summary.xx
        cancels = (root**2 @ np.diagonal(gram.hi)).max() > 1e4
        return np.asarray(((DoubleDouble(root) @ gram).hi if cancels else root @ gram.hi) / np.sqrt(self._weight))

    @cached_property
    def target(self) -> Array:
        return np.asarray(self.factor @ self._minimum.point.hi)

    def _gap(self, point: DoubleDouble) -> Array:
        return np.asarray(self.factor @ (point - self._minimum.point).hi)

    def costs_at_gaps(self, gaps: Array) -> Array:
        """J for each row of R (φ - φ*). What the rounding of φ* leaves of a perfect fit is zero."""
        costs = self.least_cost + np.einsum("ij,ij->i", gaps, gaps) / 2
        return np.asarray(costs * (costs > ROUNDING**2 * float(self._summary.yy.hi) / self._weight * 1e4))

    def cost(self, point: DoubleDouble) -> float:
        return float(self.costs_at_gaps(self._gap(point)[None])[0])

    def gradient(self, point: DoubleDouble) -> Array:
        summary = self._summary
        return (summary.xx.times(summary.from_origin(point)) - summary.xy).hi / self._weight

    def mean_squared_error(self, point: DoubleDouble) -> float:
        if self._plain is self._summary:
            return 2 * self.cost(point)
        return float(self._plain.squares(point).hi) / self._weight

    def cost_and_gradient(self, point: Array) -> tuple[float, Array]:
        gap = self.factor @ point - self.target
        return self.least_cost + float(gap @ gap) / 2, gap @ self.factor

    def hessian(self, point: Array) -> Array:
        return self._summary.xx.hi / self._weight

    def along(self, base: DoubleDouble, directions: Array, steps: Array) -> Array:
        # QR shrinks the problem to the size of the directions, whatever the number of terms.
        small = np.linalg.qr(np.column_stack([self.factor @ directions.T, self._gap(base)])).R
        return self.costs_at_gaps(steps @ small[:, :-1].T + small[:, -1])


class Derivatives(NamedTuple):
    """The gradient and Hessian are in the coordinates of a frame: φ = frame @ v."""

    cost: float
    gradient: Array
    hessian: Array
    diagonal: Array | None  # of the Hessian in working coordinates, where it was formed in those
    misclassified: int


class RowObjective:
    """Any loss, by a pass over the rows."""

    def __init__(self, rows: Rows, loss: Loss, basis: Basis, l2: float, weight: float) -> None:
        self.rows, self.loss, self.basis, self.l2, self.weight = rows, loss, basis, l2, weight
        self._ridge = basis.penalised * l2 / weight
        self.work = rows.size * len(self._ridge)

    def on(self, rows: Rows) -> "RowObjective":
        """On some of the rows, with the same penalty for each."""
        (weight,) = rows.sums(lambda batch: (batch.total(np.ones(len(batch.y))),))
        return RowObjective(rows, self.loss, self.basis, self.l2 * float(weight) / self.weight, float(weight))

    def _penalty(self, points: Array) -> Array:
        return np.asarray(self.basis.to_raw(points) ** 2 @ self._ridge / 2 if self.l2 else 0.0)

    def _penalty_gradient(self, point: Array) -> Array | float:
        return self.basis.to_raw.transposed(self._ridge * self.basis.to_raw(point)) if self.l2 else 0.0

    def cost(self, point: DoubleDouble) -> float:
        return float(self.along(point, np.zeros((1, len(point.hi))), np.zeros((1, 1)))[0])

    def gradient(self, point: DoubleDouble) -> Array:
        return self.cost_and_gradient(point.hi)[1]

    def mean_squared_error(self, point: DoubleDouble) -> float:
        def squares(batch: Batch) -> tuple[Array]:
            return (batch.total((self.loss.hypothesis(batch.x.times(point.hi)) - batch.y) ** 2),)

        return float(self.rows.sums(squares)[0]) / self.weight

    def cost_and_gradient(self, point: Array) -> tuple[float, Array]:
        def sums(batch: Batch) -> tuple[Array, Array]:
            z = batch.x.times(point)
            return batch.total(self.loss.value(z, batch.y)), batch.x.weigh(batch.weighted(self.loss.slope(z, batch.y)))

        cost, gradient = self.rows.sums(sums)
        return float(cost / self.weight + self._penalty(point)), gradient / self.weight + self._penalty_gradient(point)

    def hessian(self, point: Array) -> Array:
        return self.derivatives(point, np.eye(len(point)), by_row=False).hessian

    def derivatives(self, point: Array, frame: Array, by_row: bool) -> Derivatives:
        """`by_row` moves each row into the frame before any sum: slower, but no digit cancels."""

        def sums(batch: Batch) -> tuple[Array, ...]:
            z = batch.x.times(point)
            slope = batch.weighted(self.loss.slope(z, batch.y))
            curvature = batch.weighted(self.loss.curvature(z, batch.y))
            if by_row:
                framed = batch.x.times(frame.T)
                gradient, hessian = over_rows(framed, slope), over_rows(framed * curvature, framed.T)
            else:
                gradient, hessian = batch.x.weigh(slope), batch.x.gram(curvature)
            wrong = np.array(np.count_nonzero(z * (batch.y - 0.5) <= 0))
            return batch.total(self.loss.value(z, batch.y)), gradient, hessian, wrong

        def slab_sums(batch: Batch) -> tuple[Array, ...]:
            return batch.sums(sums, len(point if by_row else batch.x.dense) // 3 + 1)

        cost, gradient, hessian, wrong = self.rows.sums(slab_sums)
        gradient, hessian, diagonal = gradient / self.weight, hessian / self.weight, None
        if not by_row:
            gradient, hessian, diagonal = gradient @ frame, frame.T @ hessian @ frame, np.diagonal(hessian)
        if self.l2:
            raw_frame = self.basis.to_raw.of_columns(frame)
            gradient = gradient + (self._ridge * self.basis.to_raw(point)) @ raw_frame
            hessian = hessian + (raw_frame.T * self._ridge) @ raw_frame
        return Derivatives(float(cost / self.weight + self._penalty(point)), gradient, hessian, diagonal, int(wrong))

    def along(self, base: DoubleDouble, directions: Array, steps: Array) -> Array:
        vectors, mixes = np.vstack([base.hi, directions]), np.column_stack([np.ones(len(steps)), steps])

        def sums(batch: Batch) -> tuple[Array]:
            scores, count = batch.x.times(vectors), max(SLAB // (len(batch.y) + 1), 1)
            parts = (mixes[start : start + count] @ scores for start in range(0, len(mixes), count))
            return (np.concatenate([batch.total(self.loss.value(z, batch.y)) for z in parts]),)

        # Many points go with few rows at a time, so that what a loss works out from y serves them all.
        costs = self.rows.sums(lambda batch: batch.sums(sums, min(len(mixes), 16)))[0] / self.weight
        if self.l2:
            small = np.linalg.qr((self.basis.to_raw(vectors) * np.sqrt(self._ridge)).T).R
            costs += ((mixes @ small.T) ** 2).sum(axis=1) / 2
        return np.asarray(costs)
