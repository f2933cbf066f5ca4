"""What the name of a column suggests about its cells, and dates that pass for numbers, such as 20231229.

No other file holds words to look for in a name.
"""

import re
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache
from itertools import pairwise, takewhile
from typing import Literal

import numpy as np

from fitcli.data.cells import dates, numbers
from fitcli.data.cells.dates import has_date, spelled_out
from fitcli.data.cells.readings import SERIAL
from fitcli.data.cells.shapes import Cells, shape_of, shapes_of
from fitcli.data.options import ReadOptions

Hint = Literal[
    "date", "stamp", "count", "clock", "year", "week", "quarter", "birth", "length", "minutes", "hours", "ratio"
]

# Each is searched for in the name in lower case and in words, so that OrderDate, order_date and "order date" are one.
_PATTERNS: dict[Hint, str] = {
    # Digits under these are dates. Alone, day names a date, but in steps_day it does not.
    "date": r"\b(dates?|datetime|dob|fecha|dato)\b|(?<!up)(?<!i)(?<!to)date$|datum\b|^[\W\d]*(day|week|month)[\W\d]*$",
    # Under these they are dates only if all of them start with a year and a month.
    "stamp": (
        r"\b(dt|time|ts|period|at|on|ym|ymd|day|(year|iso|epi|cal|fiscal)?(week|month)|\w*yyyy\w*)[\W\d]*$"
        r"|\btimestamp\b"
    ),
    # These overrule the two above, as in "sales to date".
    "count": r"\b(per|count|total|sales|to|rate|price|amount|revenue|diff|since)\b",
    "clock": "time|clock|hour|min|duration",  # 1:10 is no ratio, and 120105 no month
    "year": r"\b(year|hour)\b",  # --date-format %Y or %H is meant for this column
    "week": r"\b(year|iso|epi|cal|fiscal)?week\b",  # 202312 is the twelfth week
    "quarter": r"\b((year|cal|fiscal)?quarter|qtr)\b",  # 2023-02 is the second quarter
    "birth": r"birth|geburt|\b(dob|born)\b",  # the year 40 is 1940
    "length": r"durat|dauer|elapsed|length|spent|\b((run|cpu|wait|lead) ?time|uptime)",  # no midnight is passed
    "minutes": (  # 4:30 is four and a half minutes
        r"(?<![a-z:])(pace(?!.*h:m)|mm?:ss?|min:sec|min/(km|mi|mile))\b"
        r"|^(mins|minutes|(lap|5.?km?)(.?time)?|(song|track).?(length|duration))$"
    ),
    "hours": r"hour|stunde|\b(hrs?|hh?)\b",  # 25:03 is over a day
    "ratio": r"dilut|\b(ratio|titer|titre|score|odds|aspect)",  # 21:15 is no time
}
_WORD_BREAK = r"_|(?<=[a-z])(?=[A-Z\d])|(?<=[A-Z])(?=[A-Z][a-z]|\d)|(?<=\d)(?=[A-Za-z])"


@lru_cache(maxsize=64)
def _in_words(name: str) -> str:
    return re.sub(_WORD_BREAK, " ", name).lower()


def suggests(name: str, hint: Hint) -> bool:
    """Whether a column's name has one of the words that stand for the hint."""
    words = _in_words(name)
    if not re.search(_PATTERNS[hint], words):
        return False
    return hint not in ("date", "stamp") or not re.search(_PATTERNS["count"], words)


_FORMATS_BY_SHAPE = {
    "999999": ["%Y%m", "%y%m%d", "%d%m%y", "%m%d%y"],
    "9999999": ["%Y%j", "%d%m%Y", "%m%d%Y"],
    "99999999": ["%Y%m%d", "%d%m%Y", "%m%d%Y"],
    "99999999.9": ["%Y%m%d.0"],  # as pandas writes a column with a gap in it
    "9999999999": ["%Y%m%d%H"],
    "999999999999": ["%Y%m%d%H%M"],
    "99999999999999": ["%Y%m%d%H%M%S"],
    "9.9999": ["%m.%Y"],
    "99.9999": ["%m.%Y"],
    "9999.99": ["%Y.%m"],
}
_LIKELY_DAYS = (-62_091, 65_744)  # from 1800 to 2150
_LIKELY_SERIALS = (10_000, 55_000)  # from 1927 to 2050, which stops short of modified Julian dates


def names_a_date(name: str) -> bool:
    """Whether numbers under this name may be dates."""
    return suggests(name, "date") or suggests(name, "stamp")


