"""Tails and quantiles of t, F, χ² and the normal, with their relative precision kept far into the tail."""

import math
from functools import lru_cache
from typing import Any

import numpy as np

from fitcli.arrays import Array

_erfc = np.vectorize(math.erfc, otypes=[float])
STIRLING_FROM = 100  # where three terms of Stirling's series reach the last digit
_LOG_FACTORIALS = np.array([math.lgamma(count + 1) for count in range(STIRLING_FROM)])
_SETTLED = 1e-14  # the relative change at which a series or a continued fraction has converged
_NEWTON_STEPS, _NEWTON_TOLERANCE = 100, 1e-8  # for a critical value; the error left is that tolerance squared
_FEWEST_TO_VECTORISE = 32  # with fewer values, numpy's overhead would outweigh the work
_TINY = 1e-300  # keeps Lentz's method from dividing by zero
_MOST_TERMS = 100_000


def _stirling_rest(x: Any) -> Any:
    """log x! − (x + 1/2) log x + x − log √(2π)"""
    return (1 / 12 - (1 / 360 - 1 / (1260 * x * x)) / (x * x)) / x


def log_gamma_less_stirling(x: Array) -> Array:
    """log Γ(x) − (x − 1/2) log x + x − log √(2π), which for a large x would cancel."""
    from scipy.special import gammaln

    direct = gammaln(x) - (x - 0.5) * np.log(x) + x - np.log(2 * np.pi) / 2
    return np.asarray(np.where(x < STIRLING_FROM, direct, _stirling_rest(x)))


def log_factorial(counts: Array) -> Array:
    """log Γ(x + 1), for any x ≥ 0."""
    whole = np.minimum(counts, STIRLING_FROM - 1).astype(np.intp)
    result = _LOG_FACTORIALS[whole]
    others = np.flatnonzero(whole != counts)
    x, is_small = counts[others], counts[others] < STIRLING_FROM
    values = (x + 0.5) * np.log(x) - x + math.log(2 * math.pi) / 2 + _stirling_rest(x)
    values[is_small] = [math.lgamma(value + 1) for value in x[is_small].tolist()]
    result[others] = values
    return np.asarray(result)


@lru_cache(maxsize=1024)
def _log_beta(a: float, b: float) -> float:
    small, large = sorted((a, b))
    if large < STIRLING_FROM:
        return math.lgamma(a) + math.lgamma(b) - math.lgamma(a + b)

    # lgamma(large) - lgamma(large + small) would cancel, so the difference comes from Stirling's series.
    difference = small - (large - 0.5) * math.log1p(small / large) - small * math.log(large + small)
    return math.lgamma(small) + difference + float(_stirling_rest(large) - _stirling_rest(large + small))


def _fraction(a: Any, b: Any, x: Any) -> Any:
    """The continued fraction of the incomplete beta function, by Lentz's method, for floats or arrays."""
    lower = 1 / (1 - (a + b) * x / (a + 1) + _TINY)
    upper, value, moving = 1.0, lower, x == x
    for k in range(1, _MOST_TERMS):
        even = k * (b - k) * x / ((a + 2 * k - 1) * (a + 2 * k))
        odd = -(a + k) * (a + b + k) * x / ((a + 2 * k) * (a + 2 * k + 1))
        change = 1.0
        for term in (even, odd):
            lower, upper = 1 / (1 + term * lower + _TINY), 1 + term / upper + _TINY
            change = change * lower * upper
        value = value * change**moving  # an entry that has settled would only gather rounding
        moving = moving & (abs(change - 1) > _SETTLED)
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
    pairs, pair_of = np.unique(a + 1j * b, return_inverse=True)  # many groups share a few degrees of freedom
    log_beta = np.array([_log_beta(pair.real, pair.imag) for pair in pairs.tolist()])[pair_of]
    front = np.exp(-a * np.log1p(odds) - b * np.log1p(1 / odds) - log_beta)
    direct = 1 / (1 + odds) < (a + 1) / (a + b + 2)  # the fraction converges quickly only on this side
    a, b, x = np.where(direct, a, b), np.where(direct, b, a), np.where(direct, 1, odds) / (1 + odds)
    one_by_one = len(x) < _FEWEST_TO_VECTORISE
    fraction = np.array(list(map(_fraction, a.tolist(), b.tolist(), x.tolist()))) if one_by_one else _fraction(a, b, x)
    tail = front * fraction / a
    result[usable] = np.where(direct, tail, 1 - tail)
    return result


def two_sided_p(statistic: Array, df: Array | float) -> Array:
    """P(|T| > |t|). Infinite `df` is the normal distribution."""
    df = np.asarray(df, float)
    if np.isinf(df).all():
        return np.asarray(_erfc(np.abs(statistic) / math.sqrt(2)))
    return _beta_tail(df / 2, np.array(0.5), statistic**2 / df)


def chi_squared_tail(statistic: float, df: float) -> float:
    """P(χ² > statistic), for a whole number of degrees of freedom, by the finite sum of Poisson terms."""
    if not (0 < statistic < math.inf and df > 0):
        return 1.0 if statistic <= 0 < df else 0.0 if statistic > 0 < df else math.nan
    half, powers = statistic / 2, np.arange(df / 2 - 1, -0.25, -1)
    rest = math.erfc(math.sqrt(half)) if df % 2 else 0.0
    return min(rest + float(np.exp(powers * math.log(half) - half - log_factorial(powers)).sum()), 1.0)


def f_tail(statistic: Array, first: Array, second: Array) -> Array:
    """P(F > statistic). With an infinite `second` df, F is χ² over the `first`."""
    if np.isinf(second).all():
        return np.asarray(np.vectorize(chi_squared_tail, otypes=[float])(statistic * first, first))
    return _beta_tail(second / 2, first / 2, statistic * first / second)


def critical_value(level: float, df: Array | float) -> Array:
    """The t that |T| stays within with probability `level`."""
    df = np.asarray(df, float)
    usable = sorted(value for value in set(df.ravel().tolist()) if value > 0)
    if not usable:
        return np.full(df.shape, np.nan)
    t = _critical_values(level, tuple(usable))
    return np.where(df > 0, t[np.searchsorted(usable, df).clip(max=len(t) - 1)], np.nan)


@lru_cache(maxsize=256)  # groups that are fitted one by one ask again and again
def _critical_values(level: float, dfs: tuple[float, ...]) -> Array:
    usable = np.array(dfs)
    if np.isinf(usable).all():
        log_peak = np.array(-math.log(2 * math.pi) / 2)
    else:
        log_peak = -np.array([_log_beta(value / 2, 0.5) for value in usable]) - np.log(usable) / 2
    # Newton's method on log p against log t, which is concave, so that it converges from any start.
    t = np.full(len(usable), 2.0)
    for _ in range(_NEWTON_STEPS):
        p = two_sided_p(t, usable)
        fall = np.where(np.isinf(usable), t**2 / 2, (usable + 1) / 2 * np.log1p(t**2 / usable))
        change = np.log(p / (1 - level)) * p / (2 * t * np.exp(log_peak - fall))
        t = t * np.exp(np.minimum(change, 1.0))
        if np.abs(change).max() < _NEWTON_TOLERANCE:
            break
    return t
