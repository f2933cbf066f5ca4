"""Words for the terms that can't be estimated."""

import numpy as np

from fitcli.core.numerics.gram import Gram
from fitcli.core.numerics.least_squares import LeastSquares
from fitcli.errors import counted, listed

_MOST_EXPLAINED = 5
LEAST_SHARE = 1e-7  # of a redundant term that another must supply to be named; less is rounding


def redundancy_notices(
    names: list[str], least: LeastSquares, gram: Gram, *, has_intercept: bool, rows: int, are_left_out: bool = True
) -> list[str]:
    """Each redundant term, with the terms that it repeats. Fixed steps of descent don't leave such a term out."""
    positions = np.flatnonzero(least.dropped)
    if rows < len(names) and len(positions) == len(names) - rows:
        lost = listed(names[position] for position in positions)
        return [f"{counted(rows, 'row')} can't determine {len(names)} parameters, so there is no estimate for {lost}"]
    assert least.repeats is not None
    notices = []
    for position in positions[:_MOST_EXPLAINED]:
        shares = np.abs(least.repeats[:, position]) * gram.norms
        shares[position] = 0
        if has_intercept:
            shares[0] = 0
        others = [names[at] for at in np.flatnonzero(shares > LEAST_SHARE * max(shares.max(), gram.norms[position]))]
        if others:
            reason = f"repeats {listed(others)}" if len(others) == 1 else f"is a combination of {listed(others)}"
        else:
            reason = "is constant" if has_intercept else "is always zero"
        notices.append(
            f"{names[position]} {reason}, so it {'has no estimate' if are_left_out else 'could have any value'}"
        )
    if len(positions) > _MOST_EXPLAINED:
        notices.append(f"nor can {listed(names[position] for position in positions[_MOST_EXPLAINED:])} be estimated")
    return notices
