"""A model's line and its confidence band, at points close enough for them to look smooth."""

from typing import NamedTuple

import numpy as np

from fitcli.arrays import Array
from fitcli.commands.plot_data import PlotData
from fitcli.core.inference.covariance import Uncertainty
from fitcli.core.inference.distributions import critical_value
from fitcli.core.numerics.matrix import Matrix
from fitcli.options.spec import USUAL_LEVEL
from fitcli.render.charts.axes import Axis, distinct

_GRID_SIZES = (241, 961, 3841, 15361)
_VISIBLE_BEND = 0.002  # of the line's height; about a pixel of a figure
_MOST_CANCELLATION = 1e13  # in a sum of doubles that must keep three digits
_PROBE = 0.382  # of the way between two points; the golden section, with which no wave keeps in step


class Subject(NamedTuple):
    """A model to draw, with its rows."""

    label: str
    data: PlotData
    point: Array | None  # None where there is no fit, and only the rows are drawn
    uncertainty: Uncertainty | None = None
    level: float = USUAL_LEVEL


def observed(data: PlotData) -> Array:
    """y, or with an exposure, its rate."""
    y, offset = data.sample.y, data.sample.x.offset
    return np.asarray(y / np.exp(offset)) if data.is_of_rates and offset is not None else y


def _linear_predictor(data: PlotData, matrix: Matrix, point: Array) -> Array:
    return data.predictor.evaluate(matrix._replace(offset=None) if data.is_of_rates else matrix, point)


def heights(data: PlotData, matrix: Matrix, point: Array) -> Array:
    """What the model expects of `observed`."""
    return data.family.mean(_linear_predictor(data, matrix, point))


def band_around(subject: Subject, matrix: Matrix) -> tuple[Array, Array] | None:
    """The confidence band is the mean function of z ± t ‖Sᵀ ∂z/∂θ‖, where S Sᵀ is the covariance (delta method)."""
    _, data, point, uncertainty, level = subject
    if point is None or uncertainty is None or not np.isfinite(uncertainty.cov_factor).all():
        return None
    jacobian = data.predictor.jacobian(matrix, point)
    errors = np.linalg.norm(jacobian.times(uncertainty.cov_factor.T), axis=0)
    summands = np.linalg.norm(jacobian.mapped(np.abs).times(np.abs(uncertainty.cov_factor.T)), axis=0)
    if (summands > _MOST_CANCELLATION * errors).any():
        return None
    z, reach = _linear_predictor(data, matrix, point), critical_value(level, uncertainty.degrees_of_freedom) * errors
    return data.family.mean(z - reach), data.family.mean(z + reach)


def even_along(axis: Axis, values: Array, count: int) -> Array:
    """Points over the range of some values, evenly spread as the axis shows them."""
    if axis.kind == "log" and values.max() > 0:
        return np.geomspace(values[values > 0].min(), values.max(), count)
    return np.linspace(values.min(), values.max(), count)


def smooth_grid(data: PlotData, point: Array, axis: Axis) -> Array:
    """Values of the one feature, close enough for the line to look smooth on a plain axis and on a log one."""
    values = data.features[0].values
    if len(data.transform.levels) > len(data.categories):  # weekday(d) and the like have no value between rows
        return distinct(values)
    for count in _GRID_SIZES:
        grid = even_along(axis, values, count)
        if _looks_smooth(data, point, grid):
            break
    other_axis = Axis("", "number" if axis.kind == "log" else "log")
    parts = [grid, even_along(other_axis, values, _GRID_SIZES[0])]
    if data.is_curve:  # a narrow peak may fall between any two points, but it was fitted to some row
        parts.append(values)
    return distinct(np.concatenate(parts).clip(values.min(), values.max()))  # geomspace may round past an end


def _looks_smooth(data: PlotData, point: Array, grid: Array) -> bool:
    """Whether nearly all the chords stay close to the line. Those at a pole or a corner never will."""
    probes = grid[:-1] + _PROBE * np.diff(grid)
    both = heights(data, data.matrix_at(np.append(grid, probes)), point)
    on_grid, at_probes = both[..., : len(grid)], both[..., len(grid) :]
    misses = np.abs(on_grid[..., :-1] + _PROBE * np.diff(on_grid) - at_probes)
    size = max(np.fmax.reduce(both, None) - np.fmin.reduce(both, None), 1e-9 * np.abs(both).max())
    return bool(np.mean(misses > _VISIBLE_BEND * size) < 0.02)
