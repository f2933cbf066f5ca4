"""A quick look for what Arrow would take though its line is no row: a summary's label, or a header's name."""

import re
from collections.abc import Callable, Collection
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from fitcli.arrays import Array
from fitcli.data.columns import kinds_of
from fitcli.data.layout.labels import SOUGHT_WORDS, marks_at, read_label
from fitcli.data.layout.layout import Layout
from fitcli.data.layout.records import GAP, QUOTE, Chunk
from fitcli.data.layout.rows import Shape, label_pattern
from fitcli.data.sources import decode, encode

_IS_PADDING = np.isin(np.arange(256), list(b' \r"'))
_IS_DIGIT = np.isin(np.arange(256), list(b"0123456789"))
_FEWEST_IDENTIFIERS = 50
_KEY_BYTES, _KEY_BITS = 3, 5  # a letter's last five bits are the same in either case


class Probe(NamedTuple):
    """Columns whose text a parser is to look at, whether or not they are wanted."""

    positions: list[int]
    objects: Callable[[int, Array, Array, Array], bool]  # given a position, bytes, and where each cell starts and ends


def columns_of_digits(shape: Shape) -> list[int]:
    """The columns of values that don't start with a letter, as Jan 5 and USD 5 do."""
    usual_cells = {
        at: next(row.cells[at] for row in shape.rows if row.kinds[at] == shape.kinds[at]) for at in shape.valued
    }
    return [at for at, cell in usual_cells.items() if cell[:1] < "A"]


def _column_of_identifiers(shape: Shape) -> int | None:
    """One such as s1, s2, s3, in which a summary has its label or its group's name, or nothing."""
    for at in shape.text_columns if len(shape.rows) >= _FEWEST_IDENTIFIERS else ():
        cells = {row.cells[at] for row in shape.rows}
        if 2 * len(cells) > len(shape.rows) and len({label_pattern(cell) for cell in cells}) == 1:
            return at if cells.pop()[-1].isdecimal() else None
    return None


def _are_identifiers(view: Array, starts: Array, ends: Array, like: str) -> bool:
    """Whether all cells end in a digit, and start as an example does."""
    firsts, lasts = unpadded(view, starts), unpadded(view, ends - 1, step=-1)
    initials = view.take(firsts, mode="clip")
    start_alike = _IS_DIGIT.take(initials) if like[0].isdecimal() else initials == encode(like)[0]
    return bool((start_alike & _IS_DIGIT.take(view.take(lasts, mode="clip")) & (firsts <= lasts)).all())


