"""Each peer's fastest script. It takes a table's path, and prints the coefficients in fitcli's order."""

import shlex
import shutil

from tests.benchmarks.harness import PYTHON

READ = "import sys, polars as pl; d = pl.read_csv(sys.argv[1]); "
ARRAYS = READ + "X = d.drop('y').to_numpy(); y = d['y'].to_numpy(); "
SHOW = "; print(m.intercept_, *m.coef_)"
PREDICT = (
    "import sys, polars as pl; h = pl.sum_horizontal([1.5, *(pl.col('x%d' % j) * j / 7 for j in range(1, 11))]); "
    "pl.scan_csv(sys.argv[1]).with_columns(prediction=h, residual=pl.col('y') - h).sink_csv(sys.stdout.buffer)"
)
DECAY = "import numpy as np; from scipy.optimize import curve_fit; f = lambda t, a, tau, c: a * np.exp(-t / tau) + c; "
TEN = [f"x{j}" for j in range(1, 11)]


def polars_ols(read="scan_csv", xs="names[:-1]", options="", by=None, where=""):
    """With Cholesky, its fastest solver. With groups, it fits them all and prints the first."""
    fit = (
        f"pl.col('y').least_squares.ols(*{xs}, add_intercept=True, mode='coefficients', solve_method='chol', {options})"
    )
    query = f"group_by('{by}').agg({fit}).sort('{by}')" if by else f"select({fit})"
    return (
        f"import sys, polars as pl, polars_ols; d = pl.{read}(sys.argv[1]){where}; names = d.collect_schema().names(); "
        f"*b, a = d.{query}.lazy().collect()['coefficients'].struct.unnest().row(0); print(a, *b)"
    )


def duckdb(where=""):
    """It can fit only one feature."""
    sums = "regr_intercept(y, x1), regr_slope(y, x1)"
    return f"import sys, duckdb; print(*duckdb.execute(f\"select {sums} from '{{sys.argv[1]}}' {where}\").fetchone())"


def glum(family):
    model = f"m = G(family='{family}', alpha=0, gradient_tol=1e-8).fit(X, y)"
    return ARRAYS + "from glum import GeneralizedLinearRegressor as G; " + model + SHOW


PYTHON_SCRIPTS = {
    "import numpy": "import numpy",
    "polars, reading alone": READ,
    "polars, predicting": PREDICT,
    "polars-ols": polars_ols("read_csv"),
    "polars-ols, lazy": polars_ols(),
    "polars-ols, 1 feature": polars_ols(xs=["x1"]),
    "polars-ols, 2 features": polars_ols(xs=TEN[:2]),
    "polars-ols, filtered": polars_ols(xs=TEN[:2], where=".filter(pl.col('status') == 200)"),
    "polars-ols, Parquet": polars_ols("scan_parquet"),
    "polars-ols, JSON": polars_ols("scan_ndjson"),
    "polars-ols, workbook": polars_ols("read_excel"),
    "polars-ols, weights": polars_ols(xs=TEN, options="sample_weights='w'"),
    "polars-ols, groups": polars_ols(xs=TEN, by="group"),
    "polars-ols, small groups": polars_ols(xs=TEN[:2], by="many"),
    "DuckDB": duckdb(),
    "DuckDB, 1 of the 2 features": duckdb(),
    "DuckDB, filtered, 1 of the 2 features": duckdb("where status = 200"),
    "glum, logistic": glum("binomial"),
    "glum, Poisson": glum("poisson"),
    "scikit-learn, multinomial": ARRAYS + "from sklearn.linear_model import LogisticRegression as L; "
    "m = L(C=float('inf'), solver='newton-cholesky', tol=1e-8).fit(X, y); "
    "print(*(v for k in (1, 2) for v in (m.intercept_[k] - m.intercept_[0], *(m.coef_[k] - m.coef_[0]))))",
    "scikit-learn, LassoCV": ARRAYS + "from sklearn.linear_model import LassoCV; LassoCV(alphas=30, cv=5).fit(X, y)",
    "numpy, clusters": READ
    + f"import numpy as np; X = d.select(pl.lit(1.0), *{TEN}).to_numpy(); y = d['y'].to_numpy(); "
    "b = np.linalg.solve(X.T @ X, X.T @ y); "
    "s = pl.from_numpy(X * (y - X @ b)[:, None]).with_columns(d['group']).group_by('group').sum(); print(*b)",
    "numpy, descent": ARRAYS + "import numpy as np; mu, sd = X.mean(0), X.std(0); "
    "Z = np.asfortranarray(np.column_stack([np.ones(len(y)), (X - mu) / sd])); t = np.zeros(Z.shape[1])\n"
    "for _ in range(1500): t -= 0.01 / len(y) * (Z.T @ (Z @ t - y))\n"
    "b = t[1:] / sd; print(t[0] - mu @ b, *b)",
    "scipy, given a start": ARRAYS + DECAY + "print(*curve_fit(f, X[:, 0], y, [55, 380, 21])[0])",
    "scipy, groups, given a start": READ + DECAY + "p = {k: curve_fit(f, g['x1'].to_numpy(), g['y'].to_numpy(), "
    "[55, 380, 21])[0] for k, g in d.group_by('group')}; print(*p[min(p)])",
    "scipy, 4pl, given starts": READ + "from scipy.optimize import curve_fit; "
    "f = lambda x, top, bottom, ec50, hill: top + (bottom - top) / (1 + (x / ec50) ** hill); "
    "p = {k: curve_fit(f, g['x1'].to_numpy(), g['y'].to_numpy(), [95, 5, 0.3, 1.2])[0] "
    "for k, g in d.group_by('group')}; print(*p[min(p)])",
    "polars-ols and matplotlib": polars_ols("read_csv") + "; from matplotlib.figure import Figure; import io; "
    "f = Figure(); s = d.sample(2000); f.subplots().scatter(s['x1'], s['y']); f.savefig(io.BytesIO(), format='svg')",
}
R_SCRIPT = (
    "cores <- parallel::detectCores(); d <- data.table::fread(commandArgs(TRUE)[1], nThread = cores); "
    "X <- function() cbind(1, as.matrix(d[, !'y'])); cat(format({}$coefficients, digits = 15))"
)
R_FITS = {
    "R, .lm.fit": ".lm.fit(X(), d$y)",
    "R, rq.fit pfn": "quantreg::rq.fit(X(), d$y, 0.95, method = 'pfn')",
    "R, rlm": "MASS::rlm(X(), d$y)",
    "R, fixest": "fixest::feols(y ~ x1 + x2 + x3 + x4 + x5 | firm + year, d, cluster = ~firm, nthreads = cores)",
    "R, cv.glmnet": "glmnet::cv.glmnet(X()[, -1], d$y, family = 'binomial', nfolds = 5, nlambda = 30)",
}


def peer_command(name, path):
    """None for a program that is not installed."""
    if name in R_FITS:
        return shutil.which("Rscript") and f"Rscript -e {shlex.quote(R_SCRIPT.format(R_FITS[name]))} {path}"
    return f"{PYTHON} -c {shlex.quote(PYTHON_SCRIPTS[name])} {path}"
