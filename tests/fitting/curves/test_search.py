"""Finding the minimum with no start, and choosing among the answers that are equal."""

import re

import numpy as np
import pytest
from scipy.special import erfc, voigt_profile

from tests.fitting.curves.planted import TUNED, UNSEEN, plant
from tests.fitting.curves.support import fitted, standard_errors
from tests.support import close

FAMILIES = TUNED | UNSEEN
X = np.linspace(0, 10, 60)
NOISE = np.random.default_rng(0).normal(0, 0.01, len(X))


@pytest.mark.parametrize("name", FAMILIES)
def test_planted_curves_are_recovered_in_any_units(name):
    for turn in range(2):
        planted = plant(FAMILIES[name], np.random.default_rng([3, turn, *name.encode()]))
        fit = fitted(planted.formula, planted.columns, planted.y)
        assert fit.failure is None
        assert np.sum((planted.curve(fit.theta) - planted.y) ** 2) <= planted.least_squares() * (1 + 1e-6)


@pytest.mark.parametrize(
    ("text", "y", "canonical"),
    [
        ("gaussian", -2 * np.exp(-((X - 4) ** 2) / 2) + 1, [-2, 4, 1, 1]),
        ("4pl", 1 + 2 / (1 + (X / 3) ** 2), [3, 1, 3, -2]),
        ("sine", -2 * np.sin(3 * X + 1) + 5, [2, 2 * np.pi / 3, 1 - np.pi, 5]),
        ("lorentzian", -2 / (1 + ((X - 4) / 0.5) ** 2) + 1, [-2, 4, 0.5, 1]),
        ("biexponential", 3 * np.exp(-X / 3) + 5 * np.exp(-X / 0.5) + 1, [5, 0.5, 3, 3, 1]),
        ("gompertz", 4 * np.exp(-np.exp(-0.8 * (X - 4))), [4, 0.8, 4]),
        ("broken-stick", np.where(X < 4, 2 + (X - 4), 2 - 3 * (X - 4)), [2, 1, 4, -3]),
        ("5pl", 9 - 8 / (1 + (X / 3) ** 3) ** 0.5, [9, 1, 3, 3, 0.5]),
        ("a*erfc((x - m)/s) + c", 2 * erfc((X - 4) / 1.5) + 1, [2, 4, 1.5, 1]),
        ("min(a + b*x, top)", np.minimum(1 + X, 7), [1, 1, 7]),
        ("a*voigt(x - m, s, g)", 9 * voigt_profile(X - 4, 0.5, 0.7), [9, 4, 0.5, 0.7]),
        ("a*tanh((x - m)/w)", 2 * np.tanh((X - 4) / -2), [-2, 4, 2]),
        ("a*cos(w*(x - s))", 2 * np.cos(2 * (X - 7)), [2, 2, 7 - 2 * np.pi]),
        ("a*sin(k*x + f)^2 + c", -2 * np.sin(X + 2) ** 2 + 3, [2, 1, 2 - np.pi / 2, 1]),
        ("a*exp(-x/s) + b*exp(-x/t)", 3 * np.exp(-X / 4) + 5 * np.exp(-X / 0.5), [5, 0.5, 3, 4]),
        (
            "a*exp(-((x - m)/s)^2) + b*exp(-((x - n)/t)^2)",
            3 * np.exp(-((X - 7) ** 2)) + np.exp(-(((X - 2) / 1.5) ** 2)),
            [1, 2, 1.5, 3, 7, 1],
        ),
    ],
)
def test_the_canonical_form_is_given(text, y, canonical):
    fit = fitted(text, X, y + NOISE)
    assert fit.theta == close(canonical, rel=0.02)
    assert not [notice for notice in fit.notices if "exactly the same curve" not in notice]


ORAL = 10 * 1.5 / (1.5 - 0.2) * (np.exp(-0.2 * X) - np.exp(-1.5 * X))
RISING = 1 + 6 / (1 + (3 / (X + 1e-9)) ** 3)


