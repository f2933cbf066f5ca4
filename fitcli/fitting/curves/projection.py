"""Variable projection (Golub and Pereyra): the sum of squares as a function of the nonlinear parameters alone.

The parameters that enter a curve linearly are solved for at each point, which leaves fewer to search. A "shape" is
the values of the nonlinear ones. In the sizes of arrays, there are k points and n rows.
"""

import math
from collections.abc import Mapping
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np

from fitcli.arrays import Array
from fitcli.core.numerics.matrix import Batch
from fitcli.core.solvers.marquardt import RANK_TOLERANCE, Box, Quadratics, lengths, minimise, triangulate
from fitcli.fitting.curves.curve import Curve
from fitcli.formula.derivatives import STEPS, corners, derivative
from fitcli.formula.expression import TWO, ZERO, Expression, Values, number

WAVES = ("sin", "cos", "tan")


class Separable:
    """expression = rest + Σ θj × terms[j], over the linear j. Only the nonlinear parameters are in `rest` and `terms`.

    The expression is the curve's, perhaps with some parameters held. Positions are those of the whole curve.
    """

    def __init__(self, curve: Curve, expression: Expression) -> None:
        self.curve, self.expression = curve, expression
        self.free = sorted(curve.positions(expression))
        self.slopes = {position: derivative(expression, curve.leaves[position]) for position in self.free}
        # A parameter that moves a jump, as k does in (x > k), can have a slope of 0 without being linear.
        self.jumps = {j for part in expression.nodes() if part.op in STEPS for j in curve.positions(part)}
        smooth = [position for position in self.free if position not in self.jumps]
        choices = [self._jointly_linear(smooth[first:] + smooth[:first]) for first in range(len(smooth))]
        largest: list[int] = max(choices, key=len, default=[])
        # Terms that are the same at every point come first, so that they are made orthogonal only once.
        self.linear = sorted(largest, key=lambda j: (bool(self.slopes[j].parameters), j))
        self.nonlinear = [position for position in self.free if position not in self.linear]
        self.terms = [self.slopes[position] for position in self.linear]
        self.rest = expression.substitute({curve.leaves[j]: ZERO for j in self.linear}).simplify()
        self.waves = list(dict.fromkeys(part for part in expression.nodes() if part.op in WAVES))
        self.corners = corners(expression)

    def holding(self, held: Mapping[int, float]) -> "Separable":
        numbers = {self.curve.leaves[position]: number(value) for position, value in held.items()}
        return separable(self.curve, self.expression.substitute(numbers).simplify())

    @cached_property
    def offsets(self) -> list[int]:
        """The parameters that are added to the rest of the curve as they are, such as c in a*exp(-x/tau) + c."""

        def addends(f: Expression) -> list[Expression]:
            return [part for arg in f.args for part in addends(arg)] if f.op in ("+", "-", "neg") else [f]

        return [j for j in self.free if any(part is self.curve.leaves[j] for part in addends(self.expression))]

    @cached_property
    def multiplies_waves(self) -> bool:
        """Whether some term has a wave times another, or times itself."""

        def has_wave(f: Expression) -> bool:
            return any(part.op in WAVES for part in f.nodes())

        products = [part.args for part in self.expression.nodes() if part.op == "*"]
        squares = [part.args[:1] for part in self.expression.nodes() if part.op == "^" and part.args[1] is TWO]
        return any(all(map(has_wave, factors)) for factors in products + squares)

    @cached_property
    def has_drifting_wave(self) -> bool:
        """Whether several parameters set the frequency of some wave, as in sin(w*x + k*x^2)."""
        return any(sum(not self.phase_rate(j) for j in self.curve.positions(wave)) > 1 for wave in self.waves)

    def _jointly_linear(self, order: list[int]) -> list[int]:
        """In a*b*x either is linear, but not both, so the result depends on the order."""
        chosen: list[int] = []
        for position in order:
            together = [position, *chosen]
            if all(self.curve.positions(self.slopes[j]).isdisjoint(together) for j in together):
                chosen.append(position)
        return chosen

    def phase_rate(self, position: int) -> Expression | None:
        """If the parameter only shifts a wave, the radians by which one unit of it does so: -w for sin(w*(x - s))."""
        leaf = self.curve.leaves[position]
        for wave in self.waves:
            rate = derivative(wave.args[0], leaf)
            if rate is not ZERO and not rate.columns and leaf.name not in rate.parameters:
                return rate
        return None

    def value_at(self, part: Expression, point: Array) -> float:
        """For a part that has no column in it."""
        return float(Values(dict(zip(self.curve.leaves, point, strict=True)))(part))


separable = lru_cache(maxsize=64)(Separable)


class Wave(NamedTuple):
    """a × sin(u + rate × phase), or the same with a cosine, where a and the phase appear nowhere else."""

    amplitude: int
    phase: int
    rate: Expression


