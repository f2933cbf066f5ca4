"""What a model says of some rows: from their scores to predictions, intervals, classes and residuals."""

from collections.abc import Collection, Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from fitcli.arrays import Array
from fitcli.core.families.family import Family
from fitcli.core.families.logistic import sigmoid
from fitcli.core.inference.distributions import critical_value
from fitcli.core.numerics.matrix import SLAB, Matrix
from fitcli.data.blocks import Places
from fitcli.data.columns import Columns
from fitcli.errors import UsageError, listed
from fitcli.fitting.saved_model import SavedFit
from fitcli.formula.parser import parse_single
from fitcli.formula.recipe import Recipe
from fitcli.formula.terms import Roles
from fitcli.options.spec import USUAL_LEVEL


class IntervalSpec(NamedTuple):
    kind: str | None = None  # "confidence" or "prediction"
    level: float = USUAL_LEVEL
    weights: str | None = None  # of the new rows: a number or a term, in place of the model's own


def why_no_prediction_interval(model: SavedFit) -> str | None:
    """For a model that has standard errors."""
    assert model.uncertainty is not None
    if not model.family.is_in_units_of_y:
        return f"a {model.family.name} model predicts only the mean of a new row"
    if model.uncertainty.variance is None:
        return f"a fit of {model.loss.label} doesn't estimate how far new rows scatter"
    return None


def check_interval(models: Sequence[SavedFit], kind: str) -> None:
    if models[0].effects:
        raise UsageError(
            "this model has no intervals, as the errors of absorbed effects are not estimated",
            f"for intervals, fit them as terms, such as cat({next(iter(models[0].effects))})",
        )
    model = next((model for model in models if model.uncertainty is not None), None)
    if model is None:
        raise UsageError(
            "this model has no intervals, as it has no standard errors",
            "they need a converged fit without --l1 or --l2, on more rows than parameters",
        )
    if kind == "prediction" and (reason := why_no_prediction_interval(model)):
        raise UsageError(f"there is no prediction interval, as {reason}", "use --interval confidence")


@lru_cache(maxsize=1024)  # many groups share a few degrees of freedom
def _critical_value(level: float, df: float) -> float:
    return float(critical_value(level, df))


