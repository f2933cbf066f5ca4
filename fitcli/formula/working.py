"""The working columns: products of powers of variables, each measured from an origin where the model allows."""

from typing import Any, NamedTuple

import numpy as np

from fitcli.arrays import Array, Strip, as_index
from fitcli.core.numerics.double_double import DoubleDouble


class Monomial(NamedTuple):
    powers: tuple[tuple[int, int], ...]  # (row of the values, power), sorted
    centred: bool

    @property
    def is_linear(self) -> bool:
        return len(self.powers) == 1 and self.powers[0][1] == 1


ONE = Monomial((), False)


class _Step(NamedTuple):
    slot: int
    factors: list[int]  # two slots to multiply; none for a variable itself
    row: int
    centred: bool


class WorkingColumns:
    def __init__(self, monomials: list[Monomial]) -> None:
        """The first must be ONE."""
        self.monomials = monomials
        self.positions = {monomial: position for position, monomial in enumerate(monomials)}
        linear = self._linear = {monomial: at for monomial, at in self.positions.items() if monomial.is_linear}
        self._linear_at = as_index(list(linear.values()))
        self._linear_rows = as_index([monomial.powers[0][0] for monomial in linear])
        self._linear_centred = np.array([monomial.centred for monomial in linear], bool)
        self._steps: list[_Step] = []
        self._slots = dict(linear)  # where each product is kept; those that are no column come after the columns
        for monomial in monomials[1:]:
            self._plan(monomial)

    def _plan(self, monomial: Monomial) -> int:
        """Each product is a lower one times a variable."""
        if monomial not in self._slots:
            *others, (row, power) = monomial.powers
            parts = (*others, *[(row, power - 1)] * (power > 1)), ((row, 1),)
            factors = [] if monomial.is_linear else [self._plan(Monomial(part, monomial.centred)) for part in parts]
            slot = self._slots[monomial] = self.positions.get(monomial, len(self.monomials) + len(self._steps))
            self._steps.append(_Step(slot, factors, row, monomial.centred))
        return self._slots[monomial]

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

    def exact(self, values: Array, origin: Array) -> DoubleDouble:
        columns = DoubleDouble.zeros((len(self.monomials), *values.shape[1:]))
        columns[self._linear_at] = DoubleDouble(values[self._linear_rows]) - self._linear_origin(origin)
        self._fill(columns, DoubleDouble(values), origin)
        return columns

    def _linear_origin(self, origin: Array) -> Array:
        return np.asarray((origin[self._linear_rows].T * self._linear_centred).T)

    def _fill(self, columns: Any, values: Any, origin: Array) -> None:
        """In the arithmetic of whichever type `columns` has."""
        columns[0] = 1.0
        if not self._steps:
            return
        known = {at: columns[at] for at in self._linear.values()}
        for slot, factors, row, centred in self._steps:
            if factors:
                known[slot] = known[factors[0]] * known[factors[1]]
            else:
                known[slot] = values[row] - origin[row] if centred else values[row]
            if slot < len(self.monomials):
                columns[slot] = known[slot]
                known[slot] = columns[slot]
