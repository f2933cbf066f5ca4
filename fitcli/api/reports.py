"""A job's result, with each form in which it can be had. The forms are imported only when they are asked for."""

import json
from abc import ABC, abstractmethod
from collections.abc import Iterator
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, Unpack

from fitcli.api.files import atomic_file
from fitcli.errors import NoAnswerError
from fitcli.fitting.solution import Failure
from fitcli.options.output import figure_format
from fitcli.render.documents import results as documents
from fitcli.render.text import USUAL_DIGITS, number
from fitcli.threads import working

if TYPE_CHECKING:
    from fitcli.api.models import FittedModel
    from fitcli.api.predictions import Predictions
    from fitcli.commands.compare import CompareResult
    from fitcli.commands.cost import CostResult
    from fitcli.commands.fit import FitResult
    from fitcli.commands.groups import GroupsResult
    from fitcli.commands.sweep import SweepResult
    from fitcli.fitting.model import GroupedModel, Model
    from fitcli.options.commands import Path
    from fitcli.options.predict import PredictOptions
    from fitcli.render.charts.chart import Chart
    from fitcli.render.terminal.screen import Screen


class Report(ABC):
    notices: list[str]
    failure: Failure | None = None  # why there is no answer to trust
    shows_plots = False  # on the screen
    figure: str | None = None  # the file that its plots were written to

    @abstractmethod
    def json(self) -> Iterator[bytes]: ...

    @abstractmethod
    def csv(self, verbatim: bool) -> Iterator[bytes]: ...

    @abstractmethod
    def show(self, screen: "Screen", with_plots: bool) -> None:
        """Its words and tables, which may leave to the plots what those will show."""

    def charts(self, digits: int = USUAL_DIGITS) -> "list[Chart]":
        return []

    def to_dict(self) -> dict[str, Any]:
        """The command's JSON."""
        with working():
            document: dict[str, Any] = json.loads(b"".join(self.json()))
        return document

    @property
    def remarks(self) -> list[tuple[str, str]]:
        """What a command says on standard error, each with its label."""
        remarks = [("note", notice) for notice in self.notices]
        if self.failure:
            remarks += [("error", self.failure.message), ("hint", self.failure.hint)]
        return remarks

    def write_figure(self, path: str, digits: int) -> None:
        charts = self.charts(digits)
        if not charts:
            self.notices.append(f"{path} was not written, as there is nothing to draw")
            self.failure = self.failure or Failure(
                "this result has no plot", "leave out --figure, or draw less at once"
            )
            return
        from fitcli.render.figure.page import drawn

        content, notices = drawn(charts, figure_format(path))
        with atomic_file(path) as file:
            file.write(content)
        self.figure = path
        self.notices += notices

    def __repr__(self) -> str:
        from fitcli.render.terminal.screen import Screen
        from fitcli.render.terminal.window import lay_out

        screen = Screen(is_plain=True)
        with working():
            self.show(screen, self.shows_plots)
            lay_out(screen, self.charts() if self.shows_plots else [])
        for label, text in self.remarks:
            screen.prose(f"{label}: {text}")
        return screen.text().rstrip("\n")


class ModelReport(Report):
    """Of a fit, which can be saved and applied to new rows."""

    @abstractmethod
    def _trusted(self) -> "Model | GroupedModel | Failure":
        """Or why there is none."""

    @cached_property
    def model(self) -> "FittedModel":
        from fitcli.api.models import FittedModel

        with working():
            model = self._trusted()
        if isinstance(model, Failure):
            raise NoAnswerError(f"there is no model to trust: {model.message}", model.hint)
        return FittedModel(model)

    def predict(self, data: Any = None, **options: "Unpack[PredictOptions]") -> "Predictions":
        return self.model.predict(data, **options)

    def save(self, path: "Path") -> None:
        self.model.save(path)

    def save_if_trusted(self, path: str) -> None:
        from fitcli.api.models import FittedModel

        model = self._trusted()
        if isinstance(model, Failure):
            self.notices.append(f"{path} was not written, as there is no fit to trust")
            self.failure = model
        else:
            FittedModel(model).save(path)


