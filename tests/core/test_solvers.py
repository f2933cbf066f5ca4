"""The driver, descent, Newton's method and the stopping rules, each on its own."""

from itertools import count, islice

import numpy as np
import pytest
from scipy import optimize, special

from fitcli.core.families.family import LossSettings
from fitcli.core.families.linear import Huber
from fitcli.core.families.registry import FAMILIES, LOSSES
from fitcli.core.numerics.basis import Basis, ChangeOfBasis
from fitcli.core.numerics.double_double import DoubleDouble
from fitcli.core.numerics.matrix import Batch, Matrix, Rows
from fitcli.core.predictors import LINEAR_PREDICTOR
from fitcli.core.solvers.coordinates import Coordinates
from fitcli.core.solvers.descent import GradientDescent, largest_curvature
from fitcli.core.solvers.driver import Iterates, Stop, drive
from fitcli.core.solvers.newton import NewtonRule, line_search, local_quadratic, newton_steps
from fitcli.core.solvers.objective import RowObjective
from fitcli.core.solvers.scale import settle_scale
from fitcli.core.solvers.stopping import DescentRule, Distance, Extrapolation, Goal
from tests.support import close

X = np.array([[1.0] * 8, [1, 2, 3, 4, 5, 6, 7, 8]])
CLASSES = np.array([0.0, 0, 1, 0, 1, 0, 1, 1])
UNCHANGED = ChangeOfBasis.identity(2)
BASIS = Basis(UNCHANGED, UNCHANGED, True, np.zeros(2))


def objective(y, family="logistic", loss="log", x=X, **settings):
    rows = Rows.of(Batch(Matrix.of_dense(x), y, None))
    return RowObjective(
        rows, len(y), FAMILIES[family], LOSSES[family, loss](LossSettings(**settings)), LINEAR_PREDICTOR, BASIS
    )


def logistic_gradient(theta):
    return X @ (special.expit(theta @ X) - CLASSES) / 8


def newton(of, start=(0, 0)):
    rule = NewtonRule(of)
    return drive(newton_steps(of, np.array(start, float), np.eye(2), rule.separation), rule, np.asarray, most=400), rule


def iterates(points, costs, size=10):
    """A solver whose nth iterate and cost are given functions of n."""
    for first in count(0, size):
        numbers = np.arange(first, first + size)
        yield Iterates(numbers, points(numbers * 1.0)[:, None], costs(numbers * 1.0))


def descent_run(points, costs, goal, most=10**6, **options):
    distance = Distance(np.ones(1), None)
    rule = DescentRule(locate=lambda *_: goal, distance=distance, alpha=1.0, most=most, patience=100, **options)
    return drive(iterates(points, costs), rule, np.asarray, most=most)


class StopAt:
    def __init__(self, number, status="converged"):
        self.number, self.status = number, status

    def stop(self, steps, thetas):
        rows = np.flatnonzero(steps.numbers == self.number)
        return Stop(int(rows[0]), self.status) if len(rows) else None

    def verdict(self, steps, thetas):
        return "iteration_limit"


@pytest.mark.parametrize(
    ("rule", "exactly", "expected"),
    [
        (StopAt(13), False, ("converged", 13)),
        (StopAt(99), False, ("iteration_limit", 25)),
        (StopAt(13), True, ("iteration_limit", 25)),
        (StopAt(13, "diverged"), True, ("diverged", 13)),
    ],
)
def test_the_driver_stops_where_it_should_and_traces_every_step(rule, exactly, expected):
    traced = []
    run = drive(
        iterates(np.sqrt, np.negative), rule, np.asarray, most=25, exactly=exactly, trace=lambda n, *_: traced.extend(n)
    )
    assert (run.status, run.last.numbers[0]) == expected
    assert traced == list(range(expected[1] + 1))


def test_the_history_of_a_long_run_is_thinned_but_keeps_its_ends():
    history = drive(iterates(np.sqrt, np.negative, 1000), StopAt(10**6), np.asarray, most=10**7).history
    assert len(history.numbers) < 20_000 and (history.numbers[0], history.numbers[-1]) == (0, 10**6)


def test_descent_stops_at_the_first_iterate_with_eight_digits():
    run = descent_run(lambda n: 1 + 0.5**n, lambda n: 1 + 0.25**n, Goal(np.ones(1), 1.0))
    assert (run.status, run.last.numbers[0]) == ("converged", 27)  # 2⁻²⁷ is the first power under 1e-8


