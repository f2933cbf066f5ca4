"""What fit, cost, sweep, compare and load give back."""

import math
import os
from abc import ABC, abstractmethod
from collections.abc import Iterator
from functools import cached_property
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np

from fitcli.api.files import atomic_file, check_outputs
from fitcli.api.report import Report
from fitcli.arrays import Array
from fitcli.core.inference.coefficients import DerivedQuantity, derived_quantities
from fitcli.errors import NoAnswerError, UsageError
from fitcli.fitting.solution import Failure
from fitcli.options.commands import Path, PredictOptions
from fitcli.options.option import checked, declared
from fitcli.options.reading import InputOptions, read_options
from fitcli.options.spec import Source
from fitcli.render.documents import results as documents
from fitcli.threads import working

if TYPE_CHECKING:
    from fitcli.api.predictions import Predictions
    from fitcli.commands.compare import CompareResult
    from fitcli.commands.cost import CostResult
    from fitcli.commands.fit import FitResult
    from fitcli.commands.sweep import SweepResult
    from fitcli.fitting.hypotheses import HypothesisTest
    from fitcli.fitting.saved_model import SavedModel
    from fitcli.render.charts.chart import Chart
    from fitcli.render.terminal.screen import Screen


def _descent_frames(result: "FitResult | SweepResult | CompareResult") -> "list[list[Chart]]":
    from fitcli.render.charts.descent_charts import descent_frames

    return descent_frames(result.descents, result.heading) if result.descents else []


class FittedModel(ABC):
    """What can be saved and applied to new rows: the result of a fit, or a model that was loaded."""

    @property
    @abstractmethod
    def model(self) -> "SavedModel": ...

    def predict(self, data: Any = None, **options: Unpack[PredictOptions]) -> "Predictions":
        """Predicts for each row of `data`, or at the points of `at`. With `inverse`, finds x for each reading."""
        from fitcli.api import predictions

        with working():
            model, given = self.model, checked(declared(PredictOptions), options)
            predictions.check_question(given, has_data=data is not None)
            return predictions.predict(model, Source(data, read_options(given)), given).array()

    def residuals(self, data: Any, **options: Unpack[InputOptions]) -> Array:
        """Observed minus predicted, for each row of `data`. A fit keeps no rows, so they must be given again."""
        answer = self.predict(data, **options)
        if "residual" not in answer.columns:
            raise UsageError(f"there are no residuals, as the data lacks {self.model.first.target.label()}")
        return answer.columns["residual"]

    def save(self, path: Path) -> None:
        from fitcli.fitting.model_file import to_json

        text = to_json(self.model)
        check_outputs([], save=os.fspath(path))
        with atomic_file(os.fspath(path)) as file:
            file.write(text.encode())


class LoadedModel(FittedModel):
    def __init__(self, model: "SavedModel") -> None:
        self._model = model

    @property
    def model(self) -> "SavedModel":
        return self._model

    @property
    def estimates(self) -> dict[str, Any]:
        """By term; for a model of groups, by group and then by term."""
        fits = self.model.fits
        by_group = {name: dict(zip(fit.names, fit.estimates.tolist(), strict=True)) for name, fit in fits.items()}
        return by_group[""] if self.model.by is None else by_group


class ModelReport(Report, FittedModel):
    """What the report of one fit and that of groups have in common."""

    def __init__(self, result: "FitResult") -> None:
        self.result, self.notices, self.failure = result, result.notices, result.failure

    @cached_property
    def _model_or_failure(self) -> "SavedModel | Failure":
        with working():
            return self.result.model_to_save()

    @property
    def model(self) -> "SavedModel":
        if isinstance(found := self._model_or_failure, Failure):
            raise NoAnswerError(f"there is no model to trust: {found.message}", found.hint)
        return found

    @property
    def coefficients(self) -> dict[str, list[Any]]:
        """The table of estimates by column, as pandas.DataFrame and polars.DataFrame take it. NaN is unknown."""
        document = self.to_dict()
        rows = [
            {**({"group": fit["group"]} if "group" in fit else {}), **row}
            for fit in document.get("groups", [document])
            for row in fit["coefficients"]
        ]
        return {key: [math.nan if row[key] is None else row[key] for row in rows] for key in next(iter(rows), ())}

    def save_if_trusted(self, path: str) -> None:
        if isinstance(self._model_or_failure, Failure):
            self.notices.append(f"{path} was not written, as there is no fit to trust")
            self.failure = self._model_or_failure
        else:
            self.save(path)


