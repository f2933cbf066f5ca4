"""Tables that the caller holds."""

import subprocess
import sys
from datetime import date, datetime, timedelta, timezone
from decimal import Decimal
from pathlib import Path

import duckdb
import numpy as np
import pandas
import polars
import pyarrow as pa
import pyarrow.parquet
import pytest

import fitcli
from fitcli.errors import DataError, FitError
from tests.data.tables import echoed, levels, numbers, opened

pytestmark = pytest.mark.usefixtures("cli")
EAST = timezone(timedelta(hours=6))


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (np.arange(6.0).reshape(3, 2)[:, 1], [1, 3, 5]),
        (np.array([1, 2], ">i2"), [1, 2]),
        (np.array([True, False]), [1, 0]),
        (np.ma.array([1, 2], mask=[True, False]), [None, 2]),
        (np.array(["1970-01-03", "NaT"], "M8[D]"), [2, None]),
        (np.array([36], "m8[h]"), [1.5]),
        (np.array(["1,5", "NA"]), [1.5, None]),
        (range(2), [0, 1]),
        (
            [1, 2.5, None, float("nan"), Decimal("0.1"), np.float32(2), "3", 10**20],
            [1, 2.5, None, None, 0.1, 2, 3, 1e20],
        ),
        ([True, None, False], [1, None, 0]),
        ([date(1970, 1, 2), datetime(1970, 1, 2, 12, tzinfo=EAST), None, "1970-01-04"], [1, 1.25, None, 3]),
        ([*[None] * 2500, timedelta(2)], [*[None] * 2500, 2]),
        (pa.chunked_array([[1], [None, 3]]), [1, None, 3]),
        (pa.array([(0, 1, 43_200 * 10**9)], pa.month_day_nano_interval()), [1.5]),
    ],
    ids=lambda value: type(value).__name__,
)
def test_columns_in_memory(values, expected):
    assert numbers(opened({"v": values}), "v") == expected


def test_the_callers_arrays_are_left_as_they_were():
    values = np.array([1, -999, np.inf])
    assert numbers(opened({"v": values}, na=("-999",), skip_bad_rows=True), "v") == [1, None, None]
    assert values.tolist() == [1, -999, np.inf]


@pytest.mark.parametrize(
    ("source", "words"),
    [
        ({"v": [1, 2], "w": [1]}, "differ in length"),
        ({"v": np.ones((2, 2))}, "one dimension"),
        ({"v": [[1], [2]]}, "one dimension"),
        ({"v": 3}, "list or an array"),
        ({"v": "12"}, "list or an array"),
        ({"v": np.array([1j])}, "complex"),
        ({"v": [1, 2, "many", 4]}, 'row 3, column "v": "many"'),
        ({"v": [1, 2, date(2024, 1, 2)]}, '"2024-01-02" is not a number'),
        ({}, "no columns"),
        (np.ones((2, 2)), "not ndarray"),
        (pa.chunked_array([[1]]), "not a table"),
        (None, "not NoneType"),
    ],
)
def test_bad_input_in_memory(source, words):
    with pytest.raises(FitError, match=words):
        numbers(opened(source), "v")


def test_a_stream_is_drawn_as_it_is_needed():
    drawn = []

    def batches():
        for number in range(1000):
            drawn.append(number)
            yield pa.record_batch({"v": [number]})

    stream = pa.RecordBatchReader.from_batches(pa.schema({"v": pa.int64()}), batches())
    blocks = opened(stream).scan(["v"], [], lambda block: block.numbers[0, 0])
    assert next(blocks) == 0
    assert len(drawn) < 20
    assert list(blocks) == list(range(1, 1000))


def test_a_pandas_frame():
    columns = {
        "x": pandas.array([1, None], "Int64"),
        "t": pandas.to_datetime(["1970-01-02 12:00+06:00", None]),
        "g": pandas.Categorical(["a", None]),
        "mixed": [object(), 1],
    }
    frame = pandas.DataFrame(columns, index=pandas.Index([7, 9], name="key"))
    assert [numbers(opened(frame), name) for name in ("x", "t", "key")] == [[1, None], [1.25, None], [7, 9]]
    assert levels(opened(frame), "g") == ["a", None]
    assert opened(frame).columns["key"].is_row_label


def test_reading_imports_no_pandas():
    script = """
import sys, datetime, numpy
from tests.data.tables import echoed, numbers, opened
data = {"a": numpy.ones(2), "b": [1, "2"], "c": [datetime.date.min, None], "d": [True, False], "e": ["x", "y"]}
echoed(opened(data)), numbers(opened(data), "b"), numbers(opened(data), "c")
sys.exit("pandas" in sys.modules)
"""
    assert subprocess.run([sys.executable, "-c", script], cwd=Path(__file__).parents[2], check=False).returncode == 0


def test_series_are_matched_by_their_indexes():
    ids = pandas.Series([2**60 + 1, 2**60], index=["a", "b"])
    data = {"x": pandas.Series([1.0, 2, 3], list("abc")), "y": pandas.Series([40, 20, 10], list("dba")), "id": ids}
    assert [numbers(opened(data), name) for name in "xy"] == [[1, 2, 3, None], [10, 20, None, 40]]
    assert levels(table := opened(data), "id") == [str(2**60 + 1), str(2**60), None, None]
    assert "by their indexes" in table.notices[0]


def test_series_with_one_index_are_matched_by_position():
    series = pandas.Series([1, 2], index=[7, 7])
    assert echoed(opened({"x": series, "y": series * 2, "z": [5, 6]}))["y"] == ["2", "4"]


@pytest.mark.parametrize(
    ("more", "words"), [([1, 2], "have no index"), (pandas.Series([1, 2], index=[0, 0]), "labels repeat")]
)
def test_series_that_cannot_be_matched(more, words):
    with pytest.raises(DataError, match=words):
        opened({"x": pandas.Series([1, 2]), "y": pandas.Series([1, 2], index=[1, 0]), "z": more})


@pytest.mark.parametrize("form", [lambda frame: frame, polars.DataFrame.to_dict], ids=["frame", "mapping"])
def test_polars_128_bit_integers(form):
    wide = [2**100, 2**100 + 1, None]
    data = form(polars.DataFrame({"x": [1, 2, 3], "id": polars.Series(wide, dtype=polars.Int128)}))
    assert numbers(opened(data), "x") == [1, 2, 3]
    assert numbers(opened(data), "id") == [2.0**100, 2.0**100, None]
    assert levels(opened(data), "id") == [str(wide[0]), str(wide[1]), None]


def test_half_an_emoji_in_an_unused_column():
    assert numbers(opened({"note": ["cut \ud83d", "b"], "x": [1, 2]}), "x") == [1, 2]


@pytest.mark.parametrize("formula", ["y ~ absent", "y ~ x"], ids=["before the read", "during it"])
def test_a_failed_call_frees_the_callers_connection(formula):
    connection = duckdb.connect()
    rows = connection.sql("select if(i = 5, 'inf'::double, i) x, i y from range(3000000) t(i)")
    with pytest.raises(FitError) as failure:  # which keeps the call's frames alive, as a notebook does
        fitcli.fit(rows, formula=formula)
    assert connection.sql("select 42").fetchall() == [(42,)]
    assert failure.traceback
