"""All the options of each command."""

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Annotated, TypeAlias, TypedDict

from fitcli import limits
from fitcli.options.option import Option
from fitcli.options.output import FigureOption
from fitcli.options.reading import InputOptions
from fitcli.options.shared import (
    ConstraintOptions,
    DescentOptions,
    Level,
    MethodOption,
    ModelOptions,
    Texts,
    Thetas,
    Weights,
)
from fitcli.options.values import choice, interval, some_text, whole

Path: TypeAlias = str | os.PathLike[str]
FIT_PLOTS = ("fit", "cost", "path", "steps", "residuals", "qq", "learning")


def _kind_of_errors(text: str, option: str) -> tuple[str, int | None]:
    """With any number of lags."""
    kind, colon, lags = text.strip().lower().partition(":")
    if kind == "hac" and colon:
        return kind, whole(0)(lags, f"{option} hac:LAGS")
    return choice(("classical", "hc1", "hc3", "hac"), text, option), None


class GroupOption(TypedDict, total=False):
    """Apart from the other options of fit, as it changes the type of the result."""

    by: Annotated[
        Texts,
        Option(
            "Model",
            "Fit each group of this column on its own. With several, as in drug,day, each combination is a group.",
            "COLUMN",
            many="repeat",
        ),
    ]


class ErrorOptions(TypedDict, total=False):
    level: Level
    se: Annotated[
        str,
        Option(
            "Errors",
            "The kind of standard errors: classical, hc1 or hc3 for uneven noise, or hac for a series (Newey-West). "
            "hac:LAGS sets its lags.",
            "KIND",
            _kind_of_errors,
        ),
    ]
    robust: Annotated[
        bool,
        Option(
            "Errors", "Standard errors that allow for uneven noise (HC3). To resist outliers, use --loss huber instead."
        ),
    ]
    cluster: Annotated[
        Texts,
        Option(
            "Errors",
            "Standard errors that allow for related rows, such as those of one person. Give two columns, as in "
            "firm,year, to cluster both ways.",
            "COLUMN",
            many="repeat",
        ),
    ]


class FitOptions(
    ModelOptions, ErrorOptions, ConstraintOptions, MethodOption, DescentOptions, InputOptions, FigureOption, total=False
):
    share: Annotated[
        Texts,
        Option(
            "Model",
            "With --by, one joint fit of a curve in which the groups have these parameters in common, and a test of "
            "that. NAMES is a list such as top,bottom, or all, or none.",
            "NAMES",
            some_text,
            many="repeat",
        ),
    ]
    ci: Annotated[
        str,
        Option(
            "Errors",
            "The kind of intervals: profile follows J itself, and wald is the estimate ± t standard errors. "
            "Default: profile for curves, and wald for the rest.",
            "KIND",
            choices=("profile", "wald"),
        ),
    ]
    anova: Annotated[bool, Option("Errors", "Test each term as a whole, such as all the levels of a category.")]
    derive: Annotated[
        Texts | Mapping[str, str],
        Option(
            "Errors",
            "Estimate a function of the parameters, with its error, as in 'half_life = tau*log(2)'. Repeat it for "
            "each quantity.",
            "NAME=EXPR",
            some_text,
            many="repeat",
        ),
    ]
    test: Annotated[
        Texts,
        Option(
            "Errors",
            "Test some equations of the parameters jointly, as in 'a = b, c = 0'. A term's name alone tests all its "
            "coefficients. Repeat it for each test.",
            "HYPOTHESIS",
            some_text,
            many="repeat",
        ),
    ]
    trace: Annotated[Path, Option("Output", "Write J and θ at each step of descent to a CSV file.", "FILE")]
    save: Annotated[Path, Option("Output", "Save the model as JSON, for predict and cost.", "MODEL")]
    plot: Annotated[
        Texts,
        Option(
            "Output",
            f"Choose the plots, such as residuals,qq. They are {', '.join(FIT_PLOTS)}.",
            "LIST",
            choices=FIT_PLOTS,
            many="list",
        ),
    ]


