"""A solution as a fit: its coefficient table, its measures, its tests and its notices."""

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from fitcli.arrays import Array
from fitcli.core.families.family import Classes, Family, Fitted, Loss, Measures
from fitcli.core.inference.coefficients import coefficient_table
from fitcli.core.inference.covariance import Covariance, Uncertainty
from fitcli.core.numerics.accuracy import TRUSTED_DIGITS
from fitcli.core.numerics.matrix import Matrix
from fitcli.core.penalty import Penalty
from fitcli.core.solvers.driver import History
from fitcli.fitting.advice import fit_advice, serial_correlation
from fitcli.fitting.models.base import Model
from fitcli.fitting.models.terms_model import TermsModel
from fitcli.fitting.parameters import Effects, Parameters
from fitcli.fitting.redundancy import absent_levels, redundancy_notices
from fitcli.fitting.solution import Failure, Solution, precision_failure
from fitcli.formula.expression import Expression
from fitcli.formula.terms import Roles

if TYPE_CHECKING:
    from fitcli.fitting.hypotheses import HypothesisTest, TermTest
    from fitcli.fitting.quantities import Questions

_NO_RESIDUALS = "the fit passes through every row, which leaves nothing to estimate errors from"


class RowCount(NamedTuple):
    used: int
    dropped: int
    filtered: int


