"""One fit of a curve: find its lowest minimum, judge that, and say what else fits as well."""

from dataclasses import replace
from itertools import product

import numpy as np

from fitcli.arrays import Array
from fitcli.core.numerics.double_double import DoubleDouble
from fitcli.core.numerics.matrix import Batch, Rows
from fitcli.core.solvers.driver import History
from fitcli.core.solvers.marquardt import lengths
from fitcli.errors import DataError
from fitcli.fitting.curves import diagnosis
from fitcli.fitting.curves.canonical import exact_tie
from fitcli.fitting.curves.diagnosis import Diagnosis
from fitcli.fitting.curves.fitter import CurveFitter
from fitcli.fitting.curves.losses import Likelihood
from fitcli.fitting.curves.refinement import CONVERGED, CurveObjective, Information, Refinement, information
from fitcli.fitting.curves.search import SAME_COST
from fitcli.fitting.solution import Failure, Solution
from fitcli.formula.curve_parser import NAMED_CURVES

RIVAL_VARIANCES = 4  # χ² at 95%: the data can't reject a minimum whose cost is within this many residual variances
_NEGLIGIBLE = 100  # a term within this many roundings of 0 is not there
_EXACT_FIT = 1e-6  # as a share of y; where huge terms cancel, rounding is larger, but the fit is not exact
_PRESSED = 1e-4  # a mean with a smaller standard error is at an end of its range by the shape of the curve
_NO_PLATEAU = 1e-6  # of its standard error: a plateau this close to 0 is off it only by the margin of the likelihood
_DROWNED = 1e-2  # where rounding alone moves the curve by this share of y, any point looks settled


def fit_curve(fitter: CurveFitter, weight: float) -> Solution:
    """`weight` is m, the rows' total weight, by which J is divided."""
    with np.errstate(all="ignore"):
        solution, undetermined = _fit(fitter, weight)
        if undetermined and not (solution.failure or fitter.start or fitter.named):
            return _with_round_values(fitter, weight, solution, undetermined)
        return solution


def _with_round_values(fitter: CurveFitter, weight: float, solution: Solution, undetermined: list[int]) -> Solution:
    """Of the many equal answers, the one with 0 or 1 for the last parameters that the data leave open."""
    table, still_open = fitter.parameters, undetermined
    for position, value in product(reversed(undetermined), (0.0, 1.0)):
        if position not in still_open or not fitter.box.low[position] <= value <= fitter.box.high[position]:
            continue
        holding = table._replace(held={**table.held, position: value})
        try:
            held, left_open = _fit(replace(fitter, parameters=holding), weight)
        except DataError:
            continue
        if _rank(held) == _rank(solution) and held.cost <= solution.cost * (1 + SAME_COST):
            table, still_open = holding, left_open
            solution = held._replace(without_error=solution.without_error, notices=solution.notices)
    return solution


def _rank(solution: Solution) -> int | None:
    return None if solution.cov_factor is None else solution.cov_factor.shape[1]


def _fit(fitter: CurveFitter, weight: float) -> tuple[Solution, list[int]]:
    """Also gives the parameters that the data don't determine."""
    curve, box = fitter.curve, fitter.box
    best, *others = fitter.refinements()
    # A factor held at 0 has taken its whole term out of the fit, along with any row at which that has no value.
    if 0 in fitter.parameters.held.values() and (row := diagnosis.first_undefined(curve, fitter.rows, best.point)):
        raise diagnosis.OutsideDomainError(curve, row, diagnosis.DOMAIN_HINT)
    objective = _for_errors(fitter, best.point)
    theta = best.point.copy()
    absent = _absent_terms(objective, best)
    theta[absent] = 0
    at = objective.linearise(theta) if absent or fitter.curve_loss else best.at
    on_bound = [j for j in fitter.form.free if theta[j] in (box.low[j], box.high[j])]
    estimated = [j for j in np.flatnonzero(box.low < box.high).tolist() if j not in on_bound]
    known = information(at.triangles[:-1, :, 0], estimated)
    undetermined = known.undetermined
    notices = [f"{curve.parameters[j]} ended on its bound, {theta[j]:g}, so it has no standard error" for j in on_bound]
    found = _diagnose(fitter, best, theta, known, estimated)
    if undetermined and not found:
        undetermined = sorted({*undetermined, *diagnosis.always_undetermined(fitter.projection, estimated, known.rank)})
        notices.append(_undetermined_notice(fitter, undetermined))
    elif not found:
        notices += tie_notices(fitter, theta) + _rival_notices(fitter, best, others, known)
        if is_upside_down(fitter, theta):
            notices.insert(0, plateau_notice(fitter, theta))
    if fitter.likelihood and not found:
        diagnosis.check_possible(curve, fitter.likelihood, fitter.rows, theta)
        if at_end := _end_notices(fitter, fitter.likelihood, theta, known):
            notices += at_end
            theta[np.abs(theta) < _NO_PLATEAU * lengths(known.cov_factor)] = 0
    # A jump's place has no error, but it was estimated, so it takes a column and a degree of freedom.
    cov_factor = np.pad(known.cov_factor, ((0, 0), (0, len(fitter.form.jumps.intersection(undetermined)))))
    costs = np.array(best.costs) / (2 * weight)
    solution = Solution(
        method="lm",
        status=found.status if found else "converged",
        point=DoubleDouble(theta),
        theta=theta,
        cost=float(costs[-1]),
        iterations=len(costs) - 1,
        cov_factor=None if found else cov_factor,
        history=History(np.arange(len(costs)), costs, np.array(best.points)),
        notices=tuple(notices),
        failure=Failure(found.reason, found.hint) if found else None,
        without_error=np.array([j not in estimated or j in undetermined for j in range(len(theta))]),
    )
    return solution, undetermined


