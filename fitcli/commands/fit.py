"""fit: one model, on all the rows or on each group of them."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

from fitcli.arrays import Array
from fitcli.core.inference.covariance import Covariance
from fitcli.dataset.dataset import Dataset
from fitcli.dataset.design import Design
from fitcli.dataset.read import read
from fitcli.dataset.several_targets import with_targets_stacked
from fitcli.errors import UsageError
from fitcli.fitting.advice import model_advice, partial_testing_notice, tests_serial_correlation
from fitcli.fitting.methods import settle_methods, solve, summarise_with_intervals
from fitcli.fitting.models import build_model, model_class
from fitcli.fitting.models.base import Model
from fitcli.fitting.planning import plan_models, settle_baselines
from fitcli.fitting.solution import Failure, Solution, precision_failure
from fitcli.fitting.standard_errors import choose_covariance, settle_errors
from fitcli.fitting.summary import Fit, Heading
from fitcli.options.option import Given, refuse
from fitcli.options.output import is_animated
from fitcli.options.spec import Method, Source, Spec, single_method, single_model
from fitcli.progress import Progress

if TYPE_CHECKING:
    from fitcli.commands.cross_validation import LearningCurve
    from fitcli.commands.descents import Descents, StepTable
    from fitcli.commands.plot_data import PlotData
    from fitcli.fitting.models.shared_model import SharingTest
    from fitcli.fitting.saved_model import SavedModel

StepWriter = Callable[[bool, Array, Array, Array], None]  # whether there is an intercept; steps' numbers, J and θ

MOST_DRAWN_GROUPS = 384  # the wells of a large plate
_INFLUENTIAL_ROWS = 5
_OF_STEPS = {"cost", "path", "steps", "frames"}  # the plots that need a method that takes steps
_PLOT_DIGITS = 3  # as many as a picture can show


class InfluentialRow(NamedTuple):
    source: str
    line: int
    residual: float
    leverage: float
    distance: float  # Cook's


class FitResult(NamedTuple):
    """The result of fit, with groups as an axis: without --by there is just one fit."""

    heading: Heading
    fits: list[Fit]
    notices: list[str]
    failure: Failure | None  # why there is no answer to trust; among groups, only if none has one
    dataset: Dataset  # without its rows

    # What the plots need.
    plots: tuple[str, ...] = ()
    plot_data: "tuple[PlotData, ...]" = ()  # one for each fit, if they are drawn
    descents: "Descents | None" = None
    steps: "StepTable | None" = None
    learning: "LearningCurve | None" = None
    influential: tuple[InfluentialRow, ...] = ()

    # Under --share there is one joint fit.
    parts: "FitResult | None" = None  # the same as a curve for each group, which is how it is saved and drawn
    sharing: "SharingTest | None" = None

    @property
    def by(self) -> str | None:
        return self.dataset.groups.column if self.dataset.groups and not self.parts else None

    def model_to_save(self) -> "SavedModel | Failure":
        from fitcli.fitting.saved_model import model_to_save

        if self.parts is None:
            return model_to_save(self.dataset, self.heading, self.fits)
        model = self.failure or self.parts.model_to_save()
        if isinstance(model, Failure) or self.heading.parameters.names != self.parts.heading.parameters.names:
            return model
        # With everything shared, a prediction needs no group.
        return type(model)({"": model.first._replace(rows=self.fits[0].rows, ranges=self.dataset.ranges)})


def fit(
    source: Source, given: Given, *, wants_plots: bool, wants_model: bool, trace: StepWriter | None = None
) -> FitResult:
    """Plan the read from the table's columns, read once, and fit."""
    if is_animated(given):  # which only descent can use
        given = {"method": ["gd"], **given}
    spec, method = single_model(given), single_method(given)
    table, spec = with_targets_stacked(source.open(), spec)
    if is_grouped := "by" in spec.roles:
        refuse(given, ["trace"], "together with --by or several targets")
    (spec,), plan = plan_models(table, [spec])
    if is_grouped and plan.formulas[0].effects:
        refuse(given, ["save"], "to the absorbed effects of several groups", "save one group, chosen with --where")
    kind = model_class(spec, plan.formulas[0])
    (method,) = settle_methods([method], kind, spec)
    covariance = choose_covariance(kind, spec, method)
    with_interval_kind(spec, covariance)  # so that it is refused before the read
    if spec.share:
        from fitcli.fitting.models.shared_model import check_sharing

        check_sharing(spec, method, is_grouped)
    plots = _plots(given, kind, spec, method) if wants_plots or "plot" in given else ()
    if "steps" in plots or (method.name != "gd" and _OF_STEPS & {*plots}):  # or it may take a short cut
        method = method._replace(is_watched=True)

    plan = plan._replace(
        rows=plan.rows or method.batch_size is not None or (covariance is not None and covariance.needs_rows),
        few_passes=(plan.few_passes or not plan.rows) and method.batch_size is None and not is_grouped,
        places="residuals" in plots or spec.curve is not None,
        sample=bool(plots),
        run=tests_serial_correlation(spec, covariance),
        writes_out=plan.writes_out or method.batch_size is not None or "learning" in plots,
        group_ranges=wants_model or bool(plots),
    )
    dataset = read(table, plan)
    settle_baselines([spec], dataset)
    spec, covariance = settle_errors(kind, spec, method, dataset)
    spec = with_interval_kind(spec, covariance)

    if spec.share:
        result = _fit_jointly(spec, dataset, method, covariance, plots)
    elif is_grouped:
        result = _fit_each_group(spec, dataset, method, covariance, plots, source.progress)
    else:
        result = _fit_all_rows(build_model(spec, Design.of(dataset)), method, covariance, plots, source.progress, trace)
    dataset.forget_rows()
    return result


