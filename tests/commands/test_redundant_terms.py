import numpy as np
import pytest

from tests.support import close, column, exact_fit, floats, table


def parts(rows):
    random = np.random.default_rng(0)
    return (random.normal(size=(3, rows)) * 5 + 20).round(3)


@pytest.mark.parametrize("rows", [20, 150_000])
@pytest.mark.parametrize("method", ["normal", "gd"])
def test_a_sum_of_columns_is_named_and_left_out(cli, rows, method):
    a, b, y = parts(rows)
    y = y + a - 2 * b
    found = cli.json(f"fit -y y --method {method}", table(a=a, b=b, both=(a + b).round(3), y=y))
    expected, squares, *_ = np.linalg.lstsq(np.column_stack([np.ones(rows), a, b]), y)
    assert column(found)[:3] == close(expected.tolist(), 1e-7)
    assert column(found)[3] is None
    assert found["cost"] == close(squares[0] / (2 * rows))
    assert "both is a combination of a, b" in found["notices"][0]


def test_a_duration_repeats_its_time_stamps(cli):
    a, b, y = parts(30)
    start = 1.7e9 + a
    found = cli.json("fit", table(start=start.round(3), end=(start + b).round(3), duration=b, y=y))
    assert [value is None for value in column(found)] == [False, False, False, True]


def test_a_product_of_a_redundant_term_keeps_the_right_coefficients(cli):
    a, z, y = parts(30).round()
    found = cli.estimates("-x a+twice+z+twice:z", table(a=a, twice=2 * a, z=z, y=y))
    assert found.pop(2) is None
    assert found == close(floats(exact_fit([a, z, 2 * a * z], y)[0]))


@pytest.mark.parametrize("terms", ["city+size", "city+shop+both"])
def test_a_value_fixed_by_categories_is_redundant_in_a_large_file(cli, terms):
    random = np.random.default_rng(1)
    city, shop = random.integers(5, size=(2, 200_000))
    size, rent = random.normal(size=(2, 5)).round(2)
    labels = {"city": np.array(list("abcde"))[city], "shop": np.array(list("vwxyz"))[shop]}
    data = table(
        **labels, size=size[city], both=(size[city] + rent[shop]).round(2), y=random.normal(size=200_000).round(3)
    )
    found = cli.estimates(f"-x {terms}", data)
    assert found[-1] is None and None not in found[:-1]


def test_constant_x(cli):
    found = cli.json("fit", "dose,y\n0.1,1\n0.1,2\n0.1,6\n")
    assert column(found) == [3, None]
    assert found["notices"] == ["dose is constant, so it has no estimate"]


def test_constant_y(cli):
    found = cli.json("fit", "t,y\n1705717852,0.1\n1705717882,0.1\n1705717999,0.1\n")
    assert (column(found), found["cost"], found["metrics"]["r_squared"]) == ([0.1, 0], 0, None)


@pytest.mark.parametrize(
    ("data", "expected"),
    [("x,y\n1,2\n3,8\n", [-1, 3]), ("x,y\n1,2\n", [2, None]), ("a,b,c,y\n1,5,2,2\n3,1,9,8\n", [-1, 3, None, None])],
)
def test_too_few_rows_give_a_true_report(cli, data, expected):
    found = cli.json("fit", data)
    assert column(found) == expected
    assert set(column(found, "std_error")) == {None} == {found["metrics"][key] for key in ("aic", "residual_sd")}
    assert cli("fit", data).code == 0


def test_hundreds_of_terms_on_fewer_rows(cli):
    x = np.random.default_rng(2).normal(size=(150, 41)).round(4)
    found = cli.json("fit", table(**{f"c{j}": values for j, values in enumerate(x)}))
    assert [value is not None for value in column(found)] == [True] * 41 + [False] * 109
    assert found["cost"] == 0


@pytest.mark.parametrize("l2", [1e-9, 10])
def test_ridge_past_the_direct_limit(cli, l2):
    random = np.random.default_rng(4)
    x, y = (random.normal(size=(3100, 20)) * random.uniform(0.1, 30, (3100, 1))).round(3), random.normal(size=20)
    centred = x - x.mean(axis=1, keepdims=True)
    expected = centred @ np.linalg.solve(centred.T @ centred + l2 * np.eye(20) + 1, y - y.mean())
    found = cli.estimates(f"--l2 {l2}", table(**{f"c{j}": values for j, values in enumerate(x)}, y=y))
    assert found[1:] == close(expected.tolist(), 1e-6, 1e-12)


def test_past_the_direct_limit_descent_works_on_the_rows(cli):
    x = np.random.default_rng(3).normal(size=(3201, 30)).round(3)
    data = table(**{f"c{j}": values for j, values in enumerate(x)})
    found = cli.json("fit", data)
    theta = np.array(column(found))
    assert (found["method"], found["status"]) == ("gd", "converged")
    assert theta[0] + theta[1:] @ x[:-1] == close(x[-1], 0, 1e-7)
    assert "3,000" in cli.error("fit --method normal", data, 2)
