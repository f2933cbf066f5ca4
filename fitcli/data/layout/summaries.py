"""Rows that sum up other rows. A listed word in the label is always needed: numbers alone never remove a row.

At either end of a table the label may be enough. Elsewhere the numbers must be that statistic of the row's group.
"""

import re
from collections import Counter
from collections.abc import Collection, Iterator
from functools import cached_property, lru_cache
from itertools import chain, islice, pairwise
from typing import NamedTuple

import numpy as np

from fitcli import limits
from fitcli.arrays import Array
from fitcli.data.cells.shapes import shapes_of
from fitcli.data.layout.lines import RowShape, SplitLine, read_value, read_values
from fitcli.data.layout.records import Chunk, Records, for_arrow, gathered, separator
from fitcli.data.sources import decode
from fitcli.errors import DataError, quote

SEARCHED_BYTES = 4 << 20  # if so much has no inner summary, no later line is searched
MOST_IN_A_ROW = 20  # with more, the labels are part of the data

_SURE_WORDS = {
    "sum": "total totals subtotal sum summe gesamt gesamtergebnis totale totaal итого 合计 合計",
    "mean": "mean average avg mittelwert moyenne",
    "median": "median",
    "sd": "std stdev stddev deviation stabw",
    "sem": "sem stderr",
    "variance": "variance",
}
_WORDS_THAT_MAY_BE_NAMES = {
    "sum or mean": "all overall",
    "mean": "ave",
    "min": "min minimum",
    "max": "max maximum",
    "count": "n count",
    "sd": "sd",
    "sem": "se",
    "unchecked": "cv rsd range skewness kurtosis",
}
_STATISTIC_OF = {
    word: statistic
    for statistic, words in (*_SURE_WORDS.items(), *_WORDS_THAT_MAY_BE_NAMES.items())
    for word in words.split()
}
_SURE = frozenset(" ".join(_SURE_WORDS.values()).split())
_QUARTILES = ("25%", "50%", "75%")  # as pandas describes a table
_QUALIFIERS = {"grand", "sub", "weighted", "geometric", "standard", "dev", "error", "±"}
_PUNCTUATION_TO_SPACES = bytes.maketrans(b'\0",:;-/*%=[]()', b" " * 14)
_MOST_WORDS = 4
_MOST_CHECKED_COLUMNS = 20
_PASSES = 3  # each summary that is found may bound the group of another
_FEWEST_SUMMED_ROWS = 4  # under fewer, a last row may well be their sum by chance


class SummaryLabel(NamedTuple):
    text: str
    statistic: str
    form: str  # "* total" for both East Total and West Total, which stand or fall together
    is_listed: bool  # it has no other words, as East Total has
    is_sure: bool  # it is listed, and is no name as Max is


def _words(text: bytes) -> list[str]:
    """In lower case, and without stops, so that S.D. is sd."""
    return decode(text.translate(_PUNCTUATION_TO_SPACES, b".")).lower().split()


@lru_cache(maxsize=4096)
def _read_label(text: str) -> SummaryLabel | None:
    if text.lower() == "points possible":  # the first row of a gradebook
        return SummaryLabel(text, "unchecked", "points possible", is_listed=True, is_sure=True)
    words = _words(text.partition("(")[0].encode(errors="replace"))
    known = [word for word in words if word in _STATISTIC_OF]
    if not known or len(words) > _MOST_WORDS:
        return None
    word = known[-1]
    is_listed = all(each in _STATISTIC_OF or each in _QUALIFIERS for each in words)
    form = " ".join(words) if is_listed else f"* {word}" if word == words[-1] else f"{word} *"
    statistic = "sem" if "error" in words else _STATISTIC_OF[word]
    return SummaryLabel(text, statistic, form, is_listed, is_sure=is_listed and not _SURE.isdisjoint(words))


def _label_columns(shape: RowShape) -> list[int]:
    """The first column, the first two of text, and the one after a group's name, where Mean may replace a number."""
    texts = [at for at, kind in enumerate(shape.kinds) if kind == "text"][:2]
    after_name = [at + 1 for at in texts if len(texts) == 1 and at + 2 < shape.least_width]
    first = next((at for at, kind in enumerate(shape.kinds) if kind != "empty"), 0)
    return sorted({0, first, *texts, *after_name})


