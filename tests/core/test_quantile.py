"""The quantile solver against a general linear programme, and against sorting."""

import numpy as np
import pytest
from scipy import sparse
from scipy.optimize import linprog

from fitcli.core.numerics.matrix import Batch
from fitcli.core.solvers import quantile
from fitcli.core.solvers.quantile import solve_quantile
from tests.core.designs import design, frame_and_start, in_batches
from tests.support import close


def solved(x, y, tau, weights=None):
    fit = solve_quantile(in_batches(x, y, weights), tau, *frame_and_start(x, y, weights))
    assert fit.is_converged
    return fit


def cost(x, y, tau, weights, point):
    residuals = y - x.times(point)
    return np.sum((1 if weights is None else weights) * residuals * (tau - (residuals < 0)))


def least_cost(x, y, tau, weights):
    """By the dual programme: the most of yᵀa with Xᵀa = 0 and w(τ - 1) ≤ a ≤ wτ."""
    weights = np.ones(len(y)) if weights is None else weights
    bounds = np.column_stack([weights * (tau - 1), weights * tau])
    return -linprog(-y, A_eq=x.full(), b_eq=np.zeros(x.width), bounds=bounds).fun


def breadth_of_minimum(x, y, tau, weights, least):
    """How far the fit can move, along a direction in general position, at no cost."""
    weights = np.ones(len(y)) if weights is None else weights
    equations = sparse.hstack([x.full().T, sparse.eye(len(y)), -sparse.eye(len(y))])
    costs = np.concatenate([np.zeros(x.width), weights * tau, weights * (1 - tau)])
    direction = np.append(x.full() @ np.random.default_rng(0).normal(size=len(y)), np.zeros(2 * len(y)))
    bounds = [(None, None)] * x.width + [(0, None)] * 2 * len(y)
    ends = (linprog(sense * direction, [costs], [least + 1e-11], equations, y, bounds).fun for sense in (1, -1))
    return -sum(ends)


def made_up(seed, most_rows, least_rows=1):
    random = np.random.default_rng(seed)
    size, terms = random.integers(least_rows, most_rows), random.integers(0, 4)
    columns = random.integers(0, 4, (terms, size)) if random.random() < 0.6 else random.normal(size=(terms, size))
    columns = columns * random.choice([1, 0.1])
    levels = random.geometric(0.5, size) if random.random() < 0.5 else None
    x = design([np.ones(size), *columns] if terms == 0 or random.random() < 0.8 else columns, levels)
    noise = [
        random.integers(0, 4, size),
        random.standard_t(2, size),
        np.zeros(size),
        random.exponential(size=size) * (random.random(size) < 0.4),
    ][random.integers(4)]
    y = x.times(random.integers(-2, 3, x.width) * random.choice([0, 1, 0.3])) + noise
    weights = [None, random.integers(1, 4, size) / 10, random.lognormal(size=size)][random.integers(3)]
    return x, y, random.choice([0.5, 0.5, 0.25, 0.9, 0.01]), weights


@pytest.mark.parametrize("seed", range(120))
def test_small_tables_reach_the_minimum_and_know_if_it_is_unique(seed):
    x, y, tau, weights = made_up(seed, most_rows=25)
    fit, least = solved(x, y, tau, weights), least_cost(x, y, tau, weights)
    assert cost(x, y, tau, weights, fit.point.hi) == close(least, abs=1e-11)
    assert fit.is_unique == (breadth_of_minimum(x, y, tau, weights, least) < 1e-4)


@pytest.mark.parametrize("seed", range(30))
def test_reducing_the_rows_changes_nothing(seed, monkeypatch):
    x, y, tau, weights = made_up(seed, least_rows=2000, most_rows=3000)
    whole = solved(x, y, tau, weights)
    monkeypatch.setattr(quantile, "SAMPLE_ROWS", 100)
    monkeypatch.setattr(quantile, "_ROWS_A_TERM", 20)
    reduced = solved(x, y, tau, weights)
    assert cost(x, y, tau, weights, reduced.point.hi) == close(least_cost(x, y, tau, weights), rel=1e-9, abs=1e-9)
    assert reduced.is_unique == whole.is_unique


