"""The F test of all the terms follows the kind of errors."""

import numpy as np
from scipy import stats

import fitcli
from tests.support import close, column, table

RANDOM = np.random.default_rng(12)
A, B, NOISE = RANDOM.normal(size=(3, 120))


def said(result, words):
    return any(words in notice for notice in result.notices)


def test_the_overall_f_uses_the_robust_covariance():
    x, y = np.column_stack([np.ones(120), A, B]), 1 + 0.3 * A + NOISE * np.exp(B)
    bread = np.linalg.inv(x.T @ x)
    theta = bread @ x.T @ y
    scores = x * ((y - x @ theta) / (1 - np.einsum("ij,jk,ik->i", x, bread, x)))[:, None]
    covariance = (bread @ scores.T @ scores @ bread)[1:, 1:]
    expected = theta[1:] @ np.linalg.solve(covariance, theta[1:]) / 2
    metrics = fitcli.fit({"a": A, "b": B, "y": y}, robust=True).metrics
    assert [metrics["f_statistic"], metrics["f_p_value"]] == close([expected, stats.f.sf(expected, 2, 117)], 1e-9)


def test_with_known_errors_the_f_of_one_term_is_its_z_squared(cli):
    found = cli.json("fit -x a --sigma s", table(a=A, s=1 + B**2, y=0.3 * A + 5 * NOISE))
    expected = [column(found, "statistic")[1] ** 2, column(found, "p_value")[1]]
    assert [found["metrics"]["f_statistic"], found["metrics"]["f_p_value"]] == close(expected, 1e-9)


def test_too_few_clusters_for_the_terms_give_no_f():
    found = fitcli.fit({"g": np.arange(120) % 2, "a": A, "b": B, "y": NOISE}, cluster="g")
    assert np.isnan(found.metrics["f_statistic"]) and said(found, "only 2 clusters")
