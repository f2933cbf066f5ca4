"""The one loop that runs a solver: it applies a stopping rule, keeps a history, and feeds the trace."""

from collections.abc import Callable, Iterator
from typing import Literal, NamedTuple, Protocol

import numpy as np

from fitcli.arrays import Array
from fitcli.errors import counted

Status = Literal["converged", "iteration_limit", "diverged", "separated", "stalled", "unbounded", "imprecise"]
# The record of a run starts to thin at so many steps, or sooner where the parameters are so many numbers.
_MOST_HISTORY, _LEAST_HISTORY, _HISTORY_NUMBERS = 2000, 20, 200_000
_ESTIMATED_DIGITS = 2  # of a count of steps that is good to 1%


class LocalQuadratic(NamedTuple):
    """The quadratic that matches J at a point, which is all that Newton's method knows there."""

    cost: float
    step: Array  # to its minimum
    decrement: float  # twice the fall in J that the step promises
    is_positive_definite: bool
    cov_factor: Array  # F Fᵀ is the inverse Hessian
    all_margins_positive: bool  # every row is on its own class's side
    by_row: bool  # whether the rows had to be moved into the frame one by one


class Iterates(NamedTuple):
    """Some consecutive iterates of a solver, one in each row. Iterate 0 is the start."""

    numbers: Array
    points: Array  # in the solver's own coordinates
    costs: Array
    quadratic: LocalQuadratic | None = None  # of Newton's method, which yields one iterate at a time
    alpha: float = np.nan  # of gradient descent
    is_leap: bool = False  # the iterates were predicted, and not taken one by one

    def cut(self, rows: slice | Array) -> "Iterates":
        return self._replace(numbers=self.numbers[rows], points=self.points[rows], costs=self.costs[rows])


class Stop(NamedTuple):
    row: int  # among the steps that the rule was shown
    status: Status


class Rule(Protocol):
    def stop(self, steps: Iterates, thetas: Array) -> Stop | None:
        """The first of these steps at which to stop, and why."""

    def verdict(self, steps: Iterates, thetas: Array) -> Status:
        """The status of a run that ends with the last of these steps because its count is up."""


class History(NamedTuple):
    """A thinned record of a run, with its first steps and its last."""

    numbers: Array
    costs: Array
    thetas: Array
    alphas: Array | None = None  # of gradient descent: the α that led to each step
    is_count_exact: bool = True  # after a leap, the numbers are good to about 1%
    has_diverged: bool = False

    @classmethod
    def at(cls, theta: Array, cost: float) -> "History":
        """A run of no steps."""
        return cls(np.zeros(1, int), np.array([cost]), theta[None])

    def first(self, count: int) -> "History":
        alphas = None if self.alphas is None else self.alphas[:count]
        return self._replace(
            numbers=self.numbers[:count], costs=self.costs[:count], thetas=self.thetas[:count], alphas=alphas
        )

    @property
    def rounded_count(self) -> int:
        """The number of steps, to the digits that are known."""
        last = int(self.numbers[-1])
        return last if self.is_count_exact else round(last, _ESTIMATED_DIGITS - len(str(last)))

    @property
    def counted_steps(self) -> str:
        return ("" if self.is_count_exact else "about ") + counted(self.rounded_count, "step")


class SolverRun(NamedTuple):
    """How a solver ended, and the way that it took."""

    status: Status
    last: Iterates  # the final iterate alone
    history: History


Trace = Callable[[Array, Array, Array], None]  # numbers, costs, thetas


def drive(
    solver: Iterator[Iterates],
    rule: Rule,
    to_theta: Callable[[Array], Array],
    *,
    most: int,
    exactly: bool = False,
    trace: Trace | None = None,
) -> SolverRun:
    """Run until the rule says stop or `most` steps are done. With `exactly`, only a failure stops it sooner."""
    kept: list[tuple[Array, ...]] = []
    seen, has_leapt = 0, False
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
        has_leapt |= steps.is_leap
        room = min(max(_HISTORY_NUMBERS // max(thetas.shape[1], 1), _LEAST_HISTORY), _MOST_HISTORY)
        stride = 1 << (seen // room).bit_length()
        chosen = order % stride == 0
        chosen[-1] |= stop is not None
        kept.append((steps.numbers[chosen], steps.costs[chosen], thetas[chosen], np.full(chosen.sum(), steps.alpha)))
        if stop:
            numbers, costs, thetas, alphas = map(np.concatenate, zip(*kept, strict=True))
            history = History(
                numbers=numbers,
                costs=costs,
                thetas=thetas,
                alphas=None if np.isnan(steps.alpha) else alphas,
                is_count_exact=not has_leapt,
                has_diverged=stop.status == "diverged",
            )
            return SolverRun(stop.status, steps.cut(slice(-1, None)), history)
    raise AssertionError("a solver never runs out of steps")
