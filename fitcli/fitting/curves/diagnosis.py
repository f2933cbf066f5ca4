"""Why a fit has no answer to trust. Each check runs on the sample, and only once something looks wrong."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from fitcli.arrays import Array
from fitcli.core.numerics.matrix import Batch, Matrix, Rows
from fitcli.core.solvers.driver import Status
from fitcli.core.solvers.marquardt import lengths
from fitcli.errors import DataError
from fitcli.fitting.curves.curve import Curve
from fitcli.fitting.curves.losses import Likelihood
from fitcli.fitting.curves.projection import Projection
from fitcli.fitting.curves.refinement import Information, information
from fitcli.fitting.curves.search import SAME_COST, ordinary_points
from fitcli.formula.derivatives import derivative
from fitcli.formula.expression import call, number

_FAR = 30  # a column this many spans from 0 can cost a formula its range or its digits
_CANCELLING = 1e4  # terms this many times the size of y are no longer a description of it
_EXTREME = 1e140  # a parameter past this, or under its inverse, is suspect: its square is barely a double
_LARGEST = 1e295  # past this, its slope and its standard error may not be doubles either
_UNNOTICED = 1e-4  # a change in the curve, as a share of the range of y
_PROBE_STEPS = 30
DOMAIN_HINT = "leave such rows out with --where, or change the curve"


class Diagnosis(NamedTuple):
    status: Status
    reason: str
    hint: str


class OutsideDomainError(DataError):
    """The curve has no value at a row. Whoever knows the input can turn `place` into a line."""

    def __init__(self, curve: Curve, row: Batch, hint: str, problem: str = "has no value") -> None:
        super().__init__(f"the curve {curve.expression.text} {problem} at {row_text(curve, row)}", hint)
        self.place = None if row.places is None else int(row.places[0])


def row_text(curve: Curve, row: Batch) -> str:
    return ", ".join(f"{name} = {value:.15g}" for name, value in zip(curve.columns, row.x.dense[:, 0], strict=True))


def first_undefined(curve: Curve, rows: Rows, point: Array) -> Batch | None:
    """The first row at which the curve has no value."""
    for undefined in rows.each(lambda batch: batch.take(np.flatnonzero(~np.isfinite(curve.evaluate(batch.x, point))))):
        if len(undefined.y):
            return undefined.take(slice(1))
    return None


def check_possible(curve: Curve, likelihood: Likelihood, rows: Rows, point: Array) -> None:
    """Refuses a fit that gives some row no chance, as a mean of 0 does a count of 1."""

    def impossible(batch: Batch) -> Batch:
        return batch.take(np.flatnonzero(likelihood.is_impossible(curve.evaluate(batch.x, point), batch.y))[:1])

    for row in rows.each(impossible):
        if len(row.y):
            problem = f"gives no chance to y = {row.y[0]:g}, as it is {curve.evaluate(row.x, point)[0]:.2g}"
            hint = "give the curve a background, as c is in c + (1 - c)*share, or leave such rows out with --where"
            raise OutsideDomainError(curve, row, hint, problem)


def hardest_row(projection: Projection, start: Mapping[int, float]) -> Batch:
    """The row at which the fewest candidates have a value."""
    points = ordinary_points(projection)
    points[:, list(start)] = list(start.values())
    values = projection.form.curve.values_at(projection.rows.x.dense, points)
    is_defined = np.isfinite(np.atleast_2d(values(projection.form.expression)))
    return projection.rows.take(is_defined.sum(axis=0).argmin(keepdims=True))


def usual_rank(curve: Curve, projection: Projection, positions: list[int]) -> int:
    """The Jacobian's rank at ordinary points. Where it is short there too, the cause is the formula or the rows."""
    rows = brought_near(projection.rows)  # or the digits lost to a far origin would pass for redundancy
    points = ordinary_points(Projection(projection.form, rows, projection.box))
    return max(rank_at(curve, projection, rows, point, positions) for point in points)


def always_undetermined(projection: Projection, positions: list[int], rank: int) -> set[int]:
    """Those undetermined at ordinary points of that rank. At an extreme point, some may seem to be determined."""
    curve = projection.form.curve
    jacobians = curve.linearise(projection.rows.x.dense, ordinary_points(projection))[1]
    found = [information(jacobian, positions) for jacobian in jacobians]
    if max(known.rank for known in found) != rank:
        return set()
    return {position for known in found if known.rank == rank for position in known.undetermined}