class LinearPhases:
    """The same curve with each a sin(u + φ) written as α sin u + β cos u, where α = a cos φ and β = a sin φ.

    That makes the phase linear, and frees it from the frequency, to which it is tightly bound when x is far from 0.
    α takes the amplitude's position and β the phase's.
    """

    def __init__(self, original: Separable, bounded: frozenset[int]) -> None:
        self.waves: list[Wave] = []
        curve, expression = original.curve, original.expression
        for phase in original.nonlinear:
            wave = _wave_of(original, phase)
            if wave is None or not bounded.isdisjoint([wave.amplitude, phase]):
                continue
            if any(wave.amplitude == other.amplitude for other in self.waves):
                continue
            leaf = curve.leaves[phase]
            quarter_turned = derivative(original.slopes[wave.amplitude], leaf) / wave.rate
            expression = expression.substitute({leaf: ZERO}) + leaf * quarter_turned.substitute({leaf: ZERO})
            self.waves.append(wave)
        self.form = separable(curve, expression.simplify())

    def from_original(self, point: Array) -> Array:
        unphased = point.copy()
        for amplitude, phase, rate in self.waves:
            angle = point[phase] * self.form.value_at(rate, point)
            unphased[[amplitude, phase]] = point[amplitude] * np.cos(angle), point[amplitude] * np.sin(angle)
        return unphased

    def to_original(self, unphased: Array) -> Array:
        """The amplitude comes out positive, and the angle within ±π."""
        point = unphased.copy()
        for amplitude, phase, rate in self.waves:
            point[amplitude] = math.hypot(unphased[amplitude], unphased[phase])
            point[phase] = np.arctan2(unphased[phase], unphased[amplitude]) / self.form.value_at(rate, unphased)
        return point


def _wave_of(form: Separable, phase: int) -> Wave | None:
    rate, leaf = form.phase_rate(phase), form.curve.leaves[phase]
    amplitudes = [position for position in form.linear if leaf.name in form.slopes[position].parameters]
    appearances = sum(part is leaf for part in form.expression.nodes())
    if rate is None or appearances != 1 or len(amplitudes) != 1 or leaf.name in form.rest.parameters:
        return None
    return Wave(amplitudes[0], phase, rate) if _is_multiple_of_wave(form.slopes[amplitudes[0]], leaf) else None


def _is_multiple_of_wave(term: Expression, phase: Expression) -> bool:
    """Whether only factors stand between the term and the sine or cosine of the phase."""
    if term.op in ("sin", "cos"):
        return phase.name not in derivative(term.args[0], phase).parameters
    factors = {"*": term.args, "/": term.args[:1], "neg": term.args}.get(term.op, ())
    return any(phase.name in factor.parameters and _is_multiple_of_wave(factor, phase) for factor in factors)


EPSILON = float(np.finfo(float).eps)
_TINY = float(np.finfo(float).tiny)
_CELLS = 1 << 15  # points × rows that are scored at once, so that they stay in the cache


