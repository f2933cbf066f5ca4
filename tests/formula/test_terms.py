import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fitcli.data.columns import Column, Columns
from fitcli.errors import FitError
from fitcli.formula.term_parser import TermsParser
from fitcli.formula.terms import build_formula
from tests.support import LINE, close, column

NAMES = ["x", "z", "NINO1+2", "Sales, 2004", "C6H6(GT)", "log(q)", "a:b", "body mass"]
COLUMNS = Columns([*(Column(name, "number") for name in NAMES), Column("city", "text")], "t.csv")


def terms(text):
    parser = TermsParser(COLUMNS, has_positions=True)
    parser.read(text)
    return parser.terms


@pytest.mark.parametrize(
    ("text", "labels"),
    [
        ("x + z, city", ["x", "z", "city"]),
        ("NINO1+2 + x + Sales, 2004", ["NINO1+2", "x", "Sales, 2004"]),
        ("C6H6(GT)+log(q)+a:b", ["C6H6(GT)", "log(q)", "a:b"]),
        ("log(`Sales, 2004`):`a:b`", ["log(Sales, 2004):a:b"]),
        (" BODY_MASS + 2", ["body mass", "z"]),
        ("poly(x, 2):z", ["x:z", "x^2:z"]),
        ("poly(log(x),2)", ["log(x)", "log(x)^2"]),
        ("1/x + 1/x^2 + x^-1 + x^0.5 + x**3", ["1/x", "1/x^2", "1/x", "x^0.5", "x^3"]),
        ("x:x + sqrt(x^3) + (1/x)^2", ["x^2", "sqrt(x^3)", "(1/x)^2"]),
    ],
)
def test_terms(text, labels):
    assert [term.label() for term in terms(text)] == labels


def test_degree_multiplies_only_the_numeric_features():
    labels = [term.label() for term in build_formula(terms("x+city+z+x"), 2, True).terms]
    assert labels == ["x", "city", "z", "x^2", "x:z", "z^2"]


@pytest.mark.parametrize(
    "text",
    [
        "",
        "x+",
        "x^0",
        "x^99",
        "poly(x)",
        "log(city)",
        "besselj(x)",
        "2*x",
        "x - z",
        "(" * 50 + "x" + ")" * 50,
        "__import__('os')",
    ],
)
def test_bad_terms(text):
    with pytest.raises(FitError):
        terms(text)


@settings(max_examples=500, derandomize=True)
@given(
    st.lists(
        st.sampled_from([*"()+,:^`/-*.~<= 019", "x", "city", "log", "poly", "cat", "1/", "a:b", "²", "٣"]), max_size=14
    )
)
def test_any_text_gives_terms_or_a_clear_error(pieces):
    try:
        assert all(term.label() for term in terms("".join(pieces)))
    except FitError as error:
        assert str(error)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("-x log(x)", "line 2: log(x)"),
        ("-x 1/x", "line 2: 1/x"),
        ("-x y -y sqrt(x) --weights x", "line 6: sqrt"),
        ("-x x --sigma x", "line 2: --sigma"),
    ],
)
def test_a_value_outside_the_domain_names_its_line(cli, options, words):
    assert words in cli.error(f"fit {options}", LINE + "-1,2\n")


def test_a_negative_weight_names_its_line(cli):
    assert "line 3: the weight w" in cli.error("fit --weights w", "w,x,y\n1,0,1\n-2,1,3\n1,3,3\n")


def test_an_unknown_column_lists_near_matches(cli):
    assert 'did you mean "price"' in cli.error("fit -y prise", "area,price\n1,2\n", 2)


@pytest.mark.parametrize("positive", ["true", "false"])
def test_a_comparison_is_a_target_of_two_classes(cli, positive):
    """With one category, the fitted probabilities are the shares: 1 of 4 in p, and 2 of 3 in q."""
    data = "g,y\np,1\np,2\np,5\np,9\nq,6\nq,7\nq,0\nq,\n"
    found = cli.json(f"fit -f 'I(y > 5) ~ g' --family logistic --positive {positive} --save m.json", data)
    sign = 1 if positive == "true" else -1
    assert column(found) == close([sign * math.log(1 / 3), sign * math.log(6)], rel=1e-9)
    assert found["rows_dropped"] == 1
    residuals = [line.split(",")[-1] for line in cli("predict m.json data.csv").out.splitlines()[1:]]
    assert [float(residuals[0]), float(residuals[3])] == close([sign * -0.25, sign * 0.75], rel=1e-9)
    assert residuals[-1] == ""


LOANS = "outcome,x\ndenied,0\ngranted,0\nwithdrawn,0\ngranted,0\ndenied,1\ndenied,1\ngranted,1\n,1\n"


@pytest.mark.parametrize(
    ("family", "estimates"), [("linear", [1 / 4, 2 / 3 - 1 / 4]), ("logistic", [math.log(1 / 3), math.log(6)])]
)
def test_a_comparison_with_a_level_is_a_target(cli, family, estimates):
    """The fitted probabilities are the shares: 1 of 4 where x is 0, and 2 of 3 where it is 1."""
    found = cli.json(f"""fit -f "I(outcome == 'denied') ~ ." --family {family} --save m.json""", LOANS)
    assert column(found) == close(estimates, rel=1e-9)
    assert found["rows_dropped"] == 1
    residuals = [line.split(",")[-1] for line in cli("predict m.json data.csv").out.splitlines()[1:]]
    assert [float(residuals[0]), float(residuals[6])] == close([3 / 4, -2 / 3], rel=1e-9)
    assert residuals[-1] == ""
    header, row = cli("predict m.json --at x=1 --format csv").out.splitlines()
    assert "residual" not in header
    assert float(row.split(",")[1]) == close(2 / 3, rel=1e-9)


@pytest.mark.parametrize("formula", ["I(outcome == 'Denied') ~ x", "x ~ I(outcome != 'Denied') + row"])
def test_a_level_that_no_row_has_is_named(cli, formula):
    notices = cli.json(f'fit -f "{formula}"', LOANS)["notices"]
    assert 'the model names "Denied", but outcome has no such value' in notices
    right = formula.replace("Denied", "denied")
    assert "no such value" not in str(cli.json(f'fit -f "{right}"', LOANS)["notices"])


def test_two_baselines_are_refused_even_in_separate_options(cli):
    data = "g,x,y\na,1,2\nb,2,3\na,3,5\nb,4,4\n"
    assert "two baselines" in cli.error("fit -x 'cat(g, base=a)' -x 'x:cat(g, base=b)'", data, 2)
