"""One fit of a curve: find the valley, go to its bottom on all the rows, and judge the answer."""

from typing import NamedTuple

import numpy as np

from fitcli.arrays import Array
from fitcli.core.numerics.matrix import Rows
from fitcli.core.solvers.marquardt import lengths
from fitcli.errors import DataError
from fitcli.fitting.curves import diagnosis
from fitcli.fitting.curves.curve import Curve
from fitcli.fitting.curves.descent import SETTLED, Descent, Passes
from fitcli.fitting.curves.diagnosis import Failure
from fitcli.fitting.curves.rank import Information, information
from fitcli.fitting.curves.search import SAME_COST
from fitcli.fitting.curves.settings import Settings
from fitcli.fitting.curves.task import Task

_RIVAL_VARIANCES = 4  # χ² at 95%: the data can't reject a valley whose cost is within this many residual variances
_NEGLIGIBLE = 100  # a term within this many roundings of 0 is not there
_EXACT_FIT = 1e-6  # as a share of y; where huge terms cancel, rounding is larger, but the fit is not exact
_DROWNED = 1e-2  # where rounding alone moves the curve by this share of y, any point looks settled


class CurveFit(NamedTuple):
    theta: Array
    squares: float  # 2 Σ w loss, which for least squares is the weighted sum of squared residuals
    failure: Failure | None
    rank: int  # how many parameters the data determine; those held or on a bound don't count
    cov_factor: Array  # (parameters, rank): F Fᵀ is (JᵀWJ)⁻¹, or a generalised inverse
    has_error: Array  # for each parameter: it is not held, on a bound, or undetermined
    undetermined: list[str]
    notices: list[str]
    iterates: Array  # (steps + 1, parameters), from the start of the last descent
    iterate_squares: Array


def fit_curve(curve: Curve, rows: Rows, settings: Settings) -> CurveFit:
    with np.errstate(all="ignore"):
        fit = _fit(curve, rows, settings)
        if fit.undetermined and not (fit.failure or settings.start or settings.is_named):
            return _with_round_values(curve, rows, settings, fit)
        return fit


def _with_round_values(curve: Curve, rows: Rows, settings: Settings, fit: CurveFit) -> CurveFit:
    """Of the many equal answers, the one with 0 or 1 for the last parameters that the data leave open."""
    holds, still_open = dict(settings.holds), fit.undetermined
    for name in reversed(fit.undetermined):
        low, high = settings.bounds.get(name, (-np.inf, np.inf))
        for value in (0.0, 1.0):
            if name not in still_open or not low <= value <= high:
                continue
            try:
                held = _fit(curve, rows, settings._replace(holds={**holds, name: value}))
            except DataError:
                continue
            if not held.failure and held.rank == fit.rank and held.squares <= fit.squares * (1 + SAME_COST):
                holds[name], still_open = value, held.undetermined
                fit = held._replace(has_error=fit.has_error, undetermined=fit.undetermined, notices=fit.notices)
    return fit


def _fit(curve: Curve, rows: Rows, settings: Settings) -> CurveFit:
    task = Task(curve, rows, settings)
    best, *others = task.descents()
    # A factor held at 0 has taken its whole term out of the fit, along with any row at which that has no value.
    if 0 in settings.holds.values() and (row := diagnosis.first_undefined(curve, rows, best.point)):
        raise diagnosis.OutsideDomainError(curve, row, diagnosis.DOMAIN_HINT)
    passes = task.passes(rows, is_robust=False)  # the errors rest on the rows' own weights
    theta = best.point.copy()
    absent = _absent_terms(passes, best)
    theta[absent] = 0
    at = passes.linearise(theta) if absent or settings.loss is not None else best.at
    free = np.flatnonzero(task.box.low < task.box.high).tolist()
    on_bound = [j for j in task.form.free if theta[j] in (task.box.low[j], task.box.high[j])]
    estimated = [j for j in free if j not in on_bound]
    known = information(at.jacobians[0], estimated)
    failure = _failure(task, best, theta, known, estimated)
    notices = [f"{curve.parameters[j]} ended on its bound, {theta[j]:g}, so it has no standard error" for j in on_bound]
    if not failure:
        notices += _undetermined_notices(curve, known.undetermined) or _rival_notices(task, best, others, known)
    has_error = np.zeros(len(theta), bool)
    has_error[[j for j in estimated if j not in known.undetermined]] = True
    return CurveFit(
        theta=theta,
        squares=best.cost,
        failure=failure,
        rank=known.rank,
        cov_factor=known.cov_factor,
        has_error=has_error,
        undetermined=[curve.parameters[j] for j in known.undetermined],
        notices=notices,
        iterates=np.array(best.points),
        iterate_squares=np.array(best.costs),
    )


