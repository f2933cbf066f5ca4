"""What Parquet files and Arrow streams share: types, structs and nulls."""

from datetime import date, datetime, time, timedelta
from decimal import Decimal

import duckdb
import pyarrow as pa
import pyarrow.parquet
import pytest

from fitcli.errors import DataError
from tests.data.formats.test_parquet import as_parquet
from tests.data.tables import days, echoed, levels, numbers, opened

pytestmark = pytest.mark.usefixtures("cli")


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


@pytest.mark.parametrize("source", [as_parquet, pa.Table.to_reader], ids=["parquet", "stream"])
@pytest.mark.parametrize("kind", ["date", "timestamp", "timestamp_ms", "timestamp_ns", "timestamptz"])
@pytest.mark.parametrize("end", ["infinity", "-infinity"])
def test_a_databases_infinite_date_is_a_bad_cell(source, kind, end):
    query = f"select v::{kind} v from (values ('1970-01-03 00:00:00Z'), (null), ('{end}')) t(v)"
    table = pa.table(duckdb.connect().sql(query))
    with pytest.raises(DataError, match=f'row 3, column "v": "{end}" is not a date'):
        numbers(opened(source(table)), "v")
    assert numbers(opened(source(table), skip_bad_rows=True), "v") == [2, None, None]


@pytest.mark.parametrize("source", [as_parquet, pa.Table.to_reader], ids=["parquet", "stream"])
@pytest.mark.parametrize(("cell", "kind"), [("a", "text"), ("2024-01-02", "date"), ("1.5", "number"), (None, "text")])
def test_strings_that_start_with_nulls_are_described_by_their_first_values(source, cell, kind):
    table = pa.table({"v": pa.chunked_array([[None] * 1500, [None], [cell]], pa.string())})
    assert opened(source(table)).columns["v"].kind == kind
