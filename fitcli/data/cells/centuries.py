"""Which hundred years a column's two-digit years stand for."""

import re
from itertools import pairwise

from fitcli.data.cells.dates import USUAL_FIRST_YEAR

_FEWEST_YEARS_IN_A_SERIES = 4
_NAMES_BIRTHS = r"(?i)birth|geburt|(?<![a-z])(dob|born)(?![a-z])"
_FAR_AHEAD, _AHEAD_FOR_A_BIRTH = 45, 35  # as years of this century
_YEARS_BEFORE_THE_FIRST = 10  # room in the century for rows that are a little older than any seen so far


def _first_of_series(years: list[int]) -> int | None:
    """The earliest of some two-digit years, if they run in order, oldest or newest first, for under a century."""
    for run in (years, years[::-1]):
        if len(run) >= _FEWEST_YEARS_IN_A_SERIES and sum((b - a) % 100 for a, b in pairwise(run)) < 100:
            return run[0]
    return None


def first_year(in_row_order: list[int], column_name: str) -> int:
    """The century that keeps some two-digit years together: 55 and 83 are 28 years apart, not 72."""
    years = sorted(set(in_row_order))
    if not years:
        return USUAL_FIRST_YEAR
    gaps = {later % 100: later - earlier for earlier, later in pairwise([*years, years[0] + 100])}  # by what follows
    usual_start = next((year for year in years if year >= USUAL_FIRST_YEAR % 100), years[0])
    start = max(gaps, key=gaps.__getitem__)
    # The widest gap has to be twice as wide as another to overrule the order of the rows, or the usual century.
    plausible = [year for year in years if 2 * gaps[year] > gaps[start]]
    in_series = _first_of_series(in_row_order)
    if in_series is not None and in_series in plausible:
        start = in_series
    elif usual_start in plausible:
        start = usual_start
    # In the usual century, 49 to 60 would all lie far ahead, and so would a birth in 45.
    is_ahead = years[-1] >= _AHEAD_FOR_A_BIRTH if re.search(_NAMES_BIRTHS, column_name) else start >= _FAR_AHEAD
    are_past = is_ahead and start == years[0] and years[-1] < USUAL_FIRST_YEAR % 100
    if start == usual_start and not are_past:
        return USUAL_FIRST_YEAR
    return 1900 + start - min(gaps[start] // 2, _YEARS_BEFORE_THE_FIRST)