class Projection:
    def __init__(self, form: Separable, rows: Batch, box: Box) -> None:
        """`box` and whole points have a place for every parameter of the curve; `shapes` only for the nonlinear."""
        self.form, self.rows, self.box = form, rows, box
        self.root_weights = np.ones(len(rows.y)) if rows.weights is None else np.sqrt(rows.weights)
        self._linear_box = box.take(form.linear)
        self._is_bounded = bool(np.isfinite(self._linear_box).any())
        y_length = float(lengths(rows.y * self.root_weights))
        self.floor = np.square(8 * EPSILON * y_length)  # a cost that is only rounding
        self._drowning = 1e10 * y_length if y_length else np.inf

    def costs(self, shapes: Array) -> Array:
        size = max(_CELLS // len(self.rows.y), 1)
        parts = [self._solve(shapes[start : start + size])[1] for start in range(0, len(shapes), size)]
        return np.concatenate([_finite_or_infinite(np.vecdot(residuals, residuals)) for residuals in parts])

    def completed(self, shapes: Array) -> tuple[Array, Array]:
        """The whole points, and their weighted residuals."""
        values, residuals, _ = self._solve(shapes)
        points = self.box.clip(np.ones((len(shapes), len(self.box.low))))  # which puts in the values that are held
        for position in self.form.free:
            points[:, position] = values.known[self.form.curve.leaves[position]][:, 0]
        return points, residuals

    def descend(self, shapes: Array, steps: int, share: float) -> tuple[Array, Array]:
        """The shapes that Levenberg-Marquardt reaches from these, and their costs."""
        if not self.form.nonlinear:
            return shapes, self.costs(shapes)
        start, box = self._quadratics(shapes.T, np.arange(len(shapes))), self.box.take(self.form.nonlinear)
        at, _ = minimise(
            self._quadratics,
            start,
            box,
            most_steps=steps,
            tolerances=self.floor,
            share=share,
            reach=1.0,
            may_cross_walls=False,
        )
        return at.points.T, at.costs

    def _quadratics(self, points: Array, problems: Array) -> Quadratics:
        """With Kaufman's Jacobian: the curve's slopes, less the part that the linear parameters can make up."""
        values, residuals, basis = self._solve(points.T)
        columns = np.empty((len(points) + 1, *residuals.shape))
        jacobians, columns[-1] = columns[:-1], residuals
        for index, position in enumerate(self.form.nonlinear):
            jacobians[index] = values(self.form.slopes[position]) * self.root_weights
        jacobians[~np.isfinite(jacobians)] = 0  # near enough to `finite_derivative` for a search, and quicker
        before = np.abs(jacobians).max(axis=2)
        for unit in basis:
            jacobians -= np.vecdot(jacobians, unit)[..., None] * unit
        # Of a redundant parameter only rounding is left. The comparison also clears what is not finite.
        jacobians[~(np.abs(jacobians).max(axis=2) > RANK_TOLERANCE * before)] = 0
        return Quadratics(points, _finite_or_infinite(np.vecdot(residuals, residuals)), triangulate(columns.mT))

    def _solve(self, shapes: Array) -> tuple[Values, Array, list[Array]]:
        """Values that know every parameter, the residuals (k, n), and an orthonormal basis of the linear terms."""
        curve = self.form.curve
        nonlinear = {position: shapes[:, index, None] for index, position in enumerate(self.form.nonlinear)}
        values = curve.values(self.rows.x.dense, nonlinear)
        target = np.empty((len(shapes), len(self.rows.y)))
        target[:] = (self.rows.y - values(self.form.rest)) * self.root_weights
        terms = [values(term) * self.root_weights for term in self.form.terms]
        solve = self._solve_within_bounds if self._is_bounded else _least_squares
        coefficients, residuals, basis = solve(terms, target)
        if self.form.rest.parameters and terms:  # taking a huge `rest` from y leaves nothing of y, and so a false fit
            residuals[np.abs(target).max(axis=1) > self._drowning] = np.nan
        for index, position in enumerate(self.form.linear):
            values.known[curve.leaves[position]] = coefficients[:, index, None]
        return values, residuals, basis

    def _solve_within_bounds(self, terms: list[Array], target: Array) -> tuple[Array, Array, list[Array]]:
        """A coefficient that breaks its bound is pinned to it, and the others are solved for again."""
        is_pinned = np.zeros((len(target), len(terms)), bool)
        pins = np.zeros(is_pinned.shape)
        while True:
            loose_terms = [np.where(is_pinned[:, index, None], 0.0, term) for index, term in enumerate(terms)]
            pinned_part = sum(pins[:, index, None] * term for index, term in enumerate(terms))
            solved, residuals, basis = _least_squares(loose_terms, target - pinned_part)
            breaks = ~is_pinned & ((solved < self._linear_box.low) | (solved > self._linear_box.high))
            if not breaks.any():
                return np.where(is_pinned, pins, solved), residuals, basis
            pins = np.where(breaks, self._linear_box.clip(solved), pins)
            is_pinned |= breaks


def _least_squares(terms: list[Array], target: Array) -> tuple[Array, Array, list[Array]]:
    """Coefficients, residuals and basis, by modified Gram-Schmidt. A term that repeats earlier ones gets 0."""
    basis: list[Array] = []
    scales, diagonal, above, shares = [], [], [], []
    for term in terms:
        scales.append(np.abs(term).max(axis=-1, keepdims=True, initial=_TINY))  # or the squares might overflow
        remainder, overlaps = term / scales[-1], []
        for unit in basis:
            overlaps.append(np.vecdot(remainder, unit)[..., None])
            remainder = remainder - overlaps[-1] * unit
        length = np.sqrt(np.vecdot(remainder, remainder))[..., None]
        diagonal.append(np.where(length < 10 * RANK_TOLERANCE, np.inf, length))
        above.append(overlaps)
        basis.append(remainder / diagonal[-1])
        shares.append(np.vecdot(target, basis[-1])[..., None])
        target = target - shares[-1] * basis[-1]
    coefficients = np.empty((len(target), len(terms)))
    for last in reversed(range(len(terms))):
        solved = shares[last] / diagonal[last]
        coefficients[:, last, None] = solved / scales[last]
        for earlier, overlap in enumerate(above[last]):
            shares[earlier] = shares[earlier] - overlap * solved
    target[~np.isfinite(coefficients).all(axis=1)] = np.nan
    return coefficients, target, basis


def _finite_or_infinite(costs: Array) -> Array:
    return np.where(np.isnan(costs), np.inf, costs)
