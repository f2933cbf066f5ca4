"""A job's result, with each form in which it can be had. The forms are imported only when they are asked for."""

import json
from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from fitcli.errors import NoAnswerError
from fitcli.fitting.solution import Failure
from fitcli.render.documents import results as documents
from fitcli.threads import working

if TYPE_CHECKING:
    from fitcli.api.models import FittedModel
    from fitcli.commands.compare import CompareResult
    from fitcli.commands.cost import CostResult
    from fitcli.commands.fit import FitResult
    from fitcli.commands.groups import GroupsResult
    from fitcli.commands.sweep import SweepResult
    from fitcli.options.commands import Path
    from fitcli.render.terminal.screen import Screen


class Report(ABC):
    notices: list[str]
    failure: Failure | None = None  # why there is no answer to trust

    @abstractmethod
    def json(self) -> Iterator[bytes]: ...

    @abstractmethod
    def csv(self, verbatim: bool) -> Iterator[bytes]: ...

    @abstractmethod
    def show(self, screen: "Screen", with_plots: bool) -> None: ...

    def to_dict(self) -> dict[str, Any]:
        """The command's JSON."""
        with working():
            document: dict[str, Any] = json.loads(b"".join(self.json()))
        return document

    def __repr__(self) -> str:
        from fitcli.render.terminal.screen import Screen

        screen = Screen(is_plain=True)
        with working():
            self.show(screen, with_plots=False)
        for label, text in [
            *(("note", notice) for notice in self.notices),
            *zip(("error", "hint"), self.failure or (), strict=False),
        ]:
            screen.prose(f"{label}: {text}")
        return screen.text().rstrip("\n")


class FitReport(Report):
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

    @property
    def model(self) -> "FittedModel":
        from fitcli.api.models import FittedModel

        model = self.result.model
        assert model is not None
        if isinstance(model, Failure):
            raise NoAnswerError(f"there is no model to trust: {model.message}", model.hint)
        return FittedModel(model)

    def save(self, path: "Path") -> None:
        self.model.save(path)

    def save_if_trusted(self, path: str) -> None:
        if isinstance(self.result.model, Failure):
            self.notices.append(f"{path} was not written, as there is no fit to trust")
            self.failure = self.result.model
        else:
            self.save(path)

    def json(self) -> Iterator[bytes]:
        return documents.fit_json(self.result)

    def csv(self, verbatim: bool) -> Iterator[bytes]:
        return documents.fit_csv(self.result, verbatim)

    def show(self, screen: "Screen", with_plots: bool) -> None:
        from fitcli.render.screens.fit import show_fit

        show_fit(screen, self.result)


class GroupsReport(Report):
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

    def json(self) -> Iterator[bytes]:
        return documents.groups_json(self.result)

    def csv(self, verbatim: bool) -> Iterator[bytes]:
        return documents.groups_csv(self.result, verbatim)

    def show(self, screen: "Screen", with_plots: bool) -> None:
        from fitcli.render.screens.fit import show_groups

        show_groups(screen, self.result)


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

        show_costs(screen, self.result, with_plots)


class SweepReport(Report):
    def __init__(self, result: "SweepResult") -> None:
        self.result, self.notices, self.failure = result, result.notices, result.failure
        self.grids, self.costs = result.surface.grids, result.surface.costs

    def json(self) -> Iterator[bytes]:
        return documents.sweep_json(self.result)

    def csv(self, verbatim: bool) -> Iterator[bytes]:
        return documents.sweep_csv(self.result)

    def show(self, screen: "Screen", with_plots: bool) -> None:
        from fitcli.render.screens.cost import show_sweep

        show_sweep(screen, self.result)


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

        show_comparison(screen, self.result, with_plots)
