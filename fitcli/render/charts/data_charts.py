"""Charts of the rows: the data under a fit, and the residuals."""

from collections.abc import Sequence

import numpy as np

from fitcli.arrays import Array
from fitcli.commands.scene import Dimension, Scene
from fitcli.render.charts.axes import Axis
from fitcli.render.charts.cost_charts import contour_line
from fitcli.render.terminal.plot import COLOURS, GREY, MARKERS, Chart, Series

_CROWD = 300  # points beyond which they are drawn small, and under the lines


def _axis(dimension: Dimension) -> Axis:
    return Axis(dimension.name, dimension.is_date)


def _layered(scene: Scene, points: list[Series], lines: list[Series]) -> list[Series]:
    if len(scene.sample.y) <= _CROWD:
        return lines + points
    return [series._replace(marker="·") if series.marker == "•" else series for series in points] + lines


def _caption(scene: Scene) -> str:
    shown = len(scene.sample.y)
    return f"an even sample of {shown:,} of the {scene.rows:,} rows" if shown < scene.rows else ""


def _y_name(scene: Scene) -> str:
    return f"P({scene.target} = {scene.classes[1]})" if scene.classes else scene.target


def curves_chart(scene: Scene, curves: Sequence[tuple[str, Scene, Array]]) -> Chart:
    """Models of one variable over its data. Each curve is a label, the model's own scene and its point."""
    (dimension,) = scene.dimensions
    x, y = np.linspace(dimension.values.min(), dimension.values.max(), 240), scene.sample.y
    reach = y.max() - y.min()
    lines = []
    for turn, (label, own, point) in enumerate(curves, 1):
        h = own.family.mean(own.scores_at(point, x))
        style = (COLOURS[turn % len(COLOURS)], MARKERS[turn % len(MARKERS)])
        lines.append(Series(label, x, h, "line" if len(curves) == 1 else "marked line", *style, sets_limits=False))
        # A curve may widen the view, but not so far that the data would look flat.
        lines.append(Series("", x, np.clip(h, y.min() - reach, y.max() + reach), "limits", GREY))
    points = [Series("data", dimension.values, y, "points", COLOURS[0])]
    return Chart(_axis(dimension), Axis(_y_name(scene)), _layered(scene, points, lines), _caption(scene))


def fit_chart(scene: Scene, point: Array | None) -> Chart | None:
    if scene.is_plane_of(1):
        return curves_chart(scene, [] if point is None else [("fit", scene, point)])
    if scene.classes and scene.is_plane_of(2):
        return _boundary_chart(scene, scene.classes, point)
    if point is None:
        return None
    y = scene.sample.y
    if scene.classes:
        scores = scene.scores(point)
        z = np.linspace(scores.min(), scores.max(), 240)
        line = Series("fit", z, scene.family.mean(z), "line", COLOURS[1])
        points = Series("data", scores, y, "points", COLOURS[0])
        return Chart(Axis("score θ·x"), Axis(_y_name(scene)), _layered(scene, [points], [line]), _caption(scene))
    ends = np.array([y.min(), y.max()])
    line = Series("perfect fit", ends, ends, "line", COLOURS[1])
    points = Series("rows", y, scene.fitted(point), "points", COLOURS[0])
    axes = Axis(f"actual {scene.target}"), Axis(f"predicted {scene.target}")
    return Chart(*axes, _layered(scene, [points], [line]), _caption(scene))


def _boundary_chart(scene: Scene, classes: tuple[str, ...], point: Array | None) -> Chart:
    across, up = scene.dimensions
    points = [
        Series(f"{scene.target} = {name}", across.values[rows], up.values[rows], "points", COLOURS[side], "○+"[side])
        for side, name in enumerate(classes)
        for rows in [scene.sample.y == side]
    ]
    lines = []
    if point is not None:
        x, y = (np.linspace(each.values.min(), each.values.max(), 80) for each in (across, up))
        grid = np.meshgrid(x, y, indexing="ij")
        scores = scene.scores_at(point, grid[0].ravel(), grid[1].ravel()).reshape(grid[0].shape)
        lines = [Series("boundary, P = 0.5", *contour_line(x, y, scores, 0.0), "line", COLOURS[2], sets_limits=False)]
    return Chart(_axis(across), _axis(up), _layered(scene, points, lines), _caption(scene), is_tall=True)


def _residuals(scene: Scene, point: Array) -> tuple[str, Array]:
    sample, name = scene.sample, "residual"
    residuals = sample.y - scene.fitted(point)
    if scene.classes and scene.loss.is_convex:
        name = "deviance residual"
        residuals = np.sign(residuals) * np.sqrt(2 * scene.loss.value(scene.scores(point), sample.y))
    return (name, residuals) if sample.weights is None else (f"weighted {name}", residuals * np.sqrt(sample.weights))


def residuals_chart(scene: Scene, point: Array) -> Chart:
    (name, residuals), fitted = _residuals(scene, point), scene.fitted(point)
    zero = Series("", np.array([fitted.min(), fitted.max()]), np.zeros(2), "line", GREY)
    points = Series("", fitted, residuals, "points", COLOURS[0])
    return Chart(Axis(f"fitted {_y_name(scene)}"), Axis(name), _layered(scene, [points], [zero]), _caption(scene))


def qq_chart(scene: Scene, point: Array) -> Chart:
    from statistics import NormalDist

    name, residuals = _residuals(scene, point)
    count = len(residuals)
    normal = np.array([NormalDist().inv_cdf((rank + 0.625) / (count + 0.25)) for rank in range(count)])
    low, high = np.quantile(residuals, [0.25, 0.75])
    through_quartiles = (low + high) / 2 + normal * (high - low) / (2 * NormalDist().inv_cdf(0.75))
    line = Series("if normal", normal, through_quartiles, "line", COLOURS[1], sets_limits=False)
    points = Series("rows", normal, np.sort(residuals), "points", COLOURS[0])
    return Chart(Axis("normal quantile"), Axis(name), _layered(scene, [points], [line]), _caption(scene))
