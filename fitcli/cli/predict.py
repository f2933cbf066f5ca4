"""The predict command."""

import os

from fitcli.api import predictions
from fitcli.cli.commands import input_paths
from fitcli.cli.output import Output, end_when_reader_leaves
from fitcli.fitting.model_file import load_any
from fitcli.fitting.spec import Source
from fitcli.options.option import Given
from fitcli.options.reading import read_options


def predict(saved: str, files: list[str], given: Given) -> None:
    is_inverse = "inverse" in given
    # Without a FILE the rows come from standard input, unless the options themselves hold the question.
    has_data = bool(files) or "by" in given or not (is_inverse or "at" in given)
    with Output(given, "table" if is_inverse else "csv") as output:
        predictions.check_question(given, has_data=has_data)
        model, options = load_any(saved), read_options(given)
        paths = input_paths(files) if has_data else None
        if paths and not is_inverse:
            options = options._replace(live=any(map(_may_stall, paths)))
            end_when_reader_leaves()
        output.report(predictions.predict(model, Source(paths, options, output.progress), given))


def _may_stall(path: str) -> bool:
    """A pipe's rows are answered as they come. A file's may wait for later ones that settle how to read them."""
    return not os.path.isfile(0 if path == "-" else path)
