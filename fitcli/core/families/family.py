"""What every family and every loss provides."""

from abc import ABC, abstractmethod
from typing import ClassVar, Literal, NamedTuple

import numpy as np

from fitcli.arrays import Array
from fitcli.core.inference.measures import Counts
from fitcli.core.numerics.basis import Basis
from fitcli.core.numerics.matrix import Batch, Rows
from fitcli.core.predictors import LINEAR_PREDICTOR, Predictor

# How the usual standard errors are found; core/inference/covariance.py has a class for each.
ErrorMethod = Literal["least squares", "likelihood", "pearson", "m-estimator", "kernel"]

_MOST_NULL_STEPS = 200
_NULL_TOLERANCE = 1e-9  # of the intercept; the deviance is flat there, so it gets twice the digits


class LossSettings(NamedTuple):
    """The options that tune a loss. None is not given."""

    quantile: float | None = None
    delta: float | None = None
    has_trials: bool = False
    theta: float | None = None  # of the negative binomial; infinite for Poisson's counts


class Loss(ABC):
    """`value`, `gradient` and `hessian` work on arrays, row by row. z may have more leading axes than y."""

    name: ClassVar[str]  # as --loss takes it
    shape: ClassVar[str]  # what J looks like, for a plot's caption
    errors: ClassVar[ErrorMethod | None]  # None where the fit has no standard errors
    greatest_curvature: ClassVar[float | None]  # over all z and y; None where it has no bound
    settings_used: ClassVar[tuple[str, ...]] = ()  # the fields of LossSettings that apply
    is_convex: ClassVar[bool] = True
    is_quadratic: ClassVar[bool] = False  # only then do the cross-products hold all that J needs
    is_canonical: ClassVar[bool] = True  # `information` is the same as `hessian`

    quantile: float | None = None  # set by a loss with a corner, whose minimum is that quantile of y

    def __init__(self, settings: LossSettings | None = None) -> None:
        self.settings = settings or LossSettings()

    @abstractmethod
    def value(self, z: Array, y: Array) -> Array: ...

    @abstractmethod
    def gradient(self, z: Array, y: Array) -> Array:
        """The derivative of `value` in z."""

    @abstractmethod
    def hessian(self, z: Array, y: Array) -> Array:
        """The derivative of `gradient` in z."""

    def information(self, z: Array, y: Array) -> Array:
        """The expected `hessian` of a likelihood, from which its standard errors and leverages come."""
        return self.hessian(z, y)

    def pearson_squares(self, z: Array, y: Array) -> Array:
        """(y − h)² / Var y for each row of a likelihood. Their sum is Pearson's χ²."""
        squares = self.gradient(z, y) ** 2
        return np.where(squares > 0, squares / self.information(z, y), 0.0)

    def weighted_value(self, z: Array, batch: Batch) -> Array:
        """`value`, with each row's weight."""
        return batch.weighted(self.value(z, batch.y))

    def weighted_gradient(self, z: Array, batch: Batch) -> Array:
        return batch.weighted(self.gradient(z, batch.y))

    def weighted_hessian(self, z: Array, batch: Batch) -> Array:
        return batch.weighted(self.hessian(z, batch.y))

    def weighted_information(self, z: Array, batch: Batch) -> Array:
        return self.weighted_hessian(z, batch) if self.is_canonical else batch.weighted(self.information(z, batch.y))

    @property
    def is_smooth(self) -> bool:
        return self.quantile is None

    @property
    def label(self) -> str:
        """Two costs are of one kind, and may be ranked, only if their labels agree."""
        return f"{self.name} loss"

    @property
    def measures(self) -> dict[str, float]:
        """The settings to report with a fit."""
        settings = {name: getattr(self.settings, name) for name in ("quantile", "delta", "theta")}
        return {name: value for name, value in settings.items() if value is not None}

    @property
    def needs_scale(self) -> bool:
        """Whether it has a dispersion that is yet to be found together with the fit, as Huber's δ may be."""
        return False

    def at_scale(self, scale: float) -> "Loss":
        return self

    def next_scale(self, rows: Rows, predictor: Predictor, point: Array) -> float:
        """The scale that a fit suggests. The right one is suggested again by the fit at that scale."""
        raise NotImplementedError

    def least_scale(self, rows: Rows) -> float:
        """Below this, a scale is only rounding."""
        return 0.0


