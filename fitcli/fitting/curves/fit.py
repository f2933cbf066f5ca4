"""One fit of a curve: find its lowest minimum, judge that, and say what else fits as well."""

from typing import NamedTuple

import numpy as np

from fitcli.arrays import Array
from fitcli.core.numerics.matrix import Rows
from fitcli.core.solvers.marquardt import lengths
from fitcli.errors import DataError
from fitcli.fitting.curves import diagnosis
from fitcli.fitting.curves.canonical import exact_tie
from fitcli.fitting.curves.curve import Curve
from fitcli.fitting.curves.diagnosis import Diagnosis
from fitcli.fitting.curves.minimum import Minimiser
from fitcli.fitting.curves.refinement import CONVERGED, CurveObjective, Information, Refinement, information
from fitcli.fitting.curves.search import SAME_COST
from fitcli.fitting.curves.settings import Settings

_RIVAL_VARIANCES = 4  # χ² at 95%: the data can't reject a minimum whose cost is within this many residual variances
_NEGLIGIBLE = 100  # a term within this many roundings of 0 is not there
_EXACT_FIT = 1e-6  # as a share of y; where huge terms cancel, rounding is larger, but the fit is not exact
_DROWNED = 1e-2  # where rounding alone moves the curve by this share of y, any point looks settled


class CurveFit(NamedTuple):
    theta: Array
    squares: float  # 2 Σ w loss, which for least squares is the weighted sum of squared residuals
    failure: Diagnosis | None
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
    minimiser = Minimiser(curve, rows, settings)
    best, *others = minimiser.refinements()
    # A factor held at 0 has taken its whole term out of the fit, along with any row at which that has no value.
    if 0 in settings.holds.values() and (row := diagnosis.first_undefined(curve, rows, best.point)):
        raise diagnosis.OutsideDomainError(curve, row, diagnosis.DOMAIN_HINT)
    objective = minimiser.objective(rows, is_robust=False)  # the errors rest on the rows' own weights
    theta = best.point.copy()
    absent = _absent_terms(objective, best)
    theta[absent] = 0
    at = objective.linearise(theta) if absent or settings.loss is not None else best.at
    free = np.flatnonzero(minimiser.box.low < minimiser.box.high).tolist()
    on_bound = [j for j in minimiser.form.free if theta[j] in (minimiser.box.low[j], minimiser.box.high[j])]
    estimated = [j for j in free if j not in on_bound]
    known = information(at.jacobians[0], estimated)
    failure = _failure(minimiser, best, theta, known, estimated)
    if known.undetermined and not failure:
        always = diagnosis.always_undetermined(minimiser.projection, estimated, known.rank)
        known = known._replace(undetermined=sorted(always.union(known.undetermined)))
    notices = [f"{curve.parameters[j]} ended on its bound, {theta[j]:g}, so it has no standard error" for j in on_bound]
    if not failure:
        notices += _undetermined_notices(minimiser, known.undetermined) or _rival_notices(
            minimiser, best, others, known
        )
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


def _absent_terms(objective: CurveObjective, best: Refinement) -> list[int]:
    """The linear parameters that an exact fit needs only for its rounding. What they multiply is then unknown."""
    sizes = np.abs(best.point) * lengths(best.at.jacobians[0])
    negligible = min(_NEGLIGIBLE * objective.noise(best.at), _EXACT_FIT * objective.y_length)
    if not best.has_converged or np.sqrt(best.cost) > negligible:
        return []
    shaped = [j for j in objective.form.linear if objective.form.slopes[j].parameters]
    return [j for j in shaped if sizes[j] <= negligible and objective.box.low[j] <= 0 <= objective.box.high[j]]


