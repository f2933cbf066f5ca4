"""The lasso: on the cross-products for squared error, and by proximal Newton for any other smooth loss."""

from abc import abstractmethod
from functools import cached_property
from typing import ClassVar

import numpy as np

from fitcli.arrays import Array
from fitcli.core.families.family import Loss
from fitcli.core.numerics.double_double import DoubleDouble
from fitcli.core.solvers.coordinates import Coordinates
from fitcli.core.solvers.driver import Trace
from fitcli.core.solvers.lasso import LassoMinimum, lasso_of_gram
from fitcli.core.solvers.objective import Objective, Quadratic, WithLasso
from fitcli.core.solvers.proximal import SparseMinimum, proximal_newton
from fitcli.errors import UsageError
from fitcli.fitting.models.smooth_model import SmoothModel
from fitcli.fitting.models.terms_model import LeastSquaresModel, TermsModel
from fitcli.fitting.solution import Failure, Solution
from fitcli.options.spec import Method

_LIGHTEST_LASSO = 1e-3  # of the heaviest


class _SparseModel(TermsModel):
    """The penalty chooses among terms that repeat each other, so none is dropped."""

    methods: ClassVar[tuple[str, ...]] = ("cd",)
    stepping_methods: ClassVar[tuple[str, ...]] = ()
    description = "the lasso, whose J has corners"

    @cached_property
    def objective(self) -> Objective:
        assert self.strengths.lasso is not None
        return WithLasso(self._smooth_objective(), self.basis, self.strengths.lasso / self.weight)

    @property
    def dropped(self) -> Array:
        return np.zeros(len(self.names), bool)

    def digits(self, *, of_errors: bool = True) -> float:
        """The solver checks the conditions of the minimum itself."""
        return np.inf

    def solve(self, method: Method, trace: Trace | None = None) -> Solution:
        assert self.minimum is not None
        return self.minimum

    def minimum_along(self, base: DoubleDouble, directions: Array) -> None:
        return None

    def path_range(self, penalty: str) -> tuple[float, float]:
        """The lasso's path ends where it first sets every term to zero."""
        if penalty != "l1":
            return super().path_range(penalty)
        assert self.strengths.lasso is not None
        scales = self.strengths.lasso / self.penalty.l1
        pulls = np.abs(self._pulls_without_terms())[scales > 0] / scales[scales > 0]
        if not pulls.any():
            raise UsageError("--l1 path can't apply, as no term has any effect on the target")
        # Where the columns differ in scale, the penalty holds the small ones at zero for longer.
        spreads = (self.term_spreads / np.where(scales > 0, scales, 1))[self.term_spreads > 0]
        return _LIGHTEST_LASSO * float(pulls.max() * spreads.min() / spreads.max()), float(pulls.max())

    def _pulls_without_terms(self) -> Array:
        """The gradient of m J in raw θ, at the fit of the intercept alone."""
        point = np.zeros(len(self.names))
        if self.parameters.has_intercept:
            point[0] = self._lone_intercept()
        gradient = self._smooth_objective().gradient(DoubleDouble(point)) * self.basis.penalised
        return np.asarray(self.weight * self.basis.to_working.transposed(gradient))

    def _smooth_objective(self) -> Objective:
        return (
            self.on_rows()
            if self.needs_rows
            else Quadratic(self.gram, self.basis, self.strengths.ridge, self.least_squares)
        )

    @abstractmethod
    def _lone_intercept(self) -> float: ...

    def rank(self, solution: Solution) -> float:
        """The estimates that are not zero, which is unbiased for the lasso's degrees of freedom."""
        return float(np.count_nonzero(solution.theta))

    def _solution(self, found: LassoMinimum | SparseMinimum, point: DoubleDouble, theta: Array, loss: Loss) -> Solution:
        cost = self.unpenalised_cost(point, loss) + float(self.strengths.total(theta)) / self.weight
        solution = Solution("cd", "converged", point, theta, cost, found.iterations)
        if not found.is_converged:
            message = "precision ran out: the conditions for the lasso's minimum could not be met"
            hint = "add --standardize, raise --l1, or add a small --l2"
            return solution._replace(status="iteration_limit", failure=Failure(message, hint))
        if not found.is_unique:
            return solution.with_notice("the minimum is not unique, as some terms repeat others; --l2 would make it so")
        return solution


class LassoModel(_SparseModel, LeastSquaresModel):
    def _lone_intercept(self) -> float:
        return float(self.gram.y_origin + self.gram.xy.hi[0] / self.weight)

    def residual_squares(self, point: DoubleDouble) -> DoubleDouble:
        return self.gram.squares(point)

    @cached_property
    def minimum(self) -> Solution:
        lasso, ridge = self.strengths
        assert lasso is not None
        start = None if self.near is None else self.basis.to_raw(self.near)
        found = lasso_of_gram(self.gram, self.basis, lasso, np.zeros(len(lasso)) if ridge is None else ridge, start)
        return self._solution(found, found.point, found.theta, self.loss)


class ProximalModel(_SparseModel, SmoothModel):
    def _lone_intercept(self) -> float:
        start = np.zeros(len(self.names))
        start[0] = self._cold_start()[0]
        return float(self.newton(self.on_rows(), start, frame=np.eye(len(start), 1)).point.hi[0])

    @cached_property
    def missing_minimum(self) -> Failure | None:
        return self.flawed_target

    def _refit(self, loss: Loss, start: Array) -> Solution:
        # The columns stay at their working origins. A far row drags a mean away, and the others then look alike.
        uncentred = self.moments._replace(working_means=1 - self.basis.penalised)
        coordinates = Coordinates.standardised(self.basis, uncentred)
        lasso, objective = self.strengths.lasso, self.on_rows(loss)
        assert lasso is not None
        found = proximal_newton(
            objective,
            coordinates,
            lasso / self.weight,
            start=coordinates.from_theta(self.basis.to_raw(start)),
            dispersion=self.dispersion(objective, start),
        )
        point, theta = DoubleDouble(coordinates.to_working(found.point)), coordinates.to_theta(found.point)
        return self._solution(found, point, theta, loss)

    @cached_property
    def minimum(self) -> Solution:
        near = self._scale.point if self._scale else self.near
        return self._refit(self.loss, self._cold_start() if near is None else near)
