"""The lasso: on the cross-products for squared error, and on the rows for any other smooth loss."""

from abc import abstractmethod
from functools import cached_property
from typing import ClassVar

import numpy as np

from fitcli.arrays import Array
from fitcli.core.families.family import Loss
from fitcli.core.solvers.driver import Trace
from fitcli.core.solvers.lasso import GramLasso, LassoSolver, RowLasso
from fitcli.errors import UsageError
from fitcli.fitting.models.smooth_model import SmoothModel
from fitcli.fitting.models.terms_model import LeastSquaresModel, TermsModel
from fitcli.fitting.models.wide_model import WideModel
from fitcli.fitting.solution import Failure, Solution
from fitcli.options.spec import Method

_LIGHTEST_LASSO = 1e-3  # the least λ of a path, as a share of the greatest


class _SparseModel(TermsModel):
    """What the lasso models share. The penalty chooses among terms that repeat each other, so none is dropped."""

    methods: ClassVar[tuple[str, ...]] = ("cd",)
    stepping_methods: ClassVar[tuple[str, ...]] = ()
    description = "the lasso, whose J has corners"
    solves_least_squares = False  # the solver itself checks the conditions for the minimum

    @abstractmethod
    def _solver(self, loss: Loss, start: Array) -> LassoSolver: ...

    @property
    def _l1(self) -> Array:
        assert self.strengths.lasso is not None
        return self.strengths.lasso

    @property
    def _held(self) -> Array:
        """The value of each θ that is held, and NaN for the others."""
        held = np.full(len(self.names), np.nan)
        held[list(self.parameters.held)] = list(self.parameters.held.values())
        return held

    def _cold_start(self) -> Array:
        """A point with the intercept alone, since most terms stay at zero."""
        start = np.zeros(len(self.names))
        if self.parameters.has_intercept and self.needs_rows:
            start[0] = self.y_origin + self.family.starting_intercept(self.rows)
        return start

    def _refit(self, loss: Loss, start: Array) -> Solution:
        found = self._solver(loss, start).minimum(self._l1, self._held, start, self.progress)
        cost = self.unpenalised_cost(found.point, loss) + float(self.strengths.total(found.theta)) / self.weight
        solution = Solution("cd", "converged", found.point, found.theta, cost, found.iterations)
        if not found.is_converged:
            message = "precision ran out: the conditions for the lasso's minimum could not be met"
            hint = "add --standardize, raise --l1, or add a small --l2"
            return solution._replace(status="iteration_limit", failure=Failure(message, hint))
        if not found.is_unique:
            return solution.with_notice("the minimum is not unique, as some terms repeat others; --l2 would make it so")
        return solution

    def solve(self, method: Method, trace: Trace | None = None) -> Solution:
        """The minimum, in place of the Newton steps that a subclass would inherit from its other parent."""
        assert self.minimum is not None
        return self.minimum

    def path_range(self, penalty: str) -> tuple[float, float]:
        """The least and the greatest λ of a path.

        The lasso's ends at the λ that first sets every penalised term to zero.
        """
        if penalty != "l1":
            return super().path_range(penalty)
        is_penalised, start = np.isnan(self._held) & (self._l1 > 0), self._cold_start()
        held, scales = np.where(is_penalised, 0, self._held), self._l1[is_penalised] / self.penalty.l1
        solver = self._solver(self.loss, start)
        gradient, rounding = solver.raw_gradient(solver.minimum(self._l1, held, start).point, held)
        spreads = self.term_spreads[is_penalised] / scales
        if not (spreads.any() and (np.abs(gradient) > rounding)[is_penalised].any()):
            raise UsageError("--l1 path can't apply, as no term has any effect on the target")
        heaviest = float((np.abs(gradient[is_penalised]) / scales).max())
        # Where the columns differ in scale, the penalty holds the small ones at zero for longer.
        return _LIGHTEST_LASSO * heaviest * float(spreads[spreads > 0].min() / spreads.max()), heaviest

    def rank(self, solution: Solution) -> float:
        """The number of estimates that are not zero, which is unbiased for the lasso's degrees of freedom."""
        return float(np.count_nonzero(solution.theta[np.isnan(self._held)]))


class LassoModel(_SparseModel, LeastSquaresModel):
    """The lasso for squared error, by coordinate descent on the cross-products."""

    def _solver(self, loss: Loss, start: Array) -> LassoSolver:
        return GramLasso(self.gram, self.basis, self.strengths.ridge)

    @cached_property
    def minimum(self) -> Solution:
        return self._refit(self.loss, self._cold_start() if self.near is None else self.near)


class ProximalModel(_SparseModel, SmoothModel):
    """The lasso for any other smooth loss, by proximal Newton steps on the rows."""

    def _solver(self, loss: Loss, start: Array) -> LassoSolver:
        objective = self.on_rows(loss)
        return RowLasso(objective, self.term_spreads, self.dispersion(objective, start), self.progress)

    @property
    def _directions_to_folds(self) -> Array | None:
        """The axes of θ, since a fold's step is itself a lasso and must move along what is penalised.

        Those won't do if a term is redundant or held, or if any working coordinate but the intercept is not its θ.
        """
        has_plain_terms = (self.basis.to_working.rows < self.parameters.has_intercept).all()
        is_unique = not self.least_squares.dropped.any()
        return np.eye(len(self.names)) if has_plain_terms and is_unique and not self.parameters.held else None

    @cached_property
    def missing_minimum(self) -> Failure | None:
        return self.flawed_target

    @cached_property
    def minimum(self) -> Solution:
        near = self._scale.point if self._scale else self.near
        return self._refit(self.loss, self._cold_start() if near is None else near)


class WideLassoModel(ProximalModel, WideModel):  # type: ignore[misc]
    """With too many terms for cross-products, squared error is fitted on the rows like any other loss."""
