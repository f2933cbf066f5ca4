"""A workbook's cells keep their types."""

from datetime import date

import openpyxl
import pytest

from fitcli.data.formats.sheets import read_sheet
from fitcli.data.sources import open_stream
from fitcli.errors import DataError
from tests.data.tables import days, echoed, levels, numbers, opened, written
from tests.support import close

pytestmark = pytest.mark.usefixtures("cli")


def workbook(rows, formats=(), merged=(), cells=()):
    book = openpyxl.Workbook()
    sheet = book.active
    for row in rows:
        sheet.append(row)
    for letter, number_format in dict(formats).items():
        for cell in sheet[letter]:
            cell.number_format = number_format
    for area in merged:
        sheet.merge_cells(area)
    for place, value in dict(cells).items():
        sheet[place] = value
    book.save("t.xlsx")
    return "t.xlsx"


def test_stored_numbers_are_never_guessed_at():
    path = workbook([["x", "y"], [1.125, "1,5"], [2.375, "2,5"], ["3,5", "3"]])
    assert numbers(opened(path), "x") == numbers(opened(path, decimal=","), "x") == [1.125, 2.375, 3.5]


@pytest.mark.parametrize("number_format", ["h:mm", "[h]:mm:ss", "mm:ss"])
@pytest.mark.parametrize("stored", [[0.5, 1, 1.25, 70.5], [1.25, 2.5]])
def test_times_past_24_hours(number_format, stored):
    table = opened(workbook([["t", "y"], *([each, 1] for each in stored)], {"A": number_format}))
    assert numbers(table, "t") == stored
    assert table.readings["t"].kind == "duration"


def test_dates_that_start_in_1900_stay_dates():
    path = workbook([["t", "y"], [date(1900, 6, 1), 1], [date(1901, 6, 1), 2]])
    assert numbers(opened(path), "t") == [days(1900, 6, 1), days(1901, 6, 1)]


def test_a_merged_cell_belongs_to_all_its_rows():
    rows = [["Trial"], ["g", "x", "y"], ["a", 5, 1], [None, None, 2], ["b", 6, 3], [None, 7, 4], [None, 8, 5]]
    path = workbook(rows, merged=["A1:C1", "A3:A4", "B3:B4", "A5:A6"])
    assert levels(opened(path), "g") == ["a", "a", "b", "b", None]
    assert numbers(opened(path), "x") == [5, 5, 6, 7, 8]


def test_percentages_are_on_one_scale():
    path = workbook([["v", "n"], [0.1, 1], [0.2, 1], ["30%", 1]], {"A": "0.0%"})
    assert numbers(opened([path, written(["40%"])]), "v") == [0.1, 0.2, 0.3, 0.4]
    assert numbers(opened([written(["40%"]), path]), "v") == close([40, 10, 20, 30])
    with pytest.raises(DataError, match=r"row 4.*unit or flag %"):
        numbers(opened(workbook([["v", "n"], [0.1, 1], [0.2, 1], ["30%", 1], [0.4, 1]])), "v")


@pytest.mark.parametrize("place", ["A1048576", "XFD1048576"])
def test_a_far_cell_is_not_paid_for(place):
    path = workbook([["x", "y"], [1, 0.1], [2, 0.2], [3, 0.3]], {"B": "0%"}, ["A3:A4"], {place: "end"})
    sheet = read_sheet(open_stream(path), None)
    assert (len(sheet.columns), list(sheet.row_numbers)) == (2, [1, 2, 3, 4])
    assert sheet.remarks == ["skipped a stray cell in row 1048576"]
    assert numbers(opened(path), "x") == [1, 2, 2]
    assert opened(path).columns["y"].stored_unit == "100%"


def test_the_table_is_found_as_in_text():
    rows = [["Survey"], [], ["s", "x", "day"], ["a", 1, date(2024, 1, 2)], ["d", 2], ["b", "?!"], ["c", 3]]
    with pytest.raises(DataError, match='row 6, column "x"'):
        numbers(opened(workbook(rows)), "x")
    assert echoed(opened(workbook(rows[:4] + rows[6:]))) == {
        "s": ["a", "c"],
        "x": ["1", "3"],
        "day": ["2024-01-02", ""],
    }
