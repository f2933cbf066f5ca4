"""Cross-validation: the unpenalised J of each row under a fit that did not see it."""

import numpy as np

from fitcli.core.inference.coefficients import Counts
from fitcli.core.numerics import least_squares
from fitcli.core.numerics.gram import Gram
from fitcli.core.solvers.objective import RowObjective
from fitcli.dataset.read import Dataset
from fitcli.fitting.methods import solve
from fitcli.fitting.problem import Failure, Problem, Solution
from fitcli.fitting.spec import Method
from fitcli.formula.encoding import Encoding
from fitcli.progress import Progress

_SLAB_NUMBERS = 1 << 18


def held_out_cost(
    dataset: Dataset, encoding: Encoding, problem: Problem, method: Method, solution: Solution, progress: Progress
) -> float | Failure:
    """Or why some fold has no fit. A method that runs to the minimum is stood in for by the direct one."""
    reaches_minimum = problem.summary is not None and problem.loss.convex and method.iters is None
    folds = len(dataset.counts.rows)
    if reaches_minimum and problem.is_linear:
        size = max(_SLAB_NUMBERS // len(problem.names) ** 2, 1)
        slabs = (slice(start, min(start + size, folds)) for start in range(0, folds, size))
        return sum(_held_out_squares(dataset, encoding, problem, slab) for slab in slabs) / (2 * problem.weight)
    total = 0.0
    for fold in range(folds):
        progress("cross-validating", fold, folds)
        held = dataset.summary(encoding, slice(fold, fold + 1))
        held = held and held.of_groups(0)
        rest = held and problem.summary and held._replace(products=problem.summary.products - held.products)
        counts = Counts(*(whole - each[fold] for whole, each in zip(problem.counts, dataset.counts, strict=True)))
        rows = dataset.rows(encoding, np.array(fold).__ne__)
        training = Problem(
            problem.names, problem.basis, rest, rows, counts, problem.family, problem.loss.name, problem.l2
        )
        training.hint = solution.point.hi if reaches_minimum else None
        found = solve(training, Method() if reaches_minimum else method)
        if found.failure:
            return found.failure
        weight = float(dataset.counts.weight[fold])
        if held and problem.is_linear:
            total += float(held.squares(found.point).hi) / 2
        elif unseen := dataset.rows(encoding, np.array(fold).__eq__):
            total += weight * RowObjective(unseen, problem.loss, problem.basis, 0.0, weight).cost(found.point)
    return total / problem.weight


def _held_out_squares(dataset: Dataset, encoding: Encoding, problem: Problem, folds: slice) -> float:
    """Each training summary is the whole less one fold, so no row is touched again."""
    held, whole = dataset.summary(encoding, folds), problem.summary
    assert held is not None and whole is not None
    training = Gram(whole.products - held.products, held.y_origin)
    return float(held.squares(least_squares.solve(training, problem.basis, problem.l2, whole).point).hi.sum())
