"""The one read of the data, and all that is kept from it."""

from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from fitcli.arrays import Array
from fitcli.core.inference.coefficients import Counts
from fitcli.core.numerics.gram import Gram
from fitcli.core.numerics.matrix import Batch, Rows
from fitcli.data.spool import Spool, memory_budget
from fitcli.data.table import Table
from fitcli.dataset.pages import KEPT_PAGE_NUMBERS, LINES_A_FILE, Page, Pager, padded_sum
from fitcli.dataset.sampling import Sample, fold_numbers
from fitcli.dataset.sums import Part, Sums
from fitcli.errors import DataError, listed, quote
from fitcli.fitting.spec import ModelRequest
from fitcli.formula.encoding import Encoding
from fitcli.formula.formula import Formula, Roles, build_formula, default_features, find_roles, named_features
from fitcli.formula.levels import Classes, Groups, Levels
from fitcli.formula.recipe import Recipe
from fitcli.formula.transform import Transform
from fitcli.threads import ordered_map

if TYPE_CHECKING:
    from fitcli.fitting.model import Model


class Needs(NamedTuple):
    """What to keep beyond the cross-products."""

    rows: bool = False
    places: bool = False
    sample: bool = False
    by: str | None = None
    folds: int = 0
    seed: int = 0


class Stored(NamedTuple):
    """Some rows as they are kept. A field that is not in use has no rows of its own."""

    columns: Array
    codes: Array
    y: Array
    weights: Array
    places: Array
    outer: Array  # the group or the fold

    def take(self, rows: Array) -> "Stored":
        return Stored(*(field.take(rows, axis=1, mode="clip") for field in self))


class _Reduced(NamedTuple):
    parts: list[Part]
    counts: list[Array]
    stored: list[Stored]
    candidates: tuple[Array, Array, Array] | None


