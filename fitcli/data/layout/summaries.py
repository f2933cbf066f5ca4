"""Rows that sum up other rows. A label only raises the question, since Max may be a person: the numbers decide."""

import re

from fitcli.data.cells.numbers import read_quantity
from fitcli.data.columns import VALUES
from fitcli.data.layout.claims import Claim
from fitcli.data.layout.rows import Row, Shape

_LABELS = {
    "sum": "total totals subtotal sum summe gesamt insgesamt totale totaal totalt suma somme soma σ"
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
    "range": "range",
    "cv": "cv rsd",
    "other": "ci iqr quartile percentile mode skew skewness kurtosis",  # known only by the company that they keep
}
_STATISTIC_OF = {word: statistic for statistic, words in _LABELS.items() for word in words.split()}
_SUMS_AND_MEANS = {word for word, statistic in _STATISTIC_OF.items() if statistic in ("sum", "sum or mean", "mean")}
_WITHOUT_PUNCTUATION = dict.fromkeys(map(ord, ".,:;-/*%=±[]()"), " ")
_QUARTILES = ("25%", "50%", "75%")  # as pandas describes a table
_PLAIN_TOTAL = r"(?i)((grand |sub-?)?totals?( \(.*\))?|sum|summe|gesamt|totale|totaal)\s*:?"
MOST_SUMMARIES = 20
_MOST_COLUMNS = 20  # enough to decide by
_TOWERING = 2.5  # above 2, since each term of a doubling series is nearly the sum of those before it


def label_of(row: Row, shape: Shape) -> str | None:
    """The label of a row that may be a summary. A total may have an empty one."""
    if not row.value_count or shape.is_comment(row):
        return None
    if shape.kinds[0] == "text" and row.cells[0] in _QUARTILES:
        return row.cells[0]
    labels = [cell for cell, kind in zip(row.cells, row.kinds, strict=True) if kind == "text"]
    if labels:
        labels = labels[:2] if shape.has_width(row) else [" ".join(labels)]
        return next((label for label in labels if len(label.split()) < 5 and statistic_word(label)), None)
    at = next((at for at, kind in enumerate(shape.kinds) if kind in ("text", "date")), 0)
    if not shape.has_width(row) or row.cells[at]:
        return None
    return "" if 2 * sum(bool(other.cells[at]) for other in shape.rows) > len(shape.rows) else None


def statistic_word(label: str) -> str | None:
    """The last word that names a statistic, as in "Std. error", but the first in "error of the mean"."""
    if label in _QUARTILES:
        return "quartile"
    if re.fullmatch(r"(\w\.)+\w?", label):  # S.D. and S.E.M.
        label = label.replace(".", "")
    words = _words(label.partition("(")[0].partition(" of ")[0])
    if words in (["error"], ["dev"]):  # alone, these are likelier a log's level and a stage
        return None
    return next((word for word in reversed(words) if word in _STATISTIC_OF), None)


def _words(text: str) -> list[str]:
    return text.casefold().translate(_WITHOUT_PUNCTUATION).split()


def first_summary(labelled: list[Row], rows: list[Row], count: int, shape: Shape) -> int:
    """Where the summaries start among a table's last rows. `rows` are the `count` above them, or a sample of those."""
    for start, row in enumerate(labelled):
        label = label_of(row, shape) or ""
        is_total = bool(re.fullmatch(_PLAIN_TOTAL, label))
        above = rows + labelled[:start]
        is_among_numbers = label == row.cells[0] and label in shape.words_in(row)
        if is_among_numbers and all(other.kinds[0] != "text" for other in above):
            return start  # it could not be a row anyway
        if is_total and not shape.has_width(row):
            return start
        if any(label in other.cells for other in (*rows, *labelled) if label and other is not row):
            continue  # a label that other rows have too is a level
        proofs = [sums_up(other, above, count + start, shape) for other in labelled[start:]]
        if proofs[0] or sum(proofs) > max(len(proofs) / 2, 1):
            return start
        if is_total:  # its rates and prices are means, and the rows may be only some of those that it counts
            claims = _claims(row, above, count + start, shape)
            if claims and (_share(claims, "sum") > 0 or _share(claims, "mean") == 1 or _share(claims, "usual") < 1):
                return start
    return len(labelled)


