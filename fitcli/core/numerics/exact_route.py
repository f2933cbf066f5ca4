"""What to do for a group whose cross-products fall short, or were never formed."""

import numpy as np

from fitcli.arrays import Array
from fitcli.core.numerics.accuracy import TRUSTED_DIGITS
from fitcli.core.numerics.basis import Basis
from fitcli.core.numerics.dual_ridge import solve_dual
from fitcli.core.numerics.from_rows import independent_terms, solve_from_cholesky, solve_from_rows
from fitcli.core.numerics.gram import ExactRows, Gram
from fitcli.core.numerics.solution import LeastSquares

# Gram-Schmidt in double-double, counted as terms × rank × rows.
_QUICK_WORK = 2e6  # about a tenth of a second: spent on any gain in digits
_MOST_WORK = 1e8  # a few seconds: spent where the answer would else be refused
_ENOUGH_IN_DOUBLES = 9  # digits, for a table so large that double-double would take many times as long


def _work(terms: int, rows: int) -> int:
    rank = min(terms, rows)
    return terms * rank * (rows + rank)


def solve_exactly(gram: Gram, basis: Basis, ridge: Array | None, is_optional: bool) -> LeastSquares | None:
    """For stacks of one group. None if there is no such route, or it would take too long."""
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


def solve_thin(gram: Gram, basis: Basis, ridge: Array | None) -> LeastSquares | None:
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
    return solve_exactly(gram, basis, ridge, is_optional=False)


def confirms_dropped(gram: Gram, basis: Basis, dropped: Array, needs_full_rank: bool) -> bool:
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
