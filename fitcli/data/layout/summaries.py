"""Rows that sum up other rows. A label only raises the question, since Max may be a person: the numbers decide."""

import math
import re

import numpy as np

from fitcli.arrays import Array
from fitcli.data.cells.numbers import read_quantity
from fitcli.data.columns import VALUES
from fitcli.data.layout.rows import Row, Shape

_LABELS = {
    "sum": "total totals subtotal sum summe gesamt insgesamt totale totaal totalt suma somme soma σ",
    "sum or mean": "all overall",
    "mean": "mean means average avg ave mittelwert durchschnitt moyenne media média promedio gemiddelde",
    "median": "median médiane mediana",
    "min": "min minimum lowest",
    "max": "max maximum highest",
    "count": "n count anzahl",
    "sd": "sd std stdev stddev deviation dev standardabweichung stabw écart",
    "sem": "sem se stderr error",
    "variance": "var variance varianz",
    "range": "range",
    "cv": "cv rsd",
    "other": "ci iqr quartile percentile mode skew skewness kurtosis",  # known only by the company that they keep
}
_STATISTIC_OF = {word: statistic for statistic, words in _LABELS.items() for word in words.split()}
_SUMS_AND_MEANS = {word for word, statistic in _STATISTIC_OF.items() if statistic in ("sum", "sum or mean", "mean")}
_QUARTILES = ("25%", "50%", "75%")  # as pandas describes a table
_PLAIN_TOTAL = r"(?i)((grand |sub-?)?totals?( \(.*\))?|sum|summe|gesamt|totale|totaal)\s*:?"
MOST_SUMMARIES = 20
_MOST_COLUMNS = 20  # enough to decide by
_TOWERING = 2.5  # above 2, since each term of a doubling series is nearly the sum of those before it
_ROUNDED_ROWS = 5e-3  # a summary may come from rows that had more digits than are shown
_SAMPLING_ERRORS = 5  # standard errors by which a sample's mean may miss the table's
_SAMPLED_SPREAD = 2.0  # the factor by which a sample's spread may miss the table's


def label_of(row: Row, shape: Shape) -> str | None:
    """The label of a row that may be a summary. A total may have an empty one."""
    if not row.value_count or shape.is_comment(row):
        return None
    if shape.kinds[0] == "text" and row.cells[0] in _QUARTILES:
        return row.cells[0]
    labels = [cell for cell, kind in zip(row.cells, row.kinds, strict=True) if kind == "text"]
    if labels:
        labels = labels[:2] if len(row.cells) == shape.width else [" ".join(labels)]
        return next((label for label in labels if len(label.split()) < 5 and statistic_word(label)), None)
    at = next((at for at, kind in enumerate(shape.kinds) if kind in ("text", "date")), 0)
    if len(row.cells) != shape.width or row.cells[at]:
        return None
    return "" if 2 * sum(bool(other.cells[at]) for other in shape.rows) > len(shape.rows) else None


def statistic_word(label: str) -> str | None:
    """The last word that names a statistic, as in "Std. error", but the first in "error of the mean"."""
    if label in _QUARTILES:
        return "quartile"
    words = re.findall(r"\w+", re.sub(r"\(.*\)| of .*", "", label.casefold()))
    if words in (["error"], ["dev"]):  # alone, these are likelier a log's level and a stage
        return None
    return next((word for word in reversed(words) if word in _STATISTIC_OF), None)


def first_summary(labelled: list[Row], rows: list[Row], count: int, shape: Shape) -> int:
    """Where the summaries start among a table's last rows. `rows` are the `count` above them, or a sample of those."""
    for start, row in enumerate(labelled):
        label = label_of(row, shape) or ""
        is_total = bool(re.fullmatch(_PLAIN_TOTAL, label))
        above = rows + labelled[:start]
        is_among_numbers = label == row.cells[0] and label in shape.words_in(row)
        if is_among_numbers and all(other.kinds[0] != "text" for other in above):
            return start  # it could not be a row anyway
        if is_total and len(row.cells) != shape.width:
            return start
        if any(label in other.cells for other in above if label):
            continue  # a label that other rows have too is a level
        proofs = [_sums_up(other, above, count + start, shape) for other in labelled[start:]]
        if proofs[0] or sum(proofs) > max(len(proofs) / 2, 1):
            return start
        if is_total:  # its rates and prices are means, and the rows may be only some of those that it counts
            columns = _columns(row, above, count + start, shape)
            if columns and (_share(columns, "sum") > 0 or _share(columns, "mean") == 1 or _share(columns, "usual") < 1):
                return start
    return len(labelled)


