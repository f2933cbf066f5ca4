"""Fits that have no single answer, or none at all."""

import numpy as np
import pytest

from fitcli.errors import DataError
from tests.fitting.curves.support import fitted, standard_errors
from tests.support import close

X = np.linspace(0, 10, 30)
NOISE = np.random.default_rng(0).normal(0, 0.05, len(X))
DECAY = 5 * np.exp(-X / 3) + 1 + NOISE
EXPONENTIAL = "a*exp(-x/tau) + c"


@pytest.mark.parametrize(
    ("text", "x", "y", "reason"),
    [
        (EXPONENTIAL, X, 2 * X + 1, "a and c run off to infinity"),
        ("michaelis-menten", X, 2 * X, "km runs off to infinity"),
        ("growth", X, 1.0 * (X > 5), "rate runs off to infinity"),
        ("growth", X, np.exp(X / 3), "capacity and midpoint"),
        ("gaussian", X, -((X - 5) ** 2), "height and c run off to infinity"),
        (EXPONENTIAL, X, np.where(X == 0, 5, -0.1 * np.exp(-X)), "tau runs off to 0"),
        (EXPONENTIAL, X, 0 * X + 3, "y is 3 in every row"),
        (EXPONENTIAL, X + 3000, DECAY, "x is so far from 0"),
        (EXPONENTIAL, 60 * X + 1.7e9, DECAY, "x is so far from 0"),
        ("a + b*x + c*x^2 + d*x^3", 60 * X + 1.7e9, DECAY, "x is so far from 0"),
        ("power", 1990 + np.arange(10.0), (np.linspace(0, 1, 10) - 0.4) ** 2, "x is so far from 0"),
        ("a*sqrt(x - s)", X, np.sqrt(np.maximum(X - 1, 0)), "past it, x = 0 has no value"),
    ],
)
def test_a_fit_with_no_answer_says_why(text, x, y, reason):
    assert reason in fitted(text, x, y).failure.message


@pytest.mark.parametrize(
    ("text", "x", "message"),
    [
        ("a*log(x) + b", X, "no value at x = 0"),
        ("power", X - 1, "no value at x = -1"),
        ("4pl", X - 0.1, "no value at x = -0.1"),
        (EXPONENTIAL, X[:2], "3 parameters can't be fitted to 2 rows"),
    ],
)
def test_rows_that_cannot_be_fitted_are_refused(text, x, message):
    with pytest.raises(DataError, match=message):
        fitted(text, x, DECAY[: len(x)])


def test_redundant_parameters_are_named_and_the_others_keep_their_errors():
    plain, redundant = fitted(EXPONENTIAL, X, DECAY), fitted("a*exp(-(x - t0)/tau) + c", X, DECAY)
    assert (redundant.failure, redundant.cov_factor.shape) == (None, (4, 3))
    assert "can't tell a and t0 apart" in redundant.notices[0]
    assert redundant.without_error.tolist() == [True, True, False, False]
    assert redundant.theta == close(np.insert(plain.theta, 1, 0), rel=1e-8)
    assert standard_errors(redundant, 30)[2:] == close(standard_errors(plain, 30)[1:], rel=1e-8)


def test_too_few_distinct_x_leave_parameters_undetermined():
    fit = fitted(EXPONENTIAL, np.repeat([1.0, 2.0], 15), DECAY)
    assert fit.failure is None
    assert "can't tell a, tau and c apart" in fit.notices[0]
    assert fit.cost == close(15 * (DECAY[:15].var() + DECAY[15:].var()))


def test_a_term_that_is_absent_leaves_its_shape_undetermined():
    assert "don't determine tau:" in fitted(EXPONENTIAL, X, DECAY, holds={"a": 0}).notices[0]
    fit = fitted("a*exp(-x/s) + b*sin(w*x)", X, 5 * np.exp(-X / 3))
    assert fit.failure is None
    assert "don't determine w:" in fit.notices[0]


def test_a_rival_minimum_is_mentioned():
    twins = np.exp(-((X - 2.5) ** 2)) + 0.99 * np.exp(-((X - 7.5) ** 2))
    fit = fitted("h*exp(-(x - m)^2)", X, twins)
    assert fit.theta[1] == close(2.5, rel=1e-3)
    assert "another minimum fits nearly as well" in fit.notices[0]
    assert "m=7.49" in fit.notices[0] or "m=7.5" in fit.notices[0]


def test_a_start_on_a_plateau_is_blamed():
    assert fitted(EXPONENTIAL, X, DECAY, start={"a": 1, "tau": 1e-9, "c": 0}).failure.message.startswith(
        "from this start"
    )


def test_a_factor_may_be_as_small_as_a_double_allows():
    years = np.arange(1991.0, 2021)
    counts = 2 ** ((years - 1991) / 2.2) * (1 + NOISE)
    far, near = fitted("a*2^(x/T)", years, counts), fitted("a*2^(x/T)", years - 1991, counts)
    assert far.failure is None
    assert far.theta == close([near.theta[0] * 2 ** (-1991 / near.theta[1]), near.theta[1]], rel=1e-6)


@pytest.mark.parametrize("seed", [0, 38, 41])
def test_a_sine_that_passes_on_noise_draws_the_curve_that_it_scored(seed):
    """At two rows a cycle the amplitude can grow without end, until rounding hides that it is moving."""
    x, y = np.linspace(0, 10, 6), np.random.default_rng(seed).normal(size=6)
    fit = fitted("sine", x, y)
    if fit.failure is None:
        amplitude, period, phase, c = fit.theta
        assert 0 < amplitude < 1e6
        assert np.sum((amplitude * np.sin(2 * np.pi * x / period + phase) + c - y) ** 2) == close(fit.cost, rel=1e-6)


def test_a_step_in_noise_is_not_blamed_on_the_domain():
    fits = [fitted("4pl", X[1:11], np.random.default_rng(seed).normal(size=10)) for seed in range(12)]
    assert not [fit.failure.message for fit in fits if fit.failure and "domain" in fit.failure.message]


def test_a_named_curve_keeps_its_form_where_the_data_leave_it_open():
    amplitude, period, _, _ = fitted("sine", 1.0 + np.arange(30) % 3, 1 + X / 5).theta
    assert min(amplitude, period) > 0
