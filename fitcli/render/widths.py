"""Text fitted to a width, in which a Chinese or Japanese character counts twice."""

from rich.cells import cell_len, chop_cells

_LEAST_KEPT = 4  # characters of a name, however little room there is


def shortened(text: str, width: int, dots: str = "…") -> str:
    """Both ends are kept, since names often differ only at one of them."""
    if cell_len(text) <= width:
        return text
    room = max(width - len(dots), _LEAST_KEPT)
    start = chop_cells(text, room - room // 2)[0]
    end = chop_cells(text[::-1], room // 2)[0][::-1]
    return start + dots + end


def wrapped(text: str, width: int) -> list[str]:
    """Breaks lines at spaces, but not after a sign or around =. A word is cut only if it is longer than a line."""
    lines: list[str] = []
    for word in _words(text):
        if lines and cell_len(lines[-1]) + 1 + cell_len(word) <= width:
            lines[-1] += " " + word
        else:
            lines += chop_cells(word, width)
    return lines


def _words(text: str) -> list[str]:
    words: list[str] = []
    for word in text.split():
        if words and (word == "=" or words[-1] in ("+", "-") or words[-1].endswith(" =")):
            words[-1] += " " + word
        else:
            words.append(word)
    return words
