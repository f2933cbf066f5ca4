"""A y of two classes, or a share of successes, with h = sigmoid(z). Nothing here overflows at any z."""

import numpy as np

from fitcli.arrays import Array
from fitcli.core.families.classification import classification_measures
from fitcli.core.families.family import Classes, Family, Fitted, Measures, Separation
from fitcli.core.families.loss import Loss
from fitcli.core.inference.distributions import log_factorial
from fitcli.core.numerics.matrix import Batch, Rows

_LARGEST_EXPONENT = 709
_MOST_NULL_STEPS = 200
_NULL_TOLERANCE = 1e-9  # of the intercept; the deviance is flat there, so it gets twice the digits


def sigmoid(z: Array) -> Array:
    small = np.exp(-np.abs(z))
    return np.asarray(np.where(z < 0, small, 1) / (1 + small))


def _softplus(z: Array) -> Array:
    """log(1 + exp z)"""
    if z.max(initial=0) < _LARGEST_EXPONENT:
        return np.asarray(np.log1p(np.exp(z)))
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

    def slope(self, z: Array, y: Array) -> Array:
        """h − y, in forms that keep their digits where h is near 1."""
        if self.settings.has_trials:
            return np.asarray((1 - y) * sigmoid(z) - y * sigmoid(-z))
        sign = 1 - 2 * y
        return np.asarray(sign / (1 + np.exp(np.minimum(-sign * z, _LARGEST_EXPONENT))))

    def curvature(self, z: Array, y: Array) -> Array:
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
        return np.asarray(_LOG_LOSS.slope(z, y) ** 2 / 2)

    def slope(self, z: Array, y: Array) -> Array:
        return np.asarray(_LOG_LOSS.slope(z, y) * _LOG_LOSS.curvature(z, y))

    def curvature(self, z: Array, y: Array) -> Array:
        miss = np.abs(_LOG_LOSS.slope(z, y))
        return np.asarray(_LOG_LOSS.curvature(z, y) * miss * (2 - 3 * miss))


class SeparatedClasses(Separation):
    def margins(self, z: Array, y: Array) -> Array:
        sign = 2 * y - 1
        is_one_class = np.abs(sign) == 1
        return np.asarray(z * sign if is_one_class.all() else np.where(is_one_class, z * sign, -np.abs(z)))

    def explain(self, terms: str, *, is_plural: bool, is_partial: bool) -> str:
        extent = "in some rows (partial separation)" if is_partial else "in every row (complete separation)"
        return f"the classes are separated: {terms} {'decide' if is_plural else 'decides'} the class {extent}"


class Logistic(Family):
    name = "logistic"
    losses = (LogLoss, SquaredSigmoid)
    target_kind = "two classes"
    options = ("positive", "trials", "offset", "l1", "robust")
    headline_measure = "auc"
    mean_function = "sigmoid"
    ratio = "odds_ratio"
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
        log_loss = LogLoss(fitted.loss.settings)
        sorting, loss = classification_measures(fitted, log_loss)
        successes = sorting["true_positives"] + sorting["false_negatives"]
        failures = sorting["true_negatives"] + sorting["false_positives"]
        null_loss = _null_loss(fitted, log_loss, successes, failures)
        least_loss, log_choices, pearson = _trial_sums(fitted, log_loss) if log_loss.settings.has_trials else (0, 0, 0)
        measures = {
            "accuracy": sorting.pop("accuracy"),
            "auc": sorting.pop("auc"),
            "deviance": 2 * max(loss - least_loss, 0.0),
            "null_deviance": 2 * max(null_loss - least_loss, 0.0),
            "aic": np.nan if fitted.rank is None else 2 * (loss - log_choices + fitted.rank),
            **sorting,
        }
        if log_loss.settings.has_trials:
            measures["dispersion"] = fitted.counts.per_degree_of_freedom(pearson, fitted.rank)
        return measures


def _null_loss(fitted: Fitted, log_loss: LogLoss, successes: float, failures: float) -> float:
    """The total log loss with no terms: of the intercept alone, beside any offset."""
    rows = fitted.rows
    if fitted.has_intercept and not (successes and failures):
        return 0.0
    intercept = float(np.log(successes / failures)) if fitted.has_intercept else 0.0
    if rows.fetch(rows.numbers[0]).x.offset is None:
        return float(np.array([successes, failures]) @ _softplus(np.array([-intercept, intercept])))

    def sums(batch: Batch) -> tuple[Array, ...]:
        z = np.asarray(batch.x.offset) + intercept
        return log_loss.costs(z, batch).sum(), log_loss.slopes(z, batch).sum(), log_loss.curvatures(z, batch).sum()

    if not fitted.has_intercept:
        return float(rows.sums(sums)[0])
    # Newton's method, kept between the intercepts that would suit the highest offset and the lowest.
    low = intercept - max(rows.each(lambda batch: np.asarray(batch.x.offset).max(initial=-np.inf)))
    high = intercept - min(rows.each(lambda batch: np.asarray(batch.x.offset).min(initial=np.inf)))
    intercept = (low + high) / 2
    for _ in range(_MOST_NULL_STEPS):
        loss, slope, curvature = rows.sums(sums)
        low, high = (low, intercept) if slope > 0 else (intercept, high)
        if abs(slope) <= _NULL_TOLERANCE * curvature or high - low <= _NULL_TOLERANCE:
            break
        guess = intercept - slope / curvature
        intercept = guess if low < guess < high else (low + high) / 2
    return float(loss)


def _trial_sums(fitted: Fitted, log_loss: LogLoss) -> list[float]:
    """The loss that h = y would leave, the log of the binomial coefficients, and Pearson's χ²."""

    def sums(batch: Batch) -> tuple[Array, ...]:
        assert batch.trials is not None
        y, trials, z = batch.y, batch.trials, fitted.scores(batch)
        entropy = -np.nan_to_num(y * np.log(y) + (1 - y) * np.log1p(-y))
        log_choices = log_factorial(trials) - log_factorial(trials * y) - log_factorial(trials * (1 - y))
        pearson = np.nan_to_num(log_loss.slope(z, y) ** 2 / log_loss.curvature(z, y))
        return batch.total(entropy), batch.total(log_choices / trials), batch.total(pearson)

    return [float(total) for total in fitted.rows.sums(sums)]
