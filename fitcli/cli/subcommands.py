"""The commands: what the help says of each, and how each runs its job."""

import os
import sys
from collections.abc import Callable
from typing import NamedTuple, TextIO

from fitcli.api import jobs
from fitcli.api.files import descriptor_named, identity
from fitcli.api.report import Report
from fitcli.cli.printing import Output, end_when_reader_leaves
from fitcli.errors import UsageError
from fitcli.options.commands import (
    CompareOptions,
    CostOptions,
    ExploreOptions,
    FitOptions,
    GroupOptions,
    PredictOptions,
    SweepOptions,
)
from fitcli.options.option import Given, declared, refuse
from fitcli.options.output import ScreenOptions, StyleOptions
from fitcli.options.reading import read_options
from fitcli.options.spec import Source

_STDERR = 2


class Command(NamedTuple):
    summary: str  # one line
    options: tuple[type, ...]
    run: Callable[[list[str], Given], None]  # from its arguments and its options
    everyday: tuple[str, ...]  # the options that -h shows, each with the first sentence of its help
    examples: tuple[str, ...]  # with the options, they must fit on a screen of 80×24
    more_examples: tuple[str, ...] = ()  # only --help shows these, and the details
    details: str = ""
    takes_model: bool = False  # as its first argument
    echoes_options: bool = False  # so it is also given their texts, under "typed"


def input_paths(files: list[str]) -> list[str]:
    paths = files or ["-"]
    if "-" in paths and (sys.stdin is None or sys.stdin.isatty()):
        raise UsageError("there is no data to read", "name a file, or pipe one in")
    if paths.count("-") > 1:
        raise UsageError("standard input can be read only once")
    return paths


def _reporting(job: Callable[[jobs.Request], Report]) -> Callable[[list[str], Given], None]:
    """A command that reads its files, runs a job and prints the report."""

    def run(files: list[str], given: Given) -> None:
        with Output(given) as output:
            if "figure" not in given:
                refuse(given, ["size"], "without --figure")
            if not output.has_plots and "figure" not in given:
                reason = "together with --no-plot" if "no_plot" in given else f"to --format {output.format}"
                refuse(given, ["plot", *declared(StyleOptions)], reason, "--figure FILE writes the plots to a file")
            request = jobs.Request(
                data=input_paths(files),
                given=given,
                wants_screen=output.is_for_people,
                shows_plots=output.has_plots,
                progress=output.progress,
            )
            output.report(jobs.run(job, request))

    return run


def _predict(arguments: list[str], given: Given) -> None:
    from fitcli.api import predictions
    from fitcli.fitting.model_file import load

    saved, *files = arguments
    is_inverse = "inverse" in given
    # Without a FILE the rows come from standard input, unless the options themselves hold the question.
    has_data = bool(files) or "by" in given or not (is_inverse or "at" in given)
    with Output(given, "table" if is_inverse else "csv") as output:
        predictions.check_question(given, has_data=has_data)
        model, options = load(saved), read_options(given)
        paths = input_paths(files) if has_data else None
        if paths and not is_inverse:
            options = options._replace(live=any(map(_may_stall, paths)))
            end_when_reader_leaves()
        output.report(predictions.predict(model, Source(paths, options, output.progress), given))


def _explore(files: list[str], given: Given) -> None:
    from fitcli.cli.interactive import explore, require_terminal

    require_terminal()
    explore(input_paths(files), given, given["typed"])


def _may_stall(path: str) -> bool:
    """A pipe's rows are answered as they come. A file's may wait for later ones that settle how to read them."""
    return not os.path.isfile(0 if path == "-" else path)


