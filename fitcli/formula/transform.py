"""A learned encoding on its own, to be replayed on new rows."""

from collections.abc import Mapping, Sequence
from copy import copy
from typing import Any

import numpy as np

from fitcli.arrays import Array
from fitcli.core.numerics.basis import Basis
from fitcli.core.numerics.matrix import Matrix
from fitcli.data.blocks import Block
from fitcli.data.cells.labels import Labels
from fitcli.formula.encoding import Encoding
from fitcli.formula.levels import MISSING_CODE, levels_of
from fitcli.formula.recipe import Recipe
from fitcli.formula.terms import Formula, Roles, Term, Variable


class Transform:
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