def label_of(line: SplitLine, shape: RowShape) -> SummaryLabel | None:
    if line.cells[0] in _QUARTILES and not shape.rows[0].cells[0].endswith("%"):
        return SummaryLabel(line.cells[0], "unchecked", line.cells[0], is_listed=True, is_sure=False)
    if "text" not in line.kinds or not shape.number_columns or len(line.filled) < 2 or line.is_comment():
        return None
    if not shape.has_width(line):
        return _read_label(" ".join(cell for cell, kind in zip(line.cells, line.kinds, strict=True) if kind == "text"))
    return next(filter(None, (_read_label(line.cells[at]) for at in _label_columns(shape))), None)


class _ChunkRows:
    """The records of a chunk that have the table's width. Their cells are fetched only if they are needed."""

    def __init__(self, chunk: Chunk, shape: RowShape) -> None:
        self.chunk, self._shape = chunk, shape
        self._cells: dict[int, list[str]] = {}
        self._numbers: dict[int, Array] = {}

    @cached_property
    def _records(self) -> Records:
        dialect = self._shape.dialect
        return Records(for_arrow(self.chunk, dialect.delimiter, dialect.most_cells), separator(dialect.delimiter))

    @cached_property
    def _rows(self) -> Array:
        records = self._records
        are_comments = (
            records.are_comments if self._shape.kinds[0] == "text" else records.view[records.starts] == ord("#")
        )
        return np.flatnonzero((records.widths >= self._shape.least_width) & ~are_comments & ~records.are_blank)

    @property
    def lines(self) -> Array:
        return np.asarray(self._records.lines[self._rows])

    def _column(self, position: int, only_words: bool = False) -> bytes:
        """Its cells, or only those that may start or end with a letter, with a NUL after each."""
        records = self._records
        starts = records.cell_starts(position, self._rows)
        ends = records.cell_ends.next_from(starts)
        if only_words:
            # A quote or a CR may follow the last letter, so the one before it is looked at.
            are_words = np.maximum(records.first_bytes(starts), records.view.take(ends - 2, mode="clip")) >= ord("A")
            starts, ends = starts[are_words], ends[are_words]
        return gathered(np.maximum(records.view, 1), starts[:, None], ends[:, None], row_end=0)

    def cells(self, position: int) -> list[str]:
        if position not in self._cells:
            self._cells[position] = decode(self._column(position).translate(None, b'"\r')).split("\0")[:-1]
        return self._cells[position]

    def numbers(self, position: int) -> Array:
        if position not in self._numbers:
            mark = self._shape.decimal_mark(position)
            values = read_values(self.cells(position), mark)
            self._numbers[position] = np.where(np.isfinite(values), values, np.nan)
        return self._numbers[position]

    @cached_property
    def labels(self) -> dict[int, SummaryLabel]:
        """By line. Most chunks have no listed word, and show it without a look at each cell."""
        labels: dict[int, SummaryLabel] = {}
        if np.frombuffer(self.chunk.data, np.uint8).max(initial=0) < ord("A"):
            return labels
        for position in reversed(_label_columns(self._shape)):
            text = self._column(position, only_words=True).translate(None, b"0123456789")
            if not _STATISTIC_OF.keys().isdisjoint(_words(b" ".join(set(text.split(b"\0"))))):
                cells = self.cells(position)
                known = {cell: label for cell in set(cells) if (label := _read_label(cell.strip()))}
                pairs = zip(self.lines.tolist(), cells, strict=True)
                labels |= {line: known[cell] for line, cell in pairs if cell in known}
        return labels

    def lines_from(self, step: int) -> Iterator[SplitLine]:
        """The records of any width: from the top for a step of 1, and from the bottom for -1."""
        records = self._records
        for at in range(len(records.starts))[::step][: limits.HEAD_LINES]:
            yield self._shape.dialect.split(int(records.lines[at]), records.text(at))


