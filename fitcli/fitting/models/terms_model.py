"""Models whose linear predictor is a sum of terms, and the simplest of them: least squares."""

from functools import cached_property
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from fitcli import limits
from fitcli.arrays import Array
from fitcli.core.families.family import Fitted, Loss, Measures
from fitcli.core.inference.measures import least_squares_measures
from fitcli.core.numerics import least_squares
from fitcli.core.numerics.basis import block_diagonal
from fitcli.core.numerics.double_double import DoubleDouble
from fitcli.core.numerics.gram import Gram
from fitcli.core.numerics.least_squares_fit import LeastSquares
from fitcli.core.numerics.matrix import Batch, Matrix, Rows
from fitcli.core.penalty import Strengths
from fitcli.core.solvers.constraints import Constrained, constrain
from fitcli.core.solvers.coordinates import Coordinates, Moments
from fitcli.core.solvers.driver import History, Trace
from fitcli.core.solvers.objective import Objective, Quadratic
from fitcli.dataset.design import Design
from fitcli.errors import DataError, UsageError
from fitcli.fitting.models.base import Model
from fitcli.fitting.parameters import Parameters
from fitcli.fitting.solution import Solution, precision_failure
from fitcli.options.spec import Method, Spec

if TYPE_CHECKING:
    from fitcli.core.solvers.quantile import QuantileFit

_LIGHTEST_RIDGE = 1e-4  # the ends of a ridge path, as multiples of the least and the greatest curvature
_HEAVIEST_RIDGE = 100
_ROUNDING = 1e-7  # a parameter that moves by less than this share of the largest move does not move


