"""What the name of a column suggests about its cells. No other file looks at a name to read a value."""

import re
from functools import lru_cache
from typing import Literal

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
