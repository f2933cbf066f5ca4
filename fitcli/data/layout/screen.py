"""A quick look for what Arrow would take though its line is no row: a summary's label, or a header's name."""

import re
from collections.abc import Collection
from functools import cache
from typing import Any

import numpy as np

from fitcli.arrays import Array
from fitcli.data.cells.shapes import DTYPES, values_of
from fitcli.data.columns import kinds_of
from fitcli.data.layout.labels import LEADING, LEADING_WORDS, read_label
from fitcli.data.layout.layout import Layout
from fitcli.data.layout.records import GAP, NEWLINE, Chunk
from fitcli.data.layout.rows import Shape
from fitcli.data.sources import decode, encode

_PADDING = b' \t\r":'
_IS_PADDING = np.isin(np.arange(256), list(_PADDING))
_SCREENED_LINES = 250_000  # all of a table's would add a fifth to the time of reading it
_SEARCHED_LINE_BYTES = 200  # in longer lines a look at the labels costs less than a search for letters
_FAR_COLUMNS = 2
_FAR_OUT = 3
_KEY_BYTES = 3  # as many as the shortest word has


def columns_of_digits(shape: Shape) -> list[int]:
    """The columns of values that don't start with a letter, as Jan 5 and USD 5 do."""
    return [at for at in shape.valued if shape.rows[-1].kinds[at] == "empty" or shape.rows[-1].cells[at][:1] < "A"]


class Screen:
    def __init__(self, layout: Layout) -> None:
        self.layout, names = layout, layout.header.names
        self._label_columns = layout.shape.label_columns if layout.shape.valued else []
        self._ranges: dict[int, float] = {}
        self._digits = columns_of_digits(layout.shape)
        # Most headers have words where the rows have digits. Any other is looked for by its first name, or whole.
        self._first_name = self._header = b""
        if names and (names.value_count or not self._digits):
            if names.kinds[0] == "text":
                self._first_name = encode(names.cells[0])
            else:
                self._header = encode(GAP.join(names.cells) if layout.dialect.is_spaced else names.text)

    def columns(self, chunk: Chunk, strict: Collection[int], is_thorough: bool = False) -> list[int]:
        """Those to look at, where Arrow refuses any word in the `strict` ones."""
        if set(strict).issuperset(self._label_columns):
            return []
        is_thorough = is_thorough or chunk.line < _SCREENED_LINES or bool(self.layout.marks)
        columns = self._label_columns if is_thorough and _may_have_labels(chunk) else []
        if self._first_name or any(not mark.words for mark in self.layout.marks):
            columns = self._label_columns
        return sorted({*columns, *([] if strict else self._digits[:1])} - {*strict})

    def has_far_label(self, chunk: Chunk, batch: Any, types: dict[int, Any]) -> bool:
        """Past the lines that are screened, a row is looked at only if its number is far from those before it."""
        if chunk.line < _SCREENED_LINES or all(types.get(at) in DTYPES for at in self._label_columns):
            return False
        slots = [slot for slot, kind in enumerate(batch.schema.types) if kind in DTYPES][-_FAR_COLUMNS:]
        if not slots:
            return b"otal" in chunk.data or b"OTAL" in chunk.data
        rows = {row for slot in slots for row in self._far_rows(slot, batch.column(slot))}
        ends = np.flatnonzero(np.frombuffer(chunk.data, np.uint8) == NEWLINE) if rows else np.empty(0, int)
        lines = (chunk.data[ends[row - 1] + 1 if row else 0 : ends[row]] for row in rows)
        return any(self.layout.role(self.layout.late_row(line)) == "labelled" for line in lines)

    def _far_rows(self, slot: int, column: Any) -> tuple[int, ...]:
        """Those of the extremes, if the range is several times that of the chunk that came last."""
        values = values_of(column, DTYPES[column.type])
        extremes = int(values.argmin()), int(values.argmax())
        width, last_width = float(values[extremes[1]]) - float(values[extremes[0]]), self._ranges.get(slot, 0)
        self._ranges[slot] = width
        return () if width <= _FAR_OUT * last_width else extremes

    def places(self, data: bytes | bytearray) -> list[int]:
        """Of each word that is known to mark summaries, and of a header that starts with a number."""
        words = {mark.words.strip("* ") for mark in self.layout.marks} - {""}
        # Other statistics stand beside a leading one. Only ASCII is put in lower case, so another initial is left off.
        leading = [word for word in words if (label := read_label(word)) is None or label.statistic in LEADING]
        texts = [encode(word if word[0].isascii() or len(word) == 1 else word[1:]) for word in leading]
        lowered = data.lower() if texts else data
        searches = [(text, lowered) for text in texts] + ([(self._header, data)] if self._header else [])
        return [found.start() for text, where in searches for found in re.finditer(re.escape(text), where)]

    def odd_cells(self, position: int, view: Array, starts: Array, ends: Array) -> Array:
        """The indices of the cells of one column that call for a look at their lines."""
        if len(view) < _KEY_BYTES:
            view = np.append(view, np.zeros(_KEY_BYTES, np.uint8))
        firsts, lasts = _unpadded(view, starts, step=1), _unpadded(view, ends - 1, step=-1)
        keys = _keys_at(view, firsts), _keys_at(view, lasts + 1 - _KEY_BYTES)
        if position in self._digits:
            likely = view.take(firsts, mode="clip") >= ord("A")
        else:
            likely = _label_keys()[0].take(keys[0]) | _label_keys()[1].take(keys[1])
            if self._first_name and position == 0:
                likely |= view.take(firsts, mode="clip") == self._first_name[0]
        if (position, "") in self.layout.marks:
            likely |= firsts >= ends
        # Of the cells that start and end alike, and are as long, one is read for all.
        rows = np.flatnonzero(likely)
        sorts = (ends - starts)[rows].astype(np.int64) << 32 | keys[0][rows].astype(np.int64) << 16 | keys[1][rows]
        if position not in self._digits and len(rows) > 2:  # inside a run of like cells, they are a level
            is_inside = (rows[2:] - rows[:-2] == 2) & (sorts[2:] == sorts[1:-1]) & (sorts[:-2] == sorts[1:-1])
            keep = np.concatenate([[True], ~is_inside, [True]])
            rows, sorts = rows[keep], sorts[keep]
        examples = dict(zip(sorts.tolist(), rows.tolist(), strict=True))
        cells = {sort: view[starts[row] : ends[row]].tobytes().strip(b' \t\r"') for sort, row in examples.items()}
        odd = [sort for sort, cell in cells.items() if self._is_odd(decode(cell), position)]
        return rows[np.isin(sorts, odd)] if odd else rows[:0]

    def _is_odd(self, cell: str, position: int) -> bool:
        if position in self._digits and cell:
            return kinds_of([cell], self.layout.dialect.options) == ["text"]
        if label := read_label(cell):
            return label.statistic in LEADING and label.form not in self.layout.levels
        return not cell or encode(cell) == self._first_name


