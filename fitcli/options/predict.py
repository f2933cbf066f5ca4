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


class PredictOptions(_OfPredict, InputOptions):
    """Any of these."""
