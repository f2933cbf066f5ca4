"""--se, --cluster and what weights mean. inference.R has the R call beside each key of inference.json."""

import json
import tracemalloc

import numpy as np
import pytest

import fitcli
from fitcli import limits
from fitcli.core.inference import gradients
from fitcli.fitting import standard_errors
from tests.support import REFERENCE, close, column, table

FROM_R = json.loads((REFERENCE / "inference.json").read_text())["errors"]
VISITS = REFERENCE / "visits.csv"


def errors(cli, options, data):
    return [error for error in column(cli.json(f"fit {options}", data), "std_error") if error is not None]


@pytest.fixture
def small_budget(monkeypatch):
    def set_to(size):
        monkeypatch.setattr(standard_errors, "memory_budget", lambda: 0)
        monkeypatch.setattr(standard_errors, "_LEAST_BUDGET", size)

    return set_to


@pytest.mark.parametrize("options", FROM_R)
def test_errors_agree_with_r(cli, options):
    assert errors(cli, options, VISITS) == close(FROM_R[options], 1e-6)


@pytest.mark.parametrize("options", [options for options in FROM_R if "--cluster" in options])
def test_clusters_in_several_passes(cli, small_budget, options):
    small_budget(100)
    assert errors(cli, options, VISITS) == close(FROM_R[options], 1e-6)


@pytest.mark.parametrize("options", [options for options in FROM_R if "g'" in options])
def test_sparse_sums_agree_with_r(cli, monkeypatch, options):
    monkeypatch.setattr(gradients, "_MANY_LEVELS", 1)
    assert errors(cli, options, VISITS) == close(FROM_R[options], 1e-6)


def test_too_many_passes_are_refused(cli, small_budget, monkeypatch):
    small_budget(100)
    monkeypatch.setattr(limits, "PASSES", 2)
    assert "FITCLI_MEMORY_MB" in cli.error("fit -f 'y ~ x + u' --cluster site", VISITS)


def test_clusters_times_terms_are_never_held():
    random = np.random.default_rng(0)
    rows = 60_000
    data = {"y": random.normal(size=rows), "g": np.arange(rows) % 400, "id": np.arange(rows) // 2}
    tracemalloc.start()
    fitcli.fit(data, formula="y ~ cat(g)", cluster="id")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * 400 * rows / 2


@pytest.mark.parametrize("kind", ["--se hc1", "--robust", "--cluster few", "--cluster many", "--cluster few,many"])
@pytest.mark.parametrize("model", ["-f 'y ~ x*h + g + I(2*x)' --weights w", "-f 'n ~ x + g' --family poisson"])
def test_many_levels_give_what_whitened_rows_do(cli, monkeypatch, kind, model):
    random = np.random.default_rng(1)
    x, level = random.normal(size=900), np.arange(900) % 60
    data = table(
        x=x,
        g=[f"g{each}" for each in level],
        h=random.choice(["a", "b"], 900),
        few=random.integers(70, size=900),
        many=np.arange(900) // 2,
        w=random.uniform(1, 3, 900),
        n=random.poisson(5, 900),
        y=x + random.normal(size=900) * (1 + level),
    )
    sparse = errors(cli, f"{model} {kind}", data)
    monkeypatch.setattr(gradients, "_MANY_LEVELS", 1000)
    assert len(sparse) > 60 and sparse == close(errors(cli, f"{model} {kind}", data), 1e-8)


@pytest.mark.parametrize("budget", [1000, 1 << 24])
def test_hac_follows_the_date(cli, small_budget, budget):
    small_budget(budget)
    _, *lines = VISITS.read_text().splitlines()
    header, days = _ + ",day", np.datetime64("2024-01-01") + np.arange(len(lines)).astype("m8[D]")
    dated = [f"{line},{day}" for line, day in zip(lines, days, strict=True)]
    shuffled = np.random.default_rng(0).permutation(dated).tolist()
    found = errors(cli, "-f 'y ~ x + day' --se hac:5", "\n".join([header, *shuffled]))
    assert found[1:] == close(errors(cli, "-f 'y ~ x + row' --se hac:5", VISITS)[1:], 1e-9)


def test_hac_reaches_across_slabs():
    random = np.random.default_rng(2)
    y = np.convolve(random.normal(size=150_000), np.ones(9), "same")
    residuals, lags = y - y.mean(), 7
    products = [residuals[lag:] @ residuals[: len(y) - lag] * (1 - lag / (lags + 1)) for lag in range(lags + 1)]
    expected = np.sqrt((2 * sum(products) - products[0]) / len(y) / (len(y) - 1))
    assert fitcli.fit({"y": y}, formula="y ~ 1", se=f"hac:{lags}").std_errors["intercept"] == close(expected, 1e-9)


def test_hc1_is_offered_where_hc3_has_no_value(cli):
    data = table(g="aaabbbc", y=[1, 2, 4, 3, 5, 9, 7])
    assert "use --se hc1" in cli("fit -x g --robust", data).err
    assert errors(cli, "-x g --se hc1", data)[0] == close(np.sqrt(14 / 3 / 9 * 7 / 4))
    assert "use --se hc1" in cli.error("fit -f 'mode ~ x' --family multinomial --robust", VISITS, code=2)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("--se hc2", "hc3"),
        ("--se hac:x", "whole number"),
        ("--se hc1 --robust", "--robust is --se hc3"),
        ("--se hac --cluster site", "together with --cluster"),
        ("--se hc1 --sigma w", "together with --sigma"),
        ("--cluster site,g,n", "one or two"),
    ],
)
def test_errors_that_cannot_be_had(cli, options, words):
    assert words in cli.error(f"fit -y y -x x {options}", VISITS, code=2)


@pytest.mark.parametrize(
    ("options", "texts"),
    [
        ("-y y --weights 1/x", ["weights: 1/x", "weighted RMSE"]),
        ("-y y --weights 1/fitted^2", ["weights: 1/fitted^2"]),
        ("-y y --sigma 2 --sigma-x w", ["σ: 2", "σ of x: w"]),
        ("-y y --by g --cluster site", ["cluster se by site"]),
        ("-y y --by g -x u+z+w", ["the standard errors don't fit here"]),
        ("-y y --frequency n", ["frequency: n", " RMSE"]),
        ("-y count --family poisson --weights n --offset 2", ["weights as repeats: n", "offset: 2"]),
        ("-y count --family poisson --weights n --robust", ["sampling weights: n"]),
        ("-y hits --trials n --weights w", ["sampling weights: w", "robust se", "trials: n"]),
        ("-y mode --family multinomial --weights w", ["sampling weights: w", "HC1 se"]),
        ("-y y --cluster site,g", ["clusters of site", "3 clusters of g"]),
        ("-y y --se hac", ["HAC se", "4 lags in order of the file"]),
    ],
)
def test_the_screen_says_what_each_role_uses(cli, options, texts):
    out = cli(f"fit -x x --no-plot {options}", VISITS).out
    assert [text for text in texts if text not in out] == []


def test_a_number_is_that_number(cli):
    data = table(x=[0, 0, 1, 1], y=[1, 2, 1, 1])
    assert errors(cli, "--sigma 2", data) == close([np.sqrt(2), 2])
    assert cli.estimates("--trials 2 -y y", table(x=[0, 0, 1, 1], y=[1, 2, 1, 1]))[0] == close(np.log(3), 1e-9)
    assert cli.estimates("--family poisson --offset 1", data)[0] == close(np.log(1.5) - 1, 1e-9)
    assert cli.estimates("--weights 2", data) == close([1.5, -0.5])
