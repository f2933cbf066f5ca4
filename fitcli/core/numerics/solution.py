"""The answer to a least-squares problem, and the steps that every route to it shares."""

from typing import NamedTuple

import numpy as np

from fitcli.arrays import Array
from fitcli.core.numerics.basis import Basis
from fitcli.core.numerics.double_double import DoubleDouble, power_of_two
from fitcli.core.numerics.gram import ROUNDING, Gram, norm

TRUSTED_DIGITS = 6  # as many as a screen shows

# The error of a computed product or factor as a share of its columns' norms, for each √terms. Each is a few units in
# the last place; tests/core/test_least_squares.py holds the bounds that follow from them against exact fractions.
DOUBLE_ERROR = 4e-16
DOUBLE_DOUBLE_ERROR = 1e-31

# A fit is all but perfect if its squares are below each of these shares. They are then mostly the rounding of the
# input, so their error is measured against the least of the three, and not against themselves.
_PERFECT_OF_SUMMANDS = 1e-22  # of the terms that cancel in the residuals
_PERFECT_OF_TARGET = 1e-10  # of Σ w y², or any fit with huge terms would pass for perfect
_PERFECT_OF_TYPICAL_ROW = 1e-4  # of one usual w y², or any fit through a far row would


class LeastSquares(NamedTuple):
    """Any leading axis is groups."""

    point: DoubleDouble  # the minimum, in working coordinates
    theta: DoubleDouble  # the same in the data's units; 0 for a dropped term
    squares: DoubleDouble  # Σ w (y - h)² + Σ λ θ² there
    residual_squares: DoubleDouble  # the same without the penalty
    root: Array  # W in working coordinates: W Wᵀ is the inverse of XᵀX + λ on the kept terms
    dropped: Array
    repeats: Array | None  # the identity, but a dropped term's column is a θ that gives h = 0
    unit_errors: Array  # the standard errors of θ if a row of weight 1 had variance 1
    fitted_error: Array  # a bound on √Σ w (h - the true h)², with the penalty's rows
    digits: Array  # at least so many are right in the squares, unit_errors, and θ against max(|θ|, unit error √squares)
    double_digits: Array  # about so many are right in what plain doubles make of `point` and `root`
    prediction_digits: Array  # the same for `point` alone, against the size of y

    def of_group(self, group: int) -> "LeastSquares":
        fields = {name: None if field is None else field[group] for name, field in self._asdict().items()}
        if not self.dropped[group].any():
            fields["repeats"] = None
        return LeastSquares(**fields)  # type: ignore[arg-type]

    def with_group(self, group: int, other: "LeastSquares") -> "LeastSquares":
        """Writes `other`, a stack of one, over a group."""
        if len(self.digits) == 1:
            return other
        for name, field in self._asdict().items():
            if name != "repeats":
                field[group] = getattr(other, name)[0]
        if other.repeats is None:
            return self
        repeats = identities(self.dropped) if self.repeats is None else self.repeats
        repeats[group] = other.repeats[0]
        return self._replace(repeats=repeats)


def identities(like: Array) -> Array:
    """An identity matrix for each vector of a stack."""
    stack, at = np.zeros((*like.shape, like.shape[-1])), np.arange(like.shape[-1])
    stack[..., at, at] = 1
    return stack


def digits_of(relative_error: Array) -> Array:
    """None are right where something overflowed, and a double holds no more than its own."""
    return np.asarray(-np.log10(np.fmin(relative_error + DOUBLE_ERROR, 1)))


def share(error: Array, size: Array) -> Array:
    """error / size, where no error is no share of anything."""
    return np.where(error == 0, 0, error / size)


def condition_number(root: Array, norms: Array) -> Array:
    """Of X with columns of length 1, in the Frobenius norm of its inverse: the root of the sum of the VIFs."""
    scaled = root * norms[..., None]
    return np.asarray(np.sqrt(np.einsum("...ij,...ij->...", scaled, scaled)))


def perfect_fit_squares(summand_squares: Array, target_squares: Array) -> Array:
    return np.asarray(np.minimum(_PERFECT_OF_SUMMANDS * summand_squares, _PERFECT_OF_TARGET * target_squares))


def squares_yardstick(gram: Gram, squares: Array, point: DoubleDouble) -> Array:
    """What an error in the squares is measured against: themselves, unless the fit is all but perfect."""
    perfect = perfect_fit_squares(gram.summand_squares(point), gram.yy.hi)
    if gram.kept and (squares < perfect).any():
        typical = gram.kept.typical_weights() * gram.kept.typical_sizes(slice(-1, None))[:, 0] ** 2
        perfect = np.fmin(perfect, _PERFECT_OF_TYPICAL_ROW * typical)
    return np.asarray(np.maximum(squares, perfect))


def raw_repeats(repeats: Array, dropped: Array, basis: Basis) -> Array:
    """From working coordinates to the data's units, in place, since it may be thousands square."""
    repeats[:, basis.to_raw.rows] += (basis.to_raw.strip.hi @ repeats) * dropped[:, None, :]
    return repeats


