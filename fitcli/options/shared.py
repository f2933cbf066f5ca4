"""The options that say what to fit and how, which several commands share."""

from collections.abc import Mapping, Sequence
from typing import Annotated, TypeAlias, TypedDict

from fitcli import limits
from fitcli.core.families.registry import ALIASES, FAMILIES, LOSSES
from fitcli.options.option import Option
from fitcli.options.values import positive_number, real, share, some_text, whole, with_colon

Texts: TypeAlias = str | Sequence[str]
Numbers: TypeAlias = float | str | Sequence[float]
Theta: TypeAlias = str | Sequence[float] | Mapping[str, float]
Bounds: TypeAlias = Texts | Mapping[str, tuple[float | None, float | None]]

METHODS = {
    "normal": "normal equation",
    "gd": "gradient descent",
    "newton": "Newton's method",
    "lm": "Levenberg-Marquardt",
    "cd": "coordinate descent",
    "simplex": "simplex method",
}
PATH = "path"  # in place of a λ, a range of them chosen from the data
LOSS_NAMES = tuple(dict.fromkeys(loss for _, loss in LOSSES))
_momentum = real("a number from 0 up to but not 1", lambda value: 0 <= value < 1)


def _strength(text: str, option: str) -> float | str:
    if text.strip().lower() == PATH:
        return PATH
    return real("a number from 0 to 1e100", lambda value: 0 <= value < 1e100)(text, option)


class ModelOptions(TypedDict, total=False):
    target: Annotated[Texts, Option("Model", "TERM", many="repeat", short="-y")]
    """The column to predict (default: the last one). It may be an expression, such as log(price). fit also takes
    several, as in A1,A2 or A1..H12, and fits each on its own.
    """
    features: Annotated[Texts, Option("Model", "TERMS", many="repeat", short="-x")]
    """What to predict it from (default: all other numbers). Join terms with +, as in 'a*b + log(x) + poly(t,3)'."""
    formula: Annotated[Texts, Option("Model", "TEXT", some_text, many="repeat", short="-f")]
    """The target and the terms at once: 'y ~ a + log(b)'. Fixed effects go behind a bar: 'y ~ a | firm + year'."""
    curve: Annotated[Texts, Option("Model", "EXPR", some_text, many="repeat")]
    """Fit a curve, such as 'a*exp(-t/tau)+c' or 4pl. Any name in it that is not a column is a parameter. The named
    curves are {curves}.
    """
    degree: Annotated[Numbers, Option("Model", "N", whole(1, limits.POWER), many="list")]
    """Fit a polynomial of degree N. With several features it has all their products up to that degree."""
    no_intercept: Annotated[bool, Option("Model")]
    """Fit through the origin."""
    where: Annotated[str, Option("Model", "EXPR", some_text)]
    """Use only the rows that meet a condition: 'x < 3'."""
    weights: Annotated[str, Option("Model", "TERM", some_text)]
    """Weight the rows by a column or an expression, such as 1/x^2."""
    frequency: Annotated[str, Option("Model", "TERM", some_text)]
    """How many rows each row stands for, as in a table of counts."""
    sigma: Annotated[str, Option("Model", "TERM", some_text)]
    """The standard deviation of each y, where it is known from the measurement."""
    sigma_x: Annotated[str, Option("Model", "TERM", some_text)]
    """With --sigma, the standard deviation of each x, for a line or a curve."""

    family: Annotated[str, Option("Cost", "NAME", choices=(*FAMILIES, *ALIASES))]
    """The kind of y, such as logistic or poisson. NAME is {families}. Default: linear for numbers, and logistic for two
    words.
    """
    loss: Annotated[Texts, Option("Cost", "NAME", choices=LOSS_NAMES, many="list")]
    """How a miss is counted; huber resists outliers. NAME is {losses}."""
    quantile: Annotated[Numbers, Option("Cost", "TAU", share, many="list")]
    """Fit a quantile of y, such as 0.95, instead of its mean."""
    delta: Annotated[Numbers, Option("Cost", "D", positive_number, many="list")]
    """The residual beyond which Huber's loss stops growing as a square. Default: 1.345 robust standard deviations."""
    positive: Annotated[str, Option("Cost", "VALUE")]
    """The class whose probability is modelled. Default: the one that sorts last, such as yes or 1."""
    trials: Annotated[str, Option("Cost", "TERM", some_text)]
    """The number of trials in each row, when y counts the successes."""
    offset: Annotated[str, Option("Cost", "TERM", some_text)]
    """A term whose coefficient is fixed at 1. To model counts as a rate, give log(hours)."""
    l1: Annotated[Numbers, Option("Cost", "LAMBDA", _strength, many="list")]
    """Add a lasso penalty, which sets some θ to exactly 0."""
    l2: Annotated[Numbers, Option("Cost", "LAMBDA", _strength, many="list")]
    """Add a ridge penalty, which shrinks θ toward 0."""
    standardize: Annotated[bool, Option("Cost")]
    """Apply the penalty as if each column had a standard deviation of 1."""


class ConstraintOptions(TypedDict, total=False):
    hold: Annotated[Texts | Mapping[str, float], Option("Model", "NAME=VALUE", many="repeat")]
    """Fix a parameter at a value, as in c=0. Repeat it for each parameter."""
    bound: Annotated[Bounds, Option("Model", "NAME=LOW:HIGH", with_colon, many="repeat")]
    """Keep a curve's parameter within a range, as in k=0:5. Leave an end empty for no limit."""


class MethodOption(TypedDict, total=False):
    method: Annotated[Texts, Option("Method", "NAME", choices=tuple(METHODS), many="list")]
    """How to minimise J, such as gd for gradient descent. NAME is {methods}. Default: the one that suits the model."""


class DescentOptions(TypedDict, total=False):
    alpha: Annotated[Numbers, Option("Method", "A", positive_number, many="list")]
    """The step size, or learning rate, of gradient descent. Default: one that is sure to converge."""
    iters: Annotated[int, Option("Method", "N", whole(0))]
    """Take exactly N steps of descent. Default: go on until 6 digits of θ are right."""
    no_scale: Annotated[bool, Option("Method")]
    """Descend on the raw columns, as textbooks do, instead of standardised ones."""
    init: Annotated[Theta | Sequence[Theta], Option("Method", "THETA", many="repeat", joiner=",")]
    """The θ to start from, as 1.5,0.1 or tau=20. Default: zeros, or for a curve a search."""
    momentum: Annotated[Numbers, Option("Method", "B", _momentum, many="list")]
    """The share of each step that is carried into the next, such as 0.9."""
    batch_size: Annotated[Numbers, Option("Method", "N", whole(1), many="list")]
    """Use N shuffled rows for each step. With 1 this is stochastic gradient descent, or Adaline."""
    seed: Annotated[int, Option("Method", "N", whole(0))]
    """The seed for shuffling rows into batches or folds. Default: 0."""
