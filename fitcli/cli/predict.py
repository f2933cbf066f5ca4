from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING, Any

from fitcli.api.files import check_outputs
from fitcli.cli.commands import input_paths
from fitcli.cli.output import Output, end_when_reader_leaves
from fitcli.commands.predict import Predictor, PredictRequest, given_row
from fitcli.errors import UsageError, quote
from fitcli.fitting.model_file import load
from fitcli.fitting.spec import USUAL_LEVEL, Source
from fitcli.options.option import Given, declared, refuse
from fitcli.options.reading import InputOptions, read_options

if TYPE_CHECKING:
    from fitcli.commands.inverse import InverseResult
    from fitcli.render.terminal.screen import Screen


def predict(saved: str, files: list[str], given: Given) -> None:
    inverse, interval = given.get("inverse"), given.get("interval")
    with Output(given, "csv" if inverse is None else "table") as output:
        request = PredictRequest(interval, given.get("level", USUAL_LEVEL), given.get("weights"))
        cells = _cells(given.get("at", []))
        if inverse is None and interval is None:
            refuse(given, ["level"], "without --interval")
        if interval == "confidence" or (inverse is None and interval is None):
            refuse(given, ["weights"], "without --interval prediction")
        if cells or inverse is not None:
            if files:
                raise UsageError("--at and --inverse take no FILE")
            refuse(given, declared(InputOptions).keys() - {"decimal", "date_format", "na", "not_na"}, "without a file")
        check_outputs([saved])
        model, options = load(saved), read_options(given)
        if inverse is not None:
            from fitcli.commands.inverse import invert

            _report_inverse(output, invert(model, inverse, cells, request, options))
            return
        if cells:
            table = given_row(model, cells, options, request)
        else:
            source = Source(input_paths(files), options._replace(live=True), output.progress)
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

    output.render(table, lambda: documents.inverse_json(result), lambda: documents.inverse_csv(result))
    output.conclude(result.notices, result.failure)


def _report_rows(output: Output, predictor: "Predictor", classes: tuple[str, ...] | None) -> None:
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

    output.render(table, json, csv)
    output.conclude(predictor.notices())