class _Batch:
    """A few megabytes of rows, in which labels are checked against numbers."""

    def __init__(self, parts: list[_ChunkRows], shape: RowShape) -> None:
        self.parts, self._shape = parts, shape
        self.labels = {line: label for part in parts for line, label in part.labels.items()}

    @cached_property
    def lines(self) -> Array:
        return np.concatenate([part.lines for part in self.parts])

    def numbers(self, position: int) -> Array:
        return np.concatenate([part.numbers(position) for part in self.parts])

    def matches(self, forms: Collection[str]) -> dict[int, int]:
        """By line, for each row with such a label that holds its statistic: how many of its numbers show that."""
        lines_of: dict[str, list[int]] = {}
        for line, label in sorted(self.labels.items()):
            lines_of.setdefault(label.form, []).append(line)
        if lines_of.keys().isdisjoint(forms):
            return {}
        positions = self._shape.number_columns[:_MOST_CHECKED_COLUMNS]
        values = np.column_stack([self.numbers(position) for position in positions])
        errors = self._rounding_errors(positions)
        found: dict[int, int] = {}
        left_out, proven = list(self.labels), list[int]()
        # After the first pass, a group starts after any like summary, and keeps the rows whose labels were only names.
        for _ in range(_PASSES):
            for form in lines_of.keys() & forms:
                if all(line in found for line in lines_of[form]):
                    continue
                statistic = self.labels[lines_of[form][0]].statistic
                lines = sorted(
                    {*lines_of[form], *(line for line in proven if self.labels[line].statistic == statistic)}
                )
                rows, are_data = self.lines.searchsorted(lines), ~np.isin(self.lines, left_out + lines)
                places = are_data.cumsum()[rows]
                hits = matching_numbers(statistic, values[rows], errors[rows], values[are_data], places)
                found |= {line: count for line, count in zip(lines, hits.tolist(), strict=True) if count}
            if left_out == list(found):
                break
            left_out = proven = list(found)
        return found

    def _rounding_errors(self, positions: list[int]) -> Array:
        """In the labelled rows, half a unit of each number's last printed digit."""
        errors, rows = np.zeros((len(self.lines), len(positions))), self.lines.searchsorted(list(self.labels))
        for slot, position in enumerate(positions):
            cells, mark = [*chain(*(part.cells(position) for part in self.parts))], self._shape.decimal_mark(position)
            texts = [cells[row] for row in rows.tolist()]
            if "e" not in "".join(texts).lower():  # with no exponents, the few shapes tell as much
                texts = shapes_of(texts)
            error_of = {text: _rounding_error(text, mark) for text in set(texts)}
            errors[rows, slot] = [error_of[text] for text in texts]
        return errors

    def holds_sums(self, last: SplitLine, skipped: Collection[int]) -> bool:
        """Whether a row holds the sums of four or more rows above it, in every one of two or more columns."""
        marks = {at: self._shape.decimal_mark(at) for at in self._shape.number_columns if last.kinds[at] == "number"}
        totals = {at: read_value(last.cells[at], mark) for at, mark in marks.items()}
        if sum(map(bool, totals.values())) < 2:
            return False
        for at, total in totals.items():  # the first rows settle it for most tables, with no more numbers read
            first = [read_value(row.cells[at], marks[at]) for row in self._shape.rows if row.number not in skipped]
            if not any(value < 0 for value in first) and any(value > total for value in first):
                return False
        are_above = (self.lines < last.number) & ~np.isin(self.lines, list(skipped))
        are_terms = np.zeros(np.count_nonzero(are_above), bool)
        for at, total in totals.items():
            terms = np.nan_to_num(self.numbers(at)[are_above])
            error = sum_error(np.array(_rounding_error(last.cells[at], marks[at])), np.array(len(terms)))
            if not abs(terms.sum() - total) <= error + ROUNDING * abs(terms).sum():
                return False
            are_terms |= terms != 0
        return bool(are_terms.sum() >= _FEWEST_SUMMED_ROWS)


def _rounding_error(cell: str, mark: str) -> float:
    digits = re.search(rf"(?:\{mark}(\d*))?(?:[eE]([-+]?\d{{1,2}}))?\D*$", cell)
    return 0.5 * 10.0 ** (int(digits[2] or 0) - len(digits[1] or "")) if digits else 0


