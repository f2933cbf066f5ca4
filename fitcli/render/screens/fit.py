"""The screens of fit: one model, or a table of groups."""

import math
from typing import TYPE_CHECKING

import numpy as np

from fitcli.arrays import Array
from fitcli.commands.fit import FitResult
from fitcli.commands.heading import Heading, RowCount
from fitcli.core.inference.coefficients import COEFFICIENT_FIELDS
from fitcli.errors import counted
from fitcli.fitting.report import Fit
from fitcli.fitting.spec import USUAL_LEVEL
from fitcli.options.shared import METHODS
from fitcli.render.charts.results import fit_charts, groups_charts
from fitcli.render.terminal.plot import show_charts
from fitcli.render.terminal.screen import Column, Screen

if TYPE_CHECKING:
    from fitcli.commands.groups import GroupsResult

_MOST_TERMS_IN_AN_EQUATION = 12
_MOST_TERMS_IN_A_ROW = 30
_FAILURES = {
    "diverged": "No fit: descent diverged.",
    "separated": "No fit: J has no minimum.",
    "unbounded": "No fit: a parameter runs off to infinity.",
    "imprecise": "No fit: precision ran out.",
    "stalled": "Stalled: this θ is not a minimum.",
    "iteration_limit": "Not converged: this θ is not the minimum.",
}


def equation_parts(screen: Screen, terms: list[str], theta: Array, has_intercept: bool) -> list[str]:
    parts: list[str] = []
    for position, (term, value) in enumerate(zip(terms, theta.tolist(), strict=True)):
        if len(parts) == _MOST_TERMS_IN_AN_EQUATION:
            return [*parts, "+ …"]
        if not math.isnan(value):
            sign = ("+ ", "- ")[value < 0] if parts else "-" * (value < 0)
            factor = "" if has_intercept and not position else term[1:] if term.startswith("1/") else f"·{term}"
            parts.append(sign + screen.number(abs(value)) + factor)
    return parts or ["0"]


def rows_text(count: RowCount) -> str:
    others = [
        f"{rows:,} {fate}" for rows, fate in ((count.dropped, "dropped"), (count.filtered, "filtered out")) if rows
    ]
    return counted(count.used, "row") + (f" ({', '.join(others)})" if others else "")


def equation(screen: Screen, heading: Heading, theta: Array) -> list[str]:
    """The right side."""
    if heading.curve:
        return heading.curve.text.split(" ")
    if heading.parameter_classes:
        return [f"{heading.family.mean_function}(θ·x)"]
    parts = equation_parts(screen, heading.terms, theta, heading.parameters.has_intercept)
    parts += [f"+ {heading.offset}"] if heading.offset else []
    if function := heading.family.mean_function:
        parts[0] = f"{function}({parts[0]}"
        parts[-1] += ")"
    return parts


def show_fit(screen: Screen, result: FitResult) -> None:
    heading, fit = result.heading, result.fit
    if fit.status in _FAILURES:
        screen.prose(_FAILURES[fit.status], "bold" if fit.failure else "")
    if fit.table is not None:
        screen.items([f"{heading.subject} =", *equation(screen, heading, fit.table[:, 0])], " ", "bold", indent="    ")
        screen.gap()
        screen.table(_coefficient_columns(screen, heading, fit))
        screen.gap()
        screen.items(_measures(screen, heading, fit))
    screen.items(_circumstances(heading, fit), style="dim")
    if heading.classes and "true_positives" in fit.metrics:
        _show_confusion(screen, heading.classes, fit.metrics)
    show_charts(screen, fit_charts(result))
    if result.influential:
        _show_influential(screen, result)


def _coefficient_columns(screen: Screen, heading: Heading, fit: Fit) -> list[Column]:
    assert fit.table is not None
    estimate, error, statistic, p_value, low, high = fit.table.T.tolist()
    columns = [Column("term", heading.parameters.names, is_text=True), screen.numbers("estimate", estimate)]
    if not all(map(math.isnan, error)):
        is_normal = fit.uncertainty is not None and np.isinf(fit.uncertainty.degrees_of_freedom)
        level, spare = f"{100 * heading.level:g}%", 4 if heading.level == USUAL_LEVEL else 1
        columns += [
            screen.numbers(heading.covariance.title if heading.covariance else "", error, 1),
            Column("z" if is_normal else "t", list(map(screen.brief, statistic)), spare=3 if heading.classes else 5),
            Column("p", ["<1e-300" if p < 1e-300 else screen.brief(p) for p in p_value], spare=2),
            screen.numbers(f"{level} low", low, spare),
            screen.numbers(f"{level} high", high, spare),
        ]
    if heading.family.ratio:
        columns.append(
            Column(heading.family.ratio.replace("_", " "), list(map(screen.brief, np.exp(estimate).tolist())), spare=2)
        )
    return columns


