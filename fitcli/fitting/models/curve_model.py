"""A model whose predictor is a curve. Its minimum comes from the search in fitting/curves/."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from fitcli.arrays import Array
from fitcli.core.families.family import Loss, Measures
from fitcli.core.numerics.basis import Basis, ChangeOfBasis
from fitcli.core.numerics.double_double import DoubleDouble
from fitcli.core.solvers.driver import Trace
from fitcli.core.solvers.marquardt import lengths
from fitcli.data.cells.dates import value_text
from fitcli.dataset.design import Design
from fitcli.errors import DataError, UsageError, counted
from fitcli.fitting.curves.curve import Curve
from fitcli.fitting.curves.curve_fit import fit_curve
from fitcli.fitting.curves.diagnosis import OutsideDomainError, is_scale
from fitcli.fitting.curves.fitter import CurveFitter, settled_scale
from fitcli.fitting.curves.losses import linked
from fitcli.fitting.curves.search import sample_of
from fitcli.fitting.models.base import SAME_MINIMUM, Model
from fitcli.fitting.parameters import Parameters
from fitcli.fitting.solution import SCALING_NOTICE, Solution
from fitcli.formula.curve_parser import NAMED_CURVES, column_notices, curve_name, log_dose_advice
from fitcli.formula.expression import ROW, Expression, call, column, number
from fitcli.options.spec import Method, Spec

if TYPE_CHECKING:
    from fitcli.core.solvers.coordinates import Coordinates
    from fitcli.core.solvers.scale import SettledScale

_HEAD_START = 0.2  # gradient descent starts this share of each parameter's size from the minimum, unless told where
_SAME_THETA = 1e-6  # the relative difference within which two descents have reached one minimum
_RESIDUAL_ROUNDING = 1e-7  # as a share of y's spread; costs that differ by less than its square are equal
_STAMP_RATIO = 100  # an x that starts this many spans from 0 is a time stamp
_LEAST_UNIX_TIME = 1e8  # and so is one that starts after 1973, in seconds


class CurveModel(Model):
    """A model that is not linear in its parameters. Its working coordinates are the parameters themselves."""

    needs_gram = False
    methods = stepping_methods = ("lm", "gd")
    description = "a curve"

    def __init__(self, spec: Spec, design: Design, near: Array | None = None) -> None:
        super().__init__(spec, design, near)
        assert self.curve is not None and spec.curve is not None
        self.curve, origin_notice = _with_origin(self.curve, spec.curve, design)
        self.named = NAMED_CURVES.get(curve_name(spec.curve) or "")
        self._advice = self._dose_advice(self.curve) if self.named and self.named.takes_doses else None
        self.notices = [*self.notices, *filter(None, [origin_notice, self._advice]), *column_notices(self.curve)]
        if self.named and ROW in self.curve.inputs and not spec.features:
            self.notices.append("the table has one column, so it is fitted against the row's number")
        self._curve = Curve(self.curve)
        self.parameters = Parameters(self.curve.parameters, has_intercept=False).constrained(spec)
        self.predictor = linked(self._curve, self.family)
        self.basis = identity_basis(len(self.names))

    def _dose_advice(self, curve: Expression) -> str | None:
        """A notice if the doses look like logarithms. There is none where -x is arithmetic, as 10^logdose is."""
        x = column(curve.columns[0])
        if not any(node.op == "/" and node.args[0] is x for node in curve.nodes()):
            return None
        doses = self.rows.fetch(self.rows.numbers[0]).x.dense[0]
        return log_dose_advice(x, doses, *self.design.dataset.ranges[x.name])

    def _given_start(self, init: str | None) -> dict[int, float]:
        return {} if init is None else self.parameters.some_values(init, "--init")

    @cached_property
    def fitter(self) -> CurveFitter:
        """The fitter of this curve under the family's usual loss, with no starting values."""
        with np.errstate(all="ignore"):
            return CurveFitter(self._curve, self.rows, self.parameters, family=self.family, named=self.named)

    def fitter_from(self, method: Method) -> CurveFitter:
        """The fitter with the model's own loss, and with the starting values of the method's --init."""
        loss = None if self.loss.is_quadratic else self.loss
        return replace(self.fitter, start=self._given_start(method.init), loss=loss)

    @cached_property
    def _scale(self) -> "SettledScale | None":
        if not self.spec.loss.needs_scale:
            return None
        with self._naming_lines():
            return settled_scale(self.fitter, self.spec.loss)

    @cached_property
    def loss(self) -> Loss:
        return self.spec.loss.at_scale(self._scale.value) if self._scale else self.spec.loss

    # The minimum

    @contextmanager
    def _naming_lines(self) -> Iterator[None]:
        """Adds the file and line to an error about a row that is outside the curve's domain."""
        try:
            yield
        except OutsideDomainError as error:
            if error.place is None:
                raise
            source, line = self.design.dataset.place(error.place)
            raise DataError(f"{source}, line {line:,}: {error}", self._advice or error.hint) from None

    def _fit(self, **changes: Any) -> Solution:
        """Fits the curve under the model's loss. `changes` replace fields of the fitter, such as its start."""
        loss = None if self.loss.is_quadratic else self.loss
        with self._naming_lines(), np.errstate(all="ignore"):
            fitter = replace(self.fitter, loss=loss, **changes) if loss or changes else self.fitter
            solution = fit_curve(fitter, self.weight)
        if self._scale and solution.cov_factor is not None:
            return solution.given_scale(self._scale, self.loss)
        return solution

    @cached_property
    def minimum(self) -> Solution:
        return self._fit()

    def minimum_from(self, theta: Array, **changes: Any) -> Solution:
        """The local minimum that is reached downhill from θ, with no search for other starts."""
        return self._fit(start=dict(enumerate(theta)), **changes)

    def solve(self, method: Method, trace: Trace | None = None) -> Solution:
        if method.init is None and method.iters is None:
            solution = self._minimum_with_steps() if method.is_watched else self.minimum
        else:
            start = self._given_start(method.init)
            solution = self._fit(start=start, most_steps=method.iters)
        assert solution.history is not None
        if trace:
            trace(solution.history.numbers, solution.history.costs, solution.history.thetas)
        if solution.status == "iteration_limit" and method.iters is not None:
            notice = f"after {counted(solution.iterations, 'step')} θ has not yet reached a minimum"
            return solution._replace(failure=None).with_notice(notice)
        return solution if method.init is None else self._noting_lower_minimum(solution)

    def _minimum_with_steps(self) -> Solution:
        """The minimum, with the history of a descent to it from a little way off.

        The search itself starts so near that it leaves nothing to watch.
        """
        if self.true_minimum and self.true_minimum.cov_factor is not None:
            with suppress(DataError, UsageError):  # that start may be outside the curve's domain, or a bound
                again = self.minimum_from(self.start(None))
                if np.allclose(again.theta, self.minimum.theta, rtol=_SAME_THETA, atol=0):
                    return self.minimum._replace(history=again.history, iterations=again.iterations)
        return self.minimum

    def judged(self, solution: Solution) -> Solution:
        scaled = "descent ran on scaled parameters (see --no-scale); θ is in data units"
        solution = solution._replace(notices=tuple(scaled if n == SCALING_NOTICE else n for n in solution.notices))
        if solution.status != "converged":
            return solution
        there = self.minimum_from(solution.theta, named=None)
        if there.failure:
            return solution._replace(status=there.status, failure=there.failure)
        notices = (*solution.notices, *there.notices)
        solution = solution._replace(cov_factor=there.cov_factor, without_error=there.without_error, notices=notices)
        return self._noting_lower_minimum(solution)

    def _noting_lower_minimum(self, solution: Solution) -> Solution:
        """The solution, with a notice if the search has found a lower minimum."""
        lowest = self.true_minimum if solution.status == "converged" else None
        if (
            lowest is None
            or lowest.cost >= solution.cost * (1 - SAME_MINIMUM) - (_RESIDUAL_ROUNDING * self.predictor_scale) ** 2
        ):
            return solution
        notice = f"this is only a local minimum: J is {lowest.cost:.6g} elsewhere; leave out --init to find it"
        return solution.with_notice(notice)

    def measures(self, point: DoubleDouble, rank: float = np.nan) -> Measures:
        """The family's measures, with R² about the mean.

        There is no F test, since the mean alone need not be one of the curve's shapes.
        """
        fitted = self.fitted(point, rank)._replace(has_intercept=True)
        measures = self.family.measures(fitted)
        if rank == 1 and "r_squared" in measures:  # which the family would take for the intercept alone
            measures["r_squared"] = self.family.measures(fitted._replace(rank=np.array(np.nan)))["r_squared"]
        return {name: value for name, value in measures.items() if name not in ("f_statistic", "f_p_value")}

    # What descent and a sweep need

    @cached_property
    def predictor_scale(self) -> float:
        if not self.family.is_in_units_of_y:
            return 1.0
        y = sample_of(self.rows).y
        return float(y.std()) or float(abs(y[0])) or 1.0

    def _slopes(self, theta: Array) -> Array:
        """The root mean square of ∂h/∂θ for each parameter.

        Where that is 0, a value that suits the parameter's size is used.
        """
        sample = sample_of(self.rows)
        slopes = lengths(self.predictor.jacobian(sample.x, theta).times(np.eye(len(theta)))) / np.sqrt(len(sample.y))
        return np.where(slopes > 0, slopes, self.predictor_scale / np.where(theta == 0, 1, np.abs(theta)))

    @cached_property
    def sizes(self) -> Array:
        return self.predictor_scale / self._slopes(self.minimum.theta)

    def coordinates(self, method: Method) -> "Coordinates":
        from fitcli.core.solvers.coordinates import Coordinates

        if self.parameters.bounds:
            raise UsageError("--bound can't apply to --method gd", "use --method lm, or --hold")
        if not method.standardises:
            return Coordinates.scaled(self.basis, np.ones(len(self.names)))
        theta = self.minimum.theta if self.true_minimum else self.start(method.init)
        return Coordinates.scaled(self.basis, self._slopes(theta))

    @property
    def frame(self) -> Array:
        if self.minimum.cov_factor is not None:
            return np.asarray(self.minimum.cov_factor * np.sqrt(self.weight))
        return np.delete(np.diag(self.sizes / self.predictor_scale), list(self.parameters.held), axis=1)

    def broad_hessian(self, point: Array) -> Array:
        """A diagonal Hessian that sets how far a sweep goes.

        A width or a period runs from 0 to twice its value, since below 0 J explodes or only repeats.
        """
        reach = np.where(is_scale(self._curve, sample_of(self.rows), point), np.abs(point) / 2, self.sizes)
        return np.diag((self.predictor_scale / reach) ** 2)

    def start(self, init: str | None) -> Array:
        """The θ from which descent starts.

        Zeros are seldom a curve at all, so a parameter that is not given starts a little way from the minimum.
        """
        given = self._given_start(init) | dict(self.parameters.held)
        if len(given) == len(self.names):
            return np.array([given[j] for j in range(len(given))])
        theta = self.minimum.theta
        nearby = theta - _HEAD_START * np.sign(theta) * np.minimum(self.sizes, np.abs(theta))
        return np.array([given.get(j, value) for j, value in enumerate(nearby)])


