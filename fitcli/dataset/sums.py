"""Cross-products summed page by page, apart for each group or fold and each level of the categories.

A category never becomes columns of zeros and ones here. Its rows are sorted by level, the few numeric
columns are multiplied within each level, and the full matrix is gathered from those at the end.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial
from itertools import combinations_with_replacement, product
from typing import NamedTuple

import numpy as np

from fitcli import limits
from fitcli.arrays import Array, Strip
from fitcli.core.numerics.double_double import DoubleDouble
from fitcli.core.numerics.gram import Gram
from fitcli.core.numerics.products import cross_products, padded_cells
from fitcli.errors import DataError
from fitcli.formula.encoding import Encoding, Feature
from fitcli.formula.formula import Formula
from fitcli.formula.recipe import Recipe
from fitcli.formula.working import ONE, Monomial, WorkingColumns

Signature = tuple[int, ...]  # the categories that tell some cells apart


class Part(NamedTuple):
    signature: Signature
    cells: tuple[Array, ...]  # the group or fold, then a code for each category
    products: DoubleDouble


def _check_size(shape: Sequence[int]) -> None:
    if math.prod(shape) > limits.SUMMARY_CELLS:
        raise DataError(
            f"the groups, levels and terms need {math.prod(shape):,} sums; the limit is {limits.SUMMARY_CELLS:,}",
            "use fewer of them",
        )


class Sums:
    def __init__(self, recipe: Recipe, formulas: Sequence[Formula]) -> None:
        self._recipe = recipe
        used: dict[Signature, set[Monomial]] = {(): {ONE, recipe.target}}
        for formula in formulas:
            for term, centred in zip(formula.terms, formula.centred(), strict=True):
                signature = tuple(sorted(map(recipe.categories.index, term.categories)))
                used.setdefault(signature, set()).add(recipe.monomial(term, centred))
        # Sums from different sortings must agree to the last digit, or a redundant term could hide between them.
        self._always_exact = len(used) > 2
        needed: dict[Signature, set[Monomial]] = {}
        for first, second in combinations_with_replacement(used, 2):
            joint = tuple(sorted({*first, *second})) if self._always_exact else max(used)
            needed.setdefault(joint, {ONE}).update(used[first], used[second])
        everything = recipe.working
        self._columns = {
            signature: everything
            if len(monomials) == len(everything.monomials)
            else WorkingColumns([monomial for monomial in everything.monomials if monomial in monomials])
            for signature, monomials in needed.items()
        }
        self._totals = {
            signature: DoubleDouble.zeros((1,) * (1 + len(signature)) + (len(columns.monomials),) * 2)
            for signature, columns in self._columns.items()
        }

    def of_page(
        self, values: Strip, codes: Array, outer: Array | None, origins: Array, columns: Array | None, exact: bool
    ) -> list[Part]:
        """`origins` has a row for each group, or just one. `columns` are the working columns, if known."""
        exact = exact or self._always_exact
        weights = values.rows([-1]) if self._recipe.roles.weights else None
        parts = []
        for signature, working in self._columns.items():
            if outer is None and not signature:
                known = columns if working is self._recipe.working else None
                rounded = working.joined(values, origins.T) if known is None else known
                unrounded = partial(_exact_columns, working, lambda: values.whole()[:, None], origins.T[..., None])
                products = cross_products(rounded[None], weights, unrounded, exact)
                parts.append(Part(signature, (np.zeros(1, int),), products))
                continue
            keys = [np.zeros(values.length, np.int32) if outer is None else outer, *codes[list(signature)]]
            shape = tuple(int(key.max()) + 1 for key in keys)
            _check_size(shape)
            for found, index, mask in padded_cells(np.ravel_multi_index(keys, shape) if signature else keys[0]):
                cells = np.unravel_index(found, shape)
                origin = origins[cells[0] if len(origins) > 1 else [0] * len(found)].T[..., None]
                if weights is not None:
                    mask = weights[0, index] if mask is None else weights[0, index] * mask
                taken = values.whole().take(index, axis=1)
                unrounded = partial(_exact_columns, working, taken.view, origin)
                products = cross_products(working.rounded(taken, origin).swapaxes(0, 1), mask, unrounded, exact)
                parts.append(Part(signature, cells, products))
        return parts

    def add(self, parts: list[Part]) -> None:
        for signature, cells, products in parts:
            totals = self._with_room(signature, [int(codes.max()) + 1 for codes in cells])
            totals[cells] = totals[cells] + products

    def _with_room(self, signature: Signature, needed: Sequence[int]) -> DoubleDouble:
        totals = self._totals[signature]
        pairs = list(zip(needed, totals.shape, strict=False))
        if any(need > have for need, have in pairs):
            _check_size([*map(max, pairs), *totals.shape[-2:]])
            room = [have if need <= have else max(need, have + have // 4) for need, have in pairs]
            grown = self._totals[signature] = DoubleDouble.zeros((*room, *totals.shape[-2:]))
            grown[tuple(map(slice, totals.shape))] = totals
        return self._totals[signature]

    def summary(self, encoding: Encoding, outer: slice, level_counts: list[int], origins: Array) -> Gram:
        """For a run of groups or folds. `origins` has a row for each of them, or just one."""
        features = [Feature(ONE), *encoding.features, Feature(self._recipe.target)]
        count = outer.stop - outer.start
        _check_size((count, len(features), len(features)))
        kinds: dict[Signature, list[int]] = {}
        for position, feature in enumerate(features):
            kinds.setdefault(feature.signature, []).append(position)
        products = DoubleDouble.zeros((count, len(features), len(features)))
        for first, second in product(kinds, repeat=2):
            joint = tuple(sorted({*first, *second}))
            held = joint if joint in self._columns else max(self._columns)
            totals = self._with_room(held, [outer.stop, *(level_counts[at] for at in held)])[outer]
            for _ in range(len(held) - len(joint)):
                totals = totals.sum(1)
            rows, columns = ([features[at] for at in kinds[kind]] for kind in (first, second))
            codes: dict[int, Array] = {}
            agree = np.ones((len(rows), len(columns)), bool)
            for side, kind, shape in ((rows, first, (-1, 1)), (columns, second, (1, -1))):
                for place, category in enumerate(kind):
                    own = np.array([feature.levels[place][1] for feature in side]).reshape(shape)
                    agree &= codes.setdefault(category, own) == own  # no row has two levels of one category
            at = self._columns[held].positions
            numeric = np.ix_([at[feature.monomial] for feature in rows], [at[feature.monomial] for feature in columns])
            gathered = totals[(slice(None), *(codes[category] for category in joint), *numeric)]
            products[(slice(None), *np.ix_(kinds[first], kinds[second]))] = gathered.scaled(agree)
        target = self._recipe.target
        y_origin = origins[:, target.powers[0][0]] if target.centred else np.zeros(1)
        return Gram(products, np.broadcast_to(y_origin, count))


def _exact_columns(
    working: WorkingColumns, values: Callable[[], Array], origin: Array, cells: Array, rows: slice
) -> DoubleDouble:
    """`values` gives (variables, cells, rows)."""
    return working.exact(values()[:, :, rows][:, cells], origin[:, cells]).swapaxes(0, 1)
