import bz2
import gzip
import os
import select
import sys
from datetime import date
from decimal import Decimal

import openpyxl
import pyarrow as pa
import pyarrow.parquet
import pytest

from fitcli import limits
from fitcli.data.sources import open_stream
from tests.support import LINE, close, column, process

PACKERS = {"gzip": gzip.compress, "bz2": bz2.compress, "zstd": lambda data: pa.compress(data, "zstd", asbytes=True)}
BEST = close([1.4, 0.8])


@pytest.mark.parametrize("pack", PACKERS.values(), ids=PACKERS)
def test_compressed_whole_in_parts_and_cut_off(cli, pack):
    data = LINE.encode()
    assert column(process("fit --format json", pack(data[:9]) + pack(data[9:])).json) == BEST
    packed = pack(data + b"".join(b"%d,%d\n" % (n, n * n % 977) for n in range(200_000)))
    for size in (len(packed) // 2, len(packed) - 3):
        assert "cut off" in cli.error("fit", packed[:size])


@pytest.mark.parametrize("position", [10, 40, 3000, -6, -1])
def test_a_changed_byte_in_a_gzip_file_is_found(cli, position):
    packed = bytearray(gzip.compress(LINE.encode() + b"".join(b"%d,%d\n" % (n, n * n % 977) for n in range(3000))))
    packed[position] ^= 0x06
    assert "damaged" in cli.error("fit", bytes(packed))


@pytest.mark.parametrize(
    ("encoding", "option"), [("utf-16", ""), ("utf-32", ""), ("utf-8-sig", ""), ("cp1252", "--encoding cp1252")]
)
def test_encodings(cli, encoding, option):
    assert cli.estimates(f"-x größe {option}", LINE.replace("x", "größe").encode(encoding)) == BEST


def test_undecodable_bytes_matter_only_where_needed(cli):
    data = "città,größe,x,y\nForlì,1,0,1\nRoma,2,1,3\nRoma,1,3,3\nRoma,7,4,5\n".encode("cp1252")
    assert cli.estimates("-x x", data) == BEST
    for options in ("", "-x größe", "-x 1"):
        assert "--encoding" in cli.error(f"fit {options}", data)
    assert "--encoding" in cli.error("fit -x c", "c,y\nRoma,1\nForlì,2\n".encode("cp1252"))


@pytest.mark.skipif(sys.platform == "win32", reason="its pipes can't be selected")
def test_non_blocking_input_is_waited_for(monkeypatch):
    reading, writing = os.pipe()
    os.set_blocking(reading, False)
    parts, wait = [b"x,y\n0,", b"1\n"], select.select

    def write_while_waited_for(*arguments):
        os.write(writing, parts.pop(0)) if parts else os.close(writing)
        return wait(*arguments)

    monkeypatch.setattr(select, "select", write_while_waited_for)
    with open(reading) as stdin:
        monkeypatch.setattr(sys, "stdin", stdin)
        assert open_stream("-").read(100) == b"x,y\n0,1\n"


def test_parquet(cli):
    columns = {
        "x": pa.array([0, 1, None, 3, 4], pa.int16()),
        "day": [date(1970, 1, 1 + n) for n in (0, 1, 2, 3, 4)],
        "text": ["0,0", "1,0", None, "3,0", "4,0"],
        "city": pa.array(["a", "b", "a", "a", "b"]).dictionary_encode(),
        "nested": [[1]] * 5,
        "y": [Decimal("1.0"), Decimal("3.0"), None, Decimal("3.0"), Decimal("5.0")],
    }
    pyarrow.parquet.write_table(pa.table(columns), "t.parquet", row_group_size=2)
    for name in ("x", "day", "text"):
        assert cli.estimates(f"t.parquet -x {name} --save m.json") == BEST
    assert cli.estimates("t.parquet -x city") == close([2, 2])
    assert cli("predict m.json t.parquet").out.splitlines()[2].startswith('1,1970-01-02,"1,0",b,[1],3.0,2.')
    content = (cli.folder / "t.parquet").read_bytes()
    assert column(process("fit -x x --format json", content).json) == BEST
    assert "cut off" in cli.error("fit", content[:-20])


def test_workbook(cli):
    book = openpyxl.Workbook()
    book.active.append(["Read me"])
    sheet = book.create_sheet("Data")
    for row in [[], [None, "Survey"], [None, "day", "x", 2020]]:
        sheet.append(row)
    for x, y in ((0, 1), (1, 3.0), (2, "#DIV/0!"), (3, 3), (4, 5)):
        sheet.append([None, date(1970, 1, 1 + x), x, y])
    book.save("t.xlsx")
    for options in ("-x x", "-x day --sheet data", "-x x -y 2020 --sheet 2"):
        assert cli.estimates(f"t.xlsx {options}") == BEST
    assert '"Data"' in cli.error("fit t.xlsx --sheet other", code=2)
    assert "damaged" in cli.error("fit", (cli.folder / "t.xlsx").read_bytes()[:-200])


def test_a_later_file_follows_an_earlier_ones_marks(cli):
    cli.write("x\ty\n", "empty.tsv"), cli.write("x\ty\n1.000,0\t1\n2.000,0\t2\n", "a.tsv")
    assert cli.estimates("empty.tsv a.tsv", "x\ty\n4.000\t4\n") == close([0, 0.001])


def test_several_files_are_matched_by_name(cli):
    cli.write("x,y\n0,1\n1,3\n", "a.csv"), cli.write(gzip.compress(b"Y;note;X\n3,0;a;3\n5;b;4\n"), "b.gz")
    assert cli.estimates("a.csv b.gz") == BEST
    assert 'data.csv has no column "x"' in cli.error("fit a.csv", "z,y\n1,2\n")
    assert 'data.csv, line 3, column "y"' in cli.error("fit a.csv", "x,y\n1,2\n2,?!\n")
    assert "nowhere.csv" in cli.error("fit a.csv nowhere.csv")


@pytest.mark.parametrize(
    ("options", "make", "code"),
    [
        ("fit", lambda: "x,y\n1,2\n" + "9" * (limits.LINE_BYTES + 1), 1),
        ("fit", lambda: "1," * limits.COLUMNS + "1\n", 1),
        ("fit --degree 50", lambda: "1," * 60 + "1\n", 2),
        ("fit -x g", lambda: "g,y\n" + "".join(f"g{n},1\n" for n in range(limits.LEVELS + 1)), 1),
        ("sweep --param theta0 --param theta1 --steps 100000", lambda: LINE, 2),
    ],
    ids=["line", "columns", "terms", "levels", "points"],
)
def test_past_a_limit_the_refusal_names_it(cli, options, make, code):
    assert "limit" in cli.error(options, make(), code)
