"""The working columns: products of powers of variables, each measured from an origin where the model allows."""

from collections.abc import Mapping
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

    @property
    def degree(self) -> int:
        return sum(power for _, power in self.powers)


ONE = Monomial((), False)


class _Step(NamedTuple):
    slot: int
    factors: list[int]  # two slots to multiply; none for a variable itself
    row: int
    centred: bool


class WorkingColumns:
    def __init__(self, monomials: list[Monomial], remainder_rows: Mapping[int, int]) -> None:
        """The first must be ONE. A time stamp's row has a remainder row: the digits that one double can't hold."""
        self.monomials, self.remainder_rows = monomials, remainder_rows
        self.positions = {monomial: position for position, monomial in enumerate(monomials)}
        linear = self._linear = {monomial: at for monomial, at in self.positions.items() if monomial.is_linear}
        self._linear_at = as_index(list(linear.values()))
        self._linear_rows = as_index([monomial.powers[0][0] for monomial in linear])
        self._linear_centred = np.array([monomial.centred for monomial in linear], bool)
        rows = {at: monomial.powers[0][0] for monomial, at in linear.items()}
        self._linear_remainders = {at: remainder_rows[row] for at, row in rows.items() if row in remainder_rows}
        self._steps: list[_Step] = []
        self._slots = dict(linear)  # where each product is kept; those that are no column come after the columns
        for monomial in monomials[1:]:
            self._plan(monomial)

    def only(self, monomials: set[Monomial]) -> "WorkingColumns":
        if len(monomials) == len(self.monomials):
            return self
        return WorkingColumns([monomial for monomial in self.monomials if monomial in monomials], self.remainder_rows)

    def _plan(self, monomial: Monomial) -> int:
        """Each product is a lower one times a variable."""
        if monomial not in self._slots:
            *others, (row, power) = monomial.powers
            lower = (*others, (row, power - 1)) if power > 1 else tuple(others)
            parts = lower, ((row, 1),)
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
        for at, row in self._linear_remainders.items():  # only after centring is there room for them
            columns[at] = columns[at] + values[row]
        if not self._steps:
            return
        known = {at: columns[at] for at in self._linear.values()}
        for slot, factors, row, centred in self._steps:
            if factors:
                known[slot] = known[factors[0]] * known[factors[1]]
            else:
                known[slot] = values[row] - origin[row] if centred else values[row]
                if row in self.remainder_rows:
                    known[slot] = known[slot] + values[self.remainder_rows[row]]
            if slot < len(self.monomials):
                columns[slot] = known[slot]
                known[slot] = columns[slot]
