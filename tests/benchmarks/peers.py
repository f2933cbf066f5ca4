"""fitcli against its fastest peers, as whole processes: python -m tests.benchmarks.peers [WORD ...]

Words choose the races whose title holds one of them.
"""

import json
import math
import shlex
import sys
from typing import NamedTuple

from tests.benchmarks.harness import FITCLI, PYTHON, print_machine, print_table, race, run_once
from tests.benchmarks.scripts import TEN, peer_command
from tests.benchmarks.tables import FOLDER, table

FIT = "fit --format json"
NAMED = f"{FIT} -y y -x {'+'.join(TEN)}"
CHOLESKY = ("polars-ols", "polars-ols, lazy")
DOSES = (100_000, 1, "doses")
CURVES = f"{FIT} --curve 4pl --by group"
LOG = (2_000_000, 2, "log")


class Race(NamedTuple):
    title: str
    shape: tuple
    arguments: str
    peers: tuple = ()  # of which the fastest is shown
    beside: tuple = ()  # shown as well, though they do less; a name that starts with "fit" is another call of fitcli


RACES = (
    Race("5M × 10", (5_000_000, 10), FIT, (*CHOLESKY, "R, .lm.fit"), ("polars, reading alone",)),
    Race("25M × 10", (25_000_000, 10), FIT, CHOLESKY),
    Race("50,000 × 500", (50_000, 500), FIT, CHOLESKY),
    Race("10M × 1", (10_000_000, 1), FIT, ("DuckDB", *CHOLESKY)),
    Race("2 columns of 200, 250,000 rows", (250_000, 199), f"{FIT} -x x1", ("polars-ols, 1 feature", "DuckDB")),
    Race(
        "3 columns of a 30-column log, 2M rows",
        LOG,
        f"{FIT} -x x1+x2",
        ("polars-ols, 2 features",),
        ("DuckDB, 1 of the 2 features",),
    ),
    Race(
        "the same log, --where",
        LOG,
        f"{FIT} -x x1+x2 --where status==200",
        ("polars-ols, filtered",),
        ("DuckDB, filtered, 1 of the 2 features",),
    ),
    Race("weights, 5M × 10", (5_000_000, 10, "labelled"), f"{NAMED} --weights w", ("polars-ols, weights",)),
    Race("--cluster, 5M × 10", (5_000_000, 10, "labelled"), f"{NAMED} --cluster group", ("numpy, clusters",)),
    Race("100,000 clusters, 5M × 10", (5_000_000, 10, "labelled"), f"{NAMED} --cluster many", (), (NAMED,)),
    Race(
        "100,000 + 50 effects, clustered, 5M × 5",
        (5_000_000, 5, "panel"),
        f"{FIT} -f y~x1+x2+x3+x4+x5|firm+year --cluster firm",
        ("R, fixest",),
    ),
    Race("--anova, 5M × 10", (5_000_000, 10), f"{FIT} --anova", CHOLESKY),
    Race(
        "--figure, 5M × 10", (5_000_000, 10), f"{FIT} --figure {FOLDER / 'figure.svg'}", ("polars-ols and matplotlib",)
    ),
    Race("1,000 groups, 5M × 10", (5_000_000, 10, "labelled"), f"{NAMED} --by group", ("polars-ols, groups",)),
    Race(
        "100,000 groups of 10",
        (1_000_000, 2, "labelled"),
        f"{FIT} -y y -x x1+x2 --by many",
        ("polars-ols, small groups",),
    ),
    Race("gzip, 5M × 10", (5_000_000, 10, "gzip"), FIT, CHOLESKY),
    Race("Parquet, 5M × 10", (5_000_000, 10, "parquet"), FIT, ("polars-ols, Parquet",)),
    Race("50 Parquet parts, 5M × 10", (5_000_000, 10, "parts"), FIT, ("polars-ols, Parquet",)),
    Race("JSON lines, 2M × 10", (2_000_000, 10, "jsonl"), FIT, ("polars-ols, JSON",)),
    Race("workbook, 200,000 × 10", (200_000, 10, "xlsx"), FIT, ("polars-ols, workbook",)),
    Race("1,500 descent steps, 5M × 10", (5_000_000, 10), f"{FIT} --alpha 0.01 --iters 1500", ("numpy, descent",)),
    Race("logistic, 2M × 20", (2_000_000, 20, "logistic"), f"{FIT} --family logistic", ("glum, logistic",)),
    Race("Poisson, 2M × 10", (2_000_000, 10, "counts"), f"{FIT} --family poisson", ("glum, Poisson",)),
    Race(
        "3 classes, 2M × 10", (2_000_000, 10, "classes"), f"{FIT} --family multinomial", ("scikit-learn, multinomial",)
    ),
    Race("95th percentile, 2M × 10", (2_000_000, 10, "outliers"), f"{FIT} --quantile 0.95", ("R, rq.fit pfn",)),
    Race("Huber, 2M × 10", (2_000_000, 10, "outliers"), f"{FIT} --loss huber", ("R, rlm",)),
    Race(
        "lasso path, 5 folds, 2M × 10",
        (2_000_000, 10, "outliers"),
        "compare --l1 path --cv 5 --format json",
        ("scikit-learn, LassoCV",),
    ),
    Race(
        "logistic lasso path, 5 folds, 100 × 1,000",
        (100, 1000, "logistic"),
        "compare --family logistic --l1 path --standardize --cv 5 --format json",
        ("R, cv.glmnet",),
    ),
    Race("a decay, 5M rows", (5_000_000, 1, "decay"), f"{FIT} --curve a*exp(-x1/tau)+c", ("scipy, given a start",)),
    Race(
        "1,000 decays of 50 rows",
        (50_000, 1, "decays"),
        f"{FIT} --curve exponential --by group",
        ("scipy, groups, given a start",),
    ),
    Race("5,000 4pl curves of 20 rows, --ci wald", DOSES, f"{CURVES} --ci wald", ("scipy, 4pl, given starts",)),
    Race("the same with profile intervals", DOSES, CURVES, ("scipy, 4pl, given starts",)),
    Race("predict, 5M × 10", (5_000_000, 10), f"predict {FOLDER / 'model.json'}", ("polars, predicting",)),
    Race("5 × 3,000", (5, 3000), FIT),
    Race("1,000 × 2,000", (1000, 2000), FIT),
    Race("--robust, 5M × 10", (5_000_000, 10), f"{FIT} --robust"),
    Race("--plot residuals, 5M × 10", (5_000_000, 10), "fit --plot residuals"),
    Race("100 rows, JSON", (100, 1), FIT, ("DuckDB", "polars-ols"), ("import numpy",)),
    Race("100 rows, table and plot", (100, 1), "fit", (), ("import numpy",)),
    Race("100 rows, a curve", (100, 1, "decay"), f"{FIT} --curve a*exp(-x1/tau)+c", ("scipy, given a start",), (FIT,)),
)
IN_MEMORY = """
import sys, time, numpy as np, polars as pl, fitcli
from sklearn.linear_model import LinearRegression
frame = pl.read_parquet(sys.argv[1]).rechunk()
X, y = frame.drop('y').to_numpy(), frame['y'].to_numpy()
for call in (lambda: fitcli.fit(frame), lambda: LinearRegression().fit(X, y)):
    times = []
    for _ in range(5):
        started = time.perf_counter()
        call()
        times.append(time.perf_counter() - started)
    print(np.median(times))
"""


