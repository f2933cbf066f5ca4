from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from fitcli.cli import values
from fitcli.cli.files import check_outputs
from fitcli.cli.options import Files, InputOptions, Level, OutputOptions, Weights, option
from fitcli.cli.output import Output, end_when_reader_leaves
from fitcli.errors import UsageError, quote

if TYPE_CHECKING:
    from fitcli.commands.inverse import InverseResult
    from fitcli.commands.predict import Predictor
    from fitcli.render.terminal.screen import Screen

EXAMPLES = (
    "fitcli predict model.json new.csv > predicted.csv",
    "fitcli predict model.json --at conc=15 --interval prediction",
    "fitcli predict model.json --inverse 1.5",
)


def predict(
    *,
    saved: Annotated[str, typer.Argument(metavar="MODEL", help="A file written by fit --save.", show_default=False)],
    files: Files = None,
    at: Annotated[
        list[str] | None, option("Question", "--at", "NAME=VALUE", "One point instead of a file. Repeatable.")
    ] = None,
    inverse: Annotated[
        str | None, option("Question", "--inverse", "Y", "Solve for the x at which the model gives Y.")
    ] = None,
    interval: Annotated[
        Literal["confidence", "prediction"] | None,
        option("Intervals", "--interval", "KIND", "confidence, for the mean, or prediction, for a new row."),
    ] = None,
    level: Level = None,
    weights: Weights = None,
    reading: InputOptions,
    showing: OutputOptions,
) -> None:
    """Apply a saved model to new rows, as CSV, or solve it for x."""
    from fitcli.cli import requests
    from fitcli.commands.predict import Predictor, PredictRequest, given_row
    from fitcli.fitting.model import load

    with Output(showing, "csv" if inverse is None else "table") as output:
        request, cells = PredictRequest(interval, values.level(level), weights), _cells(at or [])
        if inverse is None and interval is None:
            values.refuse("without --interval", level=level)
        if interval == "confidence" or (inverse is None and interval is None):
            values.refuse("without --interval prediction", weights=weights)
        if cells or inverse is not None:
            if files:
                raise UsageError("--at and --inverse take no FILE")
            of_cells = ("decimal", "date_format", "na")
            values.refuse("without a file", **{k: v for k, v in reading._asdict().items() if k not in of_cells})
        check_outputs([saved])
        model = load(saved)
        reading = requests.with_missing(reading, model.missing)
        options = requests.read_options(reading)
        if inverse is not None:
            from fitcli.commands.inverse import invert

            _report_inverse(output, invert(model, inverse, cells, request, options))
            return
        if cells:
            table = given_row(model, cells, options, request)
        else:
            source = requests.input_request(files, reading, output.progress)
            end_when_reader_leaves()
            table = source.open()
        _report_rows(output, Predictor(table, model, request), model.classes)


def _cells(assignments: list[str]) -> dict[str, str]:
    cells = {}
    for text in assignments:
        name, equals, value = text.partition("=")
        if not (equals and name.strip() and value.strip()) or name.strip() in cells:
            raise UsageError(f"--at needs NAME=VALUE, once for each name, not {quote(text)}")
        cells[name.strip()] = value
    return cells


def _report_inverse(output: Output, result: "InverseResult") -> None:
    from fitcli.render.documents import results as documents

    def table(screen: "Screen") -> None:
        from fitcli.render.screens.predict import show_inverse

        show_inverse(screen, result)

    output.report(table, lambda: documents.inverse_json(result), lambda: documents.inverse_csv(result))
    output.conclude(result.notices, result.failure)


def _report_rows(output: Output, predictor: "Predictor", classes: tuple[str, str] | None) -> None:
    from fitcli.render.documents import formats, rows
    from fitcli.render.documents import results as documents

    names = predictor.outputs

    def table(screen: "Screen") -> None:
        from fitcli.render.screens.predict import show_predictions

        show_predictions(screen, predictor.blocks(lambda block: block, echo=True), predictor.headings, names, classes)

    def json() -> Iterator[Any]:
        runs = predictor.blocks(partial(rows.json_rows, names=names, classes=classes or ()), echo=False)
        yield from formats.json_stream({}, "predictions", runs)
        yield formats.json_tail(documents.notices_key(predictor.notices()))

    def csv() -> Iterator[Any]:
        header = formats.csv_rows([predictor.headings + predictor.output_headings], output.verbatim)
        lines = partial(rows.csv_lines, names=names, classes=classes or (), verbatim=output.verbatim)
        for block in predictor.blocks(lines, echo=True):
            yield from header  # only once the first block is known to be good
            yield block
        yield from header

    output.report(table, json, csv)
    output.conclude(predictor.notices())
