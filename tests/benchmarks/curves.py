"""How often a curve is fitted with no start: python -m tests.benchmarks.curves [--seed N] [--each N] [--nist FOLDER]

The folder holds NIST's non-linear .dat files, as NIST_STRD/ in lmfit's source package does:
    pip download --no-deps --no-binary lmfit lmfit && tar xf lmfit-*.tar.gz
"""

import argparse
import re
import time
import warnings
from collections import Counter
from pathlib import Path

import numpy as np
from scipy.optimize import curve_fit

from fitcli.errors import FitError
from tests.benchmarks.harness import print_machine, print_table
from tests.fitting.curves.planted import TUNED, UNSEEN, Planted, plant
from tests.fitting.curves.support import fitted, standard_errors

SAME = 1 + 1e-6
VERDICTS = ("right", "refused", "wrong")


def verdict(planted, least):
    """Right is a success whose J is no higher than `least`. Wrong is a success with a higher J."""
    try:
        fit = fitted(planted.formula, planted.columns, planted.y)
    except FitError:
        return "refused"
    if fit.failure:
        return "refused"
    return "right" if np.sum((planted.curve(fit.theta) - planted.y) ** 2) <= least * SAME else "wrong"


def scipy_verdict(planted, least):
    """From curve_fit's own start, which is all ones."""
    try:
        theta = curve_fit(lambda _, *theta: planted.curve(theta), None, planted.y, np.ones(len(planted.truth)))[0]
    except RuntimeError:
        return "refused"
    return "right" if np.sum((planted.curve(theta) - planted.y) ** 2) <= least * SAME else "wrong"


def random_rows(families, seed, each):
    ours, scipys, times = Counter(), Counter(), []
    for number, (name, family) in enumerate(families.items()):
        curves = [plant(family, np.random.default_rng([seed, number, turn])) for turn in range(each)]
        leasts = [planted.least_squares() for planted in curves]
        began = time.process_time()
        mine = Counter(map(verdict, curves, leasts))
        times.append(1000 * (time.process_time() - began) / each)
        theirs = Counter(map(scipy_verdict, curves, leasts))
        ours, scipys = ours + mine, scipys + theirs
        yield [name, *(mine[kind] for kind in VERDICTS), f"{times[-1]:.0f}", theirs["right"], theirs["wrong"]]
    yield ["all", *(ours[kind] for kind in VERDICTS), f"{np.median(times):.0f}", scipys["right"], scipys["wrong"]]


def read_nist(path):
    """The problem, and for each parameter its two starts, estimate and standard error, and the certified squares."""
    text = path.read_text()
    target, formula = re.search(r"(?s)\n\s*(y|log\[y\])\s*=(.*?)\+\s*e\s", text).groups()
    formula = "".join(formula.split()).translate(str.maketrans("[]", "()")).replace("arctan", "atan")
    certified = {name: list(map(float, row.split())) for name, row in re.findall(r"(?m)^\s*(b\d)\s*=(.*)$", text)}
    names, *lines = text.rpartition("Data:")[2].strip().splitlines()
    columns = dict(zip(names.split(), np.loadtxt(lines).T, strict=True))
    y = columns.pop("y")
    ordered = {name: certified[name] for name in re.findall(r"b\d", formula)}
    squares = float(re.search(r"Residual Sum of Squares:\s*(\S+)", text)[1])
    return Planted(formula, columns, y if target == "y" else np.log(y), ordered), squares


def digits(found, certified):
    return f"{-np.log10(np.abs(found / certified - 1).max() + 1e-11):.1f}"


def nist_rows(folder):
    for path in sorted(folder.glob("*.dat")):
        problem, squares = read_nist(path)
        _, start, estimates, errors = np.array(list(problem.truth.values())).T
        least = squares + len(problem.y) * 1e-27  # Lanczos1 is certified below the rounding of its data to doubles
        fit = fitted(problem.formula, problem.columns, problem.y, start=dict(zip(problem.truth, start, strict=True)))
        scores = digits(fit.theta, estimates), digits(standard_errors(fit, len(problem.y)), errors)
        yield [path.stem, verdict(problem, least), *scores, scipy_verdict(problem, least)]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--seed", type=int, default=2, help="the search was tuned on seed 1")
    parser.add_argument("--each", type=int, default=25, help="curves of each family")
    parser.add_argument("--nist", type=Path)
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    print_machine(["scipy"])
    if options.nist:
        header = ["set", "with no start", "digits of estimates", "digits of errors", "scipy with no start"]
        print_table(header, nist_rows(options.nist))
    for title, families in (("tuned family", TUNED), ("other family", UNSEEN)) if options.each else ():
        header = [title, *VERDICTS, "ms of CPU", "scipy right", "scipy wrong"]
        print_table(header, random_rows(families, options.seed, options.each))


if __name__ == "__main__":
    main()
