"""The options of predict."""

from collections.abc import Iterable, Mapping
from typing import Annotated, TypedDict

from fitcli.options.option import Option
from fitcli.options.reading import InputOptions
from fitcli.options.shared import Level, Texts, Weights
from fitcli.options.values import some_text


class _OfPredict(TypedDict, total=False):
    at: Annotated[
        Texts | Mapping[str, object],
        Option("Question", "A value, or LOW..HIGH, instead of a file. Repeatable.", "NAME=VALUE", many="repeat"),
    ]
    step: Annotated[
        str | float | Iterable[str | float],
        Option("Question", "Between the points of a range. Dates step in days.", "S", some_text, many="repeat"),
    ]
    inverse: Annotated[
        str | float | Iterable[str | float],
        Option("Question", "Solve for the x that gives Y: a list, or a column of FILE.", "Y", some_text, many="repeat"),
    ]
    by: Annotated[str, Option("Question", "With --inverse, average the readings of each group.", "COLUMN")]
    interval: Annotated[
        str,
        Option(
            "Errors",
            "confidence, for the mean, or prediction, for a new row.",
            "KIND",
            choices=("confidence", "prediction"),
        ),
    ]
    level: Level
    weights: Weights


class PredictOptions(_OfPredict, InputOptions):
    """Any of these."""
