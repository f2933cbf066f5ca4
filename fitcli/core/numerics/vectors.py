"""Small helpers for stacks of vectors, which run along the last axis."""

import numpy as np

from fitcli.arrays import Array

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
