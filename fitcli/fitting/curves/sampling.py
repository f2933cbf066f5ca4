"""Seeded chance, and the few rows on which the search runs."""

import random

import numpy as np

from fitcli.arrays import Array
from fitcli.core.numerics.matrix import Batch, Matrix, Rows

SAMPLE_ROWS = 8192
_NEIGHBOURS = 3  # on each side, so that up to three outliers in a row are seen
_SPIKE = 5  # in usual steps from row to row, which on normal noise is about as many SDs


class Dice:
    """Random arrays of one length. They come from Python's generator, since numpy's takes longer to import than a
    small curve takes to fit."""

    def __init__(self, count: int, seed: int = 0) -> None:
        self.count = count
        self._source = random.Random(seed)

    def between(self, low: float = 0.0, high: float = 1.0) -> Array:
        words = np.frombuffer(self._source.randbytes(4 * self.count), "<u4")
        return np.asarray(low + (high - low) / 2**32 * words)

    def factors(self, low: float, high: float) -> Array:
        """Evenly spread in their logarithm."""
        return np.asarray(np.exp(self.between(np.log(low), np.log(high))))

    def signs(self) -> Array:
        return np.where(self.between() < 0.5, -1.0, 1.0)

    def one_of(self, *options: Array) -> Array:
        return np.asarray(np.choose(self.between(0, len(options)).astype(np.intp), options))

    def positions(self, chances: Array) -> Array:
        """Each position of `chances`, about as often as it says."""
        running = np.cumsum(chances)
        return np.asarray(np.searchsorted(running[:-1], self.between() * running[-1], side="right"))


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
        spread = (np.arange(count) + Dice(count, seed=size).between()) * (size / count)
        extremes = [batch.x.dense.argmin(axis=1), batch.x.dense.argmax(axis=1)]
        return batch.take(np.concatenate([spread.astype(np.intp), *extremes]))

    parts = list(rows.each(choose))
    return Batch(
        x=Matrix.of_dense(np.concatenate([part.x.dense for part in parts], axis=1)),
        y=np.concatenate([part.y for part in parts]),
        weights=_joined([part.weights for part in parts]),
        places=_joined([part.places for part in parts]),
    )


def _joined(parts: list[Array | None]) -> Array | None:
    present = [part for part in parts if part is not None]
    return np.concatenate(present, axis=-1) if present else None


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
    marks = (np.arange(count) + Dice(count).between()) / count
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
