"""What each kind of result draws."""

from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from rich.cells import cell_len
from scipy import special, stats

from fitcli.api import jobs
from fitcli.errors import FitError
from fitcli.options import commands
from fitcli.options.option import checked, declared
from fitcli.render.terminal.plot import charts_lines
from tests.render.test_plot import screen_with

SAMPLES = Path(__file__).parents[2] / "sample_data"
OPTIONS = {
    "fit": declared(commands.FitOptions, commands.GroupOptions),
    "cost": declared(commands.CostOptions),
    "sweep": declared(commands.SweepOptions),
    "compare": declared(commands.CompareOptions),
}


def run(command, data, **options):
    data = str(SAMPLES / data) if isinstance(data, str) else data
    request = jobs.Request(data, checked(OPTIONS[command], options), wants_screen=True, shows_plots=True)
    report = jobs.run(getattr(jobs, command), request)
    return report.result, report.charts()


def chart_of(command, data, **options):
    return run(command, data, **options)[1][0]


def having(chart, role):
    return [series for series in chart.series if series.role == role]


def noise(count, seed=0):
    return np.random.default_rng(seed).normal(size=count)


def test_a_power_law_is_straight_on_log_axes_in_the_data_s_own_units():
    x = np.geomspace(0.1, 1000, 30)
    for model in ({"formula": "log(y) ~ log(x)"}, {"curve": "power"}):
        chart = chart_of("fit", {"x": x, "y": 3 * x**0.75}, **model)
        (line,), (points,) = having(chart, "line"), having(chart, "data")
        assert chart.x[:2] == ("x", "log") and chart.y[:2] == ("y", "log")
        assert np.allclose(line.y, 3 * line.x**0.75) and np.allclose(points.y, 3 * x**0.75)


def test_a_straight_line_is_not_bent_by_a_log_axis():
    x = np.geomspace(0.1, 1000, 30)
    assert chart_of("fit", {"x": x, "y": 2 * x + noise(30)}).x.kind == "number"


def test_a_blank_dose_has_a_place_and_a_tick():
    result, (chart,) = run("fit", "elisa.csv", curve="4pl")
    (line,), (points,) = having(chart, "line"), having(chart, "data")
    assert chart.x.kind == "log" and np.count_nonzero(points.x == 0) == 2
    values, labels = chart.scales()[0].ticks(8)
    assert (values[0], labels[0]) == (chart.x.zero_at, "0") and values[0] < 0.1
    assert line.y[0] == pytest.approx(result.fits[0].table[1, 0])  # the bottom of the curve


def test_each_level_has_its_own_line_over_its_own_rows():
    level, x = np.array(["c", "a", "b"]).repeat(6), np.arange(18.0)
    lift = {"a": 10, "b": 50, "c": -20}
    chart = chart_of(
        "fit", {"x": x, "g": level, "y": 2 * x + [lift[each] for each in level]}, formula="y ~ x + cat(g, base=b)"
    )
    assert sorted(points.label for points in having(chart, "data")) == ["a", "b", "c"]
    for line, points in zip(having(chart, "line"), having(chart, "data"), strict=True):
        assert line.index == points.index and np.allclose(line.y, 2 * line.x + lift[points.label])
        assert points.x.tolist() == x[level == points.label].tolist()


@pytest.mark.parametrize("season", ["weekday(d)", "day", "sin(2*pi*d/7) + cos(2*pi*d/7)"])
def test_a_trend_with_a_season_is_one_line_over_time(season):
    days = np.arange(19723, 19723 + 56)
    y = days / 10 + np.sin(2 * np.pi * days / 7)
    data = {"d": days.astype("M8[D]"), "day": [f"day {day % 7}" for day in days], "y": y}
    chart = chart_of("fit", data, formula=f"y ~ d + {season}")
    (line,) = having(chart, "line")
    assert chart.x.kind == "date" and np.allclose(np.interp(days, line.x, line.y), y, atol=0.01)


