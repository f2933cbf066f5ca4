"""The options that say how a result is shown."""

import os
from typing import Annotated, TypedDict

from fitcli.errors import UsageError, quote
from fitcli.options.option import Option
from fitcli.options.shared import Texts
from fitcli.options.values import either, whole

FIT_PLOTS = ("fit", "cost", "path", "residuals", "qq", "learning")
SWEEP_PLOTS = ("contour", "surface")
FORMATS = ("table", "markdown", "json", "csv")
FIGURE_FORMATS = ("svg", "png", "pdf")


def figure_format(path: str) -> str:
    return os.path.splitext(path)[1].removeprefix(".").lower()


def _figure_path(text: str, option: str) -> str:
    if figure_format(text) not in FIGURE_FORMATS:
        endings = either(f".{name}" for name in FIGURE_FORMATS)
        raise UsageError(f"{option} needs a file that ends in {endings}, not {quote(text)}")
    return text


class FigureOption(TypedDict, total=False):
    figure: Annotated[
        str | os.PathLike[str], Option("Output", "Write the plots to an SVG, PNG or PDF file.", "FILE", _figure_path)
    ]


class SweepPlot(TypedDict, total=False):
    plot: Annotated[
        str,
        Option(
            "Output",
            "Draw two parameters as a contour map or a surface. NAME is contour or surface.",
            "NAME",
            choices=SWEEP_PLOTS,
        ),
    ]


class FitPlots(TypedDict, total=False):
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


class ScreenOptions(TypedDict, total=False):
    """Only the command line has these."""

    format: Annotated[
        str,
        Option(
            "Output", "Print a table, markdown, json or csv. The last two have full precision.", "NAME", choices=FORMATS
        ),
    ]
    no_plot: Annotated[bool, Option("Output", "Leave the plots off the screen.")]
    ascii: Annotated[bool, Option("Output", "Use only ASCII characters.")]
    digits: Annotated[int, Option("Output", "The significant digits in a table. Default: 6.", "N", whole(1, 17))]
    verbatim: Annotated[
        bool,
        Option(
            "Output", "Leave out the ' that CSV output puts before text that a spreadsheet would run, such as =1+1."
        ),
    ]
