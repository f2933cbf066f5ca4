"""--sigma-x: a curve through rows whose x has errors too. It minimises Σ r²/(σ² + (h′σx)²).

For a line that is York's fit, and Deming's where the two σ are the same in every row.
"""

from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from fitcli.arrays import Array
from fitcli.core.families.family import Fitted, Loss
from fitcli.core.numerics.double_double import DoubleDouble
from fitcli.core.numerics.matrix import Batch, Matrix
from fitcli.errors import DataError
from fitcli.fitting.curves.curve import Curve
from fitcli.fitting.curves.curve_fit import fit_curve, tie_notices
from fitcli.fitting.curves.fitter import CurveFitter
from fitcli.fitting.models.curve_model import CurveModel
from fitcli.fitting.reweighting import counts_of
from fitcli.fitting.solution import Solution
from fitcli.formula.derivatives import derivative_along
from fitcli.formula.expression import ONE, TWO, Expression, call, column

if TYPE_CHECKING:
    from fitcli.core.solvers.objective import RowObjective

# No table has a NUL in a column's name.
_Y, _RATIO = column("\0y"), column("\0σx/σ")


def _inflation(curve: Expression, x: Expression) -> Expression:
    """A residual's variance over σ², which is 1 + (h′σx/σ)²."""
    return ONE + call("nan_to_zero", derivative_along(curve, x) * _RATIO) ** TWO


def _with_columns(batch: Batch) -> Batch:
    """The batch with y and σx/σ added as columns, for the adjusted curve."""
    sigmas = batch.roles["sigma_x"]
    if sigmas.min(initial=0) < 0:
        raise DataError(f"--sigma-x can't be negative, but it is {sigmas.min():g} in a row", "correct the cell")
    return batch._replace(x=Matrix.of_dense(np.vstack([batch.x.dense, batch.y, batch.sqrt_weighted(sigmas)])))


def variance_inflation(curve: Curve, x: Expression, batch: Batch, point: Array) -> Array:
    """For each row, the factor by which the error in x multiplies the variance of its residual."""
    values = curve.values_at(batch.x.dense, point)
    values.known[_RATIO] = batch.sqrt_weighted(batch.roles["sigma_x"])
    return np.broadcast_to(values(_inflation(curve.expression, x)), batch.y.shape)


class ErrorsInXModel(CurveModel):
    """The sum is that of least squares, with weights 1/σ², for the curve y + (h - y)/√(1 + (h′σx/σ)²).

    So the fitter has that curve, with y and σx/σ as two more columns, and its Jacobian gives York's standard errors.
    """

    description = "a fit with --sigma-x"

    @cached_property
    def _adjusted(self) -> Curve:
        curve, x = self._curve.expression, self.design.formula.uncertain_x
        assert x is not None
        return Curve(call("+", call("/", call("-", curve, _Y), call("sqrt", _inflation(curve, x))), _Y))

    @cached_property
    def fitter(self) -> CurveFitter:
        return CurveFitter(self._adjusted, self.rows.mapped(_with_columns), self.parameters)

    def _fit(self, **changes: Any) -> Solution:
        """The minimum, refined from the fit that takes x as exact.

        The search for a start is left to that fit, because the adjusted curve has no linear parameters to solve for.
        """
        with self._naming_lines(), np.errstate(all="ignore"):
            exact_x = replace(CurveFitter(self._curve, self.rows, self.parameters, named=self.named), **changes)
            start = exact_x.start
            if not set(exact_x.form.free) <= set(start):
                start = dict(enumerate(fit_curve(exact_x, self.weight).theta))
            solution = super()._fit(**changes | {"start": start, "named": None})
            is_unique = not (solution.failure or solution.notices)
            return solution._replace(notices=tuple(tie_notices(exact_x, solution.theta))) if is_unique else solution

    def on_rows(self, loss: Loss | None = None) -> "RowObjective":
        return super().on_rows(loss)._replace(rows=self.fitter.rows, predictor=self._adjusted)

    def unpenalised_cost(self, point: DoubleDouble, loss: Loss) -> float:
        return float(self.on_rows(loss).costs(point.hi[None])[0])

    def fitted(self, point: DoubleDouble, rank: float = np.nan) -> Fitted:
        """What the measures need, with each row weighted by 1/(σ² + (h′σx)²)."""

        def reweighted(batch: Batch) -> Batch:
            assert self.design.formula.uncertain_x is not None
            inflation = variance_inflation(self._curve, self.design.formula.uncertain_x, batch, point.hi)
            return batch._replace(weights=batch.weighted(1 / inflation))

        rows = self.rows.mapped(reweighted)
        return super().fitted(point, rank)._replace(kept_rows=rows, counts=counts_of(rows))
