"""A y that counts events, with h = exp z."""

from typing import ClassVar

import numpy as np

from fitcli.arrays import Array
from fitcli.core.families.family import LogLink, Loss, Separation
from fitcli.core.inference.distributions import log_factorial
from fitcli.core.numerics.matrix import Batch, Rows


class Deviance(Loss):
    """Half the Poisson deviance: y log(y / h) − (y − h)."""

    name = "deviance"
    shape = "one bowl"
    errors = "likelihood"
    greatest_curvature = None

    def value(self, z: Array, y: Array) -> Array:
        # With d = log(h / y) that is y (exp d − 1 − d), which keeps its digits for large counts. For y = 0 it is h.
        has_events = y > 0
        size = np.where(has_events, y, 1.0)
        d = z - np.log(size)
        return np.where(has_events, size * (np.expm1(d) - d), np.exp(z))

    def gradient(self, z: Array, y: Array) -> Array:
        return np.asarray(np.exp(z) - y)

    def hessian(self, z: Array, y: Array) -> Array:
        return np.asarray(np.exp(z))


class NoEvents(Separation):
    def margins(self, z: Array, y: Array) -> Array:
        return np.where(y > 0, -np.abs(z), -z)

    def explain(self, terms: str, *, is_plural: bool, is_partial: bool) -> str:
        if not is_partial:
            return "no row has an event"
        return f"{terms} {'pick' if is_plural else 'picks'} out rows with no events"


class Poisson(LogLink):
    name = "poisson"
    losses: ClassVar[tuple[type[Loss], ...]] = (Deviance,)
    target_kind = "count"
    ratio = "rate_ratio"
    mean_range = "a count above 0"
    separation = NoEvents()

    def null_intercept(self, rows: Rows) -> float:
        """The log of all the events over all the exposure."""

        def sums(batch: Batch) -> tuple[Array, Array]:
            exposure = np.ones(len(batch.y)) if batch.x.offset is None else np.exp(batch.x.offset)
            return batch.total(batch.y), batch.total(exposure)

        events, exposure = rows.sums(sums)
        return float(np.log(events / exposure))

    def saturated_loss(self, y: Array, loss: Loss) -> Array:
        return np.asarray(y - y * np.log(np.where(y > 0, y, 1.0)) + log_factorial(y))

    def caution(self, rows: Rows) -> str | None:
        if all(rows.each(lambda batch: (batch.y == np.floor(batch.y)).all())):
            return None
        return "some counts are not whole; if they are rates, fit the counts with --offset, or use --robust errors"

    def flaw(self, rows: Rows) -> str | None:
        return None if any(rows.each(lambda batch: batch.y.any())) else "no events"
