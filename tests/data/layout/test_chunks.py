"""A pipe that stalls: a live reader hands over the rows that have arrived, and any other waits."""

import io
import subprocess
import threading

import pyarrow as pa
import pytest

from fitcli.data.formats.delimited import DelimitedReader
from fitcli.data.options import ReadOptions
from fitcli.data.sources import Stream
from tests.support import LINE, PROGRAM, close


class Trickle(Stream):
    """Each wait brings one more packet."""

    def __init__(self, packets):
        super().__init__(Stream(io.BytesIO("".join(packets).encode()), "a pipe"), "stdin")
        self.packets, self.waits = list(packets), 0

    def readinto_arrived(self, buffer, patience):
        self.waits += 1
        return self.readinto(buffer[: len(self.packets.pop(0))]) if self.packets else 0


def answers(packets, live=True):
    """The values of x in each piece, with the number of waits after which it came."""
    stream = Trickle(packets)
    reader = DelimitedReader(stream, ReadOptions(live=live))
    at = [column.name for column in reader.columns].index("x")
    found = (reader.parse(piece, {at: pa.binary()}).batch.column(0).to_pylist() for piece in reader.pieces([at]))
    return [(stream.waits, b" ".join(cells).decode()) for cells in found if cells]


@pytest.mark.parametrize(
    ("packets", "expected"),
    [
        (["x,y\n1,2\n", "2,3\n", "3,4\n4,5\n"], [(1, "1"), (2, "2"), (3, "3 4")]),
        (["x,y\n", "1,", "2\n2,3", "\n"], [(3, "1"), (4, "2")]),
        (["x\r\n1\r", "\n2\r\n"], [(2, "1 2")]),
        (["Log\n", "Gain,5\n", "x,y,z\n", "s,m,m\n", "1,2,3\n", "2,3,4\n"], [(5, "1"), (6, "2")]),
        (["x,later\n1,\n", "2,\n", "# a remark\n", "3,5\n"], [(1, "1"), (2, "2"), (4, "3")]),
        (["x\nRome\n", "Oslo\n"], [(1, "Rome"), (2, "Oslo")]),
        (["key,x\nRome,1\n", "Oslo,2\n"], [(1, "1"), (2, "2")]),
        (["site,x\nRome,1\n", "Oslo,NA\n", "Lima,2\n"], [(1, "1"), (2, "NA"), (3, "2")]),
        (['site,x,y\na,1,1\n"b\n', 'c",2,2\n'], [(1, "1"), (2, "2")]),
        (["s,x,y\na,1,1\nb,2,2\n", "Max,3,9\n", "c,4,4\n", "Total,10,16\n"], [(1, "1 2"), (3, "3 4")]),
    ],
)
def test_each_row_is_handed_over_as_it_comes(packets, expected):
    assert answers(packets) == expected


def test_only_a_live_reader_follows_the_timing():
    assert answers(["x,y\n1,2\n", "2,3\n"], live=False) == [(0, "1 2")]


def test_predict_answers_while_the_pipe_is_open(cli):
    cli.json("fit --save m.json", LINE)
    with subprocess.Popen([*PROGRAM, "predict", "m.json"], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as predict:
        watchdog = threading.Timer(60, predict.kill)
        watchdog.start()
        predict.stdin.write(b"x\n")
        answers = []
        for x in (1, 2, 3):
            predict.stdin.write(b"%d\n" % x)
            predict.stdin.flush()
            if x == 1:
                predict.stdout.readline()
            answers.append(float(predict.stdout.readline().split(b",")[1]))
        watchdog.cancel()
    assert answers == close([2.2, 3, 3.8])
