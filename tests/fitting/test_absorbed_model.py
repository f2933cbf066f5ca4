import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import fitcli
from fitcli.core.numerics import fixed_effects
from tests.support import REFERENCE, close, column, exact_fit, table

PANEL = REFERENCE / "panel.csv"
FROM_FIXEST = json.loads((REFERENCE / "effects.json").read_text())


@pytest.mark.parametrize("case", FROM_FIXEST, ids=lambda case: f"{case['formula']} {case['options']}")
def test_estimates_errors_and_measures_are_those_of_fixest(cli, case):
    found = cli.json(f"fit -f '{case['formula']}' {case['options']}", PANEL)
    assert found["rows"] == case["rows"]
    for field in ("estimate", "std_error", "p_value"):
        assert column(found, field) == close(case[field], 1e-7)
    for measure in ("r_squared", "adj_r_squared", "within_r_squared"):
        assert found["metrics"][measure] == close(case[measure], 1e-8)


def random_panel(seed, rows, level_counts):
    random = np.random.default_rng(seed)
    factors = {f"f{at}": random.integers(0, count, rows) for at, count in enumerate(level_counts)}
    shift = sum(np.sin(codes) for codes in factors.values())
    a, b = random.normal(size=(2, rows)) + shift
    return factors | {
        "a": a,
        "b": b,
        "w": random.uniform(0.5, 2, rows),
        "y": a - b + 3 * shift + random.normal(size=rows),
    }


def with_dummies(data, factors):
    """The slopes and the fitted values, from numpy's least squares with a column for each level."""
    dummies = [data[name] == level for name in factors for level in np.unique(data[name])]
    x, root = np.column_stack([data["a"], data["b"], *dummies]), np.sqrt(data["w"])
    theta = np.linalg.lstsq(x * root[:, None], data["y"] * root)[0]
    return theta[:2].tolist(), (x @ theta).tolist()


@given(st.integers(0, 1000), st.lists(st.integers(1, 30), min_size=1, max_size=4), st.booleans())
def test_any_number_of_factors_fit_and_predict_as_dummies_do(seed, level_counts, is_sparse):
    data = random_panel(seed, 150, level_counts)
    factors = [name for name in data if name.startswith("f")]
    with pytest.MonkeyPatch.context() as patch:
        if is_sparse:
            patch.setattr(fixed_effects, "_MOST_DENSE_PAIRS", 0)
        result = fitcli.fit(data, formula=f"y ~ a + b | {' + '.join(factors)}", weights="w")
    slopes, fitted = with_dummies(data, factors)
    assert list(result.estimates.values()) == close(slopes, 1e-10)
    assert result.predict(data).tolist() == close(fitted, abs=1e-9)


def test_many_batches_from_disk_give_the_fit_of_one(monkeypatch):
    data = random_panel(1, 12_000, [40, 7]) | {"g": np.resize(list("abcdefghijklmnopqrstuvw"), 12_000)}
    options = {"formula": "y ~ a + b + g | f0 + f1", "cluster": "g"}
    whole = fitcli.fit(data, **options)
    for name in ("PAGE_NUMBERS", "KEPT_PAGE_NUMBERS", "SORTED_PAGE_NUMBERS"):
        monkeypatch.setattr(f"fitcli.dataset.pages.{name}", 1 << 14)
    in_parts = fitcli.fit(data, **options)
    assert in_parts.estimates == close(whole.estimates, 1e-9)
    assert in_parts.std_errors == close(whole.std_errors, 1e-9)


def test_effects_a_million_times_the_noise_leave_the_digits_that_the_data_have(cli):
    firm = np.repeat(np.arange(4), 5)
    x, y = 2**30 + firm * 2**20 + np.arange(20) ** 2 % 7, firm**2 * 2**22 + np.arange(20) ** 3 % 11
    theta = exact_fit([x.tolist(), *((firm == level).astype(int).tolist() for level in (1, 2, 3))], y.tolist())[0]
    assert cli.estimates("-f 'y ~ x | firm'", table(firm=firm, x=x, y=y)) == close([float(theta[1])], 1e-9)


def test_a_term_that_the_effects_absorb_has_no_estimate(cli):
    data = random_panel(2, 200, [20, 6])
    more = {
        "size": np.sqrt(data["f0"] + 0.1),
        "age": data["f1"] * 1.1 - np.log(data["f0"] + 1),
        "c": data["a"] + data["f0"] / 7,
    }
    found = cli.json("fit -f 'y ~ size + a + age + b + c | f0 + f1' --weights w", table(**data, **more))
    a, b = with_dummies(data, ["f0", "f1"])[0]
    assert column(found) == [None, close(a), None, close(b), None]
    assert found["notices"][:3] == [
        "size is absorbed by the effects of f0, f1, so it has no estimate",
        "age is absorbed by the effects of f0, f1, so it has no estimate",
        "c repeats a once the effects of f0, f1 are taken out, so it has no estimate",
    ]


def test_a_missing_estimate_lines_up_with_the_decimal_points(cli):
    data = random_panel(2, 200, [20, 6])
    shown = cli("fit -f 'y ~ size + a | f0' --no-plot", table(**data, size=np.sqrt(data["f0"]))).out.splitlines()
    size, a = (next(line for line in shown if line.startswith(name)) for name in ("size ", "a "))
    assert [at for at, mark in enumerate(size) if mark == "/"][:2] == [at for at, c in enumerate(a) if c == "."][:2]


