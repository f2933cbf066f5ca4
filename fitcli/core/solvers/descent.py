"""Gradient descent: v ← β v + ∇J, then u ← u − α v."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from fitcli.arrays import Array
from fitcli.core.numerics.double_double import DoubleDouble
from fitcli.core.solvers.coordinates import Coordinates
from fitcli.core.solvers.driver import Iterates
from fitcli.core.solvers.objective import Objective, Quadratic

MOST_MATRIX_TERMS = 64  # up to which the powers of a step's matrix cost less than the steps that they save

_STEP_WORK = 4_000_000  # numbers touched between two looks at the stopping rule
_MOST_STEPS_A_LOOK = 100
_MOST_DOUBLED_STEPS = 4096
_LANCZOS_STEPS = 40
_LANCZOS_BREAKDOWN = 1e-10  # so little that is new means that the vectors already span the eigenvectors
_LEAP_POINTS = 16  # iterates reported from each half of a leap
_LEAP_ERROR = 1e-3  # the share of a leap by which its two estimates may differ
_LONGEST_LEAP = 0.1  # as a share of the steps so far, so that the stopping rule still follows the run


def largest_stable_step(curvature: float, momentum: float) -> float:
    """Descent on a quadratic converges exactly when α < 2 (1 + β) / (largest curvature)."""
    return 2 * (1 + momentum) / curvature if curvature > 0 else np.inf


def largest_curvature(hessian_times: Callable[[Array], Array], width: int) -> float:
    """The largest eigenvalue, by Lanczos's iteration, which needs no matrix."""
    start = np.cos(np.arange(width)) + 0.1  # any vector that is in line with nothing
    vectors, images = [start / np.linalg.norm(start)], []
    for _ in range(_LANCZOS_STEPS):
        images.append(hessian_times(vectors[-1]))
        if not np.isfinite(images[-1]).all():
            return np.inf
        known, fresh = np.array(vectors), images[-1]
        for _ in range(2):  # once leaves too much rounding
            fresh = fresh - (known @ fresh) @ known
        if (size := np.linalg.norm(fresh)) <= _LANCZOS_BREAKDOWN * np.linalg.norm(images[-1]):
            break
        vectors.append(fresh / size)
    return float(np.linalg.eigvalsh(np.array(vectors[: len(images)]) @ np.array(images).T)[-1])


class State(NamedTuple):
    number: int
    point: Array
    velocity: Array


