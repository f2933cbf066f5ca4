"""Parquet, and tables in memory."""

import subprocess
import sys
import uuid
from datetime import date, datetime, time, timedelta, timezone
from decimal import Decimal
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet
import pytest

from fitcli.errors import DataError, FitError
from tests.data.tables import days, echoed, levels, numbers, opened

pytestmark = pytest.mark.usefixtures("cli")
EAST = timezone(timedelta(hours=6))


def as_parquet(table, path="t.parquet", **options):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    pyarrow.parquet.write_table(table, path, **options)
    return path


@pytest.mark.parametrize("source", [as_parquet, pa.Table.to_reader], ids=["parquet", "stream"])
@pytest.mark.parametrize(
    ("arrow_type", "cell", "value", "text"),
    [
        (pa.uint8(), 7, 7, "7"),
        (pa.float32(), 1.125, 1.125, "1.125"),
        (pa.float64(), 1234567890123.0, 1234567890123, "1234567890123"),
        (pa.decimal128(9, 3), Decimal("0.300"), 0.3, "0.300"),
        (pa.date32(), date(2024, 1, 2), days(2024, 1, 2), "2024-01-02"),
        (pa.timestamp("ms"), datetime(1969, 1, 2, 6), days(1969, 1, 2, 6), "1969-01-02 06:00:00"),
        (pa.duration("s"), timedelta(hours=36), 1.5, "36:00:00"),
        (pa.duration("ns"), timedelta(hours=-6), -0.25, "-6:00:00"),
        (pa.time32("s"), time(18), 0.75, "18:00:00"),
        (pa.large_string(), "1,5", 1.5, "1,5"),
        (pa.string_view(), "12ms", 12, "12ms"),
        (pa.dictionary(pa.int8(), pa.string()), "3", 3, "3"),
    ],
    ids=str,
)
def test_each_type(source, arrow_type, cell, value, text):
    table = pa.table({"v": pa.array([None, cell, cell], arrow_type)})
    assert numbers(opened(source(table), block_bytes=2), "v") == [None, value, value]
    assert echoed(opened(source(table)))["v"] == ["", text, text]


def test_spark_time_stamps_do_not_wrap():
    path = as_parquet(pa.table({"v": [datetime(9000, 1, 1)]}), use_deprecated_int96_timestamps=True)
    assert numbers(opened(path), "v") == [days(9000, 1, 1)]


def test_odd_columns_fail_nothing():
    key = uuid.UUID(int=2**128 - 1)
    arrays = [pa.array([key.bytes], pa.uuid()), pa.array([[1]]), pa.array([1]), pa.array([2]), pa.array([b"\xff"])]
    path = as_parquet(pa.table(arrays, names=["id", "list", "x", "x", "blob"]))
    assert [numbers(opened(path), name) for name in ("x#3", "x#4")] == [[1], [2]]
    assert levels(opened(path), "id") == [str(key)]


@pytest.mark.parametrize("source", [as_parquet, pa.Table.to_reader], ids=["parquet", "stream"])
def test_the_fields_of_a_struct_are_named_by_their_path(source):
    requests = [{"bytes": 5, "from": {"city": "Oslo"}}, None, {"bytes": 7, "from": None}]
    table = pa.table({"req": requests, "wait": [timedelta(1)] * 3})
    assert list(opened(source(table)).columns.positions) == ["req.bytes", "req.from.city", "wait"]
    assert numbers(opened(source(table)), "req.bytes") == [5, None, 7]
    assert levels(opened(source(table)), "req.from.city") == ["Oslo", None, None]
    assert numbers(opened(source(table)), "wait") == [1, 1, 1]


def test_the_index_that_pandas_wrote_is_a_row_label():
    table = pa.table({"y": [1], "key": [5]}, metadata={"pandas": '{"index_columns": ["key"]}'})
    for source in (table, as_parquet(table)):
        assert [column.is_row_label for column in opened(source).columns.all] == [False, True]


def test_whole_numbers_under_a_dates_name_are_dates():
    path = as_parquet(pa.table({"date": [20231231, 20240101], "day": [45291, 45292]}))
    assert numbers(opened(path), "date") == numbers(opened(path), "day") == [days(2023, 12, 31), days(2024, 1, 1)]


def test_a_folder_of_parts():
    as_parquet(pa.table({"x": [1, 2], "y": [3, 4]}), "t/year=2023/city=New%20York/0.parquet")
    as_parquet(pa.table({"y": [6.5], "x": [5]}), "t/year=2024/city=__HIVE_DEFAULT_PARTITION__/0.parquet")
    as_parquet(pa.table({"x": [9], "y": [9]}), "t/_temporary/0.parquet")
    Path("t/_SUCCESS").touch()
    assert echoed(opened("t")) == {
        "year": ["2023", "2023", "2024"],
        "city": ["New York", "New York", ""],
        "x": ["1", "2", "5"],
        "y": ["3", "4", "6.5"],
    }
    assert numbers(opened("t"), "year") == [2023, 2023, 2024]
    as_parquet(pa.table({"x": [1]}), "t/year=2025/city=a/0.parquet")
    with pytest.raises(DataError, match=r'2025.*no column "y"'):
        numbers(opened("t"), "y")
    Path("t/year=2025/city=a/0.parquet").write_bytes(b"")
    with pytest.raises(DataError, match=r"2025.*can't be read"):
        opened("t")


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
    pandas = pytest.importorskip("pandas")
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


@pytest.mark.parametrize("frequency", ["M", "Q", "Y", "Q-MAR", "Y-JUN", "W", "W-MON", "W-SAT", "2D"])
def test_a_pandas_period_is_its_first_day(frequency):
    pandas = pytest.importorskip("pandas")
    frame = pandas.DataFrame({"v": pandas.PeriodIndex([None, "2024-05-17"], freq=frequency)})
    frame.to_parquet("t.parquet")
    start = frame["v"][1].start_time.timestamp() / 86_400
    assert numbers(opened("t.parquet"), "v") == numbers(opened(frame), "v") == [None, start]


def test_a_column_that_is_null_in_the_first_part():
    as_parquet(pa.table({"v": [None]}), "t/0.parquet")
    as_parquet(pa.table({"v": [timedelta(hours=36)]}), "t/1.parquet")
    assert numbers(opened("t"), "v") == [None, 1.5]


def test_a_databases_interval_in_parquet():
    duckdb = pytest.importorskip("duckdb")
    duckdb.sql("copy (from (values (null), (interval '1 day 6 hours'), (interval '36 hours')) t(v)) to 't.parquet'")
    assert numbers(opened("t.parquet"), "v") == [None, 1.25, 1.5]
