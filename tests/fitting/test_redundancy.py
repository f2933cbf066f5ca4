"""Groups that lack a level."""

import json

import numpy as np
import pytest

from tests.support import REFERENCE, close, column, table

RANDOM = np.random.default_rng(0)
GROUPS = np.repeat(["all", "no a", "no a or b", "no b"], 48)
LEVELS = np.concatenate([np.resize(list(levels), 48) for levels in ("abcd", "dcb", "cd", "acd")])
X = RANDOM.normal(5, size=len(GROUPS))
DATA = table(g=GROUPS, k=LEVELS, h=RANDOM.choice(["u", "v"], len(X)), x=X, y=RANDOM.poisson(3 * X))


def estimated(fit):
    rows = (row for row in fit["coefficients"] if row["estimate"] is not None)
    return {(row["term"], field): row[field] for row in rows for field in ("estimate", "std_error")}


@pytest.mark.parametrize("terms", ["x + k", "x*k", "h*k", "k + k:x", "0 + h + k", "0 + k + x"])
@pytest.mark.parametrize("options", ["", "--robust", "--family poisson", "--loss huber --weights x"])
def test_a_group_without_the_baseline_gets_the_coefficients_that_it_gets_alone(cli, terms, options):
    command = f"fit -f 'y ~ {terms}' {options}"
    for group in cli.json(f"{command} --by g", DATA)["groups"]:
        alone = cli.json(f"""{command} --where "g == '{group["group"]}'" """, DATA)
        assert estimated(group) == close(estimated(alone), 1e-6)


def test_they_are_those_of_r(cli):
    command = """fit -f 'y ~ x*g' --by won --where "won == 0 or g != 'east'" """
    estimates = column(cli.json(command, REFERENCE / "visits.csv")["groups"][1])
    expected = json.loads((REFERENCE / "inference.json").read_text())["without_baseline"]
    assert [estimate for estimate in estimates if estimate is not None] == close(expected)


def test_its_baseline_is_named_and_predicts_but_the_absent_level_does_not(cli):
    group = cli.json("fit -f 'y ~ k' --by g --save m.json", DATA)["groups"][1]
    assert group["notices"] == ["the usual baseline has no rows, so k[b] is the baseline"]
    (row,) = cli.json("predict m.json", "g,k\nno a,b\n")["predictions"]
    assert row["prediction"] == close(column(group)[0])
    outcome = cli("predict m.json --format csv", "g,k\nno a,a\n")
    assert '"a"' in outcome.err or "k = a" in outcome.err, outcome