@pytest.mark.parametrize(
    ("text", "y", "canonical", "other"),
    [
        ("a*ka/(ka - ke)*(exp(-ke*x) - exp(-ka*x))", ORAL, [10, 1.5, 0.2], [10 * 1.5 / 0.2, 0.2, 1.5]),
        ("ka/(v*(ka - ke))*(exp(-ke*x) - exp(-ka*x))", ORAL, [1.5, 0.1, 0.2], [0.2, 0.1 * 0.2 / 1.5, 1.5]),
        ("a + (b - a)/(1 + (x/ec50)^h)", RISING, [7, 1, 3, 3], [1, 7, 3, -3]),
        ("a + (b - a)/(1 + 9*(x/ec90)^h)", RISING, [7, 1, 3 * 9 ** (1 / 3), 3], [1, 7, 3 / 9 ** (1 / 3), -3]),
        ("a*exp(-x/s) + b*exp(-x/t)", 3 * np.exp(-X / 4) + 5 * np.exp(-X / 0.5), [5, 0.5, 3, 4], [3, 4, 5, 0.5]),
    ],
)
def test_an_exact_tie_is_told_with_the_start_that_gives_it(text, y, canonical, other):
    fit = fitted(text, X, y + NOISE)
    assert fit.theta == close(canonical, rel=0.02)
    (notice,) = fit.notices
    start = {name: float(value) for name, value in re.findall(r"(\w+)=([^,]+)", notice)}
    assert fitted(text, X, y + NOISE, start=start).theta == close(other, rel=0.02)


@pytest.mark.parametrize(("text", "y"), [("a*exp(-((x - m)/s)^2)", np.exp(-((X - 4) ** 2))), ("4pl", RISING)])
def test_a_tie_of_signs_alone_or_in_a_named_curve_is_not_told(text, y):
    assert not fitted(text, X, y + NOISE).notices


def test_a_jump_is_put_between_the_right_rows():
    y = 1 + 2 * (X > 6.3) + NOISE
    fit = fitted("c + a*(x > k)", X, y)
    assert fit.theta[:2] == close([y[X < 6.3].mean(), y[X > 6.3].mean() - y[X < 6.3].mean()])
    assert ((fit.theta[2] < X) == (X > 6.3)).all()
    assert "a jump fits as well anywhere between two rows" in fit.notices[0]


def test_a_jump_is_placed_among_all_of_many_rows_and_counts_as_a_parameter():
    random = np.random.default_rng(0)
    x = np.sort(random.uniform(0, 10, 60_000))
    y = (x > 6.3) + random.normal(0, 0.5, len(x))
    before, counts = np.cumsum(y)[:-1], np.arange(1, len(x))
    explained = before**2 / counts + (y.sum() - before) ** 2 / counts[::-1]
    order = random.permutation(len(x))
    fit = fitted("c + a*(x > k)", x[order], y[order], batch_rows=9000)
    assert np.searchsorted(x, fit.theta[2]) == counts[explained.argmax()]
    assert fit.cov_factor.shape == (3, 3)


def test_a_wave_has_its_slowest_alias_unless_it_is_started_at_another():
    x = np.arange(60.0)
    y = np.sin(5.5 * x) + NOISE
    assert fitted("a*sin(w*x)", x, y).theta == close([-1, 2 * np.pi - 5.5], rel=0.01)
    assert fitted("a*sin(w*x)", x, y, start={"w": 5.51}).theta == close([1, 5.5], rel=0.01)
    assert fitted("a*sin(w*x)", x, y, bounds={"w": (5, 6)}).theta == close([1, 5.5], rel=0.01)


def test_a_start_says_which_of_the_equal_answers_is_meant():
    y = 3 * np.exp(-X / 4) + 5 * np.exp(-X / 0.5) + NOISE
    for start in ({"s": 5}, {"a": 1, "s": 5, "b": 1, "t": 1}):
        assert fitted("a*exp(-x/s) + b*exp(-x/t)", X, y, start=start).theta == close([3, 4, 5, 0.5], rel=0.02)


def test_a_named_curve_is_canonical_whatever_the_start():
    fit = fitted("4pl", X, 1 + 2 / (1 + (X / 3) ** 2), start={"top": 1, "bottom": 3, "ec50": 2, "hill": 1})
    assert fit.theta == close([3, 1, 3, -2])


def test_a_full_start_keeps_to_its_local_minimum():
    fit = fitted("a*sin(w*x)", X, np.sin(3 * X) + NOISE, start={"a": 1, "w": 1.3})
    assert fit.failure is None
    assert 1 < fit.theta[1] < 1.6
    assert fit.history.thetas[0].tolist() == [1, 1.3]
    assert (np.diff(fit.history.costs) <= 1e-12).all()


def test_a_wave_is_found_on_raw_time_stamps():
    amplitude, period, phase, _ = fitted("sine", 1.7e9 + 60 * X, 2 * np.sin(2 * X) + NOISE).theta
    assert [amplitude, period] == close([2, 60 * np.pi], rel=0.01)
    assert abs(phase) <= np.pi


def test_a_minimum_at_a_corner_is_an_answer():
    y = np.abs(X - X[20]) - 0.5 * (X[20] == X)
    fit = fitted("a*abs(x - m) + c", X, y)
    slope, intercept = np.polyfit(np.abs(X - X[20]), y, 1)
    assert fit.failure is None
    assert fit.theta == close([slope, X[20], intercept], rel=1e-8)


