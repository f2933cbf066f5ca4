"""The calls that the package exports. Their keywords are the commands' long options, with _ for -.

`data` is a path, several paths, a mapping of columns, or anything with `__arrow_c_stream__`.
What would be exit 1 or 2 raises FitError; a fit that can't be trusted comes back with its `status`.
"""

import os
from typing import Any, Unpack, overload

from fitcli.api import jobs
from fitcli.api.models import FittedModel
from fitcli.api.reports import CompareReport, CostReport, FitReport, GroupsReport, SweepReport
from fitcli.fitting import model_file
from fitcli.options.commands import CompareOptions, CostOptions, FitOptions, GroupOption, Path, SweepOptions
from fitcli.options.option import Given, checked, declared
from fitcli.options.shared import DescentOptions
from fitcli.threads import working


def _request(data: Any, given: Given) -> jobs.Request:
    return jobs.Request(data, given, wants_screen=True, shows_plots="plot" in given, wants_model=True)


@overload
def fit(data: Any, *, by: None = None, **options: Unpack[FitOptions]) -> FitReport: ...


@overload
def fit(data: Any, *, by: str, **options: Unpack[FitOptions]) -> GroupsReport: ...


def fit(data: Any, *, by: str | None = None, **options: Unpack[FitOptions]) -> FitReport | GroupsReport:
    """Fit a model, or with `by` one for each group."""
    with working():
        return jobs.fit(_request(data, checked(declared(FitOptions, GroupOption), {**options, "by": by})))


def cost(data: Any, **options: Unpack[CostOptions]) -> CostReport:
    """J, MSE and the gradient of each `theta`, or of a saved `model`."""
    with working():
        return jobs.cost(_request(data, checked(declared(CostOptions), options)))


def sweep(data: Any, **options: Unpack[SweepOptions]) -> SweepReport:
    """J along one parameter, or over two."""
    with working():
        request = _request(data, checked(declared(SweepOptions), options))
        if request.given.keys() & declared(DescentOptions):  # which shows only on the plot
            request = request._replace(shows_plots=True)
        return jobs.sweep(request)


def compare(data: Any, **options: Unpack[CompareOptions]) -> CompareReport:
    """Methods, models or fixed lines side by side. Every combination of the lists given is a candidate."""
    with working():
        return jobs.compare(_request(data, checked(declared(CompareOptions), options)))


def load(path: Path) -> FittedModel:
    """A model that `save` or `fitcli fit --save` wrote."""
    with working():
        return FittedModel(model_file.load(os.fspath(path)))
