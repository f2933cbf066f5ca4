"""Charts of J: against steps, against the number of rows, and over one or two parameters."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from fitcli.arrays import Array
from fitcli.core.solvers.driver import History
from fitcli.render.charts.axes import Axis
from fitcli.render.charts.chart import Chart, Heights, Series, round_levels
from fitcli.render.text import theta_symbol

if TYPE_CHECKING:
    from fitcli.commands.cross_validation import LearningCurve
    from fitcli.commands.landscape import Surface

_ROUNDING = 1e-14  # of J; a smaller height above the minimum is noise
_WALL = 30  # J that rises to this many times its typical height is cut off, so that the valleys can be seen


def cost_axis(name: str, costs: Array, ratio: float) -> Axis:
    """A log axis if the largest cost is more than `ratio` times the smallest."""
    positive = costs[np.isfinite(costs) & (costs > 0)]
    return Axis(name, "log" if len(positive) > 1 and positive.max() > ratio * positive.min() else "number")


def _falls_early(run: History) -> bool:
    """Whether all that can be seen happens in the first tenth of a long run."""
    later = run.costs[run.numbers >= run.numbers[-1] / 10]
    return bool(run.numbers[-1] > 200 and abs(later[0] - later[-1]) < 0.02 * min(later[-1], run.costs[0] - later[-1]))


def steps_chart(runs: Sequence[tuple[str, History]], least: float | None = None) -> Chart:
    """With the `least` J known, the height above it is drawn, on which a steady rate is a straight line."""
    series = []
    for index, (label, history) in enumerate(runs):
        costs = history.costs
        if least is not None:
            costs = np.where(costs - least > _ROUNDING * least, costs - least, np.nan)
        series.append(Series("line", history.numbers, costs, label, index))
    lengths = [max(int(history.numbers[-1]), 1) for _, history in runs]
    is_uneven = max(lengths) > 30 * min(lengths) or (least is None and all(_falls_early(run) for _, run in runs))
    y = cost_axis("J" if least is None else "J above its minimum", np.concatenate([each.y for each in series]), 50)
    return Chart(Axis("step", "log" if is_uneven else "whole"), y, series)


def learning_chart(curve: "LearningCurve") -> Chart:
    sizes = curve.sizes.astype(float)
    series = [
        Series("scores", sizes, curve.training, "training"),
        Series("scores", sizes, curve.held_out, "held out", 1),
    ]
    x = Axis("rows fitted", "log" if sizes[-1] >= 10 * sizes[0] else "whole")
    y = cost_axis("J", np.append(curve.training, curve.held_out), 30)
    return Chart(x, y, series, caption="medians over random splits of the rows")


def surface_chart(surface: "Surface", *, in_perspective: bool = False) -> Chart:
    axes = []
    for name, term, grid in zip(surface.parameters, surface.terms, surface.grids, strict=True):
        label = term if surface.is_of_curve else f"{theta_symbol(name)} ({term})"
        axes.append(Axis(label, limits=(float(grid[0]), float(grid[-1]))))
    at, cost = surface.grid_minimum
    label, path = "lowest here", surface.path
    if surface.lowest is not None and surface.holds_lowest:
        label, at = "minimum", surface.lowest.tolist()
    if len(axes) == 1:
        (x,) = surface.grids
        series = [Series("line", x, surface.costs)]
        if path is not None:
            series.append(
                Series("path", path[:, 0], np.interp(path[:, 0], x, surface.costs, np.nan, np.nan), "descent", 1)
            )
        series.append(Series("best", np.array(at), np.array([cost]), label))
        return Chart(axes[0], Axis("J", limits=_below_the_wall(surface.costs)), series)
    series = []
    if path is not None:
        series += [
            Series("path", path[:, 0], path[:, 1], "descent", 1),
            Series("start", path[:1, 0], path[:1, 1], "start"),
        ]
    series.append(Series("best", np.array(at[:1]), np.array(at[1:]), label))
    x, y = surface.grids
    heights = Heights("J", x, y, surface.costs, round_levels(surface.costs), surface.is_convex)
    return Chart(axes[0], axes[1], series, heights=heights, in_perspective=in_perspective)


def _below_the_wall(costs: Array) -> tuple[float, float] | None:
    costs = costs[np.isfinite(costs)]
    if not len(costs):
        return None
    lowest, typical = float(costs.min()), float(np.quantile(costs, 0.75))
    top = lowest + _WALL * (typical - lowest)
    return (lowest, lowest + 4 * (typical - lowest)) if lowest < top < costs.max() else None
