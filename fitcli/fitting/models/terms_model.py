"""Models whose linear predictor is a sum of terms, and the simplest of them: least squares."""

from functools import cached_property
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from fitcli import limits
from fitcli.arrays import Array
from fitcli.core.families.family import Fitted, Loss, Measures
from fitcli.core.inference.measures import least_squares_measures
from fitcli.core.numerics import least_squares
from fitcli.core.numerics.basis import block_diagonal, repeated_basis
from fitcli.core.numerics.double_double import DoubleDouble
from fitcli.core.numerics.gram import Gram
from fitcli.core.numerics.least_squares import LeastSquares
from fitcli.core.numerics.matrix import Rows
from fitcli.core.penalty import Strengths
from fitcli.core.solvers.driver import Trace
from fitcli.dataset.design import Design
from fitcli.errors import DataError, UsageError
from fitcli.fitting.models.base import Model
from fitcli.fitting.parameters import Parameters
from fitcli.fitting.solution import Solution, precision_failure
from fitcli.options.spec import Method, Spec

if TYPE_CHECKING:
    from fitcli.core.solvers.coordinates import Coordinates, Moments
    from fitcli.core.solvers.objective import Objective

_LIGHTEST_RIDGE = 1e-4  # as shares of the curvature
_HEAVIEST_RIDGE = 100


class TermsModel(Model):
    """The cross-products say which terms are redundant and give a well-conditioned frame, whatever the loss.

    With several classes the parameters are a run of the terms for each class but the baseline.
    """

    def __init__(self, spec: Spec, design: Design, near: Array | None = None) -> None:
        super().__init__(spec, design, near)
        self.runs = self.family.predictor_count(design.classes)
        names = design.encoding.names
        if self.runs > 1 and (count := self.runs * len(names)) > limits.CLASS_PARAMETERS:
            raise DataError(
                f"the classes and terms make {count:,} parameters; the limit is {limits.CLASS_PARAMETERS:,}",
                "use fewer terms, or fit one class against the rest with --family logistic --positive",
            )
        self.parameters = Parameters(self.family.parameter_names(names, design.classes), design.basis.has_intercept)
        self.parameters = self.parameters.constrained(spec)
        self.basis = repeated_basis(design.basis, self.runs)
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
        return Strengths(*(None if part is None else np.tile(part, self.runs) for part in self.term_strengths))

    @cached_property
    def least_squares(self) -> LeastSquares:
        """Of y on the terms, with any ridge."""
        if self.design.least_squares:
            return self.design.least_squares
        return least_squares.solve(self.gram.stacked(), self.design.basis, self.term_strengths.ridge).of_group(0)

    def digits(self, *, of_errors: bool = True) -> float:
        least = self.least_squares
        return float(min(least.digits, least.double_digits if of_errors else least.prediction_digits))

    @cached_property
    def y_origin(self) -> float:
        """A value that is taken from both y and the intercept, so that residuals keep their digits."""
        return (
            float(self.gram.y_origin) if self.family.is_in_units_of_y and self.needs_gram and self.needs_rows else 0.0
        )

    def centred_rows(self, rows: Rows) -> Rows:
        if not (origin := self.y_origin):
            return rows
        return rows.mapped(lambda batch: batch._replace(y=batch.y - origin))

    def centred(self, point: DoubleDouble, sign: int = -1) -> DoubleDouble:
        """The point that goes with `centred_rows`, or with a `sign` of +1 the way back."""
        moved = point.copy()
        moved[0] = point[0] + sign * self.y_origin
        return moved

    def fitted(self, point: DoubleDouble, rank: float = np.nan) -> Fitted:
        rows = self.design.rows and self.centred_rows(self.design.rows)
        return super().fitted(self.centred(point), rank)._replace(kept_rows=rows)

    @property
    def dropped(self) -> Array:
        return np.tile(self.least_squares.dropped, self.runs)

    @cached_property
    def term_factor(self) -> Array:
        """W with W Wᵀ the inverse of XᵀWX + λ, on the terms that can be estimated."""
        least = self.least_squares
        return least.cov_factor[:, ~least.dropped]

    @property
    def frame(self) -> Array:
        return block_diagonal(self.term_factor * np.sqrt(self.weight), self.runs)

    @cached_property
    def moments(self) -> "Moments":
        from fitcli.core.solvers.coordinates import Moments

        return Moments.of_gram(self.gram, self.design.basis)

    @property
    def term_spreads(self) -> Array:
        """The spread of each penalised term's column, and 0 for the others."""
        return np.asarray(self.moments.spreads * self.design.basis.penalised)

    def path_range(self, penalty: str) -> tuple[float, float]:
        """The λ of "l1" or "l2" at which a path starts, with hardly any effect, and ends, with all of it.

        A ridge halves an estimate when λ equals the curvature of m J along it.
        """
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
        return Coordinates.standardised(self.design.basis, self.moments, added).repeated(self.runs)

    @cached_property
    def sizes(self) -> Array:
        return self.standardised(self.term_strengths.ridge).sizes(self.predictor_scale)

    def coordinates(self, method: Method) -> "Coordinates":
        from fitcli.core.solvers.coordinates import Coordinates

        if method.standardises:
            return self.standardised(self.term_strengths.ridge)
        return Coordinates.scaled(self.basis, np.ones(len(self.names)))

    def gram_times(self, points: Array) -> Array:
        """XᵀWX times each run of the parameters."""
        return np.asarray(points.reshape(self.runs, -1) @ self.gram.xx.hi).ravel()

    def broad_hessian(self, point: Array) -> Array:
        """A robust loss flattens out or has corners, so the Hessian of least squares is the better guide."""
        if self.family.is_in_units_of_y and self.needs_rows:
            return self.gram.xx.hi / self.weight
        return super().broad_hessian(point)

    def frame_without(self, conditions: Array, point: Array) -> tuple[Array, Array]:
        """The part of the frame in which `conditions` @ φ stays as it is, and the nearest point at which that is 0."""
        framed = conditions @ self.frame
        sizes = np.linalg.norm(framed, axis=1)
        directions, triangle = np.linalg.qr((framed / sizes[:, None]).T, mode="complete")
        count = len(conditions)
        move = directions[:, :count] @ np.linalg.solve(triangle[:count].T, conditions @ point / sizes)
        return self.frame @ directions[:, count:], point - self.frame @ move


