import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special

from fitcli.arrays import Strip
from fitcli.dataset.accumulators import SAMPLE_ROWS, Sample, fold_numbers
from tests.commands.test_logistic import noisy, optimum
from tests.support import LINE, SAMPLES, close, exact_fit, floats, table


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
