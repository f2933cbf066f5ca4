"""-y A1,A2, -y A1..H12 and --by a,b. The expected values are numpy's fits to each column alone."""

import json

import numpy as np
import pytest

import fitcli
from tests.support import close, column, table

X = np.arange(1.0, 9)
WELLS = {
    name: np.round(place + 1 + (place + 2) * X + np.sin(X * (place + 1)), 3)
    for place, name in enumerate(["A1", "A2", "A10", "B1"])
}
PLATE = table(x=X, **WELLS)


def line(x, y):
    return close(np.polyfit(x, y, 1)[::-1].tolist(), 1e-9)


def by_group(document):
    return {group["group"]: column(group) for group in document["groups"]}


@pytest.mark.parametrize(
    ("options", "names"),
    [
        ("-y A1..B1", ["A1", "A2", "A10", "B1"]),
        ("-x x -y B1,a1", ["B1", "A1"]),
        ("-x 1 -y 2..3 -y B1", ["A1", "A2", "B1"]),
        ("-x row -y A2..A10", ["A2", "A10"]),
        ("-f 'A2..B1 ~ x'", ["A2", "A10", "B1"]),
    ],
)
def test_each_column_is_a_group_in_the_order_given(cli, options, names):
    fits = by_group(cli.json(f"fit {options}", PLATE))
    assert list(fits.items()) == [(name, line(X, WELLS[name])) for name in names]


def test_arithmetic_applies_to_each_column_of_a_range(cli):
    fits = by_group(cli.json("fit -x x -y 'log(A2..A10 - A1)'", PLATE))
    assert fits == {name: line(X, np.log(WELLS[name] - WELLS["A1"])) for name in ("A2", "A10")}


def test_a_blank_costs_only_its_own_column_a_row(cli):
    data = table(x=X, A1=["", *WELLS["A1"][1:]], A2=WELLS["A2"], A3=[""] * 8)
    first, second, empty = cli.json("fit -y A1..A3", data)["groups"]
    assert (column(first), first["rows"]) == (line(X[1:], WELLS["A1"][1:]), 7)
    assert (column(second), second["rows"]) == (line(X, WELLS["A2"]), 8)
    assert (empty["group"], empty["status"]) == ("A3", "degenerate")


def test_a_bad_cell_is_named_by_its_own_column_and_line(cli):
    error = cli.error("fit -y A1,A2", table(x=X, A1=WELLS["A1"], A2=[1, 2, 3, "OVER", 5, 6, 7, 8]))
    assert "line 5" in error and '"A2"' in error


def test_a_name_with_a_comma_or_dots_is_one_target(cli):
    data = table(x=X, **{'"OD, 600"': WELLS["A1"], "x..y": WELLS["A2"]})
    assert cli.estimates("-x x -y 'OD, 600'", data) == line(X, WELLS["A1"])
    assert cli.estimates("-x x -y x..y", data) == line(X, WELLS["A2"])
    assert list(by_group(cli.json("fit -y 'OD, 600,x..y'", data))) == ["OD, 600", "x..y"]


def test_columns_of_classes(cli):
    data = table(
        x=[0, 0, 0, 1, 1, 1], a=["no", "no", "yes", "no", "yes", "yes"], b=["yes", "yes", "no", "no", "no", "yes"]
    )
    odds = np.log(2)
    assert by_group(cli.json("fit -y a,b", data)) == {"a": close([-odds, 2 * odds]), "b": close([odds, -2 * odds])}


def test_lists_from_python_save_and_predict(tmp_path):
    fitcli.fit({"x": X, **WELLS}, target=["A1", "B1"], features="x", save=tmp_path / "model.json")
    predicted = fitcli.load(tmp_path / "model.json").predict({"x": [3, 3], "column": ["B1", "A1"]})
    assert list(predicted) == close([np.polyval(np.polyfit(X, WELLS[name], 1), 3) for name in ("B1", "A1")])


GROUPS = {("b", 10): "A1", ("a, c", 10): "A2", ("b", 9): "A10"}
LONG = table(
    site=[f'"{site}"' for site, _ in GROUPS for _ in X],
    day=[day for _, day in GROUPS for _ in X],
    x=np.tile(X, 3),
    y=np.concatenate([WELLS[name] for name in GROUPS.values()]),
)


def test_groups_of_two_columns_are_in_the_order_of_each(cli):
    fits = by_group(cli.json("fit --by site,day", LONG + "b,,1,1\n"))
    wells = {'"a, c", 10': "A2", "b, 9": "A10", "b, 10": "A1"}
    assert list(fits.items()) == [(group, line(X, WELLS[name])) for group, name in wells.items()]


def test_groups_of_two_columns_predict_both_ways(cli):
    cli("fit --by site --by day --save m.json", LONG)
    assert json.loads((cli.folder / "m.json").read_text())["by"] == ["site", "day"]
    expected = [np.polyval(np.polyfit(X, WELLS[name], 1), 2) for name in ("A10", "A2")]
    model = fitcli.load("m.json")
    assert list(model.predict({"day": [9, 10], "site": ["b", "a, c"], "x": [2, 2]})) == close(expected)
    assert list(model.predict(inverse=[expected[0]], at={"site": "b", "day": 9})) == close([2], 1e-8)
    assert "is not a group" in cli.error("predict m.json --at 'site=a, c' --at day=9 --at x=1")


def test_several_targets_within_groups(cli):
    data = table(g=["u"] * 4 + ["v"] * 4, x=X, A2=WELLS["A2"], A10=WELLS["A10"])
    fits = by_group(cli.json("fit -y A2,A10 --by g", data))
    assert list(fits) == ["u, A2", "u, A10", "v, A2", "v, A10"]
    assert fits["v, A2"] == line(X[4:], WELLS["A2"][4:])


def test_a_well_that_did_not_grow_has_its_status(cli):
    time = np.arange(0, 24, 0.5)
    grown = np.exp(-np.exp((8 - time) / 2))
    data = table(time=time, A1=grown, A2=np.full(48, 0.05), A3=2 * grown)
    first, flat, last = cli.json("fit -y A1..A3 --curve gompertz", data)["groups"]
    assert (column(first), flat["status"], column(last)) == (
        close([1, 0.5, 8], 1e-7),
        "stalled",
        close([2, 0.5, 8], 1e-7),
    )


def test_new_rows_must_name_their_column(cli):
    cli("fit -y A1..B1 --save m.json", PLATE)
    assert '"A1", "A2"' in cli.error("predict m.json --at x=1", code=2)
    assert "--at column=VALUE" in cli.error("predict m.json data.csv")
    assert "only be the target of fit" in cli.error("compare -y A1..B1 --degree 1,2", PLATE, code=2)


@pytest.mark.parametrize(
    ("data", "words"),
    [(table(x=X, y=X), "has no column left to be x\n"), (table(g="abcdabcd", x=X, y=X), 'only "g" (text)\n')],
)
def test_targets_that_leave_no_x_are_refused_without_the_stacked_columns(cli, data, words):
    assert words in cli.error("fit -y x,y", data)
