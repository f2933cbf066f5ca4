"""Descent on a few shuffled rows at a time. One row is the Adaline rule."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from fitcli.arrays import Array
from fitcli.core.numerics.matrix import Batch, Matrix
from fitcli.core.solvers.descent import GradientDescent, costs_at
from fitcli.core.solvers.driver import Iterates
from fitcli.core.solvers.objective import RowObjective

_WINDOW = 4 << 20  # numbers shuffled together; stored batches are drawn into a window at random
_WORK_A_STEP = 20_000  # J is found once for so many numbers' worth of steps
_STEPS_A_LOOK = 256


class _Window(NamedTuple):
    """Rows in descent's coordinates, along the first axis."""

    design: Array
    offset: Array
    y: Array
    weights: Array

    def take(self, rows: Array) -> "_Window":
        return _Window(*(field[rows] for field in self))


class MiniBatches(NamedTuple):
    """For a model with one linear predictor."""

    on_rows: RowObjective
    descent: GradientDescent  # its objective may find J without the rows
    size: int
    seed: int

    def _design(self, batch: Batch) -> Array:
        return self.descent.coordinates.pull_back(batch.x.full().T)

    @property
    def _mean_weight(self) -> float:
        return self.on_rows.weight / self.on_rows.rows.size

    def row_curvature(self, point: Array) -> float:
        """The most that one row adds to the curvature of a batch, which a safe step must allow for.

        A loss whose curvature has no bound is taken at the given working point.
        """
        loss = self.on_rows.loss

        def largest(slab: Batch) -> float:
            if loss.greatest_curvature is None:
                curvatures = loss.weighted_hessian(self.on_rows.predictor.evaluate(slab.x, point), slab)
            else:
                curvatures = slab.weighted(np.array(loss.greatest_curvature))
            return float((curvatures * (self._design(slab) ** 2).sum(axis=1)).max(initial=0))

        most = max(self.on_rows.rows.each(lambda batch: max(map(largest, batch.slabs(len(point))))))
        return most / self._mean_weight / self.size

    def _window(self, batches: list[Batch]) -> _Window:
        def fields(batch: Batch) -> tuple[Array, ...]:
            offset = np.zeros(len(batch.y)) if batch.x.offset is None else batch.x.offset
            return self._design(batch), offset, batch.y, batch.weighted(np.ones(len(batch.y)))

        return _Window(*map(np.concatenate, zip(*map(fields, batches), strict=True)))

    def _windows(self) -> Iterator[_Window]:
        """Shuffled rows without end."""
        random, rows = np.random.default_rng(self.seed), self.on_rows.rows
        per_window = max(_WINDOW * len(rows.numbers) // self.on_rows.work, 1)
        whole = None
        while True:
            numbers = random.permutation(rows.numbers)
            for start in range(0, len(numbers), per_window):
                window = whole or self._window([rows.fetch(number) for number in numbers[start : start + per_window]])
                whole = window if per_window >= len(numbers) else None
                yield window.take(random.permutation(len(window.y)))

    def _batches(self) -> Iterator[tuple[Array, Array, Batch, float]]:
        """Each batch's design, its offset, its y and weights, and the weight that it stands for."""
        no_columns = Matrix.of_dense(np.empty((0, 0)))  # a loss looks only at y and the weights
        for design, offset, y, weights in self._windows():
            # A short last batch takes a short step, so that every row counts the same in an epoch.
            weight = min(self.size, len(y)) * self._mean_weight
            for start in range(0, len(y), self.size):
                rows = slice(start, start + self.size)
                yield design[rows], offset[rows], Batch(no_columns, y[rows], weights[rows]), weight

    def steps(self, point: Array, *, most: int, least_curvature: float | None) -> Iterator[Iterates]:
        """J is that of all the rows, so where it is dear to find it is found only now and then.

        At a fixed α the iterates only hover around the minimum. Given the `least_curvature`, α is halved
        whenever mean J fails to fall over the steps that the slowest direction needs to settle.
        """
        objective, coordinates, alpha, momentum = self.descent
        spacing = max(objective.work // _WORK_A_STEP, 1)
        batches, slopes, ridge = self._batches(), self.on_rows.loss.weighted_gradient, self.on_rows.ridge
        if ridge is not None:
            ridge = ridge / self.on_rows.weight / coordinates.scale**2
        velocity, number = np.zeros(len(point)), 0
        recent_costs: list[float] = []
        earlier_mean = np.inf
        numbers, points = [0], [point]
        while True:
            alphas = alpha * coordinates.is_free
            while len(points) < max(_STEPS_A_LOOK // spacing, 1) and number < most:
                for _ in range(count := min(spacing, most - number)):
                    design, offset, batch, weight = next(batches)
                    gradient = slopes(design.dot(point) + offset, batch).dot(design) / weight
                    if ridge is not None:
                        gradient += ridge * point
                    velocity = momentum * velocity + gradient if momentum else gradient
                    point = point - alphas * velocity
                number += count
                numbers.append(number)
                points.append(point)
            costs = costs_at(objective, coordinates.to_working(np.array(points)))
            yield Iterates(np.array(numbers), np.array(points), costs, alpha=alpha)
            numbers, points = [], []
            recent_costs.extend(costs.tolist())
            if least_curvature and len(recent_costs) >= max((1 - momentum) / (alpha * least_curvature * spacing), 3):
                mean = sum(recent_costs) / len(recent_costs)
                if mean >= earlier_mean:
                    alpha /= 2
                earlier_mean, recent_costs = mean, []
