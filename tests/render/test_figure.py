import subprocess
import sys
from xml.etree import ElementTree

import numpy as np
import pytest

import fitcli
from fitcli.render.figure.page import figure_of
from tests.support import LINE, SAMPLES, close, table

SVG = "{http://www.w3.org/2000/svg}"


def lettering(path):
    return [text.text for text in ElementTree.parse(path).iter(f"{SVG}text")]


@pytest.mark.parametrize(
    ("command", "sample", "wanted"),
    [
        ("fit --sigma 0.3", "line", ["y = 1.4 + 0.8·x", "x", "y", "residual", "data ± σ", "95% confidence"]),
        ("fit --curve 4pl --digits 2", "elisa", ["top = 2.1, bottom = 0.056, ec50 = 7.9, hill = 1.2"]),
        ("fit --by set --digits 2", "anscombe", ["set III: y = 3 + 0.5·x", "IV"]),
        ("fit --family logistic --plot fit,qq", "exams", ["hours", "sleep", "normal quantile"]),
        ("cost --theta 1,1", "line", ["y = 1 + 1·x", "best: y = 1.4 + 0.8·x"]),
        ("sweep --plot surface --alpha 0.1", "line", ["θ0 (intercept)", "θ1 (x)", "J", "descent"]),
        ("sweep --plot contour", "line", ["θ0 (intercept)", "J", "minimum"]),
        ("compare --loss squared,absolute", "line", ["#1: y = 1.4 + 0.8·x", "#2 loss=absolute"]),
    ],
)
def test_each_command_draws_with_any_format(cli, command, sample, wanted):
    cli.json(f"{command} --figure out.svg", SAMPLES / f"{sample}.csv")
    assert set(wanted) <= set(lettering("out.svg"))


def test_marks_lie_where_the_data_does(cli):
    cli("fit --figure out.svg --no-plot", LINE)
    groups = (group.findall(f"{SVG}use") for group in ElementTree.parse("out.svg").iter(f"{SVG}g"))
    places = ([(mark.get("x"), mark.get("y")) for mark in marks] for marks in groups if len(marks) == 4)
    rows, residuals = np.array(list(places), float)
    assert ((rows - rows[0]) / (rows[3] - rows[0])).ravel() == close([0, 0, 0.25, 0.5, 0.75, 0.5, 1, 1], abs=1e-6)
    assert residuals[:, 0] == close(rows[:, 0], 1e-6) and np.argsort(-residuals[:, 1]).tolist() == [2, 0, 3, 1]


@pytest.mark.parametrize(("name", "start"), [("a.PNG", b"\x89PNG"), ("a.pdf", b"%PDF"), ("a.svg", b"<?xml")])
def test_the_ending_picks_the_format_and_the_bytes_repeat(cli, name, start):
    contents = []
    for _ in range(2):
        outcome = cli(f"fit --figure {name}", LINE)
        contents.append((cli.folder / name).read_bytes())
    assert contents[0].startswith(start) and contents[0] == contents[1]
    assert outcome == cli("fit", LINE)


def test_names_stay_text(cli):
    outcome = cli("fit --figure out.svg", LINE.replace("x,y", "$a^{$ 価格,_<b>&\x07\uffff" + "n" * 500 + "end"))
    texts = lettering("out.svg")
    assert outcome.code == 0 and "$a^{$ 価格" in texts and max(map(len, texts)) < 80
    assert any(text.startswith("_<b>&\\x07") for text in texts) and any(text.endswith("nend") for text in texts)


def test_a_character_without_a_font_is_named_once(cli, recwarn):
    outcome = cli("fit --figure out.pdf", LINE.replace("x", "x\U0010fff0"))
    assert outcome.code == 0 and outcome.err.count("no installed font") == 1 and not recwarn


@pytest.mark.parametrize(
    ("command", "code", "words"),
    [
        ("fit absent.csv --figure out.jpg", 2, ".svg, .png, .pdf or .gif"),
        ("sweep absent.csv --figure nowhere/out.svg", 1, "nowhere/out.svg"),
        ("fit kept.svg --figure kept.svg", 2, "overwrite an input"),
        ("cost absent.csv --model kept.svg --figure kept.svg", 2, "overwrite an input"),
        ("compare absent.csv --validate kept.svg --figure kept.svg", 2, "overwrite an input"),
        ("fit absent.csv --save kept.svg --figure ./kept.svg", 2, "the same file"),
        ("fit absent.csv --figure kept.svg", 1, "absent.csv"),
    ],
)
def test_the_file_is_checked_first_and_an_earlier_one_is_kept(cli, command, code, words):
    cli.write(LINE, "kept.svg")
    assert words in cli.error(command, code=code)
    assert [path.read_text() for path in cli.folder.iterdir()] == [LINE]


def test_with_nothing_to_draw_no_file_is_written(cli):
    error = cli.error("fit --alpha 5 --no-scale --plot qq --figure out.svg", LINE, code=3)
    assert "out.svg was not written" in error and not (cli.folder / "out.svg").exists()


