"""Gradient descent: v ← β v + ∇J, then u ← u - α v."""

from collections.abc import Callable, Iterator
from itertools import count

import numpy as np

from fitcli.arrays import Array
from fitcli.core.solvers.coordinates import Coordinates
from fitcli.core.solvers.driver import Steps
from fitcli.core.solvers.objective import Objective, Quadratic

MOST_DOUBLED_TERMS = 64
_STEP_WORK = 4_000_000  # numbers touched between two looks at the stopping rule


def largest_stable_step(curvature: float, momentum: float) -> float:
    """Descent on a quadratic converges exactly when α < 2 (1 + β) / (largest curvature)."""
    return 2 * (1 + momentum) / curvature if curvature > 0 else np.inf


def largest_curvature(hessian_times: Callable[[Array], Array], width: int) -> float:
    """By Lanczos's iteration, where the Hessian is too large to form."""
    vectors = [np.cos(np.arange(width)) + 0.1]
    vectors[0] /= np.linalg.norm(vectors[0])
    images = []
    for _ in range(40):
        images.append(hessian_times(vectors[-1]))
        known, fresh = np.array(vectors), images[-1]
        for _ in range(2):
            fresh = fresh - (known @ fresh) @ known
        if (size := np.linalg.norm(fresh)) <= 1e-10 * np.linalg.norm(images[-1]):
            break
        vectors.append(fresh / size)
    return float(np.linalg.eigvalsh(np.array(vectors[: len(images)]) @ np.array(images).T)[-1])


def descent_steps(
    objective: Objective, coordinates: Coordinates, start: Array, alpha: float, momentum: float
) -> Iterator[Steps]:
    if isinstance(objective, Quadratic) and len(start) <= MOST_DOUBLED_TERMS:
        return _doubled_steps(objective, coordinates, start, alpha, momentum)
    return _looped_steps(objective, coordinates, start, alpha, momentum)


def _looped_steps(
    objective: Objective, coordinates: Coordinates, point: Array, alpha: float, momentum: float
) -> Iterator[Steps]:
    size = min(max(_STEP_WORK // objective.work, 1), 100)
    velocity = np.zeros(len(point))
    for first in count(0, size):
        points, costs = np.empty((size, len(point))), np.empty(size)
        for row in range(size):
            points[row] = point
            costs[row], gradient = objective.cost_and_gradient(coordinates.to_working(point))
            velocity = momentum * velocity + coordinates.pull_back(gradient)
            point = point - alpha * velocity
        yield Steps(np.arange(first, first + size), points, costs)


def _doubled_steps(
    quadratic: Quadratic, coordinates: Coordinates, start: Array, alpha: float, momentum: float
) -> Iterator[Steps]:
    """The same iterates, thousands at a time. On a quadratic a step is a matrix M acting on [u v 1], so
    iterates k to 2k - 1 are Mᵏ times iterates 0 to k - 1."""
    width = len(start)
    factor = coordinates.pull_back(quadratic.factor)
    gradient = np.column_stack([factor.T @ factor, -quadratic.target @ factor])
    if momentum:
        gradient = np.insert(gradient, [width] * width, momentum * np.eye(width), axis=1)
    size = gradient.shape[1]
    power = np.eye(size)
    power[:width] -= alpha * gradient
    if momentum:
        power[width:-1] = gradient
    known = states = np.concatenate([start, np.zeros(size - width - 1), [1]])[None]
    first = 0
    while True:
        costs = quadratic.costs_at_gaps(states[:, :width] @ factor.T - quadratic.target)
        yield Steps(np.arange(first, first + len(states)), states[:, :width], costs)
        first += len(states)
        states = known @ power.T
        if len(known) < 4096:
            known, power = np.vstack([known, states]), power @ power
        else:
            known = states
