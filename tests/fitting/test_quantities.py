"""--derive and --test. Each key of inference.json is a command's options; inference.R has the R call beside it."""

import csv
import json

import numpy as np
import pytest

import fitcli
from tests.support import REFERENCE, close, column, table

FROM_R = json.loads((REFERENCE / "inference.json").read_text())
VISITS = REFERENCE / "visits.csv"
LINE = "fit -f 'y ~ x + u + g'"


@pytest.mark.parametrize("options", FROM_R["derived"])
def test_the_delta_method_agrees_with_r(cli, options):
    (found,) = cli.json(f"fit {options}", VISITS)["derived"]
    fields = ["estimate", "std_error"] if "--curve" in options else ["estimate", "std_error", "ci_low", "ci_high"]
    assert [found[field] for field in fields] == close(FROM_R["derived"][options][: len(fields)], 1e-6)


@pytest.mark.parametrize("options", FROM_R["tests"])
def test_hypotheses_agree_with_r(cli, options):
    (found,) = cli.json(f"fit {options}", VISITS)["tests"]
    assert [found["df"], found["statistic"], found["p_value"]] == close(FROM_R["tests"][options], 1e-5)


@pytest.mark.parametrize(
    "options", ["-x x+u", "-x x+u --robust", "-x x+u --test x=u", "--curve 'intercept + k*x + s*u'"]
)
def test_each_group_gets_what_it_gets_alone(cli, options):
    command = f"fit -y y {options} --derive 'r = intercept/theta2'"
    for group in cli.json(f"{command} --by g", VISITS)["groups"]:
        alone = cli.json(f"""{command} --where "g == '{group["group"]}'" """, VISITS)
        for key in ("derived", "tests") if "--test" in options else ("derived",):
            found, expected = ([*fit[key][0].values()][1:] for fit in (group, alone))
            assert found == close(expected, 1e-3 if "--curve" in options else 1e-9)


def test_a_term_stands_for_each_of_its_levels(cli):
    found = cli.json(f"{LINE} --derive 'twice = 2*g' --derive 'less = twice[west] - twice[north]'", VISITS)
    assert [each["name"] for each in found["derived"]] == ["twice[north]", "twice[west]", "less"]
    assert [each["std_error"] / 2 for each in found["derived"][:2]] == close(column(found, "std_error")[3:])


def test_a_term_of_several_classes_is_tested_in_all(cli):
    found = cli.json("fit -f 'mode ~ x + g' --family multinomial --cluster site --anova --test x --test g", VISITS)
    for asked, term in zip(found["tests"], found["anova"], strict=True):
        assert (asked["df"], asked["statistic"]) == close((term["df"], term["statistic"]), 1e-9)


def test_errors_keep_their_digits_far_from_zero(cli):
    x = np.arange(30.0)
    y = (x - 11) ** 2 + np.sin(7 * x)
    command = "fit -x 'poly(x,2)' --derive 'peak = -x/(2*x^2)' --test 'x, x^2'"
    near, far = (cli.json(command, table(x=x + start, y=y)) for start in (0, 1e8))
    assert far["derived"][0]["std_error"] == close(near["derived"][0]["std_error"], 1e-6)
    assert far["tests"][0]["statistic"] == close(near["metrics"]["f_statistic"], 1e-9)


def test_the_5pl_derives_the_dose_of_half_its_effect(cli):
    x = np.geomspace(0.1, 100, 30)
    y = 9 - 8 / (1 + (x / 2) ** 1.5) ** 0.5 + 1e-6 * np.sin(x)
    (found,) = cli.json("fit --curve 5pl", table(x=x, y=y))["derived"]
    assert (found["name"], found["estimate"]) == ("ec50", close(2 * 3 ** (1 / 1.5), 1e-4))


def test_without_errors_there_is_still_an_estimate(cli):
    found = cli.json(f"{LINE} --l2 1 --derive 'sum = x + u'", VISITS)
    assert found["derived"][0]["estimate"] == close(sum(column(found)[1:3]))
    assert found["derived"][0]["std_error"] is None
    assert "no standard errors" in cli.error(f"{LINE} --l2 1 --test x", VISITS, code=2)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("--derive 'r = x/v'", 'no parameter "v"'),
        ("--derive 'r = g[west] - g[east]'", "a baseline's effect is 0"),
        ("--derive 'r = x[a]'", "--share none"),
        ("--derive 'x = 2*u'", "another name"),
        ("--derive 'r = 2'", "must depend on a parameter"),
        ("--derive 'r = x +'", "expected a name or a number"),
        ("--test 'x > 0'", "an equation"),
        ("--test 'x = v' --by site", 'no parameter "v"'),
    ],
)
def test_a_wrong_question_is_named(cli, options, words):
    assert words in cli.error(f"{LINE} {options}", VISITS, code=2)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("-x x --derive 'r = log(-x)'", "r has no value where x = "),
        ("-x x --derive 'r = log(-x)' --by g", "r has no value where x = "),
        ("-x 'x + I(2*x)' --derive 'r = theta2'", "no estimate for I(2*x)"),
        ("-x x+u --hold intercept=1 --test intercept", "a condition has no standard error"),
        ("-x x --test 'x = 0, x = 1'", "repeat or contradict"),
        ("-x x+u+z --test 'x, u, z' --cluster won", "too few clusters"),
    ],
)
def test_a_question_without_an_answer_says_why(cli, options, words):
    outcome = cli(f"fit -y y {options}", VISITS)
    assert outcome.code == 0 and words in " ".join(outcome.err.split())


@pytest.mark.parametrize("by", ["", "--by won"])
def test_every_form_has_the_answers(cli, by):
    command = f"fit -f 'count ~ x + u' --family poisson {by} --derive 'sum = x + u' --test 'x = u'"
    found = cli.json(command, VISITS)
    (quantity,), (test,) = (found.get("groups", [found])[-1][key] for key in ("derived", "tests"))
    last = list(csv.DictReader(cli(f"{command} --format csv", VISITS).out.splitlines()))[-1]
    assert (last["term"], float(last["ci_high"]), last["rate_ratio"]) == ("sum", quantity["ci_high"], "")
    for form in ("--no-plot", "--format markdown"):
        out = cli(f"{command} {form}", VISITS).out
        assert f"{quantity['std_error']:.6g}" in out and f"{test['statistic']:.6g}" in out


def test_from_python():
    options = {"formula": "y ~ x + u + g", "derive": {"gap": "g[west] - g[north]"}, "test": "x = 1, x + u = 0"}
    result = fitcli.fit(VISITS, **options)
    assert result.derived["gap"][1:] == close(next(iter(FROM_R["derived"].values())), 1e-9)
    assert result.tests[0][1:] == close(next(iter(FROM_R["tests"].values())), 1e-9)
    groups = fitcli.fit(VISITS, by="won", **options)
    assert groups.derived["1"]["gap"][1:] == close(fitcli.fit(VISITS, where="won == 1", **options).derived["gap"][1:])
    assert groups.tests["1"][0].df == 2
