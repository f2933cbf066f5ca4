"""Curves through the commands. The expected values are those of R 4.2.2's nls, unless scipy computes them."""

import numpy as np
import pytest
from scipy.optimize import least_squares

from tests.support import SAMPLES, close, column, table

COOLING, ELISA, WAVE = (SAMPLES / f"{name}.csv" for name in ("cooling", "elisa", "wave"))
DECAY = "--curve a*exp(-t/tau)+c"
T, TEMP = np.loadtxt(COOLING, delimiter=",", skiprows=1).T
ESTIMATES, ERRORS = [68.23690774, 11.94184843, 21.06804753], [0.3256206751, 0.160896639, 0.2688242442]
AT_25 = [65.98205636, 10.04122752, 25], [1.19250279, 0.284284114, None]


def near(expected):
    return close(expected, rel=1e-6)


@pytest.mark.parametrize(
    ("data", "options", "estimates", "errors"),
    [
        (COOLING, DECAY, ESTIMATES, ERRORS),
        (COOLING, "--curve exponential", ESTIMATES, ERRORS),
        (COOLING, "--curve a*e^(-t/tau)+c", ESTIMATES, ERRORS),
        (COOLING, "--curve a*exp(-t/tau)+e --bound tau=0:inf", ESTIMATES, ERRORS),
        (COOLING, "--curve a*exp(-x/tau)+c -x t", ESTIMATES, ERRORS),
        (COOLING, f"{DECAY} --init tau=30", ESTIMATES, ERRORS),
        (COOLING, f"{DECAY} --init 1,1,1", ESTIMATES, ERRORS),
        (COOLING, f"{DECAY} --method gd", ESTIMATES, ERRORS),
        (COOLING, f"{DECAY} --bound c=0:30 --bound tau=1:", ESTIMATES, ERRORS),
        (COOLING, f"{DECAY} --hold c=25", *AT_25),
        (COOLING, f"{DECAY} --hold c=25 --method gd", *AT_25),
        (COOLING, f"{DECAY} --bound c=25:", *AT_25),
        (COOLING, f"{DECAY} --bound c=25: --init 1,1,40", *AT_25),
        (COOLING, f"{DECAY} --bound tau=0:10", [68.05540243, 10, 23.90436657], [1.071663393, None, 0.4072430142]),
        (
            COOLING,
            "--curve exponential --weights 1/(1+t)",
            [68.30495253, 12.1008644, 20.81922416],
            [0.3783167807, 0.1588579681, 0.3858939542],
        ),
        (
            ELISA,
            "--curve 4pl",
            [2.110899161, 0.05553313294, 7.906232919, 1.186946319],
            [0.01278713206, 0.008418082519, 0.1812668204, 0.02868672645],
        ),
        (
            WAVE,
            "--curve sine",
            [3.046767897, 1.696848867, 0.809335181, 5.011728548],
            [0.07817228417, 0.003661558836, 0.04505412232, 0.0564252631],
        ),
    ],
)
def test_estimates_and_errors_are_those_of_nls(cli, data, options, estimates, errors):
    found = cli.json(f"fit {options}", data)
    assert column(found) == near(estimates)
    assert column(found, "std_error") == [error and near(error) for error in errors]


def test_measures_are_about_the_mean_and_have_no_f_test(cli):
    metrics = cli.json(f"fit {DECAY}", COOLING)["metrics"]
    assert metrics["aic"] == near(27.178155373)
    assert metrics["r_squared"] == near(1 - 3.0645197395 / (len(TEMP) * TEMP.var()))
    assert "f_statistic" not in metrics
    one = cli.json(f"fit {DECAY} --hold a=68 --hold c=21", COOLING)
    assert one["metrics"]["r_squared"] == near(1 - 2 * one["cost"] / TEMP.var())