class FitReport(ModelReport):
    def __init__(self, result: "FitResult") -> None:
        self.result = result
        self.status, self.cost, self.rows = result.fit.status, result.fit.cost, result.fit.rows
        self.metrics, self.notices, self.failure = result.fit.metrics, result.fit.notices, result.fit.failure

    @property
    def estimates(self) -> dict[str, float]:
        """By term. NaN for one that is redundant; empty where there is no fit."""
        return self._column(0)

    @property
    def std_errors(self) -> dict[str, float]:
        return self._column(1)

    def _column(self, field: int) -> dict[str, float]:
        table, names = self.result.fit.table, self.result.heading.parameters.names
        return {} if table is None else dict(zip(names, table[:, field].tolist(), strict=True))

    def _trusted(self) -> "Model | Failure":
        assert self.result.model is not None
        return self.result.model

    def json(self) -> Iterator[bytes]:
        return documents.fit_json(self.result)

    def csv(self, verbatim: bool) -> Iterator[bytes]:
        return documents.fit_csv(self.result, verbatim)

    def show(self, screen: "Screen", with_plots: bool) -> None:
        from fitcli.render.screens.fit import show_fit

        show_fit(screen, self.result)

    def charts(self, digits: int = USUAL_DIGITS) -> "list[Chart]":
        from fitcli.render.charts.results import fit_charts
        from fitcli.render.screens.fit import fit_equation

        return fit_charts(self.result, fit_equation(self.result, partial(number, digits=digits)))


class GroupsReport(ModelReport):
    def __init__(self, result: "GroupsResult") -> None:
        self.result, self.notices, self.failure = result, result.notices, result.failure

    @property
    def status(self) -> dict[str, str]:
        return {group.name: group.fit.status for group in self.result.groups}

    @property
    def estimates(self) -> dict[str, dict[str, float]]:
        """By group, then by term, for the groups that have a fit."""
        names = self.result.heading.parameters.names
        tables = {group.name: group.fit.table for group in self.result.groups}
        return {
            name: dict(zip(names, table[:, 0].tolist(), strict=True))
            for name, table in tables.items()
            if table is not None
        }

    def _trusted(self) -> "GroupedModel | Failure":
        from fitcli.fitting.model import GroupedModel

        models = self.result.models()
        if not models:
            return self.failure or Failure("no group has a fit to trust", "fit one alone, with --where, to see why")
        unfitted = tuple(group.name for group in self.result.groups if group.name not in models)
        return GroupedModel(self.result.by, models, unfitted)

    def json(self) -> Iterator[bytes]:
        return documents.groups_json(self.result)

    def csv(self, verbatim: bool) -> Iterator[bytes]:
        return documents.groups_csv(self.result, verbatim)

    def show(self, screen: "Screen", with_plots: bool) -> None:
        from fitcli.render.screens.groups import show_groups

        show_groups(screen, self.result)

    def charts(self, digits: int = USUAL_DIGITS) -> "list[Chart]":
        from fitcli.render.charts.results import groups_charts
        from fitcli.render.screens.groups import groups_title

        return [chart._replace(equation=groups_title(self.result)) for chart in groups_charts(self.result)]


class CostReport(Report):
    def __init__(self, result: "CostResult") -> None:
        self.result, self.notices = result, result.notices
        self.costs = [guess.cost for guess in result.guesses]

    def json(self) -> Iterator[bytes]:
        return documents.cost_json(self.result)

    def csv(self, verbatim: bool) -> Iterator[bytes]:
        return documents.cost_csv(self.result)

    def show(self, screen: "Screen", with_plots: bool) -> None:
        from fitcli.render.screens.cost import show_costs

        show_costs(screen, self.result)

    def charts(self, digits: int = USUAL_DIGITS) -> "list[Chart]":
        from fitcli.render.charts.results import cost_charts
        from fitcli.render.screens.cost import cost_equations

        text = cost_equations(self.result, partial(number, digits=digits))
        return [chart._replace(equation=text) for chart in cost_charts(self.result)]


class SweepReport(Report):
    def __init__(self, result: "SweepResult", as_surface: bool) -> None:
        self._as_surface = as_surface
        self.result, self.notices, self.failure = result, result.notices, result.failure
        self.grids, self.costs = result.surface.grids, result.surface.costs

    def json(self) -> Iterator[bytes]:
        return documents.sweep_json(self.result)

    def csv(self, verbatim: bool) -> Iterator[bytes]:
        return documents.sweep_csv(self.result)

    def show(self, screen: "Screen", with_plots: bool) -> None:
        from fitcli.render.screens.sweep import show_sweep

        show_sweep(screen, self.result, with_plots)

    def charts(self, digits: int = USUAL_DIGITS) -> "list[Chart]":
        from fitcli.render.charts.results import sweep_charts

        return sweep_charts(self.result, self._as_surface)


class CompareReport(Report):
    def __init__(self, result: "CompareResult") -> None:
        self.result, self.notices = result, result.notices
        self.candidates, self.best = result.candidates, result.best

    def json(self) -> Iterator[bytes]:
        return documents.compare_json(self.result)

    def csv(self, verbatim: bool) -> Iterator[bytes]:
        return documents.compare_csv(self.result, verbatim)

    def show(self, screen: "Screen", with_plots: bool) -> None:
        from fitcli.render.screens.compare import show_comparison

        show_comparison(screen, self.result)

    def charts(self, digits: int = USUAL_DIGITS) -> "list[Chart]":
        from fitcli.render.charts.results import compare_charts

        return compare_charts(self.result)
