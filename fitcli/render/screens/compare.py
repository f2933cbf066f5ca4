"""The screen of compare."""

import math

import numpy as np

from fitcli.commands.compare import CompareResult
from fitcli.commands.ranking import Candidate
from fitcli.fitting.parameters import theta_symbols
from fitcli.render.charts.cost_charts import models_chart, steps_chart
from fitcli.render.charts.data_charts import curves_chart
from fitcli.render.screens.fit import rows_text
from fitcli.render.terminal.plot import MARKERS, Chart, show_charts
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
        show_charts(screen, _charts(result))


def _charts(result: CompareResult) -> list[Chart]:
    candidates = result.candidates
    labels = [f"#{number} {each.label}" for number, each in enumerate(candidates, 1)]
    runs = [(label, each.history) for label, each in zip(labels, candidates, strict=True) if each.history]
    if result.criterion == "cv_cost":
        return [
            models_chart(*(np.array([getattr(c, field) for c in candidates]) for field in ("training_cost", "cv_cost")))
        ]
    if runs and result.criterion == "cost":
        floors = {each.least_cost for each in candidates}
        all_settle = all(each.status != "stalled" for each in candidates) and len(runs) > 1
        return [steps_chart(runs[: len(MARKERS)], floors.pop() if len(floors) == 1 and all_settle else math.nan)]
    curves = [
        (label, c.scene, c.point)
        for label, c in zip(labels, candidates, strict=True)
        if c.scene and c.point is not None
    ]
    variables = {tuple(each.name for each in scene.dimensions) for _, scene, _ in curves}
    if len(variables) == 1 and len(curves) < len(MARKERS) and all(scene.is_plane_of(1) for _, scene, _ in curves):
        return [curves_chart(curves[0][1], curves)]
    return [models_chart(np.array([_training_cost(each) for each in candidates]), None)]


def _training_cost(candidate: Candidate) -> float:
    return candidate.cost if candidate.status == "fixed" else candidate.training_cost
