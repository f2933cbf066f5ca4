"""The options that say what to fit and how, which several commands share."""

from collections.abc import Mapping, Sequence
from typing import Annotated, TypeAlias, TypedDict

from fitcli import limits
from fitcli.core.families.registry import ALIASES, FAMILIES, LOSSES
from fitcli.options.option import Option
from fitcli.options.values import either, positive_number, real, share, some_text, whole, with_colon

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
_METHODS_IN_WORDS = either(f"{name} ({title})" for name, title in METHODS.items())
PATH = "path"  # in place of a λ, a range of them chosen from the data
_LOSS_NAMES = tuple(dict.fromkeys(loss for _, loss in LOSSES))


def _strength(text: str, option: str) -> float | str:
    if text.strip().lower() == PATH:
        return PATH
    return real("a number from 0 to 1e100", lambda value: 0 <= value < 1e100)(text, option)


Level: TypeAlias = Annotated[
    float, Option("Errors", "The confidence level of the intervals. Default: 0.95.", "P", share)
]
Weights: TypeAlias = Annotated[
    str, Option("Model", "Weight the rows by a column or an expression, such as 1/x^2.", "TERM", some_text)
]
Thetas: TypeAlias = Annotated[
    Theta | Sequence[Theta],
    Option(
        "Parameters",
        "Values for the parameters, such as 1.5,0.1. They may be named, as in intercept=1.5,x=0.1. Repeat it to "
        "try several sets.",
        "THETA",
        many="repeat",
        joiner=",",
    ),
]


class ModelOptions(TypedDict, total=False):
    target: Annotated[
        Texts,
        Option(
            "Model",
            "The column to predict (default: the last one). It may be an expression, such as log(price). fit also "
            "takes several, as in A1,A2 or A1..H12, and fits each on its own.",
            "TERM",
            many="repeat",
            short="-y",
        ),
    ]
    features: Annotated[
        Texts,
        Option(
            "Model",
            "What to predict it from (default: all other numbers). Join terms with +, as in 'a*b + log(x) + "
            "poly(t,3)'.",
            "TERMS",
            many="repeat",
            short="-x",
        ),
    ]
    formula: Annotated[
        Texts,
        Option(
            "Model", "The target and the terms at once: 'y ~ a + log(b)'.", "TEXT", some_text, many="repeat", short="-f"
        ),
    ]
    curve: Annotated[
        Texts,
        Option(
            "Model",
            "Fit a curve, such as 'a*exp(-t/tau)+c' or 4pl. Any name in it that is not a column is a parameter. The "
            "named curves are {curves}.",
            "EXPR",
            some_text,
            many="repeat",
        ),
    ]
    degree: Annotated[
        Numbers,
        Option(
            "Model",
            "Fit a polynomial of degree N. With several features it has all their products up to that degree.",
            "N",
            whole(1, limits.POWER),
            many="list",
        ),
    ]
    no_intercept: Annotated[bool, Option("Model", "Fit through the origin.")]
    where: Annotated[str, Option("Model", "Use only the rows that meet a condition: 'x < 3'.", "EXPR", some_text)]
    weights: Weights
    frequency: Annotated[
        str, Option("Model", "How many rows each row stands for, as in a table of counts.", "TERM", some_text)
    ]
    sigma: Annotated[
        str,
        Option("Model", "The standard deviation of each y, where it is known from the measurement.", "TERM", some_text),
    ]
    sigma_x: Annotated[
        str,
        Option("Model", "With --sigma, the standard deviation of each x, for a line or a curve.", "TERM", some_text),
    ]

    family: Annotated[
        str,
        Option(
            "Cost",
            f"The kind of y, such as logistic or poisson. NAME is {either(FAMILIES)}. "
            "Default: linear for numbers, and logistic for two words.",
            "NAME",
            choices=(*FAMILIES, *ALIASES),
        ),
    ]
    loss: Annotated[
        Texts,
        Option(
            "Cost",
            f"How a miss is counted; huber resists outliers. NAME is {either(_LOSS_NAMES)}.",
            "NAME",
            choices=_LOSS_NAMES,
            many="list",
        ),
    ]
    quantile: Annotated[
        Numbers, Option("Cost", "Fit a quantile of y, such as 0.95, instead of its mean.", "TAU", share, many="list")
    ]
    delta: Annotated[
        Numbers,
        Option(
            "Cost",
            "The residual beyond which Huber's loss stops growing as a square. Default: 1.345 robust standard "
            "deviations.",
            "D",
            positive_number,
            many="list",
        ),
    ]
    positive: Annotated[
        str,
        Option(
            "Cost",
            "The class whose probability is modelled. Default: the one that sorts last, such as yes or 1.",
            "VALUE",
        ),
    ]
    trials: Annotated[
        str, Option("Cost", "The number of trials in each row, when y counts the successes.", "TERM", some_text)
    ]
    offset: Annotated[
        str,
        Option(
            "Cost",
            "A term whose coefficient is fixed at 1. To model counts as a rate, give log(hours).",
            "TERM",
            some_text,
        ),
    ]
    l1: Annotated[
        Numbers,
        Option("Cost", "Add a lasso penalty, which sets some θ to exactly 0.", "LAMBDA", _strength, many="list"),
    ]
    l2: Annotated[
        Numbers, Option("Cost", "Add a ridge penalty, which shrinks θ toward 0.", "LAMBDA", _strength, many="list")
    ]
    standardize: Annotated[bool, Option("Cost", "Apply the penalty as if each column had a standard deviation of 1.")]


