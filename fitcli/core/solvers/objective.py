"""J and its derivatives at a point in working coordinates, from the cross-products or from the rows."""

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple, Protocol

import numpy as np

from fitcli.arrays import Array
from fitcli.core.families.family import Family, Loss, Separation
from fitcli.core.numerics.basis import Basis
from fitcli.core.numerics.double_double import DoubleDouble
from fitcli.core.numerics.gram import ROUNDING, Gram
from fitcli.core.numerics.least_squares_fit import LeastSquares
from fitcli.core.numerics.matrix import SLAB, Batch, Rows
from fitcli.core.numerics.normal_equation import penalised
from fitcli.core.predictors import Predictor

_MOST_PLAIN_INFLATION = 1e4  # of a variance by the other columns; past it a product in doubles loses digits
_PERFECT_FIT = 1e4 * ROUNDING**2  # what the rounding of the minimum leaves of J = 0, as a share of mean y²
_POINTS_A_SLAB = 16


class Objective(Protocol):
    """J as a function of the working point."""

    @property
    def work(self) -> int:
        """About how many numbers one evaluation touches."""

    def cost(self, point: DoubleDouble) -> float: ...

    def gradient(self, point: DoubleDouble) -> Array: ...

    def cost_and_gradient(self, point: Array) -> tuple[float, Array]:
        """In plain doubles, for a solver's inner loop."""

    def hessian(self, point: Array) -> Array: ...

    def along(self, base: DoubleDouble, directions: Array, steps: Array) -> Array:
        """J at base + steps @ directions, for many rows of steps."""


class Quadratic:
    """Squared error, with any ridge, as J = J* + |R (φ − φ*)|² / 2. That is never negative, and needs no rows."""

    def __init__(self, gram: Gram, basis: Basis, ridge: Array | None, minimum: LeastSquares) -> None:
        self._plain, self._basis, self._ridge, self._minimum = gram, basis, ridge, minimum
        self._weight = float(gram.weight)
        self.least_cost = float(minimum.squares.hi) / (2 * self._weight)
        self.work = len(minimum.dropped) ** 2

    @cached_property
    def _gram(self) -> Gram:
        return penalised(self._plain, self._basis, self._ridge)

    @cached_property
    def factor(self) -> Array:
        """R = Wᵀ G / √m, so that RᵀR is the Hessian."""
        cov_factor, products = self._minimum.cov_factor.T, self._gram.xx
        cancels = (cov_factor**2 @ np.diagonal(products.hi)).max() > _MOST_PLAIN_INFLATION
        factor = (DoubleDouble(cov_factor) @ products).hi if cancels else cov_factor @ products.hi
        return np.asarray(factor / np.sqrt(self._weight))

    @cached_property
    def target(self) -> Array:
        """R φ*"""
        return np.asarray(self.factor @ self._minimum.point.hi)

    def _gap(self, point: DoubleDouble) -> Array:
        return np.asarray(self.factor @ (point - self._minimum.point).hi)

    def costs_at_gaps(self, gaps: Array) -> Array:
        """J for each row of R (φ − φ*)."""
        costs = self.least_cost + np.einsum("ij,ij->i", gaps, gaps) / 2
        return np.where(costs <= _PERFECT_FIT * float(self._plain.yy.hi) / self._weight, 0.0, costs)

    def cost(self, point: DoubleDouble) -> float:
        return float(self.costs_at_gaps(self._gap(point)[None])[0])

    def gradient(self, point: DoubleDouble) -> Array:
        return (self._gram.xx.times(self._gram.from_origin(point)) - self._gram.xy).hi / self._weight

    def cost_and_gradient(self, point: Array) -> tuple[float, Array]:
        gap = self.factor @ point - self.target
        return self.least_cost + float(gap @ gap) / 2, gap @ self.factor

    def hessian(self, point: Array) -> Array:
        return self._gram.xx.hi / self._weight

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
    all_margins_positive: bool


