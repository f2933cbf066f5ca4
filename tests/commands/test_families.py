"""Each loss, family, penalty and test, against what R gives. reference/families.R has the calls."""

import json

import pytest

from tests.support import REFERENCE, close, column

VISITS = REFERENCE / "visits.csv"
FROM_R = json.loads((REFERENCE / "families.json").read_text())


def values_of(document, field):
    if field == "cost":
        return [document["cost"]]
    if field == "deviance":
        return [document["metrics"]["deviance"]]
    if field.startswith("anova_"):
        return [row[field.removeprefix("anova_")] for row in document["anova"]]
    return column(document, field)


@pytest.mark.parametrize("options", FROM_R)
def test_the_fit_agrees_with_r(cli, options):
    # multinom's quasi-Newton search stops on the cost, and so finds only half the digits.
    tolerance = 2e-5 if "multinomial" in options else 1e-6
    document = cli.json(f"fit {options}", VISITS)
    for field, expected in FROM_R[options].items():
        floor = 1e-15 if field.endswith("p_value") else 0  # R forms some of them as 1 - P
        assert values_of(document, field) == close(expected, rel=tolerance, abs=floor), field