def _absent_terms(passes: Passes, best: Descent) -> list[int]:
    """The linear parameters that an exact fit needs only for its rounding. What they multiply is then unknown."""
    sizes = np.abs(best.point) * lengths(best.at.jacobians[0])
    negligible = min(_NEGLIGIBLE * passes.noise(best.at), _EXACT_FIT * passes.y_length)
    if not best.is_settled or np.sqrt(best.cost) > negligible:
        return []
    shaped = [j for j in passes.form.linear if passes.form.slopes[j].parameters]
    return [j for j in shaped if sizes[j] <= negligible and passes.box.low[j] <= 0 <= passes.box.high[j]]


def _failure(task: Task, best: Descent, theta: Array, known: Information, estimated: list[int]) -> Failure | None:
    curve, sample, projection = task.curve, task.sample, task.projection_at(theta)
    if best.ran_out and not best.is_settled and task.settings.most_steps is not None:
        return Failure("iteration_limit", "the fit had not settled when its steps ran out", "raise --iters")
    if failure := _constant_target(task, known):
        return failure
    passes = task.passes(task.rows)
    is_settled = best.is_settled and passes.noise(best.at) <= _DROWNED * passes.y_length
    is_minimum = is_settled and not known.undetermined
    if failure := diagnosis.out_of_range(curve, theta, task.form.free, is_minimum):
        return _far_origin(task) or failure
    if is_minimum:
        # At the edge of a square root the slope is so steep that the fit looks settled, with a tiny error.
        errors = np.sqrt(best.cost / task.rows.size) / lengths(best.at.jacobians[0])
        failure = diagnosis.domain_edge(curve, projection, theta, nudges=1e-3 * errors)
        is_blurred = passes.noise(best.at) > np.sqrt(SETTLED * best.cost)  # rounding could hide that it is moving
        return failure or (diagnosis.runaway(curve, projection, theta) if is_blurred else None)
    next_step = passes.directions(best.at).gauss_newton()[0]
    if failure := diagnosis.domain_edge(curve, projection, theta, nudges=1e-6 * next_step):
        return failure
    if is_settled:
        rank = diagnosis.rank_at(curve, projection, sample, theta, estimated)
        if rank >= diagnosis.usual_rank(curve, projection, estimated):
            return None
    failure = (
        _far_origin(task)
        or diagnosis.cancellation(curve, projection, theta)
        or diagnosis.runaway(curve, projection, theta)
        or diagnosis.unsettled(curve, known)
    )
    if task.settings.start:
        return Failure(failure.status, f"from this start, {failure.reason}", "leave out --init to search every valley")
    return failure


def _constant_target(task: Task, known: Information) -> Failure | None:
    """With several columns, a constant y may be an implicit curve, such as a circle."""
    y = task.sample.y
    may_be_implicit = len(task.curve.columns) > 1 and not known.undetermined
    if not task.form.nonlinear or may_be_implicit or np.ptp(y) > 0:
        return None
    if any(task.rows.each(lambda batch: (batch.y != y[0]).any())):
        return None
    return Failure("stalled", f"y is {y[0]:g} in every row, so the data show nothing of the curve's shape", "check -y")


def _far_origin(task: Task) -> Failure | None:
    """A column far from 0 is to blame if the same curve fits once the column is brought near."""
    far = diagnosis.far_column(task.curve, task.sample)
    if far is None or task.settings.start:
        return None
    try:
        if _fit(task.curve, Rows.of(diagnosis.brought_near(task.sample)), task.settings).failure:
            return None
    except DataError:
        return None
    reason = f"{far[0]} is so far from 0, for its spread, that this formula overflows or loses its digits"
    return Failure("imprecise", reason, diagnosis.origin_hint(task.curve, *far))


def _undetermined_notices(curve: Curve, positions: list[int]) -> list[str]:
    if not positions:
        return []
    names = curve.names(positions)
    if len(positions) == 1:
        return [f"the data don't determine {names}: other values fit as well, so it has no standard error"]
    return [f"the data can't tell {names} apart: other values fit as well, so they have no standard errors; --hold one"]


def _rival_notices(task: Task, best: Descent, others: list[Descent], known: Information) -> list[str]:
    variance = best.cost / max(task.rows.size - known.rank, 1)
    margins = 0.1 * lengths(known.cov_factor) * np.sqrt(variance) + 1e-6 * np.abs(best.point)
    for other in others:
        is_close = abs(other.cost - best.cost) <= _RIVAL_VARIANCES * variance + task.projection.floor
        if other.is_settled and is_close and (np.abs(other.point - best.point) > margins).any():
            values = ",".join(f"{task.curve.parameters[j]}={other.point[j]:.6g}" for j in task.form.free)
            excess = other.cost / best.cost - 1 if best.cost > task.projection.floor else 0.0
            how = "as well" if excess < 1e-6 else f"nearly as well, with J {100 * excess:.2g}% higher"
            return [f"another minimum fits {how}; to see it, pass --init {values}"]
    return []