def subtotal_words(rows: list[Row], shape: Shape) -> set[str]:
    """The words that label summaries among the rows: those that are borne out wherever they occur."""
    positions = [at for at, kind in enumerate(shape.kinds) if at == 0 or kind == "text"][:3]
    rows = [row for row in rows if len(row.cells) == shape.width and row.value_count]
    labels = {row.cells[at] for row in rows for at in positions if row.kinds[at] == "text"}
    if _SUMS_AND_MEANS.isdisjoint(re.findall(r"\w+", " ".join(labels).casefold())):
        return set()
    words = [statistic_word(label_of(row, shape) or "") for row in rows]
    data = [row for row, word in zip(rows, words, strict=True) if word not in _SUMS_AND_MEANS]
    proven: set[str] = set()
    examples = dict(zip(words, rows, strict=True))
    refuted = {word for word, row in examples.items() if word and words.count(word) > 1 and _is_level(row, data, shape)}
    refuted.discard("subtotal")
    group: list[Row] = []
    is_closed = has_inner = False
    for row, word in zip(rows, words, strict=True):
        if word and word not in refuted:
            is_in_company = is_closed and _STATISTIC_OF[word] not in ("min", "max")
            # A total above a long table counts rows that are not in sight.
            is_on_top = (
                is_plain_total(row) and len(data) > 100 and _share(_columns(row, data, len(data), shape), "more") > 0.5
            )
            if is_in_company or is_on_top or any(_sums_up(row, some, len(some), shape) for some in (group, data)):
                proven.add(word)
                is_closed = True
                continue
            refuted.add(word)
        if is_closed:
            group, is_closed, has_inner = [], False, has_inner or not word
        group.append(row)
    return proven - refuted if has_inner and (proven - refuted) & _SUMS_AND_MEANS else set()


def _is_level(row: Row, data: list[Row], shape: Shape) -> bool:
    """Men, Women and Total, over and over, are three levels, and the totals may be what is wanted."""
    at = row.cells.index(label_of(row, shape) or "")
    return 2 * len({other.cells[at] for other in data}) <= len(data)


def towers_over(row: Row, rows: list[Row], shape: Shape) -> bool:
    """Whether a row of numbers alone is so far above some others that it may be their total."""
    if len(shape.valued) < 2 or "text" in row.kinds:
        return False

    def size(row: Row, at: int) -> float:
        cell = row.cells[at] if at < len(row.cells) else ""
        return abs(read_quantity(cell, ".") or read_quantity(cell, ",") or 0.0)

    return any(all(size(row, at) > _TOWERING * size(other, at) for other in rows) for at in shape.valued[:3])


def is_bare_total(row: Row, rows: list[Row], count: int, shape: Shape) -> bool:
    """With no label to go by, every column must hold its sum."""
    if len(rows) < 4 or not towers_over(row, rows, shape):
        return False
    columns = _columns(row, rows, count, shape)
    is_sum = all(column.is_its("sum") if count > len(rows) else column.is_exact_sum() for column in columns)
    return len(columns) > 1 and is_sum


def is_plain_total(row: Row) -> bool:
    return row.kinds[0] == "text" and row.cells[0].casefold().rstrip(":") in ("total", "subtotal", "grand total")


def _sums_up(row: Row, rows: list[Row], count: int, shape: Shape) -> bool:
    """Whether a row holds what its label says."""
    label = label_of(row, shape) or ""
    statistic = _STATISTIC_OF.get(statistic_word(label) or "", "sum")
    columns = _columns(row, rows, count, shape)
    if len(rows) < 3 and not (label and statistic == "sum"):
        return False  # among so few, anything may happen by chance
    if statistic in ("sum", "sum or mean"):
        return _share(columns, "sum") > 0.5 or (bool(label) and _share(columns, "mean") == 1)
    if statistic in ("min", "max"):
        # The next row of a rising column passes the highest so far too, but does not repeat it.
        steps = [column.is_past_last() for column in columns if column.ends_on(statistic)]
        return _share(columns, statistic) == 1 and not (steps and all(steps))
    share = _share(columns, statistic)
    return share > 0.5 or (share == 0.5 and count == len(rows) > 4)


