import os
from itertools import pairwise
from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from rich.cells import cell_len

from fitcli.render.charts.axes import Axis, Scale
from fitcli.render.charts.chart import Chart, Heights, Series
from fitcli.render.terminal.plot import chart_lines, charts_lines
from fitcli.render.terminal.screen import Screen

axes = st.sampled_from([Axis("name", kind) for kind in ("number", "whole", "log", "date", "duration")])
finite = st.floats(allow_nan=False, allow_infinity=False)


def screen_with(ascii_only, has_colour):
    with patch.dict(os.environ, FORCE_COLOR="1", TERM="xterm-256color", NO_COLOR="" if has_colour else "1"):
        return Screen(ascii_only=ascii_only)


def runs(chart, width=60, ascii_only=False, has_colour=False):
    return chart_lines(screen_with(ascii_only, has_colour), chart, width, 14)


def drawn(chart, width=60, ascii_only=False):
    lines = runs(chart, width, ascii_only)
    return ["".join(text for text, _ in line) for line in lines]


@settings(max_examples=300)
@given(
    st.lists(st.tuples(st.floats(), st.floats()), max_size=12),
    axes,
    axes,
    st.sampled_from(["data", "line", "scores", "guide", "path", "best"]),
    st.booleans(),
    st.integers(30, 160),
    st.booleans(),
)
def test_no_data_crashes_a_plot_or_overruns_its_width(points, x, y, role, is_clipped, width, ascii_only):
    xs, ys = np.array(points).reshape(-1, 2).T
    y = y._replace(limits=(0.5, 2.0)) if is_clipped else y
    lines = drawn(Chart(x, y, [Series(role, xs, ys, "s", errors=ys[::-1])]), width, ascii_only)
    assert len(lines) == 14 and max(map(cell_len, lines)) <= width
    assert not ascii_only or "".join(lines).isascii()


@settings(max_examples=200)
@given(finite, finite)
def test_different_values_are_never_drawn_as_a_flat_line(a, b):
    lines = drawn(Chart(Axis("x"), Axis("y"), [Series("data", np.array([0.0, 1]), np.array([a, b]))]))
    assert sum("•" in line for line in lines) == 1 + (a != b)


@given(st.floats(-1e12, 1e12), st.floats(1e-2, 1e6), st.integers(-30, 30))
def test_ticks_are_round_even_and_where_they_say(start, span, power):
    low, high = start * 10.0**power, (start + span) * 10.0**power
    places, labels = Scale(Axis("x"), np.array([low, high])).ticks(6)
    values = np.array(list(map(float, labels)))
    assert len(values) >= 2
    assert places == values.tolist() and low - 1e-6 * (high - low) <= places[0]
    assert all(f"{b - a:.0e}"[0] in "125" for a, b in pairwise(values))


@pytest.mark.parametrize(
    ("low", "high", "label"),
    [(18262, 20454, "2022"), (19723, 19900, "2024-03"), (19723, 19728, "2024-01-04"), (19723.1, 19723.7, "12:00")],
)
def test_date_axes_show_dates(low, high, label):
    assert label in Scale(Axis("t", "date"), np.array([low, high])).ticks(8, 70)[1]


def test_a_line_that_leaves_the_frame_is_clipped_and_not_bent():
    line = Series("line", np.array([0.5, 0.5]), np.array([-1e300, 1e300]))
    rows = [
        row
        for row in drawn(Chart(Axis("x", limits=(0, 1)), Axis("y", limits=(0, 1)), [line]), ascii_only=True)
        if "*" in row
    ]
    assert len(rows) == 9 and len({row.index("*") for row in rows}) == 1


@pytest.mark.parametrize(("days", "label"), [(1 / 24, "0:30:00"), (2e-6, "0.1s"), (40, "20d")])
def test_duration_axes_show_durations(days, label):
    assert label in Scale(Axis("t", "duration"), np.array([0, days])).ticks(8, 70)[1]


def test_a_point_and_its_error_bar_stand_where_the_ticks_say():
    point = Series("data", np.array([4.0]), np.array([6.0]), errors=np.array([2.0]))
    lines = drawn(Chart(Axis("x", limits=(0, 10)), Axis("y", limits=(0, 10)), [point]))
    column = lines[-2].index("4")
    row_of = {line.partition("┤")[0].strip(): row for row, line in enumerate(lines)}
    assert lines[row_of["6"]][column] == "•"
    assert [row for row in range(2, 11) if lines[row][column] != " "] == list(range(row_of["8"], row_of["4"] + 1))


@pytest.mark.parametrize(("count", "width", "lines"), [(1, 80, 11), (2, 80, 12), (2, 80, 40), (3, 120, 25)])
def test_charts_keep_within_the_lines_they_are_given(count, width, lines):
    chart = Chart(Axis("x"), Axis("y"), [Series("data", np.arange(3.0), np.arange(3.0))], caption="a caption")
    text = ["".join(text for text, _ in line) for line in charts_lines(Screen(), [chart] * count, width, lines)]
    assert lines - 2 <= len(text) <= lines and "".join(text).count("┌") == count


def landscape(height, levels, **fields):
    grid = np.linspace(-1, 1, 61)
    heights = Heights("J", grid, grid, height(*np.meshgrid(grid, grid, indexing="ij")), levels)
    return Chart(Axis("x", limits=(-1, 1)), Axis("y", limits=(-1, 1)), heights=heights, **fields)


def test_a_map_is_darkest_at_its_minimum_which_keeps_its_shade():
    star = Series("best", np.array([0.5]), np.array([-0.5]))
    lines = runs(landscape(lambda x, y: (x - 0.5) ** 2 + (y + 0.5) ** 2, [0.2, 1, 2], series=[star]), has_colour=True)
    assert [style.rpartition(" on ")[2] for line in lines for text, style in line if "★" in text] == ["color(17)"]
    assert "on color(227)" in [style for _, style in lines[2]]  # the far corner is lightest


def pit_behind(ridge):
    def height(x, y):
        along = (x + y) / 2  # from the lowest corner to the highest
        return np.select(
            [along < -0.5, np.abs(along) < 0.1, np.abs(along - 0.25) < 0.1, along > 0.9], [0.4, ridge, 0, 1], 0.5
        )

    return landscape(height, [0.1, 0.6], in_perspective=True)


def shows_pit(chart):
    return "." in "".join(drawn(chart, ascii_only=True)[:-1])


def test_a_ridge_hides_the_pit_behind_it():
    slope = landscape(lambda x, y: (x + 0.2) ** 2 + (y + 0.2) ** 2 + np.maximum(x + y, 0), []).heights
    open_pit, hidden = (c._replace(heights=c.heights._replace(leader=slope)) for c in map(pit_behind, (0, 1)))
    assert shows_pit(open_pit) and not shows_pit(hidden)


def test_a_surface_is_turned_to_show_its_lowest_point():
    assert shows_pit(pit_behind(ridge=1))
