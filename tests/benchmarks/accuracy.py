"""Correct digits on NIST's linear reference sets, beside the peers: python -m tests.benchmarks.accuracy

A score is the fewest digits among a set's values, -log10 of the relative error, capped at the 15 that NIST certifies.
"""

import json
import shutil
import subprocess
import warnings
from decimal import Decimal

import numpy as np
import statsmodels.api as sm
from sklearn.linear_model import LinearRegression

from tests.benchmarks.harness import print_machine, print_table
from tests.support import REFERENCE, column, process

R_SCRIPT = """a <- commandArgs(TRUE); d <- read.csv(a[1]); k <- as.integer(a[2])
X <- if (k > 1) outer(d$x, 1:k, `^`) else as.matrix(d[-1])
cat(sprintf('%.17g', coef(if (a[3] == 'True') lm(d$y ~ X) else lm(d$y ~ 0 + X))))"""


def digits(found, certified):
    def score(value, text):
        if value is None or np.isnan(value):
            return 0.0
        error = abs(Decimal(float(value)) - Decimal(text)) / (abs(Decimal(text)) or 1)
        return min(max(float(-error.log10()), 0.0), 15.0) if error else 15.0

    return f"{min(map(score, found, certified)):.1f}"


def row(name, entry):
    path, intercept = REFERENCE / "nist" / f"{name}.csv", entry["intercept"]
    degree = 1 if name == "longley" else entry["degree"]
    command = f"fit -y y --degree {degree} --format json" + " --no-intercept" * (not intercept)
    header, _, rows = path.read_bytes().partition(b"\n")
    once, repeated = (process(command, header + b"\n" + rows * n).json for n in (1, 10**6 // rows.count(b"\n") + 1))
    rest = [*column(once, "std_error"), once["metrics"]["residual_sd"], once["metrics"]["r_squared"]]

    data = np.loadtxt(path, delimiter=",", skiprows=1)
    y, x = data[:, 0], data[:, 1:] ** np.arange(1, degree + 1)
    learned = LinearRegression(fit_intercept=intercept).fit(x, y)
    from_r = "n/a"
    if shutil.which("Rscript"):
        arguments = ["Rscript", "-e", R_SCRIPT.replace("\n", "; "), str(path), str(degree), str(intercept)]
        words = subprocess.run(arguments, capture_output=True, text=True, check=True).stdout.split()
        from_r = digits([None if word == "NA" else float(word) for word in words], entry["estimates"])
    return (
        name,
        digits(column(once), entry["estimates"]),
        digits(rest, [*entry["std_errors"], entry["residual_sd"], entry["r_squared"]]),
        digits(column(repeated), entry["estimates"]),
        from_r,
        digits(sm.OLS(y, sm.add_constant(x) if intercept else x).fit().params, entry["estimates"]),
        digits([*[learned.intercept_] * intercept, *learned.coef_], entry["estimates"]),
    )


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    print_machine(("statsmodels", "scikit-learn"))
    certified = json.loads((REFERENCE / "nist" / "certified.json").read_text())
    header = ("set", "fitcli", "its errors, SD and R²", "a million piped rows", "R lm", "statsmodels", "scikit-learn")
    print_table(header, (row(name, entry) for name, entry in certified.items()))
