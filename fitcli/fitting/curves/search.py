"""The multi-start search for the lowest local minimum of the sum of squares, on a sample of the rows.

Each round draws groups of starts, takes the best of each group a few steps downhill on a few rows, and takes the best
of those to convergence on the whole sample. Later rounds keep part of the best fit and draw the rest again.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from fitcli.arrays import Array
from fitcli.core.numerics.matrix import Batch, Matrix, Rows
from fitcli.core.numerics.random_numbers import RandomDraws
from fitcli.fitting.curves.curve import Curve
from fitcli.fitting.curves.projection import Projection
from fitcli.fitting.curves.starts import Evidence, RandomStarts
from fitcli.formula.derivatives import derivative
from fitcli.formula.expression import Expression

SAMPLE_ROWS = 8192
_NEIGHBOURS = 3  # on each side, so that up to three outliers in a row are seen
_SPIKE = 5  # in usual steps from row to row, which on normal noise is about as many SDs


def sample_of(rows: Rows) -> Batch:
    """All the rows, or about SAMPLE_ROWS of them, with those where a column is at its extremes.

    The extremes are where a curve leaves its domain. The spacing is uneven, so that no wave has an alias.
    """
    stride = rows.size / SAMPLE_ROWS

    def choose(batch: Batch) -> Batch:
        size = len(batch.y)
        if stride <= 1 or size == 0:
            return batch
        count = int(size / stride) + 1
        spread = (np.arange(count) + RandomDraws(count, seed=size).between()) * (size / count)
        extremes = [batch.x.dense.argmin(axis=1), batch.x.dense.argmax(axis=1)]
        return batch.take(np.concatenate([spread.astype(np.intp), *extremes]))

    return rows.mapped(choose).whole()._replace(roles={})


def averaged(rows: Rows, sample: Batch) -> Batch:
    """The weighted means of all the rows in bins along their one column, each with its rows' total weight.

    That smooths away a narrow feature, but has far less noise than the sample.
    """
    edges = np.sort(sample.x.dense[0])[:: len(sample.y) // _SCOUTING_ROWS + 1]

    def sums(batch: Batch) -> tuple[Array, ...]:
        bins, quantities = np.searchsorted(edges, batch.x.dense[0]), (np.ones(len(batch.y)), batch.x.dense[0], batch.y)
        return tuple(np.bincount(bins, batch.weighted(each), minlength=len(edges) + 1) for each in quantities)

    weights, x, y = rows.sums(sums)
    return Batch(Matrix.of_dense(x[None] / weights), y / weights, weights).take(np.flatnonzero(weights))


def surprises(residuals: Array) -> Array:
    """Chances for each row that add up to 1: half are shared equally, and half go by the squared residual."""
    squares = np.square(residuals / np.abs(residuals).max(initial=np.finfo(float).tiny)) + np.finfo(float).eps
    return np.asarray((1 / len(squares) + squares / squares.sum()) / 2)


def thinned(sample: Batch, chances: Array, count: int) -> Batch:
    """About `count` rows, spread along the first column, and weighted so that their cost estimates the whole's.

    Rows with high chances are favoured, so a narrow peak is not lost between them.
    """
    if len(sample.y) <= count:
        return sample
    order = np.argsort(sample.x.dense[0], kind="stable")
    marks = (np.arange(count) + RandomDraws(count).between()) / count
    hits = order[np.minimum(np.searchsorted(np.cumsum(chances[order]), marks), len(order) - 1)]
    stands_for = np.bincount(hits, minlength=len(order)) / (count * chances)
    for extremes in (sample.x.dense.argmin(axis=1), sample.x.dense.argmax(axis=1)):
        stands_for[extremes] = np.maximum(stands_for[extremes], 1)
    return sample._replace(weights=sample.weighted(stands_for)).take(np.flatnonzero(stands_for))


def despiked(sample: Batch) -> Batch:
    """With next to no weight on the rows that stand out from their neighbours along the first column (Hampel)."""
    order = np.argsort(sample.x.dense[0], kind="stable")
    padded = np.pad(sample.y[order], _NEIGHBOURS, mode="reflect")
    windows = np.sort(np.lib.stride_tricks.sliding_window_view(padded, 2 * _NEIGHBOURS + 1), axis=1)
    gaps = np.empty(len(order))
    gaps[order] = np.abs(sample.y[order] - windows[:, _NEIGHBOURS])
    # On a steep slope most rows are their window's median, so the steps between rows give the usual size instead.
    usual = np.sort(np.abs(np.diff(padded)))[len(padded) // 2]
    shares = np.where(gaps > _SPIKE * usual, np.square(usual / gaps) / 100 + 1e-12, 1.0)
    return sample._replace(weights=sample.weighted(shares))


_SCOUTING_ROWS = 128
_GROUP_SIZE = 24
_SCOUTING_STEPS, _SCOUTING_TOLERANCE = 12, 1e-4
_FINALISTS = 3
_FINAL_STEPS, _FINAL_TOLERANCE = 50, 1e-9
_MOST_ROUNDS = 16
_MOST_GAPS = 256
_HALF_TURNS = np.outer([-1, 1], 2.0 ** np.arange(12)).ravel()  # strides along a row of fringes
SAME_COST = 1e-6  # costs this close, as a share, are taken to be of one minimum


class LocalMinimum(NamedTuple):
    cost: float
    shape: Array  # the nonlinear parameters
    point: Array  # all of them


def search(projection: Projection, start: Mapping[int, float], stride: float, lead: Array | None) -> list[LocalMinimum]:
    """The local minima found, lowest first; none if the curve was nowhere finite on all the rows.

    Every candidate begins from the values in `start`. Each row of the sample stands for `stride` rows of the data.
    `lead` is one more shape to descend from.
    """
    nonlinear = projection.form.nonlinear
    given = np.array([start.get(position, 0.0) for position in nonlinear])
    is_given = np.array([position in start for position in nonlinear], bool)
    if is_given.all():
        return _minima_below(projection, given[None])
    unknowns = len(nonlinear) - int(is_given.sum())
    groups = min(8 * unknowns, 32)
    drifts = projection.form.has_drifting_wave  # which no periodogram shows
    patience = min(unknowns + drifts, 4)  # the idle rounds after which to stop
    # With several terms, all may chase one feature, so their agreement shows nothing.
    is_simple = not drifts and unknowns <= 2 and not _separate_terms(projection)
    minima: list[LocalMinimum] = []
    idle_rounds = 0
    for turn in range(_MOST_ROUNDS):
        draws = RandomDraws(groups * _GROUP_SIZE, seed=turn)
        best = minima[0] if minima else None
        if best and turn % 2 == 1 and unknowns > 1:
            kept, is_kept = _variations(projection, best.shape, groups, turn)
            unexplained = projection.completed(best.shape[None])[1][0]
        else:
            kept, is_kept = np.zeros((groups, len(nonlinear))), np.zeros((groups, len(nonlinear)), bool)
            unexplained = projection.rows.y - _middle(projection.rows.y)
        kept, is_kept = np.where(is_given, given, kept), is_kept | is_given
        scouts, evidence = _scouting(projection, unexplained, stride)
        candidates = RandomStarts(projection.form, projection.box, evidence, draws)
        shapes = candidates.draw(kept.repeat(_GROUP_SIZE, axis=0), is_kept.repeat(_GROUP_SIZE, axis=0))
        found, votes = _run_round(projection, scouts, shapes)
        minima = _lowest_first(minima + found)
        if not minima:
            continue
        has_gained = best is None or minima[0].cost < best.cost * (1 - SAME_COST) - projection.floor
        idle_rounds = 0 if has_gained else idle_rounds + 1
        is_agreed = is_simple and turn == 0 and votes >= groups / 2
        if is_agreed or idle_rounds >= patience:
            break
    if lead is not None:
        minima = _lowest_first(minima + _minima_below(projection, lead[None]))
    if not minima:
        return minima
    return _across_corners(projection, _across_fringes(projection, minima, is_given), is_given)


def _lowest_first(minima: list[LocalMinimum]) -> list[LocalMinimum]:
    return sorted(minima, key=lambda minimum: minimum.cost)


def _best_of(projection: Projection, shapes: Array) -> list[LocalMinimum]:
    """The local minima below the few shapes that start lowest."""
    return _minima_below(projection, shapes[np.argsort(projection.costs(shapes), kind="stable")[:_FINALISTS]])


def moves_to_corner(curve: Curve, rows: Batch, point: Array, corner: Expression, position: int) -> Array:
    """For each row, the change in one parameter that would put the corner there."""
    values = curve.values_at(rows.x.dense, point)
    return np.asarray(-values(corner) / values(derivative(corner, curve.leaves[position])))


def _across_corners(projection: Projection, minima: list[LocalMinimum], is_given: Array) -> list[LocalMinimum]:
    """With abs(x - k) or (x > k), J may have a local minimum between any two rows. Try k in each gap near the best."""
    form = projection.form
    for inner in form.corners:
        for index in np.flatnonzero(np.isin(form.nonlinear, list(form.curve.positions(inner))) & ~is_given):
            point = minima[0].point
            moves = np.ravel(moves_to_corner(form.curve, projection.rows, point, inner, form.nonlinear[index]))
            moves = np.array(sorted(set(moves[np.isfinite(moves)].tolist())))
            gaps = (moves[1:] + moves[:-1]) / 2
            if len(gaps):
                nearest = gaps[np.argsort(np.abs(gaps))[:_MOST_GAPS]]
                shapes = np.tile(minima[0].shape, (len(nearest), 1))
                shapes[:, index] += nearest
                minima = _lowest_first(minima + _best_of(projection, projection.box.take(form.nonlinear).clip(shapes)))
    return minima


def _across_fringes(projection: Projection, minima: list[LocalMinimum], is_given: Array) -> list[LocalMinimum]:
    """A wave with no phase of its own, far from x = 0, has a row of narrow minima, a half turn apart. Walk down it."""
    form = projection.form
    angles = [wave.args[0] for wave in form.waves]
    for angle in (angle for angle in angles if angles.count(angle) == 1):  # a sine with its cosine has any phase
        for index in np.flatnonzero(np.isin(form.nonlinear, list(form.curve.positions(angle))) & ~is_given):
            for _ in range(_MOST_ROUNDS):
                best = minima[0]
                values = form.curve.values_at(projection.rows.x.dense, best.point)
                by_share = values(derivative(angle, form.curve.leaves[form.nonlinear[index]])) * best.shape[index]
                if not np.abs(by_share.mean()) > np.ptp(by_share) > np.pi:
                    break
                shapes = np.tile(best.shape, (len(_HALF_TURNS), 1))
                shapes[:, index] *= 1 + np.pi * _HALF_TURNS / by_share.mean()
                minima = _lowest_first(minima + _best_of(projection, shapes))
                if minima[0].cost >= best.cost * (1 - SAME_COST):
                    break
    return minima


def ordinary_points(projection: Projection, count: int = 12) -> Array:
    """Whole points with nothing special about them, for learning what the formula is like on these rows."""
    form, draws = projection.form, RandomDraws(count)
    evidence = _scouting(projection, projection.rows.y - _middle(projection.rows.y), stride=1)[1]
    none_kept = np.zeros((count, len(form.nonlinear)), bool)
    points = projection.box.clip(np.ones((count, len(projection.box.low))))
    points[:, form.nonlinear] = RandomStarts(form, projection.box, evidence, draws).draw(
        points[:, form.nonlinear], none_kept
    )
    for position in form.linear:
        points[:, position] = draws.factors(0.5, 2)
    return points


def _middle(values: Array) -> float:
    return float(np.sort(values)[len(values) // 2])


def _separate_terms(projection: Projection) -> list[frozenset[int]]:
    """The nonlinear parameters of each term that has some of them, but not all."""
    form = projection.form
    of_terms = dict.fromkeys(map(form.curve.positions, form.terms))
    return [positions for positions in of_terms if 0 < len(positions) < len(form.nonlinear)]


def _variations(projection: Projection, best: Array, groups: int, seed: int) -> tuple[Array, Array]:
    """For each group, values of the parameters, and which of them to keep: a random half, or all but one term's.

    One group in four turns a sign round, since a curve's mirror image often fits nearly as well as it does.
    """
    nonlinear = projection.form.nonlinear
    kept = np.tile(best, (groups, 1))
    is_kept = RandomDraws(kept.size, seed).between().reshape(kept.shape) < 0.5
    if terms := _separate_terms(projection):
        for turn, group in enumerate(range(0, groups, 2)):
            is_kept[group] = [position not in terms[turn % len(terms)] for position in nonlinear]
    is_kept[is_kept.all(axis=1)] = False
    for turn, group in enumerate(range(1, groups, 4)):
        kept[group, turn % len(best)] *= -1
        is_kept[group, turn % len(best)] = True
    return projection.box.take(nonlinear).clip(kept), is_kept


def _scouting(projection: Projection, unexplained: Array, stride: float) -> tuple[Projection, Evidence]:
    """The same problem on fewer rows, and what the candidates are drawn from."""
    sample, chances = projection.rows, surprises(unexplained)
    count = max(_SCOUTING_ROWS, 16 * len(projection.form.free))
    few = thinned(sample, chances, count)
    if few is not sample:  # it already favours the surprising rows
        chances = np.ones(len(few.y))
    evidence = Evidence(few, chances, columns=sample.x.dense, unexplained=unexplained, stride=stride)
    return Projection(projection.form, few, projection.box), evidence


def _run_round(projection: Projection, scouts: Projection, shapes: Array) -> tuple[list[LocalMinimum], int]:
    """The local minima that these starts lead to, and how many groups agreed on the lowest."""
    costs = scouts.costs(shapes).reshape(-1, _GROUP_SIZE)
    winners = costs.argmin(axis=1) + _GROUP_SIZE * np.arange(len(costs))
    reached, costs = scouts.descend(shapes[winners], _SCOUTING_STEPS, _SCOUTING_TOLERANCE)
    order = np.argsort(costs, kind="stable")
    ranked = costs[order]
    is_new = np.append(True, ranked[1:] > ranked[:-1] * (1 + 10 * _SCOUTING_TOLERANCE) + scouts.floor)
    votes = int(np.sum(np.cumsum(is_new) == 1))
    return _minima_below(projection, reached[order[is_new][:_FINALISTS]]), votes


def _minima_below(projection: Projection, shapes: Array) -> list[LocalMinimum]:
    shapes, costs = projection.descend(shapes, _FINAL_STEPS, _FINAL_TOLERANCE)
    minima = map(LocalMinimum, costs.tolist(), shapes, projection.completed(shapes)[0])
    return [minimum for minimum in minima if np.isfinite(minimum.cost)]
