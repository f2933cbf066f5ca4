"""The cross-products of [1 X y]: all that squared error needs to know of the rows."""

from collections.abc import Callable
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np

from fitcli.arrays import Array, norm
from fitcli.core.numerics.double_double import DoubleDouble


class ExactRows(NamedTuple):
    """Some rows of the table, from which a fit can be redone where their cross-products keep too few digits."""

    columns: DoubleDouble  # [1 X y] without rounding, as (columns, rows)
    weights: Array | None
    cells: Array  # the group or fold of each row
    is_whole_table: bool

    def factor(self) -> DoubleDouble:
        """F such that F Fᵀ is the cross-products: each row times the square root of its weight."""
        return self.columns if self.weights is None else self.columns * DoubleDouble(self.weights).sqrt()


class KeptRows(NamedTuple):
    """The first rows of the table, and which of them each matrix of a stack of cross-products was summed from."""

    fetch: Callable[[], ExactRows]  # few fits call it, and it keeps its result
    cells: Array  # the group or fold of each matrix
    is_complement: bool = False  # each matrix has the rows of all the other cells

    def of_all_cells(self) -> "KeptRows":
        return KeptRows(self.fetch, np.array(-1), is_complement=True)

    def of_group(self, group: int) -> ExactRows:
        rows = self.fetch()
        chosen = (rows.cells == self.cells[group]) != self.is_complement
        if chosen.all():
            return rows
        weights = None if rows.weights is None else rows.weights[chosen]
        return ExactRows(rows.columns[:, chosen], weights, rows.cells[chosen], rows.is_whole_table)

    def typical_sizes(self, columns: slice) -> Array:
        """(groups, columns): the geometric mean of the nonzero |x|, which a far row hardly moves; or NaN."""
        return self._geometric_means(np.abs(self.fetch().columns.hi[columns]))

    def typical_weights(self) -> Array:
        """The geometric mean of each group's weights."""
        weights = self.fetch().weights
        return np.ones(len(self.cells)) if weights is None else self._geometric_means(weights[None])[:, 0]

    def least_weight(self) -> float:
        """The smallest weight of any kept row, whatever its cell."""
        weights = self.fetch().weights
        return 1.0 if weights is None else float(weights.min())

    def _geometric_means(self, columns: Array) -> Array:
        cells, is_nonzero = self.fetch().cells, columns > 0
        logs = np.log(np.where(is_nonzero, columns, 1))
        return np.asarray(np.exp(self._sums(logs, cells) / self._sums(is_nonzero, cells)))

    def _sums(self, columns: Array, cells: Array) -> Array:
        """(matrices, columns): the sum of each column over the rows of each matrix."""
        length = max(cells.max(), self.cells.max()) + 2  # the last is empty, and is cell -1
        sums = np.stack([np.bincount(cells, column, length)[self.cells] for column in columns], axis=-1)
        return np.asarray(columns.sum(axis=-1) - sums) if self.is_complement else sums


ROUNDING = 1e-30  # what double-double sums leave of a true zero, as a share of their terms
PLAIN_PAGE_ERROR = 1e-10  # the most that plain products put into any sum of squares, as a share of that sum
_FEW_TERMS = 0.25  # as a share of all; for more, the whole square is formed once, and serves every later choice


