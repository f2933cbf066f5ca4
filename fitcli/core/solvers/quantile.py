"""The exact minimum of Σ w r (τ - [r < 0]), and whether it is the only one."""

from typing import NamedTuple

import numpy as np

from fitcli.arrays import Array
from fitcli.core.numerics.double_double import DoubleDouble
from fitcli.core.numerics.gram import ROUNDING as EXACT_ROUNDING
from fitcli.core.numerics.matrix import Batch, Rows
from fitcli.core.solvers.reduction import Reducer, joined
from fitcli.core.solvers.simplex import Simplex, Vertex

SAMPLE_ROWS = 12_000  # the least that a large table is reduced to
_ROWS_A_TERM = 100  # so that each level of a category has rows on both sides
_USUAL_ROUNDS = 5  # of reduction; each later one keeps twice the rows, so that the last would keep them all
_MOST_ROUNDS = 30
_MOST_ANCHORS = 8
_ROWS_A_BATCH = 1 << 32  # a row's number is its batch's times this, plus its position


class QuantileFit(NamedTuple):
    point: DoubleDouble
    iterations: int  # pivots of the simplex method
    is_converged: bool
    is_unique: bool


def solve_quantile(rows: Rows, tau: float, frame: Array, start: Array) -> QuantileFit:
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
            search = _Search(_prepared(rows, anchor), tau=tau, frame=frame, total_weight=float(total_weight))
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
    def __init__(self, rows: Rows, *, tau: float, frame: Array, total_weight: float) -> None:
        self._rows, self._tau, self._frame, self._total_weight = rows, tau, frame, total_weight
        self._size = max(SAMPLE_ROWS, _ROWS_A_TERM * frame.shape[1])
        self._reducer: Reducer | None = None
        self.pivots = 0

    def minimum(self, start: Array | Vertex, pull: Array) -> tuple[Simplex, bool]:
        """The last simplex, and whether its vertex was shown to be the minimum over all the rows."""
        size = self._size
        while not isinstance(start, Vertex) and self._rows.size > 2 * size:
            self._reducer = Reducer(
                self._rows, tau=self._tau, frame=self._frame, total_weight=self._total_weight, size=size
            )
            simplex, _ = self._descend(self._reducer.sample, pull, start)
            if simplex.has_basis:
                start = simplex.vertex
            size *= 2
        if self._reducer is None or not isinstance(start, Vertex):
            return self._descend(joined(list(self._rows.each(lambda batch: batch))), pull, start)
        return self._by_rounds(self._reducer, start, pull)

    def _by_rounds(self, reducer: Reducer, vertex: Vertex, pull: Array) -> tuple[Simplex, bool]:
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
        simplex = Simplex(batch, tau=self._tau, frame=self._frame, pull=pull, start=start)
        has_ended = simplex.descend() and not (simplex.has_ties and simplex.is_blurred)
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
