"""The curvature of J along a few directions."""

import numpy as np

from fitcli.arrays import Array

_TINY = 1e-300  # keeps a column of zeros from being divided by zero
_ROUNDING = 1e-14


def inverse_root_along(hessian: Array, directions: Array) -> Array:
    """F with F Fᵀ the pseudo-inverse of the Hessian along the directions, formed without squaring a large offset."""
    used = np.flatnonzero(directions.any(axis=0))
    unit = np.sqrt(np.abs(np.diagonal(hessian)[used])) + _TINY
    values, vectors = np.linalg.eigh(hessian[np.ix_(used, used)] / unit / unit[:, None])
    root = (vectors * np.sqrt(np.abs(values))).T @ (directions[:, used] * unit).T
    sizes = np.linalg.norm(root, axis=0) + _TINY
    return np.asarray(np.linalg.pinv(root / sizes, rcond=_ROUNDING) / sizes[:, None])
