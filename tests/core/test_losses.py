"""Every registered loss, against a definition that is written here and shares nothing with the package."""

import numpy as np
import pytest
from scipy import optimize, special, stats

import fitcli
from fitcli.core.families.family import LossSettings
from fitcli.core.families.registry import FAMILIES, LOSSES
from fitcli.core.numerics.double_double import DoubleDouble
from fitcli.dataset.design import Design
from fitcli.dataset.read import read
from fitcli.fitting.models import build_model, model_class
from fitcli.fitting.planning import plan_models
from fitcli.formula.terms import Formula
from fitcli.options.commands import FitOptions
from fitcli.options.option import checked, declared
from fitcli.options.spec import Source, Spec, single_model
from tests.support import close

SETTINGS = {"quantile": 0.8, "delta": 0.7}
THETA = 2.5  # no option sets it, so a fit has its own


def cross_entropy(z, y):
    scores = np.vstack([np.zeros(len(y)), z])
    return special.logsumexp(scores, axis=0) - scores[y.astype(int), np.arange(len(y))]


def negative_binomial(z, y, theta=THETA):
    return stats.nbinom.logpmf(y, theta, theta / (theta + y)) - stats.nbinom.logpmf(
        y, theta, theta / (theta + np.exp(z))
    )


# The cost of each row at a score z. A new loss needs a line here, and nothing else in this file.
DEFINITIONS = {
    ("linear", "squared"): lambda z, y: (y - z) ** 2 / 2,
    ("linear", "absolute"): lambda z, y: abs(y - z),
    ("linear", "quantile"): lambda z, y: np.maximum(0.8 * (y - z), -0.2 * (y - z)),
    ("linear", "huber"): lambda z, y: special.huber(0.7, y - z),
    ("logistic", "log"): lambda z, y: -y * special.log_expit(z) - (1 - y) * special.log_expit(-z),
    ("logistic", "squared"): lambda z, y: (special.expit(z) - y) ** 2 / 2,
    ("poisson", "deviance"): lambda z, y: special.kl_div(y, np.exp(z)),
    ("probit", "log"): lambda z, y: -y * stats.norm.logcdf(z) - (1 - y) * stats.norm.logsf(z),
    ("negbin", "deviance"): negative_binomial,
    ("gamma", "deviance"): lambda z, y: stats.expon.logpdf(y, scale=y) - stats.expon.logpdf(y, scale=np.exp(z)),
    ("multinomial", "log"): cross_entropy,
}

RANDOM = np.random.default_rng(3)
A, B = RANDOM.normal(size=(2, 91))
TARGETS = {
    "linear": 1 + A - B / 2 + RANDOM.standard_t(2, 91),
    "logistic": (A - B + 2 * RANDOM.normal(size=91) > 0) * 1.0,
    "poisson": RANDOM.poisson(np.exp(0.5 + A / 2)) * 1.0,
    "multinomial": np.argmax(np.array([0 * A, A, B]) + RANDOM.gumbel(size=(3, 91)), axis=0) * 1.0,
    "negbin": RANDOM.poisson(np.exp(1 + A / 2) * RANDOM.gamma(2, 0.5, 91)) * 1.0,
    "gamma": RANDOM.gamma(2, np.exp(A / 2)),
}
TARGETS["probit"] = TARGETS["logistic"]


def options_of(family, loss):
    settings = {name: value for name, value in SETTINGS.items() if name in LOSSES[family, loss].settings_used}
    return {"family": family, "loss": loss, **settings}


def loss_of(family, loss):
    return LOSSES[family, loss](LossSettings(**SETTINGS, theta=THETA))


def methods_of(family, loss):
    return model_class(Spec(family_name=family).with_loss(loss_of(family, loss)), Formula((), intercept=True)).methods


def defined_cost(key, theta, settings):
    z = np.squeeze(theta.reshape(-1, 3) @ [np.ones(91), A, B])
    return DEFINITIONS[key](z, TARGETS[key[0]], **settings).mean()


