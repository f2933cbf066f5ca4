"""Fits at the edges: far origins, absent classes, vanishing scales, and covariances with little behind them."""

import numpy as np
import pytest
from scipy import optimize, special

from tests.support import close, column, table

RANDOM = np.random.default_rng(12)
X = RANDOM.normal(size=60).round(2)
Y = np.round(64 * (X + RANDOM.normal(size=60))) / 64  # exact beside a large offset
FIRM = np.resize(list("abcdefghijkl"), 60)


def notices(document):
    return " ".join(document["notices"])


@pytest.mark.parametrize("options", ["--loss huber", "--family logistic", "--family poisson --cluster firm"])
def test_a_model_whose_only_term_is_zero_has_no_estimate(cli, options):
    data = table(firm=FIRM, x=0 * X, y=(Y > 0) * 1)
    assert cli.estimates(f"-x x --no-intercept {options}", data) == [None]


def test_weights_beyond_any_integer_are_reported(cli):
    found = cli.json("fit -x x --family logistic --weights w", table(w=np.full(60, 1e20), x=X, y=(Y > 0) * 1))
    assert found["metrics"]["true_positives"] + found["metrics"]["false_negatives"] == close(1e20 * (Y > 0).sum())


@pytest.mark.parametrize("shift", [0, 800, -800])
def test_the_null_deviance_does_not_depend_on_the_level_of_the_offset(cli, shift):
    y, offset = (Y > 0) * 1, 3 * np.cos(np.arange(60))
    null = optimize.minimize_scalar(lambda at: -2 * special.log_expit((at + offset) * (2 * y - 1)).sum())
    found = cli.json("fit -x x --family logistic --offset o", table(o=offset + shift, x=X, y=y))
    assert found["metrics"]["null_deviance"] == close(null.fun, 1e-9)


def test_a_quantile_keeps_its_digits_beside_a_large_y(cli):
    near, far = (cli.json("fit --quantile 0.3", table(x=X, y=Y + shift)) for shift in (0, 1e13))
    assert (far["cost"], far["metrics"]) == (close(near["cost"]), close(near["metrics"]))
    assert column(far, "std_error") == close(column(near, "std_error"), 1e-9)


@pytest.mark.parametrize("penalty", ["", "--l2 1"])
def test_a_class_that_a_group_lacks_is_named(cli, penalty):
    data = table(g=["all"] * 30 + ["some"] * 30, x=X, y=[*"ABC" * 10, *"BC" * 15])
    whole, lacking = cli.json(f"fit -x x --family multinomial --by g {penalty}", data)["groups"]
    assert (whole["status"], lacking["status"]) == ("converged", "separated")
    assert 'no row is of class "A"' in notices(lacking)


