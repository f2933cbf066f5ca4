"""Terms that repeat others, and so can't be estimated."""

import numpy as np

from fitcli.arrays import Array
from fitcli.core.numerics.basis import block_diagonal
from fitcli.core.numerics.gram import Gram
from fitcli.core.numerics.least_squares_fit import LeastSquares
from fitcli.core.numerics.matrix import Rows
from fitcli.dataset.design import Design
from fitcli.errors import counted, listed
from fitcli.fitting.models.base import Model
from fitcli.fitting.models.terms_model import TermsModel
from fitcli.formula.encoding import Encoding

_MOST_EXPLAINED = 5
_ROUNDING = 1e-12  # of a sum of weights
LEAST_SHARE = 1e-7  # of a redundant term that another must supply to be named; less is rounding


def folding_matrix(model: Model) -> Array | None:
    """The matrix that takes θ to one with the same predictions and 0 for each redundant term.

    It is None if no term is redundant.
    """
    if not (isinstance(model, TermsModel) and model.dropped.any()):
        return None
    least = model.least_squares
    assert least.repeats is not None
    repeats = np.where(model.dropped, block_diagonal(least.repeats, model.predictor_count), np.eye(len(model.dropped)))
    return np.asarray(np.linalg.inv(repeats) * ~model.dropped[:, None])


def baseline_stand_ins(encoding: Encoding, gram: Gram) -> Array | None:
    """Marks, as (groups, terms), the level that becomes the baseline in each group that lacks the usual one.

    That is the first level that the group has. With its terms left out, the group gets the coefficients that it would
    get if fitted alone. The result is None if every group has every baseline.
    """
    stand_ins = np.zeros((len(gram.y_origin), len(encoding.names)), bool)
    terms = list(zip(encoding.formula.terms, encoding.columns_of, encoding.formula.contrasted(), strict=True))
    for term, columns, contrasts in terms:
        if len(term.factors) > 1 or contrasts != (True,) or not columns:
            continue
        category, codes = encoding.features[columns[0]].signature[0], np.full(len(encoding.names), -1)
        for other, its_columns, flags in terms:
            if (term.label(), True) in zip(other.categories, flags, strict=True):
                codes[its_columns] = [dict(encoding.features[at].levels)[category] for at in its_columns]
        weights = gram.norms[:, columns] ** 2
        lacks_baseline = (gram.weight - weights.sum(axis=1) <= _ROUNDING * gram.weight) & (gram.weight > 0)
        stand_ins |= lacks_baseline[:, None] & (codes == codes[columns][(weights > 0).argmax(axis=1), None])
    return stand_ins if stand_ins.any() else None


def without_stand_ins(rows: Rows, stand_ins: Array) -> Rows:
    """The rows with each level that `baseline_stand_ins` marked coded as the baseline."""
    slots = np.where(np.append(stand_ins, True), len(stand_ins), np.arange(len(stand_ins) + 1))
    return rows.mapped(lambda batch: batch._replace(x=batch.x._replace(slots=slots[batch.x.slots])))


def absent_levels(design: Design) -> dict[str, list[str]]:
    """The levels of each category that these rows lack, as the rows of one group may."""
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
        if design.stand_ins is not None and design.stand_ins[columns].any():
            stand_in = columns[design.stand_ins[columns].argmax()]
            weight_of_code[encoding.features[stand_in].levels[0][1]], of_baseline = of_baseline, 0.0
        names = design.dataset.levels[term.label()].names
        if lacking := [name for code, name in enumerate(names) if not weight_of_code.get(code, of_baseline)]:
            absent[term.label()] = lacking
    return absent


def _terms_that_levels_absorb(design: Design, least: LeastSquares) -> list[str]:
    """A notice for each category that has lost a level to a numeric term which is constant within its levels.

    As in R, the term that comes first keeps its estimate, though that is then no effect of its own.
    """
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
    """Notices that name each redundant term and the terms that it repeats.

    `are_left_out` is false after a fixed number of descent steps, which give such a term a value.
    """
    names, rows, gram = design.encoding.names, int(design.counts.rows), design.gram
    has_intercept = design.basis.has_intercept
    stand_ins = np.zeros(len(names), bool) if design.stand_ins is None else design.stand_ins
    positions, count = np.flatnonzero(least.dropped & ~stand_ins), len(names) - int(stand_ins.sum())
    notices = [
        f"the usual baseline has no rows, so {name} is the baseline"
        for name, (monomial, levels), stands_in in zip(names, design.encoding.features, stand_ins, strict=True)
        if stands_in and len(levels) == 1 and not monomial.powers
    ]
    if rows < count and len(positions) == count - rows:
        lost = listed(names[position] for position in positions)
        return [
            *notices,
            f"{counted(rows, 'row')} can't determine {count} parameters, so there is no estimate for {lost}",
        ]
    assert least.repeats is not None and gram is not None
    notices += _terms_that_levels_absorb(design, least)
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
