"""--hold, for every kind of model and every method."""

from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, special

import fitcli
from tests.support import LINE, close, column, table

RANDOM = np.random.default_rng(5)
A, B = RANDOM.normal(size=(2, 81)) + np.array([[3], [0]])
X = np.column_stack([np.ones(81), A, B])
Y = 1 + A - B / 2 + RANDOM.standard_t(3, 81)
CLASSES = (A - 3 - B + 2 * RANDOM.normal(size=81) > 0) * 1.0
COUNTS = RANDOM.poisson(np.exp(A / 3)) * 1.0
THREE = np.argmax(np.array([0 * A, A - 3, B]) + RANDOM.gumbel(size=(3, 81)), axis=0)


def cross_entropy(theta):
    z = np.vstack([np.zeros(81), theta.reshape(2, 3) @ X.T])
    return np.mean(special.logsumexp(z, axis=0) - z[THREE, np.arange(81)])


# The options, y, J as the manual defines it, and the methods.
MODELS = {
    "squared": ({}, Y, lambda t: np.mean((Y - X @ t) ** 2) / 2, ["normal", "newton", "gd"]),
    "ridge": ({"l2": 9}, Y, lambda t: (np.sum((Y - X @ t) ** 2) + 9 * t[1:] @ t[1:]) / 162, ["normal", "gd"]),
    "lasso": ({"l1": 9}, Y, lambda t: (np.sum((Y - X @ t) ** 2) / 2 + 9 * abs(t[1:]).sum()) / 81, ["cd"]),
    "huber": ({"delta": 0.7}, Y, lambda t: special.huber(0.7, Y - X @ t).mean(), ["newton", "gd"]),
    "absolute": ({"loss": "absolute"}, Y, lambda t: abs(Y - X @ t).mean(), ["simplex"]),
    "logistic": (
        {"family": "logistic"},
        CLASSES,
        lambda t: -special.log_expit(X @ t * (2 * CLASSES - 1)).mean(),
        ["newton", "gd"],
    ),
    "poisson": (
        {"family": "poisson"},
        COUNTS,
        lambda t: special.kl_div(COUNTS, np.exp(X @ t)).mean(),
        ["newton", "gd"],
    ),
    "multinomial": ({"family": "multinomial"}, THREE, cross_entropy, ["newton", "gd"]),
}


@pytest.mark.parametrize("position", [0, 1])
@pytest.mark.parametrize("kind", MODELS)
def test_every_method_finds_the_minimum_among_the_free_parameters(kind, position):
    options, y, cost, methods = MODELS[kind]
    free = np.zeros(5 if kind == "multinomial" else 2)
    for _ in range(4):  # a search that uses no derivative, and so needs restarts
        limits = {"xatol": 1e-10, "fatol": 1e-15, "initial_simplex": free + np.eye(len(free) + 1)[:, 1:] / 4}
        found = optimize.minimize(
            lambda t: cost(np.insert(t, position, 0.3)), free, method="Nelder-Mead", options=limits
        )
        free = found.x
    for method in methods:
        result = fitcli.fit({"a": A, "b": B, "y": y}, hold={f"theta{position}": 0.3}, method=method, **options)
        estimates = list(result.estimates.values())
        assert (result.status, result.cost, estimates[position]) == ("converged", close(found.fun, 1e-8), 0.3), method
        assert estimates == close(np.insert(free, position, 0.3).tolist(), abs=1e-5), method


@pytest.mark.parametrize(
    ("options", "y"), [({}, Y), ({"robust": True}, Y), ({"family": "poisson"}, COUNTS), ({"loss": "huber"}, Y)]
)
def test_a_held_term_has_no_error_and_leaves_those_of_an_offset(options, y):
    data = {"a": A, "b": B, "y": y}
    held = fitcli.fit(data, hold="a=0.5", **options)
    if "family" in options:
        offset = fitcli.fit(data, features="b", offset="a/2", **options)
    else:
        offset = fitcli.fit(data, formula="y - a/2 ~ b", **options)
    assert held.std_errors == pytest.approx({**offset.std_errors, "a": np.nan}, rel=1e-7, nan_ok=True)
    assert "f_statistic" not in held.metrics


@given(st.integers(0, 9), st.integers(-5, 5))
def test_a_held_intercept_keeps_its_digits_however_far_x_is_from_zero(power, intercept):
    x, y = [10**power + k for k in (0, 1, 3, 4)], [1, 3, 3, 5]
    exact = Fraction(sum(a * (b - intercept) for a, b in zip(x, y, strict=True)), sum(a * a for a in x))
    found = fitcli.fit({"x": x, "y": y}, hold={"intercept": intercept}).estimates
    assert found == {"intercept": intercept, "x": close(float(exact), 1e-14, 1e-15 / 10**power)}  # of y over x


def test_descent_takes_the_textbook_steps_in_the_free_parameter(cli):
    slope = 0.0
    for _ in range(4):
        slope -= 0.1 * np.mean([(1 + slope * x - y) * x for x, y in ((0, 1), (1, 3), (3, 3), (4, 5))])
    assert cli.estimates("--hold intercept=1 --alpha 0.1 --no-scale --iters 4", LINE) == close([1, slope])
    assert cli.estimates("--hold intercept=1 --batch-size 2 --init x=2", LINE) == close([1, 12 / 13], 1e-2)


def test_holding_one_of_two_terms_that_repeat_each_other_determines_the_other(cli):
    rows = table(a=[0, 1, 3, 4], b=[0, 2, 6, 8], y=[1, 3, 3, 5])  # the line is 1.4 + 0.8 a
    assert cli.estimates("--hold a=0.2", rows) == close([1.4, 0.2, 0.3])
    assert cli.estimates("--hold b=1 --method gd", rows) == close([1.4, -1.2, 1], 1e-6)
    assert cli.estimates("--hold intercept=1", rows) == [1, close(12 / 13), None]


def test_a_held_slope_gives_separated_classes_a_minimum(cli):
    rows = table(x=[1, 2, 3, 4], y=[0, 0, 1, 1])
    assert cli.estimates("--family logistic --hold x=2", rows) == close([-5, 2], 1e-8)  # by symmetry
    assert cli.json("fit --family logistic --hold z=0", table(x=[1, 2, 3, 4], z=[1, 3, 2, 1], y=[0, 0, 1, 1]), 3)


def test_holds_reach_groups_folds_and_the_screen(cli):
    rows = table(g=list("aabb") * 2, x=[1, 2, 1, 2, 3, 4, 3, 4], y=[2, 4, 3, 6, 6, 8, 9, 12])
    groups = cli.json("fit -x x --by g --hold intercept=0", rows)["groups"]
    assert [column(group) for group in groups] == [close([0, 2]), close([0, 3])]
    held, without = (cli.json(f"compare -x x --cv 4 {each}", rows) for each in ("--hold theta0=0", "--no-intercept"))
    assert held["candidates"][0]["cv_cost"] == close(without["candidates"][0]["cv_cost"])
    assert "intercept (held)" in cli("fit --hold intercept=1", LINE).out
