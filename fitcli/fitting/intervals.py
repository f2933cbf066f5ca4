"""A fit with profile intervals: the cost that each kind of model offers to profiles.py, and what is done with it."""

from collections.abc import Sequence

import numpy as np

from fitcli.arrays import Array
from fitcli.core.inference.covariance import Covariance
from fitcli.core.numerics.matrix import Rows
from fitcli.core.solvers.marquardt import Box
from fitcli.errors import DataError, UsageError
from fitcli.fitting.batched import Quadratics, from_hessians
from fitcli.fitting.curves.fitter import CurveFitter
from fitcli.fitting.grouped_curve import point_by_point
from fitcli.fitting.models.base import Model
from fitcli.fitting.models.curve_model import CurveModel
from fitcli.fitting.models.shared_model import SharedModel
from fitcli.fitting.profiles import Intervals, mirrored_parameters, profile_intervals, quantities_of
from fitcli.fitting.solution import Solution
from fitcli.fitting.summary import Fit, model_questions, summarise
from fitcli.formula.expression import Expression, parameter
from fitcli.options.spec import Method, Spec

_MOST_REFITS = 3
_MANY_ROWS = 100_000  # from here on, a profile that would hardly differ from Wald's is not worth its passes
_SAME_END = 5e-7  # of the estimate: the two kinds of interval then agree to six digits
_UNNOTICED = 1e-3  # of the interval's half-width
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
    fitter, at = model.fitter_from(Method("lm")), solution.theta[:, None]
    objective, values = point_by_point(fitter, [fitter.rows]), quantities_of(quantities, model.names)
    if model.rows.size > _MANY_ROWS:
        estimates, gradients = values(at.repeat(len(quantities), axis=1), np.arange(len(quantities)))
        shifts = _bends(fitter, solution, gradients, rises[0]) * half_widths[0]
        is_wald = shifts < np.maximum(_SAME_END * np.abs(estimates), _UNNOTICED * half_widths[0])
        half_widths = np.where(is_wald & [each.op == "parameter" for each in quantities], np.nan, half_widths)
    if np.isnan(half_widths).all():
        return Intervals(np.full((*half_widths.shape, 2), np.nan), {})
    return profile_intervals(
        objective,
        objective(at, np.zeros(1, int)),
        fitter.box,
        rises=rises,
        half_widths=half_widths,
        quantities=values,
        keeps_sign=mirrored_parameters(fitter.projection, solution.theta),
    )


def _bends(fitter: CurveFitter, solution: Solution, gradients: Array, rise: float) -> Array:
    """About how far each profile's ends lie from Wald's, as a share of the half-width.

    That comes from the cubic term of the cost on the way to those ends, for which a sample of the rows will do.
    """
    assert solution.cov_factor is not None
    along = solution.cov_factor.T @ gradients
    steps = np.nan_to_num(solution.cov_factor @ (along / np.linalg.norm(along, axis=0))) * np.sqrt(rise)
    objective, sample = point_by_point(fitter, [Rows.of(fitter.sample)]), np.zeros(steps.shape[1], int)
    ahead, behind = (objective(solution.theta[:, None] + sign * steps, sample).costs for sign in (1, -1))
    triangle = objective(solution.theta[:, None], sample[:1]).triangles[..., 0]
    cubic_terms = (ahead - behind) / 2 + 2 * steps.T @ triangle[:-1] @ triangle[-1]
    return np.asarray(np.abs(cubic_terms) * fitter.rows.size / len(fitter.sample.y) / (2 * rise))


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
