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
PREDICT = (
    "import sys, polars as pl; h = pl.sum_horizontal([1.5, *(pl.col('x%d' % j) * j / 7 for j in range(1, 11))]); "
    "pl.{}(sys.argv[1]).with_columns(prediction=h, residual=pl.col('y') - h).{}(sys.stdout.buffer)"
)
TEN = [f"x{j}" for j in range(1, 11)]
NAMED = "fit --format json -y y -x " + "+".join(TEN)


def polars_ols(read="scan_csv", xs="names[:-1]", options="solve_method='chol'", by=None):
    """With groups, it fits them all and prints the first."""
    fit = f"pl.col('y').least_squares.ols(*{xs}, add_intercept=True, mode='coefficients', {options})"
    query = f"group_by('{by}').agg({fit}).sort('{by}')" if by else f"select({fit})"
    return (
        f"import sys, polars as pl, polars_ols; d = pl.{read}(sys.argv[1]); names = d.collect_schema().names(); "
        f"*b, a = d.{query}.lazy().collect()['coefficients'].struct.unnest().row(0); print(a, *b)"
    )


SCRIPTS = {
    "polars.read_csv alone": READ,
    "polars-ols": polars_ols("read_csv", options=""),
    "polars-ols, Cholesky": polars_ols("read_csv"),
    "polars-ols, Cholesky, lazy": polars_ols(),
    "polars-ols, 2 columns": polars_ols(xs=["x1"]),
    "polars-ols, Parquet": polars_ols("scan_parquet"),
    "polars-ols, weights": polars_ols(xs=TEN, options="solve_method='chol', sample_weights='w'"),
    "polars-ols, groups": polars_ols(xs=TEN, by="group"),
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
    "polars": PREDICT.format("read_csv", "write_csv"),
    "polars, lazy": PREDICT.format("scan_csv", "sink_csv"),
}
R_SCRIPT = (
    "d <- data.table::fread(commandArgs(TRUE)[1]); y <- d$y; X <- cbind(1, as.matrix(d[, !'y'])); "
    "cat(format({}$coefficients, digits = 15))"
)
R_FITS = {"R": ".lm.fit(X, y)", "R glm": "glm.fit(X, y, family = binomial())"}
WITHOUT_COEFFICIENTS = ("polars.read_csv alone", "import numpy", "polars", "polars, lazy")
CHOLESKY = ("polars-ols, Cholesky", "polars-ols, Cholesky, lazy")
LINEAR = (*CHOLESKY, "polars-ols", "scikit-learn", "statsmodels", "R")
RACES = (
    ("linear, 5M × 10", (5_000_000, 10), "fit --format json", (*LINEAR, "polars.read_csv alone")),
    ("linear, 50,000 × 500", (50_000, 500), "fit --format json", (*LINEAR, "polars.read_csv alone")),
    ("one feature, 10M rows", (10_000_000, 1), "fit --format json", ("DuckDB", *CHOLESKY, "R", "Miller")),
    (
        "logistic, 2M × 20",
        (2_000_000, 20, "logistic"),
        "fit --family logistic --format json",
        ("glum", "scikit-learn logistic", "R glm"),
    ),
    ("1,500 descent steps, 5M × 10", (5_000_000, 10), "fit --alpha 0.01 --iters 1500 --format json", ("numpy loop",)),
    ("weights, 5M × 10", (5_000_000, 10, "labelled"), f"{NAMED} --weights w", ("polars-ols, weights",)),
    ("1,000 groups, 5M × 10", (5_000_000, 10, "labelled"), f"{NAMED} --by group", ("polars-ols, groups",)),
    ("gzip, 5M × 10", (5_000_000, 10, "gzip"), "fit --format json", CHOLESKY),
    ("Parquet, 5M × 10", (5_000_000, 10, "parquet"), "fit --format json", ("polars-ols, Parquet",)),
    ("2 columns of 200, 250,000 rows", (250_000, 199), "fit -x x1 --format json", ("polars-ols, 2 columns", "DuckDB")),
    ("predict, 5M × 10", (5_000_000, 10), "predict", ("polars", "polars, lazy")),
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
    start = ours.index(b"[", ours.index(b'"coefficients"'))  # of the first group, where there are groups
    estimates = [row["estimate"] for row in json.JSONDecoder().raw_decode(ours[start:].decode())[0]]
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
            yield "", name, f"{theirs.seconds:.3g}", f"{theirs.megabytes:.0f}", f"{ours.seconds / theirs.seconds:.3g}"


if __name__ == "__main__":
    print_machine(("polars", "polars-ols", "duckdb", "glum", "scikit-learn", "statsmodels"))
    print_table(("work", "program", "seconds", "peak MB", "fitcli ÷ it"), rows(sys.argv[1:]))
