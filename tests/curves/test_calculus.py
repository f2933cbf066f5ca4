import mpmath
import numpy as np
import pytest

from fitcli.core.numerics.matrix import Matrix
from fitcli.formula.expression import FUNCTIONS
from tests.curves.support import curve_of
from tests.support import close

IN_MPMATH = {name: getattr(mpmath, name) for name in FUNCTIONS if hasattr(mpmath, name)}
IN_MPMATH["log2"] = lambda value: mpmath.log(value, 2)
X = np.array([0.3, 0.9, 1.7])


@pytest.mark.parametrize(
    "text", [*(f"{name}(a*x + b)" for name in FUNCTIONS), "a^(b*x)", "(a*x)^-b", "-(a - x)/(b*x + a)^2", "abs(a - b*x)"]
)
def test_values_and_slopes_agree_with_mpmath(text):
    curve, point = curve_of(text, "x"), np.array([0.7, 1.3])
    scores, slopes = curve.evaluate(Matrix.of_dense(X[None]), point), curve.jacobian(Matrix.of_dense(X[None]), point)
    for row, x in enumerate(X):

        def exact(a, b, x=x):
            return eval(text.replace("^", "**"), {**IN_MPMATH, "a": a, "b": b, "x": mpmath.mpf(x)})

        assert scores[row] == close(float(exact(*point)))
        assert slopes.dense[:, row] == close([float(mpmath.diff(exact, point, order)) for order in ((1, 0), (0, 1))])


def test_scores_take_any_shape_of_points():
    points = np.arange(12.0).reshape(2, 3, 2)
    scores = curve_of("a*x + b", "x").evaluate(Matrix.of_dense(X[None]), points)
    assert scores == close(points[..., :1] * X + points[..., 1:])


def test_a_slope_of_zero_times_infinity_is_its_limit():
    with np.errstate(all="ignore"):
        slopes = curve_of("(x/k)^h + k", "x").jacobian(Matrix.of_dense(np.zeros((1, 1))), np.array([2.0, 0.5]))
    assert slopes.dense[:, 0].tolist() == [1, 0]


def test_the_longest_formula_can_be_differentiated():
    slopes = curve_of("x" + "*a" * 140, "x").jacobian(Matrix.of_dense(X[None]), np.array([1.0]))
    assert slopes.dense[0] == close(140 * X)