def test_a_fast_sine_is_drawn_finely_enough_to_be_a_sine():
    x = np.sort(np.random.default_rng(1).uniform(0, 240, 300))  # one wave to each step of the coarsest grid
    chart = chart_of("fit", {"x": x, "y": np.sin(2 * np.pi * x)}, curve="a*sin(w*x)", init=f"a=1,w={2 * np.pi}")
    (line,), between = having(chart, "line"), np.linspace(x[0], x[-1], 5000)
    assert np.allclose(np.interp(between, line.x, line.y), np.sin(2 * np.pi * between), atol=0.01)


def test_the_band_is_the_textbook_confidence_interval():
    x = np.arange(12.0)
    y = x + noise(12)
    (band,) = chart_of("fit", {"x": x, "y": y}, level=0.9).bands
    slope, intercept = np.polyfit(x, y, 1)
    sd = np.sqrt(((y - intercept - slope * x) ** 2).sum() / 10)
    reach = stats.t.ppf(0.95, 10) * sd * np.sqrt(1 / 12 + (band.x - x.mean()) ** 2 / ((x - x.mean()) ** 2).sum())
    assert np.allclose([band.low, band.high], [intercept + slope * band.x - reach, intercept + slope * band.x + reach])
    assert band.label == "90% confidence"


def test_a_view_can_be_widened_to_its_band():
    chart = chart_of("fit", "line.csv")
    assert chart.scales()[1].limits == (1, 5)
    reach = stats.t.ppf(0.975, 2) * np.sqrt(0.8 * (1 / 4 + 4 / 10))
    assert chart.with_bands_in_view().scales()[1].limits == pytest.approx((1.4 - reach, 4.6 + reach))


def test_known_errors_are_bars_and_the_strip_has_the_residuals():
    x, sd, y = np.loadtxt(SAMPLES / "calibration.csv", delimiter=",", skiprows=1).T
    chart = chart_of("fit", "calibration.csv", formula="signal ~ conc", sigma="sd")
    assert np.allclose(having(chart, "data")[0].errors, sd)
    assert np.allclose(having(chart.strip, "data")[0].y, y - np.polyval(np.polyfit(x, y, 1, w=1 / sd), x))


def test_counts_with_an_exposure_are_drawn_as_rates():
    x, years = np.arange(6.0), np.array([8, 1, 4, 2, 16, 1.0])
    data = {"x": x, "years": years, "n": years * 2**x}
    chart = chart_of("fit", data, formula="n ~ x", family="poisson", offset="log(years)")
    (line,), (points,) = having(chart, "line"), having(chart, "data")
    assert chart.y.name == "n / years" and np.allclose(points.y, 2**x) and np.allclose(line.y, 2**line.x)


def test_trials_are_shares_with_the_binomial_s_deviance_residuals():
    x, dead, n = np.arange(5.0), np.array([0, 3, 9, 14, 20.0]), np.array([10, 20, 20, 15, 20.0])
    options = {"formula": "dead ~ x", "family": "logistic", "trials": "n", "plot": ["fit", "residuals"]}
    result, (chart, residuals) = run("fit", {"x": x, "dead": dead, "n": n}, **options)
    expected = n * special.expit(result.fits[0].table[0, 0] + result.fits[0].table[1, 0] * x)
    deviances = 2 * (special.rel_entr(dead, expected) + special.rel_entr(n - dead, n - expected))
    assert np.allclose(having(chart, "data")[0].y, dead / n)
    assert np.allclose(having(residuals, "data")[0].y, np.sign(dead - expected) * np.sqrt(deviances))


def three_classes():
    kind = np.arange(300) % 3
    return {"a": 1.5 * kind + noise(300), "b": 2.0 * (kind == 1) + noise(300, 1), "kind": np.array(list("pqr"))[kind]}