class TermsModel(Model):
    """A model whose linear predictor is Xθ.

    Whatever the loss, the cross-products say which terms are redundant and give a well-conditioned `frame`. With
    several classes, θ has one block of the terms for each class but the baseline, and `predictor_count` counts them.
    """

    solves_least_squares: ClassVar[bool] = True  # without that fit, no term is dropped and no digits are counted

    def __init__(self, spec: Spec, design: Design, near: Array | None = None) -> None:
        super().__init__(spec, design, near)
        self.predictor_count = self.family.predictor_count(design.classes)
        names = design.encoding.names
        if self.predictor_count > 1 and (count := self.predictor_count * len(names)) > limits.CLASS_PARAMETERS:
            raise DataError(
                f"the classes and terms make {count:,} parameters; the limit is {limits.CLASS_PARAMETERS:,}",
                "use fewer terms, or fit one class against the rest with --family logistic --positive",
            )
        self.parameters = Parameters(self.family.parameter_names(names, design.classes), design.basis.has_intercept)
        self.parameters = self.parameters.constrained(spec)
        self.basis = design.basis.for_classes(self.predictor_count)
        self.predictor = self.family.predictor(design.classes)

    @property
    def gram(self) -> Gram:
        assert self.design.gram is not None
        return self.design.gram

    @cached_property
    def term_strengths(self) -> Strengths:
        """The strength of the penalty on each term, which is the same for every class."""
        return self.penalty.on_gram(self.gram, self.design.basis)

    @cached_property
    def strengths(self) -> Strengths:
        return Strengths(
            *(None if part is None else np.tile(part, self.predictor_count) for part in self.term_strengths)
        )

    @cached_property
    def least_squares(self) -> LeastSquares:
        """The least-squares fit of y on the terms, with any ridge."""
        if self.design.least_squares:
            return self.design.least_squares
        return least_squares.solve(self.gram.stacked(), self.design.basis, self.term_strengths.ridge).of_group(0)

    def digits(self, *, of_errors: bool = True) -> float:
        if not self.solves_least_squares:
            return np.inf
        least = self.least_squares
        return float(min(least.digits, least.double_digits if of_errors else least.prediction_digits))

    @cached_property
    def y_origin(self) -> float:
        """A value that is taken from both y and the intercept, so that residuals keep their digits."""
        is_centred = self.family.is_in_units_of_y and self.needs_gram and self.needs_rows
        return float(self.gram.y_origin) if is_centred else 0.0

    @cached_property
    def _intercept_shift(self) -> Array:
        return np.pad([self.y_origin], (0, len(self.names) - 1))

    def centred_rows(self, rows: Rows) -> Rows:
        """The rows with `y_origin` subtracted from y."""
        if not (origin := self.y_origin):
            return rows
        return rows.mapped(lambda batch: batch._replace(y=batch.y - origin))

    def centred(self, point: DoubleDouble) -> DoubleDouble:
        """The point with `y_origin` subtracted from its intercept, to suit `centred_rows`."""
        return point - self._intercept_shift

    def uncentred(self, point: Array) -> DoubleDouble:
        """The inverse of `centred`."""
        return DoubleDouble(point) + self._intercept_shift

    def fitted(self, point: DoubleDouble, rank: float = np.nan) -> Fitted:
        rows = self.design.rows and self.centred_rows(self.design.rows)
        return super().fitted(self.centred(point), rank)._replace(kept_rows=rows)

    def unpenalised_cost(self, point: DoubleDouble, loss: Loss) -> float:
        return self.on_rows(loss)._replace(rows=self.centred_rows(self.rows), ridge=None).cost(self.centred(point))

    @cached_property
    def dropped(self) -> Array:
        """Marks the redundant terms, except those that are held or that must make up for one that is."""
        if not self.solves_least_squares:
            return super().dropped
        dropped = np.tile(self.least_squares.dropped, self.predictor_count)
        if self.parameters.held and dropped.any():
            moves = np.abs(self.basis.to_raw.of_columns(self._held_space.correction)) / self.sizes[:, None]
            dropped &= (moves < _ROUNDING * moves.max(axis=0)).all(axis=1)
        return dropped

    @cached_property
    def term_factor(self) -> Array:
        """F such that F Fᵀ is the inverse of XᵀWX + λ, along the directions in which θ can be estimated."""
        return self._held_space.frame if self.parameters.held else self._unheld_factor

    @property
    def _unheld_factor(self) -> Array:
        least = self.least_squares
        return block_diagonal(least.cov_factor[:, ~least.dropped], self.predictor_count)

    @property
    def frame(self) -> Array:
        return np.asarray(self.term_factor * np.sqrt(self.weight))

    @cached_property
    def _held_space(self) -> Constrained:
        """The directions that leave the held parameters unchanged, and the moves that set them to their values."""
        least, free_directions = self.least_squares, None
        if least.repeats is not None:
            sizes = self.sizes[: len(least.dropped), None]
            repeats = (
                least.repeats[:, least.dropped] * sizes[least.dropped].T / (self.predictor_scale * self.weight**0.5)
            )
            free_directions = self.basis.to_working.of_columns(block_diagonal(repeats, self.predictor_count))
        rows_of_held = self.basis.to_raw.transposed(np.eye(len(self.names))[list(self.parameters.held)])
        return constrain(self._unheld_factor, rows_of_held, free_directions)

    def with_holds(self, point: DoubleDouble) -> DoubleDouble:
        """The point with the nearest predictions at which the held parameters have their values."""
        held = self.parameters.held
        for _ in range(2 if held else 0):  # the second move makes up for the rounding of the first
            misses = DoubleDouble(list(held.values())) - self.basis.to_raw.exactly(point)[list(held)]
            point = point + self._held_space.correction @ misses.hi
        return point

    def theta_at(self, point: DoubleDouble) -> Array:
        return self.parameters.with_held(self.basis.to_raw.exactly(point).hi)

    @cached_property
    def moments(self) -> Moments:
        return Moments.of_gram(self.gram, self.design.basis)

    @property
    def term_spreads(self) -> Array:
        """The spread of each penalised term's column, and 0 for the others."""
        return np.asarray(self.moments.spreads * self.design.basis.penalised)

    def path_range(self, penalty: str) -> tuple[float, float]:
        """The least and the greatest λ of a path for "l1" or "l2": from hardly any effect to all of it.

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

    def standardised(self, ridge: Array | None = None) -> Coordinates:
        added = 0.0 if ridge is None else ridge / self.weight
        return Coordinates.standardised(self.design.basis, self.moments, added).repeated(self.predictor_count)

    @cached_property
    def sizes(self) -> Array:
        return self.standardised(self.term_strengths.ridge).sizes(self.predictor_scale)

    def coordinates(self, method: Method) -> Coordinates:
        """Standardised columns, unless the method wants them as they are."""
        if not method.standardises:
            return Coordinates.scaled(self.basis, np.ones(len(self.names)))
        if self.parameters.has_intercept and any(
            index % len(self.design.encoding.names) == 0 for index in self.parameters.held
        ):
            # Only a free intercept can make up for centring the columns.
            means = self.design.basis.to_working.transposed(self.moments.working_means)
            scale = np.sqrt(self.term_spreads**2 + means**2)
            return Coordinates.scaled(self.basis, np.tile(np.where(scale > 0, scale, 1), self.predictor_count))
        return self.standardised(self.term_strengths.ridge)

    def hat_trace(self, cov_factor: Array | None) -> float:
        """The trace of the hat matrix, p - Σ λⱼ (F Fᵀ)ⱼⱼ, where F is the covariance factor under the ridge λ."""
        count, ridge = float(self.term_factor.shape[1]), self.strengths.ridge
        if ridge is None or cov_factor is None:
            return count
        return count - float((self.basis.to_raw(cov_factor.T) ** 2 @ ridge).sum())

    def gram_times(self, points: Array) -> Array:
        """XᵀWX times each class's block of the parameters."""
        return np.asarray(points.reshape(self.predictor_count, -1) @ self.gram.xx.hi).ravel()

    def broad_hessian(self, point: Array) -> Array:
        """The Hessian of least squares in place of a robust loss's, which flattens out or has corners."""
        if self.family.is_in_units_of_y and self.needs_rows:
            return self.gram.xx.hi / self.weight
        return super().broad_hessian(point)

    def simplex(self, rows: Rows, quantile: float, start: Array) -> "QuantileFit":
        """The exact minimum for a quantile, from a working point near it."""
        from fitcli.core.solvers.quantile import solve_quantile

        if not self.parameters.held:
            return solve_quantile(rows, quantile, self.frame, start, progress=self.progress)
        base, frame = self.with_holds(DoubleDouble(start)), self.frame

        def along_frame(batch: Batch) -> Batch:
            residuals = batch.y - self.predictor.evaluate(batch.x, base.hi)
            return batch._replace(x=Matrix.of_dense(batch.x.times(frame.T)), y=residuals)

        free = frame.shape[1]
        found = solve_quantile(rows.mapped(along_frame), quantile, np.eye(free), np.zeros(free), progress=self.progress)
        return found._replace(point=base + frame @ found.point.hi)


