"""A y of two classes, or a share of successes, with h = sigmoid(z). Nothing here overflows at any z."""

from typing import ClassVar, NamedTuple

import numpy as np

from fitcli.arrays import Array
from fitcli.core.families.family import Classes, Family, Fitted, Loss, Measures, Separation, null_loss
from fitcli.core.inference.distributions import log_factorial
from fitcli.core.numerics.matrix import Batch, Rows

_LARGEST_EXPONENT = 709


def sigmoid(z: Array) -> Array:
    small = np.exp(-np.abs(z))
    return np.asarray(np.where(z < 0, small, 1) / (1 + small))


def _softplus(z: Array) -> Array:
    """log(1 + exp z)"""
    return np.asarray(np.maximum(np.log1p(np.exp(np.minimum(z, _LARGEST_EXPONENT))), z))


class LogLoss(Loss):
    """−y log h − (1 − y) log(1 − h). For a y of 0 or 1 only one of the two terms is needed."""

    name = "log"
    shape = "one bowl"
    errors = "likelihood"
    greatest_curvature = 0.25
    settings_used = ("has_trials",)

    def value(self, z: Array, y: Array) -> Array:
        if self.settings.has_trials:
            return np.asarray(y * _softplus(-z) + (1 - y) * _softplus(z))
        return _softplus(z * (1 - 2 * y))

    def gradient(self, z: Array, y: Array) -> Array:
        """h − y, in forms that keep their digits where h is near 1."""
        if self.settings.has_trials:
            return np.asarray((1 - y) * sigmoid(z) - y * sigmoid(-z))
        sign = 1 - 2 * y
        return np.asarray(sign / (1 + np.exp(np.minimum(-sign * z, _LARGEST_EXPONENT))))

    def hessian(self, z: Array, y: Array) -> Array:
        small = np.exp(-np.abs(z))
        return np.asarray(small / (1 + small) ** 2)


_LOG_LOSS = LogLoss()


class SquaredSigmoid(Loss):
    """(h − y)² / 2, written with the miss e = |h − y|, whose own slope is ±e(1 − e)."""

    name = "squared"
    shape = "plateaus and valleys"
    errors = None
    greatest_curvature = 0.0771
    is_convex = False

    def value(self, z: Array, y: Array) -> Array:
        return np.asarray(_LOG_LOSS.gradient(z, y) ** 2 / 2)

    def gradient(self, z: Array, y: Array) -> Array:
        return np.asarray(_LOG_LOSS.gradient(z, y) * _LOG_LOSS.hessian(z, y))

    def hessian(self, z: Array, y: Array) -> Array:
        miss = np.abs(_LOG_LOSS.gradient(z, y))
        return np.asarray(_LOG_LOSS.hessian(z, y) * miss * (2 - 3 * miss))


class SeparatedClasses(Separation):
    def margins(self, z: Array, y: Array) -> Array:
        sign = 2 * y - 1
        return np.where(np.abs(sign) == 1, z * sign, -np.abs(z))

    def explain(self, terms: str, *, is_plural: bool, is_partial: bool) -> str:
        extent = "in some rows (partial separation)" if is_partial else "in every row (complete separation)"
        return f"the classes are separated: {terms} {'decide' if is_plural else 'decides'} the class {extent}"


