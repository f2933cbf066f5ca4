"""The answer to a least-squares problem, and the steps that every route to it shares."""

from typing import NamedTuple

import numpy as np

from fitcli.arrays import Array, identities, safe_norm
from fitcli.core.numerics.accuracy import (
    DOUBLE_DOUBLE_ERROR,
    DOUBLE_ERROR,
    TRUSTED_DIGITS,
    condition_number,
    digits_of,
    prediction_digits,
    share,
)
from fitcli.core.numerics.basis import Basis
from fitcli.core.numerics.double_double import DoubleDouble, power_of_two
from fitcli.core.numerics.gram import ROUNDING, Gram

_MILD_CANCELLATION = 100.0  # it leaves doubles 14 digits
_ZERO_ESTIMATE = 100 * ROUNDING  # what rounding leaves of a true zero, as a share of its unit error times ‖y‖
_ZERO_OF_YARDSTICK = 1e-15  # and the most that may be rounded away, as a share of what it is measured against


class LeastSquares(NamedTuple):
    """Any leading axis is groups."""

    point: DoubleDouble  # the minimum, in working coordinates
    theta: DoubleDouble  # the same in the data's units; 0 for a dropped term
    squares: DoubleDouble  # Σ w (y - h)² + Σ λ θ² there
    residual_squares: DoubleDouble  # the same without the penalty
    cov_factor: Array  # W in working coordinates: W Wᵀ is the inverse of XᵀX + λ on the kept terms
    dropped: Array
    repeats: Array | None  # the identity, but a dropped term's column is a θ that gives h = 0
    unit_errors: Array  # the standard errors of θ if a row of weight 1 had variance 1
    fitted_error: Array  # a bound on √Σ w (h - the true h)², with the penalty's rows
    digits: Array  # at least so many are right in θ, the squares and the standard errors; see accuracy.py
    double_digits: Array  # about so many are right in what plain doubles make of `point` and `cov_factor`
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


def raw_repeats(repeats: Array, dropped: Array, basis: Basis) -> Array:
    """Turns `repeats` from working coordinates to the data's units, in place, since it may be thousands square."""
    repeats[:, basis.to_raw.rows] += np.where(dropped[:, None, :], basis.to_raw.additions.hi @ repeats, 0)
    return repeats


def without_dropped_terms(
    cov_factor: DoubleDouble, repeats: Array | None, dropped: Array, norms: Array, basis: Basis
) -> tuple[DoubleDouble, Array]:
    """A product such as (a - c)(b - d) holds some of a. Where a is dropped, move that share to what a repeats.

    Gives the new covariance factor, and the error that `repeats`, in doubles and working coordinates, puts into it.
    """
    rows = basis.to_raw.rows
    is_moved = np.zeros(len(dropped), bool)
    if dropped[:, rows].any():
        is_moved = np.any(((basis.to_raw.additions.hi @ cov_factor.hi) != 0) & dropped[:, rows, None], axis=(1, 2))
    if repeats is None or not is_moved.any():
        return cov_factor, np.zeros(len(dropped))
    raw = raw_repeats(repeats.copy(), dropped, basis)
    for _ in range(2):  # the second round moves what the first one's rounding left
        held = np.where(dropped[..., None], basis.to_raw.exactly_of_columns(cov_factor).hi, 0)
        amounts = np.where(dropped[..., None], np.linalg.solve(raw, held), 0)
        cov_factor = cov_factor - DoubleDouble(repeats) @ DoubleDouble(amounts)
    return cov_factor, np.where(is_moved, DOUBLE_ERROR * condition_number(cov_factor.hi, norms), 0)


