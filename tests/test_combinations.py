"""Every family with every kind of predictor, of standard error and of grouping, against one plain oracle.

The oracle knows only each family's mean and variance. It solves Σ Jᵀ V⁻¹ (y − μ) = 0 by Fisher scoring, with the
Jacobian J by finite differences, and writes out each sandwich as the textbooks do.
"""

from itertools import product

import numpy as np
import pytest
from scipy import optimize, special

import fitcli
from fitcli.core.families.registry import FAMILIES
from tests.support import close

PREDICTORS = ("terms", "curve", "absorbed effects")
ERRORS = {
    "classical": {},
    "hc1": {"se": "hc1"},
    "hc3": {"se": "hc3"},
    "hac": {"se": "hac:3"},
    "cluster": {"cluster": "c"},
    "two-way": {"cluster": "c,d"},
}
GROUPINGS = {"all rows": {}, "by": {"by": "g"}, "shared": {"by": "g", "share": "b"}}

# The pairs that are refused, and some words of the reason. Everything else must agree with the oracle.
REFUSED = {
    **{(family, "absorbed effects"): "for least squares" for family in FAMILIES if family != "linear"},
    ("multinomial", "curve"): "--curve can't apply",
    ("multinomial", "hc3"): "no single leverage",
    ("absorbed effects", "hc3"): "leverage is not known",
    ("negbin", "shared"): "--share can't apply",
    ("terms", "shared"): "--curve",
    ("absorbed effects", "shared"): "--curve",
}

