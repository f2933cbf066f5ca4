"""Which of a curve's parameters enter linearly. Those can be solved for, which leaves fewer to search."""

import math
from collections.abc import Mapping
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np

from fitcli.arrays import Array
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
    def multiplies_waves(self) -> bool:
        """Whether some term has a wave times another, or times itself."""

        def has_wave(f: Expression) -> bool:
            return any(part.op in WAVES for part in f.nodes())

        products = [part.args for part in self.expression.nodes() if part.op == "*"]
        squares = [part.args[:1] for part in self.expression.nodes() if part.op == "^" and part.args[1] is TWO]
        return any(all(map(has_wave, factors)) for factors in products + squares)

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


class Unphased:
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
