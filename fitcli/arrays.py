"""The array type that every layer shares, and small helpers for stacks of vectors along its last axis."""

from collections.abc import Sequence
from itertools import accumulate
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

if TYPE_CHECKING:
    Array: TypeAlias = np.ndarray[Any, np.dtype[Any]]
else:
    Array = np.ndarray


def as_index(positions: list[int]) -> slice | Array:
    """A slice where the positions are a run, since a slice selects without copying."""
    start = positions[0] if positions else 0
    if positions == list(range(start, start + len(positions))):
        return slice(start, start + len(positions))
    return np.array(positions)


def over_rows(a: Array, b: Array) -> Array:
    """`a @ b` for a long sum with a small result. Only `np.dot` lets other threads run during one of those."""
    if a.ndim <= 2:
        return np.asarray(np.dot(a, b))
    if len(a) * a.shape[-2] * b.shape[-1] > 500 or a.shape[-1] < 1000:
        return np.asarray(a @ b)
    return np.stack(list(map(over_rows, a, b)))


class Strip:
    """Arrays that stand side by side. Joining them costs a pass over memory, which most readers can do without."""

    def __init__(self, parts: Sequence[Array]) -> None:
        self.parts = parts
        self.bounds = [0, *accumulate(part.shape[1] for part in parts)]
        self.length = self.bounds[-1]

    def whole(self) -> Array:
        if len(self.parts) > 1:
            self.parts, self.bounds = [self.rows(slice(None))], [0, self.length]
        return self.parts[0]

    def rows(self, chosen: slice | list[int]) -> Array:
        return np.concatenate([part[chosen] for part in self.parts], axis=1)

    def columns(self, ascending: Array) -> Array:
        runs = np.split(ascending, np.searchsorted(ascending, self.bounds[1:-1]))
        taken = [part[:, run - start] for part, run, start in zip(self.parts, runs, self.bounds, strict=False)]
        return np.concatenate(taken, axis=1)


_MOST_NORM = 1e150  # past this, or under its inverse, squares leave a double's range


def norm(vectors: Array) -> Array:
    return np.asarray(np.sqrt(np.vecdot(vectors, vectors)))


def safe_norm(vectors: Array) -> Array:
    """For entries whose squares may overflow or underflow."""
    lengths = norm(vectors)
    if ((lengths > _MOST_NORM) | (lengths < 1 / _MOST_NORM)).any():
        return np.asarray(np.hypot.reduce(vectors, axis=-1, initial=0))
    return lengths


def identities(like: Array) -> Array:
    """An identity matrix for each vector of a stack."""
    stack, at = np.zeros((*like.shape, like.shape[-1])), np.arange(like.shape[-1])
    stack[..., at, at] = 1
    return stack
