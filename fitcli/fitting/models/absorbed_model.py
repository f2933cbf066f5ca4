"""Least squares with absorbed effects, as in y ~ x | firm + year.

By the Frisch-Waugh-Lovell theorem, the coefficients and residuals are those of y on x once both have had the effects
taken out. One pass over the rows finds the effects, and a second sums the cross-products of what they leave. An error
in the effects then enters only squared, and no large sums are subtracted from each other.
"""

from collections.abc import Mapping
from functools import cached_property

import numpy as np

from fitcli import limits
from fitcli.arrays import Array
from fitcli.core.families.family import Fitted, Measures
from fitcli.core.inference.distributions import f_tail
from fitcli.core.inference.measures import Counts, least_squares_measures
from fitcli.core.numerics.accuracy import DOUBLE_ERROR, digits_of
from fitcli.core.numerics.double_double import DoubleDouble
from fitcli.core.numerics.fixed_effects import LevelSums
from fitcli.core.numerics.gram import PLAIN_PAGE_ERROR, Gram
from fitcli.core.numerics.matrix import Batch, Matrix, Rows
from fitcli.core.numerics.products import cross_products
from fitcli.dataset.design import Design
from fitcli.errors import DataError, counted, listed, quote
from fitcli.fitting.models.terms_model import LeastSquaresModel
from fitcli.fitting.parameters import Effects
from fitcli.fitting.solution import Failure, Solution
from fitcli.options.spec import Spec
from fitcli.options.values import either

_ABSORBED = 1e-9  # a column of which the effects leave less than this share is a sum of effects
_NOISE = 1e4  # times a column's own rounding, which its effects may leave in it where levels are poorly connected
_CHEAP_EXACT_PRODUCTS = 1e8  # a table that needs fewer is multiplied exactly


