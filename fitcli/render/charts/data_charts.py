"""Charts of the rows under one model or several."""

from collections.abc import Sequence

import numpy as np

from fitcli.arrays import Array
from fitcli.commands.scene import Dimension, Scene
from fitcli.formula.terms import variable_of
from fitcli.render.charts.axes import Axis, distinct, log_axis, spans_decades
from fitcli.render.charts.chart import MOST_STYLES, Band, Chart, Series
from fitcli.render.charts.tracing import Subject, band_around, heights, observed, smooth_grid

_LOGS = ("log", "log2", "log10")
_SHORTEST_SEASON = 7  # a shorter cycle of levels reads as well with a line for each
_LONGEST_GAP = 3.5  # between nearly all the dates of a series, in shortest gaps; a weekend makes 3
_FEWEST_DOSES, _MOST_DOSES = 4, 40  # distinct values of x, for their replicates to be shown as means
_REPLICATED_SHARE = 0.8  # of those values, which must have two rows or more
_JITTER = 0.3  # of the distance between classes, so that their rows don't hide each other
_LEVEL_WIDTH = 0.35  # of the line at a level's mean, on each side


def rows_chart(subject: Subject) -> Chart | None:
    """The most direct picture that its columns allow of a model over its rows, unless it needs a chart of classes."""
    scene, features = subject.scene, subject.scene.features
    if is_of_one_variable(scene):
        return lines_chart([subject._replace(label="fit")], shares_rows=True)
    if subject.point is not None and not scene.classes and (time := _time_of(scene)):
        return _time_chart(scene, subject.point, time)
    if len(features) == 1 and (parts := _by_level(subject)):
        return lines_chart(parts, shares_rows=False, sampling=sampling_caption(scene))
    if subject.point is None:
        return None
    if not features and len(scene.categories) == 1 and len(scene.categories[0].levels) <= MOST_STYLES:
        return _levels_chart(scene, subject.point)
    return agreement_chart([subject._replace(label="rows")])


def is_of_one_variable(scene: Scene) -> bool:
    return len(scene.features) == 1 and not scene.categories and scene.family.has_one_predictor


def sampling_caption(*scenes: Scene) -> str:
    shown, rows = sum(len(scene.sample.y) for scene in scenes), sum(scene.rows for scene in scenes)
    return f"an even sample of {shown:,} of the {rows:,} rows" if shown < rows else ""


def x_axis(scenes: Sequence[Scene], feature: int = 0) -> Axis:
    """A log axis where a model takes the log, or where the values span decades and no straight line would be bent."""
    name, kind, _ = scenes[0].features[feature]
    values = np.concatenate([scene.features[feature].values for scene in scenes])
    if kind != "number":
        return Axis(name, kind)
    uses = [each.expression for scene in scenes for each in scene.transform.recipe.variables if name in each.columns]
    if uses and all(use.op in _LOGS and use.args[0].op == "column" for use in uses):
        return log_axis(name, values)
    is_plain = all(use.op == "column" for use in uses)
    is_polynomial = is_plain and all(scene.family.is_in_units_of_y and not scene.is_curve for scene in scenes)
    return log_axis(name, values) if not is_polynomial and spans_decades(values) else Axis(name)


def _y_axis(scene: Scene) -> Axis:
    """Named for what the rows show: a probability, a share, a rate, or the target itself."""
    target, offset = scene.roles.target, scene.roles.get("offset")
    if scene.classes:
        return Axis(scene.family.subject(scene.target, scene.classes))
    if trials := scene.roles.get("trials"):
        return Axis(f"{scene.target} as a share of {trials.label()}")
    if offset and scene.is_of_rates:
        is_exposure = offset.expression.op == "log"
        exposure = variable_of(offset.expression.args[0]).name if is_exposure else f"exp({offset.label()})"
        return Axis(f"{scene.target} / {exposure}")
    if target and scene.family.is_in_units_of_y and target.expression.op in _LOGS and target.expression.args[0].name:
        return Axis(target.columns[0], "log")
    return Axis(scene.target, scene.target_kind)


def _in_own_units(scene: Scene, y: Array) -> Array:
    """A fit of log(y) is shown as y, on a log axis."""
    if _y_axis(scene).kind != "log":
        return y
    undone = scene.roles.target.undo(y)
    return y if undone is None else undone


