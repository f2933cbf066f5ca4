"""--weights '1/fitted^2': weights that depend on the fit, found by refitting until the two agree.

The result is an ordinary weighted model, so its errors, intervals and pictures of J take the weights as known.
"""

from functools import reduce

import numpy as np

from fitcli.arrays import Array
from fitcli.core.inference.measures import Counts
from fitcli.core.numerics.double_double import DoubleDouble
from fitcli.core.numerics.gram import Gram
from fitcli.core.numerics.matrix import Batch, Rows
from fitcli.dataset.design import Design
from fitcli.errors import DataError
from fitcli.fitting.models.base import Model
from fitcli.fitting.models.curve_model import CurveModel
from fitcli.formula.expression import Expression
from fitcli.options.spec import Spec

_MOST_ROUNDS = 200
_AGREED = 1e-9  # no weight changes by more than this share
_SAME_FIT = 1e-5  # a looser limit on that change, for a fit that is found from a new start
_HINT = "such weights suit a y that stays well above 0; add a floor, as in 1/(0.1 + abs(fitted))^2"


def weights_at(rule: Expression, fitted: Array) -> Array:
    """The weights that the rule gives to some fitted values, with NaN where one is not finite and above 0."""
    weights = rule.evaluate({"fitted": fitted})
    return np.where((weights > 0) & (weights < np.inf), weights, np.nan)


def counts_of(rows: Rows) -> Counts:
    """The number of rows, the sum of their weights and the sum of the weights' logarithms."""

    def sums(batch: Batch) -> tuple[Array, ...]:
        weights = batch.weighted(np.ones(len(batch.y)))
        return np.array(float(len(weights))), weights.sum(), np.log(weights).sum()

    return Counts(*rows.sums(sums))


def reweighted(batch: Batch, rule: Expression, fitted: Array) -> Batch:
    """The batch with the weights that the rule gives to its fitted values.

    An early fit may stray below 0, where 1/fitted is no weight, and y is then used in its place.
    """
    weights = weights_at(rule, fitted)
    weights = np.where(np.isnan(weights), weights_at(rule, batch.y), weights)
    return batch._replace(weights=np.nan_to_num(weights, nan=np.nanmin(weights, initial=1.0)))


def weighted_at(model: Model, rule: Expression, point: Array) -> Model:
    """A copy of the model with the weights that the rule gives at a point, which it keeps as its `near`."""
    rows = model.rows.mapped(lambda batch: reweighted(batch, rule, model.predictor.evaluate(batch.x, point)))
    weighted = type(model)(model.spec, _with_rows(model.design, rows))
    weighted.near = point
    return weighted


def reweighted_model(kind: type[Model], spec: Spec, design: Design, rule: Expression) -> Model:
    """The model whose weights are those that the rule gives at its own minimum."""
    unweighted = kind(spec, design)

    def weights(batch: Batch, point: Array) -> Array:
        return weights_at(rule, unweighted.predictor.evaluate(batch.x, point))

    def change(old: Array, new: Array) -> float:
        shares = unweighted.rows.each(lambda batch: np.abs(np.log(weights(batch, new) / weights(batch, old))))
        return max(float(np.nanmax(each, initial=0.0)) for each in shares)

    point, step, last_change = _lowest_point(unweighted), 1.0, np.inf
    for _ in range(_MOST_ROUNDS):
        model = weighted_at(unweighted, rule, point)
        found = model.minimum_from(point).point.hi if isinstance(model, CurveModel) else _lowest_point(model)
        if (this_change := change(point, found)) <= _AGREED or last_change <= this_change <= _SAME_FIT:
            found = _lowest_point(model)  # under these weights, a curve may have a lower minimum elsewhere
            if change(point, found) <= _SAME_FIT or not model.true_minimum:
                _check_weights(unweighted, rule, point)
                return model
            point, step, last_change = found, 1.0, np.inf
            continue
        step = step / 2 if this_change >= last_change else min(1.2 * step, 1.0)  # or it may swing for ever
        point, last_change = point + step * (found - point), this_change
    raise DataError(f"the weights {rule.label} and the fit did not come to agree", _HINT)


def _lowest_point(model: Model) -> Array:
    assert model.minimum is not None
    return model.minimum.point.hi


def _with_rows(design: Design, rows: Rows) -> Design:
    """The design on reweighted rows, with its counts and cross-products summed again."""
    gram = design.gram
    if gram is not None:
        grams = rows.each(lambda batch: design.of_batch(batch).gram)
        products = reduce(DoubleDouble.__add__, (each.products for each in grams if each))
        gram = Gram(products, gram.y_origin, page_error=0.0)
    return design._replace(counts=counts_of(rows), gram=gram, rows=rows, least_squares=None)


def _check_weights(model: Model, rule: Expression, point: Array) -> None:
    for fitted in model.rows.each(lambda batch: model.predictor.evaluate(batch.x, point)):
        if len(bad := fitted[np.isnan(weights_at(rule, fitted))]):
            raise DataError(f"{rule.label} gives no weight above 0 where the fit is {bad[0]:g}", _HINT)
