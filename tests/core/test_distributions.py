import numpy as np
import pytest
from scipy import stats

from fitcli.core.inference.distributions import critical_value, f_tail, two_sided_p
from tests.support import close

FREEDOMS = [1, 2, 5, 27, 199, 201, 1e4, 5e6]


@pytest.mark.parametrize("freedom", [*FREEDOMS, np.inf])
@pytest.mark.parametrize("count", [9, 90])
def test_p_values_keep_their_digits_far_into_the_tail(freedom, count):
    t = np.geomspace(1e-3, 36, count)
    assert two_sided_p(t, freedom) == close(2 * stats.t.sf(t, freedom), 1e-9)


@pytest.mark.parametrize("level", [0.01, 0.5, 0.95, 0.999999])
def test_critical_values(level):
    assert critical_value(level, np.array(FREEDOMS)) == close(stats.t.isf((1 - level) / 2, FREEDOMS), 1e-9)
    assert critical_value(level, np.inf) == close(stats.norm.isf((1 - level) / 2))


def test_f_tail():
    f, first, second = np.array([[0.3, 4, 60, 1.1], [1, 3, 2, 500], [7, 20, 27, 4e4]])
    assert f_tail(f, first, second) == close(stats.f.sf(f, first, second), 1e-9)


def test_no_freedom_gives_no_answer():
    assert np.isnan(critical_value(0.95, 0.0)) and np.isnan(two_sided_p(np.array([1.0]), 0.0))
