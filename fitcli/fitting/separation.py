"""Which terms are to blame where J has no minimum."""

from collections.abc import Callable

import numpy as np

from fitcli.arrays import Array
from fitcli.core.numerics.matrix import Rows
from fitcli.errors import listed
from fitcli.fitting.models.terms_model import TermsModel
from fitcli.fitting.solution import Failure, Solution

Separates = Callable[[Rows, Array], bool]  # whether some θ within a frame separates some rows

_MOST_TRIED_TERMS = 8
_LEAST_MOVE = 1e-5  # of the strongest term's; a weaker one moves only by rounding


def separation_failure(model: TermsModel, found: Solution, separates: Separates) -> Failure:
    """The failure to report under separation, which names the terms along which θ runs off to infinity."""
    if found.escape is None:
        culprits = _fewest_that_separate(model, _moving_terms(model, found.theta), separates)
        return _failure(model, _term_names(model, culprits), is_partial=False)
    direction = model.basis.to_raw(found.escape)
    culprits = _moving_terms(model, direction)
    names = _levels_that_move(model, direction, culprits) or _term_names(model, culprits)
    return _failure(model, names, is_partial=True)


def complete_separation_failure(model: TermsModel, found: Solution) -> Failure:
    return _failure(model, _term_names(model, _moving_terms(model, found.theta)), is_partial=False)


def _failure(model: TermsModel, names: list[str], *, is_partial: bool) -> Failure:
    assert model.family.separation is not None
    is_plural = len(names) > 1
    cause = model.family.separation.explain(
        listed(names) or "the intercept", is_plural=is_plural, is_partial=is_partial
    )
    return Failure(
        f"{cause}, so J keeps falling as θ grows and no finite estimate exists",
        f"add a penalty, such as --l2 1, or leave out {'those terms' if is_plural else 'that term'}",
    )


def _term_names(model: TermsModel, positions: list[int]) -> list[str]:
    return [model.design.encoding.names[at] for at in sorted(positions)]


def _moving_terms(model: TermsModel, direction: Array) -> list[int]:
    """The terms that move along a direction of θ, in order of how much they change the linear predictor."""
    largest = np.abs(direction.reshape(model.predictor_count, -1)).max(axis=0)
    moves = largest * model.moments.spreads * model.design.basis.penalised
    return [int(at) for at in np.argsort(-moves) if moves[at] > _LEAST_MOVE * moves.max()]


def _levels_that_move(model: TermsModel, direction: Array, culprits: list[int]) -> list[str]:
    """The levels whose predictions run off, if the culprits all belong to one category.

    Its baseline has no term, and runs off through the intercept.
    """
    encoding = model.design.encoding
    for term, columns in zip(encoding.formula.terms, encoding.columns_of, strict=True):
        if len(term.factors) == 1 and term.categories and culprits and set(culprits) <= set(columns):
            baseline = dict(encoding.formula.baselines).get(term.categories[0])
            levels = model.design.dataset.levels[term.categories[0]].in_order(baseline)
            if not model.parameters.has_intercept or len(levels) != len(columns) + 1:
                return []
            by_class = direction.reshape(model.predictor_count, -1)
            moves = np.abs(by_class[:, :1] + np.column_stack([np.zeros(len(by_class)), by_class[:, columns]])).max(
                axis=0
            )
            return [
                term.label([level])
                for level, move in zip(levels, moves, strict=True)
                if move > _LEAST_MOVE * moves.max()
            ]
    return []


def _fewest_that_separate(model: TermsModel, ranked: list[int], separates: Separates) -> list[int]:
    """The fewest leading terms of `ranked` that separate the rows on their own.

    Any term can tilt a separating plane a little, so not every term that moves is to blame.
    """
    first = model.rows.fetch(model.rows.numbers[0])
    to_working = model.design.basis.to_working.matrix().hi
    for count in range(1, min(len(ranked), _MOST_TRIED_TERMS)):
        directions = to_working[:, ranked[:count]]
        if model.parameters.has_intercept:
            directions[0] = 0  # the intercept takes up any offset
            directions = np.column_stack([to_working[:, 0], directions])
        directions /= np.maximum(np.abs(first.x.times(directions.T)).max(axis=1), np.finfo(float).tiny)
        frame = np.kron(np.eye(model.predictor_count), directions)
        if all(separates(rows, frame) for rows in (Rows.of(first), model.rows)):
            return ranked[:count]
    return ranked
