"""The lasso against its KKT conditions, checked in exact arithmetic."""

from fractions import Fraction
from itertools import product
from math import comb

import mpmath
import numpy as np
import pytest

from fitcli.core.families.registry import FAMILIES
from fitcli.core.numerics.basis import Basis, ChangeOfBasis
from fitcli.core.numerics.double_double import DoubleDouble
from fitcli.core.numerics.gram import Gram
from fitcli.core.predictors import LINEAR_PREDICTOR
from fitcli.core.solvers.active_set import quadratic_lasso
from fitcli.core.solvers.lasso import GramLasso, RowLasso
from fitcli.core.solvers.objective import RowObjective
from tests.core.designs import design, in_batches
from tests.support import close


def assert_minimum(x, y, l1, theta):
    slopes = x.T @ (y - x @ theta)
    noise = 1e-11 * np.abs(x).T @ (np.abs(y) + np.abs(x) @ np.abs(theta))
    assert (np.where(theta == 0, np.abs(slopes) - l1, np.abs(slopes - l1 * np.sign(theta))) <= noise).all()


@pytest.mark.parametrize("seed", range(100))
def test_the_kkt_conditions_hold_for_any_shape_and_scale(seed):
    random = np.random.default_rng(seed)
    size, width = random.integers(2, 40), random.integers(1, 30)
    x = random.normal(size=(size, width)) + random.choice([0, 3, 1000]) * random.normal(size=(size, 1))
    if seed % 3 == 0:
        x[:, -1] = x[:, 0] + x[:, width // 2]
    if seed % 7 == 0:
        x[:, width // 3] = 0
    y = x @ random.normal(size=width) + random.normal(size=size)
    x *= 10.0 ** random.integers(-5, 6, width) if seed % 2 else 1
    l1 = np.abs(x.T @ y).max() * 10 ** random.uniform(-7, 0) * (random.random(width) < 0.9)
    fit = quadratic_lasso(x.T @ x, x.T @ y, l1, random.normal(size=width) if seed % 5 == 0 else np.zeros(width))
    assert fit.is_converged
    assert_minimum(x, y, l1, fit.theta.hi)


@pytest.mark.parametrize(
    ("factor", "l1", "theta", "is_unique"),
    [(1, 1, [1.5, 0], False), (2, 1, [0, 0.875], True), (1, 4, [0, 0], True), (1, 0, [2, 0], False)],
)
def test_a_repeated_column_leaves_many_minima_only_at_the_same_price(factor, l1, theta, is_unique):
    x = np.array([[1.0, factor], [1, factor]])
    fit = quadratic_lasso(x.T @ x, x.T @ [1, 3], np.full(2, float(l1)), np.zeros(2))
    assert (fit.theta.hi.tolist(), fit.is_unique) == (close(theta), is_unique)


def exactly(matrix):
    high = np.array(matrix, float)
    return DoubleDouble(high, np.array(np.array(matrix, object) - np.vectorize(Fraction, [object])(high), float))


def polynomial(x, y, degree, origin):
    """The Gram and the basis of powers of x - origin, for whole numbers."""
    powers = range(degree + 1)
    columns = np.array(
        [[1, *((value - origin) ** k for k in powers), target] for value, target in zip(x, y, strict=True)], object
    )

    def change(shift):
        additions = [[comb(k, j) * shift ** (k - j) if k > j else 0 for k in powers] for j in range(degree)]
        return ChangeOfBasis(np.arange(degree), exactly(additions))

    basis = Basis(change(-origin), change(origin), True, np.zeros(degree + 1))
    return Gram(exactly(columns.T @ columns), np.array(0.0)), basis


def by_trying_every_sign(x, y, degree, l1, ridge):
    with mpmath.workdps(120):
        columns = mpmath.matrix([[value**k for k in range(degree + 1)] for value in x])
        hessian, pull = columns.T * columns + mpmath.diag([0] + [ridge] * degree), columns.T * mpmath.matrix(y)
        for signs in product([0, 1, -1], repeat=degree):
            signs = [0, *signs]
            active = [k for k, sign in enumerate(signs) if sign or k == 0]
            values = mpmath.lu_solve(
                [[hessian[j, k] for k in active] for j in active], [pull[j] - l1 * signs[j] for j in active]
            )
            theta = mpmath.matrix([values[active.index(k)] if k in active else 0 for k in range(degree + 1)])
            slopes = pull - hessian * theta
            if all(theta[k] * signs[k] > 0 if signs[k] else abs(slopes[k]) <= l1 for k in range(1, degree + 1)):
                return [float(value) for value in theta]
    raise AssertionError("no signs fit")


@pytest.mark.parametrize(("origin", "degree"), [(0, 4), (2000, 4), (1_700_000_000, 2), (10**14, 1)])
@pytest.mark.parametrize(("l1", "ridge"), [(1e-7, 0), (0.5, 0), (300, 2)])
def test_a_polynomial_far_from_zero_keeps_its_digits(origin, degree, l1, ridge):
    x = [origin + step for step in range(-10, 15)]
    y = [int(value) for value in 50 * np.sin(np.arange(25) / 4) + np.random.default_rng(0).normal(0, 5, 25)]
    gram, basis = polynomial(x, y, degree, origin)
    fit = GramLasso(gram, basis, ridge * basis.penalised).minimum(
        l1 * basis.penalised, np.full(degree + 1, np.nan), np.zeros(degree + 1)
    )
    assert fit.is_converged and fit.is_unique
    assert fit.theta == close(by_trying_every_sign(x, y, degree, l1, ridge), rel=1e-10)
    assert basis.to_raw.exactly(fit.point).hi[[0, -1]] == close(fit.theta[[0, -1]])


def plain_basis(width):
    nothing = ChangeOfBasis.identity(width)
    return Basis(nothing, nothing, True, np.zeros(width))


# Each loss's derivative in z, written out afresh.
GRADIENTS = {
    "gram": lambda z, y: z - y,
    "linear": lambda z, y: z - y,
    "logistic": lambda z, y: 1 / (1 + np.exp(-z)) - y,
    "poisson": lambda z, y: np.exp(z) - y,
}


def wide_problem(kind, random, ridge=None):
    """40 weighted rows, with 150 columns and a category."""
    numbers = random.normal(size=(150, 40)) + random.normal(size=40)
    x, weights = design([np.ones(40), *numbers], np.arange(40) % 6), random.uniform(0.5, 2, 40)
    z = numbers[0] - numbers[1] + 2 * (np.arange(40) % 6 == 3) + random.normal(size=40)
    y = {"logistic": 1.0 * (z > 0), "poisson": np.round(np.exp(z / 2))}.get(kind, z)
    basis = plain_basis(x.width)
    ridge = ridge and ridge * basis.penalised
    if kind == "gram":
        factor = DoubleDouble(np.vstack([np.ones(40), x.full(), y - 3]) * np.sqrt(weights))
        return GramLasso(Gram(factor.gram(), np.array(3.0)), basis, ridge), x.full(), y, weights
    family, rows = FAMILIES[kind], in_batches(x, y, weights, batch_rows=25)
    objective = RowObjective(rows, weights.sum(), family, family.losses[0](), LINEAR_PREDICTOR, basis, ridge)
    return RowLasso(objective, x.full().std(axis=1), dispersion=1.0), x.full(), y, weights


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("kind", GRADIENTS)
def test_terms_outside_the_working_set_meet_the_kkt_conditions_too(kind, seed):
    random, ridge = np.random.default_rng(seed), [None, 3.0][seed % 2]
    solver, x, y, weights = wide_problem(kind, random, ridge)
    held = np.full(len(x), np.nan)
    for term, value in [(1, 0.0), (7, -0.25), (0, 0.5)][: seed % 4]:
        held[term] = value
    is_free, point = np.isnan(held), np.zeros(len(x))
    for strength in (8, 0.05, 0.5):  # far apart, so that the first working set is not enough
        l1 = strength * solver.basis.penalised
        fit = solver.minimum(l1, held, point)
        theta, point = fit.theta, fit.point.hi
        gradient = x @ (weights * GRADIENTS[kind](theta @ x, y)) + (ridge or 0) * solver.basis.penalised * theta
        misses = np.where(theta == 0, np.abs(gradient) - l1, np.abs(gradient + l1 * np.sign(theta)))
        assert fit.is_converged and misses[is_free].max() < 1e-8
        assert theta[~is_free].tolist() == held[~is_free].tolist()


def test_a_fit_from_a_nearby_minimum_solves_once_for_few_terms(monkeypatch):
    solver, x, _, _ = wide_problem("logistic", np.random.default_rng(0))
    free, penalised = np.full(len(x), np.nan), solver.basis.penalised
    start, sizes, of_terms = solver.minimum(4 * penalised, free, np.zeros(len(x))).point.hi, [], solver.of_terms
    monkeypatch.setattr(solver, "of_terms", lambda terms: sizes.append(len(terms)) or of_terms(terms))
    solver.minimum(3 * penalised, free, start)
    assert len(sizes) == 1 and sizes[0] < len(x) / 3
