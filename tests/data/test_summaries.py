"""Rows that sum up other rows are skipped, and rows that only look like them are not."""

import io
import statistics

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fitcli import threads
from fitcli.data.formats.text import DelimitedReader
from fitcli.data.layout import summaries
from fitcli.data.options import ReadOptions
from fitcli.data.sources import Stream
from tests.data.test_properties import fitted
from tests.data.test_regions import BEST, NAMED, PLAIN, X, Y, long_table, rows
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
def test_under_a_long_table_the_numbers_still_decide(cli, label):
    data, xs, ys = long_table()
    summary = f"{label},{STATISTICS[label](xs):.2f},{STATISTICS[label](ys):.2f}\n"
    assert cli.json("fit -x x", data + summary)["rows"] == 30_000
    assert cli.json("fit -x x", data + f"{label},30000,1290\n")["rows"] == 30_001


def test_totals_of_long_tables_unlabelled_on_top_and_between_files(cli):
    data, xs, ys = long_table(3000)
    total = f"Total,{sum(xs)},{sum(ys)}\n"
    assert cli.json("fit -x x", data.replace("s0,", total + "s0,"))["rows"] == 3000
    assert cli.json("fit -x x", data + total + data + total)["rows"] == 6000
    bare = "x,y\n" + rows("{x},{y}", xs, ys)
    assert cli.json("fit", bare + total.removeprefix("Total,"))["rows"] == 3000
    assert cli.json("fit", bare + "9000,9000\n")["rows"] == 3001


@pytest.mark.parametrize("label", ["Subtotal", "Total", "Group {} Total", "TOTAL {}"])
def test_subtotals_that_first_appear_far_in(cli, label):
    _, xs, ys = long_table()
    data = "s,x,y\n"
    for start, end in ((0, 2000), (2000, 2003), (2003, 20_000), (20_000, 30_000)):
        data += rows("s,{x},{y}", xs[start:end], ys[start:end])
        data += f"{label.format(start)},{sum(xs[start:end])},{sum(ys[start:end])}\n"
    found = cli.json("fit -x x", data)
    assert (column(found), found["rows"]) == (close(floats(exact_fit([xs], ys)[0])), 30_000)


def test_a_subtotal_far_in_may_have_a_sum_near_zero(cli):
    group = rows("s,{x},{y}", [-1, 1, 0], [5, 8, 6]) * 3000
    assert cli.json("fit -x x", "s,x,y\n" + group + "East Total,0,57000\n" + group)["rows"] == 18_000


@pytest.mark.parametrize("late", ["Total Recall,20000,900000\n", "Total,20000,700\n", "Total,900000,900000\n" * 3])
def test_the_word_total_far_in_may_be_data(cli, late):
    data = long_table()[0].replace("s20000,", late + "\ns20000,")
    assert cli.json("fit -x x", data)["rows"] == 30_000 + late.count("\n")


def test_the_last_of_a_doubling_series_is_no_total(cli):
    assert cli.json("fit", "x,y\n0,0\n1,3\n1,3\n2,6\n4,12\n8,24\n")["rows"] == 6