def brought_near(rows: Batch) -> Batch:
    """With each column that is far from 0 made to start just above it."""
    near = [x - x.min() + np.ptp(x) / 100 if _is_far(x) else x for x in rows.x.dense]
    return rows._replace(x=Matrix.of_dense(np.array(near)))


def _is_far(x: Array) -> bool:
    return bool(np.abs(x).min() > _FAR * np.ptp(x) > 0)


def rank_at(curve: Curve, projection: Projection, rows: Batch, point: Array, positions: list[int]) -> int:
    """With each linear parameter that is 0 given a value, so that it hides no others."""
    point = point.copy()
    for position in projection.form.linear:
        point[position] = point[position] or 1 + position / np.pi
    return information(curve.jacobian(rows.x, point).dense, positions).rank


def far_column(curve: Curve, rows: Batch) -> tuple[str, float] | None:
    """A column that is far from 0 for its spread, and its least value, unless the formula subtracts a number."""
    shifts = [node.args for node in curve.expression.nodes() if node.op == "-"]
    shifted = {left.name for left, right in shifts if right.op in ("number", "quoted") and not left.args}
    for name, x in zip(curve.columns, rows.x.dense, strict=True):
        if name not in shifted and _is_far(x):
            return name, float(x.min())
    return None


def origin_hint(curve: Curve, name: str, first: float) -> str:
    [leaf] = {node for node in curve.expression.nodes() if node.name == name and node.op != "parameter"}
    shifted = curve.expression.substitute({leaf: call("-", leaf, number(first))})
    return f"count {name} from its first value: --curve '{shifted.text}'"


def out_of_range(curve: Curve, point: Array, free: list[int], is_minimum: bool) -> Diagnosis | None:
    """A parameter near the end of a double's range. At a true minimum it may be, as a is in a*2^(year/T)."""
    limit = _LARGEST if is_minimum else _EXTREME
    for position in free:
        name, value = curve.parameters[position], point[position]
        if value and not 1 / limit < abs(value) < limit:
            reason = f"{name} runs off to {'0' if abs(value) < 1 else 'infinity'}: it had reached {value:.0e}"
            return Diagnosis("unbounded", reason, "try a curve that suits the data better, or other units")
    return None


def runaway(curve: Curve, projection: Projection, point: Array) -> Diagnosis | None:
    """A parameter that can go to infinity, or to a 0 at which the curve breaks down, while J falls or stays."""
    form = projection.form
    level = projection.costs(point[None, form.nonlinear])[0] * (1 + SAME_COST) + projection.floor

    def stays_low(position: int, factor: float) -> bool:
        moved = point.copy()
        moved[position] *= factor
        if projection.box.clip(moved)[position] != moved[position]:
            return False
        box = projection.box.holding(position, moved[position])
        _, costs = Projection(form, projection.rows, box).descend(moved[None, form.nonlinear], _PROBE_STEPS, 1e-9)
        return bool(costs[0] <= level)

    for position in form.nonlinear:
        for factor in (2.0, 1e3, 1e12):  # on a plateau, it takes a long way back to see J rise
            outward, inward = stays_low(position, factor), stays_low(position, 1 / factor)
            if not (outward and inward):
                break
        if outward and not inward:
            limit = "infinity" if point[position] > 0 else "minus infinity"
        elif inward and not outward and _breaks_down_at_zero(curve, projection, point, position):
            limit = "0"
        else:
            continue
        name = curve.parameters[position]
        hint = f"try a simpler curve, or --hold {name}=VALUE, or --bound {name}=LOW:HIGH"
        return Diagnosis("unbounded", f"{name} runs off to {limit} as J falls, so it has no best value", hint)
    return None


def is_scale(curve: Curve, rows: Batch, point: Array) -> Array:
    """Marks the parameters that can't be 0, since the curve has no slope in them there, as with a width."""
    marks = np.zeros(len(point), bool)
    for position in np.flatnonzero(point).tolist():
        zeroed = curve.values(rows.x.dense, dict(enumerate(point)) | {position: np.zeros(())})
        marks[position] = not np.isfinite(zeroed(derivative(curve.simplified, curve.leaves[position]))).all()
    return marks