class Gram:
    """Any leading axes are groups or folds. X is in working columns, and y is measured from `y_origin`.

    `page_error` is 0 if every page was multiplied exactly. With fewer rows than terms the square is larger than the
    table, so `products` may be None if `kept` holds every row. Only `products`, `xx`, `xy` and `centred`
    then form it. `about_pilot` is the products again with y less a close fit to it; see `pilot_fit`.
    """

    def __init__(
        self,
        products: DoubleDouble | None,
        y_origin: Array,
        page_error: float = PLAIN_PAGE_ERROR,
        kept: KeptRows | None = None,
        about_pilot: DoubleDouble | None = None,
    ) -> None:
        self._products, self.y_origin, self.page_error, self.kept = products, y_origin, page_error, kept
        self.about_pilot = about_pilot

    @property
    def is_thin(self) -> bool:
        """Whether the rows stand in for their cross-products, being fewer than the terms."""
        return self._products is None

    @cached_property
    def _factor(self) -> DoubleDouble:
        """F with F Fᵀ the cross-products: the kept rows, with zeros for those of other folds."""
        assert self.kept is not None
        rows = self.kept.fetch()
        is_own = (rows.cells == self.kept.cells[..., None]) != self.kept.is_complement
        return rows.factor().scaled(is_own[..., None, :])

    @cached_property
    def products(self) -> DoubleDouble:
        return self._factor.gram() if self._products is None else self._products

    def of_groups(self, groups: int | slice | Array | None) -> "Gram":
        products = None if self._products is None else self._products[groups]
        kept = self.kept and self.kept._replace(cells=self.kept.cells[groups])
        about_pilot = None if self.about_pilot is None else self.about_pilot[groups]
        return Gram(products, self.y_origin[groups], self.page_error, kept, about_pilot)

    def without(self, is_gone: Array) -> "Gram":
        """As if the terms that (groups, terms) marks were zero in all the rows of that group."""
        assert self.kept is not None
        is_kept, fetch, first = (
            np.pad(~is_gone, [(0, 0), (1, 1)], constant_values=True),
            self.kept.fetch,
            self.kept.cells[0],
        )

        @cache
        def rows_without() -> ExactRows:
            rows = fetch()  # those of other groups are never used, so it is no matter what they lose
            return rows._replace(columns=rows.columns.scaled(is_kept.take(rows.cells - first, axis=0, mode="clip").T))

        products = self.products.scaled(is_kept[:, None] & is_kept[..., None])
        return Gram(products, self.y_origin, self.page_error, self.kept._replace(fetch=rows_without))

    def stacked(self) -> "Gram":
        """As a stack of one group, which is what `solve` takes."""
        return self.of_groups(None)

    def total(self) -> "Gram":
        """Of all the folds together."""
        if len(self.y_origin) == 1:
            return self.of_groups(0)
        products = None if self._products is None else self._products.sum(0)
        return Gram(products, self.y_origin[0], self.page_error, self.kept and self.kept.of_all_cells())

    def of_terms(self, terms: Array) -> "Gram":
        """The cross-products of one group with only these columns of X."""
        columns = np.concatenate([[0], 1 + terms, [-1]])
        is_from_rows = self.is_thin and len(terms) < _FEW_TERMS * self._factor.shape[0]
        products = self._factor[columns].gram() if is_from_rows else self.products.submatrix(columns)
        return Gram(products, self.y_origin, self.page_error)

    def _product(self, first: int, second: int) -> DoubleDouble:
        if self.is_thin:
            return (self._factor[..., first, :] * self._factor[..., second, :]).sum(-1)
        return self.products[..., first, second]

    @cached_property
    def weight(self) -> Array:
        return self._product(0, 0).hi

    @property
    def xx(self) -> DoubleDouble:
        return self.products[..., 1:-1, 1:-1]

    @property
    def xy(self) -> DoubleDouble:
        return self.products[..., 1:-1, -1]

    @cached_property
    def yy(self) -> DoubleDouble:
        return self._product(-1, -1)

    @cached_property
    def norms(self) -> Array:
        """√Σ w x² of each term."""
        if self.is_thin:
            return norm(self._factor.hi[..., 1:-1, :])
        return np.asarray(np.sqrt(np.abs(np.diagonal(self.xx.hi, axis1=-2, axis2=-1))))

    @property
    def means(self) -> Array:
        if self.is_thin:
            sums = np.vecdot(self._factor.hi[..., 1:-1, :], self._factor.hi[..., :1, :])
        else:
            sums = self.products.hi[..., 0, 1:-1]
        return np.asarray(sums / self.weight[..., None])

    def centred(self, columns: slice) -> DoubleDouble:
        """Σ w (u - ū)(v - v̄) for each pair of these columns of [1 X y]."""
        sums = self.products[..., 0, columns]
        means = sums / self.products[..., 0, :1]
        return self.products[..., columns, columns] - sums[..., :, None] * means[..., None, :]

    def term_products(self, rows: Array, about_mean: bool) -> tuple[Array, Array]:
        """The diagonal of XᵀX and some of its rows, without forming the square of a thin table."""
        if not self.is_thin:
            at = np.arange(self.xx.shape[-1])
            diagonal, crossed = self.xx[..., at, at], self.xx[..., rows, :]
            if about_mean:
                sums = self.products[..., 0, 1:-1]
                means = sums / self.products[..., 0, :1]
                diagonal, crossed = diagonal - sums * means, crossed - sums[..., rows, None] * means[..., None, :]
            return diagonal.hi, crossed.hi
        x = self._centred_factor if about_mean else self._factor.hi[..., 1:-1, :]
        return np.vecdot(x, x), x[..., rows, :] @ x.mT

    @cached_property
    def _centred_factor(self) -> Array:
        return np.asarray(self._factor.hi[..., 1:-1, :] - self.means[..., None] * self._factor.hi[..., :1, :])

    def null_squares(self, has_intercept: bool) -> DoubleDouble:
        """Σ w (y - h)² for the model with no terms."""
        squares = self.yy
        if has_intercept:
            total = self._product(0, -1)
            squares = squares - total * (total / self._product(0, 0))
        return squares.where(squares.hi > ROUNDING * self.yy.hi)

    def from_origin(self, point: DoubleDouble, sign: int = -1) -> DoubleDouble:
        """A point's intercept measured from the origin of y, or back again. Without an intercept that is 0."""
        moved = point.copy()
        moved[..., 0] = point[..., 0] + sign * self.y_origin
        return moved

    def squares(self, point: DoubleDouble) -> DoubleDouble:
        """Σ w (y - h)² at a point in working coordinates."""
        point = self.from_origin(point)
        # A lasso leaves most terms at zero. The first is kept, so that no sum is empty.
        used = np.append(0, 1 + np.flatnonzero(np.atleast_2d(point.hi)[:, 1:].any(axis=0)))
        if self.is_thin:
            residuals = self._factor[..., -1, :] - self._factor[..., 1 + used, :].mT.times(point[..., used])
            squares = (residuals * residuals).sum(-1)
            return squares.where(squares.hi > ROUNDING * self.yy.hi)
        downhill = self.xy.copy()
        downhill[..., used] = downhill[..., used] - self.products.submatrix(1 + used).times(point[..., used])
        return self.squares_given(point, downhill)

    def rounded_gradient(self, point: DoubleDouble) -> Array:
        """Σ w (h - y) x for one group, in plain doubles."""
        coefficients = np.concatenate([[0], self.from_origin(point).hi, [-1]])
        if self.is_thin:
            return np.asarray(self._factor.hi[1:-1] @ (coefficients @ self._factor.hi))
        return np.asarray(self.products.hi[1:-1] @ coefficients)

    def squares_given(self, point: DoubleDouble, downhill: DoubleDouble) -> DoubleDouble:
        """Σ w (y - h)², at a point that is measured from the origin of y and whose `downhill`, Xᵀ(y - h), is known."""
        squares = self.yy - (point * (self.xy + downhill)).sum(-1)
        return squares.where(squares.hi > ROUNDING * self.summand_squares(point))

    def summand_squares(self, point: DoubleDouble) -> Array:
        """Σ w y² + Σj Σ w (θj xj)²: the size of what cancels in the residuals, of which rounding is a share."""
        summands = point.hi * self.norms
        return np.asarray(self.yy.hi + np.vecdot(summands, summands))
