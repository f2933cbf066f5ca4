"""The options that say how a result is shown."""

import os
import re
from typing import Annotated, TypedDict

from fitcli.errors import UsageError, quote
from fitcli.options.option import Given, Option
from fitcli.options.values import either, real, whole

FORMATS = ("table", "markdown", "json", "csv")
FIGURE_FORMATS = ("svg", "png", "pdf", "gif")
_LEAST_INCHES, _MOST_INCHES = 1.5, 30


def figure_format(path: str) -> str:
    return os.path.splitext(path)[1].removeprefix(".").lower()


def is_animated(given: Given) -> bool:
    return figure_format(given.get("figure", "")) == "gif"


def _figure_path(text: str, option: str) -> str:
    if figure_format(text) not in FIGURE_FORMATS:
        endings = either(f".{name}" for name in FIGURE_FORMATS)
        raise UsageError(f"{option} needs a file that ends in {endings}, not {quote(text)}")
    return text


def _inches(text: str, option: str) -> tuple[float, float]:
    sides = re.split("[x×,]", text.lower())
    if len(sides) != 2:
        raise UsageError(f"{option} needs a width and a height in inches, as in 6x4, not {quote(text)}")
    side = real(
        f"inches from {_LEAST_INCHES:g} to {_MOST_INCHES:g}", lambda inches: _LEAST_INCHES <= inches <= _MOST_INCHES
    )
    return side(sides[0], option), side(sides[1], option)


class StyleOptions(TypedDict, total=False):
    """They apply to the first plot, on the screen as in a figure; but the size is that of the whole figure."""

    log: Annotated[str, Option("Figure", "AXES", choices=("x", "y", "xy", "none"))]
    """Which axes have a log scale: x, y, xy or none. It changes the plot, and not the fit. Default: those on which the
    data span decades.
    """
    title: Annotated[str, Option("Figure", "TEXT")]
    """A title, in place of the equation. Give '' for none."""
    x_label: Annotated[str, Option("Figure", "TEXT")]
    """The label of the x axis. Default: the column's name."""
    y_label: Annotated[str, Option("Figure", "TEXT")]
    """The label of the y axis."""
    size: Annotated[str | tuple[float, float], Option("Figure", "WxH", _inches, joiner="x")]
    """The width and height of the figure in inches, as in 3.5x3."""


class _FigureFile(TypedDict, total=False):
    figure: Annotated[str | os.PathLike[str], Option("Figure", "FILE", _figure_path)]
    """Write the plots to an SVG, PNG or PDF file. A GIF file gets an animation of descent."""


class FigureOption(_FigureFile, StyleOptions):
    """The file of a figure, and its style."""


class ScreenOptions(TypedDict, total=False):
    """Only the command line has these."""

    format: Annotated[str, Option("Output", "NAME", choices=FORMATS)]
    """Print a table, markdown, json or csv. The last two have full precision."""
    no_plot: Annotated[bool, Option("Output")]
    """Leave the plots off the screen."""
    ascii: Annotated[bool, Option("Output")]
    """Use only ASCII characters."""
    digits: Annotated[int, Option("Output", "N", whole(1, 17))]
    """The significant digits in a table. Default: 6."""
    verbatim: Annotated[bool, Option("Output")]
    """Leave out the ' that CSV output puts before text that a spreadsheet would run, such as =1+1."""
