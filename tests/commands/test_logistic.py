import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, special, stats

import fitcli
from fitcli.core.families import logistic as logistic_family
from fitcli.fitting.models.smooth_model import SmoothModel
from tests.support import REFERENCE, SAMPLES, close, column, table

BUMPY = SAMPLES / "bumpy.csv"
FIT = "fit --family logistic"
SQUARED = "--family logistic --loss squared"


def optimum(columns, y, l2=0.0):
    """Where scipy finds the gradient of log loss to be zero."""
    x = np.column_stack([np.ones(len(y)), *columns])
    ridge = l2 * (np.arange(x.shape[1]) > 0)
    found = optimize.root(lambda t: x.T @ (special.expit(x @ t) - y) + ridge * t, np.zeros(x.shape[1]), tol=1e-13)
    return found.x.tolist()


def noisy(rows, slope=1.0):
    random = np.random.default_rng(rows)
    a, b = random.normal(size=(2, rows)).round(3)
    return a, b, (random.random(rows) < special.expit(slope * (0.5 + a - b))).astype(int)


@pytest.mark.parametrize("l2", [0, 5])
@pytest.mark.parametrize(
    "method",
    ["newton", "newton --init 40,-30,20", "newton --init 900,-3000,2000", "gd", "gd --momentum 0.5", "gd --no-scale"],
)
def test_every_method_finds_the_one_minimum(cli, method, l2):
    a, b, y = noisy(80)
    assert column(cli.json(f"{FIT} --l2 {l2} --method {method}", table(a=a, b=b, y=y))) == close(
        optimum([a, b], y, l2), 1e-7
    )


def test_newton_takes_exactly_the_steps_asked_for(cli):
    a, b, y = noisy(80)
    x = np.column_stack([np.ones(80), a, b])
    found = cli.json(f"{FIT} --iters 1", table(a=a, b=b, y=y))
    assert column(found) == close(np.linalg.solve(x.T @ x / 4, x.T @ (y - 0.5)).tolist())
    assert found["status"] == "iteration_limit" and "from the minimum" in found["notices"][-1]
    assert cli.json(f"{FIT} --iters 12 data.csv")["status"] == "converged"


def test_more_terms_than_the_direct_limit_separate_the_classes(cli):
    x = np.random.default_rng(0).normal(size=(3100, 12)).round(2)
    assert (
        cli.json(FIT, table(**{f"c{j}": values for j, values in enumerate(x)}, y=[0, 1] * 6), 3)["status"]
        == "separated"
    )


def test_mini_batches(cli):
    a, b, y = noisy(80)
    assert column(cli.json(f"{FIT} --batch-size 8", table(a=a, b=b, y=y))) == close(optimum([a, b], y), 0, 0.02)


def test_a_large_file_gives_the_same_fit_from_disk_as_from_memory(cli, monkeypatch):
    monkeypatch.setattr("fitcli.dataset.pages.KEPT_PAGE_NUMBERS", 4096)
    runs, newton = [], SmoothModel.newton

    def recorded(problem, objective, *args, **named):
        runs.append(objective.rows.size)
        return newton(problem, objective, *args, **named)

    monkeypatch.setattr(SmoothModel, "newton", recorded)
    a, b, y = noisy(60_000)
    in_memory = cli.json(FIT, table(a=a, b=b, y=y))
    assert len(runs) == 2 and runs[0] < runs[1] == 60_000  # a warm start from a sample
    assert column(in_memory) == close(optimum([a, b], y), 1e-9)
    monkeypatch.setenv("FITCLI_MEMORY_MB", "0")
    assert cli.json(f"{FIT} data.csv") == in_memory


@pytest.mark.parametrize(
    "labels", [("0", "1"), ("-1", "1"), ("no", "yes"), ("FALSE", "TRUE"), ("2", "10"), ("no", "Yes")]
)
def test_the_later_label_is_positive(cli, labels):
    a, _, y = noisy(40)
    data = table(a=a, y=np.array(labels)[y])
    found = cli.json(FIT, data)
    assert (found["positive"], column(found)) == (labels[1], close(optimum([a], y)))
    assert column(cli.json(f"{FIT} --positive={labels[0]}", data)) == close(optimum([a], 1 - y))


