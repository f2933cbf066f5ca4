"""Where a solver ended, and whether that can be trusted."""

from typing import NamedTuple

import numpy as np

from fitcli.arrays import Array
from fitcli.core.families.family import Loss
from fitcli.core.numerics.accuracy import TRUSTED_DIGITS
from fitcli.core.numerics.double_double import DoubleDouble
from fitcli.core.solvers.driver import History, Status
from fitcli.core.solvers.scale import SettledScale

SCALING_NOTICE = "descent ran on standardised columns (see --no-scale); θ is in data units"
NOT_UNIQUE = "the minimum is not unique: J is flat here, so other θ fit equally well"


class Failure(NamedTuple):
    """Why there is no answer to trust."""

    message: str
    hint: str


class Solution(NamedTuple):
    """What any method returns."""

    method: str
    status: Status
    point: DoubleDouble  # in working coordinates
    theta: Array
    cost: float
    iterations: int = 0
    cov_factor: Array | None = None  # as in Fitted; None unless the point is a minimum
    history: History | None = None
    alpha: float | None = None
    notices: tuple[str, ...] = ()
    failure: Failure | None = None
    escape: Array | None = None  # under partial separation, a working direction along which J falls for ever
    without_error: Array | None = None  # marks the parameters that have an estimate but no standard error

    @property
    def has_estimates(self) -> bool:
        return self.status not in ("diverged", "separated", "unbounded", "imprecise")

    def with_notice(self, notice: str) -> "Solution":
        return self._replace(notices=(*self.notices, notice))

    def given_scale(self, scale: SettledScale, loss: Loss) -> "Solution":
        """This solution with any failure or notice that comes from estimating the loss's scale, such as Huber's δ."""
        if not scale.is_settled:
            failure = Failure("the robust SD of the residuals did not settle", "fix the scale with --delta")
            if loss.settings.theta:
                failure = Failure("the negative binomial's theta did not settle", "use --family poisson --robust")
            return self._replace(status="iteration_limit", cov_factor=None, failure=failure)
        if scale.has_vanished and loss.settings.theta:
            return self.with_notice("the counts vary no more than Poisson's, so theta is infinite and this is that fit")
        if scale.has_vanished:
            notice = "over half of the rows lie exactly on the fit, so δ is 0 and there are no standard errors"
            return self.with_notice(notice)._replace(cov_factor=None)
        return self

    def as_imprecise(self, failure: Failure) -> "Solution":
        return self._replace(status="imprecise", cost=np.nan, cov_factor=None, notices=(), failure=failure)


def precision_failure(digits: float, of_what: str = "what is worked out from this fit") -> Failure | None:
    """The failure to report if only `digits` digits are right, or None if that many are enough."""
    if digits >= TRUSTED_DIGITS:
        return None
    right = f"only {int(digits)} digits" if digits >= 2 else "no digits"
    return Failure(
        f"precision ran out: the terms so nearly repeat one another that {right} of {of_what} can be vouched for",
        "lower the degree or use fewer terms, and check for a far outlier or an extreme weight",
    )
