"""Properties of delimited text that hold in any dialect, and whatever the size of the chunks."""

import csv
import io
import re

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fitcli import threads
from fitcli.commands.fit import fit
from fitcli.data.cells import numbers
from fitcli.data.cells.shapes import Cells, binary_list
from fitcli.data.formats import delimited
from fitcli.data.formats.delimited import DelimitedReader, TextParser
from fitcli.data.layout import bitmaps, table_layout
from fitcli.data.layout.records import Chunk, Punctuation, Records, find_quotes
from fitcli.data.options import ReadOptions
from fitcli.data.sources import Stream
from fitcli.dataset import pages
from fitcli.errors import FitError
from fitcli.options.commands import FitOptions, GroupOptions
from fitcli.options.option import checked, declared
from fitcli.options.spec import Source
from tests.data.layout.test_gaps import ONE_TABLE
from tests.data.layout.test_header import SAME
from tests.support import REFERENCE, close, exact_fit, floats, table

STYLES = {
    "plain": lambda value: f"{value:.2f}",
    "exponent": lambda value: f"{value:.8e}",
    "thousands": lambda value: f"{value:,.2f}",
    "currency": lambda value: f"${value:,.2f}",
    "percent": lambda value: f"{value:.2f}%",
    "minus": lambda value: f"{value:.2f}".replace("-", "−"),
    "spaces": lambda value: f"{value:,.2f}".replace(",", "\u00a0"),
}


def fitted(block_bytes, table=None, family=None, **wording):
    source = Source(("data.csv",), ReadOptions(block_bytes=block_bytes, table=table))
    given = checked(declared(FitOptions, GroupOptions), {**wording, "family": family})
    return fit(source, given, wants_plots=False, wants_model=False).fits[0]


@settings(max_examples=300)
@given(st.data())
def test_a_random_table_in_a_random_dialect(cli, data):
    def choose(*options):
        return data.draw(st.sampled_from(options))

    random = np.random.default_rng(data.draw(st.integers(0, 999)))
    values = (random.normal(size=(choose(5, 12, 40), 3)) * choose(3, 5000)).round(2)
    marks = choose({}, {44: ".", 46: ","})
    styles = [choose(*STYLES.values()) for _ in range(3)]
    notes = choose(["ok"], ["a, b", 'say "hi"', "two\nlines", "x;y", "é"])
    rows = [
        [notes[n % len(notes)], *(style(v).translate(marks) for style, v in zip(styles, row, strict=True))]
        for n, row in enumerate(values)
    ]
    sums, counts = values.sum(axis=0), np.full(3, len(values))
    if choose(False, True):
        rows.insert(2, ["gap", choose("", "NA", "#N/A"), *rows[0][2:]])
        sums[1:] += values[0, 1:]
        counts[1:] += 1
    above = choose([], [["A title"], []], [["# exported today"]], [["Gain", "5"], ["Mode", "fast"], []])
    units = choose([], [["", "m", "kg", "s"]])

    def summary(label, numbers):
        return [label, *(style(v).translate(marks) for style, v in zip(styles, numbers.round(2), strict=True))]

    statistics = [summary("Mean", sums / counts), summary("Max", values.max(axis=0))]
    second = [[], ["Another table"], ["note", "c", "d", "z"], *rows[:2]]
    below = choose([], [[""] * 4] * 2, [summary("Total", sums)], statistics, [["End of data"]], second)
    text = io.StringIO()
    dialect = {"delimiter": choose(",", ";", "\t", "|"), "lineterminator": choose("\n", "\r\n")}
    csv.writer(text, quoting=choose(csv.QUOTE_MINIMAL, csv.QUOTE_ALL), **dialect).writerows(
        [*above, ["note", "a", "b", "y"], *units, *rows, *below]
    )
    cli.write(text.getvalue().encode(choose("utf-8", "utf-8-sig", "utf-16")))
    if below is second:
        with pytest.raises(FitError, match="and another"):
            fitted(None)
    found = fitted(choose(1, 50, None), table=1 if below is second else None)
    assert found.rows == len(values)
    assert found.table[:, 0].tolist() == close(floats(exact_fit(values.T[:2], values[:, 2])[0]))


@pytest.mark.parametrize("name", ONE_TABLE)
def test_what_lies_around_a_table_does_not_depend_on_blocks(cli, name):
    cli.write(ONE_TABLE[name])
    whole, small = (fitted(size, target="y", features=("x",)) for size in (None, 1))
    assert (small.table.tolist(), small.notices) == (whole.table.tolist(), whole.notices)


OTHER_LINES = {
    "above": ["A title", "Gain,5", "# exported", ""],
    "among": ["", ",,", "# checked", "#7", "site,x,y", "e,5", "e,5,6,7"],
    "below": ["", "# the end", "Source: a survey", ">>>>> End <<<<<"],
}


