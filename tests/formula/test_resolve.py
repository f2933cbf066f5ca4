import pytest

from fitcli.data.columns import Column, Columns
from fitcli.errors import DataError, FitError, UsageError
from fitcli.formula.curve_parser import parse_curve
from fitcli.formula.resolve import resolve
from tests.support import spec_of

TEXT = {"g": [*"pqpq"], "name": ["Al", "Bo", "Cy", "Di"], "passed": ["no", "Yes", "yes"], "mode": [*"abca"]}


def columns_of(names):
    def described(name):
        kind = "text" if name in TEXT else "date" if name == "day" else "number"
        return Column(name, kind, TEXT.get(name, ["0", "1", "2", "3"]), name)

    return Columns([described(name) for name in names.split()], "t.csv")


def resolved(names, **wording):
    return resolve(columns_of(names), [spec_of(**wording)], [None])


# Each right side is what R's terms() gives, but for the spelling of cat().
@pytest.mark.parametrize(
    ("formula", "terms", "intercept"),
    [
        ("y ~ a*b*c", "a + b + c + a:b + a:c + b:c + a:b:c", True),
        ("y ~ (a + b)*g + log(c + 1)", "a + b + g + log(c + 1) + a:g + b:g", True),
        ("y ~ (a + b):(c + g)", "a:c + a:g + b:c + b:g", True),
        ("y ~ a*b - a:b - 1", "a + b", False),
        ("y ~ -1 + a", "a", False),
        ("y ~ 0 + factor(a) + C(b)", "a + b", False),
        ("y ~ 1", "1", True),
        ("y ~ a + 0 + 1", "a", True),
        ("y ~ 1 + a - 1", "a", False),
        ("y ~ poly(a, degree = 2, raw = TRUE)", "a + a^2", True),
        ("log(y) ~ . - b", "a + c + g", True),
        ("y/a ~ I(a*b - 2) + 1/(c + 273.15) + b/c", "I(a*b - 2) + 1/(c + 273.15) + b/c", True),
    ],
)
def test_a_formula_expands_as_in_r(formula, terms, intercept):
    [found] = resolved("id name a b c g y", formula=formula)[1]
    assert (found.label, found.intercept) == (terms, intercept)


@pytest.mark.parametrize(
    ("features", "terms", "intercept"),
    [
        ("1", "a", True),
        ("1,2", "a + b", True),
        ("2+1", "b + a", True),
        ("1 + log(2):3^2", "a + log(b):c^2", True),
        ("1, c", "a + c", True),
        ("1 + c", "c", True),
        ("`1` + c", "a + c", True),
        ("c - 1", "c", False),
        ("0 + c", "c", False),
        ("a:b + c", "a:b + c", True),
    ],
)
def test_among_features_one_is_a_position_unless_it_is_added_to_a_name(features, terms, intercept):
    [found] = resolved("a b c y", features=(features,))[1]
    assert (found.label, found.intercept) == (terms, intercept)


@pytest.mark.parametrize(
    ("names", "features", "terms", "columns"),
    [
        ("a b a_b y", "I(a-b)", "I(a - b)", ["a", "b"]),
        ("a b a-b y", "a-b", "a-b", ["a-b"]),
        ("2019 pop y", "2019/pop", "2019/pop", ["2019", "pop"]),
        ("1 10 x y", "log(x + 1) + x^10", "log(x + 1) + x^10", ["x"]),
        ("C x y", "C + C(x)", "C + x", ["C", "x"]),
    ],
)
def test_a_columns_name_wins_where_it_is_spelled_out(names, features, terms, columns):
    [found] = resolved(names, features=(features,))[1]
    assert found.label == terms
    assert list(dict.fromkeys(name for term in found.terms for name in term.columns)) == columns


