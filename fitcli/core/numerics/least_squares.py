"""Least squares that checks itself: from the cross-products, and from the rows where those fall short."""

import numpy as np

from fitcli.arrays import Array
from fitcli.core.numerics.accuracy import TRUSTED_DIGITS, digits_of
from fitcli.core.numerics.basis import Basis
from fitcli.core.numerics.from_gram import penalised, solve_from_gram
from fitcli.core.numerics.gram import Gram
from fitcli.core.numerics.solution import LeastSquares

__all__ = ["TRUSTED_DIGITS", "LeastSquares", "penalised", "solve"]

_WANTED_DIGITS = 12
_FEW_GROUPS = 16  # the exact route takes a group at a time, so among more it is kept for those that would be refused


@np.errstate(all="ignore")  # an overflow ends as no digits
def solve(gram: Gram, basis: Basis, ridge: Array | None = None) -> LeastSquares:
    """The θ that minimises Σ w (y - x θ)² + Σ λj θj², for each of a stack of groups.

    `ridge` holds the λj, as (..., terms). It and `basis` may have one entry for all the groups.
    """
    ridge = np.broadcast_to(ridge, gram.norms.shape) if ridge is not None and ridge.any() else None
    basis = basis.for_groups(len(gram.y_origin))
    if gram.is_thin:
        from fitcli.core.numerics.exact_route import solve_thin

        if thin := solve_thin(gram, basis, ridge):
            return thin
    found, doubts = solve_from_gram(gram, basis, ridge)
    if gram.about_pilot is not None and ridge is None:
        found = _with_finer_squares(
            found, Gram(gram.about_pilot, gram.y_origin), basis, gram.summand_squares(gram.from_origin(found.point))
        )
    is_doubted = doubts.far_rows | doubts.high_powers
    is_needed = is_doubted | (found.digits < TRUSTED_DIGITS)
    is_wanted = is_needed
    if len(is_needed) <= _FEW_GROUPS:
        wanted_digits = min(_WANTED_DIGITS, digits_of(np.array(10 * gram.page_error)).item())
        is_wanted = is_needed | ((found.digits < wanted_digits) & (found.squares.hi > 0))

    for group in np.flatnonzero(is_wanted & (gram.weight > 0)).tolist():
        from fitcli.core.numerics.exact_route import confirms_dropped, solve_exactly

        one = slice(group, group + 1)
        its_gram, its_basis, its_ridge = (
            gram.of_groups(one),
            basis.of_groups(one),
            None if ridge is None else ridge[one],
        )
        again = solve_exactly(its_gram, its_basis, its_ridge, is_optional=not is_needed[group])
        if again and (is_doubted[group] or again.digits[0] > found.digits[group]):
            found = found.with_group(group, again)
        elif is_doubted[group] and not confirms_dropped(
            its_gram, its_basis, found.dropped[group], doubts.high_powers[group]
        ):
            found.digits[group] = 0
    return found


def _with_finer_squares(found: LeastSquares, about_pilot: Gram, basis: Basis, summand_squares: Array) -> LeastSquares:
    """From the residuals of a pilot fit, unless it strayed so far from the later rows that they are no finer."""
    finer, _ = solve_from_gram(about_pilot, basis, None)
    is_smaller = about_pilot.summand_squares(about_pilot.from_origin(finer.point)) < summand_squares
    if not (is_smaller.all() and (finer.digits >= TRUSTED_DIGITS).all() and (finer.dropped == found.dropped).all()):
        return found
    squares = finer.squares.where(found.squares.hi > 0)  # residuals that are only the rounding of y stay zero
    return found._replace(squares=squares, residual_squares=squares)
