import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fitcli.core.numerics.root_finding import Branches, last_holding, search_grid, stretch_ends
from tests.support import close


def solutions(function, low, high, goal):
    return Branches(function, low, high).solutions(np.array([float(goal)]))[1].tolist()


@pytest.mark.parametrize("count", [1, 7, 1000])
def test_bisection_ends_on_the_last_double_that_holds(count):
    limits = np.random.default_rng(0).uniform(1, 2, count)
    upward = last_holding(lambda x, case: x <= limits[case], np.ones(count), np.full(count, 2.0))
    downward = last_holding(lambda x, case: x >= limits[case], np.full(count, 2.0), np.ones(count))
    assert upward.tolist() == downward.tolist() == limits.tolist()


@given(st.lists(st.integers(-40, 40), min_size=1, max_size=5, unique=True), st.sampled_from([1e-9, 1, 1e9]))
def test_every_root_of_a_polynomial_inside_the_range_is_found(roots, scale):
    roots = np.sort(roots) * scale / 7

    def polynomial(x):
        return np.prod(x[:, None] - roots, axis=1)

    assert solutions(polynomial, -6 * scale, 6 * scale, 0) == close(roots.tolist(), 1e-13, 1e-13 * scale)


@pytest.mark.parametrize(
    ("function", "low", "high", "goal", "expected"),
    [
        (lambda x: (x - 1 / 3) ** 2, 0, 1, 0, [1 / 3]),
        (lambda x: (x - 1 / 3) ** 2, 0, 1, 1e-10, [1 / 3 - 1e-5, 1 / 3 + 1e-5]),
        (lambda x: (x - 1 / 3) ** 2, 0, 1, -1e-9, []),
        (np.sin, 0, 20, 0.5, [np.pi / 6 * k for k in (1, 5, 13, 17, 25, 29, 37)]),
        (np.log, 1, 2, -200, [np.exp(-200)]),
        (np.log, 1e-12, 1e3, -25, [np.exp(-25)]),
        (lambda x: np.log(x - 3), 4, 9, -20, [3 + np.exp(-20)]),
        (np.sqrt, 1, 4, 0, [0]),
        (lambda x: 1 / (x - 0.3), 0, 1, 0, []),
        (lambda x: 1 / (x - 0.3), 0, 1, 1e6, [0.300001]),
        (lambda x: x / (2 + x), 1, 9, 1, []),
        (lambda x: x / (2 + x), 1, 9, 1.5, []),
        (lambda x: x / (2 + x), 1, 9, -99, [-1.98]),
        (lambda x: x**3 - 3 * x, 1.5, 3, -1.872, [1.2]),
        (lambda x: x**3 - 3 * x, 1.5, 3, -18, []),
        (lambda x: np.log(x / 0.12) ** 2, 0.1, 10, 25, [0.12 * np.exp(5)]),
        (lambda x: 0 * x + 1, 0, 1, 1, []),
        (lambda x: 2 * x, 3, 3, 6, [3]),
    ],
    ids=[
        *("touch", "close pair", "near miss", "wave", "far down a log", "decades", "edge of a domain", "on the edge"),
        *("a pole is none", "beside a pole", "asymptote", "past an asymptote", "toward a pole", "own branch"),
        *("far branch", "the end that is nearer in value", "flat", "range of one point"),
    ],
)
def test_solutions_lie_inside_the_range_or_continue_its_branch(function, low, high, goal, expected):
    assert solutions(function, low, high, goal) == close(expected, 1e-9)


def test_each_goal_keeps_its_own_solutions():
    which, x = Branches(np.square, -2, 3).solutions(np.array([9, -1, 1, np.nan, 25]))
    assert (which.tolist(), x.tolist()) == ([0, 2, 2, 4], [3, -1, 1, 5])


def test_a_stretch_ends_where_its_own_condition_first_fails():
    lows, highs = np.array([0.5 - 1e-9, -7e5, -np.inf]), np.array([0.5 + 1e-9, np.inf, 0.9])

    def holds(x, case):
        return ((lows[case] <= x) & (x <= highs[case])) | (x > 50)

    found = stretch_ends(holds, search_grid(0, 1), np.full(3, 0.5))
    assert [ends.tolist() for ends in found] == [lows.tolist(), highs.tolist()]