def lacks_trailing_zeros(cells: Sequence[str]) -> bool:
    """Whether 2022.1 is October, as it is in a column with 2022.09, or next to 2022.11."""
    return any(".0" in cell for cell in cells) or any(a + "1" == b for a, b in map(sorted, pairwise(cells)))


def digit_formats(name: str, cells: Sequence[str], options: ReadOptions) -> list[str]:
    """The formats in which a column of numbers may be written, if it is sure to hold dates."""
    if not cells:
        return []
    ((shape, _),) = Counter(shapes_of(cells)).most_common(1)
    if (given := options.date_format) and dates.spelling(shape, given) and _follows(given, name, cells):
        return [given]
    if shape not in _FORMATS_BY_SHAPE and not shape.startswith("99999"):
        return []
    if not names_a_date(name):
        # No number is written 09.2023.
        is_padded = shape == "99.9999" and any(cell.startswith("0") for cell in cells)
        return possible_formats(cells) if is_padded else []
    formats, names_days = _FORMATS_BY_SHAPE.get(shape, []), suggests(name, "date")
    if not names_days:  # a time of 120105 or 3.2001 may well be a number of seconds
        formats = [
            each for each in formats if each.startswith("%Y%m%d") or (each == "%Y%m" and not suggests(name, "clock"))
        ]
    if suggests(name, "week"):
        formats = ["%G%V" if each == "%Y%m" else each for each in formats]
    shares = {each: _share_of_dates(cells, each) for each in formats}
    if shares and (best := max(shares.values())) > (0.5 if names_days else 0.99):
        fitting = [each for each in formats if shares[each] == best]
        return fitting[:1] if fitting[0].startswith(("%Y", "%G")) else fitting
    return [SERIAL] if names_days and _are_serials(cells) else []


def possible_formats(cells: Sequence[str]) -> list[str]:
    """The format of months such as 10.2023 or 2023.10, if all the cells fit it and more than chance would."""
    formats = _FORMATS_BY_SHAPE.get(shape_of(max(cells, key=len)), []) if cells and "." in cells[0] else []
    if not formats:
        return []
    year, month = r"(?P<year>19\d\d|20\d\d)", r"(?P<month>0?[1-9]|1[0-2])"
    pattern = re.compile(rf"{month}\.{year}" if formats == ["%m.%Y"] else rf"{year}\.{month}")
    found = list(takewhile(bool, map(pattern.fullmatch, cells)))
    years, months = ({match[part] for match in found if match} for part in ("year", "month"))
    # 1.2000 and 2.2000 are padded decimals, and 1.2001 and 1.2003 an exchange rate.
    return formats if len(found) == len(cells) and len(months) > 1 and not years <= {"1900", "2000"} else []


def look_like_dates(cells: Sequence[str]) -> bool:
    """Whether numbers under some other name might be dates such as 20231229, which deserves a notice."""
    pattern = r"(?:19|20)\d\d(?:0[1-9]|1[0-2])(?:0[1-9]|[12]\d|3[01])"
    return len(cells) > 2 and len(cells[0]) == 8 and all(re.fullmatch(pattern, cell) for cell in cells)


def _follows(date_format: str, name: str, cells: Sequence[str]) -> bool:
    """Whether --date-format is meant for this column, since other numbers may fit it by chance."""
    share = _share_of_dates(cells, date_format)
    if names_a_date(name) or suggests(name, "year"):
        return share > 0.5
    spelled = spelled_out(date_format)
    width = len(spelled) + 2 * spelled.count("%Y") + spelled.count("%j") + 8 * spelled.count("%s")
    is_telling = width >= 4 and (has_date(date_format) or spelled.count("%") > 1)
    is_full = all(len(cell) == width for cell in cells) or (spelled == "%m.%Y" and bool(possible_formats(cells)))
    return is_telling and is_full and share > 0.9


def _share_of_dates(cells: Sequence[str], date_format: str) -> float:
    """The share of the cells that are likely dates in this format."""
    days = dates.read_dates(Cells.of_texts(cells), date_format).numbers
    return float(np.mean((days >= _LIKELY_DAYS[0]) & (days <= _LIKELY_DAYS[1])))


def _are_serials(cells: Sequence[str]) -> bool:
    """Whether nearly all are a spreadsheet's counts of days to some likely date."""
    values = [numbers.read_number(cell.replace(",", "."), ".") for cell in cells]
    low, high = _LIKELY_SERIALS
    likely = [value for value in values if value is not None and low <= value <= high]
    # R's own day counts, from 1970, stay below the serial of that year.
    return len(likely) > 0.9 * len(cells) and max(likely) >= dates.SERIAL_OF_1970
