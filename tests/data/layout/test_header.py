"""Each file holds the four points of LINE, saved another way."""

import pytest

from tests.data.tables import levels, opened
from tests.support import LINE, close, column, process

ROWS = "0,1\n1,3\n3,3\n4,5\n"
SITES = "site,x,y\na,0,1\nb,1,3\nc,3,3\nd,4,5\n"
SETTINGS = "".join(f"Setting {n},{n * 1.5}\n" for n in range(100))
SAME = {
    "tabs": LINE.replace(",", "\t"),
    "semicolons": LINE.replace(",", ";"),
    "bars": LINE.replace(",", "|"),
    "markdown": "```\n| x | y |\n|---|---|\n| 0 | 1 |\n| 1 | 3 |\n| 3 | 3 |\n| 4 | 5 |\n```\n",
    "aligned": "   x     y\n   0     1  \n   1\t3\n  3.0    3\n   4     5\n",
    "aligned names with spaces": "site name  x  y\nNew York   0  1\nLima   1  3\nSan Jose   3  3\nOslo   4  5\n",
    "spaces after commas": 'site, x, y\n"a, b", 0, 1\nc, "1", 3\nd, 3, 3\ne, 4, 5\n',
    "crlf": LINE.replace("\n", "\r\n"),
    "cr": LINE.replace("\n", "\r"),
    "mixed ends": "x,y\r\n0,1\n1,3\r3,3\r\r\n4,5",
    "ctrl-z after the last cell": LINE.rstrip() + "\x1a\n",
    "ctrl-z after the last line": LINE.replace("\n", "\r\n") + "\x1a",
    "byte-order mark": "\ufeff" + LINE,
    "sep line": "sep=;\n" + LINE.replace(",", ";"),
    "comments": "# made, by hand\nx,y\n0,1\n# 2,9\n1,3\n3,3\n4,5\n# the end\n",
    "header in a comment": "# x y\n" + ROWS.replace(",", " "),
    "title": "Spring survey\n\n" + LINE,
    "padded title": "Spring survey,,\n,,\n" + SITES,
    "title with a quote": 'The "big survey\n' + LINE,
    "settings": SETTINGS + LINE,
    "settings and a gap": SETTINGS + "\n" + SITES,
    "units": "x,y\ns,m/s\n" + ROWS,
    "units in brackets": "x,y\n[widgets],(apples)\n" + ROWS,
    "group names": "Details,Values,\n" + SITES,
    "blank lines": "\n\nx,y\n\n0,1\n   \n1,3\n3,3\n\n4,5\n\n\n",
    "trailing separators": LINE.replace("\n", ",\n"),
    "trailing separators in rows": "x,y\n" + ROWS.replace("\n", ",\n"),
    "trailing separators in some rows": "x,y,\n0,1\n1,3,,\n3,3\n4,5,\n",
    "bare separators": "x,y\n0,1\n,\n1,3\n3,3\n4,5\n,\n,\n",
    "all quoted": "".join(f'"{a}","{b}"\n' for a, b in (line.split(",") for line in LINE.split())),
    "quoted line breaks": SITES.replace("b,", '"b\n9,9,9\n",'),
    "stray quotes": SITES.replace("b,", '5" nail,').replace("d,", '"big" one,'),
    "padded names": " X , Y \n" + ROWS,
    "pandas index": ",x,y\n0,0,1\n1,1,3\n2,3,3\n3,4,5\n",
    "r row names": '"x" "y"\n"1" 0 1\n"2" 1 3\n"3" 3 3\n"4" 4 5\n',
    "total": SITES + "Total,8,12\n",
    "total in a numeric column": LINE + "TOTAL,12\n\n",
    "total and notes": SITES + "\nGrand Total,8,12\nSource: a survey\nAll figures rounded\n",
    "total, then a comment and notes": SITES + "Total,8,12\n# exported\n2024 figures are provisional,,\n",
    "total under another name": SITES + "All,8,12\n",
    "total and mean": SITES + "Total sales,8,12\nMean,2,3\n",
    "a last row called Max": SITES.replace("d,", "Max,"),
    "a firm called Total": "firm,x,y\nShell,0,1\nBP,1,3\nTotal,3,3\nEni,4,5\n",
    "a last row like a note": SITES.replace("d,", "*Note: d,"),
    "quotes in comments": 'x y\n0 1\n# said "hi\n1 3\n3 3\n# there"\n4 5\n',
    "padded settings": "Rate,100,\n" + SITES,
    "padded settings and header": "".join(f"set{n},{n},,\n" for n in range(10)) + LINE.replace("\n", ",,\n"),
    "units in words": "x,y\nseconds,mg/L\n" + ROWS,
    "units after a gap": "x,y\n\n[s],[m]\n" + ROWS,
    "spaces in an unused column": "when,x,y\n" + "".join(f"2024-01-01 10:00:00 EST,{row}\n" for row in ROWS.split()),
    "a filtered index": "   x  y\n2  0  1\n5  1  3\n7  3  3\n19  4  5\n",
    "an index saved twice": ",Unnamed: 0,x,y\n0,5,0,1\n1,6,1,3\n2,8,3,3\n3,9,4,5\n",
    "joined exports": "\ufeffx,y\n0,1\n1,3\n\ufeffx,y\n3,3\n4,5\n",
    "mysql": "+---+---+\n| x | y |\n+---+---+\n| 0 | 1 |\n| 1 | 3 |\n| 3 | 3 |\n| 4 | 5 |\n+---+---+\n",
    "repeated header": "x,y\n0,1\n1,3\nx,y\n3,3\n4,5\n",
}


