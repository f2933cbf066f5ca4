"""When groups and degrees get panels of their own, and what each panel holds."""

import numpy as np

import fitcli
from tests.support import SAMPLES


def main_chart(result):
    return result.charts(for_figure=True)[0]


def lines_in_groups(names, slopes):
    x = np.tile(np.arange(5.0), len(names))
    return {"g": np.repeat(names, 5), "x": x, "y": np.repeat(slopes, 5) * x + np.cos(x) / 10}


def test_anscombe_s_sets_are_apart_and_on_the_same_scales(cli):
    chart = main_chart(fitcli.fit(SAMPLES / "anscombe.csv", by="set", plot="fit"))
    panels = chart.in_panels()
    assert [panel.title for panel in panels] == ["I", "II", "III", "IV"] and chart.grid == (2, 2)
    assert {panel.x.limits for panel in panels} == {(4, 19)}
    assert [sorted(set(series.x)) for series in panels[3].series if series.role == "data"] == [[8, 19]]
    assert cli("fit --by set", SAMPLES / "anscombe.csv").out.count("┌") == 4


def test_lines_that_stand_apart_share_a_plot():
    assert not main_chart(fitcli.fit(lines_in_groups(list("abcd"), [1, 2, 3, 4]), by="g", plot="fit")).panels


def test_a_plate_keeps_its_layout_in_a_figure_and_shows_estimates_on_the_screen():
    wells = [f"{letter}{number}" for letter in "ABCDEFGH" for number in range(1, 13) if f"{letter}{number}" != "A2"]
    result = fitcli.fit(lines_in_groups(wells, np.arange(95.0)), by="g", plot="fit")
    chart = main_chart(result)
    places = {panel.title: (panel.row, panel.column) for panel in chart.panels}
    assert chart.grid == (8, 12) and [places[well] for well in ("A3", "B10", "H12")] == [(0, 2), (1, 9), (7, 11)]
    assert result.charts()[0].y.name == "estimate for x"


def test_each_degree_has_its_own_line_over_all_the_rows():
    rows = np.loadtxt(SAMPLES / "curve.csv", delimiter=",", skiprows=1)
    result = fitcli.compare(SAMPLES / "curve.csv", degree="1:6")
    for degree, panel in enumerate(result.charts(for_figure=True)[1].in_panels(), 1):
        line, points = panel.series
        assert len(points.x) == len(rows) and np.allclose(line.y, np.polyval(np.polyfit(*rows.T, degree), line.x))


def test_a_dose_that_is_constant_in_each_group_is_no_axis():
    t, dose = np.tile(np.arange(6.0), 2), np.repeat([2.0, 5.0], 6)
    data = {"g": np.repeat(["a", "b"], 6), "t": t, "dose": dose, "y": dose * np.exp(-t / 3)}
    for choice, doses in (({"by": "g"}, [2, 5]), ({"where": "dose > 3"}, [5])):
        chart = main_chart(fitcli.fit(data, target="y", curve="dose*exp(-k*t)", plot="fit", **choice))
        lines = [series for series in chart.series if series.role == "line"]
        assert chart.x.name == "t"
        assert all(np.allclose(line.y, size * np.exp(-line.x / 3)) for line, size in zip(lines, doses, strict=True))
