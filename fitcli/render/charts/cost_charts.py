"""Charts of J: against steps, against the number of rows, and over one or two parameters."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np

from fitcli.arrays import Array
from fitcli.core.solvers.driver import History
from fitcli.render.charts.axes import Axis, log_axis
from fitcli.render.charts.chart import Chart, Heights, Series, round_levels
from fitcli.render.text import steps_text, theta_symbol

if TYPE_CHECKING:
    from fitcli.commands.cross_validation import LearningCurve
    from fitcli.commands.landscape import Surface

_ROUNDING = 1e-14  # of J; a smaller height above the minimum is noise
_MOST_DIVERGING_STEPS = 12  # more would only paint the valley over
_MOST_DESCRIBED_RUNS = 4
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
    """J at each step. If the `least` J is known, the height above it is drawn, where a steady rate is straight."""
    series = []
    for index, (label, history) in enumerate(runs):
        costs = history.costs
        if least is not None:
            costs = np.maximum(costs - least, _ROUNDING * least)
        series.append(Series("line", history.numbers, costs, label, index))
    lengths = [max(int(history.numbers[-1]), 1) for _, history in runs]
    is_uneven = max(lengths) > 30 * min(lengths) or (least is None and all(_falls_early(run) for _, run in runs))
    y = cost_axis("J" if least is None else "J above its minimum", np.concatenate([each.y for each in series]), 50)
    steps = np.concatenate([history.numbers for _, history in runs])
    x = log_axis("step", steps)._replace(gap=None) if is_uneven else Axis("step", "whole")
    return Chart(x, y, series, equation=_account(dict(runs)))


def _account(runs: Mapping[str, History]) -> str:
    """States the steps and the α of each of a few runs, since a figure has no table beside it."""
    if len(runs) > _MOST_DESCRIBED_RUNS:
        return ""
    texts = {label: steps_text(run) + (", diverged" if run.has_diverged else "") for label, run in runs.items()}
    return "\n".join(text if len(runs) == 1 else f"{label.split()[0]}: {text}" for label, text in texts.items())


def learning_chart(curve: "LearningCurve") -> Chart:
    sizes = curve.sizes.astype(float)
    series = [
        Series("scores", sizes, curve.training, "training"),
        Series("scores", sizes, curve.held_out, "held out", 1),
    ]
    x = Axis("rows fitted", "log" if sizes[-1] >= 10 * sizes[0] else "whole")
    y = cost_axis("J", np.append(curve.training, curve.held_out), 30)
    return Chart(x, y, series, caption="medians over random splits of the rows")


def surface_chart(surface: "Surface", runs: Mapping[str, History]) -> Chart:
    """J over one or two parameters, with the path of each run. A run has the index that its line over the rows has."""
    axes = [
        Axis(name, limits=(float(grid[0]), float(grid[-1])))
        for name, grid in zip(_axis_names(surface), surface.grids, strict=True)
    ]
    series: list[Series] = []
    notes, is_lone = ["J of a sample of the rows"] * surface.is_of_sample, len(runs) == 1
    for index, (label, run) in enumerate(parts_to_draw(surface, runs).items(), 1):
        x, y = _places(surface, run)
        series.append(Series("path", x, y, label, index, is_numbered=is_lone and run.has_diverged))
        series.append(Series("start", x[:1], y[:1], "start" if is_lone else ""))
        if is_lone and len(run.numbers) < len(runs[label].numbers):
            notes.append(f"drawn up to step {run.numbers[-1]:,}")
    caption, equation = "; ".join(notes), _account(runs)
    (at, cost), label = surface.grid_minimum, "lowest here"
    if surface.lowest is not None and surface.holds_lowest:
        label, at = "minimum", surface.lowest.tolist()
    series.append(Series("best", np.array(at[:1]), np.array(at[1:] or [cost]), label))
    if len(axes) == 1:
        y_axis = Axis("J", limits=_range_below_the_wall(surface.costs))
        line = Series("line", surface.grids[0], surface.costs)
        return Chart(axes[0], y_axis, [line, *series], equation=equation, caption=caption)
    x, y = surface.grids
    heights = Heights("J", x, y, surface.costs, round_levels(surface.costs), surface.is_convex)
    return Chart(axes[0], axes[1], series, heights=heights, equation=equation, caption=caption)


def with_ends(chart: Chart, surface: "Surface", runs: Mapping[str, History], *, are_named: bool = True) -> Chart:
    """The chart of that surface, with a point where each run ends. A point is in the legend in place of the start."""
    series = [each._replace(label="") if each.role == "start" else each for each in chart.series]
    for index, (label, run) in enumerate(parts_to_draw(surface, runs).items(), 1):
        x, y = _places(surface, run)
        series.append(Series("current", x[-1:], y[-1:], label if are_named else "", index))
    return chart._replace(series=series)


def parts_to_draw(surface: "Surface", runs: Mapping[str, History]) -> dict[str, History]:
    """All of each run, unless it diverged: then its first steps, up to one that is off the surface."""
    most, parts = _MOST_DIVERGING_STEPS if len(runs) == 1 else _MOST_DIVERGING_STEPS // 2, dict(runs)
    for label, run in runs.items():
        if run.has_diverged:
            is_inside = surface.contains(surface.place(run.thetas[: most - 1]))
            parts[label] = run.first(int(np.append(is_inside, False).argmin()) + 1)
    return parts


def _places(surface: "Surface", run: History) -> tuple[Array, Array]:
    """The x and y of each step on the chart. Along one parameter, a step is drawn at its own J."""
    places = surface.place(run.thetas)
    return places[:, 0], run.costs if len(surface.grids) == 1 else places[:, 1]


def _axis_names(surface: "Surface") -> list[str]:
    if surface.is_of_curve:
        return [f"{term}, scaled" if surface.coordinates else term for term in surface.terms]
    notes = ["standardised"] * len(surface.terms) if surface.coordinates else surface.terms
    return [f"{theta_symbol(name)} ({note})" for name, note in zip(surface.parameters, notes, strict=True)]


def _range_below_the_wall(costs: Array) -> tuple[float, float] | None:
    costs = costs[np.isfinite(costs)]
    if not len(costs):
        return None
    lowest, typical = float(costs.min()), float(np.quantile(costs, 0.75))
    is_walled = lowest < lowest + _WALL * (typical - lowest) < costs.max()
    return lowest, lowest + 4 * (typical - lowest) if is_walled else float(costs.max())
