"""Fitting a curve to arrays, without a file."""

import numpy as np

from fitcli.core.families.family import LossSettings
from fitcli.core.families.registry import FAMILIES
from fitcli.core.numerics.matrix import Batch, Matrix, Rows
from fitcli.data.columns import Column, Columns
from fitcli.fitting.curves.curve import Curve
from fitcli.fitting.curves.curve_fit import fit_curve
from fitcli.fitting.curves.fitter import CurveFitter
from fitcli.fitting.parameters import Parameters
from fitcli.formula.curve_parser import NAMED_CURVES, curve_expression, curve_name


def curve_of(text, *names):
    columns = Columns([Column(name, "number", heading=name) for name in (*names, "y")], "data")
    return Curve(curve_expression(text, (), columns, "y"))


def fitted(text, x, y, weights=None, batch_rows=None, start=(), holds=(), bounds=(), family="linear"):
    """`x` is one column, or a mapping of several. The fit's cost is its sum of squares."""
    columns = x if isinstance(x, dict) else {"x": x}
    curve = curve_of(text, *columns)
    dense = np.array([columns[name] for name in curve.columns], float)
    whole, size = Batch(Matrix.of_dense(dense), np.asarray(y, float), weights), batch_rows or len(y)
    rows = Rows(lambda start: whole.take(slice(start, start + size)), range(0, len(y), size), len(y))

    def by_position(values):
        return {curve.parameters.index(name): value for name, value in dict(values).items()}

    table = Parameters(curve.parameters, has_intercept=False, held=by_position(holds), bounds=by_position(bounds))
    family, named = FAMILIES[family], NAMED_CURVES.get(curve_name(text))
    loss = None if family.is_in_units_of_y else family.losses[0](LossSettings(has_trials=True))
    fitter = CurveFitter(curve, rows, table, start=by_position(start), family=family, loss=loss, named=named)
    return fit_curve(fitter, weight=0.5)


def standard_errors(fit, rows):
    return np.linalg.norm(fit.cov_factor, axis=1) * np.sqrt(fit.cost / (rows - fit.cov_factor.shape[1]))