class SummaryFinder:
    """Marks the summaries in the chunks of one table, which it takes in order."""

    def __init__(self, shape: RowShape, source: str, row_word: str, is_live: bool) -> None:
        self._shape, self._source, self._row_word, self._is_live = shape, source, row_word, is_live
        self._choice = shape.dialect.options.summaries
        self._inner_forms: set[str] = set()  # of the labels that the first batch shows to be those of summaries
        self._data_lines: dict[str, set[int]] = {}  # by form, the other labelled lines of the first batch
        self._kept: dict[int, str] = {}  # by line, the labels that one might have expected to go

    def remarks(self) -> list[str]:
        lines = sorted(self._kept)[:1]
        return [f"kept the {quote(self._kept[line])} row on {self._row_word} {line} as data" for line in lines]

    def marked(self, chunks: Iterator[Chunk]) -> Iterator[Chunk]:
        if self._choice == "keep" or not self._shape.number_columns:
            return chunks
        return self._marked(_ChunkRows(chunk, self._shape) for chunk in chunks)

    def _marked(self, parts: Iterator[_ChunkRows]) -> Iterator[Chunk]:
        above: list[_ChunkRows] = []
        current = self._next_parts(parts)
        found = self._at_start(_Batch(current, self._shape)) if current else {}
        while self._inner_forms and current:  # a group may run on from the batch above, or into the one below
            below = [] if self._is_live else self._next_parts(parts)
            if above or below:
                batch = _Batch([*above, *current, *below], self._shape)
                found |= {line: batch.labels[line].text for line in batch.matches(self._inner_forms)}
            yield from (self._with_summaries(part, found) for part in current)
            above, current, found = current, self._next_parts(parts) if self._is_live else below, {}
        while current:
            yield self._with_summaries(current.pop(0), found)
        yield from (self._with_summaries(part, {}) for part in parts)

    def _next_parts(self, parts: Iterator[_ChunkRows]) -> list[_ChunkRows]:
        """A few megabytes, or what a live pipe has sent."""
        taken = []
        for part in parts:
            taken.append(part)
            if self._is_live or _size(taken) >= SEARCHED_BYTES:
                break
        return taken

    def _at_start(self, batch: _Batch) -> dict[int, str]:
        """The labels of the summaries in the first batch, by line. Like labels stand or fall together."""
        labels, is_whole = batch.labels, not self._is_live and _size(batch.parts) < SEARCHED_BYTES
        if labels and len(labels) == len(batch.lines):  # a table of statistics, with nothing else to fit
            self._data_lines = {label.form: {0} for label in labels.values()}
            return {}
        # A label on three lines running is a level, as N is beside Y, and needs no look at the numbers.
        levels = {label.form for line, label in labels.items() if labels.get(line - 1) == label == labels.get(line + 1)}
        row_counts = Counter(label.form for label in labels.values())
        matches = batch.matches(row_counts.keys() - levels)
        for form, count in Counter(labels[line].form for line in matches).items():
            lines = [line for line in matches if labels[line].form == form]
            # By chance a lone row may hold one mean, or a Max Weber the highest values, but seldom a sum.
            label = labels[lines[0]]
            is_shown = count > 1 or label.statistic == "sum" or (label.is_listed and matches[lines[0]] > 1)
            if is_shown and 2 * count > row_counts[form]:
                self._inner_forms.add(form)
        found = {line: labels[line].text for line in matches if labels[line].form in self._inner_forms}
        for line in labels.keys() - found.keys():
            label = labels[line]
            self._data_lines.setdefault(label.form, set()).add(line)
            is_like_a_subtotal = label.form.startswith("*") and len(label.text.split()) == 2  # unlike Total Recall
            if label.statistic == "sum" and (label.is_sure or is_like_a_subtotal or label.form in self._inner_forms):
                self._kept[line] = label.text
        found |= self._at_end(batch.parts[0].lines_from(1), matches)
        if is_whole:
            found |= self._at_end(self._last_first(batch), matches)
            found |= self._closing_sums(batch, found)
        return found

    def _last_first(self, batch: _Batch) -> Iterator[SplitLine]:
        return chain.from_iterable(part.lines_from(-1) for part in reversed(batch.parts))

    def _at_end(self, lines: Iterator[SplitLine], proven: Collection[int]) -> dict[int, str]:
        """The summaries that come before any row of data, from one end of the table."""
        run: dict[int, SummaryLabel] = {}
        for line in lines:
            label = label_of(line, self._shape)
            if label and (label.is_listed or line.number in proven) and len(run) < MOST_IN_A_ROW:
                run[line.number] = label
            elif self._shape.role(line) == "row":
                break
        counts = Counter(label.text for line, label in run.items() if line not in proven)
        for index, (number, label) in enumerate(run.items()):
            is_level = counts[label.text] > 1 or not self._data_lines.get(label.form, set()) <= {number}
            if is_level:
                run = dict(islice(run.items(), index))
                break
        is_sure = any(label.is_sure for label in run.values())
        return {line: label.text for line, label in run.items() if is_sure or line in proven}

    def _closing_sums(self, batch: _Batch, found: dict[int, str]) -> dict[int, str]:
        """A last row that holds the sums of the others, and has no listed label, is for the user to settle."""
        shape, lines = self._shape, (line for line in self._last_first(batch) if line.number not in found)
        last = next((line for line in lines if shape.role(line) in ("row", "damaged") and shape.has_width(line)), None)
        if last is None or not batch.holds_sums(last, found):
            return {}
        label = label_of(last, shape)
        if self._choice == "skip" or (label and label.is_sure):
            return {last.number: label.text if label else ""}
        raise DataError(
            f"{self._source}, {self._row_word} {last.number} holds the sums of the rows above it",
            "pass --summaries skip if it is a total, or --summaries keep if it is data",
        )

    def _with_summaries(self, part: _ChunkRows, found: dict[int, str]) -> Chunk:
        chunk = part.chunk
        if chunk.is_last:
            found = self._at_end(part.lines_from(-1), found) | found
        own = {line: label for line, label in found.items() if 0 <= line - chunk.line < chunk.line_count}
        for line in own:
            self._kept.pop(line, None)
        return chunk._replace(summaries=tuple(own.items()))


