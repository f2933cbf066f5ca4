"""The options that say what to fit and how, which several commands share."""

from collections.abc import Mapping, Sequence
from typing import Annotated, TypeAlias, TypedDict

from fitcli import limits
from fitcli.core.families.registry import ALIASES, FAMILIES, LOSSES
from fitcli.options.option import Option
from fitcli.options.values import either, positive_number, real, share, some_text, whole

Texts: TypeAlias = str | Sequence[str]
Numbers: TypeAlias = float | str | Sequence[float]
Theta: TypeAlias = str | Sequence[float] | Mapping[str, float]

METHODS = {
    "normal": "normal equation",
    "gd": "gradient descent",
    "newton": "Newton's method",
    "lm": "Levenberg-Marquardt",
    "cd": "coordinate descent",
    "simplex": "simplex method",
}
PATH = "path"  # in place of a λ, a range of them chosen from the data
_LOSS_NAMES = tuple(dict.fromkeys(loss for _, loss in LOSSES))


def _strength(text: str, option: str) -> float | str:
    if text.strip().lower() == PATH:
        return PATH
    return real("a number from 0 to 1e100", lambda value: 0 <= value < 1e100)(text, option)


Level: TypeAlias = Annotated[float, Option("Errors", "Level of the intervals. Default: 0.95.", "P", share)]
Weights: TypeAlias = Annotated[str, Option("Model", "Relative weights of the rows: w, 1/x^2.", "TERM", some_text)]
Thetas: TypeAlias = Annotated[
    Theta | Sequence[Theta],
    Option(
        "Parameters", "Fixed values: 1.5,0.1 or intercept=1.5,x=0.1. Repeatable.", "THETA", many="repeat", joiner=","
    ),
]


class ModelOptions(TypedDict, total=False):
    target: Annotated[str, Option("Model", "What to predict. Default: the last column.", "TERM", short="-y")]
    features: Annotated[
        Texts,
        Option(
            "Model",
            "As in 'a*b + log(x) + poly(t,3)'. Default: the other numeric columns.",
            "TERMS",
            many="repeat",
            short="-x",
        ),
    ]
    formula: Annotated[
        Texts, Option("Model", "Both at once: 'y ~ a + b'.", "TEXT", some_text, many="repeat", short="-f")
    ]
    curve: Annotated[
        Texts,
        Option(
            "Model",
            "Any curve, as in 'a*exp(-t/tau)+c'; or exponential, power, michaelis-menten, 4pl, growth, gaussian, sine.",
            "EXPR",
            some_text,
            many="repeat",
        ),
    ]
    degree: Annotated[
        Numbers, Option("Model", "All products of features up to degree N.", "N", whole(1, limits.POWER), many="list")
    ]
    no_intercept: Annotated[bool, Option("Model", "Fit through the origin.")]
    where: Annotated[str, Option("Model", "Use only some rows, as in 'x < 3'.", "EXPR", some_text)]
    weights: Weights
    sigma: Annotated[str, Option("Model", "Known standard deviation of each row.", "TERM", some_text)]

    family: Annotated[str, Option("Cost", f"{either(FAMILIES)}.", "NAME", choices=(*FAMILIES, *ALIASES))]
    loss: Annotated[
        Texts,
        Option("Cost", f"{either(_LOSS_NAMES)}. huber resists outliers.", "NAME", choices=_LOSS_NAMES, many="list"),
    ]
    quantile: Annotated[Numbers, Option("Cost", "Fit this quantile of y, such as 0.95.", "TAU", share, many="list")]
    delta: Annotated[
        Numbers, Option("Cost", "Huber's threshold. Default: 1.345 robust SDs.", "D", positive_number, many="list")
    ]
    positive: Annotated[str, Option("Cost", "The class counted as 1. Default: the later.", "VALUE")]
    trials: Annotated[str, Option("Cost", "The trials of which y counts the successes.", "TERM", some_text)]
    offset: Annotated[str, Option("Cost", "A known part of the score: log(hours).", "TERM", some_text)]
    l1: Annotated[Numbers, Option("Cost", "Lasso penalty, which gives exact zeros.", "LAMBDA", _strength, many="list")]
    l2: Annotated[Numbers, Option("Cost", "Ridge penalty.", "LAMBDA", _strength, many="list")]
    standardize: Annotated[bool, Option("Cost", "Penalise each theta times its column's SD.")]


class ConstraintOptions(TypedDict, total=False):
    hold: Annotated[
        Texts | Mapping[str, float], Option("Model", "Fix a parameter: c=0. Repeatable.", "NAME=V", many="repeat")
    ]
    bound: Annotated[
        Texts | Mapping[str, tuple[float | None, float | None]],
        Option("Model", "Limit a curve's parameter: k=0:5, k=0:.", "NAME=A:B", many="repeat"),
    ]


class MethodOption(TypedDict, total=False):
    method: Annotated[
        Texts,
        Option("Method", f"{either(METHODS)}. Default: what suits J.", "NAME", choices=tuple(METHODS), many="list"),
    ]


class DescentOptions(TypedDict, total=False):
    alpha: Annotated[
        Numbers, Option("Method", "Step size of descent. Default: a safe one.", "A", positive_number, many="list")
    ]
    iters: Annotated[int, Option("Method", "Take exactly N steps. Default: to 6 digits.", "N", whole(0))]
    no_scale: Annotated[bool, Option("Method", "Descend on the raw columns, as textbooks do.")]
    init: Annotated[Theta | Sequence[Theta], Option("Method", "Where to start.", "THETA", many="repeat", joiner=",")]
    momentum: Annotated[
        Numbers,
        Option(
            "Method",
            "Momentum, from 0 up to but not 1.",
            "B",
            real("a number from 0 up to but not 1", lambda value: 0 <= value < 1),
            many="list",
        ),
    ]
    batch_size: Annotated[
        Numbers, Option("Method", "Rows in each step; 1 is the Adaline rule.", "N", whole(1), many="list")
    ]
    seed: Annotated[int, Option("Method", "Seed for shuffling rows. Default: 0.", "N", whole(0))]
