"""J on rows that a fit did not see: in folds, and against the number of rows fitted."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from fitcli.arrays import Array
from fitcli.commands.landscape import minimum_if_any
from fitcli.core.families.family import Loss
from fitcli.core.inference.measures import Counts
from fitcli.core.numerics.folds import forward_grams, held_out_squares, training_grams
from fitcli.core.numerics.gram import Gram
from fitcli.core.numerics.matrix import Batch
from fitcli.dataset.design import Design
from fitcli.errors import DataError
from fitcli.fitting.methods import solve
from fitcli.fitting.models import build_model
from fitcli.fitting.models.base import Model
from fitcli.fitting.models.smooth_model import SmoothModel
from fitcli.fitting.solution import Failure, Solution, precision_failure
from fitcli.options.spec import Method
from fitcli.progress import Progress, part_of

_SLAB_NUMBERS = 1 << 18  # in the cross-products of the folds that are solved together

# Of a learning curve.
_SIZES = 10
_SPLITS = 10
_CURVE_SPLITS = 3  # each fit of a curve is a search
_HELD_OUT_SHARE = 0.2


class Trial(NamedTuple):
    """A fit to all the rows that is to be repeated without each fold, and the loss that scores it."""

    model: Model
    method: Method
    solution: Solution
    scoring: Loss

    @property
    def fold_method(self) -> Method:
        """A method that runs to the one minimum is stood in for by the direct one."""
        is_stood_in = self.model.is_convex and self.method.iters is None and self.model.has_direct_method
        return Method(self.model.methods[0]) if is_stood_in else self.method

    @property
    def is_direct(self) -> bool:
        return self.fold_method == Method(self.model.methods[0])

    def refit(self, training: Design, previous: Array | None) -> Solution | Failure:
        """A lasso's path starts from the `previous` fit to the same rows, which has nearly the right terms."""
        spec, near = self.model.spec, self.solution.point.hi if self.is_direct else None
        if spec.path == "l1" and previous is not None:
            near = previous
        try:
            found = solve(build_model(spec, training, near), self.fold_method)
        except DataError as error:
            return Failure(str(error), error.hint)
        return found.failure or found


class Folds:
    """The folds of one formula, which all its candidates share."""

    def __init__(self, whole: Design, progress: Progress) -> None:
        self._whole, self._progress = whole, progress
        self._count = len(whole.dataset.counts.rows)
        self._is_forward = whole.dataset.time is not None
        self._held_out = range(self._is_forward, self._count)  # the first span of time is only ever trained on
        self._weight = float(whole.dataset.counts.weight[self._held_out].sum())
        self._slab = max(_SLAB_NUMBERS // len(whole.encoding.names) ** 2, 1)
        # Those of a single slab are kept, since a path of λ would form them again for each.
        self._kept = list(self._grams()) if whole.gram is not None and self._count <= self._slab else None

    def _grams(self) -> Iterator[tuple[slice, Gram, Gram]]:
        def of_folds(folds: slice) -> Gram:
            gram = self._whole.dataset.gram(self._whole.encoding, folds)
            assert gram is not None
            return gram

        if self._is_forward:
            return forward_grams(of_folds, self._count)
        return training_grams(of_folds, self._count, self._slab)

    def _gram_pairs(self) -> Iterator[tuple[Gram | None, Gram | None]]:
        if self._whole.gram is None:
            yield from [(None, None)] * len(self._held_out)
            return
        for slab, held, training in self._kept or self._grams():
            for at in range(slab.stop - slab.start):
                yield held.of_groups(at), training.of_groups(at)

    def _split(self, fold: int, held_gram: Gram | None, training_gram: Gram | None) -> tuple[Design, Design]:
        """A fold's held-out rows, and its training rows."""
        whole, dataset, number = self._whole, self._whole.dataset, np.array(fold)
        held = Counts(*(field[fold] for field in dataset.counts))
        is_trained_on = number.__gt__ if self._is_forward else number.__ne__
        rest = Counts(*(field[is_trained_on(np.arange(self._count))].sum() for field in dataset.counts))
        return (
            whole._replace(counts=held, gram=held_gram, rows=dataset.rows(whole.encoding, number.__eq__)),
            whole._replace(counts=rest, gram=training_gram, rows=dataset.rows(whole.encoding, is_trained_on)),
        )

    def held_out_costs(self, trials: list[Trial]) -> list[float | Failure]:
        """Each trial's held-out J, or why some fold has no fit. A fold is formed once, and serves all the trials."""
        losses = np.full((len(trials), self._count), np.nan)
        done: dict[int, float | Failure] = {}
        for at, trial in enumerate(trials):
            if trial.fold_method.name == "normal" and not trial.model.parameters.held:
                done[at] = self._by_least_squares(trial.model)
            elif trial.is_direct and isinstance(trial.model, SmoothModel) and not self._is_forward:
                progress = part_of(self._progress, at, len(trials))
                losses[at] = trial.model.fold_losses(self._kept or self._grams(), trial.scoring, progress)
        for fold, grams in enumerate(self._gram_pairs() if len(done) < len(trials) else [], self._held_out.start):
            left = [at for at in np.flatnonzero(np.isnan(losses[:, fold])).tolist() if at not in done]
            if not left:
                continue
            held, training = self._split(fold, *grams)
            previous = None
            for at in left:
                self._progress("cross-validating", fold + at / len(trials), self._count)
                found = trials[at].refit(training, previous)
                if isinstance(found, Failure):
                    done[at] = found
                    continue
                previous = found.point.hi
                cost = build_model(trials[at].model.spec, held).unpenalised_cost(found.point, trials[at].scoring)
                losses[at, fold] = float(held.counts.weight) * cost
        return [done.get(at, float(losses[at, self._held_out].sum()) / self._weight) for at in range(len(trials))]

    def _by_least_squares(self, model: Model) -> float | Failure:
        """The held-out J of least squares. It needs only cross-products, so many folds are solved at a time."""
        total = 0.0
        for _, held, training in self._kept or self._grams():
            ridge = model.penalty.on_gram(training, model.basis).ridge
            squares, digits = held_out_squares(held, training, model.basis, ridge)
            if failure := precision_failure(float(digits.min()), "its J"):
                return failure
            total += float(squares.sum())
        return total / (2 * self._weight)


class LearningCurve(NamedTuple):
    """Each J is without any penalty, and is the median over the splits. NaN where most fits failed."""

    sizes: Array
    training: Array
    held_out: Array


def learning_curve(model: Model, solution: Solution, sample: Batch, progress: Progress) -> LearningCurve | None:
    """Fits ever more rows, on random splits of the plots' sample. Gives None if the rows are too few to vary."""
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
            if found := minimum_if_any(seen):
                costs[split, at] = [each.unpenalised_cost(found.point, loss) for each in (seen, unseen)]
    medians = np.median(costs, axis=0)
    return LearningCurve(sizes, *np.where(np.isfinite(medians), medians, np.nan).T)
