"""The robust SD of a curve's residuals, from which Huber's loss takes its δ."""

from fitcli.arrays import Array
from fitcli.core.numerics.matrix import Rows
from fitcli.core.solvers.scale import Scale, robust_sd, settle_scale
from fitcli.fitting.curves.curve import Curve
from fitcli.fitting.curves.descent import descend
from fitcli.fitting.curves.sampling import despiked, sample_of
from fitcli.fitting.curves.settings import Settings
from fitcli.fitting.curves.task import Task


def robust_scale(curve: Curve, rows: Rows, settings: Settings) -> Scale:
    """The valley is chosen on the sample, with a rough scale; then the scale and the fit settle on all the rows."""
    loss = settings.loss
    assert loss is not None

    def task_at(scale: float, on: Rows) -> Task:
        return Task(curve, on, settings._replace(loss=loss.at_scale(scale)))

    def refit(scale: float, start: Array) -> Array:
        return descend(task_at(scale, rows).passes(rows), start).point

    sample = Rows.of(sample_of(rows))
    start = Task(curve, Rows.of(despiked(sample.fetch(0))), settings._replace(loss=None)).descents()[0].point
    if rough := robust_sd(sample, curve, start):
        start = task_at(rough, sample).descents()[0].point
    return settle_scale(rows, curve, start, refit)
