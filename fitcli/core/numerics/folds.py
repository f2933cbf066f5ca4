"""Cross-validation of least squares from the cross-products of each fold, without touching a row again."""

from collections.abc import Callable, Iterator
from functools import reduce

import numpy as np

from fitcli.arrays import Array, norm
from fitcli.core.numerics.accuracy import (
    DOUBLE_ERROR,
    TRUSTED_DIGITS,
    condition_number,
    digits_of,
    perfect_fit_squares,
    share,
)
from fitcli.core.numerics.basis import Basis
from fitcli.core.numerics.double_double import DoubleDouble
from fitcli.core.numerics.gram import ROUNDING, Gram
from fitcli.core.numerics.least_squares import solve


def training_grams(fold_grams: Callable[[slice], Gram], count: int, slab: int) -> Iterator[tuple[slice, Gram, Gram]]:
    """Yields at most `slab` folds at a time, in order: their slice, their held-out grams and their training grams.

    A training gram is a sum of the other folds. The whole less one fold would lose the digits of every other row
    when that fold holds a far one. The folds form a tree with `slab` branches at a node, so memory holds about
    `slab` grams for each level, and each level reads the folds once.
    """
    branches = max(slab, 2)

    def total(folds: slice) -> DoubleDouble:
        return reduce(DoubleDouble.__add__, (fold_grams(part).products.sum(0) for part in _cut(folds, slab)))

    def descend(folds: slice, outside: DoubleDouble | float) -> Iterator[tuple[slice, Gram, Gram]]:
        size = folds.stop - folds.start
        if size <= slab:
            held = fold_grams(folds)
            yield folds, held, _of_other_folds(held, _sums_of_others(held.products) + outside)
            return
        parts = _cut(folds, max(slab, -(-size // branches)))
        others = _sums_of_others(DoubleDouble.stack([total(part) for part in parts])) + outside
        for position, part in enumerate(parts):
            yield from descend(part, others[position])

    if not fold_grams(slice(0, 0)).is_thin:
        yield from descend(slice(0, count), 0.0)
        return
    for folds in _cut(slice(0, count), slab):  # the rows stand in for the cross-products, so there is nothing to sum
        held = fold_grams(folds)
        yield folds, held, _of_other_folds(held, None)


def forward_grams(fold_grams: Callable[[slice], Gram], count: int) -> Iterator[tuple[slice, Gram, Gram]]:
    """The same for each fold but the first, where its training gram is the sum of the folds before it."""
    earlier = fold_grams(slice(0, 1)).products
    for fold in range(1, count):
        held = fold_grams(slice(fold, fold + 1))
        yield slice(fold, fold + 1), held, Gram(earlier, held.y_origin, held.page_error)
        earlier = earlier + held.products


def _of_other_folds(held: Gram, products: DoubleDouble | None) -> Gram:
    return Gram(products, held.y_origin, held.page_error, held.kept and held.kept._replace(is_complement=True))


def _cut(folds: slice, size: int) -> list[slice]:
    return [slice(start, min(start + size, folds.stop)) for start in range(folds.start, folds.stop, size)]


def _sums_of_others(terms: DoubleDouble) -> DoubleDouble:
    """For each term along the first axis, the sum of all the others: its partner, and all the other pairs."""
    count = terms.shape[0]
    others = DoubleDouble.zeros(terms.shape)
    if count == 1:
        return others
    first, second = slice(0, count - 1, 2), slice(1, count, 2)
    pairs = terms[::2].copy()  # an odd one out is a pair by itself
    pairs[: count // 2] = terms[first] + terms[second]
    other_pairs = _sums_of_others(pairs)
    others[first] = other_pairs[: count // 2] + terms[second]
    others[second] = other_pairs[: count // 2] + terms[first]
    if count % 2:
        others[-1] = other_pairs[-1]
    return others


@np.errstate(all="ignore")  # an overflow ends as no digits
def held_out_squares(held: Gram, training: Gram, basis: Basis, ridge: Array | None = None) -> tuple[Array, Array]:
    """For each fold, Σ w (y - h)² of its rows under the fit to the others, and how many digits of that are right.

    A fold may be predicted exactly by chance, so its error is measured against its share of the fit's squares too.
    """
    fit = solve(training, basis, ridge)
    point = held.from_origin(fit.point)
    squares, summand_squares = held.squares(fit.point).hi, held.summand_squares(point)
    portion = held.weight / training.weight
    perfect = perfect_fit_squares(
        summand_squares + portion * training.summand_squares(point), held.yy.hi + portion * training.yy.hi
    )
    least_yardstick = np.maximum(portion * fit.residual_squares.hi, perfect)
    rounding = 2 * ROUNDING * summand_squares + held.page_error * squares
    if held.kept:
        is_short = digits_of(share(rounding, np.maximum(squares, least_yardstick))) < TRUSTED_DIGITS + 1
        if is_short.any() and held.kept.fetch().is_whole_table:
            for fold in np.flatnonzero(is_short).tolist():
                factor = held.kept.of_group(fold).factor()
                squares[fold] = norm((factor[-1] - factor[1:-1].mT.times(point[fold])).hi) ** 2
                rounding[fold] = _squares_error(squares[fold], ROUNDING * np.sqrt(summand_squares[fold]))
    error = rounding + _squares_error(squares, fit.fitted_error * np.sqrt(_leverage(held, fit.cov_factor)))
    return squares, np.minimum(fit.digits, digits_of(share(error, np.maximum(squares, least_yardstick))))


def _squares_error(squares: Array, residual_error: Array) -> Array:
    """(√S + e)² - S: how far an error of length e in the residuals can move their sum of squares S."""
    return np.asarray(residual_error * (2 * np.sqrt(squares) + residual_error))


def _leverage(held: Gram, cov_factor: Array) -> Array:
    """A bound on trace(Wᵀ G W): how much the squared error of a fit grows on the rows that it did not see."""
    rounding = DOUBLE_ERROR * cov_factor.shape[-1] * condition_number(cov_factor, held.norms) ** 2
    return np.asarray(np.abs(np.einsum("gij,gij->g", held.xx.hi @ cov_factor, cov_factor)) + rounding)
