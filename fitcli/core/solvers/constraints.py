"""Linear constraints A φ = b on a point φ, such as holding some parameters at given values."""

from typing import NamedTuple

import numpy as np

from fitcli.arrays import Array

_ROUNDING = 1e-7  # a free direction that moves the constraints by less than this share does not move them


class Constrained(NamedTuple):
    frame: Array  # the directions that leave A φ as it is
    correction: Array  # C such that φ + C (b − A φ) is the nearest point that meets the constraints


def constrain(frame: Array, conditions: Array, free_directions: Array | None = None) -> Constrained:
    """`conditions` is A, and distance is measured along the columns of `frame`.

    If F Fᵀ is an inverse Hessian, the nearest point to a quadratic's minimum is its constrained minimum, and the new
    frame gives the constrained inverse Hessian. A move along `free_directions` changes no prediction, so it is free.
    """
    if free_directions is None:
        framed = conditions @ frame
        sizes = np.linalg.norm(framed, axis=1)
        axes, triangle = np.linalg.qr((framed / sizes[:, None]).T, mode="complete")
        count = len(conditions)
        return Constrained(frame @ axes[:, count:], frame @ axes[:, :count] @ np.linalg.inv(triangle[:count].T) / sizes)

    # Split the constraints into combinations that a free move can meet, and the others.
    units = np.linalg.norm(conditions @ np.hstack([frame, free_directions]), axis=1)[:, None]
    left, singular, right = np.linalg.svd(conditions @ free_directions / units)
    rank = np.count_nonzero(singular > _ROUNDING)
    by_free_move = free_directions @ (right[:rank].T / singular[:rank]) @ (left[:, :rank] / units).T
    others = (left[:, rank:] / units).T
    found = constrain(frame, others @ conditions)
    back = np.eye(len(frame)) - by_free_move @ conditions  # undoes what any move does to the first kind
    return Constrained(back @ found.frame, back @ found.correction @ others + by_free_move)