def _may_have_labels(chunk: Chunk) -> bool:
    """In capitals, each leading label has an A or an M. Most tables of numbers and dates have neither."""
    data = chunk.data
    if len(data) > _SEARCHED_LINE_BYTES * chunk.line_count:
        return True
    return bool(np.frombuffer(data, np.uint8).max(initial=0) > ord("Z") or b"A" in data or b"M" in data)


@cache
def _label_keys() -> Array:
    """Which keys start a leading label's word, and which end one."""
    tables = np.zeros((2, 1 << 5 * _KEY_BYTES), bool)
    spellings = [form.encode() for word in LEADING_WORDS for form in (word, word.capitalize(), word.upper())]
    for table, part in zip(tables, (slice(_KEY_BYTES), slice(-_KEY_BYTES, None)), strict=True):
        view = np.frombuffer(b"".join(spelling[part].ljust(_KEY_BYTES) for spelling in spellings), np.uint8)
        table[_keys_at(view, np.arange(0, len(view), _KEY_BYTES))] = True
    return tables


def _keys_at(view: Array, places: Array) -> Array:
    """Five bits of each of three bytes, which tell letters apart whatever their case."""
    keys = np.zeros(len(places), np.uint16)
    for offset in range(_KEY_BYTES):
        keys <<= 5
        keys |= view[offset:].take(places, mode="clip") & 31
    return keys


def _unpadded(view: Array, places: Array, step: int) -> Array:
    rows = np.flatnonzero(_IS_PADDING.take(view.take(places, mode="clip")))
    places = places.copy() if len(rows) else places
    while len(rows):
        places[rows] += step
        rows = rows[(places[rows] >= 0) & (places[rows] < len(view))]
        rows = rows[_IS_PADDING[view[places[rows]]]]
    return places