@pytest.mark.parametrize("name", SAME)
@pytest.mark.parametrize("options", ["", "-x x -y y"])
def test_the_same_fit_as_the_clean_file(cli, name, options):
    found = cli.json(f"fit {options}", SAME[name])
    assert (column(found), found["rows"], found["rows_dropped"]) == (close([1.4, 0.8]), 4, 0)


@pytest.mark.parametrize(
    ("name", "words"),
    [("settings", "100 lines"), ("units", "units"), ("total", "Total"), ("pandas index", "row labels")],
)
def test_what_was_skipped_is_said(cli, name, words):
    assert words in cli("fit", SAME[name]).err


def test_a_clean_file_earns_no_notice(cli):
    assert cli("fit", LINE).err == ""


def test_a_pipe_is_read_the_same_way():
    assert column(process("fit --format json", SAME["total and notes"].encode()).json) == close([1.4, 0.8])


@pytest.mark.parametrize("data", [ROWS, "A title\n" + ROWS, ROWS.replace(",", " ")])
def test_without_a_header_no_row_is_lost(cli, data):
    found = cli.json("fit", data)
    assert (column(found, "term"), found["target"], found["rows"]) == (["intercept", "c1"], "c2", 4)


@pytest.mark.parametrize("missing", ["N/A", "null", "?", "None", "#####"])
def test_a_first_row_of_missing_values_is_a_row(cli, missing):
    found = cli.json("fit", SITES.replace("y\n", f"y\nz,{missing},{missing}\n"))
    assert (found["target"], found["rows"], found["rows_dropped"]) == ("y", 4, 1)


def test_quoted_line_breaks_run_past_the_first_lines(cli):
    address = "\n".join(["12 High St, 4"] * 7)
    assert cli.estimates("", "n,x,y\n" + "".join(f'"{address}",{n},{2 * n + 1}\n' for n in range(400))) == [1, 2]


@pytest.mark.parametrize("end", ["\n", "\r\n"])
@pytest.mark.parametrize("between", [",", ", ", ";", "\t", " "])
@pytest.mark.parametrize("position", [0, 1, 2])
def test_ditto_marks_do_not_merge_rows(cli, position, between, end):
    rows = [["x", "y"], *([str(n), str(n * n)] for n in range(9))]
    for row, name in zip(rows, ["site", "a", "b", "c", "d", '"', "e", '"', "f", "g"], strict=True):
        row.insert(position, name)
    message = cli.error("fit -x x -y y", "".join(between.join(row) + end for row in rows))
    assert 'line 6: a lone " here and another on line 8' in message


PROSE = [
    "\nred, green, blue\nand grey\n",
    "\nred,\ngreen,\nblue,",
    ",a,b\n,1,2,",
    '""a"",\nb ""c""',
    "12 High St,\nLeeds",
]


@pytest.mark.parametrize("cell", PROSE)
def test_prose_over_several_lines_is_one_cell(cli, cell):
    found = cli.json("fit -x x", SITES.replace("b,", f'"{cell}",'))
    assert (found["rows"], found["notices"]) == (4, [])


def test_rows_between_stray_quotes_are_pointed_out(cli):
    found = cli.json("fit -x x", SITES + '"e,5,5\nf,6,8\ng",7,7\n')
    assert found["rows"] == 5
    assert "stray quotes" in found["notices"][0]


def test_names_with_units_among_spaces(cli):
    assert cli.json("fit", "x (m) y (s)\n" + ROWS.replace(",", " "))["target"] == "y (s)"


