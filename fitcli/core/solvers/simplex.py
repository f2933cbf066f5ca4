"""Barrodale and Roberts' simplex method for Σ w r (τ - [r < 0]) - pullᵀθ, on rows that are in memory.

A vertex passes through `rank` rows, its basis. An edge frees one of them, and a pivot follows the steepest edge to
its lowest point, where another row enters. The cost is convex, so a vertex with no falling edge is the minimum.

Other rows that a vertex passes through are ties, on which the method could cycle. So each y counts as raised by an
infinitesimal times a hash of the row's number: a tie takes the sign of that second residual.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fitcli.arrays import Array
from fitcli.core.numerics.matrix import Batch, Matrix
from fitcli.core.numerics.random_numbers import hashed

ROUNDING = 2e-15  # of a sum, as a share of the sizes of its terms
_CLEAR_GAP = 30  # times the rounding of a residual, for it to be plainly no tie
_NEAREST = 256  # rows sorted at first in a line search; most end among them
_WILD = 1e10  # times another y of the basis
_VACANT = -1  # a place in the basis that no row has entered yet


class Vertex(NamedTuple):
    """A corner of the cost: the fit that passes through the rows of a basis."""

    point: Array
    tie_point: Array  # the point's infinitesimal part
    blur: Array  # how far rounding may have moved each coordinate
    basis: Array  # the numbers of its rows, as in `Batch.places`

    def residuals(self, batch: Batch, sizes: Matrix) -> Array:
        """Exactly zero for ties. `sizes` is |X|."""
        residuals = batch.y - batch.x.times(self.point)
        residuals[np.abs(residuals) <= sizes.times(self.blur)] = 0
        return residuals

    def tie_residuals(self, ties: Batch) -> Array:
        assert ties.places is not None
        return np.asarray(hashed(ties.places) - ties.x.times(self.tie_point))


class Simplex:
    """`batch.places` numbers the rows, in rising order. `start` is a point, or a vertex whose rows are in the batch."""

    def __init__(self, batch: Batch, *, tau: float, frame: Array, pull: Array, start: Array | Vertex) -> None:
        assert batch.places is not None
        self._batch, self._tau, self._pull = batch, tau, pull
        self._numbers = batch.places
        self._weights = batch.weighted(np.ones(len(batch.y)))
        self._sizes = batch.x.mapped(np.abs)
        self._nudges = hashed(self._numbers)
        self._rank = frame.shape[1]
        self._is_endless = np.zeros(self._rank, bool)  # edges along which the pull outweighs all these rows
        self.pivots = 0
        if isinstance(start, Vertex):
            self._point, self._basis = start.point, np.searchsorted(self._numbers, start.basis)
        else:
            self._point, self._basis = start, np.full(self._rank, _VACANT)
        self._edges = Edges(frame, is_sparse=len(batch.x.slots) > 0)
        if isinstance(start, Vertex):
            self._invert()
        self._measure_residuals()
        self._measure_slopes(is_fresh=True)

    @property
    def vertex(self) -> Vertex:
        return Vertex(self._point, self._tie_point(), self._blur, self._numbers[self._basis])

    @property
    def edges(self) -> Array:
        return self._edges.directions

    @property
    def basis_rows(self) -> Batch:
        return self._batch.take(self._basis)

    @property
    def has_basis(self) -> bool:
        return bool(self._basis.min() != _VACANT)

    @property
    def has_ties(self) -> bool:
        return bool(len(self._ties) > self._rank)

    @property
    def is_blurred(self) -> bool:
        """Whether some residuals are so near their rounding that ties can't be told from the rest."""
        distances = np.abs(self._residuals)
        return bool(((distances > 0) & (distances < _CLEAR_GAP * self._sizes.times(self._blur))).any())

    def descend(self, watch: Callable[[int], None]) -> bool:
        """Pivot until no edge falls. False if one falls without end, or rounding lets none of them settle."""
        for _ in range(200 + 20 * self._rank + self._rank**2):  # many times the pivots that a solve takes
            watch(self.pivots)
            edge = self._steepest_edge()
            if edge is None and self._is_fresh:
                return not self._is_endless.any()
            if edge is not None and not self._pivot(edge):
                if not self.has_basis:
                    return False
                self._is_endless[edge] = True
                continue
            # Updates gather rounding, so they are redone from the rows now and then, and before the last check.
            is_fresh = edge is None or (self.has_basis and self.pivots % (50 + self._rank) == 0)
            if is_fresh:
                self._invert()
                self._measure_residuals()
                if edge is not None and self.has_ties and self.is_blurred:
                    return False
            self._measure_slopes(is_fresh)
        return False

    def tilt(self) -> Array | None:
        """A slight pull along all the edges that are level, or None if each one rises."""
        is_level = self._slopes <= self._slope_noise
        if not is_level.any():
            return None
        # Well above the rounding of a slope, and well below the slope that one row adds.
        slight = 1e-7 * min(self._tau, 1 - self._tau) * self._weights.min()
        return self.basis_rows.x.weigh(np.where(is_level, self._senses * (slight + 64 * self._slope_noise), 0))

    def _invert(self) -> None:
        self._edges.invert(self.basis_rows.x.full().T)

    def _of_basis(self, per_row: Array) -> Array:
        """The values at the rows of the basis, and 0 at its vacant places."""
        return np.where(self._basis == _VACANT, 0, per_row[self._basis])

    def _tie_point(self) -> Array:
        """The infinitesimal part of the point: the fit through the nudges of the basis."""
        return np.asarray(self.edges @ self._of_basis(self._nudges))

    def _measure_residuals(self) -> None:
        """Moves the point onto the rows of the basis, and finds every residual and every tie."""
        y = self._of_basis(self._batch.y)
        y_sizes = np.abs(y)
        least = y_sizes.min(where=y_sizes > 0, initial=y_sizes.max())
        if self.has_basis and not least:
            self._point = np.zeros(len(self._point))  # corrections would only ever approach it
        if y_sizes.max() > _WILD * least:
            self._edges.restore_zeros()
        carried = self._edges.sizes @ (y_sizes + ROUNDING * least)
        is_filled = self._basis != _VACANT
        for _ in range(20):  # a correction gains 15 digits, and a wild outlier may have cost 300
            self._blur = ROUNDING * np.maximum(np.abs(self._point), carried)
            residuals, blurs = self._batch.y - self._batch.x.times(self._point), self._sizes.times(self._blur)
            misses = self._of_basis(residuals)
            if (np.abs(misses) <= blurs[self._basis] / 4).all():
                break
            self._point = self._point + self.edges @ misses
        residuals[np.abs(residuals) <= blurs] = 0
        residuals[self._basis[is_filled]] = 0
        self._residuals = residuals
        self._ties = np.flatnonzero(self._residuals == 0)

    def _measure_slopes(self, is_fresh: bool) -> None:
        """The slope of the cost along each edge, in whichever sense is the lower."""
        filled = self._basis[self._basis != _VACANT]
        is_below = self._residuals < 0
        self._tie_residuals = None
        if len(self._ties) > len(filled):
            self._tie_residuals = self._nudges - self._batch.x.times(self._tie_point())
            self._tie_residuals[filled] = 0
            is_below[self._ties] = self._tie_residuals[self._ties] < 0
        signed_weights = self._batch.weighted(self._tau - is_below)
        signed_weights[filled] = 0
        push = (self._batch.x.weigh(signed_weights) + self._pull) @ self.edges
        weights = self._of_basis(self._weights)
        raising, lowering = weights * (1 - self._tau) - push, weights * self._tau + push
        self._slopes, self._senses = np.minimum(raising, lowering), np.where(raising < lowering, 1.0, -1.0)
        if is_fresh:
            self._gradient_sizes = self._sizes.weigh(np.abs(signed_weights)) + np.abs(self._pull)
        self._slope_noise = ROUNDING * (self._gradient_sizes @ self._edges.sizes + np.abs(push))
        self._is_fresh = is_fresh

    def _steepest_edge(self) -> int | None:
        """The edge along which the cost falls fastest; until the basis is full, among the vacant ones."""
        is_open = self._slopes < -self._slope_noise if self.has_basis else self._basis == _VACANT
        is_open &= ~self._is_endless
        if not is_open.any():
            return None
        return int(np.where(is_open, self._slopes / self._edges.lengths, np.inf).argmin())

    def _pivot(self, edge: int) -> bool:
        """Follows an edge to its lowest point, where a row enters the basis. False if it has no such point."""
        direction = self._senses[edge] * self.edges[:, edge]
        rises = self._batch.x.times(direction)
        # Crossing a row adds w |rise| to the slope. A row whose rise is only rounding adds too little to be chosen.
        gains = self._batch.weighted(np.abs(rises))
        noise = self._slope_noise[edge]
        needed = max(-self._slopes[edge] - noise, noise)
        row = None
        if self._tie_residuals is not None:
            ties = self._ties[self._tie_residuals[self._ties] != 0]
            tie, needed = _crossing(rises[ties] / self._tie_residuals[ties], gains[ties], needed)
            row = None if tie is None else int(ties[tie])
        if row is None:
            nearness = rises / self._residuals
            nearness[self._ties] = 0
            row, _ = _crossing(nearness, gains, max(needed, noise / 2))
        if row is None:
            return False
        step = self._residuals[row] / rises[row]
        self._edges.exchange(edge, self._batch.x.take(slice(row, row + 1)).full()[:, 0])
        self._basis[edge] = row
        self.pivots += 1
        if step:
            self._point = self._point + step * direction
            self._measure_residuals()
        return True


