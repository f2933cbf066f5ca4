"""What may follow a number, and which of those units convert into each other."""

import re
from functools import cache

from fitcli.data.cells.dates import MONTHS

PERCENT = "%"
FRACTION = "100%"  # a spreadsheet shows 30% and stores 0.3
CURRENCY = (
    r"(?:[A-Z]{0,2}\$|[€£¥₹₩₽₺₪₫₱฿¢]|USD|EUR|GBP|CHF|JPY|CAD|AUD|CNY|INR|kr\.?+|zł|Kč"
    r"|(?:R[sp]|SEK|NOK|DKK|PLN|BRL|MXN|ZAR|NZD|SGD|HKD)(?![-9])\.?+)"  # Rs1234 and SGD-1 are codes
)
_CURRENCY_CODES = {
    "$": "USD US$",
    "€": "EUR",
    "£": "GBP",
    "¥": "JPY",
    "₹": "INR Rs Rs.",
    "kr": "kr.",
    "CAD": "C$ CA$",
    "AUD": "A$ AU$",
}
_NOT_UNITS = frozenset({"st", "nd", "rd", "th", "am", "pm", "e", *MONTHS})
_PREFIXES = {"p": 1, "n": 10**3, "µ": 10**6, "μ": 10**6, "u": 10**6, "m": 10**9, "": 10**12, "k": 10**15}
_LARGE_PREFIXES = {"M": 10**18, "G": 10**21}


def suffix_of(shape: str) -> tuple[str, str]:
    """A shape that starts like a number, as that part and the word after it. The word is empty if it is no unit."""
    if shape.endswith("9"):
        return shape, ""
    match = re.fullmatch(r"(\s*[-+−]?[.,]?9.*?(?<=9))\s?((?:[^\W\d_]|[°‰])(?:[^\W\d_]|[/°·]){0,11})\s*", shape)
    return (match[1], match[2]) if match and match[2].lower() not in _NOT_UNITS else (shape, "")


def is_currency(unit: str) -> bool:
    return bool(unit and re.fullmatch(CURRENCY, unit))


def _metric(symbol: str, prefixes: dict[str, int] = _PREFIXES) -> dict[str, int]:
    return {prefix + symbol: size for prefix, size in prefixes.items()}


def _sized(names: dict[str, int], scale: int = 1) -> dict[str, int]:
    return {name: size * scale for spellings, size in names.items() for name in spellings.split()}


@cache
def _families() -> list[dict[str, int]]:
    """Whole numbers, so that a ratio is exact. K, M and G alone are left out: they may be powers of 1000 or 1024."""
    times = {"sec secs second seconds": 1, "min mins minute minutes": 60, "h hr hrs hour hours": 3600}
    binary = {f"{prefix}iB {prefix}i": 1024**power for power, prefix in enumerate("KMGT", 1)}
    return [
        {PERCENT: 10, FRACTION: 1000, "‰": 1},
        _metric("s") | _sized(times | {"m": 60}, 10**12),  # beside days, m may be months
        _metric("s") | _sized(times | {"d day days": 86_400, "wk week weeks": 604_800}, 10**12),
        _sized({"mo month months": 1, "y yr yrs year years": 12}),
        _metric("m") | _sized({"cm": 100, "in": 254, "ft": 3048, "mi": 16_093_440}, 10**8),
        _metric("g") | _sized({"lb lbs": 453_592_370_000, "oz": 28_349_523_125}, 10**3),
        _metric("l") | _metric("L"),
        _sized({"B": 1, "kB": 1000} | binary),
        *(_metric(symbol, _PREFIXES | _LARGE_PREFIXES) for symbol in ("Hz", "V", "W", "Wh", "J", "Pa", "Ω", "bps")),
        *(_metric(symbol) for symbol in ("A", "N", "M", "mol", "bar")),
        *(_sized({f"{scale} °{scale} º{scale} deg{scale}": 1}) for scale in "CF"),
        *(_sized({f"{sign} {codes}": 1}) for sign, codes in _CURRENCY_CODES.items()),
    ]


def is_known(unit: str) -> bool:
    return any(unit in family for family in _families())


def ratio(found: str, wanted: str | None) -> tuple[int, int] | None:
    """What to multiply and divide a number in one unit by, to have it in another; None if nothing does.

    With None for `wanted`, percent and currency signs are passed over.
    """
    if found == wanted or (wanted is None and (found in ("", PERCENT, FRACTION) or is_currency(found))):
        return 1, 1
    if not (found and wanted):  # accountants write the currency in some rows only
        return (1, 1) if is_currency(found or wanted or "") else None
    for family in _families():
        if found in family and wanted in family:
            smaller = min(family[found], family[wanted])
            if family[found] % smaller == family[wanted] % smaller == 0:
                return family[found] // smaller, family[wanted] // smaller
            return family[found], family[wanted]
    return (1, 1) if found.removesuffix("s") == wanted.removesuffix("s") and len(found) > 3 else None
