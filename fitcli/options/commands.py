"""All the options of fit, cost, sweep and compare."""

import os
from collections.abc import Sequence
from typing import Annotated, TypeAlias, TypedDict

from fitcli import limits
from fitcli.options.option import Option
from fitcli.options.output import FigureOption, FitPlots, SweepPlot
from fitcli.options.reading import InputOptions
from fitcli.options.shared import ConstraintOptions, DescentOptions, Level, MethodOption, ModelOptions, Texts, Thetas
from fitcli.options.values import interval, whole

Path: TypeAlias = str | os.PathLike[str]


class GroupOption(TypedDict, total=False):
    """Apart from the other options of fit, as it changes the type of the result."""

    by: Annotated[str, Option("Model", "Fit each group of this column on its own.", "COLUMN")]


class _OfFit(TypedDict, total=False):
    level: Level
    robust: Annotated[bool, Option("Errors", "HC3, for uneven noise. For outliers: --loss huber.")]
    cluster: Annotated[str, Option("Errors", "Errors for rows that come in related groups.", "COLUMN")]
    anova: Annotated[bool, Option("Errors", "Test each term as a whole.")]
    trace: Annotated[Path, Option("Output", "Write each step's J and theta as CSV.", "FILE")]
    save: Annotated[Path, Option("Output", "Write the model, for predict and cost.", "MODEL")]


class FitOptions(
    ModelOptions, _OfFit, ConstraintOptions, MethodOption, DescentOptions, InputOptions, FitPlots, FigureOption
):
    """Any of these."""


class _OfCost(TypedDict, total=False):
    theta: Thetas
    model: Annotated[Path, Option("Parameters", "A saved model, to score on this data.", "MODEL")]


class CostOptions(_OfCost, ModelOptions, InputOptions, FigureOption):
    """Any of these."""


class _OfSweep(TypedDict, total=False):
    param: Annotated[
        Texts, Option("Parameters", "theta1 (default), or any name. Twice for contours.", "NAME", many="repeat")
    ]
    range: Annotated[
        Texts | tuple[float, float] | Sequence[tuple[float, float]],
        Option(
            "Parameters",
            "One for each --param. Default: around the minimum.",
            "LOW:HIGH",
            interval,
            many="repeat",
            joiner=":",
        ),
    ]
    steps: Annotated[
        int | Sequence[int],
        Option("Parameters", "Points along each, ends included.", "N", whole(2, limits.SWEEP_POINTS), many="repeat"),
    ]


class SweepOptions(_OfSweep, ConstraintOptions, ModelOptions, DescentOptions, InputOptions, SweepPlot, FigureOption):
    """Any of these."""


class _OfCompare(TypedDict, total=False):
    terms: Annotated[Texts, Option("Model", "One candidate's features. Repeatable.", "TERMS", many="repeat")]
    cv: Annotated[int, Option("Ranking", "By the J of held-out rows, in K folds.", "K", whole(2, limits.GROUPS))]
    validate: Annotated[object, Option("Ranking", "By the J of the rows of another file.", "FILE", is_data=True)]
    theta: Thetas


class CompareOptions(
    ModelOptions, _OfCompare, ConstraintOptions, MethodOption, DescentOptions, InputOptions, FigureOption
):
    """Any of these."""
