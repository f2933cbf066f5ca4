"""Charts that change from frame to frame, as a GIF for a slide."""

import io
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from PIL import Image

from fitcli.render.charts.chart import Chart
from fitcli.render.figure import style
from fitcli.render.figure.page import Size, figure_of, own_settings
from fitcli.render.figure.plane import move_series

_SLIDE = (6.4, 3.6)  # inches; a small page that is shown large has large type
_PIXELS_ACROSS = 1280
_HEADING_LETTERS_AN_INCH = 10
# How long a frame is shown, in milliseconds.
_AT_THE_ENDS, _AT_FIRST, _LATER = 1800, 500, 160
_SLOW_FRAMES = 8
_NEARLY_WHITE = 246  # of 255; such a colour would tint the whole page


def animated(frames: Sequence[Sequence[Chart]], size: Size | None = None) -> bytes:
    """Every frame has the same axes and the same series, whose points move. The first chart's title heads the page."""
    size = size or _SLIDE
    letters = round(size[0] * _HEADING_LETTERS_AN_INCH)
    headings = [
        "\n".join(style.lettering(line, letters) for line in (first.title or first.equation).split("\n"))
        for first, *_ in frames
    ]
    with own_settings():
        figure, _ = figure_of([chart._replace(title="", equation="") for chart in frames[0]], size)
        heading = figure.suptitle(headings[0], fontfamily=[*style.fonts_for(headings)[0], "sans-serif"])
        figure.set_dpi(_PIXELS_ACROSS / size[0])
        canvas: Any = FigureCanvasAgg(figure)
        canvas.draw()
        figure.set_layout_engine("none")
        # What stands still is drawn only once.
        panels = [area.axes[0] for area in figure.subfigs]
        moving = [heading, *sorted((line for axes in panels for line in axes.lines), key=lambda line: line.zorder)]
        for artist in moving:
            artist.set_animated(True)
        canvas.draw()
        background, pictures = canvas.copy_from_bbox(figure.bbox), []
        for charts, text in zip(frames, headings, strict=True):
            heading.set_text(text)
            for axes, chart in zip(panels, charts, strict=True):
                move_series(axes, chart)
            canvas.restore_region(background)
            for artist in moving:
                figure.draw_artist(artist)
            pictures.append(Image.fromarray(np.array(canvas.buffer_rgba())[..., :3]))
    return _as_gif(pictures)


def _as_gif(pictures: "list[Image.Image]") -> bytes:
    """All the frames share one palette, so that no colour flickers."""
    palette = pictures[len(pictures) // 2].quantize(method=Image.Quantize.MAXCOVERAGE)
    palette.putpalette([255 if level > _NEARLY_WHITE else level for level in palette.getpalette() or ()])
    first, *others = (picture.quantize(palette=palette, dither=Image.Dither.NONE) for picture in pictures)
    durations = [_AT_FIRST if number < _SLOW_FRAMES else _LATER for number in range(len(pictures))]
    durations[0] = durations[-1] = _AT_THE_ENDS
    content = io.BytesIO()
    first.save(content, "GIF", save_all=True, append_images=others, duration=durations, loop=0, optimize=False)
    return content.getvalue()
