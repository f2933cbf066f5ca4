"""A quantile fit of many rows, reduced to one that fits in memory (after Portnoy and Koenker).

A row that keeps its sign adds only a constant pull, so a vertex needs just the rows near it. Of the others a thinning
sample is kept too, each standing for those left out, which holds the next vertex close when the near rows can't.
The pull makes up the difference: at the vertex itself, the reduced cost has exactly the slopes of the whole.
"""

from collections.abc import Sequence

import numpy as np

from fitcli.arrays import Array
from fitcli.core.numerics.matrix import Batch, Rows
from fitcli.core.numerics.random_numbers import evenly_scattered, hashed
from fitcli.core.solvers.simplex import Vertex

_PROBES = 12  # directions that estimate a row's leverage, however many terms there are
_EVEN_SHARE = 0.25  # of the sample is drawn with no regard to distance


class Reducer:
    """The rows' `places` are their numbers, in rising order."""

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
        self.sample, self._counts = joined(batches), np.concatenate(counts)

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
            forces = batch.weighted(self._tau - is_below)
            forces[kept] *= 1 - 1 / chances
            return _standing_for(batch.take(kept), chances), batch.x.weigh(forces)

        batches, pulls = zip(*self._rows.each(reduce), strict=True)
        return joined(batches), np.sum(pulls, axis=0)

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
    return batch._replace(weights=batch.weighted(1 / chances))


def joined(batches: Sequence[Batch]) -> Batch:
    """Of batches with no offset."""
    if len(batches) == 1:
        return batches[0]

    def side_by_side(parts: Sequence[Array | None]) -> Array:
        return np.concatenate([part for part in parts if part is not None], axis=-1)

    x = batches[0].x._replace(
        dense=np.ascontiguousarray(side_by_side([batch.x.dense for batch in batches])),
        slots=side_by_side([batch.x.slots for batch in batches]),
        values=side_by_side([batch.x.values for batch in batches]),
    )
    return Batch(
        x=x,
        y=side_by_side([batch.y for batch in batches]),
        weights=None if batches[0].weights is None else side_by_side([batch.weights for batch in batches]),
        places=side_by_side([batch.places for batch in batches]),
    )
