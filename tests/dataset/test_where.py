import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fitcli.errors import DataError
from tests.dataset.support import dataset_of, design, field
from tests.support import table

LOG = "ok,kind,x,y\nTrue,a,1,1\nFalse,junk,-1,oops\nTrue,b,2,2\nFalse,,,3\nTrue,a,4,4\n"


def test_filtered_rows_cannot_fail_the_fit(tmp_path):
    dataset = dataset_of(tmp_path, LOG, features=("log2(x) + kind",), where="ok")
    assert design(dataset) == {"intercept": [1, 1, 1], "log2(x)": [0, 1, 2], "kind[b]": [0, 1, 0]}
    assert (dataset.tally.filtered, dataset.tally.dropped) == (2, 0)


def test_filtered_rows_make_no_group(tmp_path):
    assert dataset_of(tmp_path, LOG, by="kind", where="ok == true").groups.names == ["a", "b"]


@pytest.mark.parametrize("where", ["not ok", "y > 0", "row > 1 and x < 0"])
def test_a_bad_cell_in_a_row_that_is_not_filtered_is_still_an_error(tmp_path, where):
    with pytest.raises(DataError, match='line 3, column "y": "oops"'):
        dataset_of(tmp_path, LOG, where=where)


def test_a_condition_left_open_drops_the_row_and_names_the_column(tmp_path):
    text = "z,x,y\n,1,1\n,2,2\n1,3,3\n0,4,4\n"
    dataset = dataset_of(tmp_path, text, features=("x",), where="z > 0 or x == 1")
    assert field(dataset, lambda batch: batch.y).tolist() == [1, 3]
    assert dataset.notices == ["--where left out 1 row", "dropped 1 row with a missing value in z"]


def test_a_level_that_no_row_has_is_pointed_out(tmp_path):
    text = "g,x,y\na,1,1\nb,2,2\n"
    assert dataset_of(tmp_path, text, where="g != 'B'").notices == ['--where names "B", but g has no such value']
    with pytest.raises(DataError, match="--where left out 2 rows") as caught:
        dataset_of(tmp_path, text, where="g == 'B'")
    assert "no such value" in caught.value.hint


def test_time_stamps_compare_to_the_millisecond(tmp_path):
    text = table(t=[f"2026-03-01T13:00:00.00{step}" for step in range(6)], y=range(6))
    dataset = dataset_of(tmp_path, text, where="'2026-03-01 13:00:00.001' <= t <= '2026-03-01T14:00:00.003+01:00'")
    assert field(dataset, lambda batch: batch.y).tolist() == [1, 2, 3]


@given(st.lists(st.tuples(st.sampled_from([1, 2, 3, ""]), st.sampled_from("ab"))), st.integers(8, 200))
def test_every_row_is_used_filtered_or_dropped_whatever_the_blocks(tmp_path_factory, rows, block_bytes):
    rows = [(2, "a"), *rows]
    text = table(z=[z for z, _ in rows], g=[g for _, g in rows], y=np.zeros(len(rows)))
    wording = {"features": ("row",), "where": "z >= 2 and g == 'a'"}
    dataset = dataset_of(tmp_path_factory.getbasetemp(), text, block_bytes=block_bytes, **wording)
    assert design(dataset)["row"] == [number for number, row in enumerate(rows, 1) if row in [(2, "a"), (3, "a")]]
    assert dataset.tally.dropped == rows.count(("", "a"))
    assert dataset.tally.filtered == sum(z == 1 or g == "b" for z, g in rows)


def test_a_column_is_numeric_though_most_of_its_rows_are_filtered_words(tmp_path):
    text = table(ok=[0] * 6 + [1] * 3, ms=["timeout"] * 6 + [1.5, 2.5, 1.5], y=range(9))
    for where in ("ok == 1", "ms != 'timeout'"):
        assert design(dataset_of(tmp_path, text, features=("ms",), where=where))["ms"] == [1.5, 2.5, 1.5]


def test_a_row_outside_the_conditions_domain_is_not_called_missing(tmp_path):
    dataset = dataset_of(tmp_path, "x,y\n-1,1\n2,2\n3,4\n", where="log(x) > 0")
    assert dataset.notices == ["dropped 1 row with no value for --where's arithmetic"]
