"""What every loss provides: the cost of one row, as a function of its score z."""

from abc import ABC, abstractmethod
from typing import ClassVar, Literal, NamedTuple

from fitcli.arrays import Array
from fitcli.core.numerics.matrix import Batch

# How the usual standard errors are found; core/inference/covariance.py has a class for each.
ErrorMethod = Literal["least squares", "likelihood", "m-estimator", "kernel"]


class LossSettings(NamedTuple):
    """The options that tune a loss. None is not given."""

    quantile: float | None = None
    delta: float | None = None
    has_trials: bool = False


class Loss(ABC):
    """`value`, `slope` and `curvature` work on arrays, row by row. z may have more leading axes than y."""

    name: ClassVar[str]  # as --loss takes it
    shape: ClassVar[str]  # what J looks like, for a plot's caption
    errors: ClassVar[ErrorMethod | None]  # None where the fit has no standard errors
    greatest_curvature: ClassVar[float | None]  # over all z and y; None where it has no bound
    settings_used: ClassVar[tuple[str, ...]] = ()  # the fields of LossSettings that apply
    is_convex: ClassVar[bool] = True
    is_quadratic: ClassVar[bool] = False  # only then do the cross-products hold all that J needs

    quantile: float | None = None  # set by a loss with a corner, whose minimum is that quantile of y

    def __init__(self, settings: LossSettings | None = None) -> None:
        self.settings = settings or LossSettings()

    @abstractmethod
    def value(self, z: Array, y: Array) -> Array: ...

    @abstractmethod
    def slope(self, z: Array, y: Array) -> Array:
        """The derivative of `value` in z."""

    @abstractmethod
    def curvature(self, z: Array, y: Array) -> Array:
        """The derivative of `slope` in z."""

    def costs(self, z: Array, batch: Batch) -> Array:
        """`value`, with each row's weight."""
        return batch.weighted(self.value(z, batch.y))

    def slopes(self, z: Array, batch: Batch) -> Array:
        return batch.weighted(self.slope(z, batch.y))

    def curvatures(self, z: Array, batch: Batch) -> Array:
        return batch.weighted(self.curvature(z, batch.y))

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
        return {name: value for name in ("quantile", "delta") if (value := getattr(self.settings, name)) is not None}

    @property
    def needs_scale(self) -> bool:
        """Whether it is incomplete until `at_scale` has told it the robust SD of the residuals."""
        return False

    def at_scale(self, robust_sd: float) -> "Loss":
        return self