def test_a_level_that_only_the_last_rows_have_is_data(cli):
    data, xs, ys = long_table(3000)
    assert (
        cli.json("fit -x x", data + f"SD,{statistics.stdev(xs):.0f},{statistics.stdev(ys):.0f}\n" * 2)["rows"] == 3002
    )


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
    "a total in another language": NAMED + "Yhteensä,836,456.7\n",
    "a total beside a mean": "s,x,y,rate\n" + rows("s{n},{x},{y},0.{n}") + "Career,836,456.7,0.45\n",
    "sums and means in one row": NAMED + "Total / average,836,57.09\n",
    "a word among numbers": "k,x,y\n" + rows("{n},{x},{y}") + "Summary,836,456.7\n",
    "an unknown word under the mean": NAMED + "Média,104.5,57.09\nDesvio padrão,2.449,5.076\n",
    "extremes under numbers": "k,x,y\n" + rows("{n},{x},{y}") + "Avg,104.5,57.09\nXtrm,108,50.0\n",
    "an invoice": NAMED + ",Subtotal,456.7\n,Shipping,9.5\n",
    "a mean and an sd with no labels": PLAIN + "104.5,57.0875\n2.4494897,5.0761171\n",
    "a mean and an sd straight under numbers": PLAIN + "104.5,57.09\n2.4,5.08\n",
    "a mean with no date": "x,day,y\n" + rows("{x},2024-01-0{n},{y}") + "104.5,,57.1\n",
    "a mean after a gap": PLAIN + "\n104.5,57.09\n",
    "the whole on top": NAMED.replace("s1,", "World,836,456.7\ns1,"),
    "a mean and an sd on top": NAMED.replace("s1,", "Mean,104.5,57.09\nSD,2.449,5.076\ns1,"),
    "a total on top of titles like it": NAMED.replace("s3", "Mean Girls").replace("s1,", "Total,836,456.7\ns1,"),
    "a group of one row": "s,x,y\n" + in_groups("{g},{x},{y}", "{g} Total,{x},{y}"),
    "subtotals in another language": "s,x,y\n" + in_groups("{g},{x},{y}", "{g} razem,{x},{y}", (4, 4)),
    "subtotals with no label": "s,x,y\n" + in_groups("s{n},{x},{y}", ",{x},{y}\n", (4, 4)),
    "subtotals above their groups": "s,x,y\n" + in_groups("{g},{x},{y}", "{g} Total,{x},{y}", (4, 4), is_above=True),
    "a rollup": "g,s,x,y\n" + in_groups("{g},s{n},{x},{y}", "{g},NULL,{x},{y}", (3, 3, 2)) + "NULL,NULL,836,456.7\n",
    "means of replicates": "g,s,x,y\n" + in_groups("{g},r{n},{x},{y}", "{g},Mean,{mx},{my}", (4, 4)),
    "a firm called Total, and the total": NAMED.replace("s3", "Total") + "Total,836,456.7\n",
    "rows derived from the total": NAMED + "Total,836,456.7\nLast year,801,440.2\nChange,35,16.5\n",
    "a weighted average": NAMED + "Weighted average,105.1,58.2\n",
    "a line's coefficients": NAMED + "\nSlope,2.07,0.03\nIntercept,-159.3,3.2\n",
    "a row added under the total": NAMED.replace("s8,", "Total,728,392.3\ns8,"),
    "an operation": NAMED.replace("s3", "Subtotal gastrectomy"),
    "an id that is a letter": "k,x,y\n" + rows("{n},{x},{y}").replace("3,103", "N,103"),
    "a total of more rows than are here": NAMED + "Total,9000,5000\n",
    "a total beside rates": "s,x,y,u,v\n" + rows("s{n},{x},{y},{n},{n}") + "Total,105,456.7,3,7\n",
    "a short total": NAMED + "Total,456.7\n",
    "a mean among numbers that is not borne out": "k,x,y\n" + rows("{n},{x},{y}") + "Mean,104,58\n",
    "an unlabelled sd under the mean": NAMED + "Mean,104.5,57.09\n,2.449,5.076\n",
    "summaries between joined files": "s,x,y\n" + in_groups("s{n},{x},{y}", "Razem,{x},{y}\ns,x,y", (4, 4)),
    "subtotals over the same parts": "s,x,y\n" + in_groups("s{n},{x},{y}", "Subtotal,{x},{y}", (4, 4)),
    "a mean of a column with gaps": "s,x,y,z\n" + rows("s{n},{x},{y},{n}").replace(",3\n", ",NA\n") + "Mean,,,4.71\n",
    "subtotals that share no word": "s,x,y\n" + in_groups("s{n},{x},{y}", "Q{g},{x},{y}", (3, 3, 2)) + "FY,836,456.7\n",
    "a pivot table": "s,x,y\n" + in_groups("s{n},{x},{y}", "{g},{x},{y}", is_above=True) + "Grand Total,836,456.7\n",
    "a geometric mean": NAMED + "Geometric mean,104.47,56.89\nCV%,2.3,8.9\n",
    "a mean and a sum with no known label": NAMED + "\nMonth,104.5,456.7\n",
    "full marks": NAMED.replace("s1,", "Points Possible,120,70\ns1,"),
    "quartiles round a median": NAMED + "Q1,102.75,53.3\nMedian,104.5,57.0\nQ3,106.25,60.95\n",
    "a range above the mean": NAMED + "Range,7,14.4\nMean,104.5,57.09\n",
    "a description under an index": "k,x,y\n" + rows("{n},{x},{y}") + "min,101,50\n25%,102.75,53.3\nmax,108,64.4\n",
    "the highest of each group": "s,x,y\n" + in_groups("{g},{x},{y}", "{g} Max,{top_x},{top_y}", (4, 4)),
    "the medians of groups, then of all": "s,x,y\n"
    + in_groups("s{n},{x},{y}", "Median,{mx},{mid_y}", (4, 4))
    + "Median,104.5,57.0\n",
    "a count above each mean": "s,x,y\n" + in_groups("{g},{x},{y}", "{g} N,4,4\n{g} Mean,{mx},{my}", (4, 4)),
    "a total with no number of its own": "g,k,x,y\n" + rows("g,{n},{x},{y}") + "g,,836,456.7\n",
    "a rollup with its totals first": "g,s,x,y\n,,836,456.7\n"
    + in_groups("{g},s{n},{x},{y}", "{g},,{x},{y}", (4, 4), is_above=True),
    "a margin that is no statistic of the rows": "g,s,x,y\n" + rows("a,s{n},{x},{y}") + "All,,103.2,55.5\n",
    "a total with the last digits of a double": NAMED + "abcdefgh,836.0,456.69999999999993\n",
    "the whole on top, by a word": NAMED.replace("s1,", "All regions,836,456.7\ns1,"),
    "limits under the summaries": NAMED + "Mean,104.5,57.09\nSD,2.449,5.076\nLOD,0.5,0.7\nLOQ,1.5,2.1\n",
    "the least and the most above the mean": NAMED.replace("s5,", "Min,101,50.0\nMean,102.5,52.9\ns5,"),
    "a total that holds one sum among rates": "s,x,y,u,v\n" + rows("s{n},{x},{y},{n},{n}") + "Total,104,56,36,4\n",
    "sums in scientific notation": NAMED + "Razem,8.36E+02,4.567E+02\n",
    "signs for statistics": NAMED + "Σ,836,456.7\nx̄,104.50,57.09\n",
    "a mean under a line of labels": PLAIN + ",\nAverage,Average\n104.50,57.09\n",
    "a word among dates": "day,x,y\n" + rows("2024-01-0{n},{x},{y}") + "Month,104.5,456.7\n",
    "loose statistics under the mean": NAMED + "Mean,104.5,57.09\nMedian,104,58\nSD,3,6\n",
    "totals of numbered parts": "g,k,x,y\n" + in_groups("{g},{n},{x},{y}", "{g},Total,{x},{y}", (4, 4)),
    "five numbers": NAMED + "Min,101,50.0\nQ1,102.75,53.3\nMedian,104.5,57.0\nQ3,106.25,60.95\nMax,108,64.4\n",
    "a total on top of only the largest rows": NAMED.replace("s1,", "Total,9000,5000\ns1,"),
    "all, of more rows than are here": NAMED + "All pages,9000,5000\n",
    "all, with a weighted mean": NAMED + "All,836,61.3\n",
    "a trailer record": "s,x,y\n" + rows("D,{x},{y}") + "T,8,456.7\n",
    "a correlation": NAMED + ",,\nCorrelation,0.99,0.98\n",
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
        "s,x,y\na,1,2\nb,5,3\nc,3,7\nMean,3,9\n",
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
        "s,x,y\nAsh,1,2\nElm,7,9\nOak,2,1\nYew,9,6\nBay-N,4,4\n",
        "s,x,y\nAnna,4,55\nBen,7,71\nCarla,10,100\nDan,6,64\nLena,9,92\nMax,10,100\n",
        "s,x,y\nIA,3,4\nMN,6,7\nND,1,1\nNE,2,3\nSD,2,2\n",
        "s,x,y\nAsh,1,2\nElm,7,9\nOak,2,1\nYew,9,6\nAll,40,10\n",
        "s,x,y\nAll Saints,1450,61\nAsh,280,58\nElm,450,66\nOak,390,57\nYew,410,64\nFir,330,60\n",
        "s,x,y\nTotal,1450,61\nAsh,280,58\nElm,450,66\nOak,390,57\nYew,410,64\nFir,330,60\n",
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


