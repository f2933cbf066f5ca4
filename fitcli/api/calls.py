"""The calls that the package exports. Their keywords are the commands' long options, with _ for -.

`data` is a path, several paths, a mapping of columns, or anything with `__arrow_c_stream__`.
What would be exit 1 or 2 raises FitError; a fit that can't be trusted comes back with its `status`.
"""

import os
from collections.abc import Collection, Mapping
from typing import Any, Unpack, overload

from fitcli.api import jobs
from fitcli.api.job_reports import (
    CompareReport,
    CostReport,
    FitReport,
    FittedModel,
    GroupsReport,
    LoadedModel,
    SweepReport,
)
from fitcli.errors import UsageError
from fitcli.fitting import model_file
from fitcli.options.commands import CompareOptions, CostOptions, FitOptions, GroupOptions, Path, SweepOptions
from fitcli.options.option import Option, checked, declared, refuse
from fitcli.options.shared import DescentOptions, Texts
from fitcli.threads import working


def _request(data: Any, options: Mapping[str, Any], *groups: type) -> jobs.Request:
    """Checks a call's keywords, which are those of some groups of options."""
    known = declared(*groups)
    values = {
        name: _by_name(name, value, known[name], data) if name in known else value for name, value in options.items()
    }
    given = checked(known, values)
    return jobs.Request(data, given, wants_screen=True, shows_plots="plot" in given, is_from_python=True)


def _by_name(keyword: str, value: Any, option: Option, data: Any) -> Any:
    """Where an option takes a column's name, the column itself may stand for it, as in weights=frame.hours."""
    if not option.takes_columns or isinstance(value, str) or not isinstance(value, Collection):
        return value
    if (name := _name_in(data, value)) is not None:
        return name
    if all(isinstance(item, str) for item in value) and (option.many or len(value) < 2):
        return value
    raise UsageError(
        f"{keyword} takes the name of a column or an expression, but was given {len(value):,} values",
        f'add them to the data as a column and pass {keyword}="its_name"; text such as "1/x^2" is computed for you',
    )


def _name_in(data: Any, column: Any) -> str | None:
    """The values must match, as 1/frame.hours is still named hours."""
    if isinstance(data, Mapping):
        return next((name for name, values in data.items() if values is column), None)
    name = getattr(column, "name", None)
    is_own = isinstance(name, str) and name in getattr(data, "columns", ()) and type(data[name]) is type(column)
    return name if is_own and data[name].equals(column) else None


@overload
def fit(
    data: Any, model_formula: str | None = None, *, by: None = None, share: None = None, **options: Unpack[FitOptions]
) -> FitReport: ...


@overload
def fit(
    data: Any, model_formula: str | None = None, *, by: Texts, share: None = None, **options: Unpack[FitOptions]
) -> GroupsReport: ...


@overload
def fit(
    data: Any, model_formula: str | None = None, *, by: Texts | None = None, share: Texts, **options: Unpack[FitOptions]
) -> FitReport: ...


def fit(data: Any, model_formula: str | None = None, **options: Any) -> FitReport | GroupsReport:
    """Fit a model such as "y ~ x". By default the last column is the target.

    With `by` there is a fit for each group, unless `share` makes one joint fit of them.
    """
    if model_formula is not None:
        if not isinstance(model_formula, str):
            hint = 'the data comes first, with y among its columns, as in fit(data, "y ~ x")'
            raise UsageError("the second argument must be a formula", hint)
        refuse(options, ["formula"], "together with a formula as the second argument")
        options["formula"] = model_formula
    return jobs.run(jobs.fit, _request(data, options, FitOptions, GroupOptions))


def cost(data: Any, **options: Unpack[CostOptions]) -> CostReport:
    """J, MSE and the gradient of each `theta`; or of a `model`, which is a result of fit, or of load, or a file."""
    model = options.get("model")
    if not isinstance(model, FittedModel):
        return jobs.run(jobs.cost, _request(data, options, CostOptions))
    request = _request(data, {**options, "model": None}, CostOptions)
    return jobs.run(jobs.cost, request._replace(given={**request.given, "model": model.model}))


def sweep(data: Any, **options: Unpack[SweepOptions]) -> SweepReport:
    """J along one parameter, or over two."""
    request = _request(data, options, SweepOptions)
    if request.given.keys() & declared(DescentOptions):  # which is best seen on the plot
        request = request._replace(shows_plots=True)
    return jobs.run(jobs.sweep, request)


def compare(data: Any, **options: Unpack[CompareOptions]) -> CompareReport:
    """Methods, models or fixed lines side by side. Every combination of the lists given is a candidate."""
    return jobs.run(jobs.compare, _request(data, options, CompareOptions))


def load(path: Path) -> LoadedModel:
    """A model that `save` or `fitcli fit --save` wrote."""
    with working():
        return LoadedModel(model_file.load(os.fspath(path)))
