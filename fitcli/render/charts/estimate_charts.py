"""For more groups than a plot of their rows can tell apart: each parameter's estimates, group by group."""

import numpy as np

from fitcli.arrays import Array
from fitcli.commands.fit import FitResult
from fitcli.render.charts.axes import Axis
from fitcli.render.charts.chart import Chart, Series
from fitcli.render.charts.data_charts import level_axis

_MOST_PARAMETERS = 4
_MOST_NAMED_GROUPS = 30
_MOST_GROUPS = 300


def estimate_charts(result: FitResult) -> list[Chart]:
    """An intercept is drawn only where there is nothing else."""
    heading = result.heading
    fitted = [fit for fit in result.fits if fit.table is not None]
    if not fitted:
        return []
    places = np.linspace(0, len(fitted) - 1, min(len(fitted), _MOST_GROUPS)).round().astype(int)
    groups = [fitted[place] for place in places]
    tables = np.array([fit.table for fit in groups])
    names = heading.parameters.names
    first = 1 if heading.parameters.has_intercept and len(names) > 1 else 0
    sampling = f"an even sample of {len(groups):,} of the {len(fitted):,} groups" if len(groups) < len(fitted) else ""
    return [
        _chart(result, names[position], [fit.group or "" for fit in groups], tables[:, position], sampling)
        for position in range(first, min(first + _MOST_PARAMETERS, len(names)))
    ]


def _chart(result: FitResult, parameter: str, groups: list[str], table: Array, sampling: str) -> Chart:
    """A few groups by name, each with its interval; many in the order of their estimates."""
    estimates, _, _, _, lows, highs = table.T
    y = Axis(f"estimate for {parameter}")
    if len(groups) > _MOST_NAMED_GROUPS:
        series = [Series("data", np.linspace(0, 1, len(groups)), np.sort(estimates))]
        return Chart(Axis(f"quantile among the groups of {result.by}"), y, series, caption=sampling)
    reaches = None if np.isnan(highs).all() else np.array([estimates - lows, highs - estimates])
    caption = "" if reaches is None else f"bars are {100 * result.heading.level:g}% intervals"
    series = [Series("data", np.arange(len(groups), dtype=float), estimates, errors=reaches)]
    return Chart(level_axis(result.by or "", groups), y, series, caption=caption)