class CostOptions(ModelOptions, InputOptions, FigureOption, total=False):
    theta: Thetas
    model: Annotated[object, Option("Parameters", "Score a model that fit --save wrote.", "MODEL")]  # or a result


class SweepOptions(ConstraintOptions, ModelOptions, DescentOptions, InputOptions, FigureOption, total=False):
    param: Annotated[
        Texts,
        Option(
            "Parameters",
            "The parameter to vary; give it twice for a map. Name it by its term, or as theta0 for the intercept. "
            "Default: theta1.",
            "NAME",
            many="repeat",
        ),
    ]
    range: Annotated[
        Texts | tuple[float, float] | Sequence[tuple[float, float]],
        Option(
            "Parameters",
            "The values to cover, one range for each --param. Default: a range around the minimum.",
            "LOW:HIGH",
            interval,
            many="repeat",
            joiner=":",
        ),
    ]
    steps: Annotated[
        int | Sequence[int],
        Option(
            "Parameters",
            "The number of points along each parameter.",
            "N",
            whole(2, limits.SWEEP_POINTS),
            many="repeat",
        ),
    ]
    plot: Annotated[
        str,
        Option(
            "Output",
            "Draw two parameters as a contour map or a surface. NAME is contour or surface.",
            "NAME",
            choices=("contour", "surface"),
        ),
    ]


class ExploreOptions(ModelOptions, ConstraintOptions, MethodOption, DescentOptions, InputOptions, total=False):
    param: Annotated[
        Texts,
        Option(
            "Parameters",
            "A parameter to steer; give it twice. The others stay at their fitted values. Default: the first two.",
            "NAME",
            many="repeat",
        ),
    ]
    ascii: Annotated[bool, Option("Output", "Use only ASCII characters.")]


class CompareOptions(
    ModelOptions, ErrorOptions, ConstraintOptions, MethodOption, DescentOptions, InputOptions, FigureOption, total=False
):
    terms: Annotated[Texts, Option("Model", "The terms of one candidate; repeat for each.", "TERMS", many="repeat")]
    cv: Annotated[
        int,
        Option(
            "Ranking",
            "Rank by cross-validation in K folds. With a date among the terms, "
            "each fold is predicted from the earlier rows.",
            "K",
            whole(2, limits.GROUPS),
        ),
    ]
    cv_by: Annotated[str, Option("Ranking", "With --cv, keep the rows of each group in one fold.", "COLUMN")]
    estimates: Annotated[
        bool, Option("Output", "Show the models side by side, with their estimates and standard errors.")
    ]
    validate: Annotated[object, Option("Ranking", "Rank by J on the rows of another file.", "FILE", is_data=True)]
    theta: Thetas
    plot: Annotated[
        str, Option("Output", "With path, draw every candidate's steps on one map of J.", "NAME", choices=("path",))
    ]


class PredictOptions(InputOptions, total=False):
    at: Annotated[
        Texts | Mapping[str, object],
        Option(
            "Question",
            "Predict at a value, or over a range LOW..HIGH. Repeat it for each column of the model. It takes the "
            "place of a file.",
            "NAME=VALUE",
            many="repeat",
        ),
    ]
    step: Annotated[
        str | float | Iterable[str | float],
        Option(
            "Question",
            "The distance between the points of a range. For dates it is in days.",
            "S",
            some_text,
            many="repeat",
        ),
    ]
    inverse: Annotated[
        str | float | Iterable[str | float],
        Option(
            "Question",
            "Find the x at which the model gives Y. Y is a list of values, or a column of FILE.",
            "Y",
            some_text,
            many="repeat",
        ),
    ]
    by: Annotated[str, Option("Question", "With --inverse, average each group's readings.", "COLUMN")]
    interval: Annotated[
        str,
        Option(
            "Errors",
            "Add a confidence or a prediction interval. KIND is confidence, for the mean, or prediction, for one new "
            "row.",
            "KIND",
            choices=("confidence", "prediction"),
        ),
    ]
    level: Level
    weights: Weights
