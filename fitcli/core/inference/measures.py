"""Measures of a least-squares fit, as R's `summary.lm` and `AIC` give them. Any leading axes are groups."""

from typing import NamedTuple

import numpy as np

from fitcli.arrays import Array
from fitcli.core.inference.distributions import f_tail
from fitcli.core.numerics.double_double import DoubleDouble


class Counts(NamedTuple):
    rows: Array
    weight: Array  # Σ w
    log_weight: Array  # Σ log w

    def per_degree_of_freedom(self, total: float, rank: Array) -> float:
        """total / (rows − rank); NaN if no degree of freedom is left, or the rank is not known."""
        return total / float(self.rows - rank) if self.rows > rank else np.nan


def least_squares_measures(
    *,
    squares: DoubleDouble,
    null_squares: DoubleDouble,
    counts: Counts,
    rank: Array,
    has_intercept: bool,
    has_known_errors: bool,
) -> dict[str, Array]:
    """R², the residual SD, F, AIC and the like. Those that need the `rank` are NaN where it is NaN."""
    rows, residual = counts.rows, squares.hi
    residual_df = np.where(rows > rank, rows - rank, np.nan)
    model_df = np.where(rank > has_intercept, rank - has_intercept, np.nan)
    total = np.where(null_squares.hi > 0, null_squares.hi, np.nan)
    explained = np.where(rank == has_intercept, 0, (null_squares - squares).hi)
    variance = residual / residual_df
    if has_known_errors:  # the variance is 1 by assumption, so F is χ² over its degrees of freedom
        f_statistic, f_df = explained / model_df, np.array(np.inf)
    else:
        f_statistic, f_df = explained / model_df / variance, residual_df
    log_likelihood = (counts.log_weight - rows * (np.log(2 * np.pi * residual / rows) + 1)) / 2
    measures = {
        "mse": residual / counts.weight,
        "rmse": np.sqrt(residual / counts.weight),
        "r_squared": explained / total,
        "adj_r_squared": 1 - variance / (total / (rows - has_intercept)),
        "residual_sd": np.sqrt(variance),
        "f_statistic": f_statistic,
        "f_p_value": f_tail(f_statistic, model_df, f_df),
        "aic": np.where(rows > rank, 2 * (rank + 1) - 2 * log_likelihood, np.nan),
    }
    if has_known_errors:
        measures |= {"chi_squared": residual, "reduced_chi_squared": variance}
    return measures
