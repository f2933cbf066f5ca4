"""Every option that commands share, declared once. A command takes a whole group as one parameter.

Numbers arrive as text, because compare takes lists of them and because typer would accept inf.
"""

from typing import Annotated, Any, Literal, NamedTuple

import typer

from fitcli.errors import UsageError, quote


def option(panel: str, names: str, metavar: str | None, text: str, *completions: str) -> Any:
    complete = (lambda: completions) if completions else None
    return typer.Option(
        *names.split(), metavar=metavar, help=text, rich_help_panel=panel, show_default=False, autocompletion=complete
    )


Files = Annotated[
    list[str] | None,
    typer.Argument(
        metavar="[FILE]...", help="Tables with the same columns. None, or -, is standard input.", show_default=False
    ),
]
Thetas = Annotated[
    list[str] | None,
    option("Parameters", "--theta", "THETA", "Fixed parameters: 1.5,0.1 or intercept=1.5,x=0.1. Repeatable."),
]
Level = Annotated[str | None, option("Intervals", "--level", "P", "Level of the intervals. Default: 0.95.")]
Weights = Annotated[
    str | None, option("Model", "--weights", "TERM", "Relative weights of the rows, such as w or 1/x^2.")
]


class ModelOptions(NamedTuple):
    target: Annotated[
        str | None, option("Model", "-y --target", "TERM", "What to predict. Default: the last column.")
    ] = None
    features: Annotated[
        list[str] | None,
        option(
            "Model",
            "-x --features",
            "TERMS",
            "Terms joined by + or a comma: x, x^2, 1/x, poly(x,3), log(x), a:b, cat(x). Repeatable. "
            "Default: every other numeric column.",
        ),
    ] = None
    degree: Annotated[
        str | None, option("Model", "--degree", "N", "All products of the numeric features up to degree N.")
    ] = None
    no_intercept: Annotated[bool, option("Model", "--no-intercept", None, "Fit through the origin.")] = False
    family: Annotated[
        Literal["linear", "logistic"] | None, option("Model", "--family", "NAME", "linear (default) or logistic.")
    ] = None
    loss: Annotated[
        str | None, option("Model", "--loss", "NAME", "For logistic: log (default) or squared.", "log", "squared")
    ] = None
    positive: Annotated[
        str | None, option("Model", "--positive", "VALUE", "The class counted as 1. Default: the later in sort order.")
    ] = None
    l2: Annotated[str | None, option("Model", "--l2", "LAMBDA", "Ridge penalty on all but the intercept.")] = None
    weights: Weights = None
    sigma: Annotated[str | None, option("Model", "--sigma", "TERM", "Known standard deviation of each row.")] = None


MethodName = Annotated[
    str | None,
    option(
        "Method",
        "--method",
        "NAME",
        "normal, gd or newton. Default: normal for linear, newton for log loss, else gd.",
        "normal",
        "gd",
        "newton",
    ),
]


class DescentOptions(NamedTuple):
    alpha: Annotated[str | None, option("Method", "--alpha", "A", "Step size of descent. Default: a safe one.")] = None
    iters: Annotated[
        str | None, option("Method", "--iters", "N", "Take exactly N steps. Default: until 6 digits are right.")
    ] = None
    no_scale: Annotated[
        bool,
        option("Method", "--no-scale", None, "Descend on the raw columns, as textbooks do, not standardised ones."),
    ] = False
    init: Annotated[list[str] | None, option("Method", "--init", "THETA", "Where to start. Default: zeros.")] = None
    momentum: Annotated[str | None, option("Method", "--momentum", "B", "Momentum, from 0 up to but not 1.")] = None
    batch_size: Annotated[
        str | None, option("Method", "--batch-size", "N", "Rows in each step; 1 is the Adaline rule.")
    ] = None
    seed: Annotated[str | None, option("Method", "--seed", "N", "Seed for shuffling rows. Default: 0.")] = None


class InputOptions(NamedTuple):
    delimiter: Annotated[
        str | None, option("Input", "--delimiter", "CHAR", "One character, tab or space. Default: found from the file.")
    ] = None
    decimal: Annotated[
        Literal[".", ","] | None, option("Input", "--decimal", "MARK", "Decimal mark: a point or a comma.")
    ] = None
    header: Annotated[
        bool | None, option("Input", "--header/--no-header", None, "Whether the first row names the columns.")
    ] = None
    skip: Annotated[str | None, option("Input", "--skip", "N", "Skip the first N lines.")] = None
    date_format: Annotated[
        str | None, option("Input", "--date-format", "FORMAT", "How dates are written, as %d/%m/%Y.")
    ] = None
    sheet: Annotated[str | None, option("Input", "--sheet", "NAME", "Sheet of a workbook, by name or number.")] = None
    encoding: Annotated[
        str | None, option("Input", "--encoding", "NAME", "Default: UTF-8, or what a byte-order mark says.")
    ] = None
    na: Annotated[
        list[str] | None, option("Input", "--na", "TEXT", "Another spelling of a missing value. Repeatable.")
    ] = None
    not_na: Annotated[
        list[str] | None,
        option("Input", "--not-na", "TEXT", "A spelling that is a value, not a missing one. Repeatable."),
    ] = None
    table: Annotated[str | None, option("Input", "--table", "N", "The Nth table of a file that holds several.")] = None
    skip_bad_rows: Annotated[bool, option("Input", "--skip-bad-rows", None, "Drop and count unreadable rows.")] = False


class OutputOptions(NamedTuple):
    format: Annotated[
        Literal["table", "json", "csv"] | None,
        option("Output", "--format", "NAME", "table for people; json or csv in full precision."),
    ] = None
    no_plot: Annotated[bool, option("Output", "--no-plot", None, "Leave out the plots.")] = False
    ascii: Annotated[bool, option("Output", "--ascii", None, "Use only ASCII characters.")] = False
    digits: Annotated[str | None, option("Output", "--digits", "N", "Significant digits in a table. Default: 6.")] = (
        None
    )
    verbatim: Annotated[
        bool, option("Output", "--verbatim", None, "In CSV, don't put ' before text that looks like a formula.")
    ] = False


GROUPS = (ModelOptions, DescentOptions, InputOptions, OutputOptions)
_LISTS = ("method", "alpha", "momentum", "batch_size", "degree", "l2", "loss", "plot")


def single(name: str, texts: list[str] | None) -> str | None:
    """One text from each time that an option was given. Where it takes a list, the repeats join."""
    texts = list(dict.fromkeys(texts or ()))
    if len(texts) > 1 and name not in _LISTS:
        raise UsageError(f"--{name.replace('_', '-')} was given twice: {quote(texts[0])} and {quote(texts[1])}")
    return ",".join(texts) if texts else None