class GradientDescent(NamedTuple):
    """Full-batch descent with a fixed step α and momentum β."""

    objective: Objective
    coordinates: Coordinates
    alpha: float
    momentum: float

    def has_fixed_matrix(self) -> bool:
        return isinstance(self.objective, Quadratic) and len(self.coordinates.scale) <= MOST_MATRIX_TERMS

    def steps(self, start: Array, *, most: int, leaps_from: int | None = None) -> Iterator[Iterates]:
        """The textbook's iterates. After `leaps_from` of them, long smooth stretches are leapt over."""
        if isinstance(self.objective, Quadratic) and self.has_fixed_matrix():
            yield from self._doubled(self.objective, start)
        state, stride = State(0, start, np.zeros(len(start))), _MOST_STEPS_A_LOOK // _LEAP_POINTS
        may_leap = leaps_from is not None and len(start) <= MOST_MATRIX_TERMS
        while True:
            steps, state = self._looped(state)
            yield steps
            while may_leap and state.number >= (leaps_from or 0):
                room = min(int(_LONGEST_LEAP * state.number), most - state.number)
                stride = min(2 * stride, room // (2 * _LEAP_POINTS))
                if not stride or not (leap := self._leap(state, stride)):
                    stride = max(stride // 8, 1)
                    break
                steps, state = leap
                yield steps

    def _gradient(self, point: Array) -> tuple[float, Array]:
        cost, gradient = self.objective.cost_and_gradient(self.coordinates.to_working(point))
        return cost, self.coordinates.pull_back(gradient)

    def _looped(self, state: State) -> tuple[Iterates, State]:
        """Some steps taken one by one, and the state after them."""
        size = min(max(_STEP_WORK // self.objective.work, 1), _MOST_STEPS_A_LOOK)
        (number, point, velocity), alphas = state, self.alpha * self.coordinates.is_free
        points, costs = np.empty((size, len(point))), np.empty(size)
        for row in range(size):
            points[row] = point
            costs[row], gradient = self._gradient(point)
            velocity = self.momentum * velocity + gradient
            point = point - alphas * velocity
        steps = Iterates(np.arange(number, number + size), points, costs, alpha=self.alpha)
        return steps, State(number + size, point, velocity)

    def _step_matrix(self, hessian: Array, gradient_at_zero: Array) -> Array:
        """Where the gradient is H u + g, a step is a matrix acting on [u v 1]."""
        width = len(hessian)
        new_velocity = np.column_stack([hessian, self.momentum * np.eye(width), gradient_at_zero])
        matrix = np.eye(2 * width + 1)
        matrix[:width] -= self.alpha * (new_velocity.T * self.coordinates.is_free).T
        matrix[width:-1] = new_velocity
        return matrix

    def _doubled(self, quadratic: Quadratic, start: Array) -> Iterator[Iterates]:
        """Thousands at a time: with the step's matrix M, iterates k to 2k − 1 are Mᵏ times iterates 0 to k − 1."""
        width, factor = len(start), self.coordinates.pull_back(quadratic.factor)
        power = self._step_matrix(factor.T @ factor, -quadratic.target @ factor)
        known = np.concatenate([start, np.zeros(width), [1]])[None]
        if not self.momentum:  # the velocity is then not needed, which saves three quarters of the work
            used = np.r_[:width, 2 * width]
            power, known = power[np.ix_(used, used)], known[:, used]
        states, first = known, 0
        while True:
            costs = quadratic.costs_at_gaps(states[:, :width] @ factor.T - quadratic.target)
            yield Iterates(np.arange(first, first + len(states)), states[:, :width], costs, alpha=self.alpha)
            first += len(states)
            states = known @ power.T
            if len(known) < _MOST_DOUBLED_STEPS:
                known, power = np.vstack([known, states]), power @ power
            else:
                known = states

    def _predicted(self, state: State, stride: int, count: int) -> list[State]:
        """This iterate and `count` more, each `stride` steps on, if J were the quadratic that it is here."""
        width = len(state.point)
        hessian = self.objective.hessian(self.coordinates.to_working(state.point))
        hessian = self.coordinates.pull_back(self.coordinates.pull_back(hessian).T)
        power = np.linalg.matrix_power(self._step_matrix(hessian, self._gradient(state.point)[1]), stride)
        states, moved = [state], np.concatenate([np.zeros(width), state.velocity, [1]])
        for _ in range(count):
            moved = power @ moved
            states.append(State(states[-1].number + stride, state.point + moved[:width], moved[width:-1]))
        return states

    def _leap(self, state: State, stride: int) -> tuple[Iterates, State] | None:
        """None unless one long prediction agrees with two of half the length."""
        whole = self._predicted(state, stride, 2 * _LEAP_POINTS)
        halves = whole[:_LEAP_POINTS] + self._predicted(whole[_LEAP_POINTS], stride, _LEAP_POINTS)
        *passed, end = halves
        error, length = np.linalg.norm(end.point - whole[-1].point), np.linalg.norm(end.point - state.point)
        if not error <= _LEAP_ERROR * length:
            return None
        points = np.array([each.point for each in passed])
        costs = costs_at(self.objective, self.coordinates.to_working(points))
        return Iterates(np.array([each.number for each in passed]), points, costs, alpha=self.alpha, is_leap=True), end


def costs_at(objective: Objective, points: Array) -> Array:
    return objective.along(DoubleDouble.zeros(points.shape[1:]), points, np.eye(len(points)))