@settings(max_examples=400)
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
    assert lines_read("\n".join([header, *lines])) == list(range(2, count + 2))


@settings(max_examples=60)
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


@pytest.mark.parametrize("cores", [1, 4])
@pytest.mark.parametrize("label", ["Mean,", "North average,", "North,Mittelwert", " MEAN ,"])
def test_group_means_that_first_appear_far_in(cli, monkeypatch, label, cores):
    monkeypatch.setattr(threads, "thread_count", lambda: cores)
    _, xs, ys = long_table()
    data = "g,s,x,y\n"
    for start, end in ((0, 12_000), (12_000, 12_003), (12_003, 20_000), (20_000, 30_000)):
        data += rows("g,s{n},{x},{y}", xs[start:end], ys[start:end])
        data += f"{label},{np.mean(xs[start:end]):.2f},{np.mean(ys[start:end]):.2f}\n"
    cli.write(data)
    found = fitted(20_000, target="y", features=("x",))
    assert (found.table[:, 0].tolist(), found.rows) == (close(floats(exact_fit([xs], ys)[0])), 30_000)


@pytest.mark.parametrize("cores", [1, 4])
def test_group_means_are_found_at_any_depth(cli, monkeypatch, cores):
    monkeypatch.setattr(threads, "thread_count", lambda: cores)
    cli.write("s,x,y\n" + (rows("s{n},{x}.0,{y}") * 40_000 + "Mean,104.5,57.09\n") * 3)
    found = fitted(200_000, target="y", features=("x",))
    assert (found.table[:, 0].tolist(), found.rows) == (close(BEST), 960_000)


