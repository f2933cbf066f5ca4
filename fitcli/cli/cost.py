from typing import TYPE_CHECKING, Annotated

from fitcli.cli.files import check_outputs
from fitcli.cli.options import Files, InputOptions, ModelOptions, OutputOptions, Thetas, option
from fitcli.cli.output import Output
from fitcli.cli.values import refuse
from fitcli.errors import UsageError

if TYPE_CHECKING:
    from fitcli.render.terminal.screen import Screen

EXAMPLES = (
    "fitcli cost data.csv --theta 1.5,0.1 --theta 1.9,0.6",
    "fitcli cost data.csv --theta intercept=1.5,x=0.1",
    "fitcli cost new.csv --model model.json",
)


def cost(
    *,
    files: Files = None,
    theta: Thetas = None,
    saved: Annotated[
        str | None, option("Parameters", "--model", "MODEL", "A saved model, to score on this data.")
    ] = None,
    model: ModelOptions,
    reading: InputOptions,
    showing: OutputOptions,
) -> None:
    """Show J, MSE and the gradient of given parameters, or of a saved model."""
    from fitcli.cli import requests
    from fitcli.commands.cost import cost_of_model, cost_of_thetas
    from fitcli.fitting.model import load
    from fitcli.render.documents import results as documents

    with Output(showing) as output:
        if saved is None and not theta:
            raise UsageError("there are no parameters to cost", "give them, as in --theta 1.5,0.1, or a saved --model")
        if saved is None:
            source = requests.input_request(files, reading, output.progress)
            result = cost_of_thetas(source, requests.single_model(model), theta or [], output.format == "table")
        else:
            refuse("together with --model, which fixes the terms and their values", theta=theta, **model._asdict())
            check_outputs([saved])
            scored = load(saved)
            source = requests.input_request(files, requests.with_missing(reading, scored.missing), output.progress)
            result = cost_of_model(source, scored, output.format == "table")

        def table(screen: "Screen") -> None:
            from fitcli.render.screens.cost import show_costs

            show_costs(screen, result, output.has_plots)

        output.report(table, lambda: documents.cost_json(result), lambda: documents.cost_csv(result))
        output.conclude(result.notices)
