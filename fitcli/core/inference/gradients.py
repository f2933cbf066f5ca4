"""The gradient g of each row's loss, and the sums of products of them that are the meat of a sandwich.

Each sum is found within a budget of memory, in bytes, by as many passes over the rows as that takes.
"""

import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from fitcli import limits
from fitcli.arrays import Array, over_rows
from fitcli.core.families.family import Fitted
from fitcli.core.numerics.matrix import SLAB, Batch, Matrix, Rows
from fitcli.core.numerics.order import quantiles
from fitcli.errors import DataError
from fitcli.threads import ordered_map

_FULL_LEVERAGE = 1 - 1e-10  # within rounding of 1
_MANY_LEVELS = 50  # with fewer, whitening a row costs little
_MOST_INFLATION = 1e7  # of a variance by the other terms; sums that are not whitened lose that factor in precision
_DENSE_SHARE = 0.05  # of a sparse matrix's entries, from which a dense product is quicker


class Gradients:
    """The rows' gradients along the columns of F, where F Fᵀ is the inverse Hessian.

    Each row is whitened in that way before any sum, to keep digits. The covariance is `bread` @ meat @ `bread`ᵀ.
    """

    def __init__(self, fitted: Fitted) -> None:
        self.fitted, self.bread = fitted, fitted.cov_factor
        self.numbers_a_row = len(fitted.point)

    @property
    def axes(self) -> int:
        return int(self.bread.shape[1])

    def slopes(self, batch: Batch) -> Array:
        """The derivative of each row's weighted loss in its linear predictor."""
        return self.fitted.loss.weighted_gradient(self.fitted.linear_predictor(batch), batch)

    def _whitened(self, batch: Batch) -> Array:
        return self.fitted.predictor.jacobian(batch.x, self.fitted.point).times(self.bread.T)

    def squared_lengths(self, batch: Batch) -> Array:
        """xᵀ H⁻¹ x for each row x, where H is the Hessian."""
        whitened = self._whitened(batch)
        return np.asarray(np.einsum("ij,ij->j", whitened, whitened))

    def leverages(self, batch: Batch) -> Array:
        """The diagonal of the hat matrix."""
        curvatures = self.fitted.loss.weighted_information(self.fitted.linear_predictor(batch), batch)
        return np.asarray(curvatures / batch.frequency * self.squared_lengths(batch))

    def of(self, batch: Batch, slopes: Array | None = None) -> Array:
        """The gradient of each row, as (axes, rows). `slopes` replace the loss's own derivatives."""
        whitened = self._whitened(batch)
        whitened *= self.slopes(batch) if slopes is None else slopes
        return whitened if whitened.ndim == 2 else whitened.sum(axis=1)  # over the classes

    def products(self, batch: Batch, slopes: Array) -> Array:
        """Σ g gᵀ"""
        gradients = self.of(batch, slopes)
        return over_rows(gradients, gradients.T)

    def slabs(self, rows: Rows) -> Iterator[Batch]:
        return (slab for batch in rows.each(lambda batch: batch) for slab in batch.slabs(self.numbers_a_row))

    def bytes_of_clusters(self, clusters: int) -> int:
        return 8 * clusters * self.axes

    def cluster_products(self, rows: Rows, code_of: Callable[[Batch], Array], count: int) -> "ClusterProducts":
        """The products of the gradients' sums within clusters, whose codes are below `count`."""
        sums, is_seen, row_squares = np.zeros((self.axes, count)), np.zeros(count, bool), np.zeros(self.axes)
        for codes, gradients in ordered_map(lambda slab: (code_of(slab), self.of(slab)), self.slabs(rows)):
            is_seen[codes] = True
            row_squares += np.vecdot(gradients, gradients)
            for axis_sums, axis_gradients in zip(sums, gradients, strict=True):
                np.add.at(axis_sums, codes, axis_gradients)
        return ClusterProducts(over_rows(sums, sums.T), int(is_seen.sum()), row_squares)


class ClusterProducts(NamedTuple):
    products: Array  # Σ u uᵀ, where u is the sum of a cluster's gradients
    clusters: int
    row_squares: Array  # the diagonal of Σ g gᵀ over the rows


