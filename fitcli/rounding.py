"""Round numbers, for ticks and default ranges."""

import math


def round_step(span: float, count: int) -> float:
    """The smallest of 1, 2 or 5 times a power of ten that covers `span` in `count` steps."""
    rough = span / count
    exponent = math.floor(math.log10(rough))
    return next(step for digit in (1, 2, 5, 10) if (step := float(f"{digit}e{exponent}")) >= rough * (1 - 1e-9))


def multiple(count: int, step: float) -> float:
    """`count` round steps, without the stray last digit of 3 * 0.1."""
    digit, exponent = f"{step:.0e}".split("e")
    return float(f"{count * int(digit)}e{exponent}")


def round_down(value: float, digits: int) -> float:
    """The greatest number of so many digits below a positive value."""
    mantissa, exponent = f"{value:.12e}".split("e")
    return float(f"{math.ceil(float(mantissa) * 10 ** (digits - 1) - 1e-9) - 1}e{int(exponent) - digits + 1}")