class RowObjective(NamedTuple):
    """Any loss and predictor, with any ridge, by a pass over the rows.

    For a curve the Hessian is that of Gauss and Newton, which leaves out the curve's own second derivatives.
    """

    rows: Rows
    weight: float  # m
    family: Family
    loss: Loss
    predictor: Predictor
    basis: Basis
    ridge: Array | None = None  # λj for each raw θ

    @property
    def work(self) -> int:
        return self.rows.size * len(self.basis.offsets)

    def on(self, rows: Rows) -> "RowObjective":
        """On some of the rows, with the same penalty for each."""
        weight = float(rows.sums(lambda batch: (batch.total(np.ones(len(batch.y))),))[0])
        ridge = None if self.ridge is None else self.ridge * weight / self.weight
        return self._replace(rows=rows, weight=weight, ridge=ridge)

    def cost(self, point: DoubleDouble) -> float:
        return float(self.costs(point.hi[None])[0])

    def gradient(self, point: DoubleDouble) -> Array:
        return self.cost_and_gradient(point.hi)[1]

    def cost_and_gradient(self, point: Array) -> tuple[float, Array]:
        def sums(batch: Batch) -> tuple[Array, Array]:
            z = self.predictor.evaluate(batch.x, point)
            gradient = self.predictor.jacobian(batch.x, point).weigh(self.loss.weighted_gradient(z, batch))
            return self.loss.weighted_value(z, batch).sum(), gradient

        cost, gradient = self.rows.sums(sums)
        if self.ridge is not None:
            theta = self.basis.to_raw(point)
            cost = cost + theta**2 @ self.ridge / 2
            gradient = gradient + self.basis.to_raw.transposed(self.ridge * theta)
        return float(cost) / self.weight, gradient / self.weight

    def hessian(self, point: Array) -> Array:
        return self.derivatives(point, np.eye(len(point))).hessian

    def derivatives(
        self, point: Array, frame: Array, *, by_row: bool = False, separation: Separation | None = None
    ) -> Derivatives:
        """J with its gradient and Hessian along the columns of `frame`, from one pass over the rows.

        `by_row` moves each row into the frame before any sum: slower, but no digit cancels.
        """

        def sums(slab: Batch) -> tuple[Array, ...]:
            z, jacobian = self.predictor.evaluate(slab.x, point), self.predictor.jacobian(slab.x, point)
            slopes, curvatures = self.loss.weighted_gradient(z, slab), self.loss.weighted_hessian(z, slab)
            if by_row:
                gradient, hessian = jacobian.sums_in_frame(frame, slopes, curvatures)
            else:
                gradient, hessian = jacobian.weigh(slopes), jacobian.gram(curvatures)
            without_offset = z if slab.x.offset is None else z - slab.x.offset
            has_miss = separation is None or (separation.margins(without_offset, slab.y) <= 0).any()
            return self.loss.weighted_value(z, slab).sum(), gradient, hessian, np.array(int(has_miss))

        def slab_sums(batch: Batch) -> tuple[Array, ...]:
            scores_a_row = len(point) // batch.x.width
            numbers_a_row = len(point) * scores_a_row if by_row else len(batch.x.dense) + scores_a_row**2
            return batch.sums(sums, numbers_a_row // 3 + 1)

        cost, gradient, hessian, misses = self.rows.sums(slab_sums)
        diagonal = None
        if not by_row:
            diagonal = np.diagonal(hessian) / self.weight
            gradient, hessian = gradient @ frame, frame.T @ hessian @ frame
        if self.ridge is not None:
            theta, raw_frame = self.basis.to_raw(point), self.basis.to_raw.of_columns(frame)
            cost = cost + theta**2 @ self.ridge / 2
            gradient = gradient + (self.ridge * theta) @ raw_frame
            hessian = hessian + (raw_frame.T * self.ridge) @ raw_frame
        return Derivatives(
            cost=float(cost) / self.weight,
            gradient=gradient / self.weight,
            hessian=hessian / self.weight,
            diagonal=diagonal,
            all_margins_positive=not misses,
        )

    def costs(self, points: Array) -> Array:
        """J at each of many points."""

        def sums(slab: Batch) -> tuple[Array]:
            count = max(SLAB // (len(slab.y) + 1), 1)
            predictors = (
                self.predictor.evaluate(slab.x, points[at : at + count]) for at in range(0, len(points), count)
            )
            return (np.concatenate([self.loss.weighted_value(z, slab).sum(axis=-1) for z in predictors]),)

        # Many points go with few rows at a time, so that what a loss works out from y serves them all.
        (total,) = self.rows.sums(lambda batch: batch.sums(sums, min(len(points), _POINTS_A_SLAB)))
        if self.ridge is not None:
            total = total + self.basis.to_raw(points) ** 2 @ self.ridge / 2
        return np.asarray(total / self.weight)

    def along(self, base: DoubleDouble, directions: Array, steps: Array) -> Array:
        return np.concatenate([self.costs(points) for points in _points_along(base.hi, directions, steps)])


def _points_along(base: Array, directions: Array, steps: Array) -> Iterator[Array]:
    """Yields base + steps @ directions in parts, since a large grid of a wide model would not fit in memory."""
    count = max(8 * SLAB // len(base), 1)
    return (base + steps[start : start + count] @ directions for start in range(0, len(steps), count))


class WithLasso(NamedTuple):
    """A smooth objective plus Σ λj |θj| / m. At a corner, where θj = 0, that adds nothing to the gradient."""

    smooth: Objective
    basis: Basis
    lasso: Array  # λj / m

    @property
    def work(self) -> int:
        return self.smooth.work

    def _penalty(self, point: DoubleDouble) -> tuple[float, Array]:
        theta = self.basis.to_raw.exactly(point).hi
        return float(np.abs(theta) @ self.lasso), self.basis.to_raw.transposed(self.lasso * np.sign(theta))

    def cost(self, point: DoubleDouble) -> float:
        return self.smooth.cost(point) + self._penalty(point)[0]

    def gradient(self, point: DoubleDouble) -> Array:
        return np.asarray(self.smooth.gradient(point) + self._penalty(point)[1])

    def cost_and_gradient(self, point: Array) -> tuple[float, Array]:
        return self.cost(DoubleDouble(point)), self.gradient(DoubleDouble(point))

    def hessian(self, point: Array) -> Array:
        return self.smooth.hessian(point)

    def along(self, base: DoubleDouble, directions: Array, steps: Array) -> Array:
        parts = _points_along(self.basis.to_raw.exactly(base).hi, self.basis.to_raw(directions), steps)
        penalties = np.concatenate([np.abs(thetas) @ self.lasso for thetas in parts])
        return np.asarray(self.smooth.along(base, directions, steps) + penalties)


_TINY = 1e-300  # keeps a column of zeros from being divided by zero
_ROUNDING = 1e-14


def inverse_factor_along(hessian: Array, directions: Array) -> Array:
    """F with F Fᵀ the pseudo-inverse of the Hessian along the directions, formed without squaring a large offset."""
    used = np.flatnonzero(directions.any(axis=0))
    unit = np.sqrt(np.abs(np.diagonal(hessian)[used])) + _TINY
    values, vectors = np.linalg.eigh(hessian[np.ix_(used, used)] / unit / unit[:, None])
    cov_factor = (vectors * np.sqrt(np.abs(values))).T @ (directions[:, used] * unit).T
    sizes = np.linalg.norm(cov_factor, axis=0) + _TINY
    return np.asarray(np.linalg.pinv(cov_factor / sizes, rcond=_ROUNDING) / sizes[:, None])
