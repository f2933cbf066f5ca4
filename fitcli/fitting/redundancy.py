"""Terms that repeat others, and so can't be estimated."""

import numpy as np

from fitcli.arrays import Array
from fitcli.core.numerics.basis import block_diagonal
from fitcli.core.numerics.least_squares import LeastSquares
from fitcli.dataset.design import Design
from fitcli.errors import counted, listed
from fitcli.fitting.models.base import Model
from fitcli.fitting.models.terms_model import TermsModel

_MOST_EXPLAINED = 5
_ROUNDING = 1e-12  # of a sum of weights
LEAST_SHARE = 1e-7  # of a redundant term that another must supply to be named; less is rounding


def folding_matrix(model: Model) -> Array | None:
    """Moves the share of θ that redundant terms have to the terms that they repeat. None if there are none."""
    if not (isinstance(model, TermsModel) and model.dropped.any()):
        return None
    least = model.least_squares
    assert least.repeats is not None
    repeats = np.where(model.dropped, block_diagonal(least.repeats, model.runs), np.eye(len(model.dropped)))
    return np.asarray(np.linalg.inv(repeats) * ~model.dropped[:, None])


def absent_levels(design: Design) -> dict[str, list[str]]:
    """Of each category, the levels that these rows lack, as a group's may."""
    if design.gram is None:
        return {}
    encoding, total, absent = design.encoding, float(design.gram.weight), {}
    for term, columns in zip(encoding.formula.terms, encoding.columns_of, strict=True):
        if len(term.factors) > 1 or term.label() not in encoding.recipe.labels or term.numeric:
            continue
        # A level's weight is the sum of squares of its column, and the baseline has what is left.
        weights = design.gram.norms[columns] ** 2
        weight_of_code = dict(zip((encoding.features[at].levels[0][1] for at in columns), weights, strict=True))
        of_baseline = 0.0 if total - weights.sum() <= _ROUNDING * total else total - weights.sum()
        names = design.dataset.levels[term.label()].names
        if lacking := [name for code, name in enumerate(names) if not weight_of_code.get(code, of_baseline)]:
            absent[term.label()] = lacking
    return absent


def _terms_that_levels_absorb(design: Design, least: LeastSquares) -> list[str]:
    """As in R, a term that comes before a category keeps its estimate, though it takes the place of some level."""
    encoding, gram = design.encoding, design.gram
    assert least.repeats is not None and gram is not None
    notices = []
    for term, columns in zip(encoding.formula.terms, encoding.columns_of, strict=True):
        lost = [column for column in columns if least.dropped[column]]
        if not lost or len(term.factors) > 1 or not term.categories or not design.basis.has_intercept:
            continue
        shares = np.abs(least.repeats[:, lost]) * gram.norms[:, None]
        stands_in = (shares > LEAST_SHARE * shares.max(axis=0)).any(axis=1)
        stands_in[[0, *columns]] = False
        if culprits := [encoding.names[at] for at in np.flatnonzero(stands_in) if not encoding.features[at].levels]:
            notices.append(
                f"the levels of {term.label()} absorb {listed(culprits)}, so the estimate there depends on which "
                f"level is left out and is no effect; list the category first, or write | {term.label()}"
            )
    return notices


def redundancy_notices(design: Design, least: LeastSquares, *, are_left_out: bool = True) -> list[str]:
    """Each redundant term, with the terms that it repeats. Fixed steps of descent don't leave such a term out."""
    names, rows, gram = design.encoding.names, int(design.counts.rows), design.gram
    has_intercept = design.basis.has_intercept
    positions = np.flatnonzero(least.dropped)
    if rows < len(names) and len(positions) == len(names) - rows:
        lost = listed(names[position] for position in positions)
        return [f"{counted(rows, 'row')} can't determine {len(names)} parameters, so there is no estimate for {lost}"]
    assert least.repeats is not None and gram is not None
    notices = _terms_that_levels_absorb(design, least)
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
        if effects := design.formula.effects:
            absorbed = f"the effects of {listed(effects)}"
            reason = f"{reason} once {absorbed} are taken out" if others else f"is absorbed by {absorbed}"
        notices.append(
            f"{names[position]} {reason}, so it {'has no estimate' if are_left_out else 'could have any value'}"
        )
    if len(positions) > _MOST_EXPLAINED:
        notices.append(f"nor can {listed(names[position] for position in positions[_MOST_EXPLAINED:])} be estimated")
    return notices
