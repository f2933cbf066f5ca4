"""Least squares and its inference for many groups in each numpy call."""

import numpy as np

from fitcli.core.inference.coefficients import coefficient_table
from fitcli.core.inference.covariance import Covariance, Minimum
from fitcli.core.inference.measures import least_squares_measures
from fitcli.core.numerics.least_squares import TRUSTED_DIGITS
from fitcli.core.predictors import LINEAR_PREDICTOR
from fitcli.fitting.redundancy import redundancy_notices
from fitcli.fitting.report import NO_RESIDUALS, Fit
from fitcli.fitting.setup import Design, Setup
from fitcli.fitting.solution import precision_failure
from fitcli.fitting.spec import Inference


def least_squares_fits(setup: Setup, stack: Design, covariance: Covariance | None, inference: Inference) -> list[Fit]:
    """`stack` has a leading axis of groups, and the covariance must need no rows."""
    gram, least, counts, has_intercept = stack.gram, stack.least_squares, stack.counts, stack.basis.has_intercept
    assert gram is not None and least is not None
    rank, uncertainty = np.count_nonzero(~least.dropped, axis=1), None
    if covariance:
        minimum = Minimum(
            point=least.point.hi,
            cov_factor=least.cov_factor,
            row_count=counts.rows,
            rank=rank,
            total_cost=least.squares.hi / 2,
            loss=setup.loss,
            predictor=LINEAR_PREDICTOR,
            unit_errors=least.unit_errors,
        )
        uncertainty = covariance.at(minimum)
    estimates = np.where(least.dropped, np.nan, least.theta.hi)
    tables = coefficient_table(estimates, stack.basis, uncertainty, level=inference.level, without_error=least.dropped)
    measures = least_squares_measures(
        squares=least.residual_squares,
        null_squares=gram.null_squares(has_intercept),
        counts=counts,
        rank=rank if covariance else None,
        has_intercept=has_intercept,
        has_known_errors=inference.has_known_errors,
    )
    costs, values = least.squares.hi / (2 * counts.weight), np.column_stack(list(measures.values()))
    fits = [
        Fit("normal", "converged", rows, cost, table, dict(zip(measures, own, strict=True)), notices=[])
        for rows, cost, table, own in zip(
            counts.rows.astype(int).tolist(), costs.tolist(), tables, values.tolist(), strict=True
        )
    ]
    is_trusted = least.digits >= TRUSTED_DIGITS
    for at in np.flatnonzero(~is_trusted).tolist():
        failure = precision_failure(float(least.digits[at]))
        fits[at] = fits[at]._replace(status="imprecise", cost=np.nan, table=None, metrics={}, failure=failure)
    for at in np.flatnonzero(is_trusted & least.dropped.any(axis=1) & (counts.rows > 0)).tolist():
        fits[at].notices.extend(
            redundancy_notices(
                stack.encoding.names,
                least.of_group(at),
                gram.of_groups(at),
                has_intercept=has_intercept,
                rows=fits[at].rows,
            )
        )
    if uncertainty:
        for at in np.flatnonzero(is_trusted & (uncertainty.degrees_of_freedom == 0)).tolist():
            fits[at].notices.append(NO_RESIDUALS)
    return fits
