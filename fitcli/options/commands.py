"""All the options of each command."""

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Annotated, TypeAlias, TypedDict

from fitcli import limits
from fitcli.options.option import Option
from fitcli.options.output import FigureOption
from fitcli.options.reading import InputOptions
from fitcli.options.shared import ConstraintOptions, DescentOptions, MethodOption, ModelOptions, Texts, Theta
from fitcli.options.values import choice, interval, share, some_text, whole

Path: TypeAlias = str | os.PathLike[str]
Ranges: TypeAlias = Texts | tuple[float, float] | Sequence[tuple[float, float]]
FIT_PLOTS = ("fit", "cost", "path", "steps", "residuals", "qq", "learning")


def _kind_of_errors(text: str, option: str) -> tuple[str, int | None]:
    """Parses --se into the kind and, for hac:LAGS, the number of lags."""
    kind, colon, lags = text.strip().lower().partition(":")
    if kind == "hac" and colon:
        return kind, whole(0)(lags, f"{option} hac:LAGS")
    return choice(("classical", "hc1", "hc3", "hac"), text, option), None


class GroupOptions(TypedDict, total=False):
    """These stand apart from the other options of fit, as they decide the type of its result."""

    share: Annotated[Texts, Option("Model", "NAMES", some_text, many="repeat")]
    """With --by, one joint fit of a curve in which the groups have these parameters in common, and a test of that.
    NAMES is a list such as top,bottom, or all, or none.
    """
    by: Annotated[Texts, Option("Model", "COLUMN", many="repeat")]
    """Fit each group of this column on its own. With several, as in drug,day, each combination is a group."""


class ErrorOptions(TypedDict, total=False):
    level: Annotated[float, Option("Errors", "P", share)]
    """The confidence level of the intervals. Default: 0.95."""
    se: Annotated[str, Option("Errors", "KIND", _kind_of_errors)]
    """The kind of standard errors: classical, hc1 or hc3 for uneven noise, or hac for a series (Newey-West). hac:LAGS
    sets its lags.
    """
    robust: Annotated[bool, Option("Errors")]
    """Standard errors that allow for uneven noise (HC3). To resist outliers, use --loss huber instead."""
    cluster: Annotated[Texts, Option("Errors", "COLUMN", many="repeat")]
    """Standard errors that allow for related rows, such as those of one person. Give two columns, as in firm,year, to
    cluster both ways.
    """


class FitOptions(
    ModelOptions, ErrorOptions, ConstraintOptions, MethodOption, DescentOptions, InputOptions, FigureOption, total=False
):
    ci: Annotated[str, Option("Errors", "KIND", choices=("profile", "wald"))]
    """The kind of intervals: profile follows J itself, and wald is the estimate ± t standard errors. Default: profile
    for curves, and wald for the rest.
    """
    anova: Annotated[bool, Option("Errors")]
    """Test each term as a whole, such as all the levels of a category."""
    derive: Annotated[Texts | Mapping[str, str], Option("Errors", "NAME=EXPR", some_text, many="repeat")]
    """Estimate a function of the parameters, with its error, as in 'half_life = tau*log(2)'. Repeat it for each
    quantity.
    """
    test: Annotated[Texts, Option("Errors", "HYPOTHESIS", some_text, many="repeat")]
    """Test some equations of the parameters jointly, as in 'a = b, c = 0'. A term's name alone tests all its
    coefficients. Repeat it for each test.
    """
    trace: Annotated[Path, Option("Output", "FILE")]
    """Write J and θ at each step of descent to a CSV file."""
    save: Annotated[Path, Option("Output", "MODEL")]
    """Save the model as JSON, for predict and cost."""
    plot: Annotated[Texts, Option("Output", "LIST", choices=FIT_PLOTS, many="list")]
    """Choose the plots, such as residuals,qq. They are {plots}."""


