"""The options that say how a result is shown."""

from typing import Annotated, TypedDict

from fitcli.options.option import Option
from fitcli.options.shared import Texts
from fitcli.options.values import whole

FIT_PLOTS = ("fit", "cost", "path", "residuals", "qq", "learning")


class FitPlots(TypedDict, total=False):
    plot: Annotated[Texts, Option("Output", f"Any of {', '.join(FIT_PLOTS)}.", "LIST", choices=FIT_PLOTS, many="list")]


class ScreenOptions(TypedDict, total=False):
    """Only the command line has these."""

    format: Annotated[
        str,
        Option("Output", "table for people; json or csv in full precision.", "NAME", choices=("table", "json", "csv")),
    ]
    no_plot: Annotated[bool, Option("Output", "Leave out the plots.")]
    ascii: Annotated[bool, Option("Output", "Use only ASCII characters.")]
    digits: Annotated[int, Option("Output", "Significant digits in a table. Default: 6.", "N", whole(1, 17))]
    verbatim: Annotated[bool, Option("Output", "In CSV, don't put ' before what looks like a formula.")]
