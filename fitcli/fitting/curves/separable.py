"""Which of a curve's parameters enter linearly. Those can be solved for, which leaves fewer to search."""

import math
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np

from fitcli.arrays import Array
from fitcli.fitting.curves.calculus import ZERO, Node, Values, derivative, parameter, substituted

NO_COLUMNS = np.empty((0, 1))


class Separable:
    """curve = rest + Σ θj × terms[j], over the linear j. Only the nonlinear parameters are in `rest` and `terms`."""

    def __init__(self, curve: Node) -> None:
        self.curve = curve
        self.free = sorted(curve.parameters)
        self.slopes = {position: derivative(curve, position) for position in self.free}
        choices = [self._jointly_linear(self.free[first:] + self.free[:first]) for first in range(len(self.free))]
        largest: list[int] = max(choices, key=len, default=[])
        # Terms that are the same at every point come first, so that they are made orthogonal only once.
        self.linear = sorted(largest, key=lambda j: (bool(self.slopes[j].parameters), j))
        self.nonlinear = [position for position in self.free if position not in self.linear]
        self.terms = [self.slopes[position] for position in self.linear]
        self.rest = substituted(curve, dict.fromkeys(self.linear, ZERO))
        self.waves = list(dict.fromkeys(part for part in curve.walk() if part.operator in (np.sin, np.cos, np.tan)))

    @cached_property
    def multiplies_waves(self) -> bool:
        """Whether some term has a wave times another, or times itself."""

        def has_wave(f: Node) -> bool:
            return any(part in self.waves for part in f.walk())

        products = (part for part in self.curve.walk() if part.operator in (np.multiply, np.square))
        return any(all(map(has_wave, product.operands)) for product in products)

    def _jointly_linear(self, order: list[int]) -> list[int]:
        """In a*b*x either is linear, but not both, so the result depends on the order."""
        chosen: list[int] = []
        for position in order:
            together = [position, *chosen]
            if all(self.slopes[j].parameters.isdisjoint(together) for j in together):
                chosen.append(position)
        return chosen

    def phase_rate(self, position: int) -> Node | None:
        """If the parameter only shifts a wave, the radians by which one unit of it does so: -w for sin(w*(x - s))."""
        for wave in self.waves:
            rate = derivative(wave.operands[0], position)
            if position in wave.parameters and not rate.columns and position not in rate.parameters:
                return rate
        return None


separable = lru_cache(maxsize=64)(Separable)


def value_at(f: Node, point: Array) -> float:
    """For a node that has no column in it."""
    return float(Values(NO_COLUMNS, dict(enumerate(point)))(f))


class Wave(NamedTuple):
    """a × sin(u + rate × phase), or the same with a cosine, where a and the phase appear nowhere else."""

    amplitude: int
    phase: int
    rate: Node


class Unphased:
    """The same curve with each a sin(u + φ) written as α sin u + β cos u, where α = a cos φ and β = a sin φ.

    That makes the phase linear, and frees it from the frequency, to which it is tightly bound when x is far from 0.
    α takes the amplitude's position and β the phase's.
    """

    def __init__(self, original: Separable, bounded: frozenset[int]) -> None:
        self.waves: list[Wave] = []
        curve = original.curve
        for phase in original.nonlinear:
            wave = _wave_of(original, phase)
            if wave is None or not bounded.isdisjoint([wave.amplitude, phase]):
                continue
            if any(wave.amplitude == other.amplitude for other in self.waves):
                continue
            term = original.slopes[wave.amplitude]
            quarter_turned = derivative(term, phase) / wave.rate
            curve = substituted(curve, {phase: ZERO}) + parameter(phase) * substituted(quarter_turned, {phase: ZERO})
            self.waves.append(wave)
        self.form = separable(curve)

    def from_original(self, point: Array) -> Array:
        unphased = point.copy()
        for amplitude, phase, rate in self.waves:
            angle = point[phase] * value_at(rate, point)
            unphased[[amplitude, phase]] = point[amplitude] * np.cos(angle), point[amplitude] * np.sin(angle)
        return unphased

    def to_original(self, unphased: Array) -> Array:
        """The amplitude comes out positive, and the angle within ±π."""
        point = unphased.copy()
        for amplitude, phase, rate in self.waves:
            point[amplitude] = math.hypot(unphased[amplitude], unphased[phase])
            point[phase] = np.arctan2(unphased[phase], unphased[amplitude]) / value_at(rate, unphased)
        return point


def _wave_of(form: Separable, phase: int) -> Wave | None:
    rate = form.phase_rate(phase)
    amplitudes = [position for position in form.linear if phase in form.slopes[position].parameters]
    appearances = sum(part.operator is None and phase in part.parameters for part in form.curve.walk())
    if rate is None or appearances != 1 or len(amplitudes) != 1 or phase in form.rest.parameters:
        return None
    return Wave(amplitudes[0], phase, rate) if _is_multiple_of_wave(form.slopes[amplitudes[0]], phase) else None


def _is_multiple_of_wave(term: Node, phase: int) -> bool:
    """Whether only factors stand between the term and the sine or cosine of the phase."""
    if term.operator in (np.sin, np.cos):
        return phase not in derivative(term.operands[0], phase).parameters
    if term.operator is np.multiply:
        factors = term.operands
    elif term.operator in (np.divide, np.negative):
        factors = term.operands[:1]
    else:
        return False
    return any(phase in factor.parameters and _is_multiple_of_wave(factor, phase) for factor in factors)
