"""A fit with profile intervals: the cost that each kind of model offers to profiles.py, and what is done with it."""

from collections.abc import Sequence

import numpy as np

from fitcli.arrays import Array
from fitcli.core.inference.covariance import Covariance
from fitcli.core.numerics.matrix import Rows
from fitcli.core.solvers.marquardt import Box, Quadratics, clipped, from_hessians
from fitcli.errors import DataError, UsageError
from fitcli.fitting.curves.fitter import CurveFitter
from fitcli.fitting.many_curves.stacked_curve import objective_on_groups
from fitcli.fitting.models.base import Model
from fitcli.fitting.models.curve_model import CurveModel
from fitcli.fitting.models.shared_model import SharedModel
from fitcli.fitting.profiles import Intervals, Quantities, curve_intervals, profile_intervals, quantities_of
from fitcli.fitting.solution import Solution
from fitcli.fitting.summary import Fit, model_questions, summarise
from fitcli.formula.expression import Expression, parameter
from fitcli.options.spec import Method, Spec

_MOST_REFITS = 3
_MANY_ROWS = 500_000  # from here on, a profile that would hardly differ from Wald's is not worth its passes
_NEARLY_WALDS = 0.02  # of the half-width; a first-order correction then leaves an error of about its square
_NUMBERS_AT_ONCE = 1 << 20  # in the Hessians of the profiles that are followed together


def with_kind_of_intervals(spec: Spec, covariance: Covariance | None) -> Spec:
    """A profile rests on the cost alone, so it needs errors that take the model at its word."""
    is_possible = covariance is not None and covariance.is_model_based
    is_possible &= spec.loss.errors not in ("m-estimator", "kernel")
    if spec.ci == "profile" and not is_possible:
        what = "robust errors" if covariance and not covariance.is_model_based else spec.loss.label
        raise UsageError(f"--ci profile can't apply to {what}", "only Wald's intervals do; leave out --ci")
    return spec._replace(ci=spec.ci or ("profile" if spec.curve and is_possible else "wald"))


def profiled(model: Model, solution: Solution, covariance: Covariance | None, method: Method) -> tuple[Solution, Fit]:
    """`summarise`, with profile intervals. A lower minimum that they come upon is taken."""
    for refits_left in reversed(range(_MOST_REFITS + 1)):
        fit = summarise(model, solution, covariance)
        if fit.table is None or fit.uncertainty is None:
            return solution, fit
        rises, half_widths = limits_of([fit])
        intervals = _intervals(model, solution, rises, half_widths)
        fit = with_ends(fit, intervals.ends[0])
        if not (intervals.lower_points and refits_left and may_move(model, method)):
            break
        lower = _minimum_from(model, intervals.lower_points[0])
        if lower is None or not lower.cost < solution.cost:
            break
        if lower.failure:
            fit.notices.append(f"this is only a local minimum: J is lower where {lower.failure.message}")
            break
        solution = lower
    return solution, fit


def may_move(model: Model, method: Method) -> bool:
    """Whether a lower minimum is to be taken. Descent, or a start for every parameter, chooses its own."""
    if not isinstance(model, CurveModel) or method.name != "lm":
        return False
    return isinstance(model, SharedModel) or not set(model.fitter.form.free) <= set(model.fitter_from(method).start)


def _minimum_from(model: Model, theta: Array) -> Solution | None:
    """None if the curve has no value there."""
    assert isinstance(model, CurveModel)
    try:
        return model.minimum_from(theta)
    except DataError:
        return None


def quantities_in(model: Model) -> list[Expression]:
    """What has an interval: the parameters, and then what is derived from them."""
    questions = model_questions(model)
    return [*map(parameter, model.names), *(questions.derived.values() if questions else ())]


def _rows_of(fit: Fit) -> Array:
    assert fit.table is not None
    return fit.table if fit.derived is None else np.vstack([fit.table, fit.derived])


def limits_of(fits: Sequence[Fit]) -> tuple[Array, Array]:
    """From Wald's intervals: the rise in the cost that each fit allows, t² s², and the half-width of each quantity."""
    tables = np.array(list(map(_rows_of, fits)))
    half_widths = (tables[..., -1] - tables[..., -2]) / 2
    critical_values = np.fmax.reduce(half_widths / tables[..., 1], axis=1)
    variances = np.array([fit.uncertainty and fit.uncertainty.variance for fit in fits], float)
    return critical_values**2 * variances, half_widths


def with_ends(fit: Fit, ends: Array) -> Fit:
    """Wald's end stands where `ends` has NaN."""
    assert fit.table is not None
    rows, count = _rows_of(fit).copy(), len(fit.table)
    np.copyto(rows[:, -2:], ends, where=~np.isnan(ends))
    return fit._replace(table=rows[:count], derived=None if fit.derived is None else rows[count:])


