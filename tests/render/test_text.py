import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fitcli.render.text import number


@pytest.mark.parametrize(
    ("value", "error", "shown"),
    [
        (7200005198.512, 3.2, "7200005198.5"),
        (7200005198.512, 3200, "7200005199"),
        (7200005198.512, 3.2e7, "7.20001e+09"),
        (1.23456789, 0.5, "1.23457"),
        (-1.23456789, 2.5e-7, "-1.23456789"),
        (6.62607015123e-34, 8.1e-42, "6.626070151e-34"),
        (429228004229873.1, 0.2, "429228004229873.12"),
        (0.0999999999999996, 2e-16, "0.1"),
        (1 / 3, 1e-33, "0.333333"),
        (1 / 3, 0.0, "0.333333"),
        (1 / 3, math.nan, "0.333333"),
        (1 / 3, math.inf, "0.333333"),
        (0.0, 1e-9, "0"),
        (math.inf, 1.0, "inf"),
    ],
)
def test_an_estimate_reaches_the_second_digit_of_its_error(value, error, shown):
    assert number(value, 6, error) == shown


@given(st.floats(1e-200, 1e200), st.floats(-12, 2), st.sampled_from([-1, 1]))
def test_rounding_moves_an_estimate_by_at_most_a_twentieth_of_its_error(size, power, sign):
    error = size * 10**power
    assert abs(float(number(sign * size, 6, error)) - sign * size) <= 0.0501 * error


def test_fewer_digits_that_were_asked_for_stand():
    assert number(7200005198.5, 3, 3.2) == "7.2e+09"


# y = 7200005198 + x, with residuals of ±1 that are orthogonal to x; so every error is below 1.
OFFSET = "g,x,y\n" + "".join(f"a,{x},{7200005198 + x + miss}\n" for x, miss in enumerate([1, -1, -1, 1] * 2))


@pytest.mark.parametrize(
    ("command", "shown"),
    [
        ("fit data.csv --no-plot", ["y = 7200005198 + 1·x", "7200005196.18", "7200005199.82"]),
        ("fit data.csv --format markdown", ["y = 7200005198 + 1·x", "7200005196.18"]),
        ("fit data.csv --by g --no-plot", ["7200005198"]),
        ("fit data.csv --curve a+b*x --no-plot", ["7200005198"]),
        ("predict m.json --at x=0.5 --format table", ["7200005198.5"]),
        ("predict m.json --at x=0 --interval confidence --format table", ["7200005196.18", "7200005199.82"]),
        ("predict inverse.json --inverse 3.5", ["y = 7200005201.5"]),
    ],
)
def test_every_screen_shows_an_estimate_as_finely_as_it_is_known(cli, command, shown):
    cli.json("fit --save m.json", OFFSET)
    cli.json("fit data.csv -y x -x y --save inverse.json")
    text = cli(command).out
    assert "7.20001e+09" not in text and [each for each in shown if each not in text] == []
