"""Quantiles against numpy's, whose default is R's."""

import numpy as np
import pytest

from fitcli.core.numerics import order
from fitcli.core.numerics.order import quantiles
from tests.core.designs import design, in_batches
from tests.support import close

SHARES = [0, 0.001, 0.25, 0.5, 0.75, 1]
KINDS = {
    "continuous": lambda random, size: random.standard_cauchy(size),
    "sorted": lambda random, size: np.sort(random.normal(size=size)),
    "two values in turn": lambda random, size: np.arange(size) % 2.0,
    "ties": lambda random, size: random.poisson(3, size) / 10,
}


def found(y, weights, weighted, shares=SHARES):
    rows = in_batches(design([np.ones(len(y))]), y, weights, batch_rows=7000)
    return quantiles(rows, lambda batch: batch.y, shares, weighted)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("size", [1, 2, 9, 60_000])
def test_quantiles_are_exact(kind, size):
    random = np.random.default_rng(size)
    y, counts = KINDS[kind](random, size), random.integers(1, 4, size)
    assert found(y, counts / 1.0, weighted=False) == close(np.quantile(y, SHARES), rel=1e-13)
    repeated = np.quantile(np.repeat(y, counts), SHARES, method="averaged_inverted_cdf")
    assert found(y, counts / 10, weighted=True) == close(repeated, rel=1e-13)


def test_a_heavy_row_that_the_sample_misses_is_still_found():
    y, weights = np.arange(60_000.0), np.ones(60_000)
    weights[59_001] = 1e6
    assert found(y, weights, weighted=True, shares=[0.5]) == [59_001]


def test_few_of_many_rows_are_held(monkeypatch):
    held, quantile = [], order._quantile
    monkeypatch.setattr(order, "_quantile", lambda kept, *rest: held.append(len(kept.values)) or quantile(kept, *rest))
    assert found(np.arange(300_001.0), None, weighted=False, shares=[0.5]) == [150_000]
    assert max(held) < 30_000