def _for_errors(fitter: CurveFitter, point: Array) -> CurveObjective:
    """Under Huber's loss the errors rest on the rows' own weights, and under a likelihood on the expected information.

    That is infinite for a row whose mean is at an end of its range, though the row tells nothing, so it is left out.
    """

    def without_ends(batch: Batch) -> Batch:
        assert fitter.likelihood is not None
        return batch._replace(
            weights=batch.weighted(~fitter.likelihood.is_at_end(fitter.curve.evaluate(batch.x, point)))
        )

    return fitter.objective_under(
        fitter.likelihood, fitter.rows.mapped(without_ends) if fitter.likelihood else fitter.rows
    )


def _end_notices(fitter: CurveFitter, likelihood: Likelihood, theta: Array, known: Information) -> list[str]:
    """Of a row at which the curve would go past the end of a mean's range if it could."""
    fitted, jacobian = fitter.curve.linearise(fitter.sample.x.dense, theta)
    errors = np.where(likelihood.is_at_end(fitted), lengths(jacobian.T @ known.cov_factor), 0.0)
    if errors.max() < _PRESSED:
        return []
    row = errors.argmax(axis=0, keepdims=True)
    place = diagnosis.row_text(fitter.curve, fitter.sample.take(row))
    stop = f"the curve stops at {abs(fitted[row][0]):.0f} where {place}, since a mean can go no further"
    return [f"{stop}, so the standard errors are only rough; consider a --hold on its plateau"]


def _absent_terms(objective: CurveObjective, best: Refinement) -> list[int]:
    """The linear parameters that an exact fit needs only for its rounding. What they multiply is then unknown."""
    sizes = np.abs(best.point) * lengths(best.jacobian)
    negligible = min(_NEGLIGIBLE * objective.noise(best.at), _EXACT_FIT * objective.y_length)
    if not best.has_converged or np.sqrt(best.cost) > negligible:
        return []
    shaped = [j for j in objective.form.linear if objective.form.slopes[j].parameters]
    return [j for j in shaped if sizes[j] <= negligible and objective.box.low[j] <= 0 <= objective.box.high[j]]


def _diagnose(
    fitter: CurveFitter, best: Refinement, theta: Array, known: Information, estimated: list[int]
) -> Diagnosis | None:
    curve, sample, projection = fitter.curve, fitter.sample, fitter.projection_at(theta)
    if best.ran_out and not best.has_converged and fitter.most_steps is not None:
        return Diagnosis("iteration_limit", "the fit had not settled when its steps ran out", "raise --iters")
    if failure := _constant_target(fitter, known):
        return failure
    objective = fitter.objective(fitter.rows)
    has_converged = best.has_converged and objective.noise(best.at) <= _DROWNED * objective.y_length
    is_minimum = has_converged and not known.undetermined
    if failure := diagnosis.out_of_range(curve, theta, fitter.form.free, is_minimum):
        return _far_origin(fitter) or failure
    if is_minimum:
        # At the edge of a square root the slope is so steep that the fit looks settled, with a tiny error.
        errors = np.sqrt(best.cost / fitter.rows.size) / lengths(best.jacobian)
        failure = diagnosis.domain_edge(curve, projection, theta, nudges=1e-3 * errors)
        is_blurred = objective.noise(best.at) > np.sqrt(CONVERGED * best.cost)  # rounding could hide that it is moving
        return failure or (diagnosis.runaway(curve, projection, theta) if is_blurred else None)
    next_step = objective.gauss_newton(best.at)[0]
    if failure := diagnosis.domain_edge(curve, projection, theta, nudges=1e-6 * next_step):
        return failure
    if has_converged:
        rank = known.rank if fitter.likelihood else diagnosis.rank_at(curve, projection, sample, theta, estimated)
        if rank >= diagnosis.usual_rank(curve, projection, estimated):
            return None
    failure = (
        _far_origin(fitter)
        or diagnosis.cancellation(curve, projection, theta)
        or diagnosis.runaway(curve, projection, theta)
        or diagnosis.unsettled(curve, known)
    )
    if fitter.start:
        return Diagnosis(
            failure.status, f"from this start, {failure.reason}", "leave out --init to search from many starts"
        )
    return failure


