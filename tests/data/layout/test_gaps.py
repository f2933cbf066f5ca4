"""What lies around a table: summaries, notes, logs and other tables."""

import gc
import re

import pytest

from fitcli.data.layout.gaps import ChunkLines
from tests.support import close, column, exact_fit, floats, process

X = [101, 102, 103, 104, 105, 106, 107, 108]
Y = [50.0, 51.9, 53.8, 55.9, 58.1, 60.6, 62.0, 64.4]
BEST = floats(exact_fit([X], Y)[0])


def rows(form, xs=X, ys=Y):
    return "".join(form.format(n=n, x=x, y=y) + "\n" for n, (x, y) in enumerate(zip(xs, ys, strict=True), 1))


PLAIN = "x,y\n" + rows("{x},{y}")
NAMED = "s,x,y\n" + rows("s{n},{x},{y}")
SPACED = "x y\n" + rows("  {x}   {y}")
LAMMPS_TOP = """LAMMPS (2 Aug 2023)
units lj
lattice fcc 0.8442
Lattice spacing in x,y,z = 1.6795962 1.6795962 1.6795962
region box block 0 10 0 10 0 10
Created 4000 atoms
mass 1 1.0
thermo 50
run 250
Per MPI rank memory allocation (min/avg/max) = 2.706 | 2.706 | 2.706 Mbytes
"""
LAMMPS_END = """Loop time of 0.441 on 1 procs for 250 steps with 4000 atoms

Performance: 244838.5 tau/day, 566.756 timesteps/s
99.8% CPU use with 1 MPI tasks x no OpenMP threads

MPI task timing breakdown:
Section |  min time  |  avg time  |  max time  |%varavg| %total
---------------------------------------------------------------
Pair    | 0.37       | 0.37       | 0.37       |   0.0 | 83.93
Neigh   | 0.05       | 0.05       | 0.05       |   0.0 | 12.30
Comm    | 0.007      | 0.007      | 0.007      |   0.0 |  1.66
Other   |            | 0.001      |            |       |  0.27

Nlocal:           4000 ave        4000 max        4000 min
Histogram: 1 0 0 0 0 0 0 0 0 0
Nghost:           5506 ave        5506 max        5506 min
Histogram: 1 0 0 0 0 0 0 0 0 0

Total # of neighbors = 151788
Ave neighs/atom = 37.947
Neighbor list builds = 12
Dangerous builds not checked
Total wall time: 0:00:00
"""
VMSTAT_TOP = "procs -----memory----- ---cpu---\n r  b    x    y us sy\n"
ONE_TABLE = {
    "tags under the header": NAMED.replace("s1,", "#site,#size,#value\ns1,"),
    "a source with a comma in it": PLAIN + "Source: the survey, 2024\n",
    "mean and sd": NAMED + "Mean,104.5,57.09\nSD,2.449,5.076\n",
    "population sd": NAMED + "\nStd. Dev.,2.29,4.75\n",
    "min, max and median": NAMED + "Min,101,50.0\nMax,108,64.4\nMedian,104.5,57.00\n",
    "n, sem and variance": NAMED + "n,8,8\nSEM,0.866,1.795\nVariance,6,25.77\nCV (%),2.34,8.89\nSkewness,0,0.07\n",
    "abbreviations with stops": NAMED + "Ave.,104.5,57.09\nS.D.,2.449,5.076\nS.E.M.,0.866,1.795\n",
    "a mean of one column": NAMED + "Average,,57.1\n",
    "german summaries": NAMED.replace(",", ";").replace(".", ",") + "Mittelwert;104,5;57,09\nStabw;2,449;5,076\n",
    "summaries under numbers": "k,x,y\n" + rows("{n},{x},{y}") + "mean,104.5,57.09\nsd,2.4,5.1\n",
    "a rule above the total": "s x y\n" + rows("s{n} {x} {y}") + "-----------\nTotal 836 456.7\n",
    "people called Min and Max": NAMED.replace("s7", "Min").replace("s8", "Max"),
    "a total on top": NAMED.replace("s1,", "Total,836,456.7\ns1,"),
    "subtotals": NAMED.replace("s5,", "Subtotal,410,211.6\ns5,") + "Subtotal,426,245.1\nTotal,836,456.7\n",
    "means of groups": NAMED.replace("s5,", "Mean,102.5,52.9\n\ns5,") + "Mean,106.5,61.3\n",
    "pandas' description": NAMED + "mean,104.5,57.09\nmin,101,50\n25%,102.75,53.3\n50%,104.5,57\nmax,108,64.4\n",
    "mean ± sd": NAMED + "Mean ± SD,104.5 ± 2.4,57.1 ± 5.1\n",
    "labview": "Date\t2024/01/05\n\t\nChannels\t2\t\t\nSamples\t8\t8\t\nDate\t2024/01/05\t2024/01/05\t\n"
    "X0\t0.0\t0.0\t\nDelta_X\t0.1\t0.1\t\n***End_of_Header***\t\t\t\nX_Value\tx\ty\tComment\n" + rows("{n}\t{x}\t{y}"),
    "labview with a line of words among its settings": "Samples\t8\t8\t8\nX_Dimension\tTime\tTime\tTime\n"
    + "X0"
    + "\t0.0000000000000000E+0" * 3
    + "\nDelta_X"
    + "\t1.0000000000000000E-3" * 3
    + "\n***End_of_Header***\nX_Value\tx\ty\tz\n"
    + rows("0.{n}\t{x}\t{y}\t1"),
    "settings with units below": PLAIN + "\n[Info]\nModel,V-670\nStep,1 nm\nSpeed,400 nm/min\nWidth,2.0 nm\n",
    "a river gauge": "#\nagency\tday\tx\ty\n5s\t20d\t14n\t14n\n" + rows("USGS\t2024-01-0{n}\t{x}\t{y}"),
    "an end marker": PLAIN + ">>>>>End of spectrum<<<<<\n",
    "END under names": NAMED + "END\n",
    "padding at the end": PLAIN + "\0" * 40,
    "a log below": SPACED + "Loop took 1.5 s on 1 core for 8 steps\n\nWall clock: 0:00:01\n",
    "a long log below": SPACED + "".join(f"INFO wrote frame {n} to disk\n" for n in range(3000)),
    "settings below": NAMED + "\nOperator:,Ann\nGain:,5\nRate:,100\n",
    "lammps": LAMMPS_TOP + "   Step x y TotEng\n" + rows("  {n} {x} {y} -2.{n}") + LAMMPS_END,
    "a last column that no row fills": "x\ty\tComment\n" + rows("{x}\t{y}"),
    "summaries where no row fills the last column": NAMED.replace("y", "y,note") + "Mean,104.5,57.09\nSD,2.4,5.1\n",
    "a last column that one row fills": PLAIN.replace("y", "y,Comment").replace("53.8", "53.8,odd"),
    "met office": "Heathrow\nLocation 507800E 176700N, Lat 51.479 Lon -0.449, 25m amsl\n"
    "Missing data (more than 2 days missing in month) is marked by  ---.\n"
    "      x  mm      y    af     sun\n              degC  days   hours\n"
    + rows("    {x}   {n}   {y}     3     --").replace("64.4     3     --", "64.4     3     5.5  Provisional"),
    "knmi": "# BRON: KNMI\n# STN  LON(east)  LAT(north)\n# 260  5.180  52.100\n#\n# STN,x,   y\n# \n"
    + rows("  260,{x},   {y}"),
    "commented names and units": "# x y\n# s m\n" + rows("{x} {y}"),
    "eurostat": "freq,unit,geo\\TIME_PERIOD\tx \ty \n" + rows("A,00,P{n}\t{x} \t{y} "),
    "padding above": "Device: AB12\0\0\0\n" + PLAIN,
    "df": "Filesystem  1024-blocks x y Capacity Mounted on\n"
    + rows("/dev/sd{n}  900 {x} {y} {n}% /mnt/d{n}").replace("/d3", "/My Disk"),
    "ps": "USER PID x y STAT TIME COMMAND\n"
    + rows("root {n} {x} {y} Ss 0:0{n} sleep {n} --fast").replace("2 --f", "f"),
    "vmstat": (VMSTAT_TOP + rows(" 1  0  {x} {y}  3  {n}")).replace(" 1  0  105", VMSTAT_TOP + " 1  0  105"),
    "joined with their titles": "Survey\n" + PLAIN.replace("105,", "Survey\nx,y\n105,"),
    "joined with comments": "# day 1\n" + PLAIN.replace("105,", "\n# day 2\nX,Y\n105,"),
    "gnuplot blocks": "# x y\n" + rows("{x} {y}").replace("105 ", "\n\n# next block\n# x y\n105 "),
    "a comment of two words": SPACED.replace("  105", "\n# lamp changed\n  105"),
    "a list of channels above": "Channel,Gain,Offset\n1,2,0\n2,4,0\n\n" + PLAIN,
    "a setting of the table's width": "Range,0,10\nz,x,y\n" + rows("{n},{x},{y}").replace("1,101", "NA,101"),
    "settings under words": "Operator,Ann\nGain,5\nRate,100\nDepth,3\n\n" + NAMED,
    "a scope's settings, some as wide as its table": "Model,S2\n\nGate,off,off\nProbe,10,10\nUnits,V,V\nOffset,0,0\n"
    "Scale,2,0.5\nLabel,,\nk,x,y\n" + rows("{n},{x},{y}"),
    "a record about the site": "Source,Height,Zone\nMast,1820,-7\nk,x,y\n" + rows("{n},{x},{y}"),
    "facts about each series": "Title,Rate,Bills\nUnit,000,000\nType,Trend,Trend\nCount,8,8\nID,x,y\n"
    + rows("2024-01-0{n},{x},{y}"),
    "balances above": "Description,,Amount\nOpening,,5\nCredits,,240\nClosing,,245\n\nk,Description,x,y\n"
    + rows("{n},shop,{x},{y}"),
    "settings above a list": "Date,2024-01-05,\nGain,5,\nOperator,Ann,\nTemp,21.5,C\n" + NAMED,
    "a tibble": "# A tibble: 8 × 2\n      x     y\n  <int> <dbl>\n" + rows("{n}   {x}  {y}"),
    "remarks beside the first rows": "k;x;y;;Remarks\n"
    + rows("{n};{x};{y}").replace("50.0", "50.0;;one").replace("51.9", "51.9;;two").replace("53.8", "53.8;;three"),
    "many settings above a few rows": "Model,TDS\nLength,2500\nInterval,0.001\nTrigger,1250\nScale,0.5\nOffset,0\n"
    "Time base,0.01\nZero,0\nProbe,10\nDelay,0\n" + PLAIN,
    "joined with settings that differ": "Date,2024-01-05\n" + PLAIN.replace("105,", "Date,2024-01-06\nx,y\n105,"),
    "a comment between blocks": "# x y\n" + rows("{x} {y}").replace("105 ", "\n# after lunch\n105 "),
    "two last columns that no row fills": PLAIN.replace("y", "y,a,b"),
    "places in a tsv": "lat,lon\tx\ty\n" + rows("51.{n}234,0.{n}1234\t{x}\t{y}"),
    "a source with a comma": PLAIN + "\nSource: ONS, 2024\n",
    "a program's last words": NAMED + "Record count: 8\nDone.\n",
    "a word under every name": PLAIN.replace("y\n", "y\nIntensity,Intensity\n"),
    "a page break": SPACED.replace("  105", "\f\nx y\n  105"),
    "results below": PLAIN + "\nslope,2.07\nintercept,-159.3\n",
    "joined with end markers": PLAIN.replace("105,", "END\nx,y\n105,") + "END\n",
    "a log with commas below": PLAIN + "2024-03-05 10:12:44,120 INFO wrote 8 rows\n",
    "the time taken below": SPACED + "Elapsed 12.53\nDone.\n",
    "some units, then a rule": "  k    x     y\n       mg\n---  ---  ----\n" + rows("  {n}  {x}  {y}"),
    "matlab's comments": "% made by hand, twice\n% 1,2\n" + PLAIN,
    "a row commented out among names": NAMED.replace("s5,", "#s99,77,1\ns5,"),
    "names with a hash": NAMED.replace("s5,", "#5,").replace("s6,", "#general,"),
    "sar": "Linux 5.15 (web) \t03/05/2024 \t_x86_64_\t(4 CPU)\n\n10:00:01   CPU   x   y\n"
    + rows("10:0{n}:01   all   {x}   {y}"),
    "joined with their separators named": ("sep=;\n" + PLAIN.replace("105,", "sep=;\nx,y\n105,")).replace(",", ";"),
    "joined with their sources": "Report\n" + PLAIN.replace("105,", "\nSource: us\nReport\nx,y\n105,"),
    "a stamped log below": SPACED + "2024-03-01 10:00:01 INFO wrote 3 files\n",
    "a printed frame with its mean": "       x     y\n" + rows("{n}    {x}  {y}") + "mean 104.5  57.09\n",
    "numbered flats": NAMED.replace("s3,", "12,").replace("s5,", "#14,").replace("s6,", "a,").replace("s7,", "#a,"),
    "a commented header over tabs": "# x y\n" + rows("{x}\t{y}"),
    "a trailer": PLAIN + "TRAILER,8\n",
    "colours": NAMED.replace("s5,", "#ff8800,"),
    "a comment of three words among names": "# a comment\ns x y\n" + rows("s{n} {x} {y}"),
    "a bare hash above the header": "#\nk,x,y\n" + rows("{n},{x},{y}"),
    "a spreadsheet's error for a name": "k,x,y\n" + rows("{n},{x},{y}").replace("3,103", "#N/A,103"),
    "a sentence under spaced names": "s k x y\n" + rows("s{n} {n} {x} {y}") + "All figures are rounded up here\n",
    "a sentence under names": NAMED + "All figures are rounded up here\n",
    "a padded sentence under numbers": "k,x,y\n" + rows("{n},{x},{y}") + "Figures rounded,,\n",
    "a padded sentence after a gap": NAMED + ",,\nAll figures are rounded,,\n",
    "a setting under names": NAMED + "Operator: Ann\n",
    "words after a gap": "k,x,y\n" + rows("{n},{x},{y}") + "\nchecked,by,Ann\n",
    "a word after a gap under names": NAMED + "\nProvisional\n",
    "units under the first names": "x,y,z\nmg,%\n" + rows("{x},{y},{n}"),
    "no unit under the labels": "y,x,s\nm/s,s,\n" + rows("{y},{x},s{n}"),
    "a unit that is not known": "x,y\nmg,NTU\n" + rows("{x},{y}"),
    "names and units after a bare hash": "#x y\n#mg mV\n" + rows("{x} {y}"),
    "a setting as wide as the header": "Temp,21.5,C\ny,s,x\n" + rows("{y},s{n},{x}"),
    "a scope's segments": "WR8,412,Wave\nSegment,Time,Since\n#1,12-Mar-2024 10:11:12,0\n" + PLAIN,
    "a comment that names a column": SPACED.replace("  105", "\n# changed x\n  105"),
    "text between underlines": "=====  =====\nx      y\n=====  =====\n" + rows("{x}    {y}") + "=====  =====\n",
    "a quote in a comment": '# a 5" probe\n' + NAMED.replace("s5", '"s5"'),
    "thousands of comments above": "# a remark\n" * 9000 + PLAIN,
}


