from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fitcli.core.numerics.double_double import DoubleDouble
from fitcli.core.numerics.products import cross_products, last_pivots, padded_cells

sizes = st.floats(1e-30, 1e30) | st.floats(-1e30, -1e-30)


def exact(value):
    return np.vectorize(lambda hi, lo: Fraction(hi) + Fraction(lo), otypes=[object])(value.hi, value.lo)


def random_matrix(random, shape):
    high = random.normal(size=shape)
    return DoubleDouble(high) + high * random.normal(size=shape) * 1e-17


@given(sizes, sizes, sizes)
def test_arithmetic_keeps_thirty_digits(a, b, c):
    wide, true = DoubleDouble(a) * b, Fraction(a) * Fraction(b)
    assert exact(wide) == true
    assert abs(exact(wide * c) / (true * Fraction(c)) - 1) < 1e-30
    assert abs(exact(wide / DoubleDouble(c)) / (true / Fraction(c)) - 1) < 1e-30
    assert abs(exact(wide + c) - true - Fraction(c)) <= 1e-30 * (abs(true) + abs(c))
    assert abs(exact((wide * wide).sqrt()) / abs(true) - 1) < 1e-30


@pytest.mark.parametrize("inner", [1, 3, 40, 700])
def test_matrix_products_match_fractions(inner):
    random = np.random.default_rng(inner)
    a, b = random_matrix(random, (4, inner)), random_matrix(random, (inner, 3))
    assert np.abs(exact(a @ b) - exact(a) @ exact(b)).max() < 1e-30 * inner
    assert np.abs(exact(a.gram()) - exact(a) @ exact(a).T).max() < 1e-30 * inner


def test_a_small_factor_of_a_large_term_is_kept():
    scales = 10.0 ** np.arange(0, 200, 10)
    a, b = DoubleDouble(np.tile(scales / 3, (5, 1))), DoubleDouble(7 / scales[:, None])
    assert np.abs(exact(a @ b) / (exact(a) @ exact(b)) - 1).max() < 1e-29


@pytest.mark.parametrize(("offset", "noise"), [(0, 1), (0, 1e-4), (0, 1e-9), (1e4, 1), (1e4, 1e-4), (1e2, 1e-7)])
def test_every_route_to_the_products_keeps_the_residual_sum(offset, noise):
    random = np.random.default_rng(1)
    x = random.normal(size=500)
    columns = np.array([[np.ones(500), x + offset, 3 * x + noise * random.normal(size=500)]])
    found = exact(cross_products(columns, None, lambda cells, rows: DoubleDouble(columns[cells][..., rows]), False))[0]
    rational = exact(DoubleDouble(columns[0]))

    def residual_sum(gram):
        for _ in range(2):
            gram = gram[1:, 1:] - np.outer(gram[1:, 0], gram[0, 1:]) / gram[0, 0]
        return gram[0, 0]

    assert abs(residual_sum(found) / residual_sum(rational @ rational.T) - 1) < 1e-11


def test_last_pivots_name_each_positive_definite_matrix_of_a_stack():
    stack = np.array([np.eye(2), [[1, 2], [2, 1]], [[2, 1], [1, 2]], np.zeros((2, 2))])
    assert np.maximum(last_pivots(stack), 0).tolist() == [1, 0, 1.5, 0]


@given(st.lists(st.integers(0, 6), min_size=1, max_size=60))
def test_padded_cells_hold_each_row_once(keys):
    found = {}
    for cells, index, mask in padded_cells(np.array(keys)):
        for at, key in enumerate(cells):
            found[key] = (index[at] if mask is None else index[at][mask[at] > 0]).tolist()
    assert found == {key: [row for row, own in enumerate(keys) if own == key] for key in keys}