class CostOptions(ModelOptions, InputOptions, FigureOption, total=False):
    theta: Annotated[Theta | Sequence[Theta], Option("Parameters", "THETA", many="repeat", joiner=",")]
    """Values for the parameters, such as 1.5,0.1. They may be named, as in intercept=1.5,x=0.1. Repeat it to try
    several sets.
    """
    model: Annotated[object, Option("Parameters", "MODEL")]
    """Score a model that fit --save wrote."""


class SweepOptions(ConstraintOptions, ModelOptions, DescentOptions, InputOptions, FigureOption, total=False):
    param: Annotated[Texts, Option("Parameters", "NAME", many="repeat")]
    """The parameter to vary; give it twice for a map. Name it by its term, or as theta0 for the intercept. Default:
    theta1.
    """
    range: Annotated[Ranges, Option("Parameters", "LOW:HIGH", interval, many="repeat", joiner=":")]
    """The values to cover, one range for each --param. Default: a range around the minimum."""
    steps: Annotated[int | Sequence[int], Option("Parameters", "N", whole(2, limits.SWEEP_POINTS), many="repeat")]
    """The number of points along each parameter."""
    plot: Annotated[str, Option("Output", "NAME", choices=("contour", "surface"))]
    """Draw two parameters as a contour map or a surface. NAME is contour or surface."""


class ExploreOptions(ModelOptions, ConstraintOptions, MethodOption, DescentOptions, InputOptions, total=False):
    param: Annotated[Texts, Option("Parameters", "NAME", many="repeat")]
    """A parameter to steer; give it twice. The others stay at their fitted values. Default: the first two."""
    ascii: Annotated[bool, Option("Output")]
    """Use only ASCII characters."""


class CompareOptions(
    ModelOptions, ErrorOptions, ConstraintOptions, MethodOption, DescentOptions, InputOptions, FigureOption, total=False
):
    terms: Annotated[Texts, Option("Model", "TERMS", many="repeat")]
    """The terms of one candidate; repeat for each."""
    cv: Annotated[int, Option("Ranking", "K", whole(2, limits.GROUPS))]
    """Rank by cross-validation in K folds. With a date among the terms, each fold is predicted from the earlier rows.
    """
    cv_by: Annotated[str, Option("Ranking", "COLUMN")]
    """With --cv, keep the rows of each group in one fold."""
    estimates: Annotated[bool, Option("Output")]
    """Show the models side by side, with their estimates and standard errors."""
    validate: Annotated[object, Option("Ranking", "FILE", is_data=True)]
    """Rank by J on the rows of another file."""
    theta: Annotated[Theta | Sequence[Theta], Option("Parameters", "THETA", many="repeat", joiner=",")]
    """Values for the parameters, such as 1.5,0.1. They may be named, as in intercept=1.5,x=0.1. Repeat it to try
    several sets.
    """
    plot: Annotated[str, Option("Output", "NAME", choices=("path",))]
    """With path, draw every candidate's steps on one map of J."""


class PredictOptions(InputOptions, total=False):
    at: Annotated[Texts | Mapping[str, object], Option("Question", "NAME=VALUE", many="repeat")]
    """Predict at a value, or over a range LOW..HIGH. Repeat it for each column of the model. It takes the place of a
    file.
    """
    step: Annotated[str | float | Iterable[str | float], Option("Question", "S", some_text, many="repeat")]
    """The distance between the points of a range. For dates it is in days."""
    inverse: Annotated[str | float | Iterable[str | float], Option("Question", "Y", some_text, many="repeat")]
    """Find the x at which the model gives Y. Y is a list of values, or a column of FILE."""
    by: Annotated[str, Option("Question", "COLUMN")]
    """With --inverse, average each group's readings."""
    interval: Annotated[str, Option("Errors", "KIND", choices=("confidence", "prediction"))]
    """Add a confidence or a prediction interval. KIND is confidence, for the mean, or prediction, for one new row."""
    level: Annotated[float, Option("Errors", "P", share)]
    """The confidence level of the intervals. Default: 0.95."""
    weights: Annotated[str, Option("Model", "TERM", some_text)]
    """Weight the rows by a column or an expression, such as 1/x^2."""
