"""The records of a chunk that may not be rows, found by numpy from a few of their bytes."""

import codecs

import numpy as np

from fitcli.arrays import Array
from fitcli.data.layout.layout import Layout
from fitcli.data.layout.records import QUOTE, Records
from fitcli.data.layout.screen import Screen, columns_of_digits

_PROBED_COLUMNS = 3
_START_NUMBERS = np.isin(np.arange(256), list(b"0123456789-+."))
_SHOWN_FIRST, _SHOWN_LAST = 30, 5  # of a long run: enough to tell a table, and to hold a header above the next rows


def find_suspects(data: bytes | bytearray, records: Records, are_blank: Array, screen: Screen) -> Array:
    layout, shape = screen.layout, screen.layout.shape
    suspects = (records.widths < shape.least_width) | (records.widths > shape.width)
    suspects |= np.isin(records.view[_first_letters(records, records.starts)], [ord("#"), codecs.BOM_UTF8[0]])
    suspects[_with_words(records, are_blank, layout)] = True
    for at in screen.columns(data, strict=columns_of_digits(shape)[1:]):
        rows = np.flatnonzero(records.widths > at)
        starts = records.cell_starts(at, rows)
        suspects[rows[screen.odd_cells(at, records.view, starts, records.cell_ends.next_from(starts))]] = True
    suspects[np.searchsorted(records.ends, screen.places(data), side="right")] = True
    return np.asarray(suspects & ~are_blank)


def find_followers(records: Records, are_blank: Array, layout: Layout) -> Array:
    """The records that need no look of their own, being deep in a run of like lines that are no rows."""
    followers = are_blank & np.append(False, are_blank[:-1])
    view, starts, shape = records.view, records.starts, layout.shape
    is_comment = (view[starts] == ord("#")) & (view.take(starts + 1, mode="clip") <= ord(" "))
    is_number = _START_NUMBERS[view[starts]]
    is_wide = (records.widths > shape.width) & (view[records.stops - 1] > ord('"'))
    is_wide &= (view[records.stops - 1] != ord(records.between)) & ~(is_number & shape.is_spaced)
    is_odd = (is_comment | is_wide | (records.widths < shape.least_width)) & ~are_blank
    sorts = np.select([~is_odd, is_comment], [0, 1], 2 * records.widths + is_number)
    bounds = np.concatenate([[0], np.flatnonzero(np.diff(sorts) | (np.diff(records.lines) - 1)) + 1, [len(sorts)]])
    for run in np.flatnonzero((np.diff(bounds) > _SHOWN_FIRST + _SHOWN_LAST) & is_odd[bounds[:-1]]):
        followers[bounds[run] + _SHOWN_FIRST : bounds[run + 1] - _SHOWN_LAST] = True
    return np.asarray(followers)


def _first_letters(records: Records, starts: Array) -> Array:
    """The positions moved past spaces and an opening quote."""
    starts = starts.copy()
    rows = np.arange(len(starts))
    while len(rows := rows[records.view[starts[rows]] == ord(" ")]):
        starts[rows] += 1
    return np.asarray(starts + (records.view[starts] == QUOTE))


def _with_words(records: Records, are_blank: Array, layout: Layout) -> Array:
    """Where more cells start with a letter than with a digit, in a few columns of values; after a gap, as many."""
    balance = np.zeros(len(are_blank), np.int8)
    for at in columns_of_digits(layout.shape)[:_PROBED_COLUMNS]:
        rows = np.flatnonzero(records.widths > at)
        starts = _first_letters(records, records.cell_starts(at, rows))
        first, second = records.view[starts], records.view.take(starts + 1, mode="clip")
        is_missing = (first == ord("N")) & np.isin(second, list(b"A/"))  # NA is common, and no name
        balance[rows] += (first >= ord("A")) & (first != ord(records.between)) & ~is_missing  # [ and é too
        balance[rows] -= _START_NUMBERS[first]
    is_after_gap = np.append(False, are_blank[:-1])
    return np.flatnonzero((balance > 0) | (is_after_gap & (balance == 0)))
