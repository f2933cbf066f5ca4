"""Charts of classes: where each is predicted, and how likely it is."""

import numpy as np

from fitcli.arrays import Array
from fitcli.commands.plot_data import PlotData
from fitcli.render.charts.axes import Axis
from fitcli.render.charts.chart import MOST_STYLES, Chart, Regions, Series, contour_line
from fitcli.render.charts.data_charts import own_class_chart, sampling_caption, x_axis
from fitcli.render.charts.tracing import Subject, even_along, heights, smooth_grid

_REGION_POINTS = 121  # along each axis
_MOST_BINS = 10
_ROWS_A_BIN = 12  # fewer would give shares that are mostly noise


def class_chart(subject: Subject) -> Chart | None:
    data, point = subject.data, subject.point
    assert data.classes is not None
    can_be_mapped = not data.categories and len(data.classes) <= MOST_STYLES
    if can_be_mapped and len(data.features) == 2:
        return _regions_chart(data, data.classes, point)
    if can_be_mapped and len(data.features) == 1 and point is not None:
        return _probabilities_chart(data, data.classes, point)
    return None if point is None else own_class_chart([("", data, point)])


def _regions_chart(data: PlotData, classes: tuple[str, ...], point: Array | None) -> Chart:
    """For two features: the rows of each class, the class predicted at each place, and the boundaries."""
    axes = x_axis([data], 0), x_axis([data], 1)
    across, up = (feature.values for feature in data.features)
    series = []
    for index, name in enumerate(classes):
        rows = data.sample.y == index
        series.append(Series("data", across[rows], up[rows], f"{data.target} = {name}", index))
    chart = Chart(*axes, series, caption=sampling_caption(data))
    if point is None:
        return chart
    x, y = (
        even_along(axis, axis.placed(values), _REGION_POINTS) for axis, values in zip(axes, (across, up), strict=True)
    )
    matrix = data.matrix_at(*(grid.ravel() for grid in np.meshgrid(x, y, indexing="ij")))
    others = data.predictor.evaluate(matrix, point).reshape(-1, len(x), len(y))
    logits = np.concatenate([np.zeros_like(others[:1]), others])  # the baseline's is zero
    regions = Regions(x, y, np.where(np.isnan(logits).any(axis=0), -1, logits.argmax(axis=0)))
    label = "boundary, P = 0.5" if len(classes) == 2 else "boundary"
    borders: list[Series] = []
    for index in range(1, len(classes)):
        lead = logits[index] - np.delete(logits, index, axis=0).max(axis=0)
        borders.append(Series("guide", *contour_line(x, y, lead, 0.0), "" if borders else label))
    return chart._replace(series=[*borders, *series], regions=regions)


def _probabilities_chart(data: PlotData, classes: tuple[str, ...], point: Array) -> Chart:
    """For one feature: each class's fitted probability, over its share of the rows in bins."""
    x, values, y = x_axis([data]), data.features[0].values, data.sample.y
    grid = smooth_grid(data, point, x)
    probabilities = heights(data, data.matrix_at(grid), point)
    weights = data.sample.weighted(np.ones(len(y)))
    # Rows with one value stay in one bin, or the order of the file would decide their shares.
    count = min(max(len(y) // _ROWS_A_BIN, 2), _MOST_BINS)
    bin_of_row = np.searchsorted(np.sort(values), values) * count // len(y)
    bins = [bin_of_row == number for number in np.unique(bin_of_row)]
    centres = np.array([np.median(values[rows]) for rows in bins])
    lines, points = [], []
    for index, name in enumerate(classes):
        shares = np.array([weights[rows & (y == index)].sum() / weights[rows].sum() for rows in bins])
        lines.append(Series("line", grid, probabilities[index], "", index))
        points.append(Series("data", centres, shares, name, index))
    notes = [f"points are shares of the rows in {len(bins)} bins", sampling_caption(data)]
    y_axis = Axis(f"P({data.target})", limits=(0, 1))
    return Chart(x, y_axis, [*lines, *points], caption="; ".join(filter(None, notes)))
