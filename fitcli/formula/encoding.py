"""A formula and the levels that the data turned out to have, as named columns of a matrix."""

import math
from collections.abc import Mapping, Sequence
from copy import copy
from functools import cached_property
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from fitcli import limits
from fitcli.arrays import Array, as_index
from fitcli.core.numerics.basis import Basis, ChangeOfBasis
from fitcli.core.numerics.double_double import DoubleDouble
from fitcli.core.numerics.matrix import Matrix
from fitcli.data.blocks import Block
from fitcli.data.cells.labels import Labels
from fitcli.errors import DataError
from fitcli.formula.levels import MISSING_CODE, Levels, levels_of
from fitcli.formula.recipe import ONE, Monomial, Recipe
from fitcli.formula.terms import Formula, Roles, Term, Variable


class Feature(NamedTuple):
    """One column of the matrix: a working column, on the rows that have certain levels."""

    monomial: Monomial
    levels: tuple[tuple[int, int], ...] = ()  # (which category, its code), sorted

    @property
    def signature(self) -> tuple[int, ...]:
        return tuple(category for category, _ in self.levels)


class _Lookup(NamedTuple):
    """For a term with categories, which column of the matrix a row's value goes to."""

    categories: list[int]
    slots: Array  # by the codes of those categories
    column: int


class Encoding:
    """The columns of a design matrix: their `names`, and the `features` that say how each is computed."""

    def __init__(self, formula: Formula, recipe: Recipe, levels: Mapping[str, Levels]) -> None:
        self.formula, self.recipe = formula, recipe
        self.names = ["intercept"] if formula.intercept else []
        self.features = [Feature(ONE)] if formula.intercept else []
        self.columns_of: list[list[int]] = []  # of each term
        lookups = []
        for place, (term, contrasts, monomial) in enumerate(
            zip(formula.terms, formula.contrasted(), recipe.monomials(formula), strict=True)
        ):
            first = len(self.names)
            if contrasts:
                contrasts = tuple(
                    flag or (place, name) in formula.without_baseline
                    for name, flag in zip(term.categories, contrasts, strict=True)
                )
                lookups.append(self._add_levels(term, contrasts, monomial, levels))
            else:
                self.names.append(term.label())
                self.features.append(Feature(monomial))
            self.columns_of.append(list(range(first, len(self.names))))
        width = len(self.names)  # a baseline's rows go to a slot past the last column
        self._lookups = [each._replace(slots=np.where(each.slots < 0, width, each.slots)) for each in lookups]
        dense = [position for position, feature in enumerate(self.features) if not feature.levels]
        self._dense_at = as_index(dense)
        self._dense_from = as_index([recipe.working.positions[self.features[at].monomial] for at in dense])

    def _add_levels(
        self, term: Term, contrasts: tuple[bool, ...], monomial: Monomial, levels: Mapping[str, Levels]
    ) -> _Lookup:
        """A column for each combination of the term's levels, but for baselines."""
        names, baselines = term.categories, dict(self.formula.baselines)
        categories = [self.recipe.categories.index(name) for name in names]
        choices = []
        for name, has_baseline in zip(names, contrasts, strict=True):
            codes = levels[name].order(baselines.get(name))
            choices.append(codes[1:] if has_baseline else codes)
        self._check_size(len(self.names) + math.prod(map(len, choices)))
        slots = np.full([len(levels[name].names) for name in names], -1)
        for backwards in product(*choices[::-1]):  # the first category varies fastest, as in R
            chosen = backwards[::-1]
            slots[chosen] = len(self.names)
            self.names.append(term.label(levels[name].names[code] for name, code in zip(names, chosen, strict=True)))
            self.features.append(Feature(monomial, tuple(sorted(zip(categories, chosen, strict=True)))))
        return _Lookup(categories, slots, self.recipe.working.positions[monomial])

    def _check_size(self, columns: int) -> None:
        most = limits.TERMS if self.formula.is_wide else limits.DIRECT_TERMS
        if columns > most + 1:  # the intercept is free
            raise DataError(
                f"the categories make {columns:,} terms; the limit is {most:,}",
                "absorb a category of many levels, as in y ~ x | firm; or fit each group on its own with --by",
            )

    def matrix(self, columns: Array, codes: Array, offset: Array | None = None) -> Matrix:
        """From the recipe's working columns and the codes of its categories."""
        slots = np.empty((len(self._lookups), columns.shape[1]), np.intp)
        for row, lookup in enumerate(self._lookups):
            slots[row] = lookup.slots[tuple(codes[lookup.categories])]
        return Matrix(
            width=len(self.names),
            dense=columns[self._dense_from],
            dense_at=self._dense_at,
            slots=slots,
            values=columns[[lookup.column for lookup in self._lookups]],
            offset=offset,
        )

    def basis(self, origins: Array) -> Basis:
        """The change between θ and the coefficients of the centred columns, for each row of origins."""
        offsets = np.zeros((len(origins), len(self.features)))
        for column, (monomial, levels) in enumerate(self.features):
            if monomial.centred and monomial.is_linear and not levels:
                row = monomial.powers[0][0]
                if row not in self.recipe.working.remainder_rows:  # a time stamp is exact, however far from zero
                    offsets[:, column] = origins[:, row]
        to_raw, to_working = self._expansion.changes_of_basis(origins)
        degrees = np.array([feature.monomial.degree for feature in self.features])
        return Basis(to_raw, to_working, self.formula.intercept, offsets, degrees)

    @cached_property
    def _expansion(self) -> "_Expansion":
        return _Expansion(self.features)


