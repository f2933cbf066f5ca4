"""Charts of the rows under one model or several."""

from collections.abc import Sequence

import numpy as np

from fitcli.arrays import Array
from fitcli.commands.plot_data import Dimension, PlotData
from fitcli.formula.terms import variable_of
from fitcli.render.charts.axes import Axis, distinct, log_axis, spans_decades
from fitcli.render.charts.chart import MOST_STYLES, Band, Chart, Regions, Series, contour_line
from fitcli.render.charts.tracing import Subject, band_around, even_along, heights, observed, smooth_grid

_LOGS = ("log", "log2", "log10")
_SHORTEST_SEASON = 7  # a shorter cycle of levels reads as well with a line for each
_LONGEST_GAP = 3.5  # between nearly all the dates of a series, in shortest gaps; a weekend makes 3
_FEWEST_DOSES, _MOST_DOSES = 4, 40  # distinct values of x, for their replicates to be shown as means
_REPLICATED_SHARE = 0.8  # of those values, which must have two rows or more
_REGION_POINTS = 121  # along each axis
_MOST_BINS = 10
_ROWS_A_BIN = 12  # fewer would give shares that are mostly noise
_JITTER = 0.3  # of the distance between classes, so that their rows don't hide each other
_LEVEL_WIDTH = 0.35  # of the line at a level's mean, on each side


def model_chart(subject: Subject) -> Chart | None:
    """The most direct picture of one model over its rows that its columns allow."""
    data, features = subject.data, subject.data.features
    if data.classes and not data.categories and len(data.classes) <= MOST_STYLES:
        if len(features) == 2:
            return _regions_chart(data, data.classes, subject.point)
        if len(features) == 1 and not data.family.has_one_predictor and subject.point is not None:
            return _probabilities_chart(data, data.classes, subject.point)
    if not data.family.has_one_predictor:
        return None if subject.point is None else agreement_chart([subject._replace(label="")])
    if is_of_one_variable(data):
        return lines_chart([subject._replace(label="fit")], shares_rows=True)
    if subject.point is not None and not data.classes and (time := _time_of(data)):
        return _time_chart(data, subject.point, time)
    if len(features) == 1 and (parts := _by_level(subject)):
        return lines_chart(parts, shares_rows=False, sampling=sampling_caption(data))
    if subject.point is None:
        return None
    if not features and len(data.categories) == 1 and len(data.categories[0].levels) <= MOST_STYLES:
        return _levels_chart(data, subject.point)
    return agreement_chart([subject._replace(label="rows")])


def rivals_chart(subjects: Sequence[Subject]) -> Chart:
    """Several θ of one model, over its rows."""
    has_lines = is_of_one_variable(subjects[0].data)
    return lines_chart(subjects, shares_rows=True) if has_lines else agreement_chart(subjects)


def is_of_one_variable(data: PlotData) -> bool:
    return len(data.features) == 1 and not data.categories and data.family.has_one_predictor


def sampling_caption(*parts: PlotData) -> str:
    shown, rows = sum(len(data.sample.y) for data in parts), sum(data.rows for data in parts)
    return f"an even sample of {shown:,} of the {rows:,} rows" if shown < rows else ""


def x_axis(parts: Sequence[PlotData], feature: int = 0) -> Axis:
    """A log axis where a model takes the log, or where the values span decades and no straight line would be bent."""
    name, kind, _ = parts[0].features[feature]
    values = np.concatenate([data.features[feature].values for data in parts])
    if kind != "number":
        return Axis(name, kind)
    uses = [each.expression for data in parts for each in data.transform.recipe.variables if name in each.columns]
    if uses and all(use.op in _LOGS and use.args[0].op == "column" for use in uses):
        return log_axis(name, values)
    is_plain = all(use.op == "column" for use in uses)
    is_polynomial = is_plain and all(data.family.is_in_units_of_y and not data.is_curve for data in parts)
    return log_axis(name, values) if not is_polynomial and spans_decades(values) else Axis(name)


def _y_axis(data: PlotData) -> Axis:
    """The y axis is named for what the rows show: a probability, a share, a rate, or the target itself."""
    target, offset = data.roles.target, data.roles.get("offset")
    if data.classes:
        return Axis(data.family.subject(data.target, data.classes))
    if trials := data.roles.get("trials"):
        return Axis(f"{data.target} as a share of {trials.label()}")
    if offset and data.is_of_rates:
        is_exposure = offset.expression.op == "log"
        exposure = variable_of(offset.expression.args[0]).name if is_exposure else f"exp({offset.label()})"
        return Axis(f"{data.target} / {exposure}")
    if target and data.family.is_in_units_of_y and target.expression.op in _LOGS and target.expression.args[0].name:
        return Axis(target.columns[0], "log")
    return Axis(data.target, data.target_kind)


