"""Every measure of every family, and the errors and predictions of each GLM, against reference/measures.R."""

import json

import pytest

from fitcli.core.families.registry import FAMILIES
from tests.support import REFERENCE, close, column

VISITS = REFERENCE / "visits.csv"
FROM_R = json.loads((REFERENCE / "measures.json").read_text())


def having(key):
    return pytest.mark.parametrize("options", [options for options, expected in FROM_R.items() if key in expected])


def test_every_family_is_covered():
    covered = {options.partition("--family ")[2].partition(" ")[0] or "linear" for options in FROM_R}
    assert covered == set(FAMILIES)


@having("metrics")
def test_each_reported_measure_has_rs_value(cli, options):
    assert cli.json(f"fit {options}", VISITS)["metrics"] == close(FROM_R[options]["metrics"], 1e-6)


@having("compared_aic")
def test_the_aic_of_a_quantile_is_that_of_rq(cli, options):
    found = cli.json(f"compare {options} --degree 1,2", VISITS)["candidates"][0]
    assert found["aic"] == close(FROM_R[options]["compared_aic"], 1e-9)


@having("std_error")
def test_the_coefficients(cli, options):
    found, expected = cli.json(f"fit {options}", VISITS), FROM_R[options]
    for field in expected.keys() & {"estimate", "std_error", "p_value"}:
        assert column(found, field) == close(expected[field], 1e-5 if field == "p_value" else 1e-6, 1e-8), field


@having("anova")
def test_the_likelihood_ratios(cli, options):
    found = cli.json(f"fit {options}", VISITS)["anova"]
    assert [row["statistic"] for row in found] == close(FROM_R[options]["anova"], 1e-6)


@having("groups")
def test_each_group_has_its_own_fit(cli, options):
    found = sorted(cli.json(f"fit {options}", VISITS)["groups"], key=lambda group: group["group"])
    for group, expected in zip(found, FROM_R[options]["groups"], strict=True):
        assert column(group) + column(group, "std_error") == close(expected, 1e-6, 1e-7)


@having("predictions")
def test_a_saved_model_predicts_and_scores(cli, options):
    fitted = cli.json(f"fit {options} --save m.json", VISITS)
    rows = cli.json("predict m.json --interval confidence", VISITS)["predictions"][:3]
    found = [row[key] for row in rows for key in ("prediction", "low", "high")]
    assert found == close(FROM_R[options]["predictions"], 1e-6)
    assert cli.json("cost --model m.json", VISITS)["results"][0]["cost"] == close(fitted["cost"])
