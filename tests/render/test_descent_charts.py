"""Pictures of descent must be true: each step lies on the J that is drawn."""

import numpy as np
import pytest
from PIL import Image

from fitcli.render.charts.perspective import height_at, viewpoint
from fitcli.render.figure.page import figure_of
from tests.render.test_charts import having, run
from tests.support import LINE, SAMPLES, close

X, Y = np.array([0, 1, 3, 4]), np.array([1, 3, 3, 5])


def cost_of(intercepts, slopes, x=X):
    return ((np.asarray(intercepts)[..., None] + np.asarray(slopes)[..., None] * x - Y) ** 2).mean(axis=-1) / 2


def heights_under(chart, series):
    x_scale, y_scale = chart.scales()
    return height_at(chart.heights, x_scale(series.x), y_scale(series.y))


def test_a_sweep_moves_only_what_is_swept():
    _, (chart,) = run("sweep", "line.csv", alpha=0.1, no_scale=True)
    (path,) = having(chart, "path")
    assert path.x[:3] == close([0, 0.52, 0.702]) and path.y == close(cost_of(1.4, path.x))


@pytest.mark.parametrize(("command", "plot"), [("fit", "path"), ("sweep", "contour"), ("compare", "path")])
def test_standardised_descent_is_drawn_on_both_bowls(command, plot):
    """On the round bowl, every step heads straight for (mean y, slope × SD of x)."""
    _, (raw, scaled) = run(command, "line.csv", alpha=0.3, iters=6, plot=plot)
    (path,), (scaled_path,) = having(raw, "path"), having(scaled, "path")
    shares = 1 - 0.7 ** np.arange(7)
    assert scaled.is_linked and "6 steps of α = 0.3" in scaled.equation
    assert (scaled_path.x, scaled_path.y) == (close(3 * shares), close(0.8 * X.std() * shares))
    grid = np.meshgrid(scaled.heights.x, scaled.heights.y, indexing="ij")
    assert scaled.heights.z == close(cost_of(*grid, x=(X - X.mean()) / X.std()))
    assert heights_under(raw, path) == close(cost_of(path.x, path.y), abs=0.02)


def test_a_path_with_more_parameters_than_axes_is_called_a_shadow():
    assert all("shadow" in chart.caption for chart in run("fit", "houses.csv", alpha=0.3, plot="path")[1])
    assert not any(chart.caption for chart in run("fit", "houses.csv", features="area", alpha=0.3, plot="path")[1])


def test_cost_links_its_line_and_residuals_to_a_point_on_j():
    _, (rows, bowl) = run("cost", "line.csv", theta="1.5,0.1")
    (sticks,), (point,) = having(rows, "sticks"), having(bowl, "current")
    assert sticks.y.reshape(-1, 3)[:, :2] == close(np.column_stack([Y, 1.5 + 0.1 * X]))
    assert (point.x, point.y, point.index) == (1.5, 0.1, having(rows, "line")[0].index)
    assert heights_under(bowl, point) == close(1.6575, abs=0.01)


def test_with_more_parameters_the_map_of_cost_passes_through_the_first_guess():
    result, (_, bowl) = run("cost", "houses.csv", theta=["1e4,100,5000,0", "1e4,100,0,0", "0,120,5000,0"])
    points = having(bowl, "current")
    assert [point.label for point in points] == ["#1", "#3"]
    assert [heights_under(bowl, point)[0] for point in points] == close([g.cost for g in result.guesses[::2]], 0.03)


def test_the_plot_of_a_descent_is_the_linked_panels():
    _, (rows, bowl, *others) = run("fit", "line.csv", alpha=0.1, no_scale=True, iters=2)
    (point,) = having(bowl, "current")
    assert having(rows, "sticks") and bowl.is_linked and all(chart.is_optional for chart in others)
    assert [*point.x, *point.y] == close([0.41, 1.02])


def test_a_large_table_has_its_map_from_a_sample_and_says_so():
    random = np.random.default_rng(0)
    x = random.normal(size=5000)
    data = {"x": x, "y": (random.logistic(size=5000) < x) * 1}
    result, (_, bowl, *_) = run("fit", data, family="logistic", method="gd")
    assert "sample" in bowl.caption
    assert heights_under(bowl, having(bowl, "current")[0]) == close(result.fits[0].cost, 0.05)


def test_divergence_is_a_few_numbered_steps():
    _, (chart,) = run("fit", "line.csv", alpha=0.29, no_scale=True, plot="path")
    (path,) = having(chart, "path")
    assert 3 < len(path.x) <= 12 and path.is_numbered and "diverged" in chart.equation


def test_a_long_run_keeps_its_dots():
    _, charts = run("fit", "line.csv", alpha=0.01, no_scale=True, plot="path")
    line = figure_of(charts)[0].axes[0].lines[0]
    assert len(line.get_xdata()) > 1000 and line.get_marker() == "o" and 5 < len(line.get_markevery()) < 100


def test_two_surfaces_are_seen_from_one_side():
    _, (squared, log) = run("sweep", "bumpy.csv", family="logistic", loss="squared", plot="surface")
    assert viewpoint(squared.heights) == viewpoint(log.heights) != viewpoint(log.heights._replace(leader=None))


def test_paths_of_different_models_share_no_map(cli):
    assert "one J" in cli.error("compare --degree 1,2 --method gd --plot path", LINE, 2)


@pytest.mark.parametrize(
    ("command", "sample"),
    [
        ("fit --alpha 0.1 --no-scale", "line"),
        ("fit --method gd", "houses"),
        ("sweep --alpha 0.1", "line"),
        ("compare --alpha 0.1,0.5", "line"),
    ],
)
def test_a_gif_has_a_frame_for_each_step_in_which_both_panels_move(cli, command, sample):
    assert cli(f"{command} --iters 2 --no-plot --figure d.gif", SAMPLES / f"{sample}.csv").code == 0
    with Image.open("d.gif") as gif:
        first = np.array(gif.convert("RGB"))
        gif.seek(1)
        has_moved = (np.array(gif.convert("RGB")) != first).any(axis=-1)[150:]  # below the heading
        assert (gif.size, gif.n_frames) == ((1280, 720), 3)
    assert has_moved[:, :600].any() and has_moved[:, 680:].any() and first[0, 0].tolist() == [255, 255, 255]


def test_a_run_of_one_step_is_a_line_from_its_start_to_the_foot_of_the_plot():
    _, (chart,) = run("compare", "line.csv", alpha=[0.001, 1])
    slow, quick = having(chart.with_gap_at_zero(), "line")
    assert quick.x.tolist() == [0, 1] and quick.y[0] == close(5.3) and 0 < quick.y[1] <= slow.y.min()


def test_only_an_axis_whose_lines_are_broken_at_zero_has_a_mark():
    for name, options, marks in ("elisa.csv", {"curve": "4pl"}, ["//"]), ("line.csv", {}, []):
        _, charts = run("fit", name, **options)
        assert [text.get_text() for text in figure_of(charts)[0].axes[0].texts] == marks
