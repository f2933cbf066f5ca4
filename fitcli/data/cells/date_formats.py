"""The ways of writing a date, as patterns over a cell's shape, in which every digit is a 9."""

import re
from functools import cache

from fitcli.errors import UsageError

DAY_FIRST, MONTH_FIRST, YEAR_FIRST = ORDERS = ("day first", "month first", "year first")
TIME_ALONE = "time alone"
WITHOUT_YEAR = ("%b %d %H:%M:%S", "%b %d %H:%M:%S.%f", "%b %d %H:%M")  # as system logs are stamped
DECIMAL_MONTHS = "%Y.%o"  # as a number, October 2022 is 2022.1
WEEKDAYS = ("mon", "tue", "wed", "thu", "fri", "sat", "sun")
_MONTHS = "january february march april may june july august september october november december"
MONTHS = {"sept": 9} | {
    spelled: number for number, name in enumerate(_MONTHS.split(), 1) for spelled in (name, name[:3])
}
# CST, BST and IST are left out, since each is the name of more than one zone.
ZONE_HOURS = {"z": 0, "utc": 0, "gmt": 0, "cet": 1, "cest": 2, "eet": 2, "eest": 3, "jst": 9}
ZONE_HOURS |= {"edt": -4, "est": -5, "cdt": -5, "mdt": -6, "mst": -7, "pdt": -7, "pst": -8}

_ZONE_NAME = f"(?P<zone_name>{'|'.join(ZONE_HOURS)})"
_WEEKDAY = rf"(?P<weekday_name>{'|'.join(WEEKDAYS)})[a-z]*"
_MONTH_NAME = "(?P<month_name>[a-z]{3,9})"
_OFFSET = "(?P<zone_sign>[-+])(?P<zone_hour>99|9$)(?::?(?P<zone_minute>99)(?::?(?P<zone_second>99))?)?"
_DIRECTIVES = {
    "Y": "(?P<year>9999)",
    "y": "(?P<year>99)",
    "m": "(?P<month>99?)",
    "o": "(?:(?P<month>99)|(?P<tens_of_months>9))",
    "q": "(?P<quarter>9)",
    "b": _MONTH_NAME,
    "B": _MONTH_NAME,
    "d": " ?(?P<day>99?)",
    "j": "(?P<day_of_year>9{1,3})",
    "G": "(?P<year>9999)",
    "V": "(?P<iso_week>99?)",
    "U": "(?P<sunday_week>99?)",
    "W": "(?P<monday_week>99?)",
    "a": _WEEKDAY,
    "A": _WEEKDAY,
    "u": "(?P<weekday>9)",
    "w": "(?P<weekday>9)",
    "H": "(?P<hour>99?)",
    "I": "(?P<hour>99?)",
    "M": "(?P<minute>99?)",
    "S": "(?P<second>99?)",
    "f": "(?P<fraction>9{1,9})9*",
    "p": r"(?P<half>[ap])\.?m\.?",
    "s": "(?P<unix_second>9{9,11})",
    "z": f"(?:{_ZONE_NAME}|(?:utc|gmt)?{_OFFSET})",
    "Z": _ZONE_NAME,
    "%": "%",
}
_SHORTHANDS = {
    "c": "%a %b %d %H:%M:%S %Y",
    "x": "%m/%d/%y",
    "D": "%m/%d/%y",
    "F": "%Y-%m-%d",
    "X": "%H:%M:%S",
    "T": "%H:%M:%S",
    "R": "%H:%M",
    "r": "%I:%M:%S %p",
    "e": "%d",
    "k": "%H",
    "l": "%I",
    "h": "%b",
    "P": "%p",
    "n": " ",
    "t": " ",
}
_CLOCK = "%H:(?P<minute>99)(?::(?P<second>99)(?:[.,]%f)?)?"
_TIME = rf"{_CLOCK}(?:\s?%p)?(?: ?%z(?: (?<=9 )[a-z]{{3,4}})?)?"  # Go writes the zone's name after its offset
_ANY_YEAR = "(?P<year>99(?:99)?)"
_NTH = "%d(?:st|nd|rd|th)?"
_DIGITS_ALONE = {
    DAY_FIRST: f"%d(?P<gap>[-/.])%m(?P=gap){_ANY_YEAR}",
    MONTH_FIRST: f"%m(?P<gap>[-/.])%d(?P=gap){_ANY_YEAR}",
    YEAR_FIRST: "%y(?P<gap>[-/.])%m(?P=gap)%d",
}
_DAYS_IN_WORDS = (
    rf"{_NTH}\.?[-/ ]?%b\.?,?[-/ ]?{_ANY_YEAR}",
    rf"%b\.?[-/ ]{_NTH}(?:, ?|[-/ ]){_ANY_YEAR}",
    "%Y[-/ ]%b[-/ ]%d",
)
_OTHERS = (
    "%Y[-/](?P<month>99)",
    "%YM%m",
    "%m[-/]%Y",
    rf"%b\.?(?:[-/ ']| ')?{_ANY_YEAR}",
    "%Y[- ]%b",
    "%Y[-/. ]?Q%q",
    f"(?:Q(?=9[-/ '])|(?=9Q))%qQ?[-/ ']?{_ANY_YEAR}",
    "%G-?W%V(?:-?%u)?",
    "%Y(?P<month>99)(?P<day>99)T(?P<hour>99)(?P<minute>99)(?P<second>99)%z?",
    f"%a %b %d {_CLOCK}(?: %z)? %Y",
)


