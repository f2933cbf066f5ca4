"""The records of a chunk that may not be rows, found by numpy from a few of their bytes."""

import codecs
from typing import NamedTuple

import numpy as np

from fitcli.arrays import Array
from fitcli.data.layout.layout import Layout
from fitcli.data.layout.records import Chunk, Records
from fitcli.data.layout.rows import Shape
from fitcli.data.layout.screen import Screen, columns_of_digits, unpadded
from fitcli.data.layout.skipped import COMMENT, REPEAT, WRONG_WIDTH
from fitcli.data.sources import encode

_PROBED_COLUMNS = 3
_START_NUMBERS = np.isin(np.arange(256), list(b"0123456789-+."))
_SHOWN_FIRST, _SHOWN_LAST = 30, 5  # of a long run: enough to tell a table, and to hold a header above the next rows


def find_suspects(chunk: Chunk, records: Records, are_blank: Array, screen: Screen) -> Array:
    layout, shape = screen.layout, screen.layout.shape
    suspects = (records.widths < shape.least_width) | (records.widths > shape.width)
    suspects |= np.isin(records.view[unpadded(records.view, records.starts)], [ord("#"), codecs.BOM_UTF8[0]])
    suspects[_with_words(records, are_blank, layout)] = True
    for at in screen.columns(chunk, strict=columns_of_digits(shape)[1:]):
        rows = np.flatnonzero(records.widths > at)
        starts = records.cell_starts(at, rows)
        suspects[rows[screen.odd_cells(at, records.view, starts, records.cell_ends.next_from(starts))]] = True
    suspects[np.searchsorted(records.ends, screen.header_places(chunk.data), side="right")] = True
    return np.asarray(suspects & ~are_blank)


class Misfits(NamedTuple):
    """The records that their first and last bytes show to be no rows."""

    are_comments: Array
    have_wrong_width: Array
    start_with_number: Array

    @classmethod
    def of(cls, records: Records, are_blank: Array, shape: Shape) -> "Misfits":
        view, starts = records.view, records.starts
        are_comments = (view[starts] == ord("#")) & (view.take(starts + 1, mode="clip") <= ord(" "))
        are_numbers, last_bytes = _START_NUMBERS[view[starts]], view[records.stops - 1]
        are_wide = (records.widths > shape.width) & (last_bytes > ord('"')) & (last_bytes != ord(records.between))
        are_wide &= ~(are_numbers & shape.is_spaced)  # such a row may end in a remark
        return cls(are_comments, (are_wide | (records.widths < shape.least_width)) & ~are_blank, are_numbers)


def find_followers(records: Records, are_blank: Array, misfits: Misfits) -> Array:
    """The records that need no look of their own, being deep in a run of like lines that are no rows."""
    followers = are_blank & np.append(False, are_blank[:-1])
    is_odd = misfits.are_comments | misfits.have_wrong_width
    sorts = np.select([~is_odd, misfits.are_comments], [0, 1], 2 * records.widths + misfits.start_with_number)
    bounds = np.concatenate([[0], np.flatnonzero(np.diff(sorts) | (np.diff(records.lines) - 1)) + 1, [len(sorts)]])
    for run in np.flatnonzero((np.diff(bounds) > _SHOWN_FIRST + _SHOWN_LAST) & is_odd[bounds[:-1]]):
        followers[bounds[run] + _SHOWN_FIRST : bounds[run + 1] - _SHOWN_LAST] = True
    return np.asarray(followers)


def find_loners(records: Records, are_odd: Array, misfits: Misfits, layout: Layout) -> dict[str, Array]:
    """By reason, the lines between two plain rows that can't start a table, and so need no look of their own."""
    are_alone = are_odd & np.append(False, ~are_odd[:-1]) & np.append(~are_odd[1:], False)
    loners = {}
    if not layout.has_commented_header:
        loners[COMMENT] = are_alone & misfits.are_comments
    if layout.dialect.options.skip_bad_rows:
        loners[WRONG_WIDTH] = are_alone & misfits.have_wrong_width & ~misfits.are_comments & misfits.start_with_number
    if (names := layout.header.names) and layout.role(names._replace(line=layout.head_end)) == "repeat":
        text = np.frombuffer(encode(records.between.join(names.cells)), np.uint8)
        rows = np.flatnonzero(are_alone & (records.stops - records.starts == len(text)))
        loners[REPEAT] = np.zeros_like(are_alone)
        loners[REPEAT][rows] = (records.view[records.starts[rows, None] + np.arange(len(text))] == text).all(axis=1)
    return loners


def _with_words(records: Records, are_blank: Array, layout: Layout) -> Array:
    """Where more cells start with a letter than with a digit, in a few columns of values."""
    balance = np.zeros(len(are_blank), np.int8)
    for at in columns_of_digits(layout.shape)[:_PROBED_COLUMNS]:
        rows = np.flatnonzero(records.widths > at)
        starts = unpadded(records.view, records.cell_starts(at, rows))
        first, second = records.view[starts], records.view.take(starts + 1, mode="clip")
        is_missing = (first == ord("N")) & np.isin(second, list(b"A/"))  # NA is common, and no name
        balance[rows] += (first >= ord("A")) & (first != ord(records.between)) & ~is_missing  # [ and é too
        is_century = ((first == ord("1")) & (second == ord("9"))) | ((first == ord("2")) & (second == ord("0")))
        is_year = is_century & (records.view.take(starts + 4, mode="clip") <= ord(","))
        balance[rows] -= _START_NUMBERS[first] & ~is_year  # a year may be a name
    # A title has no values, but so may a row. It is likelier after a gap, or above a header.
    is_near = np.append(False, are_blank[:-1]) | np.append(balance[1:] > 0, False)
    return np.flatnonzero((balance > 0) | (is_near & (balance == 0)))
