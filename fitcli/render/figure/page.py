"""Charts set out on one page, each with its title, legend and strip of residuals. Sizes are in inches."""

import io
import math
import threading
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import matplotlib.style
from matplotlib.figure import Figure, SubFigure
from matplotlib.text import Text
from rich.cells import cell_len

from fitcli.errors import listed
from fitcli.render.charts.chart import Chart, in_rows
from fitcli.render.figure import style
from fitcli.render.figure.plane import Keys, draw_plane
from fitcli.render.figure.surface import draw_surface

__all__ = ["Figure", "drawn", "figure_of", "own_settings"]

Size = tuple[float, float]

# A lone chart is about as wide as a page of text. Several share a little more, so that their type stays legible there.
_LONE_SIZE, _SHARED_WIDTH, _SHARED_HEIGHT = (6.0, 4.3), 8.0, 3.5
_STRIP_HEIGHT, _LINE_HEIGHT = 1.0, 0.17
_LEAST_HEIGHT_WITH_STRIP = 3.2
_STRIP_SHARE = 0.22  # of a chart's height
_PANEL_WIDTHS = (0.75, 3.0)  # the least and the most
_PANEL_SHAPE = 0.85  # height over width
_MARGIN = 0.8  # for the names and ticks around a chart
_KEY_WIDTH, _LABEL_WIDTH = 7, 56  # in letters, of a legend's marks and of its labels
_SMALL_LETTERS_AN_INCH = 13.5
_LEAST_KEY_SIZE = 5  # points
_MOST_TITLE_LINES = 5
_NO_DATE = {"svg": {"Date": None}, "pdf": {"CreationDate": None}, "png": {}}  # the same chart gives the same bytes

# matplotlib's settings belong to the whole process, so they are changed by one thread at a time, and then put back.
_settings_lock = threading.RLock()


