"""The explorer in a terminal: its keys, its mouse and its clock."""

from collections.abc import Callable
from functools import lru_cache, partial
from typing import ClassVar

from rich.segment import Segment
from rich.style import Style
from textual import events
from textual.app import App, ComposeResult
from textual.binding import Binding, BindingType
from textual.strip import Strip
from textual.widget import Widget

from fitcli.errors import FitError
from fitcli.explore.explorer import RULES, Explorer
from fitcli.explore.view import ExplorerView
from fitcli.render.terminal.screen import Line, Screen

FRAMES_A_SECOND = 25  # and while it plays, a step for each


@lru_cache(maxsize=1024)
def _style(text: str) -> Style:
    return Style.parse(text)


class _Page(Widget):
    """Lines that are ready to show."""

    lines: list[Line] = []  # noqa: RUF012

    def render_line(self, y: int) -> Strip:
        runs = self.lines[y] if y < len(self.lines) else []
        return Strip([Segment(text, _style(style)) for text, style in runs]).adjust_cell_length(
            self.size.width, Style()
        )


class ExploreApp(App[None]):
    ENABLE_COMMAND_PALETTE = False
    ALLOW_SELECT = False
    BINDINGS: ClassVar[list[BindingType]] = [Binding("q,escape,ctrl+c", "quit", priority=True)]

    def __init__(self, explorer: Explorer, screen: Screen) -> None:
        super().__init__(ansi_color=True)
        self.theme = "ansi-dark"  # which keeps the terminal's own text and background, light or dark
        self._explorer, self._view, self._page = explorer, ExplorerView(explorer, screen), _Page()
        self.is_playing = False
        self._actions: dict[str, Callable[[], object]] = {
            "left": partial(explorer.nudge, -1, 0),
            "right": partial(explorer.nudge, 1, 0),
            "down": partial(explorer.nudge, 0, -1),
            "up": partial(explorer.nudge, 0, 1),
            **dict.fromkeys(["s", "enter"], self._step_once),
            "space": self._play_or_pause,
            **dict.fromkeys(["plus", "equals_sign"], partial(explorer.change_alpha, 1)),
            "minus": partial(explorer.change_alpha, -1),
            "a": partial(explorer.change_alpha, 0),
            "z": explorer.switch_scaling,
            "l": explorer.change_loss,
            **{str(number): partial(explorer.choose, rule) for number, rule in enumerate(RULES, 1)},
            "d": partial(self._paused, explorer.jump),
            "r": partial(self._paused, explorer.reset),
        }

    def compose(self) -> ComposeResult:
        yield self._page

    def on_mount(self) -> None:
        self._clock = self.set_interval(1 / FRAMES_A_SECOND, self.next_frame, pause=True)

    def on_resize(self, event: events.Resize) -> None:
        self._window = event.size
        self._show()

    def on_key(self, event: events.Key) -> None:
        if action := self._actions.get(event.key.lower()):
            try:
                action()
            except FitError as error:
                self._explorer.message = str(error)
            self._show()

    def on_mouse_down(self, event: events.MouseDown) -> None:
        self._view.click(event.screen_x, event.screen_y)
        self._show()

    def on_mouse_move(self, event: events.MouseMove) -> None:
        if event.button:
            self._view.click(event.screen_x, event.screen_y)
            self._show()

    def next_frame(self) -> None:
        if self.is_playing and not self._explorer.step():
            self._set_playing(False)
        self._show()

    def _set_playing(self, is_playing: bool) -> None:
        self.is_playing = is_playing
        if is_playing:
            self._clock.resume()
        else:
            self._clock.pause()

    def _play_or_pause(self) -> None:
        self._set_playing(not self.is_playing)

    def _paused(self, action: Callable[[], object]) -> None:
        self._set_playing(False)
        action()

    def _step_once(self) -> None:
        self._paused(self._explorer.step)

    def _show(self) -> None:
        self._page.lines = self._view.lines(*self._window, is_playing=self.is_playing)
        self._page.refresh()
