from typing import TYPE_CHECKING, Annotated

from fitcli import limits
from fitcli.cli import values
from fitcli.cli.options import DescentOptions, Files, InputOptions, ModelOptions, OutputOptions, option
from fitcli.cli.output import Output
from fitcli.errors import UsageError, quote

if TYPE_CHECKING:
    from fitcli.render.terminal.screen import Screen

EXAMPLES = (
    "fitcli sweep data.csv",
    "fitcli sweep data.csv --param theta1 --range 0:2 --hold theta0=0",
    "fitcli sweep data.csv --param theta0 --param theta1 --alpha 0.1",
)


def sweep(
    *,
    files: Files = None,
    param: Annotated[
        list[str] | None,
        option("Sweep", "--param", "NAME", "theta1 (default), another theta, or a term. Twice for contours."),
    ] = None,
    ranges: Annotated[
        list[str] | None, option("Sweep", "--range", "LOW:HIGH", "One for each --param. Default: around the minimum.")
    ] = None,
    steps: Annotated[
        list[str] | None, option("Sweep", "--steps", "N", "Points along each parameter, ends included.")
    ] = None,
    hold: Annotated[
        list[str] | None, option("Sweep", "--hold", "NAME=VALUE", "Fix another parameter. Default: its fitted value.")
    ] = None,
    model: ModelOptions,
    descent: DescentOptions,
    reading: InputOptions,
    showing: OutputOptions,
) -> None:
    """Show J along one parameter, or its contours over two. --alpha draws descent on them."""
    from fitcli.cli import requests
    from fitcli.commands.sweep import SweepRequest, sweep
    from fitcli.render.documents import results as documents

    with Output(showing) as output:
        parameters = tuple(param or ["theta1"])
        if len(parameters) > 2:
            raise UsageError("a sweep takes one --param or two")
        if max(len(ranges or ()), len(steps or ())) > len(parameters):
            raise UsageError(
                "there are more --range or --steps than --param", "name each parameter, as in --param theta0"
            )
        wanted, method = requests.single_model(model), None
        if values.given(**descent._asdict()):
            if not output.has_plots:
                values.refuse(
                    "without the plot, on which descent is drawn",
                    "fitcli fit --trace lists its steps",
                    **descent._asdict(),
                )
            values.refuse("together with descent, which moves every parameter", hold=hold)
            method = requests.single_method("gd", descent, wanted)
        counts = tuple(values.whole(2, limits.SWEEP_POINTS)(text, "--steps") for text in steps or ())
        request = SweepRequest(
            wanted, parameters, tuple(map(_range, ranges or ())), counts, tuple(hold or ()), method, output.has_plots
        )
        source = requests.input_request(files, reading, output.progress)
        result = sweep(source, request)

        def table(screen: "Screen") -> None:
            from fitcli.render.screens.cost import show_sweep

            show_sweep(screen, result)

        output.report(table, lambda: documents.sweep_json(result), lambda: documents.sweep_csv(result))
        output.conclude(result.notices, result.failure)


def _range(text: str) -> tuple[float, float]:
    ends = [values.real("two numbers, as in 0:2", lambda value: True)(end, "--range") for end in text.split(":")]
    if len(ends) != 2 or not ends[0] < ends[1]:
        raise UsageError(f"--range needs LOW:HIGH with LOW below HIGH, not {quote(text)}")
    return ends[0], ends[1]
