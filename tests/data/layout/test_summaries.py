"""Rows that sum up other rows are skipped, and rows that only look like them are not."""

import io
import statistics

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fitcli.data.formats.delimited import DelimitedReader
from fitcli.data.layout import summaries
from fitcli.data.options import ReadOptions
from fitcli.data.sources import Stream
from tests.data.formats.test_delimited import fitted
from tests.data.layout.test_gaps import BEST, NAMED, PLAIN, X, Y, long_table, rows
from tests.support import close, column, exact_fit, floats

STATISTICS = {
    "Total": sum,
    "Mean": statistics.mean,
    "Median": statistics.median,
    "SD": statistics.stdev,
    "Variance": statistics.variance,
    "SEM": lambda values: statistics.stdev(values) / len(values) ** 0.5,
    "Min": min,
    "Max": max,
    "N": len,
}


@pytest.mark.parametrize("label", STATISTICS)
def test_inside_a_table_the_numbers_must_be_the_statistic(cli, label):
    numbers = [f"{STATISTICS[label](values[:5]):.2f}" for values in (X, Y)]
    right = NAMED.replace("s6,", ",".join([label, *numbers]) + "\ns6,")
    wrong = NAMED.replace("s6,", ",".join([label, *(f"{float(number) + 0.05:.2f}" for number in numbers)]) + "\ns6,")
    assert cli.json("fit -x x", right)["rows"] == 8
    assert cli.json("fit -x x", wrong)["rows"] == 9
    assert cli.json("fit -x x --summaries keep", right)["rows"] == 9


@pytest.mark.parametrize("label", ["Total", "Grand total:", "MEAN", "Std. error", "Average (n=8)", "Summe"])
def test_at_either_end_a_sure_label_is_enough(cli, label):
    for data in (f"{NAMED}{label},7,7\n", NAMED.replace("s1,", f"{label},7,7\ns1,")):
        found = cli.json("fit -x x", data)
        assert (column(found), found["rows"]) == (close(BEST), 8)
        assert f'skipped the "{label}" row' in found["notices"][0]
        assert cli.json("fit -x x --summaries keep", data)["rows"] == 9


@pytest.mark.parametrize("label", ["Max", "Min", "All", "N", "SD"])
def test_a_word_that_may_be_a_name_needs_a_sure_summary_beside_it(cli, label):
    assert cli.json("fit -x x", f"{NAMED}{label},7,7\n")["rows"] == 9
    assert cli.json("fit -x x", f"{NAMED}{label},7,7\nMean,7,7\n")["rows"] == 8


@pytest.mark.parametrize(
    "data",
    [
        NAMED.replace("s3", "Average").replace("s8", "Average"),
        NAMED.replace("s7", "Average").replace("s8", "Average"),
        NAMED.replace("s1", "Total").replace("s5", "Total"),
        NAMED.replace("s8", "Total Recall"),
        "s,x,y\n" + rows("{{}},{x},{y}").format(*["Mean", "Median", "SD", "Min", "Max", "Sum", "N", "Variance"]),
    ],
)
def test_a_label_that_rows_of_data_have_is_data_at_the_ends_too(cli, data):
    assert cli.json("fit -x x", data)["rows"] == 8


@pytest.mark.parametrize("row", ["836,456.7", "8.36E+02,4.567E+02", "Razem,836,456.7", ",836,456.7"])
def test_closing_sums_with_no_listed_label_are_asked_about(cli, row):
    data = (PLAIN if row.count(",") == 1 else NAMED) + row + "\n\nSource: us\n"
    message = cli.error("fit -x x", data)
    assert "line 10 holds the sums" in message
    assert "--summaries" in message
    found = cli.json("fit -x x --summaries skip", data)
    assert (column(found), found["rows"]) == (close(BEST), 8)
    assert cli.json("fit -x x --summaries keep", data)["rows"] == 9


@pytest.mark.parametrize(
    "data",
    [
        PLAIN + "836,456.2\n",
        PLAIN + "104.5,57.09\n",
        PLAIN + "836,456.7\n109,66.0\n",
        "x,y\n1,5\n2,7\n4,2\n7,14\n",
        "k,x,y\n" + rows("{n},{x},{y}") + "9,836,456.7\n",
    ],
)
def test_numbers_alone_remove_no_row(cli, data):
    assert cli.json("fit -x x --summaries skip", data)["rows"] == data.count("\n") - 1


