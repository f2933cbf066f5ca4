"""The one loop that runs a solver: it applies a stopping rule, keeps a history, and feeds the trace."""

from collections.abc import Callable, Iterator
from typing import Literal, NamedTuple, Protocol

import numpy as np

from fitcli.arrays import Array

Status = Literal["converged", "iteration_limit", "diverged", "separated", "stalled", "unbounded", "imprecise"]
_HISTORY = 2000  # steps recorded before the record starts to thin


class Curvature(NamedTuple):
    """What Newton's method knows at a point."""

    step: Array
    decrement: float  # twice the fall in J that the step promises
    is_positive_definite: bool
    cov_factor: Array  # F Fᵀ is the inverse Hessian
    all_margins_positive: bool


class Steps(NamedTuple):
    """A run of iterates, a row each. Iterate 0 is the start."""

    numbers: Array
    points: Array  # in the solver's own coordinates
    costs: Array
    curvature: Curvature | None = None

    @property
    def newton_view(self) -> Curvature:
        assert self.curvature is not None
        return self.curvature

    def cut(self, rows: slice | Array) -> "Steps":
        return Steps(self.numbers[rows], self.points[rows], self.costs[rows], self.curvature)


class Stop(NamedTuple):
    row: int  # among the steps that the rule was shown
    status: Status


class Rule(Protocol):
    def stop(self, steps: Steps, thetas: Array) -> Stop | None:
        """The first of these steps at which to stop, and why."""

    def verdict(self, steps: Steps, thetas: Array) -> Status:
        """The status of a run that ends with the last of these steps because its count is up."""


class History(NamedTuple):
    """A thinned record of a run, with its first steps and its last."""

    numbers: Array
    costs: Array
    thetas: Array  # only of the parameters that were watched


class Run(NamedTuple):
    status: Status
    last: Steps  # the final iterate alone
    history: History


Trace = Callable[[Array, Array, Array], None]  # numbers, costs, thetas


def drive(
    solver: Iterator[Steps],
    rule: Rule,
    to_theta: Callable[[Array], Array],
    *,
    most: int,
    exactly: bool = False,
    watched: slice | Array = slice(2),
    trace: Trace | None = None,
) -> Run:
    """Run until the rule says stop or `most` steps are done. With `exactly`, only a failure stops it sooner."""
    kept: list[History] = []
    seen = 0
    for steps in solver:
        steps = steps.cut(slice(int(np.searchsorted(steps.numbers, most, side="right"))))
        thetas = to_theta(steps.points)
        stop = rule.stop(steps, thetas)
        if stop and exactly and stop.status not in ("diverged", "separated"):
            stop = None
        if stop is None and steps.numbers[-1] >= most:
            stop = Stop(len(thetas) - 1, rule.verdict(steps, thetas))
        if stop:
            steps, thetas = steps.cut(slice(stop.row + 1)), thetas[: stop.row + 1]
        if trace:
            trace(steps.numbers, steps.costs, thetas)
        # The record thins as the run grows, so a late step stands for more steps than an early one.
        order = np.arange(seen, seen + len(thetas))
        seen += len(thetas)
        stride = 1 << (seen // _HISTORY).bit_length()
        chosen = order % stride == 0
        chosen[-1] |= stop is not None
        kept.append(History(steps.numbers[chosen], steps.costs[chosen], thetas[chosen][:, watched]))
        if stop:
            history = History(*map(np.concatenate, zip(*kept, strict=True)))
            return Run(stop.status, steps.cut(slice(-1, None)), history)
    raise AssertionError("a solver never runs out of steps")
