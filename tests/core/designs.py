"""Rows for the solvers, built from plain arrays."""

import numpy as np

from fitcli.core.numerics.matrix import Batch, Matrix, Rows


def design(columns, levels=None):
    """Dense columns, then one category as slots with level 0 as its baseline."""
    dense = np.array(columns, float)
    if levels is None:
        return Matrix.of_dense(dense)
    _, codes = np.unique(levels, return_inverse=True)
    width = len(dense) + codes.max()
    slots = np.where(codes == 0, width, len(dense) + codes - 1)[None]
    return Matrix(int(width), dense, slice(0, len(dense)), slots, np.ones(slots.shape))


def in_batches(x, y, weights=None, batch_rows=1000):
    whole = Batch(x, np.asarray(y, float), weights)
    batches = [whole.take(slice(start, start + batch_rows)) for start in range(0, len(y), batch_rows)]
    return Rows(batches.__getitem__, range(len(batches)), len(y))


def frame_and_start(x, y, weights=None):
    weights = np.ones(len(y)) if weights is None else weights
    root = np.sqrt(weights / weights.sum())
    rooted = x.full().T * root[:, None]
    norms = np.linalg.norm(rooted, axis=0)
    norms[norms == 0] = 1
    left, values, right = np.linalg.svd(rooted / norms, full_matrices=False)
    kept = values > 1e-12 * values[0]
    frame = right[kept].T / values[kept] / norms[:, None]
    return frame, frame @ (left[:, kept].T @ (y * root))
