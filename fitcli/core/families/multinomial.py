"""A y of several classes, numbered from 0. Class 0 is the baseline, with logit 0; z is (..., other classes, rows)."""

import numpy as np

from fitcli.arrays import Array
from fitcli.core.families.family import Classes, Family, Fitted, Loss, Measures
from fitcli.core.families.logistic import SeparatedClasses
from fitcli.core.numerics.matrix import Batch, Rows
from fitcli.core.predictors import ClassPredictor


def _with_baseline(z: Array) -> Array:
    return np.concatenate([np.zeros_like(z[..., :1, :]), z], axis=-2)


def _is_own(y: Array, classes: int) -> Array:
    """(classes, rows)"""
    return np.asarray(np.arange(classes)[:, None] == y)


def _classes_in(rows: Rows) -> set[int]:
    return set().union(*rows.each(lambda batch: np.flatnonzero(np.bincount(batch.y.astype(int))).tolist()))


def _probabilities(z: Array) -> tuple[Array, Array]:
    """P of every class, and 1 − P, which is summed from the other classes where P is near 1."""
    logits = _with_baseline(z)
    sizes = np.exp(logits - logits.max(axis=-2, keepdims=True))
    shares = sizes / sizes.sum(axis=-2, keepdims=True)
    is_likely = shares > 0.75
    return shares, np.where(is_likely, np.where(is_likely, 0, shares).sum(axis=-2, keepdims=True), 1 - shares)


class CrossEntropy(Loss):
    """−log P(the row's class), with P the softmax of the logits."""

    name = "log"
    shape = "one bowl"
    errors = "likelihood"
    greatest_curvature = 0.5

    def value(self, z: Array, y: Array) -> Array:
        logits = _with_baseline(z)
        is_own = _is_own(y, logits.shape[-2])
        leads = np.where(is_own, -np.inf, logits - (logits * is_own).sum(axis=-2, keepdims=True))
        # log(1 + Σ exp lead), with the largest lead taken out first so that nothing overflows
        largest = np.maximum(leads.max(axis=-2), 0)
        others = np.exp(leads - largest[..., None, :]).sum(axis=-2)
        return np.asarray(largest + np.log1p(np.expm1(-largest) + others))

    def gradient(self, z: Array, y: Array) -> Array:
        shares, complements = _probabilities(z)
        return np.where(_is_own(y, shares.shape[-2]), -complements, shares)[..., 1:, :]

    def hessian(self, z: Array, y: Array) -> Array:
        """(classes, classes, rows): diag(P) − P Pᵀ."""
        shares, complements = (part[1:] for part in _probabilities(z))
        curvature = -shares[:, None] * shares
        diagonal = np.arange(len(shares))
        curvature[diagonal, diagonal] = shares * complements
        return np.asarray(curvature)


class SeparatedManyClasses(SeparatedClasses):
    """A row has a margin over each class that is not its own."""

    def margins(self, z: Array, y: Array) -> Array:
        logits = _with_baseline(z)
        own = (logits * _is_own(y, logits.shape[-2])).sum(axis=-2, keepdims=True)
        is_past_own = np.arange(z.shape[-2])[:, None] >= y
        return np.asarray(own - np.where(is_past_own, logits[..., 1:, :], logits[..., :-1, :]))

    def margin_curvature(self, chosen: Array, y: Array) -> Array:
        units = np.broadcast_to(np.eye(len(chosen))[:, :, None], (len(chosen), *chosen.shape))
        gradients = self.margins(units, y)  # (logits, margins, rows), since a margin is linear in z
        return np.asarray(np.einsum("amr,bmr->abr", gradients * chosen, gradients))


class Multinomial(Family):
    name = "multinomial"
    losses = (CrossEntropy,)
    target_kind = "many classes"
    options = ()
    headline_measure = "accuracy"
    has_one_predictor = False
    mean_function = "softmax"
    ratio = "odds_ratio"
    valley_cause = "some terms nearly repeat others or the classes barely overlap"
    separation = SeparatedManyClasses()

    def predictor_count(self, classes: Classes) -> int:
        assert classes is not None
        return len(classes) - 1

    def parameter_names(self, terms: list[str], classes: Classes) -> list[str]:
        return [f"{name}:{term}" for name in (classes or ())[1:] for term in terms]

    def predictor(self, classes: Classes) -> ClassPredictor:
        return ClassPredictor(self.predictor_count(classes))

    def mean(self, z: Array) -> Array:
        """(..., every class, rows)"""
        return _probabilities(z)[0]

    def link(self, mean: Array) -> Array:
        return np.asarray(np.log(mean[..., 1:, :] / mean[..., :1, :]))

    def residuals(self, z: Array, y: Array) -> Array:
        """1 − P(the row's class)"""
        return np.asarray(-np.expm1(-CrossEntropy().value(z, y)))

    def predicted_classes(self, z: Array) -> Array:
        return np.asarray(_with_baseline(z).argmax(axis=-2))

    def subject(self, target: str, classes: Classes) -> str:
        return f"P({target})"

    def flaw(self, rows: Rows) -> str | None:
        return None if len(_classes_in(rows)) > 1 else "only one class"

    def absent_classes(self, rows: Rows, classes: Classes) -> list[str]:
        seen = _classes_in(rows)
        return [name for number, name in enumerate(classes or ()) if number not in seen]

    def measures(self, fitted: Fitted) -> Measures:
        confusion = self.confusion(fitted)
        (loss,) = fitted.rows.sums(
            lambda batch: (fitted.loss.weighted_value(fitted.linear_predictor(batch), batch).sum(),)
        )
        sizes = confusion.sum(axis=1)
        shares = sizes / sizes.sum() if fitted.has_intercept else np.full(len(sizes), 1 / len(sizes))
        return {
            "accuracy": float(np.trace(confusion) / confusion.sum()),
            "deviance": float(2 * loss),
            "null_deviance": float(-2 * sizes[sizes > 0] @ np.log(shares[sizes > 0])),
            "aic": float(2 * (loss + fitted.rank)),
        }

    def confusion(self, fitted: Fitted) -> Array:
        def counts(batch: Batch) -> tuple[Array]:
            z = fitted.linear_predictor(batch)
            classes = len(z) + 1
            cells = batch.y.astype(int) * classes + self.predicted_classes(z)
            return (np.bincount(cells, batch.weights, classes**2).reshape(classes, classes).astype(float),)

        return fitted.rows.sums(counts)[0]