COMMANDS = {
    "fit": Command(
        summary="Fit a line, a curve or a classifier, with its errors and a plot.",
        options=(FitOptions, GroupOptions, ScreenOptions),
        run=_reporting(jobs.fit),
        everyday=(
            *("target", "features", "formula", "degree", "curve", "family", "by", "where"),
            *("plot", "figure", "save", "format"),
        ),
        examples=(
            "fitcli fit data.csv",
            "fitcli fit data.csv --method gd --alpha 0.1 --figure descent.gif",
            "fitcli fit data.csv -f 'log(y) ~ x + city | firm + year' --cluster firm",
            "fitcli fit data.csv -x dose -y signal --curve 4pl --by drug --share top",
            "fitcli fit data.csv -y A1..H12 --curve exponential --derive 'half=tau*log(2)'",
        ),
        more_examples=(
            "fitcli fit data.csv --method gd --alpha 0.01 --plot path,steps",
            "fitcli fit data.csv -y dead --trials total --family logistic",
            "fitcli fit data.csv --curve 'a*exp(-t/tau)+c' --sigma sd",
            "fitcli fit data.csv -f 'log(price) ~ size*city' --anova",
            "zcat log.csv.gz | fitcli fit -y ms -x bytes --quantile 0.95 --format json",
        ),
    ),
    "cost": Command(
        summary="Show the cost J of parameters that you choose, or score a model.",
        options=(CostOptions, ScreenOptions),
        run=_reporting(jobs.cost),
        everyday=("theta", "model", "target", "features", "curve", "family", "loss", "where", "figure", "format"),
        examples=(
            "fitcli cost data.csv --theta 1.5,0.1 --theta 1.9,0.6",
            "fitcli cost data.csv --theta intercept=1.5,x=0.1",
            "fitcli cost new.csv --model model.json",
        ),
    ),
    "sweep": Command(
        summary="Draw the cost J along one parameter, or over two.",
        options=(SweepOptions, ScreenOptions),
        run=_reporting(jobs.sweep),
        everyday=(
            *("param", "range", "hold", "alpha", "iters"),
            *("target", "features", "curve", "loss", "plot", "figure", "format"),
        ),
        examples=(
            "fitcli sweep data.csv",
            "fitcli sweep data.csv --param theta1 --range 0:2 --hold theta0=0",
            "fitcli sweep data.csv --param theta0 --param theta1 --alpha 0.1",
            "fitcli sweep data.csv --plot surface --figure bowl.png",
        ),
        details="With --alpha, or any other option of descent, the swept parameters descend, and their steps are "
        "drawn on J.",
    ),
    "explore": Command(
        summary="Steer θ with the keys or the mouse, and watch descent on J.",
        options=(ExploreOptions,),
        run=_explore,
        everyday=("target", "features", "curve", "param", "family", "loss", "alpha", "init", "no_scale"),
        examples=(
            "fitcli explore data.csv",
            "fitcli explore data.csv -x area --no-scale",
            "fitcli explore data.csv -x hours --family logistic --loss squared",
            "fitcli explore data.csv --curve 'a*exp(-t/tau)+c' --param a --param tau",
        ),
        details="The rows and the present line are on the left, J is on the right, and the keys are listed below. "
        "On leaving, it prints the command of fit that repeats the last run.",
        echoes_options=True,
    ),
    "compare": Command(
        summary="Compare models, losses, methods or step sizes on the same rows.",
        options=(CompareOptions, ScreenOptions),
        run=_reporting(jobs.compare),
        everyday=(
            *("target", "features", "formula", "degree", "curve", "loss", "l1", "alpha"),
            *("cv", "estimates", "figure", "format"),
        ),
        examples=(
            "fitcli compare data.csv --degree 1:6 --cv 5",
            "fitcli compare data.csv --alpha 0.001,0.01,0.1",
            "fitcli compare data.csv -f 'y ~ a' -f 'y ~ a + b' --estimates",
            "fitcli compare data.csv --curve exponential --curve power",
        ),
        more_examples=(
            "fitcli compare data.csv --l1 path --cv 5",
            "fitcli compare data.csv --alpha 0.1,0.5,1.8 --plot path",
            "fitcli compare data.csv --loss squared,absolute,huber",
            "fitcli compare data.csv --theta 1.5,0.1 --theta 1.9,0.6",
        ),
        details="Give several values for an option, and every combination becomes a candidate. "
        "--method, --alpha, --momentum, --batch-size, --degree, --loss, --quantile, --delta, --l1 and --l2 take lists "
        "joined by commas. In place of a list, --l1 and --l2 take the word path, which chooses values from the data. "
        "Repeat --terms, -f, --curve or --init for each of their values.",
    ),
    "predict": Command(
        summary="Apply a saved model to new rows, or solve it for x.",
        options=(PredictOptions, ScreenOptions),
        run=_predict,
        everyday=("at", "step", "inverse", "by", "interval", "level", "format"),
        examples=(
            "fitcli fit data.csv --save model.json",
            "fitcli predict model.json new.csv > predicted.csv",
            "fitcli predict model.json --at conc=15 --interval prediction",
            "fitcli predict model.json --at conc=0..50 --step 5",
            "fitcli predict model.json --inverse 1.5",
        ),
        details="MODEL is a file written by fit --save. The rows come back as CSV, with the predictions added.",
        takes_model=True,
    ),
}


def _file_behind(stream: TextIO) -> tuple[int, int] | None:
    try:
        return identity(stream.fileno())
    except OSError:  # a stream in memory
        return None


def check_redirections(arguments: list[str], given: Given) -> None:
    """`>> data.csv` would feed a file to itself, and `--save log 2>> log` would erase the log."""
    report, messages = _file_behind(sys.stdout), _file_behind(sys.stderr)
    inputs = [*arguments, *given.get("validate", [])]
    if "model" in given:
        inputs.append(given["model"])
    if report and report in map(identity, inputs):
        raise UsageError("the output is redirected to one of the inputs", "write it to another file")
    for option in ("save", "trace", "figure"):
        path = given.get(option)
        if path in (None, "-") or descriptor_named(path) == _STDERR:
            continue
        if report and identity(path) == report:
            raise UsageError(f"--{option} {path} is where the report is redirected", "choose another name")
        if messages and identity(path) == messages:
            raise UsageError(f"--{option} {path} is where the messages are redirected", "choose another name")