class LeastSquaresModel(TermsModel):
    """Squared error, which needs only the cross-products."""

    needs_rows = False
    methods: ClassVar[tuple[str, ...]] = ("normal", "gd", "newton")
    stepping_methods: ClassVar[tuple[str, ...]] = ("gd",)

    @cached_property
    def objective(self) -> "Objective":
        from fitcli.core.solvers.objective import Quadratic

        return Quadratic(self.gram, self.basis, self.strengths.ridge, self.least_squares)

    def unpenalised_cost(self, point: DoubleDouble, loss: Loss) -> float:
        return float(self.gram.squares(point).hi) / (2 * self.weight)

    @cached_property
    def minimum(self) -> Solution:
        least = self.least_squares
        cost = float(least.squares.hi) / (2 * self.weight)
        solution = Solution("normal", "converged", least.point, least.theta.hi, cost, cov_factor=self.term_factor)
        failure = precision_failure(float(least.digits), "this fit")
        return solution.as_imprecise(failure) if failure else solution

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

    def at_minimum(self, solution: Solution) -> Fitted:
        least = self.least_squares
        return super().at_minimum(solution)._replace(total_cost=least.squares.hi / 2, unit_errors=least.unit_errors)

    def residual_squares(self, point: DoubleDouble) -> DoubleDouble:
        is_minimum = point is self.least_squares.point
        return self.least_squares.residual_squares if is_minimum else self.gram.squares(point)

    def measures(self, point: DoubleDouble, rank: float = np.nan) -> Measures:
        measures = least_squares_measures(
            squares=self.residual_squares(point),
            null_squares=self.gram.null_squares(self.parameters.has_intercept),
            counts=self.counts,
            rank=np.array(rank),
            has_intercept=self.parameters.has_intercept,
            has_known_errors="sigma" in self.spec.roles,
        )
        return {name: float(value) for name, value in measures.items()}
