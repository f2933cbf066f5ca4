"""The exact minimum of Σ w r (τ - [r < 0]), and whether it is the only one.

A table of many rows is reduced to one that fits in memory (after Portnoy and Koenker). A row that keeps its sign adds
only a constant to the gradient, called its pull, so a vertex needs just the rows near it. Of the others a thinning
sample is kept too, each standing for those left out, which holds the next vertex close when the near rows can't.
The pull makes up the difference: at the vertex itself, the reduced cost has exactly the slopes of the whole.
"""

from typing import NamedTuple

import numpy as np

from fitcli.arrays import Array
from fitcli.core.numerics.double_double import DoubleDouble
from fitcli.core.numerics.gram import ROUNDING as EXACT_ROUNDING
from fitcli.core.numerics.matrix import Batch, Rows
from fitcli.core.numerics.random_numbers import evenly_scattered, hashed
from fitcli.core.solvers.simplex import Simplex, Vertex
from fitcli.progress import Progress, unwatched

SAMPLE_ROWS = 12_000  # the least that a large table is reduced to
_ROWS_A_TERM = 100  # so that each level of a category has rows on both sides
_USUAL_ROUNDS = 5  # of reduction; each later one keeps twice the rows, so that the last would keep them all
_MOST_ROUNDS = 30
_MOST_ANCHORS = 8
_ROWS_A_BATCH = 1 << 32  # a row's number is its batch's times this, plus its position
_PROBES = 12  # directions that estimate a row's leverage, however many terms there are
_EVEN_SHARE = 0.25  # of the sample is drawn with no regard to distance


class QuantileFit(NamedTuple):
    point: DoubleDouble
    iterations: int  # pivots of the simplex method
    is_converged: bool
    is_unique: bool


def solve_quantile(
    rows: Rows, tau: float, frame: Array, start: Array, *, progress: Progress = unwatched
) -> QuantileFit:
    """`frame` (width, rank) spans the estimable directions and whitens them; `start` is the least-squares point."""
    if not frame.shape[1]:
        return QuantileFit(DoubleDouble(start), iterations=0, is_converged=True, is_unique=True)
    with np.errstate(all="ignore"):
        total_weight, rows_without_one = rows.sums(_survey)
        # y is measured from an anchor. Where the residuals drown in the rounding of y, it moves to the fit so far.
        anchor, anchor_blur, pivots = np.zeros(len(start)), np.zeros(len(start)), 0
        if not rows_without_one:
            anchor[0] = _origin_of_y(rows.fetch(rows.numbers[0]))
        for _ in range(_MOST_ANCHORS):
            search = _Search(
                _prepared(rows, anchor), tau=tau, frame=frame, total_weight=float(total_weight), progress=progress
            )
            simplex, is_minimum = search.minimum(start - anchor, pull=np.zeros(len(start)))
            pivots += search.pivots
            if is_minimum:
                is_unique = search.is_unique(simplex, anchor_blur)
                return QuantileFit(_exact_point(rows, simplex), pivots, is_converged=True, is_unique=is_unique)
            start = anchor = anchor + simplex.vertex.point
            anchor_blur = anchor_blur + simplex.vertex.blur
    return QuantileFit(DoubleDouble(anchor), pivots, is_converged=False, is_unique=True)


def _survey(batch: Batch) -> tuple[Array, ...]:
    """The total weight, and the number of rows whose first column is not the intercept's 1."""
    first_column = batch.x.dense[0] if 0 in np.arange(batch.x.width)[batch.x.dense_at] else np.zeros(len(batch.y))
    weight = len(batch.y) if batch.weights is None else batch.weights.sum()
    return np.asarray(weight), np.asarray(np.count_nonzero(first_column != 1))


