"""Tails and quantiles of t, F and the normal, with their relative precision kept far into the tail."""

import math
from functools import lru_cache
from typing import Any

import numpy as np

from fitcli.arrays import Array

_erfc = np.vectorize(math.erfc, otypes=[float])


@lru_cache(maxsize=1024)
def _log_beta(a: float, b: float) -> float:
    small, large = sorted((a, b))
    if large < 100:
        return math.lgamma(a) + math.lgamma(b) - math.lgamma(a + b)

    def stirling_rest(x: float) -> float:
        return (1 / 12 - (1 / 360 - 1 / (1260 * x * x)) / (x * x)) / x

    # lgamma(large) - lgamma(large + small) would cancel, so the difference comes from Stirling's series.
    difference = small - (large - 0.5) * math.log1p(small / large) - small * math.log(large + small)
    return math.lgamma(small) + difference + stirling_rest(large) - stirling_rest(large + small)


def _fraction(a: Any, b: Any, x: Any) -> Any:
    """The continued fraction of the incomplete beta function, by Lentz's method, for floats or arrays."""
    lower = 1 / (1 - (a + b) * x / (a + 1) + 1e-300)
    upper, value, moving = 1.0, lower, x == x
    for k in range(1, 100_000):
        even = k * (b - k) * x / ((a + 2 * k - 1) * (a + 2 * k))
        odd = -(a + k) * (a + b + k) * x / ((a + 2 * k) * (a + 2 * k + 1))
        change = 1.0
        for term in (even, odd):
            lower, upper = 1 / (1 + term * lower + 1e-300), 1 + term / upper + 1e-300
            change = change * lower * upper
        value = value * change**moving  # an entry that has settled would only gather rounding
        moving = moving & (abs(change - 1) > 1e-14)
        if not (moving if isinstance(moving, bool) else moving.any()):
            break
    return value


def _beta_tail(a: Array, b: Array, odds: Array) -> Array:
    """The regularised incomplete beta function at x = 1 / (1 + odds)."""
    a, b, odds = np.broadcast_arrays(a, b, odds)
    result = np.where(odds == 0, 1.0, np.where(odds == np.inf, 0.0, np.nan))
    usable = (a > 0) & (b > 0) & (odds > 0) & (odds < np.inf)
    result[~((a > 0) & (b > 0))] = np.nan
    a, b, odds = a[usable], b[usable], odds[usable]
    log_beta = np.array(list(map(_log_beta, a.tolist(), b.tolist())))
    front = np.exp(-a * np.log1p(odds) - b * np.log1p(1 / odds) - log_beta)
    direct = 1 / (1 + odds) < (a + 1) / (a + b + 2)  # the fraction converges quickly only on this side
    a, b, x = np.where(direct, a, b), np.where(direct, b, a), np.where(direct, 1, odds) / (1 + odds)
    one_by_one = len(x) < 32  # numpy's overhead would outweigh the work
    fraction = np.array(list(map(_fraction, a.tolist(), b.tolist(), x.tolist()))) if one_by_one else _fraction(a, b, x)
    tail = front * fraction / a
    result[usable] = np.where(direct, tail, 1 - tail)
    return result


def two_sided_p(statistic: Array, freedom: Array | float) -> Array:
    """P(|T| > |t|). Infinite freedom is the normal distribution."""
    freedom = np.asarray(freedom, float)
    if np.isinf(freedom).all():
        return np.asarray(_erfc(np.abs(statistic) / math.sqrt(2)))
    return _beta_tail(freedom / 2, np.array(0.5), statistic**2 / freedom)


def f_tail(statistic: Array, first: Array, second: Array) -> Array:
    return _beta_tail(second / 2, first / 2, statistic * first / second)


def critical_value(level: float, freedom: Array | float) -> Array:
    """The t that |T| stays within with probability `level`."""
    freedom = np.asarray(freedom, float)
    distinct = sorted(set(freedom.ravel().tolist()))
    usable = np.array([value for value in distinct if value > 0])
    if not len(usable):
        return np.full(freedom.shape, np.nan)
    if np.isinf(usable).all():
        log_peak = np.array(-math.log(2 * math.pi) / 2)
    else:
        log_peak = -np.array([_log_beta(value / 2, 0.5) for value in usable]) - np.log(usable) / 2
    # Newton's method on log p against log t, which is concave, so that it converges from any start.
    t = np.full(len(usable), 2.0)
    for _ in range(100):
        p = two_sided_p(t, usable)
        fall = np.where(np.isinf(usable), t**2 / 2, (usable + 1) / 2 * np.log1p(t**2 / usable))
        change = np.log(p / (1 - level)) * p / (2 * t * np.exp(log_peak - fall))
        t = t * np.exp(np.minimum(change, 1.0))
        if np.abs(change).max() < 1e-8:
            break
    return np.where(freedom > 0, t[np.searchsorted(usable, freedom).clip(max=len(t) - 1)], np.nan)
