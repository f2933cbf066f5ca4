"""A sheet's cells, whichever kind of workbook they came from."""

from collections.abc import Sequence
from typing import Any, NamedTuple

_WIDEST_GAP = 3  # of empty rows or columns, in a sheet whose gaps are closed up


class Sheet(NamedTuple):
    columns: list[list[Any]]  # None is an empty cell
    row_numbers: Sequence[int]  # as the sheet shows them
    merges: list[tuple[int, int, int]]  # a column, and the first and last of its rows that are one cell
    percentages: dict[int, set[int]]  # by column, the row numbers of the cells shown so
    remarks: list[str]


def closed_up(numbers: set[int]) -> dict[int, int]:
    """New numbers for the rows or columns in use, with no wide gap between them."""
    places, last, place = {}, 0, 0
    for number in sorted(numbers):
        place = places[number] = place + min(number - last, _WIDEST_GAP + 1)
        last = number
    return places