def with_interval_kind(spec: Spec, covariance: Covariance | None) -> Spec:
    """The spec with profile or Wald intervals chosen. A plain linear fit has no choice, and is spared the import."""
    if not (spec.curve or spec.ci):
        return spec
    from fitcli.fitting.intervals import with_kind_of_intervals

    return with_kind_of_intervals(spec, covariance)


def _plots(given: Given, kind: type[Model], spec: Spec, method: Method) -> tuple[str, ...]:
    """The plots that were asked for, or else those that suit the method.

    Besides the names that --plot takes, "linked" puts the rows beside J where it can, and "frames" animates them.
    """
    usual = ("fit", "cost", "linked") if method.name == "gd" else ("fit",)
    plots = (*given.get("plot", usual), *(["frames"] if is_animated(given) else []))
    asked = {plot: f"--plot {plot}" for plot in given.get("plot", ()) if plot != "fit"}
    asked |= {"frames": "a GIF"} if "frames" in plots else {}
    for plot, option in asked.items():
        if "by" in spec.roles:
            raise UsageError(
                f"{option} can't apply together with --by or several targets", "pick one group with --where"
            )
        if plot in _OF_STEPS and method.name not in kind.stepping_methods:
            raise UsageError(
                f"{option} can't apply to a direct solve, which takes no steps",
                "use --method gd" if "gd" in kind.methods else "fitcli sweep shows J",
            )
    if {"path", "learning"} & {*plots} and not kind.has_direct_method:
        raise UsageError(f"--plot path and --plot learning can't apply to {kind.described(spec)}")
    return plots


def _fit_all_rows(
    model: Model,
    method: Method,
    covariance: Covariance | None,
    plots: tuple[str, ...],
    progress: Progress,
    trace: StepWriter | None,
) -> FitResult:
    solution = solve(model, method, progress=progress, trace=trace and partial(trace, model.parameters.has_intercept))
    dataset = model.design.dataset
    solution, fit = summarise_with_intervals(model, solution, covariance, method)
    fit.notices[:0] = model.notices
    if fit.table is not None:
        fit.notices.extend(model_advice(model))
    result = FitResult(Heading.of(model, covariance), [fit], fit.notices, fit.failure, dataset)
    return _with_plots(result, model, method, solution, plots, progress) if plots else result