class Dataset:
    def __init__(
        self,
        table: Table,
        formulas: Sequence[Formula],
        roles: Roles,
        needs: Needs,
        positive: str | None = None,
        saved: "Model | None" = None,
    ) -> None:
        self.recipe = recipe = Recipe(formulas, roles)
        self.dates = {name for name in recipe.numbers if table.columns[name].kind == "date"}
        self._needs = needs._replace(rows=needs.rows or needs.places or recipe.has_classes or recipe.is_wide)
        self.levels = saved.transform.levels if saved else {name: Levels(name) for name in recipe.categories}
        classes = [
            Classes(name, saved.classes if saved else None)
            for name in (roles.target.categories if roles.target else ())
        ]
        self.groups = Groups(roles.by) if roles.by else None
        labels = [*self.levels.values(), *classes, *filter(None, [self.groups])]
        pager = Pager(recipe, labels, needs.folds, needs.places, saved.transform.origins if saved else {})
        self._sums = None if recipe.is_wide else Sums(recipe, formulas)
        self._store: Spool[Stored] = Spool(memory_budget())
        self._sample = Sample()
        counts = [np.zeros(0)] * 3
        for reduced in ordered_map(self._reduce, pager.pages(table)):
            counts = list(map(padded_sum, counts, reduced.counts))
            if self._sums:
                self._sums.add(reduced.parts)
            for stored in reduced.stored:
                self._store.append(stored, sum(field.nbytes for field in stored))
            if reduced.candidates:
                self._sample.add(reduced.candidates)
        self.tally = pager.tally
        if not self.tally.rows:
            raise _no_rows(table, recipe, self.tally.notices())
        recipe.check_magnitudes(self.tally.low, self.tally.high, table.name)
        outer = len(self.groups.names) if self.groups else needs.folds or 1
        self.counts = Counts(*(padded_sum(np.zeros(outer), count) for count in counts))
        self.origins = np.zeros((outer if self.groups else 1, len(self.tally.low)))
        self.origins[: len(pager.origins)] = np.nan_to_num(pager.origins)
        self._positive = classes[0].positive(positive, table.name) if classes else 0
        self.classes = (classes[0].names[1 - self._positive], classes[0].names[self._positive]) if classes else None
        self.encodings = [Encoding(formula, recipe, self.levels) for formula in formulas]
        lone = [levels for levels in self.levels.values() if len(levels.names) == 1]
        if not all(encoding.names for encoding in self.encodings):
            raise DataError(f"{table.name}: the model has no terms, since {lone[0].column} has only one level")
        self.notices = [
            *table.notices,
            *self.tally.notices(),
            *(
                f"{levels.column} has only one level, {quote(levels.names[0])}, so its effect can't be known"
                for levels in lone
            ),
            *(notice for levels in labels for notice in levels.notices()),
        ]

    def _reduce(self, page: Page) -> _Reduced:
        recipe, needs = self.recipe, self._needs
        values, codes, count = page.values, page.codes, page.values.length
        outer = codes[-1] if self.groups else None
        if needs.folds:
            outer = fold_numbers(page.start, count, needs.folds, needs.seed)
        weights = values.rows(slice(len(recipe.terms), None))
        addends = [None, *weights, *np.log(weights)]
        if outer is None:
            counts = [np.array([float(count) if each is None else each.sum()]) for each in addends]
        else:
            counts = [np.bincount(outer, each).astype(float) for each in addends]
        if not len(weights):
            counts += [counts[0].copy(), np.zeros(0)]
        columns, stored = None, []
        if needs.rows:
            if self.groups:
                columns = recipe.working.rounded(values.whole(), page.origins[outer].T)
            else:
                columns = recipe.working.joined(values, page.origins.T)
            y = values.rows([row for row, _ in recipe.target.powers])
            whole = Stored(columns, codes, y, weights, page.places, codes[:0] if outer is None else outer[None])
            size = max(KEPT_PAGE_NUMBERS // len(columns) + 2 * len(columns), 2048)
            runs = (np.arange(at, min(at + size, count)) for at in range(0, count, size))
            stored = [whole] if count <= size else list(map(whole.take, runs))
        is_small = page.is_whole_table and count * len(recipe.working.monomials) ** 2 < 1e8
        parts = self._sums.of_page(values, codes, outer, page.origins, columns, is_small) if self._sums else []
        return _Reduced(
            parts, counts, stored, self._sample.candidates(page.start, values, codes) if needs.sample else None
        )

    def summary(self, encoding: Encoding, outer: slice | None = None) -> Gram | None:
        """With a leading axis of groups or folds. None for a model that is too wide to have one."""
        if self._sums is None:
            return None
        outer = outer or slice(0, len(self.counts.rows))
        level_counts = [len(levels.names) for levels in self.levels.values()]
        return self._sums.summary(encoding, outer, level_counts, self.origins[outer] if self.groups else self.origins)

    def _batch(self, encoding: Encoding, stored: Stored) -> Batch:
        y = self._class_of(stored.codes) if self.classes else stored.y[0]
        weights, places = (field[0] if len(field) else None for field in (stored.weights, stored.places))
        return Batch(encoding.matrix(stored.columns, stored.codes), y, weights, places)

    def _class_of(self, codes: Array) -> Array:
        return np.asarray(codes[len(self.levels)] == self._positive, float)

    def rows(self, encoding: Encoding, chosen: Callable[[Array], Array] | None = None) -> Rows | None:
        """The rows, if they were kept; `chosen` picks among the numbers of the folds."""
        if not self._needs.rows:
            return None

        def fetch(number: int) -> Batch:
            stored = self._store[number]
            return self._batch(encoding, stored.take(np.flatnonzero(chosen(stored.outer[0]))) if chosen else stored)

        size = int(self.counts.rows[chosen(np.arange(len(self.counts.rows)))].sum()) if chosen else self.tally.rows
        rows = Rows(fetch, range(len(self._store)), size)
        return Rows.of(fetch(0)) if len(self._store) == 1 else rows

    def group_rows(self, encoding: Encoding) -> Iterator[Rows | None]:
        """The rows of each group in turn, gathered in as few passes as the memory budget allows."""
        counts = self.counts.rows.astype(int)
        if not self._needs.rows:
            yield from [None] * len(counts)
            return
        room, first = max(memory_budget() // 4, 1 << 20) * self.tally.rows // self._store.bytes, 0
        while first < len(counts):
            last = first + int(np.searchsorted(np.cumsum(counts[first:]), room, side="right"))
            if last == first:
                yield self.rows(encoding, np.array(first).__eq__)
                first += 1
                continue
            parts = [
                page.take(np.flatnonzero((page.outer[0] >= first) & (page.outer[0] < last))) for page in self._store
            ]
            joined = Stored(*(np.concatenate(field, axis=1) for field in zip(*parts, strict=True)))
            for rows in np.split(np.argsort(joined.outer[0], kind="stable"), np.cumsum(counts[first:last])[:-1]):
                yield Rows.of(self._batch(encoding, joined.take(rows)))
            first = last

    def sample(self, encoding: Encoding) -> tuple[Array, Batch]:
        """A bounded, fair sample: its values, and the same rows as a batch."""
        values, codes = self._sample.rows()
        y = self._class_of(codes) if self.classes else values[self.recipe.target.powers[0][0]]
        matrix = encoding.matrix(self.recipe.working.rounded(values, self.origins.T), codes)
        return values, Batch(matrix, y, values[-1] if self.recipe.roles.weights else None)

    def transform(self, encoding: Encoding) -> Transform:
        origins = {variable: float(self.origins[0, self.recipe.row_of(variable)]) for variable in self.recipe.variables}
        return Transform(encoding.formula, {name: levels.in_order() for name, levels in self.levels.items()}, origins)

    def place(self, number: int) -> tuple[str, int]:
        """The file and the line of a row."""
        return self.tally.sources[number // LINES_A_FILE], number % LINES_A_FILE


def _no_rows(table: Table, recipe: Recipe, dropped: list[str]) -> DataError:
    if not dropped:
        return DataError(f"{table.name} has no rows of data")
    empty = [quote(name) for name in (*recipe.numbers, *recipe.labels) if table.columns[name].kind == "empty"]
    hint = f"there are no values in {listed(empty)}; " if empty else ""
    return DataError(f"{table.name} has no usable rows: {dropped[0]}", hint + "choose columns with -y and -x")


def read_dataset(table: Table, requests: Sequence[ModelRequest], needs: Needs) -> Dataset:
    """The data for some models that differ at most in their features, degree, loss and penalty."""
    first = requests[0]
    if table.is_empty:
        raise DataError(f"{table.name} has no rows of data")
    roles = find_roles(table.columns, first.target, first.family == "logistic", first.weights, first.sigma, needs.by)
    formulas = []
    notices: list[str] = []
    for request in requests:
        if request.features:
            features = named_features(table.columns, request.features, roles)
        else:
            features, notices = default_features(table.columns, roles)
        formulas.append(build_formula(features, request.degree, request.intercept))
    dataset = Dataset(table, formulas, roles, needs, first.positive)
    dataset.notices[len(table.notices) : len(table.notices)] = notices
    return dataset
