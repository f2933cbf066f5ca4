"""Descent as a lesson: its paths on the bowls of J, and linked panels of a line over the rows and its point on J."""

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np

from fitcli.arrays import Array
from fitcli.commands.descents import Descents
from fitcli.commands.landscape import Surface
from fitcli.core.solvers.driver import History
from fitcli.render.charts.chart import Chart, Series
from fitcli.render.charts.cost_charts import parts_to_draw, steps_chart, surface_chart, with_ends
from fitcli.render.charts.data_charts import agreement_chart, is_of_one_variable, lines_chart
from fitcli.render.charts.tracing import Subject

if TYPE_CHECKING:
    from fitcli.commands.cost import Guess

BOWL_TITLES = ("in the data's own units", "standardised, as descent sees it")
_SHADOW = "a shadow: the other θ move too, but the map has them at their fitted values"
_MOST_STICKS = 60
_HEADROOM = 0.12  # of the height of the rows, above them and below
_FIRST_FRAMES, _LATER_FRAMES = 16, 24  # a frame for each of the first steps, and then for steps ever further apart


def with_sticks(chart: Chart) -> Chart:
    """A chart of the rows, with a stick from each to the first line: its residual."""
    rows = next((each for each in chart.series if each.role == "data"), None)
    line = next((each for each in chart.series if each.role in ("line", "guide")), None)
    if rows is None or line is None or chart.regions:
        return chart
    stride = -(-len(rows.x) // _MOST_STICKS)
    x, y, is_drawn = rows.x[::stride], rows.y[::stride], ~np.isnan(line.x)
    ends = np.array([y, np.interp(x, line.x[is_drawn], line.y[is_drawn]), np.full(len(x), np.nan)])
    sticks = Series("sticks", x.repeat(3), ends.T.ravel(), "residuals" if stride == 1 else "some residuals")
    return chart._replace(series=[sticks, *chart.series], strip=None)


def path_charts(descents: Descents) -> list[Chart]:
    """The runs on each map, side by side."""
    charts = [surface_chart(surface, descents.runs) for surface in descents.maps]
    if descents.is_shadow:
        charts = [chart._replace(caption="; ".join(filter(None, [chart.caption, _SHADOW]))) for chart in charts]
    if len(charts) == 1:
        return charts
    return [chart._replace(title=BOWL_TITLES[at], is_linked=at > 0) for at, chart in enumerate(charts)]


def linked_map(surface: Surface, runs: Mapping[str, History], line_name: str) -> Chart:
    """For the right of the rows. The legend gives a lone run's point the name that its line has there."""
    chart = surface_chart(surface, runs)
    ends = dict.fromkeys([line_name], *runs.values()) if len(runs) == 1 else runs
    return with_ends(chart, surface, ends, are_named=len(runs) == 1)._replace(is_linked=True)


def guesses_map(surface: Surface, guesses: "Mapping[str, Guess]") -> Chart:
    """For the right of the rows: a point for each guess that lies on this J, whose other θ are the first guess's."""
    (first_label, first), *_ = guesses.items()
    points = {label: History.at(guess.theta, guess.cost) for label, guess in guesses.items()}
    is_on_it = {label: np.array_equal(guess.theta[2:], first.theta[2:]) for label, guess in guesses.items()}
    chart = with_ends(surface_chart(surface, {}), surface, points)
    notes = [chart.caption, f"the other θ are as in {first_label}" if len(first.theta) > 2 else ""]
    series = [each for each in chart.series if is_on_it.get(each.label, True)]
    return chart._replace(series=series, caption="; ".join(filter(None, notes)), is_linked=True)


class RowsPanel:
    """The rows under lines that move, on axes that stay still: they suit the starts and the minimum."""

    def __init__(self, descents: Descents) -> None:
        self._descents = descents
        thetas = {label: run.thetas[0] for label, run in descents.runs.items()}
        widest = self._chart(thetas if descents.best is None else {**thetas, "best": descents.best})
        self._x, self._y = (scale.axis._replace(limits=scale.limits) for scale in widest.scales())
        if widest.y.limits is None and widest.y.kind != "log":  # with room to see a line overshoot
            low, high = widest.scales()[1].limits
            self._y = self._y._replace(limits=(low - _HEADROOM * (high - low), high + _HEADROOM * (high - low)))

    def _chart(self, thetas: Mapping[str, Array]) -> Chart:
        data = self._descents.plot_data
        subjects = [Subject(label, data, self._descents.point(theta)) for label, theta in thetas.items()]
        return lines_chart(subjects, shares_rows=True) if is_of_one_variable(data) else agreement_chart(subjects)

    def at(self, thetas: Mapping[str, Array]) -> Chart:
        """With a line for each θ. A lone one has its residuals."""
        chart = self._chart(thetas)
        series = [each._replace(errors=None) for each in chart.series if each.role != "means"]
        chart = chart._replace(x=self._x, y=self._y, series=series, strip=None)
        return with_sticks(chart) if len(thetas) == 1 else chart


@np.errstate(all="ignore")
def descent_frames(descents: Descents, heading: Callable[[Sequence[History]], str]) -> list[list[Chart]]:
    """The linked panels at each of some steps. `heading` words the runs so far, for the equation of the first panel.

    Where the steps lie on no map, the right panel has J against the step.
    """
    surface = descents.maps[-1] if descents.maps and not descents.is_shadow else None
    runs = parts_to_draw(surface, descents.runs) if surface else descents.runs
    runs = {label: run._replace(has_diverged=False) for label, run in runs.items()}  # what is left is all drawn
    rows, frames = RowsPanel(descents), []
    for step in _frame_steps(max(runs.values(), key=lambda run: run.numbers[-1]).numbers):
        so_far = {label: run.first(int(np.searchsorted(run.numbers, step, "right"))) for label, run in runs.items()}
        left = rows.at({label if len(runs) > 1 else "h": run.thetas[-1] for label, run in so_far.items()})
        right = linked_map(surface, so_far, "h") if surface else _on_the_steps(runs, so_far)
        frames.append([left._replace(equation=heading([*so_far.values()])), right._replace(equation="", caption="")])
    return frames


def _frame_steps(numbers: Array) -> list[int]:
    if len(numbers) <= _FIRST_FRAMES + _LATER_FRAMES:
        return [*numbers.tolist()]
    later = np.geomspace(numbers[_FIRST_FRAMES], numbers[-1], _LATER_FRAMES).round()
    return sorted({*numbers[:_FIRST_FRAMES].tolist(), *numbers[np.searchsorted(numbers, later)].tolist()})


def _on_the_steps(runs: Mapping[str, History], so_far: Mapping[str, History]) -> Chart:
    chart = steps_chart(list(runs.items()))
    lines = [each._replace(index=each.index + 1) for each in chart.series]
    points = [Series("current", run.numbers[-1:], run.costs[-1:], "", at) for at, run in enumerate(so_far.values(), 1)]
    return chart._replace(series=[*lines, *points], is_linked=True)
