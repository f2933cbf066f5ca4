"""What several screens say alike: equations, measures, and how a fit was made."""

import math
from collections.abc import Callable

import numpy as np

from fitcli.arrays import Array
from fitcli.core.families.family import Measures
from fitcli.errors import counted
from fitcli.fitting.summary import Heading, RowCount
from fitcli.formula.terms import Term
from fitcli.render.terminal.screen import Screen, TableColumn
from fitcli.render.text import theta_symbol
from fitcli.rounding import round_step

Equation = list[str]  # in pieces, between which a line may break
Digits = Callable[[float, float], str]  # writes an estimate, given its standard error

VERDICTS = {
    "diverged": "No fit: descent diverged.",
    "separated": "No fit: J has no minimum.",
    "unbounded": "No fit: a parameter runs off to infinity.",
    "imprecise": "No fit: precision ran out.",
    "stalled": "Stalled: this θ is not a minimum.",
    "iteration_limit": "Not converged: this θ is not the minimum.",
}
MOST_FIGURE_EQUATIONS = 6
MOST_NAMED_VALUES = 12  # terms in an equation, or parameters in a line
_MOST_CLASS_EQUATIONS = 4
_MOST_TITLE_LINES, _TITLE_WIDTH = 4, 68  # of a figure, in letters
_MEASURE_NAMES = {
    "accuracy": "accuracy",
    "auc": "AUC",
    "deviance": "deviance",
    "null_deviance": "null deviance",
    "dispersion": "dispersion",
    "theta": "theta",
    "mae": "MAE",
    "mse": "MSE",
    "rmse": "RMSE",
    "r_squared": "R²",
    "adj_r_squared": "adj R²",
    "within_r_squared": "within R²",
    "residual_sd": "residual SD",
    "reduced_chi_squared": "reduced χ²",
    "f_statistic": "F",
    "aic": "AIC",
}
_OF_SQUARES = ("mse", "r_squared")  # which would only measure the outliers that another loss was chosen to resist
_ROLE_TITLES = {"sigma": "σ", "sigma_x": "σ of x", "frequency": "frequency", "trials": "trials", "offset": "offset"}
_WEIGHTS_TITLES = {None: "weights", "repeats": "weights as repeats", "sampling": "sampling weights"}
_TWO_CLASS_COUNTS = (("true_negatives", "false_positives"), ("false_negatives", "true_positives"))


def equations(
    heading: Heading, theta: Array, number: Digits, subject: str | None = None, errors: Array | None = None
) -> list[Equation]:
    """The model's equation, or one for each class but the baseline. A curve's has its parameters by name."""
    errors = _or_unknown(errors, theta)
    start = f"{subject or heading.subject} ="
    if heading.curve:
        return [[start, *heading.curve.label.split(" ")]]
    if heading.parameter_classes and heading.classes:
        baseline, *others = heading.classes
        shape = len(others), -1
        by_class = zip(others[:_MOST_CLASS_EQUATIONS], theta.reshape(shape), errors.reshape(shape), strict=False)
        return [
            [f"log(P({name})/P({baseline})) =", *_sum(heading, own, own_errors, number)]
            for name, own, own_errors in by_class
        ]
    pieces = _sum(heading, theta, errors, number)
    if offset := heading.roles.get("offset"):
        pieces.append(f"+ {offset.label()}")
    pieces += [f"+ effect[{name}]" for name in heading.effects]
    if function := heading.family.mean_function:
        pieces[0] = f"{function}({pieces[0]}"
        pieces[-1] += ")"
    return [[start, *pieces]]


def _or_unknown(errors: Array | None, theta: Array) -> Array:
    return np.full(len(theta), np.nan) if errors is None else errors


def _sum(heading: Heading, theta: Array, errors: Array, number: Digits) -> Equation:
    """The right side of an equation, without the terms that are redundant or that the lasso has set to zero."""
    pieces: Equation = []
    for position, (term, value) in enumerate(zip(heading.terms, theta.tolist(), strict=True)):
        if math.isnan(value) or (value == 0 and heading.penalty.l1):
            continue
        if len(pieces) == MOST_NAMED_VALUES:
            return [*pieces, "+ …"]
        if position == 0 and heading.parameters.has_intercept:
            factor = ""
        elif term.startswith("1/"):
            factor = term.removeprefix("1")
        else:
            factor = f"·{term}"
        if pieces:
            pieces.append(f"{'-' if value < 0 else '+'} {number(abs(value), errors[position])}{factor}")
        else:
            pieces.append(number(value, errors[position]) + factor)
    return pieces or ["0"]


def parameter_labels(heading: Heading) -> list[str]:
    """A curve's parameters go by their own names, and those of terms by θ."""
    return heading.parameters.names if heading.curve else list(map(theta_symbol, heading.parameters.symbols))


def groups_title(heading: Heading, count: int, by: str | None) -> str:
    subject = f"{heading.subject} = {heading.curve.label}" if heading.curve else heading.subject
    return f"{subject} in {counted(count, 'group')} of {by}"


def parameter_values(heading: Heading, theta: Array, number: Digits, errors: Array | None = None) -> list[str]:
    values = zip(heading.parameters.names, theta.tolist(), _or_unknown(errors, theta).tolist(), strict=True)
    return [f"{name} = {number(value, error)}" for name, value, error in values]