@pytest.mark.parametrize(
    ("wording", "words"),
    [
        ({"formula": "y ~ a + 2"}, '"y ~ a + [HERE]2"'),
        ({"formula": "y ~ a + (b"}, '"y ~ a + (b[HERE]"'),
        ({"formula": "y ~ 2*a"}, "needs a column"),
        ({"formula": "y ~ .^2"}, "write a*b"),
        ({"formula": "y ~ a > 2"}, "inside I()"),
        ({"where": "g in ('p', 'q')"}, "or g == 'b'"),
        ({"formula": "y ~ 0"}, "no terms"),
        ({"formula": "a + b"}, "needs a ~"),
        ({"formula": "y ~ y"}, "both the target"),
        ({"formula": "y ~ a", "features": ("b",)}, "-x can't"),
        ({"formula": "y ~ a", "target": "b"}, "-y can't"),
        ({"features": ("a - b",)}, "not in the model"),
        ({"features": ("y ~ a",)}, "give a formula with -f"),
        ({"features": ("weekday(a)",)}, "column of dates"),
        ({"weights": "1 + (g == 'p')"}, "can't compare levels"),
        ({"target": "a,b"}, "one term"),
        ({"target": "log(y)", "target_kind": "two classes"}, "is a column"),
    ],
)
def test_wrong_wordings_say_why(wording, words):
    with pytest.raises(UsageError) as caught:
        resolved("a b g y", **wording)
    assert words in f"{caught.value} {caught.value.hint}"


def test_crossing_two_numbers_says_what_the_product_is():
    assert "write a:b for the product alone" in resolved("a b y", formula="y ~ a*b")[2][0]
    assert resolved("a g y", formula="y ~ a*g")[2] == []


@pytest.mark.parametrize(
    ("names", "wording", "model", "notice"),
    [
        ("x y", {}, "y ~ x", None),
        ("a b y", {}, "y ~ a + b", "took y as the target"),
        ("a b y", {"features": ("a + b",)}, "y ~ a + b", None),
        ("a b y", {"features": ("a",)}, "y ~ a", "took y as the target"),
        ("x y user_id", {}, "y ~ x", "user_id is a label"),
        ("Id orderId index x y", {}, "y ~ x", "left out Id (an identifier), orderId"),
        ("paid COVID y", {"target": "y"}, "y ~ paid + COVID", None),
        ("id y", {}, "y ~ id", "used id"),
        ("id day y", {}, "y ~ day", "left out id"),
        ("y", {}, "y ~ row", "row's number"),
        ("x y n h firm", {"trials": "n", "offset": "log(h)", "cluster": "firm"}, "y ~ x", None),
        ("x y year", {"where": "year == 2024 and x > 0"}, "y ~ x", None),
        ("x y", {"weights": "1/y^2"}, "y ~ x", None),
    ],
)
def test_defaults(names, wording, model, notice):
    roles, [formula], notices = resolved(names, **wording)
    assert f"{roles.target.label()} ~ {formula.label}" == model
    assert notice in notices[0] if notice else not notices


def test_two_words_are_classes_and_more_point_to_multinomial():
    assert resolved("x passed")[0].target.categories == ["passed"]
    with pytest.raises(DataError) as caught:
        resolved("x mode")
    assert "--family multinomial" in caught.value.hint
    with pytest.raises(DataError) as caught:
        resolved("x passed", target_kind="number")
    assert "--family logistic" in caught.value.hint


def test_a_curve_is_read_as_its_raw_columns():
    columns = columns_of("y x t")
    roles, [formula], _ = resolve(columns, [spec_of()], [parse_curve("a*t + exp(b*x/t)", columns)])
    assert (roles.target.label(), formula.label, formula.intercept) == ("y", "t + x", False)


def test_formulas_that_are_compared_share_a_target():
    with pytest.raises(FitError, match="one target"):
        resolve(columns_of("a y"), [spec_of(formula="y ~ a"), spec_of(formula="log(y) ~ a")], [None, None])


@pytest.mark.parametrize(
    ("trials", "label"), [("10", "10"), ("I(3)", "3"), ("log(9)", "log(9)"), ("3", "3"), ("1/3", "1/3"), ("n:x", "n:x")]
)
def test_a_number_is_a_constant_and_never_a_position(trials, label):
    roles, _, _ = resolved("x y n", target="y", features=("x",), trials=trials)
    assert roles["trials"].label() == label


@pytest.mark.parametrize("sigma", ["0", "-5", "log(0)"])
def test_a_constant_sigma_is_above_zero(sigma):
    with pytest.raises(UsageError, match="above zero"):
        resolved("x y", sigma=sigma)


@pytest.mark.parametrize("formula", ["y ~ g/a", "y ~ (a + g)^2"])
def test_nesting_and_crossing_as_in_r_are_spelled_out(formula):
    with pytest.raises(DataError) as caught:
        resolved("a g y", formula=formula)
    assert "g + g:x" in caught.value.hint