def _measures(screen: Screen, heading: Heading, fit: Fit) -> list[str]:
    uncentred = "" if heading.parameters.has_intercept else " (uncentred)"
    names = {"mse": "MSE", "rmse": "RMSE", "r_squared": "R²" + uncentred, "adj_r_squared": "adj R²"}
    names |= {"residual_sd": "residual SD", "reduced_chi_squared": "reduced χ²", "f_statistic": "F"}
    names |= {
        "accuracy": "accuracy",
        "auc": "AUC",
        "deviance": "deviance",
        "null_deviance": "null deviance",
        "aic": "AIC",
    }
    shown = {
        key: value for key in names if math.isfinite(value := fit.metrics.get(key, math.nan)) or key == "r_squared"
    }
    return [f"J = {screen.number(fit.cost)}"] + [
        f"{names[key]} = {screen.number(value)}" for key, value in shown.items() if key in fit.metrics
    ]


def _circumstances(heading: Heading, fit: Fit) -> list[str]:
    method = METHODS[fit.method] + f", {counted(fit.iterations, 'step')}" * (fit.method != "normal")
    parts = [rows_text(heading.rows), method + (f" of α = {fit.alpha:g}" if fit.alpha else "")]
    if heading.classes:
        parts += [heading.loss.label, f"positive class: {heading.classes[1]}"]
    return parts + [f"{heading.penalty.label}, so no standard errors"] * bool(heading.penalty)


def _show_confusion(screen: Screen, classes: tuple[str, ...], metrics: dict[str, float]) -> None:
    def counts(*keys: str) -> list[str]:
        return [f"{metrics[key]:,}" if isinstance(metrics[key], int) else screen.number(metrics[key]) for key in keys]

    screen.gap()
    screen.table(
        [
            Column("actual", classes, is_text=True),
            Column(f"predicted {classes[0]}", counts("true_negatives", "false_negatives")),
            Column(f"predicted {classes[1]}", counts("false_positives", "true_positives")),
        ]
    )


def _show_influential(screen: Screen, result: FitResult) -> None:
    sources, lines, residuals, leverages, distances = zip(*result.influential, strict=True)
    screen.gap()
    screen.prose("Most influential rows", "bold")
    screen.table(
        [
            *[Column("file", sources, is_text=True)] * result.has_many_sources,
            Column("line", list(map(str, lines))),
            screen.numbers("y - P" if result.heading.classes else "residual", residuals),
            Column("leverage", list(map(screen.brief, leverages)), spare=1),
            Column("Cook's distance", ["inf" if math.isnan(each) else screen.brief(each) for each in distances]),
        ]
    )


def show_groups(screen: Screen, result: "GroupsResult") -> None:
    heading = result.heading
    names, fits, *_ = zip(*result.groups, strict=True)
    subject = f"P({heading.target} = {heading.classes[1]})" if heading.classes else heading.target
    screen.prose(f"{subject} in {counted(len(fits), 'group')} of {result.by}", "bold")
    screen.gap()
    terms = heading.parameters.names[:_MOST_TERMS_IN_A_ROW]
    lacking = np.full((len(terms), len(COEFFICIENT_FIELDS)), np.nan)
    tables = np.array([lacking if fit.table is None else fit.table[: len(terms)] for fit in fits])
    columns = [Column(result.by, names, is_text=True), Column("rows", [f"{fit.rows:,}" for fit in fits], spare=1)]
    for position, term in enumerate(terms):
        estimate, error, _, _, _, high = tables[:, position].T
        columns.append(screen.numbers(term, estimate.tolist(), 0 if position < 2 else 1 + position))
        if heading.level != USUAL_LEVEL:
            columns.append(screen.numbers(f"± {100 * heading.level:g}%", (high - estimate).tolist(), 1 + position))
        elif len(terms) <= 4 and not np.isnan(error).all():
            columns.append(Column("± se", list(map(screen.brief, error.tolist())), spare=90))
    title, key = (
        ("AUC", "auc")
        if heading.classes
        else ("R²" if heading.parameters.has_intercept else "uncentred R²", "r_squared")
    )
    columns.append(Column(title, [screen.brief(fit.metrics.get(key, math.nan)) for fit in fits], spare=80))
    columns.append(screen.numbers("J", (fit.cost for fit in fits), 100))
    if any(fit.status != "converged" for fit in fits):
        columns.append(Column("status", [fit.status for fit in fits], is_text=True))
    shown = screen.table(columns)
    if not set(heading.terms) <= set(shown):
        screen.prose("not every term fits here; --format csv has them all", "dim")
    show_charts(screen, groups_charts(result))
