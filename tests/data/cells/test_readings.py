import os
from datetime import UTC, datetime

import pytest

from fitcli.data.options import ReadOptions
from fitcli.errors import DataError
from fitcli.options.spec import Source
from tests.support import LINE, close, column, process


@pytest.fixture(params=[None, 1], ids=["one block", "a block a row"])
def read(request, cli):
    """The values of a column of cells, in a file that has a column of whole numbers too."""

    def values(cells, delimiter=";", **options):
        cli.write("\n".join([f"v{delimiter}n", *(f'"{cell}"{delimiter}1' for cell in cells)]))
        source = Source(("data.csv",), ReadOptions(block_bytes=request.param, **options)).open()
        blocks = source.scan(["v"], [], lambda block: block.numbers[0].tolist())
        return [None if value != value else value for block in blocks for value in block]

    return values


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1,5", "-2,25", "3"], [1.5, -2.25, 3]),
        (["1.234,5", "12"], [1234.5, 12]),
        (["1,234", "1,234,567", "12"], [1234, 1234567, 12]),
        (["1,234", "0,125"], [1.234, 0.125]),
        (["1 234,5", "1\u00a0234\u00a0567", "1\u202f000"], [1234.5, 1234567, 1000]),
        (["1'234.5", "12,34,567"], [1234.5, 1234567]),
        (["$1,234.50", "-$5", "$-6", " $7 ", "($8.00)"], [1234.5, -5, -6, 7, -8]),
        (["$1,234", " $-   "], [1234, 0]),
        (["1.234,56 €", "EUR 5", "5-"], [1234.56, 5, -5]),
        (["11.5%", "+3 %"], [11.5, 3]),
        (["1.5e3", "−2.5E−2", ".5", "5.", "+7"], [1500, -0.025, 0.5, 5, 7]),
        (["1,5e3"], [1500]),
        (["12345678901234567890123"], [1.2345678901234567890123e22]),
        (["1", "2", *["", "NA", " N/A ", "NaN", "null", "?", "-", "***", "#DIV/0!"]], [1, 2, *[None] * 9]),
    ],
)
def test_numbers(read, cells, expected):
    assert read(cells) == expected


@pytest.mark.parametrize(("last", "expected"), [("1,5", 1.234), ("1,234.5", 1234)])
@pytest.mark.parametrize("start", ["1,234", "7"])
def test_a_late_cell_decides_the_whole_column(read, start, last, expected):
    assert read([start] * 1100 + ["1,234"] * 5 + [last])[1104] == expected


def test_a_deciding_cell_beyond_the_memory_budget():
    rows = b"".join(b"1,%03d;%d\n" % (n % 1000, 2 * (1000 + n % 1000)) for n in range(1000)) * 2000
    assert column(process("fit --format json", b"x;y\n" + rows + b"1,5;3000\n").json) == close([0, 2000], abs=1e-9)


@pytest.mark.parametrize("cell", ["1,234", "1.234"])
def test_an_undecided_mark_is_asked_for(read, cell):
    with pytest.raises(DataError, match=r"line 3.*could be") as raised:
        read(["5", cell])
    assert "--decimal" in raised.value.hint
    assert read([cell], decimal=cell[1]) == [1.234]
    assert read([cell], decimal=".,".replace(cell[1], "")) == [1234]


@pytest.mark.parametrize("delimiter", [",", "\t"])
def test_a_point_is_a_decimal_point_by_custom(read, delimiter):
    assert read(["1.234"], delimiter) == [1.234]


def test_points_among_bare_hundreds_are_asked_about(read):
    with pytest.raises(DataError, match="could be"):
        read(["950", "1.000", "2.500"], "\t")


def test_a_column_follows_its_neighbours(cli):
    assert cli.estimates("", "x;y\n1,000;0,5\n2,000;1,5\n") == close([-0.5, 1])


@pytest.mark.parametrize("cell", ["inf", "-Infinity", "1e999", "1,5", "0x10", "1.2.3", "12 kg", "(5", "--5", "1 23"])
@pytest.mark.parametrize("before", ["2.5", "2"])
def test_bad_cells(read, cell, before):
    with pytest.raises(DataError, match='line 1103, column "v"'):
        read([before] * 1100 + ["2.5" if cell == "1,5" else before, cell])


