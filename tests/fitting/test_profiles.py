"""Profile intervals, against held fits and a root finder from scipy, and against R."""

import numpy as np
import pytest
from scipy import stats
from scipy.optimize import brentq
from scipy.special import xlogy

from fitcli.fitting import intervals
from fitcli.fitting.curves import fitter
from tests.fitting.by_scipy import DOSES, four_pl, held_squares, interval, profile_interval, solved, standard_errors
from tests.support import ROOT, close, column, table

TRUTH = [100, 5, 1.5, 1.2]
Y = four_pl(DOSES, *TRUTH) + np.random.default_rng(1).normal(0, 5, len(DOSES))
ASSAY = table(x=DOSES, y=Y)
TIMES = np.linspace(0, 4, 9)


def residuals(theta):
    return four_pl(DOSES, *theta) - Y


def fitted(cli, options, data=ASSAY):
    return cli(f"fit --format json {options}", data).json


@pytest.mark.parametrize("level", [0.95, 0.8])
def test_a_curve_has_them_by_default(cli, level):
    for position, row in enumerate(fitted(cli, f"--curve 4pl --level {level}")["coefficients"]):
        assert interval(row) == close(profile_interval(residuals, TRUTH, position, level), rel=2e-6)


def test_walds_on_request(cli):
    best = solved(residuals, TRUTH)
    lows = best.x - stats.t.ppf(0.975, 12) * standard_errors(best)
    assert column(fitted(cli, "--curve 4pl --ci wald"), "ci_low") == close(lows, rel=1e-6)


def test_known_errors_allow_a_rise_of_z_squared(cli):
    sigma = np.linspace(3, 8, len(Y))
    rows = fitted(cli, "--curve 4pl -y y --sigma s", table(x=DOSES, y=Y, s=sigma))["coefficients"]
    expected = profile_interval(lambda theta: residuals(theta) / sigma, TRUTH, 2, is_variance_known=True)
    assert interval(rows[2]) == close(expected, rel=2e-6)


def test_a_derived_quantity_has_the_interval_that_it_would_have_as_a_parameter(cli):
    def with_ec90(theta):
        return residuals([*theta[:2], theta[2] / 9 ** (1 / theta[3]), theta[3]])

    (ec90,) = fitted(cli, "--curve 4pl --derive 'ec90 = ec50*9^(1/hill)'")["derived"]
    assert interval(ec90) == close(profile_interval(with_ec90, [100, 5, 9, 1.2], 2), rel=2e-6)


def test_a_held_parameter_stays_and_has_none(cli):
    rows = fitted(cli, "--curve 4pl --hold bottom=0")["coefficients"]
    expected = profile_interval(lambda theta: residuals(np.insert(theta, 1, 0)), [100, 1.5, 1.2], 1)
    assert interval(rows[1]) == [None, None]
    assert interval(rows[2]) == close(expected, rel=2e-6)


def test_a_bound_cuts_the_interval(cli):
    low, high = profile_interval(residuals, TRUTH, 3)
    bound = round(high - 0.1, 2)
    row = fitted(cli, f"--curve 4pl --bound hill=:{bound}")["coefficients"][3]
    assert interval(row) == close([low, bound], rel=2e-6)


def test_an_end_that_the_data_leave_open_is_shown_as_open(cli):
    """The rates hardly bend, so a straight line, which is km = ∞, fits within the limit."""
    x = np.arange(1.0, 9)
    y = 100 * x / (60 + x) + np.array([0.3, -0.4, 0.2, 0.5, -0.5, 0.1, -0.4, 0.3])

    def misses(theta):
        return theta[0] * x / (theta[1] + x) - y

    least = 2 * solved(misses, [100, 60]).cost
    limit = least * (1 + stats.t.ppf(0.975, 6) ** 2 / 6)
    assert y @ y - (x @ y) ** 2 / (x @ x) < limit
    vmax, km = fitted(cli, "--curve michaelis-menten", table(x=x, y=y))["coefficients"]
    assert vmax["ci_high"] is None and km["ci_high"] is None
    assert held_squares(misses, np.array([100.0, 60]), 1, km["ci_low"]) == close(limit, rel=1e-6)
    screen = cli("fit --curve michaelis-menten --no-plot", table(x=x, y=y)).out
    assert [line.split()[-1] for line in screen.splitlines() if line.startswith(("vmax", "km"))] == ["open", "open"]