def optimum(key, settings):
    """By a search that uses no derivative, restarted until it gains nothing."""
    theta, cost = np.zeros(6 if key[0] == "multinomial" else 3), np.inf
    while True:
        limits = {
            "xatol": 1e-9,
            "fatol": 1e-14,
            "maxfev": 20_000,
            "initial_simplex": theta + np.eye(len(theta) + 1)[:, 1:],
        }
        found = optimize.minimize(
            lambda at: defined_cost(key, at, settings), theta, method="Nelder-Mead", options=limits
        )
        if found.fun > cost - 1e-13:
            return theta, cost
        theta, cost = found.x, found.fun


def test_every_loss_has_a_definition():
    assert set(DEFINITIONS) == set(LOSSES)


@pytest.mark.parametrize("key", LOSSES, ids="-".join)
def test_every_solver_finds_the_optimum_of_every_loss_that_it_accepts(key):
    data = {"a": A, "b": B, "y": TARGETS[key[0]]}
    metrics = fitcli.fit(data, **options_of(*key)).metrics
    theta, cost = optimum(key, {"theta": metrics["theta"]} if "theta" in metrics else {})
    for method in methods_of(*key):
        found = fitcli.fit(data, method=method, **options_of(*key))
        assert (found.status, found.cost) == ("converged", close(cost, 1e-8)), method
        assert list(found.estimates.values()) == close(theta.tolist(), 0, 1e-5), method


@pytest.mark.parametrize("key", LOSSES, ids="-".join)
def test_the_stated_properties_of_a_loss_are_true(key):
    loss, y = loss_of(*key), np.resize(TARGETS[key[0]], 4001)
    z = np.linspace(-12, 12, 4001) + (y if FAMILIES[key[0]].is_in_units_of_y else 0)
    z = z if FAMILIES[key[0]].has_one_predictor else np.array([z, z])
    assert loss.value(z, y) == close(DEFINITIONS[key](z, y), 1e-9, 1e-12)
    curvature = loss.hessian(z, y)
    curvature = curvature if curvature.ndim == 1 else np.linalg.eigvalsh(curvature.T)
    assert loss.is_convex == (curvature.min() >= -1e-15)
    assert loss.is_quadratic == bool((curvature == 1).all())
    assert loss.is_smooth == curvature.any()
    if loss.greatest_curvature is not None:
        assert 0.99 * loss.greatest_curvature < curvature.max() <= loss.greatest_curvature * (1 + 1e-12)


@pytest.mark.parametrize("key", [key for key in LOSSES if key[0] in ("logistic", "multinomial")], ids="-".join)
def test_no_score_overflows_a_loss_of_classes(key):
    loss, z = loss_of(*key), np.array([-1e300, -800, 800, 1e300])
    z = z if FAMILIES[key[0]].has_one_predictor else np.array([z, -z])
    for y in (np.zeros(4), np.ones(4)):
        with np.errstate(over="raise", invalid="raise"):
            assert all(np.isfinite(part(z, y)).all() for part in (loss.value, loss.gradient, loss.hessian))


@pytest.mark.parametrize("key", [key for key in LOSSES if loss_of(*key).is_smooth], ids="-".join)
def test_the_objective_has_the_gradient_and_hessian_of_its_cost(key):
    data = {"a": A + 5, "g": np.resize(["p", "q", "r"], 91), "w": 1 + B**2, "y": TARGETS[key[0]]}
    given = checked(
        declared(FitOptions), {"features": "poly(a,2) + g + a:g", "weights": "w", "l2": 3, **options_of(*key)}
    )
    table = Source(data).open()
    (spec,), plan = plan_models(table, [single_model(given)])
    model = build_model(spec, Design.of(read(table, plan)))
    objective, size = model.objective, len(model.names)
    point, steps = np.cos(np.arange(size)) / 10, 1e-6 * np.eye(size)

    def difference(function):
        return np.array([(function(DoubleDouble(point + s)) - function(DoubleDouble(point - s))) / 2e-6 for s in steps])

    assert objective.gradient(DoubleDouble(point)) == close(difference(objective.cost), 1e-5, 1e-6)
    assert objective.hessian(point) == close(difference(objective.gradient), 1e-5, 1e-6)