class Logistic(Family):
    name = "logistic"
    losses: ClassVar[tuple[type[Loss], ...]] = (LogLoss, SquaredSigmoid)
    target_kind = "two classes"
    options = ("positive", "trials", "offset", "l1")
    headline_measure = "auc"
    mean_function = "sigmoid"
    ratio: ClassVar[str | None] = "odds_ratio"
    mean_range = "a probability between 0 and 1"
    valley_cause = "some terms nearly repeat others or the classes barely overlap"
    separation = SeparatedClasses()

    def mean(self, z: Array) -> Array:
        return sigmoid(z)

    def link(self, mean: Array) -> Array:
        return np.asarray(np.log(mean) - np.log1p(-mean))

    def predicted_classes(self, z: Array) -> Array:
        return np.asarray(z >= 0, int)

    def subject(self, target: str, classes: Classes) -> str:
        return f"P({target} = {classes[1]})" if classes else f"P({target})"

    def flaw(self, rows: Rows) -> str | None:
        successes, failures = rows.sums(lambda batch: (batch.y.sum(), (1 - batch.y).sum()))
        return None if successes and failures else "only one class"

    def measures(self, fitted: Fitted) -> Measures:
        log_loss = self.losses[0](fitted.loss.settings)
        sorting, loss = _classification_measures(fitted, log_loss)
        successes = sorting["true_positives"] + sorting["false_negatives"]
        failures = sorting["true_negatives"] + sorting["false_positives"]
        null_total = null_loss(fitted, log_loss, float(self.link(np.array(successes) / (successes + failures))))
        least_loss, log_choices, pearson = _trial_sums(fitted, log_loss) if log_loss.settings.has_trials else (0, 0, 0)
        measures = {
            "accuracy": sorting.pop("accuracy"),
            "auc": sorting.pop("auc"),
            "deviance": 2 * max(loss - least_loss, 0.0),
            "null_deviance": 2 * max(null_total - least_loss, 0.0),
            "aic": 2 * (loss - log_choices + float(fitted.rank)),
            **sorting,
        }
        if log_loss.settings.has_trials:
            measures["dispersion"] = fitted.counts.per_degree_of_freedom(pearson, fitted.rank)
        return measures


def _trial_sums(fitted: Fitted, log_loss: Loss) -> list[float]:
    """The loss that h = y would leave, the log of the binomial coefficients, and Pearson's χ²."""

    def sums(batch: Batch) -> tuple[Array, ...]:
        y, trials, z = batch.y, batch.roles["trials"], fitted.linear_predictor(batch)
        entropy = -np.nan_to_num(y * np.log(y) + (1 - y) * np.log1p(-y))
        log_choices = log_factorial(trials) - log_factorial(trials * y) - log_factorial(trials * (1 - y))
        return batch.total(entropy), batch.total(log_choices / trials), batch.total(log_loss.pearson_squares(z, y))

    return [float(total) for total in fitted.rows.sums(sums)]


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
    if "trials" in batch.roles:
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
        """Finds each positive score among the sorted negative ones, as in Mann and Whitney's U."""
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


def _whole_where_exact(count: float) -> float:
    """A sum of weights as an integer, if it is one, so that it prints as a count."""
    nearest = round(count)
    return nearest if count < _LARGEST_COUNT and abs(count - nearest) <= 1e-12 * count else count


def _classification_measures(fitted: Fitted, loss: Loss) -> tuple[Measures, float]:
    """Accuracy, AUC and the confusion table; and from the same pass, the total of a loss."""

    def scored(batch: Batch) -> tuple[float, Array, list[_Side]]:
        z = fitted.linear_predictor(batch)
        sides = _sides(z, batch)
        return (
            float(loss.weighted_value(z, batch).sum()),
            np.array([side.weight_from_zero_up() for side in sides]),
            sides,
        )

    total_loss, confusion = 0.0, np.zeros((2, 2))
    pairs = _SortedPairs() if fitted.rows.size <= EXACT_AUC_ROWS else _BinnedPairs()
    for part, counts, sides in fitted.rows.each(scored):
        total_loss, confusion = total_loss + part, confusion + counts
        pairs.add(sides)
    names = ("true_negatives", "false_positives", "false_negatives", "true_positives")
    measures = {
        "accuracy": float(np.trace(confusion) / confusion.sum()),
        "auc": float(pairs.total() / confusion.sum(axis=1).prod()),
        **dict(zip(names, map(_whole_where_exact, confusion.ravel().tolist()), strict=True)),
    }
    return measures, total_loss
