"""Different parameters can draw the same curve. This finds them, and chooses one answer as the canonical form.

The formula only suggests changes: a sign turned round, a phase wrapped, two like parts exchanged. A change counts if,
once the other parameters have followed it, the residuals are as they were.
"""

from collections.abc import Hashable, Iterator, Mapping
from functools import lru_cache
from itertools import combinations
from typing import Any

import numpy as np

from fitcli.arrays import Array
from fitcli.core.numerics.matrix import Batch
from fitcli.core.solvers.marquardt import Box, lengths
from fitcli.fitting.curves.projection import Projection, Separable, separable
from fitcli.formula.expression import Expression, call

_SAME_RESIDUALS = 1e-6  # as a share of their length; the search's own error is the same on both sides
_SAME_VALUE = 1e-4  # parameters this close, as a share, are not another answer
_MOST_CHANGES = 30
_MOST_TO_FLIP = 7  # parameters of one term, whose pairs and triples are tried
_TIE_ROWS, _TIE_STEPS = 128, 40
_NO_TIE = 0.01  # near a tie a step promises to remove all the cost, so give up where it promises less than this share


def canonical_form(
    projection: Projection, point: Array, near: Mapping[int, float] = {}, above: tuple[str, str] | None = None
) -> Array:
    """Of the points that draw the same curve on these rows, the one that ranks first.

    Nearness to the values in `near` counts before all else: they may be the user's start, or another group's answer.
    `above` names two parameters, of which the first should be the larger.
    """

    def rank(each: Array) -> tuple[Any, ...]:
        values = dict(zip(projection.form.curve.parameters, each, strict=True))
        return above is not None and values[above[0]] < values[above[1]], *_rank(projection.form, each, near)

    for _ in range(_MOST_CHANGES):
        best = min([point, *_equivalents(projection, point)], key=rank)
        if best is point:
            break
        point = best
    return point


def exact_tie(projection: Projection, point: Array) -> Array | None:
    """A point that draws the same curve and means something else, as it differs in more than signs and phases."""
    form = projection.form
    meaningful = [j for j in form.free if not form.phase_rate(j)]
    ties = _equivalents(projection, point)
    point = projection.completed(point[None, form.nonlinear])[0][0] if ties else point  # solved as they are
    ties = [tie for tie in ties if not _is_same(np.abs(tie[meaningful]), np.abs(point[meaningful]))]
    return min(ties, key=lambda tie: _rank(form, tie, {}), default=None)


def exchangeable_pairs(projection: Projection, point: Array) -> list[list[int]]:
    """The positions of parameters that are told apart only by their order, as two time constants are."""
    pairs = [[*these, *those] for these, those in _exchanges(projection.form) if len(these) == 1]
    equivalents = _equivalents(projection, point) if pairs else []
    return [pair for pair in pairs if any(_is_same(other[pair], point[pair[::-1]]) for other in equivalents)]


def slowest_alias(projection: Projection, point: Array) -> Array:
    """With each wave at the slowest frequency that draws the same curve on these rows."""
    for _ in projection.form.waves:
        point = next(_equals(projection, point, list(_slower(projection, point))), point)
    return point


def _rank(form: Separable, point: Array, near: Mapping[int, float]) -> tuple[float, int, int, int, list[float]]:
    """The distance from `near`; how many rates and widths, amplitudes, and differences are negative; the values."""
    phases = [j for j in form.nonlinear if form.phase_rate(j)]
    apart = [j for j in form.nonlinear if j in near and point[j] != near[j]]
    differences = [part for part in form.expression.nodes() if part.op == "-" and not part.columns]  # as ka - ke
    return (
        sum(((point[j] - near[j]) / (abs(point[j]) + abs(near[j]))) ** 2 for j in apart),
        sum(point[j] < 0 for j in form.nonlinear if j not in phases),
        sum(point[j] < 0 for j in form.linear),
        sum(form.value_at(difference, point) < 0 for difference in differences),
        [abs(point[j]) if j in phases else point[j] for j in form.nonlinear],
    )


def _is_same(one: Array, other: Array) -> bool:
    return bool((np.abs(one - other) <= _SAME_VALUE * np.abs(other)).all())


