"""One model on one set of rows: its objective, and its minimum by the direct method."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from fitcli.arrays import Array
from fitcli.core.families.losses import LOG_LOSS, LOSSES, Loss
from fitcli.core.inference.coefficients import Counts
from fitcli.core.numerics.basis import Basis
from fitcli.core.numerics.double_double import DoubleDouble
from fitcli.core.numerics.gram import Gram
from fitcli.core.numerics.least_squares import LeastSquares, solve
from fitcli.core.numerics.matrix import Rows
from fitcli.core.solvers.coordinates import Moments
from fitcli.core.solvers.driver import History, Status, Trace, drive
from fitcli.core.solvers.newton import MOST_STEPS, NewtonRule, newton_steps
from fitcli.core.solvers.objective import Objective, Quadratic, RowObjective
from fitcli.dataset.read import Dataset
from fitcli.formula.encoding import Encoding

_WARM_START_BATCHES = 16  # Newton starts on one batch in so many


class Failure(NamedTuple):
    """Why there is no answer to trust."""

    message: str
    hint: str


class Solution(NamedTuple):
    method: str
    status: Status
    point: DoubleDouble  # in working coordinates
    theta: DoubleDouble
    cost: float
    iterations: int = 0
    root: Array | None = None  # of the inverse of Σ w x xᵀ loss'', where the point is a minimum
    history: History | None = None
    alpha: float | None = None
    notices: tuple[str, ...] = ()
    failure: Failure | None = None
    escape: Array | None = None  # under partial separation, a working direction along which J falls for ever

    @property
    def has_estimates(self) -> bool:
        return self.status not in ("diverged", "separated")


class Problem:
    def __init__(
        self,
        names: list[str],
        basis: Basis,
        summary: Gram | None,
        rows: Rows | None,
        counts: Counts,
        family: str,
        loss: str,
        l2: float,
    ) -> None:
        self.names, self.basis, self.summary, self.rows, self.counts = names, basis, summary, rows, counts
        self.family, self.loss, self.l2 = family, LOSSES[family, loss], l2
        self.is_linear = family == "linear"
        self.weight = float(counts.weight)
        self.hint: Array | None = None  # a point near the minimum, where one is known

    @classmethod
    def of(cls, dataset: Dataset, encoding: Encoding, family: str, loss: str, l2: float) -> "Problem":
        """On all the rows of a dataset that has no groups."""
        summary = dataset.summary(encoding)
        if summary is not None:
            summary = Gram(summary.products.sum(0), summary.y_origin[0])
        counts = Counts(*(np.asarray(field.sum()) for field in dataset.counts))
        basis = encoding.basis(dataset.origins).of_groups(0)
        return cls(encoding.names, basis, summary, dataset.rows(encoding), counts, family, loss, l2)

    @cached_property
    def least_squares(self) -> LeastSquares | None:
        """For logistic too, this says which terms are redundant and gives a well-conditioned frame."""
        if self.summary is None:
            return None
        one = Gram(self.summary.products[None], np.asarray(self.summary.y_origin)[None])
        return solve(one, self.basis, self.l2).of_group(0)

    @property
    def dropped(self) -> Array:
        return self.least_squares.dropped if self.least_squares else np.zeros(len(self.names), bool)

    def estimates(self, solution: Solution) -> Array:
        """θ, with NaN for a redundant term, unless a fixed number of textbook steps has moved that too."""
        theta = solution.theta.hi
        return np.where(self.dropped & ((theta == 0) | (solution.method != "gd")), np.nan, theta)

    @property
    def frame(self) -> Array:
        assert self.least_squares is not None
        return np.asarray(self.least_squares.root[:, ~self.dropped] * np.sqrt(self.weight))

    def row_objective(self, loss: Loss | None = None) -> RowObjective:
        assert self.rows is not None
        return RowObjective(self.rows, loss or self.loss, self.basis, self.l2, self.weight)

    @cached_property
    def objective(self) -> Objective:
        if self.is_linear and self.summary and self.least_squares:
            return Quadratic(self.summary, self.basis, self.l2, self.least_squares)
        return self.row_objective()

    @cached_property
    def moments(self) -> Moments:
        if self.summary:
            return Moments.of_summary(self.summary, self.basis)
        moments = Moments.of_rows(self.row_objective().rows, self.basis)
        return moments if self.is_linear else moments._replace(y_spread=1.0)

    def working(self, theta: list[float] | Array) -> DoubleDouble:
        return self.basis.to_working.exactly(DoubleDouble(theta))

    @cached_property
    def minimum(self) -> Solution | None:
        """None for a model too wide for a direct method. Of a bumpy J, the lowest minimum that Newton finds."""
        least = self.least_squares
        if least is None:
            return None
        if self.is_linear:
            cost = float(least.squares.hi) / (2 * self.weight)
            return Solution("normal", "converged", least.point, least.theta, cost, root=least.root[:, ~least.dropped])
        bowl = self.log_minimum
        if self.loss.convex or bowl.status == "separated":
            return bowl
        found = [self.newton(self.row_objective(), start) for start in (np.zeros(len(self.names)), bowl.point.hi)]
        return min(found, key=lambda solution: (solution.status != "converged", solution.cost))

    @property
    def true_minimum(self) -> Solution | None:
        """`minimum`, where there is one and the search reached it."""
        return self.minimum if self.minimum and self.minimum.status == "converged" else None

    @cached_property
    def log_minimum(self) -> Solution:
        objective, start = self.row_objective(LOG_LOSS), np.zeros(len(self.names))
        if self.hint is not None and not self.dropped.any():
            return self.newton(objective, self.hint)
        few = objective.rows.thinned(min(_WARM_START_BATCHES, len(objective.rows.numbers)))
        if len(objective.rows.numbers) > 3 and few.size > 50 * len(self.names):
            warm = self.newton(objective.on(few), start, most=12)
            if warm.status == "converged":  # classes that overlap in some rows overlap in all of them
                return self.newton(objective, warm.point.hi, has_minimum=True)
        return self.newton(objective, start)

    def newton(
        self,
        objective: RowObjective,
        start: Array,
        most: int = MOST_STEPS,
        exactly: bool = False,
        has_minimum: bool = False,
        trace: Trace | None = None,
        frame: Array | None = None,
    ) -> Solution:
        """`frame` confines the steps to its columns."""
        solver = newton_steps(objective, start, self.frame if frame is None else frame)
        run = drive(solver, NewtonRule(objective, has_minimum), self.basis.to_raw.__call__, most, exactly, trace=trace)
        last, curvature = run.last, run.last.curvature
        assert curvature is not None
        point, cost, root, escape = DoubleDouble(last.points[0]), float(last.costs[0]), None, None
        if run.status == "converged":
            root = curvature.root / np.sqrt(objective.weight)
            if not exactly:
                point, cost = point + curvature.step, cost - curvature.decrement / 2
        elif run.status == "separated":
            escape = curvature.step if curvature.misclassified else None
        theta = self.basis.to_raw.exactly(point)
        return Solution(
            "newton", run.status, point, theta, cost, int(last.numbers[0]), root, run.history, escape=escape
        )
