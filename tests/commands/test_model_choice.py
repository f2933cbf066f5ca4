"""How models are scored on other rows and ranked."""

import numpy as np
import pytest

import fitcli
from tests.support import REFERENCE, SAMPLES, close, column, exact_fit, floats, table

RANDOM = np.random.default_rng(12)
A, B, NOISE = RANDOM.normal(size=(3, 120))


def said(result, words):
    return any(words in notice for notice in result.notices)


@pytest.mark.parametrize(
    ("alphas", "statuses"), [("0.15,0.9", ["iteration_limit", "converged"]), ("0.15,0.17", ["iteration_limit"] * 2)]
)
def test_a_tie_in_j_goes_to_the_run_that_got_further(cli, alphas, statuses):
    found = cli.json(f"compare --alpha {alphas} --iters 70", table(a=A, y=A + NOISE))
    costs = [each["cost"] for each in found["candidates"]]
    assert costs[0] == close(costs[1], 1e-6)
    assert ([each["status"] for each in found["candidates"]], found["best"]) == (statuses, 1)


def test_costs_of_different_kinds_are_not_ranked():
    found = fitcli.compare({"a": A, "y": A + NOISE}, loss=["squared", "absolute"], degree=[1, 9], cv=5)
    assert found.best is None and said(found, "#1 for squared loss, #2 for absolute loss")


@pytest.mark.parametrize("loss", ["huber", "absolute"])
@pytest.mark.parametrize("ranking", [{}, {"cv": 5}])
def test_a_robust_loss_finds_the_true_degree_despite_outliers(loss, ranking):
    y = A**2 + 0.3 * NOISE + 50 * (abs(A) < 0.05)
    assert fitcli.compare({"a": A, "y": y}, loss=loss, degree=[1, 2, 8], **ranking).best == 1


def test_a_fold_with_a_far_row_keeps_its_terms():
    x, y = np.array([1, 2, 3, 4, 5, 6, 7, 9999]), np.array([7, 0, 5, 1, 2, 6, 3, 4])
    squares = 0
    for row in range(8):
        theta = floats(
            exact_fit([np.delete(x, row).astype(object) ** k for k in (1, 2, 3, 4)], np.delete(y, row).tolist())[0]
        )
        squares += (np.polyval(theta[::-1], float(x[row])) - y[row]) ** 2
    assert fitcli.compare({"x": x, "y": y}, degree=[4], method="normal", cv=8).candidates[0].cv_cost == close(
        squares / 16, 1e-7
    )


def test_a_validation_file_takes_the_place_of_folds():
    y, seen, unseen = A + NOISE, slice(80), slice(80, None)
    found = fitcli.compare({"a": A[seen], "y": y[seen]}, degree=[1, 3], validate={"y": y[unseen], "a": A[unseen]})
    expected = [((np.polyval(np.polyfit(A[seen], y[seen], k), A[unseen]) - y[unseen]) ** 2).mean() / 2 for k in (1, 3)]
    assert [each.cv_cost for each in found.candidates] == close(expected, 1e-9)


def test_a_saved_model_is_scored_by_its_own_predictions(cli):
    y, seen, unseen = A + NOISE, slice(80), slice(80, None)
    cli.json("fit --save m.json", table(a=A[seen], y=y[seen]))
    residuals = y[unseen] + 3 - np.polyval(np.polyfit(A[seen], y[seen], 1), A[unseen])
    metrics = cli.json("cost --model m.json", table(a=A[unseen], y=y[unseen] + 3))["results"][0]["metrics"]
    assert [metrics["rmse"], metrics["r_squared"]] == close(
        [np.sqrt((residuals**2).mean()), 1 - (residuals**2).mean() / y[unseen].var()]
    )


def test_the_lasso_path_starts_where_every_term_is_zero_and_finds_the_real_ones():
    noise = {f"n{j}": values for j, values in enumerate(np.random.default_rng(1).normal(size=(8, 120)))}
    for family, y in (
        ("linear", 2 * A + NOISE),
        ("logistic", (2 * A + NOISE > 0) * 1),
        ("poisson", np.round(np.exp(A + NOISE / 4))),
    ):
        found = fitcli.compare({"a": A, **noise, "y": y}, family=family, l1="path", cv=5)
        sizes = [np.count_nonzero(each.theta[1:]) for each in found.candidates]
        assert sizes[0] == 0 < sizes[1] and sizes[-1] >= 8 and 0 < found.best < len(sizes) - 1


def test_the_learning_curve_closes_in_on_the_noise():
    sizes, training, held_out = fitcli.fit({"a": A, "y": A + NOISE}, degree=4, plot="learning").result.learning
    assert sizes[-1] == 96 and training[0] < 0.3 < 1 < held_out[0]
    assert [training[-1], held_out[-1]] == close([NOISE.var() / 2] * 2, 0.3)


def test_a_logistic_ridge_path_runs_from_no_shrinking_to_nearly_all(cli):
    candidates = cli.json("compare --l2 path", SAMPLES / "exams.csv")["candidates"]
    slopes = sorted(abs(column(each)[1]) for each in candidates)
    unpenalised = cli.estimates("", SAMPLES / "exams.csv")[1]
    assert slopes[0] < 0.1 * unpenalised and slopes[-1] == close(unpenalised, rel=0.05)


def test_a_path_on_uneven_columns_suggests_standardizing(cli):
    assert "--standardize evens it out" in cli("compare --l1 path --cv 5", SAMPLES / "houses.csv").err
    assert "evens it out" not in cli("compare --l1 path --cv 5 --standardize", SAMPLES / "houses.csv").err


def test_compare_names_the_class_of_a_coefficient_as_fit_does(cli):
    model, visits = "-y mode -x x --family multinomial", REFERENCE / "visits.csv"
    compared = cli.json(f"compare {model} --degree 1,2", visits)["candidates"][1]
    fitted = cli.json(f"fit {model} --degree 2", visits)
    for field in ("class", "term"):
        assert column(compared, field) == column(fitted, field)
