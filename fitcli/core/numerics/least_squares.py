"""Least squares that checks itself. `solve` picks among three routes, and each bounds its own error.

normal_equation.py  From the cross-products, for any number of rows and groups. They square the condition number.
gram_schmidt.py     From the rows, if the first route kept too few digits and the table is small enough to be kept.
dual_ridge.py       From the rows, for ridge with fewer of them than terms.
"""

import numpy as np

from fitcli.arrays import Array
from fitcli.core.numerics.accuracy import TRUSTED_DIGITS, digits_of
from fitcli.core.numerics.basis import Basis
from fitcli.core.numerics.dual_ridge import solve_dual
from fitcli.core.numerics.gram import ExactRows, Gram
from fitcli.core.numerics.gram_schmidt import independent_terms, solve_from_cholesky, solve_from_rows
from fitcli.core.numerics.least_squares_fit import LeastSquares
from fitcli.core.numerics.normal_equation import solve_from_gram

_WANTED_DIGITS = 12
_FEW_GROUPS = 16  # the exact route takes a group at a time, so among more it is kept for those that would be refused

# Gram-Schmidt in double-double, counted as terms × rank × rows.
_QUICK_WORK = 2e6  # about a tenth of a second: spent on any gain in digits
_MOST_WORK = 1e8  # a few seconds: spent where the answer would else be refused
_ENOUGH_IN_DOUBLES = 9  # digits, for a table so large that double-double would take many times as long


@np.errstate(all="ignore")  # an overflow ends as no digits
def solve(gram: Gram, basis: Basis, ridge: Array | None = None) -> LeastSquares:
    """The θ that minimises Σ w (y - x θ)² + Σ λj θj², for each of a stack of groups.

    `ridge` holds the λj, as (..., terms). It and `basis` may have one entry for all the groups.
    """
    ridge = np.broadcast_to(ridge, gram.norms.shape) if ridge is not None and ridge.any() else None
    basis = basis.for_groups(len(gram.y_origin))
    if gram.is_thin and len(gram.y_origin) == 1 and (thin := _solve_thin(gram, basis, ridge)):
        return thin
    found, doubts = solve_from_gram(gram, basis, ridge)
    if gram.about_pilot is not None and ridge is None:
        found = _with_finer_squares(found, gram, basis)
    is_doubted = doubts.far_rows | doubts.high_powers
    is_needed = is_doubted | (found.digits < TRUSTED_DIGITS)
    is_wanted = is_needed
    if len(is_needed) <= _FEW_GROUPS:
        wanted_digits = min(_WANTED_DIGITS, digits_of(np.array(10 * gram.page_error)).item())
        is_wanted = is_needed | ((found.digits < wanted_digits) & (found.squares.hi > 0))

    for group in np.flatnonzero(is_wanted & (gram.weight > 0)).tolist():
        one = slice(group, group + 1)
        its_gram, its_basis = gram.of_groups(one), basis.of_groups(one)
        its_ridge = None if ridge is None else ridge[one]
        again = _solve_exactly(its_gram, its_basis, its_ridge, is_optional=not is_needed[group])
        if again and (is_doubted[group] or again.digits[0] > found.digits[group]):
            found = found.with_group(group, again)
        elif is_doubted[group] and not _confirms_dropped(
            its_gram, its_basis, found.dropped[group], doubts.high_powers[group]
        ):
            found.digits[group] = 0
    return found


def _with_finer_squares(found: LeastSquares, gram: Gram, basis: Basis) -> LeastSquares:
    """The fit with its squares taken from the residuals of the pilot fit, unless that strayed from the later rows."""
    about_pilot = Gram(gram.about_pilot, gram.y_origin)
    summand_squares = gram.summand_squares(gram.from_origin(found.point))
    finer, _ = solve_from_gram(about_pilot, basis, None)
    is_smaller = about_pilot.summand_squares(about_pilot.from_origin(finer.point)) < summand_squares
    if not (is_smaller.all() and (finer.digits >= TRUSTED_DIGITS).all() and (finer.dropped == found.dropped).all()):
        return found
    squares = finer.squares.where(found.squares.hi > 0)  # residuals that are only the rounding of y stay zero
    return found._replace(squares=squares, residual_squares=squares)


def _work(terms: int, rows: int) -> int:
    """The multiplications that Gram-Schmidt takes."""
    rank = min(terms, rows)
    return terms * rank * (rows + rank)


def _solve_exactly(gram: Gram, basis: Basis, ridge: Array | None, is_optional: bool) -> LeastSquares | None:
    """One group again, by Gram-Schmidt in double-double. None if its rows are gone, or that would take too long."""
    most_work, terms = _QUICK_WORK if is_optional else _MOST_WORK, basis.offsets.shape[-1]
    rows = gram.kept and gram.kept.of_group(0)
    if rows is None or not rows.is_whole_table:
        if ridge is None or _work(terms, 2 * terms) > most_work:
            return None
        return solve_from_cholesky(gram, basis, ridge)
    count = len(rows.cells)
    if ridge is None:
        return solve_from_rows(rows, gram, basis, None) if _work(terms, count) <= most_work else None
    dual = None
    if count < terms and _work(count, count + terms) <= most_work:
        dual = solve_dual(rows, gram, basis, ridge)
    if (dual and dual.digits[0] >= TRUSTED_DIGITS) or _work(terms, count + terms) > most_work:
        return dual
    return solve_from_rows(rows, gram, basis, ridge)


def _solve_thin(gram: Gram, basis: Basis, ridge: Array | None) -> LeastSquares | None:
    """Fewer rows than terms, without forming the square. None if that would be the slower way."""
    assert gram.kept is not None
    rows = gram.kept.of_group(0)
    if _work(basis.offsets.shape[-1], len(rows.cells)) > _QUICK_WORK:
        if ridge is None:
            found: LeastSquares | None = solve_from_rows(rows, gram, basis, None, in_doubles=True)
        else:
            found = solve_dual(rows, gram, basis, ridge, in_doubles=True)
        # A fit through every row has no standard errors, and refinement gives θ more digits than the bound.
        if found and found.digits[0] >= (_ENOUGH_IN_DOUBLES if found.squares.hi[0] else TRUSTED_DIGITS):
            return found
    return _solve_exactly(gram, basis, ridge, is_optional=False)


def _confirms_dropped(gram: Gram, basis: Basis, dropped: Array, needs_full_rank: bool) -> bool:
    """Whether the first rows of a larger table agree that its dropped terms are redundant.

    A term that is independent in some rows is so in all. The reverse holds only if those rows have the table's rank.
    """
    rows = gram.kept and gram.kept.of_group(0)
    if rows is None or not len(rows.cells):
        return not needs_full_rank
    terms = len(dropped)
    step = -(-_work(terms, len(rows.cells)) // int(_MOST_WORK))
    some = ExactRows(rows.columns[:, ::step], None, rows.cells[::step], is_whole_table=False)
    is_independent = independent_terms(some, basis)
    if needs_full_rank:
        return np.array_equal(is_independent, ~dropped)
    return not (is_independent & dropped).any()
