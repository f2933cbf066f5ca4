import json
from datetime import datetime, timedelta

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fitcli.data.columns import Column, Columns
from fitcli.errors import DataError, UsageError
from fitcli.formula import calendar
from fitcli.formula.encoding import Transform
from fitcli.formula.recipe import scan
from fitcli.formula.saved import term_from_json, term_to_json
from fitcli.formula.term_parser import TermsParser, parse_single
from tests.dataset.support import dataset_of, design, opened
from tests.support import close, table

COLUMNS = Columns([Column("x", "number"), Column("y", "number"), Column("d", "date"), Column("g", "text")], "t.csv")


def applied(folder, transform, text, **options):
    """The matrix of some new rows in working columns, and which rows are known."""
    blocks = scan(
        opened(folder, text, **options),
        transform.numbers,
        transform.labels,
        lambda block: transform.apply(block, False),
        keeps_every_row=True,
    )
    [(matrix, known)] = blocks
    return matrix, known.tolist()


@given(st.datetimes(datetime(1900, 1, 1), datetime(2100, 1, 1)), st.booleans())
def test_the_calendar_agrees_with_pythons(moment, is_on_the_hour):
    moment = moment.replace(minute=0, second=0, microsecond=0) if is_on_the_hour else moment.replace(microsecond=0)
    days = np.array([(moment - datetime(1970, 1, 1)) / timedelta(days=1)])
    found = [function(days)[0] for function in (calendar.weekday, calendar.month, calendar.hour)]
    assert found == [moment.isoweekday(), moment.month, moment.hour]


def test_calendar_levels_are_in_calendar_order(tmp_path):
    text = table(d=["2026-12-06 10:00", "2026-04-01 09:00", "2026-02-06 00:00"], y=[1, 2, 3])
    dataset = dataset_of(tmp_path, text, features=("weekday(d) + cat(month(d), base=dec) + hour(d)",))
    assert design(dataset) == {
        "intercept": [1, 1, 1],
        "weekday(d)[Friday]": [0, 0, 1],
        "weekday(d)[Sunday]": [1, 0, 0],
        "month(d)[February]": [0, 0, 1],
        "month(d)[April]": [0, 1, 0],
        "hour(d)[9]": [0, 1, 0],
        "hour(d)[10]": [1, 0, 0],
    }


def test_an_unknown_baseline_lists_the_levels(tmp_path):
    with pytest.raises(UsageError, match="base=c is not a value of g"):
        dataset_of(tmp_path, "g,y\na,1\nb,2\n", features=("cat(g, base=c)",))


def test_new_rows_get_their_levels_calendar_and_offset(tmp_path):
    text = "d,g,h,y\n2026-01-05,a,1,1\n2026-01-06,b,2,2\n"
    dataset = dataset_of(tmp_path, text, features=("weekday(d) + g",), offset="log2(h)")
    transform = dataset.transform(dataset.encodings[0])
    matrix, known = applied(tmp_path, transform, "g,h,d\na,8,2026-01-13\nb,1,2026-01-12\nb,1,\n")
    assert (matrix.full()[:, :2].tolist(), matrix.offset[:2].tolist()) == ([[1, 1], [1, 0], [0, 1]], [3, 0])
    assert known == [True, True, False]
    with pytest.raises(DataError, match='"Friday" is not a level'):
        applied(tmp_path, transform, "g,h,d\na,8,2026-01-09\n")
    tuesday_and_wednesday = np.array([[5.0, 6.0], [1.0, 1.0]])
    np.testing.assert_array_equal(transform.matrix_at(tuesday_and_wednesday, [1]).times(np.ones(3)), [3, np.nan])


def test_rows_are_numbered_alike_in_a_fit_and_in_new_data(tmp_path):
    text = "y\n5\n\nNA\n7\n9\n"
    dataset = dataset_of(tmp_path, text, intercept=False)
    transform = dataset.transform(dataset.encodings[0])
    assert (design(dataset), transform.required) == ({"row": [1, 3, 4]}, [])
    matrix, known = applied(tmp_path, transform, text)
    assert matrix.dense[0, known].tolist() == [1, 2, 3, 4]


def test_a_column_named_row_must_be_in_new_data(tmp_path):
    dataset = dataset_of(tmp_path, "row,y\n5,1\n7,2\n", features=("row",))
    assert dataset.transform(dataset.encodings[0]).required == ["row"]


def test_only_a_model_of_format_1_rounds_time_stamps(tmp_path):
    text = table(t=[f"2026-03-01T12:00:00.00{step}" for step in range(4)], y=range(4))
    dataset = dataset_of(tmp_path, text)
    exact = dataset.transform(dataset.encodings[0])
    assert np.diff(applied(tmp_path, exact, text)[0].dense[1]) == close([1 / 86_400e3] * 3, 1e-7)
    rounded = Transform(exact.formula, {}, exact.origins, exact_times=False)
    days = [(20_513.5 * 86_400_000 + step) / 86_400_000 for step in range(4)]
    assert np.diff(applied(tmp_path, rounded, text)[0].dense[1]).tolist() == np.diff(days).tolist()


@pytest.mark.parametrize(
    "target",
    ["log(y + 1)", "100*y", "(y - 32)/1.8", "1/(2 - y)", "-sqrt(y)", "2^y", "log2(y)^3", "log(y/(1 - y))", "tanh(y)"],
)
def test_a_target_is_undone(target):
    term, y = parse_single(target, COLUMNS, "-y"), np.array([0.1, 0.5, 0.9])
    assert term.undo(term.evaluate(lambda name: y)) == close(y)


@pytest.mark.parametrize("target", ["y/x", "y + log(y)", "sin(y)", "abs(y)", "y > 1"])
def test_a_target_with_no_single_way_back_is_not_undone(target):
    assert parse_single(target, COLUMNS, "-y").undo(np.ones(2)) is None


def test_terms_survive_json():
    parser = TermsParser(COLUMNS, has_positions=True)
    parser.read("x^2:g + 1/(x + 1):weekday(d) + I(d > '2026-01-01') + sin(pi*row)")
    for term in parser.terms:
        assert term_from_json(json.loads(json.dumps(term_to_json(term)))) == term


@pytest.mark.parametrize(
    ("steps", "power", "label", "value"),
    [([-2.0], 1, "1/x^2", 1 / 16), ([-1.0], 2, "(1/x)^2", 1 / 16), ([3.0, "sqrt", -1], 1, "1/sqrt(x^3)", 1 / 8)],
)
def test_the_steps_of_format_1_keep_their_labels_and_values(steps, power, label, value):
    term = term_from_json([{"column": "x", "steps": steps, "power": power}])
    assert (term.label(), term.evaluate(lambda name: np.array(4.0))) == (label, value)


@pytest.mark.parametrize(
    "factor",
    [
        None,
        {"column": "x"},
        {"column": 1, "power": 1},
        {"column": "x", "power": True},
        {"column": "x", "power": 51},
        {"column": "x", "steps": [[]], "power": 1},
        {"column": "x", "steps": ["eval"], "power": 1},
        {"column": "x", "steps": ["log"], "category": True},
        {"expression": ["+", {"column": "x"}, {"parameter": "a"}], "power": 1},
    ],
)
def test_a_malformed_term_is_refused(factor):
    with pytest.raises(ValueError, match="bad"):
        term_from_json([factor])
