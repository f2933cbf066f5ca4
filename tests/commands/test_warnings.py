"""A fit says when it has no sound answer, or when another would suit its data better."""

import numpy as np
import pytest

import fitcli
from tests.support import SAMPLES, close, column, table

RANDOM = np.random.default_rng(12)
A, B, NOISE = RANDOM.normal(size=(3, 120))


def said(result, words):
    return any(words in notice for notice in result.notices)


@pytest.mark.parametrize(
    ("words", "options", "given", "not_given"),
    [
        ("--family logistic", {}, {"a": A, "y": (NOISE > 0) * 1}, {"a": A, "y": (NOISE > 0) * 2}),
        ("--standardize", {"l2": 1}, {"a": A, "b": 100 * B, "y": NOISE}, {"a": A, "b": 2 * B, "y": NOISE}),
        (
            "overdispersion",
            {"family": "poisson"},
            {"a": A, "y": RANDOM.poisson(10 * np.exp(NOISE))},
            {"a": A, "y": RANDOM.poisson(10 * np.exp(A))},
        ),
        ("are correlated", {}, {"t": np.arange(120), "y": np.cumsum(NOISE)}, {"t": np.arange(120), "y": NOISE}),
        ("are correlated", {}, {"a": A, "y": np.cumsum(NOISE)}, {"a": A, "y": np.sort(NOISE)}),
    ],
)
def test_advice_comes_only_where_it_applies(words, options, given, not_given):
    assert said(fitcli.fit(given, **options), words) and not said(fitcli.fit(not_given, **options), words)


def test_correlation_is_sought_in_the_order_of_the_dates():
    order = RANDOM.permutation(120)
    days = np.datetime64("2024-01-01") + order.astype("m8[D]")
    assert said(fitcli.fit({"day": days, "y": np.cumsum(NOISE)[order]}), "are correlated")


def test_robust_errors_point_to_a_robust_loss():
    assert said(fitcli.fit({"a": A, "y": NOISE}, robust=True), "--loss huber")


@pytest.mark.parametrize("options", ["", "--robust", "--method gd", "--loss huber", "--save m.json", "--anova"])
@pytest.mark.parametrize("degree", [25, 40, 50])
def test_a_high_degree_is_right_or_says_that_precision_ran_out(cli, degree, options):
    data = table(x=range(1, 201), y=[i * i % 7 for i in range(1, 201)])
    outcome = cli(f"fit --degree {degree} {options} --format json", data)
    if outcome.code:
        assert outcome.code == 3 and ("precision ran out" in outcome.err or "did not converge" in outcome.err)
        assert not (cli.folder / "m.json").exists()
    else:
        assert 0 < outcome.json["cost"] <= cli.json(f"fit --degree 12 {options} data.csv")["cost"]


def test_a_long_descent_takes_about_the_steps_of_the_textbook(cli):
    command = f"fit {SAMPLES / 'exams.csv'} --family logistic"
    leaping = cli.json(f"{command} --no-scale")
    assert column(leaping) == close(column(cli.json(command)), 1e-7)
    assert leaping["iterations"] == close(459_960, 0.01)  # counted one by one


def test_hopeless_mini_batches_are_given_up_early(cli):
    found = cli.json("fit --batch-size 4 --no-scale", SAMPLES / "houses.csv", 3)
    assert found["iterations"] <= 10_000 and "leave out --no-scale" in found["notices"][-1]


@pytest.mark.parametrize("penalty", [{}, {"l2": 1}, {"l1": 1}])
def test_no_penalty_gives_a_target_without_events_a_minimum(penalty):
    found = fitcli.fit({"a": A, "y": 0 * A}, family="poisson", **penalty)
    assert found.status == "separated" and "no events" in found.failure.message


def test_huber_keeps_its_digits_beside_a_huge_offset():
    near, far = (fitcli.fit({"a": A, "y": offset + np.round(9 * (A + NOISE**3))}, loss="huber") for offset in (0, 1e15))
    assert [far.estimates["a"], far.std_errors["a"], far.cost] == close(
        [near.estimates["a"], near.std_errors["a"], near.cost], 1e-7
    )


def test_terms_that_fit_every_cluster_leave_no_clustered_errors():
    found = fitcli.fit({"g": list("aabbccdd"), "y": [1, 3, 2, 5, 4, 7, 9, 8]}, features="g", cluster="g")
    assert np.isnan(list(found.std_errors.values())).all() and said(found, "undefined")


def test_where_compares_a_duration(cli):
    laps = "took,y\n0:30:00,1\n1:00:00,2\n1:30:00,3\n26:00:00,9\n"
    assert cli.json("fit --where \"took < '1:30:01'\"", laps)["rows"] == 3
    assert cli.json("fit --where \"took < '26:00:01'\"", laps)["rows"] == 4