@pytest.mark.parametrize("offset", [0, 600])
def test_many_rows_in_batches_give_the_answer_of_their_means(offset):
    """Each x has the same deviations about its mean, so least squares on the 60 means has the same minimum."""
    means, deviations = 5 * np.exp(-X / 3) + 1 + NOISE, np.tile([-0.3, 0.3], 500)
    rows = np.random.default_rng(1).permutation(len(X) * len(deviations))
    x, y = np.repeat(X + offset, len(deviations))[rows], (means[:, None] + deviations).ravel()[rows]
    few, many = fitted("a*exp(-x/tau) + c", X + offset, means), fitted("a*exp(-x/tau) + c", x, y, batch_rows=7000)
    assert many.theta == close(few.theta, rel=1e-6)
    assert many.cost == close(1000 * few.cost + 0.09 * len(y))
    unit_errors = standard_errors(few, len(X)) / np.sqrt(few.cost / 57)
    assert np.linalg.norm(many.cov_factor, axis=1) == close(unit_errors / np.sqrt(1000), rel=1e-4)


def test_a_narrow_peak_and_a_fast_wave_are_found_among_many_rows():
    x = np.linspace(0, 100, 60_000)
    noise = np.random.default_rng(2).normal(0, 0.1, len(x))
    peak = fitted("gaussian", x, 3 * np.exp(-((x - 40) ** 2) / (2 * 0.03**2)) + noise, batch_rows=9000)
    assert peak.theta[:3] == close([3, 40, 0.03], rel=0.05)
    wave = fitted("sine", x, np.sin(2 * np.pi * x / 0.008) + noise, batch_rows=9000)
    assert wave.theta[:2] == close([1, 0.008], rel=0.01)


@pytest.mark.parametrize("seed", [11, 47, 65])
def test_a_faint_bend_is_put_in_the_best_of_all_the_gaps(seed):
    random = np.random.default_rng(seed)
    x = np.sort(random.uniform(0, 10, 150))
    y = x + abs(x - random.uniform(2, 8)) / 2 + random.normal(0, 0.6, 150)
    bends = np.append(x[1:-1], np.linspace(x[1], x[-2], 300))
    lowest = min(np.linalg.lstsq(np.column_stack([x**0, x, abs(x - k)]), y)[1][0] for k in bends)
    assert fitted("a + b*x + c*abs(x - k)", x, y).cost <= lowest * (1 + 1e-9)


def test_a_hold_that_narrows_the_minimum_does_not_hide_it():
    years = np.linspace(1950, 2020, 150)
    fit = fitted("P*(1 + r)^x", years, 2e-24 * 1.033**years, holds={"P": 2e-24})
    assert fit.theta == close([2e-24, 0.033], rel=1e-9)


def test_very_uneven_weights_do_not_hide_the_minimum():
    x = np.linspace(0.05, 10, 150)
    y = np.sin(2 * x + 0.15 * x**2)
    noisy = y * np.random.default_rng(0).normal(1, 0.03, 150)
    assert fitted("a*sin(w*x + k*x^2)", x, noisy, weights=y**-2).theta == close([1, 2, 0.15], rel=0.02)


def test_a_few_uneven_rows_show_a_wave_faster_than_their_usual_gap():
    x = np.array([0, 3, 4, 13, 20, 26, 35, 41, 43, 52, 59]) / 6
    y = 3 * np.exp(-x / 5) * np.cos(8 * x + 1) + 2
    assert fitted("a*exp(-x/tau)*cos(w*x + phase) + c", x, y).theta == close([3, 5, 8, 1, 2], rel=1e-7)


@pytest.mark.parametrize(("noise", "seed"), [(3, 0), (10, 3), (30, 0)])
def test_a_shape_that_the_sample_is_too_noisy_to_show_is_found_on_all_the_rows(noise, seed):
    from scipy.optimize import curve_fit

    rng = np.random.default_rng(seed)
    x = rng.uniform(0, 10, 10**6)
    y = 3 * np.exp(-x / 2) + 1 + rng.normal(0, noise, len(x))
    expected = curve_fit(lambda x, a, tau, c: a * np.exp(-x / tau) + c, x, y, [3, 2, 1], ftol=1e-14)[0]
    assert fitted("exponential", x, y).theta == close(expected, rel=1e-4)


def test_a_well_that_did_not_grow_is_given_up_after_a_few_steps():
    """Its capacity runs off to infinity, and gains a little at every step."""
    y = 0.05 + np.random.default_rng(2).normal(0, 0.003, (4, 49))
    for fit in (fitted("gompertz", np.linspace(0, 24, 49), well) for well in y[1::2]):
        assert "capacity" in fit.failure.message
        assert fit.iterations < 50
