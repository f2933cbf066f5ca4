"""A curve as the mean of a family. R's glm with another link fits the same curves, and gave the expected values."""

import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.special import xlogy

from tests.support import close, column, table

X = np.arange(1, 13)
DATA = table(
    x=X,
    batch=X % 4,
    n=[0, 3, 1, 9, 4, 15, 6, 22, 9, 31, 40, 18],
    dead=[1, 1, 3, 2, 6, 7, 9, 12, 12, 16, 18, 20],
    died=[0, 0, 1, 0, 0, 1, 0, 1, 1, 0, 1, 1],
    y=[1.31, 1.72, 2.9, 2.71, 4.1, 3.9, 5.8, 5.1, 7.4, 6.6, 9.9, 8.1],
)
COUNTS = "-y n --curve (a+b*x)^2 --family"
CLOGLOG = "--curve 1-exp(-exp(a+b*x))"
SHARES = [-3.22314553, 0.376154383], [0.364225325, 0.0418600686], 39.8016795, 0.270414915
CLASSES = [-1.96257375, 0.232855043], [1.19304578, 0.142007358], 17.5804988, 0.396898635
DOSES = np.array([0, 0.25, 0.5, 1, 2, 4, 8, 16, 32])


def near(expected):
    return close(expected, rel=1e-6)


@pytest.mark.parametrize(
    ("options", "estimates", "errors", "aic", "prediction"),
    [
        (f"{COUNTS} poisson", [0.496238991, 0.432464285], [0.307728727, 0.0418121005], 88.373775, 8.26443225),
        (f"{COUNTS} negbin", [0.364549598, 0.455709896], [0.399441913, 0.0726350982], 76.0535799, 8.24237702),
        (f"-y dead --trials 20 {CLOGLOG}", *SHARES),
        (f"-y dead --trials 20 {CLOGLOG} --family probit", *SHARES),
        (f"-y died {CLOGLOG} --family logistic", *CLASSES),
        (f"-y died {CLOGLOG} --family probit", *CLASSES),
        (
            "-y y --curve 1/(a+b*x) --family gamma",
            [0.45135333, -0.0304605403],
            [0.050487669, 0.00499706264],
            42.8018403,
            3.52335544,
        ),
    ],
)
def test_the_curve_is_the_mean_in_every_family(cli, options, estimates, errors, aic, prediction):
    found = cli.json(f"fit {options} --save m.json", DATA)
    assert column(found) == near(estimates)
    assert column(found, "std_error") == near(errors)
    assert found["metrics"]["aic"] == near(aic)
    assert not [key for key in found["coefficients"][0] if key.endswith("ratio")]
    assert cli.json("predict m.json --at x=5.5")["predictions"][0]["prediction"] == near(prediction)


@pytest.mark.parametrize(
    ("option", "errors"),
    [
        ("--robust", [0.548338795, 0.0994119913]),
        ("--cluster batch", np.sqrt(11 / 10) * np.array([0.681615215, 0.0861067504])),
    ],
)
def test_sandwich_errors_follow(cli, option, errors):
    """Those of sandwich's vcovHC, and of its vcovCL with (m - 1)/(m - p)."""
    assert column(cli.json(f"fit {COUNTS} poisson {option}", DATA), "std_error") == near(errors)


def test_an_interval_for_the_mean_is_even_on_the_scale_of_the_link(cli):
    cli(f"fit {COUNTS} poisson --save m.json", DATA)
    [row] = cli.json("predict m.json --at x=5.5 --interval confidence")["predictions"]
    factor = np.exp(1.959963985 * 0.863999954 / 8.26443225)
    assert [row["low"], row["high"]] == near([8.26443225 / factor, 8.26443225 * factor])


def test_a_decay_that_ends_in_zeros_stops_at_a_mean_of_zero(cli):
    x, counts = np.arange(12.0), np.array([52, 30, 24, 11, 9, 4, 2, 0, 1, 0, 0, 0])

    def cost(p):
        means = p[0] * (np.exp(-x / p[1]) - np.exp(-11 / p[1]))
        return np.sum(means - xlogy(counts, means))

    a, tau = minimize(cost, [50, 2], method="Nelder-Mead", options={"xatol": 1e-9, "fatol": 1e-13}).x
    found = cli.json("fit --curve exponential --family poisson", table(x=x, n=counts))
    assert column(found) == close([a, tau, -a * np.exp(-11 / tau)], rel=1e-5)
    assert "the curve stops at 0 where x = 11" in found["notices"][0]


def test_a_dose_of_zero_with_no_deaths_changes_nothing(cli):
    dead = np.array([0, 0, 1, 2, 3, 8, 9, 10, 10])
    options = "-y dead --trials 10 --curve 1/(1+(ld50/dose)^h) --save m.json"
    intercept, slope = cli.estimates("-y dead --trials 10 -x log(dose)", table(dose=DOSES[1:], dead=dead[1:]))
    found = cli.json(f"fit {options}", table(dose=DOSES, dead=dead))
    assert column(found) == near([np.exp(-intercept / slope), slope])
    assert not found["notices"]
    assert cli.json("predict m.json --at dose=0")["predictions"][0]["prediction"] == 0


@pytest.mark.parametrize(
    ("dead", "code", "message"),
    [
        ([1, 0, 1, 2, 3, 8, 9, 10, 10], 1, "line 2: the curve 1/(1 + (ld50/dose)^h) gives no chance to y = 0.1"),
        ([0, 0, 0, 0, 3, 10, 10, 10, 10], 3, "h runs off to infinity"),
    ],
)
def test_shares_that_have_no_fit_say_why(cli, dead, code, message):
    data = table(dose=DOSES, dead=dead)
    assert message in cli.error("fit -y dead --trials 10 --curve 1/(1+(ld50/dose)^h)", data, code=code)


@pytest.mark.parametrize("options", ["multinomial", "poisson --offset log(x)", "logistic --loss squared"])
def test_what_cannot_go_with_a_curve_is_refused(cli, options):
    assert "can't apply" in cli.error(f"fit -y died {CLOGLOG} --family {options}", DATA, code=2)