@pytest.mark.parametrize("kind", ["dates", "stamps"])
def test_the_exponential_counts_from_the_first_date_and_saves_that(cli, kind):
    days = np.datetime64("2024-03-01") + T.astype(int).astype("m8[D]")
    when = days.astype(str) if kind == "dates" else 1_700_000_000 + T.astype(int)
    found = cli.json("fit --curve exponential --save model.json", table(when=when, temp=TEMP))
    assert column(found) == near(ESTIMATES)
    assert any(f"from its first value, {when[0]}" in notice for notice in found["notices"])
    predicted = cli.json(f"predict model.json --at when={when[0]}")["predictions"][0]["prediction"]
    assert predicted == near(ESTIMATES[0] + ESTIMATES[2])


def test_each_group_counts_from_its_own_first_stamp(cli):
    runs = table(run=np.repeat([1, 2], len(T)), when=np.append(T, T + 1e6) + 1.7e9, temp=np.tile(TEMP, 2))
    for group in cli.json("fit --curve exponential --by run", runs)["groups"]:
        assert column(group) == near(ESTIMATES)


def test_huber_finds_the_peak_and_not_the_outliers(cli):
    x = np.linspace(0, 10, 80)
    y = 2 * np.exp(-((x - 4) ** 2) / 2) + np.random.default_rng(0).normal(0, 0.05, len(x))
    y[[9, 60, 71]] += [40, -25, 90]

    def residuals(theta):
        return theta[0] * np.exp(-((x - theta[1]) ** 2) / (2 * theta[2] ** 2)) + theta[3] - y

    theta = cli.estimates("--curve gaussian --loss huber", table(x=x, y=y))
    delta = 1.345 * np.median(np.abs(residuals(theta))) / 0.6745
    scipys = least_squares(residuals, [2, 4, 1, 0], loss="huber", f_scale=delta, xtol=1e-14, ftol=1e-14, gtol=1e-14)
    assert theta == close(scipys.x, rel=1e-6, abs=1e-7)


def test_a_trace_runs_from_the_start_to_the_estimates(cli):
    for options in ("", "--init 50,5,0"):
        assert cli.estimates(f"{DECAY} {options} --trace steps.csv", COOLING) == near(ESTIMATES)
        steps = np.loadtxt(cli.folder / "steps.csv", delimiter=",", skiprows=1)
        assert steps[0, 1] > 10 * steps[-1, 1]
        assert steps[-1, 2:] == near(ESTIMATES)
    assert steps[0, 2:].tolist() == [50, 5, 0]
    assert cli(f"fit {DECAY} --init 50,5,0 --plot path", COOLING).code == 0


@pytest.mark.parametrize("method", ["lm", "gd"])
def test_a_start_in_the_wrong_valley_stays_there_and_is_told_so(cli, method):
    found = cli.json(f"fit --curve sine --method {method} --init 3,2.3,0.8,5", WAVE)
    assert 2 < column(found)[1] < 2.5
    assert any("only a local minimum: J is 0.0485293" in notice for notice in found["notices"])


def test_a_sweep_of_a_period_stays_above_zero(cli):
    out = cli("sweep --curve sine --param period --format csv", WAVE).out
    periods = [float(line.split(",")[0]) for line in out.splitlines()[1:]]
    assert (periods[0], periods[-1]) == (0.4, 3.4)


def test_a_sweep_with_no_minimum_looks_where_the_curve_is(cli):
    step = table(x=range(1, 13), y=[0, 0.1, 0, 0.1, 0, -0.1, 1.1, 1, 0.9, 1, 1.1, 1])
    result = cli("sweep --curve 4pl --param hill --format csv", step)
    hills, costs = np.loadtxt(result.out.splitlines()[1:], delimiter=",").T
    assert "no minimum" in result.err
    assert np.abs(hills).max() < 1e4
    assert costs.min() < 0.12  # J of the mean


