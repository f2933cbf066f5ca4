"""The screen of cost."""

import math

import numpy as np

from fitcli.commands.cost import CostResult, Guess
from fitcli.commands.plot_data import PlotData
from fitcli.fitting.summary import Heading
from fitcli.render.screens import wording
from fitcli.render.terminal.screen import Screen, TableColumn

_MOST_WORKED_ROWS = 20
_MOST_SLOPES = 100


def show_costs(screen: Screen, result: CostResult) -> None:
    heading, data = result.heading, result.plot_data
    for number, guess in enumerate(result.guesses, 1):
        label = f"#{number}" if len(result.guesses) > 1 else ""
        screen.begin("answer")
        screen.gap()
        if result.is_saved_model:
            _show_model(screen, heading, guess)
        else:
            _show_guess(screen, heading, guess, label)
        if data and data.rows <= _MOST_WORKED_ROWS:
            screen.begin("detail")
            screen.gap()
            screen.table(_working(screen, heading, data, guess, label))
    screen.begin("answer")
    screen.gap()
    if result.best:
        _show_best(screen, heading, result.best)
    settings = wording.cost_settings(screen, heading, result.guesses[0].metrics)
    if heading.penalty:
        settings.append(wording.penalty_text(heading))
    screen.items([wording.rows_text(heading.rows), *settings], style="dim")
    if result.is_saved_model:
        wording.show_confusion(screen, heading, result.guesses[0].metrics)


def _equations(screen: Screen, heading: Heading, guess: Guess, subject: str | None) -> list[wording.Equation]:
    equations = wording.equations(heading, guess.theta, screen.number, subject)
    if heading.curve:
        equations[0] += ["at", *wording.with_commas(wording.parameter_values(heading, guess.theta, screen.number))]
    return equations


def _show_model(screen: Screen, heading: Heading, guess: Guess) -> None:
    for equation in _equations(screen, heading, guess, subject=None):
        wording.show_equation(screen, equation)
    wording.show_measures(screen, heading, guess.cost, guess.metrics)


def _show_guess(screen: Screen, heading: Heading, guess: Guess, label: str) -> None:
    for equation in _equations(screen, heading, guess, "h"):
        wording.show_equation(screen, [label, *equation] if label else equation)
    texts = [f"J = {screen.number(guess.cost)}"]
    if "mae" in guess.metrics:
        texts.append(f"MAE = {screen.number(guess.metrics['mae'])}")
    elif heading.family.has_one_predictor:
        texts.append(f"MSE = {screen.number(guess.mse)}")
    if not math.isnan(guess.excess):
        texts.append(f"above the minimum by {screen.number(guess.excess)}")
    screen.items(texts)
    slopes = list(map(screen.number, guess.gradient[:_MOST_SLOPES].tolist()))
    if len(slopes) < len(guess.gradient):
        slopes.append("…")
    wording.show_equation(screen, ["gradient =", *wording.with_commas(slopes)], style="")


def _show_best(screen: Screen, heading: Heading, best: Guess) -> None:
    equations = _equations(screen, heading, best, "h")
    equations[-1].append(f"with J = {screen.number(best.cost)}")
    for equation in equations:
        wording.show_equation(screen, ["best:", *equation], style="")


def _working(screen: Screen, heading: Heading, data: PlotData, guess: Guess, label: str) -> list[TableColumn]:
    """J worked out by hand: each row with what it adds, and then their sum and mean."""
    sample, scores = data.sample, data.linear_predictor(guess.point)
    fitted = data.family.mean(scores)
    columns = [screen.numbers(each.name, each.values, 1 + at) for at, each in enumerate(data.dimensions)]
    if data.family.has_one_predictor:
        columns.append(screen.numbers("y", sample.y))
        columns.append(screen.numbers(f"h {label}".strip(), fitted))
        columns.append(screen.numbers("h - y", fitted - sample.y))
    else:
        assert data.classes is not None
        own = sample.y.astype(int)
        columns.append(TableColumn("y", [data.classes[index] for index in own], is_text=True))
        columns.append(screen.numbers(f"P(y) {label}".strip(), fitted[own, range(len(own))]))
    weights = sample.weighted(np.ones(len(sample.y)))
    if sample.weights is not None:
        is_trials = "trials" in data.roles and not (data.roles.weights or "frequency" in data.roles)
        columns.append(screen.numbers("trials" if is_trials else "weight", weights))
    inflation = data.variance_inflation(guess.point)
    if isinstance(inflation, np.ndarray):
        columns.append(screen.numbers("÷ for σx", inflation))
    halves = 2 if data.loss.name == "squared" else 1  # textbooks leave its halving until after the sum
    shares = halves * data.loss.weighted_value(scores, sample) / inflation
    mean = shares.sum() / (halves * weights.sum())
    ends = {"Σ": shares.sum(), "÷ 2m" if halves == 2 else "÷ m": mean}
    if heading.penalty:
        ends["+ penalty"] = guess.cost
    title = "(h - y)²" if halves == 2 else data.loss.label
    last = screen.numbers(title if sample.weights is None else f"weighted {title}", [*shares, *ends.values()])
    columns = [column._replace(cells=[*column.cells, *[""] * len(ends)]) for column in columns]
    return [*columns, TableColumn("", [*[""] * len(shares), *ends], is_text=True), last]