@pytest.mark.parametrize("term", ["x", "sqrt(square)"])
def test_the_plot_measures_both_axes_from_the_means_of_the_levels(term):
    data = {"firm": [*"aaabbb"], "x": [101, 102, 106, 210, 214, 215], "y": [5, 9, 13, 40, 47, 51]}
    data["square"] = np.square(data["x"])
    axes = fitcli.fit(data, f"y ~ {term} | firm").figure().axes[0]
    drawn = [np.column_stack(line.get_data()) for line in axes.lines] + [
        dots.get_offsets() for dots in axes.collections
    ]
    assert close(np.array([[-2, -4], [-1, 0], [3, 4], [-3, -6], [1, 1], [2, 5]]), abs=1e-12) in drawn
    x, y = max(drawn, key=len).T
    assert y == close(x * 49 / 28, abs=1e-12)  # Σ x y / Σ x² of those points


def test_singletons_are_dropped_until_none_is_left_and_counted(cli):
    found = cli.json("fit -f 'y ~ a | firm + year'", PANEL)
    assert found["rows_dropped"] == 3  # firm 25, the year 1990, and then the other row of firm 26
    assert "dropped 3 rows alone in a level of firm or year" in found["notices"][0]
    assert "fit every row exactly" in cli.error("fit -f 'y ~ a | row_id'", "row_id,a,y\n1,1,2\n2,3,5\n3,4,4\n")


def test_each_group_gets_the_fit_that_it_gets_alone(cli):
    groups = cli.json("fit -f 'y ~ a | firm' --by kind", PANEL)["groups"]
    alone = cli.json("fit -f 'y ~ a | firm' --where \"kind == 'q'\"", PANEL)
    assert column(groups[1], "std_error") == close(column(alone, "std_error"))
    assert (groups[1]["rows"], groups[1]["notices"]) == (alone["rows"], alone["notices"][1:])


def test_a_saved_model_keeps_its_effects_and_refuses_an_unseen_level(cli):
    data = random_panel(3, 90, [8, 4]) | {"w": np.ones(90)}
    fitted = cli.json("fit -f 'y ~ a + b | f0 + f1' --save m.json", table(**data))
    predictions = [row["prediction"] for row in cli.json("predict m.json data.csv")["predictions"]]
    assert predictions == close(with_dummies(data, ["f0", "f1"])[1], abs=1e-11)
    assert cli.json("cost data.csv --model m.json")["results"][0]["cost"] == close(fitted["cost"])
    assert cli.json("predict m.json", "a,b,f0,f1\n1,1,,2\n")["predictions"] == [{"prediction": None}]
    assert '"99" is not a level' in cli.error("predict m.json", "a,b,f0,f1\n1,1,99,2\n")
    assert 'no effect for f0 "99"' in cli.error("cost --model m.json", "a,b,f0,f1,y\n1,1,99,2,3\n")
    assert "cat(f0)" in cli.error("predict m.json --interval confidence", "a,b,f0,f1\n1,1,1,2\n", code=2)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("fit -f 'y ~ a |'", "expected a column to absorb"),
        ("fit -f 'y ~ a | firm:year'", "only columns can be absorbed"),
        ("fit -f 'y ~ 1 | firm'", "no terms beside"),
        ("fit -f 'y ~ a | firn'", 'did you mean "firm"'),
        ("fit -f 'y ~ a | firm' --loss huber", "cat(firm)"),
        ("fit -f 'y ~ a | firm' --robust", "--se hc1"),
        ("compare -f 'y ~ a | firm' --cv 3", "held-out rows"),
    ],
)
def test_what_effects_can_not_do_is_refused_with_a_way_out(cli, arguments, words):
    assert words in cli.error(arguments, PANEL, code=2)


def test_categories_point_to_absorbing_and_name_what_they_absorb(cli):
    data = random_panel(4, 900, [150])
    notices = cli.json("fit -f 'y ~ size + a + cat(f0)'", table(**data, size=np.sqrt(data["f0"])))["notices"]
    assert notices[0].startswith("the levels of f0 absorb size")
    assert "y ~ x | f0" in notices[-1]


def test_a_formula_without_an_intercept_is_fitted_rightly_beside_one_with(cli):
    found = cli.json("compare -f 'y ~ a' -f 'y ~ 0 + a'", "a,y\n1,103\n2,105\n3,104\n4,109\n")
    assert column(found["candidates"][1]) == close([1061 / 30])  # Σ a y / Σ a²


def test_the_screen_counts_the_effects_and_offers_only_what_can_apply(cli):
    data = table(**random_panel(3, 90, [8, 4]))
    assert "8 effects of f0   4 effects of f1" in cli("fit -f 'y ~ a | f0 + f1'", data).out
    assert "--cv" not in cli("compare -f 'y ~ a | f0' --l2 0,1", data).err
    assert "--where" in cli.error("fit -f 'y ~ a | f0' --by f1 --save m.json", data, code=2)


def test_a_group_has_the_errors_of_its_own_rows():
    data = random_panel(3, 200, [8, 2])
    alone = fitcli.fit(data, "y ~ a + b | f0", where="f1 == 1")
    assert fitcli.fit(data, "y ~ a + b | f0", by="f1").std_errors["1"] == close(alone.std_errors)
