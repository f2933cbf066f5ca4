"""J on rows that a fit did not see: in folds, and against the number of rows fitted."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from fitcli.arrays import Array
from fitcli.core.families.family import Loss
from fitcli.core.inference.measures import Counts
from fitcli.core.numerics.folds import held_out_squares, training_grams
from fitcli.core.numerics.gram import Gram
from fitcli.core.numerics.matrix import Batch
from fitcli.dataset.design import Design
from fitcli.errors import DataError
from fitcli.fitting.methods import solve
from fitcli.fitting.models import build_model
from fitcli.fitting.models.base import Model
from fitcli.fitting.solution import Failure, Solution, precision_failure
from fitcli.options.spec import Method
from fitcli.progress import Progress

_SLAB_NUMBERS = 1 << 18  # in the cross-products of the folds that are solved together


class Folds:
    """The folds of one formula, which all its candidates share."""

    def __init__(self, whole: Design, progress: Progress) -> None:
        self._whole, self._progress = whole, progress
        self._count = len(whole.dataset.counts.rows)
        self._slab = max(_SLAB_NUMBERS // len(whole.encoding.names) ** 2, 1)
        # Those of a single slab are kept, since a path of λ would form them again for each.
        self._kept = list(self._grams()) if whole.gram is not None and self._count <= self._slab else None

    def _grams(self) -> Iterator[tuple[slice, Gram, Gram]]:
        def of_folds(folds: slice) -> Gram:
            gram = self._whole.dataset.gram(self._whole.encoding, folds)
            assert gram is not None
            return gram

        return training_grams(of_folds, self._count, self._slab)

    def _gram_pairs(self) -> Iterator[tuple[Gram | None, Gram | None]]:
        if self._whole.gram is None:
            yield from [(None, None)] * self._count
            return
        for slab, held, training in self._kept or self._grams():
            for at in range(slab.stop - slab.start):
                yield held.of_groups(at), training.of_groups(at)

    def _splits(self) -> Iterator[tuple[Design, Design]]:
        """Each fold's held-out rows, and its training rows."""
        whole, dataset = self._whole, self._whole.dataset
        for fold, (held_gram, training_gram) in enumerate(self._gram_pairs()):
            self._progress("cross-validating", fold, self._count)
            held = Counts(*(field[fold] for field in dataset.counts))
            rest = Counts(*(np.delete(field, fold).sum() for field in dataset.counts))
            number = np.array(fold)
            yield (
                whole._replace(counts=held, gram=held_gram, rows=dataset.rows(whole.encoding, number.__eq__)),
                whole._replace(counts=rest, gram=training_gram, rows=dataset.rows(whole.encoding, number.__ne__)),
            )

    def held_out_cost(self, model: Model, method: Method, solution: Solution, scoring: Loss) -> float | Failure:
        """Or why some fold has no fit. A method that runs to the one minimum is stood in for by the direct one."""
        direct = Method(model.methods[0])
        is_stood_in = model.is_convex and method.iters is None and model.has_direct_method
        method = direct if is_stood_in else method
        if method.name == "normal":
            return self._by_least_squares(model)
        near: Array | None = solution.point.hi if method == direct else None
        total = 0.0
        for held, training in self._splits():
            try:
                found = solve(build_model(model.spec, training, near), method)
            except DataError as error:
                return Failure(str(error), error.hint)
            if found.failure:
                return found.failure
            total += float(held.counts.weight) * build_model(model.spec, held).unpenalised_cost(found.point, scoring)
        return total / model.weight

    def _by_least_squares(self, model: Model) -> float | Failure:
        """From the folds' cross-products alone, many folds at a time."""
        total = 0.0
        for _, held, training in self._kept or self._grams():
            ridge = model.penalty.on_gram(training, model.basis).ridge
            squares, digits = held_out_squares(held, training, model.basis, ridge)
            if failure := precision_failure(float(digits.min()), "its J"):
                return failure
            total += float(squares.sum())
        return total / (2 * model.weight)


_SIZES = 10
_SPLITS = 10
_CURVE_SPLITS = 3  # each fit of a curve is a search
_HELD_OUT_SHARE = 0.2


class LearningCurve(NamedTuple):
    """Each J is without any penalty, and is the median over the splits. NaN where most fits failed."""

    sizes: Array
    training: Array
    held_out: Array


def learning_curve(model: Model, solution: Solution, sample: Batch, progress: Progress) -> LearningCurve | None:
    """On random splits of the sample that the plots use. None where it has too few rows to vary."""
    rows = len(sample.y)
    most = rows - max(round(_HELD_OUT_SHARE * rows), 1)
    least = min(len(model.names) + 1, most // 2) if model.penalty else len(model.names) + 1
    if not 0 < least < most:
        return None
    sizes = np.unique(np.geomspace(least, most, _SIZES).round().astype(int))
    spec, design, loss = model.spec.with_loss(model.loss), model.design, model.loss
    splits = _CURVE_SPLITS if model.curve else _SPLITS
    random, costs = np.random.default_rng(0), np.full((splits, len(sizes), 2), np.inf)
    for split in range(splits):
        progress("fitting subsets", split, splits)
        order = random.permutation(rows)
        unseen = build_model(spec, design.of_batch(sample.take(order[most:])))
        for at, size in enumerate(sizes):
            seen = build_model(spec, design.of_batch(sample.take(order[:size])), solution.point.hi)
            try:
                found = seen.true_minimum
            except DataError:
                continue
            if found:
                costs[split, at] = [each.unpenalised_cost(found.point, loss) for each in (seen, unseen)]
    medians = np.median(costs, axis=0)
    return LearningCurve(sizes, *np.where(np.isfinite(medians), medians, np.nan).T)
