"""The table of estimates, standard errors, tests and intervals. Any leading axes are groups."""

import numpy as np

from fitcli.arrays import Array
from fitcli.core.inference.covariance import Uncertainty
from fitcli.core.inference.distributions import critical_value, two_sided_p
from fitcli.core.numerics.basis import Basis

COEFFICIENT_FIELDS = ("estimate", "std_error", "statistic", "p_value", "ci_low", "ci_high")
_ROUNDING = 1e-14


def _row_norms(matrix: Array) -> Array:
    """Scaled first, since the squares might overflow."""
    largest = np.abs(matrix).max(axis=-1, keepdims=True, initial=0)
    return np.asarray(largest[..., 0] * np.linalg.norm(matrix / np.where(largest > 0, largest, 1), axis=-1))


def coefficient_table(
    estimates: Array, basis: Basis, uncertainty: Uncertainty | None, *, level: float, without_error: Array
) -> Array:
    """(..., terms, COEFFICIENT_FIELDS), with NaN for what is unknown. `without_error` marks some of the terms."""
    if uncertainty is None:
        table = np.full((*estimates.shape, len(COEFFICIENT_FIELDS)), np.nan)
        table[..., 0] = estimates
        return table
    errors = uncertainty.errors
    if errors is None:
        errors = _row_norms(basis.to_raw.of_columns(uncertainty.root))
    errors = np.where(without_error, np.nan, errors)
    degrees_of_freedom = uncertainty.degrees_of_freedom[..., None]
    statistic = estimates / errors
    if uncertainty.unit_errors is not None and (errors == 0).any():
        # In a perfect fit any estimate but 0 would be infinitely significant, even one that is only rounding.
        effects = np.nan_to_num(np.abs(estimates) / uncertainty.unit_errors)
        statistic[(errors == 0) & (effects < _ROUNDING * effects.max(axis=-1, keepdims=True))] = np.nan
    p_value = two_sided_p(statistic, degrees_of_freedom)
    reach = critical_value(level, degrees_of_freedom) * errors
    return np.stack([estimates, errors, statistic, p_value, estimates - reach, estimates + reach], axis=-1)