class Heading(NamedTuple):
    """What a report says of the model itself, which is the same for every group."""

    family: Family
    loss: Loss
    penalty: Penalty
    roles: Roles
    parameters: Parameters
    terms: list[str]  # with many classes the parameters are these for each class but the first
    classes: Classes
    curve: Expression | None
    effects: tuple[str, ...]
    rows: RowCount
    covariance: Covariance | None
    level: float
    is_profiled: bool = False  # the intervals are profile intervals, and not Wald's
    asks_for_intervals: bool = False
    weights_kind: str | None = None
    fitted_weights: Expression | None = None
    derived: Sequence[str] = ()  # the names of the derived quantities

    @classmethod
    def of(cls, model: Model, covariance: Covariance | None = None) -> "Heading":
        dataset, tally = model.design.dataset, model.design.dataset.tally
        usable = int(dataset.counts.rows.sum())
        used = usable if dataset.groups else int(model.counts.rows)  # absorbed effects drop their singletons
        questions = model_questions(model)
        return cls(
            family=model.family,
            loss=model.spec.loss,
            penalty=model.penalty,
            roles=dataset.roles,
            parameters=model.parameters,
            terms=model.names if model.curve else model.design.encoding.names,
            classes=dataset.classes,
            curve=model.design.formula.curve if dataset.groups else model.curve,  # each group may have its own origin
            effects=model.design.formula.effects,
            rows=RowCount(used, usable + tally.dropped - used, tally.filtered),
            covariance=covariance,
            level=model.spec.level,
            weights_kind=model.spec.weights_kind,
            fitted_weights=dataset.encodings[0].formula.fitted_weights,
            is_profiled=model.spec.ci == "profile",
            asks_for_intervals=bool({"--level", "--ci"} & {*model.spec.error_options}),
            derived=list(questions.derived) if questions else (),
        )

    @property
    def target(self) -> str:
        return self.roles.target.label()

    @property
    def subject(self) -> str:
        """The left side of the equation."""
        return self.family.subject(self.target, self.classes)

    @property
    def parameter_classes(self) -> list[str] | None:
        """The class of each parameter, where each class has its own."""
        if self.family.has_one_predictor or not self.classes:
            return None
        return [name for name in self.classes[1:] for _ in self.terms]

    @property
    def parameter_terms(self) -> list[str]:
        """The term of each parameter. With many classes the terms repeat, once for each class but the baseline."""
        return self.terms * (len(self.parameters.names) // len(self.terms))


class Fit(NamedTuple):
    """What was found for one set of rows: a whole table, or one group of it."""

    method: str
    status: str
    rows: int
    cost: float
    table: Array | None  # (parameters, COEFFICIENT_FIELDS); None where there are no estimates
    metrics: Measures
    notices: list[str]
    point: Array | None = None  # the estimates in working coordinates
    uncertainty: Uncertainty | None = None
    digits: float = np.inf  # how many are right in predictions that are computed from the point in doubles
    failure: Failure | None = None
    group: str | None = None
    code: int = 0  # of the group in the dataset
    rows_dropped: int = 0
    iterations: int = 0
    alpha: float | None = None
    history: History | None = None
    anova: "list[TermTest] | None" = None
    derived: Array | None = None  # as `table`, with a row for each derived quantity
    tests: "list[HypothesisTest] | None" = None
    confusion: Array | None = None  # of three or more classes: actual by predicted
    constraints: Mapping[str, str] = {}  # "held" or "at bound", for each parameter that is
    loss: Loss | None = None  # with any scale that this fit found for it
    curve: Expression | None = None  # with any origin of its own
    absent_levels: Mapping[str, list[str]] = {}
    effects: Mapping[str, Effects] = {}  # of each absorbed factor; not kept for groups


def model_questions(model: Model) -> "Questions | None":
    """The model's derived quantities and hypotheses, or None if it has neither."""
    spec = model.spec
    if not (spec.derive or spec.tests or spec.curve):
        return None
    from fitcli.fitting.hypotheses import term_positions
    from fitcli.fitting.quantities import questions_of

    terms = {} if model.curve else term_positions(model)
    names = {term: [model.names[at] for at in positions] for term, positions in terms.items()}
    questions = questions_of(spec, model.parameters, names)
    return questions if questions.derived or questions.hypotheses else None


def estimates_of(model: Model, solution: Solution) -> Array:
    """θ with NaN for each redundant term, unless a fixed number of descent steps has given it a value."""
    return np.where(model.dropped & ((solution.theta == 0) | (solution.method != "gd")), np.nan, solution.theta)


def summarise(model: Model, solution: Solution, covariance: Covariance | None) -> Fit:
    """The `Fit` of a solution: its table of estimates, measures, tests and notices.

    `covariance` is the way to estimate the standard errors, or None for a fit without them.
    """
    spec = model.spec
    works_on_point = covariance is not None and (covariance.needs_rows or spec.anova or spec.tests or spec.derive)
    if works_on_point and solution.has_estimates and (failure := precision_failure(model.digits())):
        solution = solution.as_imprecise(failure)
    fit = Fit(
        method=solution.method,
        status=solution.status,
        rows=int(model.counts.rows),
        cost=np.nan if solution.status == "separated" else solution.cost,
        table=None,
        metrics={},
        notices=list(solution.notices),
        failure=solution.failure,
        iterations=solution.iterations,
        alpha=solution.alpha,
        history=solution.history,
        anova=[] if model.spec.anova else None,
        tests=[] if model.spec.tests else None,
        loss=model.loss,
        curve=model.curve,
    )
    if not solution.has_estimates:
        return fit

    estimates = estimates_of(model, solution)
    has_gaps = bool(np.isnan(estimates).any())
    if isinstance(model, TermsModel) and model.dropped.any():
        least = model.least_squares._replace(dropped=model.dropped[: len(model.least_squares.dropped)])
        fit.notices[:0] = redundancy_notices(model.design, least, are_left_out=has_gaps)
    covariance = None if solution.cov_factor is None else covariance
    fit.metrics.update(model.measures(solution.point, model.rank(solution) if covariance else np.nan))
    fit.metrics.update(model.loss.measures)
    if covariance:
        fit = _with_uncertainty(fit, model, solution, covariance)
    fit.notices.extend(fit_advice(model, solution, fit.metrics, covariance))
    without_error = (
        np.isnan(estimates) | ~model.parameters.is_free if solution.without_error is None else solution.without_error
    )
    level = model.spec.level
    fit = fit._replace(
        table=coefficient_table(estimates, model.basis, fit.uncertainty, level=level, without_error=without_error),
        point=solution.point.hi,
        digits=model.digits(of_errors=covariance is not None),
        confusion=model.family.confusion(model.fitted(solution.point)),
        constraints=model.parameters.constraints(solution.theta),
        absent_levels=absent_levels(model.design) if has_gaps else {},
        effects={} if model.design.dataset.groups else model.effects(solution.point.hi),
    )
    questions = model_questions(model)
    return _with_answers(fit, model, questions) if questions else fit


def _with_answers(fit: Fit, model: Model, questions: "Questions") -> Fit:
    """The fit with its derived quantities and the tests of its hypotheses added."""
    from fitcli.fitting.hypotheses import wald_tests
    from fitcli.fitting.quantities import derived_notices, derived_table

    assert fit.table is not None and fit.point is not None
    table, point = fit.table, fit.point
    if questions.derived:
        estimates, level, without_error = table[:, 0], model.spec.level, np.isnan(table[:, 1])
        derived = derived_table(
            questions, estimates, model.basis, fit.uncertainty, level=level, without_error=without_error
        )
        fit = fit._replace(derived=derived, notices=[*fit.notices, *derived_notices(questions, derived, table)])
    if questions.hypotheses and fit.uncertainty:
        tests, notices = wald_tests(questions, model, table, point, fit.uncertainty)
        fit = fit._replace(tests=tests, notices=[*fit.notices, *notices])
    return fit


def _with_uncertainty(fit: Fit, model: Model, solution: Solution, covariance: Covariance) -> Fit:
    """The fit with the covariance of its estimates added, and the overall F and --anova tests that depend on it."""
    uncertainty = covariance.at(model.at_minimum(solution))
    if uncertainty.notice:
        fit.notices.append(uncertainty.notice)
    elif uncertainty.degrees_of_freedom == 0:
        fit.notices.append(_NO_RESIDUALS)
    if not covariance.is_model_based and "f_statistic" in fit.metrics:
        from fitcli.fitting.hypotheses import overall_f

        fit.metrics.update(overall_f(model, solution, uncertainty))
    if model.spec.anova:
        from fitcli.fitting.hypotheses import term_tests

        fit = fit._replace(anova=term_tests(model, solution, covariance, uncertainty))
    return fit._replace(uncertainty=uncertainty)


class GroupSolutions(NamedTuple):
    """The least-squares minima of some groups that were solved together. Every array has a leading axis of groups."""

    method: str
    codes: Array  # of the groups in the dataset
    fitted: Fitted  # with its basis
    estimates: Array  # θ, with NaN for a redundant term
    without_error: Array  # marks the parameters that have no standard error
    measures: Mapping[str, Array]
    digits: Array  # as in `Fit`
    predict: Callable[[Matrix, Array, Array], Array]  # z from some rows, the points, and which point is each row's


def summarise_groups(model: Model, solutions: GroupSolutions, covariance: Covariance | None) -> list[Fit]:
    """What `summarise` gives for each group, from numpy calls that serve them all. `model` is that of any group.

    The covariance must need no rows, and there must be no --test or --anova.
    """
    fitted, estimates = solutions.fitted, solutions.estimates
    level, groups = model.spec.level, model.design.dataset.groups
    assert fitted.basis is not None and groups is not None
    uncertainty = covariance.at(fitted) if covariance else None
    tables = coefficient_table(estimates, fitted.basis, uncertainty, level=level, without_error=solutions.without_error)
    rows, costs = fitted.counts.rows.astype(int).tolist(), (fitted.total_cost / fitted.counts.weight).tolist()
    measures, digits = np.column_stack(list(solutions.measures.values())).tolist(), solutions.digits.tolist()
    fits = [
        Fit(
            method=solutions.method,
            status="converged",
            rows=rows[at],
            cost=costs[at],
            table=tables[at],
            metrics=dict(zip(solutions.measures, measures[at], strict=True)),
            notices=[],
            point=fitted.point[at],
            uncertainty=uncertainty and uncertainty.of_group(at),
            digits=digits[at],
            group=groups.names[code],
            code=code,
        )
        for at, code in enumerate(solutions.codes.tolist())
    ]
    for at in np.flatnonzero(fitted.residual_df == 0).tolist() if uncertainty else ():
        fits[at].notices.append(_NO_RESIDUALS)
    for at, notice in _serial_correlation_of_groups(model, solutions).items():
        fits[at].notices.append(notice)
    if not (questions := model_questions(model)):
        return fits
    from fitcli.fitting.quantities import derived_notices, derived_table

    without_error = solutions.without_error | (solutions.digits < TRUSTED_DIGITS)[:, None]
    derived = derived_table(questions, estimates, fitted.basis, uncertainty, level=level, without_error=without_error)
    for at in np.flatnonzero(np.isnan(derived[..., :2]).any(axis=(1, 2))).tolist():
        fits[at].notices.extend(derived_notices(questions, derived[at], tables[at]))
    return [fit._replace(derived=own) for fit, own in zip(fits, derived, strict=True)]


def _serial_correlation_of_groups(model: Model, solutions: GroupSolutions) -> dict[int, str]:
    """A notice for each group whose last rows have correlated residuals, by its place among the solutions."""
    design, codes = model.design, solutions.codes
    tail = design.dataset.tail_run(design.encoding, slice(codes.min(), codes.max() + 1))
    if tail is None or not (is_tested := np.isin(tail.roles["cell"], codes[solutions.digits >= TRUSTED_DIGITS])).any():
        return {}
    tail, places = tail if is_tested.all() else tail.take(is_tested), np.zeros(codes.max() + 1, int)
    places[codes] = np.arange(len(codes))
    z = solutions.predict(tail.x, solutions.fitted.point, places[tail.roles["cell"]])
    return {int(places[code]): notice for code, notice in serial_correlation(tail, z, model.family, model.loss).items()}