def test_years_as_names(cli):
    assert cli.json("fit", "land,1990,2020\na,0,1\nb,1,3\nc,3,3\nd,4,5\n")["target"] == "2020"
    assert "--header" in cli.error("fit", "1990,2020\n" + ROWS)
    assert cli.estimates("--header -x 1990 data.csv") == close([1.4, 0.8])
    assert cli.json("fit --no-header data.csv")["rows"] == 5


def test_odd_names(cli):
    data = '"Sales, ""new""",,n,n,C6H6(GT)\n' + "".join(
        f"{x},{x * x},{-x},{x % 2},{y}\n" for x, y in ((0, 1), (1, 3), (3, 3), (4, 5))
    )
    for name in ("'Sales, \"new\"'", "1", "'`sales, \"NEW\"`^1'"):
        assert cli.estimates(f"-x {name} -y 'C6H6(GT)'", data) == close([1.4, 0.8])
    assert column(cli.json("fit -x c2+n#4", data), "term") == ["intercept", "c2", "n#4"]
    assert '"n#3", "n#4"' in cli.error("fit -x n", data, 2)


def test_a_total_that_is_a_level_is_data(cli):
    assert cli.json("fit -x x", "kind,x,y\nMen,0,1\nTotal,1,3\nMen,3,3\nTotal,4,5\n")["rows"] == 4


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (SITES.replace("b,", '"b,'), "line 3: a quote opens"),
        (SITES.replace("b,", '"b,').replace("d,", '"d",'), "line 3: a quote opens"),
        (SITES + "e,5", "line 6 has 2 cells"),
        (SITES + "e", "line 6 has 1 cell"),
        (SITES.replace("a,0,1", "a,0"), "line 2 has 2 cells"),
        (SITES.replace("c,3", "c,3,7"), "line 4 has 4 cells"),
        (SITES.replace("b,", '"b\n\n",').replace("c,3", "c,three"), 'line 6, column "x": "three"'),
        ("x,y\nabout 0,1\n1,3\n3,3\n", 'line 2, column "x"'),
        ("x,y\n0,1\nfoo,bar\n3,3\n4,5\n", 'line 3, column "x"'),
        ("about 0,1\n1,3\n3,3\n", "--no-header"),
        ("x,y\n7,5,1\n2,5,3\n9,1,3\n", "header above it has 2"),
        ("city,area,price\nRome,50,120,000\nOslo,70,180,500\n", "header above it has 3"),
        ("id,x\na,pending\nb,2\nc,3\n", "no numeric column"),
        ("id,x,y\na,pending,later\nb,2,1\nc,3,5\n", 'line 2, column "x"'),
        ("id,y\n" + "a,1\nb,2\n" * 9 + "\ngroup,n,y\na,9,1\nb,9,2\n", "and another"),
        ("x,y\n", "no rows"),
        ("", "empty"),
        ("x,y\n1,\n2,\n", "no usable rows"),
    ],
)
def test_damage_is_an_error_and_never_fewer_rows(cli, data, words):
    assert words in cli.error("fit", data)


def test_skip_bad_rows_drops_and_counts(cli):
    found = cli.json("fit --skip-bad-rows", LINE + "5\n6,7,8\nx,2\ninf,1\n7,NA\n")
    assert (column(found), found["rows_dropped"]) == (close([1.4, 0.8]), 5)


def test_overrides(cli):
    assert cli.estimates("--skip 2 --delimiter :", "1:2\n3:4\n" + LINE.replace(",", ":")) == close([1.4, 0.8])


def test_columns_that_start_empty_keep_their_roles(cli):
    data = "id,y,x\n" + "".join(f"{n},,\n" for n in range(2000)) + "1,$8,$1\n2,$11,$2\n3,$14,$3\n"
    assert cli.estimates("-y y -x x", data) == close([5, 3])


def test_years_as_names_over_numbers_like_years(cli):
    found = cli.json("fit", "land,2019,2020\na,2220,2127\nb,1851,1736\nc,2497,2402\n")
    assert (found["target"], found["rows"]) == ("2020", 3)


def test_a_name_that_is_also_a_unit_is_a_name(cli):
    assert cli.json("fit", "Details,Values\nday,used\n" + ROWS)["target"] == "used"


