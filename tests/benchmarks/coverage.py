"""How often 95% intervals hold the truth in small experiments: python -m tests.benchmarks.coverage [--each N]"""

import argparse

import numpy as np

import fitcli
from tests.benchmarks.harness import print_table


def four_pl(x, top, bottom, ec50, hill):
    return top + (bottom - top) / (1 + (x / ec50) ** hill)


def decay(x, a, tau, c):
    return a * np.exp(-x / tau) + c


def saturation(x, vmax, km):
    return vmax * x / (km + x)


DOSES = 10 ** np.linspace(-2, 1.5, 8)
# The experiment, the named curve and its formula, x, the true parameters, the SD of the noise, and what is counted.
EXPERIMENTS = [
    ("8 doses in duplicate, 5% noise", "4pl", four_pl, DOSES.repeat(2), (100, 0, 0.5, 1), 5, ["ec50", "hill"]),
    ("the same, short of the plateau", "4pl", four_pl, DOSES.repeat(2), (100, 0, 8, 1), 5, ["ec50", "top"]),
    ("8 doses once, 8% noise", "4pl", four_pl, DOSES, (100, 0, 0.5, 1), 8, ["ec50", "hill"]),
    ("a decay at 10 times, 5% noise", "exponential", decay, np.linspace(0, 8, 10), (100, 2, 10), 5, ["tau", "c"]),
    ("the same, over 1.5 lifetimes", "exponential", decay, np.linspace(0, 3, 10), (100, 2, 10), 5, ["tau", "c"]),
    ("6 rates below 2 Km, 5% noise", "michaelis-menten", saturation, np.linspace(0.3, 2, 6), (100, 1), 5, ["km"]),
]


def shares(groups, name, truth):
    """Of the intervals: those that hold the truth, and those that lie wholly below it and above it."""
    rows = [row for group in groups for row in group["coefficients"] if row["term"] == name]
    is_below = np.array([row["ci_high"] is not None and row["ci_high"] < truth for row in rows])
    is_above = np.array([row["ci_low"] is not None and row["ci_low"] > truth for row in rows])
    return f"{100 * np.mean(~is_below & ~is_above):.1f}% ({100 * is_below.mean():.1f}, {100 * is_above.mean():.1f})"


def rows(each, seed):
    for number, (title, curve, formula, x, truth, noise, counted) in enumerate(EXPERIMENTS):
        y = formula(x, *truth) + np.random.default_rng([seed, number]).normal(0, noise, (each, len(x)))
        data = {"run": np.arange(each).repeat(len(x)), "x": np.tile(x, each), "y": y.ravel()}
        fits = [fitcli.fit(data, curve=curve, features="x", target="y", by="run", ci=ci) for ci in ("profile", "wald")]
        found = [[group for group in fit.to_dict()["groups"] if group["status"] == "converged"] for fit in fits]
        truths = dict(zip(formula.__code__.co_varnames[1:], truth, strict=True))
        for name in counted:
            yield [title, f"`{name}`", f"{len(found[0]):,}", *(shares(groups, name, truths[name]) for groups in found)]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--each", type=int, default=2000, help="runs of each experiment")
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    print_table(["experiment", "parameter", "fits", "profile", "Wald"], rows(options.each, options.seed))


if __name__ == "__main__":
    main()
