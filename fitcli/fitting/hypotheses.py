"""Tests of several parameters at once: the overall F, each term as a whole, and the user's own hypotheses."""

from typing import NamedTuple

import numpy as np

from fitcli.arrays import Array
from fitcli.core.families.family import Family, Loss
from fitcli.core.inference.coefficients import wald_statistic, zero_conditions
from fitcli.core.inference.covariance import Covariance, Uncertainty
from fitcli.core.inference.distributions import chi_squared_tail, f_tail
from fitcli.core.solvers.constraints import constrain
from fitcli.errors import quote
from fitcli.fitting.models.base import Model
from fitcli.fitting.models.smooth_model import SmoothModel
from fitcli.fitting.quantities import Questions, values_and_gradients, where_undefined, working_gradients
from fitcli.fitting.redundancy import LEAST_SHARE, folding_matrix
from fitcli.fitting.solution import Solution


class TermTest(NamedTuple):
    term: str
    df: int
    statistic: float
    p_value: float


class HypothesisTest(NamedTuple):
    hypothesis: str
    df: int
    statistic: float
    p_value: float


class _Aliases(NamedTuple):
    shares: Array  # column j: the share of redundant term j that each other term supplies
    sizes: Array  # of each term's column


def statistic_name(family: Family, covariance: Covariance) -> str:
    if family.is_in_units_of_y:
        return "F"
    return "LR χ²" if covariance.is_model_based else "Wald χ²"


def hypothesis_statistic_name(loss: Loss) -> str:
    return "F" if loss.is_quadratic else "Wald χ²"


def _wald(departures: Array, uncertainty: Uncertainty, conditions: Array, tested: int) -> tuple[float, float]:
    """Wald's χ² = dᵀ (A V Aᵀ)⁻¹ d, and the p-value of F = χ² / `tested`.

    A is `conditions`, and d holds the estimates' departures from the hypothesis. A covariance V from k clusters has a
    rank under k, so it can't test more conditions than that, and both results are then NaN.
    """
    df = uncertainty.degrees_of_freedom
    if not tested or (uncertainty.rank_limit is not None and len(conditions) > uncertainty.rank_limit):
        return np.nan, np.nan
    chi_squared = wald_statistic(departures, uncertainty.cov_factor, conditions, tested)
    return chi_squared, float(f_tail(np.array(chi_squared / tested), np.array(float(tested)), df))


def overall_f(model: Model, solution: Solution, uncertainty: Uncertainty) -> dict[str, float]:
    """Wald's F and its p-value, for the hypothesis that every parameter but the intercept is zero."""
    tested = np.flatnonzero(~model.dropped & (model.basis.penalised > 0)).tolist()
    conditions = zero_conditions(model.basis, tested, np.flatnonzero(model.dropped).tolist())
    chi_squared, p_value = _wald(conditions @ solution.point.hi, uncertainty, conditions, len(tested))
    return {"f_statistic": chi_squared / max(len(tested), 1), "f_p_value": p_value}


def wald_tests(
    questions: Questions, model: Model, table: Array, point: Array, uncertainty: Uncertainty
) -> tuple[list[HypothesisTest], list[str]]:
    """Wald's test of each --test, as R's `car::linearHypothesis`, and notices of what could not be tested.

    A hypothesis says that some quantities g(θ) are zero. With G their gradients and V the covariance of θ, the
    statistic is χ² = gᵀ (G V Gᵀ)⁻¹ g, or for least squares F = χ² / df. A quantity that has no value is left out.
    `table` is the fit's table of coefficients, and `point` has the estimates in working coordinates.
    """
    estimates, without_error = table[:, 0], np.isnan(table[:, 1])
    tests, notices = [], []
    for text, quantities in questions.hypotheses.items():
        departures, gradients = values_and_gradients(quantities, questions.names, estimates)
        has_value = ~np.isnan(departures)
        if not has_value.all():
            reason = where_undefined(quantities[int(has_value.argmin())], questions.names, estimates)
            notices.append(f"{'only part' if has_value.any() else 'none'} of {quote(text)} can be tested{reason}")
        departures, gradients, df = departures[has_value], gradients[has_value], int(has_value.sum())

        conditions = working_gradients(gradients, questions.held, model.basis, without_error)
        have_errors = np.isfinite(conditions).all() and conditions.any(axis=1).all()
        if have_errors and all(quantity.op == "parameter" for quantity in quantities):
            # It says only that some parameters are zero, which keeps more digits when stated for the working point.
            dropped = np.flatnonzero(np.isnan(estimates)).tolist()
            conditions = zero_conditions(model.basis, gradients.argmax(axis=1).tolist(), dropped)
            departures = conditions @ point

        chi_squared, p_value = _wald(departures, uncertainty, conditions, df)
        if df and np.isnan(chi_squared) and not np.isnan(uncertainty.cov_factor).any():
            notices.append(f"{quote(text)} can't be tested, as {_why_untestable(conditions, uncertainty)}")
        statistic = chi_squared / max(df, 1) if model.loss.is_quadratic else chi_squared
        tests.append(HypothesisTest(text, df, statistic, p_value))
    return tests, notices


