"""How curved J is in descent's coordinates, which decides how large a step can be and how many are needed."""

from functools import cached_property

import numpy as np

from fitcli.arrays import Array
from fitcli.core.solvers.coordinates import Coordinates
from fitcli.core.solvers.descent import GradientDescent, largest_curvature, largest_stable_step
from fitcli.core.solvers.minibatch import MiniBatches
from fitcli.fitting.problems.problem import MatrixTimes, Problem
from fitcli.fitting.spec import Method

_GUESSED_CONDITION = 100  # the greatest curvature over the least, where no minimum is known


class StepSizes:
    def __init__(self, problem: Problem, method: Method, coordinates: Coordinates, start: Array) -> None:
        """`start` is a working point."""
        self._problem, self._method, self._coordinates, self._start = problem, method, coordinates, start
        self.is_noisy = method.batch_size is not None and method.batch_size < int(problem.counts.rows)

    def descent(self, alpha: float) -> GradientDescent:
        return GradientDescent(self._problem.objective, self._coordinates, alpha, self._method.momentum)

    def batches(self, alpha: float) -> MiniBatches:
        assert self._method.batch_size is not None
        return MiniBatches(self._problem.on_rows(), self.descent(alpha), self._method.batch_size, self._method.seed)

    def _largest_eigenvalue(self, hessian_times: MatrixTimes) -> float:
        """From a Hessian in working coordinates to its largest eigenvalue in descent's."""
        coordinates = self._coordinates
        return largest_curvature(
            lambda point: coordinates.pull_back(hessian_times(coordinates.to_working(point))), len(self._start)
        )

    @cached_property
    def greatest_curvature(self) -> float:
        return max(map(self._largest_eigenvalue, self._problem.curvature_bounds(self._start)))

    @cached_property
    def least_curvature(self) -> float | None:
        """At the minimum, among the directions that matter."""
        minimum = self._problem.minimum
        if minimum is None or minimum.cov_factor is None or not minimum.cov_factor.size:
            return None
        cov_factor = self._coordinates.from_theta(self._problem.basis.to_raw(minimum.cov_factor.T))
        return 1 / (
            self._problem.weight
            * largest_curvature(lambda point: (cov_factor @ point) @ cov_factor, cov_factor.shape[1])
        )

    @property
    def least_curvature_or_guess(self) -> float:
        return self.least_curvature or self.greatest_curvature / _GUESSED_CONDITION

    @cached_property
    def safe(self) -> float:
        """The default α, to two digits."""
        curvature = self.greatest_curvature
        if self.is_noisy:
            minimum = self._problem.true_minimum
            points = [self._start, *([minimum.point.hi] if minimum else [])]
            of_a_row = max(map(self.batches(0.0).row_curvature, points))
            curvature += of_a_row
        # Momentum carries θ past the minimum, to where a loss with no bound on its curvature is far steeper.
        if self.is_noisy or self._problem.loss.greatest_curvature is None:
            curvature /= 1 - self._method.momentum
        return float(f"{1 / curvature:.2g}") if 0 < curvature < np.inf else 1.0

    @cached_property
    def stable(self) -> float:
        """The largest α that can settle at the minimum, or at any point where the minimum is not known."""
        curvature, minimum = self.greatest_curvature, self._problem.true_minimum
        if minimum and not self._problem.is_free_to_evaluate:
            curvature = self._largest_eigenvalue(self._problem.objective.hessian(minimum.point.hi).dot)
        return largest_stable_step(curvature, self._method.momentum)
