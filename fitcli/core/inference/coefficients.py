"""The table of estimates, errors and intervals, and Wald's test of several at once. Any leading axes are groups."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fitcli.arrays import Array, safe_norm
from fitcli.core.inference.covariance import Uncertainty
from fitcli.core.inference.distributions import critical_value, two_sided_p
from fitcli.core.numerics.basis import Basis

COEFFICIENT_FIELDS = ("estimate", "std_error", "statistic", "p_value", "ci_low", "ci_high")
_ROUNDING = 1e-14  # in a perfect fit, an effect under this share of the largest is only rounding
_LEAST_OWN_ERROR = 1e-14  # a condition with less of its error to itself is a combination of the others


class DerivedQuantity(NamedTuple):
    name: str
    estimate: float
    std_error: float
    ci_low: float
    ci_high: float


def derived_quantities(names: Sequence[str], table: Array | None) -> list[DerivedQuantity]:
    """The rows of a table of COEFFICIENT_FIELDS as named quantities; none if there is no table."""
    rows = [] if table is None else zip(names, table.tolist(), strict=True)
    return [DerivedQuantity(name, estimate, error, low, high) for name, (estimate, error, _, _, low, high) in rows]


def coefficient_table(
    estimates: Array, basis: Basis, uncertainty: Uncertainty | None, *, level: float, without_error: Array
) -> Array:
    """The table (..., terms, COEFFICIENT_FIELDS) with Wald's intervals, and NaN for what is unknown.

    `without_error` marks the terms that have no standard error.
    """
    if uncertainty is None:
        table = np.full((*estimates.shape, len(COEFFICIENT_FIELDS)), np.nan)
        table[..., 0] = estimates
        return table
    errors = uncertainty.errors
    if errors is None:
        errors = safe_norm(basis.to_raw.of_columns(uncertainty.cov_factor))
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


def zero_conditions(basis: Basis, chosen: list[int], given: list[int] | None = None) -> Array:
    """Rows A such that A φ = 0 says that the `chosen` θ are zero, provided that the `given` θ are. φ is the working
    point.
    """
    width = basis.offsets.shape[-1]
    units = np.zeros((len(chosen), width))
    units[range(len(chosen)), chosen] = 1
    raw = basis.to_raw.transposed(units)
    # If no other working parameter enters them, the working ones vanish with the raw, and keep more digits.
    return raw if np.delete(raw, [*chosen, *(given or [])], axis=1).any() else units


def wald_statistic(departures: Array, cov_factor: Array, conditions: Array, tested: int) -> float:
    """Wald's χ² for the last `tested` conditions, beyond that for the others.

    The hypothesis is that some quantities are 0. `departures` has their estimates, and `conditions` their gradients in
    working coordinates. The result is NaN where the covariance can't tell the conditions apart.
    """
    errors = conditions @ cov_factor
    sizes = np.linalg.norm(errors, axis=1)
    if len(conditions) > cov_factor.shape[1] or not (np.isfinite(sizes) & (sizes > 0)).all():
        return np.nan
    lower = np.linalg.qr((errors / sizes[:, None]).T).R.T
    if np.abs(np.diagonal(lower)).min() < _LEAST_OWN_ERROR:
        return np.nan
    independent = np.linalg.solve(lower, departures / sizes)
    return float(independent[-tested:] @ independent[-tested:])