class SparseGradients(Gradients):
    """Gradients that are not whitened, so that a row costs as little with 2,000 levels as with two."""

    def __init__(self, fitted: Fitted, x: Matrix) -> None:
        super().__init__(fitted)
        self._estimated = np.flatnonzero(fitted.cov_factor.any(axis=1))
        self._inverse = np.pad(fitted.cov_factor @ fitted.cov_factor.T, (0, 1))  # with zeros for a baseline's slot
        self.bread = self._inverse[:-1, self._estimated]
        self._dense_at, self._categories = np.arange(x.width)[x.dense_at], len(x.slots)
        self.numbers_a_row = 1  # a slab costs a square of sums, so it should be long

    def squared_lengths(self, batch: Batch) -> Array:
        x, with_dense = batch.x, self._inverse[self._dense_at]
        halves = with_dense[:, self._dense_at] @ x.dense
        lengths = np.zeros(len(batch.y))
        for slots, values in zip(x.slots, x.values, strict=True):
            halves += with_dense.take(slots, axis=1) * (2 * values)
            lengths += values * (self._inverse[slots, x.slots] * x.values).sum(axis=0)
        return np.asarray(lengths + np.einsum("ij,ij->j", halves, x.dense))

    def products(self, batch: Batch, slopes: Array) -> Array:
        gram = batch.x.gram(slopes**2)
        return gram if self.axes == len(gram) else gram[np.ix_(self._estimated, self._estimated)]

    def bytes_of_clusters(self, clusters: int) -> int:
        """The memory that the sparse sums need: each entry is a number and an index, and adding makes a copy."""
        entries = clusters * len(self._dense_at) + self.fitted.rows.size * self._categories
        return 24 * min(entries, clusters * self.axes)

    def cluster_products(self, rows: Rows, code_of: Callable[[Batch], Array], count: int) -> ClusterProducts:
        from scipy.sparse import csr_array

        width = len(self._inverse)

        def of_batch(batch: Batch) -> tuple[Array, Any, Array]:
            x, slopes, codes = batch.x, self.slopes(batch), code_of(batch)
            columns = np.vstack([np.broadcast_to(self._dense_at[:, None], x.dense.shape), x.slots])
            entries = np.vstack([x.dense, x.values]) * slopes
            places = (np.tile(codes, len(columns)), columns.ravel())
            return codes, csr_array((entries.ravel(), places), (count, width)), x.mapped(np.square).weigh(slopes**2)

        sums, is_seen, row_squares = csr_array((count, width)), np.zeros(count, bool), np.zeros(width - 1)
        for codes, more_sums, more_squares in rows.each(of_batch):
            is_seen[codes] = True
            sums, row_squares = sums + more_sums, row_squares + more_squares
        sums = sums[:, self._estimated]
        if sums.nnz < _DENSE_SHARE * count * self.axes:
            products = (sums.T @ sums).toarray()
        else:
            step = max(SLAB // self.axes, self.axes)
            parts = (sums[at : at + step].toarray() for at in range(0, count, step))
            products = sum(part.T @ part for part in parts)
        return ClusterProducts(products, int(is_seen.sum()), row_squares[self._estimated])


def cheapest_gradients(fitted: Fitted) -> Gradients:
    """Sparse gradients if there are many levels and few digits would be lost, and else dense ones.

    `fitted.cov_factor` must be that of the inverse Hessian.
    """
    if len(fitted.point) < _MANY_LEVELS:
        return Gradients(fitted)
    x = fitted.predictor.jacobian(fitted.rows.fetch(fitted.rows.numbers[0]).x.take(slice(1)), fitted.point)
    if not isinstance(x, Matrix) or x.width - len(x.dense) < _MANY_LEVELS:
        return Gradients(fitted)

    def hessian_diagonal(batch: Batch) -> tuple[Array]:
        return (
            batch.x.mapped(np.square).weigh(fitted.loss.weighted_information(fitted.linear_predictor(batch), batch)),
        )

    inflations = fitted.rows.sums(hessian_diagonal)[0] * np.vecdot(fitted.cov_factor, fitted.cov_factor)
    return SparseGradients(fitted, x) if inflations.max() < _MOST_INFLATION else Gradients(fitted)


def one_minus(leverages: Array) -> Array:
    """1 − leverage, or NaN for a row that alone decides some parameter."""
    return np.where(leverages < _FULL_LEVERAGE, 1 - leverages, np.nan)


def _passes(needed: int, budget: int, what: str) -> int:
    """The number of passes that do some work within the budget. Too many are an error that names `what`."""
    passes = math.ceil(needed / budget)
    if passes > limits.PASSES:
        raise DataError(
            f"{what} need {needed >> 20:,} MB; the limit is {limits.PASSES * budget >> 20:,} MB",
            "use fewer terms, or raise FITCLI_MEMORY_MB",
        )
    return passes


def by_cluster(gradients: Gradients, label_of: Callable[[Batch], Array], labels: int, budget: int) -> ClusterProducts:
    """The products of the gradients' sums within clusters, whose labels are below `labels`.

    If they exceed the budget, pass k takes the labels that leave the remainder k.
    """
    rows = gradients.fitted.rows
    passes = _passes(gradients.bytes_of_clusters(min(labels, rows.size)), budget, "the sums of the clusters")

    def of_pass(remainder: int) -> ClusterProducts:
        def chosen(batch: Batch) -> Batch:
            return batch if passes == 1 else batch.take(np.flatnonzero(label_of(batch) % passes == remainder))

        own = rows.mapped(chosen)
        if labels <= rows.size:
            return gradients.cluster_products(own, lambda batch: label_of(batch) // passes, math.ceil(labels / passes))
        present = np.unique(np.concatenate(list(own.each(lambda batch: np.unique(label_of(batch))))))
        return gradients.cluster_products(own, lambda batch: np.searchsorted(present, label_of(batch)), len(present))

    total = of_pass(0)
    for remainder in range(1, passes):
        products, clusters, row_squares = of_pass(remainder)
        total = ClusterProducts(total.products + products, total.clusters + clusters, total.row_squares + row_squares)
    return total


def by_window(gradients: Gradients, lags: int, budget: int) -> Array:
    """Σ (1 − |s − t|/(lags + 1)) gₛ gₜᵀ over the pairs of rows s and t within `lags` of each other.

    A pair lies together in lags + 1 − |s − t| windows of lags + 1 rows, so that is the products of the windows' sums.
    """
    total, edge = np.zeros((gradients.axes, gradients.axes)), np.zeros((gradients.axes, lags))

    def add(earlier: Array, stretch: Array) -> Array:
        """Adds the windows that end in a stretch of rows, and returns the rows that later windows reach back to."""
        joined = np.hstack([np.zeros((gradients.axes, 1)), earlier, stretch])
        running = np.cumsum(joined, axis=1)
        windows = running[:, lags + 1 :] - running[:, : -lags - 1]
        total[...] += over_rows(windows, windows.T)
        return joined[:, joined.shape[1] - lags :]

    earlier = edge
    for stretch in _in_time_order(gradients, budget):
        earlier = add(earlier, stretch)
    add(earlier, edge)
    return total / (lags + 1)


def _in_time_order(gradients: Gradients, budget: int) -> Iterator[Array]:
    """The gradients, a stretch at a time, in order of any role "time". Rows of one time keep the file's order."""
    rows = gradients.fitted.rows
    if "time" not in rows.fetch(rows.numbers[0]).roles or _is_in_order(rows):
        yield from ordered_map(gradients.of, gradients.slabs(rows))
        return

    def of_span(start: float, end: float, slab: Batch) -> tuple[Array, Array]:
        slab = slab.take(np.flatnonzero((slab.roles["time"] > start) & (slab.roles["time"] <= end)))
        return slab.roles["time"], gradients.of(slab)

    passes = _passes(16 * rows.size * (gradients.axes + 1), budget, "rows that are not in order of their date")
    cuts = quantiles(rows, lambda batch: batch.roles["time"], [at / passes for at in range(1, passes)], weighted=False)
    for start, end in zip([-np.inf, *cuts], [*cuts, np.inf], strict=True):
        parts = ordered_map(partial(of_span, start, end), gradients.slabs(rows))
        times, found = (np.concatenate(field, axis=-1) for field in zip(*parts, strict=True))
        for stretch in np.array_split(np.argsort(times, kind="stable"), found.size // SLAB + 1):
            yield found[:, stretch]


def _is_in_order(rows: Rows) -> bool:
    latest = np.array([-np.inf])
    for number in rows.numbers:
        times = np.concatenate([latest, rows.fetch(number).roles["time"]])
        if (np.diff(times) < 0).any():
            return False
        latest = times[-1:]
    return True
