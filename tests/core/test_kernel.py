"""Kernel standard errors against quantreg's summary(rq(y ~ x + g, tau, weights), se = "ker")."""

import numpy as np
import pytest

from fitcli.core.inference.kernel import kernel_factor
from fitcli.core.solvers.quantile import solve_quantile
from tests.core.designs import design, frame_and_start, in_batches
from tests.support import close

ROW = np.arange(1, 41)
X, Y, WEIGHTS = np.sin(ROW), np.sin(ROW) + np.tan(1.7 * ROW), 1 + ROW % 4 / 2


def errors(x, y, tau, weights=None):
    rows, (frame, start) = in_batches(x, y, weights, batch_rows=16), frame_and_start(x, y, weights)
    return np.linalg.norm(
        kernel_factor(rows, tau, solve_quantile(rows, tau, frame, start).point.hi, frame, rows.size), axis=1
    )


@pytest.mark.parametrize(
    ("tau", "levels", "weights", "expected"),
    [
        (0.47, None, None, [0.6592455081763, 0.9137055503014]),
        (0.47, ROW % 3, None, [1.265225728142, 0.98527862842, 1.741352165395, 1.743407222899]),
        (0.47, ROW % 3, WEIGHTS, [1.058333996712, 0.884367734349, 1.512318549303, 1.552938103308]),
        (0.96, ROW % 3, WEIGHTS, [48.90665508548, 3.352310048682, 49.11885370659, 48.73552890142]),
    ],
)
def test_the_errors_are_those_of_quantreg(tau, levels, weights, expected):
    assert errors(design([np.ones(40), X], levels), Y, tau, weights) == close(expected)


def test_residuals_that_are_only_rounding_give_no_errors():
    assert np.isnan(errors(design([np.ones(40), X]), 0.3 + 0.7 * X + (ROW == 5), 0.5)).all()
