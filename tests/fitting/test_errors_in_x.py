"""--sigma-x, against York's published line, Deming's formula and scipy."""

import numpy as np
import pytest
from scipy.optimize import least_squares

from fitcli.render.charts import fit_charts
from tests.support import close, column, table

# Pearson's points with York's weights, as in York, Evensen, Martínez and Delgado (2004).
X = np.array([0, 0.9, 1.8, 2.6, 3.3, 4.4, 5.2, 6.1, 6.5, 7.4])
Y = np.array([5.9, 5.4, 4.4, 4.6, 3.5, 3.7, 2.8, 2.8, 2.4, 1.5])
SX = np.array([1000, 1000, 500, 800, 200, 80, 60, 20, 1.8, 1]) ** -0.5
SY = np.array([1, 1.8, 4, 8, 20, 20, 70, 70, 100, 500]) ** -0.5
DATA = table(x=X, sx=SX, sy=SY, y=Y)
SIGMAS = "--sigma sy --sigma-x sx"


def near(expected):
    return close(expected, rel=1e-6)


@pytest.mark.parametrize("model", ["", "--curve a+b*x"])
def test_a_line_is_yorks(cli, model):
    found = cli.json(f"fit {SIGMAS} {model} --save m.json", DATA)
    assert column(found) == near([5.47991022, -0.48053341])
    assert column(found, "std_error") == near([0.29497074, 0.05798501])
    assert found["metrics"]["reduced_chi_squared"] == near(11.8663532 / 8)
    assert cli.json("predict m.json --at x=2")["predictions"][0]["prediction"] == near(5.47991022 - 2 * 0.48053341)


def test_each_group_is_fitted_as_it_is_alone(cli):
    data = table(g=["p"] * 10 + ["q"] * 10, x=np.tile(X, 2), sx=np.tile(SX, 2), sy=np.tile(SY, 2), y=[*Y, *(Y + 1)])
    groups = cli.json(f"fit {SIGMAS} --by g", data)["groups"]
    assert [column(group)[0] for group in groups] == near([5.47991022, 6.47991022])


def test_constant_errors_give_demings_slope_in_the_term_that_x_names(cli):
    (xx, xy), (_, yy) = np.cov(X, Y)
    ratio = (0.3 / 0.2) ** 2
    slope = (yy - ratio * xx + np.hypot(yy - ratio * xx, 2 * np.sqrt(ratio) * xy)) / (2 * xy)
    assert cli.estimates("-x log(c) --sigma 0.3 --sigma-x 0.2", table(c=np.exp(X), y=Y))[1] == near(slope)


def test_a_curve_minimises_the_sum_with_its_own_slope(cli):
    def residuals(p):
        decay = p[0] * np.exp(-X / p[1])
        return (decay - Y) / np.sqrt(SY**2 + (decay / p[1] * SX) ** 2)

    best = least_squares(residuals, [6, 7], jac="cs", xtol=1e-15, ftol=1e-15, gtol=1e-15)
    found = cli.json(f"fit {SIGMAS} --curve a*exp(-x/tau)", DATA)
    assert column(found) == near(best.x)
    assert column(found, "std_error") == near(np.sqrt(np.diag(np.linalg.inv(best.jac.T @ best.jac))))
    [cost] = cli.json(f"cost {SIGMAS} --curve a*exp(-x/tau) --theta 6,7", DATA)["results"]
    assert cost["cost"] == near(np.sum(residuals([6, 7]) ** 2) / (2 * np.sum(SY**-2)))


def test_an_exact_x_of_zero_may_have_an_infinite_slope(cli):
    x = np.arange(8.0)
    data = table(x=x, y=2 * np.sqrt(x))
    assert cli.estimates("--curve power --sigma 0.1 --sigma-x 0.05*x", data) == near([2, 0.5])


@pytest.mark.parametrize(
    ("options", "code", "message"),
    [
        ("--sigma-x sx", 2, "without --sigma"),
        (f"{SIGMAS} --degree 2", 2, "a line or a curve in one x"),
        (f"{SIGMAS} --curve a*x+b*sx", 2, "a curve in one x"),
        ("-x x --sigma sy --sigma-x sx-0.5", 1, "can't be negative"),
    ],
)
def test_what_has_no_one_x_or_no_error_is_refused(cli, options, code, message):
    assert message in cli.error(f"fit {options}", DATA, code=code)


def test_the_working_of_cost_adds_up_to_its_j(cli):
    lines = cli(f"cost {SIGMAS} --theta 5.5,-0.5 --no-plot", table(x=X[:6], sx=SX[:6], sy=SY[:6], y=Y[:6])).out
    squares = ((5.5 - 0.5 * X - Y) ** 2 / (SY**2 + (0.5 * SX) ** 2))[:6].sum()
    [total, mean] = (float(line.split()[-1]) for line in lines.splitlines() if "Σ" in line or "÷ 2m" in line)
    assert [total, mean] == close([squares, squares / (2 * np.sum(SY[:6] ** -2))], rel=1e-5)


def test_drawn_residuals_are_over_their_whole_error(cli, monkeypatch):
    drawn, real = [], fit_charts._residuals
    monkeypatch.setattr(fit_charts, "_residuals", lambda *args: drawn.append(real(*args)) or drawn[-1])
    cli(f"fit {SIGMAS} --plot residuals", DATA)
    assert np.sum(drawn[0][1] ** 2) == near(11.8663532)