def _in_own_units(data: PlotData, y: Array) -> Array:
    """A fit of log(y) is shown as y, on a log axis."""
    if _y_axis(data).kind != "log":
        return y
    undone = data.roles.target.undo(y)
    return y if undone is None else undone


def _rows(data: PlotData, x: Array, label: str, index: int) -> Series:
    weights, errors = data.sample.weights, None
    if "sigma" in data.roles and weights is not None and _y_axis(data).kind != "log":
        errors = (weights / data.sample.frequency) ** -0.5
    return Series("data", x, _in_own_units(data, observed(data)), label, index, errors)


def lines_chart(subjects: Sequence[Subject], *, shares_rows: bool, sampling: str | None = None) -> Chart:
    """Models of one variable: rivals over the same rows, or each over rows of its own, whose `sampling` is given."""
    parts = [subject.data for subject in subjects]
    owners = subjects[:1] if shares_rows else subjects
    x, y = x_axis(parts), _y_axis(parts[0])
    points = [
        _rows(data, data.features[0].values, "data" if shares_rows else label, index)
        for index, (label, data, *_) in enumerate(owners)
    ]
    lines: list[Series] = []
    bands: list[Band] = []
    for index, subject in enumerate(subjects, 1 if shares_rows else 0):
        if subject.point is None:
            continue
        data = subject.data
        grid = smooth_grid(data, subject.point, x)
        matrix = data.matrix_at(grid)
        line = _in_own_units(data, heights(data, matrix, subject.point))
        lines.append(Series("line", grid, line, subject.label if shares_rows else "", index))
        if ends := band_around(subject, matrix):
            low, high = (_in_own_units(data, end) for end in ends)
            bands.append(Band(grid, low, high, "" if bands else f"{100 * subject.level:g}% confidence", index))
    if x.kind == "log" and y.kind == "number" and _are_power_laws(points, lines):
        y = y._replace(kind="log")
    sampling = sampling_caption(parts[0]) if sampling is None else sampling
    means = [] if sampling else _replicate_means(owners, points)
    return Chart(
        x,
        y._replace(limits=(0.0, 1.0)) if parts[0].classes else y,
        series=[*lines, *points, *means],
        bands=bands,
        caption=sampling,
        strip=_strip(x, owners, points) if len(owners) == len(subjects) else None,
    )


def _are_power_laws(points: list[Series], lines: list[Series]) -> bool:
    """Whether the lines are straight, and all the rows can be seen, with both axes on a log scale."""
    if not lines or not spans_decades(y := np.concatenate([series.y for series in points])) or y.min() <= 0:
        return False
    for line in lines:
        log_x, log_y = np.log(line.x), np.log(line.y)
        if not np.allclose(log_y, np.interp(log_x, log_x[[0, -1]], log_y[[0, -1]]), atol=0.01):
            return False
    return True


def _replicate_means(subjects: Sequence[Subject], points: list[Series]) -> list[Series]:
    """The mean and SD at each x, if every group has replicates that count alike, and no errors of their own."""
    means: list[Series] = []
    for subject, rows in zip(subjects, points, strict=True):
        data, doses = subject.data, distinct(rows.x)
        dose_of_row = np.searchsorted(doses, rows.x)
        counts = np.bincount(dose_of_row)
        has_replicates = _FEWEST_DOSES <= len(doses) <= _MOST_DOSES and np.mean(counts > 1) >= _REPLICATED_SHARE
        if not has_replicates or data.classes or rows.errors is not None:
            return []
        weights = data.sample.weighted(np.ones(len(rows.x)))
        if not np.allclose(weights, (np.bincount(dose_of_row, weights) / counts)[dose_of_row], atol=0):
            return []
        mean = np.bincount(dose_of_row, rows.y) / counts
        sd = np.sqrt(np.bincount(dose_of_row, (rows.y - mean[dose_of_row]) ** 2) / (counts - 1))
        means.append(Series("means", doses, mean, "" if means else "mean ± SD", rows.index, sd))
    return means


def _strip(x: Axis, subjects: Sequence[Subject], points: list[Series]) -> Chart | None:
    """The residuals, to go below the rows."""
    residuals = [
        rows._replace(y=data.sample.y - data.fitted(point), label="")
        for (_, data, point, *_), rows in zip(subjects, points, strict=True)
        if point is not None and data.family.is_in_units_of_y
    ]
    if not residuals:
        return None
    data, across = subjects[0].data, np.concatenate([rows.x for rows in points])
    name = "log residual" if _y_axis(data).kind == "log" else "residual"
    y = Axis(name, "number" if data.target_kind == "number" else "duration")
    return Chart(x, y, [Series("guide", np.array([across.min(), across.max()]), np.zeros(2)), *residuals])


