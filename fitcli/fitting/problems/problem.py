"""One model on one set of rows: its objective, and its minimum by the direct method."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from fitcli.arrays import Array
from fitcli.core.families.family import Fitted, Loss, Measures
from fitcli.core.inference.covariance import Minimum
from fitcli.core.numerics.basis import Basis
from fitcli.core.numerics.double_double import DoubleDouble
from fitcli.core.numerics.matrix import Rows
from fitcli.core.penalty import Strengths
from fitcli.core.predictors import Predictor
from fitcli.core.solvers.driver import Trace
from fitcli.errors import UsageError
from fitcli.fitting.parameters import Parameters
from fitcli.fitting.setup import Design, Setup
from fitcli.fitting.solution import Failure, Solution
from fitcli.fitting.spec import Method

if TYPE_CHECKING:
    from fitcli.core.solvers.coordinates import Coordinates
    from fitcli.core.solvers.objective import Objective, RowObjective
    from fitcli.formula.expression import Expression

MatrixTimes = Callable[[Array], Array]

SAME_MINIMUM = 1e-4  # the share by which two costs must differ to be those of different minima


class Problem(ABC):
    """A point is in the working coordinates of `basis`; θ is in the data's own units."""

    needs_gram: ClassVar[bool] = True
    needs_rows: ClassVar[bool] = True
    methods: ClassVar[tuple[str, ...]]  # the direct one first
    stepping_methods: ClassVar[tuple[str, ...]] = ()  # those that take --iters, --init and --trace
    has_direct_method: ClassVar[bool] = True  # without one there is no `minimum`, `frame` or standard error
    has_terms: ClassVar[bool] = True  # the score is a sum of terms, which can be tested as wholes

    parameters: Parameters
    basis: Basis
    predictor: Predictor

    def __init__(self, setup: Setup, design: Design, near: Array | None = None) -> None:
        self.setup, self.design, self.near = setup, design, near
        self.family, self.penalty, self.counts = setup.family, setup.penalty, design.counts
        self.weight = float(design.counts.weight)

    # What the plan asks before the data is read.

    @classmethod
    def default_method(cls, setup: Setup) -> str:
        return cls.methods[0]

    @classmethod
    def description(cls, setup: Setup) -> str:
        """As in "--method normal can't apply to ..."."""
        return f"a {setup.family.name} model with {setup.loss.label}"

    @classmethod
    def takes_batches(cls, setup: Setup) -> bool:
        return setup.family.has_one_predictor

    # J

    @property
    def names(self) -> list[str]:
        return self.parameters.names

    @property
    def rows(self) -> Rows:
        assert self.design.rows is not None
        return self.design.rows

    @property
    def y_origin(self) -> float:
        """A value that can be taken from both y and the intercept, so that residuals keep their digits."""
        return 0.0

    def centred_rows(self, rows: Rows) -> Rows:
        if not (origin := self.y_origin):
            return rows
        return rows.mapped(lambda batch: batch._replace(y=batch.y - origin))

    def centred(self, point: DoubleDouble, sign: int = -1) -> DoubleDouble:
        """The point that goes with `centred_rows`, or with a `sign` of +1 the way back."""
        moved = point.copy()
        moved[0] = point[0] + sign * self.y_origin
        return moved

    @cached_property
    def loss(self) -> Loss:
        """Complete, with any scale that it takes from the fit."""
        return self.setup.loss

    @cached_property
    def strengths(self) -> Strengths:
        return Strengths()

    @property
    def is_convex(self) -> bool:
        return self.setup.loss.is_convex

    def on_rows(self, loss: Loss | None = None) -> "RowObjective":
        """J, but for any lasso, by a pass over the rows."""
        from fitcli.core.solvers.objective import RowObjective

        return RowObjective(
            rows=self.rows,
            weight=self.weight,
            family=self.family,
            loss=loss or self.loss,
            predictor=self.predictor,
            basis=self.basis,
            ridge=self.strengths.ridge,
        )

    def _smooth_objective(self) -> "Objective":
        return self.on_rows()

    @cached_property
    def objective(self) -> "Objective":
        from fitcli.core.solvers.objective import WithLasso

        smooth, lasso = self._smooth_objective(), self.strengths.lasso
        return smooth if lasso is None else WithLasso(smooth, self.basis, lasso / self.weight)

    @property
    def is_free_to_evaluate(self) -> bool:
        """Whether J costs nothing in the number of rows."""
        return False

    def unpenalised_cost(self, point: DoubleDouble, loss: Loss) -> float:
        return self.on_rows(loss)._replace(rows=self.centred_rows(self.rows), ridge=None).cost(self.centred(point))

    def working(self, theta: Array) -> DoubleDouble:
        return self.basis.to_working.exactly(DoubleDouble(theta))

    # The minimum

    @cached_property
    @abstractmethod
    def minimum(self) -> Solution | None:
        """By the direct method; None where there is no such method. Of a bumpy J, the lowest one found."""

    @property
    def true_minimum(self) -> Solution | None:
        """`minimum`, where there is one and the search reached it."""
        return self.minimum if self.minimum and self.minimum.status == "converged" else None

    def solve(self, method: Method, trace: Trace | None = None) -> Solution:
        """By any of `methods` but gd."""
        assert self.minimum is not None
        return self.minimum

    @property
    def missing_minimum(self) -> Failure | None:
        """Why J is known to have no minimum, if it is."""
        return None

    def precision_failure(self, least_digits: float, *, of_errors: bool = True) -> Failure | None:
        """Whether plain doubles would lose too much in work with the minimum's point, and `of_errors` with its root."""
        return None

    def minimum_along(self, base: DoubleDouble, directions: Array) -> Array | None:
        """θ where J is least among base + v @ directions, if that can be found."""
        return None

    def cost_where_zero(self, conditions: Array) -> float:
        """The least J at which `conditions` @ φ = 0, for a likelihood-ratio test; NaN if it can't be found."""
        return np.nan

    # What a report needs

    @property
    def dropped(self) -> Array:
        """Marks the parameters that repeat others."""
        return np.zeros(len(self.names), bool)

    def redundancy_notices(self, *, are_left_out: bool) -> list[str]:
        return []

    def constraints(self, solution: Solution) -> dict[str, str]:
        """The parameters that were not free, each with why."""
        return {}

    def estimates(self, solution: Solution) -> Array:
        """θ, with NaN for a redundant term, unless a fixed number of textbook steps has moved that too."""
        theta = solution.theta.hi
        return np.where(self.dropped & ((theta == 0) | (solution.method != "gd")), np.nan, theta)

    def rank(self, solution: Solution) -> float:
        """How many parameters were estimated. Under a penalty each counts for less than one."""
        return float(np.count_nonzero(~self.dropped) if solution.cov_factor is None else solution.cov_factor.shape[1])

    def as_minimum(self, solution: Solution) -> Minimum:
        assert solution.cov_factor is not None
        return Minimum(
            point=self.centred(solution.point).hi,
            cov_factor=solution.cov_factor,
            row_count=self.counts.rows,
            rank=np.array(self.rank(solution)),
            total_cost=np.array(solution.cost * self.weight),
            loss=self.loss,
            predictor=self.predictor,
            kept_rows=self.design.rows and self.centred_rows(self.design.rows),
        )

    def fitted(self, point: DoubleDouble, rank: float | None, has_known_errors: bool = False) -> Fitted:
        return Fitted(
            rows=self.centred_rows(self.rows),
            counts=self.counts,
            loss=self.loss,
            predictor=self.predictor,
            point=self.centred(point).hi,
            rank=rank,
            has_intercept=self.parameters.has_intercept,
            has_known_errors=has_known_errors,
        )

    def measures(self, point: DoubleDouble, rank: float | None, has_known_errors: bool = False) -> Measures:
        return self.family.measures(self.fitted(point, rank, has_known_errors))

    def confusion(self, point: DoubleDouble) -> Array | None:
        return None if self.family.has_one_predictor else self.family.confusion(self.fitted(point, None))

    @property
    def expression(self) -> "Expression | None":
        """The curve as it was fitted, where the model is one."""
        return self.setup.curve.expression if self.setup.curve else None

    @property
    def term_spreads(self) -> Array:
        """The spread of each penalised term's column, and 0 for the others."""
        return np.zeros(0)

    def path_range(self, penalty: str) -> tuple[float, float]:
        """The λ of "l1" or "l2" at which a path starts, with hardly any effect, and ends, with all of it."""
        raise UsageError(f"--{penalty} path can't apply to {self.description(self.setup)}")

    # What descent and a sweep need

    @property
    @abstractmethod
    def predictor_scale(self) -> float:
        """A change of the score that matters: the spread of y, or 1 on a log scale. Never zero."""

    @property
    @abstractmethod
    def sizes(self) -> Array:
        """How large each θ would be if it moved the score by `score_spread`."""

    @abstractmethod
    def coordinates(self, method: Method) -> "Coordinates":
        """Those in which descent takes its steps."""

    @property
    def frame(self) -> Array | None:
        """Columns that span what can be estimated, along which the mean square of the score's change is about 1."""
        return None

    @property
    def fold(self) -> Array | None:
        """A matrix that moves the share of redundant terms to those that they repeat."""
        return None

    def start(self, init: str | None) -> Array:
        return np.zeros(len(self.names)) if init is None else self.parameters.theta(init, "--init")

    def curvature_bounds(self, start: Array) -> list[MatrixTimes]:
        """Hessians, of which the most curved is as curved as any that descent from a working point should meet."""
        points = [start, *([self.true_minimum.point.hi] if self.true_minimum else [])]
        return [self.objective.hessian(point).dot for point in points]

    def curvature(self, point: Array) -> Array:
        """A Hessian by which to judge how far J must be followed to see it rise."""
        return self.objective.hessian(point)

    @property
    def surer_way(self) -> str:
        """The option to suggest where descent is lost on a J that is not convex."""
        return f"--loss {self.family.losses[0].name}"

    def separated_below(self) -> float:
        """A J low enough to prove that there is no minimum, where `missing_minimum` can't tell."""
        return 0.0

    def after_descent(self, solution: Solution) -> Solution:
        """With what this problem knows of the place where descent ended."""
        return solution
