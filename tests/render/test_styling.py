"""--log, --title and the labels; ticks; and the rows at 0 of a log axis."""

import numpy as np
import pytest

import fitcli
from fitcli.render.charts.axes import Axis, Scale
from tests.support import LINE, SAMPLES


def chart_of(data, **options):
    return fitcli.fit(data, plot="fit", **options).charts()[0]


@pytest.mark.parametrize(
    ("log", "kinds"),
    [("x", ["log", "number"]), ("y", ["number", "log"]), ("xy", ["log", "log"]), ("none", ["number", "number"])],
)
@pytest.mark.parametrize(("sample", "curve"), [("elisa", "4pl"), ("cooling", "exponential")])
def test_log_names_exactly_the_axes_with_a_log_scale(sample, curve, log, kinds):
    chart = chart_of(SAMPLES / f"{sample}.csv", curve=curve, log=log)
    assert [chart.x.kind, chart.y.kind] == kinds
    (x_scale, y_scale), (rows,) = chart.scales(), (series for series in chart.series if series.role == "data")
    assert (x_scale(rows.x).min(), x_scale(rows.x).max()) == pytest.approx((0, 1))
    assert np.all(np.abs(y_scale(rows.y) - 0.5) <= 0.5 + 1e-9)
    (line,) = (series for series in chart.with_gap_at_zero().series if series.role == "line")
    assert np.nanmax(np.diff(x_scale(line.x[3:]))) < 0.01  # smooth on either scale


def test_rows_that_a_log_axis_can_not_show_are_counted():
    chart = chart_of({"x": [1, 2, 3, 4], "y": [-1, 0, 2, 5]}, log="y")
    assert "leaves out 2 rows" in chart.notes


def test_the_stub_at_dose_0_ends_before_any_real_dose():
    dose = np.array([0, 0.1, 1, 10, 100, 0, 1000, 3000, 10_000, 30_000])
    data = {"g": np.repeat(["a", "b"], 5), "dose": dose, "y": dose / (dose + np.repeat([1, 3000], 5))}
    chart = chart_of(data, curve="michaelis-menten", by="g").with_gap_at_zero()
    for line in (series for series in chart.series if series.role == "line"):
        assert line.x[0] == 0 and line.x[1] < 0.1 and np.isnan(line.x[2]) and line.x[3:].min() >= 0.1
        assert line.y[:2].tolist() == [0, 0]


def test_replicates_have_their_mean_and_sd():
    y = np.array([[1, 2, 4], [3, 3, 6], [5, 8, 9], [9, 10, 12]])
    data = {"x": np.arange(4).repeat(3), "y": y.ravel(), "w": np.arange(1, 13)}
    (means,) = (series for series in chart_of(data, formula="y ~ x").series if series.role == "means")
    assert np.allclose([means.y, means.errors], [y.mean(axis=1), y.std(axis=1, ddof=1)])
    assert "means" not in [series.role for series in chart_of(data, formula="y ~ x", weights="w").series]


@pytest.mark.parametrize(("kind", "ends"), [("number", [0, 2e7]), ("number", [0, 2e-6]), ("log", [1e-8, 1e3])])
def test_the_ticks_of_an_axis_have_one_style(kind, ends):
    labels = Scale(Axis("", kind), np.array(ends)).ticks(9)[1]
    assert len({"e" in label for label in labels if label != "0"}) == 1


@pytest.mark.parametrize(
    ("command", "words"),
    [
        ("fit --size 4x3", "without --figure"),
        ("fit --title A --format json", "can't apply"),
        ("fit --size 800x600 --figure a.png", "inches"),
        ("sweep --plot contour --log x", "a map"),
        ("fit -x 'cat(x)' --log x", "plain numbers"),
        ("fit -y 'I(-y)' -x x --log y", "no positive value"),
    ],
)
def test_what_can_not_be_drawn_is_refused(cli, command, words):
    assert words in cli.error(command, LINE, 2)


def test_the_screen_shows_the_title_and_the_labels(cli):
    text = cli("fit --title 'First run' --x-label Seconds --y-label Metres", LINE).out
    assert all(words in text for words in ("First run", "Seconds", "Metres"))
