"""The five commands: what --help says of each, and how each runs its job."""

import sys
from collections.abc import Callable
from typing import NamedTuple

from fitcli.api import jobs
from fitcli.api.report import Report
from fitcli.cli.output import Output
from fitcli.errors import UsageError
from fitcli.options.commands import CompareOptions, CostOptions, FitOptions, GroupOption, SweepOptions
from fitcli.options.option import Given, refuse
from fitcli.options.output import ScreenOptions
from fitcli.options.predict import PredictOptions


class Command(NamedTuple):
    help: str
    examples: tuple[str, ...]
    options: tuple[type, ...]
    run: Callable[[list[str], Given], None]  # from its arguments and its options
    takes_model: bool = False  # as its first argument


def input_paths(files: list[str]) -> list[str]:
    paths = files or ["-"]
    if "-" in paths and (sys.stdin is None or sys.stdin.isatty()):
        raise UsageError("there is no data to read", "name a file, or pipe one in")
    if paths.count("-") > 1:
        raise UsageError("standard input can be read only once")
    return paths


def _reporting(job: Callable[[jobs.Request], Report]) -> Callable[[list[str], Given], None]:
    def run(files: list[str], given: Given) -> None:
        with Output(given) as output:
            if not output.has_plots and "figure" not in given:
                reason = "together with --no-plot" if "no_plot" in given else f"to --format {output.format}"
                refuse(given, ["plot"], reason, "--figure FILE writes the plots to a file")
            request = jobs.Request(
                data=input_paths(files),
                given=given,
                wants_screen=output.is_for_people,
                shows_plots=output.has_plots,
                progress=output.progress,
            )
            output.report(job(request))

    return run


def _predict(arguments: list[str], given: Given) -> None:
    from fitcli.cli.predict import predict

    predict(arguments[0], arguments[1:], given)


COMMANDS = {
    "fit": Command(
        help="Fit a line, a curve or a classifier, with its errors and plots.",
        examples=(
            "fitcli fit data.csv",
            "fitcli fit data.csv --method gd --alpha 0.01 --plot path",
            "fitcli fit data.csv --curve 'a*exp(-t/tau)+c' --save model.json",
            "fitcli fit data.csv --curve 4pl --by plate --figure fits.svg",
            "fitcli fit data.csv -f 'log(price) ~ size*city' --anova",
            "zcat log.csv.gz | fitcli fit -y ms -x bytes --quantile 0.95 --format json",
        ),
        options=(FitOptions, GroupOption, ScreenOptions),
        run=_reporting(jobs.fit),
    ),
    "cost": Command(
        help="Show J and the gradient of given parameters, or score a saved model.",
        examples=(
            "fitcli cost data.csv --theta 1.5,0.1 --theta 1.9,0.6",
            "fitcli cost data.csv --theta intercept=1.5,x=0.1",
            "fitcli cost new.csv --model model.json",
        ),
        options=(CostOptions, ScreenOptions),
        run=_reporting(jobs.cost),
    ),
    "sweep": Command(
        help="Show J along one parameter, or over two. --alpha draws descent on it.",
        examples=(
            "fitcli sweep data.csv",
            "fitcli sweep data.csv --param theta1 --range 0:2 --hold theta0=0",
            "fitcli sweep data.csv --param theta0 --param theta1 --alpha 0.1",
            "fitcli sweep data.csv --plot surface --figure bowl.png",
        ),
        options=(SweepOptions, ScreenOptions),
        run=_reporting(jobs.sweep),
    ),
    "compare": Command(
        help="Set methods, models, losses or fixed lines side by side.\n\n"
        "--method, --alpha, --momentum, --batch-size, --degree, --loss, --quantile, --delta, --l1 and --l2 take lists "
        "joined by commas, and a penalty takes the word path. --terms, -f, --curve and --init repeat. "
        "Every combination is a candidate.",
        examples=(
            "fitcli compare data.csv --alpha 0.001,0.01,0.1",
            "fitcli compare data.csv --degree 1:6 --cv 5",
            "fitcli compare data.csv --l1 path --cv 5",
            "fitcli compare data.csv --loss squared,absolute,huber",
            "fitcli compare data.csv --theta 1.5,0.1 --theta 1.9,0.6",
        ),
        options=(CompareOptions, ScreenOptions),
        run=_reporting(jobs.compare),
    ),
    "predict": Command(
        help="Apply a saved model to new rows, as CSV, or solve it for x.",
        examples=(
            "fitcli predict model.json new.csv > predicted.csv",
            "fitcli predict model.json --at conc=15 --interval prediction",
            "fitcli predict model.json --inverse 1.5",
        ),
        options=(PredictOptions, ScreenOptions),
        run=_predict,
        takes_model=True,
    ),
}
