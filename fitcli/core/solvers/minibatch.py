"""Descent on a few shuffled rows at a time. One row is the Adaline rule."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from fitcli.arrays import Array
from fitcli.core.families.losses import Loss
from fitcli.core.numerics.double_double import DoubleDouble
from fitcli.core.numerics.matrix import Batch, Rows
from fitcli.core.solvers.coordinates import Coordinates
from fitcli.core.solvers.driver import Steps
from fitcli.core.solvers.objective import Objective

_WINDOW = 4 << 20  # numbers shuffled together; batches are drawn into a window at random


class MiniBatches(NamedTuple):
    rows: Rows
    loss: Loss
    coordinates: Coordinates
    ridge: Array  # the penalty's curvature along each coordinate
    mean_weight: float
    size: int
    seed: int

    def _design(self, batch: Batch) -> Array:
        return self.coordinates.pull_back(batch.x.full().T)

    def row_curvature(self) -> float:
        """The most that one row adds to the curvature of a batch, which a safe step must allow for."""

        def largest(batch: Batch) -> float:
            parts = batch.slabs(len(self.ridge))
            return max(float(part.weighted((self._design(part) ** 2).sum(axis=1)).max(initial=0)) for part in parts)

        return max(self.rows.each(largest)) * self.loss.greatest_curvature / self.mean_weight / self.size

    def _windows(self) -> Iterator[tuple[Array, Array, Array]]:
        """Shuffled rows without end: the design, y, and each row's weight."""
        random = np.random.default_rng(self.seed)
        per_window = max(_WINDOW * len(self.rows.numbers) // (self.rows.size * len(self.ridge)), 1)
        whole = None
        while True:
            numbers = random.permutation(self.rows.numbers)
            for start in range(0, len(numbers), per_window):
                window = whole or self._joined([self.rows.fetch(n) for n in numbers[start : start + per_window]])
                whole = window if per_window >= len(numbers) else None
                order = random.permutation(len(window[1]))
                yield window[0][order], window[1][order], window[2][order]

    def _joined(self, batches: list[Batch]) -> tuple[Array, Array, Array]:
        weights = [batch.weighted(np.full(len(batch.y), 1 / self.mean_weight)) for batch in batches]
        design = np.concatenate([self._design(batch) for batch in batches])
        return design, np.concatenate([batch.y for batch in batches]), np.concatenate(weights)

    def _batches(self) -> Iterator[tuple[Array, Array, Array]]:
        """Each batch's design, its y, and its design times each row's share of the gradient."""
        for design, y, weights in self._windows():
            # A short last batch takes a short step, so that every row counts the same in an epoch.
            shares = design * (weights / min(self.size, len(y)))[:, None]
            for start in range(0, len(y), self.size):
                rows = slice(start, start + self.size)
                yield design[rows], y[rows], shares[rows]

    def steps(
        self, objective: Objective, point: Array, alpha: float, momentum: float, most: int, flattest: float | None
    ) -> Iterator[Steps]:
        """J is that of all the rows, so where it is dear to find it is found only now and then.

        At a fixed α the iterates only hover around the minimum. Given the `flattest` curvature, α is halved
        whenever mean J fails to fall over the steps that the slowest direction needs to settle.
        """
        spacing = max(objective.work // 20_000, 1)
        batches, slope, has_ridge = self._batches(), self.loss.slope, bool(self.ridge.any())
        velocity, number = np.zeros(len(point)), 0
        recent: list[float] = []
        earlier = np.inf
        numbers, points = [0], [point]
        while True:
            while len(points) < max(256 // spacing, 1) and number < most:
                for _ in range(steps := min(spacing, most - number)):
                    design, y, shares = next(batches)
                    gradient = slope(design.dot(point), y).dot(shares)
                    if has_ridge:
                        gradient += self.ridge * point
                    velocity = momentum * velocity + gradient if momentum else gradient
                    point = point - alpha * velocity
                number += steps
                numbers.append(number)
                points.append(point)
            working = self.coordinates.to_working(np.array(points))
            costs = objective.along(DoubleDouble.zeros(point.shape), working, np.eye(len(points)))
            yield Steps(np.array(numbers), np.array(points), costs)
            numbers, points = [], []
            recent.extend(costs.tolist())
            if flattest and len(recent) >= max((1 - momentum) / (alpha * flattest * spacing), 3):
                mean = sum(recent) / len(recent)
                alpha, earlier, recent = alpha / 2 if mean >= earlier else alpha, mean, []
