"""Variable projection (Golub and Pereyra): the cost as a function of the nonlinear parameters alone.

At each point the linear parameters take their least-squares values. Shapes: k points, n rows.
"""

from itertools import islice

import numpy as np

from fitcli.arrays import Array
from fitcli.core.numerics.matrix import Batch
from fitcli.core.solvers.marquardt import RANK_TOLERANCE, Box, Linearised, lengths, marquardt
from fitcli.fitting.curves.separable import Separable
from fitcli.formula.expression import Values

EPSILON = float(np.finfo(float).eps)
_TINY = float(np.finfo(float).tiny)
_CELLS = 1 << 15  # points × rows that are scored at once, so that they stay in the cache


class Projection:
    def __init__(self, form: Separable, rows: Batch, box: Box) -> None:
        """`box` and whole points have a place for every parameter of the curve; `shapes` only for the nonlinear."""
        self.form, self.rows, self.box = form, rows, box
        self.root_weights = np.ones(len(rows.y)) if rows.weights is None else np.sqrt(rows.weights)
        self._linear_box = box.take(form.linear)
        self._is_bounded = bool(np.isfinite(self._linear_box).any())
        y_length = float(lengths(rows.y * self.root_weights))
        self.floor = np.square(8 * EPSILON * y_length)  # a cost that is only rounding
        self._drowning = 1e10 * y_length if y_length else np.inf

    def costs(self, shapes: Array) -> Array:
        size = max(_CELLS // len(self.rows.y), 1)
        parts = [self._solve(shapes[start : start + size])[1] for start in range(0, len(shapes), size)]
        return np.concatenate([_finite_or_infinite(np.vecdot(residuals, residuals)) for residuals in parts])

    def completed(self, shapes: Array) -> tuple[Array, Array]:
        """The whole points, and their weighted residuals."""
        values, residuals, _ = self._solve(shapes)
        points = self.box.clip(np.ones((len(shapes), len(self.box.low))))  # which puts in the values that are held
        for position in self.form.free:
            points[:, position] = values.known[self.form.curve.leaves[position]][:, 0]
        return points, residuals

    def linearise(self, shapes: Array) -> Linearised:
        """With Kaufman's Jacobian: the curve's slopes, less the part that the linear parameters can make up."""
        values, residuals, basis = self._solve(shapes)
        jacobians = np.empty((*shapes.shape, len(self.rows.y)))
        for index, position in enumerate(self.form.nonlinear):
            jacobians[:, index] = values(self.form.slopes[position]) * self.root_weights
        jacobians[~np.isfinite(jacobians)] = 0  # near enough to `finite_derivative` for a search, and quicker
        before = np.abs(jacobians).max(axis=2)
        for unit in basis:
            jacobians -= np.vecdot(jacobians, unit[..., None, :])[..., None] * unit[..., None, :]
        # Of a redundant parameter only rounding is left. The comparison also clears what is not finite.
        jacobians[~(np.abs(jacobians).max(axis=2) > RANK_TOLERANCE * before)] = 0
        costs = _finite_or_infinite(np.vecdot(residuals, residuals))
        return Linearised(shapes, costs, jacobians, residuals)

    def descend(self, shapes: Array, steps: int, tolerance: float) -> Linearised:
        best = self.linearise(shapes.copy())
        box = self.box.take(self.form.nonlinear)
        for _ in islice(marquardt(self.linearise, best, box, tolerance, self.floor, reach=1.0), steps):
            pass
        return best

    def _solve(self, shapes: Array) -> tuple[Values, Array, list[Array]]:
        """Values that know every parameter, the residuals (k, n), and an orthonormal basis of the linear terms."""
        curve = self.form.curve
        nonlinear = {position: shapes[:, index, None] for index, position in enumerate(self.form.nonlinear)}
        values = curve.values(self.rows.x.dense, nonlinear)
        target = np.empty((len(shapes), len(self.rows.y)))
        target[:] = (self.rows.y - values(self.form.rest)) * self.root_weights
        terms = [values(term) * self.root_weights for term in self.form.terms]
        solve = self._solve_within_bounds if self._is_bounded else _least_squares
        coefficients, residuals, basis = solve(terms, target)
        if self.form.rest.parameters and terms:  # taking a huge `rest` from y leaves nothing of y, and so a false fit
            residuals[np.abs(target).max(axis=1) > self._drowning] = np.nan
        for index, position in enumerate(self.form.linear):
            values.known[curve.leaves[position]] = coefficients[:, index, None]
        return values, residuals, basis

    def _solve_within_bounds(self, terms: list[Array], target: Array) -> tuple[Array, Array, list[Array]]:
        """A coefficient that breaks its bound is pinned to it, and the others are solved for again."""
        is_pinned = np.zeros((len(target), len(terms)), bool)
        pins = np.zeros(is_pinned.shape)
        while True:
            loose_terms = [np.where(is_pinned[:, index, None], 0.0, term) for index, term in enumerate(terms)]
            pinned_part = sum(pins[:, index, None] * term for index, term in enumerate(terms))
            solved, residuals, basis = _least_squares(loose_terms, target - pinned_part)
            breaks = ~is_pinned & ((solved < self._linear_box.low) | (solved > self._linear_box.high))
            if not breaks.any():
                return np.where(is_pinned, pins, solved), residuals, basis
            pins = np.where(breaks, self._linear_box.clip(solved), pins)
            is_pinned |= breaks


def _least_squares(terms: list[Array], target: Array) -> tuple[Array, Array, list[Array]]:
    """Coefficients, residuals and basis, by modified Gram-Schmidt. A term that repeats earlier ones gets 0."""
    basis: list[Array] = []
    scales, diagonal, above, shares = [], [], [], []
    for term in terms:
        scales.append(np.abs(term).max(axis=-1, keepdims=True, initial=_TINY))  # or the squares might overflow
        remainder, overlaps = term / scales[-1], []
        for unit in basis:
            overlaps.append(np.vecdot(remainder, unit)[..., None])
            remainder = remainder - overlaps[-1] * unit
        length = np.sqrt(np.vecdot(remainder, remainder))[..., None]
        diagonal.append(np.where(length < 10 * RANK_TOLERANCE, np.inf, length))
        above.append(overlaps)
        basis.append(remainder / diagonal[-1])
        shares.append(np.vecdot(target, basis[-1])[..., None])
        target = target - shares[-1] * basis[-1]
    coefficients = np.empty((len(target), len(terms)))
    for last in reversed(range(len(terms))):
        solved = shares[last] / diagonal[last]
        coefficients[:, last, None] = solved / scales[last]
        for earlier, overlap in enumerate(above[last]):
            shares[earlier] = shares[earlier] - overlap * solved
    target[~np.isfinite(coefficients).all(axis=1)] = np.nan
    return coefficients, target, basis


def _finite_or_infinite(costs: Array) -> Array:
    return np.where(np.isnan(costs), np.inf, costs)
