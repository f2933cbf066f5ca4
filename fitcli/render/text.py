"""Text and numbers made safe and short for people."""

import math
import re
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from fitcli.core.solvers.driver import History

USUAL_DIGITS = 6
_MOST_DIGITS = 17  # that a double has
_ROUNDING_NOISE = 1e-13  # of a value; a smaller error may come from rounding alone
_NOISE_IN_ERRORS = 15  # an interval's end lies within this many, even on one degree of freedom

# Controls, bidirectional overrides, undecodable bytes and non-characters: a terminal or an SVG reader would obey them
# or choke on them.
_UNSAFE = "[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"
_IN_ASCII = str.maketrans(
    {
        "θ": "theta",
        "α": "alpha",
        "λ": "lambda",
        "σ": "sigma",
        "χ": "chi",
        "δ": "delta",
        "τ": "tau",
        "Σ": "sum",
        "Φ": "Phi",
        "∂": "d",
        "÷": "/",
    }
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


def number(value: float, digits: int, error: float = math.nan) -> str:
    """Writes so many significant digits, or up to the second digit of the standard `error` if that takes more.

    Give an interval's ends the error of their estimate. Fewer digits than usual were asked for, so they stand.
    """
    if math.isnan(value):
        return "n/a"
    text = f"{value + 0.0:.{digits}g}"
    if digits < USUAL_DIGITS or not (math.isfinite(value) and value and math.ulp(value) / 2 < error < math.inf):
        return text
    is_rounding_noise = error < _ROUNDING_NOISE * abs(value)
    if is_rounding_noise and abs(float(text) - value) < _NOISE_IN_ERRORS * error:  # an exact fit's 0.0999999999999996
        return text
    needed = _exponent(value) - _exponent(error) + 2
    if needed <= digits:
        return text
    whole_digits = _exponent(value) + 1  # 7200005198 is easier to read than 7.2000052e+09
    return f"{value:.{min(max(needed, whole_digits * (whole_digits <= _MOST_DIGITS)), _MOST_DIGITS)}g}"


def error_of_interval(low: float, high: float) -> float:
    """Roughly the standard error behind an interval, for `number` where only the interval is known."""
    return (high - low) / 4


def _exponent(value: float) -> int:
    return math.floor(math.log10(abs(value)))


def steps_text(run: "History") -> str:
    """How long a run was, and for gradient descent its α, which mini-batches may halve on the way."""
    if run.alphas is None:
        return run.counted_steps
    first, last = run.alphas[[0, -1]]
    if first == last:
        return f"{run.counted_steps} of α = {first:g}"
    return f"{run.counted_steps} with α cut from {first:g} to {last:.3g}"


def theta_symbol(parameter: str) -> str:
    return parameter.replace("theta", "θ")
