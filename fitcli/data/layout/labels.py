"""The labels of rows that may sum up other rows."""

import re
from functools import lru_cache
from typing import NamedTuple

from fitcli.data.layout.rows import Row, Shape

_WORDS = {
    "sum": "total totals subtotal sum summe zwischensumme gesamt insgesamt totale totaal totalt suma somme soma σ"
    " tot итого всего 合计 总计 合計",
    "sum or mean": "all overall",
    "mean": "mean means average avg ave mittelwert durchschnitt moyenne media média promedio gemiddelde среднее 平均",
    "median": "median médiane mediana",
    "min": "min minimum lowest",
    "max": "max maximum highest",
    "count": "n count anzahl",
    "sd": "sd std stdev stddev deviation dev standardabweichung stabw écart",
    "sem": "sem se stderr error",
    "variance": "var variance varianz",
    # These are known only by the company that they keep.
    "other": "range cv rsd ci iqr quartile percentile 25% 50% 75% mode skew skewness kurtosis",
}
_STATISTIC_OF = {word: statistic for statistic, words in _WORDS.items() for word in words.split()}
LEADING = ("sum", "sum or mean", "mean", "median")  # among the rows, other statistics count only beside one of these
LEADING_WORDS = [word for word, statistic in _STATISTIC_OF.items() if statistic in LEADING]
_WITHOUT_PUNCTUATION = dict.fromkeys(map(ord, ".,:;-/*%=±[]()"), " ")
_MOST_WORDS = 4


class Label(NamedTuple):
    text: str
    statistic: str
    form: str  # "* total" for East Total and West Total, which stand or fall together


@lru_cache(maxsize=4096)
def read_label(text: str) -> Label | None:
    """By the last word that names a statistic, as in "Std. error", but the first in "error of the mean"."""
    phrase = text.casefold().partition("(")[0].partition(" of ")[0]
    if re.fullmatch(r"(\w\.)+\w?", phrase):  # S.D. and S.E.M.
        phrase = phrase.replace(".", "")
    words = [phrase] if phrase in _STATISTIC_OF else phrase.translate(_WITHOUT_PUNCTUATION).split()
    word = next((word for word in reversed(words) if word in _STATISTIC_OF), None)
    if word is None or len(text.split()) > _MOST_WORDS or words in (["error"], ["dev"]):  # a log's level, a stage
        return None
    form = word if len(words) == 1 else f"* {word}" if word == words[-1] else f"{word} *"
    return Label(text, _STATISTIC_OF[word], form)


def label_of(row: Row, shape: Shape) -> Label | None:
    """From a row's first two cells of text. A total may also leave empty a column that labels the other rows."""
    if not row.value_count or row.is_comment():
        return None
    pairs = zip(row.cells, row.kinds, strict=True)
    texts = [cell for at, (cell, kind) in enumerate(pairs) if kind == "text" or (at == 0 and shape.kinds[0] == "text")]
    if any(texts):
        return next(filter(None, map(read_label, texts[:2] if shape.has_width(row) else [" ".join(texts)])), None)
    at = next((at for at, kind in enumerate(shape.kinds) if kind in ("text", "date")), 0)
    if shape.has_width(row) and not row.cells[at] and all(other.cells[at] for other in shape.rows[:3]):
        return Label("", "sum or mean", "")
    return None