def test_a_slope_that_may_be_a_step_has_no_upper_end_and_the_ec50_lies_between_two_doses(cli):
    y = np.where(DOSES > 1, 100, 0) + np.tile([3, -3], 8) + 4 * (np.abs(np.log(DOSES)) < 1) * np.where(DOSES > 1, -1, 1)
    _, _, ec50, hill = fitted(cli, "--curve 4pl", table(x=DOSES, y=y))["coefficients"]
    assert hill["ci_high"] is None and hill["ci_low"] > 1
    assert interval(ec50) == close([DOSES[7], DOSES[8]], rel=1e-2)


@pytest.mark.parametrize("seed", [4, 6], ids=["beyond infinity", "phases exchanged"])
@pytest.mark.parametrize("groups", ["", "--by subject"])
def test_the_slow_phase_of_a_decay_stays_the_slow_one(cli, seed, groups):
    x = np.array([0.25, 0.5, 0.75, 1, 1.25, 2, 3, 4, 5, 6, 8])
    y = 2.2 * np.exp(-x / 0.7) + 0.3 * np.exp(-x / 5) + np.random.default_rng(seed).normal(0, 0.05, len(x))

    def misses(theta):
        return theta[0] * np.exp(-x / theta[1]) + theta[2] * np.exp(-x / theta[3]) - y

    start = np.array([2.2, 0.7, 0.3, 5])
    limit = 2 * solved(misses, start).cost * (1 + stats.t.ppf(0.975, 7) ** 2 / 7)
    expected = brentq(lambda tau2: held_squares(misses, start, 3, tau2) - limit, 1.2, 5)
    copies = 8 if groups else 1
    data = table(subject=np.arange(copies).repeat(len(x)), x=np.tile(x, copies), y=np.tile(y, copies))
    found = fitted(cli, f"-x x -y y --curve biexponential --hold c=0 --ci profile {groups}", data)
    for fit in found["groups"] if groups else [found]:
        assert fit["coefficients"][3]["ci_low"] == close(expected, rel=1e-4)


def test_a_lower_minimum_that_a_profile_finds_is_taken(cli, monkeypatch):
    """Two like peaks, of which the search is made to find the smaller."""
    x = np.linspace(-6, 6, 25)
    y = np.exp(-((x + 1.6) ** 2)) + 1.05 * np.exp(-((x - 1.6) ** 2)) + 0.3 * np.sin(9 * x)
    smaller, larger = (solved(lambda theta: theta[0] * np.exp(-((x - theta[1]) ** 2)) - y, [1, at]) for at in (-2, 2))
    smaller, larger = sorted([smaller, larger], key=lambda found: -found.cost)
    monkeypatch.setattr(fitter.CurveFitter, "_contenders", lambda *_: [smaller.x])
    options, data = "--curve 'h*exp(-(x - m)^2)' --level 0.9999", table(x=x, y=y)
    assert column(fitted(cli, options + " --ci wald", data)) == close(smaller.x, rel=1e-5)
    assert column(fitted(cli, options, data)) == close(larger.x, rel=1e-5)
    assert column(fitted(cli, f"{options} --init h=1,m={smaller.x[1]}", data)) == close(smaller.x, rel=1e-5)


def test_an_exact_fit_has_intervals_of_no_width(cli):
    rows = fitted(cli, "--curve exponential", table(x=TIMES, y=3 * np.exp(-TIMES / 2) + 1))["coefficients"]
    assert [interval(row) for row in rows] == [close([value, value], rel=1e-9) for value in (3, 2, 1)]


@pytest.mark.parametrize(("noise", "is_profiled"), [(0.02, False), (0.5, True)])
def test_on_many_rows_the_work_is_skipped_only_where_a_correction_to_walds_will_do(
    cli, monkeypatch, noise, is_profiled
):
    x = np.linspace(0, 4, 400)
    y = 3 * np.exp(-x / 2) + 1 + np.random.default_rng(0).normal(0, noise, len(x))
    calls, real = [], intervals.curve_intervals
    monkeypatch.setattr(intervals, "_MANY_ROWS", 100)
    monkeypatch.setattr(intervals, "curve_intervals", lambda *args, **keys: calls.append(1) or real(*args, **keys))
    tau = fitted(cli, "--curve exponential", table(x=x, y=y))["coefficients"][1]
    expected = profile_interval(lambda theta: theta[0] * np.exp(-x / theta[1]) + theta[2] - y, [3, 2, 1], 1)
    assert interval(tau) == close(expected, rel=0, abs=1e-3 * (expected[1] - expected[0]))
    assert abs(sum(expected) / 2 - tau["estimate"]) > 2e-3 * (expected[1] - expected[0])
    assert bool(calls) == is_profiled


