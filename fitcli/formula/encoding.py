"""A formula and the levels that the data turned out to have, as named columns of a matrix."""

import math
from collections.abc import Mapping
from itertools import product
from typing import NamedTuple

import numpy as np

from fitcli import limits
from fitcli.arrays import Array, as_index
from fitcli.core.numerics.basis import Basis, Shear
from fitcli.core.numerics.double_double import DoubleDouble
from fitcli.core.numerics.matrix import Matrix
from fitcli.errors import DataError
from fitcli.formula.formula import Formula
from fitcli.formula.levels import Levels
from fitcli.formula.recipe import Recipe
from fitcli.formula.working import ONE, Monomial


class Feature(NamedTuple):
    """One column of the matrix: a working column, on the rows that have certain levels."""

    monomial: Monomial
    levels: tuple[tuple[int, int], ...] = ()  # (which category, its code), sorted

    @property
    def signature(self) -> tuple[int, ...]:
        return tuple(category for category, _ in self.levels)


class _Lookup(NamedTuple):
    categories: list[int]
    slots: Array  # by the codes of those categories
    column: int


class Encoding:
    def __init__(self, formula: Formula, recipe: Recipe, levels: Mapping[str, Levels]) -> None:
        self.formula, self.recipe = formula, recipe
        self.names = ["intercept"] * formula.intercept
        self.features = [Feature(ONE)] * formula.intercept
        tables = []
        for term, contrasts, centred in zip(formula.terms, formula.contrasted(), formula.centred(), strict=True):
            monomial, names = recipe.monomial(term, centred), term.categories
            categories = [recipe.categories.index(name) for name in names]
            choices = [levels[name].order()[skip:] for name, skip in zip(names, contrasts, strict=True)]
            if names:
                self._check_size(len(self.names) + math.prod(map(len, choices)))
                slots = np.full([len(levels[name].names) for name in names], -1)
                tables.append(_Lookup(categories, slots, recipe.working.positions[monomial]))
            for backwards in product(*choices[::-1]):  # the first category varies fastest, as in R
                codes = backwards[::-1]
                if names:
                    slots[codes] = len(self.names)
                self.names.append(term.label(levels[name].names[code] for name, code in zip(names, codes, strict=True)))
                self.features.append(Feature(monomial, tuple(sorted(zip(categories, codes, strict=True)))))
        self._lookups = [table._replace(slots=table.slots % (len(self.names) + 1)) for table in tables]
        dense = [position for position, feature in enumerate(self.features) if not feature.levels]
        self._dense_at = as_index(dense)
        self._dense_from = as_index([recipe.working.positions[self.features[at].monomial] for at in dense])

    def _check_size(self, columns: int) -> None:
        most = limits.TERMS if self.formula.is_wide else limits.DIRECT_TERMS + 1
        if columns > most:
            raise DataError(
                f"the categories make {columns:,} terms; the limit is {most - most % 10:,}",
                "use categories with fewer levels, or fit each group on its own with --by",
            )

    def matrix(self, columns: Array, codes: Array) -> Matrix:
        """From the recipe's working columns and the codes of its categories."""
        slots = np.empty((len(self._lookups), columns.shape[1]), np.intp)
        for row, lookup in enumerate(self._lookups):
            slots[row] = lookup.slots[tuple(codes[lookup.categories])]
        values = columns[[lookup.column for lookup in self._lookups]]
        return Matrix(len(self.names), columns[self._dense_from], self._dense_at, slots, values)

    def basis(self, origins: Array) -> Basis:
        """For each row of origins. By the binomial theorem (x - c)ᵏ holds C(k, j) (-c)ᵏ⁻ʲ of each xʲ."""
        positions = {(f.monomial.powers, f.levels): position for position, f in enumerate(self.features)}
        entries: list[tuple[int, int, int]] = []  # row, column, binomial coefficient
        factors: list[list[tuple[int, int]]] = []  # of each entry: which origins, to which powers
        offsets = np.zeros((len(origins), len(self.features)))
        for column, ((powers, centred), levels) in enumerate(self.features):
            if centred and not levels and Monomial(powers, True).is_linear:
                offsets[:, column] = origins[:, powers[0][0]]
            for kept in list(product(*(range(power + 1) for _, power in powers)))[:-1] if centred else ():
                pairs = list(zip(powers, kept, strict=True))
                lower = tuple((row, left) for (row, _), left in pairs if left)
                entries.append((positions[lower, levels], column, math.prod(math.comb(k, j) for (_, k), j in pairs)))
                factors.append([(row, power - left) for (row, power), left in pairs])
        rows, columns, binomials = np.array(entries, np.int64).reshape(-1, 3).T
        depth = max(map(len, factors), default=0)
        padded = np.array([parts + [(0, 0)] * (depth - len(parts)) for parts in factors], int).reshape(
            len(rows), depth, 2
        )
        powers_of = DoubleDouble(np.ones((*origins.shape, padded[..., 1].max(initial=0) + 1)))
        for power in range(1, powers_of.shape[-1]):
            powers_of[..., power] = powers_of[..., power - 1] * origins
        values = DoubleDouble(np.broadcast_to(binomials, (len(origins), len(rows))))
        for variables, exponents in padded.transpose(1, 2, 0):
            values = values * powers_of[:, variables, exponents]
        touched = np.flatnonzero(np.bincount(rows))
        shears = []
        for sign in (-1.0, 1.0):
            strip = DoubleDouble.zeros((len(origins), len(touched), len(self.features)))
            strip[:, np.searchsorted(touched, rows), columns] = values.scaled(sign ** padded[..., 1].sum(axis=1))
            shears.append(Shear(touched, strip))
        return Basis(shears[0], shears[1], self.formula.intercept, offsets)
