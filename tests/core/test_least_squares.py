from fractions import Fraction

import numpy as np
import pytest

from fitcli.core.numerics import normal_equation
from fitcli.core.numerics.accuracy import TRUSTED_DIGITS
from fitcli.core.numerics.double_double import DoubleDouble
from fitcli.core.numerics.folds import held_out_squares, training_grams
from fitcli.core.numerics.gram import Gram
from fitcli.core.numerics.least_squares import solve
from fitcli.core.numerics.normal_equation import penalised
from fitcli.core.numerics.products import pilot_fit, products_about_pilot
from tests.core.exact_problems import Problem, fractions, linear, powers_up_to
from tests.support import close


def fitted(problem, page=None):
    return solve(problem.gram(page), problem.basis, problem.ridge).of_group(0)


def worst_error(problem, fit):
    """Each value against its yardstick, as docs/accuracy.md defines them."""
    theta, squares, inverse = (np.array(part, float) for part in problem.exact(dropped=fit.dropped))
    weights = 1 if problem.weights is None else problem.weights
    target = np.sum(weights * problem.columns.hi[-1] ** 2)
    point = fit.point.hi - np.eye(len(fit.dropped))[0] * problem.y_origin
    summands = target + np.sum(weights * (point[:, None] * problem.columns.hi[1:-1]) ** 2)
    yardstick = max(squares, min(1e-22 * summands, 1e-10 * target), 1e-300)
    kept, unit_errors = ~fit.dropped, np.sqrt(inverse)
    errors = [abs(fit.squares.hi - squares) / yardstick]
    errors.extend(abs(fit.theta.hi[kept] - theta) / np.maximum(abs(theta), unit_errors * np.sqrt(yardstick)))
    if problem.ridge is None:
        errors.extend(abs(fit.unit_errors[kept] / unit_errors - 1))
    return max(errors)


def assert_right(problem, fit, digits):
    assert fit.digits >= digits
    assert worst_error(problem, fit) <= 10.0**-fit.digits + 4e-16  # the comparison itself is in doubles