@pytest.fixture
def short_search(monkeypatch):
    """So that a table of 30,000 rows counts as long."""
    monkeypatch.setattr(summaries, "SEARCHED_BYTES", 50_000)


@pytest.mark.usefixtures("short_search")
def test_a_long_table_is_searched_only_if_its_start_has_summaries(cli, monkeypatch):
    data, xs, ys = long_table()
    late = f"Subtotal,{sum(xs[:20_000])},{sum(ys[:20_000])}\ns20001,"
    cli.write(data.replace("s20001,", late) + "Max,1,1\nMean,2,2\n")
    searched, search = [], summaries._words
    monkeypatch.setattr(summaries, "_words", lambda text: searched.append(len(text)) or search(text))
    assert fitted(20_000, target="y", features=("x",)).rows == 30_001
    assert sum(searched) < 30_000


@pytest.mark.usefixtures("short_search")
@pytest.mark.parametrize("is_above", [False, True])
def test_later_subtotals_need_their_numbers_too(cli, is_above):
    _, xs, ys = long_table()
    data = "s,x,y\n"
    for start in range(0, 30_000, 1500):
        group = rows("s,{x},{y}", xs[start : start + 1500], ys[start : start + 1500])
        total = f"G{start} Total,{sum(xs[start : start + 1500])},{sum(ys[start : start + 1500])}\n"
        data += total + group if is_above else group + total
    cli.write(data.replace("\ns,25000,", "\nTotal Recall,25000,"))
    found = fitted(20_000, target="y", features=("x",))
    assert (found.table[:, 0].tolist(), found.rows) == (close(floats(exact_fit([xs], ys)[0])), 30_000)


def test_a_subtotal_that_its_numbers_do_not_bear_out_is_pointed_out(cli):
    assert 'kept the "East Total" row on line 6' in cli("fit -x x", NAMED.replace("s5,", "East Total,9,9\ns5,")).err
    assert cli("fit -x x", NAMED.replace("s5,", "Total Recall,9,9\ns5,")).err == ""


def test_subtotals_with_decimal_commas_and_currency(cli):
    data = "s;x;y\na;4.841;9.539,65 €\nb;4.213;8.086,06 €\nEast Total;9.054;17.625,71 €\nc;1.133;2.652,68 €\n"
    assert cli.json("fit -x x --decimal ,", data)["rows"] == 3


def in_groups(row, summary, sizes=(3, 1, 4), is_above=False):
    """The eight rows in groups, each with a summary made from its name and its sums or means."""
    data, start = "", 0
    for name, size in zip("ABC", sizes, strict=False):
        xs, ys = X[start : start + size], Y[start : start + size]
        means = {"mx": np.mean(xs), "my": f"{np.mean(ys):.2f}", "mid_y": f"{np.median(ys):.2f}"}
        line = summary.format(g=name, x=sum(xs), y=f"{sum(ys):.1f}", top_x=max(xs), top_y=max(ys), **means) + "\n"
        group = rows(row.replace("{g}", name), xs, ys)
        data, start = data + (line + group if is_above else group + line), start + size
    return data