@contextmanager
def own_settings() -> Iterator[None]:
    """Inside, matplotlib has fitcli's settings in place of the caller's."""
    with _settings_lock, matplotlib.style.context(["default", style.SETTINGS]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # one notice names them all
        warnings.filterwarnings("ignore", "constrained_layout not applied")  # on a page too small for its lettering
        yield


def drawn(charts: Sequence[Chart], file_format: str, size: Size | None = None) -> tuple[bytes, list[str]]:
    """The file's content, and any notices. A `size` is kept exactly; otherwise the page is trimmed to its content."""
    content = io.BytesIO()
    with own_settings():
        figure, lacking = figure_of(charts, size)
        trimming = None if size else "tight"
        figure.savefig(content, format=file_format, bbox_inches=trimming, metadata=_NO_DATE[file_format])
    notices = []
    if lacking and file_format != "svg":
        notices.append(f"no installed font has {listed(sorted(lacking))}; an SVG figure keeps them as text")
    return content.getvalue(), notices


def figure_of(charts: Sequence[Chart], size: Size | None = None) -> tuple[Figure, set[str]]:
    """The page, and the characters on it that no font has."""
    rows = _rows_of(charts)
    usual_width = max(_SHARED_WIDTH if len(charts) > 1 else _LONE_SIZE[0], *map(_width_of_panels, charts))
    width = size[0] if size else usual_width
    heights = [max(_usual_height(chart, width / len(row), len(charts)) for chart in row) for row in rows]
    if size:
        heights = [height * size[1] / sum(heights) for height in heights]
    with own_settings():
        figure = Figure(figsize=(width, sum(heights)), layout="constrained")
        grid = figure.add_gridspec(len(rows), min(len(charts), 2), height_ratios=heights)
        for down, (row, height) in enumerate(zip(rows, heights, strict=True)):
            for across, chart in enumerate(row):
                place = grid[down, :] if len(row) == 1 else grid[down, across]
                _draw_chart(figure.add_subfigure(place), chart, (width / len(row), height))
        texts = figure.findobj(Text)
        families, lacking = style.fonts_for(text.get_text() for text in texts)
        for text in texts:
            text.set_fontfamily([*families, "sans-serif"])
    return figure, lacking


def _rows_of(charts: Sequence[Chart]) -> list[Sequence[Chart]]:
    """Charts go two to a row. The first is alone if that leaves no place empty, and panels take a whole row."""
    if any(chart.panels for chart in charts):
        return [[chart] for chart in charts]
    if any(chart.is_linked for chart in charts):
        return [*in_rows(charts, pairs_all=True)]
    alone = len(charts) % 2
    return [*([charts[:1]] if alone else []), *(charts[at : at + 2] for at in range(alone, len(charts), 2))]


def _width_of_panels(chart: Chart) -> float:
    return chart.grid[1] * _PANEL_WIDTHS[0] + _MARGIN if chart.panels else 0.0


def _usual_height(chart: Chart, width: float, charts_on_page: int) -> float:
    if chart.panels:
        down, across = chart.grid
        plots = down * (min((width - _MARGIN) / across, _PANEL_WIDTHS[1]) * _PANEL_SHAPE + _LINE_HEIGHT) + _MARGIN
    else:
        plots = (_LONE_SIZE[1] if charts_on_page == 1 else _SHARED_HEIGHT) + (_STRIP_HEIGHT if chart.strip else 0)
    rival_paths = max(len(chart.having("path")) - 1, 0)  # each is a line of the legend
    return plots + _LINE_HEIGHT * (len(_title(chart, width).splitlines()) + rival_paths)


def _title(chart: Chart, width: float) -> str:
    """Its title and its equations. Of more lines than a title can bear, the first and the last stay."""
    letters = round(width * style.LETTERS_AN_INCH)
    titles = [title for title in (chart.title, *chart.equation.split("\n")) if title]
    lines = "\n".join(style.lettering(title, letters, _MOST_TITLE_LINES - 1) for title in titles).splitlines()
    return "\n".join(lines if len(lines) <= _MOST_TITLE_LINES else [*lines[: _MOST_TITLE_LINES - 2], "…", lines[-1]])


def _draw_chart(area: SubFigure, chart: Chart, size: Size) -> None:
    width, height = size
    title = _title(chart, width)
    height -= _LINE_HEIGHT * len(title.splitlines())
    caption = style.lettering(chart.notes, round(width * _SMALL_LETTERS_AN_INCH), most_lines=3)
    if title:
        area.suptitle(title, fontsize="medium")
    if chart.panels:
        _draw_panels(area, chart, (width, height))
        return
    if chart.in_perspective:
        axes = area.add_subplot(projection="3d")
        keys = draw_surface(axes, chart)
    elif chart.strip and height >= _LEAST_HEIGHT_WITH_STRIP:
        axes, strip = area.subplots(2, sharex=True, height_ratios=[1 - _STRIP_SHARE, _STRIP_SHARE])
        keys = draw_plane(axes, chart, (width, height * (1 - _STRIP_SHARE)))
        draw_plane(strip, chart.strip._replace(x=chart.x), (width, height * _STRIP_SHARE), chart.scales()[0])
        axes.label_outer()
        area.align_ylabels()
    else:
        axes = area.add_subplot()
        keys = draw_plane(axes, chart, (width, height))
    if caption:
        axes.set_title(caption, fontsize="small", color=style.GREY)
    if len(keys) > 1 or chart.heights:  # else the axes name all that there is
        _add_legend(area, keys, width)


def _draw_panels(area: SubFigure, chart: Chart, size: Size) -> None:
    """They share their scales, so only those at the left and at the bottom have ticks."""
    down, across = chart.grid
    panel_size = (size[0] - _MARGIN) / across, (size[1] - _MARGIN) / down
    grid, taken = area.add_gridspec(down, across, hspace=0.08), {(panel.row, panel.column) for panel in chart.panels}
    is_small = panel_size[0] < 2 * _PANEL_WIDTHS[0]
    for panel, part in zip(chart.panels, chart.with_bands_in_view().in_panels(), strict=True):
        axes = area.add_subplot(grid[panel.row, panel.column])
        draw_plane(axes, part, panel_size)
        letters = math.floor(panel_size[0] * _SMALL_LETTERS_AN_INCH)
        axes.set_title(style.lettering(panel.title, letters), fontsize="small" if is_small else "medium", pad=2)
        axes.set(xlabel="", ylabel="")
        axes.tick_params(labelsize="x-small" if is_small else "small")
        if (panel.row + 1, panel.column) in taken:
            axes.set_xticks([])
        if (panel.row, panel.column - 1) in taken:
            axes.set_yticks([])
    bars = [f"bars: {series.label}" for series in chart.having("means") if series.label]
    bands = [f"bands: {band.label}" for band in chart.bands if band.label]
    notes = "; ".join(filter(None, [*bars, *bands, chart.notes]))
    letters = round(size[0] * style.LETTERS_AN_INCH)
    lines = [style.lettering(text, letters, most_lines=3) for text in (chart.x.title, notes) if text]
    area.supxlabel("\n".join(lines), fontsize="medium")
    y_name = style.lettering(chart.y.title, round(size[1] * style.LETTERS_AN_INCH), most_lines=2)
    area.supylabel(y_name, fontsize="medium", rotation=90 if len(y_name) > 1 else 0)


def _add_legend(area: SubFigure, keys: Keys, width: float) -> None:
    """The legend goes below the axes, where it can hide nothing."""
    room = round(width * _SMALL_LETTERS_AN_INCH)
    artists = [artist for artist, label in keys if label]
    labels = [style.lettering(label, min(_LABEL_WIDTH, room - _KEY_WIDTH)) for _, label in keys if label]
    if not labels:
        return
    widths = [cell_len(label) + _KEY_WIDTH for label in labels]
    across = len(labels) if sum(widths) <= room else max(room // max(widths), 1)
    legend = area.legend(artists, labels, loc="outside lower center", ncols=across, columnspacing=1.4)
    for mark in legend.get_lines():  # faint rows need a key that can be seen
        mark.set(alpha=1.0, markersize=max(mark.get_markersize(), _LEAST_KEY_SIZE))
