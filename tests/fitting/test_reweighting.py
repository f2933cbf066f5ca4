"""Weights from the fitted value. The expected values are those of R's glm with the quasi family of that variance."""

import numpy as np
import pytest
from scipy.stats import t

from tests.support import close, column, table

X = np.arange(1, 13)
Y = np.array([1.31, 1.72, 2.9, 2.71, 4.1, 3.9, 5.8, 5.1, 7.4, 6.6, 9.9, 8.1])
LINE = [0.566178676, 0.670183444], [0.175349634, 0.0477691934], 4.25218762, 0.178050687, 0.140985453 * 4.25218762
POWER = [-0.0117234102, 0.871709201], [0.182825166, 0.0886796267], 4.36806967, 0.2277652, 0.348899607 * 4.36806967**0.5


def near(expected):
    return close(expected, rel=1e-6)


@pytest.mark.parametrize(
    ("options", "estimates", "errors", "mean", "error_of_mean", "sd"),
    [
        ("--weights 1/fitted^2", *LINE),
        ("--weights fitted^-2 --curve a+b*x", *LINE),
        ("--weights 1/fitted --curve exp(a+b*log(x))", *POWER),
    ],
)
def test_the_weights_and_the_fit_agree(cli, options, estimates, errors, mean, error_of_mean, sd):
    found = cli.json(f"fit {options} --save m.json", table(x=X, y=Y))
    assert column(found) == near(estimates)
    assert column(found, "std_error") == near(errors)
    [row] = cli.json("predict m.json --at x=5.5 --interval prediction")["predictions"]
    assert [row["low"], row["high"]] == near(mean + t.ppf([0.025, 0.975], 10) * np.hypot(error_of_mean, sd))


@pytest.mark.parametrize("model", ["", "--curve a+b*x"])
def test_each_group_has_weights_of_its_own(cli, model):
    data = table(g=["p"] * 12 + ["q"] * 12, x=np.tile(X, 2), y=np.append(Y, 3 * Y))
    first, second = cli.json(f"fit --by g --weights 1/fitted^2 {model}", data)["groups"]
    assert column(first) == near(LINE[0])
    assert column(second) == near(3 * np.array(LINE[0]))


@pytest.mark.parametrize("model", ["", "--curve a+b*x"])
def test_a_saved_model_is_scored_with_its_own_weights(cli, model):
    cli(f"fit --weights 1/fitted^2 {model} --save m.json", table(x=X, y=Y))
    fitted, new = LINE[0][0] + LINE[0][1] * X, table(x=X, y=Y + 1)
    [scored] = cli.json("cost --model m.json", new)["results"]
    assert scored["cost"] == near(np.average((Y + 1 - fitted) ** 2, weights=fitted**-2) / 2)
    assert f"{fitted[0] ** -2:.6g}" in cli("cost --model m.json --no-plot", new).out


def test_the_screen_names_the_rule(cli):
    assert "weights: 1/fitted^2" in cli("fit --weights 1/fitted^2", table(x=X, y=Y)).out


def test_a_column_called_fitted_is_a_column(cli):
    data = table(x=X, fitted=X + 1, y=Y)
    assert cli.estimates("-x x --weights 1/fitted^2", data) == near(np.polyfit(X, Y, 1, w=1 / (X + 1))[::-1])


@pytest.mark.parametrize(
    ("command", "code", "message"),
    [
        ("fit --weights x/fitted", 2, "the fitted value or columns, but not both"),
        ("fit --weights 1/fitted --family gamma", 2, "can't apply to a gamma model"),
        ("compare --weights 1/fitted --degree 1,2 --cv 3", 2, "--cv can't apply"),
        ("fit -y 0-y --weights 1/fitted", 1, "gives no weight above 0 where the fit is -"),
    ],
)
def test_weights_that_cannot_be_found_are_refused(cli, command, code, message):
    assert message in cli.error(command, table(x=X, y=Y), code=code)