@pytest.mark.parametrize("kind", ["continuous", "discrete", "unequal noise"])
def test_a_large_sorted_table_with_rare_levels_is_solved_in_little_memory(kind, monkeypatch):
    random = np.random.default_rng(1)
    counts = [150_001, 49_999, 301, 5, 1]
    levels = np.repeat(np.arange(5), counts)
    y = random.normal(size=len(levels)) * (1000.0**levels if kind == "unequal noise" else 2)
    y = np.round(y) if kind == "discrete" else y
    y = y[np.lexsort([y, levels])]
    held = []
    join = Batch.joined
    monkeypatch.setattr(Batch, "joined", lambda parts: held.append(sum(len(p.y) for p in parts)) or join(parts))
    fit = solved(design([np.ones(len(y))], levels), y, 0.5)
    medians = np.array([np.median(y[levels == level]) for level in range(5)])
    assert fit.point.hi == close([medians[0], *(medians[1:] - medians[0])], rel=1e-14)
    assert fit.is_unique
    assert max(held) < 40_000


@pytest.mark.parametrize("wild", [1e6, 1e15, 1e100])
def test_the_size_of_an_outlier_changes_nothing(wild):
    random = np.random.default_rng(2)
    x = design([np.ones(101), random.normal(size=101)], levels=np.arange(101) == 100)
    y = random.normal(size=101)
    y[[3, 100]] = 100
    tame = solved(x, y, 0.5).point.hi
    y[[3, 100]] = wild
    assert solved(x, y, 0.5).point.hi[:2] == close(tame[:2], rel=1e-14)


def test_an_offset_in_y_costs_no_digits():
    random = np.random.default_rng(3)
    x, y = design([np.ones(200), random.normal(size=200)]), random.integers(0, 50, 200).astype(float)
    assert solved(x, y + 1e15, 0.3).point.hi[1] == close(solved(x, y, 0.3).point.hi[1], rel=1e-14)


@pytest.mark.parametrize(("tau", "extreme"), [(1e-14, min), (1 - 1e-14, max)])
def test_an_extreme_share_gives_the_extreme_value(tau, extreme):
    y = np.random.default_rng(4).normal(size=500)
    fit = solved(design([np.ones(500)]), y, tau)
    assert (fit.point.hi[0], fit.is_unique) == (extreme(y), True)


def test_a_flat_fit_has_a_slope_of_exactly_zero():
    random = np.random.default_rng(5)
    x = design([np.ones(500), *random.normal(size=(2, 500))])
    assert solved(x, random.choice([0.1, 0.7, 0.7, 0.7, 2], 500), 0.5).point.hi.tolist() == [0.7, 0, 0]


@pytest.mark.parametrize("size", [300, 40_000])
def test_residuals_near_the_rounding_of_y_are_still_told_apart(size):
    random = np.random.default_rng(6)
    x = design([np.ones(size), random.integers(-1000, 1000, size), random.normal(size=size)])
    noise = np.round(random.normal(size=size) * 2**10) / 2**10
    assert solved(x, noise + 2.0**32 * x.dense[1], 0.4).point.hi[::2] == close(
        solved(x, noise, 0.4).point.hi[::2], abs=2e-3
    )


@pytest.mark.parametrize("is_discrete", [False, True])
def test_a_category_of_many_levels_reaches_the_minimum(is_discrete):
    random = np.random.default_rng(7)
    x = design([np.ones(1500), random.normal(size=1500) * 1e6], random.integers(0, 90, 1500))
    y = random.poisson(3, 1500) if is_discrete else random.normal(size=1500)
    weights = random.lognormal(size=1500)
    frame, start = frame_and_start(x, y, weights)
    fit = solve_quantile(in_batches(x, y, weights), 0.7, frame, start)
    assert cost(x, y, 0.7, weights, fit.point.hi) == close(least_cost(x, y, 0.7, weights))