def test_a_logistic_model_has_them_on_request(cli):
    """R's confint, solved exactly: uniroot on the deviance with one coefficient held."""
    data = table(x=np.arange(12), y=[0, 0, 0, 1, 0, 0, 1, 0, 1, 1, 1, 1])
    intercept, slope = fitted(cli, "--family logistic --ci profile", data)["coefficients"]
    assert [*interval(intercept), *interval(slope)] == close(
        [-8.506790853, -0.325894228, 0.114358514, 1.473216499], rel=2e-6
    )
    wald = fitted(cli, "--family logistic", data)["coefficients"][1]
    assert wald["ci_high"] - wald["estimate"] == close(1.959964 * wald["std_error"], rel=1e-6)


def test_the_root_of_a_line_has_fiellers_interval(cli):
    y = 2 - TIMES + np.random.default_rng(2).normal(0, 0.6, len(TIMES))
    (a, b), (squares,) = np.linalg.lstsq(design := np.c_[np.ones(9), TIMES], y)[:2]
    v = np.linalg.inv(design.T @ design) * squares / 7 * stats.t.ppf(0.975, 7) ** 2
    expected = np.sort(np.roots([b * b - v[1, 1], 2 * (a * b - v[0, 1]), a * a - v[0, 0]]))
    (root,) = fitted(cli, "--ci profile --derive 'root = -intercept/x'", table(x=TIMES, y=y))["derived"]
    assert interval(root) == close(expected, rel=2e-6)
    (group,) = fitted(cli, "--ci profile --derive 'r = -intercept/x' --by g", table(g=["a"] * 9, x=TIMES, y=y))[
        "groups"
    ]
    assert interval(group["derived"][0]) == close(expected, rel=2e-6)


@pytest.mark.parametrize(("option", "cause"), [("--robust", "robust errors"), ("--loss huber", "huber loss")])
def test_robust_fits_have_only_walds(cli, option, cause):
    row = fitted(cli, f"--curve 4pl {option}")["coefficients"][2]
    assert sum(interval(row)) / 2 == close(row["estimate"])
    refused = cli(f"fit --curve 4pl --ci profile {option}", ASSAY)
    assert refused.code == 2 and f"--ci profile can't apply to {cause}" in refused.err


def test_a_curve_through_counts_follows_the_deviance(cli):
    x = np.linspace(0, 16, 33)
    counts = np.random.default_rng(3).poisson(30 * np.exp(-x / 2) + 8)

    def deviance_residuals(theta):
        means = theta[0] * np.exp(-x / theta[1]) + theta[2]
        return np.sign(counts - means) * np.sqrt(2 * np.abs(xlogy(counts, counts / means) - counts + means))

    rows = fitted(cli, "--curve exponential --family poisson", table(x=x, y=counts))["coefficients"]
    for position, row in enumerate(rows):
        expected = profile_interval(deviance_residuals, [30, 2, 8], position, is_variance_known=True)
        assert interval(row) == close(expected, rel=1e-5)


@pytest.mark.parametrize("scale", [1, 3, 7, 0.1, 1e6])
def test_an_end_at_which_a_plateau_runs_off_is_not_moved_by_rounding(cli, scale):
    """As top and ec50 run off together, the curve becomes bottom + a*x^hill, and top cancels all its digits."""
    rows = [line.split(",") for line in (ROOT / "sample_data/drugs.csv").read_text().splitlines()]
    x, y = np.array([row[1:] for row in rows if row[0] == "c"], float).T
    limit = 2 * solved(lambda theta: four_pl(x, *theta) - y, [139, 5, 58, 0.9]).cost
    limit *= 1 + stats.t.ppf(0.975, 12) ** 2 / 12
    low = brentq(lambda bottom: 2 * solved(lambda p: bottom + p[0] * x ** p[1] - y, [7, 0.5]).cost - limit, 1, 3)
    found = fitted(cli, "--curve 4pl", table(x=x, y=y * scale))["coefficients"][1]
    assert found["ci_low"] == close(low * scale, rel=1e-4)