SUMMED_UP = {
    "sums and means in one row": NAMED + "Total / average,836,57.09\n",
    "a mean and an sd on top": NAMED.replace("s1,", "Mean,104.5,57.09\nSD,2.449,5.076\ns1,"),
    "a total on top of titles like it": NAMED.replace("s3", "Mean Girls").replace("s1,", "Total,836,456.7\ns1,"),
    "a group of one row": "s,x,y\n" + in_groups("{g},{x},{y}", "{g} Total,{x},{y}"),
    "subtotals above their groups": "s,x,y\n" + in_groups("{g},{x},{y}", "{g} Total,{x},{y}", (4, 4), is_above=True),
    "means of replicates": "g,s,x,y\n" + in_groups("{g},r{n},{x},{y}", "{g},Mean,{mx},{my}", (4, 4)),
    "a firm called Total, and the total": NAMED.replace("s3", "Total") + "Total,836,456.7\n",
    "a weighted average": NAMED + "Weighted average,105.1,58.2\n",
    "a row added under the total": NAMED.replace("s8,", "Total,728,392.3\ns8,"),
    "an operation": NAMED.replace("s3", "Subtotal gastrectomy"),
    "an id that is a letter": "k,x,y\n" + rows("{n},{x},{y}").replace("3,103", "N,103"),
    "a total of more rows than are here": NAMED + "Total,9000,5000\n",
    "a total beside rates": "s,x,y,u,v\n" + rows("s{n},{x},{y},{n},{n}") + "Total,105,456.7,3,7\n",
    "a short total": NAMED + "Total,456.7\n",
    "a mean among numbers that is not borne out": "k,x,y\n" + rows("{n},{x},{y}") + "Mean,104,58\n",
    "subtotals over the same parts": "s,x,y\n" + in_groups("s{n},{x},{y}", "Subtotal,{x},{y}", (4, 4)),
    "a mean of a column with gaps": "s,x,y,z\n" + rows("s{n},{x},{y},{n}").replace(",3\n", ",NA\n") + "Mean,,,4.71\n",
    "a geometric mean": NAMED + "Geometric mean,104.47,56.89\nCV%,2.3,8.9\n",
    "totals between joined files": "s,x,y\n" + in_groups("s{n},{x},{y}", "Total,{x},{y}\ns,x,y", (4, 4)),
    "subtotals labelled in two ways": "s,x,y\n"
    + in_groups("s{n},{x},{y}", "{g} Total,{x},{y}", (3, 3, 2)).replace("B Total", "Total B"),
    "nested subtotals": "s,x,y\n"
    + in_groups("s{n},{x},{y}", "{g} Total,{x},{y}").replace(
        "B Total,104,55.9\n", "B Total,104,55.9\nUK Total,410,211.6\n"
    ),
    "subtotals with their year": "s,year,x,y\n" + in_groups("s{n},2024,{x},{y}", "{g} mean,2024,{mx},{my}", (4, 4)),
    "a person called Max in a group": "s,x,y\n"
    + in_groups("s{n},{x},{y}", "Subtotal,{x},{y}", (4, 4)).replace("s2,102", "Max,102"),
    "a subtotal in scientific notation": NAMED.replace("s5,", "Subtotal,4.1E+02,2.12E+02\ns5,"),
    "full marks": NAMED.replace("s1,", "Points Possible,120,70\ns1,"),
    "a range above the mean": NAMED + "Range,7,14.4\nMean,104.5,57.09\n",
    "the highest of each group": "s,x,y\n" + in_groups("{g},{x},{y}", "{g} Max,{top_x},{top_y}", (4, 4)),
    "the medians of groups, then of all": "s,x,y\n"
    + in_groups("s{n},{x},{y}", "Median,{mx},{mid_y}", (4, 4))
    + "Median,104.5,57.0\n",
    "a count above each mean": "s,x,y\n" + in_groups("{g},{x},{y}", "{g} N,4,4\n{g} Mean,{mx},{my}", (4, 4)),
    "the whole on top, by a word": NAMED.replace("s1,", "All regions,836,456.7\ns1,"),
    "the least and the most above the mean": NAMED.replace("s5,", "Min,101,50.0\nMean,102.5,52.9\ns5,"),
    "a total that holds one sum among rates": "s,x,y,u,v\n" + rows("s{n},{x},{y},{n},{n}") + "Total,104,56,36,4\n",
    "loose statistics under the mean": NAMED + "Mean,104.5,57.09\nMedian,104,58\nSD,3,6\n",
    "totals of numbered parts": "g,k,x,y\n" + in_groups("{g},{n},{x},{y}", "{g},Total,{x},{y}", (4, 4)),
    "a total on top of only the largest rows": NAMED.replace("s1,", "Total,9000,5000\ns1,"),
    "the codes of two countries": NAMED.replace("s7", "CI").replace("s8", "CV"),
}


@pytest.mark.parametrize("name", SUMMED_UP)
def test_only_the_rows_are_fitted_whatever_the_labels(cli, name):
    found = cli.json("fit -x x -y y", SUMMED_UP[name])
    assert (column(found), found["rows"], found["rows_dropped"]) == (close(BEST), 8, 0)
    assert fitted(1, target="y", features=("x",)).table[:, 0].tolist() == close(BEST)


