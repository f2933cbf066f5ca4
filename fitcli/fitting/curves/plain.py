"""The plainest of several answers that draw the same curve: positive, slow, wrapped, and with its terms in order.

The formula only suggests changes. One is made if, once the linear parameters are solved for again, the residuals are
as they were and the answer is plainer.
"""

from collections.abc import Hashable, Iterator
from functools import lru_cache
from itertools import combinations

import numpy as np

from fitcli.arrays import Array
from fitcli.core.solvers.marquardt import lengths
from fitcli.fitting.curves.projection import Projection
from fitcli.fitting.curves.separable import Separable
from fitcli.formula.expression import Expression

_SAME_RESIDUALS = 1e-6  # as a share of their length; the search's own error is the same on both sides
_MOST_CHANGES = 30


def plainest(projection: Projection, point: Array, start: dict[int, float]) -> Array:
    """Values in `start` say which answer the user means, so nearness to them counts before all else."""
    form = projection.form
    for _ in range(_MOST_CHANGES):
        proposals = [*_flipped(form, point, start), *_wrapped(form, point), *_swapped(form, point)]
        best = min([point, *_equals(projection, point, proposals)], key=lambda each: _oddness(form, each, start))
        if best is point:
            break
        point = best
    return point


def slowest(projection: Projection, point: Array) -> Array:
    """With each wave at the slowest of its aliases."""
    for _ in projection.form.waves:
        point = next(_equals(projection, point, list(_slower(projection, point))), point)
    return point


def _oddness(form: Separable, point: Array, start: dict[int, float]) -> tuple[float, int, int, list[float]]:
    """Lower is plainer: negative rates and widths count most, then negative amplitudes, then the values in order."""
    phases = [j for j in form.nonlinear if form.phase_rate(j)]
    started = [j for j in form.nonlinear if j in start and point[j] != start[j]]
    return (
        sum(((point[j] - start[j]) / (abs(point[j]) + abs(start[j]))) ** 2 for j in started),
        sum(point[j] < 0 for j in form.nonlinear if j not in phases),
        sum(point[j] < 0 for j in form.linear),
        [abs(point[j]) if j in phases else point[j] for j in form.nonlinear],
    )


def _equals(projection: Projection, point: Array, proposals: list[Array]) -> Iterator[Array]:
    """Those that draw the same curve as the point, with their linear parameters."""
    nonlinear = projection.form.nonlinear
    allowed = [proposal for proposal in proposals if (projection.box.clip(proposal) == proposal)[nonlinear].all()]
    if allowed:
        points, residuals = projection.completed(np.array([point, *allowed])[:, nonlinear])
        tolerance = _SAME_RESIDUALS * lengths(residuals[0]) + 1e3 * np.sqrt(projection.floor)
        yield from points[1:][lengths(residuals[1:] - residuals[0]) <= tolerance]


def _flipped(form: Separable, point: Array, start: dict[int, float]) -> Iterator[Array]:
    """A parameter of the wrong sign turned round, alone or with up to two others of the same term."""
    for position in form.nonlinear:
        if (point[position] < 0) == (start.get(position, 0.0) < 0):
            continue
        terms = map(form.curve.positions, (*form.terms, form.rest))
        neighbours = sorted({j for term in terms if position in term for j in term} - {position})[:6]
        for count in range(3):
            for others in combinations(neighbours, count):
                flipped = point.copy()
                flipped[[position, *others]] *= -1
                yield flipped


def _wrapped(form: Separable, point: Array) -> Iterator[Array]:
    """A phase moved by whole quarter turns, to within half a turn of 0."""
    for position in form.nonlinear:
        if rate := form.phase_rate(position):
            quarter_turn = np.pi / 2 / np.abs(form.value_at(rate, point))
            for turns in np.floor(point[position] / quarter_turn) + np.arange(-1, 3):
                if turns != 0:
                    wrapped = point.copy()
                    wrapped[position] -= turns * quarter_turn
                    yield wrapped


def _slower(projection: Projection, point: Array) -> Iterator[Array]:
    """On evenly spaced rows, a wave that turns by more than π from one to the next has a slower alias."""
    form = projection.form
    columns = projection.rows.x.dense
    values = form.curve.values_at(columns, point)
    for wave in form.waves:
        angles = np.sort(np.ravel(values(wave.args[0])))
        turns = np.diff(angles)
        turns = turns[turns > 0]
        if len(turns) == 0 or turns.min() <= np.pi:
            continue
        turn = np.ptp(angles) / np.rint(np.ptp(angles) / turns.min())  # the same, with less rounding
        slowing = ((turn + np.pi) % (2 * np.pi) - np.pi) / turn
        for position in sorted(form.curve.positions(wave)):
            for factor in (slowing, 1 / slowing):  # it may be a frequency or a period
                slower = point.copy()
                slower[position] *= factor
                if np.ptp(form.curve.values_at(columns, slower)(wave.args[0])) < np.ptp(angles):
                    yield slower


def _swapped(form: Separable, point: Array) -> Iterator[Array]:
    for these, those in _exchanges(form):
        swapped = point.copy()
        swapped[[*these, *those]] = point[[*those, *these]]
        yield swapped


@lru_cache(maxsize=64)
def _exchanges(form: Separable) -> list[tuple[tuple[int, ...], tuple[int, ...]]]:
    """The nonlinear parameters in which two parts of the formula differ, where they are otherwise alike."""
    alike: dict[Hashable, dict[tuple[int, ...], None]] = {}
    for part in form.expression.nodes():
        leaves = tuple(form.curve.leaves.index(leaf) for leaf in part.nodes() if leaf.op == "parameter")
        if part.columns and leaves:
            alike.setdefault(_outline(part), {})[leaves] = None
    exchanges: dict[tuple[tuple[int, ...], tuple[int, ...]], None] = {}
    for parts in alike.values():
        for one, other in combinations(parts, 2):
            pairs = {(a, b) for a, b in zip(one, other, strict=True) if a != b and {a, b}.isdisjoint(form.linear)}
            if pairs:
                these, those = zip(*sorted(pairs), strict=True)
                exchanges[these, those] = None
    return list(exchanges)


def _outline(f: Expression) -> Hashable:
    """The same for parts that differ only in their parameters."""
    return (f.op, *map(_outline, f.args)) if f.parameters else f