class LeastSquaresModel(TermsModel):
    """Squared error, which needs only the cross-products."""

    needs_rows = False
    methods: ClassVar[tuple[str, ...]] = ("normal", "gd", "newton")
    stepping_methods: ClassVar[tuple[str, ...]] = ("gd",)

    def _smooth_objective(self) -> Objective:
        return Quadratic(self.gram, self.basis, self.strengths.ridge, self.least_squares)

    def unpenalised_cost(self, point: DoubleDouble, loss: Loss) -> float:
        return float(self.gram.squares(point).hi) / (2 * self.weight)

    def mean_squared_error(self, point: DoubleDouble) -> float:
        return 2 * (self.unpenalised_cost(point, self.loss) if self.penalty else self.objective.cost(point))

    @cached_property
    def minimum(self) -> Solution:
        least = self.least_squares
        cost = float(least.squares.hi) / (2 * self.weight)
        solution = Solution("normal", "converged", least.point, least.theta.hi, cost, cov_factor=self.term_factor)
        failure = precision_failure(float(least.digits), "this fit")
        if self.parameters.held:
            point = self.with_holds(least.point)
            # A Newton step on the exact gradient makes up for the rounding of that move.
            point = self.with_holds(point - self.frame @ (self.objective.gradient(point) @ self.frame))
            solution = solution._replace(point=point, theta=self.theta_at(point), cost=self.objective.cost(point))
            failure = failure or precision_failure(self.digits())
        return solution.as_imprecise(failure) if failure else solution

    def solve(self, method: Method, trace: Trace | None = None) -> Solution:
        """The solution of the normal equation, which is also where one Newton step lands from any start."""
        if method.name != "newton":
            return self.minimum
        solution = self.minimum._replace(method="newton", iterations=1)
        if not method.is_watched:
            return solution
        start = self.start(method.init)
        costs = np.array([self.objective.cost(self.working(start)), solution.cost])
        return solution._replace(history=History(np.arange(2), costs, np.array([start, solution.theta])))

    def rank(self, solution: Solution) -> float:
        return self.hat_trace(self.term_factor)

    def at_minimum(self, solution: Solution) -> Fitted:
        least, fitted = self.least_squares, super().at_minimum(solution)
        if self.parameters.held:
            return fitted._replace(total_cost=np.array(self.minimum.cost * self.weight))
        return fitted._replace(total_cost=least.squares.hi / 2, unit_errors=least.unit_errors)

    def residual_squares(self, point: DoubleDouble) -> DoubleDouble:
        is_minimum = self.solves_least_squares and point is self.least_squares.point
        return self.least_squares.residual_squares if is_minimum else self.gram.squares(point)

    def family_measures(self, point: DoubleDouble, rank: float = np.nan) -> Measures:
        measures = least_squares_measures(
            squares=self.residual_squares(point),
            null_squares=self.gram.null_squares(self.parameters.has_intercept),
            counts=self.counts,
            rank=np.array(rank),
            has_intercept=self.parameters.has_intercept,
            has_known_errors="sigma" in self.spec.roles,
        )
        return {name: float(value) for name, value in measures.items()}
