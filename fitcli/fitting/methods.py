"""Which method applies to a model, and the model solved by it."""

from collections.abc import Sequence

import numpy as np

from fitcli.arrays import Array
from fitcli.core.inference.covariance import Covariance
from fitcli.core.solvers.driver import Trace
from fitcli.errors import UsageError, counted, listed
from fitcli.fitting.models.base import Model
from fitcli.fitting.solution import Solution, precision_failure
from fitcli.fitting.summary import Fit, summarise
from fitcli.options.spec import DIRECT, Method, Spec
from fitcli.options.values import either
from fitcli.progress import Progress, unwatched

_STEPS_TO_SHOW = 1000  # of a descent that was asked for, though it leads nowhere


def default_method(kind: type[Model], spec: Spec) -> str:
    """The model's direct method, or gradient descent if the loss has several minima, so that the start chooses."""
    return kind.methods[0] if spec.loss.is_convex else "gd"


def settle_methods(methods: Sequence[Method], kind: type[Model], spec: Spec) -> list[Method]:
    """The distinct methods, each with its name filled in and checked against the kind of model.

    Options of iteration, such as --iters, are kept only for the methods that take steps. If none does, they are
    refused.
    """
    settled = []
    for method in methods:
        name = kind.methods[0] if method.name == DIRECT else method.name or default_method(kind, spec)
        if method.name is None and method.step_options and name not in kind.stepping_methods:
            name = "gd" if "gd" in kind.methods else name
        if name not in kind.methods:
            raise UsageError(
                f"--method {name} can't apply to {kind.described(spec)}",
                f"use --method {either(kind.methods)}, or leave out the method and its options",
            )
        if method.batch_size and (spec.curve or not spec.family.has_one_predictor):
            raise UsageError(f"--batch-size can't apply to {kind.described(spec)}")
        settled.append(method._replace(name=name) if name in kind.stepping_methods else Method(name))
    if methods[0].step_options and not any(method.step_options for method in settled):
        hint = "use --method gd" if "gd" in kind.methods else f"{kind.described(spec)} is solved in one go"
        raise UsageError(f"{methods[0].step_options[0]} can't apply to --method {settled[0].name}", hint)
    return list(dict.fromkeys(settled))


def solve(
    model: Model, method: Method | None = None, *, progress: Progress = unwatched, trace: Trace | None = None
) -> Solution:
    """Minimises the model's J by a method, or by the model's default one."""
    method = method or Method(default_method(type(model), model.spec))
    assert method.name is not None
    model.progress = progress

    def follow(numbers: Array, costs: Array, thetas: Array) -> None:
        progress("descending", float(numbers[-1]), method.iters)
        if trace:
            trace(numbers, costs, thetas)

    uses_doubles = method.name == "gd" or model.needs_rows
    if uses_doubles and (failure := precision_failure(model.digits())):
        nowhere = np.zeros(len(model.names))
        return Solution(method.name, "imprecise", model.working(nowhere), nowhere, np.nan, failure=failure)
    if model.missing_minimum:
        return _without_minimum(model, method, follow)
    return _run(model, method, follow)


def _run(model: Model, method: Method, trace: Trace) -> Solution:
    if method.name != "gd":
        return model.solve(method, trace)
    from fitcli.fitting.gradient_descent import Descent

    return model.judged(Descent(model, method).run(trace))


def _without_minimum(model: Model, method: Method, trace: Trace) -> Solution:
    """The failed solution of a model whose J has no minimum.

    Any steps that were asked for are still taken, so that they can be watched.
    """
    assert model.minimum is not None and method.name is not None
    solution = model.minimum._replace(method=method.name, iterations=0, history=None, notices=())
    if method.is_watched or method.iters is not None:
        if method.name == "gd" and method.iters is None:
            method = method._replace(iters=_STEPS_TO_SHOW)
        solution = _run(model, method, trace)
        theta = listed(f"{value:.6g}" for value in solution.theta)
        solution = solution._replace(
            notices=(f"after {counted(solution.iterations, 'step')} θ is {theta}, which is no estimate",)
        )
    return solution._replace(status="separated", cost=np.nan, failure=model.missing_minimum)


def summarise_with_intervals(
    model: Model, solution: Solution, covariance: Covariance | None, method: Method
) -> tuple[Solution, Fit]:
    """The solution and its `Fit`, with profile intervals if the spec asks for them.

    The solution changes if a profile comes upon a lower minimum.
    """
    if model.spec.ci != "profile":
        return solution, summarise(model, solution, covariance)
    from fitcli.fitting.intervals import profiled

    return profiled(model, solution, covariance, method)
