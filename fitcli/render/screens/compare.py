"""The screen of compare."""

import math

from fitcli.commands.compare import CompareResult
from fitcli.fitting.parameters import theta_symbols
from fitcli.render.charts.results import compare_charts
from fitcli.render.screens.fit import rows_text
from fitcli.render.terminal.plot import show_charts
from fitcli.render.terminal.screen import Column, Screen
from fitcli.render.text import theta_symbol

_CRITERIA = {"cost": "J", "cv_cost": "held-out J", "aic": "AIC"}


def show_comparison(screen: Screen, result: CompareResult, with_plot: bool) -> None:
    candidates, criterion = result.candidates, _CRITERIA[result.criterion]
    if result.best is None:
        screen.prose("No candidate can be ranked.", "bold")
    else:
        best = candidates[result.best]
        score = screen.number(getattr(best, result.criterion))
        screen.items([f"best: #{result.best + 1} {best.label},", f"with {criterion} = {score}"], " ", "bold")
    screen.gap()
    columns = [
        Column("#", [str(number) for number in range(1, len(candidates) + 1)]),
        Column("candidate", [each.label for each in candidates], is_text=True),
    ]
    statuses = {each.status for each in candidates}
    if statuses != {"fixed"}:
        spare = 6 if statuses == {"converged"} else 0
        columns.append(Column("status", [each.status for each in candidates], True, spare))
    columns.append(screen.numbers("J", (each.cost for each in candidates)))
    if result.criterion != "cost":
        columns.append(screen.numbers(criterion, (getattr(each, result.criterion) for each in candidates)))
    if any(each.iterations for each in candidates):
        columns.append(Column("steps", [f"{each.iterations:,}" for each in candidates], spare=1))
    terms = candidates[0].terms
    if any(each.terms != terms for each in candidates):
        columns.append(Column("terms", [str(len(each.terms)) for each in candidates], spare=2))
    elif len(terms) <= 4:
        for at in range(len(terms)):
            values = (math.nan if each.theta is None else each.theta[at] for each in candidates)
            columns.append(screen.numbers(theta_symbol(theta_symbols(len(terms), result.has_intercept)[at]), values, 3))
    screen.table(columns, result.best)
    screen.prose(rows_text(result.rows), "dim")
    if with_plot:
        show_charts(screen, compare_charts(result))
