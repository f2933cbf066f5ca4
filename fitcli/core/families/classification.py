"""How well a logistic model sorts its rows."""

import numpy as np

from fitcli.arrays import Array
from fitcli.core.families.losses import LOG_LOSS
from fitcli.core.numerics.matrix import Batch, Rows

EXACT_AUC_ROWS = 4_000_000
_BIN_BITS = 21  # of a float32 score: its sign, its exponent, and 12 more


def _bins(scores: Array) -> Array:
    bits = scores.astype(np.float32).view(np.int32)
    ordered = bits ^ ((bits >> 31) & 0x7FFFFFFF)  # negative floats count downward
    return np.asarray((ordered >> (32 - _BIN_BITS)) + (1 << (_BIN_BITS - 1)))


def _sorted(scores: list[Array], weights: list[Array | None]) -> tuple[Array, Array | None]:
    joined = np.concatenate(scores)
    if weights[0] is None:
        joined.sort()
        return joined, None
    order = np.argsort(joined)
    return joined[order], np.concatenate([part for part in weights if part is not None])[order]


def _ordered_pairs(negative: tuple[Array, Array | None], positive: tuple[Array, Array | None]) -> float:
    """The weight of the pairs in which the positive row scores higher; a tie counts half."""
    below = np.searchsorted(negative[0], positive[0], "left")
    tied = negative[0].take(below, mode="clip") == positive[0]
    through = below.copy()
    through[tied] = np.searchsorted(negative[0], positive[0][tied], "right")
    if negative[1] is None or positive[1] is None:
        return float(below.sum() + through.sum()) / 2
    running = np.append(0, np.cumsum(negative[1]))
    return float((running[below] + running[through]) @ positive[1]) / 2


def classification_metrics(rows: Rows, point: Array, rank: float, has_intercept: bool) -> dict[str, float]:
    """Rows count by their weight. Past EXACT_AUC_ROWS the AUC comes from binned scores, to keep memory flat."""
    exact = rows.size <= EXACT_AUC_ROWS

    def scored(batch: Batch) -> tuple[float, Array, list[tuple[Array, Array | None]]]:
        z = batch.x.times(point)
        positive = batch.y > 0
        counts = np.bincount(2 * positive + (z >= 0), batch.weights, 4)
        keys = z if exact else _bins(z)
        sides = [(keys[side], None if batch.weights is None else batch.weights[side]) for side in (~positive, positive)]
        return float(batch.total(LOG_LOSS.value(z, batch.y))), counts, sides

    loss, confusion = 0.0, np.zeros(4)
    scores: tuple[list[Array], ...] = ([], [])
    weights: tuple[list[Array | None], ...] = ([], [])
    binned = np.zeros((2, 0 if exact else 1 << _BIN_BITS))
    for part, counts, sides in rows.each(scored):
        loss, confusion = loss + part, confusion + counts
        for side, (keys, key_weights) in enumerate(sides):
            if exact:
                scores[side].append(keys)
                weights[side].append(key_weights)
            else:
                np.add.at(binned[side], keys, 1.0 if key_weights is None else key_weights)
    if exact:
        pairs = _ordered_pairs(_sorted(scores[0], weights[0]), _sorted(scores[1], weights[1]))
    else:
        pairs = float((np.cumsum(binned[0]) - binned[0] / 2) @ binned[1])
    classes = confusion.reshape(2, 2).sum(axis=1)
    shares = classes / classes.sum() if has_intercept else np.full(2, 0.5)
    names = ("true_negatives", "false_positives", "false_negatives", "true_positives")
    return {
        "accuracy": float((confusion[0] + confusion[3]) / classes.sum()),
        "auc": float(pairs / classes.prod()),
        "deviance": 2 * loss,
        "null_deviance": float(-2 * classes @ np.log(shares)),
        "aic": 2 * loss + 2 * rank if np.isfinite(rank) else np.nan,
    } | {
        name: int(count) if count.is_integer() else count for name, count in zip(names, confusion.tolist(), strict=True)
    }