def test_a_late_subtotal_in_another_language(cli):
    data, xs, ys = long_table()
    cli.write(data.replace("s20001,", f"Zwischensumme,{sum(xs[:20_000])},{sum(ys[:20_000])}\ns20001,"))
    assert fitted(20_000, target="y", features=("x",)).rows == 30_000


@pytest.mark.parametrize("copies", [200, 3000])
@pytest.mark.parametrize(
    "group",
    [
        "{rows}North Count,{count},{count}\n",
        "{rows}COUNT,{count},{count}\n",
        "{rows}All,104.5,57.09\n",
        "{rows}TOT,{x},{y}\n",
        "N,{count},{count}\nMean,104.5,57.09\n{rows}",
    ],
)
def test_any_statistic_of_long_groups(cli, group, copies):
    group = group.format(rows=rows("S,{x},{y}") * copies, count=8 * copies, x=836 * copies, y=456.7 * copies)
    found = cli.json("fit -x x", "s,x,y\n" + group * 3)
    assert (column(found), found["rows"]) == (close(BEST), 24 * copies)


def test_an_unlabelled_mean_and_sd_under_a_long_table(cli):
    _, xs, ys = long_table(3000)
    closing = "".join(f"{each(xs):.6f},{each(ys):.6f}\n" for each in (statistics.mean, statistics.stdev))
    assert cli.json("fit", "x,y\n" + rows("{x},{y}", xs, ys) + closing)["rows"] == 3000