class Screen:
    def __init__(self, layout: Layout) -> None:
        self.layout, names = layout, layout.header.names
        self._label_columns = layout.shape.label_columns if layout.shape.valued else []
        self._identifiers = _column_of_identifiers(layout.shape) if len(layout.shape.text_columns) > 1 else None
        self._digits = columns_of_digits(layout.shape)
        # Most headers have words where the rows have digits. Any other is looked for by its first name, or whole.
        self._first_name = self._header = ""
        if names and (names.value_count or not self._digits):
            if names.kinds[0] == "text":
                self._first_name = names.cells[0]
            else:
                self._header = GAP.join(names.cells) if layout.dialect.is_spaced else names.text

    def columns(self, chunk: Chunk, strict: Collection[int]) -> list[int]:
        """Those to look at, where Arrow refuses any word in the `strict` ones."""
        columns = {*self._label_columns} - {*strict}
        has_letters = self.layout.shape.text_columns or self.layout.marks or self._first_name
        if columns and not has_letters and np.frombuffer(chunk.data, np.uint8).max(initial=0) < ord("A"):
            columns = set()
        return sorted(columns if strict else {*columns, *self._digits[:1]})

    def probe(self, chunk: Chunk, strict: Collection[int]) -> Probe:
        """Identifiers alone can show that a chunk is clean, until a row lacks one."""
        identifiers = self._identifiers
        if identifiers is None or self.layout.marks or self._first_name or not strict:
            return Probe(self.columns(chunk, strict), lambda *cells: len(self.odd_cells(*cells)) > 0)
        return Probe([identifiers], self._objects_to_identifiers)

    def _objects_to_identifiers(self, position: int, view: Array, starts: Array, ends: Array) -> bool:
        if not len(view) or not _are_identifiers(view, starts, ends, like=self.layout.shape.rows[0].cells[position]):
            self._identifiers = None
            return True
        return len(self.odd_cells(position, view, starts, ends)) > 0

    def header_places(self, data: bytes | bytearray) -> list[int]:
        """Of a header that starts with a number."""
        return [found.start() for found in re.finditer(re.escape(encode(self._header)), data)] if self._header else []

    def odd_cells(self, position: int, view: Array, starts: Array, ends: Array) -> Array:
        """The indices of the cells of one column that call for a look at their lines."""
        if len(view) < _KEY_BYTES:
            view = np.append(view, np.zeros(_KEY_BYTES, np.uint8))
        firsts = unpadded(view, starts)
        heads = _keys_at(view, firsts)
        if position in self._digits:
            tails, are_likely = heads, view.take(firsts, mode="clip") >= ord("A")
        else:
            tails = _keys_at(view, unpadded(view, ends - 1, step=-1) - (_KEY_BYTES - 1))
            starts_word, ends_word = _keys_of(self._first_name, *(mark.words for mark in self.layout.marks))
            are_likely = starts_word.take(heads) | ends_word.take(tails)
        if (position, "") in self.layout.marks:
            are_likely |= firsts >= ends
        rows = np.flatnonzero(are_likely)
        if not len(rows):
            return rows
        # Of the cells that start and end alike, and are as long, one is read for all.
        sorts = (ends[rows] - starts[rows]).astype(np.int64) << 32 | heads[rows].astype(np.int64) << 16 | tails[rows]
        if position not in self._digits and len(rows) > 2:  # inside a run of like cells, they are a level
            is_inside = (rows[2:] - rows[:-2] == 2) & (sorts[2:] == sorts[1:-1]) & (sorts[:-2] == sorts[1:-1])
            keep = np.concatenate([[True], ~is_inside, [True]])
            rows, sorts = rows[keep], sorts[keep]
        distinct, examples = np.unique(sorts, return_index=True)
        cells = (decode(view[starts[row] : ends[row]].tobytes()).strip(' \t\r"') for row in rows[examples].tolist())
        odd = distinct[[self._is_odd(cell, position) for cell in cells]]
        return rows[np.isin(sorts, odd)] if len(odd) else rows[:0]

    def _is_odd(self, cell: str, position: int) -> bool:
        if position in self._digits and cell:
            return kinds_of([cell], self.layout.dialect.options) == ["text"]
        if label := read_label(cell):
            return label.statistic != "other" and label.form not in self.layout.levels
        return (position == 0 and cell == self._first_name != "") or bool(marks_at(position, cell) & self.layout.marks)


@lru_cache(maxsize=16)
def _keys_of(*more_words: str) -> Array:
    """Which keys start a label's word or one of some others, and which end one."""
    tables = np.zeros((2, *[1 << _KEY_BITS] * _KEY_BYTES), bool)
    for word in {*SOUGHT_WORDS, *(word.strip("* ") for word in more_words)} - {""}:
        for form in (word, word.capitalize(), word.upper(), f"{word}:"):
            key = [byte % (1 << _KEY_BITS) for byte in encode(form)]
            # Any bytes may stand beside a word that is shorter than a key.
            any_bytes: list[int | slice] = [slice(None)] * (_KEY_BYTES - len(key))
            tables[0, *key[:_KEY_BYTES]] = tables[1, *any_bytes, *key[-_KEY_BYTES:]] = True
    return tables.reshape(2, -1)


def _keys_at(view: Array, places: Array) -> Array:
    keys = np.zeros(len(places), np.uint16)
    for offset in range(_KEY_BYTES):
        keys <<= _KEY_BITS
        keys |= view[offset:].take(places, mode="clip") & ((1 << _KEY_BITS) - 1)
    return keys


def unpadded(view: Array, places: Array, step: int = 1) -> Array:
    """Some places, moved past spaces and quotes."""
    places = places.astype(np.intp)
    rows = np.flatnonzero(view.take(places, mode="clip") <= QUOTE)
    while len(rows := rows[(places[rows] >= 0) & (places[rows] < len(view))]):
        rows = rows[_IS_PADDING[view[places[rows]]]]
        places[rows] += step
    return places
