"""What the data can and can't tell about the parameters at a point, from the singular values of the Jacobian."""

from typing import NamedTuple

import numpy as np

from fitcli.arrays import Array
from fitcli.core.solvers.marquardt import RANK_TOLERANCE, lengths

_TAKES_PART = 1e-4  # a parameter with less than this share in a direction is there only by rounding


class Information(NamedTuple):
    rank: int
    cov_factor: Array  # (parameters, rank): F Fᵀ is a generalised inverse of JᵀWJ
    undetermined: list[int]  # the parameters that can move, alone or together, without changing the curve
    weakest: list[int]  # those that make up the direction in which the curve changes least


def information(jacobian: Array, positions: list[int]) -> Information:
    """`jacobian` is (parameters, rows), with no fewer rows than `positions`; the other parameters count as known."""
    scales = lengths(jacobian[positions])
    scales[scales == 0] = 1
    axes, singular, _ = np.linalg.svd(jacobian[positions] / scales[:, None], full_matrices=False)
    rank = int(np.sum(singular > RANK_TOLERANCE * singular[:1]))
    cov_factor = np.zeros((len(jacobian), rank))
    cov_factor[positions] = axes[:, :rank] / singular[:rank] / scales[:, None]
    return Information(
        rank=rank,
        cov_factor=cov_factor,
        undetermined=[j for j, axis in zip(positions, axes, strict=True) if lengths(axis[rank:]) > _TAKES_PART],
        weakest=[j for j, axis in zip(positions, axes, strict=True) if abs(axis[-1]) > 0.1],
    )
