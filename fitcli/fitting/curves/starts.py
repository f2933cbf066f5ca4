"""Random starting values for the nonlinear parameters, each of a size at which it matters, whatever the data's units.

From a parameter p, go up the formula through products and powers, which keep the form g × p^k, to the first sum or
function. In a sum, the term should cancel or rival the other side, as m does in x - m. In a function, it should change
by about 1 over the data, as x/tau does in exp(-x/tau). A wave's frequency comes from a periodogram.
"""

from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from fitcli.arrays import Array
from fitcli.core.numerics.matrix import Batch
from fitcli.core.numerics.random_numbers import RandomDraws
from fitcli.core.solvers.marquardt import Box
from fitcli.fitting.curves.projection import WAVES, Separable
from fitcli.formula.expression import COMPARISONS, ONE, ZERO, Expression, number, simplified

_WILD_SHARE = 0.05  # of the draws ignore the formula, in case it misleads
_BASES = {"log": np.e, "log2": 2.0, "log10": 10.0}


class Step(NamedTuple):
    """One level of the way from a parameter up to the whole formula."""

    op: str
    is_first: bool  # the way comes through the first operand
    other: Expression


class Site(NamedTuple):
    """Where a parameter sits: the term factor × p^power meets `step`, or is the whole curve if there is none."""

    factor: Expression
    power: float
    step: Step | None
    undo: Callable[[Array], Array] | None  # gives the parameter from p, where p is its logarithm or exponential
    guesses: int  # how many parts on the way were passed over because they have no values yet


class Evidence(NamedTuple):
    """What the data say about where to look."""

    rows: Batch  # a few, for sizes
    chances: Array  # of each of those rows being where something happens
    columns: Array  # of many more rows, for frequencies
    unexplained: Array  # y on those, less the best curve so far
    stride: float  # how many rows of the data each of those stands for


def _ways_up(f: Expression, name: str, above: tuple[Step, ...] = ()) -> Iterator[tuple[Step, ...]]:
    """For each place where a parameter stands, the steps from there up to the whole formula."""
    if not f.args:
        yield above
    for index, arg in enumerate(f.args):
        if name in arg.parameters:
            yield from _ways_up(arg, name, (_step(f, index), *above))


def _step(f: Expression, index: int) -> Step:
    """The way up through one argument of f, as the simplest operation that sizes the argument alike."""
    if f.op == "sqrt":
        return Step("^", True, number(0.5))
    if len(f.args) == 1:
        return Step(f.op, True, ONE)
    other = f.args[0] if index else f.args[1]
    if f.op in ("min", "max", "voigt", *COMPARISONS):  # these change where their arguments are about equal
        return Step("abs" if other is ZERO else "-", index == 0, other)
    return Step(f.op, index == 0, other)


def _undoing(step: Step) -> Callable[[Array], Array] | None:
    if step.op in _BASES:
        return lambda logarithm: _BASES[step.op] ** logarithm
    if step.op == "exp":
        return lambda value: np.log(np.abs(value))
    if step.op == "^" and not step.is_first and (base := step.other.value):
        return lambda value: np.log(np.abs(value)) / np.log(base)
    return None


def _site(way: tuple[Step, ...], known: set[str]) -> Site:
    """Goes up through products and powers. Only the parameters that are `known` have been drawn yet."""
    undo = _undoing(way[0]) if way else None
    factor, power, guesses = ONE, 1.0, 0
    for step in way[1:] if undo else way:
        is_known = known.issuperset(step.other.parameters)
        if step.op in ("+", "-") and not is_known:
            guesses += 1 if factor.columns else 3  # in a + b*x, b can be sized without a, but hardly a without b
        elif step.op in ("*", "/") and not is_known:
            guesses += 2
        elif step.op == "*":
            factor = factor * step.other
        elif step.op == "/" and step.is_first:
            factor = factor / step.other
        elif step.op == "/":
            factor, power = step.other / factor, -power
        elif step.op == "neg":
            factor = -factor
        elif step.op == "^" and step.is_first and step.other.value:
            factor, power = factor**step.other, power * step.other.value
        elif step.op == "^" and not step.is_first and step.other.value:
            return Site(factor * simplified("log", step.other), power, step, undo, guesses)
        elif step.op != "abs":
            return Site(factor, power, step, undo, guesses)
    return Site(factor, power, None, undo, guesses)


