"""The working columns: products of powers of variables, each measured from an origin where the model allows."""

from typing import Any, NamedTuple

import numpy as np

from fitcli.arrays import Array, Strip, as_index
from fitcli.core.extended import Extended


class Monomial(NamedTuple):
    powers: tuple[tuple[int, int], ...]  # (row of the values, power), sorted
    centred: bool

    @property
    def is_linear(self) -> bool:
        return len(self.powers) == 1 and self.powers[0][1] == 1


ONE = Monomial((), False)


class WorkingColumns:
    def __init__(self, monomials: list[Monomial]) -> None:
        """The first must be ONE."""
        self.monomials = monomials
        self.positions = {monomial: position for position, monomial in enumerate(monomials)}
        linear = self._linear = {monomial: at for monomial, at in self.positions.items() if monomial.is_linear}
        self._linear_at = as_index(list(linear.values()))
        self._linear_rows = as_index([monomial.powers[0][0] for monomial in linear])
        self._linear_centred = np.array([monomial.centred for monomial in linear], bool)
        self._products = [monomial for monomial in monomials[1:] if not monomial.is_linear]

    def joined(self, values: Strip, origin: Array) -> Array:
        """`rounded`, for rows that share one origin."""
        columns = np.empty((len(self.monomials), values.length))
        for part, start, end in zip(values.parts, values.bounds, values.bounds[1:], strict=False):
            self.rounded(part, origin, columns[:, start:end])
        return columns

    def rounded(self, values: Array, origin: Array, out: Array | None = None) -> Array:
        """`values` is (variables, ..., rows), and `origin` broadcasts against it."""
        columns = np.empty((len(self.monomials), *values.shape[1:])) if out is None else out
        if isinstance(self._linear_at, slice):
            np.subtract(values[self._linear_rows], self._linear_origin(origin), out=columns[self._linear_at])
        else:
            columns[self._linear_at] = values[self._linear_rows] - self._linear_origin(origin)
        self._fill(columns, values, origin)
        return columns

    def exact(self, values: Array, origin: Array) -> Extended:
        columns = Extended.zeros((len(self.monomials), *values.shape[1:]))
        columns[self._linear_at] = Extended(values[self._linear_rows]) - self._linear_origin(origin)
        self._fill(columns, Extended(values), origin)
        return columns

    def _linear_origin(self, origin: Array) -> Array:
        return np.asarray((origin[self._linear_rows].T * self._linear_centred).T)

    def _fill(self, columns: Any, values: Any, origin: Array) -> None:
        """Each product is a lower one times a variable, in the arithmetic of whichever type `columns` has."""
        columns[0] = 1.0
        known = {monomial: columns[at] for monomial, at in self._linear.items()} if self._products else {}
        for monomial in self._products:
            at = self.positions[monomial]
            columns[at] = _product(monomial, known, values, origin)
            known[monomial] = columns[at]


def _product(monomial: Monomial, known: dict[Monomial, Any], values: Any, origin: Array) -> Any:
    if monomial not in known:
        *others, (row, power) = monomial.powers
        if monomial.is_linear:
            known[monomial] = values[row] - origin[row] if monomial.centred else values[row]
        else:
            parts = (*others, *[(row, power - 1)] * (power > 1)), ((row, 1),)
            lower, variable = (_product(Monomial(part, monomial.centred), known, values, origin) for part in parts)
            known[monomial] = lower * variable
    return known[monomial]
