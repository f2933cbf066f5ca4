"""A solution as a fit: its coefficient table, its measures, its tests and its notices."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from fitcli.arrays import Array
from fitcli.core.families.family import Classes, Family, Loss, Measures
from fitcli.core.inference.coefficients import coefficient_table
from fitcli.core.inference.covariance import Covariance, Uncertainty
from fitcli.core.penalty import Penalty
from fitcli.core.solvers.driver import History
from fitcli.fitting.advice import fit_advice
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

NO_RESIDUALS = "the fit passes through every row, which leaves nothing to estimate errors from"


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
    return with_answers(fit, model, questions) if questions else fit


def with_answers(fit: Fit, model: Model, questions: "Questions") -> Fit:
    """The fit with its derived quantities and the tests of its hypotheses added."""
    from fitcli.fitting.hypotheses import hypothesis_tests
    from fitcli.fitting.quantities import derived_notices, derived_table

    assert fit.table is not None and fit.point is not None
    estimates, point, without_error = fit.table[:, 0], fit.point, np.isnan(fit.table[:, 1])
    if questions.derived:
        derived = derived_table(
            questions, estimates, model.basis, fit.uncertainty, level=model.spec.level, without_error=without_error
        )
        fit = fit._replace(derived=derived, notices=[*fit.notices, *derived_notices(questions, derived, fit.table)])
    if questions.hypotheses and fit.uncertainty:
        tests, notices = hypothesis_tests(
            questions,
            estimates,
            model.basis,
            fit.uncertainty,
            point=point,
            loss=model.loss,
            without_error=without_error,
        )
        fit = fit._replace(tests=tests, notices=[*fit.notices, *notices])
    return fit


def _with_uncertainty(fit: Fit, model: Model, solution: Solution, covariance: Covariance) -> Fit:
    """The fit with the covariance of its estimates added, and the overall F and --anova tests that depend on it."""
    uncertainty = covariance.at(model.at_minimum(solution))
    if uncertainty.notice:
        fit.notices.append(uncertainty.notice)
    elif uncertainty.degrees_of_freedom == 0:
        fit.notices.append(NO_RESIDUALS)
    if not covariance.is_model_based and "f_statistic" in fit.metrics:
        from fitcli.fitting.hypotheses import overall_f

        fit.metrics.update(overall_f(model, solution, uncertainty))
    if model.spec.anova:
        from fitcli.fitting.hypotheses import term_tests

        fit = fit._replace(anova=term_tests(model, solution, covariance, uncertainty))
    return fit._replace(uncertainty=uncertainty)
