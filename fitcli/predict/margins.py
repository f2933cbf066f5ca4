"""Confidence and prediction intervals of new rows, and the weights that those rows would have."""

from collections.abc import Collection, Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from fitcli.arrays import Array
from fitcli.core.families.family import Family
from fitcli.core.inference.distributions import critical_value
from fitcli.core.numerics.matrix import SLAB, Matrix
from fitcli.data.blocks import Places
from fitcli.data.columns import Columns
from fitcli.errors import UsageError, listed
from fitcli.fitting.saved_model import SavedFit
from fitcli.formula.recipe import Recipe
from fitcli.formula.term_parser import parse_single
from fitcli.formula.terms import Roles
from fitcli.options.spec import USUAL_LEVEL


class IntervalSpec(NamedTuple):
    kind: str | None = None  # "confidence" or "prediction"
    level: float = USUAL_LEVEL
    weights: str | None = None  # of the new rows: a number or a term, in place of the model's own

    def margin(self, model: SavedFit) -> "Margin | None":
        """None if no interval is asked for, or if the model has no standard errors."""
        return Margin(model, self.kind, self.level) if self.kind and model.uncertainty else None


def why_no_prediction_interval(model: SavedFit) -> str | None:
    """Why a model that has standard errors still gives no prediction interval, or None if it gives one."""
    assert model.uncertainty is not None
    if not model.family.is_in_units_of_y:
        return f"a {model.family.name} model predicts only the mean of a new row"
    if model.uncertainty.variance is None:
        return f"a fit of {model.loss.label} doesn't estimate how far new rows scatter"
    return None


def check_interval(models: Sequence[SavedFit], kind: str) -> None:
    """Refuse a kind of interval that none of the models can give."""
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


class Margin:
    """The half-width of an interval around z, by the delta method, which is exact where z is linear in θ."""

    def __init__(self, model: SavedFit, kind: str, level: float) -> None:
        assert model.uncertainty is not None
        self._model, self._predictor, self._cov_factor = model, model.predictor, model.uncertainty.cov_factor
        self._row_variance = float(model.uncertainty.variance or 0) if kind == "prediction" else 0.0
        self._critical = _critical_value(level, float(model.uncertainty.degrees_of_freedom))

    def half_width(self, matrix: Matrix, weights: Array | float) -> Array:
        """t √(var z + σ²/w)"""
        rows, step = matrix.dense.shape[1], max(2 * SLAB // len(self._cov_factor), 64)
        slabs = (matrix.take(slice(start, start + step)) for start in range(0, rows or 1, step))
        variances = np.concatenate([np.einsum("ij,ij->j", part, part) for part in map(self._errors, slabs)])
        if self._row_variance:
            if rule := self._model.transform.formula.fitted_weights:
                from fitcli.fitting.reweighting import weights_at

                weights = weights * weights_at(rule, self._predictor.evaluate(matrix, self._model.point))
            variances += self._row_variance / weights
        return np.asarray(self._critical * np.sqrt(variances))

    def half_width_of_difference(self, pair: Matrix) -> float:
        """Between the linear predictors of two rows."""
        first, second = self._errors(pair).T
        return self._critical * float(np.linalg.norm(first - second))

    def _errors(self, matrix: Matrix) -> Array:
        """How far each row's z moves along each of the independent errors of θ."""
        family, point = self._model.family, self._model.point
        moves = self._predictor.jacobian(matrix, point).times(self._cov_factor.T)
        if family.has_one_predictor:
            return moves
        _, gradients = likeliest_log_odds(family, self._predictor.evaluate(matrix, point))
        return np.asarray(np.einsum("ecr,cr->er", moves, gradients))


def likeliest_log_odds(family: Family, z: Array) -> tuple[Array, Array]:
    """log(P / (1 − P)) of each row's likeliest class, and its gradient in the z of each class but the baseline."""
    shares = family.mean(z)
    is_likeliest = np.arange(len(shares))[:, None] == family.predicted_classes(z)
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
            if rule := model.transform.formula.fitted_weights:
                raise UsageError(f"--weights can't apply, as a new row's weight is {rule.label}")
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


def interval_notices(model: SavedFit, kind: str | None) -> list[str]:
    """What a reader should know about any interval of that kind from this model."""
    if kind == "prediction" and not model.loss.is_quadratic:
        return [f"the interval is for a row that is no outlier, as {model.loss.label} discounts those"]
    return []