def _why_untestable(conditions: Array, uncertainty: Uncertainty) -> str:
    if not (conditions @ uncertainty.cov_factor != 0).any(axis=1).all() or np.isnan(conditions).any():
        return "a condition has no standard error"
    if uncertainty.rank_limit is not None and len(conditions) > uncertainty.rank_limit:
        return "there are too few clusters for so many conditions"
    return "its conditions repeat or contradict one another"


def _positions(model: Model, places: list[int]) -> list[int]:
    """The positions in θ of the parameters that belong to the terms at `places` in the formula."""
    encoding = model.design.encoding
    blocks = range(0, len(model.names), len(encoding.names))  # one for each class but the baseline
    return [start + column for start in blocks for place in places for column in encoding.columns_of[place]]


def term_positions(model: Model) -> dict[str, list[int]]:
    """The positions in θ of each term's parameters, by the term's label.

    A poly() or ns() is listed both as a whole and column by column.
    """
    formula = model.design.formula
    parts = [(term.label(), [place]) for place, term in enumerate(formula.terms)]
    return {label: _positions(model, places) for label, places in (*parts, *formula.whole_terms().values())}


def term_tests(model: Model, solution: Solution, covariance: Covariance, uncertainty: Uncertainty) -> list[TermTest]:
    """The type II test of each term, as R's `car::Anova`.

    A term is tested after all the others, except the interactions that contain it.
    """
    name, terms = statistic_name(model.family, covariance), model.design.formula.whole_terms()
    repeats = _aliases(model) if model.dropped.any() else None
    tests = []
    for factors, (label, places) in terms.items():
        own = _positions(model, places)
        higher = _positions(model, [at for others, (_, theirs) in terms.items() if factors < others for at in theirs])
        of_higher, of_own = _conditions(model, repeats, higher, own)
        conditions, df = np.vstack([of_higher, of_own]), len(of_own)
        if name == "LR χ²" and df:
            rise = _cost_where_zero(model, conditions) - _cost_where_zero(model, of_higher)
            statistic = float(np.maximum(2 * model.weight * rise, 0) / uncertainty.variance)
            p_value = chi_squared_tail(statistic, df)
        else:
            statistic, p_value = _wald(conditions @ solution.point.hi, uncertainty, conditions, df)
        tests.append(TermTest(label, df, statistic / max(df, 1) if name == "F" else statistic, p_value))
    return tests


def _cost_where_zero(model: Model, conditions: Array) -> float:
    """The least J at which `conditions` @ φ = 0, for a likelihood-ratio test; NaN if it can't be found."""
    assert isinstance(model, SmoothModel)
    if not len(conditions):
        return model.minimum.cost
    frame, correction = constrain(model.frame, conditions)
    start = model.minimum.point.hi - correction @ (conditions @ model.minimum.point.hi)
    if not frame.size:
        return float(model.on_rows().costs(start[None])[0])
    found = model.newton(model.on_rows(), start, frame=frame)
    return found.cost if found.status == "converged" else np.nan


def _conditions(model: Model, repeats: _Aliases | None, higher: list[int], own: list[int]) -> tuple[Array, Array]:
    """Two sets of rows A of constraints A φ = 0 on the working point φ, for the test of one term.

    The first set removes the `higher` parameters, which are those of the interactions that contain the term. The second
    set also removes the term's `own`.
    """
    dropped = np.flatnonzero(model.dropped).tolist()
    kept_higher, kept_own = ([at for at in some if not model.dropped[at]] for some in (higher, own))
    kept = kept_higher + kept_own
    if repeats and kept:
        # A redundant term that stays in the model stands in for what it repeats, as a city does for its country.
        shares, sizes = repeats
        if (stand_ins := np.delete(shares[kept], higher + own, axis=1)).any():
            higher_stand_ins = np.delete(shares[kept_higher], higher, axis=1)
            of_higher = np.pad(_orthogonal_to(higher_stand_ins), [(0, 0), (0, len(kept_own))])
            of_own = _orthogonal_to(np.hstack([stand_ins, of_higher.T]))
            raw = model.basis.to_raw.transposed(np.equal.outer(kept, range(len(sizes))) * sizes)
            return of_higher @ raw, of_own @ raw
    of_higher = zero_conditions(model.basis, kept_higher, dropped)
    return of_higher, zero_conditions(model.basis, kept_own, kept_higher + dropped)


def _aliases(model: Model) -> _Aliases:
    """Each redundant term as a combination of the other terms, as R's `alias` gives it."""
    gram, fold = model.design.gram, folding_matrix(model)
    assert gram is not None and fold is not None
    sizes = np.resize(gram.norms, len(fold))
    is_term = np.resize(model.design.basis.penalised, len(fold))
    parts = fold * model.dropped * (sizes * is_term)[:, None]
    wholes = np.maximum(np.abs(parts).max(axis=0), sizes)
    shares = parts / np.where(wholes > 0, wholes, 1)
    return _Aliases(np.where(np.abs(shares) > LEAST_SHARE, shares, 0), sizes)


def _orthogonal_to(columns: Array) -> Array:
    """Orthonormal rows that span the orthogonal complement of some columns."""
    directions, lengths, _ = np.linalg.svd(columns[:, columns.any(axis=0)])
    return np.asarray(directions.T[np.count_nonzero(lengths > LEAST_SHARE) :])
