"""Least squares and profile intervals as scipy finds them from the truth, with no part of fitcli."""

import numpy as np
from scipy import stats
from scipy.optimize import brentq, least_squares

DOSES = np.repeat(10 ** np.linspace(-2, 2, 8), 2)


def four_pl(x, top, bottom, ec50, hill):
    return top + (bottom - top) / (1 + (x / ec50) ** hill)


def solved(residuals, start):
    return least_squares(residuals, start, jac="3-point", x_scale="jac", ftol=1e-15, xtol=1e-15, gtol=1e-15)


def standard_errors(found):
    variance = 2 * found.cost / (len(found.fun) - len(found.x))
    return np.sqrt(np.diag(np.linalg.inv(found.jac.T @ found.jac)) * variance)


def held_squares(residuals, start, position, value):
    others = np.delete(start, position)
    return 2 * solved(lambda free: residuals(np.insert(free, position, value)), others).cost


def profile_interval(residuals, start, position, level=0.95, is_variance_known=False):
    best = solved(residuals, start)
    df = np.inf if is_variance_known else len(best.fun) - len(start)
    rise = stats.t.ppf((1 + level) / 2, df) ** 2 * (1 if is_variance_known else 2 * best.cost / df)
    stride = np.sqrt(np.linalg.inv(best.jac.T @ best.jac)[position, position] * rise) / 3

    def excess(value):
        return held_squares(residuals, best.x, position, value) - 2 * best.cost - rise

    ends = []
    for step in (-stride, stride):
        inside = best.x[position]
        while excess(inside + step) < 0:
            inside += step
        ends.append(brentq(excess, inside, inside + step, xtol=1e-9 * stride))
    return ends


def interval(row):
    return [row["ci_low"], row["ci_high"]]
