"""Labels are text: as levels, as groups, in --where, and for a saved model."""

import pytest

from fitcli.data.cells.labels import LabelReader
from tests.data.tables import levels, opened, written
from tests.support import close, column
from tests.support import table as csv_text

pytestmark = pytest.mark.usefixtures("cli")
IDS = ["1234567890123456701", "1234567890123456702"]


@pytest.mark.parametrize(
    "cells",
    [
        ["1E2", "10E1", "100"],
        ["5%", "5", "$5"],
        ["007", "7", "07"],
        ["3.1", "3.10"],
        ["1D+2", "100", "(100)", "-100"],
        IDS,
    ],
)
def test_labels_stay_as_written(cells):
    assert levels(opened(written(cells)), "v") == cells


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1", "1.0", "+1", " 1 ", "-0.0", "-2.00"], ["1", "1", "1", "1", "0", "-2"]),
        (["1,0", "1", "1,5"], ["1", "1", "1.5"]),
        ([f"{each}.0" for each in IDS], IDS),
    ],
)
@pytest.mark.parametrize("options", [{}, {"as_": (("v", "category"),)}])
def test_plain_decimals_are_one_level(cells, expected, options):
    assert levels(opened(written(cells), **options), "v") == expected


@pytest.mark.parametrize(
    ("cells", "condition", "kept"),
    [
        (["1.0", "beta"], "v != '1.0'", 1),
        (["1.0", "2"], "v == '1'", 0),
        (["1.0", "1.0.1", "beta"], "v == '1.0'", 0),
        (["1E2", "10E1"], "v == '10E1'", 1),
        (["TRUE", "FALSE"], "v == false", 1),
        (IDS, f"v == {IDS[1]}", 1),
        (IDS, f"{IDS[0]} == v", 0),
        (IDS, f"v != {IDS[0]} or v == 5", 1),
        ([f"-{each}" for each in IDS], f"v == -{IDS[1]}", 1),
    ],
)
def test_a_condition_matches_the_label_as_written(cli, cells, condition, kept):
    rows = [(cell, x, slope * x) for slope, cell in enumerate(cells) for x in range(3)]
    data = "v,x,y\n" + "".join(f"{cell},{x},{y}\n" for cell, x, y in rows)
    found = cli.json(f'fit -x x --where "{condition}"', data)
    assert (found["rows"], column(found)[1]) == (3, close(kept, abs=1e-12))
    assert not any("no such value" in notice for notice in found["notices"])


def test_two_columns_of_long_ids_are_not_compared_as_doubles(cli):
    data = csv_text(a=IDS * 2, b=IDS[::-1] * 2, x=range(4), y=range(4))
    assert "too long" in cli.error("fit -x x --where 'a == b'", data, code=2)


def test_a_model_takes_a_number_in_any_spelling_but_no_other_label(cli):
    cli.json("fit -x 'cat(g)' --save m.json", csv_text(g=["100000", "1E2"] * 2, y=[1, 2, 1, 2]))
    found = cli.json("predict m.json", csv_text(g=["1e+05", "100000.0", "1E2"], y=[0] * 3))["predictions"]
    assert [row["prediction"] for row in found] == close([1, 1, 2])
    assert "not a level" in cli.error("predict m.json", csv_text(g=["10E1"], y=[0]))


def test_levels_that_are_numbers_are_in_order_of_value(cli):
    found = cli.json("fit -x 'cat(g)'", csv_text(g=["10%", "5%", "20%"] * 2, y=range(6)))
    assert column(found, "term") == ["intercept", "g[10%]", "g[20%]"]


@pytest.mark.parametrize("form", ["{}", "customer {}"])
def test_python_sees_each_label_once(monkeypatch, form):
    seen, level = [], LabelReader._level
    monkeypatch.setattr(LabelReader, "_level", lambda self, text: seen.append(text) or level(self, text))
    cells = [form.format(row * 7 % 500) for row in range(5000)]
    assert levels(opened(written(cells), block_bytes=2000), "v") == cells
    assert len(seen) == 500
