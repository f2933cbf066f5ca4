"""Where the plots go among a report's lines, so that the answer is in view when the prompt returns."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from fitcli.render.terminal.screen import Line, Screen

if TYPE_CHECKING:
    from fitcli.render.charts.chart import Chart

_PROMPT_LINES = 1
_SPARE_LINES = 1  # where plots can yield it: for a prompt of two lines, or else the command itself


def lay_out(screen: Screen, charts: "Sequence[Chart]", note_lines: int = 0) -> None:
    """The text and then its plots, unless that overflows a window. `note_lines` will follow on standard error."""
    text, afterword = screen.lines_of("verdict", "answer", "detail"), screen.lines_of("afterword")
    if screen.height is None:
        screen.lines = _stacked(text, _plots(screen, charts, None), afterword)
        return
    room = screen.height - _PROMPT_LINES - note_lines
    plots = _plots(screen, charts, room - _SPARE_LINES - len(_stacked(text, afterword)) - 1)
    if len(in_order := _stacked(text, plots, afterword)) <= room:
        screen.lines = in_order
        return
    # Something must scroll away, so the parts go from the least needed to the most. One plot stays if it can be whole.
    answer = _stacked(screen.lines_of("verdict", "answer"))
    if charts:
        from fitcli.render.charts.chart import in_rows

        *earlier, last = in_rows([chart for chart in charts if not chart.is_optional], pairs_all=False)
        for scrolled, in_view in ((afterword, _stacked(text)), (screen.lines_of("detail", "afterword"), answer)):
            plot = _plots(screen, last, room - len(in_view) - 1)
            if (spare := room - len(plot) - len(in_view)) >= 0:
                above = _stacked(*(_plots(screen, row, None) for row in earlier), scrolled, plot)
                screen.lines = _stacked(above, in_view) if spare else [*above, *in_view]
                return
    plots = _plots(screen, charts, None)
    if len(_stacked(text)) <= room:
        screen.lines = _stacked(plots, afterword, text)
    elif len(answer) <= room:
        screen.lines = _stacked(plots, screen.lines_of("detail"), afterword, answer)
    else:
        details = screen.lines_of("detail", "afterword")
        screen.lines = _stacked(plots, details, screen.lines_of("answer"), screen.lines_of("verdict"))


def _plots(screen: Screen, charts: "Sequence[Chart]", lines: int | None) -> list[Line]:
    if not charts:
        return []
    from fitcli.render.terminal.plot import charts_lines

    return charts_lines(screen, charts, screen.width, lines)


def _stacked(*blocks: list[Line]) -> list[Line]:
    """Joins blocks with one blank line between them, and none doubled or at an end."""
    lines: list[Line] = []
    for block in blocks:
        for line in [*block, []]:
            if line or (lines and lines[-1]):
                lines.append(line)
    return lines[:-1]
