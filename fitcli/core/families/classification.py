"""How well scores sort the rows of two classes. Rows count by their weight."""

from typing import NamedTuple

import numpy as np

from fitcli.arrays import Array
from fitcli.core.families.family import Fitted, Measures
from fitcli.core.families.loss import Loss
from fitcli.core.numerics.matrix import Batch

EXACT_AUC_ROWS = 4_000_000  # beyond which the AUC comes from binned scores, to keep memory flat
_BIN_BITS = 21  # of a float32 score: its sign, its exponent, and 12 more
_LARGEST_COUNT = 2**53  # beyond which every double is whole


class _Side(NamedTuple):
    """The scores of the rows of one class."""

    scores: Array
    weights: Array | None

    def weight_from_zero_up(self) -> tuple[float, float]:
        """The weight of the scores below zero, and of the rest."""
        below, rest = np.bincount(self.scores >= 0, self.weights, 2).tolist()
        return below, rest


def _sides(z: Array, batch: Batch) -> list[_Side]:
    """Negative, then positive. A row of several trials has a share in each."""
    if batch.trials is not None:
        return [_Side(z, batch.weighted(1 - batch.y)), _Side(z, batch.weighted(batch.y))]
    is_positive = batch.y > 0
    return [
        _Side(z[rows], None if batch.weights is None else batch.weights[rows]) for rows in (~is_positive, is_positive)
    ]


class _SortedPairs:
    """The weight of the pairs in which the positive row scores higher, a tie counting half."""

    def __init__(self) -> None:
        self._parts: list[list[_Side]] = []

    def add(self, sides: list[_Side]) -> None:
        self._parts.append(sides)

    def total(self) -> float:
        negative, positive = (self._sorted(side) for side in zip(*self._parts, strict=True))
        if not len(negative.scores):
            return 0.0
        below = np.searchsorted(negative.scores, positive.scores, "left")
        tied = negative.scores.take(below, mode="clip") == positive.scores
        through = below.copy()
        through[tied] = np.searchsorted(negative.scores, positive.scores[tied], "right")
        if negative.weights is None or positive.weights is None:
            return float(below.sum() + through.sum()) / 2
        running = np.append(0, np.cumsum(negative.weights))
        return float((running[below] + running[through]) @ positive.weights) / 2

    @staticmethod
    def _sorted(parts: tuple[_Side, ...]) -> _Side:
        scores = np.concatenate([part.scores for part in parts])
        weights = [part.weights for part in parts if part.weights is not None]
        if not weights:
            scores.sort()
            return _Side(scores, None)
        order = np.argsort(scores)
        return _Side(scores[order], np.concatenate(weights)[order])


class _BinnedPairs:
    """The same, with the scores in a bin counted as ties."""

    def __init__(self) -> None:
        self._bins = np.zeros((2, 1 << _BIN_BITS))

    def add(self, sides: list[_Side]) -> None:
        for bins, side in zip(self._bins, sides, strict=True):
            bits = side.scores.astype(np.float32).view(np.int32)
            ordered = bits ^ ((bits >> 31) & 0x7FFFFFFF)  # negative floats count downward
            positions = (ordered >> (32 - _BIN_BITS)) + (1 << (_BIN_BITS - 1))
            np.add.at(bins, positions, 1.0 if side.weights is None else side.weights)

    def total(self) -> float:
        negative, positive = self._bins
        return float((np.cumsum(negative) - negative / 2) @ positive)


def whole_where_exact(count: float) -> float:
    """A sum of weights as an integer, if it is one, so that it prints as a count."""
    nearest = round(count)
    return nearest if count < _LARGEST_COUNT and abs(count - nearest) <= 1e-12 * count else count


def classification_measures(fitted: Fitted, loss: Loss) -> tuple[Measures, float]:
    """Accuracy, AUC and the confusion table; and from the same pass, the total of a loss."""

    def scored(batch: Batch) -> tuple[float, Array, list[_Side]]:
        z = fitted.scores(batch)
        sides = _sides(z, batch)
        return float(loss.costs(z, batch).sum()), np.array([side.weight_from_zero_up() for side in sides]), sides

    total_loss, confusion = 0.0, np.zeros((2, 2))
    pairs = _SortedPairs() if fitted.rows.size <= EXACT_AUC_ROWS else _BinnedPairs()
    for part, counts, sides in fitted.rows.each(scored):
        total_loss, confusion = total_loss + part, confusion + counts
        pairs.add(sides)
    names = ("true_negatives", "false_positives", "false_negatives", "true_positives")
    measures = {
        "accuracy": float(np.trace(confusion) / confusion.sum()),
        "auc": float(pairs.total() / confusion.sum(axis=1).prod()),
        **dict(zip(names, map(whole_where_exact, confusion.ravel().tolist()), strict=True)),
    }
    return measures, total_loss