@cache
def compiled(template: str) -> re.Pattern[str]:
    return re.compile(re.sub("%(.)", lambda found: _DIRECTIVES[found[1]], template), re.IGNORECASE)


@cache
def templates(style: str) -> list[str]:
    """The commonest first, since each is compiled only when it is reached. A style is an order or a format."""
    if style == TIME_ALONE:
        return [_TIME, "%I ?%p"]
    if style not in ORDERS:
        return [_template_of(style)]
    days = ("%Y(?P<gap>[-/.])%m(?P=gap)%d", _DIGITS_ALONE[style], *_DAYS_IN_WORDS)
    # Web servers and SAS put a colon after the year, but the 10 in Mar 14 10:00:00 is an hour.
    return [*(rf"(?:%a,? )?{day}(?:(?:T|(?<! 99):|,? +){_TIME})?" for day in days), *_OTHERS]


def spelled_out(date_format: str) -> str:
    """Without shorthands such as %F, and flags such as the dash in %-d."""
    return re.sub("%[-_0^#:EO]?(.)", lambda found: _SHORTHANDS.get(found[1], "%" + found[1]), date_format.strip())


def _template_of(date_format: str) -> str:
    """A format as a pattern over shapes, whose directives `compiled` then fills in."""
    words = re.sub(r"\d", "9", spelled_out(date_format)).split()
    template = r"\s+".join(map(re.escape, words))
    # With nothing between the parts only the first may be short, as when 01122023 has been stored as a number.
    template = re.sub("(?<=%[YymdHIM])%([mdHMS])", lambda found: _DIRECTIVES[found[1]].replace("9?", "9"), template)
    if "%z" in template:  # the offset decides, and a name beside it is only passed over
        template = template.replace("%Z", "[a-z]{1,5}")
    if has_date(date_format):
        return template
    # The largest part of a duration has no limit.
    return template.replace("%H", "(?P<hour>9{1,6})") if "%H" in template else template.replace("%M", "(?P<minute>9+)")


def has_date(date_format: str) -> bool:
    """False for a format of times alone, such as %M:%S."""
    return not set(re.findall("%(.)", spelled_out(date_format))) <= set("HIMSfpzZ%")


def lacks_year(date_format: str | None) -> bool:
    return date_format is not None and "%" in date_format and not re.search("%[YyGs]", spelled_out(date_format))


def order_of(date_format: str) -> str | None:
    """Which of the ORDERS a format has, if any."""
    parts = "".join(re.findall("%([dmYy])", spelled_out(date_format)))
    return {"dmY": DAY_FIRST, "dmy": DAY_FIRST, "mdY": MONTH_FIRST, "mdy": MONTH_FIRST, "ymd": YEAR_FIRST}.get(parts)


def format_grammar(date_format: str, option: str = "--date-format") -> re.Pattern[str]:
    """Refuses a format that can't be followed."""
    try:
        if not re.search("%[A-Za-z]", spelled_out(date_format)):
            raise KeyError(date_format)
        return compiled(_template_of(date_format))
    except (KeyError, re.error) as error:
        raise UsageError(
            f"can't follow {option} {date_format}", "write it as for strptime, like %d/%m/%Y, each part once"
        ) from error
