"""Tests of several parameters at once: the overall F, and each term as a whole."""

from typing import NamedTuple

import numpy as np

from fitcli.arrays import Array
from fitcli.core.families.family import Family
from fitcli.core.inference.covariance import Covariance, Uncertainty
from fitcli.core.inference.distributions import chi_squared_tail, f_tail
from fitcli.core.inference.wald import wald_statistic, zero_conditions
from fitcli.fitting.problems.problem import Problem
from fitcli.fitting.solution import Solution


class TermTest(NamedTuple):
    term: str
    df: int
    statistic: float
    p_value: float


def statistic_name(family: Family, covariance: Covariance) -> str:
    if family.is_in_units_of_y:
        return "F"
    return "LR χ²" if covariance.is_model_based else "Wald χ²"


def _wald(solution: Solution, uncertainty: Uncertainty, conditions: Array, tested: int) -> tuple[float, float]:
    """χ², and its p as an F. A covariance from k clusters has rank under k, and can test no more than that."""
    df = uncertainty.degrees_of_freedom
    if not tested or (uncertainty.rank_limit is not None and len(conditions) > uncertainty.rank_limit):
        return np.nan, np.nan
    chi_squared = wald_statistic(solution.point.hi, uncertainty.root, conditions, tested)
    return chi_squared, float(f_tail(np.array(chi_squared / tested), np.array(float(tested)), df))


def overall_f(problem: Problem, solution: Solution, uncertainty: Uncertainty) -> dict[str, float]:
    """That every parameter but the intercept is zero."""
    tested = np.flatnonzero(~problem.dropped & (problem.basis.penalised > 0)).tolist()
    conditions = zero_conditions(problem.basis, tested, np.flatnonzero(problem.dropped).tolist())
    chi_squared, p_value = _wald(solution, uncertainty, conditions, len(tested))
    return {"f_statistic": chi_squared / max(len(tested), 1), "f_p_value": p_value}


def term_tests(
    problem: Problem, solution: Solution, covariance: Covariance, uncertainty: Uncertainty
) -> list[TermTest]:
    """Type II, as R's `car::Anova`: each term after all the others, but for the interactions that hold it."""
    encoding, name = problem.design.encoding, statistic_name(problem.family, covariance)
    runs = range(0, len(problem.names), len(encoding.names))  # one for each class but the baseline
    dropped = np.flatnonzero(problem.dropped).tolist()
    parameters = {
        term: [start + column for start in runs for column in columns if not problem.dropped[column]]
        for term, columns in zip(encoding.formula.terms, encoding.columns_of, strict=True)
    }
    tests = []
    for term, own in parameters.items():
        higher = [at for other, theirs in parameters.items() if term.key < other.key for at in theirs]
        of_higher = zero_conditions(problem.basis, higher, dropped)
        conditions = np.vstack([of_higher, zero_conditions(problem.basis, own, higher + dropped)])
        if name == "LR χ²" and own:
            rise = problem.cost_where_zero(conditions) - problem.cost_where_zero(of_higher)
            statistic = float(np.maximum(2 * problem.weight * rise, 0))
            p_value = chi_squared_tail(statistic, len(own))
        else:
            statistic, p_value = _wald(solution, uncertainty, conditions, len(own))
        tests.append(
            TermTest(term.label(), len(own), statistic / max(len(own), 1) if name == "F" else statistic, p_value)
        )
    return tests
