"""Labels are text: as levels, as groups, in --where, and for a saved model."""

import json
import random
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

import fitcli
from fitcli.data.cells.labels import LabelReader, TextTable
from fitcli.data.cells.shapes import binary_list
from tests.data.tables import levels, numbers, opened, written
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


def test_many_levels_are_read_as_few_are():
    cells = [f"{row * 7 % 6000}" for row in range(14_000)]
    found = levels(opened(written([*cells, "007", "7.0", "NA", "", " 12", "new", "new"]), block_bytes=8000), "v")
    assert found == [*cells, "007", "7", None, None, "12", "new", "new"]


SIZES, ORDER = ["mid", "low", "high"] * 4, ["unused", "low", "mid", "high"]
EFFECTS = {"y": [5, 1, 9] * 4}


def terms(data, **options):
    return column(fitcli.fit(data, formula="y ~ g", **options).to_dict(), "term")[1:]


def with_declared(labels, order):
    codes = pa.array(map(order.index, labels), pa.int8())
    return pa.table({"g": pa.DictionaryArray.from_arrays(codes, order), "x": range(len(labels)), **EFFECTS})


@pytest.mark.parametrize("is_saved", [False, True], ids=["in memory", "parquet"])
def test_a_declared_order_holds_for_terms_groups_and_classes(is_saved):
    data = with_declared(SIZES, ORDER)
    if is_saved:
        pq.write_table(data, data := "data.parquet", row_group_size=2)
    assert terms(data) == ["g[mid]", "g[high]"]
    groups = fitcli.fit(data, formula="y ~ x", by="g").to_dict()["groups"]
    assert [each["group"] for each in groups] == ["low", "mid", "high"]
    fitcli.fit(data, formula="g ~ x", family="multinomial").save("m.json")
    assert json.loads(Path("m.json").read_text())["classes"]["all"] == ["low", "mid", "high"]


@pytest.mark.parametrize("order", [[2020, 2010, 1999], ["2024-03", "2024-02", "2024-01"], ["-", "1.0", "1"]], ids=str)
def test_a_dictionary_is_a_category_whatever_its_labels_look_like(order):
    data = with_declared(order * 4, order)
    assert terms(data) == [f"g[{level}]" for level in order[1:]]
    assert fitcli.fit(data, formula="y ~ g").predict(data).tolist() == close(EFFECTS["y"])


def test_parquet_keeps_a_category_of_numbers_and_as_overrules_it():
    pq.write_table(with_declared([3, 1, 2] * 4, [1, 2, 3]), "data.parquet")
    assert terms("data.parquet") == ["g[2]", "g[3]"]
    assert terms("data.parquet", as_="g=number") == terms(with_declared(list("312") * 4, list("123")), as_="g=number")
    assert terms("data.parquet", as_="g=number") == ["g"]
    assert terms("data.parquet", where="g != 3") == ["g[2]"]
    for options in ({"formula": "y ~ log(g)"}, {"formula": "y ~ x", "where": "g > 1"}):
        with pytest.raises(fitcli.FitError, match="category") as raised:
            fitcli.fit("data.parquet", **options)
        assert "--as g=number" in raised.value.hint


def test_the_categories_of_data_frames():
    pd, pl = pytest.importorskip("pandas"), pytest.importorskip("polars")
    assert terms(pd.DataFrame({"g": pd.Categorical(SIZES, ORDER), **EFFECTS})) == ["g[mid]", "g[high]"]
    assert terms(pl.DataFrame({"g": pl.Series(SIZES, dtype=pl.Enum(ORDER)), **EFFECTS})) == ["g[mid]", "g[high]"]
    assert terms(pl.DataFrame({"g": pl.Series(SIZES, dtype=pl.Categorical), **EFFECTS})) == ["g[low]", "g[mid]"]
    for bins in (pd.cut([7, 1, 12] * 4, [0, 2, 10, 20]), pd.cut([7, 1, 12] * 4, [0, 2.5, 10, 20], right=False)):
        assert terms(pd.DataFrame({"g": bins, **EFFECTS})) == [f"g[{each}]" for each in bins.categories[1:]]


@pytest.mark.parametrize("first", [2**53, 2**63, 2**64, -(2**70)])
@pytest.mark.parametrize("before", [[], [0.5], [7] * 1500], ids=["alone", "beside a fraction", "late"])
def test_long_ids_keep_every_digit_in_json_and_in_lists(first, before):
    ids = [*before, first, first + 1]
    Path("data.json").write_text("".join(f'{{"v": {each}, "y": 1}}\n' for each in ids))
    for source in ("data.json", {"v": ids}):
        assert levels(opened(source), "v") == list(map(str, ids))
        assert numbers(opened(source), "v") == list(map(float, ids))


def check_against_a_dict(batches):
    table, expected = TextTable(), {}

    def numbered(texts):
        texts = [text.rstrip(b" ") for text in texts]
        assert not expected.keys() & texts, "a text was asked about twice"
        return [expected.setdefault(text, len(expected)) for text in texts]

    for batch in batches:
        found = table.look_up(binary_list([b"passed over", *batch])[1:], numbered)
        assert found.tolist() == [expected[text] for text in batch]


TEXTS = st.lists(st.sampled_from([b"a", b"\0", b"\xff", b"12345678", b" b"]), max_size=6).map(b"".join)


@given(st.lists(st.lists(TEXTS)))
def test_texts_of_any_bytes_and_lengths_stay_apart(batches):
    check_against_a_dict(batches)


def test_many_similar_texts_stay_apart_as_the_table_grows():
    texts = [form % count for count in range(20_000) for form in (b"%d", b"customer-%012d")]
    check_against_a_dict(random.Random(seed).sample(texts, 5000) for seed in range(12))