def test_subtotals_that_nothing_marks_are_refused_where_not_all_are_in_sight(cli):
    group = rows("{x},{y}") + "836,456.7\n"
    assert cli.json("fit", "x,y\n" + group * 3)["rows"] == 24
    assert "line 10 sums up other rows" in cli.error("fit", "x,y\n" + group * 200)
    assert "line 10 sums up other rows" in cli.error("fit", "x,y\n" + group + rows("{x},{y}") * 200)


@pytest.mark.parametrize("ending", ["Ave", "Media", "Total", "Average"])
def test_names_that_end_like_labels_are_data(cli, ending):
    random = np.random.default_rng(1)
    lines = [f"{n} Oak {random.choice(['St', ending])},{random.normal():.2f},{n % 7}\n" for n in range(20_000)]
    lines[:1500] = [line.replace(ending, "Rd") for line in lines[:1500]]
    assert cli.json("fit -x x", "s,x,y\n" + "".join(lines))["rows"] == 20_000


@pytest.mark.parametrize("is_on_top", [False, True])
def test_the_whole_of_a_long_skewed_table(cli, is_on_top):
    xs, ys = np.random.default_rng(2).lognormal(3, 1.5, (2, 1500)).round(1)
    parts = [rows("s{n},{x},{y}", xs, ys), f"World,{xs.sum():.1f},{ys.sum():.1f}\n"]
    assert cli.json("fit -x x", "s,x,y\n" + "".join(parts[::-1] if is_on_top else parts))["rows"] == 1500


