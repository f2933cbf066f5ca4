"""The options of predict."""

from collections.abc import Mapping
from typing import Annotated, TypedDict

from fitcli.options.option import Option
from fitcli.options.reading import InputOptions
from fitcli.options.shared import Level, Texts, Weights


class _OfPredict(TypedDict, total=False):
    at: Annotated[
        Texts | Mapping[str, object],
        Option("Question", "One point instead of a file. Repeatable.", "NAME=VALUE", many="repeat"),
    ]
    inverse: Annotated[str | float, Option("Question", "Solve for the x at which the model gives Y.", "Y")]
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