Measures = dict[str, float]
Classes = tuple[str, ...] | None  # the labels of a target that has them, the baseline first


class Fitted(NamedTuple):
    """Some parameters on some rows, from which measures and standard errors come. Any leading axes are groups."""

    point: Array  # in working coordinates
    loss: Loss
    predictor: Predictor
    counts: Counts
    kept_rows: Rows | None  # None where the cross-products suffice
    rank: Array  # the parameters that were estimated; NaN where they can't be counted, as under a penalty
    has_intercept: bool
    has_known_errors: bool = False
    basis: Basis | None = None
    cluster_levels: tuple[int, ...] = ()  # how many each column of clusters has in the whole table

    # The rest are known only at a minimum without a penalty.
    # W with W Wᵀ the inverse of Σ w x xᵀ, or for a likelihood of its Hessian. It has a column for each estimate.
    cov_factor: Array = np.empty((0, 0))
    total_cost: Array = np.array(np.nan)  # m J
    nested_effects: int = 0  # absorbed levels that lie within clusters, and so cost clustered errors nothing
    unit_errors: Array | None = None  # the row norms of W in the data's units, where they are known more exactly

    @property
    def rows(self) -> Rows:
        assert self.kept_rows is not None
        return self.kept_rows

    @property
    def residual_df(self) -> Array:
        return np.asarray(self.counts.rows - self.rank, float)

    def linear_predictor(self, batch: Batch) -> Array:
        return self.predictor.evaluate(batch.x, self.point)


class Separation(ABC):
    """How a family's J can fall for ever as θ grows, so that it has no minimum."""

    @abstractmethod
    def margins(self, z: Array, y: Array) -> Array:
        """How far each z lies in a direction in which the row's loss never stops falling.

        A row whose loss rises in both directions has the margin −|z|.
        """

    def margin_curvature(self, chosen: Array, y: Array) -> Array:
        """The curvature in z of half the sum of the chosen margins' squares."""
        return chosen.astype(float)

    @abstractmethod
    def explain(self, terms: str, *, is_plural: bool, is_partial: bool) -> str:
        """What the terms that run off do to the rows."""


class Family(ABC):
    """A kind of target, such as a count: its link from z to the mean, its losses, and the measures of its fit."""

    name: ClassVar[str]
    losses: ClassVar[tuple[type[Loss], ...]]  # the default first
    target_kind: ClassVar[Literal["number", "positive", "count", "two classes", "many classes"]]
    options: ClassVar[tuple[str, ...]]  # those that it takes, of the options that only some families do
    headline_measure: ClassVar[str]  # shown for each group
    is_in_units_of_y: ClassVar[bool] = False  # z is y itself, so that y may be transformed and has a variance
    has_one_predictor: ClassVar[bool] = True
    mean_function: ClassVar[str] = ""  # the name of `mean`, in an equation
    ratio: ClassVar[str | None] = None  # what exp θ is called
    mean_range: ClassVar[str] = "a finite number"  # the values that `link` takes, in words
    valley_cause: ClassVar[str] = "some terms nearly repeat others"  # why descent may be slow
    separation: ClassVar[Separation | None] = None

    @abstractmethod
    def mean(self, z: Array) -> Array:
        """h: the expected y at a linear predictor z."""

    @abstractmethod
    def link(self, mean: Array) -> Array:
        """The z at which h takes a value."""

    @abstractmethod
    def measures(self, fitted: Fitted) -> Measures: ...

    def confusion(self, fitted: Fitted) -> Array | None:
        """The weight of the rows of each class by their predicted class, where the measures don't hold it."""
        return None

    def predictor_count(self, classes: Classes) -> int:
        """How many linear predictors a row has, each with parameters of its own."""
        return 1

    def parameter_names(self, terms: list[str], classes: Classes) -> list[str]:
        return terms

    def predictor(self, classes: Classes) -> Predictor:
        return LINEAR_PREDICTOR

    def starting_intercept(self, rows: Rows) -> float:
        """Where Newton's method may start, with all else at zero."""
        return 0.0

    def residuals(self, z: Array, y: Array) -> Array:
        return np.asarray(y - self.mean(z))

    def predicted_classes(self, z: Array) -> Array | None:
        """The index of each row's likeliest class, where y is a class."""
        return None

    def subject(self, target: str, classes: Classes) -> str:
        """What h is, as the left side of an equation."""
        return target

    def caution(self, rows: Rows) -> str | None:
        """What some rows have that this family is not meant for."""
        return None

    def absent_classes(self, rows: Rows, classes: Classes) -> list[str]:
        """Those of three or more that some rows lack, as a group or a fold may."""
        return []

    def flaw(self, rows: Rows) -> str | None:
        """What some rows have that leaves nothing to fit."""
        return None


