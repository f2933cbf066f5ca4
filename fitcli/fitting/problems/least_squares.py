"""Squared error, which needs only the cross-products."""

from functools import cached_property
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from fitcli.arrays import Array
from fitcli.core.families.family import Loss, Measures
from fitcli.core.inference.covariance import Minimum
from fitcli.core.inference.measures import least_squares_measures
from fitcli.core.numerics.double_double import DoubleDouble
from fitcli.core.numerics.least_squares import TRUSTED_DIGITS
from fitcli.core.solvers.driver import Trace
from fitcli.fitting.problems.terms import TermsProblem
from fitcli.fitting.solution import Solution, precision_failure
from fitcli.fitting.spec import Method

if TYPE_CHECKING:
    from fitcli.core.solvers.objective import Objective


class LeastSquaresProblem(TermsProblem):
    needs_rows = False
    methods: ClassVar[tuple[str, ...]] = ("normal", "gd", "newton")
    stepping_methods: ClassVar[tuple[str, ...]] = ("gd",)

    def _smooth_objective(self) -> "Objective":
        from fitcli.core.solvers.objective import Quadratic

        return Quadratic(self.gram, self.basis, self.strengths.ridge, self.least_squares)

    @property
    def is_free_to_evaluate(self) -> bool:
        return True

    def unpenalised_cost(self, point: DoubleDouble, loss: Loss) -> float:
        return float(self.gram.squares(point).hi) / (2 * self.weight)

    @cached_property
    def minimum(self) -> Solution:
        least = self.least_squares
        cost = float(least.squares.hi) / (2 * self.weight)
        solution = Solution("normal", "converged", least.point, least.theta, cost, cov_factor=self.term_factor)
        is_trusted = least.digits >= TRUSTED_DIGITS
        return solution if is_trusted else solution.as_imprecise(precision_failure(float(least.digits)))

    def solve(self, method: Method, trace: Trace | None = None) -> Solution:
        """One Newton step is the normal equation."""
        return self.minimum._replace(method="newton", iterations=1) if method.name == "newton" else self.minimum

    def minimum_along(self, base: DoubleDouble, directions: Array) -> Array | None:
        from fitcli.core.solvers.objective import inverse_factor_along

        inverse = inverse_factor_along(self.objective.hessian(base.hi), directions)
        step = inverse @ (inverse.T @ (directions @ self.objective.gradient(base)))
        return self.basis.to_raw.exactly(base).hi - self.basis.to_raw(step @ directions)

    def rank(self, solution: Solution) -> float:
        """The trace of the hat matrix."""
        count, ridge = float(np.count_nonzero(~self.dropped)), self.strengths.ridge
        return count if ridge is None else count - float(ridge @ self.least_squares.unit_errors**2)

    def as_minimum(self, solution: Solution) -> Minimum:
        least = self.least_squares
        return super().as_minimum(solution)._replace(total_cost=least.squares.hi / 2, unit_errors=least.unit_errors)

    def residual_squares(self, point: DoubleDouble) -> DoubleDouble:
        is_minimum = point is self.least_squares.point
        return self.least_squares.residual_squares if is_minimum else self.gram.squares(point)

    def measures(self, point: DoubleDouble, rank: float | None, has_known_errors: bool = False) -> Measures:
        measures = least_squares_measures(
            squares=self.residual_squares(point),
            null_squares=self.gram.null_squares(self.parameters.has_intercept),
            counts=self.counts,
            rank=None if rank is None else np.array(rank),
            has_intercept=self.parameters.has_intercept,
            has_known_errors=has_known_errors,
        )
        return {name: float(value) for name, value in measures.items()}