@pytest.mark.parametrize(
    "data",
    [
        "k,x,y\n0,1,21.9\n1,4,43.7\n2,6,43.4\n\n3,11,31.1\n4,14,28.7\n",  # 3 = 0 + 1 + 2, and 11 = 1 + 4 + 6
        "x,y\n0,0.0\n5,2.47\n10,4.938\n15,7.395\n30,14.803\n",  # a calibration
        "s,x,y\na,3,50.25\nb,9,41.5\nc,4,47.75\nMax,9,43.25\n",  # the highest x, but not the highest y
        "s,x,y\na,1,2\nb,2,3\nc,3,5\nTotal,60,100\nd,4,6\ne,5,9\n",  # a large firm
        "s,x,y\na,1,2\n\nCV,2,3\nc,3,5\nd,4,9\n",
        "x,y\n65.5,131\n45.5,91\n9.99,19.98\n20,40\n65.5,131\n",
        "x,y\n50,9.41\n52,10.43\n67,11.72\n48,9.65\n56,8.77\n55,49.98\n",  # a spike that is the sum in one column
        "s,x,y\nTotal,41.2,77.9\nSubtotal,75.7,153.7\nPartial,44.0,88.7\nTotal,74.5,157.0\nSubtotal,18.8,35.0\n",
        "gear,x,y\n1,10,18.8\n2,20,35.8\n3,30,57.9\n4,40,91.7\nMax,65,129.9\n",
        "x,y\n10,20\n20,40\n30,60\n60,120\n",
        "x,y\n10,3.1\n30,4.9\n10,3.3\n30,4.7\n\n20,4.0\n",  # a centre point
        "x,y\n10.5,9.2\n9.3,11.1\n10.1,9.9\n9.9,10.4\n10.2,9.7\n0,0\n",
        "x,y\n0,0\n0,0\n0,0\n517.35,1034.71\n517.35,1034.71\n3,5\n",
        "s,x,y\na,1,3\nb,2,3\nc,3,3\nAverage,2,3\nd,5,1\nAverage,4,4\ne,1,2\nAverage,1,5\nf,2,2\n",
        "s,x,y\nMax,192,78\nAnn,170,71\nBen,192,78\nCy,168,61\n",
        "s,x,y\nMax,4,6\nMax,1,7\nMid,3,9\nMid,1,5\nMax,3,9\nMin,3,7\n",
        "x,y\n" + "1.5,3.25\n1.5,3.25\n4.1,9.75\n4.1,9.75\n7.3,2.5\n7.3,2.5\n",
        "x,y\n" + "10,20\n20,40\n30,60\n" * 6,
        "s,x,y\n" + "".join(f"{s},{n // 4},0.8{n * 7 % 10}\n" for n, s in enumerate(["max", "mean", "sum", "min"] * 3)),
        "s,x,y\nText,300,0.81\nAudio,128,0.74\nVideo,512,0.78\nAll,940,0.88\n",
        "s,x,y\nElla,6,115\nNoah,8,128\nMia,7,121\nLeo,9,133\nMax,11,146\n",
        "s,t,x,y\na,,1,49.2\nb,ok,5,16.0\nall,,6,5.8\n",
        "s,x,y\nok,2,33.49\nok,4,8.43\nslow,6,34.76\nok,21,20.97\nerror,4,6.2\n",
        "k,x,y\n10%,1,2\n15%,2,5\n20%,3,7\n\n25%,4,9\n",
        "s,x,y\n5,12,20\n10,14,31\n20,19,33\n50,22,41\nAll,30,44\n",
        "s,x,y\nAsh,1,2\nElm,7,9\nOak,2,1\nYew,9,6\nAll,40,10\n",
        "s,x,y\nAll Saints,1450,61\nAsh,280,58\nElm,450,66\nOak,390,57\nYew,410,64\nFir,330,60\n",
        "s,x,y\nAsh,280,58\nElm,450,66\nOak,390,57\nYew,410,64\nAll others,2500,410\n",
        "s,x,y\nall,2,48.93\nMax,4,24.51\nall,8,24.39\n",
    ],
)
def test_rows_that_only_look_like_summaries_stay(cli, data):
    assert cli.json("fit -x x -y y", data)["rows"] == len([line for line in data.splitlines() if line]) - 1


def lines_read(data, block_bytes=None):
    reader = DelimitedReader(Stream(io.BytesIO(data.encode()), "data"), ReadOptions(block_bytes=block_bytes))
    last = len(reader.columns) - 1
    return [line for piece in reader.pieces([last]) for line in reader.parse(piece, {last: pa.float64()}).lines]