class Band:
    """The half-width of an interval around a score, by the delta method, which is exact for a linear predictor."""

    def __init__(self, model: SavedFit, kind: str, level: float) -> None:
        assert model.uncertainty is not None
        self._model, self._predictor, self._root = model, model.predictor, model.uncertainty.cov_factor
        self._row_variance = float(model.uncertainty.variance or 0) if kind == "prediction" else 0.0
        self._critical = _critical_value(level, float(model.uncertainty.degrees_of_freedom))

    def reach(self, matrix: Matrix, weights: Array | float) -> Array:
        """t √(var z + σ²/w)"""
        rows, step = matrix.dense.shape[1], max(2 * SLAB // len(self._root), 64)
        slabs = (matrix.take(slice(start, start + step)) for start in range(0, rows or 1, step))
        variances = np.concatenate([np.einsum("ij,ij->j", part, part) for part in map(self._errors, slabs)])
        if self._row_variance:
            variances += self._row_variance / weights
        return np.asarray(self._critical * np.sqrt(variances))

    def reach_of_difference(self, pair: Matrix) -> float:
        """Between the scores of two rows."""
        first, second = self._errors(pair).T
        return self._critical * float(np.linalg.norm(first - second))

    def _errors(self, matrix: Matrix) -> Array:
        """How far each row's score moves along each of the independent errors of θ."""
        family, point = self._model.family, self._model.point
        moves = self._predictor.jacobian(matrix, point).times(self._root.T)
        if family.has_one_predictor:
            return moves
        _, slopes = _likeliest_log_odds(family, self._predictor.evaluate(matrix, point))
        return np.asarray(np.einsum("ecr,cr->er", moves, slopes))


def _likeliest_log_odds(family: Family, scores: Array) -> tuple[Array, Array]:
    """log(P / (1 − P)) of each row's likeliest class, and its slope in the score of each class but the baseline."""
    shares = family.mean(scores)
    is_likeliest = np.arange(len(shares))[:, None] == family.predicted_classes(scores)
    rest = np.where(is_likeliest, 0, shares).sum(axis=0)
    return np.log(shares.max(axis=0) / rest), np.where(is_likeliest, 1, -shares / rest)[1:]


class NewWeights:
    """The weights of new rows, for a prediction interval: one number, or a term of their columns."""

    def __init__(self, model: SavedFit, spec: IntervalSpec, known: Collection[str], columns: Columns | None) -> None:
        """`known` names the columns that have values, and `columns` are those of a table, if there is one."""
        are_sigmas = "sigma" in model.roles
        term = model.roles.weights if spec.kind == "prediction" else None
        given = 1.0  # the weight or σ of every row, where no column decides it
        if spec.weights is not None:
            if model.roles.weights is None:
                raise UsageError("--weights can't apply, as the model was fitted without weights")
            if (value := _weight_number(spec.weights)) is not None:
                term, given = None, value
            elif columns is None:
                raise UsageError(f"--weights needs a number here, not {spec.weights}")
            else:
                term = parse_single(spec.weights, columns, "--weights")
        elif term and (lacking := [name for name in term.columns if name not in known]):
            what = "σ" if are_sigmas else "weight"
            raise UsageError(
                f"the interval depends on the new row's {what}, {term.label()}, which is not given",
                f"supply {listed(lacking)} as a column or with --at, or pass the {what} itself as --weights NUMBER",
            )
        if term and not term.columns:
            given = float(term.expression.evaluate({}))
            term = None
        self._constant = given**-2 if are_sigmas else given
        self._recipe = Recipe([], Roles({"sigma" if are_sigmas else "weights": term} if term else {}))
        self.columns = self._recipe.numbers

    def of(self, numbers: Mapping[str, Array]) -> Array | float:
        """NaN where a weight is missing or negative."""
        return np.asarray(self._values(numbers)[-1]) if self.columns else self._constant

    def check(self, numbers: Mapping[str, Array], among: Array, places: Places) -> None:
        """A weight that is there but can't be one is an error."""
        if self.columns:
            values = self._values(numbers)
            is_given = ~np.isnan(values[: len(self.columns)]).any(axis=0)
            self._recipe.undefined(values, among & is_given, places, skip=False)

    def _values(self, numbers: Mapping[str, Array]) -> Array:
        return self._recipe.values(np.array([numbers[name] for name in self.columns]))


def _weight_number(text: str) -> float | None:
    try:
        value = float(text)
    except ValueError:
        return None
    if not 0 < value < np.inf:
        raise UsageError(f"--weights must be above zero, not {text}")
    return value


class Answers:
    """For a model with one score for each row. Every answer is NaN where it is unknown; a class is its index."""

    def __init__(self, model: SavedFit, *, is_undone: bool) -> None:
        """With `is_undone`, a transformed target comes back in its column's own units."""
        self._model, self._family, self._is_undone = model, model.family, is_undone
        self.extra_columns: list[str] = []

    def predictions(self, scores: Array) -> Array:
        undone = self._model.target.undo(scores) if self._is_undone and not self._model.target.is_column else None
        return self._family.mean(scores) if undone is None else undone

    def classes(self, scores: Array) -> Array:
        classes = self._family.predicted_classes(scores)
        assert classes is not None
        return classes

    def interval(self, scores: Array, reach: Array, predictions: Array) -> tuple[Array, Array]:
        ends = self.predictions(scores - reach), self.predictions(scores + reach)
        low, high = np.minimum(*ends), np.maximum(*ends)
        if not self._is_undone or self._model.target.is_column:
            return low, high
        # 1/y may pass its pole, and the whole interval of √y may lie below zero.
        is_interval = (low <= predictions) & (predictions <= high) & ((low < high) | (high != 0) | (reach == 0))
        return np.where(is_interval, low, np.nan), np.where(is_interval, high, np.nan)

    def residuals(self, scores: Array, observed: Array, predictions: Array) -> Array:
        return np.asarray(observed - predictions)

    def extras(self, scores: Array) -> dict[str, Array]:
        return {}


class ClassAnswers(Answers):
    """For a model with a score for each class. The prediction is the probability of the likeliest."""

    def __init__(self, model: SavedFit) -> None:
        super().__init__(model, is_undone=False)
        self.extra_columns = [f"p_{name}" for name in model.classes or ()]

    def predictions(self, scores: Array) -> Array:
        return np.asarray(self._family.mean(scores).max(axis=0))

    def interval(self, scores: Array, reach: Array, predictions: Array) -> tuple[Array, Array]:
        log_odds, _ = _likeliest_log_odds(self._family, scores)
        return sigmoid(log_odds - reach), sigmoid(log_odds + reach)

    def residuals(self, scores: Array, observed: Array, predictions: Array) -> Array:
        return np.where(np.isnan(observed + predictions), np.nan, self._family.residuals(scores, observed))

    def extras(self, scores: Array) -> dict[str, Array]:
        return dict(zip(self.extra_columns, self._family.mean(scores), strict=True))


def interval_notices(model: SavedFit, kind: str | None) -> list[str]:
    """What a reader should know about any interval of that kind from this model."""
    if kind == "prediction" and not model.loss.is_quadratic:
        return [f"the interval is for a row that is no outlier, as {model.loss.label} discounts those"]
    return []
