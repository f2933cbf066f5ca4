"""What the problems whose score is a sum of terms have in common."""

from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from fitcli import limits
from fitcli.arrays import Array
from fitcli.core.numerics import least_squares
from fitcli.core.numerics.basis import block_diagonal, repeated_basis
from fitcli.core.numerics.gram import Gram
from fitcli.core.numerics.least_squares import LeastSquares
from fitcli.core.penalty import Strengths
from fitcli.errors import DataError, UsageError
from fitcli.fitting.parameters import Parameters
from fitcli.fitting.problems.problem import MatrixTimes, Problem
from fitcli.fitting.redundancy import redundancy_notices
from fitcli.fitting.setup import Design, Setup
from fitcli.fitting.solution import Failure, precision_failure
from fitcli.fitting.spec import Method

if TYPE_CHECKING:
    from fitcli.core.solvers.coordinates import Coordinates, Moments

_LIGHTEST_RIDGE = 1e-4  # as shares of the curvature
_HEAVIEST_RIDGE = 100


class TermsProblem(Problem):
    """The cross-products say which terms are redundant and give a well-conditioned frame, whatever the loss.

    With several classes the parameters are a run of the terms for each score.
    """

    def __init__(self, setup: Setup, design: Design, near: Array | None = None) -> None:
        super().__init__(setup, design, near)
        self.scores = self.family.predictor_count(design.classes)
        names = design.encoding.names
        if self.scores > 1 and (count := self.scores * len(names)) > limits.DIRECT_TERMS:
            raise DataError(
                f"the classes and terms make {count:,} parameters; the limit is {limits.DIRECT_TERMS:,}",
                "use fewer terms, or fit one class against the rest with --family logistic --positive",
            )
        self.parameters = Parameters(self.family.parameter_names(names, design.classes), design.basis.has_intercept)
        self.basis = repeated_basis(design.basis, self.scores)
        self.predictor = self.family.predictor(design.classes)

    @property
    def gram(self) -> Gram:
        assert self.design.gram is not None
        return self.design.gram

    @cached_property
    def term_strengths(self) -> Strengths:
        """For one run of the terms."""
        return self.penalty.on_gram(self.gram, self.design.basis)

    @cached_property
    def strengths(self) -> Strengths:
        return Strengths(*(None if part is None else np.tile(part, self.scores) for part in self.term_strengths))

    @cached_property
    def least_squares(self) -> LeastSquares:
        if self.design.least_squares:
            return self.design.least_squares
        return least_squares.solve(self.gram.stacked(), self.design.basis, self.term_strengths.ridge).of_group(0)

    def precision_failure(self, least_digits: float, *, of_errors: bool = True) -> Failure | None:
        least = self.least_squares
        digits = float(min(least.digits, least.double_digits if of_errors else least.prediction_digits))
        return precision_failure(digits, "what is worked out from this fit") if digits < least_digits else None

    @property
    def dropped(self) -> Array:
        return np.tile(self.least_squares.dropped, self.scores)

    def redundancy_notices(self, *, are_left_out: bool) -> list[str]:
        if not self.dropped.any():
            return []
        design = self.design
        return redundancy_notices(
            design.encoding.names,
            self.least_squares,
            self.gram,
            has_intercept=design.basis.has_intercept,
            rows=int(self.counts.rows),
            are_left_out=are_left_out,
        )

    @cached_property
    def term_factor(self) -> Array:
        """W with W Wᵀ the inverse of XᵀWX + λ, on the terms that can be estimated."""
        least = self.least_squares
        return least.cov_factor[:, ~least.dropped]

    @property
    def frame(self) -> Array:
        return block_diagonal(self.term_factor * np.sqrt(self.weight), self.scores)

    @property
    def fold(self) -> Array | None:
        least = self.least_squares
        if least.repeats is None:
            return None
        return block_diagonal(np.linalg.inv(least.repeats) * ~least.dropped[:, None], self.scores)

    @cached_property
    def moments(self) -> "Moments":
        from fitcli.core.solvers.coordinates import Moments

        return Moments.of_gram(self.gram, self.design.basis)

    @property
    def term_spreads(self) -> Array:
        return np.asarray(self.moments.spreads * self.design.basis.penalised)

    def path_range(self, penalty: str) -> tuple[float, float]:
        """A ridge halves an estimate when λ equals the curvature of m J along it."""
        scales = self.penalty.scales(self.design.basis, self.term_spreads)
        is_penalised = self.term_spreads > 0
        curvatures = self.weight * (self.term_spreads[is_penalised] / scales[is_penalised]) ** 2
        if not len(curvatures):
            raise UsageError(f"--{penalty} path can't apply, as no term varies")
        return _LIGHTEST_RIDGE * float(curvatures.min()), _HEAVIEST_RIDGE * float(curvatures.max())

    @cached_property
    def predictor_scale(self) -> float:
        if not self.family.is_in_units_of_y:
            return 1.0
        variance = self.gram.null_squares(self.parameters.has_intercept).hi / self.weight
        return float(np.sqrt(variance)) or abs(float(self.gram.y_origin)) or 1.0

    def standardised(self, ridge: Array | None = None) -> "Coordinates":
        from fitcli.core.solvers.coordinates import Coordinates

        added = 0.0 if ridge is None else ridge / self.weight
        return Coordinates.standardised(self.design.basis, self.moments, added).repeated(self.scores)

    @cached_property
    def sizes(self) -> Array:
        return self.standardised(self.term_strengths.ridge).sizes(self.predictor_scale)

    def coordinates(self, method: Method) -> "Coordinates":
        from fitcli.core.solvers.coordinates import Coordinates

        if method.standardises:
            return self.standardised(self.term_strengths.ridge)
        return Coordinates.scaled(self.basis, np.ones(len(self.names)))

    def _products_times(self, points: Array) -> Array:
        """XᵀWX times each run of the parameters."""
        return np.asarray(points.reshape(self.scores, -1) @ self.gram.xx.hi).ravel()

    def curvature_bounds(self, start: Array) -> list[MatrixTimes]:
        greatest, ridge = self.loss.greatest_curvature, self.strengths.ridge
        if greatest is None:
            return super().curvature_bounds(start)

        def bound(point: Array) -> Array:
            product = greatest * self._products_times(point)
            if ridge is not None:
                product = product + self.basis.to_raw.transposed(ridge * self.basis.to_raw(point))
            return np.asarray(product / self.weight)

        return [bound]

    def frame_without(self, conditions: Array, point: Array) -> tuple[Array, Array]:
        """The part of the frame in which `conditions` @ φ stays as it is, and the nearest point at which that is 0."""
        framed = conditions @ self.frame
        sizes = np.linalg.norm(framed, axis=1)
        directions, triangle = np.linalg.qr((framed / sizes[:, None]).T, mode="complete")
        count = len(conditions)
        move = directions[:, :count] @ np.linalg.solve(triangle[:count].T, conditions @ point / sizes)
        return self.frame @ directions[:, count:], point - self.frame @ move