def subtotal_words(rows: list[Row], shape: Shape) -> set[str]:
    """The words that label summaries among the rows: those that are borne out wherever they occur."""
    positions = [at for at, kind in enumerate(shape.kinds) if at == 0 or kind == "text"][:3]
    rows = [row for row in rows if shape.has_width(row) and row.value_count]
    labels = {row.cells[at] for row in rows for at in positions if row.kinds[at] == "text"}
    if _SUMS_AND_MEANS.isdisjoint(_words(" ".join(labels))):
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
                is_plain_total(row)
                and len(data) > 100
                and _share(_claims(row, data, len(data), shape), "more than the sum") > 0.5
            )
            if is_in_company or is_on_top or any(sums_up(row, some, len(some), shape) for some in (group, data)):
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
    return any(towers_in(at, row, rows) for at in shape.valued[:3])


def towers_in(at: int, row: Row, rows: list[Row]) -> bool:
    def size(row: Row) -> float:
        cell = row.cells[at] if at < len(row.cells) else ""
        return abs(read_quantity(cell, ".") or read_quantity(cell, ",") or 0.0)

    return all(size(row) > _TOWERING * size(other) for other in rows)


def is_bare_total(row: Row, rows: list[Row], count: int, shape: Shape) -> bool:
    """With no label to go by, every column must hold its sum."""
    if len(rows) < 4 or not towers_over(row, rows, shape):
        return False
    claims = _claims(row, rows, count, shape)
    is_sum = all(claim.is_its("sum") if count > len(rows) else claim.is_exact_sum() for claim in claims)
    return len(claims) > 1 and is_sum


def is_plain_total(row: Row) -> bool:
    return row.kinds[0] == "text" and row.cells[0].casefold().rstrip(":") in ("total", "subtotal", "grand total")


def sums_up(row: Row, rows: list[Row], count: int, shape: Shape) -> bool:
    """Whether a row holds what its label says."""
    label = label_of(row, shape) or ""
    statistic = _STATISTIC_OF.get(statistic_word(label) or "", "sum")
    claims = _claims(row, rows, count, shape)
    if len(rows) < 3 and not (label and statistic == "sum"):
        return False  # among so few, anything may happen by chance
    if statistic in ("sum", "sum or mean"):
        # A few small numbers often add up by chance, and "all" is an everyday word.
        least = 0.99 if statistic == "sum or mean" and len(rows) < 4 else 0.5
        may_be_mean = bool(label) or (len(claims) > 1 and count == len(rows) > 4)
        return _share(claims, "sum") > least or (may_be_mean and _share(claims, "mean") == 1)
    if statistic in ("min", "max"):
        # The next row of a rising column passes the highest so far too, but does not repeat it.
        steps = [claim.value != claim.values[-1] for claim in claims if claim.ends_on(statistic)]
        return _share(claims, statistic) == 1 and not (steps and all(steps))
    share = _share(claims, statistic)
    return share > 0.5 or (share == 0.5 and count == len(rows) > 4)


def _claims(row: Row, rows: list[Row], count: int, shape: Shape) -> list[Claim]:
    if not shape.has_width(row):
        return []
    positions = [at for at in shape.valued if row.kinds[at] in VALUES][:_MOST_COLUMNS]
    rows = [other for other in rows if shape.has_width(other)]
    claims = [Claim([other.cells[at] for other in rows], row.cells[at], count) for at in positions]
    return [claim for claim in claims if claim.value is not None and len(claim.values) > 1]


def _share(claims: list[Claim], statistic: str) -> float:
    return sum(claim.is_its(statistic) for claim in claims) / max(len(claims), 1)
