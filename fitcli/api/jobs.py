"""Each job, from checked options to a report. A job imports its command only when it runs."""

import os
from collections.abc import Callable
from contextlib import nullcontext
from functools import partial
from typing import Any, NamedTuple, TypeVar

from fitcli.api.files import atomic_file, check_outputs
from fitcli.api.job_reports import CompareReport, CostReport, FitReport, GroupsReport, SweepReport
from fitcli.api.report import Report
from fitcli.options.option import Given
from fitcli.options.reading import read_options
from fitcli.options.spec import Source
from fitcli.progress import Progress, unwatched
from fitcli.render.documents.results import write_trace
from fitcli.threads import working

_OUTPUTS = ("trace", "save", "figure")
_OTHER_INPUTS = ("model", "validate")

SomeReport = TypeVar("SomeReport", bound=Report)


class Request(NamedTuple):
    """A call from the command line or from Python: its data, its options, and how it will use the answer."""

    data: Any
    given: Given
    wants_screen: bool  # the report will be shown to a person
    shows_plots: bool  # with its plots
    is_from_python: bool = False  # so it may be asked later for a figure, or to predict
    progress: Progress = unwatched

    @property
    def wants_plots(self) -> bool:
        return self.shows_plots or self.is_from_python or "figure" in self.given

    def source(self) -> Source:
        return Source(self.data, read_options(self.given), self.progress)


def run(job: Callable[[Request], SomeReport], request: Request) -> SomeReport:
    """The job's report, with any figure written. Files are checked before any is read, so that a slip costs no wait."""
    given = request.given
    inputs = [path for data in (request.data, *map(given.get, _OTHER_INPUTS)) for path in _paths(data)]
    check_outputs(inputs, **{name: given.get(name) for name in _OUTPUTS})
    with working():
        report = job(request)
        report.given, report.shows_plots = given, request.shows_plots
        if "figure" in given:
            request.progress("drawing", 0, None)
            report.write_figure(given["figure"])
    return report


def _paths(data: Any) -> list[str]:
    """The files that some data comes from."""
    items = data if isinstance(data, list | tuple) else [data]
    return [os.fspath(item) for item in items if isinstance(item, str | os.PathLike)]


def fit(request: Request) -> FitReport | GroupsReport:
    from fitcli.commands.fit import fit

    given = request.given
    wants_model = "save" in given or request.is_from_python
    with atomic_file(given["trace"]) if "trace" in given else nullcontext() as file:
        trace = partial(write_trace, file) if file else None
        result = fit(request.source(), given, wants_plots=request.wants_plots, wants_model=wants_model, trace=trace)
    report = FitReport(result) if result.by is None else GroupsReport(result)
    if "save" in given:
        report.save_if_trusted(given["save"])
    return report


def cost(request: Request) -> CostReport:
    from fitcli.commands.cost import cost

    wants_sample = request.wants_screen or request.wants_plots
    return CostReport(cost(request.source(), request.given, wants_sample=wants_sample, wants_map=request.wants_plots))


def sweep(request: Request) -> SweepReport:
    from fitcli.commands.sweep import sweep

    return SweepReport(sweep(request.source(), request.given, wants_pictures=request.wants_plots))


def compare(request: Request) -> CompareReport:
    from fitcli.commands.compare import compare

    return CompareReport(compare(request.source(), request.given, wants_sample=request.wants_plots))