def identity_basis(count: int) -> Basis:
    """The basis in which the working coordinates are the parameters themselves."""
    identity = ChangeOfBasis.identity(count)
    return Basis(identity, identity, has_intercept=False, offsets=np.zeros(count))


def _with_origin(expression: Expression, text: str, design: Design) -> tuple[Expression, str | None]:
    """The expression to fit, and a notice if it has been changed to count x from its first value.

    The named exponentials do that on dates and time stamps, where their factors would overflow.
    """
    dataset, name = design.dataset, expression.columns[0]
    if curve_name(text) not in ("exponential", "biexponential") or call("neg", column(name)) not in expression.nodes():
        return expression, None
    first, last = dataset.ranges[name]
    is_date = name in dataset.dates
    if not (is_date or first > _STAMP_RATIO * (last - first) > 0 or first > max(_LEAST_UNIX_TIME, last - first)):
        return expression, None
    origin = f"its first value, {value_text(first, 'date') if is_date else f'{first:.15g}'}"
    if dataset.groups and design.rows:
        first = float(min(design.rows.each(lambda batch: batch.x.dense.min(initial=np.inf))))
        origin = "its first value in each group"
    sizes = "a is the exponential's size" if "a" in expression.parameters else "a1 and a2 are the exponentials' sizes"
    notice = f"{name} counts {'days ' if is_date else ''}from {origin}, so {sizes} there"
    return expression.substitute({column(name): call("-", column(name), number(first))}), notice