def _breaks_down_at_zero(curve: Curve, projection: Projection, point: Array, position: int) -> bool:
    """Whether it is a scale, or a rate without which the curve loses a linear term."""
    if is_scale(curve, projection.rows, point)[position]:
        return True
    zeroed = np.where(np.arange(len(point)) == position, 0.0, point)
    residuals = projection.completed(np.array([point, zeroed])[:, projection.form.nonlinear])[1]
    return not lengths(residuals[1]) <= 2 * lengths(residuals[0]) + np.sqrt(projection.floor)


def cancellation(curve: Curve, projection: Projection, point: Array) -> Diagnosis | None:
    """Linear terms far larger than the data, as when an exponential flattens towards a straight line."""
    form = projection.form

    def term_sizes(shape: Array) -> Array:
        solved = projection.completed(shape[None])[0][0]
        slopes = curve.jacobian(projection.rows.x, solved).dense
        return np.asarray(np.abs(solved) * lengths(slopes))[form.linear]

    shape = point[form.nonlinear]
    sizes = np.abs(point[form.linear]) * lengths(curve.jacobian(projection.rows.x, point).dense[form.linear])
    huge = [j for j, size in zip(form.linear, sizes, strict=True) if size > _CANCELLING * lengths(projection.rows.y)]
    if len(huge) < 2:
        return None
    reason = f"{curve.names(huge)} run off to infinity and cancel each other"
    for index, position in enumerate(form.nonlinear):
        is_this = np.arange(len(shape)) == index
        smaller, larger = (term_sizes(np.where(is_this, shape * factor, shape)).max() for factor in (0.01, 100))
        if min(smaller, larger) < sizes.max() / 10 < max(smaller, larger):
            reason += f", while {curve.parameters[position]} goes to {'infinity' if smaller < larger else '0'}"
            break
    return Diagnosis("unbounded", reason, "the data follow a simpler curve: try one, or --hold a parameter")


def domain_edge(curve: Curve, projection: Projection, point: Array, nudges: Array) -> Diagnosis | None:
    """A row that loses its value when a parameter is nudged, by that much or in its ninth digit."""
    for position in projection.form.nonlinear:
        if point[position] in (projection.box.low[position], projection.box.high[position]):
            continue
        nudge = np.zeros(len(point))
        nudge[position] = 1e-9 * abs(point[position]) + abs(nudges[position])
        if nudge[position] > abs(point[position]) / 2 and not _is_all_but_zero(curve, projection.rows, point, position):
            nudge[position] = 1e-9 * abs(point[position])  # on a plateau the step is huge, and says nothing of an edge
        above, below = (first_undefined(curve, Rows.of(projection.rows), point + side * nudge) for side in (1, -1))
        if above and below:  # it had one only by luck, as a negative number has a whole power
            raise OutsideDomainError(curve, above, DOMAIN_HINT)
        if row := above or below:
            name = curve.parameters[position]
            reason = f"{name} stopped at the edge of the curve's domain: past it, {row_text(curve, row)} has no value"
            return Diagnosis(
                "stalled", reason, f"leave that row out with --where, or --hold {name}={point[position]:g}"
            )
    return None


def _is_all_but_zero(curve: Curve, rows: Batch, point: Array, position: int) -> bool:
    """Whether the rows would hardly notice if the parameter were 0, but for those at 0 themselves, as in x^b."""
    zeroed = np.where(np.arange(len(point)) == position, 0.0, point)
    changes = np.abs(curve.evaluate(rows.x, zeroed) - curve.evaluate(rows.x, point))
    return bool((changes[rows.x.dense.all(axis=0)] <= _UNNOTICED * np.ptp(rows.y)).all())


def unsettled(curve: Curve, known: Information) -> Diagnosis:
    """For a fit that stopped short for none of the simpler reasons."""
    moving = known.undetermined or known.weakest or list(range(len(curve.parameters)))
    if len(moving) == 1:
        reason = f"the search did not settle: J hardly depends on {curve.names(moving)} here"
    else:
        reason = f"the search did not settle: {curve.names(moving)} make up for each other, and may run off to infinity"
    return Diagnosis("stalled", reason, "try a simpler curve, or fix one of its parameters with --hold")
