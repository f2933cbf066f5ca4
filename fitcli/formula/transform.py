"""A learned encoding on its own, to be replayed on new rows."""

from collections.abc import Mapping, Sequence

import numpy as np

from fitcli.arrays import Array
from fitcli.core.numerics.basis import Basis
from fitcli.core.numerics.matrix import Matrix
from fitcli.formula.encoding import Encoding
from fitcli.formula.formula import Formula, Roles
from fitcli.formula.levels import Levels
from fitcli.formula.recipe import Recipe
from fitcli.formula.terms import Variable


class Transform:
    def __init__(
        self, formula: Formula, levels: Mapping[str, Sequence[str]], origins: Mapping[Variable, float]
    ) -> None:
        self.formula = formula
        self.recipe = Recipe([formula], Roles())
        self.levels = {name: Levels(name, levels[name]) for name in self.recipe.categories}
        self.origins = {variable: origins[variable] for variable in self.recipe.variables}
        self.encoding = Encoding(formula, self.recipe, self.levels)
        self._origin = np.zeros((len(self.recipe.terms), 1))
        for variable, origin in self.origins.items():
            self._origin[self.recipe.row_of(variable)] = origin

    def basis(self) -> Basis:
        return self.encoding.basis(self._origin.T).of_groups(0)

    def matrix(self, values: Array, codes: Array) -> Matrix:
        return self.encoding.matrix(self.recipe.working.rounded(values, self._origin), codes)

    def matrix_at(self, numbers: Array, codes: Sequence[int] = ()) -> Matrix:
        """At some values of the numeric columns, with each category held at one level."""
        held = np.repeat(np.array(codes, int)[:, None], numbers.shape[1], axis=1)
        return self.matrix(self.recipe.values(numbers), held)
