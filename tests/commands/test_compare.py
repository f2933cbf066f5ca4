import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special

from fitcli.arrays import Strip
from fitcli.dataset.accumulators import SAMPLE_ROWS, Sample, fold_numbers
from tests.commands.test_logistic import noisy, optimum
from tests.formula.test_whole_terms import COLUMNS, DATA
from tests.support import LINE, SAMPLES, close, column, exact_fit, floats, table


def field(document, name):
    return [candidate[name] for candidate in document["candidates"]]


def test_the_default_sets_the_direct_method_against_descent(cli):
    found = cli.json("compare", LINE)
    assert (field(found, "label"), field(found, "cost"), found["best"]) == (["normal", "gd"], close([0.2, 0.2]), 0)


def test_a_diverging_rate_is_a_row_and_fewer_steps_win(cli):
    found = cli.json("compare --alpha 0.01,0.3,5", SAMPLES / "houses.csv")
    assert (field(found, "status"), found["best"]) == (["converged", "converged", "diverged"], 1)


def test_fixed_lines(cli):
    found = cli.json("compare --theta 1.5,0.1 --theta 1.9,0.6", LINE)
    assert (field(found, "cost"), found["best"]) == (close([1.6575, 0.255]), 1)


def test_lists_multiply(cli):
    found = cli.json("compare --method normal,gd --momentum 0,0.5 --l2 0,1", LINE)
    methods = ["normal", "gd momentum=0", "gd momentum=0.5"]
    assert field(found, "label") == [f"l2={l2} {method}" for l2 in (0, 1) for method in methods]


@pytest.mark.parametrize("options", ["", "--cv 6"])
def test_a_larger_model_does_not_win_by_training_cost(cli, options):
    found = cli.json(f"compare --degree 1,3,9 {options}", SAMPLES / "curve.csv")
    assert field(found, "cost") == sorted(field(found, "cost"), reverse=True)
    assert found["best"] == 1


def test_all_candidates_see_the_same_rows(cli):
    found = cli.json("compare --terms x --terms x+z", "x,z,y\n0,1,1\n1,0,3\n9,,0\n3,5,3\n4,1,5\n")
    assert (found["rows"], field(found, "cost")[0]) == (4, close(0.2))


@pytest.mark.parametrize("folds", [4, 24])
@pytest.mark.parametrize("method", ["normal", "gd --iters 3000"])
def test_held_out_cost_matches_refitting(cli, folds, method):
    x, y = np.loadtxt(SAMPLES / "curve.csv", delimiter=",", skiprows=1).T
    numbers, expected = fold_numbers(0, 24, folds, 7), []
    for l2 in (0, 5):
        squares = 0
        for fold in range(folds):
            seen = numbers != fold
            theta = floats(exact_fit([x[seen], x[seen] ** 2], y[seen], l2)[0])
            squares += ((np.polyval(theta[::-1], x) - y)[~seen] ** 2).sum()
        expected.append(squares / 48)
    found = cli.json(f"compare --degree 2 --l2 0,5 --cv {folds} --seed 7 --method {method}", SAMPLES / "curve.csv")
    assert field(found, "cv_cost") == close(expected, 1e-9)


def test_a_failed_run_or_fold_has_no_held_out_cost(cli):
    assert field(cli.json("compare --alpha 1e-9,0.5 --cv 2", LINE), "cv_cost")[0] is None
    found = cli.json("compare --family logistic --l2 0,1 --cv 6", table(x=range(6), y=[0, 0, 1, 0, 1, 1]))
    assert field(found, "cv_cost")[0] is None and "separated" in found["notices"][0]


def test_logistic_leave_one_out(cli):
    a, _, y = noisy(30)
    losses = []
    for row in range(30):
        h = special.expit(np.polyval(optimum([np.delete(a, row)], np.delete(y, row))[::-1], a[row]))
        losses.append(-np.log(h if y[row] else 1 - h))
    found = cli.json("compare --family logistic --method newton --cv 30", table(a=a, y=y))
    assert field(found, "cv_cost") == close([np.mean(losses)], 1e-9)


