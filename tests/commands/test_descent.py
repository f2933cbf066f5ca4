import re
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import special_ortho_group

from tests.support import LINE, SAMPLES, close, column, table

HOUSES = SAMPLES / "houses.csv"


def textbook(x, y, alpha, steps, momentum=0.0, start=None, link=lambda z: z):
    x = np.column_stack([np.ones(len(y)), x])
    theta = np.zeros(x.shape[1]) if start is None else np.array(start, float)
    path, velocity = [theta], 0
    for _ in range(steps):
        velocity = momentum * velocity + x.T @ (link(x @ path[-1]) - y) / len(y)
        path.append(path[-1] - alpha * velocity)
    return np.array(path)


def house_optimum():
    rows = np.loadtxt(HOUSES, delimiter=",", skiprows=1)
    return np.linalg.lstsq(np.column_stack([np.ones(len(rows)), rows[:, :-1]]), rows[:, -1])[0].tolist()


@pytest.mark.parametrize("momentum", [0, 0.7])
@pytest.mark.parametrize(("features", "steps"), [(1, 0), (1, 1), (2, 9000), (70, 150)])
def test_unscaled_steps_are_the_textbook_iterates(cli, features, steps, momentum):
    x = np.random.default_rng(0).normal(1, 1, (features + 1, 90)).round(3)
    start = np.linspace(-1, 1, features + 1)
    options = f"--alpha 0.001 --iters {steps} --no-scale --momentum {momentum} --init={','.join(map(str, start))}"
    found = cli.json(f"fit {options} --trace t.csv", table(**{f"c{j}": values for j, values in enumerate(x)}))
    path = textbook(x[:-1].T, x[-1], 0.001, steps, momentum, start)
    trace = np.loadtxt("t.csv", delimiter=",", skiprows=1, ndmin=2)
    assert found["iterations"] == steps
    assert column(found) == close(path[-1].tolist(), 1e-9)
    assert trace[:, 0].tolist() == list(range(steps + 1))
    assert np.allclose(trace[:, 2:], path, 1e-9, 1e-12)
    assert np.allclose(trace[:, 1], ((path[:, :1] + path[:, 1:] @ x[:-1] - x[-1]) ** 2).mean(axis=1) / 2, 1e-9, 0)


def test_logistic_steps_are_the_textbook_iterates(cli):
    x, y = np.array([1.0, 2, 3, 4, 5]), np.array([0, 1, 0, 1, 1])
    expected = textbook(x, y, 0.3, 250, link=lambda z: 1 / (1 + np.exp(-z)))[-1]
    assert cli.estimates("--family logistic --alpha 0.3 --iters 250 --no-scale", table(x=x, y=y)) == close(
        expected.tolist()
    )


@pytest.mark.parametrize("options", ["--method gd", "--alpha 0.01", "--momentum 0.9", "--init 1e6,-500,0,3"])
def test_descent_on_raw_units_reaches_the_normal_equation(cli, options):
    found = cli.json(f"fit {options}", HOUSES)
    assert (found["method"], found["status"]) == ("gd", "converged")
    assert column(found) == close(house_optimum(), 1e-7)


@pytest.mark.parametrize("options", ["--alpha 0.01", "--momentum 0.9"])
def test_an_offset_in_y_leaves_the_cost_right(cli, options):
    found = cli.json(f"fit {options}", table(x=[0, 1, 3, 4], y=1_700_000_000 + np.array([1, 3, 3, 5])))
    assert [found["cost"], found["metrics"]["r_squared"]] == close([0.2, 0.8], 1e-7)


def test_fixed_steps_on_a_redundant_term_have_no_errors(cli):
    found = cli.json("fit --method gd --iters 100", "a,b,y\n0,0,1\n1,2,3\n3,6,3\n4,8,5\n")
    assert (column(found), column(found, "std_error")) == (close([1.4, 0.4, 0.2]), [None] * 3)


def test_descent_on_epoch_seconds(cli):
    assert cli.estimates("--method gd", table(t=1705717852 + np.arange(60), y=5 + 4 * np.arange(60))) == close(
        [-6822871403, 4], 1e-7
    )


@pytest.mark.parametrize("options", ["", "--no-scale", "--momentum 0.5"])
def test_divergence_stops_early_and_names_the_largest_step(cli, options):
    outcome = cli(f"fit --alpha 50 {options} --format json", LINE)
    assert (outcome.code, outcome.json["status"], outcome.json["coefficients"]) == (3, "diverged", [])
    assert outcome.json["iterations"] < 10
    limit = float(re.search(r"--alpha below ([\d.e-]+)", outcome.err)[1])
    assert cli(f"fit --alpha {limit} {options}", LINE).code == 0
    assert cli.json(f"fit --alpha {limit * 1.02} {options}", LINE, 3)["status"] == "diverged"


