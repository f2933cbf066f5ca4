"""Finding a few cells of each row gives what Arrow gives when it splits them all."""

import csv
import io

import numpy as np
import pyarrow as pa
from hypothesis import given, settings
from hypothesis import strategies as st

from fitcli.data.formats import delimited
from fitcli.data.formats.delimited import TextParser
from fitcli.data.layout import bitmaps
from fitcli.data.layout.records import Chunk, Punctuation, Records, find_quotes
from fitcli.data.options import ReadOptions
from tests.support import close

CELLS = {
    pa.float64(): ["1.5", "-2e-3", "0.1234567890123456789", "7", "+3", ".5", "inf"],
    pa.int64(): ["0", "-12", "123456789012345678", "007"],
    pa.binary(): ["a", "b,c", 'say "hi"', "é", "x" * 150, "#1", "two\nlines"],
    pa.dictionary(pa.int32(), pa.binary()): ["north", "NA", "a;b", ""],
    pa.timestamp("us"): ["2024-01-31", "2024-02-01 10:00:00.25"],
}
ODD_CELLS = ["", "NA", " 5", "nan", "oops", "1,5", "1e", "9" * 20]


def contents(batch):
    if batch is None:
        return None
    return batch.schema, [repr(column.to_pylist()) for column in batch.columns]


@settings(max_examples=400)
@given(st.data())
def test_every_route_gives_the_same_batch(monkeypatch, data):
    random = np.random.default_rng(data.draw(st.integers(0, 9999)))

    def choose(options):
        return options[random.integers(len(options))]

    width, odd_share = choose([2, 3, 9, 70]), choose([0, 0, 0.03, 0.3])
    kinds = [choose(list(CELLS)[: choose([2, 5])]) for _ in range(width)]
    rows = [
        [choose(ODD_CELLS if random.random() < odd_share else CELLS[kind]) for kind in kinds]
        for _ in range(choose([1, 4, 30]))
    ]
    if random.random() < 0.2:  # the count of separators stays right
        rows[0].append(rows[-1].pop())
    between, text = choose(",;\t"), io.StringIO()
    quoting = choose([csv.QUOTE_MINIMAL, csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
    csv.writer(text, delimiter=between, lineterminator=choose(["\n", "\r\n"]), quoting=quoting).writerows(rows)
    wanted = dict.fromkeys(choose([0, width - 1, random.integers(width)]) for _ in range(choose([1, 3])))
    types, mark = {int(at): kinds[at] for at in wanted}, choose("..,")
    chunk = Chunk(text.getvalue().encode(), 1, text.getvalue().count("\n"))
    monkeypatch.setattr(delimited, "FEWEST_BYTES", 0)
    for na in ((), ("unused",)):  # with --na, cells are gathered rather than cast
        batches = []
        for share in (0, 1):
            monkeypatch.setattr(delimited, "FEW_COLUMNS", share)
            batches.append(contents(TextParser(between, width, ReadOptions(na=na)).read(chunk, types, mark)))
        assert batches[0] == batches[1]


@given(st.lists(st.booleans(), min_size=1, max_size=40), st.sampled_from([1, 5, 200]))
def test_marks_are_counted_and_found(flags, spacing):
    mask = np.zeros(len(flags) * spacing + 1, bool)
    mask[::spacing] = [*flags, True]
    words, places, everywhere = bitmaps.pack(mask), np.flatnonzero(mask), np.arange(len(mask))
    marks = bitmaps.Marks(words)
    assert bitmaps.places(words).tolist() == marks.nth(np.arange(len(places))).tolist() == places.tolist()
    assert marks.before(everywhere).tolist() == (np.cumsum(mask) - mask).tolist()
    assert marks.next_from(everywhere).tolist() == places[np.searchsorted(places, everywhere)].tolist()
    assert bitmaps.are_set(bitmaps.between_pairs(words), everywhere).tolist() == (np.cumsum(mask) % 2 == 1).tolist()


@settings(max_examples=300)
@given(st.lists(st.sampled_from(['"', '"a"', ",", "\n", "\r\n", "b", " ", '""', "c" * 61]), max_size=12))
def test_quotes_that_are_called_plain_split_as_csv_does(pieces):
    data = ("".join(pieces) + "\n").encode()
    if Punctuation.of(data, ",").has_plain_quotes(data):
        widths = [len(row) or 1 for row in csv.reader(io.StringIO(data.decode(), newline=""), strict=True)]
        assert Records(Chunk(data, 1, 0), ",").widths.tolist() == widths
        assert not find_quotes(data, ",").loose


def wide_log(damage=""):
    lines = [f'{n},"GET /a,b#c",' + "7," * 27 + f"{3 * n + 2}\r\n" for n in range(9000)]
    lines[8000] = damage + lines[8000]
    return "x,path," + "".join(f"c{n}," for n in range(27)) + "y\r\n" + "".join(lines)


def test_a_few_columns_of_a_log(cli):
    assert cli.estimates("-x x -y y --na unused", wide_log()) == close([2, 3])
    assert cli.estimates("-x x -y y", wide_log()) == close([2, 3])
    assert "line 8002 has 31 cells" in cli.error("fit -x x -y y", wide_log("5,"))
    assert '"0x8000" is not a number' in cli.error("fit -x x -y y", wide_log("0x"))
    assert cli.json("fit -x c3 -y y --no-intercept", wide_log("#"))["rows"] == 8999
