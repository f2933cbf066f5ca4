"""--frequency gives every result of the table written out."""

import numpy as np
import pytest

from fitcli import limits
from tests.support import REFERENCE, close, column, table

HEADER, *LINES = (REFERENCE / "visits.csv").read_text().splitlines()
COUNTS = np.random.default_rng(0).integers(0, 5, len(LINES))
COUNTED = "\n".join([f"{HEADER},f", *(f"{line},{count}" for line, count in zip(LINES, COUNTS, strict=True))])
WRITTEN_OUT = "\n".join([HEADER, *np.repeat(LINES, COUNTS)])


def leaves(document, path=""):
    """Every value of some JSON but those that tell how it was reached."""
    if not isinstance(document, dict | list):
        return {path: document}
    items = document.items() if isinstance(document, dict) else enumerate(document)
    kept = [(key, value) for key, value in items if key not in ("notices", "iterations", "seconds")]
    return {name: leaf for key, value in kept for name, leaf in leaves(value, f"{path}.{key}").items()}


def assert_same(found, expected):
    found, expected = leaves(found), leaves(expected)
    assert found == {
        key: close(value, 1e-6, 1e-9) if isinstance(value, float) else value for key, value in expected.items()
    }


@pytest.mark.parametrize(
    "command",
    [
        "fit -f 'y ~ x + g' --anova --derive r=1/x --test x=1",
        "fit -f 'y ~ x + g' --weights w",
        "fit -f 'y ~ x + g' --sigma w",
        "fit -f 'y ~ x' --sigma w --sigma-x 0.5",
        "fit -f 'y ~ x' --weights 1/fitted^2",
        "fit -y count --curve 'a*x^c' --family poisson --weights n --by g --share c",
        "fit -f 'y ~ x + g' --weights w --robust",
        "fit -f 'y ~ x + g' --se hc1",
        "fit -f 'y ~ x + g' --se hac",
        "fit -f 'y ~ x + g' --cluster site",
        "fit -f 'y ~ x' --cluster site,n",
        "fit -f 'y ~ x | z' --se hc1",
        "fit -f 'y ~ x + u' --by g",
        "fit -f 'y ~ x + u' --by g --robust",
        "fit -f 'y ~ x + u' --l1 50 --standardize",
        "fit -f 'y ~ x + u' --method gd --iters 5",
        "fit -f 'y ~ x + u' --batch-size 50 --iters 20",
        "fit -f 'y ~ x + u' --loss huber --weights w",
        "fit -f 'y ~ x + u' --quantile 0.8",
        "fit -f 'y ~ x + u' --quantile 0.3 --weights w",
        "fit -y y --curve 'a + b*x^c'",
        "fit -y y --curve 'a*x^c' --by g",
        "fit -f 'count ~ x' --family poisson --offset log(hours) --anova",
        "fit -f 'count ~ x' --family poisson --weights n",
        "fit -f 'count ~ x' --family poisson --weights w",
        "fit -f 'count ~ x' --family negbin",
        "fit -f 'hours ~ x' --family gamma",
        "fit -f 'won ~ x' --family probit --robust",
        "fit -f 'won ~ x + u' --family logistic --by g",
        "fit -f 'hits ~ x' --trials n --robust",
        "fit -f 'mode ~ x' --family multinomial --se hc1",
        "compare -y y -x x --degree 1,2",
        "compare -y y -x x --degree 1,2 --quantile 0.8",
        "compare -y y -x x --degree 1,2 --cv 5",
        "cost -y y -x x --theta 1,1",
    ],
)
def test_as_the_table_written_out(cli, command):
    assert_same(cli.json(f"{command} --frequency f", COUNTED), cli.json(command, WRITTEN_OUT))


def test_a_saved_model_needs_no_frequency(cli):
    cli.json("fit -f 'y ~ x' --weights w --frequency f --save counted.json", COUNTED)
    cli.json("fit -f 'y ~ x' --weights w --save whole.json", WRITTEN_OUT)
    for command in ("predict {} --interval prediction", "cost --model {}"):
        assert_same(*(cli.json(command.format(name), WRITTEN_OUT) for name in ("counted.json", "whole.json")))


@pytest.mark.parametrize("options", ["", "--loss huber"])
def test_a_saved_model_is_scored_on_counted_rows(cli, options):
    cli.json(f"fit -f 'y ~ x' {options} --save m.json", WRITTEN_OUT)
    assert_same(cli.json("cost --model m.json --frequency f", COUNTED), cli.json("cost --model m.json", WRITTEN_OUT))


def test_whole_weights_are_repeats_for_the_dispersion(cli):
    for model in ("-f 'count ~ x' --family poisson", "-f 'hits ~ x' --trials n", "-f 'hours ~ x' --family gamma"):
        found, expected = cli.json(f"fit {model} --weights f", COUNTED), cli.json(f"fit {model}", WRITTEN_OUT)
        assert_same(*([fit["coefficients"], fit["metrics"]] for fit in (found, expected)))


def test_billions_of_rows_cost_no_more_than_their_counts(cli):
    data = table(x=[0, 0, 1, 1], y=[0, 2, 1, 3], n=[10**9] * 4)
    found = cli.json("fit --frequency n", data)
    assert found["rows"] == 4 * 10**9
    assert column(found, "std_error")[0] == close(np.sqrt(4e9 / (4e9 - 2) / 2e9))
    assert f"{limits.WRITTEN_OUT_ROWS:,}" in cli.error("fit --frequency n --loss huber", data)


@pytest.mark.parametrize("count", [1.5, -1])
def test_a_frequency_is_a_count(cli, count):
    message = cli.error("fit --frequency n", table(x=[0, 1, 2], y=[1, 2, 4], n=[1, count, 2]))
    assert f"line 3: a frequency is a whole number of rows, from 0 up: n is {count}" in " ".join(message.split())