@given(st.integers(2, 40), st.integers(40, 300), st.integers(1, 39), st.integers(0, 99))
def test_folds_are_even_and_do_not_depend_on_pages(folds, rows, cut, seed):
    numbers = fold_numbers(0, rows, folds, seed)
    assert np.ptp(np.bincount(numbers, minlength=folds)) <= 1
    assert numbers.tolist() == [*fold_numbers(0, cut, folds, seed), *fold_numbers(cut, rows - cut, folds, seed)]


def test_the_sample_is_bounded_and_fair():
    sample = Sample()
    for start in range(0, 1_000_000, 50_000):
        rows = np.arange(start, start + 50_000)[None]
        sample.add(sample.candidates(start, Strip(np.split(rows, [7, 30_000], axis=1)), rows[:0]))
    (chosen,), _ = sample.rows()
    assert len(chosen) == SAMPLE_ROWS
    for classes in (chosen // 100_000, chosen % 10):
        assert np.bincount(classes).tolist() == close([SAMPLE_ROWS / 10] * 10, 0.1)


def held_out_cost(x, y, splits, degree):
    misses = [np.polyval(np.polyfit(x[seen], y[seen], degree), x[held]) - y[held] for seen, held in splits]
    return np.mean(np.concatenate(misses) ** 2) / 2


@pytest.mark.parametrize("options", ["", "--loss huber --delta 1e6"])
def test_folds_of_a_dated_series_run_forward_whatever_the_order_of_the_file(cli, options):
    days, y = COLUMNS["x"], COLUMNS["y"]  # 1 to 40, shuffled
    data = table(day=(np.datetime64("2025-01-01") + days.astype("m8[D]")).astype(str), y=y)
    splits = [(days <= end, (days > end) & (days <= end + 6)) for end in range(10, 40, 6)]
    found = cli.json(f"compare --degree 1,2 --cv 5 {options}", data)
    assert field(found, "cv_cost") == close([held_out_cost(days, y, splits, degree) for degree in (1, 2)], 1e-8)
    assert any("6 spans of time" in notice for notice in found["notices"])


def test_one_date_is_never_in_two_spans(cli):
    days, y = np.repeat([0, 1, 2, 3], [5, 5, 15, 15]), COLUMNS["y"]
    data = table(day=(np.datetime64("2025-01-01") + days.astype("m8[D]")).astype(str), y=y)
    expected = held_out_cost(days, y, [(days < day, days == day) for day in (2, 3)], 1)
    assert field(cli.json("compare --degree 1,2 --cv 2", data), "cv_cost")[0] == close(expected, 1e-9)
    assert "too few dates" in cli.error("compare --degree 1,2 --cv 40", data, code=2)


def test_cv_by_holds_out_whole_groups(cli):
    splits = [(COLUMNS["g"] != group, COLUMNS["g"] == group) for group in "abc"]
    found = cli.json("compare -x x --degree 1,3 --cv 3 --cv-by g", DATA)
    assert field(found, "cv_cost") == close(
        [held_out_cost(COLUMNS["x"], COLUMNS["y"], splits, k) for k in (1, 3)], 1e-9
    )
    assert "the 3 groups of g" in cli.error("compare -x x --degree 1,3 --cv 4 --cv-by g", DATA, code=2)


def test_curves_are_ranked_by_aicc(cli):
    x, y = np.arange(1.0, 8), np.array([1.1, 2.3, 3.2, 3.9, 4.9, 5.4, 6.0])
    curves = "--curve 'a + b*x' --curve 'a + b*x + c*x^2' --curve 'a + b*x + c*x^2 + d*x^3 + f*x^4 + g*x^5'"
    found = cli.json(f"compare {curves}", table(x=x, y=y))
    expected = []
    for k in (3, 4):
        squares = np.sum((np.polyval(np.polyfit(x, y, k - 2), x) - y) ** 2)
        expected.append(7 * (np.log(2 * np.pi * squares / 7) + 1) + 2 * k + 2 * k * (k + 1) / (7 - k - 1))
    assert (found["criterion"], found["best"]) == ("aicc", np.argmin(expected))
    assert field(found, "aicc") == [*(close(each, 1e-8) for each in expected), None]


SIDE_BY_SIDE = "compare -f 'y ~ x + z' -f 'y ~ x + z | g' --cluster n --estimates"


def test_estimates_side_by_side_have_the_errors_of_sandwich_and_fixest(cli):
    plain, absorbed = cli.json(SIDE_BY_SIDE, DATA)["candidates"]
    assert column(plain, "std_error") == close([2.685340106848, 0.06314489938495, 0.28131647764], 1e-9)
    assert column(absorbed, "std_error") == close([0.03514363987738, 0.2316249452789], 1e-9)
    assert (absorbed["rows"], absorbed["effects"]) == (40, ["g"])


def test_estimates_side_by_side_in_each_format(cli):
    screen = [line.split() for line in cli(f"{SIDE_BY_SIDE} --no-plot", DATA).out.splitlines()]
    for line in (["(0.06314)", "(0.03514)"], ["g", "effects", "yes"], ["rows", "40", "40"]):
        assert line in screen
    assert "| (0.06314) | (0.03514) |" in " ".join(cli(f"{SIDE_BY_SIDE} --format markdown", DATA).out.split())
    header, *rows = (line.split(",") for line in cli(f"{SIDE_BY_SIDE} --format csv", DATA).out.splitlines())
    last = dict(zip(header, rows[-1], strict=True))
    assert (len(rows), last["effects"], float(last["std_error"])) == (5, "g", close(0.2316249452789, 1e-9))


def test_many_candidates_go_on_in_another_table(cli):
    lines = cli("compare -x x --degree 1:9 --estimates --no-plot", DATA).out.splitlines()
    titles = [line.split()[1:] for line in lines if line.startswith("term")]
    assert len(titles) > 1 and [title for run in titles for title in run] == [f"#{at}" for at in range(1, 10)]
    assert max(map(len, lines)) <= 80


def test_candidates_whose_singletons_differ_are_not_ranked(cli):
    found = cli.json("compare -f 'y ~ x' -f 'y ~ x + z | g'", DATA + "1,1,alone,1,500\n")
    assert found["best"] is None and any("different rows" in notice for notice in found["notices"])


def test_a_continued_table_lists_only_the_terms_of_its_own_candidates(cli):
    screen = cli("compare --degree 1:9 --estimates --no-plot", (SAMPLES / "curve.csv").read_text()).out
    first, *_, last = screen.split("\nterm ")[1:]
    assert "x^9" in last and "x^9" not in first


def test_errors_need_estimates(cli):
    assert "without --estimates" in cli.error("compare -x x --degree 1,2 --se hc1", DATA, code=2)


def test_where_says_that_it_filters_the_validation_file(cli):
    later = cli.write(table(x=[5, 30, 35], y=[1, 2, 3]), "later.csv")
    command = f"compare -x x --degree 1,2 --validate {later} --no-plot --where"
    outcome = cli(f"{command} 'x < 20'", DATA)
    assert "left out 2 rows of it" in outcome.err and "validated on 1 row (2 filtered out)" in outcome.out
    assert "applies to the --validate file too" in cli.error(f"{command} 'x < 5'", DATA)


def test_a_spline_is_validated_with_the_knots_of_its_training_rows(cli):
    later = cli.write(table(x=[-10, 17.5, 60], z=[1, 1, 1], y=[0, 0, 0]), "later.csv")
    found = cli.json(f"compare -f 'y ~ ns(x, 4) + z' -f 'y ~ x' --validate {later}", DATA)
    predicted_by_r = np.array([-10.64977381212, 4.48644162736, 43.52595721194])
    assert field(found, "cv_cost")[0] == close(np.mean(predicted_by_r**2) / 2, 1e-9)
