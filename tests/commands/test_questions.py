"""That the answer is to the question asked, and that a fit says when another would suit its data better."""

import numpy as np
import pytest
from scipy import stats

import fitcli
from tests.support import REFERENCE, SAMPLES, close, column, exact_fit, floats, table

RANDOM = np.random.default_rng(12)
A, B, NOISE = RANDOM.normal(size=(3, 120))


def said(result, words):
    return any(words in notice for notice in result.notices)


def test_the_overall_f_uses_the_robust_covariance():
    x, y = np.column_stack([np.ones(120), A, B]), 1 + 0.3 * A + NOISE * np.exp(B)
    bread = np.linalg.inv(x.T @ x)
    theta = bread @ x.T @ y
    scores = x * ((y - x @ theta) / (1 - np.einsum("ij,jk,ik->i", x, bread, x)))[:, None]
    covariance = (bread @ scores.T @ scores @ bread)[1:, 1:]
    expected = theta[1:] @ np.linalg.solve(covariance, theta[1:]) / 2
    metrics = fitcli.fit({"a": A, "b": B, "y": y}, robust=True).metrics
    assert [metrics["f_statistic"], metrics["f_p_value"]] == close([expected, stats.f.sf(expected, 2, 117)], 1e-9)


def test_with_known_errors_the_f_of_one_term_is_its_z_squared(cli):
    found = cli.json("fit -x a --sigma s", table(a=A, s=1 + B**2, y=0.3 * A + 5 * NOISE))
    expected = [column(found, "statistic")[1] ** 2, column(found, "p_value")[1]]
    assert [found["metrics"]["f_statistic"], found["metrics"]["f_p_value"]] == close(expected, 1e-9)


def test_too_few_clusters_for_the_terms_give_no_f():
    found = fitcli.fit({"g": np.arange(120) % 2, "a": A, "b": B, "y": NOISE}, cluster="g")
    assert np.isnan(found.metrics["f_statistic"]) and said(found, "only 2 clusters")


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


@pytest.mark.parametrize(
    ("words", "options", "given", "not_given"),
    [
        ("--family logistic", {}, {"a": A, "y": (NOISE > 0) * 1}, {"a": A, "y": (NOISE > 0) * 2}),
        ("--standardize", {"l2": 1}, {"a": A, "b": 100 * B, "y": NOISE}, {"a": A, "b": 2 * B, "y": NOISE}),
        (
            "overdispersion",
            {"family": "poisson"},
            {"a": A, "y": RANDOM.poisson(10 * np.exp(NOISE))},
            {"a": A, "y": RANDOM.poisson(10 * np.exp(A))},
        ),
        ("are correlated", {}, {"t": np.arange(120), "y": np.cumsum(NOISE)}, {"t": np.arange(120), "y": NOISE}),
        ("are correlated", {}, {"a": A, "y": np.cumsum(NOISE)}, {"a": A, "y": np.sort(NOISE)}),
    ],
)
def test_advice_comes_only_where_it_applies(words, options, given, not_given):
    assert said(fitcli.fit(given, **options), words) and not said(fitcli.fit(not_given, **options), words)


def test_correlation_is_sought_in_the_order_of_the_dates():
    order = RANDOM.permutation(120)
    days = np.datetime64("2024-01-01") + order.astype("m8[D]")
    assert said(fitcli.fit({"day": days, "y": np.cumsum(NOISE)[order]}), "are correlated")


def test_robust_errors_point_to_a_robust_loss():
    assert said(fitcli.fit({"a": A, "y": NOISE}, robust=True), "--loss huber")


@pytest.mark.parametrize("options", ["", "--robust", "--method gd", "--loss huber", "--save m.json", "--anova"])
@pytest.mark.parametrize("degree", [25, 40, 50])
def test_a_high_degree_is_right_or_says_that_precision_ran_out(cli, degree, options):
    data = table(x=range(1, 201), y=[i * i % 7 for i in range(1, 201)])
    outcome = cli(f"fit --degree {degree} {options} --format json", data)
    if outcome.code:
        assert outcome.code == 3 and ("precision ran out" in outcome.err or "did not converge" in outcome.err)
        assert not (cli.folder / "m.json").exists()
    else:
        assert 0 < outcome.json["cost"] <= cli.json(f"fit --degree 12 {options} data.csv")["cost"]


def test_a_long_descent_takes_about_the_steps_of_the_textbook(cli):
    command = f"fit {SAMPLES / 'exams.csv'} --family logistic"
    leaping = cli.json(f"{command} --no-scale")
    assert column(leaping) == close(column(cli.json(command)), 1e-7)
    assert leaping["iterations"] == close(459_960, 0.01)  # counted one by one


def test_hopeless_mini_batches_are_given_up_early(cli):
    found = cli.json("fit --batch-size 4 --no-scale", SAMPLES / "houses.csv", 3)
    assert found["iterations"] <= 10_000 and "leave out --no-scale" in found["notices"][-1]


@pytest.mark.parametrize("penalty", [{}, {"l2": 1}, {"l1": 1}])
def test_no_penalty_gives_a_target_without_events_a_minimum(penalty):
    found = fitcli.fit({"a": A, "y": 0 * A}, family="poisson", **penalty)
    assert found.status == "separated" and "no events" in found.failure.message


def test_huber_keeps_its_digits_beside_a_huge_offset():
    near, far = (fitcli.fit({"a": A, "y": offset + np.round(9 * (A + NOISE**3))}, loss="huber") for offset in (0, 1e15))
    assert [far.estimates["a"], far.std_errors["a"], far.cost] == close(
        [near.estimates["a"], near.std_errors["a"], near.cost], 1e-7
    )


def test_terms_that_fit_every_cluster_leave_no_clustered_errors():
    found = fitcli.fit({"g": list("aabbccdd"), "y": [1, 3, 2, 5, 4, 7, 9, 8]}, features="g", cluster="g")
    assert np.isnan(list(found.std_errors.values())).all() and said(found, "undefined")


def test_where_compares_a_duration(cli):
    laps = "took,y\n0:30:00,1\n1:00:00,2\n1:30:00,3\n26:00:00,9\n"
    assert cli.json("fit --where \"took < '1:30:01'\"", laps)["rows"] == 3
    assert cli.json("fit --where \"took < '26:00:01'\"", laps)["rows"] == 4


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