def _columns(row: Row, rows: list[Row], count: int, shape: Shape) -> list["_Column"]:
    if len(row.cells) != shape.width:
        return []
    positions = [at for at in shape.valued if row.kinds[at] in VALUES][:_MOST_COLUMNS]
    columns = [
        _Column(row, [other for other in rows if len(other.cells) == shape.width], count, at) for at in positions
    ]
    return [column for column in columns if column.value is not None and len(column.values) > 1]


def _share(columns: list["_Column"], statistic: str) -> float:
    return sum(column.is_its(statistic) for column in columns) / max(len(columns), 1)


class _Column:
    """A cell of a possible summary, with the numbers above it."""

    def __init__(self, row: Row, rows: list[Row], count: int, at: int) -> None:
        cells = [other.cells[at] for other in (row, *rows)]
        readings = {mark: [read_quantity(cell, mark) for cell in cells] for mark in ".,"}
        mark = min(readings, key=lambda mark: readings[mark].count(None))
        self.value, *above = readings[mark]
        self.values: Array = np.array([value for value in above if value is not None and abs(value) < 1e150])
        self._is_sample = count > len(rows)
        self._count = len(self.values) * count / max(len(rows), 1)
        decimals = re.search(re.escape(mark) + r"(\d*)", cells[0])
        exponent = re.search(r"\d[eE]([-+]?\d{1,2})\b", cells[0])
        self._last_place = 10.0 ** ((int(exponent[1]) if exponent else 0) - (len(decimals[1]) if decimals else 0))

    def ends_on(self, extreme: str) -> bool:
        return bool(
            self._is_sample and self.values[-1] == (self.values.min() if extreme == "min" else self.values.max())
        )

    def is_past_last(self) -> bool:
        return bool(self.value != self.values[-1])

    def is_exact_sum(self) -> bool:
        return math.isclose(self.value or 0.0, math.fsum(self.values), abs_tol=0.51 * self._last_place)

    def is_its(self, statistic: str) -> bool:
        values, value, count = self.values, self.value or 0.0, self._count
        low, high, mean, sd = values.min(), values.max(), values.mean(), values.std(ddof=1)
        spreads = [sd, values.std()]
        expected = {
            "sum": [mean * count],
            "mean": [mean],
            "median": [np.sort(values)[(len(values) - 1) // 2 : len(values) // 2 + 1].mean()],
            "min": [low],
            "max": [high],
            "count": [count],
            "sd": spreads,
            "sem": [spread / math.sqrt(count) for spread in spreads],
            "variance": [spread**2 for spread in spreads],
            "range": [high - low],
            "cv": [scale * sd / mean for scale in (1, 100) if mean],
        }
        if statistic == "more":
            return bool(low >= 0 and value > mean * count)
        if statistic == "usual":
            return bool(2 * low - high <= value <= 2 * high - low)
        return any(self._is_near(value, target, statistic, sd) for target in expected.get(statistic, ()))

    def _is_near(self, value: float, target: float, statistic: str, sd: float) -> bool:
        slack = 0.51 * self._last_place
        if not self._is_sample:
            scale = sd if statistic in ("mean", "median") else 0 if statistic in ("min", "max") else abs(target)
            return abs(value - target) <= slack + _ROUNDED_ROWS * scale
        if statistic in ("min", "max"):
            return value <= target + slack if statistic == "min" else value >= target - slack
        if statistic in ("mean", "median", "sum"):
            error = _SAMPLING_ERRORS * sd / math.sqrt(len(self.values))
            return abs(value - target) <= slack + error * (self._count if statistic == "sum" else 1)
        factor = _SAMPLED_SPREAD ** (2 if statistic == "variance" else 1)
        return target / factor - slack <= value <= target * factor + slack