def without_dropped_terms(
    root: DoubleDouble, repeats: Array | None, dropped: Array, norms: Array, basis: Basis
) -> tuple[DoubleDouble, Array]:
    """A product such as (a - c)(b - d) holds some of a. Where a is dropped, move that share to what a repeats.

    Gives the new root, and the error that `repeats`, which is in doubles and in working coordinates, puts into it.
    """
    rows = basis.to_raw.rows
    is_moved = np.zeros(len(dropped), bool)
    if dropped[:, rows].any():
        is_moved = np.any(((basis.to_raw.strip.hi @ root.hi) != 0) & dropped[:, rows, None], axis=(1, 2))
    if repeats is None or not is_moved.any():
        return root, np.zeros(len(dropped))
    raw = raw_repeats(repeats.copy(), dropped, basis)
    for _ in range(2):  # the second round moves what the first one's rounding left
        held = basis.to_raw.exactly_of_columns(root).hi * dropped[..., None]
        root = root - DoubleDouble(repeats) @ DoubleDouble(np.linalg.solve(raw, held) * dropped[..., None])
    return root, np.where(is_moved, DOUBLE_ERROR * condition_number(root.hi, norms), 0)


def unit_errors_of(root: DoubleDouble, norms: Array, basis: Basis) -> tuple[Array, Array]:
    """The length of each row of T W, and the relative error that forming it adds to the worst of them."""
    lengths = lengths_of(basis.to_raw.of_columns(root.hi))
    rows = basis.to_raw.rows
    summands = np.abs(root.hi[:, rows]) + np.abs(basis.to_raw.strip.hi) @ np.abs(root.hi)
    summand_lengths = lengths_of(summands)
    precision = DOUBLE_ERROR
    if (summand_lengths > _MILD_CANCELLATION * lengths[:, rows]).any():
        # Double-double products round by the largest entry, so the terms are first brought to one size.
        units = power_of_two(norms)
        strip = basis.to_raw.strip.scaled(1 / units[:, None, :])
        lengths[:, rows] = lengths_of((root[:, rows] + strip @ root.scaled(units[..., None])).hi)
        precision = DOUBLE_DOUBLE_ERROR
    return lengths, precision * share(summand_lengths, lengths[:, rows])


_MILD_CANCELLATION = 100.0  # it leaves doubles 14 digits


def lengths_of(vectors: Array) -> Array:
    """Along the last axis, for entries whose squares may overflow."""
    lengths = norm(vectors)
    if ((lengths > 1e150) | (lengths < 1e-150)).any():
        return np.asarray(np.hypot.reduce(vectors, axis=-1, initial=0))
    return lengths


def raw_estimates(point: DoubleDouble, basis: Basis, dropped: Array, rounding: Array) -> DoubleDouble:
    """θ, with 0 where it is dropped or no more than the `rounding` that a true zero would have."""
    theta = basis.to_raw.exactly(point)
    return theta.where((np.abs(theta.hi) > rounding) & ~dropped)


class Minimum(NamedTuple):
    """What a route finds, in working coordinates and with a leading axis of groups."""

    point: DoubleDouble  # from the origin of y
    squares: DoubleDouble
    residual_squares: DoubleDouble
    root: DoubleDouble  # it may have columns for the kept terms alone
    dropped: Array
    repeats: Array | None
    norms: Array  # of the terms, with the penalty's rows
    root_error: Array  # of W Wᵀ, relative in every direction
    fitted_error: Array
    squares_error: Array
    yardstick: Array  # see `squares_yardstick`


def in_raw_units(found: Minimum, gram: Gram, basis: Basis) -> LeastSquares:
    """By Cauchy-Schwarz, the error in θj is at most its unit error times the error in the fitted values."""
    unit_errors, conversion_errors = unit_errors_of(found.root, found.norms, basis)
    conversion_error = np.where(found.dropped[:, basis.to_raw.rows], 0, conversion_errors).max(axis=-1, initial=0)
    zero_fit = np.minimum(100 * ROUNDING * np.sqrt(gram.yy.hi), ZERO_SHARE * np.sqrt(found.yardstick))
    point = gram.from_origin(found.point, +1)
    error = (
        found.root_error
        + conversion_error
        + share(found.fitted_error, np.sqrt(found.yardstick))
        + share(found.squares_error, found.yardstick)
    )
    theta = raw_estimates(point, basis, found.dropped, unit_errors * zero_fit[:, None])
    is_sound = np.isfinite(theta.hi + unit_errors).all(axis=-1) & _beats_null_model(found.squares.hi, gram, basis)
    root = found.root.hi
    if root.shape[-1] < root.shape[-2]:
        kept = np.flatnonzero(~found.dropped[0])
        root = np.zeros((1, root.shape[-2], root.shape[-2]))
        reached = np.flatnonzero(found.root.hi[0].any(axis=1))
        root[0][np.ix_(reached, kept)] = found.root.hi[0, reached]
    return LeastSquares(
        point=point,
        theta=theta,
        squares=found.squares,
        residual_squares=found.residual_squares,
        root=root,
        dropped=found.dropped,
        repeats=None if found.repeats is None else raw_repeats(found.repeats, found.dropped, basis),
        unit_errors=unit_errors,
        fitted_error=found.fitted_error,
        digits=np.where(is_sound, digits_of(error), 0.0),
        double_digits=digits_of(DOUBLE_ERROR * condition_number(found.root.hi, found.norms)),
        prediction_digits=prediction_digits(found.point, gram),
    )


ZERO_SHARE = 1e-15  # of its yardstick, the most that is ever rounded to zero in an estimate


def prediction_digits(point: DoubleDouble, gram: Gram) -> Array:
    """`point` is from the origin of y."""
    return digits_of(DOUBLE_ERROR * np.sqrt(share(gram.summand_squares(point), gram.yy.hi)))


def _beats_null_model(squares: Array, gram: Gram, basis: Basis) -> Array:
    """The model with no terms lies inside every other, and has no penalty."""
    null_squares = gram.null_squares(basis.has_intercept).hi
    return np.asarray(~(squares > null_squares * (1 + 10.0**-TRUSTED_DIGITS) + ROUNDING * gram.yy.hi))