@pytest.mark.parametrize(
    ("options", "code", "message"),
    [
        ("--curve exponential -f temp~t", 2, "--formula can't apply to a curve"),
        ("--curve logistic", 2, "not a named curve"),
        ("--curve a*exp(-time/tau)", 2, "names no column"),
        ("--curve temp=a*t", 2, "-y 'temp' --curve 'a*t'"),
        ("--curve f(t)=a*t", 2, "write --curve 'a*t'"),
        ("--curve a*exp(-x/tau)", 2, "-x says which one x stands for"),
        ("--curve a*pow(t,b)", 2, "x^b"),
        (f"{DECAY} --hold tau=0", 1, "check the value of --hold"),
        ("--curve 2*t", 2, "no parameter to fit"),
        ("--curve a*t -x row", 2, "does not use -x row"),
        (f"{DECAY} --hold b=1", 2, 'no parameter "b"'),
        (f"{DECAY} --bound c=3:1", 2, "LOW below HIGH"),
        (f"{DECAY} --bound c=0:1 --init c=2", 2, "outside its bound"),
        (f"{DECAY} --bound c=0: --method gd", 2, "--bound can't apply"),
        ("--curve a*log(t)+b", 1, "line 2: the curve a*log(t) + b has no value at t = 0"),
        ("--curve michaelis-menten -y 2*t -x row-1", 3, "km runs off to infinity"),
    ],
)
def test_what_cannot_be_fitted_is_explained(cli, options, code, message):
    assert message in cli.error(f"fit {options}", COOLING, code=code)


def test_a_named_curve_needs_to_be_told_which_of_two_columns(cli):
    data = table(a=T, tau=T**2, temp=TEMP)
    assert 'choose from "a", "tau" with -x' in cli.error("fit --curve exponential", data, code=2)
    assert cli.estimates("--curve exponential -x a", data) == near(ESTIMATES)


def test_a_column_in_the_place_of_a_parameter_is_pointed_out(cli):
    notices = cli.json(f"fit {DECAY}", table(t=T, c=0 * T + 21, temp=TEMP))["notices"]
    assert notices == ["c is a column, so it is data in the curve, and not a parameter"]


@pytest.mark.parametrize(("lowest", "code"), [(-9, 0), (-2, 1)])
def test_the_4pl_on_logarithms_of_doses_says_how_to_undo_them(cli, lowest, code):
    steps = np.arange(0, 5, 0.5)
    data = table(x=lowest + steps, y=1 + 9 / (1 + 10 ** (2 - steps)))
    outcome = cli("fit --curve 4pl", data)
    assert (outcome.code, "-x '10^x'" in outcome.err) == (code, True)
    assert cli.estimates("--curve 4pl -x 10^x", data) == near([10, 1, 10.0 ** (lowest + 2), 1])


def test_the_formula_that_is_suggested_for_time_stamps_fits(cli):
    data = table(t=T + 1.7e9, temp=TEMP)
    suggested = cli.error(f"fit {DECAY}", data, code=3).split("first value: ")[1]
    assert cli.estimates(suggested, data) == near(ESTIMATES)


def test_days_may_be_counted_from_a_date_in_quotes(cli):
    data = table(day=np.datetime64("2026-01-01") + T.astype(int).astype("m8[D]"), temp=TEMP)
    curve = """--curve "a*exp(-(day - '2026-01-01')/tau) + c" --save m.json"""
    assert cli.estimates(curve, data) == near(ESTIMATES)
    [at_start] = cli.json("predict m.json --at day=2026-01-01")["predictions"]
    assert at_start["prediction"] == near(ESTIMATES[0] + ESTIMATES[2])
    assert cli.estimates("""-x "I(day - '2026-01-01')" """, data) == near(np.polyfit(T, TEMP, 1)[::-1])
    assert "must be in quotes" in cli.error("fit -x I(day-2026-01-01)", data, code=2)


def test_a_sweep_with_a_hold_finds_the_minimum_along_it(cli):
    best = least_squares(lambda tau: 60 * np.exp(-T / tau) + 25 - TEMP, [10], xtol=1e-15, ftol=1e-15, gtol=1e-15).x[0]
    result = cli(f"sweep {DECAY} --param tau --hold a=60 --hold c=25 --range 1:2", COOLING)
    assert f"the minimum lies outside this range, at tau = {best:.6g}" in result.err