def _with_plots(
    result: FitResult, model: Model, method: Method, solution: Solution, plots: tuple[str, ...], progress: Progress
) -> FitResult:
    from fitcli.commands.plot_data import PlotData

    (fit,) = result.fits
    if fit.table is not None and model.digits(of_errors=False) < _PLOT_DIGITS:
        result.notices.append("there is no plot, as precision runs out when this fit is evaluated")
        return result
    plot_data = PlotData.of(model)
    result = result._replace(plots=plots, plot_data=(plot_data,))
    if solution.history and {"linked", "path", "steps", "frames"} & {*plots}:
        from fitcli.commands.descents import lone_descent, step_table

        result = result._replace(
            descents=lone_descent(model, method, solution.history, plot_data, plots),
            steps=step_table(model, method, solution.history) if "steps" in plots else None,
        )
    if "learning" in plots and model.design.formula.effects:
        result.notices.append("there is no learning curve, as held-out rows may have levels with no fitted effect")
    elif "learning" in plots and fit.table is not None:
        from fitcli.commands.cross_validation import learning_curve

        result = result._replace(learning=learning_curve(model, solution, plot_data.sample, progress))
        if result.learning is None:
            result.notices.append("there is no learning curve, as the rows are too few to fit subsets of them")
    if "residuals" in plots:
        result = result._replace(influential=_influential(model, solution, result.heading.covariance, fit))
    return result


def _influential(
    model: Model, solution: Solution, covariance: Covariance | None, fit: Fit
) -> tuple[InfluentialRow, ...]:
    """The rows whose removal would move the fit most."""
    variance = fit.uncertainty.variance if fit.uncertainty else None
    if covariance is None or variance is None or not variance > 0 or not model.family.has_one_predictor:
        return ()
    if precision_failure(model.digits()) or model.design.formula.effects:  # whose leverage is not known
        return ()
    from fitcli.core.inference.sandwich import most_influential

    fitted = model.at_minimum(solution)
    fitted = fitted._replace(cov_factor=covariance.hessian_factor(fitted))
    found = most_influential(fitted, model.family, variance=float(variance), count=_INFLUENTIAL_ROWS)
    rows = zip(*(field.tolist() for field in found), strict=True)
    return tuple(InfluentialRow(*model.design.dataset.place(place), *rest) for place, *rest in rows)


def _fit_each_group(
    spec: Spec,
    dataset: Dataset,
    method: Method,
    covariance: Covariance | None,
    plots: tuple[str, ...],
    progress: Progress,
) -> FitResult:
    from fitcli.fitting.groups import any_group_model, fit_groups, groups_failure, groups_notices

    fits, model = fit_groups(spec, dataset, method, covariance, progress), any_group_model(spec, dataset)
    notices = [
        *model.notices,
        *groups_notices(fits, model.names),
        *partial_testing_notice(dataset, [fit.notices for fit in fits]),
        *model_advice(model),
    ]
    result = FitResult(Heading.of(model, covariance), fits, notices, groups_failure(fits), dataset, plots)
    return _with_plot_data(result, model)


def _with_plot_data(result: FitResult, model: Model) -> FitResult:
    if not result.plots or len(result.fits) > MOST_DRAWN_GROUPS or result.heading.effects:
        return result
    from fitcli.commands.plot_data import PlotData

    return result._replace(plot_data=PlotData.of_groups(model, result.fits))


def _fit_jointly(
    spec: Spec, dataset: Dataset, method: Method, covariance: Covariance | None, plots: tuple[str, ...]
) -> FitResult:
    from fitcli.fitting.models.shared_model import shared_model

    model = shared_model(spec, Design.of(dataset))
    heading = Heading.of(model, covariance)._replace(curve=model.curve)
    solution, fit = summarise_with_intervals(model, model.solve(method), covariance, method)
    fit.notices[:0] = model.notices
    if sharing := None if fit.failure else model.sharing_test(solution):
        fit = fit._replace(tests=[sharing.test, *(fit.tests or ())])
        if covariance and not covariance.is_model_based:
            fit.notices.append("the test of sharing is not robust; for one that is, use --share none with --test")
    of_a_group = heading._replace(parameters=model.pooled.parameters, terms=model.pooled.names, derived=())
    parts = FitResult(of_a_group, model.parts(fit), [], fit.failure, dataset, plots)
    parts = _with_plot_data(parts, model.pooled)
    return FitResult(heading, [fit], fit.notices, fit.failure, dataset, plots, parts=parts, sharing=sharing)