class FitReport(ModelReport):
    def __init__(self, result: "FitResult") -> None:
        super().__init__(result)
        (self._fit,) = result.fits
        self.status, self.cost = self._fit.status, self._fit.cost
        self.rows, self.metrics = self._fit.rows, self._fit.metrics

    @property
    def estimates(self) -> dict[str, float]:
        """By term. NaN for one that is redundant; empty where there is no fit."""
        return self._column(0)

    @property
    def std_errors(self) -> dict[str, float]:
        return self._column(1)

    @property
    def derived(self) -> dict[str, DerivedQuantity]:
        """By name."""
        return {each.name: each for each in derived_quantities(self.result.heading.derived, self._fit.derived)}

    @property
    def tests(self) -> "list[HypothesisTest]":
        return self._fit.tests or []

    @property
    def covariance(self) -> Array:
        """The covariance matrix of the estimates, in their order. It is NaN where one has no standard error."""
        heading, dataset, fit = self.result.heading, self.result.dataset, self._fit
        if fit.table is None or fit.uncertainty is None:
            return np.full((len(heading.parameters.names),) * 2, np.nan)
        factor, is_unknown = fit.uncertainty.cov_factor, np.isnan(fit.table[:, 1])
        if heading.curve is None:  # the covariance factor is in working coordinates
            basis = dataset.transform(dataset.encodings[0], fit.code).basis()
            factor = basis.for_classes(heading.family.predictor_count(heading.classes)).to_raw.of_columns(factor)
        return np.where(is_unknown | is_unknown[:, None], np.nan, factor @ factor.T)

    def _column(self, field: int) -> dict[str, float]:
        table, names = self._fit.table, self.result.heading.parameters.names
        return {} if table is None else dict(zip(names, table[:, field].tolist(), strict=True))

    def json(self) -> Iterator[bytes]:
        return documents.fit_json(self.result)

    def csv(self, verbatim: bool) -> Iterator[bytes]:
        return documents.fit_csv(self.result, verbatim)

    def show(self, screen: "Screen", with_plots: bool) -> None:
        from fitcli.render.screens.fit_screen import show_fit

        show_fit(screen, self.result)

    def _charts(self, for_figure: bool) -> "list[Chart]":
        if self.result.parts:
            return GroupsReport(self.result.parts)._charts(for_figure)
        from fitcli.render.charts.fit_charts import fit_charts

        return fit_charts(self.result, self._number)

    def _frames(self) -> "list[list[Chart]]":
        return _descent_frames(self.result)


class GroupsReport(ModelReport):
    """Each attribute of a fit, by group. A group without a fit has no estimates, errors or covariance."""

    @cached_property
    def _groups(self) -> dict[str, FitReport]:
        return {fit.group or "": FitReport(self.result._replace(fits=[fit])) for fit in self.result.fits}

    @property
    def status(self) -> dict[str, str]:
        return {name: group.status for name, group in self._groups.items()}

    @property
    def estimates(self) -> dict[str, dict[str, float]]:
        return {name: own for name, group in self._groups.items() if (own := group.estimates)}

    @property
    def std_errors(self) -> dict[str, dict[str, float]]:
        return {name: own for name, group in self._groups.items() if (own := group.std_errors)}

    @property
    def covariance(self) -> dict[str, Array]:
        return {name: group.covariance for name, group in self._groups.items() if group.estimates}

    @property
    def derived(self) -> dict[str, dict[str, DerivedQuantity]]:
        return {name: group.derived for name, group in self._groups.items()}

    @property
    def tests(self) -> "dict[str, list[HypothesisTest]]":
        return {name: group.tests for name, group in self._groups.items()}

    def json(self) -> Iterator[bytes]:
        return documents.groups_json(self.result)

    def csv(self, verbatim: bool) -> Iterator[bytes]:
        return documents.groups_csv(self.result, verbatim)

    def show(self, screen: "Screen", with_plots: bool) -> None:
        from fitcli.render.screens.groups_screen import show_groups

        show_groups(screen, self.result)

    def _charts(self, for_figure: bool) -> "list[Chart]":
        from fitcli.render.charts.group_charts import groups_charts

        return groups_charts(self.result, self._number, for_figure)


class CostReport(Report):
    def __init__(self, result: "CostResult") -> None:
        self.result, self.notices = result, result.notices
        self.costs = [guess.cost for guess in result.guesses]

    def json(self) -> Iterator[bytes]:
        return documents.cost_json(self.result)

    def csv(self, verbatim: bool) -> Iterator[bytes]:
        return documents.cost_csv(self.result)

    def show(self, screen: "Screen", with_plots: bool) -> None:
        from fitcli.render.screens.cost_screen import show_costs

        show_costs(screen, self.result)

    def _charts(self, for_figure: bool) -> "list[Chart]":
        from fitcli.render.charts.descent_charts import guesses_charts

        return guesses_charts(self.result, self._number)


class SweepReport(Report):
    def __init__(self, result: "SweepResult") -> None:
        self.result, self.notices, self.failure = result, result.notices, result.failure
        self.grids, self.costs = result.surface.grids, result.surface.costs

    def json(self) -> Iterator[bytes]:
        return documents.sweep_json(self.result)

    def csv(self, verbatim: bool) -> Iterator[bytes]:
        return documents.sweep_csv(self.result)

    def show(self, screen: "Screen", with_plots: bool) -> None:
        from fitcli.render.screens.sweep_screen import show_sweep

        show_sweep(screen, self.result, with_plots)

    def _charts(self, for_figure: bool) -> "list[Chart]":
        from fitcli.render.charts.descent_charts import sweep_charts

        return sweep_charts(self.result, as_surface=self.given.get("plot") == "surface")

    def _frames(self) -> "list[list[Chart]]":
        return _descent_frames(self.result)


class CompareReport(Report):
    def __init__(self, result: "CompareResult") -> None:
        self.result, self.notices = result, result.notices
        self.candidates, self.best = result.candidates, result.best

    def json(self) -> Iterator[bytes]:
        return documents.compare_json(self.result)

    def csv(self, verbatim: bool) -> Iterator[bytes]:
        return documents.compare_csv(self.result, verbatim)

    def show(self, screen: "Screen", with_plots: bool) -> None:
        from fitcli.render.screens.compare_screen import show_comparison

        show_comparison(screen, self.result)

    def _charts(self, for_figure: bool) -> "list[Chart]":
        from fitcli.render.charts.rival_charts import compare_charts

        return compare_charts(self.result, self._number)

    def _frames(self) -> "list[list[Chart]]":
        return _descent_frames(self.result)