def test_another_spelling_of_missing(read):
    assert read(["1,5", "-200,0", "-200", "n.d.", "2"], na=("-200", "n.d.")) == [1.5, None, None, None, 2]


def test_a_column_that_starts_empty(cli):
    assert cli.json("fit", "x,y\n" + ",9\n" * 3000 + LINE[4:])["rows_dropped"] == 3000


def test_unused_columns_can_not_fail_a_fit(cli):
    data = 'a,b,x,y\n"1,234",01/02/2024,0,1\ninf,\xe9,1,3\n2,,3,3\noops,31/31/31,4,5\n'.encode("latin-1")
    assert cli.estimates("-x x", data) == close([1.4, 0.8])


def days(*parts):
    return datetime(*parts, tzinfo=UTC).timestamp() / 86_400


@pytest.mark.parametrize(
    ("cell", "moment"),
    [
        *(
            (cell, (2024, 2, 29))
            for cell in ["2024-02-29", "2024/2/29", "29.02.2024", "2/29/2024", "29/02/24", "29-Feb-24"]
        ),
        *((cell, (2024, 2, 29)) for cell in ["29 February 2024", "Feb 29, 2024", "Thursday, February 29th, 2024"]),
        ("2024-02", (2024, 2, 1)),
        ("Sept 1969", (1969, 9, 1)),
        ("2024-02-29T13:05:09.25", (2024, 2, 29, 13, 5, 9, 250_000)),
        ("2024-02-29 13:05Z", (2024, 2, 29, 13, 5)),
        ("2024-03-01T02:00:00+05:30", (2024, 2, 29, 20, 30)),
        ("2/29/2024 12:15 AM -0100", (2024, 2, 29, 1, 15)),
        ("29.02.2024 1:15 pm", (2024, 2, 29, 13, 15)),
        ("18:00", (1970, 1, 1, 18)),
    ],
)
def test_dates(read, cell, moment):
    assert read([cell]) == close([days(*moment)], 1e-15)


def test_day_and_month(read):
    assert read(["01/02/2024"] * 1100 + ["13/02/2024"])[0] == days(2024, 2, 1)
    assert read(["01/02/2024"] * 1100 + ["02/13/2024"])[0] == days(2024, 1, 2)
    assert read(["01/02/2024"], date_format="%m/%d/%Y") == [days(2024, 1, 2)]
    assert read(["20240102"], date_format="%Y%m%d") == [days(2024, 1, 2)]
    with pytest.raises(DataError, match="day or the month"):
        read(["01/02/2024"])
    for cells in (["13/02/2024", "02/13/2024"], ["2023-02-28", "2023-02-29"]):
        with pytest.raises(DataError, match=r"line 3.*not a date"):
            read(cells)


def test_the_machines_zone_and_locale_change_nothing():
    data = b"t,y\n30 Mar 2024 12:00,0\n31 Mar 2024 12:00,24\n"
    found = process("fit --format json", data, env=os.environ | {"TZ": "Europe/Berlin", "LC_ALL": "C"}).json
    assert column(found) == close([-24 * days(2024, 3, 30, 12), 24])
    assert "days since 1970" in found["notices"][0]


def test_values_with_units_are_not_taken_for_levels(cli):
    assert cli.estimates("-x x", "x,y\n0 kg,1\n1 kg,3\n3 kg,3\n4 kg,5\n") == close([1.4, 0.8])
    assert '"0 kg"' in cli.error("fit -x x", "x,y\n0 kg,1\n1 kg,3\n3 m,3\n4 m,5\n")


def test_a_level_that_first_appears_on_the_last_line_of_a_pipe():
    found = process("fit -x g --format json", b"g,y\n" + b"b,2\nc,5\n" * 1100_000 + b"a,1\n").json
    assert dict(zip(column(found, "term"), column(found), strict=True)) == close({"intercept": 1, "g[b]": 1, "g[c]": 4})
