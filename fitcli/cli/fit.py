from contextlib import ExitStack
from typing import TYPE_CHECKING, Annotated

from fitcli.cli import values
from fitcli.cli.files import atomic_file, check_outputs
from fitcli.cli.options import (
    DescentOptions,
    Files,
    InputOptions,
    Level,
    MethodName,
    ModelOptions,
    OutputOptions,
    option,
)
from fitcli.cli.output import Output
from fitcli.errors import UsageError

if TYPE_CHECKING:
    from fitcli.arrays import Array
    from fitcli.commands.fit import FitRequest
    from fitcli.fitting.spec import Input
    from fitcli.render.terminal.screen import Screen

PLOTS = ("fit", "cost", "path", "residuals", "qq")
EXAMPLES = (
    "fitcli fit data.csv",
    "fitcli fit data.csv --method gd --alpha 0.01 --plot path",
    "fitcli fit data.csv -y passed --family logistic --save model.json",
    "zcat log.csv.gz | fitcli fit -y ms -x 'bytes + cat(region)' --format json",
)


def fit(
    *,
    files: Files = None,
    model: ModelOptions,
    by: Annotated[str | None, option("Model", "--by", "COLUMN", "Fit each group of this column on its own.")] = None,
    method: MethodName = None,
    descent: DescentOptions,
    level: Level = None,
    robust: Annotated[bool, option("Intervals", "--robust", None, "HC3 standard errors, for uneven noise.")] = False,
    reading: InputOptions,
    showing: OutputOptions,
    plot: Annotated[str | None, option("Output", "--plot", "LIST", f"Any of {', '.join(PLOTS)}.", *PLOTS)] = None,
    trace: Annotated[str | None, option("Output", "--trace", "FILE", "Write each step's J and theta as CSV.")] = None,
    save: Annotated[str | None, option("Output", "--save", "MODEL", "Write the model, for predict and cost.")] = None,
) -> None:
    """Fit a linear or logistic model, with its coefficients, errors and plots."""
    from fitcli.cli import requests
    from fitcli.commands.fit import FitRequest
    from fitcli.fitting.report import Inference

    with Output(showing) as output:
        wanted = requests.single_model(model)
        how = requests.single_method(method, descent, wanted, needs_steps=trace is not None)
        without_errors = {
            "to a penalised fit": wanted.l2 > 0,
            "to squared loss on a sigmoid": wanted.family == "logistic" and wanted.loss == "squared",
            "to mini-batch descent": how.batch_size is not None,
        }
        for reason in filter(without_errors.get, without_errors):
            values.refuse(f"{reason}, which has no standard errors", robust=robust, level=level)
        if wanted.sigma:
            values.refuse("together with --sigma, which says that the errors are known", robust=robust)
        if not output.has_plots:
            values.refuse("together with --no-plot" if showing.no_plot else f"to --format {output.format}", plot=plot)
        plots = values.each(plot, "--plot", values.choice(*PLOTS))
        if {"cost", "path"} & {*plots} and wanted.family == "linear" and how.name != "gd":
            raise UsageError(
                "--plot cost and --plot path can't apply to a direct solve, which takes no steps", "add --method gd"
            )
        inference = Inference(values.level(level), robust, wanted.sigma is not None)
        source = requests.input_request(files, reading, output.progress)
        check_outputs(source.paths, trace=trace, save=save)
        if by is not None:
            values.refuse("together with --by", plot=plot, trace=trace, save=save)
            _fit_groups(output, source, FitRequest(wanted, how, inference), by)
        else:
            shown = tuple(plots or ["fit", "cost"] * output.has_plots)
            _fit_one(output, source, FitRequest(wanted, how, inference, shown, save is not None), trace, save)


def _fit_one(output: Output, source: "Input", request: "FitRequest", trace: str | None, save: str | None) -> None:
    from fitcli.commands.fit import fit
    from fitcli.render.documents import results as documents

    with ExitStack() as stack:
        file = stack.enter_context(atomic_file(trace)) if trace else None

        def write_steps(numbers: "Array", costs: "Array", thetas: "Array") -> None:
            if file:
                file.write(documents.trace_csv(numbers, costs, thetas, request.model.intercept))

        result = fit(source, request, write_steps if file else None)
    if save and result.model:
        from fitcli.fitting.model import to_json

        with atomic_file(save) as saved:
            saved.write(to_json(result.model).encode())
    elif save:
        result.fit.notices.append(f"{save} was not written, as there is no fit to trust")

    def table(screen: "Screen") -> None:
        from fitcli.render.screens.fit import show_fit

        show_fit(screen, result, request.plots)

    output.report(table, lambda: documents.fit_json(result), lambda: documents.fit_csv(result, output.verbatim))
    output.conclude(result.fit.notices, result.fit.failure)


def _fit_groups(output: Output, source: "Input", request: "FitRequest", by: str) -> None:
    from fitcli.commands.groups import fit_groups
    from fitcli.render.documents import results as documents

    result = fit_groups(source, request, by)

    def table(screen: "Screen") -> None:
        from fitcli.render.screens.fit import show_groups

        show_groups(screen, result)

    output.report(table, lambda: documents.groups_json(result), lambda: documents.groups_csv(result, output.verbatim))
    output.conclude(result.notices, result.failure)
