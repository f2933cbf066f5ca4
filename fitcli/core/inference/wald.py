"""Tests that several parameters are all zero."""

import numpy as np

from fitcli.arrays import Array
from fitcli.core.numerics.basis import Basis

_LEAST_OWN_ERROR = (
    1e-14  # a condition with less of its error to itself is a combination of the others, but for rounding
)


def zero_conditions(basis: Basis, chosen: list[int], given: list[int] | None = None) -> Array:
    """Rows A such that, where the `given` raw parameters are zero, A φ = 0 says that the `chosen` are too."""
    width = basis.offsets.shape[-1]
    units = np.zeros((len(chosen), width))
    units[range(len(chosen)), chosen] = 1
    raw = basis.to_raw.transposed(units)
    # If no other working parameter enters them, the working ones vanish with the raw, and keep more digits.
    return raw if np.delete(raw, [*chosen, *(given or [])], axis=1).any() else units


def wald_statistic(point: Array, root: Array, conditions: Array, tested: int) -> float:
    """χ² for the last `tested` conditions, beyond that for the others; `root` is one of the point's covariance.

    NaN where the covariance can't tell the conditions apart.
    """
    errors = conditions @ root
    sizes = np.linalg.norm(errors, axis=1)
    if len(conditions) > root.shape[1] or not (np.isfinite(sizes) & (sizes > 0)).all():
        return np.nan
    lower = np.linalg.qr((errors / sizes[:, None]).T).R.T
    if np.abs(np.diagonal(lower)).min() < _LEAST_OWN_ERROR:
        return np.nan
    independent = np.linalg.solve(lower, conditions @ point / sizes)
    return float(independent[-tested:] @ independent[-tested:])