@pytest.mark.parametrize("name", ONE_TABLE)
def test_only_the_rows_are_fitted(cli, name):
    found = cli.json("fit -x x -y y", ONE_TABLE[name])
    assert (column(found), found["rows"], found["rows_dropped"]) == (close(BEST), 8, 0)


SECOND = "1,30,10\n2,20,25\n3,10,40\n"
TWO_TABLES = {
    "titled": (NAMED + ",,\nYearly figures,,\ns,x,y\n" + SECOND, 12),
    "titled with no gap": (NAMED + "Yearly\ns,x,y\n" + SECOND, 11),
    "titled like an end": (NAMED + "\nEnd of season\ns,x,y\n" + SECOND, 12),
    "other names": (NAMED + "k,x,z\n" + SECOND, 10),
    "no name in common": (PLAIN + "a,b\n30,10\n20,25\n10,40\n", 10),
    "the names swapped": (PLAIN + "y,x\n30,10\n20,25\n10,40\n", 10),
    "with units": (PLAIN + "\nt,v\ns,m/s\n30,10\n20,25\n10,40\n", 11),
    "wider": (PLAIN + "\nk,a,b\n" + SECOND, 11),
    "narrower": (NAMED + "a,b\n30,10\n20,25\n10,40\n", 10),
    "under a total and a note": (NAMED + "Total,836,456.7\nSource: us\n\nTable 2\nk,a,b\n" + SECOND, 14),
    "titled with no header": (PLAIN + "\nSecond run\n30,10\n20,25\n10,40\n", 12),
    "titled in a sheet, with no header": (NAMED + ",,\nSite B,,\n" + SECOND, 12),
    "gnuplot": ("# x y\n" + rows("{x} {y}") + "\n\n# x z\n30 10\n20 25\n10 40\n", 12),
    "gnuplot with no gap": ("# x y\n" + rows("{x} {y}") + "# t v\n30 10\n20 25\n10 40\n", 10),
    "gnuplot with units": ("# x y\n" + rows("{x} {y}") + "\n\n# t (s) v (V)\n30 10\n20 25\n10 40\n", 13),
    "a data set under a plain header": (PLAIN + "\n\n# t,v\n30,10\n20,25\n10,40\n", 12),
    "titled with a year": (NAMED + ",,\n2024,,\ns,x,y\n" + SECOND, 12),
    "named by years": (NAMED + "\nland,2022,2023\na,30,10\nb,20,25\nc,10,40\n", 11),
    "gnuplot, wider": ("# x y\n" + rows("{x} {y}") + "\n\n# k a b\n" + SECOND.replace(",", " "), 12),
}


