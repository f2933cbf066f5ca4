"""A workbook's cells keep their types."""

import csv
import zipfile
from datetime import date, timedelta
from pathlib import Path

import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fitcli.data.formats import workbook as sheets
from fitcli.data.formats.workbook import read_sheet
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


@given(
    st.lists(
        st.tuples(
            st.integers(-(10**6), 10**6).map(lambda thousandths: thousandths / 1000),
            st.dates(date(1950, 1, 1), date(2100, 1, 1)),
            st.integers(0, 10**7),
        ),
        min_size=3,
        max_size=8,
    )
)
def test_typed_cells_are_read_as_stored_beside_any_text(rows):
    cells = [[number, day, timedelta(seconds=seconds), "1.234,5"] for number, day, seconds in rows]
    path = workbook([["x", "on", "took", "text"], *cells])
    assert numbers(opened(path), "x") == [number for number, _, _ in rows]
    assert numbers(opened(path), "on") == [(day - date(1970, 1, 1)).days for _, day, _ in rows]
    assert numbers(opened(path), "took") == close([seconds / 86_400 for _, _, seconds in rows], 1e-15)


def test_stored_hundreds_cast_doubt_on_text():
    with pytest.raises(DataError, match="or 1234"):
        numbers(opened(workbook([["x", "y"], [812, 1], ["1.234", 2], ["1.687", 3]])), "x")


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


def test_a_far_cell_is_refused_but_a_far_format_is_not():
    rows = [["x", "y"], [1, 2], [3, 4]]
    with pytest.raises(DataError, match="row 1,048,576 and column 16,384"):
        opened(workbook(rows, cells={"XFD1048576": "end"}))
    book = openpyxl.load_workbook(workbook(rows))
    book.active["XFD1048576"].number_format = "0%"
    book.save("t.xlsx")
    assert numbers(opened("t.xlsx"), "x") == [1, 3]


@pytest.mark.parametrize(("cells", "shown"), [([0.3, 0.4, 35], "A2 A3"), ([30, 40, 0.35], "A4")])
def test_a_bare_number_on_another_scale_than_the_percentages_is_refused(cells, shown):
    book = openpyxl.load_workbook(workbook([["v", "n"], *([cell, 1] for cell in cells)]))
    for place in shown.split():
        book.active[place].number_format = "0%"
    book.save("t.xlsx")
    with pytest.raises(DataError, match=r'row 4.*"35%?" is not a number like'):
        numbers(opened("t.xlsx"), "v")


def ods_cell(kind, value, more=""):
    if kind == "string":
        return f'<table:table-cell office:value-type="string" {more}><text:p>{value}</text:p></table:table-cell>'
    attribute = f"{kind}-value" if kind in ("date", "time", "boolean") else "value"
    return f'<table:table-cell office:value-type="{kind}" office:{attribute}="{value}" {more}/>'


def ods_row(*cells, times=1, visibility="visible"):
    written = (
        cell if str(cell).startswith("<") else ods_cell("string" if isinstance(cell, str) else "float", cell)
        for cell in cells
    )
    attributes = f'table:number-rows-repeated="{times}" table:visibility="{visibility}"'
    return f"<table:table-row {attributes}>{''.join(written)}</table:table-row>"


def ods(*rows):
    """As in the OpenDocument specification, after a hidden sheet."""
    spaces = (
        f'xmlns:{each}="urn:oasis:names:tc:opendocument:xmlns:{each}:1.0"'
        for each in ("office", "style", "table", "text")
    )
    with zipfile.ZipFile("t.ods", "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest:manifest/>")
        archive.writestr(
            "content.xml",
            f"""<office:document-content {" ".join(spaces)}><office:automatic-styles><style:style style:name="off">
            <style:table-properties table:display="false"/></style:style></office:automatic-styles>
            <office:body><office:spreadsheet>
            <table:table table:name="Old" table:style-name="off">{ods_row(8, 9, times=3)}</table:table>
            <table:table table:name="Data">{"".join(rows)}</table:table>
            </office:spreadsheet></office:body></office:document-content>""",
        )
    return "t.ods"


def ods_gap(width):
    return f'<table:table-cell table:number-columns-repeated="{width}"/>'