def test_huber_passes_through_most_rows_of_tiny_groups(cli):
    a, b, y = np.random.default_rng(1).normal(size=(3, 200))
    groups = cli.json("fit -x 'a*b' --loss huber --by g", table(g=np.arange(200) // 5, a=a, b=b, y=y))["groups"]
    assert {group["status"] for group in groups} == {"converged"}
    without_scale = [group for group in groups if "δ is 0" in notices(group)]
    assert without_scale
    for group in without_scale:
        rows = 5 * int(group["group"]) + np.arange(5)
        terms = np.column_stack([np.ones(200), a, b, a * b])[rows]
        dual = optimize.linprog(-y[rows], A_eq=terms.T, b_eq=np.zeros(4), bounds=(-1, 1))
        assert 5 * group["metrics"]["mae"] == close(-dual.fun, 1e-9)


@pytest.mark.parametrize("errors", ["", "--robust"])
def test_a_delta_far_inside_the_noise_gives_no_errors(cli, errors):
    found = cli.json(f"fit --delta 1.35 {errors}", table(x=X, y=1e5 * Y))
    assert column(found, "std_error") == [None, None]
    assert "raise --delta" in notices(found)


def test_the_clusters_own_means_are_not_tested(cli):
    found = cli.json("fit -x 'firm + x' --cluster firm --anova", table(firm=FIRM, x=X, y=Y))
    assert [test["p_value"] is None for test in found["anova"]] == [True, False]
    assert "single clusters' means" in notices(found)
    assert not cli.json("fit -x x --cluster firm", table(firm=FIRM, x=X, y=Y))["notices"]


def test_descent_walks_down_the_straight_side_of_hubers_loss(cli):
    data = table(x=X, y=Y + 2e4)
    assert cli.estimates("--loss huber --method gd", data) == close(cli.estimates("--loss huber", data), 1e-6)
    assert "starts far from y" in cli.error("fit --loss huber --method gd", table(x=X, y=Y + 1e9), code=3)


def test_the_default_step_suits_momentum_on_large_counts(cli):
    data = table(x=X, y=np.round(np.exp(20 + X + Y / 100)))
    descent = cli.estimates("--family poisson --momentum 0.9", data)
    assert descent == close(cli.estimates("--family poisson", data), 1e-6)


def dummies(labels):
    return np.equal.outer(labels, np.unique(labels)) * 1.0


@pytest.mark.parametrize("terms", ["region + firm + x", "x + firm + region", "region*x + firm", "x + z + sum + region"])
def test_each_term_is_tested_after_those_that_repeat_it(cli, terms):
    region, z = np.where(FIRM < "e", "north", np.where(FIRM < "j", "south", "west")), np.arange(60) % 7
    blocks = {"region": dummies(region), "firm": dummies(FIRM), "x": X, "z": z, "sum": X + 1000 * z}
    blocks["region:x"] = blocks["region"] * X[:, None]
    found = cli.json(f"fit -x '{terms}' --anova", table(region=region, firm=FIRM, x=X, z=z, sum=blocks["sum"], y=Y))
    names = [test["term"] for test in found["anova"]]

    def squares_and_rank(chosen):
        columns = np.column_stack([np.ones(60), *(blocks[name] for name in chosen)])
        theta, _, rank, _ = np.linalg.lstsq(columns, Y, rcond=1e-11)
        return ((Y - columns @ theta) ** 2).sum(), rank

    least, rank = squares_and_rank(names)
    for test in found["anova"]:
        others = [name for name in names if not set(test["term"].split(":")) <= set(name.split(":"))]
        (without, fewer), (with_it, more) = squares_and_rank(others), squares_and_rank([*others, test["term"]])
        df = more - fewer
        assert test["df"] == df, test
        assert test["statistic"] == (close((without - with_it) / df / (least / (60 - rank)), 1e-7) if df else None)


@pytest.mark.parametrize("options", ["--loss huber", "--loss absolute", "--loss huber --cv 3", "--quantile 0.3 --cv 3"])
def test_of_perfect_fits_the_simplest_is_best(cli, options):
    x = np.sin(np.arange(30))
    assert cli.json(f"compare --degree 1:4 {options}", table(x=x, y=1 + 2 * x))["best"] == 0


def test_a_redundant_term_does_not_make_a_model_as_large_as_another(cli):
    data = table(x=X, twice=2 * X, noise=np.cos(np.arange(60)), y=Y)
    found = cli.json("compare --terms x+twice --terms x+noise", data)
    assert (found["criterion"], found["best"]) == ("aic", 0)


def test_compare_says_when_its_criterion_misleads(cli):
    assert "try --cv 5" in notices(cli.json("compare --loss squared,huber --l2 0,1", table(x=X, y=Y)))
    wide = {f"x{at}": values for at, values in enumerate(np.random.default_rng(0).normal(size=(40, 20)))}
    assert "follows the noise" in notices(cli.json("compare --l1 path", table(**wide, y=Y[:20])))


@pytest.mark.parametrize("errors", ["--robust", "--cluster row"])
def test_a_quiet_group_keeps_its_error_beside_a_loud_one(cli, errors):
    y = np.where(np.arange(60) < 30, Y, 1e9 * Y)
    found = cli.json(f"fit -x g {errors}", table(row=range(60), g=np.repeat(["a", "b"], 30), y=y))
    squares = ((Y[:30] - Y[:30].mean()) ** 2).sum()
    variance = squares / 29**2 if errors == "--robust" else squares / 30**2 * 60 / 58
    assert column(found, "std_error")[0] == close(np.sqrt(variance), 1e-5)


@pytest.mark.parametrize("far", [1e5, 1e7, 1e9])
def test_a_far_row_on_the_right_side_does_not_hold_back_the_lasso(cli, far):
    z, y = np.cos(np.arange(60)), (Y > 0) * 1
    options = "--family logistic --l1 0.5"
    with_far = table(x=[*X, far], z=[*z, 0], y=[*y, 1])
    assert cli.estimates(options, with_far) == close(cli.estimates(options, table(x=X, z=z, y=y)), 1e-7)


def test_an_estimate_that_is_only_rounding_is_not_significant(cli):
    data = "a,b,y\n0.1,0.7,1.2\n0.3,0.2,1.6\n0.7,0.9,2.4\n1.1,0.3,3.2\n1.9,0.6,4.8\n2.3,0.1,5.6\n"
    assert column(cli.json("fit", data), "p_value") == [0, 0, None]
