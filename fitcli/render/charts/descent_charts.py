"""J as a lesson: paths on its bowls, and linked panels of a line over the rows and that line's point on J."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np

from fitcli.arrays import Array
from fitcli.commands.descents import Descents
from fitcli.commands.landscape import Surface
from fitcli.core.solvers.driver import History
from fitcli.fitting.summary import Heading
from fitcli.render.charts.chart import MOST_STYLES, Chart, Series, headed
from fitcli.render.charts.cost_charts import parts_to_draw, steps_chart, surface_chart, with_ends
from fitcli.render.charts.data_charts import model_chart, rivals_chart
from fitcli.render.charts.tracing import Subject
from fitcli.render.screens import wording
from fitcli.render.text import number

if TYPE_CHECKING:
    from fitcli.commands.cost import CostResult
    from fitcli.commands.sweep import SweepResult

_BOWL_TITLES = ("in the data's own units", "standardised, as descent sees it")
_SHADOW = "a shadow: the other θ move too, but the map has them at their fitted values"
_MOST_STICKS = 60
_FRAME_DIGITS = 4
_HEADROOM = 0.12  # of the height of the rows, above them and below
_FIRST_FRAMES, _LATER_FRAMES = 16, 24  # a frame for each of the first steps, and then for steps ever further apart


def _with_sticks(chart: Chart) -> Chart:
    """A chart of the rows, with a stick from each to the first line: its residual."""
    if not (chart.having("data") and chart.having("line", "guide")) or chart.regions:
        return chart
    rows, line = chart.having("data")[0], chart.having("line", "guide")[0]
    stride = -(-len(rows.x) // _MOST_STICKS)
    x, y, is_drawn = rows.x[::stride], rows.y[::stride], ~np.isnan(line.x)
    ends = np.array([y, np.interp(x, line.x[is_drawn], line.y[is_drawn]), np.full(len(x), np.nan)])
    sticks = Series("sticks", x.repeat(3), ends.T.ravel(), "residuals" if stride == 1 else "some residuals")
    return chart._replace(series=[sticks, *chart.series], strip=None)


def path_charts(descents: Descents) -> list[Chart]:
    """The runs on each map, side by side."""
    charts = [surface_chart(surface, descents.runs) for surface in descents.maps]
    if descents.is_shadow:
        charts = [chart.noting(_SHADOW) for chart in charts]
    if len(charts) == 1:
        return charts
    return [chart._replace(title=_BOWL_TITLES[at], is_linked=at > 0) for at, chart in enumerate(charts)]


def linked_map(surface: Surface, runs: Mapping[str, History], line_name: str) -> Chart:
    """The map of J that goes right of the rows. A lone run's point is named as its line is there."""
    chart = surface_chart(surface, runs)
    ends = dict.fromkeys([line_name], *runs.values()) if len(runs) == 1 else runs
    return with_ends(chart, surface, ends, are_named=len(runs) == 1)._replace(is_linked=True)


def linked_panels(descents: Descents, fitted: Chart | None, equation: str) -> list[Chart]:
    """The rows beside the J that was descended; and where there is room, J by step and any other map.

    Without a chart of the `fitted` model, the rows lie under the last line that the map shows.
    """
    (run,), surface = descents.runs.values(), descents.maps[-1]
    last = parts_to_draw(surface, {"h": run})["h"].thetas[-1]
    rows = _with_sticks(fitted) if fitted else RowsPanel(descents).at({"h": last})
    return [
        rows._replace(equation=equation),
        linked_map(surface, descents.runs, "fit" if fitted else "h"),
        steps_chart([("", run)])._replace(equation="", is_optional=True),
        *(chart._replace(equation="", is_optional=True, is_linked=True) for chart in path_charts(descents)[:-1]),
    ]


def guesses_charts(result: "CostResult", number: wording.Digits) -> list[Chart]:
    """The charts of cost: the line of each guess over the rows, and beside them its point on J."""
    data, is_lone = result.plot_data, len(result.guesses) == 1
    if data is None:
        return []
    guesses = {"h" if is_lone else f"#{at}": guess for at, guess in enumerate(result.guesses[: MOST_STYLES - 2], 1)}
    best = {"best": result.best} if result.best else {}
    subjects = [Subject(label, data, guess.point) for label, guess in (guesses | best).items()]
    rows = model_chart(subjects[0]) if result.is_saved_model else _with_sticks(rivals_chart(subjects))
    charts = [rows] if rows else []
    if surface := result.surface:
        points = {label: History.at(guess.theta, guess.cost) for label, guess in guesses.items()}
        charts.append(_points_map(surface, points))
    written = [*list(guesses.items())[: wording.MOST_FIGURE_EQUATIONS], *best.items()]
    thetas = {"" if label == "h" else label: guess.theta for label, guess in written}
    return headed(charts, wording.labelled_equations(result.heading, thetas, number))