def _constant_target(fitter: CurveFitter, known: Information) -> Diagnosis | None:
    """With several columns, a constant y may be an implicit curve, such as a circle."""
    y = fitter.sample.y
    may_be_implicit = len(fitter.curve.columns) > 1 and not known.undetermined
    if not fitter.form.nonlinear or may_be_implicit or np.ptp(y) > 0:
        return None
    if any(fitter.rows.each(lambda batch: (batch.y != y[0]).any())):
        return None
    return Diagnosis(
        "stalled", f"y is {y[0]:g} in every row, so the data show nothing of the curve's shape", "check -y"
    )


def _far_origin(fitter: CurveFitter) -> Diagnosis | None:
    """A column far from 0 is to blame if the same curve fits once the column is brought near."""
    far = diagnosis.far_column(fitter.curve, fitter.sample)
    if far is None or fitter.start:
        return None
    try:
        if fit_curve(replace(fitter, rows=Rows.of(diagnosis.brought_near(fitter.sample))), weight=1.0).failure:
            return None
    except DataError:
        return None
    reason = f"{far[0]} is so far from 0, for its spread, that this formula overflows or loses its digits"
    return Diagnosis("imprecise", reason, diagnosis.origin_hint(fitter.curve, *far))


def _undetermined_notice(fitter: CurveFitter, positions: list[int]) -> str:
    names = fitter.curve.names(positions)
    if fitter.form.jumps.issuperset(positions):
        return f"a jump fits as well anywhere between two rows, so there is no standard error for {names}"
    if len(positions) == 1:
        return f"the data don't determine {names}: other values fit as well, so it has no standard error"
    return f"the data can't tell {names} apart: other values fit as well, so they have no standard errors; --hold one"


def _to_see(fitter: CurveFitter, point: Array) -> str:
    return "pass --init " + ",".join(f"{fitter.curve.parameters[j]}={point[j]:.6g}" for j in fitter.form.free)


def tie_notices(fitter: CurveFitter, point: Array) -> list[str]:
    """A named curve needs none, as the manual gives the form of its answer."""
    if fitter.named or (tie := exact_tie(fitter.projection_at(point), point)) is None:
        return []
    return [f"other parameters draw exactly the same curve; if you mean those, {_to_see(fitter, tie)}"]


def is_upside_down(fitter: CurveFitter, points: Array) -> Array:
    """Marks the points (p, ...) at which a 5pl has its top below its bottom, unless the user's holds put it there."""
    held = {fitter.curve.parameters[position] for position in fitter.parameters.held}
    if fitter.named is not NAMED_CURVES["5pl"] or not held.isdisjoint(["top", "bottom", "hill"]):
        return np.zeros(points.shape[1:], bool)
    values = dict(zip(fitter.curve.parameters, points, strict=True))
    return np.asarray(values["top"] < values["bottom"])


def plateau_notice(fitter: CurveFitter, point: Array) -> str:
    """Unlike a 4pl, a 5pl is not the same curve with its plateaus exchanged, so that choice is left to the user."""
    other_sign = ":0" if point[fitter.curve.parameters.index("hill")] > 0 else "0:"
    return (
        "top is the lower plateau here, and bottom the upper; "
        f"for the 5pl that is skewed the other way, with top above bottom, pass --bound hill={other_sign}"
    )


def _rival_notices(fitter: CurveFitter, best: Refinement, others: list[Refinement], known: Information) -> list[str]:
    """Of another curve that fits about as well."""
    floor = fitter.projection.floor
    variance = best.cost / max(fitter.rows.size - known.rank, 1)
    if fitter.likelihood:  # Pearson's dispersion, since that cost has a constant in it
        squares = fitter.projection_at(best.point).costs(best.point[None, fitter.form.nonlinear])[0]
        variance = squares / max(len(fitter.sample.y) - known.rank, 1)
    margins = 0.1 * lengths(known.cov_factor) * np.sqrt(variance) + 1e-6 * np.abs(best.point)
    for other in others:
        is_close = abs(other.cost - best.cost) <= RIVAL_VARIANCES * variance + floor
        if is_close and (np.abs(other.point - best.point) > margins).any() and fitter.is_proper(other):
            excess = other.cost / best.cost - 1 if best.cost > floor else 0.0
            how = "as well" if excess < SAME_COST else f"nearly as well, with J {100 * excess:.2g}% higher"
            return [f"another minimum fits {how}; to see it, {_to_see(fitter, other.point)}"]
    return []
