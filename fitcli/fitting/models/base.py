"""What every model provides: its J, the minimum of J, and the scale of its parameters."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from copy import copy
from functools import cached_property
from typing import ClassVar, Self

import numpy as np

from fitcli.arrays import Array
from fitcli.core.families.family import Fitted, Loss, Measures
from fitcli.core.inference.measures import Counts
from fitcli.core.numerics.basis import Basis
from fitcli.core.numerics.double_double import DoubleDouble
from fitcli.core.numerics.matrix import Batch, Rows
from fitcli.core.penalty import Strengths
from fitcli.core.predictors import Predictor
from fitcli.core.solvers.coordinates import Coordinates
from fitcli.core.solvers.driver import Trace
from fitcli.core.solvers.objective import Objective, RowObjective, WithLasso
from fitcli.dataset.design import Design
from fitcli.fitting.parameters import Effects, Parameters
from fitcli.fitting.solution import Failure, Solution
from fitcli.options.spec import Method, Spec
from fitcli.progress import Progress, unwatched

SAME_MINIMUM = 1e-4  # the share by which two costs must differ to be those of different minima
_SAME_UNDER_HOLDS = ("objective", "least_squares", "moments", "strengths", "term_strengths")  # stay cached


class Model(ABC):
    """A spec on some rows. Descent, sweeps, tests and advice are its clients.

    θ is in the data's own units. A point is the same parameters in the working coordinates of `basis`.
    """

    needs_gram: ClassVar[bool] = True
    needs_rows: ClassVar[bool] = True  # without them, J costs the same however many rows there were
    methods: ClassVar[tuple[str, ...]]  # the direct one first
    stepping_methods: ClassVar[tuple[str, ...]] = ()  # those that take --iters, --init and --trace
    has_direct_method: ClassVar[bool] = True  # without one there is no `minimum`, `frame` or standard error
    absorbs_effects: ClassVar[bool] = False
    description: ClassVar[str] = "a {family} model with {loss}"  # as in "--method normal can't apply to ..."

    parameters: Parameters
    basis: Basis
    predictor: Predictor

    def __init__(self, spec: Spec, design: Design, near: Array | None = None) -> None:
        self.spec, self.design, self.near = spec, design, near
        self.family, self.penalty, self.counts = spec.family, spec.penalty, design.counts
        self.weight = float(design.counts.weight)  # m, the sum of the rows' weights
        self.progress: Progress = unwatched  # of the direct method
        self.curve = design.formula.curve
        self.notices = design.dataset.notices  # about the rows and the formula, whatever the fit

    @classmethod
    def described(cls, spec: Spec) -> str:
        """The model in a few words, for an error message."""
        return cls.description.format(family=spec.family.name, loss=spec.loss.label)

    @property
    def names(self) -> list[str]:
        return self.parameters.names

    @property
    def rows(self) -> Rows:
        assert self.design.rows is not None
        return self.design.rows

    def working(self, theta: Array) -> DoubleDouble:
        """The working point of θ."""
        return self.basis.to_working.exactly(DoubleDouble(theta))

    def as_fitted(self, batch: Batch) -> Batch:
        """Other rows of the dataset, such as its sample, in the form that `rows` have."""
        return batch

    # J

    @cached_property
    def loss(self) -> Loss:
        """The spec's loss, with any scale that it takes from the fit, such as Huber's δ."""
        return self.spec.loss

    @cached_property
    def strengths(self) -> Strengths:
        """The strength of the ridge and of the lasso on each θ."""
        return Strengths()

    @property
    def is_convex(self) -> bool:
        return self.spec.loss.is_convex and self.curve is None

    @cached_property
    def objective(self) -> Objective:
        """J, its gradient and its Hessian, by the cheapest route."""
        smooth, lasso = self._smooth_objective(), self.strengths.lasso
        return smooth if lasso is None else WithLasso(smooth, self.basis, lasso / self.weight)

    def _smooth_objective(self) -> Objective:
        return self.on_rows()

    def on_rows(self, loss: Loss | None = None) -> RowObjective:
        """J without any lasso term, as an objective that is evaluated by a pass over the rows."""
        return RowObjective(
            rows=self.rows,
            weight=self.weight,
            family=self.family,
            loss=loss or self.loss,
            predictor=self.predictor,
            basis=self.basis,
            ridge=self.strengths.ridge,
        )

    def unpenalised_cost(self, point: DoubleDouble, loss: Loss) -> float:
        return self.on_rows(loss)._replace(ridge=None).cost(point)

    def mean_squared_error(self, point: DoubleDouble) -> float:
        def squares(batch: Batch) -> tuple[Array]:
            return (batch.total(self.family.residuals(self.predictor.evaluate(batch.x, point.hi), batch.y) ** 2),)

        return float(self.rows.sums(squares)[0]) / self.weight

    # The minimum

    @cached_property
    @abstractmethod
    def minimum(self) -> Solution | None:
        """The solution by the direct method, or None if there is no such method.

        If J has several minima, it is the lowest one found.
        """

    @property
    def true_minimum(self) -> Solution | None:
        """`minimum`, where there is one and the search reached it."""
        return self.minimum if self.minimum and self.minimum.status == "converged" else None

    @property
    def missing_minimum(self) -> Failure | None:
        """Why J is known to have no minimum, if it is."""
        return None

    def solve(self, method: Method, trace: Trace | None = None) -> Solution:
        """The solution by any of `methods` but gd, which is in gradient_descent.py."""
        assert self.minimum is not None
        return self.minimum

    def judged(self, solution: Solution) -> Solution:
        """A solution from gradient descent, with any notice or failure that this kind of model adds to it."""
        return solution

    def holding(self, values: Mapping[int, float]) -> Self:
        """A copy of this model with more of the parameters held at `values`, which are given by position."""
        other = copy(self)
        for name in vars(self):
            if name not in _SAME_UNDER_HOLDS and isinstance(getattr(type(self), name, None), cached_property):
                del vars(other)[name]
        other.spec, other.near = self.spec.with_loss(self.loss), None
        other.parameters = self.parameters._replace(held={**self.parameters.held, **values})
        return other

    def digits(self, *, of_errors: bool = True) -> float:
        """How many digits are right in predictions computed in doubles and, with `of_errors`, in the covariance."""
        return np.inf

    # What the errors and measures need

    @property
    def dropped(self) -> Array:
        """Marks the parameters that repeat others."""
        return np.zeros(len(self.names), bool)

    def effects(self, point: Array) -> dict[str, Effects]:
        """The effects of each absorbed factor, at a point."""
        return {}

    def rank(self, solution: Solution) -> float:
        """How many parameters were estimated. Under a penalty each counts for less than one."""
        return float(np.count_nonzero(~self.dropped) if solution.cov_factor is None else solution.cov_factor.shape[1])

    @cached_property
    def _counts_with_repeats(self) -> Counts:
        """The counts of rows, where weights that are repeats add to them as --frequency does. Trials don't."""
        if self.spec.weights_kind != "repeats":
            return self.counts
        (rows,) = self.rows.sums(lambda batch: (batch.total(1 / batch.roles.get("trials", np.ones(len(batch.y)))),))
        return self.counts._replace(rows=np.round(rows))

    def fitted(self, point: DoubleDouble, rank: float = np.nan) -> Fitted:
        """What a family needs to compute its measures at a point."""
        return Fitted(
            point=point.hi,
            loss=self.loss,
            predictor=self.predictor,
            counts=self._counts_with_repeats,
            kept_rows=self.design.rows,
            rank=np.array(rank),
            has_intercept=self.parameters.has_intercept,
            has_known_errors="sigma" in self.spec.roles,
            basis=self.basis,
            cluster_levels=tuple(len(each.names) for each in self.design.dataset.role_levels.get("cluster", ())),
        )

    def at_minimum(self, solution: Solution) -> Fitted:
        """`fitted` at a solution, with the covariance factor and total cost that a `Covariance` starts from."""
        assert solution.cov_factor is not None
        fitted = self.fitted(solution.point, self.rank(solution))
        return fitted._replace(cov_factor=solution.cov_factor, total_cost=np.array(solution.cost * self.weight))

    def measures(self, point: DoubleDouble, rank: float = np.nan) -> Measures:
        """R², AIC and the like. Those that need the rank are NaN without it."""
        measures = self.family_measures(point, rank)
        if self.parameters.held and "f_statistic" in measures:
            # The mean of y need not be among the fits that the holds allow, so nothing is tested against it.
            measures |= {"r_squared": self.family_measures(point, np.nan)["r_squared"]}
            del measures["f_statistic"], measures["f_p_value"]
        return measures

    def family_measures(self, point: DoubleDouble, rank: float = np.nan) -> Measures:
        return self.family.measures(self.fitted(point, rank))

    # The scale of the parameters, for descent and for pictures of J

    @property
    @abstractmethod
    def predictor_scale(self) -> float:
        """A change of the linear predictor that matters: the spread of y, or 1 on a log scale. Never zero."""

    @property
    @abstractmethod
    def sizes(self) -> Array:
        """How large each θ would be if it moved the linear predictor by `predictor_scale`."""

    @abstractmethod
    def coordinates(self, method: Method) -> Coordinates:
        """The coordinates in which gradient descent takes its steps."""

    @property
    def frame(self) -> Array | None:
        """Directions that span what can be estimated, each of which moves the linear predictor by an RMS of 1."""
        return None

    def start(self, init: str | None) -> Array:
        """The θ from which descent starts."""
        theta = np.zeros(len(self.names)) if init is None else self.parameters.theta(init, "--init")
        return self.parameters.with_held(theta)

    def broad_hessian(self, point: Array) -> Array:
        """A Hessian by which to judge how far J must be followed to see it rise."""
        return self.objective.hessian(point)
