"""Text and numbers made safe and short for people."""

import math
import re

USUAL_DIGITS = 6

# Controls, bidirectional overrides, undecodable bytes and non-characters: a terminal or an SVG reader would obey them
# or choke on them.
_UNSAFE = "[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"
_IN_ASCII = str.maketrans(
    {"θ": "theta", "α": "alpha", "λ": "lambda", "σ": "sigma", "χ": "chi", "δ": "delta", "τ": "tau", "Σ": "sum"}
    | {"²": "^2", "·": "*", "−": "-", "±": "+-", "…": "...", "←": "<-", "∇": "grad ", "─": "-", "│": "|"}
    | dict.fromkeys("┌┐└┘┤┬", "+")
)
SYMBOLS = "θα²─⠁•◆"  # a stream that can't encode these gets ASCII


def _escaped(found: re.Match[str]) -> str:
    code = ord(found[0])
    is_undecodable_byte = 0xDC80 <= code <= 0xDCFF
    return f"\\x{code & 0xFF:02x}" if is_undecodable_byte else found[0].encode("unicode_escape").decode()


def inert(text: str, ascii_only: bool = False) -> str:
    text = text if text.isprintable() else re.sub(_UNSAFE, _escaped, text)
    return in_ascii(text) if ascii_only and not text.isascii() else text


def in_ascii(text: str) -> str:
    return text.translate(_IN_ASCII).encode("ascii", "backslashreplace").decode()


def can_show_symbols(encoding: str | None) -> bool:
    return SYMBOLS.encode(encoding or "ascii", "replace").decode(encoding or "ascii") == SYMBOLS


def number(value: float, digits: int) -> str:
    return "n/a" if math.isnan(value) else f"{value + 0.0:.{digits}g}"


def theta_symbol(parameter: str) -> str:
    return parameter.replace("theta", "θ")
