"""Some rows of a design matrix. A category fills one column a row, so it is kept as that column's number."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np

from fitcli.arrays import Array, over_rows
from fitcli.threads import ordered_map

Result = TypeVar("Result")
SLAB = 1 << 17  # numbers in a temporary array that should stay in the cache


class Matrix(NamedTuple):
    """The design matrix X of some rows, stored transposed: each array has one entry a row along its last axis."""

    width: int
    dense: Array
    dense_at: slice | Array  # the columns that `dense` fills
    slots: Array  # for each categorical term, the column that a row fills; `width` for a baseline
    values: Array
    offset: Array | None = None  # a known part of each row's linear predictor, which no parameter multiplies

    @classmethod
    def of_dense(cls, dense: Array) -> "Matrix":
        no_slots = np.empty((0, dense.shape[1]), np.intp)
        return cls(len(dense), dense, slice(0, len(dense)), no_slots, np.empty(no_slots.shape))

    def times(self, points: Array) -> Array:
        """Xθ, without the offset: (..., width) to (..., rows)."""
        z = points[..., self.dense_at] @ self.dense
        if len(self.slots):
            padded = np.concatenate([points, np.zeros((*points.shape[:-1], 1))], axis=-1)
            for slots, values in zip(self.slots, self.values, strict=True):
                z += padded.take(slots, axis=-1) * values
        return np.asarray(z)

    def times_each(self, points: Array, which: Array) -> Array:
        """Xθ with any offset, where each row has its own θ among (points, width)."""
        padded = np.pad(points, [(0, 0), (0, 1)])
        z = np.einsum("ij,ij->j", points.T[self.dense_at].take(which, axis=1), self.dense)
        for slots, values in zip(self.slots, self.values, strict=True):
            z += padded[which, slots] * values
        return np.asarray(z if self.offset is None else z + self.offset)

    def weigh(self, weights: Array) -> Array:
        """Σ w x"""
        sums = np.zeros(self.width + 1)
        sums[: self.width][self.dense_at] = over_rows(self.dense, weights)
        for slots, values in zip(self.slots, self.values, strict=True):
            sums += np.bincount(slots, values * weights, self.width + 1)
        return sums[:-1]

    def gram(self, weights: Array) -> Array:
        """Σ w x xᵀ"""
        if weights.min(initial=0) >= 0:  # BLAS does half the work for a matrix times its own transpose
            rooted = self.dense * np.sqrt(weights)
            dense = over_rows(rooted, rooted.T)
        else:
            dense = over_rows(self.dense * weights, self.dense.T)
        if not len(self.slots):
            return dense
        size, at = self.width + 1, np.arange(self.width)[self.dense_at]
        gram = np.zeros((size, size))
        for slots, values in zip(self.slots, self.values * weights, strict=True):
            for position, column in zip(at, self.dense, strict=True):
                gram[position] += np.bincount(slots, values * column, size)
        gram += gram.T
        gram[np.ix_(at, at)] = dense
        for slots, values in zip(self.slots, self.values * weights, strict=True):
            pairs = (slots * size + self.slots).ravel()
            np.add.at(gram.reshape(-1), pairs, (values * self.values).ravel())
        return gram[:-1, :-1]

    def sums_in_frame(self, frame: Array, slopes: Array, curvatures: Array) -> tuple[Array, Array]:
        """`weigh` and `gram` along the columns of `frame`."""
        framed = self.times(frame.T)
        return over_rows(framed, slopes), over_rows(framed * curvatures, framed.T)

    def mapped(self, function: Callable[[Array], Array]) -> "Matrix":
        """For a function that leaves zero alone."""
        return self._replace(dense=function(self.dense), values=function(self.values))

    def full(self) -> Array:
        full = np.zeros((self.width + 1, self.dense.shape[-1]))
        full[: self.width][self.dense_at] = self.dense
        np.put_along_axis(full, self.slots, self.values, axis=0)
        return full[:-1]

    def of_terms(self, terms: Array) -> "Matrix":
        """Only the columns at these ascending positions."""
        positions = np.full(self.width + 1, len(terms))  # a level that is left out becomes a baseline
        positions[terms] = np.arange(len(terms))
        dense_at = positions[:-1][self.dense_at]
        is_kept = dense_at < len(terms)
        return self._replace(
            width=len(terms), dense=self.dense[is_kept], dense_at=dense_at[is_kept], slots=positions[self.slots]
        )

    def take(self, rows: slice | Array) -> "Matrix":
        return self._replace(
            dense=self.dense[:, rows],
            slots=self.slots[:, rows],
            values=self.values[:, rows],
            offset=_taken(self.offset, rows),
        )


def _taken(per_row: Array | None, rows: slice | Array) -> Array | None:
    return None if per_row is None else per_row[rows]


def _joined(per_row: list[Any]) -> Any:
    return None if per_row[0] is None else np.concatenate(per_row, axis=-1)


class Batch(NamedTuple):
    """Some rows, along the last axis of each array."""

    x: Matrix
    y: Array
    weights: Array | None
    places: Array | None = None  # where each row stood in the input
    # Any other role, such as "trials", which the weights include, or "cluster", with a row of codes for each column.
    roles: Mapping[str, Array] = {}

    @classmethod
    def joined(cls, parts: Sequence["Batch"]) -> "Batch":
        if len(parts) == 1:
            return parts[0]
        x = parts[0].x._replace(
            dense=np.ascontiguousarray(_joined([part.x.dense for part in parts])),
            slots=_joined([part.x.slots for part in parts]),
            values=_joined([part.x.values for part in parts]),
            offset=_joined([part.x.offset for part in parts]),
        )
        return cls(
            x=x,
            y=_joined([part.y for part in parts]),
            weights=_joined([part.weights for part in parts]),
            places=_joined([part.places for part in parts]),
            roles={role: _joined([part.roles[role] for part in parts]) for role in parts[0].roles},
        )

    @property
    def frequency(self) -> Array | float:
        """How many rows each stands for. The weights include it."""
        return self.roles.get("frequency", 1.0)

    def weighted(self, per_row: Array) -> Array:
        return per_row if self.weights is None else per_row * self.weights

    def sqrt_weighted(self, per_row: Array) -> Array:
        """Times √w, which gives the residuals of all rows one variance."""
        return per_row if self.weights is None else per_row * np.sqrt(self.weights)

    def total(self, per_row: Array) -> Array:
        return np.asarray(per_row.sum(axis=-1) if self.weights is None else over_rows(per_row, self.weights))

    def take(self, rows: slice | Array) -> "Batch":
        return Batch(
            x=self.x.take(rows),
            y=self.y[rows],
            weights=_taken(self.weights, rows),
            places=_taken(self.places, rows),
            roles={role: values[..., rows] for role, values in self.roles.items()},
        )

    def slabs(self, numbers_a_row: int) -> Iterator["Batch"]:
        rows = max(SLAB // numbers_a_row, 256)
        return (self.take(slice(start, start + rows)) for start in range(0, len(self.y) or 1, rows))

    def sums(self, work: Callable[["Batch"], tuple[Array, ...]], numbers_a_row: int) -> tuple[Array, ...]:
        """Added slab by slab."""
        return _added(map(work, self.slabs(numbers_a_row)))


def _added(results: Iterator[tuple[Array, ...]]) -> tuple[Array, ...]:
    totals = next(results)
    for result in results:
        totals = tuple(total + part for total, part in zip(totals, result, strict=True))
    return totals


class Rows(NamedTuple):
    """All the rows, as batches that may have to be fetched from disk."""

    fetch: Callable[[int], Batch]
    numbers: range  # of the batches
    size: int

    def each(self, work: Callable[[Batch], Result]) -> Iterator[Result]:
        if len(self.numbers) == 1:
            return iter([work(self.fetch(self.numbers[0]))])
        return ordered_map(lambda number: work(self.fetch(number)), self.numbers)

    def sums(self, work: Callable[[Batch], tuple[Array, ...]]) -> tuple[Array, ...]:
        """Added in batch order, so that the number of threads changes no digit."""
        return _added(self.each(work))

    def mapped(self, change: Callable[[Batch], Batch]) -> "Rows":
        return self._replace(fetch=lambda number: change(self.fetch(number)))

    def whole(self) -> Batch:
        return Batch.joined(list(self.each(lambda batch: batch)))

    def thinned(self, step: int) -> "Rows":
        return Rows(self.fetch, self.numbers[::step], self.size // step)

    @classmethod
    def of(cls, batch: Batch) -> "Rows":
        return cls(lambda number: batch, range(1), len(batch.y))
