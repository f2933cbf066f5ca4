import json
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support import REFERENCE, close, column, exact_fit, floats, process, table

CERTIFIED = json.loads((REFERENCE / "nist" / "certified.json").read_text())
seeds = st.integers(0, 10_000)


def nist_options(name):
    entry = CERTIFIED[name]
    degree = entry["degree"] if name != "longley" else 1
    return f"-y y --degree {degree}" + " --no-intercept" * (not entry["intercept"])


@pytest.mark.parametrize("name", CERTIFIED)
def test_nist_certified_digits(cli, name):
    found, entry = cli.json(f"fit {nist_options(name)}", REFERENCE / "nist" / f"{name}.csv"), CERTIFIED[name]
    assert column(found) == close(floats(entry["estimates"]), 1e-13)
    floor = 1e-14 * (float(entry["residual_sd"]) == 0)  # a certified zero has no digits to count
    assert column(found, "std_error") == close(floats(entry["std_errors"]), 1e-12, floor)
    for key in ("residual_sd", "r_squared"):
        assert found["metrics"][key] == close(float(entry[key]), 1e-12, floor)


@pytest.mark.parametrize("name", CERTIFIED)
def test_nist_repeated_to_a_million_piped_rows(name):
    header, _, rows = (REFERENCE / "nist" / f"{name}.csv").read_bytes().partition(b"\n")
    found = process(
        f"fit {nist_options(name)} --format json", header + b"\n" + rows * (10**6 // rows.count(b"\n") + 1)
    ).json
    assert found["rows"] > 10**6
    assert column(found) == close(floats(CERTIFIED[name]["estimates"]), 1e-11)


@pytest.mark.parametrize(("offset", "step"), [(1.7e9, 1), (1.7e12, 250), (0, 1e-12), (1e15, 1), (-3e5, 1e-3)])
@pytest.mark.parametrize("degree", [1, 3])
def test_offsets_and_units_cost_no_digit(cli, offset, step, degree):
    x = offset + step * np.arange(40.0)
    y = np.sin(np.arange(40) / 9)
    theta, cost, inverse = exact_fit([[Fraction(value) ** k for value in x] for k in range(1, degree + 1)], y)
    found = cli.json(f"fit --degree {degree}", table(x=x, y=y))
    variance = cost * 80 / (39 - degree)
    assert column(found) == close(floats(theta), 1e-13)
    assert column(found, "std_error") == close(
        [float(variance * inverse[j][j]) ** 0.5 for j in range(degree + 1)], 1e-12
    )
    assert found["cost"] == close(float(cost), 1e-13)


def test_costs_stay_right_near_a_perfect_fit(cli):
    x = 1.7e9 + np.arange(50.0)
    y = 4 * np.arange(50) + 1e-7 * np.cos(np.arange(50))
    data, (theta, least, _) = table(x=x, y=y), exact_fit([x], y)

    def cost(a, b):
        return float(
            sum((Fraction(a) + Fraction(b) * Fraction(p) - Fraction(q)) ** 2 for p, q in zip(x, y, strict=True)) / 100
        )

    assert cli.json("fit", data)["cost"] == close(float(least))
    a, b = floats(theta)
    assert cli.json(f"cost --theta={a},{b}", data)["results"][0]["cost"] == close(cost(a, b), 1e-9)
    points = cli.json(f"sweep --hold theta0={a} --range {b - 1e-14}:{b + 1e-14} --steps 5", data)["points"]
    assert [point["cost"] for point in points] == close([cost(a, *point["at"]) for point in points], 1e-9)


def random_columns(seed, rows=25):
    random = np.random.default_rng(seed)
    return {name: (random.normal(size=rows) * 10 + 50).round(3) for name in ("a", "b", "y")}


@given(seeds)
def test_row_order_changes_nothing(cli, seed):
    columns, order = random_columns(seed), np.random.default_rng(seed).permutation(25)
    shuffled = table(**{name: values[order] for name, values in columns.items()})
    assert cli.estimates("--degree 2", shuffled) == close(cli.estimates("--degree 2", table(**columns)), 1e-14)


@given(seeds, st.integers(-200, 200))
def test_rescaling_changes_only_units(cli, seed, power):
    columns = random_columns(seed)
    before, after = (cli.json("fit", table(**columns | {"a": columns["a"] * 2.0**k})) for k in (0, power))
    assert column(after) == close((column(before) * np.array([1, 2.0**-power, 1])).tolist(), 1e-14)
    assert column(after, "p_value") == close(column(before, "p_value"))


@given(seeds, st.sampled_from(["", "--l2 3"]))
def test_weight_two_is_a_repeated_row(cli, seed, options):
    columns, weights = random_columns(seed), np.random.default_rng(seed).integers(0, 3, 25)
    weighted = cli.json(f"fit --weights w {options}", table(w=weights, **columns))
    repeated = cli.json(f"fit {options}", table(**{name: values.repeat(weights) for name, values in columns.items()}))
    assert [*column(weighted), weighted["cost"]] == close([*column(repeated), repeated["cost"]], 1e-13)


@pytest.mark.parametrize("method", ["normal", "gd", "gd --momentum 0.8", "newton"])
def test_ridge_has_one_minimum_by_every_method(cli, method):
    columns = random_columns(3)
    theta, cost, _ = exact_fit([columns["a"], columns["b"]], columns["y"], l2=400)
    found = cli.json(f"fit --l2 400 --method {method}", table(**columns))
    assert [*column(found), found["cost"]] == close(floats([*theta, cost]), 1e-7)
    assert column(found, "std_error") == [None] * 3


def test_sizes_that_can_not_be_squared_are_refused(cli):
    assert "too large" in cli.error("fit", table(x=[1e200, 2e200, 4e200], y=[1, 2, 4]))
    assert "too small" in cli.error("fit", table(x=[1e-200, 2e-200, 4e-200], y=[1, 2, 4]))


def sawtooth(rows):
    x = np.arange(1, rows + 1)
    return x, x * x % 7


def test_degree_forty_on_a_small_table_is_exact(cli):
    x, y = sawtooth(60)
    theta, cost, inverse = exact_fit([[value**k for value in x.tolist()] for k in range(1, 41)], y.tolist())
    found = cli.json("fit --degree 40", table(x=x, y=y))
    assert [*column(found), found["cost"]] == close(floats([*theta, cost]))
    assert column(found, "std_error") == close([float(cost * 120 / 19 * inverse[j][j]) ** 0.5 for j in range(41)])


def test_degree_forty_on_a_large_table_is_refused(cli):
    x, y = sawtooth(20_000)
    assert "precision ran out" in cli.error("fit --degree 40", table(x=x / 1000, y=y), code=3)


def test_ridge_on_high_powers_of_few_rows_estimates_every_term(cli):
    a, b, y = np.random.default_rng(0).integers(1, [[3000], [60], [1000]], (3, 8)).tolist()
    powers = [(k - j, j) for k in range(1, 7) for j in range(k + 1)]
    theta, cost, _ = exact_fit([[p**i * q**j for p, q in zip(a, b, strict=True)] for i, j in powers], y, l2=1)
    found = cli.json("fit -y y --degree 6 --l2 1", table(a=a, b=b, y=y))
    assert sorted(column(found)) == close(sorted(floats(theta)))
    assert found["cost"] == close(float(cost))


@pytest.mark.parametrize("noise", [1e-6, 1e-9])
def test_a_close_fit_of_many_pages_keeps_its_errors(cli, noise):
    rows = 300_000
    x = np.arange(rows) / 10
    y = 3 * x + noise * np.cos(np.arange(rows))
    scale = 2**80  # makes whole numbers of them all
    p, q = (np.array([int(value * scale) for value in values.tolist()], object) for values in (x, y))
    xx, xy, yy = (rows * (a @ b) - a.sum() * b.sum() for a, b in ((p, p), (p, q), (q, q)))
    slope_variance = Fraction(yy * xx - xy**2, xx**2 * (rows - 2))
    assert column(cli.json("fit", table(x=x, y=y)), "std_error")[1] == close(float(slope_variance) ** 0.5, 1e-9)


def test_a_far_row_in_every_column_drops_no_term(cli):
    columns = random_columns(5)
    columns["a"][7] = columns["b"][7] = 1e17
    theta, *_ = exact_fit([columns["a"], columns["b"]], columns["y"])
    assert cli.estimates("-y y", table(**columns)) == close(floats(theta))