def test_many_rows_stay_small(tmp_path):
    x = np.random.default_rng(0).normal(size=1_000_000)
    fitcli.fit({"x": x, "y": np.sin(x)}, figure=tmp_path / "out.svg")
    assert (tmp_path / "out.svg").stat().st_size < 1_000_000


def test_a_caller_keeps_its_settings_and_loads_matplotlib_only_for_a_figure(cli):
    script = """
import random, sys, fitcli
state = random.getstate()
repr(fitcli.fit("data.csv", plot="fit"))
assert "matplotlib" not in sys.modules and random.getstate() == state
import matplotlib
matplotlib.rcParams.update({"text.usetex": True, "font.size": 30})
before = dict(dict.items(matplotlib.rcParams))  # a plain look-up would pick a back end
fitcli.fit("data.csv", figure="out.svg")
assert before == dict(dict.items(matplotlib.rcParams)) and "matplotlib.pyplot" not in sys.modules
"""
    cli.write(LINE)
    subprocess.run([sys.executable, "-c", script], check=True, timeout=120)
    assert "y = 1.4 + 0.8·x" in lettering("out.svg")


@pytest.mark.parametrize(("count", "wanted"), [(13, "g012"), (1000, "an even sample of 300 of the 1,000 groups")])
def test_many_groups_are_drawn_by_their_estimates(tmp_path, count, wanted):
    slopes = np.arange(count).repeat(3)
    x = np.tile([0.0, 1.0, 2.0], count)
    data = {"g": [f"g{slope:03}" for slope in slopes], "x": x, "y": slopes * x + (x == 1)}
    result = fitcli.fit(data, target="y", features="x", by="g", figure=tmp_path / "out.svg")
    assert any(wanted in text for text in lettering(tmp_path / "out.svg"))
    ((points,),) = (chart.series for chart in result.charts())
    # With one degree of freedom t is tan(0.475 π), and the slope's standard error is 1/√3.
    assert points.y[[0, -1]] == close([0, count - 1], abs=1e-12)
    assert count > 30 or points.errors == close(np.tan(0.475 * np.pi) / np.sqrt(3), 1e-9)


@pytest.mark.parametrize(("backend", "kept"), [("module://matplotlib_inline.backend_inline", ""), ("pdf", "pdf")])
def test_a_figure_needs_no_back_end_and_leaves_the_callers(tmp_path, monkeypatch, backend, kept):
    monkeypatch.setenv("MPLBACKEND", backend)
    script = f"""
import os, fitcli
fitcli.fit({{"x": [0, 1, 3], "y": [1, 3, 4]}}, figure="f.svg")
import matplotlib
assert os.environ["MPLBACKEND"] == "{backend}"
assert "{kept}" in ("", matplotlib.get_backend(auto_select=False))
"""
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    assert "x" in lettering(tmp_path / "f.svg")


def test_a_title_labels_and_a_size_are_kept_exactly(cli):
    cli.json("fit --title 'Run $3$' --x-label 'Time (s)' --y-label '' --size 3.5x3 --figure out.svg", LINE)
    texts, page = lettering("out.svg"), ElementTree.parse("out.svg").getroot()
    assert {"Run $3$", "Time (s)"} <= set(texts) and not {"x", "y", "y = 1.4 + 0.8·x"} & set(texts)
    assert (page.get("width"), page.get("height")) == ("252pt", "216pt")


def test_five_groups_leave_their_values_to_the_table(cli):
    dose = np.tile([0.1, 1, 3, 10, 30, 100], 5)
    signal = 1 + 1 / (1 + np.arange(1, 6).repeat(6) / dose) + np.sin(np.arange(30)) / 100
    cli.json("fit --curve 4pl --by g --figure out.svg", table(g=np.repeat(list("abcde"), 6), dose=dose, signal=signal))
    assert [text for text in lettering("out.svg") if " = " in text] == [
        "signal = top + (bottom - top)/(1 + (dose/ec50)^hill)"
    ]


def test_three_plots_leave_no_quarter_empty(cli):
    charts = fitcli.fit(cli.write(LINE), plot="fit,residuals,qq").charts()
    figure, _ = figure_of(charts)
    figure.draw_without_rendering()
    assert sum(area.bbox_relative.size.prod() for area in figure.subfigs) == close(1, 0.05)


@pytest.mark.parametrize(("start", "unit"), [(0, 1e-130), (0, 1e130), (1e15, 1), (7.2e9, 1)])
def test_marks_keep_their_places_at_any_magnitude(start, unit):
    figure = fitcli.fit({"x": start + unit * np.array([0, 1, 3, 4]), "y": [1, 3, 3, 5]}).figure()
    figure.draw_without_rendering()
    (rows,) = (line for line in figure.axes[0].lines if len(line.get_xdata()) == 4)
    shares = (rows.get_transform() - figure.axes[0].transAxes).transform(rows.get_xydata())[:, 0]
    assert shares == close((np.array([0, 0.25, 0.75, 1]) + 0.04) / 1.08, 1e-4)
