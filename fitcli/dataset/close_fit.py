"""A second set of cross-products, with y less a pilot fit, for a large table that the terms all but reproduce."""

import numpy as np

from fitcli.arrays import Array
from fitcli.core.numerics.double_double import DoubleDouble
from fitcli.core.numerics.products import pilot_fit, products_about_pilot
from fitcli.dataset.pages import Page
from fitcli.formula.recipe import Recipe
from fitcli.formula.terms import Formula
from fitcli.formula.working import ONE

_PILOT_ROWS = 256
_MOST_TERMS = 64  # so that the pilot has rows to spare, and costs every other fit under a millisecond


class CloseFit:
    def __init__(self, recipe: Recipe, positions: list[int], pilot: Array) -> None:
        self._recipe, self._positions, self._pilot = recipe, positions, pilot

    @classmethod
    def seen_in(cls, page: Page, recipe: Recipe, formula: Formula) -> "CloseFit | None":
        terms = [ONE, *recipe.monomials(formula)] if formula.intercept else recipe.monomials(formula)
        if len(terms) > _MOST_TERMS or page.values.length < _PILOT_ROWS:
            return None
        positions = [recipe.working.positions[monomial] for monomial in (ONE, *terms, recipe.target)]
        sample = page.values.columns(np.linspace(0, page.values.length - 1, _PILOT_ROWS).astype(int))
        pilot = pilot_fit(recipe.working.rounded(sample, page.origins.T)[positions[1:]])
        return None if pilot is None else cls(recipe, positions, pilot)

    def of_page(self, page: Page, weights: Array | None) -> DoubleDouble:
        columns = self._recipe.working.exact(page.values.whole(), page.origins.T)[self._positions]
        return products_about_pilot(columns, None if weights is None else weights[0], self._pilot)