def test_labels_in_another_case_or_spelling_are_the_same_class(cli):
    expected = column(cli.json(FIT, "x,y\n1,0\n2,1\n3,0\n4,1\n5,1\n"))
    for labels in ("no Yes NO yes YES", "0 1.0 0.0 1 +1"):
        assert column(cli.json(FIT, table(x=range(1, 6), y=labels.split()))) == expected


def test_one_class_or_three(cli):
    assert "only one class" in cli.error(FIT, "x,y\n1,a\n2,a\n")
    assert 'line 4, column "y": "2" is a third class' in cli.error(FIT, "x,y\n1,0\n2,1\n3,2\n")


@pytest.mark.parametrize("is_binned", [False, True])
def test_accuracy_auc_and_confusion(cli, monkeypatch, is_binned):
    monkeypatch.setattr(logistic_family, "EXACT_AUC_ROWS", 0 if is_binned else 1000)
    a, _, y = noisy(300)
    a = a.round(1)  # ties count half
    found = cli.json(FIT, table(a=a, y=y))
    predicted = np.polyval(optimum([a], y)[::-1], a) >= 0
    metrics = found["metrics"]
    assert metrics["auc"] == close(stats.mannwhitneyu(a[y == 1], a[y == 0]).statistic / y.sum() / (1 - y).sum())
    assert metrics["accuracy"] == close((predicted == y).mean())
    assert (metrics["true_positives"], metrics["false_positives"]) == (
        (predicted * y).sum(),
        (predicted * (1 - y)).sum(),
    )
    assert column(found, "odds_ratio") == close(np.exp(column(found)).tolist())


def separated_tables():
    a, b, y = noisy(200)
    flag = (np.arange(200) < 9) * y
    yield table(a=a, b=b, y=(b > 0.2) * 1), "b decides", "complete"
    yield table(a=a, b=b, c=np.cos(np.arange(200)), y=(a + b > 0) * 1), "a, b decide", "complete"
    yield table(a=a, b=b, flag=flag, y=y), "flag decides", "partial"
    yield table(a=a, b=b, other=a + flag, y=y), "a, other decide", "partial"
    yield table(x=1.7e9 + np.array([1, 2, 3, 3, 4, 5]), y=[0, 0, 0, 1, 1, 1]), "x decides", "partial"


@pytest.mark.parametrize(("data", "culprits", "extent"), list(separated_tables()), ids=range(5))
@pytest.mark.parametrize("options", ["", "--method gd", "--loss squared"])
def test_separation_is_named(cli, data, culprits, extent, options):
    outcome = cli(f"{FIT} {options} --format json", data)
    assert (outcome.code, outcome.json["status"], outcome.json["coefficients"]) == (3, "separated", [])
    assert f": {culprits}" in outcome.err and extent in outcome.err and "--l2" in outcome.err
    assert cli.json(f"{FIT} --l2 1", data)["status"] == "converged"


def test_a_level_with_one_class_is_separation(cli):
    data = (REFERENCE / "survey.csv").read_text() + "3,1,Baku,2,1,1,5,yes\n4,1,Quito,2,1,1,5,no\n"
    assert "city[Quito]" in cli.error(f"{FIT} -x x+city", data, 3)


def test_strong_but_finite_effects_are_not_separation(cli):
    a, b, y = noisy(3000, slope=40)
    assert column(cli.json(FIT, table(a=a, b=b, y=y))) == close(optimum([a, b], y), 1e-8)
    barely = table(x=[1, 2, 3, 3.0001, 4, 5], y=[0, 0, 1, 0, 1, 1])
    assert cli.json(FIT, barely)["status"] == "converged"


@pytest.mark.parametrize("size", [1e4, 1e8, 1e9, 1e12, 1e15, 1e20, 1e60])
@pytest.mark.parametrize("options", ["", "--l2 1e-9"])
def test_a_wild_outlier_is_not_separation(cli, size, options):
    a, _, y = noisy(50)
    assert column(cli.json(f"{FIT} {options}", table(a=[*a, size], y=[*y, 1]))) == close(optimum([a], y), 1e-7)
    assert cli.json(f"{FIT} {options}", table(a=[*a, size], y=[*y, 0]))["status"] == "converged"