def _points_map(surface: Surface, points: Mapping[str, History]) -> Chart:
    """Marks the points on the map of J. One whose other θ differ from the first point's is not on this map."""
    others = {label: point.thetas[0, 2:] for label, point in points.items()}
    first = next(iter(points))
    elsewhere = {label for label in points if not np.array_equal(others[label], others[first])}
    chart = with_ends(surface_chart(surface, {}), surface, points)
    chart = chart._replace(series=[each for each in chart.series if each.label not in elsewhere], is_linked=True)
    return chart.noting(f"the other θ are as in {first}" if len(others[first]) else "")


def sweep_charts(result: "SweepResult", as_surface: bool) -> list[Chart]:
    """Maps go side by side. Surfaces need more room, and are all seen from the side that suits the first."""
    charts: list[Chart] = []
    has_two_bowls = any(picture.surface.coordinates for picture in result.pictures)
    for at, (surface, caption, has_path) in enumerate(result.pictures):
        runs = {"descent": result.history} if result.history and has_path else {}
        title = "; ".join(filter(None, [caption, _BOWL_TITLES[at] if has_two_bowls and has_path else ""]))
        chart = surface_chart(surface, runs)._replace(title=title, in_perspective=as_surface)
        if charts and chart.heights and as_surface:
            chart = chart._replace(heights=chart.heights._replace(leader=charts[0].heights), is_optional=True)
        charts.append(chart if as_surface else chart._replace(is_linked=at == 1, is_optional=at > 1))
    return charts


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
        descents = self._descents
        return rivals_chart([Subject(name, descents.plot_data, descents.point(at)) for name, at in thetas.items()])

    def at(self, thetas: Mapping[str, Array]) -> Chart:
        """The rows with a line for each θ. A lone line has its residuals too."""
        chart = self._chart(thetas)
        series = [each._replace(errors=None) for each in chart.series if each.role != "means"]
        chart = chart._replace(x=self._x, y=self._y, series=series, strip=None)
        return _with_sticks(chart) if len(thetas) == 1 else chart


def descent_frames(descents: Descents, heading: Heading) -> list[list[Chart]]:
    """The linked panels at each of some steps. Where the steps lie on no map, the right one has J against the step."""
    surface = descents.maps[-1] if descents.maps and not descents.is_shadow else None
    runs = parts_to_draw(surface, descents.runs) if surface else descents.runs
    runs = {label: run._replace(has_diverged=False) for label, run in runs.items()}  # what is left is all drawn
    rows, frames = RowsPanel(descents), []
    for step in _frame_steps(max(runs.values(), key=lambda run: run.numbers[-1]).numbers):
        so_far = {label: run.first(int(np.searchsorted(run.numbers, step, "right"))) for label, run in runs.items()}
        left = rows.at({label if len(runs) > 1 else "h": run.thetas[-1] for label, run in so_far.items()})
        right = linked_map(surface, so_far, "h") if surface else _on_the_steps(runs, so_far)
        title = _frame_title(heading, [*so_far.values()])
        frames.append([left._replace(equation=title), right._replace(equation="", caption="")])
    return frames


def _frame_title(heading: Heading, runs: Sequence[History]) -> str:
    """The step that the runs have come to; and of a lone one, its α, its J and its line."""
    texts = [f"step {max(run.numbers[-1] for run in runs):,}"]
    if len(runs) > 1:
        return texts[0]
    (run,) = runs
    if run.alphas is not None:
        texts.append(f"α = {run.alphas[-1]:g}")
    texts.append(f"J = {number(run.costs[-1], _FRAME_DIGITS)}")
    lines = wording.labelled_equations(heading, {"": run.thetas[-1]}, lambda value, _: number(value, _FRAME_DIGITS))
    return ", ".join(texts) + "\n" + lines.splitlines()[-1]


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
