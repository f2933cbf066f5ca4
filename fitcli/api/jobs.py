"""Each job, from checked options to a report. A job imports its command only when it runs."""

import os
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from fitcli.api.files import atomic_file, check_outputs
from fitcli.api.report import Report
from fitcli.api.reports import CompareReport, CostReport, FitReport, GroupsReport, SweepReport
from fitcli.arrays import Array
from fitcli.errors import UsageError
from fitcli.fitting.spec import DIRECT, Source, inference_spec, method_specs, model_specs, single_method, single_model
from fitcli.options.option import Given, declared, refuse
from fitcli.options.reading import read_options
from fitcli.options.shared import ConstraintOptions, DescentOptions, ModelOptions
from fitcli.progress import Progress, unwatched
from fitcli.render.text import USUAL_DIGITS

if TYPE_CHECKING:
    from fitcli.commands.fit import FitSpec


_OUTPUTS = ("trace", "save", "figure")
_OTHER_INPUTS = ("model", "validate")

SomeReport = TypeVar("SomeReport", bound=Report)


class Request(NamedTuple):
    data: Any
    given: Given
    wants_screen: bool  # the report will be shown to a person
    shows_plots: bool  # with its plots
    wants_model: bool = False
    progress: Progress = unwatched

    @property
    def wants_plots(self) -> bool:
        return self.shows_plots or "figure" in self.given

    def source(self, data: Any = None) -> Source:
        return Source(self.data if data is None else data, read_options(self.given), self.progress)

    def check_files(self) -> None:
        """Before any data is read, so that a slip costs no wait."""
        inputs = [path for data in (self.data, *map(self.given.get, _OTHER_INPUTS)) for path in _paths(data)]
        check_outputs(inputs, **{name: self.given.get(name) for name in _OUTPUTS})

    def finished(self, report: SomeReport) -> SomeReport:
        report.shows_plots = self.shows_plots
        if "figure" in self.given:
            self.progress("drawing", 0, None)
            report.write_figure(self.given["figure"], self.given.get("digits", USUAL_DIGITS))
        return report


def _paths(data: Any) -> list[str]:
    """The files that some data comes from."""
    items = data if isinstance(data, list | tuple) else [data]
    return [os.fspath(item) for item in items if isinstance(item, str | os.PathLike)]


def fit(request: Request) -> FitReport | GroupsReport:
    from fitcli.commands.fit import FitSpec

    given = request.given
    request.check_files()
    usual_plots = None if request.wants_plots else ()
    spec = FitSpec(
        model=single_model(given),
        method=single_method(given),
        inference=inference_spec(given),
        plots=tuple(given["plot"]) if "plot" in given else usual_plots,
        wants_model="save" in given or request.wants_model,
    )
    report = _fit_groups(request, spec) if "by" in given else _traced_fit(request, spec)
    if "save" in given:
        report.save_if_trusted(given["save"])
    return request.finished(report)


def _fit_groups(request: Request, spec: "FitSpec") -> GroupsReport:
    from fitcli.commands.groups import fit_groups

    refuse(request.given, ["trace"], "together with --by")
    if others := [plot for plot in spec.plots or () if plot != "fit"]:
        raise UsageError(f"--plot {others[0]} can't apply together with --by", "pick one group with --where")
    return GroupsReport(fit_groups(request.source(), spec))


def _traced_fit(request: Request, spec: "FitSpec") -> FitReport:
    from fitcli.commands.fit import fit
    from fitcli.render.documents.results import trace_csv

    with ExitStack() as stack:
        file = stack.enter_context(atomic_file(request.given["trace"])) if "trace" in request.given else None

        def write_steps(has_intercept: bool, numbers: Array, costs: Array, thetas: Array) -> None:
            if file:
                file.write(trace_csv(numbers, costs, thetas, has_intercept))

        return FitReport(fit(request.source(), spec, write_steps if file else None))