FRACTIONS = "0.5,1.5,2.5\n1.5,3.5,0.5\n3.5,3.25,1.5\n4.5,5.5,9.5\n"
HEADERS = {  # a file, its names, and its number of rows
    "a hash for a name": ("#,x,y\n1,0,1\n2,1,3\n3,3,3\n", ["#", "x", "y"], 3),
    "names that all start with a hash": ("id,x,y\n#1,0,1\n#2,1,3\n#3,3,3\n", ["id", "x", "y"], 3),
    "quoted row names out of order": ('"x","y"\n"7",0,1\n"2",1,3\n"5",3,3\n', ["c1", "x", "y"], 3),
    "row names in words": ("x,y\nann,0,1\nbob,1,3\ncy,3,3\n", ["c1", "x", "y"], 3),
    "pandas' numbered columns": (",0,1\n0,5,1\n1,6,3\n2,9,3\n", ["c1", "0", "1"], 3),
    "falling years": ("land,2020,2010\na,0,1\nb,1,3\n", ["land", "2020", "2010"], 2),
    "years out of order": ("a,2020,1990,2005\nb,0,1,2\nc,1,3,4\n", ["c1", "c2", "c3", "c4"], 3),
    "years over years": ("a,1990,1991\nb,1985,1999\nc,2001,2004\n", ["c1", "c2", "c3"], 3),
    "years under groups": ("Area,People,\n,2022,2023\na,0,1\nb,1,3\n", ["c1", "2022", "2023"], 2),
    "years above a label": ("Unit,,Rate\n,,\nTIME,2021,2022\nGEO,,\na,8.4,8\nb,7.5,6\n", ["TIME", "2021", "2022"], 3),
    "a comment with a number": ("# run 7\n0 1\n1 3\n3 3\n", ["c1", "c2"], 3),
    "a comment that is a setting": ("# Mode: fast\n0 1\n1 3\n3 3\n", ["c1", "c2"], 3),
    "a comment above a commented header": ("# my data\n# x y\n0 1\n1 3\n", ["x", "y"], 2),
    "a comment over one column": ("# heights\n5\n6\n9\n", ["c1"], 3),
    "a title, then a gap": ("Spring,survey,two\n\n0,1\n1,3\n3,3\n", ["c1", "c2"], 3),
    "a missing first row": ("NA,NA\n0,1\n1,3\n3,3\n", ["c1", "c2"], 4),
    "a count above": ("3\n0 1\n1 3\n3 3\n", ["c1", "c2"], 3),
    "failed readings first": ("ND,ND\n0,1\n1,3\n3,3\n", ["c1", "c2"], 4),
    "an oscilloscope's channels": ("x-axis,1,2\nsecond,Volt,Volt\n" + FRACTIONS, ["x-axis", "1", "2"], 4),
    "one channel, under a setting": ("points = 2\nx-axis,3\nsecond,Ampere\n0.5,1\n1.5,3\n", ["x-axis", "3"], 2),
    "a mark under the header": ("x,y\n[Data]\n0,1\n1,3\n", ["x", "y"], 2),
    "a label with no values first": ("s,t,x\na,b,\nc,d,1\ne,f,2\n", ["s", "t", "x"], 3),
    "a logger's four lines": (
        "TOA5,Site,CR1\nTIME,Batt,Temp\nTS,Volts,Deg C\n1,12,20\n2,13,21\n",
        ["TS", "Volts", "Deg C"],
        2,
    ),
    "settings that share a name": ("Name,Kind,Total\nA,p,5\nB,q,240\n\nName,x\n1,2\n2,4\n3,7\n", ["Name", "x"], 3),
}


@pytest.mark.parametrize("name", HEADERS)
def test_the_names_and_the_first_row(cli, name):
    data, names, count = HEADERS[name]
    cli.write(data)
    found = opened("data.csv")
    assert [each.name for each in found.columns.all] == names
    assert len(levels(found, names[0])) == count


@pytest.mark.parametrize(
    ("data", "words"),
    [
        ("0,1,2\n" + FRACTIONS, "--no-header"),
        ("x,y\n1,5,3\n2,7,5\n3,1,9\n", "header above it has 2"),  # decimal commas, and no row names
        ("x,y\n" + ROWS + "\n5,6,7\n6,7,9\n8,1,1\n", "another at line 7"),
        ("x,y\n" + ROWS + "Run 2\nt,v\n5,6\n6,7\n", "another at line 7"),
        ("x,y\n" + ROWS + "x,v\n5,6\n6,7\n", "another at line 6"),
        ("1,2\n2,4\noops,bad\n" + ROWS * 3, "line 3"),
    ],
)
def test_what_is_in_doubt_is_refused(cli, data, words):
    assert words in cli.error("fit", data)


def test_with_table_words_between_like_rows_are_a_header(cli):
    assert cli.json("fit --table 2", LINE + "t,v\n5,6\n6,7\n7,9\n")["target"] == "v"
