"""Profile intervals: the values of a quantity at which the least cost over the parameters stays within a limit.

A quantity g(θ) is held at v by one more residual, g(θ) - v, with a heavy weight; a parameter is the simplest such g.
Each end of each interval is one problem of a batch. It walks out from the minimum, by Newton's method on the height
τ = √(rise in the cost / allowed rise). That is 1 at the end, and a straight line in v wherever Wald's interval is
right. Shapes: p parameters, k ends.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from fitcli.arrays import Array
from fitcli.core.solvers.marquardt import Box, Objective, Quadratics, Steps, clipped, column_lengths, minimise
from fitcli.fitting.curves.canonical import exchangeable_pairs
from fitcli.fitting.curves.projection import Projection
from fitcli.fitting.quantities import values_and_gradients
from fitcli.formula.expression import Expression

# Takes points (p, k) and the number of the quantity wanted at each. Gives the values (k,) and the gradients (p, k).
Quantities = Callable[[Array, Array], tuple[Array, Array]]

_STIFFNESS = 30  # to miss v by a whole stride costs the square of this, in allowed rises
_SETTLED = 1e-6  # of the allowed rise: a held fit that promises to gain less is done
_AT_THE_END = 3e-4  # from a height this near to 1, a last Newton step leaves an error of about its square
_JUST_OUTSIDE = 1.3  # a held fit that is higher may have left the valley, so no other starts from it
_GROWTH = 3  # of the stride, for as long as the profile stays low
_FAR = 1e4  # in Wald's half-widths, and in estimates: a profile that is still low so far out is open
_FAR_EDGE = 10  # and so is one that is flat this far out, up to a jump that only overflow makes
_NO_STRIDE = 1e-6  # of the way so far: the profile has met a jump, or the edge of the curve's domain
_NEAR_ZERO = 1e-6  # of the estimate: an end there is that of a scale, which the data leave open
_USUAL = 2  # where an end is further than this factor from Wald's, the fit's ends get a second opinion
_BEYOND = 1e-4  # of the way to an end: where the second opinion is taken
_LOWER = 1e-4  # of the allowed rise: a cost this far under the minimum's belongs to another minimum
_DROWNED = 1e-5  # of the allowed rise: a cost with more rounding than this is not to be trusted
_SAME_CURVE = 1e-9  # as a share of the cost
_BESIDE_ZERO = 1e-9  # of the estimate
_MOST_STRIDES, _MOST_STEPS, _MOST_WALKS = 80, 25, 3


class Intervals(NamedTuple):
    ends: Array  # (fits, quantities, 2); infinite where open, and NaN where Wald's must stand
    lower_points: dict[int, Array]  # for each fit whose profiles came upon a lower cost, the lowest such point


def quantities_of(expressions: Sequence[Expression], names: Sequence[str]) -> Quantities:
    """Expressions in the parameters of those names."""
    positions = {name: position for position, name in enumerate(names)}

    def quantities(points: Array, numbers: Array) -> tuple[Array, Array]:
        values, gradients = np.empty(len(numbers)), np.zeros(points.shape)
        for number in np.flatnonzero(np.bincount(numbers)).tolist():
            expression, places = expressions[number], np.flatnonzero(numbers == number)
            if expression.op == "parameter":
                position = positions[expression.name]
                values[places], gradients[position, places] = points[position, places], 1.0
                continue
            found, slopes = values_and_gradients([expression], names, points[:, places].T)
            values[places], gradients[:, places] = found[:, 0], slopes[:, 0].T
        return values, gradients

    return quantities


def mirrored_parameters(projection: Projection, point: Array) -> list[int]:
    """Those of a curve that must keep their sign: with the other, the curve is the same or has no value.

    So must one that has no way through 0, where exp(-x/tau) overflows.
    """
    nonlinear, curve = projection.form.nonlinear, projection.form.curve

    def has_pole(j: int) -> bool:
        beside_zero = (np.where(np.arange(len(point)) == j, side * _BESIDE_ZERO * point, point) for side in (1, -1))
        return not all(np.isfinite(curve.evaluate(projection.rows.x, each)).all() for each in beside_zero)

    shapes = point[nonlinear] * (1 - 2 * np.eye(len(nonlinear) + 1, len(nonlinear)))  # the last is the point's own
    *costs, own = projection.costs(shapes)
    is_mirrored = ~np.isfinite(costs) | (np.abs(costs - own) <= _SAME_CURVE * own)
    return [j for j, mirrored in zip(nonlinear, is_mirrored, strict=True) if mirrored or has_pole(j)]


def curve_intervals(
    objective: Objective, minima: Array, projection: Projection, quantities: Quantities, rises: Array, widths: Array
) -> Intervals:
    """`profile_intervals` from some minima (p, fits) of one curve. `projection` has the rows of the last fit."""
    return profile_intervals(
        objective,
        objective(minima, np.arange(len(rises))),
        projection.box,
        rises=rises,
        half_widths=widths,
        quantities=quantities,
        keeps_sign=mirrored_parameters(projection, minima[:, -1]),
        keeps_order=exchangeable_pairs(projection, minima[:, -1]),
        offsets=projection.form.offsets,
    )


def profile_intervals(
    objective: Objective,
    minima: Quadratics,
    box: Box,
    *,
    rises: Array,
    half_widths: Array,
    quantities: Quantities,
    keeps_sign: Sequence[int] = (),
    keeps_order: Sequence[Sequence[int]] = (),
    offsets: Sequence[int] = (),
) -> Intervals:
    """`objective` has a problem for each fit. `rises` is how far each fit's cost may rise: t² s², or z².

    `half_widths` are those of Wald's intervals, as (fits, quantities). One that is NaN is passed over.
    The parameters in `keeps_sign` may not pass 0, beyond which lies the mirror image of the same fit. For the same
    reason, the pairs in `keeps_order` may not pass each other. The `offsets` may not grow so large that the rest of
    the curve, in cancelling them, leaves a cost that is only rounding and may be low by luck.
    """
    ends = np.full((*half_widths.shape, 2), np.nan)
    # About how much the rounding of a parameter of size 1 moves the cost, in allowed rises.
    roundings = np.finfo(float).eps * column_lengths(minima.triangles) * np.sqrt(np.abs(minima.costs)) / rises
    is_visible = (np.abs(minima.points) * roundings).sum(axis=0) < _SETTLED  # in an exact fit, the rise is not
    fits, numbers, sides = np.nonzero(np.stack([(half_widths > 0) & is_visible[:, None]] * 2, axis=-1))
    signs, signed = 2.0 * sides - 1, list(keeps_sign)

    def on_branch(points: Array, walkers: Array) -> Quadratics:
        at = objective(points, fits[walkers])
        at.costs[(points[signed] * minima.points[signed][:, fits[walkers]] < 0).any(axis=0)] = np.inf
        for one, other in keeps_order:
            gaps = (minima.points[one] - minima.points[other])[fits[walkers]]
            at.costs[(points[one] - points[other]) * gaps < 0] = np.inf
        for offset in offsets:
            at.costs[np.abs(points[offset]) * roundings[offset, fits[walkers]] > _DROWNED] = np.inf
        return at

    def outward(points: Array, walkers: Array) -> tuple[Array, Array]:
        """A lower end is the upper end of -g."""
        values, gradients = quantities(points, numbers[walkers])
        return values * signs[walkers], gradients * signs[walkers]

    walk = _Walk(on_branch, outward, minima.take(fits), box, rises=rises[fits], half_widths=half_widths[fits, numbers])
    ends[fits, numbers, sides] = signs * walk.checked_ends(fits)
    lower = np.flatnonzero(walk.lowest.costs < minima.costs[fits] - _LOWER * rises[fits])
    highest_first = lower[np.argsort(-walk.lowest.costs[lower])]
    return Intervals(ends, {int(fits[end]): walk.lowest.points[:, end] for end in highest_first})


class _Held(NamedTuple):
    """Fits with the quantity held."""

    at: Quadratics
    values: Array  # of the quantity
    heights: Array  # τ
    slopes: Array  # of τ in the value; NaN unless the fit has settled and the profile rises

    def take(self, chosen: Array) -> "_Held":
        return _Held(self.at.take(chosen), self.values[chosen], self.heights[chosen], self.slopes[chosen])

    @property
    def newton(self) -> Array:
        """The value at which the height would be 1."""
        return np.asarray(self.values + (1 - self.heights) / self.slopes)


class _Walk:
    """Each walker seeks the upper end of one quantity."""

    def __init__(
        self,
        objective: Objective,
        quantities: Quantities,
        minima: Quadratics,
        box: Box,
        *,
        rises: Array,
        half_widths: Array,
    ) -> None:
        self._objective, self._quantities, self._minima, self._box = objective, quantities, minima, box
        self._rises, self._half_widths = rises, half_widths
        everyone = np.arange(len(rises))
        self._estimates = quantities(minima.points, everyone)[0]
        self.lowest = minima.take(everyone)
        # The furthest held fit that is known to be within the interval.
        self._inside = _Held(minima.take(everyone), self._estimates.copy(), np.zeros(len(rises)), 1 / half_widths)

    def checked_ends(self, fits: Array) -> Array:
        """A walk can be caught on a plateau, as when a slope has grown to a step. So where a fit is far from linear,
        its quantities are held just beyond their ends again, from the minimum and from where its other walks ended.
        """
        ends = self._ends(np.arange(len(fits)), self._half_widths)
        ratios = (ends - self._estimates) / self._half_widths
        is_unusual = np.isin(fits, fits[(ratios > _USUAL) | (ratios < 1 / _USUAL)])
        walkers = np.flatnonzero(is_unusual & np.isfinite(ends))
        for _ in range(_MOST_WALKS - 1):
            if not len(walkers):
                break
            # The walkers of a fit are next to each other. A walker paired with itself starts from the minimum.
            firsts, lasts = (np.searchsorted(fits, fits[walkers], side) for side in ("left", "right"))
            askers, others = walkers.repeat(lasts - firsts), np.concatenate(list(map(np.arange, firsts, lasts)))
            starts = self._inside.at.take(others)
            starts.put(askers == others, self._minima.take(walkers))
            ways = ends - self._estimates
            held = self._hold(askers, starts, (ends + _BEYOND * ways)[askers], ways[askers] / 10)
            proofs = np.flatnonzero((held.heights < 1 - _AT_THE_END) & (held.values > ends[askers]))
            proofs = proofs[np.argsort(-held.heights[proofs])]  # of several for one walker, the last counts
            self._advance(askers[proofs], held.take(proofs))
            walkers = np.flatnonzero(np.bincount(askers[proofs]))
            ends[walkers] = self._ends(walkers, ways[walkers] / 10)
            walkers = walkers[np.isfinite(ends[walkers])]
        return ends

    def _ends(self, walkers: Array, strides: Array) -> Array:
        """Infinite where they are open."""
        ends, asked = np.full(len(self._rises), np.inf), walkers
        starts, (has_risen, is_lost) = self._inside.at.take(walkers), np.zeros((2, len(ends)), bool)
        goals, spans, pulls = self._inside.values[walkers] + strides, strides, 1 / self._half_widths[walkers]
        for _ in range(_MOST_STRIDES):
            if not len(walkers):
                break
            # The cost pulls the quantity back from its target, by about τ τ′ (span / stiffness)².
            held = self._hold(walkers, starts, goals + np.clip(pulls * spans, 0, 1) * spans / _STIFFNESS**2, spans)
            strides = goals - self._inside.values[walkers]
            is_blocked = (held.heights < 1) & (goals - held.values > 0.9 * strides)
            self._advance(walkers, held)
            next_goals, comes_back = self._next_goals(walkers, held, goals, strides, is_blocked)

            inside, estimates = self._inside.values[walkers], self._estimates[walkers]
            way, half_widths = inside - estimates, self._half_widths[walkers]
            is_found = (np.abs(held.heights - 1) < _AT_THE_END) & (
                np.abs(held.newton - held.values) < (held.values - estimates) / 100
            )
            on_bound = (held.heights < 1) & self._is_on_bound(held.at.points, walkers)
            is_zero = np.abs(inside) < _NEAR_ZERO * np.abs(estimates)
            at_edge = ~(next_goals - inside > _NO_STRIDE * np.minimum(way, np.abs(inside)))
            is_far = way > np.where(at_edge, _FAR_EDGE, _FAR) * np.maximum(half_widths, np.abs(estimates))
            is_open = is_far | (is_zero & is_blocked)
            ends[walkers] = np.select([on_bound, is_found, is_open], [inside, held.newton, np.inf], inside)

            is_done = is_found | on_bound | is_open | at_edge
            starts = self._inside.at.take(walkers)
            starts.put(comes_back, held.at.take(np.flatnonzero(comes_back)))
            has_risen[walkers] |= held.heights >= 1
            is_lost[walkers] |= (held.heights >= 1) & np.isnan(held.slopes)
            if len(lost := np.flatnonzero(is_lost[walkers] & ~comes_back & ~is_done)):
                starts.put(lost, self._shifted(walkers[lost], starts.take(lost), next_goals[lost]))
            spans = np.maximum(np.minimum(np.abs(next_goals - goals), next_goals - inside), spans / 10)
            pulls = np.where(held.heights < _JUST_OUTSIDE, np.nan_to_num(held.slopes * held.heights), 0.0)
            going_on = np.flatnonzero(~is_done)
            walkers, goals, spans, pulls = (each[going_on] for each in (walkers, next_goals, spans, pulls))
            starts = starts.take(going_on)
        ends[walkers[~has_risen[walkers]]] = np.inf
        return ends[asked]

    def _hold(self, walkers: Array, starts: Quadratics, targets: Array, spans: Array) -> _Held:
        """`spans` are about the sizes of the strides, which set the weight of the extra residual."""
        rises = self._rises[walkers]
        weights = _STIFFNESS * np.sqrt(rises) / spans

        def extra_row(points: Array, among: Array) -> Array:
            values, gradients = self._quantities(points, walkers[among])
            return np.asarray(np.vstack([gradients, targets[among] - values]) * weights[among])

        at, _ = minimise(
            lambda points, among: self._objective(points, walkers[among]),
            starts,
            self._box,
            tolerances=_SETTLED * rises,
            most_steps=_MOST_STEPS,
            extra_row=extra_row,
        )
        # The last Gauss-Newton step is taken on paper. What is then left of the residual is Lagrange's multiplier.
        row = extra_row(at.points, np.arange(len(walkers)))
        steps = Steps(at, self._box, column_lengths(at.triangles), row)
        is_settled = steps.decrements <= _SETTLED * rises
        misses = row[-1] - np.where(is_settled, (row[:-1] * steps.gauss_newton()).sum(axis=0), 0.0)
        costs = np.where(is_settled, steps.costs - steps.decrements - misses**2, at.costs)
        heights = np.sqrt(np.maximum(costs - self._minima.costs[walkers], 0) / rises)
        slopes = misses * weights / (rises * heights)
        return _Held(at, targets - misses / weights, heights, np.where(slopes > 0, slopes, np.nan))

    def _shifted(self, walkers: Array, starts: Quadratics, goals: Array) -> Quadratics:
        """With the quantity moved to its goal and nothing else, since on a plateau a step flings the rest away."""
        values, gradients = self._quantities(starts.points, walkers)
        directions = gradients / np.square(column_lengths(self._minima.take(walkers).triangles))
        directions = np.where(gradients == 0, 0.0, directions)
        points = starts.points + directions * (goals - values) / (directions * gradients).sum(axis=0)
        shifted = self._objective(clipped(points, self._box), walkers)
        undefined = np.flatnonzero(~np.isfinite(shifted.costs))
        shifted.put(undefined, starts.take(undefined))
        return shifted

    def _advance(self, walkers: Array, held: _Held) -> None:
        further = np.flatnonzero((held.heights < 1) & (held.values > self._inside.values[walkers]))
        self._inside.at.put(walkers[further], held.at.take(further))
        self._inside.values[walkers[further]] = held.values[further]
        self._inside.heights[walkers[further]] = held.heights[further]
        lower = np.flatnonzero(held.at.costs < self.lowest.costs[walkers])
        self.lowest.put(walkers[lower], held.at.take(lower))

    def _next_goals(
        self, walkers: Array, held: _Held, goals: Array, strides: Array, is_blocked: Array
    ) -> tuple[Array, Array]:
        """And which of them are steps back from just outside the interval."""
        inside, inside_heights = self._inside.values[walkers], self._inside.heights[walkers]
        onward = np.fmin(held.newton, inside + _GROWTH * strides)
        shares = np.clip((1 - inside_heights) / (held.heights - inside_heights), 0.2, 0.9)
        secant = inside + np.where(is_blocked, 0.2, shares) * (goals - inside)
        comes_back = (held.heights >= 1) & (held.heights < _JUST_OUTSIDE) & (held.newton > inside)
        goals = np.select([(held.heights < 1) & ~is_blocked, comes_back], [onward, held.newton], secant)
        return goals, comes_back

    def _is_on_bound(self, points: Array, walkers: Array) -> Array:
        """Whether a bound that the user gave stops the quantity from growing."""
        gradients, low, high = self._quantities(points, walkers)[1], self._box.low[:, None], self._box.high[:, None]
        is_stopped = np.where(gradients > 0, points >= high, points <= low)
        return np.asarray((is_stopped | (gradients == 0)).all(axis=0) & gradients.any(axis=0))