def _crossing(nearness: Array, gains: Array, needed: float) -> tuple[int | None, float]:
    """The row at which the gains, nearest first, exceed what is needed; or None, and what is still needed.

    `nearness` is 1 over the step that reaches a row, so it is positive for the rows ahead.
    """
    count = _NEAREST
    while True:
        is_all = 4 * count >= len(nearness)
        least = 0 if is_all else max(np.partition(nearness, -count)[-count], 0)
        ahead = np.flatnonzero(nearness > least)
        ahead = ahead[np.argsort(-nearness[ahead])]
        running = np.cumsum(gains[ahead])
        if len(ahead) and running[-1] > needed:
            return int(ahead[np.searchsorted(running, needed, side="right")]), 0.0
        if least == 0:
            return None, needed - float(gains[ahead].sum())
        count *= 8


_MANY_TERMS = 40  # from here on it pays to leave alone the edges that a row of a category does not touch
_NO_RISE = 1e-15  # beside the rise of 1 at an edge's own row
_NO_MOVE = 1e-13  # as a share of the largest move of an edge


class Edges:
    """Column k of `directions` raises the fit by 1 at row k of the basis, and by 0 at its other rows."""

    directions: Array
    sizes: Array  # |directions|
    lengths: Array  # the root mean square by which each one moves the fit

    def __init__(self, frame: Array, is_sparse: bool) -> None:
        """Before any row has entered, they are any directions that span the frame."""
        width, rank = frame.shape
        self._frame, self._is_sparse = frame, is_sparse and rank >= _MANY_TERMS
        self._column_sizes = np.zeros(width)
        kept = np.flatnonzero(frame.any(axis=1))
        if self._is_sparse and len(kept) == rank:
            whitened = np.linalg.inv(frame[kept])
            lengths = np.linalg.norm(whitened, axis=0)
            self._set(np.eye(width)[:, kept] / lengths, whitened / lengths)
        else:
            self._set(frame.copy(), np.eye(rank))

    def invert(self, basis_x: Array) -> None:
        """Afresh from the (rank, width) rows, with a step of Newton's iteration for the last digits."""
        whitened = np.linalg.inv(basis_x @ self._frame)
        directions = self._frame @ whitened
        self._column_sizes = np.abs(basis_x).max(axis=0)
        self._set(directions + directions @ (np.eye(len(basis_x)) - basis_x @ directions), whitened)

    def exchange(self, edge: int, x: Array) -> None:
        """The row x takes the place of the one that this edge frees."""
        terms = np.flatnonzero(x) if self._is_sparse else slice(None)
        rises = x[terms] @ self.directions[terms]
        is_touched = np.abs(rises) > _NO_RISE * min(abs(rises[edge]), 1)
        touched = np.flatnonzero(is_touched) if self._is_sparse else slice(None)
        for matrix in (self.directions, self._whitened):
            entering = matrix[:, edge] / rises[edge]
            matrix[:, touched] -= (rises[touched, None] * entering).T
            matrix[:, edge] = entering
        self._column_sizes = np.maximum(self._column_sizes, np.abs(x))
        self._measure(touched)

    def restore_zeros(self) -> None:
        """Sets to zero the entries that are only rounding, which would pass on a share of a wild y."""
        moves = self.sizes * self._column_sizes[:, None]
        is_rounding = (moves > 0) & (moves < _NO_MOVE * moves.max(axis=0))
        self.directions[is_rounding] = self.sizes[is_rounding] = 0

    def _set(self, directions: Array, whitened: Array) -> None:
        self.directions, self._whitened = np.asfortranarray(directions), np.asfortranarray(whitened)
        self.sizes, self.lengths = np.empty_like(self.directions), np.empty(len(whitened))
        self._measure(slice(None))

    def _measure(self, edges: slice | Array) -> None:
        """Brings `sizes` and `lengths` up to date for these edges."""
        whitened = self._whitened[:, edges]
        self.sizes[:, edges] = np.abs(self.directions[:, edges])
        self.lengths[edges] = np.sqrt(np.einsum("ij,ij->j", whitened, whitened))
