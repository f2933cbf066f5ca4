"""Every command and kind of file, at two sizes: python -m tests.benchmarks.survey [WORD ...]

Words choose the jobs whose title holds one of them.
"""

import shlex
import sys

from tests.benchmarks.harness import FITCLI, PYTHON, print_machine, print_table, race, run_once
from tests.benchmarks.tables import FOLDER, table

TEN = "-y y -x " + "+".join(f"x{j}" for j in range(1, 11))
JSON = "--format json"
LOGISTIC = "--family logistic"
MODEL = FOLDER / "model.json"
GRID = "--param theta1 --param theta2"
PANEL, EFFECTS = (5_000_000, 5, "panel"), "y~x1+x2+x3+x4+x5|firm+year"
COUNTS, DECAY, PLATE = (2_000_000, 10, "counts"), (5_000_000, 1, "decay"), (7_600, 1, "doses")
# Title, the larger table, and the arguments. {} is the table; a job without it reads a pipe.
JOBS = (
    ("fit, JSON", (5_000_000, 10), f"fit {{}} {JSON}"),
    ("fit, CSV", (5_000_000, 10), "fit {} --format csv"),
    ("fit, table and plot", (5_000_000, 10), "fit {}"),
    ("fit from a pipe", (5_000_000, 10), f"fit {JSON}"),
    ("fit from a pipe, table", (5_000_000, 10), "fit"),
    ("a million descent steps", (5_000_000, 10), f"fit {{}} --alpha 1e-5 --iters 1e6 {JSON}"),
    ("mini-batches of 256", (5_000_000, 10), f"fit {{}} --batch-size 256 {JSON}"),
    ("--plot cost,path", (5_000_000, 10), "fit {} --method gd --plot cost,path"),
    ("--plot residuals,qq", (5_000_000, 10), "fit {} --plot residuals,qq"),
    ("--robust", (5_000_000, 10), f"fit {{}} --robust {JSON}"),
    ("--degree 2, 66 terms", (5_000_000, 10), f"fit {{}} --degree 2 {JSON}"),
    ("poly(x,10)", (10_000_000, 1), f"fit {{}} --degree 10 {JSON}"),
    ("cost", (5_000_000, 10), f"cost {{}} --theta 0,1,2,3,4,5,6,7,8,9,10 {JSON}"),
    ("cost --model from a pipe", (5_000_000, 10), f"cost --model {MODEL}"),
    ("sweep of 101 × 101, CSV", (5_000_000, 10), f"sweep {{}} {GRID} --steps 101 --format csv"),
    ("contour map from a pipe", (5_000_000, 10), f"sweep {GRID}"),
    ("compare --alpha", (5_000_000, 10), "compare {} --alpha 0.001,0.01,0.1"),
    ("compare --l2 --cv 10", (5_000_000, 10), f"compare {{}} --l2 0,1,100 --cv 10 {JSON}"),
    ("compare --degree 1:6 --cv 5", (10_000_000, 1), "compare {} --degree 1:6 --cv 5"),
    ("predict, CSV", (5_000_000, 10), f"predict {MODEL} {{}}"),
    ("predict from a pipe, JSON", (5_000_000, 10), f"predict {MODEL} {JSON}"),
    ("predict --interval", (5_000_000, 10), f"predict {MODEL} {{}} --interval prediction"),
    ("predict, table", (5_000_000, 10), f"predict {MODEL} {{}} --format table"),
    ("predict from semicolons", (5_000_000, 10, "european"), f"predict {MODEL} {{}}"),
    ("--weights", (5_000_000, 10, "labelled"), f"fit {{}} {TEN} --weights w {JSON}"),
    ("500-level category", (5_000_000, 10, "labelled"), f"fit {{}} {TEN}+few {JSON}"),
    ("--by, 1,000 groups", (5_000_000, 10, "labelled"), f"fit {{}} {TEN} --by group {JSON}"),
    ("--by, 1,000 groups, table", (5_000_000, 10, "labelled"), f"fit {{}} {TEN} --by group"),
    ("--by, 100,000 groups of 10", (1_000_000, 2, "labelled"), f"fit {{}} -y y -x x1+x2 --by many {JSON}"),
    ("--by, 100,000 groups, CSV", (1_000_000, 2, "labelled"), "fit {} -y y -x x1+x2 --by many --format csv"),
    ("2 columns of 200", (250_000, 199), f"fit {{}} -x x1 {JSON}"),
    ("ill-conditioned", (5_000_000, 10, "ill-conditioned"), f"fit {{}} {JSON}"),
    ("collinear", (5_000_000, 10, "collinear"), f"fit {{}} {JSON}"),
    ("500 rows × 10,000 features", (500, 10_000), f"fit {{}} {JSON}"),
    ("2,000 features, direct", (10_000, 2_000), f"fit {{}} {JSON}"),
    ("logistic", (2_000_000, 20, "logistic"), f"fit {{}} {LOGISTIC} {JSON}"),
    ("logistic from a pipe, table", (2_000_000, 20, "logistic"), f"fit {LOGISTIC}"),
    ("logistic --robust", (2_000_000, 20, "logistic"), f"fit {{}} {LOGISTIC} --robust {JSON}"),
    ("logistic by descent", (2_000_000, 20, "logistic"), f"fit {{}} {LOGISTIC} --method gd {JSON}"),
    ("logistic --cv 5", (2_000_000, 20, "logistic"), f"compare {{}} {LOGISTIC} --l2 0,100 --cv 5 {JSON}"),
    ("logistic sweep of 41 × 41", (2_000_000, 20, "logistic"), f"sweep {{}} {LOGISTIC} {GRID} --steps 41 {JSON}"),
    (
        "logistic, 100,000 steps",
        (1000, 2, "logistic"),
        f"fit {{}} {LOGISTIC} --method gd --alpha 1e-4 --iters 1e5 {JSON}",
    ),
    ("columns separated by spaces", (5_000_000, 10, "spaces"), f"fit {{}} {JSON}"),
    ("Poisson from a pipe", (2_000_000, 10, "counts"), "fit --family poisson"),
    ("Poisson, --l1 path --cv 5", (2_000_000, 10, "counts"), f"compare {{}} --family poisson --l1 path --cv 5 {JSON}"),
    ("multinomial from a pipe", (2_000_000, 10, "classes"), "fit --family multinomial"),
    ("median from a pipe", (5_000_000, 10), "fit --loss absolute"),
    ("median, 1,000 groups", (5_000_000, 10, "labelled"), f"fit {{}} {TEN} --loss absolute --by group {JSON}"),
    ("Huber from a pipe", (5_000_000, 10), "fit --loss huber"),
    ("Huber, 1,000 groups", (5_000_000, 10, "labelled"), f"fit {{}} {TEN} --loss huber --by group {JSON}"),
    ("lasso path from a pipe", (5_000_000, 10), "compare --l1 path --cv 5"),
    ("lasso, 500 features", (50_000, 500), f"fit {{}} --l1 1e5 --standardize {JSON}"),
    ("100,000 clusters", (5_000_000, 10, "labelled"), f"fit {{}} {TEN} --cluster many {JSON}"),
    ("--anova, 500 levels", (5_000_000, 10, "labelled"), f"fit {{}} {TEN}+few --anova {JSON}"),
    ("logistic --anova", (2_000_000, 20, "logistic"), f"fit {{}} {LOGISTIC} --anova {JSON}"),
    ("--where from a pipe", (5_000_000, 10), f"fit --where 'x1 > x2' {JSON}"),
    ("curve from a pipe", (5_000_000, 1, "decay"), "fit --curve exponential"),
    ("curve, Huber", (5_000_000, 1, "decay"), f"fit {{}} --curve exponential --loss huber {JSON}"),
    ("--figure", (5_000_000, 10), f"fit {{}} --figure {FOLDER / 'figure.svg'}"),
    ("JSON lines from a pipe", (2_000_000, 10, "jsonl"), f"fit {JSON}"),
    ("workbook", (200_000, 10, "xlsx"), f"fit {{}} {JSON}"),
    ("gzip", (5_000_000, 10, "gzip"), f"fit {{}} {JSON}"),
    ("Parquet", (5_000_000, 10, "parquet"), f"fit {{}} {JSON}"),
    ("absorbed effects", PANEL, f"fit {{}} -f {EFFECTS}"),
    ("absorbed effects from a pipe, two-way clusters", PANEL, f"fit -f '{EFFECTS}' --cluster firm,year {JSON}"),
    ("--se hac", (5_000_000, 10), f"fit {{}} --se hac {JSON}"),
    ("--se hc1 from a pipe", (5_000_000, 10), "fit --se hc1"),
    ("--frequency", PANEL, f"fit {{}} -x x1+x2 --frequency year {JSON}"),
    ("--hold, --derive and --test", (5_000_000, 10), "fit {} --hold x1=0 --derive r=x2/x3 --test x4=x5"),
    ("--ci profile, logistic", (2_000_000, 20, "logistic"), f"fit {{}} {LOGISTIC} --ci profile {JSON}"),
    ("ns(x,5)", (10_000_000, 1), f"fit {{}} -x 'ns(x1,5)' {JSON}"),
    ("negative binomial", COUNTS, f"fit {{}} --family negbin {JSON}"),
    ("gamma from a pipe", DECAY, "fit --family gamma"),
    ("probit", (2_000_000, 20, "logistic"), f"fit {{}} --family probit {JSON}"),
    ("compare --estimates", PANEL, "compare {} -f y~x1 -f y~x1+x2 --estimates --cluster firm"),
    ("compare --cv-by", PANEL, f"compare {{}} -f y~x1 -f y~x1+x2 --cv 5 --cv-by firm {JSON}"),
    ("a fit in each of 9 columns", (5_000_000, 10), f"fit {{}} -x x1 -y x2..x10 {JSON}"),
    ("--share, 380 groups", PLATE, "fit {} --curve 4pl --by group --share top,bottom"),
    ("curve, fitted weights", DECAY, f"fit {{}} --curve exponential --weights 1/fitted^2 {JSON}"),
    ("curve, gamma", DECAY, f"fit {{}} --curve exponential --family gamma {JSON}"),
    ("curve, --sigma-x", DECAY, f"fit {{}} --curve exponential --sigma 1 --sigma-x 2 {JSON}"),
)
# Title, the larger table, and the keywords of fitcli.fit. Only the call is timed, on a data frame in memory.
PYTHON_JOBS = (
    ("Python, absorbed effects", PANEL, {"formula": EFFECTS, "cluster": "firm"}),
    ("Python, --se hac", (5_000_000, 10), {"se": "hac"}),
    ("Python, negative binomial", COUNTS, {"family": "negbin"}),
    ("Python, --share, 380 groups", PLATE, {"curve": "4pl", "by": "group", "share": "top,bottom"}),
)
CALL = """
import sys, time, polars, fitcli
frame = polars.read_csv(sys.argv[1])
started = time.perf_counter()
fitcli.fit(frame, **{})
print(time.perf_counter() - started)
"""