def test_open_document_cells():
    merged, covered = ods_cell("string", "a<text:s/>b", 'table:number-rows-spanned="2"'), "<table:covered-table-cell/>"
    shares = [ods_cell("percentage", value) for value in (0.1, 0.2)]
    dates = [ods_cell("date", value) for value in ("2024-01-02", "2024-01-02T12:00:00")]
    times = [ods_cell("time", value) for value in ("PT06H00M00S", "PT36H00M00S")]
    path = ods(
        ods_row(ods_gap(2), "g", "v", "day", "took", "n", "m"),
        ods_row(ods_gap(2), merged, shares[0], dates[0], times[0], 1.125, 2),
        ods_row(ods_gap(2), covered, shares[1], dates[1], times[1], 3, 4),
        ods_row(ods_gap(6), ods_cell("float", 5, 'table:number-columns-repeated="2"'), times=2),
    )
    assert levels(opened(path), "g") == ["a b", "a b", None, None]
    assert numbers(opened([path, written(["40%"])]), "v") == [0.1, 0.2, None, None, 0.4]
    assert numbers(opened(path), "day") == [days(2024, 1, 2), days(2024, 1, 2, 12), None, None]
    assert numbers(opened(path), "took") == [0.25, 1.5, None, None]
    assert [numbers(opened(path), name) for name in "nm"] == [[1.125, 3, 5, 5], [2, 4, 5, 5]]


@pytest.mark.parametrize("kind", ["float", "percentage"])
def test_an_open_document_reads_alike_with_or_without_percentages(kind):
    times = [ods_cell("time", each) for each in ("PT18H00M00S", "PT36H00M00S")]
    rows = [ods_row(time, ods_cell("boolean", "true"), ods_cell(kind, 0.5), ods_gap(1000)) for time in times]
    path = ods(ods_row("took", "ok", "v"), *rows, ods_row(ods_gap(1024), times=1_048_000))
    assert [numbers(opened(path), name) for name in ("took", "v")] == [[0.75, 1.5], [0.5, 0.5]]
    assert levels(opened(path), "ok") == ["True", "True"]


def test_a_far_cell_of_an_open_document_is_refused():
    table = [ods_row("x", "y"), ods_row(1, 2), ods_row(3, 4)]
    with pytest.raises(DataError, match="row 1,048,576 and column 16,384"):
        opened(ods(*table, ods_row(ods_gap(16_384), times=1_048_572), ods_row(ods_gap(16_383), "end")))


@pytest.mark.parametrize("row", ["<table:table-row>", ods_row(ods_cell("float", ""))])
def test_a_damaged_open_document(row):
    with pytest.raises(DataError, match="damaged"):
        opened(ods(ods_row("x", "y"), ods_row(1, ods_cell("percentage", 1)), row))


def test_the_table_is_found_as_in_text():
    rows = [["Survey"], [], ["s", "x", "day"], ["a", 1, date(2024, 1, 2)], ["d", 2], ["b", "?!"], ["c", 3]]
    with pytest.raises(DataError, match='row 6, column "x"'):
        numbers(opened(workbook(rows)), "x")
    assert echoed(opened(workbook(rows[:4] + rows[6:]))) == {
        "s": ["a", "c"],
        "x": ["1", "3"],
        "day": ["2024-01-02", ""],
    }


@pytest.mark.parametrize("order", [list, reversed])
def test_bare_numbers_match_a_sheets_percentages_only_as_fractions(order):
    path = workbook([["v", "n"], [0.1, 1], [0.2, 1]], {"A": "0%"})
    assert sorted(numbers(opened([*order([path, written(["0.3", "0.4"])])]), "v")) == [0.1, 0.2, 0.3, 0.4]
    with pytest.raises(DataError, match="percentages"):
        numbers(opened([*order([path, written(["30", "40"])])]), "v")


def test_percentages_may_pass_200():
    path = workbook([["v", "n"], [0.5, 1], [3.2, 1]], {"A": "0%"})
    assert numbers(opened([path, written(["2.4"])]), "v") == [0.5, 3.2, 2.4]


def test_a_saved_model_knows_whether_its_numbers_were_fractions(cli):
    path = workbook([["x", "n"], [0.3, 1], [0.4, 1]], {"A": "0%"})
    cli("fit --save m.json", "x,y\n0.1,1\n0.2,2\n0.5,5\n")
    assert [float(line.split(",")[-1]) for line in cli(f"predict m.json {path} --format csv").out.split()[1:]] == close(
        [3, 4]
    )
    cli("fit --save m.json", "x,y\n10,1\n20,2\n50,5\n")
    assert "percentages" in cli.error(f"predict m.json {path}")