class LogLink(Family):
    """A family whose mean is h = exp z, with the measures of R's `glm`."""

    options = ("offset", "l1")
    headline_measure = "deviance"
    mean_function = "exp"

    @abstractmethod
    def null_intercept(self, rows: Rows) -> float:
        """The fit of the intercept alone, beside any offset, or a close guess at it."""

    @abstractmethod
    def saturated_loss(self, y: Array, loss: Loss) -> Array:
        """What −log P(y) adds to a row's `loss`. It does not depend on h, so only the AIC needs it."""

    def aic(self, fitted: Fitted, total_loss: float, saturated_loss: float) -> float:
        return 2 * (total_loss + saturated_loss + float(fitted.rank))

    def mean(self, z: Array) -> Array:
        return np.asarray(np.exp(z))

    def link(self, mean: Array) -> Array:
        return np.asarray(np.log(mean))

    def starting_intercept(self, rows: Rows) -> float:
        intercept = self.null_intercept(rows)
        return intercept if np.isfinite(intercept) else 0.0

    def measures(self, fitted: Fitted) -> Measures:
        loss = self.losses[0](fitted.loss.settings)

        def sums(batch: Batch) -> tuple[Array, ...]:
            y, z = batch.y, fitted.linear_predictor(batch)
            per_row = loss.value(z, y), self.saturated_loss(y, loss), loss.pearson_squares(z, y), (y - np.exp(z)) ** 2
            return tuple(map(batch.total, per_row))

        total_loss, saturated_loss, pearson, squares = map(float, fitted.rows.sums(lambda batch: batch.sums(sums, 8)))
        return {
            "deviance": 2 * total_loss,
            "null_deviance": 2 * null_loss(fitted, loss, self.null_intercept(fitted.rows)),
            "aic": self.aic(fitted, total_loss, saturated_loss),
            "dispersion": fitted.counts.per_degree_of_freedom(pearson, fitted.rank),
            "rmse": float(np.sqrt(squares / fitted.counts.weight)),
        }


def null_loss(fitted: Fitted, loss: Loss, start: float) -> float:
    """The total loss with no terms: of the intercept alone, beside any offset.

    Newton's method finds that intercept from `start`. A step is at most twice as long as the last one could be, and
    one that would pass a point already tried becomes a bisection.
    """
    intercept = start if fitted.has_intercept else 0.0
    if np.isinf(intercept):  # every y is at one end of its range, and is fitted exactly
        return 0.0

    def sums(batch: Batch) -> tuple[Array, ...]:
        z = np.asarray(intercept + (0.0 if batch.x.offset is None else batch.x.offset))
        parts = (loss.weighted_value, loss.weighted_gradient, loss.weighted_hessian)
        return tuple(np.broadcast_to(part(z, batch), batch.y.shape).sum() for part in parts)

    low, high = -np.inf, np.inf
    for number in range(_MOST_NULL_STEPS):
        total, gradient, hessian = fitted.rows.sums(lambda batch: batch.sums(sums, 4))
        low, high = (low, intercept) if gradient > 0 else (intercept, high)
        if not fitted.has_intercept or abs(gradient) <= _NULL_TOLERANCE * hessian or high - low <= _NULL_TOLERANCE:
            break
        guess = intercept - float(np.clip(gradient / hessian, -(2.0**number), 2.0**number))
        intercept = guess if low < guess < high else (low + high) / 2
    return float(total)
