"""The job of predict, from checked options to a report; and its answers as an array."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from fitcli.api.report import Report
from fitcli.arrays import Array
from fitcli.data.cells.dates import SECONDS_A_DAY
from fitcli.errors import UsageError
from fitcli.fitting.saved_model import SavedModel
from fitcli.options.option import Given, declared, refuse
from fitcli.options.reading import InputOptions
from fitcli.options.spec import USUAL_LEVEL, Source
from fitcli.predict.forward import PredictedRows, PredictionJob
from fitcli.predict.margins import IntervalSpec
from fitcli.predict.model_choice import Models
from fitcli.render.documents.results import inverse_csv, inverse_json

if TYPE_CHECKING:
    from fitcli.predict.inverse import InverseResult
    from fitcli.render.terminal.screen import Screen

_OF_A_CELL = {"decimal", "date_format", "na", "not_na"}  # the reading options that apply to a typed value too


class Predictions(np.ndarray[Any, np.dtype[Any]]):
    """The predictions, or with `inverse` the x found. Any other column of the answer is had by name.

    Slices and arithmetic give plain arrays. Dates are datetime64, and durations timedelta64.
    """

    columns: dict[str, Array]
    notices: list[str]
    _report: Report

    @classmethod
    def of(cls, main: str, columns: dict[str, Array], report: Report) -> "Predictions":
        self = columns[main].view(cls)
        self.columns, self._report = columns, report
        self.notices = [*report.notices, *(["; ".join(report.failure)] if report.failure else [])]
        return self

    def __array_finalize__(self, parent: object) -> None:
        self.columns, self.notices = {}, []  # a copy or a view may have other rows, so it inherits nothing

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False, /) -> Any:
        return np.asarray(array)[()] if return_scalar else np.asarray(array)

    def __getitem__(self, key: Any) -> Any:
        return self.columns[key] if isinstance(key, str) else np.asarray(self)[key]

    def __reduce__(self) -> Any:
        return np.asarray(self).__reduce__()

    @property
    def low(self) -> Array | None:
        return self.columns.get("low")

    @property
    def high(self) -> Array | None:
        return self.columns.get("high")

    @property
    def classes(self) -> Array | None:
        """Each row's likeliest class."""
        return self.columns.get("class")

    def to_dict(self) -> dict[str, Any]:
        """The command's JSON."""
        return self._report.to_dict()


def _typed(values: Array, kind: str) -> Array:
    """Counts of days as numpy's own times."""
    if kind not in ("date", "duration"):
        return values
    microseconds = np.round(values * (1_000_000 * SECONDS_A_DAY))
    spans = np.where(np.abs(microseconds) < 2.0**63, microseconds, np.nan).astype("timedelta64[us]")
    if kind == "duration":
        return spans
    half = np.timedelta64(500, "us")  # a date is good to the millisecond, and a cast rounds down
    return np.asarray((np.datetime64(0, "us") + spans + half).astype("datetime64[ms]"))


class PredictReport(Report):
    """Its rows are read while it is written, so it can be had in only one form, and `notices` only after that."""

    def __init__(self, job: PredictionJob) -> None:
        self._job = job
        self._blocks: list[PredictedRows] | None = None  # which `array` keeps

    @property
    def notices(self) -> list[str]:  # type: ignore[override]
        return self._job.notices()

    def json(self) -> Iterator[bytes]:
        from fitcli.render.documents.rows import predictions_json

        return predictions_json(self._job, self._blocks)

    def csv(self, verbatim: bool) -> Iterator[bytes]:
        from fitcli.render.documents.rows import predictions_csv

        return predictions_csv(self._job, verbatim)

    def show(self, screen: "Screen", with_plots: bool) -> None:
        from fitcli.render.screens.predict_screen import show_predictions

        show_predictions(screen, self._job)

    def array(self) -> Predictions:
        """All the answers at once, for Python."""
        job = self._job
        blocks = self._blocks = list(job.blocks(lambda block: block, echo=False))
        columns = {}
        if job.points:
            for axis, indices in zip(job.points.axes, job.points.indices(), strict=True):
                columns[axis.name] = _typed(axis.values[indices], axis.kind)
        for name, kind in job.outputs.items():
            values = np.concatenate([np.empty(0), *(block.columns[name] for block in blocks)])
            is_class = kind == "class"
            columns[name] = np.array([*job.classes, None])[values.astype(int)] if is_class else _typed(values, kind)
        return Predictions.of("prediction", columns, self)


class InverseReport(Report):
    def __init__(self, result: "InverseResult") -> None:
        self.result, self.notices, self.failure = result, result.notices, result.failure

    def json(self) -> Iterator[bytes]:
        return inverse_json(self.result)

    def csv(self, verbatim: bool) -> Iterator[bytes]:
        return inverse_csv(self.result, verbatim)

    def show(self, screen: "Screen", with_plots: bool) -> None:
        from fitcli.render.screens.predict_screen import show_inverse

        show_inverse(screen, self.result)

    def array(self) -> Predictions:
        columns = {name: _typed(values, self.result.kinds[name]) for name, values in self.result.columns.items()}
        return Predictions.of("x", columns, self)


def check_question(given: Given, *, has_data: bool) -> None:
    """What can be refused before the model is opened."""
    if "inverse" in given:
        refuse(given, ["step"], "together with --inverse")
        if not has_data:
            refuse(given, ["by"], "without a FILE of readings")
        elif len(given["inverse"]) > 1:
            raise UsageError("with a FILE, --inverse names one column of it")
    else:
        refuse(given, ["by"], "without --inverse", "a model saved by fit --by picks each row's model by itself")
        if "interval" not in given:
            refuse(given, ["level"], "without --interval")
        if given.get("interval") != "prediction":
            refuse(given, ["weights"], "without --interval prediction")
        if "at" not in given:
            refuse(given, ["step"], "without --at NAME=LOW..HIGH")
        if has_data == ("at" in given):
            raise UsageError("--at takes no FILE" if has_data else "there are no rows to predict: give data, or at")
    if not has_data:
        refuse(given, [name for name in declared(InputOptions) if name not in _OF_A_CELL], "without a file")


def predict(saved: SavedModel, source: Source, given: Given) -> PredictReport | InverseReport:
    """The options have passed `check_question`. The source's data is None where there is no table."""
    models = Models(saved)
    spec = IntervalSpec(given.get("interval"), given.get("level", USUAL_LEVEL), given.get("weights"))
    if "inverse" in given:
        from fitcli.predict.inverse import invert

        return InverseReport(invert(models, source, given, spec))
    if source.data is not None:
        return PredictReport(PredictionJob(source.open(), models, spec))
    from fitcli.predict.points import Points, assignments

    points = Points(models, assignments(given["at"]), given.get("step", []), spec.weights, source.options)
    return PredictReport(PredictionJob(points.table, models, spec, points))