class ConstraintOptions(TypedDict, total=False):
    hold: Annotated[
        Texts | Mapping[str, float],
        Option(
            "Model", "Fix a parameter at a value, as in c=0. Repeat it for each parameter.", "NAME=VALUE", many="repeat"
        ),
    ]
    bound: Annotated[
        Texts | Mapping[str, tuple[float | None, float | None]],
        Option(
            "Model",
            "Keep a curve's parameter within a range, as in k=0:5. Leave an end empty for no limit.",
            "NAME=LOW:HIGH",
            with_colon,
            many="repeat",
        ),
    ]


class MethodOption(TypedDict, total=False):
    method: Annotated[
        Texts,
        Option(
            "Method",
            f"How to minimise J, such as gd for gradient descent. NAME is {_METHODS_IN_WORDS}. "
            "Default: the one that suits the model.",
            "NAME",
            choices=tuple(METHODS),
            many="list",
        ),
    ]


class DescentOptions(TypedDict, total=False):
    alpha: Annotated[
        Numbers,
        Option(
            "Method",
            "The step size, or learning rate, of gradient descent. Default: one that is sure to converge.",
            "A",
            positive_number,
            many="list",
        ),
    ]
    iters: Annotated[
        int,
        Option(
            "Method", "Take exactly N steps of descent. Default: go on until 6 digits of θ are right.", "N", whole(0)
        ),
    ]
    no_scale: Annotated[
        bool, Option("Method", "Descend on the raw columns, as textbooks do, instead of standardised ones.")
    ]
    init: Annotated[
        Theta | Sequence[Theta],
        Option(
            "Method",
            "The θ to start from, as 1.5,0.1 or tau=20. Default: zeros, or for a curve a search.",
            "THETA",
            many="repeat",
            joiner=",",
        ),
    ]
    momentum: Annotated[
        Numbers,
        Option(
            "Method",
            "The share of each step that is carried into the next, such as 0.9.",
            "B",
            real("a number from 0 up to but not 1", lambda value: 0 <= value < 1),
            many="list",
        ),
    ]
    batch_size: Annotated[
        Numbers,
        Option(
            "Method",
            "Use N shuffled rows for each step. With 1 this is stochastic gradient descent.",
            "N",
            whole(1),
            many="list",
        ),
    ]
    seed: Annotated[
        int, Option("Method", "The seed for shuffling rows into batches or folds. Default: 0.", "N", whole(0))
    ]
