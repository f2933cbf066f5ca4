"""The notice that residuals are correlated, for a whole table and for each group."""

import json

import numpy as np
import pytest

import fitcli
from fitcli.dataset import accumulators
from tests.support import REFERENCE


def series(rows, correlation, seed=0):
    noise = np.random.default_rng(seed).normal(size=rows)
    for at in range(1, rows):
        noise[at] += correlation * noise[at - 1]
    return noise


def notes(notices):
    return [text for text in notices if "are correlated" in text]


def noted(data, formula="y ~ x", **options):
    return notes(fitcli.fit(data, formula=formula, **options).notices)


X = np.random.default_rng(9).normal(size=600)


def test_a_weak_correlation_in_many_rows_is_found_and_its_cure_ends_it():
    data = {"x": X, "y": X + series(600, 0.25), "id": np.arange(600) // 10}
    residuals = data["y"] - np.polyval(np.polyfit(X, data["y"], 1), X)
    (note,) = noted(data)
    assert f"r = {residuals[1:] @ residuals[:-1] / (residuals @ residuals):.2f}" in note
    assert "--se hac" in note and "--cluster" in note
    assert not noted(data, se="hac") and not noted(data, cluster="id")


def test_the_correlation_is_that_of_r(cli):
    header, *lines = (REFERENCE / "visits.csv").read_text().splitlines()
    by_x = sorted(lines, key=lambda line: float(line.partition(",")[0]))
    (expected,) = json.loads((REFERENCE / "inference.json").read_text())["correlation"]
    assert f"r = {expected:.2f}" in notes(cli.json("fit -f 'I(y + x) ~ u'", "\n".join([header, *by_x]))["notices"])[0]


def test_independent_rows_seldom_earn_it_even_with_uneven_noise():
    random = np.random.default_rng(3)
    x = np.tile(np.linspace(0, 1, 200), 2000)
    data = {"g": np.repeat(np.arange(2000), 200), "x": x, "y": random.normal(size=len(x)) * np.exp(8 * x)}
    fits = fitcli.fit(data, formula="y ~ 0 + x", by="g").to_dict()["groups"]
    assert sum(bool(notes(fit["notices"])) for fit in fits[:1000]) <= 10


@pytest.mark.parametrize("family", ["poisson", "logistic"])
def test_it_is_given_outside_the_linear_family(family):
    random, mean = np.random.default_rng(4), np.exp(X / 3 + series(600, 0.9) / 2)
    y = random.poisson(mean) if family == "poisson" else 1.0 * (random.uniform(size=600) < mean**3 / (1 + mean**3))
    assert noted({"x": X, "y": y}, family=family)
    assert not noted({"x": X[np.argsort(y, kind="stable")], "y": np.sort(y)}, family=family)


def test_a_file_sorted_by_y_within_groups_is_no_series():
    y = X + series(600, 0)
    order = np.lexsort((y, np.arange(600) % 6))
    assert not noted({"x": X[order], "y": y[order]})


def test_a_date_gives_the_order_and_the_cure():
    order = np.random.default_rng(5).permutation(600)
    days = np.datetime64("2020-01-01") + np.arange(600).astype("m8[D]")
    (note,) = noted({"day": days[order], "y": series(600, 0.6)[order]}, "y ~ weekday(day)")
    assert "order of date" in note and "--se hac" in note and "--cluster" not in note


@pytest.mark.parametrize("options", [{}, {"robust": True}, {"formula": None, "curve": "a + b*x", "target": "y"}])
@pytest.mark.parametrize("is_interleaved", [False, True])
def test_each_group_gets_the_notices_of_its_rows_alone(options, is_interleaved):
    sizes = [15, 60, 300, 2600, 80]
    g = np.repeat(np.arange(5), sizes)
    y = np.concatenate([series(size, 0.8 * (at != 4), at) for at, size in enumerate(sizes)])
    if is_interleaved:
        g = np.random.default_rng(6).permutation(g)
        y[np.argsort(g, kind="stable")] = y.copy()
    data, options = {"g": g, "x": np.cos(np.arange(len(g)) ** 2), "y": y}, {"formula": "y ~ x"} | options
    found = [notes(fit["notices"]) for fit in fitcli.fit(data, by="g", **options).to_dict()["groups"]]
    assert found == [noted(data, where=f"g == {group}", **options) for group in range(5)]
    assert list(map(len, found)) == [0, 1, 1, 1, 0]


def test_curves_that_are_fitted_in_a_batch_get_it_too():
    x, g = np.tile(np.linspace(0, 3, 60), 30), np.repeat(np.arange(30), 60)
    noise = np.concatenate([series(60, 0.95 * (group % 2), group) for group in range(30)])
    data, options = {"g": g, "x": x, "y": 90 * np.exp(-x) + noise}, {"curve": "a*exp(-k*x)", "target": "y"}
    found = [notes(fit["notices"]) for fit in fitcli.fit(data, by="g", **options).to_dict()["groups"]]
    assert found[20:] == [noted(data, None, where=f"g == {group}", **options) for group in range(20, 30)]
    assert sum(map(len, found)) >= 12


def test_beyond_the_budget_the_first_groups_are_tested_and_that_is_said(monkeypatch):
    monkeypatch.setattr(accumulators, "memory_budget", lambda: 0)
    rows = 400_000
    data = {"g": np.arange(rows) % 200, "y": np.sin(np.arange(rows) / 5000), "x": np.cos(np.arange(rows) ** 2.0)}
    notices = fitcli.fit(data, formula="y ~ x", by="g").notices
    assert notes(notices)[0].startswith("7 of 200 groups") and any("only the first 7 groups" in n for n in notices)


def test_one_kind_of_notice_does_not_hide_another():
    random = np.random.default_rng(7)
    counts = [random.poisson(5, 50) + 0.5, random.poisson(5, 50) * 9, random.poisson(6, 50) * 7]
    data = {"g": np.repeat([1, 2, 3], 50), "x": X[:150], "y": np.concatenate(counts)}
    first, second = fitcli.fit(data, formula="y ~ x", family="poisson", by="g").notices
    assert first.startswith("1 of 3 groups") and "not whole" in first
    assert second.startswith("2 of 3 groups") and "overdispersion" in second
