"""Cross-products summed page by page, apart for each group or fold and each level of the categories.

A category never becomes columns of zeros and ones here. Its rows are sorted by level, the few numeric
columns are multiplied within each level, and the full matrix is gathered from those at the end.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from itertools import combinations_with_replacement, product
from typing import NamedTuple

import numpy as np

from fitcli import limits
from fitcli.arrays import Array, Strip
from fitcli.core.numerics.double_double import DoubleDouble
from fitcli.core.numerics.gram import PLAIN_PAGE_ERROR, ExactRows, Gram, KeptRows
from fitcli.core.numerics.products import cross_products, padded_cells, pilot_fit, products_about_pilot
from fitcli.dataset.pages import Page
from fitcli.errors import DataError
from fitcli.formula.encoding import Encoding, Feature
from fitcli.formula.recipe import ONE, Monomial, Recipe, WorkingColumns
from fitcli.formula.terms import Formula

Signature = tuple[int, ...]  # the categories that tell some cells apart
_CHEAP_EXACT_PRODUCTS = 1e8  # a table that needs fewer is multiplied exactly, with no attempt in plain doubles


class Part(NamedTuple):
    """One page's cross-products within some cells. A cell is a group or fold, with a level of each category."""

    signature: Signature
    cells: tuple[Array, ...]  # the group or fold, then a code for each category
    products: DoubleDouble


class _PageSums(NamedTuple):
    parts: list[Part]
    is_exact: bool
    first_page: Page | None
    about_pilot: DoubleDouble | None = None


def _check_size(shape: Sequence[int]) -> None:
    if math.prod(shape) > limits.SUMMARY_CELLS:
        raise DataError(
            f"the groups, levels and terms need {math.prod(shape):,} sums; the limit is {limits.SUMMARY_CELLS:,}",
            "use fewer of them",
        )