ROWS = 240
RANDOM = np.random.default_rng(8)
COLUMNS = {
    "x": RANDOM.uniform(0.1, 4, ROWS),
    "g": np.repeat(["p", "q"], ROWS // 2),
    **{name: RANDOM.integers(count, size=ROWS) for name, count in (("c", 30), ("d", 25), ("f", 4))},
}
SHARE = 0.8 * COLUMNS["x"] / (1 + COLUMNS["x"])
TARGETS = {
    "linear": 5 * SHARE + RANDOM.normal(size=ROWS) * SHARE,
    "logistic": RANDOM.binomial(1, SHARE),
    "probit": RANDOM.binomial(1, SHARE),
    "poisson": RANDOM.poisson(9 * SHARE),
    "negbin": RANDOM.poisson(9 * SHARE * RANDOM.gamma(2, 1 / 2, ROWS)),
    "gamma": RANDOM.gamma(4, SHARE),
    "multinomial": RANDOM.binomial(2, SHARE),
}
INVERSE_LINKS = {"linear": lambda z: z, "logistic": special.expit, "probit": special.ndtr}


def variances(family, mean, shape):
    """(rows, outputs, outputs), up to any dispersion."""
    if family == "multinomial":
        return mean[:, :, None] * (np.eye(2) - mean[:, None, :])
    of_mean = {"linear": 1 + 0 * mean, "poisson": mean, "negbin": mean + mean**2 / shape, "gamma": mean**2}
    return of_mean.get(family, mean * (1 - mean))[:, :, None]


def mean_and_start(family, predictor, data, is_shared):
    """μ as (rows, outputs) for some θ, a θ to start from, and the names of the parameters that are reported."""
    x, top = data["x"], data["y"].mean() * 1.4
    if predictor == "curve" and is_shared:
        is_q = data["g"] == "q"
        return (lambda t: (np.where(is_q, t[1], t[0]) * x / (t[2] + x))[:, None]), [top, top, 1], ["a[p]", "a[q]", "b"]
    if predictor == "curve":
        return (lambda t: (t[0] * x / (t[1] + x))[:, None]), [top, 1], ["a", "b"]
    if predictor == "absorbed effects":
        return (lambda t: (t[0] * x + t[1:][data["f"]])[:, None]), [0] * 5, ["x"]
    if family == "multinomial":
        names = ["1:intercept", "1:x", "2:intercept", "2:x"]
        return (lambda t: special.softmax([0 * x, t[0] + t[1] * x, t[2] + t[3] * x], 0)[1:].T), [0] * 4, names
    inverse_link = INVERSE_LINKS.get(family, np.exp)
    start = [0 if family in INVERSE_LINKS else np.log(top), 0]
    return (lambda t: inverse_link(t[0] + t[1] * x)[:, None]), start, ["intercept", "x"]


def likeliest_shape(y, mean):
    def derivative(shape):
        gammas = special.digamma(y + shape) - special.digamma(shape)
        return np.sum(gammas + np.log(shape / (shape + mean)) + (mean - y) / (shape + mean))

    return optimize.brentq(derivative, 0.05, 100)


def oracle(family, predictor, errors, data, is_shared):
    """Each reported parameter's estimate and standard error."""
    mean_at, theta, names = mean_and_start(family, predictor, data, is_shared)
    y = np.eye(3)[data["y"], 1:] if family == "multinomial" else data["y"][:, None]
    theta, shape = np.array(theta, float), 1.0
    for _ in range(100):
        steps = 1e-6 * np.eye(len(theta))
        jacobian = np.stack([(mean_at(theta + step) - mean_at(theta - step)) / 2e-6 for step in steps], axis=-1)
        whiten = np.linalg.inv(np.linalg.cholesky(variances(family, mean_at(theta), shape)))
        jacobian, residuals = whiten @ jacobian, (whiten @ (y - mean_at(theta))[..., None])[..., 0]
        bread = np.linalg.inv(np.einsum("rop,roq->pq", jacobian, jacobian))
        gradients = np.einsum("rop,ro->rp", jacobian, residuals)
        theta = theta + (step := bread @ gradients.sum(axis=0)) / 2
        shape = likeliest_shape(y, mean_at(theta)) if family == "negbin" else shape
        if np.abs(step).max() < 1e-9:
            break
    rows, spare = len(y), len(y) - len(theta)

    def by_cluster(codes):
        sums = np.array([gradients[codes == code].sum(axis=0) for code in np.unique(codes)])
        return sums.T @ sums

    if errors == "classical":
        meat = np.linalg.inv(bread) * (np.sum(residuals**2) / spare if family in ("linear", "gamma") else 1)
    elif errors == "hc3":
        adjusted = gradients / (1 - np.einsum("rop,pq,roq->r", jacobian, bread, jacobian))[:, None]
        meat = adjusted.T @ adjusted
    elif errors in ("hc1", "hac"):
        lags = np.abs(np.subtract.outer(range(rows), range(rows)))
        meat = gradients.T @ np.maximum(1 - lags / (4 if errors == "hac" else 1), 0) @ gradients * rows / spare
    else:
        meat, clusters = by_cluster(data["c"]), len(set(data["c"]))
        if errors == "two-way":
            meat += by_cluster(data["d"]) - by_cluster(data["c"] * 100 + data["d"])
            clusters = min(clusters, len(set(data["d"])))
        meat *= clusters / (clusters - 1) * (rows - 1) / spare
    std_errors = np.sqrt(np.diagonal(bread @ meat @ bread)[: len(names)])
    return dict(zip(names, zip(theta, std_errors, strict=False), strict=False))


@pytest.mark.parametrize("combination", list(product(FAMILIES, PREDICTORS, ERRORS, GROUPINGS)), ids=", ".join)
def test_a_combination_agrees_with_the_oracle_or_is_refused(combination):
    family, predictor, errors, grouping = combination
    data = COLUMNS | {"y": TARGETS[family]}
    model = {"terms": {"formula": "y ~ x"}, "curve": {"target": "y", "curve": "a*x/(b + x)"}}
    options = model.get(predictor, {"formula": "y ~ x | f"}) | ERRORS[errors] | GROUPINGS[grouping]
    options |= {"family": family, "ci": "wald"}
    if reasons := [words for pair, words in REFUSED.items() if set(pair) <= set(combination)]:
        with pytest.raises(fitcli.FitError) as refusal:
            fitcli.fit(data, **options)
        assert any(words in f"{refusal.value} {refusal.value.hint}" for words in reasons)
        return
    document = fitcli.fit(data, **options).to_dict()
    for fit in document.get("groups", [document]):
        rows = data["g"] == fit["group"] if "group" in fit else slice(None)
        own = {name: values[rows] for name, values in data.items()}
        expected = oracle(family, predictor, errors, own, is_shared=grouping == "shared")
        found = {
            (f"{row['class']}:" if "class" in row else "") + row["term"]: (row["estimate"], row["std_error"])
            for row in fit["coefficients"]
        }
        assert found == {name: close(pair, 1e-5) for name, pair in expected.items()}
