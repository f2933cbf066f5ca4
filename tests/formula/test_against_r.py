"""Whole commands on sample_data/houses.csv. The expected values are from R 4.2.2's lm()."""

import math

from tests.support import SAMPLES, close, column

HOUSES = SAMPLES / "houses.csv"


def test_crossing_arithmetic_and_a_filter(cli):
    formula = "log(price + 1) ~ area*age + I(bedrooms > 3) + 1/(age + 10)"
    found = cli.json(f"fit -f '{formula}' --where 'area < 2800 and age != 34'", HOUSES)
    main_effects = [0.000557921998194766, -0.000565032194747993, 0.0164328203062092, 0.556909438416788]
    assert column(found) == close([11.6297444478514, *main_effects, -1.2702787424145e-06], 1e-9)
    assert (found["rows"], found["rows_filtered"], found["rows_dropped"]) == (47, 1, 0)


def test_a_ratio_against_the_row_with_a_baseline_and_weights(cli):
    found = cli.estimates("-f 'price/area ~ row + cat(bedrooms, base=3)' --weights '1/(age + 1)'", HOUSES)
    levels = [-8.08335064675543, -1.78527824203896, -18.5104800608049, -10.4679700112714, -18.0497802623755]
    assert found == close([174.557607368829, 0.403003512203714, *levels], 1e-9)


def test_a_saved_target_is_undone(cli):
    cli.json("fit -f 'log(price + 1) ~ age' --save model.json", HOUSES)
    [row] = cli.json("predict model.json --at age=20")["predictions"]
    assert row["prediction"] == close(300233.178811521, 1e-9)


def test_a_constant_number_of_trials(cli):
    found = cli.estimates("--family logistic --trials 10", "x,y\n0,2\n1,5\n")
    assert found == close([-math.log(4), math.log(4)], 1e-8)  # the odds go from 1/4 to 1
