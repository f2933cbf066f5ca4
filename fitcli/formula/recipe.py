"""What some models need from each block: which columns to read, and which values to derive from them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fitcli import limits
from fitcli.arrays import Array
from fitcli.data.blocks import Block, Places
from fitcli.data.cells.labels import Labels
from fitcli.errors import DataError
from fitcli.formula.formula import Formula, Roles
from fitcli.formula.terms import Term, Variable
from fitcli.formula.working import ONE, Monomial, WorkingColumns


class Usable(NamedTuple):
    """The rows of a block that a fit can use, and counts of the others."""

    values: Array
    labels: list[Labels]
    places: Places
    low: Array
    high: Array
    missing: int
    unreadable: int
    weightless: int
    dropped_groups: tuple[Labels, Places] | None


class Recipe:
    """A block's values are its numeric columns, then the derived ones, and last the weights if there are any."""

    def __init__(self, formulas: Sequence[Formula], roles: Roles) -> None:
        self.roles = roles
        self.is_wide = any(formula.is_wide for formula in formulas)
        terms = [term for formula in formulas for term in formula.terms]
        self.variables = list(dict.fromkeys(factor.variable for term in terms for factor in term.numeric))
        self.categories = list(dict.fromkeys(name for term in terms for name in term.categories))
        self.has_classes = bool(roles.target and roles.target.categories)
        self.labels = [*self.categories, *(roles.target.categories if roles.target else ()), *filter(None, [roles.by])]
        target = [roles.target] if roles.target and not self.has_classes else []
        needed = [*map(Term.plain, self.variables), *target]
        self.numbers = list(
            dict.fromkeys(name for term in (*needed, *filter(None, [roles.weights])) for name in term.columns)
        )
        self._derived = list(dict.fromkeys(term for term in needed if not term.is_column))
        self.terms = [*(Term.plain(Variable(name)) for name in self.numbers), *self._derived]
        self.rows = {term: row for row, term in enumerate(self.terms)}
        monomials = [
            self.monomial(term, centred)
            for formula in formulas
            for term, centred in zip(formula.terms, formula.centred(), strict=True)
        ]
        self.target = Monomial(((self.rows[target[0]], 1),), formulas[0].intercept) if target else ONE
        self.working = WorkingColumns(list(dict.fromkeys([ONE, *monomials, self.target])))

    def row_of(self, variable: Variable) -> int:
        return self.rows[Term.plain(variable)]

    def monomial(self, term: Term, centred: bool) -> Monomial:
        powers = sorted((self.row_of(factor.variable), factor.power) for factor in term.numeric)
        return Monomial(tuple(powers), centred) if powers else ONE

    def values(self, numbers: Array) -> Array:
        """NaN or infinite where a term is undefined."""
        if not self._derived and not self.roles.weights:
            return numbers

        def column(name: str) -> Array:
            return np.asarray(numbers[self.row_of(Variable(name))])

        derived = [term.evaluate(column) for term in self._derived]
        if self.roles.weights:
            given = self.roles.weights.evaluate(column)
            weights = given**-2.0 if self.roles.weights_are_sigmas else given
            derived.append(np.where((given < 0) | np.isinf(given), np.nan, weights))
        return np.vstack([numbers, *derived])

    def undefined(self, values: Array, among: Array | bool, places: Places, skip: bool) -> Array:
        """The rows where a derived value is undefined. Unless they are to be skipped, the first is an error."""
        bad = ~np.isfinite(values[len(self.numbers) :]) & among
        rows = np.asarray(bad.any(axis=0))
        if skip or not rows.any():
            return rows
        row = int(rows.argmax())
        which = int(bad[:, row].argmax())
        term = self._derived[which] if which < len(self._derived) else self.roles.weights
        assert term is not None
        cells = " and ".join(f"{name} is {values[self.row_of(Variable(name)), row]:g}" for name in term.columns)
        if which < len(self._derived):
            problem = f"{term.label()} has no finite value where {cells}"
        elif self.roles.weights_are_sigmas:
            problem = f"--sigma {term.label()} must be above zero and finite, but {cells}"
        else:
            problem = f"the weight {term.label()} can't be negative or infinite, but {cells}"
        raise DataError(f"{places.of(row)}: {problem}", "correct the cell, change the term, or pass --skip-bad-rows")

    def usable(self, block: Block, skip_bad_rows: bool) -> Usable:
        values, count = self.values(block.numbers), block.numbers.shape[1]
        keep = present(block)
        missing, unreadable, weightless = count - int(np.count_nonzero(keep)) - block.unreadable, block.unreadable, 0
        if len(values) > len(self.numbers):
            bad = self.undefined(values, keep, block.places, skip_bad_rows)
            keep, unreadable = keep & ~bad, unreadable + int(bad.sum())
        if self.roles.weights:
            weightless = int((keep & (values[-1] == 0)).sum())
            keep &= values[-1] != 0
        labels, places, dropped_groups = block.labels, block.places, None
        if missing or unreadable or weightless:
            if self.roles.by:
                dropped_groups = (labels[-1].take(~keep), places.take(~keep))
            values, places = values.compress(keep, axis=1), places.take(keep)
            labels = [column.take(keep) for column in labels]
        low, high = block.low, block.high
        if values is not block.numbers:
            low, high = values.min(axis=1, initial=np.inf), values.max(axis=1, initial=-np.inf)
        return Usable(values, labels, places, low, high, missing, unreadable + block.ragged, weightless, dropped_groups)

    def check_magnitudes(self, low: Array, high: Array, source: str) -> None:
        """Refuse a column whose squares would overflow or vanish."""
        largest = np.maximum(np.abs(low), np.abs(high))
        weight = np.log10(high[-1]) / 2 if self.roles.weights else 0.0
        sizes = {False: np.log10(largest).tolist(), True: np.log10(high - low).tolist()}
        limit = np.log10(limits.MAGNITUDE)
        for powers, centred in self.working.monomials:
            big, small = (sum(power * sizes[kind][row] for row, power in powers) for kind in (False, centred))
            if max(big, big + weight) > limit or -np.inf < min(small, small + weight) < -limit:
                label = ":".join(self.terms[row].label() + f"^{power}" * (power > 1) for row, power in powers)
                raise DataError(
                    f"{source}: {label or 'the weight'} is too {'large' if big + weight > 0 else 'small'} to square "
                    f"in floating point; sizes must lie between {1 / limits.MAGNITUDE:g} and {limits.MAGNITUDE:g}",
                    "change its units",
                )


def present(block: Block) -> Array:
    """Which rows lack no value."""
    keep = np.ones(block.numbers.shape[1], bool)
    if np.isnan(block.low).any():
        keep = np.asarray(~np.isnan(block.numbers).any(axis=0))
    for labels in block.labels:
        if None in labels.levels:
            keep &= np.array([level is not None for level in labels.levels])[labels.codes]
    return keep
