"""The screen of fit --by: a row for each group."""

import math
from collections.abc import Iterable, Sequence

import numpy as np

from fitcli.commands.fit import FitResult
from fitcli.core.inference.coefficients import COEFFICIENT_FIELDS
from fitcli.fitting.summary import Fit, Heading
from fitcli.options.spec import USUAL_LEVEL
from fitcli.render.screens import wording
from fitcli.render.screens.fit_screen import derived_columns, hypothesis_columns, interval_texts, term_test_columns
from fitcli.render.terminal.screen import Screen, TableColumn
from fitcli.render.text import USUAL_DIGITS, number

_MOST_PRINTED_GROUPS = 60  # from Python, where a result may be printed merely by being named
_MOST_TERMS = 30
_MOST_TERMS_WITH_ERRORS = 4
_TERMS_ALWAYS_SHOWN = 2
# Where columns must go: J, the measure, the errors, and only then the later terms.
_ERROR_SPARE, _MEASURE_SPARE, _COST_SPARE = _MOST_TERMS + 1, _MOST_TERMS + 2, _MOST_TERMS + 3


def show_groups(screen: Screen, result: FitResult) -> None:
    heading, groups = result.heading, result.fits[: _MOST_PRINTED_GROUPS if screen.is_plain else None]
    screen.begin("verdict")
    screen.prose(wording.groups_title(result.heading, len(result.fits), result.by), "bold")
    screen.begin("answer")
    screen.gap()
    lists_intervals = heading.asks_for_intervals and heading.is_profiled
    shown = screen.table(_columns(screen, result, groups))
    if not set(heading.parameters.names) <= set(shown):
        screen.prose("not every term fits here; --format csv has them all", "dim")
    has_errors = any(fit.table is not None and not np.isnan(fit.table[:, 1]).all() for fit in groups)
    if has_errors and not lists_intervals and not any(title.startswith("± ") for title in shown):
        screen.prose("the standard errors don't fit here; --format csv has them", "dim")
    if len(groups) < len(result.fits):
        screen.prose(f"the first {len(groups):,} groups; .estimates and .to_dict() have them all", "dim")
    settings = wording.cost_settings(screen, heading, {})
    if heading.covariance and not heading.covariance.is_model_based:
        clusters = heading.roles["cluster"].categories if "cluster" in heading.roles else []
        settings.append(heading.covariance.title + (f" by {' and '.join(clusters)}" if clusters else ""))
    if heading.penalty:
        settings.append(wording.penalty_text(heading))
    intervals = interval_texts(heading, groups)
    if intervals and not (lists_intervals or heading.derived):
        intervals = ["--ci profile shows the intervals"]
    screen.items([wording.rows_text(heading.rows), *settings, *intervals], style="dim")
    _show_answers(screen, result, groups)


def _show_answers(screen: Screen, result: FitResult, fits: list[Fit]) -> None:
    """A table for each of profile intervals, --derive, --anova and --test, with some rows for each group."""

    def show(answers: Sequence[Iterable[object] | None], columns: list[TableColumn]) -> None:
        names = [fit.group or "" for fit, own in zip(fits, answers, strict=True) if own is not None for _ in own]
        screen.gap()
        screen.table([TableColumn(result.by or "", names, is_text=True), *columns])

    heading = result.heading
    tables = [fit.table for fit in fits if fit.table is not None]
    if tables and heading.asks_for_intervals and heading.is_profiled:
        columns = derived_columns(screen, heading._replace(derived=heading.parameters.names), np.concatenate(tables))
        show([fit.table for fit in fits], [columns[0]._replace(title="parameter"), *columns[1:]])
    if derived := [fit.derived for fit in fits if fit.derived is not None]:
        show([fit.derived for fit in fits], derived_columns(screen, heading, np.concatenate(derived)))
    if term_tests := [test for fit in fits for test in fit.anova or ()]:
        show([fit.anova for fit in fits], term_test_columns(screen, heading, term_tests))
    if tests := [test for fit in fits for test in fit.tests or ()]:
        show([fit.tests for fit in fits], hypothesis_columns(screen, heading, tests))


def _columns(screen: Screen, result: FitResult, fits: list[Fit]) -> list[TableColumn]:
    heading = result.heading
    columns = [
        TableColumn(result.by or "", [fit.group or "" for fit in fits], is_text=True),
        TableColumn("rows", [f"{fit.rows:,}" for fit in fits], spare=1),
        *_estimate_columns(screen, heading, fits),
    ]
    names = wording.measure_names(heading)
    measure = heading.family.headline_measure if heading.family.headline_measure in names else "mae"
    columns.append(screen.briefs(names[measure], (fit.metrics.get(measure, math.nan) for fit in fits), _MEASURE_SPARE))
    columns.append(screen.numbers("J", (fit.cost for fit in fits), _COST_SPARE))
    if any(fit.status != "converged" for fit in fits):
        columns.append(TableColumn("status", [fit.status for fit in fits], is_text=True))
    return columns


def _estimate_columns(screen: Screen, heading: Heading, fits: list[Fit]) -> list[TableColumn]:
    """Each term, with its standard error, or its interval's half width at a level that was asked for."""
    terms = heading.parameters.names[:_MOST_TERMS]
    unknown = np.full((len(terms), len(COEFFICIENT_FIELDS)), np.nan)
    # Where a curve failed, its parameters are only where the search stopped.
    shown = (None if heading.curve and fit.failure else fit.table for fit in fits)
    tables = np.array([unknown if table is None else table[: len(terms)] for table in shown])
    is_tight = bool(heading.curve) and len(terms) == _MOST_TERMS_WITH_ERRORS and screen.digits == USUAL_DIGITS
    columns = []
    for position, term in enumerate(terms):
        estimates, errors, _, _, _, highs = tables[:, position].T
        spare = 0 if position < _TERMS_ALWAYS_SHOWN else 1 + position
        cells = map(_to_its_error if is_tight else screen.number, estimates.tolist(), errors.tolist())
        columns.append(TableColumn(term, list(cells), spare=spare))
        if heading.level != USUAL_LEVEL and not heading.is_profiled:
            columns.append(screen.numbers(f"± {100 * heading.level:g}%", (highs - estimates).tolist(), 1 + position))
        elif len(terms) <= _MOST_TERMS_WITH_ERRORS and not np.isnan(errors).all():
            texts = [_to_its_error(error, error) if is_tight else screen.brief(error) for error in errors.tolist()]
            columns.append(TableColumn("± se", texts, spare=_ERROR_SPARE))
    return columns


def _to_its_error(value: float, error: float) -> str:
    """No further than the error's second digit, so that four parameters and their errors fit in 80 columns."""
    if not (value and math.isfinite(value) and 0 < error < math.inf):
        return number(value, USUAL_DIGITS)
    digits = max(math.floor(math.log10(abs(value))) - math.floor(math.log10(error)) + 2, 2 if value == error else 3)
    return number(value, USUAL_DIGITS, error) if digits >= USUAL_DIGITS else f"{float(f'{value:.{digits}g}'):g}"
