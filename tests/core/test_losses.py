import mpmath
import numpy as np
import pytest

from fitcli.core.families.losses import LOSSES
from fitcli.core.numerics.double_double import DoubleDouble
from fitcli.dataset.read import Needs, read_dataset
from fitcli.fitting.problem import Problem
from fitcli.fitting.spec import Input, ModelRequest
from tests.support import REFERENCE, close


def sigmoid(z):
    return 1 / (1 + mpmath.exp(-z))


DEFINITIONS = {
    ("linear", "squared"): lambda z, y: (z - y) ** 2 / 2,
    ("logistic", "log"): lambda z, y: -y * mpmath.log(sigmoid(z)) - (1 - y) * mpmath.log(1 - sigmoid(z)),
    ("logistic", "squared"): lambda z, y: (sigmoid(z) - y) ** 2 / 2,
}


@pytest.mark.parametrize("key", LOSSES)
@pytest.mark.parametrize("y", [0, 1])
@pytest.mark.parametrize("z", [-60, -3.5, -0.2, 0.4, 2.5, 60])
def test_value_slope_and_curvature_match_numerical_derivatives(key, y, z):
    loss = LOSSES[key]
    with mpmath.workdps(120):
        expected = [float(mpmath.diff(lambda at: DEFINITIONS[key](at, y), z, order)) for order in range(3)]
    found = [part(np.array([float(z)]), np.array([float(y)]))[0] for part in (loss.value, loss.slope, loss.curvature)]
    assert found == close(expected, 1e-12)


@pytest.mark.parametrize("key", [key for key in LOSSES if key[0] == "logistic"])
def test_nothing_overflows_and_the_stated_curvature_is_the_greatest(key):
    loss, z = LOSSES[key], np.concatenate([[-1e308, -800, 800, 1e308], np.linspace(-9, 9, 2001)])
    for y in (np.zeros(len(z)), np.ones(len(z))):
        with np.errstate(over="raise", invalid="raise"):
            assert all(np.isfinite(part(z, y)).all() for part in (loss.value, loss.slope, loss.curvature))
        assert 0.99 * loss.greatest_curvature < loss.curvature(z, y).max() <= loss.greatest_curvature


@pytest.mark.parametrize(("family", "loss"), LOSSES)
def test_the_objective_has_the_gradient_and_hessian_of_its_cost(family, loss):
    request = ModelRequest(
        "y" if family == "linear" else "won", ("poly(x,2)+city+z:city+cat(k)",), family=family, weights="w"
    )
    dataset = read_dataset(Input((str(REFERENCE / "survey.csv"),)).open(), [request], Needs())
    objective = Problem.of(dataset, dataset.encodings[0], family, loss, l2=3.0).objective
    size = len(dataset.encodings[0].names)
    point, steps = np.cos(np.arange(size)) / 10, 1e-6 * np.eye(size)

    def difference(function):
        return np.array(
            [(function(DoubleDouble(point + step)) - function(DoubleDouble(point - step))) / 2e-6 for step in steps]
        )

    assert objective.gradient(DoubleDouble(point)) == close(difference(objective.cost), 1e-5, 1e-7)
    assert objective.hessian(point) == close(difference(objective.gradient), 1e-5, 1e-7)
