"""The labels of rows that may sum up other rows."""

import re
from functools import lru_cache
from typing import NamedTuple

from fitcli.data.layout.rows import Row, Shape

_WORDS = {
    "sum": "total totals subtotal sum summe zwischensumme gesamt insgesamt ergebnis gesamtergebnis totale totaal totalt"
    " suma somme soma σ tot итого всего 合计 总计 合計",
    "sum or mean": "all overall",
    "mean": "mean means geomean average averages avg ave mittelwert durchschnitt moyenne media média promedio"
    " gemiddelde среднее 平均",
    "median": "median médiane mediana",
    "min": "min minimum lowest",
    "max": "max maximum highest",
    "count": "n count anzahl",
    "sd": "sd std stdev stddev deviation dev standardabweichung stabw écart",
    "sem": "sem se stderr error",
    "variance": "var variance varianz",
    # These are known only by the company that they keep.
    "other": "range cv rsd ci iqr quartile percentile 25% 50% 75% mode skew skewness kurtosis slope intercept r2 r²"
    " correlation",
}
_STATISTIC_OF = {word: statistic for statistic, words in _WORDS.items() for word in words.split()}
_STATISTIC_OF["points possible"] = "max"
LEADING = ("sum", "mean", "median")  # among the rows, the others seldom come without one of these
# Too many names start or end as N, SD and SE do, so past a table's first lines those are found by their company.
SOUGHT_WORDS = {word for word, statistic in _STATISTIC_OF.items() if statistic != "other"} - {"n", "sd", "se"}
_WITHOUT_PUNCTUATION = dict.fromkeys(map(ord, ".,:;-/*%=±[]()"), " ")
_EVERYDAY_WORDS = {"ave", "media", "tot", "soma", "suma", "se", "mode", "range", "slope"}  # except alone
_MOST_WORDS = 4


class Label(NamedTuple):
    text: str
    statistic: str
    form: str  # "* total" for both East Total and West Total, which stand or fall together


class Mark(NamedTuple):
    """What a summary may share with those of other groups: a label's first or last word, or its being empty."""

    position: int
    words: str  # such as "total", "* total" or ""


@lru_cache(maxsize=4096)
def read_label(text: str) -> Label | None:
    """By the last word that names a statistic, as in "Std. error", but the first in "error of the mean"."""
    phrase = text.casefold().partition("(")[0].partition(" of ")[0]
    if phrase[1:2] == "." and re.fullmatch(r"(\w\.)+\w?", phrase):  # S.D. and S.E.M.
        phrase = phrase.replace(".", "")
    is_one_word = phrase.isalnum() or phrase in _STATISTIC_OF
    words = [phrase] if is_one_word else phrase.translate(_WITHOUT_PUNCTUATION).split()
    known = [word for word in words if word in _STATISTIC_OF and (len(words) == 1 or word not in _EVERYDAY_WORDS)]
    if not known or len(text.split()) > _MOST_WORDS or words in (["error"], ["dev"]):  # a log's level, and a stage
        return None
    word = known[-1]
    return Label(
        text, _STATISTIC_OF[word], word if len(words) == 1 else f"* {word}" if word == words[-1] else f"{word} *"
    )


def label_of(row: Row, shape: Shape) -> Label | None:
    """From a row's first two cells of text. Among percentages, 25% is none."""
    if row.cells[0] in _STATISTIC_OF and not shape.rows[0].cells[0].endswith("%"):
        return read_label(row.cells[0]) if row.value_count else None
    if "text" not in row.kinds or not row.value_count:
        return None
    texts = [cell for cell, kind in zip(row.cells, row.kinds, strict=True) if kind == "text"]
    return next(filter(None, map(read_label, texts[:2] if shape.has_width(row) else [" ".join(texts)])), None)


def is_minor_statistic(row: Row, shape: Shape) -> bool:
    """Whether a row may hold one that is known only by its company. Q1 is as often a quarter of a year."""
    if label := label_of(row, shape):
        return label.statistic == "other"
    is_quartile = bool(re.fullmatch(r"Q[13]|(1st|3rd) Qu\.?", row.cells[0]))
    return is_quartile and all(other.cells[0] != "Q2" for other in shape.rows)


def lacks_usual_label(row: Row, shape: Shape) -> bool:
    """Whether a row has nothing where the others have a name or a date, or a word where they have values."""
    if row.kinds == shape.kinds or not shape.has_width(row):
        return False
    naming = [at for at, kind in enumerate(shape.kinds) if kind == "date" or at == 0 or at in shape.text_columns]
    is_blank = any(row.kinds[at] == "empty" for at in naming if shape.kinds[at] != "empty")
    return is_blank or bool(shape.words_and_values(row)[0])


def marks_of(row: Row, shape: Shape) -> set[Mark]:
    positions = [at for at in shape.label_columns if shape.has_width(row) and row.kinds[at] in ("text", "empty")]
    return {mark for at in positions for mark in marks_at(at, row.cells[at])}


def marks_at(position: int, cell: str) -> set[Mark]:
    first, *others = cell.casefold().split() or [""]
    return {Mark(position, f"{first} *"), Mark(position, f"* {others[-1]}")} if others else {Mark(position, first)}
