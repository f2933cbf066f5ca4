"""What the user asks of the main plot: its log axes, its title and the labels of its axes."""

import numpy as np

from fitcli.arrays import Array
from fitcli.errors import UsageError
from fitcli.options.option import Given
from fitcli.render.charts.axes import Axis, log_axis
from fitcli.render.charts.chart import Chart


def styled(charts: list[Chart], given: Given) -> list[Chart]:
    """The first chart is the main one. A title takes the place of its equation."""
    if not charts:
        return charts
    chart = charts[0]
    if "log" in given:
        chart = _with_log_axes(chart, given["log"])
    if "title" in given:
        chart = chart._replace(title=given["title"], equation="")
    x, y = chart.x._replace(label=given.get("x_label")), chart.y._replace(label=given.get("y_label"))
    return [chart._replace(x=x, y=y), *charts[1:]]


def _with_log_axes(chart: Chart, which: str) -> Chart:
    """`which` is x, y, xy or none. The other axes are plain."""
    marks = chart.having("data") or chart.series
    x = _axis(chart.x, np.concatenate([series.x for series in marks]), which, is_log="x" in which)
    y = _axis(chart.y, np.concatenate([series.y for series in marks]), which, is_log="y" in which)
    if (chart.heights or chart.regions) and (x, y) != (chart.x, chart.y):
        raise UsageError(f"--log {which} can't apply to a map", "fit the logarithms instead, as in -x 'log(dose)'")
    return chart._replace(x=x, y=y if y == chart.y else y._replace(zero_at=None))


def _axis(axis: Axis, values: Array, which: str, *, is_log: bool) -> Axis:
    if is_log == (axis.kind == "log"):
        return axis
    if not is_log:
        return Axis(axis.name)
    if axis.labels or axis.kind in ("date", "duration"):
        raise UsageError(f"--log {which} can't apply, as the axis of {axis.name} does not hold plain numbers")
    if not (values > 0).any():
        raise UsageError(f"--log {which} can't apply, as {axis.name} has no positive value")
    return log_axis(axis.name, values[np.isfinite(values)])