def test_a_level_in_quotes_is_0_or_1_in_curves_and_terms(cli):
    cups = np.array(["tea", "milk", "tea"] * 7)
    is_tea = 1.0 * (cups == "tea")
    y = TEMP + 5 * is_tea
    data = table(t=T, cup=cups, temp=y)
    best = least_squares(lambda p: p[0] * np.exp(-T / p[1]) + p[2] + p[3] * is_tea - y, [68, 12, 21, 5], ftol=1e-15).x
    assert cli.estimates("""--curve "a*exp(-t/tau) + c + d*(cup == 'tea')" --save m.json""", data) == near(best)
    predictions = cli.json("predict m.json", table(t=[0, 0], cup=["milk", "tea"]))["predictions"]
    assert [row["prediction"] for row in predictions] == near(best[0] + best[2] + np.array([0, best[3]]))
    assert cli.estimates("""-x "I(t*(cup != 'tea'))" """, data) == near(np.polyfit(T * (1 - is_tea), y, 1)[::-1])


def test_e_is_a_parameter_unless_it_is_raised_to_a_column(cli):
    found = cli.json("fit --curve c+d*dose^h/(e^h+dose^h)", ELISA)
    assert column(found, "term") == ["c", "d", "h", "e"]
    assert column(found)[2:] == near([1.186946319, 7.906232919])


@pytest.mark.parametrize(
    ("name", "x", "is_remarked"),
    [
        ("x", np.arange(1, 9) / 2, True),
        ("x", np.log10([10, 20, 50, 100, 200, 500, 1000, 2000]), True),
        ("LogConc", np.array([1, 1.2, 2, 2.3, 2.5, 3, 3.1, 4]), True),
        ("analog", 2.0 ** np.arange(-4, 4), False),
        ("x", np.arange(8) * 10.0, False),
    ],
)
def test_positive_doses_that_look_like_logarithms_are_remarked_on(cli, name, x, is_remarked):
    data = table(**{name: x, "y": 1 + 9 / (1 + (x / np.median(x)) ** 3)})
    assert (f"-x '10^{name}'" in cli("fit --curve 4pl", data).err) == is_remarked


def test_a_curve_against_the_rows_number_says_so_unless_that_was_asked_for(cli):
    assert "against the row's number" in cli.json("fit --curve exponential", table(temp=TEMP))["notices"][0]
    assert not cli.json("fit --curve exponential -x row", table(temp=TEMP))["notices"]


def test_the_5pl_derives_the_dose_that_is_half_way(cli):
    found = cli.json("fit --curve 5pl --save m.json", ELISA)
    [ec50], (top, bottom, *_) = found["derived"], column(found)
    [row] = cli.json(f"predict m.json --at dose={ec50['estimate']!r}")["predictions"]
    assert (ec50["name"], row["prediction"]) == ("ec50", near((top + bottom) / 2))


@pytest.mark.parametrize("options", ["--sigma 3", "--weights 3", "--by g,h", "--cluster g,h"])
def test_the_x_of_a_named_curve_is_the_column_that_has_no_role(cli, options):
    x = np.tile(np.arange(8.0), 4)
    data = table(g=np.repeat(["a", "b"], 16), h=np.resize(np.repeat(["u", "v"], 8), 32), x=x, y=5 * np.exp(-x / 2) + 1)
    found = cli.json(f"fit --curve exponential {options}", data)
    assert column(found.get("groups", [found])[0]) == close([5, 2, 1], 1e-7)


def test_a_5pl_whose_top_is_below_its_bottom_says_so_and_how_to_turn_it_round(cli):
    x = np.logspace(-2, 2, 17)
    data = table(x=x, y=1 + 8 / (1 + x**2) ** 0.6 + 0.02 * np.cos(np.arange(17) * 2.4))
    found = cli.json("fit --curve 5pl --ci wald", data)
    assert column(found)[:2] == close([1, 9], rel=0.02)
    assert found["notices"][0].startswith("top is the lower plateau") and "--bound hill=:0" in found["notices"][0]
    turned = cli.json("fit --curve 5pl --ci wald --bound hill=:0", data)
    assert column(turned)[:2] == close([9, 1], rel=0.05)
    assert not any("plateau" in notice for notice in turned["notices"])
