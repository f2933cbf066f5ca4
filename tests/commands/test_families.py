"""Each loss, family, penalty and test, against what R gives. reference/families.R has the calls."""

import json

import numpy as np
import pytest
from scipy import optimize, special

from fitcli.commands import fit as fit_command
from tests.support import REFERENCE, close, column, table

VISITS = REFERENCE / "visits.csv"
FROM_R = json.loads((REFERENCE / "families.json").read_text())


def values_of(document, field):
    if field == "cost":
        return [document["cost"]]
    if field == "deviance":
        return [document["metrics"]["deviance"]]
    if field.startswith("anova_"):
        return [row[field.removeprefix("anova_")] for row in document["anova"]]
    return column(document, field)


@pytest.mark.parametrize("options", FROM_R)
def test_the_fit_agrees_with_r(cli, options):
    # multinom's quasi-Newton search stops on the cost, and so finds only half the digits.
    tolerance = 2e-5 if "multinomial" in options else 1e-6
    # R's glm takes fractional weights for repeats, which fitcli does only on request.
    is_weighted_glm = "--family" in options and "--weights" in options
    kind = (
        "--se classical"
        if is_weighted_glm and not {"--robust", "--cluster", "--l1", "--l2"} & {*options.split()}
        else ""
    )
    document = cli.json(f"fit {options} {kind}", VISITS)
    for field, expected in FROM_R[options].items():
        floor = 1e-15 if field.endswith("p_value") else 0  # R forms some of them as 1 - P
        assert values_of(document, field) == close(expected, rel=tolerance, abs=floor), field


def test_counts_without_overdispersion_give_poissons_fit_and_an_infinite_theta(cli):
    data = "x,y\n1,4\n2,5\n3,5\n4,7\n5,7\n6,9\n"
    found, poisson = cli.json("fit --family negbin --save m.json", data), cli.json("fit --family poisson", data)
    assert found["metrics"]["theta"] is None and "theta is infinite" in " ".join(found["notices"])
    assert column(found) + column(found, "std_error") == close(column(poisson) + column(poisson, "std_error"), 1e-7)
    assert cli.json("cost --model m.json", data)["results"][0]["cost"] == close(poisson["cost"], 1e-9)


@pytest.mark.parametrize(("theta", "mean"), [(0.02, 3), (2, 1e9), (500, 1e4), (3, 0.3)])
def test_theta_has_the_greatest_likelihood_at_any_size_of_counts(cli, theta, mean):
    random = np.random.default_rng(1)
    x = random.normal(size=300)
    y = random.poisson(mean * np.exp(x / 2) * random.gamma(theta, 1 / theta, 300))
    found = cli.json("fit --family negbin", table(x=x, y=y))
    means, best = np.exp(np.polyval(column(found)[::-1], x)), found["metrics"]["theta"]

    def derivative(t):
        return (special.digamma(y + t) - special.digamma(t) - np.log1p(means / t) + (means - y) / (means + t)).sum()

    assert best == close(optimize.brentq(derivative, best / 2, best * 2), 1e-6)


@pytest.mark.parametrize(
    ("family", "data", "cause"),
    [
        ("negbin", "x,y\n0.2,0\n-0.9,0\n0.88,0\n1.2,1704806\n0.2,0\n-0.4,0\n0.15,0\n-0.26,0\n", "rows with no events"),
        ("negbin", "x,y\n1,0\n2,0\n3,0\n", "no events"),
        ("probit", "x,y\n1,0\n2,0\n3,1\n4,1\n", "complete separation"),
        ("probit", "x,y\n0,0\n0,1\n0,0\n1,1\n1,1\n", "partial separation"),
    ],
)
def test_a_missing_minimum_is_explained(cli, family, data, cause):
    assert cause in cli.error(f"fit --family {family}", data, 3)


def test_a_gamma_model_names_an_amount_that_is_not_above_zero(cli):
    data = "x,y\n1,2\n2,0\n3,5\n4,4\n"
    assert "line 3: a gamma model needs amounts above zero: y is 0" in cli.error("fit --family gamma", data)
    assert cli.json("fit --family gamma --skip-bad-rows", data)["rows"] == 3


def test_only_poissons_overdispersion_points_to_the_negative_binomial(cli):
    assert "use --family negbin" in cli("fit -y count -x x --family poisson", VISITS).err
    for family in ("negbin", "gamma"):
        assert "overdispersion" not in cli(f"fit -y exp(2*u) -x x --family {family}", VISITS).err


def test_a_multinomial_of_many_classes_has_the_errors_of_its_information(cli):
    random = np.random.default_rng(0)
    x, y = np.vstack([np.ones(200), random.normal(size=(2, 200))]), random.integers(0, 8, 200)
    found = cli.json("fit --family multinomial", table(a=x[1], b=x[2], y=y))
    shares = special.softmax(np.vstack([np.zeros(200), np.reshape(column(found), (7, 3)) @ x]), axis=0)[1:]
    information = sum(
        np.kron(np.diag(p) - np.outer(p, p), np.outer(row, row)) for p, row in zip(shares.T, x.T, strict=True)
    )
    assert column(found, "std_error") == close(np.sqrt(np.diag(np.linalg.inv(information))), 1e-6)


@pytest.mark.parametrize(
    "options", ["-y won --family probit", "-y y --quantile 0.3", "-y y --l1 3", "-y count --family poisson --l1 3"]
)
def test_each_solver_tells_of_its_progress(cli, options, monkeypatch):
    activities, solve = [], fit_command.solve

    def watched(*arguments, **keywords):
        return solve(*arguments, **keywords | {"progress": lambda activity, done, total: activities.append(activity)})

    monkeypatch.setattr(fit_command, "solve", watched)
    cli.json(f"fit -x x+u {options}", VISITS)
    assert "fitting" in activities


def test_negative_binomials_of_one_size_are_ranked_by_their_likelihood(cli):
    """The counts were made from x. At its own theta, the useless u has the lower J."""
    found = cli.json("compare -y count --family negbin --terms u --terms x", VISITS)
    useless, true = found["candidates"]
    assert found["criterion"] == "aic" and useless["cost"] < true["cost"] and true["aic"] < useless["aic"]