def _intervals(model: Model, solution: Solution, rises: Array, half_widths: Array) -> Intervals:
    quantities = quantities_in(model)
    if isinstance(model, SharedModel):
        return model.intervals(solution, quantities, float(rises[0]), half_widths[0])
    if not isinstance(model, CurveModel):
        return _of_terms(model, solution, quantities, rises, half_widths)
    fitter, values = model.fitter_from(Method("lm")), quantities_of(quantities, model.names)
    known = np.full((*half_widths.shape, 2), np.nan)
    if model.rows.size > _MANY_ROWS:
        known[0] = _nearly_walds(fitter, solution, values, float(rises[0]), half_widths[0])
        half_widths = np.where(np.isnan(known[..., 0]), half_widths, np.nan)
    if np.isnan(half_widths).all():
        return Intervals(known, {})
    objective = objective_on_groups(fitter, [fitter.rows])
    found = curve_intervals(objective, solution.theta[:, None], fitter.projection, values, rises, half_widths)
    return found._replace(ends=np.where(np.isnan(known), found.ends, known))


def _nearly_walds(
    fitter: CurveFitter, solution: Solution, values: Quantities, rise: float, half_widths: Array
) -> Array:
    """The ends (quantities, 2) of the profiles that hardly differ from Wald's intervals, and NaN for the others.

    A share s of the way to Wald's end, the cost has risen by rise × s² + c s³, so the profile's end is at about
    s = ±1 - c/(2 rise). A sample of the rows gives c well enough, and so there is no pass over them all.
    """
    assert solution.cov_factor is not None
    theta, numbers, box = solution.theta[:, None], np.arange(len(half_widths)), fitter.box
    estimates, gradients = values(theta.repeat(len(numbers), axis=1), numbers)
    along = solution.cov_factor.T @ gradients
    steps = np.nan_to_num(solution.cov_factor @ (along / np.linalg.norm(along, axis=0))) * np.sqrt(rise)
    on_sample, first = objective_on_groups(fitter, [Rows.of(fitter.sample)]), np.zeros_like(numbers)
    ahead, behind = (on_sample(theta + sign * steps, first).costs for sign in (1, -1))
    triangle = on_sample(theta, first[:1]).triangles[..., 0]
    cubic_terms = (ahead - behind) / 2 + 2 * steps.T @ triangle[:-1] @ triangle[-1]
    shifts = cubic_terms * fitter.rows.size / len(fitter.sample.y) / (2 * rise)
    ends = np.empty((len(numbers), 2))
    for side, sign in enumerate((-1, 1)):
        points = theta + (sign - shifts) * steps
        ends[:, side] = np.where((clipped(points, box) == points).all(axis=0), values(points, numbers)[0], np.nan)
    is_near = np.abs(np.abs(ends - estimates[:, None]) / half_widths[:, None] - 1) < _NEARLY_WALDS
    return np.where(is_near.all(axis=1, keepdims=True), ends, np.nan)


def _of_terms(
    model: Model, solution: Solution, quantities: list[Expression], rises: Array, half_widths: Array
) -> Intervals:
    """In coordinates v along the covariance's factor, in which the Hessian at the minimum is the identity."""
    frame = solution.cov_factor
    assert frame is not None
    count, raw_frame = frame.shape[1], model.basis.to_raw.of_columns(frame)
    of_theta = quantities_of(quantities, model.names)

    def values(points: Array, numbers: Array) -> tuple[Array, Array]:
        found, gradients = of_theta(solution.theta[:, None] + raw_frame @ points, numbers)
        return found, raw_frame.T @ gradients

    def objective(points: Array, fits: Array) -> Quadratics:
        if model.loss.is_quadratic:
            identities = np.eye(count)[..., None].repeat(len(fits), axis=-1)
            return Quadratics(points, np.square(points).sum(axis=0), np.vstack([identities, -points[None]]))
        on_rows = model.on_rows()
        found = [on_rows.derivatives(solution.point.hi + frame @ v, frame)[:3] for v in points.T]
        costs, gradients, hessians = (model.weight * np.array(field) for field in zip(*found, strict=True))
        return Quadratics(points, np.where(np.isfinite(costs), 2 * costs, np.inf), from_hessians(hessians, -gradients))

    if model.loss.is_quadratic:  # a parameter's profile is then exactly Wald's
        half_widths = np.where([each.op == "parameter" for each in quantities], np.nan, half_widths)
    ends, wanted = np.full((*half_widths.shape, 2), np.nan), np.flatnonzero(half_widths[0] > 0)
    minimum, box = objective(np.zeros((count, 1)), np.zeros(1, int)), Box(*np.outer([-1, 1], np.full(count, np.inf)))
    size = max(_NUMBERS_AT_ONCE // max(count, 1) ** 2, 1)
    for first in range(0, len(wanted), size):
        is_chosen = np.isin(np.arange(len(quantities)), wanted[first : first + size])
        chosen = np.where(is_chosen, half_widths, np.nan)
        found = profile_intervals(objective, minimum, box, rises=rises, half_widths=chosen, quantities=values)
        ends[:, is_chosen] = found.ends[:, is_chosen]
    return Intervals(ends, {})
