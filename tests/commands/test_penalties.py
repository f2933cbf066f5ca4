"""The lasso and the ridge on wide tables, in folds, and with constant columns."""

import numpy as np
import pytest

import fitcli
from fitcli.core.numerics.double_double import DoubleDouble
from tests.support import close, column, table

MEANS = {"linear": lambda z: z, "logistic": lambda z: 1 / (1 + np.exp(-z)), "poisson": np.exp}


def wide(family, rows, width):
    random = np.random.default_rng(width)
    x = random.normal(5, 1, size=(width, rows)).round(3)
    z = x[0] - x[1] + random.normal(size=rows)
    y = {"logistic": 1 * (z > 0), "poisson": np.exp(z / 2).round()}.get(family, z)
    return x, y, {f"x{at}": values for at, values in enumerate(x)} | {"y": y}


@pytest.mark.parametrize("family", ["linear", "logistic"])
def test_a_lasso_of_over_3000_terms_meets_the_kkt_conditions(cli, family):
    x, y, columns = wide(family, 20, 3001)
    theta = np.array(cli.estimates(f"--family {family} --l1 2 --standardize", table(**columns)))
    residuals = y - MEANS[family](theta[0] + theta[1:] @ x)
    shares, is_active = x @ residuals / (2 * x.std(axis=1)), theta[1:] != 0
    assert abs(residuals.sum()) < 1e-9 and is_active.any()
    assert shares[is_active] == close(np.sign(theta[1:][is_active]), rel=1e-8)
    assert np.abs(shares[~is_active]).max() < 1


@pytest.mark.parametrize(("family", "penalty"), [("linear", "l1"), ("linear", "l2"), ("poisson", "l1")])
def test_the_folds_of_a_wide_table_are_those_fitted_alone(family, penalty):
    x, y, columns = wide(family, 9, 60)
    columns |= {"g": np.array(list("aabbbaaba")), "w": np.arange(1.0, 10)}
    options = {
        "formula": "y ~ " + " + ".join([*(f"x{at}" for at in range(60)), "g"]),
        "weights": "w",
        "family": family,
        "standardize": True,
    }
    losses = []
    for row in range(9):
        fit = fitcli.fit({name: np.delete(values, row) for name, values in columns.items()}, **options, **{penalty: 3})
        theta = [each["estimate"] for each in fit.to_dict()["coefficients"]]
        h = MEANS[family](theta @ np.array([1, *x[:, row], columns["g"][row] == "b"]))
        losses.append((y[row] - h) ** 2 / 2 if family == "linear" else y[row] * np.log((y[row] or 1) / h) - y[row] + h)
    found = fitcli.compare(columns, cv=9, **options, **{penalty: [3, 5]}).to_dict()["candidates"][0]
    assert found["cv_cost"] == close(np.average(losses, weights=columns["w"]), rel=1e-8)


@pytest.mark.parametrize("family", MEANS)
def test_a_wide_path_in_folds_forms_no_square_of_all_the_terms(family, monkeypatch):
    sizes, gram = [0], DoubleDouble.gram
    monkeypatch.setattr(DoubleDouble, "gram", lambda self: sizes.append(self.shape[-2]) or gram(self))
    found = fitcli.compare(wide(family, 20, 400)[2], target="y", family=family, l1="path", cv=3).to_dict()
    assert all(each["cv_cost"] for each in found["candidates"]) and max(sizes) < 100
    assert [any(term["estimate"] for term in each["coefficients"][1:]) for each in found["candidates"][:2]] == [
        False,
        True,
    ]


@pytest.mark.parametrize("options", ["--l1 2", "--l2 5", "--l1 2 --family poisson", "--l2 5 --family poisson"])
@pytest.mark.parametrize("constant", [1, 0.1])
def test_a_constant_column_is_not_penalised_when_standardised(cli, options, constant):
    data = table(c=[constant] * 6, zero=[0] * 6, x=[1, 2, 4, 5, 7, 9], y=[11, 14, 13, 17, 16, 21])
    intercept, *idle, slope = cli.estimates(f"{options} --standardize", data)
    assert idle == [0, 0]
    assert cli.estimates(f"{options} --standardize --no-intercept", data) == close(
        [intercept / constant, 0, slope], 1e-9
    )


@pytest.mark.parametrize("width", [3, 60])
def test_a_lasso_under_hubers_loss_has_the_delta_of_its_own_residuals(cli, width):
    x, y, columns = wide("linear", 40, width)
    found = cli.json("fit --loss huber --l1 9", table(**columns))
    theta, delta = np.array(column(found)), found["metrics"]["delta"]
    residuals = y - theta[0] - theta[1:] @ x
    assert delta == close(1.345 * np.median(np.abs(residuals)) / 0.6745, rel=1e-7)
    assert np.abs(x @ residuals.clip(-delta, delta)).max() == close(9, rel=1e-7)


@pytest.mark.parametrize("family", MEANS)
@pytest.mark.parametrize(("name", "position"), [("intercept", 0), ("x7", 8)])
def test_a_held_parameter_stays_and_the_others_meet_the_kkt_conditions(cli, family, name, position):
    x, y, columns = wide(family, 30, 50)
    theta = np.array(cli.estimates(f"--family {family} --l1 2 --hold {name}=0.25", table(**columns)))
    x, l1 = np.vstack([np.ones(30), x]), np.append(0, np.full(50, 2))
    downhill = x @ (y - MEANS[family](theta @ x))
    misses = np.where(theta == 0, np.abs(downhill) - l1, np.abs(downhill - l1 * np.sign(theta)))
    assert theta[position] == 0.25 and np.delete(misses, position).max() < 1e-8
