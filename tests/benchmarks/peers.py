"""fitcli against its peers, as whole processes: python -m tests.benchmarks.peers [WORD ...]

Each peer reads the CSV its quickest way, fits, and prints the coefficients, intercept first.
Words choose the races whose title holds one of them.
"""

import json
import math
import re
import shlex
import shutil
import sys

from tests.benchmarks.harness import FITCLI, PYTHON, print_machine, print_table, race, table

READ = "import sys, polars as pl; d = pl.read_csv(sys.argv[1]); "
ARRAYS = READ + "X = d.drop('y').to_numpy(); y = d['y'].to_numpy(); "
SHOW = "; print(m.intercept_, *m.coef_)"
POLARS_OLS = (
    READ + "import polars_ols; xs = [c for c in d.columns if c != 'y']; "
    "*b, a = d.select(pl.col('y').least_squares.ols(*xs, add_intercept=True, mode='coefficients', "
    "solve_method={})).to_series().struct.unnest().row(0); print(a, *b)"
)
SCRIPTS = {
    "polars.read_csv alone": READ,
    "polars-ols": POLARS_OLS.format(None),
    "polars-ols, Cholesky": POLARS_OLS.format("'chol'"),
    "scikit-learn": ARRAYS + "from sklearn.linear_model import Ridge; "
    "m = Ridge(alpha=0, solver='cholesky', copy_X=False).fit(X, y)" + SHOW,
    "statsmodels": ARRAYS + "import numpy as np; from statsmodels.regression.linear_model import OLS; "
    "print(*OLS(y, np.column_stack([np.ones(len(y)), X]), hasconst=True).fit(method='qr').params)",
    "DuckDB": "import sys, duckdb; "
    "print(*duckdb.execute(f\"select regr_intercept(y, x1), regr_slope(y, x1) from '{sys.argv[1]}'\").fetchone())",
    "glum": ARRAYS + "from glum import GeneralizedLinearRegressor as G; "
    "m = G(family='binomial', alpha=0, gradient_tol=1e-8).fit(X, y)" + SHOW,
    "scikit-learn logistic": ARRAYS + "from sklearn.linear_model import LogisticRegression as L; "
    "m = L(C=float('inf'), solver='newton-cholesky', tol=1e-8).fit(X, y); print(*m.intercept_, *m.coef_[0])",
    "numpy loop": ARRAYS + "import numpy as np; mu, sd = X.mean(0), X.std(0); "
    "Z = np.asfortranarray(np.column_stack([np.ones(len(y)), (X - mu) / sd])); t = np.zeros(Z.shape[1])\n"
    "for _ in range(1500): t -= 0.01 / len(y) * (Z.T @ (Z @ t - y))\n"
    "b = t[1:] / sd; print(t[0] - mu @ b, *b)",
    "import numpy": "import numpy",
    "polars": "import sys, polars as pl; "
    "h = pl.sum_horizontal([1.5, *(pl.col(f'x{j}') * j / 7 for j in range(1, 11))]); "
    "pl.read_csv(sys.argv[1]).with_columns(prediction=h, residual=pl.col('y') - h).write_csv(sys.stdout.buffer)",
}
R_SCRIPT = (
    "d <- data.table::fread(commandArgs(TRUE)[1]); y <- d$y; X <- cbind(1, as.matrix(d[, !'y'])); "
    "cat(format({}$coefficients, digits = 15))"
)
R_FITS = {"R": ".lm.fit(X, y)", "R glm": "glm.fit(X, y, family = binomial())"}
WITHOUT_COEFFICIENTS = ("polars.read_csv alone", "import numpy", "polars")
LINEAR = ("polars-ols, Cholesky", "polars-ols", "scikit-learn", "statsmodels", "R")
RACES = (
    ("linear, 5M × 10", (5_000_000, 10), "fit --format json", (*LINEAR, "polars.read_csv alone")),
    ("linear, 50,000 × 500", (50_000, 500), "fit --format json", (*LINEAR, "polars.read_csv alone")),
    ("one feature, 10M rows", (10_000_000, 1), "fit --format json", ("DuckDB", "polars-ols, Cholesky", "R", "Miller")),
    (
        "logistic, 2M × 20",
        (2_000_000, 20, "logistic"),
        "fit --family logistic --format json",
        ("glum", "scikit-learn logistic", "R glm"),
    ),
    ("1,500 descent steps, 5M × 10", (5_000_000, 10), "fit --alpha 0.01 --iters 1500 --format json", ("numpy loop",)),
    ("predict, 5M × 10", (5_000_000, 10), "predict", ("polars",)),
    ("100 rows, JSON", (100, 1), "fit --format json", ("import numpy", "Miller", "DuckDB", "polars-ols", "R")),
    ("100 rows, table and plot", (100, 1), "fit", ("import numpy",)),
)


def peer_command(name, path):
    """None for a program that is not installed."""
    if name == "Miller":
        verbs = "stats2 -a linreg-ols -f x1,y then cut -o -f x1_y_ols_b,x1_y_ols_m"
        return shutil.which("mlr") and f"mlr --icsv --onidx {verbs} {path}"
    if name in R_FITS:
        return shutil.which("Rscript") and f"Rscript -e {shlex.quote(R_SCRIPT.format(R_FITS[name]))} {path}"
    return f"{PYTHON} -c {shlex.quote(SCRIPTS[name])} {path}"


def check_agreement(name, ours, theirs):
    estimates = [row["estimate"] for row in json.loads(ours)["coefficients"]]
    others = [float(word) for word in re.split(r"\s+", theirs.decode().strip())]
    for mine, other in zip(estimates, others, strict=True):
        if not math.isclose(mine, other, rel_tol=1e-5, abs_tol=1e-8):
            raise SystemExit(f"{name} gives {other} where fitcli gives {mine}")


def rows(words):
    for title, shape, arguments, peers in RACES:
        if words and not any(word in title for word in words):
            continue
        path = table(*shape)
        if arguments == "predict":
            race({"save": f"{FITCLI} fit {path} --save {path}.json"}, 1)
            arguments += f" {path}.json"
        commands = {name: command for name in peers if (command := peer_command(name, path))}
        timings = race({"fitcli": f"{FITCLI} {arguments} {path}", **commands}, 31 if shape[0] == 100 else 5)
        ours = timings.pop("fitcli")
        yield title, "**fitcli**", f"**{ours.seconds:.3g}**", f"{ours.megabytes:.0f}", ""
        for name, theirs in timings.items():
            if name not in WITHOUT_COEFFICIENTS:
                check_agreement(name, ours.output, theirs.output)
            yield "", name, f"{theirs.seconds:.3g}", f"{theirs.megabytes:.0f}", f"{ours.seconds / theirs.seconds:.2g}"


if __name__ == "__main__":
    print_machine(("polars", "polars-ols", "duckdb", "glum", "scikit-learn", "statsmodels"))
    print_table(("work", "program", "seconds", "peak MB", "fitcli ÷ it"), rows(sys.argv[1:]))
