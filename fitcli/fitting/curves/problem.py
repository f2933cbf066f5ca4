"""A curve as a problem, through which every command can use it."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from fitcli.arrays import Array
from fitcli.core.families.family import Loss, Measures
from fitcli.core.numerics.basis import Basis, Shear
from fitcli.core.numerics.double_double import DoubleDouble
from fitcli.core.solvers.driver import History, Trace
from fitcli.core.solvers.marquardt import lengths
from fitcli.errors import DataError, UsageError, counted
from fitcli.fitting.curves.curve import Curve
from fitcli.fitting.curves.diagnosis import OutsideDomainError, is_scale
from fitcli.fitting.curves.fit import CurveFit, fit_curve
from fitcli.fitting.curves.named import column_notices, log_dose_advice
from fitcli.fitting.curves.origin import with_origin
from fitcli.fitting.curves.sampling import sample_of
from fitcli.fitting.curves.settings import Settings, settings_of, start_of
from fitcli.fitting.parameters import Parameters
from fitcli.fitting.problems.problem import SAME_MINIMUM, Problem
from fitcli.fitting.setup import Design, Setup
from fitcli.fitting.solution import SCALING_NOTICE, Failure, Solution
from fitcli.fitting.spec import Method
from fitcli.formula.expression import Expression

if TYPE_CHECKING:
    from fitcli.core.solvers.coordinates import Coordinates
    from fitcli.core.solvers.scale import Scale

_HEAD_START = 0.2  # gradient descent starts this share of each parameter's size from the minimum, unless told where


class CurveProblem(Problem):
    """Its working coordinates are the parameters themselves."""

    needs_gram = False
    has_terms = False
    methods = stepping_methods = ("lm", "gd")

    def __init__(self, setup: Setup, design: Design, near: Array | None = None) -> None:
        super().__init__(setup, design, near)
        assert setup.curve is not None
        expression, origin_notice = with_origin(setup.curve, design)
        self._advice = log_dose_advice(setup.curve.text, expression, design.dataset.ranges)
        for notice in (origin_notice, self._advice, *column_notices(expression)):
            if notice and notice not in design.dataset.notices:
                design.dataset.notices.append(notice)
        self.curve = Curve(expression)
        self.parameters = Parameters(self.curve.parameters, has_intercept=False)
        self._settings = settings_of(setup.curve, self.parameters)
        self._held = [self.names.index(name) for name in self._settings.holds]
        self.predictor = Curve(self.curve.expression, self._held)
        unsheared = Shear(np.empty(0, int), DoubleDouble.zeros((0, len(self.names))))
        self.basis = Basis(unsheared, unsheared, has_intercept=False, offsets=np.zeros(len(self.names)))

    @classmethod
    def description(cls, setup: Setup) -> str:
        return "a curve"

    @classmethod
    def takes_batches(cls, setup: Setup) -> bool:
        return False

    @property
    def is_convex(self) -> bool:
        return False

    @property
    def expression(self) -> Expression:
        """Groups share one heading, so it can't show the origin of any one of them."""
        assert self.setup.curve is not None
        return self.setup.curve.expression if self.design.dataset.groups else self.curve.expression

    @cached_property
    def _scale(self) -> "Scale | None":
        if not self.setup.loss.needs_scale:
            return None
        from fitcli.fitting.curves.robust import robust_scale

        with self._naming_lines():
            return robust_scale(self.curve, self.rows, self._settings._replace(loss=self.setup.loss))

    @cached_property
    def loss(self) -> Loss:
        return self.setup.loss.at_scale(self._scale.robust_sd) if self._scale else self.setup.loss

    # The minimum

    @contextmanager
    def _naming_lines(self) -> Iterator[None]:
        try:
            yield
        except OutsideDomainError as error:
            if error.place is None:
                raise
            source, line = self.design.dataset.place(error.place)
            raise DataError(f"{source}, line {line:,}: {error}", self._advice or error.hint) from None

    def _fit(self, settings: Settings) -> Solution:
        settings = settings._replace(loss=None if self.loss.is_quadratic else self.loss)
        with self._naming_lines():
            solution = _solution(fit_curve(self.curve, self.rows, settings), self.weight)
        return solution.given_scale(self._scale) if self._scale and solution.cov_factor is not None else solution

    @cached_property
    def minimum(self) -> Solution:
        return self._fit(self._settings)

    def solve(self, method: Method, trace: Trace | None = None) -> Solution:
        if method.init is None and method.iters is None:
            solution = self._watchable() if method.is_watched else self.minimum
        else:
            start = {} if method.init is None else start_of(method.init, self.parameters)
            solution = self._fit(self._settings._replace(start=start, most_steps=method.iters))
        assert solution.history is not None
        if trace:
            trace(*solution.history)
        solution = solution._replace(history=solution.history._replace(thetas=solution.history.thetas[:, :2]))
        if solution.status == "iteration_limit" and method.iters is not None:
            notice = f"after {counted(solution.iterations, 'step')} θ has not yet reached a minimum"
            return solution._replace(failure=None).with_notice(notice)
        return solution if method.init is None else self._beside_the_lowest(solution)

    def _watchable(self) -> Solution:
        """The search leaves only the last digits to watch, so descend to its minimum again from a little way off."""
        if self.true_minimum and self.true_minimum.cov_factor is not None:
            start = self._settings._replace(start=dict(zip(self.names, self.start(None), strict=True)))
            with suppress(DataError, UsageError):  # that start may be outside the curve's domain, or a bound
                again = self._fit(start)
                if np.allclose(again.theta.hi, self.minimum.theta.hi, rtol=1e-6, atol=0):
                    return self.minimum._replace(history=again.history, iterations=again.iterations)
        return self.minimum

    def after_descent(self, solution: Solution) -> Solution:
        scaled = "descent ran on scaled parameters (see --no-scale); θ is in the data's own units"
        solution = solution._replace(notices=tuple(scaled if n == SCALING_NOTICE else n for n in solution.notices))
        if solution.status != "converged":
            return solution
        start = dict(zip(self.names, solution.theta.hi, strict=True))
        there = self._fit(self._settings._replace(start=start, is_named=False))
        if there.failure:
            return solution._replace(status=there.status, failure=there.failure)
        notices = (*solution.notices, *there.notices)
        solution = solution._replace(cov_factor=there.cov_factor, without_error=there.without_error, notices=notices)
        return self._beside_the_lowest(solution)

    def _beside_the_lowest(self, solution: Solution) -> Solution:
        lowest = self.true_minimum if solution.status == "converged" else None
        if lowest is None or lowest.cost >= solution.cost * (1 - SAME_MINIMUM) - (1e-7 * self.predictor_scale) ** 2:
            return solution
        notice = f"this is only a local minimum: J is {lowest.cost:.6g} elsewhere; leave out --init to find it"
        return solution.with_notice(notice)

    def constraints(self, solution: Solution) -> dict[str, str]:
        values = dict(zip(self.names, solution.theta.hi.tolist(), strict=True))
        on_bound = [name for name, ends in self._settings.bounds.items() if values[name] in ends]
        return dict.fromkeys(on_bound, "at bound") | dict.fromkeys(self._settings.holds, "held")

    def minimum_along(self, base: DoubleDouble, directions: Array) -> Array | None:
        is_still = np.count_nonzero(directions, axis=0) == 0
        holds = {name: value for name, value, still in zip(self.names, base.hi, is_still, strict=True) if still}
        try:
            found = self._fit(self._settings._replace(holds=holds, bounds={}))
        except DataError:
            return None
        return found.theta.hi if found.status == "converged" else None

    def measures(self, point: DoubleDouble, rank: float | None, has_known_errors: bool = False) -> Measures:
        """R² is about the mean. There is no F test, since the mean alone need not be one of the curve's shapes."""
        fitted = self.fitted(point, rank, has_known_errors)._replace(has_intercept=True)
        measures = self.family.measures(fitted)
        if rank == 1:  # which the family would take for the intercept alone
            measures["r_squared"] = self.family.measures(fitted._replace(rank=None))["r_squared"]
        return {name: value for name, value in measures.items() if name not in ("f_statistic", "f_p_value")}

    # What descent and a sweep need

    @cached_property
    def predictor_scale(self) -> float:
        y = sample_of(self.rows).y
        return float(y.std()) or float(abs(y[0])) or 1.0

    def _slopes(self, theta: Array) -> Array:
        """The root mean square of the curve's slope in each parameter; where that is 0, one that suits its size."""
        sample = sample_of(self.rows)
        slopes = lengths(self.curve.jacobian(sample.x, theta).dense) / np.sqrt(len(sample.y))
        return np.where(slopes > 0, slopes, self.predictor_scale / np.where(theta == 0, 1, np.abs(theta)))

    @cached_property
    def sizes(self) -> Array:
        return self.predictor_scale / self._slopes(self.minimum.theta.hi)

    def coordinates(self, method: Method) -> "Coordinates":
        from fitcli.core.solvers.coordinates import Coordinates

        if self._settings.bounds:
            raise UsageError("--bound can't apply to --method gd", "use --method lm, or --hold")
        if not method.standardises:
            return Coordinates.scaled(self.basis, np.ones(len(self.names)))
        theta = self.minimum.theta.hi if self.true_minimum else self.start(method.init)
        return Coordinates.scaled(self.basis, self._slopes(theta))

    @property
    def frame(self) -> Array:
        if self.minimum.cov_factor is not None:
            return np.asarray(self.minimum.cov_factor * np.sqrt(self.weight))
        return np.delete(np.diag(self.sizes / self.predictor_scale), self._held, axis=1)

    def curvature(self, point: Array) -> Array:
        """A sweep of a width or a period runs from 0 to twice its value: J explodes, or only repeats, below 0."""
        reach = np.where(is_scale(self.curve, sample_of(self.rows), point), np.abs(point) / 2, self.sizes)
        return np.diag((self.predictor_scale / reach) ** 2)

    def start(self, init: str | None) -> Array:
        """Zeros are seldom a curve at all, so what is not given starts a little way from the minimum."""
        given = ({} if init is None else start_of(init, self.parameters)) | dict(self._settings.holds)
        if len(given) == len(self.names):
            return np.array([given[name] for name in self.names])
        theta = self.minimum.theta.hi
        nearby = theta - _HEAD_START * np.sign(theta) * np.minimum(self.sizes, np.abs(theta))
        return np.array([given.get(name, value) for name, value in zip(self.names, nearby, strict=True)])

    @property
    def surer_way(self) -> str:
        return "--method lm with no --init"


def _solution(fit: CurveFit, weight: float) -> Solution:
    costs = fit.iterate_squares / (2 * weight)
    return Solution(
        method="lm",
        status=fit.failure.status if fit.failure else "converged",
        point=DoubleDouble(fit.theta),
        theta=DoubleDouble(fit.theta),
        cost=fit.squares / (2 * weight),
        iterations=len(costs) - 1,
        cov_factor=None if fit.failure else fit.cov_factor,
        history=History(np.arange(len(costs)), costs, fit.iterates),
        notices=tuple(fit.notices),
        failure=Failure(fit.failure.reason, fit.failure.hint) if fit.failure else None,
        without_error=~fit.has_error,
    )
