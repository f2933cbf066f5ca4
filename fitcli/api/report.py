"""What every job gives back: a result, with each form in which it can be had. A form is imported when asked for."""

import json
import math
from abc import ABC, abstractmethod
from collections.abc import Iterator
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, Unpack

from fitcli.api.files import atomic_file
from fitcli.errors import NoAnswerError
from fitcli.fitting.solution import Failure
from fitcli.options.option import Given, checked, declared
from fitcli.options.output import StyleOptions, figure_format
from fitcli.render import text
from fitcli.threads import working

if TYPE_CHECKING:
    from fitcli.render.charts.chart import Chart
    from fitcli.render.figure.page import Figure
    from fitcli.render.terminal.screen import Screen


_PICTURE_WIDTH = 640  # pixels, in a notebook


class Report(ABC):
    notices: list[str]
    failure: Failure | None = None  # why there is no answer to trust
    shows_plots = False  # on the screen
    given: Given = MappingProxyType({})  # the options of the call
    figure_path: str | None = None  # the file that its plots were written to

    @abstractmethod
    def json(self) -> Iterator[bytes]: ...

    @abstractmethod
    def csv(self, verbatim: bool) -> Iterator[bytes]: ...

    @abstractmethod
    def show(self, screen: "Screen", with_plots: bool) -> None:
        """Its words and tables, which may leave to the plots what those will show."""

    def _charts(self, for_figure: bool) -> "list[Chart]":
        return []

    def _number(self, value: float, error: float = math.nan) -> str:
        """Writes a number for the equation over a chart."""
        return text.number(value, self.given.get("digits", text.USUAL_DIGITS), error)

    def charts(self, *, for_figure: bool = False, style: Given | None = None) -> "list[Chart]":
        """The charts, with the log axes, title and labels of the call, or of a later `style`."""
        with working():
            charts, given = self._charts(for_figure), {**self.given, **(style or {})}
        if given.keys().isdisjoint(declared(StyleOptions)):
            return charts
        from fitcli.render.charts.styling import styled

        return styled(charts, given)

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

    def figure(self, **style: Unpack[StyleOptions]) -> "Figure":
        """Its plots as a matplotlib figure, to add to or to save. It takes `log`, `title`, the labels and `size`."""
        from fitcli.render.figure.page import figure_of

        given = checked(declared(StyleOptions), style)
        with working():
            if not (charts := self.charts(for_figure=True, style=given)):
                raise NoAnswerError("this result has no plot", self.failure.message if self.failure else "")
            return figure_of(charts, given.get("size", self.given.get("size")))[0]

    def _frames(self) -> "list[list[Chart]]":
        """The charts at each step of an animation; none if the result has no descent."""
        return []

    def write_figure(self, path: str) -> None:
        is_animation = figure_format(path) == "gif"
        frames = self._frames() if is_animation else [self.charts(for_figure=True)]
        if not any(frames):
            self.notices.append(f"{path} was not written, as there is nothing to draw")
            self.failure = self.failure or Failure(
                "this result has no plot", "leave out --figure, or draw less at once"
            )
            return
        if is_animation:
            from fitcli.render.charts.styling import styled
            from fitcli.render.figure.animation import animated

            content = animated([styled(charts, self.given) for charts in frames], self.given.get("size"))
        else:
            from fitcli.render.figure.page import drawn

            content, notices = drawn(frames[0], figure_format(path), self.given.get("size"))
            self.notices += notices
        with atomic_file(path) as file:
            file.write(content)
        self.figure_path = path

    def __repr__(self) -> str:
        from fitcli.render.terminal.screen import Screen
        from fitcli.render.terminal.window import lay_out

        screen = Screen(is_plain=True)
        with working():
            self.show(screen, self.shows_plots)
            lay_out(screen, self.charts() if self.shows_plots else [])
        for label, remark in self.remarks:
            screen.prose(f"{label}: {remark}")
        return screen.text().rstrip("\n")

    def _repr_html_(self) -> str:
        """What a notebook shows: the same as `repr`, with real tables, and any plots as a picture."""
        from fitcli.render.markup import Html

        page = Html(is_plain=True)
        with working():
            self.show(page, with_plots=False)
            if self.shows_plots and (charts := self.charts(for_figure=True)):
                from fitcli.render.figure.page import drawn

                page.image(drawn(charts, "png", self.given.get("size"))[0], _PICTURE_WIDTH)
        for label, remark in self.remarks:
            page.prose(f"{label}: {remark}")
        return page.text()
