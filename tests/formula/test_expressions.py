import json
import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fitcli import limits
from fitcli.data.columns import Column, Columns
from fitcli.errors import FitError, UsageError
from fitcli.formula.curve_parser import parse_curve
from fitcli.formula.expression import FUNCTIONS, call, column, number, parameter
from fitcli.formula.expression_parser import parse_condition
from fitcli.formula.saved import expression_from_json, expression_to_json

NUMERIC = ["t", "x", "x-1", "body mass", "C6H6(GT)", "log"]
COLUMNS = Columns([*(Column(name, "number") for name in NUMERIC), Column("g", "text"), Column("d", "date")], "t.csv")


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("-x^2", -9),
        ("2^x^2", 512),
        ("2**-x", 0.125),
        ("x - 1 - 1", 1),
        ("12/x/2", 2),
        ("a*(x + 1e1)/.5", 52),
        ("x*cos(pi) + ln(1) + log2(8) + abs(-x)", 3),
    ],
)
def test_arithmetic_follows_the_usual_precedence(text, value):
    assert parse_curve(text, COLUMNS).evaluate({"x": 3.0, "a": 2.0}) == pytest.approx(value, rel=1e-15)


def test_only_a_columns_exact_name_is_data():
    curve = parse_curve("T*body mass + b*x-1 + C6H6(GT)/`X` + log(log)", COLUMNS)
    assert curve.columns == ["body mass", "x-1", "C6H6(GT)", "x", "log"]
    assert curve.parameters == ["T", "b"]


def test_parameters_broadcast_against_columns():
    values = parse_curve("a*t + 1", COLUMNS).evaluate({"t": np.array([1.0, 2.0]), "a": np.array([[1.0], [10.0]])})
    assert values.tolist() == [[2, 3], [11, 21]]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("a*(t + 1", '"a*(t + 1[HERE]"'),
        ("a*t +* 2", '"a*t +[HERE]* 2"'),
        ("a t", '"a [HERE]t"'),
        ("a*t)", '"a*t[HERE])"'),
        ("a*besselj(t)", '"a*[HERE]besselj(t)"'),
        ("a*time", "names no column"),
        ("t*1e999", "too large"),
        ("(" * 500 + "t" + ")" * 500, f"{limits.EXPRESSION_DEPTH} deep"),
        ("-" * 5000 + "t", f"{limits.EXPRESSION_DEPTH} deep"),
        ("t+" * 5000 + "t", f"{limits.EXPRESSION_SIZE} parts"),
    ],
    ids=lambda text: text[:20],
)
def test_a_fault_is_pointed_at(text, words):
    with pytest.raises(UsageError) as caught:
        parse_curve(text, COLUMNS)
    assert words in str(caught.value)


@pytest.mark.parametrize(
    ("text", "truths"),
    [
        ("x > 1 and t > 1", [0, math.nan, 1]),
        ("x < 2 or t > 9", [1, math.nan, 0]),
        ("not t > 1 or x == 3", [math.nan, math.nan, 1]),
        ("1 < x <= 2", [0, 1, 0]),
        ("d >= '1970-01-02 12:00'", [0, 1, 1]),
        ("weekday(d) == 'fri' and hour(d) == 12 or month(d) == 'February'", [0, 1, 1]),
    ],
)
def test_a_missing_value_leaves_a_condition_open_as_in_r(text, truths):
    values = {"x": np.array([1.0, 2, 3]), "t": np.array([np.nan, np.nan, 5]), "d": np.array([0, 1.5, 31])}
    np.testing.assert_array_equal(parse_condition(text, COLUMNS).evaluate(values), truths)


@pytest.mark.parametrize(
    "text",
    ["x", "x and t", "g < 'a'", "g == low", "d > 2026-02-01", "d > 'soon'", "1 < 2", "__import__('math').pi > 3"],
)
def test_conditions_that_would_mislead_are_refused(text):
    with pytest.raises(UsageError):
        parse_condition(text, COLUMNS)


TREES = st.recursive(
    st.sampled_from([column("t"), column("body mass"), parameter("a"), number(2), number(-0.5), number(1e-7)]),
    lambda trees: (
        st.builds(call, st.sampled_from("+-*/^"), trees, trees)
        | st.builds(call, st.sampled_from(list(FUNCTIONS)), trees)
        | st.builds(call, st.just("neg"), trees.filter(lambda tree: tree.op != "number"))
    ),
    max_leaves=8,
)


@settings(max_examples=150, derandomize=True)
@given(TREES)
def test_text_and_json_give_back_the_same_tree(tree):
    tree = call("+", tree, column("t"))
    assert parse_curve(tree.text, COLUMNS) == tree
    assert expression_from_json(json.loads(json.dumps(expression_to_json(tree)))) == tree


def test_text_has_the_fewest_brackets():
    assert parse_curve("((a*(t))+((-(t^(2)))/(b*c)))-(a-t)", COLUMNS).text == "a*t + -t^2/(b*c) - (a - t)"


@pytest.mark.parametrize(
    "value", [None, True, "x", [], ["+", 1], ["eval", 1], [[], 1], {"column": 1}, {"row": "x"}, math.inf, 10**400]
)
def test_malformed_json_is_refused(value):
    with pytest.raises(ValueError, match="bad"):
        expression_from_json(value)


PIECES = [
    *"()+-*/^,:`'\" .<>=!019e",
    "x",
    "t",
    "g",
    "d",
    "a",
    "log",
    "hour(",
    " and ",
    "not ",
    "'2026-01-01'",
    "²",
    "٣",
]


@settings(max_examples=400, derandomize=True)
@given(st.lists(st.sampled_from(PIECES), max_size=10).map("".join))
def test_any_text_gives_a_tree_or_a_one_line_error(text):
    for parse in (parse_curve, parse_condition):
        try:
            assert parse(text, COLUMNS).columns
        except FitError as error:
            assert len(str(error).splitlines()) == 1


def test_a_high_root_of_an_overflow_is_undefined_but_its_reciprocal_is_zero():
    """(1 + 2^2000)^0.001 is about 4, and a search would prefer an infinity there to the truth."""
    overflow = number(1) + number(2) ** parameter("hill")
    with np.errstate(all="ignore"):
        assert np.isnan((overflow ** number(0.001)).evaluate({"hill": 2000}))
        assert (number(1) / overflow ** number(0.5)).evaluate({"hill": 2000}) == 0


def test_a_named_curve_passes_over_an_identifier_for_its_x(cli):
    data = "id,s,v\n" + "".join(f"{s + 100},{s},{6 * s / (2 + s)}\n" for s in (1, 2, 4, 6, 10))
    found = cli.json("fit --curve michaelis-menten", data)["coefficients"]
    assert [row["estimate"] for row in found] == pytest.approx([6, 2])
