"""Levenberg-Marquardt on a batch, against scipy and known minima."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fitcli.core.solvers.marquardt import Box, Quadratics, back_substitute, minimise, triangulate
from tests.support import close


@given(st.integers(0, 10**6), st.integers(1, 5))
@settings(max_examples=20)
def test_the_batch_solves_bounded_linear_problems_as_scipy_does(seed, count):
    from scipy.optimize import lsq_linear

    rng = np.random.default_rng(seed)
    x, y = rng.normal(size=(count, 9, 4)) * 10 ** rng.uniform(-3, 3, (count, 1, 1)), rng.normal(size=(9, 4))
    box = Box(np.where(rng.random(count) < 0.5, 0.0, -np.inf), np.full(count, np.inf))

    def objective(points, problems):
        residuals = y[:, problems] - np.einsum("pnk,pk->nk", x[..., problems], points)
        return Quadratics(points, (residuals**2).sum(0), triangulate(np.vstack([x[..., problems], residuals[None]])))

    with np.errstate(all="ignore"):
        at, _ = minimise(objective, objective(np.zeros((count, 4)), np.arange(4)), box, most_steps=60, share=1e-16)
    assert at.costs == close([2 * lsq_linear(x[..., k].T, y[:, k], box, "bvls").cost for k in range(4)], rel=1e-9)


@pytest.mark.parametrize("size", [1e-250, 1.0, 1e250])
def test_a_column_whose_squares_are_not_doubles_is_solved_for(size):
    x, y = np.arange(5.0), np.array([1, 3, 2, 5, 4.0])
    with np.errstate(all="ignore"):
        steps = back_substitute(triangulate(np.array([x * size, np.ones(5), y])[..., None]))
    assert steps[:, 0] * [size, 1] == close(np.polyfit(x, y, 1))


@pytest.mark.parametrize("count", [1, 500])
def test_rosenbrocks_valley_is_followed_to_its_end_in_a_small_batch_and_a_large_one(count):
    def objective(points, problems):
        (a, b), zeros = points, np.zeros(len(problems))
        columns = np.array([[-20 * a, zeros + 1], [zeros + 10, zeros], [10 * (a**2 - b), 1 - a]])
        return Quadratics(points, (columns[-1] ** 2).sum(0), triangulate(columns))

    starts, box = np.random.default_rng(0).uniform(-3, 3, (2, count)), Box(np.full(2, -np.inf), np.full(2, np.inf))
    with np.errstate(all="ignore"):
        at, _ = minimise(objective, objective(starts, np.arange(count)), box, most_steps=60, reach=0.1)
    assert at.points.ravel() == close(np.ones(2 * count))