class Sums:
    """The accumulator of cross-products.

    It also keeps the first page, for checks of precision that need the rows themselves.
    """

    def __init__(self, recipe: Recipe, formulas: Sequence[Formula]) -> None:
        self._recipe, self._formulas = recipe, formulas
        used: dict[Signature, set[Monomial]] = {(): {ONE, recipe.target}}
        for formula in formulas:
            for term, monomial in zip(formula.terms, recipe.monomials(formula), strict=True):
                signature = tuple(sorted(map(recipe.categories.index, term.categories)))
                used.setdefault(signature, set()).add(monomial)
        # Sums from different sortings must agree to the last digit, or a redundant term could hide between them.
        self._always_exact = len(used) > 2
        needed: dict[Signature, set[Monomial]] = {}
        for first, second in combinations_with_replacement(used, 2):
            joint = tuple(sorted({*first, *second})) if self._always_exact else max(used)
            needed.setdefault(joint, {ONE}).update(used[first], used[second])
        self._columns = {signature: recipe.working.only(monomials) for signature, monomials in needed.items()}
        self._totals: dict[Signature, DoubleDouble] = {}
        self._is_exact = True
        self._first_page: Page | None = None
        self._fetchers: dict[Encoding, Callable[[], ExactRows]] = {}
        self._close_fit: CloseFit | None = None
        self._about_pilot = DoubleDouble(0.0)

    def detecting_close_fit(self, pages: Iterator[Page]) -> Iterator[Page]:
        """Passes the pages on, after looking for a `CloseFit` in the first. It is for one model on all the rows."""
        for page in pages:
            if page.start == 0 and len(self._formulas) == 1 and not self._recipe.categories:
                self._close_fit = CloseFit.seen_in(page, self._recipe, self._formulas[0])
            yield page

    def of_page(self, page: Page) -> _PageSums:
        recipe, rows, width = self._recipe, page.values.length, len(self._recipe.working.monomials)
        exact = self._always_exact or (page.is_whole_table and rows * width**2 < _CHEAP_EXACT_PRODUCTS)
        first_page = shortened(page, width) if page.start == 0 else None
        are_all_rows_kept = rows * (limits.DIRECT_TERMS if recipe.categories else width) <= MOST_NUMBERS_OF_A_TABLE
        if page.is_whole_table and recipe.group_row is None and rows < width and are_all_rows_kept:
            return _PageSums([], True, first_page)  # the rows themselves are smaller than their cross-products
        weights = None if recipe.weights_row is None else page.values.rows([recipe.weights_row])
        parts = []
        for signature in self._columns:
            if page.cells is None and not signature:
                parts.append(self._unsorted(page, weights, exact))
            else:
                parts += self._sorted(page, signature, weights, exact)
        about_pilot = self._close_fit.of_page(page, weights) if self._close_fit else None
        return _PageSums(parts, exact, first_page, about_pilot)

    def _unsorted(self, page: Page, weights: Array | None, exact: bool) -> Part:
        """The cross-products of a whole page, for a model without groups, folds or categories."""
        working, origin = self._columns[()], page.origins.T
        rounded = page.columns if working is self._recipe.working else None
        if rounded is None:
            rounded = working.joined(page.values, origin)
        unrounded = partial(_exact_columns, working, lambda: page.values.whole()[:, None], origin[..., None])
        return Part((), (np.zeros(1, int),), cross_products(rounded[None], weights, unrounded, exact))

    def _sorted(self, page: Page, signature: Signature, weights: Array | None, exact: bool) -> Iterator[Part]:
        """The cross-products of a page within each cell of a signature."""
        working = self._columns[signature]
        outer = np.zeros(page.values.length, np.int32) if page.cells is None else page.cells
        keys = [outer, *page.codes[list(signature)]]
        shape = tuple(int(key.max()) + 1 for key in keys)
        _check_size(shape)
        for found, index, mask in padded_cells(np.ravel_multi_index(keys, shape) if signature else outer):
            cells = np.unravel_index(found, shape)
            groups = cells[0] if len(page.origins) > 1 else np.zeros(len(found), int)
            origin = page.origins[groups].T[..., None]
            if weights is not None:
                mask = weights[0, index] if mask is None else weights[0, index] * mask
            taken = page.values.whole().take(index, axis=1)
            unrounded = partial(_exact_columns, working, taken.view, origin)
            rounded = working.rounded(taken, origin).swapaxes(0, 1)
            yield Part(signature, cells, cross_products(rounded, mask, unrounded, exact))

    def add(self, sums: _PageSums) -> None:
        self._is_exact &= sums.is_exact
        self._first_page = self._first_page or sums.first_page
        if sums.about_pilot is not None:
            self._about_pilot = self._about_pilot + sums.about_pilot
        for signature, cells, products in sums.parts:
            totals = self._with_room(signature, [int(codes.max()) + 1 for codes in cells])
            totals[cells] = totals[cells] + products

    def _with_room(self, signature: Signature, needed: Sequence[int]) -> DoubleDouble:
        """The totals, grown by at least a quarter along each axis that is too short."""
        square = (len(self._columns[signature].monomials),) * 2
        totals = self._totals.get(signature) or DoubleDouble.zeros((0,) * len(needed) + square)
        pairs = list(zip(needed, totals.shape, strict=False))
        if any(need > have for need, have in pairs):
            _check_size([*map(max, pairs), *square])
            room = [have if need <= have else max(need, have + have // 4) for need, have in pairs]
            grown = self._totals[signature] = DoubleDouble.zeros((*room, *square))
            grown[tuple(map(slice, totals.shape))] = totals
        return self._totals[signature]

    def gram(self, encoding: Encoding, outer: slice, level_counts: list[int], origins: Array) -> Gram:
        """The Gram of a slice of the groups or folds. `origins` has a row for each of them, or just one."""
        assert self._first_page is not None
        if encoding not in self._fetchers:
            self._fetchers[encoding] = cache(partial(exact_rows, self._first_page, encoding))
        cells, target = np.arange(outer.start, outer.stop), self._recipe.target
        y_origin = origins[:, target.powers[0][0]] if target.centred else np.zeros(1)
        return Gram(
            products=self._products(encoding, outer, level_counts) if self._totals else None,
            y_origin=np.broadcast_to(y_origin, len(cells)),
            page_error=0.0 if self._is_exact else PLAIN_PAGE_ERROR,
            kept=KeptRows(self._fetchers[encoding], cells),
            about_pilot=self._about_pilot[None] if self._close_fit else None,
        )

    def _products(self, encoding: Encoding, outer: slice, level_counts: list[int]) -> DoubleDouble:
        """The full matrix of [1 X y], put together from one block for each pair of signatures."""
        features = [Feature(ONE), *encoding.features, Feature(self._recipe.target)]
        shape = (outer.stop - outer.start, len(features), len(features))
        _check_size(shape)
        kinds: dict[Signature, list[int]] = {}
        for position, feature in enumerate(features):
            kinds.setdefault(feature.signature, []).append(position)
        products = DoubleDouble.zeros(shape)
        for first, second in product(kinds.values(), repeat=2):
            rows, columns = [features[at] for at in first], [features[at] for at in second]
            products[(slice(None), *np.ix_(first, second))] = self._rectangle(rows, columns, outer, level_counts)
        return products

    def _rectangle(
        self, rows: list[Feature], columns: list[Feature], outer: slice, level_counts: list[int]
    ) -> DoubleDouble:
        """The block of cross-products between two sets of features, each of which has one signature."""
        joint = tuple(sorted({*rows[0].signature, *columns[0].signature}))
        held = joint if joint in self._columns else max(self._columns)
        totals = self._with_room(held, [outer.stop, *(level_counts[at] for at in held)])[outer]
        for _ in range(len(held) - len(joint)):
            totals = totals.sum(1)
        codes: dict[int, Array] = {}
        agree = np.ones((len(rows), len(columns)), bool)
        for side, shape in ((rows, (-1, 1)), (columns, (1, -1))):
            for place, category in enumerate(side[0].signature):
                own = np.array([feature.levels[place][1] for feature in side]).reshape(shape)
                agree &= codes.setdefault(category, own) == own  # no row has two levels of one category
        at = self._columns[held].positions
        numeric = np.ix_([at[feature.monomial] for feature in rows], [at[feature.monomial] for feature in columns])
        return totals[(slice(None), *(codes[category] for category in joint), *numeric)].scaled(agree)


def _exact_columns(
    working: WorkingColumns, values: Callable[[], Array], origin: Array, cells: Array, rows: slice
) -> DoubleDouble:
    """The working columns of some cells and rows, in double-double. `values` gives (variables, cells, rows)."""
    return working.exact(values()[:, :, rows][:, cells], origin[:, cells]).swapaxes(0, 1)


MOST_NUMBERS_OF_A_TABLE = 1 << 23  # in double-doubles, that is 128 MB
_MOST_NUMBERS_OF_A_PART = 1 << 18  # a part of a table only serves to check an answer


def shortened(page: Page, width: int) -> Page:
    """The page itself if it is a whole table that is small enough at `width` columns, and else its first rows."""
    if page.is_whole_table and page.values.length * width <= MOST_NUMBERS_OF_A_TABLE:
        return page._replace(columns=None)
    rows = np.arange(min(max(_MOST_NUMBERS_OF_A_PART // width, 1), page.values.length))
    return Page(
        start=0,
        values=Strip([page.values.columns(rows)]),
        codes=page.codes[:, rows],
        places=None,
        origins=page.origins,
        is_whole_table=False,
        cells=None if page.cells is None else page.cells[rows],
    )


def exact_rows(page: Page, encoding: Encoding) -> ExactRows:
    """A page as [1 X y] in double-double, with each level as a column of its own."""
    recipe = encoding.recipe
    page = shortened(page, len(encoding.features))
    values = page.values.whole()
    origin = page.origins.T if recipe.group_row is None else page.origins[page.cells].T
    features = [Feature(ONE), *encoding.features, Feature(recipe.target)]
    columns = recipe.working.exact(values, origin)[[recipe.working.positions[each.monomial] for each in features]]
    for position, feature in enumerate(features):
        for category, code in feature.levels:
            columns[position] = columns[position].scaled(page.codes[category] == code)
    return ExactRows(
        columns=columns,
        weights=None if recipe.weights_row is None else values[recipe.weights_row],
        cells=np.zeros(page.values.length, int) if page.cells is None else page.cells,
        is_whole_table=page.is_whole_table,
    )


_PILOT_ROWS = 256
_MOST_TERMS = 64  # so that the pilot has rows to spare, and costs every other fit under a millisecond


class CloseFit:
    """A second set of cross-products for a large table that the terms fit almost exactly.

    The residual sum of squares would be lost to cancellation, so these have y less a pilot fit to a few of the rows.
    """

    def __init__(self, recipe: Recipe, positions: list[int], pilot: Array) -> None:
        self._recipe, self._positions, self._pilot = recipe, positions, pilot

    @classmethod
    def seen_in(cls, page: Page, recipe: Recipe, formula: Formula) -> "CloseFit | None":
        """A `CloseFit` if the terms all but reproduce y in a sample of the page, and else None."""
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
