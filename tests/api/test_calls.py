"""The Python calls give what the commands give, from any kind of table."""

import inspect
import tracemalloc
from typing import get_overloads

import numpy as np
import pyarrow as pa
import pytest

import fitcli
from fitcli import threads
from tests.api.examples import EXAMPLES, HOUSES, LINE, VISITS, untimed
from tests.support import SAMPLES, close


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda example: example.command[:50])
def test_a_call_gives_the_json_of_its_command(cli, example):
    result = getattr(fitcli, example.call)(example.data, **example.keywords)
    outcome = cli(f"{example.command} --format json", example.data)
    assert untimed(result.to_dict()) == untimed(outcome.json)
    assert bool(result.failure) == (outcome.code == 3)


def as_pandas(table):
    return table.to_pandas()


def as_polars(table):
    return pytest.importorskip("polars").from_arrow(table)


def as_query(table):
    return pytest.importorskip("duckdb").from_arrow(table).query("visits", "select * from visits")


def as_arrays(table):
    return {name: table[name].to_numpy() for name in table.column_names}


def as_batches(table):
    return table.to_reader(max_chunksize=7_001)


def as_table(table):
    return table


IN_MEMORY = [as_arrays, as_pandas, as_polars, as_table, as_batches, as_query]
POOLS = []  # an Arrow pool must outlive every buffer that it gave out


@pytest.mark.parametrize("convert", [*IN_MEMORY, pa.Table.to_pydict])
def test_each_kind_of_table_gives_the_fit_of_the_file(convert):
    from pyarrow import csv

    table, expected = csv.read_csv(VISITS), fitcli.fit(str(VISITS), formula="y ~ x + z + g")
    result = fitcli.fit(convert(table), formula="y ~ x + z + g")
    assert (result.estimates, result.std_errors) == (expected.estimates, expected.std_errors)
    assert result.predict(convert(table)).tolist() == expected.predict(VISITS).tolist()


def test_several_paths_are_one_table():
    result = fitcli.fit([LINE, str(LINE)])
    assert (result.rows, result.estimates) == (8, close({"intercept": 1.4, "x": 0.8}))


def test_a_saved_model_is_the_commands_and_loads_again(cli, tmp_path):
    cli.json("fit --save theirs.json", LINE)
    fitcli.fit(LINE).save(tmp_path / "ours.json")
    fitcli.fit(LINE, method="gd", save=tmp_path / "descent.json", trace=tmp_path / "steps.csv")
    assert (tmp_path / "ours.json").read_text() == (tmp_path / "theirs.json").read_text()
    assert (tmp_path / "steps.csv").read_text().count("\n") > 2
    assert fitcli.load(tmp_path / "descent.json").predict({"x": [0, 10]}).tolist() == close([1.4, 9.4], rel=1e-5)
    assert fitcli.load("ours.json").predict(LINE).to_dict() == cli.json("predict theirs.json", LINE)
    assert fitcli.cost(LINE, model=tmp_path / "ours.json").to_dict() == cli.json("cost --model theirs.json", LINE)


@pytest.mark.parametrize(
    ("call", "data", "keywords", "reason"),
    [
        ("fit", "absent.csv", {}, "can't read absent.csv"),
        ("fit", None, {}, "NoneType"),
        ("fit", 3, {}, "int"),
        ("fit", {}, {}, "no columns"),
        ("fit", {"x": [1, 2], "y": [1]}, {}, "differ in length"),
        ("fit", {"x": np.eye(2), "y": [1, 2]}, {}, "one dimension"),
        ("fit", LINE, {"targte": "y"}, "no option targte"),
        ("fit", LINE, {"target": "z"}, '"z"'),
        ("fit", LINE, {"l2": -1}, "--l2"),
        ("fit", LINE, {"l2": np.nan}, "--l2"),
        ("fit", LINE, {"degree": 1.5}, "whole number"),
        ("fit", LINE, {"degree": [1, 2]}, "--degree"),
        ("fit", LINE, {"robust": "no"}, "switch"),
        ("fit", LINE, {"family": object()}, "--family"),
        ("fit", LINE, {"save": "fit.png"}, "another kind of file"),
        ("fit", LINE, {"save": "a\0b"}, "name of a file"),
        ("cost", LINE, {}, "no parameters"),
        ("cost", LINE, {"theta": [1, 2, 3]}, "3"),
        ("sweep", LINE, {"range": (2, 1)}, "LOW below HIGH"),
        ("compare", HOUSES, {"cv": 1}, "--cv"),
        ("load", LINE, {}, "model"),
    ],
)
def test_a_wrong_call_raises_fit_error(cli, call, data, keywords, reason):
    with pytest.raises(fitcli.FitError, match=reason):
        getattr(fitcli, call)(data, **keywords)


def test_a_fit_that_cannot_be_trusted_comes_back_but_is_not_saved(tmp_path):
    result = fitcli.fit({"x": [1, 2, 3, 4], "y": [0, 0, 1, 1]}, family="logistic")
    assert result.status == "separated"
    with pytest.raises(fitcli.FitError, match="no model to trust"):
        result.save(tmp_path / "m.json")


@pytest.mark.parametrize("convert", IN_MEMORY)
def test_a_large_table_is_never_copied_whole(monkeypatch, convert):
    monkeypatch.setattr(threads, "thread_count", lambda: 2)
    rows = np.arange(2_000_000)
    columns = {f"x{prime}": (rows % prime).astype(float) for prime in (3, 5, 7, 11, 13)}
    table = pa.table(columns | {"y": columns["x7"] * 2 + rows % 2})
    data = convert(table)
    fitcli.fit(convert(table.slice(0, 100)))  # so that imports are not counted
    usual_pool = pa.default_memory_pool()
    POOLS.append(pool := pa.proxy_memory_pool(usual_pool))
    pa.set_memory_pool(pool)
    tracemalloc.start()
    try:
        result = fitcli.fit(data)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
        pa.set_memory_pool(usual_pool)
    assert result.estimates["x7"] == close(2, rel=1e-5)
    assert peak + pool.max_memory() < table.nbytes / 2


@pytest.mark.parametrize("options", [{}, {"by": "drug"}, {"by": "drug", "share": "top"}], ids=str)
def test_the_overloads_of_fit_give_the_type_that_comes_back(options):
    def accepts(parameter):
        is_given = parameter.name in options
        return parameter.annotation is not None if is_given else parameter.default is None

    signatures = map(inspect.signature, get_overloads(fitcli.fit))
    chosen = next(each for each in signatures if all(accepts(each.parameters[name]) for name in ("by", "share")))
    assert type(fitcli.fit(SAMPLES / "drugs.csv", curve="4pl", **options)) is chosen.return_annotation
