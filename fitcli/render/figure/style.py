"""How a figure looks: its colours, marks and lettering."""

from collections.abc import Iterable
from typing import Any

from matplotlib import font_manager
from matplotlib.ft2font import FT2Font

from fitcli.render.text import inert
from fitcli.render.widths import shortened, wrapped

# Okabe and Ito's, then some of Paul Tol's, which stay apart under each kind of colour blindness.
# Marks and dashes differ too, so that nothing rests on colour alone.
_COLOURS = (
    *("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9"),
    *("#000000", "#882255", "#332288", "#999933", "#117733", "#AA4499"),
)
_MARKERS = "os^DvPX<>phd"
_DASHES = ("solid", "dashed", "dashdot", "dotted")
LETTERS_AN_INCH = 11.5  # at the usual size of type
GREY = "#666666"
HEIGHT_COLOURS = "viridis"  # its lightness rises evenly, so it also reads in grey

_USUAL_FONT = "DejaVu Sans"  # which comes with matplotlib
_PLACEHOLDER_FONT = "Last Resort"  # it claims every character, and draws a box for each

SETTINGS: dict[str, Any] = {
    "text.parse_math": False,  # a $ in a name is a dollar
    "svg.fonttype": "none",  # text stays text, to be searched and edited
    "svg.hashsalt": "fitcli",  # the same chart gives the same bytes
    "pdf.fonttype": 42,  # TrueType, as publishers ask
    "font.size": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "xtick.labelsize": 9,
    "ytick.labelsize": 9,
    "legend.fontsize": 9,
    "legend.frameon": False,
    "savefig.dpi": 300,
}


def colour_of(index: int) -> str:
    return _COLOURS[index % len(_COLOURS)]


def marker_of(index: int) -> str:
    return _MARKERS[index % len(_MARKERS)]


def dashes_of(turn: int) -> str:
    return _DASHES[turn % len(_DASHES)]


def lettering(text: str, width: int, most_lines: int = 1) -> str:
    """A user's text in at most so many lines of a width. Of one that is too long, both ends stay."""
    lines = wrapped(inert(text), width)
    if len(lines) > most_lines:
        last = shortened(" ".join(lines[most_lines - 1 :]), width)
        lines = [*lines[: most_lines - 1], last]
    return "\n".join(lines)


def fonts_for(texts: Iterable[str]) -> tuple[list[str], set[str]]:
    """The usual font, then any installed ones that have characters it lacks; and the characters that none has."""
    families = [_USUAL_FONT]
    lacking = _lacking(font_manager.findfont(_USUAL_FONT), set("".join(texts)) - {"\n"})
    upright = (font for font in font_manager.fontManager.ttflist if font.style == "normal")
    for font in sorted(upright, key=lambda font: ("Sans" not in font.name, font.name)):
        if not lacking:
            break
        if font.name in families or font.name.startswith(_PLACEHOLDER_FONT):
            continue
        if (rest := _lacking(font.fname, lacking)) != lacking:
            families.append(font.name)
            lacking = rest
    return families, lacking


def _lacking(path: str, characters: set[str]) -> set[str]:
    try:
        font = FT2Font(path)
    except OSError:  # it was removed after matplotlib listed it
        return characters
    return {character for character in characters if not font.get_char_index(ord(character))}