def _failure(
    minimiser: Minimiser, best: Refinement, theta: Array, known: Information, estimated: list[int]
) -> Diagnosis | None:
    curve, sample, projection = minimiser.curve, minimiser.sample, minimiser.projection_at(theta)
    if best.ran_out and not best.has_converged and minimiser.settings.most_steps is not None:
        return Diagnosis("iteration_limit", "the fit had not settled when its steps ran out", "raise --iters")
    if failure := _constant_target(minimiser, known):
        return failure
    objective = minimiser.objective(minimiser.rows)
    has_converged = best.has_converged and objective.noise(best.at) <= _DROWNED * objective.y_length
    is_minimum = has_converged and not known.undetermined
    if failure := diagnosis.out_of_range(curve, theta, minimiser.form.free, is_minimum):
        return _far_origin(minimiser) or failure
    if is_minimum:
        # At the edge of a square root the slope is so steep that the fit looks settled, with a tiny error.
        errors = np.sqrt(best.cost / minimiser.rows.size) / lengths(best.at.jacobians[0])
        failure = diagnosis.domain_edge(curve, projection, theta, nudges=1e-3 * errors)
        is_blurred = objective.noise(best.at) > np.sqrt(CONVERGED * best.cost)  # rounding could hide that it is moving
        return failure or (diagnosis.runaway(curve, projection, theta) if is_blurred else None)
    next_step = objective.directions(best.at).gauss_newton()[0]
    if failure := diagnosis.domain_edge(curve, projection, theta, nudges=1e-6 * next_step):
        return failure
    if has_converged:
        rank = diagnosis.rank_at(curve, projection, sample, theta, estimated)
        if rank >= diagnosis.usual_rank(curve, projection, estimated):
            return None
    failure = (
        _far_origin(minimiser)
        or diagnosis.cancellation(curve, projection, theta)
        or diagnosis.runaway(curve, projection, theta)
        or diagnosis.unsettled(curve, known)
    )
    if minimiser.settings.start:
        return Diagnosis(
            failure.status, f"from this start, {failure.reason}", "leave out --init to search from many starts"
        )
    return failure


def _constant_target(minimiser: Minimiser, known: Information) -> Diagnosis | None:
    """With several columns, a constant y may be an implicit curve, such as a circle."""
    y = minimiser.sample.y
    may_be_implicit = len(minimiser.curve.columns) > 1 and not known.undetermined
    if not minimiser.form.nonlinear or may_be_implicit or np.ptp(y) > 0:
        return None
    if any(minimiser.rows.each(lambda batch: (batch.y != y[0]).any())):
        return None
    return Diagnosis(
        "stalled", f"y is {y[0]:g} in every row, so the data show nothing of the curve's shape", "check -y"
    )


def _far_origin(minimiser: Minimiser) -> Diagnosis | None:
    """A column far from 0 is to blame if the same curve fits once the column is brought near."""
    far = diagnosis.far_column(minimiser.curve, minimiser.sample)
    if far is None or minimiser.settings.start:
        return None
    try:
        if _fit(minimiser.curve, Rows.of(diagnosis.brought_near(minimiser.sample)), minimiser.settings).failure:
            return None
    except DataError:
        return None
    reason = f"{far[0]} is so far from 0, for its spread, that this formula overflows or loses its digits"
    return Diagnosis("imprecise", reason, diagnosis.origin_hint(minimiser.curve, *far))


def _undetermined_notices(minimiser: Minimiser, positions: list[int]) -> list[str]:
    if not positions:
        return []
    curve = minimiser.curve
    names = curve.names(positions)
    if minimiser.form.jumps.issuperset(positions):
        return [f"a jump fits as well anywhere between two rows, so there is no standard error for {names}"]
    if len(positions) == 1:
        return [f"the data don't determine {names}: other values fit as well, so it has no standard error"]
    return [f"the data can't tell {names} apart: other values fit as well, so they have no standard errors; --hold one"]


def _rival_notices(minimiser: Minimiser, best: Refinement, others: list[Refinement], known: Information) -> list[str]:
    """Of other parameters that draw the very same curve, and of another curve that fits about as well."""

    def to_see(point: Array) -> str:
        values = (f"{minimiser.curve.parameters[j]}={point[j]:.6g}" for j in minimiser.form.free)
        return f"pass --init {','.join(values)}"

    notices = []
    if not minimiser.settings.is_named and (tie := exact_tie(minimiser.projection, best.point)) is not None:
        notices.append(f"other parameters draw exactly the same curve; if you mean those, {to_see(tie)}")
    floor = minimiser.projection.floor
    variance = best.cost / max(minimiser.rows.size - known.rank, 1)
    margins = 0.1 * lengths(known.cov_factor) * np.sqrt(variance) + 1e-6 * np.abs(best.point)
    for other in others:
        is_close = abs(other.cost - best.cost) <= _RIVAL_VARIANCES * variance + floor
        if other.has_converged and is_close and (np.abs(other.point - best.point) > margins).any():
            excess = other.cost / best.cost - 1 if best.cost > floor else 0.0
            how = "as well" if excess < SAME_COST else f"nearly as well, with J {100 * excess:.2g}% higher"
            return [*notices, f"another minimum fits {how}; to see it, {to_see(other.point)}"]
    return notices