def test_a_first_row_larger_than_the_rest_is_data_where_they_are_in_order(cli):
    sizes = [round(1e9 / rank**2.5) for rank in range(1, 1501)]
    assert cli.json("fit -x x", "s,x,y\n" + rows("s{n},{x},{y}", sizes, [size // 3 for size in sizes]))["rows"] == 1500


@pytest.mark.parametrize("word", ["razem", "Разом"])
def test_subtotals_with_an_unknown_label_go_on_past_the_first_lines(cli, word):
    group = rows("s{n},{x},{y}")
    data = "s,x,y\n" + "".join(f"{group}G{n} {word},836,456.7\n" for n in range(300))
    assert cli.json("fit -x x", data)["rows"] == 2400


def test_a_summary_is_told_by_its_label(cli):
    assert 'skipped the "Razem" row on line 10' in cli("fit -x x", NAMED + "Razem,836,456.7\n").err
    assert "skipped the summary row on line 10" in cli("fit", PLAIN + "836,456.7\n").err


def test_a_last_group_called_average_is_data_and_is_not_tried_row_by_row(cli, monkeypatch):
    tried, is_summary = [], summaries.is_summary
    monkeypatch.setattr(summaries, "is_summary", lambda *args: tried.append(1) or is_summary(*args))
    _, xs, ys = long_table(6000)
    data = "s,x,y\n" + rows("Good,{x},{y}", xs[:3000], ys[:3000]) + rows("Average,{x},{y}", xs[3000:], ys[3000:])
    assert cli.json("fit -x x", data)["rows"] == 6000
    assert len(tried) < 50


def test_a_firm_called_total_may_head_a_long_table(cli):
    xs, ys = np.random.default_rng(3).normal(50, 9, (2, 1500)).round(1)
    assert cli.json("fit -x x", "s,x,y\nTotal,50.1,49.8\n" + rows("s{n},{x},{y}", xs, ys))["rows"] == 1501


def test_a_late_spike_is_data(cli):
    data, xs, ys = long_table()
    spike = f"spike,{2 * sum(xs[:2000])},{sum(ys[:2000]) + 1}"
    assert cli.json("fit -x x", data.replace("\ns2001,", f"\n{spike}\ns2001,"))["rows"] == 30_001
    spike = f"spike,{2 * sum(xs[2000:])},{sum(ys[2000:]) + 1}"
    assert cli.json("fit -x x", data.replace("\ns2001,", f"\n{spike}\ns2001,"))["rows"] == 30_001
    sizes = [1e9 / rank**2 for rank in range(2, 1501)]
    sizes.insert(0, 1.0005 * sum(sizes))
    assert cli.json("fit -x x", "s,x,y\n" + rows("s{n},{x},{y}", sizes, [3 * size for size in sizes]))["rows"] == 1500
    sparse = "x,y\n" + "0,0\n" * 2000 + "1,1\n" * 3 + "3,3\n" + "0,1\n" * 9
    assert cli.json("fit", sparse)["rows"] == 2013
    counts = [1] * 1500 + [1500] + [1] * 500
    assert cli.json("fit", "x,y\n" + rows("{x},{y}", counts, ys[:2001]))["rows"] == 2001


@settings(max_examples=60)
@given(st.integers(0, 9999), st.lists(st.integers(2, 9), min_size=3, max_size=6), st.booleans())
def test_a_chain_of_subtotals_needs_no_label(seed, sizes, is_above):
    random, lines, used = np.random.default_rng(seed), ["s,x,y"], []
    for group, size in enumerate(sizes):
        values = random.normal(100, 20, (size, 2)).round(1)
        parts = [f"p{group}_{n},{x},{y}" for n, (x, y) in enumerate(values)]
        total = f"G{group},{values[:, 0].sum():.1f},{values[:, 1].sum():.1f}"
        lines += [total, *parts] if is_above else [*parts, total]
        used += [lines.index(part) + 1 for part in parts]
    assert lines_read("\n".join(lines)) == used


def test_means_labelled_in_a_column_of_numbers_far_in(cli):
    _, xs, ys = long_table(9000)
    data = "g,k,x,y\n"
    for part in (slice(3000), slice(3000, 7000), slice(7000, None)):
        data += rows("g,{n},{x},{y}", xs[part], ys[part]) + f"g,Mean,{np.mean(xs[part]):.2f},{np.mean(ys[part]):.2f}\n"
    assert cli.json("fit -x x", data)["rows"] == 9000


def test_the_giant_of_a_long_skewed_table_is_data(cli):
    sizes = (100 + 100 * np.random.default_rng(0).pareto(1, 30_000)).round()
    giant = f"Zenith,{sizes.sum() * 0.99:.0f},{sizes.sum() * 3.7:.0f}\n"
    assert cli.json("fit -x x", "s,x,y\n" + rows("s{n},{x},{y}", sizes, 3 * sizes) + giant)["rows"] == 30_001


@pytest.mark.parametrize(
    "heads",
    [
        [("Mean", np.mean, ".2f"), ("SD", np.std, ".2f")],
        [("Min", np.min, ""), ("Max", np.max, ""), ("Average", np.mean, ".2f")],
    ],
)
def test_summaries_on_top_of_a_long_table(cli, heads):
    xs, ys = np.random.default_rng(5).normal(50, 9, (2, 1500)).round(1)
    top = "".join(f"{label},{function(xs):{form}},{function(ys):{form}}\n" for label, function, form in heads)
    assert cli.json("fit -x x", "s,x,y\n" + top + rows("s{n},{x},{y}", xs, ys))["rows"] == 1500


def test_a_total_in_currency_with_thousands(cli):
    data = 's,x,y\na,"4,841","$9,539.65"\nb,"4,213","$8,086.06"\nc,"1,133","$2,652.68"\nAll,"10,187","$20,278.39"\n'
    assert cli.json("fit -x x", data)["rows"] == 3


def test_a_rollup_of_means(cli):
    data = "g,s,x,y\n"
    for name, values in zip("ABC", np.random.default_rng(6).normal(60, 20, (3, 6, 2)).round(1), strict=True):
        data += rows(name + ",s{n},{x},{y}", *values.T) + "{},NULL,{:.2f},{:.2f}\n".format(name, *values.mean(axis=0))
    assert cli.json("fit -x x", data)["rows"] == 18


def test_a_total_that_recurs_with_the_same_parts_is_a_level(cli):
    def year(*parts):
        lines = [f"{name},{x},{2 * x + 7}\n" for name, x in zip(["Men", "Women", "Other"], parts, strict=False)]
        return "".join(lines) + f"Total,{sum(parts)},{2 * sum(parts) + 7 * len(parts)}\n"

    found = cli.json("fit -x x", "s,x,y\n" + year(71, 93) + year(85, 62))
    assert (found["rows"], 'kept the "Total" row' in found["notices"][0]) == (6, True)
    assert cli.json("fit -x x", "s,x,y\n" + year(71, 93) + year(85, 62) + year(44, 29, 57))["rows"] == 7


def test_totals_above_groups_that_run_past_the_first_lines(cli):
    groups = np.random.default_rng(8).normal(50, 9, (3, 700, 2)).round(1)
    data = "".join("Total,{:.1f},{:.1f}\n".format(*each.sum(axis=0)) + rows("s{n},{x},{y}", *each.T) for each in groups)
    assert cli.json("fit -x x", "s,x,y\n" + data)["rows"] == 2100


def test_numbers_about_zero_make_no_chain_of_subtotals():
    for values in np.random.default_rng(9).normal(size=(400, 100)).round(1):
        assert len(lines_read("\n".join(["y", *map(str, values)]))) == 100


@pytest.mark.parametrize("name", ["s{n}", "2024-01-0{n}"])
def test_a_row_named_like_the_one_above_is_data_whatever_it_holds(cli, name):
    assert cli.json("fit -x x", "s,x,y\n" + rows(name + ",{x},{y}", [*X, 836], [*Y, 456.7]))["rows"] == 9


def test_a_design_that_repeats_is_no_chain_of_subtotals(cli):
    prices = np.random.default_rng(10).uniform(5, 60, 30).round(2)
    data = "x,y\n" + "".join(f"{count},{count * price:.2f}\n" for price in prices for count in (2, 3, 5))
    assert cli.json("fit", data)["rows"] == 90


def test_full_marks_come_first(cli):
    assert cli.json("fit -x x", NAMED.replace("s4", "Max Score"))["rows"] == 8


def test_the_whole_under_a_label_with_no_numbers(cli):
    found = cli.json("fit -x x", NAMED.replace("s1,", "Places,,\nUnion,836,456.7\ns1,"))
    assert (column(found), found["rows"]) == (close(BEST), 8)


def test_a_first_quarter_under_a_total_is_data(cli):
    data = "s,x,y\nQ1,12,30.5\nQ2,17,41.2\nQ3,14,33.9\nQ4,19,47.1\nTotal,62,152.7\nQ1,21,50.3\n"
    assert cli.json("fit -x x", data)["rows"] == 5


@pytest.mark.parametrize("unused", [0, 30])
@pytest.mark.parametrize("labels", ["Mean,a", ",Mean", "-,Mean", "NULL,Mean", "North,Mean", "Group 1,Mean"])
def test_a_late_mean_beside_identifiers(cli, labels, unused):
    more = ",1" * unused
    group = "".join(f"id{n},a,{X[n % 8]}.0,{Y[n % 8]}{more}\n" for n in range(16_000))
    header = "id,kind,x,y" + "".join(f",u{n}" for n in range(unused))
    cli.write(f"{header}\n{group}{labels},104.5,57.09{more}\n{group}")
    assert fitted(100_000, target="y", features=("x",)).rows == 32_000


def test_a_tie_in_a_sorted_table_is_no_extreme(cli):
    xs = [10, 10, 35, 35, 61, 61, 98, 98, 124, 124, 150, 150, 177, 177, 203, 203, 231, 231]
    data = "s,x,y\n" + rows("s{n},{x},{y}", xs, [3 * x + 1 for x in xs]).replace("s10,", "Max Weber,")
    assert cli.json("fit -x x", data)["rows"] == 18