def labelled_equations(
    heading: Heading, thetas: dict[str, Array], number: Digits, errors: dict[str, Array] | None = None
) -> str:
    """The title for several lines of one model, each named as in the legend. A curve's formula comes only once.

    Where their values would make too long a title, they are left to the table.
    """
    formula = [f"{heading.subject} = {heading.curve.label}"] if heading.curve else []
    lines = [*formula]
    for label, theta in thetas.items():
        start, own_errors = f"{label}: " if label else "", errors[label] if errors else None
        if heading.curve:
            lines.append(start + ", ".join(parameter_values(heading, theta, number, own_errors)))
        else:
            lines += [start + " ".join(each) for each in equations(heading, theta, number, errors=own_errors)]
    is_too_long = len(thetas) > 1 and sum(math.ceil(len(line) / _TITLE_WIDTH) for line in lines) > _MOST_TITLE_LINES
    return "\n".join(formula if is_too_long else lines)


def with_commas(texts: list[str]) -> list[str]:
    return [*(text + "," for text in texts[:-1]), *texts[-1:]]


def show_equation(screen: Screen, equation: Equation, style: str = "bold") -> None:
    screen.items(equation, " ", style, indent="    ")


def measure_names(heading: Heading) -> dict[str, str]:
    """The title of each measure that means something for this model."""
    names = dict(_MEASURE_NAMES)
    if not heading.parameters.has_intercept and not heading.curve and not heading.effects:
        names["r_squared"] = "R² (uncentred)"
    if heading.roles.weights:
        names |= {key: f"weighted {names[key]}" for key in ("mae", "mse", "rmse")}
    if not heading.loss.is_quadratic:
        return {key: name for key, name in names.items() if key not in _OF_SQUARES}
    return names


def show_measures(screen: Screen, heading: Heading, cost: float, metrics: Measures) -> None:
    """Measures that are undefined are left out, except R², which a reader would miss."""
    texts = [f"J = {screen.number(cost)}"]
    for key, name in measure_names(heading).items():
        if key in metrics and (math.isfinite(metrics[key]) or key == "r_squared"):
            texts.append(f"{name} = {screen.number(metrics[key])}")
    screen.items(texts)


def show_confusion(screen: Screen, heading: Heading, metrics: Measures, confusion: Array | None = None) -> None:
    """The confusion matrix of a classifier. `metrics` has the counts of two classes, and `confusion` of more."""
    if confusion is not None:
        counts = confusion.tolist()
    elif "true_positives" in metrics:
        counts = [[metrics[key] for key in row] for row in _TWO_CLASS_COUNTS]
    else:
        return
    if not heading.classes:
        return
    columns = [TableColumn("actual", heading.classes, is_text=True)]
    for position, name in enumerate(heading.classes):
        cells = [_count(screen, row[position]) for row in counts]
        title = f"predicted {name}" if len(counts) == 2 or position == 0 else name
        columns.append(TableColumn(title, cells, spare=position if len(counts) > 2 else 0))
    screen.begin("detail")
    screen.gap()
    if len(screen.table(columns)) < len(columns):
        screen.prose("not every class fits here; --format json has them all", "dim")
    screen.begin("answer")


def _count(screen: Screen, weight: float) -> str:
    return f"{int(weight):,}" if weight % 1 == 0 else screen.number(weight)


def rows_text(count: RowCount) -> str:
    fates = {"dropped": count.dropped, "filtered out": count.filtered}
    others = ", ".join(f"{rows:,} {fate}" for fate, rows in fates.items() if rows)
    return counted(count.used, "row") + (f" ({others})" if others else "")


def cost_settings(screen: Screen, heading: Heading, metrics: Measures) -> list[str]:
    """What J is, unless it is plain least squares. `metrics` has the δ that a fit has found for itself."""
    loss, texts = heading.loss, []
    if (delta := metrics.get("delta", loss.settings.delta)) is not None:
        texts.append(f"{loss.label} with δ = {screen.number(delta)}")
    elif loss.settings.has_trials:
        texts.append(f"{loss.label} over all the trials")
    elif not loss.is_quadratic:
        texts.append(loss.label)
    if heading.classes and heading.family.has_one_predictor:
        texts.append(f"positive class: {heading.classes[1]}")
    titles = _ROLE_TITLES | {"weights": _WEIGHTS_TITLES[heading.weights_kind]}
    used = {role: _role_text(heading.roles[role]) for role in titles if role in heading.roles}
    if heading.fitted_weights:
        used["weights"] = heading.fitted_weights.label
    return texts + [f"{titles[role]}: {text}" for role, text in used.items()]


def _role_text(term: Term) -> str:
    """A column named 2 is in backticks, unlike the number."""
    is_ambiguous = term.is_column and term.label().replace(".", "", 1).isdecimal()
    return term.expression.text if is_ambiguous else term.expression.label


def penalty_text(heading: Heading) -> str:
    return heading.penalty.label + (" on standardised columns" if heading.penalty.standardize else "")


def spread(count: int, most: int, including: int) -> list[int]:
    """About `most` of so many rows, evenly spaced, with both ends and one more that must be there."""
    stride = max(math.ceil((count - 1) / (most - 1)), 1)
    if (count - 1) % stride:
        stride = int(round_step(count - 1, most - 1))
    return sorted({*range(0, count, stride), count - 1, including})
