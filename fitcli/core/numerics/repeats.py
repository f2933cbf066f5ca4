"""A change of basis applied to each of several runs of parameters, as a model of many classes has."""

import numpy as np

from fitcli.arrays import Array
from fitcli.core.numerics.basis import Basis, Shear
from fitcli.core.numerics.double_double import DoubleDouble


def block_diagonal(block: Array, count: int) -> Array:
    return block if count == 1 else np.kron(np.eye(count), block)


def repeated_shear(shear: Shear, count: int) -> Shear:
    width = shear.strip.shape[-1]
    rows = (shear.rows + width * np.arange(count)[:, None]).ravel()
    return Shear(rows, DoubleDouble(block_diagonal(shear.strip.hi, count), block_diagonal(shear.strip.lo, count)))


def repeated_basis(basis: Basis, count: int) -> Basis:
    if count == 1:
        return basis
    return basis._replace(
        to_raw=repeated_shear(basis.to_raw, count),
        to_working=repeated_shear(basis.to_working, count),
        offsets=np.tile(basis.offsets, count),
    )