@lru_cache(maxsize=64)
def _plan(form: Separable) -> list[tuple[int, list[Site]]]:
    """The parameters in the order to draw them, those that need the fewest guesses first, each with its best sites."""
    plan: list[tuple[int, list[Site]]] = []
    names, known = form.curve.parameters, set[str]()
    while waiting := [position for position in form.nonlinear if names[position] not in known]:
        sites = {j: [_site(way, known) for way in _ways_up(form.expression, names[j])] for j in waiting}
        fewest = {j: min(site.guesses for site in sites[j]) for j in waiting}
        position = min(waiting, key=fewest.__getitem__)
        plan.append((position, [site for site in sites[position] if site.guesses == fewest[position]][:4]))
        known.add(names[position])
    return plan


class RandomStarts:
    def __init__(self, form: Separable, box: Box, evidence: Evidence, draws: RandomDraws) -> None:
        self._form, self._box, self._evidence, self._draws = form, box, evidence, draws
        self._values = form.curve.values(evidence.rows.x.dense, {})
        self._first_candidate: dict[int, Array] = {}

    def draw(self, kept: Array, is_kept: Array) -> Array:
        """(k, nonlinear parameters), with the values of `kept` wherever `is_kept` says so."""
        shapes = np.empty(is_kept.shape)
        for position, sites in _plan(self._form):
            index = self._form.nonlinear.index(position)
            drawn = self._draws.one_of(*map(self._at_site, sites))
            drawn = np.where(np.isfinite(drawn) & (self._draws.between() > _WILD_SHARE), drawn, self._wild())
            shapes[:, index] = np.where(is_kept[:, index], kept[:, index], self._within_bounds(drawn, position))
            self._values.known[self._form.curve.leaves[position]] = shapes[:, index, None]
            self._first_candidate[position] = shapes[0, index]
        return shapes

    def _at_site(self, site: Site) -> Array:
        factor = self._values(site.factor)
        if site.step is None:  # as large as y or its spread, or about 1 if another parameter gives it y's units
            y, draws = self._evidence.rows.y, self._draws
            size = draws.one_of(self._at_a_row(y), np.ptp(y) * draws.signs(), np.ones(draws.count))
            raised = size * draws.factors(0.2, 5) / self._at_a_row(factor)
        elif site.step.op in ("+", "-"):
            sign = -1 if site.step.op == "+" else 1
            is_location = bool(site.step.other.columns) and not site.factor.columns
            raised = self._in_sum(sign * self._values(site.step.other) / factor, site.power, is_location)
        elif site.factor.columns:
            raised = self._in_function(site, factor)
        else:  # an exponent or a phase, which has no units
            raised = self._draws.signs() * self._draws.factors(0.1, 6) / self._at_a_row(factor)
        drawn = np.abs(raised) ** (1 / site.power)
        if site.power % 2 == 1:
            drawn = drawn * np.sign(raised)
        return site.undo(drawn) if site.undo else drawn

    def _in_sum(self, cancelling: Array, power: float, is_location: bool) -> Array:
        """`cancelling` is the value of p^power at which the sum would be 0, for each row."""
        draws = self._draws
        here, there = self._at_a_row(cancelling), self._at_a_row(cancelling)
        nearby = here + (there - here) * draws.signs() * draws.factors(0.001, 1)
        rival = here * draws.signs() * draws.factors(0.03, 30) ** max(abs(power), 1)
        if not is_location:
            return draws.one_of(nearby, rival)
        low, high = cancelling.min(axis=-1), cancelling.max(axis=-1)
        margin = (high - low) * draws.factors(0.01, 10)
        return draws.one_of(nearby, nearby, rival, draws.one_of(low - margin, high + margin))

    def _in_function(self, site: Site, factor: Array) -> Array:
        assert site.step is not None
        draws, stretch = self._draws, max(abs(site.power), 1)
        here, there = self._at_a_row(factor), self._at_a_row(factor)
        if site.step.op == "^" and site.step.is_first:  # a base, which should pass 1 within the data
            return np.asarray(draws.factors(0.3, 3) / here)
        raised = draws.signs() * draws.one_of(
            draws.factors(0.1, 50) ** stretch / np.ptp(factor, axis=-1),
            draws.factors(0.3, 10) ** stretch / (here - there),
            draws.factors(0.1, 10) ** stretch / here,
        )
        if site.step.op not in WAVES:
            return np.asarray(raised)
        u = self._form.curve.values(self._evidence.columns, self._first_candidate)(site.factor)
        spectrum = periodogram(u, self._evidence.unexplained, self._evidence.stride)
        if spectrum is None:
            return np.asarray(raised)
        frequencies, power = spectrum
        strong, strongest = frequencies[draws.positions(power)], frequencies[draws.positions(power**8)]
        if not self._form.multiplies_waves:
            return draws.one_of(np.abs(raised), strong, strongest)
        # A product of two waves shows at the sum and the difference of their frequencies.
        mixed = np.abs(strongest + draws.signs() * frequencies[draws.positions(power**2)]) / 2
        return draws.one_of(np.abs(raised), strong, strongest, strongest / 2, mixed, mixed)

    def _wild(self) -> Array:
        """About as large as a column, or its inverse, or 1."""
        draws, columns = self._draws, self._evidence.rows.x.dense
        sizes = [draws.one_of(np.ptp(x) * draws.factors(0.01, 10), self._at_a_row(x)) for x in columns[:8]]
        size = draws.one_of(*sizes)
        drawn = draws.one_of(size, 1 / size, draws.factors(0.1, 10)) * np.where(draws.between() < 0.25, -1, 1)
        return np.where(np.isfinite(drawn), drawn, 1.0)

    def _within_bounds(self, drawn: Array, position: int) -> Array:
        low, high = self._box.low[position], self._box.high[position]
        if np.isfinite(low) and np.isfinite(high):
            inside = self._draws.between(low, high)
        elif np.isfinite(low):
            inside = low + (low - drawn) * self._draws.factors(0.01, 1)
        elif np.isfinite(high):
            inside = high - (drawn - high) * self._draws.factors(0.01, 1)
        else:
            return drawn
        return np.where((drawn < low) | (drawn > high), inside, drawn)

    def _at_a_row(self, values: Array) -> Array:
        """For each candidate, its value at a row of its own."""
        rows = self._draws.positions(self._evidence.chances)
        whole = np.broadcast_to(values, (self._draws.count, len(self._evidence.chances)))
        return np.asarray(whole[np.arange(len(rows)), rows])