@settings(max_examples=250)
@given(st.data())
def test_every_line_is_used_dropped_or_skipped_by_number(monkeypatch, data):
    monkeypatch.setattr(table_layout, "_MOST_SPANS", 10_000)
    random = np.random.default_rng(data.draw(st.integers(0, 9999)))

    def some(place, most):
        lines = random.choice(OTHER_LINES[place], random.integers(most + 1))
        may_run_on = place != "above" and "e,5" not in ",".join(lines)  # many like rows would be a table
        return np.repeat(lines, random.choice([1, 1, 50] if may_run_on else [1], len(lines))).tolist()

    lines, used = [*some("above", 3), "site,x,y"], []
    header, xs = len(lines), random.integers(1, 999, data.draw(st.sampled_from([9, 40, 1300]))).tolist()
    for n, x in enumerate(xs):
        lines += some("among", 3) if n > 1 and random.random() < 3 / len(xs) else []
        lines.append(f"s{n},{x},{2 * x}")
        used.append(len(lines))
    summaries = [f"Total,{sum(xs)},{2 * sum(xs)}", f"Mean,{np.mean(xs):.2f},{2 * np.mean(xs):.2f}"]
    lines += summaries[: random.integers(3)] + some("below", 3)
    options = ReadOptions(skip_bad_rows=True, block_bytes=data.draw(st.sampled_from([40, 700, None])))
    reader = DelimitedReader(Stream(io.BytesIO("\n".join(lines).encode()), "data"), options)
    parts = [reader.parse(piece, {1: pa.int64()}) for piece in reader.pieces([1])]
    read = [line for part in parts for line in part.lines if lines[line - 1] != ",,"]
    told = [
        line
        for remark in reader.all_remarks()
        for first, last in re.findall(r"(\d+)(?:-(\d+))?", re.sub(r"[\d,]+ lines", "", remark))
        for line in range(int(first), int(last or first) + 1)
    ]
    assert read == used
    assert sorted([header, *used, *told]) == [number for number, line in enumerate(lines, 1) if line.strip(",")]
    assert sum(part.ragged for part in parts) == sum(line.startswith("e,") for line in lines)


@pytest.mark.parametrize("name", SAME)
def test_blocks_as_small_as_one_row(cli, name):
    cli.write(SAME[name])
    whole, small = fitted(None), fitted(1)
    assert (small.table.tolist(), small.rows, small.rows_dropped, small.notices) == (
        whole.table.tolist(),
        4,
        0,
        whole.notices,
    )


@pytest.mark.parametrize(
    "model", [{"target": "y", "features": ("poly(x,3)+city",), "weights": "w"}, {"target": "won", "family": "logistic"}]
)
def test_no_digit_depends_on_blocks_or_threads(cli, monkeypatch, model):
    header, _, rows = (REFERENCE / "survey.csv").read_text().partition("\n")
    cli.write(header + "\n" + rows * 1500)
    for name in ("PAGE_NUMBERS", "KEPT_PAGE_NUMBERS", "SORTED_PAGE_NUMBERS"):
        monkeypatch.setattr(pages, name, 1 << 16)
    tables, made, make = [], [], pages.Pager._page
    monkeypatch.setattr(pages.Pager, "_page", lambda *args, **keys: made.append(1) or make(*args, **keys))
    for count, block_bytes in ((1, None), (3, 77_777), (8, 1 << 20)):
        monkeypatch.setattr(threads, "thread_count", lambda count=count: count)
        tables.append(fitted(block_bytes, **model).table.tolist())
    assert len(made) >= 3 * 8
    assert tables[0] == tables[1] == tables[2]


@pytest.mark.parametrize("block_bytes", [1, 999, None])
def test_an_error_names_the_same_line_whatever_the_blocks(cli, block_bytes):
    cli.write(table(note=['"a\nb"', "c"] * 400, x=range(800), y=[*range(799), "oops"]).replace("c,401", "\nc,401"))
    with pytest.raises(FitError, match='line 1202, column "y": "oops"'):
        fitted(block_bytes)


PIECES = [
    *'0159.,;\t|"#-e% \n\n\n\r',
    "x",
    "y",
    "NA",
    "Total",
    "2024-01-31",
    "1/2/24",
    "1,234",
    "\udce9",
    "€",
    "sep=;",
    "1,2\n",
    "3,4.5\n",
    *("Mean", "SD", "Max", "ND", "END", "\0", "a,b\n", "# x z\n", "---", "Title\n", " COMMAND\n", "12ms"),
    *("25%", "Q1", "All,", "Elapsed ", "% ", "#a", "    ", "2022.1", "1:23.4", "c,3,7\n"),
]


@settings(max_examples=600)
@given(
    st.sampled_from(["", "x,y\n", "x;y\n1;2\n", "x y\n", "n,x,y\na,1,2\nb,2,5\n"]),
    st.lists(st.sampled_from(PIECES), max_size=30),
    st.sampled_from(
        ["fit", "fit --skip-bad-rows", "fit -x 1", "fit --no-header", "fit --header", "fit --table 2", "predict m.json"]
    ),
)
def test_any_text_gives_a_result_or_a_clear_error(cli, start, pieces, command):
    if not (cli.folder / "m.json").exists():
        cli.json("fit --save m.json", "x,y\n1,2\n2,4\n3,5\n")
    outcome = cli(f"{command} --format csv", (start + "".join(pieces)).encode("utf-8", "surrogateescape"))
    assert outcome.out if outcome.code == 0 else "error: " in outcome.err


@settings(max_examples=300)
@given(st.lists(st.text("0123456789.,-+eE $%()−'", max_size=9), min_size=1, max_size=8), st.sampled_from(numbers.MARKS))
def test_cells_read_in_bulk_agree_with_python(texts, mark):
    found = numbers.read_numbers(Cells.of(binary_list([text.encode() for text in texts])), mark)
    for text, value in zip(texts, found.tolist(), strict=True):
        assert numbers.read_number(text, mark) == (None if np.isnan(value) else value)
        try:
            plain = float(text.translate({44: ".", 46: ","} if mark == "," else {}))
        except ValueError:
            continue
        assert value == plain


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