class _Expansion:
    """Centred columns in terms of raw ones. By the binomial theorem (x - c)ᵏ holds C(k, j) (-c)ᵏ⁻ʲ of each xʲ."""

    def __init__(self, features: list[Feature]) -> None:
        positions = {(feature.monomial.powers, feature.levels): at for at, feature in enumerate(features)}
        entries: list[tuple[int, int, int]] = []  # lower column, centred column, binomial coefficient
        origin_powers: list[list[tuple[int, int]]] = []  # of each entry: which origins, to which powers
        for column, ((powers, centred), levels) in enumerate(features):
            if not centred:
                continue
            *lower_exponents, _own = product(*(range(k + 1) for _, k in powers))
            for exponents in lower_exponents:
                parts = [(row, k, j) for (row, k), j in zip(powers, exponents, strict=True)]
                lower = tuple((row, j) for row, _, j in parts if j)
                if (lower, levels) not in positions:  # the constant, which absorbed effects take up
                    continue
                entries.append((positions[lower, levels], column, math.prod(math.comb(k, j) for _, k, j in parts)))
                origin_powers.append([(row, k - j) for row, k, j in parts])
        self._width = len(features)
        self._rows, self._columns, self._binomials = np.array(entries, np.int64).reshape(-1, 3).T
        depth = max(map(len, origin_powers), default=0)
        padded = [parts + [(0, 0)] * (depth - len(parts)) for parts in origin_powers]  # a power of 0 changes nothing
        self._origin_powers = np.array(padded, int).reshape(len(entries), depth, 2)

    def changes_of_basis(self, origins: Array) -> tuple[ChangeOfBasis, ChangeOfBasis]:
        """To raw columns, which takes powers of -c, and back, which takes powers of c."""
        exponents = self._origin_powers[..., 1]
        powers = DoubleDouble(np.ones((*origins.shape, exponents.max(initial=0) + 1)))
        for power in range(1, powers.shape[-1]):
            powers[..., power] = powers[..., power - 1] * origins
        values = DoubleDouble(np.broadcast_to(self._binomials, (len(origins), len(self._rows))))
        for variables, their_exponents in self._origin_powers.transpose(1, 2, 0):
            values = values * powers[:, variables, their_exponents]
        return self._change_of_basis(values.scaled((-1.0) ** exponents.sum(axis=1))), self._change_of_basis(values)

    def _change_of_basis(self, values: DoubleDouble) -> ChangeOfBasis:
        touched = np.flatnonzero(np.bincount(self._rows))
        additions = DoubleDouble.zeros((values.shape[0], len(touched), self._width))
        additions[:, np.searchsorted(touched, self._rows), self._columns] = values
        return ChangeOfBasis(touched, additions)