def test_the_right_theta_with_the_wrong_cost_has_not_converged():
    run = descent_run(lambda n: 1 + 0.5**n, lambda n: 1 + 0.9**n, Goal(np.ones(1), 1.0), most=50)
    assert run.status != "converged"


@pytest.mark.parametrize(
    ("points", "costs", "goal", "status"),
    [
        (lambda n: 2**n, lambda n: 4**n, Goal(np.zeros(1), 0.0), "diverged"),
        (lambda n: (-1) ** n, np.ones_like, Goal(np.zeros(1), 0.0, stable_step=1.0), "diverged"),
        (lambda n: 1 + (1 - 1e-7) ** n, lambda n: 1 + (1 - 2e-7) ** n, Goal(np.ones(1), 1.0), "iteration_limit"),
        (np.log1p, lambda n: 1 + 1 / (1 + n) ** 2, None, "stalled"),
    ],
    ids=["grows", "swings", "crawls", "flattens"],
)
def test_a_run_that_can_not_finish_is_given_up_early(points, costs, goal, status):
    run = descent_run(points, costs, goal)
    assert run.status == status and run.last.numbers[0] < 200


def test_a_slow_run_that_can_finish_is_left_to():
    assert descent_run(lambda n: 1 + 0.999**n, lambda n: 1 + 0.998**n, Goal(np.ones(1), 1.0)).status == "converged"


def test_extrapolation_finds_the_limit_of_a_geometric_series():
    steps = next(iterates(lambda n: 3 + 0.9**n, np.ones_like, 30))
    assert Extrapolation(np.inf)(steps, steps.points).theta == close([3])


def test_lanczos_finds_the_largest_eigenvalue():
    matrix = np.cov(np.random.default_rng(0).normal(size=(30, 50)))
    assert largest_curvature(matrix.dot, 30) == close(np.linalg.eigvalsh(matrix)[-1], 1e-9)


@pytest.mark.parametrize("momentum", [0, 0.6])
def test_leaps_follow_the_textbook_iterates(momentum):
    descent = GradientDescent(objective(CLASSES), Coordinates.scaled(BASIS, np.ones(2)), 0.002, momentum)
    runs = list(islice(descent.steps(np.zeros(2), most=10**6, leaps_from=1000), 35))
    numbers, points = (np.concatenate([run[field] for run in runs]) for field in (0, 1))
    path, velocity = [np.zeros(2)], 0
    for _ in range(numbers[-1]):
        velocity = momentum * velocity + logistic_gradient(path[-1])
        path.append(path[-1] - 0.002 * velocity)
    assert numbers[-1] > 3 * len(numbers) and (np.diff(numbers) > 0).all()
    assert np.allclose(points, np.array(path)[numbers], 1e-3)


@pytest.mark.parametrize("start", [(0, 0), (50, -30), (-3000, 900)])
def test_newton_converges_from_anywhere(start):
    run, _ = newton(objective(CLASSES), start)
    assert (run.status, run.last.points[0]) == ("converged", close(optimize.root(logistic_gradient, [0, 0]).x, 1e-6))
    assert (np.diff(run.history.costs) <= 1e-12).all()


def test_the_line_search_ends_near_the_lowest_point_of_the_line():
    of, point = objective(CLASSES), np.array([20.0, -1])
    local = local_quadratic(of, point, np.eye(2))
    shares = np.geomspace(1e-12, 1, 20_000)
    lowest = of.costs(point + shares[:, None] * local.step).min()
    assert of.cost(DoubleDouble(point + line_search(of, point, local) * local.step)) < lowest + 0.01 * local.cost


def test_newton_gives_the_direction_in_which_j_falls_for_ever():
    x = np.array([[1.0] * 6, [0, 0, 0, 0, 1, 1]])
    run, rule = newton(objective(np.array([0.0, 1, 0, 1, 1, 1]), x=x))
    assert run.status == "separated" and rule.escape[0] == 0 < rule.escape[1]


def test_the_scale_is_the_robust_sd_of_its_own_fit():
    y = np.array([1.1, 2.3, 2.8, 4.4, 30, 5.7, 7.2, 8.1])

    def refit(scale, start):
        return optimize.least_squares(
            lambda t: y - t @ X, start, loss="huber", f_scale=1.345 * scale, xtol=1e-15, ftol=1e-15, gtol=1e-15
        ).x

    found = settle_scale(Huber(), objective(y).rows, LINEAR_PREDICTOR, np.polyfit(X[1], y, 1)[::-1], refit)
    assert found.is_settled and found.value == close(np.median(abs(y - found.point @ X)) / 0.6745, 1e-6)