def _size(parts: list[_ChunkRows]) -> int:
    return sum(len(part.chunk.data) for part in parts)


ROUNDING = 1e-12  # relative, of arithmetic in doubles
_MOST_LEVELS = 4  # of nested subtotals


def matching_numbers(statistic: str, claimed: Array, errors: Array, data: Array, places: Array) -> Array:
    """For each labelled row, how many of its numbers are the statistic of its group; 0 unless most are.

    `claimed` has those rows' numbers, `errors` their rounding, and `places` the number of rows of `data` above each.
    A group ends at the labelled row, or for a sum or a mean it may start there, as in a pivot table.
    """
    hits = _under_groups(statistic, claimed, errors, data, places)
    if statistic in ("sum", "mean", "sum or mean"):
        from_below = _under_groups(statistic, claimed[::-1], errors[::-1], data[::-1], len(data) - places[::-1])
        hits = np.maximum(hits, from_below[::-1])
    return hits


def _under_groups(statistic: str, claimed: Array, errors: Array, data: Array, places: Array) -> Array:
    """A group starts after the last such row. Where two stand together, the second sums up a larger group."""
    hits = np.zeros(len(places), int)
    levels = np.arange(len(places)) - places.searchsorted(places)
    for level in range(_MOST_LEVELS):
        rows = np.flatnonzero((levels == level) & (places > 0))
        if len(rows):
            bounds = np.append(0, places[rows])
            hits[rows] = _hits(statistic, claimed[rows], errors[rows], data[: bounds[-1]], bounds)
    return hits


def _hits(statistic: str, claimed: Array, errors: Array, data: Array, bounds: Array) -> Array:
    """Group i is data[bounds[i]:bounds[i + 1]]. Each statistic has a row for each group, and the data's columns."""
    starts, sizes = bounds[:-1], np.diff(bounds)
    count = np.add.reduceat(~np.isnan(data), starts, dtype=int)
    total = np.add.reduceat(np.nan_to_num(data), starts)
    low, high = np.fmin.reduceat(data, starts), np.fmax.reduceat(data, starts)
    with np.errstate(all="ignore"):  # a group may have one value in a column, or none
        mean = total / count
        squares = np.add.reduceat(np.nan_to_num(data - np.repeat(mean, sizes, axis=0)) ** 2, starts)
        variances = [squares / (count - 1), squares / count]
        expected = {
            "sum": [total],
            "mean": [mean],
            "sum or mean": [total, mean],
            "min": [low],
            "max": [high],
            "count": [count],
            "variance": variances,
            "sd": [np.sqrt(variance) for variance in variances],
            "sem": [np.sqrt(variance / count) for variance in variances],
            "median": [_medians(data, bounds)] if statistic == "median" else [],
        }.get(statistic, [])
    tolerance = (sum_error(errors, count) if statistic == "sum" else errors) + ROUNDING * count * np.fmax(-low, high)
    agree = np.zeros(claimed.shape, bool)
    for values in expected:
        agree |= abs(claimed - values) <= tolerance
    # A number that all the group shares, such as its year, says nothing either way.
    is_telling = ~np.isnan(claimed) & ~((low == claimed) & (high == claimed) & (count > 1))
    hits, misses = (agree & is_telling).sum(axis=1), (~agree & is_telling).sum(axis=1)
    # A total may have a rate or an average beside each sum.
    return np.where(hits >= misses if statistic == "sum" else hits > misses, hits, 0)


def sum_error(errors: Array, count: Array) -> Array:
    """A sum with decimals may be that of its terms before they were rounded, whose errors add up as √count."""
    return np.where(errors < 0.5, errors * (1 + np.sqrt(count)), errors)


def _medians(data: Array, bounds: Array) -> Array:
    medians = []
    for start, stop in pairwise(bounds):
        group = np.sort(data[start:stop], axis=0)  # with NaN last
        count, columns = (~np.isnan(group)).sum(axis=0), np.arange(data.shape[1])
        medians.append((group[(count - 1) // 2, columns] + group[count // 2, columns]) / 2)
    return np.array(medians)
