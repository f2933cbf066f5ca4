"""The penalty on the size of θ: J gains (l1 Σ |θj sj| + l2/2 Σ (θj sj)²) / m, over all but the intercept."""

from typing import NamedTuple

import numpy as np

from fitcli.arrays import Array
from fitcli.core.numerics.basis import Basis
from fitcli.core.numerics.gram import Gram

_CONSTANT = 1e-14  # of its mean: a column with a smaller SD varies only by rounding


class Strengths(NamedTuple):
    """A penalty as it falls on each raw θ: Σ lasso |θ| + Σ ridge θ² / 2. A part that is absent is None."""

    lasso: Array | None = None
    ridge: Array | None = None

    def total(self, thetas: Array) -> Array:
        """For (..., parameters); not yet divided by m."""
        total = np.zeros(thetas.shape[:-1])
        if self.lasso is not None:
            total += np.vecdot(np.abs(thetas), self.lasso)
        if self.ridge is not None:
            total += np.vecdot(thetas**2, self.ridge) / 2
        return total


class Penalty(NamedTuple):
    l1: float = 0.0
    l2: float = 0.0
    standardize: bool = False  # sj is the column's SD, and otherwise 1

    def __bool__(self) -> bool:
        return bool(self.l1 or self.l2)

    @property
    def label(self) -> str:
        if self.l1 and self.l2:
            return f"λ1 = {self.l1:g}, λ2 = {self.l2:g}"
        return f"lasso λ = {self.l1:g}" if self.l1 else f"λ = {self.l2:g}"

    def scales(self, basis: Basis, sds: Array, means: Array | float = 0.0) -> Array:
        """sj, with 0 for the intercept.

        A constant column has an SD of 0, so it is free of the penalty too, and serves as the intercept. Where it has
        nothing to add, being all zeros or beside an intercept, sj = 1 picks θj = 0 among the equal minima.
        """
        if not self.standardize:
            return basis.penalised
        is_constant = sds <= _CONSTANT * np.abs(means)
        is_idle = basis.has_intercept | (means == 0)
        return np.asarray(basis.penalised * np.where(is_constant, is_idle, sds))

    def strengths(self, scales: Array) -> Strengths:
        return Strengths(lasso=self.l1 * scales if self.l1 else None, ridge=self.l2 * scales**2 if self.l2 else None)

    def on_gram(self, gram: Gram, basis: Basis) -> Strengths:
        """For each of the groups or folds that a Gram holds."""
        if not self:
            return Strengths()
        if not self.standardize:
            return self.strengths(basis.penalised)
        return self.strengths(self.scales(basis, column_spreads(gram, basis, about_mean=True), gram.means))


def column_spreads(gram: Gram, basis: Basis, *, about_mean: bool) -> Array:
    """The root mean square of each of the user's columns, weighted and with divisor m."""
    rows, additions = basis.to_working.rows, basis.to_working.additions.hi
    diagonal, crossed = gram.term_products(rows, about_mean)
    if about_mean:  # the intercept's centred products are only rounding
        diagonal, crossed = diagonal * basis.penalised, crossed * basis.penalised * basis.penalised[rows, None]
    # A user's column is its working column plus multiples of a few others: diag(Tᵀ G T), with T = I + additions.
    squares = diagonal + (additions * (2 * crossed + crossed[..., rows] @ additions)).sum(-2)
    return np.asarray(np.sqrt(np.maximum(squares, 0) / gram.weight[..., None]))
