import mpmath
import numpy as np
import pytest

from fitcli.core.numerics.matrix import Matrix
from fitcli.formula.derivatives import derivative
from fitcli.formula.expression import FUNCTIONS, column, parameter
from tests.fitting.curves.support import curve_of
from tests.support import close

IN_MPMATH = {name: getattr(mpmath, name) for name in FUNCTIONS if hasattr(mpmath, name)}
IN_MPMATH["log2"] = lambda value: mpmath.log(value, 2)
IN_MPMATH["voigt"] = lambda x, sigma, gamma: mpmath.quad(  # a Gaussian, convolved with a Lorentzian
    lambda t: mpmath.npdf(t, 0, sigma) * gamma / mpmath.pi / ((x - t) ** 2 + gamma**2), [-mpmath.inf, 0, mpmath.inf]
)
X = np.array([0.3, 0.9, 1.7])


@pytest.mark.parametrize(
    "text",
    [
        *(f"{name}((a*x + b)/3)" for name in FUNCTIONS),
        *("a^(b*x)", "(a*x)^-b", "-(a - x)/(b*x + a)^2", "abs(a - b*x)", "voigt(x - a, a, b)"),
        *("min(a*x, b - 0.5)", "max(a, b*x, 1)", "a*(x > 1) + b*(0.5 < x < 1)"),
    ],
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


def test_groups_have_rows_and_parameters_of_their_own():
    x, points = np.array([X, 2 * X]), np.array([[1.0, 2.0], [3.0, 4.0]])
    fitted, jacobian = curve_of("a*x^b", "x").linearise(x[None], points)
    for group, (a, b) in enumerate(points):
        assert fitted[group] == close(a * x[group] ** b)
        assert jacobian[group] == close(np.array([x[group] ** b, a * x[group] ** b * np.log(x[group])]))


@pytest.mark.parametrize("text", ["gamma(a*x)", "voigt(x, a, a*x)"])
def test_a_derivative_in_a_column_can_be_differentiated_again(text):
    mixed = derivative(derivative(curve_of(text, "x").expression, column("x")), parameter("a"))
    exact = mpmath.diff(lambda a, x: eval(text, {**IN_MPMATH, "a": a, "x": x}), (0.7, 1.3), (1, 1))
    assert mixed.evaluate({"a": 0.7, "x": 1.3}) == close(float(exact))


def test_a_slope_of_zero_times_infinity_is_its_limit():
    with np.errstate(all="ignore"):
        slopes = curve_of("(x/k)^h + k", "x").jacobian(Matrix.of_dense(np.zeros((1, 1))), np.array([2.0, 0.5]))
    assert slopes.dense[:, 0].tolist() == [1, 0]


def test_the_longest_formula_can_be_differentiated():
    slopes = curve_of("x" + "*a" * 140, "x").jacobian(Matrix.of_dense(X[None]), np.array([1.0]))
    assert slopes.dense[0] == close(140 * X)
