"""Parquet files, and folders of them."""

import uuid
from datetime import date, datetime, timedelta
from decimal import Decimal
from pathlib import Path

import duckdb
import pandas
import polars
import pyarrow as pa
import pyarrow.parquet
import pytest

from fitcli.errors import DataError
from tests.data.tables import days, echoed, levels, numbers, opened
from tests.support import close, column, process

pytestmark = pytest.mark.usefixtures("cli")


def as_parquet(table, path="t.parquet", **options):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    pyarrow.parquet.write_table(table, path, **options)
    return path


def test_spark_time_stamps_do_not_wrap():
    path = as_parquet(pa.table({"v": [datetime(9000, 1, 1)]}), use_deprecated_int96_timestamps=True)
    assert numbers(opened(path), "v") == [days(9000, 1, 1)]


def test_odd_columns_fail_nothing():
    key = uuid.UUID(int=2**128 - 1)
    arrays = [pa.array([key.bytes], pa.uuid()), pa.array([[1]]), pa.array([1]), pa.array([2]), pa.array([b"\xff"])]
    path = as_parquet(pa.table(arrays, names=["id", "list", "x", "x", "blob"]))
    assert [numbers(opened(path), name) for name in ("x#3", "x#4")] == [[1], [2]]
    assert levels(opened(path), "id") == [str(key)]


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
    assert numbers(table := opened("t"), "y") == [3, 4, 6.5, None]
    assert '"y" is missing from 1 part' in table.notices[0]
    Path("t/year=2025/city=a/0.parquet").write_bytes(b"")
    with pytest.raises(DataError, match=r"2025.*can't be read"):
        opened("t")


def test_a_column_that_is_null_in_the_first_part():
    as_parquet(pa.table({"v": [None]}), "t/0.parquet")
    as_parquet(pa.table({"v": [timedelta(hours=36)]}), "t/1.parquet")
    assert numbers(opened("t"), "v") == [None, 1.5]


@pytest.mark.parametrize("frequency", ["M", "Q", "Y", "Q-MAR", "Y-JUN", "W", "W-MON", "W-SAT", "2D"])
def test_a_pandas_period_is_its_first_day(frequency):
    frame = pandas.DataFrame({"v": pandas.PeriodIndex([None, "2024-05-17"], freq=frequency)})
    frame.to_parquet("t.parquet")
    start = frame["v"][1].start_time.timestamp() / 86_400
    assert numbers(opened("t.parquet"), "v") == numbers(opened(frame), "v") == [None, start]


def test_a_databases_interval_in_parquet():
    duckdb.sql("copy (from (values (null), (interval '1 day 6 hours'), (interval '36 hours')) t(v)) to 't.parquet'")
    assert numbers(opened("t.parquet"), "v") == [None, 1.25, 1.5]


@pytest.mark.parametrize("named", ["t", "t/data", "t/data/year=2024", "link", "."])
@pytest.mark.parametrize(("log", "kind"), [("_delta_log/0.json", "Delta"), ("metadata/v1.metadata.json", "Iceberg")])
def test_no_folder_of_a_table_that_keeps_old_parts_is_read(named, log, kind):
    parts = [as_parquet(pa.table({"v": [n]}), f"t/data/year=2024/{n}.parquet") for n in range(2)]
    Path("t", log).parent.mkdir()
    Path("t", log).write_text("{}")
    Path("link").symlink_to("t/data/year=2024")
    for source in (named, parts):
        with pytest.raises(DataError, match=kind):
            opened(source)
    assert numbers(opened(parts[1]), "v") == [1]


def test_a_linked_folder_is_read_and_only_once():
    as_parquet(pa.table({"v": [1]}), "archive/0.parquet")
    as_parquet(pa.table({"v": [2]}), "t/year=2024/0.parquet")
    for link, target in (("year=2023", "../archive"), ("latest", "year=2024"), ("year=2024/loop", "..")):
        Path("t", link).symlink_to(target)
    assert echoed(opened("t")) == {"year": ["2023", "2024"], "v": ["1", "2"]}
    Path("t/year=2022").symlink_to("../gone")
    with pytest.raises(DataError, match="year=2022"):
        opened("t")


def test_a_column_that_only_later_parts_have(cli):
    as_parquet(pa.table({"y": [9, 9]}), "t/0.parquet")
    as_parquet(pa.table({"y": [1, 3, 3, 5], "x": [0, 1, 3, 4], "g": list("abab")}), "t/1.parquet")
    assert cli.estimates("t -y y -x x") == pytest.approx([1.4, 0.8])
    assert cli.estimates("t -y y -x g") == pytest.approx([2, 2])
    assert '"x" is missing from 1 part' in " ".join(cli("fit t -y y -x x").err.split())


def test_a_type_that_arrow_lacks_is_not_called_damage():
    polars.DataFrame({"v": polars.Series([1], dtype=polars.Int128)}).write_parquet("t.parquet")
    with pytest.raises(DataError, match="a type that can't be read"):
        opened("t.parquet")


def test_a_fit_from_a_file_and_from_a_pipe(cli):
    columns = {
        "x": pa.array([0, 1, None, 3, 4], pa.int16()),
        "day": [date(1970, 1, 1 + n) for n in (0, 1, 2, 3, 4)],
        "text": ["0,0", "1,0", None, "3,0", "4,0"],
        "city": pa.array(["a", "b", "a", "a", "b"]).dictionary_encode(),
        "nested": [[1]] * 5,
        "y": [Decimal("1.0"), Decimal("3.0"), None, Decimal("3.0"), Decimal("5.0")],
    }
    pyarrow.parquet.write_table(pa.table(columns), "t.parquet", row_group_size=2)
    for name in ("x", "day", "text"):
        assert cli.estimates(f"t.parquet -x {name} --save m.json") == close([1.4, 0.8])
    assert cli.estimates("t.parquet -x city") == close([2, 2])
    assert cli("predict m.json t.parquet").out.splitlines()[2].startswith('1,1970-01-02,"1,0",b,[1],3.0,2.')
    content = (cli.folder / "t.parquet").read_bytes()
    assert column(process("fit -x x --format json", content).json) == close([1.4, 0.8])
    assert "cut off" in cli.error("fit", content[:-20])
