"""Each job, from checked options to a report. A job imports its command only when it runs."""

import os
from contextlib import ExitStack
from typing import Any, NamedTuple, TypeVar

from fitcli.api.files import atomic_file, check_outputs
from fitcli.api.report import Report
from fitcli.api.reports import CompareReport, CostReport, FitReport, GroupsReport, SweepReport
from fitcli.arrays import Array
from fitcli.options.option import Given
from fitcli.options.reading import read_options
from fitcli.options.spec import Source
from fitcli.progress import Progress, unwatched

_OUTPUTS = ("trace", "save", "figure")
_OTHER_INPUTS = ("model", "validate")

SomeReport = TypeVar("SomeReport", bound=Report)


class Request(NamedTuple):
    """A call from the command line or from Python: its data, its options, and how it will use the answer."""

    data: Any
    given: Given
    wants_screen: bool  # the report will be shown to a person
    shows_plots: bool  # with its plots
    wants_model: bool = False
    may_draw_later: bool = False  # as a result's figure() does
    progress: Progress = unwatched

    @property
    def wants_plots(self) -> bool:
        return self.shows_plots or self.may_draw_later or "figure" in self.given

    def source(self) -> Source:
        return Source(self.data, read_options(self.given), self.progress)

    def check_files(self) -> None:
        """Before any data is read, so that a slip costs no wait."""
        inputs = [path for data in (self.data, *map(self.given.get, _OTHER_INPUTS)) for path in _paths(data)]
        check_outputs(inputs, **{name: self.given.get(name) for name in _OUTPUTS})

    def finished(self, report: SomeReport) -> SomeReport:
        """With its figure written, if one was asked for."""
        report.given, report.shows_plots = self.given, self.shows_plots
        if "figure" in self.given:
            self.progress("drawing", 0, None)
            report.write_figure(self.given["figure"])
        return report


def _paths(data: Any) -> list[str]:
    """The files that some data comes from."""
    items = data if isinstance(data, list | tuple) else [data]
    return [os.fspath(item) for item in items if isinstance(item, str | os.PathLike)]


def fit(request: Request) -> FitReport | GroupsReport:
    from fitcli.commands.fit import fit
    from fitcli.render.documents.results import trace_csv

    given = request.given
    request.check_files()
    with ExitStack() as stack:
        file = stack.enter_context(atomic_file(given["trace"])) if "trace" in given else None

        def write_steps(has_intercept: bool, numbers: Array, costs: Array, thetas: Array) -> None:
            if file:
                file.write(trace_csv(numbers, costs, thetas, has_intercept))

        result = fit(
            request.source(),
            given,
            wants_plots=request.wants_plots,
            wants_model="save" in given or request.wants_model,
            trace=write_steps if file else None,
        )
    report = FitReport(result) if result.by is None else GroupsReport(result)
    if "save" in given:
        report.save_if_trusted(given["save"])
    return request.finished(report)


def cost(request: Request) -> CostReport:
    from fitcli.commands.cost import cost

    request.check_files()
    wants_sample = request.wants_screen or request.wants_plots
    result = cost(request.source(), request.given, wants_sample=wants_sample, wants_map=request.wants_plots)
    return request.finished(CostReport(result))


def sweep(request: Request) -> SweepReport:
    from fitcli.commands.sweep import sweep

    request.check_files()
    result = sweep(request.source(), request.given, wants_pictures=request.wants_plots)
    return request.finished(SweepReport(result, as_surface=request.given.get("plot") == "surface"))


def compare(request: Request) -> CompareReport:
    from fitcli.commands.compare import compare

    request.check_files()
    return request.finished(CompareReport(compare(request.source(), request.given, wants_sample=request.wants_plots)))