def test_three_classes_have_regions_for_two_features_and_probabilities_for_one():
    chart = chart_of("fit", three_classes(), formula="kind ~ a + b", family="multinomial")
    regions = chart.regions
    for points in having(chart, "data"):
        at = np.searchsorted(regions.x, points.x.mean()), np.searchsorted(regions.y, points.y.mean())
        assert regions.indices[at] == points.index
    first, _, last = lines = having(chart_of("fit", three_classes(), formula="kind ~ a", family="multinomial"), "line")
    assert np.allclose(sum(line.y for line in lines), 1) and first.y[0] > 0.9 and last.y[-1] > 0.9


@pytest.mark.parametrize("options", [{"family": "multinomial"}, {"family": "logistic", "positive": "r"}])
def test_a_right_model_of_classes_has_a_straight_qq_plot(options):
    (points,) = having(chart_of("fit", three_classes(), formula="kind ~ a + b", plot=["qq"], **options), "data")
    assert stats.kstest(points.y, "norm").pvalue > 0.05


def test_groups_are_drawn_together():
    chart = chart_of("fit", "anscombe.csv", by="set")
    assert [points.label for points in having(chart, "data")] == ["I", "II", "III", "IV"]
    assert [np.allclose(line.y, 3 + line.x / 2, atol=0.01) for line in having(chart, "line")] == [True] * 4


def test_degree_is_on_its_axis_in_order():
    result, (chart, _) = run("compare", "curve.csv", degree=[5, 1, 3], cv=5)
    _, held_out = having(chart, "scores")
    assert chart.x.name == "degree" and held_out.x.tolist() == [1, 3, 5]
    assert held_out.y.tolist() == [result.candidates[at].cv_cost for at in (1, 2, 0)]
    assert having(chart, "best")[0].x.tolist() == [3]


def test_a_lasso_path_shows_held_out_cost_and_coefficients_free_of_units():
    a, b = noise(60), 1000 * noise(60, 1)
    _, (scores, paths) = run(
        "compare", {"a": a, "b": b, "y": a + b / 250 + noise(60, 2) / 10}, l1="path", cv=5, standardize=True
    )
    assert scores.x[:2] == paths.x[:2] == ("lasso λ", "log")
    lines = having(paths, "line")
    assert [line.label for line in lines] == ["b", "a"] and [line.y[-1] for line in lines] == [0, 0]
    assert [line.y[0] for line in lines] == pytest.approx([b.std() / 250, a.std()], rel=0.05)


def test_losses_are_lines_over_the_same_rows():
    x = np.arange(21.0)
    chart = chart_of("compare", {"x": x, "y": np.where(x == 20, -50, x)}, loss=["squared", "absolute"])
    squared, absolute = having(chart, "line")
    assert len(having(chart, "data")) == 1 and np.allclose(absolute.y, absolute.x) and squared.y[-1] < 10


def test_held_out_cost_falls_toward_training_cost_as_rows_are_added():
    training, held_out = having(chart_of("fit", "curve.csv", degree=5, plot=["learning"]), "scores")
    assert held_out.label == "held out" and held_out.y[0] / training.y[0] > held_out.y[-1] / training.y[-1] > 1


def test_the_v_stands_beside_the_parabola():
    _, (v, parabola) = run("sweep", "parabola.csv", loss="absolute")
    x = np.loadtxt(SAMPLES / "parabola.csv", delimiter=",", skiprows=1)[:, 0]
    (absolute,), (squared,) = having(v, "line"), having(parabola, "line")
    assert np.allclose(absolute.y, np.abs(absolute.x - 1) * x.mean())
    assert np.allclose(squared.y, (absolute.x - 1) ** 2 * (x**2).mean() / 2)


def test_a_sine_s_period_has_many_valleys_and_stays_clear_of_zero():
    chart = chart_of("sweep", "wave.csv", curve="sine", param=["period"])
    (line,) = having(chart, "line")
    assert chart.x.name == "period" and 0 < line.x[0] < 0.85 and len(line.x) > 1000
    assert np.count_nonzero((line.y[1:-1] < line.y[:-2]) & (line.y[1:-1] < line.y[2:])) > 10