def _origin_of_y(batch: Batch) -> float:
    """The value nearest to zero within the bulk of y. Measured from there, a large offset hides no residual."""
    some = np.sort(batch.y[:: len(batch.y) // 1000 + 1])
    tail = len(some) // 4
    return float(min(max(some[tail], 0), some[-1 - tail])) if len(some) else 0.0


def _prepared(rows: Rows, anchor: Array) -> Rows:
    """Numbered, and with y less any offset and the fit at the anchor."""

    def fetch(number: int) -> Batch:
        batch = rows.fetch(number)
        y = batch.y if batch.x.offset is None else batch.y - batch.x.offset
        if anchor.any():
            y = y - batch.x.times(anchor)
        first = number * _ROWS_A_BATCH
        return Batch(batch.x._replace(offset=None), y, batch.weights, places=np.arange(first, first + len(y)))

    return rows._replace(fetch=fetch)


class _Search:
    """Runs the simplex method on all the rows if they are few, and else on one reduced table after another."""

    def __init__(self, rows: Rows, *, tau: float, frame: Array, total_weight: float, progress: Progress) -> None:
        self._progress = progress
        self._rows, self._tau, self._frame, self._total_weight = rows, tau, frame, total_weight
        self._size = max(SAMPLE_ROWS, _ROWS_A_TERM * frame.shape[1])
        self._reducer: _Reducer | None = None
        self.pivots = 0

    def minimum(self, start: Array | Vertex, pull: Array) -> tuple[Simplex, bool]:
        """The last simplex, and whether its vertex was shown to be the minimum over all the rows."""
        size = self._size
        while not isinstance(start, Vertex) and self._rows.size > 2 * size:
            self._reducer = _Reducer(
                self._rows, tau=self._tau, frame=self._frame, total_weight=self._total_weight, size=size
            )
            simplex, _ = self._descend(self._reducer.sample, pull, start)
            if simplex.has_basis:
                start = simplex.vertex
            size *= 2
        if self._reducer is None or not isinstance(start, Vertex):
            return self._descend(self._rows.whole(), pull, start)
        return self._by_rounds(self._reducer, start, pull)

    def _by_rounds(self, reducer: "_Reducer", vertex: Vertex, pull: Array) -> tuple[Simplex, bool]:
        """Reduce about the vertex and solve, until that takes no pivot: the slopes at its start are exact."""
        size, last_move = self._size, None
        for round_number in range(1, _MOST_ROUNDS + 1):
            batch, pull_of_rest = reducer.around(vertex, last_move, size)
            simplex, has_ended = self._descend(batch, pull + pull_of_rest, vertex)
            if has_ended and not simplex.pivots:
                return simplex, True
            if not has_ended and simplex.is_blurred:
                break
            vertex, last_move = simplex.vertex, simplex.vertex.point - vertex.point
            if round_number >= _USUAL_ROUNDS or not has_ended:
                size *= 2
        return simplex, False

    def _descend(self, batch: Batch, pull: Array, start: Array | Vertex) -> tuple[Simplex, bool]:
        """The simplex at the minimum of one batch, and whether it surely reached it."""
        simplex = Simplex(batch, tau=self._tau, frame=self._frame, pull=pull, start=start)
        has_ended = simplex.descend(lambda pivots: self._progress("fitting", self.pivots + pivots, None)) and not (
            simplex.has_ties and simplex.is_blurred
        )
        self.pivots += simplex.pivots
        return simplex, has_ended

    def is_unique(self, simplex: Simplex, anchor_blur: Array) -> bool:
        """Any other minimum lies among the level edges. Ties may block them all, so pull that way and see."""
        tilt = simplex.tilt()
        if tilt is None:
            return True
        if not simplex.has_ties and not anchor_blur.any():
            return False
        tilted, _ = self.minimum(simplex.vertex, tilt)
        basis = simplex.basis_rows
        either = tilted.vertex._replace(blur=tilted.vertex.blur + simplex.vertex.blur + anchor_blur)
        return not either.residuals(basis, basis.x.mapped(np.abs)).any()


def _exact_point(rows: Rows, simplex: Simplex) -> DoubleDouble:
    """The point through the rows of the basis as they were given, corrected by their exact residuals."""
    numbers, positions = np.divmod(simplex.vertex.basis, _ROWS_A_BATCH)
    y = DoubleDouble.zeros(numbers.shape)
    for number in set(numbers.tolist()):
        some = rows.fetch(number).take(positions[numbers == number])
        y[numbers == number] = some.y if some.x.offset is None else DoubleDouble(some.y) - some.x.offset
    x, edges = DoubleDouble(simplex.basis_rows.x.full().T), simplex.edges
    point = DoubleDouble(edges @ y.hi)
    for _ in range(20):
        correction = edges @ (y - x.times(point)).hi
        point = point + correction
        is_nothing = np.abs(point.hi) <= 100 * EXACT_ROUNDING * (np.abs(edges) @ np.abs(y.hi))
        if (is_nothing | (np.abs(correction) <= 1e-10 * np.abs(point.hi))).all():
            break
    return point.where(~is_nothing)


class _Reducer:
    """Draws the reduced tables. The rows' `places` are their numbers, in rising order."""

    def __init__(self, rows: Rows, *, tau: float, frame: Array, total_weight: float, size: int) -> None:
        self._rows, self._tau, self._draws = rows, tau, 0
        self._mean_weight = total_weight / rows.size
        rank = frame.shape[1]
        self._probes = frame.T
        if rank > _PROBES:
            mixes = hashed(np.arange(_PROBES * rank)).reshape(_PROBES, rank) - 0.5
            self._probes = (mixes / np.linalg.norm(mixes, axis=0)) @ frame.T

        def draw(batch: Batch) -> tuple[Batch, Array]:
            # Drawing by leverage, whose total is the rank, gives a rare level as many rows as a common one.
            leverages = batch.weighted(self._squared_reach(batch)) / total_weight
            chances = np.minimum(size * (leverages / rank + _EVEN_SHARE / rows.size), 1)
            kept = self._drawn(batch, chances)
            return _standing_for(batch.take(kept), chances[kept]), 1 / chances[kept]

        batches, counts = zip(*rows.each(draw), strict=True)
        self.sample, self._counts = Batch.joined(batches), np.concatenate(counts)

    def around(self, vertex: Vertex, last_move: Array | None, size: int) -> tuple[Batch, Array]:
        """About `size` rows for each measure of nearness, and the pull of the rest."""
        self._draws += 1
        _, nearness = self._measured(self.sample, vertex, last_move)
        own_rows = self.sample._replace(weights=self.sample.weighted(1 / self._counts))
        radii = [_radius(measure * np.sqrt(self._heaviness(own_rows)), self._counts, size) for measure in nearness]

        def reduce(batch: Batch) -> tuple[Batch, Array]:
            assert batch.places is not None
            is_below, nearness = self._measured(batch, vertex, last_move)
            chances = np.full(len(batch.y), _EVEN_SHARE * size / self._rows.size)
            for measure, radius in zip(nearness, radii, strict=True):
                np.fmax(chances, np.square(measure * radius), out=chances)
            if batch.weights is not None:
                chances *= self._heaviness(batch)
            if len(batch.y):
                at = np.searchsorted(batch.places, vertex.basis).clip(max=len(batch.y) - 1)
                chances[at[batch.places[at] == vertex.basis]] = 1
            kept = self._drawn(batch, chances)
            chances = np.minimum(chances[kept], 1)
            signed_weights = batch.weighted(self._tau - is_below)
            signed_weights[kept] *= 1 - 1 / chances
            return _standing_for(batch.take(kept), chances), batch.x.weigh(signed_weights)

        batches, pulls = zip(*self._rows.each(reduce), strict=True)
        return Batch.joined(batches), np.sum(pulls, axis=0)

    def _heaviness(self, batch: Batch) -> Array:
        """A heavy row is kept as often as the rows of mean weight that it equals."""
        return np.asarray(np.maximum(batch.weighted(np.full(len(batch.y), 1 / self._mean_weight)), 1))

    def _squared_reach(self, batch: Batch) -> Array:
        """How far an error in the point moves each row's fit, squared."""
        moves = (slab.x.times(self._probes) for slab in batch.slabs(2 * _PROBES))
        return np.concatenate([np.einsum("ij,ij->j", move, move) for move in moves])

    def _measured(self, batch: Batch, vertex: Vertex, last_move: Array | None) -> tuple[Array, list[Array]]:
        """Which rows are below the vertex, and how near each is to changing sides, by several measures."""
        slabs = batch.slabs(2 * len(batch.x.dense) + 2)
        residuals = np.concatenate([vertex.residuals(slab, slab.x.mapped(np.abs)) for slab in slabs])
        is_below, reach = residuals < 0, np.sqrt(self._squared_reach(batch))
        ties = np.flatnonzero(residuals == 0)
        tie_residuals = vertex.tie_residuals(batch.take(ties))
        is_below[ties] = tie_residuals < 0
        among_ties = np.zeros(len(batch.y))
        among_ties[ties] = reach[ties] / tie_residuals
        residuals[ties] = np.inf
        nearness = [reach / residuals, among_ties]
        if last_move is not None:  # where the noise differs widely between rows, it shows which have yet to settle
            nearness.append(batch.x.times(last_move) / residuals)
        return is_below, nearness

    def _drawn(self, batch: Batch, chances: Array) -> Array:
        """The positions of the rows that are kept, each with its chance."""
        assert batch.places is not None
        return np.flatnonzero(evenly_scattered(batch.places * (2 * self._draws + 1)) < chances)


def _radius(nearness: Array, counts: Array, size: int) -> float:
    """The R at which keeping each row with chance (R × nearness)² keeps `size` of them, by bisection of log₂ R."""
    counts, nearness = counts[nearness != 0], nearness[nearness != 0]
    low, high = -1000.0, 1000.0
    while high - low > 0.1:
        middle = (low + high) / 2
        if counts @ np.fmin(np.square(nearness * 2**middle), 1) < size:
            low = middle
        else:
            high = middle
    return float(2**low)


def _standing_for(batch: Batch, chances: Array) -> Batch:
    """Weights each kept row by 1 / its chance, so that sums are unbiased."""
    return batch._replace(weights=batch.weighted(1 / chances))