def cost(request: Request) -> CostReport:
    from fitcli.commands.cost import cost_of_model, cost_of_thetas

    given, wants_scene = request.given, request.wants_screen or request.wants_plots
    request.check_files()
    if "model" in given:
        from fitcli.fitting.model_file import load

        fixed = [name for name in declared(ModelOptions) if name != "where"]
        refuse(given, ["theta", *fixed], "together with --model, which fixes the terms and their values")
        result = cost_of_model(request.source(), load(given["model"]), given.get("where"), wants_scene=wants_scene)
    elif "theta" in given:
        result = cost_of_thetas(request.source(), single_model(given), given["theta"], wants_scene=wants_scene)
    else:
        raise UsageError("there are no parameters to cost", "give them, as in --theta 1.5,0.1, or a saved --model")
    return request.finished(CostReport(result))


def _swept_parameters(given: Given) -> tuple[str | int, ...]:
    if "plot" not in given:
        return tuple(given.get("param", ["theta1"]))
    if len(given.get("param", ())) == 1:
        raise UsageError(
            f"--plot {given['plot']} needs two parameters", "give --param twice, or none for the first two"
        )
    return tuple(given.get("param", [0, 1]))


def sweep(request: Request) -> SweepReport:
    from fitcli.commands.sweep import SweepSpec, sweep

    given = request.given
    request.check_files()
    parameters, steps = _swept_parameters(given), tuple(given.get("steps", ()))
    if len(parameters) > 2:
        raise UsageError("a sweep takes one --param or two")
    if max(len(given.get("range", ())), len(steps)) > len(parameters):
        raise UsageError("there are more --range or --steps than --param", "name each parameter, as in --param theta0")
    descent = None
    if given.keys() & declared(DescentOptions):
        if not request.wants_plots:
            hint = "fitcli fit --trace lists its steps"
            refuse(given, declared(DescentOptions), "without the plot, on which descent is drawn", hint)
        refuse(given, ["hold"], "together with descent, which moves every parameter")
        descent = single_method({**given, "method": ["gd"]})
    spec = SweepSpec(
        model=single_model({name: value for name, value in given.items() if name != "hold"}),
        parameters=parameters,
        ranges=tuple(given.get("range", ())),
        steps=steps * len(parameters) if len(steps) == 1 else steps,
        holds=tuple(given.get("hold", ())),
        descent=descent,
        wants_pictures=request.wants_plots,
    )
    return request.finished(SweepReport(sweep(request.source(), spec), as_surface=given.get("plot") == "surface"))


def compare(request: Request) -> CompareReport:
    from fitcli.commands.compare import CompareSpec, compare, compare_lines

    given = request.given
    request.check_files()
    if "theta" in given:
        fitting = ["terms", "cv", "validate", "method", *declared(DescentOptions, ConstraintOptions)]
        refuse(given, fitting, "to fixed lines, which are not fitted")
        result = compare_lines(request.source(), single_model(given), given["theta"], wants_scene=request.wants_plots)
        return request.finished(CompareReport(result))
    if "validate" in given:
        refuse(given, ["cv"], "together with --validate, which takes the place of folds")
    if "cv" not in given and "batch_size" not in given:
        refuse(given, ["seed"], "without --cv or --batch-size, as nothing else is random")
    models = model_specs(given)
    has_one_model = len(models) == 1 and models[0].path is None
    has_nothing_to_vary = has_one_model and not given.keys() & {"method", "alpha", "momentum", "batch_size", "init"}
    spec = CompareSpec(
        models=models,
        methods=method_specs({**given, "method": [DIRECT, "gd"]} if has_nothing_to_vary else given),
        folds=given.get("cv", 0),
        seed=given.get("seed", 0),
        validation=request.source(given["validate"]) if "validate" in given else None,
        wants_scenes=request.wants_plots,
    )
    return request.finished(CompareReport(compare(request.source(), spec)))
