"""fit --plot learning: training and held-out J against the number of rows fitted."""

from typing import NamedTuple

import numpy as np

from fitcli.arrays import Array
from fitcli.core.numerics.matrix import Batch
from fitcli.errors import DataError
from fitcli.fitting.models import build_model
from fitcli.fitting.models.base import Model
from fitcli.fitting.solution import Solution
from fitcli.progress import Progress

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
