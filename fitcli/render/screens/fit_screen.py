"""The screen of fit."""

import math
from typing import TYPE_CHECKING

import numpy as np

from fitcli.arrays import Array
from fitcli.commands.fit import FitResult
from fitcli.errors import counted
from fitcli.fitting.summary import Fit, Heading
from fitcli.options.shared import METHODS
from fitcli.options.spec import USUAL_LEVEL
from fitcli.render.screens import wording
from fitcli.render.terminal.screen import Screen, TableColumn
from fitcli.render.text import steps_text

if TYPE_CHECKING:
    from fitcli.commands.descents import StepTable
    from fitcli.fitting.hypotheses import HypothesisTest, TermTest
    from fitcli.fitting.models.shared_model import SharingTest

_LEAST_P = 1e-300  # below which a tail has lost its digits
_MOST_STEP_PARAMETERS = 12


def show_fit(screen: Screen, result: FitResult) -> None:
    heading, fit = result.heading, result.fits[0]
    screen.begin("verdict")
    if fit.status in wording.VERDICTS:
        screen.prose(wording.VERDICTS[fit.status], "bold" if fit.failure else "")
    if fit.table is not None:
        for equation in wording.equations(heading, fit.table[:, 0], screen.number, errors=fit.table[:, 1]):
            wording.show_equation(screen, equation)
        screen.begin("answer")
        screen.gap()
        screen.table(_coefficient_columns(screen, heading, fit))
        screen.gap()
        if fit.derived is not None:
            screen.table(derived_columns(screen, heading, fit.derived))
            screen.gap()
        wording.show_measures(screen, heading, fit.cost, fit.metrics)
    screen.items([*_circumstances(screen, heading, fit), *interval_texts(heading, [fit])], style="dim")
    if fit.anova:
        screen.gap()
        screen.table(term_test_columns(screen, heading, fit.anova))
        screen.prose("each term is tested after the others (type II)", "dim")
    if result.sharing:
        screen.gap()
        screen.prose(_sharing_text(screen, result.sharing))
    if tests := (fit.tests or [])[bool(result.sharing) :]:
        screen.gap()
        screen.table(hypothesis_columns(screen, heading, tests))
    wording.show_confusion(screen, heading, fit.metrics, fit.confusion)
    if result.steps:
        _show_steps(screen, heading, result.steps)
    if result.influential:
        _show_influential(screen, result)


def _coefficient_columns(screen: Screen, heading: Heading, fit: Fit) -> list[TableColumn]:
    assert fit.table is not None
    estimates, errors = fit.table[:, 0], fit.table[:, 1]
    columns = [*_name_columns(heading, fit), screen.numbers("estimate", estimates.tolist(), errors=errors)]
    if not np.isnan(errors).all():
        columns += _error_columns(screen, heading, fit)
    if (ratio := heading.family.ratio) and not heading.curve:
        columns.append(
            TableColumn(ratio.replace("_", " "), list(map(screen.brief, np.exp(estimates).tolist())), spare=3)
        )
    return columns


def _name_columns(heading: Heading, fit: Fit) -> list[TableColumn]:
    pairs = zip(heading.parameters.names, heading.parameter_terms, strict=True)
    labels = [f"{term} ({fit.constraints[name]})" if name in fit.constraints else term for name, term in pairs]
    terms = TableColumn("parameter" if heading.curve else "term", labels, is_text=True)
    classes = heading.parameter_classes
    return [TableColumn("class", classes, is_text=True), terms] if classes else [terms]


def _error_columns(screen: Screen, heading: Heading, fit: Fit) -> list[TableColumn]:
    """Where columns must go, t and then p do so first. An interval at a level that was asked for is the last."""
    assert fit.table is not None and fit.uncertainty is not None and heading.covariance is not None
    _, errors, statistics, p_values, _, _ = fit.table.T.tolist()
    is_normal = np.isinf(fit.uncertainty.degrees_of_freedom)
    error_spare, interval_spare = (1, 2) if heading.level == USUAL_LEVEL else (2, 1)
    columns = [
        screen.numbers(heading.covariance.title, errors, error_spare),
        screen.briefs("z" if is_normal else "t", statistics, spare=5),
        _p_column(screen, p_values)._replace(spare=4),
        *_interval_columns(screen, heading, fit.table, interval_spare),
    ]
    is_free = [name not in fit.constraints for name in heading.parameters.names]
    return [
        column._replace(cells=[cell if free else "" for cell, free in zip(column.cells, is_free, strict=True)])
        for column in columns
    ]


def _interval_columns(screen: Screen, heading: Heading, table: Array, spare: int) -> list[TableColumn]:
    def column(side: str, ends: Array) -> TableColumn:
        pairs = zip(ends.tolist(), table[:, 1].tolist(), strict=True)
        cells = ["open" if math.isinf(end) else screen.number(end, error) for end, error in pairs]
        return TableColumn(f"{100 * heading.level:g}% {side}", cells, spare=spare)

    return [column("low", table[:, -2]), column("high", table[:, -1])]


def interval_texts(heading: Heading, fits: list[Fit]) -> list[str]:
    """What the small print says of profile intervals, if any are shown."""
    tables = [table for fit in fits for table in (fit.table, fit.derived) if table is not None]
    if not heading.is_profiled or all(np.isnan(table[:, -1]).all() for table in tables):
        return []
    is_open = any(np.isinf(table[:, -2:]).any() for table in tables)
    return ["profile intervals", *["open: the data set no limit on that side"] * is_open]