def check_agreement(name, ours, theirs):
    """R's rlm stops early, so it is held to fewer digits."""
    start = ours.index(b"[", ours.index(b'"coefficients"'))  # of the first group, where there are groups
    estimates = [row["estimate"] for row in json.JSONDecoder().raw_decode(ours[start:].decode())[0]]
    for mine, other in zip(estimates, map(float, theirs.split()), strict=True):
        if not math.isclose(mine, other, rel_tol=1e-3 if "rlm" in name else 1e-4, abs_tol=1e-7):
            raise SystemExit(f"{name} gives {other} where fitcli gives {mine}")


def rows_of(entry):
    path = table(*entry.shape)
    commands = {"fitcli": f"{FITCLI} {entry.arguments} {path}"}
    for name in (*entry.peers, *entry.beside):
        if command := f"{FITCLI} {name} {path}" if name.startswith("fit") else peer_command(name, path):
            commands[name] = command
    timings = race(commands, 31 if entry.shape[0] == 100 else 3)
    ours, peers = timings["fitcli"], [name for name in entry.peers if name in timings]
    for name in peers if entry.arguments.startswith(FIT) else ():
        check_agreement(name, ours.output, timings[name].output)
    shown = [*sorted(peers, key=lambda name: timings[name].seconds)[:1], *entry.beside]
    start = entry.title, f"{ours.seconds:.3g}", f"{ours.megabytes:.0f}"
    if not shown:
        yield *start, "", "", "", ""
    for name in shown:
        theirs, label = timings[name], {FIT: "fitcli, a line", NAMED: "fitcli, without them"}.get(name, name)
        yield *start, label, f"{theirs.seconds:.3g}", f"{theirs.megabytes:.0f}", f"{ours.seconds / theirs.seconds:.2f}"
        start = "", "", ""


def rows(words):
    run_once(f"{FITCLI} fit {table(500_000, 10)} --save {FOLDER / 'model.json'}")
    for entry in RACES:
        if not words or any(word in entry.title for word in words):
            yield from rows_of(entry)
    if not words or "Python" in words:
        command = f"{PYTHON} -c {shlex.quote(IN_MEMORY)} {table(5_000_000, 10, 'parquet')}"
        ours, theirs = map(float, run_once(command).output.split())
        yield (
            "from Python, 5M × 10 in memory",
            f"{ours:.3g}",
            "",
            "scikit-learn",
            f"{theirs:.3g}",
            "",
            f"{ours / theirs:.2f}",
        )


if __name__ == "__main__":
    print_machine(("polars", "polars-ols", "duckdb", "glum", "scikit-learn", "scipy"))
    print_table(("work", "seconds", "peak MB", "peer", "its seconds", "its peak MB", "fitcli ÷ it"), rows(sys.argv[1:]))