class AbsorbedModel(LeastSquaresModel):
    """Least squares on the within-transformed rows. At each θ, J is already minimised over the effects."""

    needs_gram = False
    absorbs_effects = True
    description = "a model with absorbed effects"

    def __init__(
        self, spec: Spec, design: Design, near: Array | None = None, known: Mapping[str, Effects] | None = None
    ) -> None:
        """With the `known` effects of a saved model, none are fitted."""
        assert design.rows is not None
        self.factors = design.formula.effects
        every_factor = design.dataset.roles["effects"].categories
        self._code_rows = [every_factor.index(name) for name in self.factors]
        self._levels = [design.dataset.role_levels["effects"][row].names for row in self._code_rows]
        self._y_origin = float(design.dataset.origins[design.group, design.dataset.recipe.y_row])
        rows = _in_dense_batches(design.rows)
        columns = len(design.encoding.names) + 1
        self._is_absorbed = np.zeros(columns, bool)
        if known:
            kept_rows, level_rows = rows, list[Array]()
            self._take_effects(known, columns)
        else:
            kept_rows, level_rows = self._without_singletons(rows, self._find_effects(rows, columns))
        self._free_levels = [int(np.count_nonzero(counts)) - 1 for counts in level_rows]  # one constant serves them all
        super().__init__(spec, self._within_design(design, kept_rows), near)
        self._singleton_notices = []
        if singletons := rows.size - kept_rows.size:
            alone = f"{counted(singletons, 'row')} alone in a level of {either(self.factors)}"
            self._singleton_notices = [f"dropped {alone}, as a level's effect fits its only row exactly"]
        if not design.dataset.groups:
            self.notices = [*self.notices, *self._singleton_notices]

    # Taking the effects out

    def _columns(self, batch: Batch) -> Array:
        """[1 X y], with y less its origin and any offset."""
        columns = np.empty((batch.x.width + 2, len(batch.y)))
        columns[0] = 1
        columns[1:-1] = batch.x.full() if len(batch.x.slots) else batch.x.dense
        columns[-1] = batch.y - self._y_origin - (0.0 if batch.x.offset is None else batch.x.offset)
        return columns

    def _codes(self, batch: Batch) -> Array:
        return batch.roles["effects"][self._code_rows]

    def _find_effects(self, rows: Rows, columns: int) -> list[Array]:
        """Fits the effects to every term and to y, and returns the number of rows in each level."""
        level_counts = list(map(len, self._levels))
        if (size := sum(level_counts) * columns) > limits.SUMMARY_CELLS:
            raise DataError(
                f"the levels and terms need {size:,} sums; the limit is {limits.SUMMARY_CELLS:,}",
                "move the categories among the terms behind the |",
            )
        sums, level_rows = LevelSums(level_counts, columns), [np.zeros(count, int) for count in level_counts]
        for codes, values, weights in rows.each(
            lambda batch: (self._codes(batch), self._columns(batch), batch.weights)
        ):
            sums.add(codes, values[1:], weights)
            _count_rows(level_rows, codes)
        self._effects, self._is_converged = sums.solve()
        self._norms = np.sqrt(sums.squares)
        return level_rows

    def _take_effects(self, known: Mapping[str, Effects], columns: int) -> None:
        """Uses a saved model's effects, which are subtracted from y and not from the terms."""
        self._effects = [np.zeros((columns, len(levels))) for levels in self._levels]
        for effects, factor, levels in zip(self._effects, self.factors, self._levels, strict=True):
            value_of = dict(zip(*known[factor], strict=True))
            if unseen := [level for level in levels if level not in value_of]:
                raise DataError(f"the model has no effect for {factor} {listed(map(quote, unseen))}")
            effects[-1] = [value_of[level] for level in levels]
        self._effects[0][-1] -= self._y_origin
        self._norms, self._is_converged = np.zeros(columns), True

    def _without_singletons(self, rows: Rows, level_rows: list[Array]) -> tuple[Rows, list[Array]]:
        """The rows that are not alone in a level, and the number that are left in each level.

        Such a row says nothing of θ, and dropping it may leave another alone.
        """

        def without(is_gone: list[Array]) -> Rows:
            def kept(batch: Batch) -> Batch:
                marks = [gone.take(codes) for gone, codes in zip(is_gone, self._codes(batch), strict=True)]
                return batch.take(np.flatnonzero(~np.any(marks, axis=0)))

            return rows.mapped(kept)

        left = rows
        while any((counts == 1).any() for counts in level_rows):
            left = without([counts <= 1 for counts in level_rows])
            level_rows = [np.zeros_like(counts) for counts in level_rows]
            for codes in left.each(self._codes):
                _count_rows(level_rows, codes)
        if not (size := int(level_rows[0].sum())):
            raise DataError(
                f"the effects of {listed(self.factors)} fit every row exactly, which leaves nothing to estimate from",
                "is one of those columns an identifier of the rows?",
            )
        return left._replace(size=size), level_rows

    def _within(self, columns: Array, batch: Batch) -> Array:
        """Takes the effects out of [1 X y], in place."""
        for effects, codes in zip(self._effects, self._codes(batch), strict=True):
            columns[1:] -= effects.take(codes, axis=1, mode="clip")
        columns[1:][self._is_absorbed] = 0
        return columns

    def as_fitted(self, batch: Batch) -> Batch:
        columns = self._within(self._columns(batch), batch)
        return batch._replace(x=Matrix.of_dense(columns[1:-1]), y=columns[-1])

    def _within_design(self, design: Design, rows: Rows) -> Design:
        """The design with the effects taken out of its rows, and its cross-products summed again."""
        is_exact = rows.size * len(self._norms) ** 2 < _CHEAP_EXACT_PRODUCTS

        def sums(batch: Batch) -> tuple[DoubleDouble, Array]:
            columns = self._columns(batch)
            log_weight = 0.0 if batch.weights is None else np.log(batch.weights).sum()
            totals = np.array([batch.total(columns[-1]), batch.total(columns[-1] ** 2), log_weight])
            if not len(batch.y):
                return DoubleDouble.zeros((len(columns), len(columns))), totals
            within = self._within(columns, batch)[None]
            weights = None if batch.weights is None else batch.weights[None]
            return cross_products(within, weights, lambda _, some: DoubleDouble(within[..., some]), is_exact)[0], totals

        products, totals = DoubleDouble(0.0), np.zeros(3)
        for more_products, more_totals in rows.each(sums):
            products, totals = products + more_products, totals + more_totals
        weight, (sum_of_y, squares_of_y, log_weight) = products.hi[0, 0], totals
        self._total_squares = max(squares_of_y - sum_of_y**2 / weight, 0.0)

        norms_left = np.sqrt(np.diagonal(products.hi)[1:])
        self._shares_left = np.divide(norms_left, self._norms, out=np.sign(norms_left), where=self._norms > 0)
        self._is_absorbed = self._shares_left < _ABSORBED
        is_kept = np.append(True, ~self._is_absorbed)
        gram = Gram(products.scaled(np.outer(is_kept, is_kept)), np.zeros(()), 0.0 if is_exact else PLAIN_PAGE_ERROR)
        # A combination of terms is redundant if it is within their rounding, which the offsets stand for.
        offsets = np.abs(design.basis.offsets) + _NOISE * self._norms[:-1] / np.sqrt(weight) * is_kept[1:-1]
        return design._replace(
            basis=design.basis._replace(offsets=offsets),
            counts=Counts(np.array(float(rows.size)), np.array(weight), np.array(log_weight)),
            gram=gram,
            rows=rows.mapped(self.as_fitted),
            least_squares=None,
        )

    def effects(self, point: Array) -> dict[str, Effects]:
        """The effects of each factor at a point.

        The first factor's include the constant, and a singleton's level has the effect that fits its row.
        """
        values = [effects[-1] - point @ effects[:-1] for effects in self._effects]
        values[0] += self._y_origin
        return dict(zip(self.factors, map(Effects, self._levels, values), strict=True))

    # The fit

    @cached_property
    def minimum(self) -> Solution:
        solution = super().minimum
        if self.design.dataset.groups:
            solution = solution._replace(notices=(*self._singleton_notices, *solution.notices))
        if self._is_converged:
            return solution
        message = f"precision ran out: the effects of {listed(self.factors)} did not settle"
        return solution.as_imprecise(Failure(message, "absorb fewer factors, or look for an extreme weight"))

    def digits(self, *, of_errors: bool = True) -> float:
        """The digits that are right, less those lost where the effects leave only a small share of a column."""
        least_share = self._shares_left[~self._is_absorbed].min(initial=1)
        return min(super().digits(of_errors=of_errors), float(digits_of(np.array(DOUBLE_ERROR / least_share))))

    def rank(self, solution: Solution) -> float:
        """The number of parameters, with a constant and all but one level of each factor.

        As in fixest, they all count even if some sets of levels are disconnected.
        """
        return super().rank(solution) + sum(self._free_levels) + 1

    def at_minimum(self, solution: Solution) -> Fitted:
        nested = sum(self._free_levels[factor] for factor in self._nested_factors())
        return super().at_minimum(solution)._replace(nested_effects=nested)

    def _nested_factors(self) -> list[int]:
        """The factors of which each level lies within one cluster.

        As in fixest, if every clustering column is itself a factor, only those factors count.
        """
        roles = self.design.dataset.roles
        clusters = roles["cluster"].categories if "cluster" in roles else []
        if set(clusters) <= set(self.factors):
            return [self.factors.index(name) for name in clusters]
        cluster_of = [np.full((len(clusters), len(levels)), -1, np.int32) for levels in self._levels]
        is_nested = np.ones((len(self.factors), len(clusters)), bool)
        for codes, own in self.rows.each(lambda batch: (self._codes(batch), batch.roles["cluster"])):
            for factor, levels in enumerate(codes):
                before = cluster_of[factor][:, levels]
                cluster_of[factor][:, levels] = own
                is_same = (cluster_of[factor][:, levels] == own) & ((before == own) | (before < 0))
                is_nested[factor] &= is_same.all(axis=1)
        return [factor for factor in range(len(self.factors)) if is_nested[factor].any()]

    def family_measures(self, point: DoubleDouble, rank: float = np.nan) -> Measures:
        """The measures, in which R² includes the effects. The within R² and F are for what the terms add to them."""
        squares, within_squares = self.residual_squares(point), self.gram.yy
        found = least_squares_measures(
            squares=squares,
            null_squares=DoubleDouble(self._total_squares),
            counts=self.counts,
            rank=np.array(rank),
            has_intercept=True,
            has_known_errors="sigma" in self.spec.roles,
        )
        explained, terms = (within_squares - squares).hi, np.array(float(self.term_factor.shape[1]))
        variance, df = (
            (1.0, np.inf) if "sigma" in self.spec.roles else (found["residual_sd"] ** 2, self.counts.rows - rank)
        )
        found["f_statistic"] = explained / terms / variance
        found["f_p_value"] = f_tail(found["f_statistic"], terms, np.array(df))
        if self._free_levels:  # or the effects were not fitted to these rows
            found["within_r_squared"] = explained / within_squares.hi
        return {name: float(value) for name, value in found.items()}


def _count_rows(level_rows: list[Array], codes: Array) -> None:
    for counts, levels in zip(level_rows, codes, strict=True):
        np.add.at(counts, levels, 1)


def _in_dense_batches(rows: Rows) -> Rows:
    """The rows in smaller batches, which take no more memory once each level has a dense column of its own."""
    x = rows.fetch(rows.numbers[0]).x
    pieces = -(-x.width // (len(x.dense) + 8 * len(x.slots)))
    if pieces == 1:
        return rows

    def fetch(number: int) -> Batch:
        batch = rows.fetch(rows.numbers[number // pieces])
        size = -(-len(batch.y) // pieces)
        return batch.take(slice(number % pieces * size, (number % pieces + 1) * size))

    return Rows(fetch, range(len(rows.numbers) * pieces), rows.size)