COLUMNS = [
    lambda random, count: np.arange(count),
    lambda random, count: random.integers(0, 10, count),
    lambda random, count: random.normal(50, 9, count).round(1),
    lambda random, count: random.lognormal(3, 2, count).round(2),
    lambda random, count: random.poisson(20, count).cumsum(),
    lambda random, count: random.integers(1, 500, count) * (random.random(count) < 0.2),
    lambda random, count: 2.0 ** (np.arange(count) % 12),
    lambda random, count: random.choice([-20, -9.99, 9.99, 20, 45.5], count),
]


@settings(max_examples=100)
@given(
    st.integers(0, 10**6),
    st.sampled_from([3, 4, 6, 12, 60]),
    st.lists(st.sampled_from(COLUMNS), min_size=1, max_size=4),
)
def test_no_ordinary_row_is_taken_for_a_summary(seed, count, columns):
    random = np.random.default_rng(seed)
    values = np.column_stack([make(random, count) for make in columns])
    values = np.column_stack([values, 2 * values[:, 0]])
    lines = [",".join([random.choice(["a", "b", ""]), *(f"{value:.10g}" for value in row)]) for row in values]
    header = ",".join("sabcde"[: values.shape[1] + 1])
    lines.append(",".join(["z", *["-1.25"] * values.shape[1]]))  # so that the last row holds no sums
    assert lines_read("\n".join([header, *lines])) == list(range(2, count + 3))


@settings(max_examples=40)
@given(st.data())
def test_the_summaries_of_random_groups_are_skipped(data):
    random = np.random.default_rng(data.draw(st.integers(0, 9999)))
    labels = data.draw(st.sampled_from([["Total"], ["{} Total"], ["Summe {}"], ["Mean", "SD"], ["Average {}", "Max"]]))
    functions = {"Summe": sum, "Average": statistics.mean} | STATISTICS
    # The name of a group, or of the whole file, may stand before the rows and the summaries alike.
    heading, name = data.draw(st.sampled_from([("", ""), ("g,", "g{},"), ("g,", "north,")]))
    lines, used = [f"{heading}s,x,y"], []
    for group, size in enumerate(data.draw(st.lists(st.sampled_from([4, 30, 1100]), min_size=1, max_size=4))):
        values = random.normal(100 + 30 * group, 20, (size, 2)).round(2)
        used += range(len(lines) + 1, len(lines) + 1 + size)
        lines += [f"{name.format(group)}s{group},{x},{y}" for x, y in values]
        for label in labels:
            numbers = (f"{functions[label.strip(' {}')](each):.2f}" for each in values.T.tolist())
            lines.append(",".join([name.format(group) + label.format(f"G{group}"), *numbers]))
    assert lines_read("\n".join(lines), data.draw(st.sampled_from([3000, None]))) == used


@pytest.mark.parametrize("ending", ["Ave", "Media", "Total", "Average"])
def test_names_that_end_like_labels_are_data(cli, ending):
    random = np.random.default_rng(1)
    lines = [f"{n} Oak {random.choice(['St', ending])},{random.normal():.2f},{n % 7}\n" for n in range(20_000)]
    lines[:1500] = [line.replace(ending, "Rd") for line in lines[:1500]]
    assert cli.json("fit -x x", "s,x,y\n" + "".join(lines))["rows"] == 20_000


def test_means_labelled_in_a_column_of_numbers_far_in(cli):
    _, xs, ys = long_table(9000)
    data = "g,k,x,y\n"
    for part in (slice(3000), slice(3000, 7000), slice(7000, None)):
        data += rows("g,{n},{x},{y}", xs[part], ys[part]) + f"g,Mean,{np.mean(xs[part]):.2f},{np.mean(ys[part]):.2f}\n"
    assert cli.json("fit -x x", data)["rows"] == 9000


def test_a_tie_in_a_sorted_table_is_no_extreme(cli):
    xs = [10, 10, 35, 35, 61, 61, 98, 98, 124, 124, 150, 150, 177, 177, 203, 203, 231, 231]
    data = "s,x,y\n" + rows("s{n},{x},{y}", xs, [3 * x + 1 for x in xs]).replace("s10,", "Max Weber,")
    assert cli.json("fit -x x", data)["rows"] == 18