@pytest.mark.parametrize("name", TWO_TABLES)
def test_two_tables_are_never_one(cli, name):
    data, line = TWO_TABLES[name]
    for options in ("", "--skip-bad-rows"):
        message = cli.error(f"fit {options}", data)
        assert f"at line 1 and another at line {line}\n" in message
        assert "--table" in message
    first = cli.json("fit --table 1 -x x -y y", data)
    assert (column(first), first["rows"], first["rows_dropped"]) == (close(BEST), 8, 0)
    second = cli.json("fit --table 2 -x " + ("2" if data.endswith((SECOND, "3 10 40\n", "c,10,40\n")) else "1"), data)
    assert (column(second), second["rows"]) == (close([55, -1.5]), 3)
    assert "has 2 tables" in cli.error("fit --table 3", data)


@pytest.mark.parametrize("names", [("name,score", "team,points"), ("name,value", "city,value")])
def test_two_lists_are_two_tables(cli, names):
    data = f"{names[0]}\nAnn,12\nBob,9\nCy,15\n\n{names[1]}\nRome,3\nOslo,5\nLima,4\nBern,8\n"
    assert "line 1 and another at line 6" in cli.error("fit -x 1", data)


@pytest.mark.parametrize("count", [8, 30_000])
@pytest.mark.parametrize("margin", ["", ","])
@pytest.mark.parametrize("heading", ["\nResults,,\n,1,2\n", ",,\n<>,1,2\n"])
@pytest.mark.parametrize("first", ["0:0{n}:00", "well {n}"])
def test_a_plate_readers_grid_is_another_table(cli, first, heading, margin, count):
    data = "t,x,y\n" + rows(first + ",{x},{y}") * (count // 8) + heading + "A,0.51,0.62\nB,0.48,0.55\n"
    data = "".join(margin + line for line in data.splitlines(keepends=True))
    assert "--table" in cli.error("fit -x x -y y", data)
    found = cli.json("fit -x x -y y --table 1", data)
    assert (column(found), found["rows"]) == (close(BEST), count)


def test_any_of_many_tables_can_be_chosen(cli):
    data = "".join(f"Run {n}\n{PLAIN}\n" for n in range(4))
    assert "line 2 and another at line 13" in cli.error("fit", data)
    assert "(1-23) above the table" in " ".join(cli.json("fit --table 3", data)["notices"])
    assert "the last starts at line 35" in cli.error("fit --table 5", data)


def long_table(count=30_000):
    xs, ys = list(range(count)), [(n * 7919) % 1000 + n // 100 for n in range(count)]
    return "s,x,y\n" + rows("s{n},{x},{y}", xs, ys), xs, ys


@pytest.mark.parametrize("heading", ["s,x,z\n", "\nLater\ns,x,y\n", "id,a,b\n"])
@pytest.mark.parametrize("options", ["-x x", "-x 'cat(y)' -y x --skip-bad-rows"])
def test_a_table_of_the_same_width_is_found_far_in(cli, heading, options):
    data = long_table()[0] + heading + SECOND * 500
    assert f"another at line {30_001 + heading.count(chr(10))}" in cli.error(f"fit {options}", data)


def test_a_late_table_is_found_where_no_column_is_plain_numbers(cli):
    data = "x,y\n" + rows("${x},{y}%") * 900 + "a,b\n$1,2%\n$2,3%\n"
    assert "another at line 7202" in cli.error("fit --skip-bad-rows", data)


def test_a_late_table_is_chosen_from_a_pipe():
    found = process("fit --table 2 -x x --format json", (long_table()[0] + "\nk,x,z\n" + SECOND).encode()).json
    assert (column(found), found["target"]) == (close([55, -1.5]), "z")


@pytest.mark.parametrize("row", ["ND,ND", "<0.1,<0.5", "BDL,n.d."])
def test_failed_readings_are_no_header(cli, row):
    for data, line in ((PLAIN.replace("y\n", f"y\n{row}\n"), 2), (PLAIN.replace("105,", f"{row}\n105,"), 6)):
        assert f'line {line}, column "x"' in cli.error("fit", data)
        found = cli.json("fit --skip-bad-rows", data)
        assert (found["target"], found["rows"], found["rows_dropped"]) == ("y", 8, 1)


@pytest.mark.parametrize("line", ["oops,bad", "lamp,off", "\nlamp,off", "\noops", "\nERROR: no reply"])
@pytest.mark.parametrize("count", [8, 30_000])
def test_a_damaged_line_is_no_second_table(cli, line, count):
    _, xs, ys = long_table(count)
    data = "x,y\n" + rows("{x},{y}", xs, ys).replace(f"\n{count - 3},", f"\n{line}\n{count - 3},")
    assert re.search(rf'line {count - 1 + line.count(chr(10))}(, column "x"| has 1 cell)', cli.error("fit", data))
    found = cli.json("fit --skip-bad-rows", data)
    assert (found["rows"], found["rows_dropped"]) == (count, 1)


def test_words_among_unordered_numbers_are_a_header_only_after_a_gap(cli):
    data = "x,y\n5,3\n1,9\n7,2\n{}lamp,off\n4,4\n2,8\n6,1\n"
    assert cli.json("fit --skip-bad-rows", data.format(""))["rows"] == 6
    assert "another at line 6" in cli.error("fit --skip-bad-rows", data.format("\n"))


LISTING = """total 96
drwxr-xr-x 2 root     root     20480 Jan  2 12:16 f0
drwxr-xr-x 3 root     root      4096 Jun 24  2025 f1
drwxr-xr-x 3 root     root      4096 Sep 22 04:45 f2
-rw-r--r-- 1 root     root       833 Feb 10  2023 f3
"""


def test_a_listing_of_files_is_one_table(cli):
    assert cli.json("fit -y c5 -x c2", LISTING)["rows"] == 4


def test_a_long_run_of_short_rows_is_dropped_and_counted(cli):
    found = cli.json("fit -x x --skip-bad-rows", NAMED.replace("s5,", "e,5\n" * 70 + "s5,"))
    assert (column(found), found["rows_dropped"]) == (close(BEST), 70)
    assert "70 lines (6-75)" in found["notices"][0]


def test_words_above_a_last_row_that_may_be_a_summary_are_no_note(cli):
    assert "line 9 has 1 cell" in cli.error("fit", NAMED.replace("s8", "the lamp was changed here\nMax"))


def test_a_row_like_a_header_of_small_numbers_is_data(cli):
    assert cli.json("fit --header", "0,1\n2,3\n0,1\n5,9\n\n")["rows"] == 3


@pytest.mark.parametrize(
    "data", ["od,s\n3,a\nOVER,b\n5,\n", "od,s\n3,a\nodd,b\n5,\n", "s,od,t\na,3,u\nb,OVER,v\nc,5,\n"]
)
def test_a_damaged_second_row_is_no_header(cli, data):
    assert 'line 3, column "od"' in cli.error("fit -y od -x row", data)


def test_a_wider_line_under_the_header_is_no_header(cli):
    assert "the header above it has 3" in cli.error("fit", PLAIN.replace("y\n", "y\nthe lamp, was, changed\n"))


def test_rows_above_a_repeated_header_are_no_preamble(cli):
    data = "y,x,code\n\n11,1,more,9,9\n11,1,more\ny,x,code\n20,4,5more\n7,7,more\n"
    assert "line 3" in cli.error("fit -y y -x x", data)


def test_words_in_a_labelled_row_are_no_header(cli):
    found = cli.json("fit -x x --skip-bad-rows", NAMED.replace("s5,", "s9,absent,sick\ns5,"))
    assert (found["rows"], found["rows_dropped"]) == (8, 1)


@pytest.mark.parametrize("end", ["10", "\n10\n", "1e", "109;66.0\n", "109,66,7\n"])
def test_a_damaged_last_row_is_no_note(cli, end):
    assert re.search(r"line 1[01] has \d cell", cli.error("fit", PLAIN + end))


def test_names_with_units_or_months_head_their_columns(cli):
    assert cli.json("fit -x 10mg", NAMED.replace("s,x,y", "s,10mg,20mg"))["target"] == "20mg"
    assert cli.json("fit -x 2", NAMED.replace("s,x,y", "s,Jan-24,Feb-24"))["rows"] == 8


def test_a_repeated_header_of_years_is_no_row(cli):
    data = "land,1990,2020\n" + rows("s{n},{x},{y}") * 200
    assert cli.json("fit -x 1990", data + data)["rows"] == 3200
    assert "another at line 1602" in cli.error("fit -x 1990", data + data.replace("1990", "1991"))


def test_skipped_lines_are_told_by_number_and_briefly(cli):
    assert "line 4 " in cli("fit -x x", "k,x,y\n" + rows("{n},{x},{y}").replace("3,103", "#3,103")).err
    notice = cli.json("fit", "x,y\n" + rows("{x},{y}\n# checked") * 500)["notices"][0]
    assert notice == "data.csv: skipped 4,000 lines (3, 5, 7, ...) marked # as comment"


def test_an_empty_file_among_several(cli):
    cli.write("", "empty.csv")
    assert cli.estimates("empty.csv", PLAIN) == close(BEST)


@pytest.mark.parametrize("end", ["Smith, John,7,19.2\n", "The Lord of the Ri"])
def test_a_damaged_last_row_with_a_label_is_no_note(cli, end):
    assert "line 10 has" in cli.error("fit", NAMED + end)


def test_a_second_table_under_the_next_year(cli):
    assert "another at line 13" in cli.error("fit", "2023,\n" + PLAIN + ",\n2024,\n" + PLAIN)


def test_a_first_row_with_a_remark_is_a_row(cli):
    assert cli.json("fit", rows("{x} {y}").replace("50.0", "50.0 # redone at 5"))["rows"] == 8


def test_a_row_with_no_numbers_may_have_a_level_that_is_a_name(cli):
    found = cli.json("fit -x x", "sex,smoker,x,y\n" + rows("f,no,{x},{y}").replace("f,no,105", "m,smoker,,\nf,no,105"))
    assert (found["rows"], found["rows_dropped"]) == (8, 1)


@pytest.mark.parametrize("data", [PLAIN, SPACED])
def test_under_a_plain_header_a_comment_between_runs_is_a_comment(cli, data):
    assert cli.json("fit", data + "\n\n# second run\n" + data.partition("\n")[2])["rows"] == 16


LONG = 40
ABOVE_A_LONGER_TABLE = {
    "the same names": (NAMED, "\nLater\ns,x,y\n"),
    "most names shared": ("s,x\na,1\nb,2\n", "\ns,x,y\n"),
    "one name shared": ("s,u,v\na,1,5\nb,2,7\n", "\ns,x,y\n"),
    "other names, with labels": (NAMED.replace("s,x,y", "t,u,v"), "\ns,x,y\n"),
    "narrower, with labels": ("t,u,v,w\n" + rows("t{n},{x},{y},{n}"), "\ns,x,y\n"),
    "shares": ("t,u,v\n" + rows("% t{n},{x},{y}"), "\ns,x,y\n"),
    "numbers alone": (PLAIN.replace("x,y", "u,v"), "\ns,x,y\n"),
}


@pytest.mark.parametrize("name", ABOVE_A_LONGER_TABLE)
def test_a_table_above_a_longer_one_is_no_preamble(cli, name):
    first, heading = ABOVE_A_LONGER_TABLE[name]
    data = first + heading + rows("s{n},{x},{y}", range(LONG), range(LONG))
    assert "a table at line 1 and another" in cli.error("fit", data)
    assert cli.json("fit --table 2", data)["rows"] == LONG


def test_gnuplot_blocks_whose_comments_are_no_header(cli):
    data = "# Columns: x y\n" + rows("{x} {y}") + "\n\n# Columns: t v\n30 10\n20 25\n10 40\n"
    assert "another at line 13" in cli.error("fit", data)


def test_a_label_with_no_values_is_a_row_or_a_section_where_others_are_like_it(cli):
    assert cli.json("fit -x x", NAMED.replace("s5,", ",,\ns9,,\ns5,"))["rows"] == 8
    sections = NAMED.replace("s1,", "North,,\ns1,").replace("s5,", ",,\nSouth,,\ns5,")
    assert cli.json("fit -x x", sections)["rows"] == 8


@pytest.mark.parametrize("end", ["\nND,5.1\n", "oops,5.1\n", "End,19\n", "*109,66.0\n", "\n?x,66.0\n"])
def test_a_last_row_with_a_bad_cell_is_no_result(cli, end):
    assert 'column "x"' in cli.error("fit", PLAIN + end)


@pytest.mark.parametrize("end", ["\nchecked\n", "all values were checked\n"])
def test_notes_under_a_single_column(cli, end):
    assert cli.json("fit -x row", "y\n" + rows("{y}") + end)["rows"] == 8
    assert '"checked" is not a number' in cli.error("fit -x row", "y\n" + rows("{y}") + "checked\n")


@pytest.mark.parametrize(
    ("data", "options", "remark"),
    [
        (rows("{x},{y}"), "", "found no header"),
        ("x,y\n" + rows("s{n},{n},{y}"), "", "as row names"),
        ("land,2022,2023\n" + rows("s{n},{x},{y}"), "", "took line 1 as the header"),
        (TWO_TABLES["other names"][0], "--table 1", "stopped after line 9"),
        (NAMED.replace("s3", "Total"), "", 'kept the "Total" row on line 4'),
        ("Title\n" + PLAIN.replace("y\n", "y\ns,m\n# ok\n"), "", "line 1 above the table; skipped line 3 under"),
        ("Title\n" + PLAIN.replace("y\n", "y\ns,m\n# ok\n"), "", "skipped line 4 marked #"),
        (ONE_TABLE["thousands of comments above"], "", "9,000 lines (1-9000) above"),
    ],
)
def test_each_decision_is_told(cli, data, options, remark):
    assert remark in cli(f"fit {options}", data).err


def test_without_a_header_lines_of_names_are_rows(cli):
    found = cli.json("fit --no-header --skip-bad-rows", "# a,b\n" + PLAIN)
    assert (found["rows"], found["rows_dropped"]) == (8, 1)


def test_settings_between_joined_files_are_no_rows_where_their_names_go_unread(cli):
    part = "Gain,{}\n" + PLAIN
    data = "".join(map(part.format, range(400)))
    assert cli.json("fit -x row -y y", data)["rows"] == 3200


@pytest.mark.parametrize("top", ["0,1", "1,2"])
def test_column_numbers_over_fractions_are_asked_about_unless_they_start_a_series(cli, top):
    assert "header or a row" in cli.error("fit", f"{top}\n7.5,2.5\n3.5,4.5\n9.5,1.5\n")
    assert cli.json("fit", f"{top}\n1.5,2.5\n2.5,4.5\n3.5,5.5\n4.5,6.5\n2.5,4.1\n")["rows"] == 6


def test_a_name_may_start_with_a_number_sign(cli):
    assert cli.json("fit", PLAIN.replace("x", "# of rooms"))["coefficients"][1]["term"] == "# of rooms"


def test_results_beside_the_table_are_not_chosen_by_default(cli):
    data = ("x,y,,,\n" + rows("{x},{y},,,")).replace("51.9,,,", "51.9,,slope,2.07").replace("53.8,,,", "53.8,,R2,0.99")
    found = cli.json("fit", data)
    assert (column(found), found["rows"]) == (close(BEST), 8)
    assert "c5 (beside the table)" in " ".join(found["notices"])


def test_a_second_column_is_never_beside_the_table(cli):
    assert column(cli.json("fit", "x,,\n" + rows("{x},,{y}"))) == close(BEST)


def test_a_comment_with_commas_is_no_header_over_decimal_commas(cli):
    assert column(cli.json("fit", "# x,y,z\n" + rows("{x},0 {y}").replace(".", ","))) == close(BEST)


def test_spaces_in_a_label_do_not_outweigh_a_header_with_commas(cli):
    data = "run,y\nrun 1 10:00,1\nrun 1 11:00,2\nrun 2 12:00,4\n"
    assert cli.json("fit -x row -y y", data)["rows"] == 3


def test_a_chunk_with_gaps_is_freed_at_once_so_that_memory_stays_flat(cli):
    data = "x,y\n" + "".join(f"{x},{x * x}\n\n# a comment\n" for x in range(50))
    gc.collect()
    gc.disable()
    try:
        assert cli.json("fit", data)["rows"] == 50
        assert not [each for each in gc.get_objects() if type(each) is ChunkLines]
    finally:
        gc.enable()