def _equivalents(projection: Projection, point: Array) -> list[Array]:
    """The points, one change away, that draw the same curve."""
    form = projection.form
    if not form.nonlinear:
        return []
    swapped = list(_swapped(form, point))
    exchanged = list(_equals(projection, point, swapped))
    proposals = [*_flipped(form, point), *_wrapped(form, point), *_mirrored(projection, point)]
    if swapped and not exchanged:  # when ka and ke change places, a volume that divides them must follow
        on_curve = projection.rows._replace(y=form.curve.evaluate(projection.rows.x, point))
        proposals += _refitted(form, on_curve, projection.box, swapped, point)
    return [*_equals(projection, point, proposals), *exchanged]


def _mirrored(projection: Projection, point: Array) -> Iterator[Array]:
    """An S of the form 1/(1 + R) is 1 - 1/(1 + 1/R). So find the parameters that turn log R round.

    For R = 9 (x/ec90)^hill, they have the other sign of hill, and the EC10 in the place of the EC90.
    """
    values = projection.form.curve.values_at(projection.rows.x.dense, point)
    for log_ratio, slope in _sigmoids(projection.form):
        start = np.where(np.arange(len(point)) == slope, -point, point)
        box = projection.box.holding(slope, start[slope])
        yield from _refitted(log_ratio, projection.rows._replace(y=-values(log_ratio.expression)), box, [start], point)


@lru_cache(maxsize=64)
def _sigmoids(form: Separable) -> list[tuple[Separable, int]]:
    """For each divisor A + B with a power or an exponential: log(B/A), and a parameter that gives it its slope."""
    if len(form.linear) < 2:  # it takes both plateaus to follow
        return []
    found = []
    for part in form.expression.nodes():
        if part.op == "/" and part.args[1].op == "+":
            first, second = part.args[1].args
            exponents = [node.args[-1] for node in part.args[1].nodes() if node.columns and node.op in ("^", "exp")]
            log_ratio = separable(form.curve, call("log", second / first))
            found += [(log_ratio, j) for exponent in exponents for j in sorted(form.curve.positions(exponent))]
    return list(dict.fromkeys(found))


def _refitted(form: Separable, rows: Batch, box: Box, starts: list[Array], point: Array) -> list[Array]:
    """From each start, the parameters with which `form` goes through some rows. The point itself is left out."""
    rows = rows._replace(weights=None).take(np.flatnonzero(np.isfinite(rows.y))[:: len(rows.y) // _TIE_ROWS + 1])
    if len(rows.y) < len(form.free) or not form.nonlinear:
        return []
    refitted = box.clip(np.array(starts))
    refitted[:, form.nonlinear], _ = Projection(form, rows, box).descend(
        refitted[:, form.nonlinear], _TIE_STEPS, _NO_TIE
    )
    # The point or a start again, but for rounding, might rank higher by that rounding.
    known = np.array([point, *starts])[:, form.nonlinear]
    return [each for each in refitted if not any(_is_same(each[form.nonlinear], shape) for shape in known)]


def _equals(projection: Projection, point: Array, proposals: list[Array]) -> Iterator[Array]:
    """Those that draw the same curve as the point, with their linear parameters."""
    nonlinear = projection.form.nonlinear
    allowed = [proposal for proposal in proposals if (projection.box.clip(proposal) == proposal)[nonlinear].all()]
    if allowed:
        points, residuals = projection.completed(np.array([point, *allowed])[:, nonlinear])
        tolerance = _SAME_RESIDUALS * lengths(residuals[0]) + 1e3 * np.sqrt(projection.floor)
        yield from points[1:][lengths(residuals[1:] - residuals[0]) <= tolerance]


def _flipped(form: Separable, point: Array) -> Iterator[Array]:
    """The sign of a parameter turned round, alone or with up to two others of the same term."""
    for positions in _sets_to_flip(form):
        flipped = point.copy()
        flipped[list(positions)] *= -1
        yield flipped


@lru_cache(maxsize=64)
def _sets_to_flip(form: Separable) -> list[tuple[int, ...]]:
    terms = [sorted(form.curve.positions(term))[:_MOST_TO_FLIP] for term in (*form.terms, form.rest)]
    together = [chosen for term in terms for count in (2, 3) for chosen in combinations(term, count)]
    return list(dict.fromkeys([(position,) for position in form.nonlinear] + together))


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