def random_problem(seed):
    """Also whether it is tame: with no far row or extreme weight, and no penalty on powers far from zero."""
    random = np.random.default_rng(seed)
    variables = random.choice([1, 1, 2, 3])
    terms = powers_up_to(random.integers(1, {1: 9, 2: 4, 3: 3}[variables]), variables)
    rows = random.choice([len(terms) // 2 + 1, len(terms), len(terms) + 3, 40])
    x = (random.normal(size=(variables, rows)) * 8).round(3) * 2.0 ** random.choice([0, 0, -20, 20])
    has_offset, has_far_row, has_weights, has_extreme_weights = random.random(4) < [0.4, 0.25, 0.3, 0.2]
    if has_offset:
        x += x.std() * 10.0 ** random.integers(1, 10)
    spread = x[0].std()
    if has_far_row:
        x[: random.integers(variables) + 1, random.integers(rows)] = spread * 10.0 ** random.integers(2, 18)
    noise = spread * random.normal(size=rows)
    y = random.choice([0, 1.7]) * (x[0] - np.median(x[0])) + random.choice([1, 1, 1e-4, 1e-9, 1e-13, 0]) * noise
    weights = 10.0 ** random.uniform(-1, 1, rows) if has_weights or has_extreme_weights else None
    if has_extreme_weights:
        weights[random.integers(rows, size=2)] = 10.0 ** random.integers(-40, 60)
    l2 = random.choice([0, 0, 1e-8, 1, 1e6])
    page = random.choice([None, 20]) if rows == 40 else None
    return Problem(x, y, terms, weights, l2), page, not (has_far_row or has_extreme_weights or l2)


@pytest.mark.parametrize("seed", range(200))
def test_trusted_digits_are_true_and_tame_problems_have_them(seed):
    problem, page, is_tame = random_problem(seed)
    fit = fitted(problem, page)
    if is_tame or fit.digits >= TRUSTED_DIGITS:
        assert_right(problem, fit, TRUSTED_DIGITS)
        rank = len(problem.terms) if problem.ridge is not None else min(len(problem.terms), len(problem.y))
        assert np.count_nonzero(~fit.dropped) == rank


def sawtooth(degree, rows=200, offset=0.0):
    x = np.arange(1.0, rows + 1)
    return Problem(x + offset, x * x % 7, powers_up_to(degree))


@pytest.mark.parametrize(("degree", "page", "digits"), [(25, 150, 9), (25, None, 12), (40, None, 12)])
def test_high_degrees_are_answered(degree, page, digits):
    problem = sawtooth(degree)
    fit = fitted(problem, page)
    assert not fit.dropped.any()
    assert_right(problem, fit, digits)


def test_a_degree_that_a_large_table_can_not_carry_is_not_trusted():
    assert fitted(sawtooth(40), page=150).digits < TRUSTED_DIGITS


def test_what_doubles_keep_of_an_exact_answer_is_counted_apart():
    problem = sawtooth(40)
    fit = fitted(problem)
    in_doubles, exact = fit.point.hi @ problem.columns.hi[1:-1], problem.columns[1:-1].mT.times(fit.point).hi
    error = np.linalg.norm(in_doubles - exact) / np.linalg.norm(problem.columns.hi[-1])
    assert 1e-7 < error < 10.0**-fit.prediction_digits <= 10.0**-fit.double_digits


@pytest.mark.parametrize(("offset", "degree"), [(0, 50), (1.7e9, 30), (1e13, 16), (1e15, 8)])
def test_no_power_is_redundant_for_the_rounding_of_its_input(offset, degree):
    assert not fitted(sawtooth(degree, 60, offset)).dropped.any()


@pytest.mark.parametrize("page", [None, 60])
@pytest.mark.parametrize("values", [[0, 1], [1, 10, 100, 1000, 10_000], np.arange(1, 20) / 8])
def test_powers_past_the_distinct_values_are_redundant(values, page):
    x = np.resize(values, 120)
    problem = Problem(x, np.cos(np.arange(120)), powers_up_to(len(values) + 1))
    fit = fitted(problem, page)
    assert fit.dropped.tolist() == [False] * len(values) + [True] * 2
    assert_right(problem, fit, TRUSTED_DIGITS)


@pytest.mark.parametrize("cause", ["far row", "heavy row"])
def test_one_row_makes_no_term_redundant(cause):
    x, weights = np.random.default_rng(0).normal(size=(3, 40)), np.ones(40)
    if cause == "far row":
        x[:2, 30] = 1e15
    else:
        weights[30] = 1e32
    problem = Problem(x[:2], x[2], linear(2), weights)
    assert not fitted(problem).dropped.any()
    assert_right(problem, fitted(problem), 12)
    assert fitted(problem, page=20).digits < TRUSTED_DIGITS


@pytest.mark.parametrize("page", [None, 20])
def test_a_true_repeat_is_dropped_beside_a_far_row(page):
    a, b, y = np.random.default_rng(0).normal(size=(3, 40)).round(2)
    a[30] = 1e9
    fit = fitted(Problem([a, b, (a + b).round(2)], y, linear(3)), page)
    assert fit.dropped.tolist() == [False, False, False, True]
    assert fit.digits >= TRUSTED_DIGITS


@pytest.mark.parametrize("seed", range(40))
def test_a_rounded_difference_is_redundant_whatever_the_offset_weights_and_pages(seed):
    random = np.random.default_rng(seed)
    start, duration, y = (random.uniform(1, 50, (3, 40)) * [[10.0 ** random.integers(4)], [1], [1]]).round(3)
    start = (start + 10.0 ** random.integers(11)).round(3)
    weights = random.choice([None, 1, 5])
    weights = weights and 10.0 ** random.uniform(-weights, weights, 40)
    problem = Problem([start, (start + duration).round(3), duration], y, linear(3), weights)
    fit = fitted(problem, random.choice([None, 20]))
    assert fit.dropped.tolist() == [False, False, False, True]
    assert_right(problem, fit, TRUSTED_DIGITS)


def test_a_far_row_among_three_leaves_three_estimates():
    problem = Problem([[1e15, 2, 18], [1e15, 6, 8], [1e15, -20, 6]], [1, 2, 4], linear(3))
    assert fitted(problem).dropped.tolist() == [False, False, False, True]


def test_a_fit_through_a_far_row_is_not_taken_for_perfect():
    x = np.append(np.arange(30.0), 1e17)
    problem = Problem(x, 2 * x + np.cos(x), linear(1))
    assert fitted(problem).squares.hi == close(float(problem.exact()[1]), 1e-10)
    assert fitted(problem, page=20).digits < TRUSTED_DIGITS


def test_ridge_with_few_rows_and_huge_powers():
    random = np.random.default_rng(1)
    problem = Problem(random.integers(1, [[3000], [60]], (2, 9)), random.normal(size=9), powers_up_to(6, 2), l2=1.0)
    fit, (theta, _, inverse) = fitted(problem), problem.exact()
    assert_right(problem, fit, 12)
    assert fit.theta.hi == close(theta.astype(float), 1e-12)
    assert fit.unit_errors == close(np.sqrt(inverse.astype(float)), 1e-6)
    residuals = fractions(problem.y) - theta @ problem.exact_columns()
    assert fit.residual_squares.hi == close(float(residuals @ residuals), 1e-10)


def test_the_covariance_factor_of_thin_ridge_inverts_the_penalised_products():
    random = np.random.default_rng(2)
    problem = Problem(random.normal(3, size=(12, 5)), random.normal(size=5), linear(12), random.uniform(1, 2, 5), 0.3)
    factor, products = fitted(problem).cov_factor, penalised(problem.gram(), problem.basis, problem.ridge).xx.hi[0]
    assert np.abs(factor.T @ products @ factor - np.eye(13)).max() < 1e-12


@pytest.mark.parametrize("page", [None, 20])
def test_ridge_on_powers_of_time_stamps(page):
    problem = Problem(1.7e9 + np.arange(40), np.sin(np.arange(40) / 9), powers_up_to(4), l2=1.0)
    assert_right(problem, fitted(problem, page), 8)


@pytest.mark.parametrize("rows", [1, 2])
def test_ridge_on_a_group_whose_few_rows_were_not_kept(rows):
    problem = Problem(1.7e9 + np.arange(rows), np.arange(rows) + 0.5, powers_up_to(3), l2=1.0)
    gram = Gram(problem.gram().products, np.array([problem.y_origin]))
    assert_right(problem, solve(gram, problem.basis, problem.ridge).of_group(0), TRUSTED_DIGITS)


@pytest.mark.parametrize("about_mean", [False, True])
def test_a_thin_table_gives_the_products_of_its_terms(about_mean):
    random = np.random.default_rng(5)
    problem = Problem(random.normal(size=(9, 4)), random.normal(size=4), linear(9), random.uniform(1, 2, 4))
    x = problem.columns.hi[1:-1]
    x = x - np.average(x, axis=1, weights=problem.weights)[:, None] if about_mean else x
    square, thin = (x * problem.weights) @ x.T, problem.gram().total()
    for gram in (thin, Gram(thin.products, thin.y_origin)):
        diagonal, rows = gram.term_products(np.array([2]), about_mean)
        assert [*diagonal, *rows[0]] == close([*np.diagonal(square), *square[2]], 1e-13, 1e-14)


@pytest.mark.parametrize("page", [16, 100, 1000])
@pytest.mark.parametrize(("degree", "unit", "noise"), [(1, 0.1, 1e-11), (5, 1e7, 1e-9), (5, 1e7, 1e-3)])
def test_pages_of_any_size_keep_a_close_fit(page, degree, unit, noise):
    random = np.random.default_rng(3)
    x = unit * (np.arange(1200) / 3 if degree == 1 else random.normal(size=1200).round(2))
    problem = Problem(x, 1.7 * x + noise * unit * random.normal(size=1200) * 1e3 ** (degree == 1), powers_up_to(degree))
    assert_right(problem, fitted(problem, page), 9)


@pytest.mark.parametrize("seed", range(10))
def test_a_plain_page_keeps_a_close_fit_of_columns_in_unlike_units(seed):
    x = np.random.default_rng(seed).normal(size=(3, 60)) * 1e7
    problem = Problem(x[:2], 1.7 * x[0] + 1e-4 * x[2], powers_up_to(3, 2))
    assert_right(problem, fitted(problem, page=30), 9)


@pytest.mark.parametrize("degree", [1, 3])
@pytest.mark.parametrize("is_weighted", [False, True])
def test_a_pilot_keeps_the_squares_of_residuals_near_the_last_digit(degree, is_weighted):
    random = np.random.default_rng(6)
    x, weights = np.arange(400) / 7, random.uniform(1, 2, 400) if is_weighted else None
    problem = Problem(x, 3 * x + 1 + 1e-12 * random.normal(size=400), powers_up_to(degree), weights)
    pilot, gram = pilot_fit(problem.columns.hi[1:, :50]), problem.gram(page=50)
    gram.about_pilot = products_about_pilot(problem.columns, weights, pilot)[None]
    assert solve(gram, problem.basis).squares.hi[0] == close(float(problem.exact()[1]), 1e-10)
    assert pilot_fit(sawtooth(degree).columns.hi[1:]) is None


def test_an_answer_with_a_gradient_left_is_not_trusted(monkeypatch):
    def stop_short(gram, factor):
        point = refined(gram, factor)[0] * 0.999
        return point, gram.xy - gram.xx.times(point)

    problem, refined = sawtooth(2), normal_equation._refined
    monkeypatch.setattr(normal_equation, "_refined", stop_short)
    assert fitted(problem, page=150).digits < TRUSTED_DIGITS


@pytest.mark.parametrize("rows", [5, 120])
def test_more_terms_than_rows_form_no_square(rows):
    x = np.random.default_rng(4).normal(size=(301, rows)).round(3)
    x[1], x[2] = 7.0, 2 * x[0]
    x[:, -1] = x[:, 0]  # a repeated row
    x[-1, -1] += 1
    problem = Problem(x[:-1], x[-1], linear(300))
    gram = problem.gram()
    fit = solve(gram, problem.basis).of_group(0)
    kept, raw = [0, 1, *range(4, rows + 1)], np.vstack([np.ones(rows), x[:-1]])
    assert np.flatnonzero(~fit.dropped).tolist() == kept
    assert fit.theta.hi[kept] == close(np.linalg.lstsq(raw[kept].T, x[-1])[0], 1e-8)
    assert (fit.squares.hi, gram.squares(fit.point[None]).hi[0]) == close((0.5, 0.5), 1e-12)
    assert np.abs(fit.repeats[:, fit.dropped].T @ raw).max() < 1e-9
    assert fit.digits >= TRUSTED_DIGITS and "products" not in vars(gram)


def test_only_the_groups_that_need_it_change_route():
    x, cells = np.append(np.arange(29.0) % 11, 1e9), np.arange(30) // 10
    problem = Problem(x, np.cos(np.arange(30)), powers_up_to(3))
    fits = solve(problem.cell_grams(cells), problem.basis)
    assert (fits.digits > 11).all()
    for group in range(3):
        assert fits.theta.hi[group] == close(problem.exact(cells == group)[0].astype(float), 1e-10)


@pytest.mark.parametrize(("folds", "slab"), [(2, 1), (7, 1), (7, 7), (9, 2), (100, 3), (1000, 64)])
def test_a_training_gram_is_the_sum_of_the_other_folds(folds, slab):
    values = np.arange(1.0, folds + 1)
    values[folds // 2] = 1e60  # subtracting this would leave nothing of the rest
    grams, read = Gram(DoubleDouble(values[:, None, None]), np.zeros(folds)), []
    runs = list(training_grams(lambda run: read.append(run) or grams.of_groups(run), folds, slab))
    assert [value for _, held, _ in runs for value in held.weight] == values.tolist()
    assert [value for run, _, _ in runs for value in values[run]] == values.tolist()
    expected = [float(sum(map(Fraction, values)) - Fraction(value)) for value in values] if folds <= 100 else None
    found = [value for _, _, training in runs for value in training.weight]
    assert found[folds // 2] == np.delete(values, folds // 2).sum() and expected in (None, found)
    assert max(run.stop - run.start for run in read) <= slab


@pytest.mark.parametrize("far", [9, 9999, 1e6])
@pytest.mark.parametrize(("degree", "l2"), [(1, 0), (4, 0), (3, 2.0)])
def test_held_out_squares_with_a_far_x(far, degree, l2):
    problem, cells = (
        Problem([1, 2, 3, 4, 5, 6, 7, far], [7, 0, 5, 1, 2, 6, 3, 4], powers_up_to(degree), l2=l2),
        np.arange(8),
    )
    for run, held, training in training_grams(problem.cell_grams(cells).of_groups, 8, 3):
        squares, digits = held_out_squares(held, training, problem.basis, problem.ridge)
        for fold, found, its_digits in zip(cells[run], squares, digits, strict=True):
            residual = problem.exact(cells != fold)[0] @ problem.exact_columns()[:, fold] - Fraction(problem.y[fold])
            assert its_digits >= TRUSTED_DIGITS
            assert found == close(float(residual**2), 1e-9)