def _rows(scene: Scene, x: Array, label: str, index: int) -> Series:
    weights, errors = scene.sample.weights, None
    if "sigma" in scene.roles and weights is not None and _y_axis(scene).kind != "log":
        errors = (weights / scene.sample.frequency) ** -0.5
    return Series("data", x, _in_own_units(scene, observed(scene)), label, index, errors)


def lines_chart(subjects: Sequence[Subject], *, shares_rows: bool, sampling: str | None = None) -> Chart:
    """Models of one variable: rivals over the same rows, or each over rows of its own, whose `sampling` is given."""
    scenes = [subject.scene for subject in subjects]
    owners = subjects[:1] if shares_rows else subjects
    x, y = x_axis(scenes), _y_axis(scenes[0])
    points = [
        _rows(scene, scene.features[0].values, "data" if shares_rows else label, index)
        for index, (label, scene, *_) in enumerate(owners)
    ]
    lines: list[Series] = []
    bands: list[Band] = []
    for index, subject in enumerate(subjects, 1 if shares_rows else 0):
        if subject.point is None:
            continue
        scene = subject.scene
        grid = smooth_grid(scene, subject.point, x)
        matrix = scene.matrix_at(grid)
        line = _in_own_units(scene, heights(scene, matrix, subject.point))
        lines.append(Series("line", grid, line, subject.label if shares_rows else "", index))
        if ends := band_around(subject, matrix):
            low, high = (_in_own_units(scene, end) for end in ends)
            bands.append(Band(grid, low, high, "" if bands else f"{100 * subject.level:g}% confidence", index))
    if x.kind == "log" and y.kind == "number" and _are_power_laws(points, lines):
        y = y._replace(kind="log")
    sampling = sampling_caption(scenes[0]) if sampling is None else sampling
    means = [] if sampling else _replicate_means(owners, points)
    return Chart(
        x,
        y._replace(limits=(0.0, 1.0)) if scenes[0].classes else y,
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
        scene, doses = subject.scene, distinct(rows.x)
        dose_of_row = np.searchsorted(doses, rows.x)
        counts = np.bincount(dose_of_row)
        has_replicates = _FEWEST_DOSES <= len(doses) <= _MOST_DOSES and np.mean(counts > 1) >= _REPLICATED_SHARE
        if not has_replicates or scene.classes or rows.errors is not None:
            return []
        weights = scene.sample.weighted(np.ones(len(rows.x)))
        if not np.allclose(weights, (np.bincount(dose_of_row, weights) / counts)[dose_of_row], atol=0):
            return []
        mean = np.bincount(dose_of_row, rows.y) / counts
        sd = np.sqrt(np.bincount(dose_of_row, (rows.y - mean[dose_of_row]) ** 2) / (counts - 1))
        means.append(Series("means", doses, mean, "" if means else "mean ± SD", rows.index, sd))
    return means


def _strip(x: Axis, subjects: Sequence[Subject], points: list[Series]) -> Chart | None:
    """The residuals, to go below the rows."""
    residuals = [
        rows._replace(y=scene.sample.y - scene.fitted(point), label="")
        for (_, scene, point, *_), rows in zip(subjects, points, strict=True)
        if point is not None and scene.family.is_in_units_of_y
    ]
    if not residuals:
        return None
    scene, across = subjects[0].scene, np.concatenate([rows.x for rows in points])
    name = "log residual" if _y_axis(scene).kind == "log" else "residual"
    y = Axis(name, "number" if scene.target_kind == "number" else "duration")
    return Chart(x, y, [Series("guide", np.array([across.min(), across.max()]), np.zeros(2)), *residuals])


def _by_level(subject: Subject) -> list[Subject]:
    """The rows of each combination of levels, unless there are too many to tell apart."""
    scene = subject.scene
    combinations, which = np.unique([each.codes for each in scene.categories], axis=1, return_inverse=True)
    if combinations.shape[1] > MOST_STYLES:
        return []
    parts = []
    for number, codes in enumerate(combinations.T.tolist()):
        label = ", ".join(each.levels[code] for each, code in zip(scene.categories, codes, strict=True))
        rows = np.flatnonzero(which.ravel() == number)
        parts.append(subject._replace(label=label, scene=scene.take(rows)))
    return parts


def _time_of(scene: Scene) -> Dimension | None:
    """The time of a series: regular dates with one row each, or a count along which a season's levels come round."""
    for feature in scene.features:
        gaps = np.diff(np.sort(feature.values))
        if feature.kind == "date" and len(gaps) and np.mean(gaps < _LONGEST_GAP * gaps.min()) > 0.9:
            return feature
    if len(scene.features) == 1 and len(scene.categories) == 1:
        (time,), (season,) = scene.features, scene.categories
        codes, period = season.codes[np.argsort(time.values)], len(season.levels)
        if _SHORTEST_SEASON <= period < len(codes) == len(distinct(time.values)):
            return time if np.array_equal(codes[period:], codes[:-period]) else None
    return None


def _fitted_rows(scene: Scene, point: Array) -> Array:
    return _in_own_units(scene, heights(scene, scene.sample.x, point))


def _time_chart(scene: Scene, point: Array, time: Dimension) -> Chart:
    """The rows and the fitted values, in order of time."""
    order = np.argsort(time.values)
    x, rows = Axis(time.name, time.kind), _rows(scene, time.values, "data", 0)
    line = Series("line", time.values[order], _fitted_rows(scene, point)[order], "fit", 1)
    strip = _strip(x, [Subject("", scene, point)], [rows])
    return Chart(x, _y_axis(scene), [line, rows], caption=sampling_caption(scene), strip=strip)


def level_axis(name: str, levels: Sequence[str]) -> Axis:
    return Axis(name, limits=(-0.5, len(levels) - 0.5), labels=tuple(enumerate(levels)))


def _levels_chart(scene: Scene, point: Array) -> Chart:
    """For one category alone: its rows, and a short line at each level's fitted value."""
    ((name, levels, codes),) = scene.categories
    seen, first_rows = np.unique(codes, return_index=True)
    across = (seen[:, None] + [-_LEVEL_WIDTH, _LEVEL_WIDTH, np.nan]).ravel()
    means = Series("line", across, _fitted_rows(scene, point)[first_rows].repeat(3), "fit", 1)
    series = [means, _rows(scene, codes.astype(float), "data", 0)]
    return Chart(level_axis(name, levels), _y_axis(scene), series, caption=sampling_caption(scene))


def agreement_chart(subjects: Sequence[Subject]) -> Chart:
    """For many variables: predicted against actual, or for two classes, the class against the linear predictor."""
    scene = subjects[0].scene
    y, caption = _y_axis(scene), sampling_caption(scene)
    fits = [(label, own, point) for label, own, point, *_ in subjects if point is not None]
    if not scene.family.has_one_predictor:
        return own_class_chart(fits)
    if scene.family.target_kind == "two classes":
        points = [_rows(own, own.linear_predictor(point), label, at) for at, (label, own, point) in enumerate(fits)]
        scores = np.concatenate([series.x for series in points])
        z = np.linspace(scores.min(), scores.max(), 241)
        line = Series("line", z, scene.family.mean(z), "fit", len(points))
        return Chart(Axis("linear predictor θ·x"), y, [line, *points], caption=caption)
    points = [
        Series("data", _in_own_units(own, observed(own)), _fitted_rows(own, point), label, at)
        for at, (label, own, point) in enumerate(fits)
    ]
    actual = np.concatenate([series.x for series in points])
    ends = np.array([actual.min(), actual.max()])
    series = [Series("guide", ends, ends, "perfect fit"), *points]
    return Chart(y._replace(name=f"actual {y.name}"), y._replace(name=f"predicted {y.name}"), series, caption=caption)


def own_class_chart(fits: list[tuple[str, Scene, Array]]) -> Chart:
    """For many classes and many variables: how likely each model finds each row's own class."""
    series = []
    for index, (label, scene, point) in enumerate(fits):
        y = scene.sample.y
        own = scene.fitted(point)[y.astype(int), np.arange(len(y))]
        series.append(
            Series("data", y + np.random.default_rng(0).uniform(-_JITTER, _JITTER, len(y)), own, label, index)
        )
    x = level_axis(f"actual {scene.target}", scene.classes or ())
    return Chart(x, Axis("P(the row's own class)", limits=(0, 1)), series, caption=sampling_caption(scene))