AWKWARD = st.sampled_from([0.0, 0.0, 1.0, 1.0, 2.0, 3.0, -1.0, 1e-9, 0.5, 40.0, 1e5, 1e30])
ALL_PLOTS = {"plot": ["fit", "residuals", "qq"]}
CALLS = [
    ("fit", {"formula": "y ~ x", **ALL_PLOTS}),
    ("fit", {"formula": "y ~ 1", **ALL_PLOTS}),
    ("fit", {"formula": "y ~ g", **ALL_PLOTS}),
    ("fit", {"formula": "log(y + 2) ~ sqrt(abs(x))*g", "sigma": "n"}),
    ("fit", {"formula": "log(n) ~ log(abs(x))"}),
    ("fit", {"formula": "y ~ d + weekday(d) + x"}),
    ("fit", {"formula": "d ~ x", **ALL_PLOTS}),
    ("fit", {"target": "y", "curve": "a*x/(b + x)"}),
    ("fit", {"formula": "y ~ x", "by": "g"}),
    ("fit", {"formula": "y ~ x + n", "by": "g"}),
    ("fit", {"formula": "n ~ x", "family": "poisson", "offset": "log(n)", **ALL_PLOTS}),
    ("fit", {"formula": "g ~ x", "family": "multinomial", **ALL_PLOTS}),
    ("fit", {"formula": "g ~ x + y", "family": "multinomial", "l2": 1}),
    ("fit", {"formula": "g ~ x + y + n", "family": "multinomial", "l2": 1}),
    ("fit", {"formula": "g ~ x + y", "family": "logistic", "positive": "a", **ALL_PLOTS}),
    ("fit", {"formula": "y ~ x", "method": "gd", "iters": 20, "plot": ["cost", "path"]}),
    ("cost", {"formula": "y ~ x + n", "theta": ["1,1e300,0"]}),
    ("sweep", {"formula": "y ~ x", "param": ["theta0", "theta1"]}),
    ("sweep", {"formula": "n ~ x", "family": "poisson", "param": ["theta0", "theta1"]}),
    ("compare", {"formula": "y ~ x + g", "l2": [0, 1], "cv": 2}),
    ("compare", {"formula": "y ~ x", "quantile": [0.1, 0.9]}),
]


def table(x, y, g):
    n = np.arange(1, len(x) + 1)
    return {"x": x, "y": y, "g": g, "n": n, "d": n.astype("M8[D]")}


@pytest.mark.parametrize(("command", "options"), CALLS)
def test_every_kind_of_result_has_a_chart(command, options):
    x = np.arange(1.0, 25)
    assert run(command, table(x, x / (3 + x) + noise(24) / 50, list("abc") * 8), **options)[1]


@pytest.mark.parametrize(("command", "options"), CALLS)
@settings(max_examples=8)
@given(
    st.lists(st.tuples(AWKWARD, AWKWARD, st.sampled_from(["a", "日本", "[b]\x1b"])), min_size=1, max_size=9), st.data()
)
def test_no_chart_crashes_on_awkward_data_or_overruns_its_width(command, options, rows, choices):
    try:
        _, charts = run(command, table(*map(list, zip(*rows, strict=True))), **options)
    except FitError:
        return  # such rows have no fit, which is no chart's concern
    screen = screen_with(*choices.draw(st.tuples(st.booleans(), st.booleans())))
    width = choices.draw(st.sampled_from([30, 80, 120]))
    charts += [chart._replace(in_perspective=True) for chart in charts if chart.heights]
    for line in charts_lines(screen, charts, width, 20):
        text = "".join(text for text, _ in line)
        assert cell_len(text) <= width and text.isprintable() and (text.isascii() or not screen.ascii_only)