def rows(words):
    race({"save": f"{FITCLI} fit {table(500_000, 10)} --save {MODEL}"}, 1)
    for title, (count, *rest), arguments in JOBS:
        if words and not any(word in title for word in words):
            continue
        paths = [table(count // 10, *rest), table(count, *rest)]
        commands = {
            path: f"{FITCLI} {arguments.format(path)}" if "{}" in arguments else f"cat {path} | {FITCLI} {arguments}"
            for path in paths
        }
        small, large = race(commands, 1).values()
        megabytes = paths[1].stat().st_size / 1e6
        yield (
            title,
            f"{count:,}",
            f"{megabytes:.0f}",
            f"{large.seconds:.2f}",
            f"{large.megabytes:.0f}",
            f"{small.seconds:.2f}",
            f"{small.megabytes:.0f}",
        )
    for title, (count, *rest), keywords in PYTHON_JOBS:
        if not words or any(word in title for word in words):
            call = f"{PYTHON} -c {shlex.quote(CALL.format(keywords))}"
            small, large = (float(run_once(f"{call} {table(size, *rest)}").output) for size in (count // 10, count))
            yield title, f"{count:,}", "", f"{large:.2f}", "", f"{small:.2f}", ""


if __name__ == "__main__":
    print_machine(())
    print_table(("job", "rows", "file MB", "seconds", "peak MB", "a tenth: seconds", "peak MB"), rows(sys.argv[1:]))