def _sharing_text(screen: Screen, sharing: "SharingTest") -> str:
    hypothesis, df, statistic, p_value = sharing.test
    if math.isnan(p_value):
        return f"{hypothesis} can't be tested, as the groups have too few rows for a curve each"
    p_text = f"p < {_LEAST_P}" if p_value < _LEAST_P else f"p = {screen.brief(p_value)}"
    if math.isinf(sharing.residual_df):
        return f"test of {hypothesis}: χ² = {screen.number(statistic)} on {df:,} df, {p_text}"
    return f"test of {hypothesis}: F = {screen.number(statistic)} on {df:,} and {sharing.residual_df:,.0f} df, {p_text}"


def derived_columns(screen: Screen, heading: Heading, derived: Array) -> list[TableColumn]:
    """`derived` has the rows of one fit, or of several in turn."""
    estimates, errors, *_ = derived.T.tolist()
    columns = [
        TableColumn("derived", [*heading.derived] * (len(derived) // len(heading.derived)), is_text=True),
        screen.numbers("estimate", estimates, errors=errors),
    ]
    if heading.covariance and not np.isnan(errors).all():
        columns += [screen.numbers(heading.covariance.title, errors), *_interval_columns(screen, heading, derived, 1)]
    return columns


def hypothesis_columns(screen: Screen, heading: Heading, tests: "list[HypothesisTest]") -> list[TableColumn]:
    from fitcli.fitting.hypotheses import hypothesis_statistic_name

    return [
        TableColumn("hypothesis", [test.hypothesis for test in tests], is_text=True),
        TableColumn("df", [f"{test.df:,}" for test in tests]),
        screen.numbers(hypothesis_statistic_name(heading.loss), (test.statistic for test in tests)),
        _p_column(screen, [test.p_value for test in tests]),
    ]


def _p_column(screen: Screen, p_values: list[float]) -> TableColumn:
    return TableColumn("p", [f"<{_LEAST_P}" if p < _LEAST_P else screen.brief(p) for p in p_values])


def term_test_columns(screen: Screen, heading: Heading, tests: "list[TermTest]") -> list[TableColumn]:
    from fitcli.fitting.hypotheses import statistic_name

    assert heading.covariance is not None
    return [
        TableColumn("term", [test.term for test in tests], is_text=True),
        TableColumn("df", [f"{test.df:,}" for test in tests]),
        screen.numbers(statistic_name(heading.family, heading.covariance), (test.statistic for test in tests)),
        _p_column(screen, [test.p_value for test in tests]),
    ]


def _circumstances(screen: Screen, heading: Heading, fit: Fit) -> list[str]:
    method = METHODS[fit.method]
    if fit.method == "gd" and fit.history:
        method += f", {steps_text(fit.history)}"
    elif fit.iterations:
        method += f", {counted(fit.iterations, 'step')}"
    texts = [wording.rows_text(heading.rows), method, *wording.cost_settings(screen, heading, fit.metrics)]
    texts += [f"{counted(len(effects.levels), 'effect')} of {name}" for name, effects in fit.effects.items()]
    if fit.uncertainty and fit.uncertainty.clusters:
        ways = zip(fit.uncertainty.clusters, heading.roles["cluster"].categories, strict=True)
        texts += [f"{counted(count, 'cluster')} of {name}" for count, name in ways]
    if fit.uncertainty and fit.uncertainty.lags is not None:
        order = heading.roles["time"].label() if "time" in heading.roles else "the file"
        texts.append(f"{counted(fit.uncertainty.lags, 'lag')} in order of {order}")
    if heading.penalty:
        texts.append(f"{wording.penalty_text(heading)}, so no standard errors")
    if heading.penalty.l1 and fit.table is not None:
        penalised = fit.table[1:, 0] if heading.parameters.has_intercept else fit.table[:, 0]
        texts.append(f"{np.count_nonzero(penalised == 0):,} of {counted(len(penalised), 'term')} at exactly 0")
    return texts


def _show_influential(screen: Screen, result: FitResult) -> None:
    rows = result.influential
    distances = ["inf" if math.isnan(row.distance) else screen.brief(row.distance) for row in rows]
    columns = [
        TableColumn("line", [str(row.line) for row in rows]),
        screen.numbers("y - P" if result.heading.classes else "residual", (row.residual for row in rows)),
        screen.briefs("leverage", (row.leverage for row in rows), spare=1),
        TableColumn("Cook's distance", distances),
    ]
    if len(result.dataset.tally.sources) > 1:
        columns.insert(0, TableColumn("file", [row.source for row in rows], is_text=True))
    screen.begin("afterword")
    screen.gap()
    screen.prose("Most influential rows", "bold")
    screen.table(columns)


def _show_steps(screen: Screen, heading: Heading, table: "StepTable") -> None:
    """Where columns must go, those of the last parameters do so first."""
    labels, free = wording.parameter_labels(heading), np.flatnonzero(heading.parameters.is_free).tolist()
    shown = list(enumerate(free[:_MOST_STEP_PARAMETERS]))
    slopes = screen.briefs if len(free) > 2 else screen.numbers
    columns = [
        TableColumn("step", [f"{step:,}" for step in table.numbers.tolist()]),
        *(screen.numbers(labels[at], table.thetas[:, at], spare) for spare, at in shown),
        *(slopes(f"∂J/∂{labels[at]}", table.gradients[:, at], spare) for spare, at in shown),
        screen.numbers("J", table.costs),
    ]
    screen.gap()
    kept, remarks = (len(screen.table(columns)) - 2) // 2, []
    if kept < len(free) or len(table.numbers) <= table.numbers[-1]:
        remarks.append("--trace FILE writes θ and J in full")
    if table.is_standardised:
        remarks.append("with --no-scale, each step is −α times this gradient")
    screen.prose("; ".join(remarks), "dim")