def test_dates_that_a_sheet_converted_only_where_it_could_swap_them():
    later = [["13/03/2024", 1], ["14/03/2024", 1]]
    swapped = [[date(2024, day, 3), 1] for day in (10, 11, 12)]
    with pytest.raises(DataError, match="are text, and the others are not"):
        numbers(opened(workbook([["v", "n"], *swapped, *later])), "v")
    for sound in ([date(2024, 3, day) for day in (2, 3, 4)], [date(2024, month, 1) for month in (1, 2, 3)]):
        assert numbers(opened(workbook([["v", "n"], *([day, 1] for day in sound), *later])), "v")[-1] == days(
            2024, 3, 14
        )


def test_hidden_rows_are_used_with_a_notice():
    book = openpyxl.load_workbook(workbook([["Survey"], ["x", "y"], [1, 2], [3, 4], [5, 6]]))
    assert numbers(table := opened("t.xlsx"), "x") == [1, 3, 5]
    assert "hides" not in str(table.notices)
    book.active.auto_filter.ref = "A2:B5"
    for row in (1, 3, 5, 9):  # of which two are rows of the table
        book.active.row_dimensions[row].hidden = True
    book.active.column_dimensions["B"].hidden = True
    book.save("t.xlsx")
    rows = [ods_row(1, 2, visibility="filter"), ods_row(3, 4), ods_row(5, 6, visibility="collapse")]
    for path in ("t.xlsx", ods(ods_row("x", "y"), *rows)):
        assert numbers(table := opened(path), "x") == [1, 3, 5]
        assert "included 2 rows that the sheet filters out or hides" in table.notices[0]


def rewritten(path, change, compression=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(path) as old, zipfile.ZipFile("other.xlsx", "w", compression) as new:
        for name in old.namelist():
            new.writestr(name, change(old.read(name)))
    return "other.xlsx"


@pytest.mark.parametrize("compression", [zipfile.ZIP_DEFLATED, zipfile.ZIP_STORED])
def test_formatting_is_found_wherever_the_xml_is_cut(monkeypatch, compression):
    monkeypatch.setattr(sheets, "_BLOCK_BYTES", 7)
    path = workbook([["g", "v"], *([n, n / 64] for n in range(40))], {"B": "0%"}, ["A40:A41"])
    sheet = read_sheet(open_stream(rewritten(path, bytes, compression)), None)
    assert sheet.is_percent.tolist() == [[False, True]] * 41
    assert sheet.merges == [(0, slice(39, 41))]


def test_an_empty_sheet():
    with pytest.raises(DataError, match="empty"):
        opened(workbook([]))


@given(
    st.lists(
        st.tuples(st.integers(0, 99), st.sampled_from([None, "null", "a,b", 'a "b', "%b", "],[", "1.0,", "é"])),
        min_size=3,
    )
)
def test_a_sheet_reads_as_the_same_table_in_csv(rows):
    rows = [["annulled, %b", "2.0,", "y"], *([x, text, x + 0.5] for x, text in rows)]
    with open("t.csv", "w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows(rows)
    assert echoed(opened(workbook(rows))) == echoed(opened("t.csv", delimiter=","))


@pytest.mark.parametrize("share", [0.1, 0.5, 0.9])
def test_changed_bytes_in_a_sheet_are_found(monkeypatch, share):
    monkeypatch.setattr(sheets, "_BLOCK_BYTES", 100)
    path = Path(workbook([["x", "y"], *([n, n * n % 977] for n in range(1000))]))
    with zipfile.ZipFile(path) as archive:
        part = archive.getinfo("xl/worksheets/sheet1.xml")
    data, place = bytearray(path.read_bytes()), part.header_offset + int(share * part.compress_size)
    data[place : place + 8] = b"\xff" * 8
    path.write_bytes(data)
    with pytest.raises(DataError, match="damaged"):
        opened(path)


def test_choosing_a_sheet(cli):
    book = openpyxl.Workbook()
    book.active.append(["Read me"])
    sheet = book.create_sheet("Data")
    for row in [[], [None, "Survey"], [None, "day", "x", 2020]]:
        sheet.append(row)
    for x, y in ((0, 1), (1, 3.0), (2, "#DIV/0!"), (3, 3), (4, 5)):
        sheet.append([None, date(1970, 1, 1 + x), x, y])
    book.save("t.xlsx")
    for options in ("-x x", "-x day --sheet data", "-x x -y 2020 --sheet 2"):
        assert cli.estimates(f"t.xlsx {options}") == close([1.4, 0.8])
    assert '"Data"' in cli.error("fit t.xlsx --sheet other", code=2)
    assert "damaged" in cli.error("fit", (cli.folder / "t.xlsx").read_bytes()[:-200])
