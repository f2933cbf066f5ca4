"""Cross-validation of least squares from the cross-products of each fold, without touching a row again."""

from collections.abc import Callable, Iterator
from functools import reduce
from operator import add

import numpy as np

from fitcli.arrays import Array
from fitcli.core.numerics.basis import Basis
from fitcli.core.numerics.double_double import DoubleDouble
from fitcli.core.numerics.gram import Gram
from fitcli.core.numerics.least_squares import solve


def training_grams(fold_grams: Callable[[slice], Gram], folds: int, slab: int) -> Iterator[tuple[slice, Gram, Gram]]:
    """For each run of at most `slab` folds, in order: the run, its held-out grams and its training grams.

    A training gram is a sum of the other folds. The whole less one fold would lose the digits of every other row
    when that fold holds a far one. The folds form a tree with `slab` branches at a node, so memory holds about
    `slab` grams for each level, and each level reads the folds once.
    """
    branches = max(slab, 2)

    def total(run: slice) -> DoubleDouble:
        return reduce(add, (fold_grams(part).products.sum(0) for part in _cut(run, slab)))

    def descend(run: slice, outside: DoubleDouble | float) -> Iterator[tuple[slice, Gram, Gram]]:
        count = run.stop - run.start
        if count <= slab:
            held = fold_grams(run)
            kept = held.kept and held.kept._replace(is_complement=True)
            yield run, held, Gram(_sums_of_others(held.products) + outside, held.y_origin, held.page_error, kept)
            return
        parts = _cut(run, max(slab, -(-count // branches)))
        others = _sums_of_others(DoubleDouble.stack([total(part) for part in parts])) + outside
        for position, part in enumerate(parts):
            yield from descend(part, others[position])

    return descend(slice(0, folds), 0.0)


def _cut(run: slice, size: int) -> list[slice]:
    return [slice(start, min(start + size, run.stop)) for start in range(run.start, run.stop, size)]


def _sums_of_others(terms: DoubleDouble) -> DoubleDouble:
    """Along the first axis. The others of a term are its partner and all the other pairs."""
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


def held_out_squares(held: Gram, training: Gram, basis: Basis, ridge: Array | None = None) -> tuple[Array, Array]:
    """For each fold, Σ w (y - h)² of its rows under the fit to the others, and how many digits of that are right."""
    fit = solve(training, basis, ridge)
    return held.squares(fit.point).hi, np.asarray(fit.digits)