class Transform:
    """An encoding with its levels and origins fixed, to be applied to new rows."""

    def __init__(
        self,
        formula: Formula,
        levels: Mapping[str, Sequence[str]],
        origins: Mapping[Variable, float],
        offset: Term | None = None,
        exact_times: bool = True,
    ) -> None:
        """A model of format 1 was fitted to time stamps rounded to one double, so it has no `exact_times`."""
        self.formula, self.offset, self.exact_times = formula, offset, exact_times
        self.recipe = Recipe([formula], Roles(offset=offset) if offset else Roles())
        self.numbers, self.labels, self.required = self.recipe.numbers, self.recipe.labels, self.recipe.required
        self.levels = {each.name: levels_of(each, levels[each.name]) for each in self.recipe.category_variables}
        self.encoding = Encoding(formula, self.recipe, self.levels)
        self._measure_from(origins)
        self._recipes: dict[tuple[str, ...], Recipe] = {(): self.recipe}  # by the columns that have remainders

    def _measure_from(self, origins: Mapping[Variable, Any]) -> None:
        self.origins = {variable: origins[variable] for variable in self.recipe.variables}
        self._origin = np.zeros((len(self.recipe.terms), max(map(np.size, self.origins.values()), default=1)))
        for variable, origin in self.origins.items():
            self._origin[self.recipe.row_of(variable)] = origin

    def at_origins(self, origins: Mapping[Variable, float | Array]) -> "Transform":
        """The same encoding for another group. With arrays, each row of the next block has origins of its own."""
        moved = copy(self)
        moved._measure_from(origins)
        return moved

    def basis(self) -> Basis:
        return self.encoding.basis(self._origin.T).of_groups(0)

    def matrix(self, values: Array, codes: Array) -> Matrix:
        """From the recipe's values, and the codes of all the categories."""
        return self._matrix(self.recipe, values, codes)

    def _matrix(self, recipe: Recipe, values: Array, codes: Array) -> Matrix:
        offset = values[recipe.value_rows["offset"]] if self.offset else None
        return self.encoding.matrix(recipe.working.rounded(values, self._origin), codes, offset)

    def matrix_at(self, numbers: Array, codes: Sequence[int] = ()) -> Matrix:
        """At some values of the numeric columns, with each of `labels` held at one level."""
        rows = [np.full(numbers.shape[1], code) for code in codes]
        held = [Labels(row, [*self.levels[name].names]) for row, name in zip(rows, self.labels, strict=False)]
        values = self.recipe.values(numbers, labels=held)
        calendars = list(self.levels.values())[len(self.labels) :]
        for levels, labels in zip(calendars, self.recipe.all_labels([], values), strict=True):
            rows.append(levels.known_codes(labels))
        all_codes = np.array(rows, int).reshape(len(rows), numbers.shape[1])
        matrix = self.matrix(values, np.maximum(all_codes, 0))
        return matrix._replace(values=np.where((all_codes == MISSING_CODE).any(axis=0), np.nan, matrix.values))

    def apply(self, block: Block, skip_bad_rows: bool) -> tuple[Matrix, Array]:
        """The matrix, and which of its rows are known, of a block that starts with `numbers` and `labels`."""
        count = len(self.numbers)
        times = tuple(self.numbers[row] for row in block.remainders if row < count)
        recipe = self._recipe_for(times if self.exact_times else ())
        values = recipe.values(block.numbers[:count], block.remainders, block.labels)
        codes = np.empty((len(self.levels), values.shape[1]), np.int32)
        all_labels = recipe.all_labels(block.labels[: len(self.labels)], values)
        for row, (levels, labels) in enumerate(zip(self.levels.values(), all_labels, strict=True)):
            codes[row] = levels.encode(labels, block.places)
        known = np.asarray((codes != MISSING_CODE).all(axis=0))
        if np.isnan(block.low[:count]).any():
            known &= ~np.isnan(values[:count]).any(axis=0)
        known &= ~recipe.undefined(values, known, block.places, skip_bad_rows)
        return self._matrix(recipe, values, np.maximum(codes, 0)), known

    def _recipe_for(self, times: tuple[str, ...]) -> Recipe:
        if times not in self._recipes:
            self._recipes[times] = Recipe([self.formula], self.recipe.roles, times)
        return self._recipes[times]