def test_steps_on_separated_classes_can_still_be_watched(cli):
    found = cli.json(f"{FIT} --no-scale --alpha 0.1 --iters 10 --trace t.csv", "x,y\n1,0\n2,0\n3,1\n4,1\n", 3)
    assert (found["status"], found["iterations"], len(np.loadtxt("t.csv", skiprows=1, delimiter=","))) == (
        "separated",
        10,
        11,
    )


@pytest.mark.parametrize("options", ["--alpha 30", "--loss squared --alpha 50"])
def test_too_large_a_step_swings_and_is_named(cli, options):
    assert "--alpha below" in cli.error(f"{FIT} {options}", BUMPY, 3)


def test_a_huge_theta_overflows_nothing(cli):
    (result,) = cli.json("cost --family logistic --theta 0,1e300", BUMPY)["results"]
    assert result["cost"] == close(5e300 / 3)
    assert result["gradient"] == close([0, 5 / 3], abs=1e-15)


@pytest.mark.parametrize("method", ["", "--method newton", "--no-scale"])
def test_the_squared_sigmoid_minimum(cli, method):
    found = cli.json(f"fit {SQUARED} {method}", BUMPY)
    assert [*column(found), found["cost"]] == close([0.846546, -0.249050, 0.0996635], 2e-6)
    assert set(column(found, "std_error")) == {None}


@pytest.mark.parametrize(("start", "cost"), [("-5,2", 1 / 6), ("-10,-10", 1 / 6)])
def test_a_valley_or_a_plateau_is_not_convergence(cli, start, cost):
    found = cli.json(f"fit {SQUARED} --no-scale --alpha 1 --init={start}", BUMPY, 3)
    assert (found["status"], found["cost"]) == ("stalled", close(cost, 1e-2))


def test_starts_end_in_different_places(cli):
    found = cli.json(f"compare {SQUARED} --no-scale --init=-10,-10 --init 0,0", BUMPY)
    assert ([each["status"] for each in found["candidates"]], found["best"]) == (["stalled", "converged"], 1)


def test_a_far_row_beside_a_real_separation_leaves_it_named(cli):
    a, _, y = noisy(200)
    data = table(a=[*a, 1e15], flag=[*((np.arange(200) < 9) * y), 0], y=[*y, 1])
    assert ": flag decides" in cli.error(FIT, data, 3)


@pytest.mark.parametrize(("levels", "named"), [("aab", "g[a]"), ("bba", "g[b]"), ("acb", "g[a], g[c]")])
def test_a_level_with_no_events_is_named_even_if_it_is_the_baseline(cli, levels, named):
    data = table(g=[level for level in levels for _ in range(3)], y=[0] * 6 + [2, 3, 1])
    assert f"error: {named} pick" in cli.error("fit -x g --family poisson", data, 3)


@given(st.integers(0, 999), st.integers(3, 40), st.integers(0, 2), st.booleans())
def test_a_far_row_in_any_column_gives_a_minimum(seed, power, place, side):
    random = np.random.default_rng(seed)
    x = random.normal(size=(3, 60))
    y = np.append(random.random(59) < special.expit(x.sum(axis=0)[:59] / 2), side) * 1
    x[place, -1] = 10.0**power
    found = fitcli.fit({"a": x[0], "b": x[1], "c": x[2], "y": y}, family="logistic")
    assert found.status == "converged"
    theta, design = np.array(list(found.estimates.values())), np.vstack([np.ones(60), x])
    pulls = design * (2 * y - 1) * special.expit((1 - 2 * y) * (theta @ design))
    assert (abs(pulls.sum(axis=1)) < 1e-7 * abs(pulls).sum(axis=1)).all()


def test_positive_alone_fits_one_class_against_the_rest(cli):
    a, b, y = noisy(60)
    found = cli.json("fit --positive car", table(a=a, mode=np.where(y, "car", np.where(b > 0, "bus", "train"))))
    assert column(found) == close(optimum([a], y))
