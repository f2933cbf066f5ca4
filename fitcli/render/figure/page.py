"""Charts set out on one page, each with its title, legend and strip of residuals."""

import io
import math
import threading
import warnings
from collections.abc import Sequence

import matplotlib.style
from matplotlib.figure import Figure, SubFigure
from matplotlib.text import Text
from rich.cells import cell_len

from fitcli.errors import listed
from fitcli.render.charts.chart import Chart
from fitcli.render.figure import style
from fitcli.render.figure.plane import Keys, draw_plane
from fitcli.render.figure.surface import draw_surface

# In inches. A panel is about as wide as a page of text.
_PANEL_WIDTH, _PANEL_HEIGHT, _STRIP_HEIGHT, _LINE_HEIGHT = 6.0, 4.3, 1.0, 0.17
# In letters.
_TITLE_WIDTH, _CAPTION_WIDTH, _LEGEND_WIDTH, _KEY_WIDTH, _LABEL_WIDTH = 68, 84, 78, 7, 56
_MOST_TITLES, _MOST_TITLE_LINES = 8, 4
_NO_DATE = {"svg": {"Date": None}, "pdf": {"CreationDate": None}, "png": {}}  # the same chart gives the same bytes

# matplotlib's settings belong to the whole process, so they are changed by one thread at a time, and then put back.
_settings_lock = threading.Lock()


def drawn(charts: Sequence[Chart], file_format: str) -> tuple[bytes, list[str]]:
    """The file's content, and any notices."""
    content = io.BytesIO()
    with _settings_lock, matplotlib.style.context(["default", style.SETTINGS]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # one notice names them all
        figure = _figure(charts)
        texts = figure.findobj(Text)
        families, lacking = style.fonts_for(text.get_text() for text in texts)
        for text in texts:
            text.set_fontfamily([*families, "sans-serif"])
        figure.savefig(content, format=file_format, bbox_inches="tight", metadata=_NO_DATE[file_format])
    notices = []
    if lacking and file_format != "svg":
        notices.append(f"no installed font has {listed(sorted(lacking))}; an SVG figure keeps them as text")
    return content.getvalue(), notices


def _figure(charts: Sequence[Chart]) -> Figure:
    across = min(len(charts), 2)
    down = math.ceil(len(charts) / across)
    height = max(map(_height, charts))
    figure = Figure(figsize=(across * _PANEL_WIDTH, down * height), layout="constrained")
    for panel, chart in zip(figure.subfigures(down, across, squeeze=False).flat, charts, strict=False):
        _draw_panel(panel, chart)
    return figure


def _title(chart: Chart) -> str:
    titles = [title for title in (chart.title, *chart.equation.split("\n")) if title]
    if len(titles) > _MOST_TITLES:
        titles = [*titles[: _MOST_TITLES - 2], "…", titles[-1]]
    return "\n".join(style.lettering(title, _TITLE_WIDTH, _MOST_TITLE_LINES) for title in titles)


def _height(chart: Chart) -> float:
    return _PANEL_HEIGHT + (_STRIP_HEIGHT if chart.strip else 0) + _LINE_HEIGHT * len(_title(chart).splitlines())


def _draw_panel(panel: SubFigure, chart: Chart) -> None:
    if chart.in_perspective:
        axes = panel.add_subplot(projection="3d")
        keys = draw_surface(axes, chart)
    elif chart.strip:
        axes, strip = panel.subplots(2, height_ratios=[_PANEL_HEIGHT - _STRIP_HEIGHT, _STRIP_HEIGHT])
        keys = draw_plane(axes, chart)
        draw_plane(strip, chart.strip, x_scale=chart.scales()[0], y_ticks=4)
        axes.label_outer()
        panel.align_ylabels()
    else:
        axes = panel.add_subplot()
        keys = draw_plane(axes, chart)
    if title := _title(chart):
        panel.suptitle(title, fontsize="medium")
    if chart.caption:
        axes.set_title(style.lettering(chart.caption, _CAPTION_WIDTH, 2), fontsize="small", color=style.GREY)
    if len(keys) > 1 or chart.heights:  # else the axes name all that there is
        _add_legend(panel, keys)


def _add_legend(panel: SubFigure, keys: Keys) -> None:
    """Below the axes, where it can hide nothing."""
    artists = [artist for artist, label in keys if label]
    labels = [style.lettering(label, _LABEL_WIDTH) for _, label in keys if label]
    if not labels:
        return
    widths = [cell_len(label) + _KEY_WIDTH for label in labels]
    across = len(labels) if sum(widths) <= _LEGEND_WIDTH else max(_LEGEND_WIDTH // max(widths), 1)
    panel.legend(artists, labels, loc="outside lower center", ncols=across, columnspacing=1.4)