def _unit_errors(cov_factor: DoubleDouble, norms: Array, basis: Basis) -> tuple[Array, Array]:
    """The length of each row of T W, and the relative error that forming it adds to each of T's dense rows."""
    lengths = safe_norm(basis.to_raw.of_columns(cov_factor.hi))
    rows = basis.to_raw.rows
    summands = np.abs(cov_factor.hi[:, rows]) + np.abs(basis.to_raw.additions.hi) @ np.abs(cov_factor.hi)
    summand_lengths = safe_norm(summands)
    precision = DOUBLE_ERROR
    if (summand_lengths > _MILD_CANCELLATION * lengths[:, rows]).any():
        # Double-double products round by the largest entry, so the terms are first brought to one size.
        units = power_of_two(norms)
        additions = basis.to_raw.additions.scaled(1 / units[:, None, :])
        lengths[:, rows] = safe_norm((cov_factor[:, rows] + additions @ cov_factor.scaled(units[..., None])).hi)
        precision = DOUBLE_DOUBLE_ERROR
    return lengths, precision * share(summand_lengths, lengths[:, rows])


class WorkingFit(NamedTuple):
    """What a route finds, in working coordinates and with a leading axis of groups."""

    point: DoubleDouble  # from the origin of y
    squares: DoubleDouble
    residual_squares: DoubleDouble
    cov_factor: DoubleDouble  # it may have columns for the kept terms alone
    dropped: Array
    repeats: Array | None
    norms: Array  # of the terms, with the penalty's rows
    factor_error: Array  # of W Wᵀ, relative in every direction
    fitted_error: Array
    squares_error: Array
    yardstick: Array  # see `squares_yardstick`


def in_raw_units(found: WorkingFit, gram: Gram, basis: Basis) -> LeastSquares:
    """θ in the data's units, with the count of its right digits.

    By Cauchy-Schwarz, the error in θj is at most its unit error times the error in the fitted values.
    """
    unit_errors, conversion_errors = _unit_errors(found.cov_factor, found.norms, basis)
    error = (
        found.factor_error
        + np.where(found.dropped[:, basis.to_raw.rows], 0, conversion_errors).max(axis=-1, initial=0)
        + share(found.fitted_error, np.sqrt(found.yardstick))
        + share(found.squares_error, found.yardstick)
    )
    point = gram.from_origin(found.point, +1)
    theta = basis.to_raw.exactly(point)
    rounding = np.minimum(_ZERO_ESTIMATE * np.sqrt(gram.yy.hi), _ZERO_OF_YARDSTICK * np.sqrt(found.yardstick))
    theta = theta.where((np.abs(theta.hi) > unit_errors * rounding[:, None]) & ~found.dropped)
    is_sound = np.isfinite(theta.hi + unit_errors).all(axis=-1) & _beats_null_model(found.squares.hi, gram, basis)
    return LeastSquares(
        point=point,
        theta=theta,
        squares=found.squares,
        residual_squares=found.residual_squares,
        cov_factor=_square(found.cov_factor.hi, found.dropped),
        dropped=found.dropped,
        repeats=None if found.repeats is None else raw_repeats(found.repeats, found.dropped, basis),
        unit_errors=unit_errors,
        fitted_error=found.fitted_error,
        digits=np.where(is_sound, digits_of(error), 0.0),
        double_digits=digits_of(DOUBLE_ERROR * condition_number(found.cov_factor.hi, found.norms)),
        prediction_digits=prediction_digits(found.point, gram),
    )


def _square(cov_factor: Array, dropped: Array) -> Array:
    """The covariance factor with a column of zeros for each dropped term. Memory that stays zero is never touched."""
    terms = dropped.shape[-1]
    if cov_factor.shape[-1] == terms:
        return cov_factor
    square, reached = np.zeros((1, terms, terms)), cov_factor[0].any(axis=1)
    square[0][np.ix_(reached, ~dropped[0])] = cov_factor[0, reached]
    return square


def _beats_null_model(squares: Array, gram: Gram, basis: Basis) -> Array:
    """A check of soundness: the model with no terms lies inside every other, and has no penalty."""
    null_squares = gram.null_squares(basis.has_intercept).hi
    return np.asarray(~(squares > null_squares * (1 + 10.0**-TRUSTED_DIGITS) + ROUNDING * gram.yy.hi))