def _by_level(subject: Subject) -> list[Subject]:
    """The rows of each combination of levels, unless there are too many to tell apart."""
    data = subject.data
    combinations, which = np.unique([each.codes for each in data.categories], axis=1, return_inverse=True)
    if combinations.shape[1] > MOST_STYLES:
        return []
    parts = []
    for number, codes in enumerate(combinations.T.tolist()):
        label = ", ".join(each.levels[code] for each, code in zip(data.categories, codes, strict=True))
        rows = np.flatnonzero(which.ravel() == number)
        parts.append(subject._replace(label=label, data=data.take(rows)))
    return parts


def _time_of(data: PlotData) -> Dimension | None:
    """The time of a series: regular dates with one row each, or a count along which a season's levels come round."""
    for feature in data.features:
        gaps = np.diff(np.sort(feature.values))
        if feature.kind == "date" and len(gaps) and np.mean(gaps < _LONGEST_GAP * gaps.min()) > 0.9:
            return feature
    if len(data.features) == 1 and len(data.categories) == 1:
        (time,), (season,) = data.features, data.categories
        codes, period = season.codes[np.argsort(time.values)], len(season.levels)
        if _SHORTEST_SEASON <= period < len(codes) == len(distinct(time.values)):
            return time if np.array_equal(codes[period:], codes[:-period]) else None
    return None


def _fitted_rows(data: PlotData, point: Array) -> Array:
    return _in_own_units(data, heights(data, data.sample.x, point))


def _time_chart(data: PlotData, point: Array, time: Dimension) -> Chart:
    """The rows and the fitted values, in order of time."""
    order = np.argsort(time.values)
    x, rows = Axis(time.name, time.kind), _rows(data, time.values, "data", 0)
    line = Series("line", time.values[order], _fitted_rows(data, point)[order], "fit", 1)
    strip = _strip(x, [Subject("", data, point)], [rows])
    return Chart(x, _y_axis(data), [line, rows], caption=sampling_caption(data), strip=strip)


def level_axis(name: str, levels: Sequence[str]) -> Axis:
    return Axis(name, limits=(-0.5, len(levels) - 0.5), labels=tuple(enumerate(levels)))


def _levels_chart(data: PlotData, point: Array) -> Chart:
    """For one category alone: its rows, and a short line at each level's fitted value."""
    ((name, levels, codes),) = data.categories
    seen, first_rows = np.unique(codes, return_index=True)
    across = (seen[:, None] + [-_LEVEL_WIDTH, _LEVEL_WIDTH, np.nan]).ravel()
    means = Series("line", across, _fitted_rows(data, point)[first_rows].repeat(3), "fit", 1)
    series = [means, _rows(data, codes.astype(float), "data", 0)]
    return Chart(level_axis(name, levels), _y_axis(data), series, caption=sampling_caption(data))


def agreement_chart(subjects: Sequence[Subject]) -> Chart:
    """For many variables: predicted against actual, or for two classes, the class against the linear predictor."""
    data = subjects[0].data
    y, caption = _y_axis(data), sampling_caption(data)
    fits = [(label, own, point) for label, own, point, *_ in subjects if point is not None]
    if not data.family.has_one_predictor:
        return _own_class_chart(fits)
    if data.family.target_kind == "two classes":
        points = [_rows(own, own.linear_predictor(point), label, at) for at, (label, own, point) in enumerate(fits)]
        scores = np.concatenate([series.x for series in points])
        z = np.linspace(scores.min(), scores.max(), 241)
        line = Series("line", z, data.family.mean(z), "fit", len(points))
        return Chart(Axis("linear predictor θ·x"), y, [line, *points], caption=caption)
    points = [
        Series("data", _in_own_units(own, observed(own)), _fitted_rows(own, point), label, at)
        for at, (label, own, point) in enumerate(fits)
    ]
    actual = np.concatenate([series.x for series in points])
    ends = np.array([actual.min(), actual.max()])
    series = [Series("guide", ends, ends, "perfect fit"), *points]
    return Chart(y._replace(name=f"actual {y.name}"), y._replace(name=f"predicted {y.name}"), series, caption=caption)


def _own_class_chart(fits: list[tuple[str, PlotData, Array]]) -> Chart:
    """For many classes and many variables: how likely each model finds each row's own class."""
    series = []
    for index, (label, data, point) in enumerate(fits):
        y = data.sample.y
        own = data.fitted(point)[y.astype(int), np.arange(len(y))]
        series.append(
            Series("data", y + np.random.default_rng(0).uniform(-_JITTER, _JITTER, len(y)), own, label, index)
        )
    x = level_axis(f"actual {data.target}", data.classes or ())
    return Chart(x, Axis("P(the row's own class)", limits=(0, 1)), series, caption=sampling_caption(data))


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
    chart = Chart(x, Axis(f"P({data.target})", limits=(0, 1)), [*lines, *points])
    return chart.noting(f"points are shares of the rows in {len(bins)} bins", sampling_caption(data))