def test_a_step_exactly_at_the_limit_swings_for_ever(cli):
    assert cli.json("fit --alpha 2", LINE, 3)["status"] == "diverged"


@pytest.mark.parametrize(("options", "reason"), [("--no-scale", "differ in scale"), ("--alpha 1e-9", "α is small")])
def test_a_hopeless_run_says_why_and_prints_no_errors(cli, options, reason):
    found = cli.json(f"fit {options}", HOUSES, 3)
    assert found["status"] == "iteration_limit" and reason in found["notices"][-1]
    assert set(column(found, "std_error")) == {None}


def test_fixed_steps_succeed_and_say_how_far_is_left(cli):
    found = cli.json("fit --alpha 0.1 --iters 1e1", LINE)
    assert (found["iterations"], found["status"]) == (10, "iteration_limit")
    assert "from the minimum" in found["notices"][-1]


def test_a_run_of_a_million_steps(cli):
    found = cli.json("fit --alpha 1e-5", LINE)
    assert found["iterations"] > 10**6
    assert column(found) == close([1.4, 0.8], 1e-7)


@pytest.mark.parametrize("size", [1, 8])
def test_mini_batches_settle_near_the_minimum(cli, size):
    first, again, other = (cli.json(f"fit --batch-size {size} --seed {seed}", HOUSES) for seed in (1, 1, 2))
    assert first == again != other
    assert first["cost"] == close(cli.json("fit", HOUSES)["cost"], 1.1e-5)
    assert "above it" in first["notices"][-1] and set(column(first, "std_error")) == {None}


def test_a_batch_of_one_is_the_adaline_rule(cli):
    cli.json("fit --batch-size 1 --alpha 0.05 --iters 4 --no-scale --trace t.csv", LINE)
    path = np.loadtxt("t.csv", delimiter=",", skiprows=1)[:, 2:]
    rows, used = [(np.array([1.0, x]), y) for x, y in ((0, 1), (1, 3), (3, 3), (4, 5))], []
    for before, after in pairwise(path):
        used += [at for at, (x, y) in enumerate(rows) if np.allclose(after, before - 0.05 * (before @ x - y) * x)]
    assert sorted(used) == [0, 1, 2, 3]


@given(
    st.integers(0, 10_000),
    st.sampled_from(["linear", "logistic"]),
    st.sampled_from(["", "--momentum 0.5", "--batch-size 4"]),
)
def test_rotating_the_features_rotates_the_path(cli, seed, family, options):
    random = np.random.default_rng(seed)
    x, y = np.tile(random.normal(size=(3, 12)), 2), np.repeat([0, 1], 12) ^ np.tile(np.arange(12) % 2, 2)
    x, y = np.column_stack([x, x[:, :5]]), np.append(y, [1] * 5)
    rotation, paths = special_ortho_group.rvs(3, random_state=seed), []
    for a, b, c in (x, rotation @ x):
        cli.json(
            f"fit --family {family} --alpha 0.05 --iters 20 --no-scale --trace t.csv {options}",
            table(a=a, b=b, c=c, y=y),
        )
        paths.append(np.loadtxt("t.csv", delimiter=",", skiprows=1))
    assert np.allclose(paths[1][:, :3], paths[0][:, :3], 1e-9, 1e-12)
    assert np.allclose(paths[1][:, 3:], paths[0][:, 3:] @ rotation.T, 1e-9, 1e-12)


def test_the_table_of_steps_has_theta_the_gradient_and_j(cli):
    lines = cli("fit --alpha 0.1 --no-scale --iters 2 --plot steps", LINE).out.splitlines()
    assert [line.split() for line in lines[-3:]] == [
        ["0", "0", "0", "-3", "-8", "5.5"],
        ["1", "0.3", "0.8", "-1.1", "-2.2", "0.805"],
        ["2", "0.41", "1.02", "-0.55", "-0.55", "0.41175"],
    ]


def test_a_halved_alpha_is_reported(cli):
    command = "fit --batch-size 1 --alpha 0.05 --no-scale"
    last = cli.json(command, LINE)["final_alpha"]
    assert np.log2(0.05 / last) in range(1, 20) and f"α cut from 0.05 to {last:.3g}" in cli(command, LINE).out
    assert "final_alpha" not in cli.json(f"{command} --iters 2000", LINE)


def test_a_count_of_steps_that_leapt_is_not_shown_as_exact(cli):
    command, exams = "fit -x hours --alpha 0.1 --no-scale", SAMPLES / "exams.csv"
    exact = cli.json(f"{command} --trace t.csv", exams)
    assert "iterations_estimated" not in exact and cli.json(command, exams)["iterations_estimated"]
    shown = re.search(r"about ([\d,]+000) steps", cli(f"{command} --no-plot", exams).out)[1]
    assert int(shown.replace(",", "")) == close(exact["iterations"], 0.05)
