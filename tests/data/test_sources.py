"""Compression, encodings and pipes."""

import bz2
import gzip
import os
import select
import sys

import pyarrow as pa
import pyarrow.parquet
import pytest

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