_FINEST_GRID = 1 << 20  # bounds the time and memory of the transform
_FINE_ENOUGH = 1 << 16  # past this size, a transform is padded only as much as it must be
_FEWEST_GAPS = 64  # a few uneven rows can show a wave that is faster than their usual gap allows


def periodogram(u: Array, y: Array, stride: float) -> tuple[Array, Array] | None:
    """Angular frequencies up to Nyquist's for the usual gap in u, and the power of y at each; None if u is constant.

    J has a local minimum every cycle or so, which is too many to find the lowest by chance.
    The rows are put on a fine even grid, so one FFT serves for any spacing. Each stands for `stride` rows of the data.
    """
    gaps = np.sort(np.diff(np.sort(u)))
    gaps = gaps[gaps > 0]
    if len(gaps) == 0 or not np.isfinite(u).all():
        return None
    span = np.ptp(u)
    shares = (u - u.min()) / span
    usual_gaps = min(span / gaps[len(gaps) // 2], 4 * len(u))  # in the span; tight clusters must not inflate it
    usual_gaps = max(usual_gaps, min(span / gaps[0], _FEWEST_GAPS))
    intervals = int(min(usual_gaps * stride, _FINEST_GRID)) + 1
    fineness = 4 if intervals < _FINE_ENOUGH else 2
    cells = fineness * intervals
    size = 1 << (fineness * cells - 1).bit_length()
    on_grid = np.bincount(np.rint(shares * cells).astype(np.intp), _without_trend(shares, y))
    power = np.abs(np.fft.rfft(on_grid, size)[1 : size // (2 * fineness) + 1]) ** 2
    frequencies = 2 * np.pi * np.arange(1, len(power) + 1) / size * cells / span
    return frequencies, power / power.max(initial=np.finfo(float).tiny)


def _without_trend(x: Array, y: Array) -> Array:
    x, y = x - x.mean(), y - y.mean()
    return np.asarray(y - x * (np.dot(x, y) / np.dot(x, x)))
