"""ns(), poly() as one term, indicators and named baselines. The expected values are R's lm, splines and car."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import fitcli
from tests.support import close, column, process, table

ROW = np.arange(1, 41)
COLUMNS = {"x": ROW * 17 % 41, "z": ROW * 7 % 13, "g": np.array(["a", "b", "c"])[ROW % 3], "n": ROW % 4}
COLUMNS["y"] = np.round(10 * np.sin(COLUMNS["x"] / 6) + COLUMNS["z"] / 2 + ROW**2 % 7, 2)
DATA = table(**COLUMNS)
SPLINE = [3.851313211095, -6.326158596018, -19.08447541049, 7.807510749482, -4.962945977318, 0.4974597508706]


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("-x 'ns(x, 4) + z'", SPLINE),
        ("-x 'ns(x, df=3)' --frequency n", [6.289875560012, -19.64983371162, 5.276401279812, -12.44413721957]),
        ("-x 'ns(log(x), 2)'", [7.746353531596, -0.969042057956, -15.52336679512]),
        ("-x 'ns(max(x, 15), 4)'", [12.06823154331, -10.78688233581, -20.67036296069, -13.47560026067, 1.884372405065]),
        ("-x \"(g == 'a')*(x > 20)\"", [11.00384615385, -1.563846153846, -12.10027472527, 5.306941391941]),
    ],
)
def test_estimates_are_rs(cli, options, expected):
    assert cli.estimates(f"-y y {options}", DATA) == close(expected, 1e-10)


def test_a_saved_spline_keeps_its_knots_and_is_straight_beyond_them(cli):
    cli("fit -f 'y ~ ns(x, 4) + z' --save m.json", DATA)
    predicted = fitcli.load("m.json").predict({"x": [-10, 17.5, 60], "z": [1, 1, 1]})
    assert list(predicted) == close([-10.64977381212, 4.48644162736, 43.52595721194], 1e-10)


def test_a_spline_from_a_pipe_with_no_rows_in_memory(monkeypatch):
    monkeypatch.setenv("FITCLI_MEMORY_MB", "0")
    assert column(process("fit - -f 'y ~ ns(x, 4) + z' --format json", DATA.encode()).json) == close(SPLINE, 1e-10)


@given(st.lists(st.integers(-(10**6), 10**6), min_size=8, max_size=30, unique=True), st.integers(1, 5))
def test_the_knots_are_numpys_quantiles(values, df):
    x = np.array(values) / 7
    model = fitcli.fit({"x": x, "y": np.cos(x)}, f"y ~ ns(x, {df})").model.first
    knots = [knot.value for knot in model.transform.formula.terms[0].expression.args[3:]]
    assert knots == close(np.quantile(x, np.linspace(0, 1, df + 1)).tolist(), abs=1e-9)


def test_a_spline_needs_values_to_put_knots_at(cli):
    assert "nowhere to put its knots" in cli.error("fit -f 'y ~ ns(max(x, 39), 3)'", DATA)
    assert "no usable rows" in cli.error("fit -f 'y ~ ns(x, 3)' --where 'x > 99'", DATA)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("-x 'poly(x,3) + g'", {"poly(x, 3)": (3, 88.11001435284), "g": (2, 0.2809117031011)}),
        ("-x x --degree 3", {"poly(x, 3)": (3, 92.87086492212)}),
        (
            "-x 'ns(x,3)*g + z'",
            {
                "ns(x, 3)": (3, 193.0750236225),
                "g": (2, 0.2035012924468),
                "z": (1, 39.53975558718),
                "ns(x, 3):g": (6, 0.3225927783358),
            },
        ),
    ],
)
def test_anova_tests_a_basis_as_one_term(cli, options, expected):
    tests = cli.json(f"fit -y y {options} --anova", DATA)["anova"]
    assert {test["term"]: (test["df"], close(test["statistic"], 1e-9)) for test in tests} == expected


def test_a_basis_can_be_tested_by_its_name(cli):
    (test,) = cli.json("fit -f 'y ~ poly(x,3) + g' --test 'poly(x,3)'", DATA)["tests"]
    assert (test["df"], test["statistic"]) == (3, close(88.11001435284, 1e-9))


def test_plus_minus_one_takes_out_the_intercept(cli):
    x, y = COLUMNS["x"], COLUMNS["y"]
    assert cli.estimates("-f 'y ~ x + -1'", DATA) == close([x @ y / (x @ x)])


@pytest.mark.parametrize("terms", ["(x + z)^2", "(x + z + n)^2", "(x + g)^2", "(x + z + 1)**3"])
def test_a_bare_sum_to_a_power_is_refused_with_both_meanings(cli, terms):
    outcome = cli(f"fit -f 'y ~ {terms}'", DATA)
    assert outcome.code and "I((" in outcome.err and "*" in outcome.err.partition("hint")[2]


def test_the_power_of_a_sum_can_be_asked_for(cli):
    square = (COLUMNS["x"] + COLUMNS["z"]) ** 2
    assert cli.estimates("-f 'y ~ I((x + z)^2)'", DATA) == close(np.polyfit(square, COLUMNS["y"], 1)[::-1].tolist())


def test_a_crossing_of_too_many_variables_is_refused(cli):
    data = table(**{f"x{at}": ROW**2 % (at + 5) for at in range(16)}, y=COLUMNS["y"])
    assert "limit of 10" in cli.error("fit -x " + "*".join(f"x{at}" for at in range(16)), data, code=2)


UNIT, PERIOD = np.divmod(np.arange(40), 4)
IS_TREATED = UNIT % 2 == 1
PANEL = table(unit=UNIT, q=PERIOD + 1, treated=IS_TREATED * 1, arm=np.where(IS_TREATED, "t", "c"), y=COLUMNS["y"])


@pytest.mark.parametrize(
    "terms",
    [
        "cat(q) + cat(unit) + treated:cat(q, base=3)",
        "treated:cat(q, base=3) | unit + q",
        "arm:cat(q, base=3) | unit + q",
    ],
)
def test_an_event_study_is_measured_from_the_named_period(cli, terms):
    y = COLUMNS["y"].reshape(10, 4)
    gaps = y[1::2].mean(axis=0) - y[::2].mean(axis=0)
    coefficients = cli.json(f"fit -f 'y ~ {terms}' --save m.json", PANEL)["coefficients"][-3:]
    assert [each["term"][-4:] for each in coefficients] == ["q[1]", "q[2]", "q[4]"]
    assert [each["estimate"] for each in coefficients] == close((gaps - gaps[2])[[0, 1, 3]].tolist(), 1e-9)
    residuals = fitcli.load("m.json").residuals("data.csv").reshape(10, 4)
    assert residuals[1::2].sum(axis=0).tolist() == close([0] * 4, abs=1e-9)


def test_a_named_baseline_keeps_its_slope_where_nothing_absorbs_it(cli):
    coefficients = cli.json("fit -f 'y ~ g + cat(n) + x:cat(g, base=b)'", DATA)["coefficients"]
    assert [each["term"] for each in coefficients[-3:]] == ["x:g[b]", "x:g[a]", "x:g[c]"]


def test_an_empty_last_column_is_not_the_target(cli):
    document = cli.json("fit", "X_Value\tVoltage\tComment\n1\t3\n2\t5\n3\t7\n4\t9\n")
    assert (document["target"], column(document)) == ("Voltage", close([1, 2]))


def test_a_declared_category_is_left_out_as_one(cli):
    assert "left out z (category), g (text)" in cli("fit --as z=category", DATA).err
