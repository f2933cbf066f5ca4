"""What a feature may cost beside a plain fit, each pair run in turn: python -m tests.benchmarks.budgets"""

import json

from tests.benchmarks.harness import FITCLI, print_machine, print_table, race, run_once
from tests.benchmarks.survey import JSON, TEN
from tests.benchmarks.tables import table

TALL, THIN = (5_000_000, 10), (10_000_000, 1)
# Title, table, arguments, then the plain fit's table and arguments, and the most that the ratio may be.
PAIRS = (
    ("1,500 descent steps", TALL, "fit --alpha 0.01 --iters 1500", TALL, "fit", 1.15),
    ("a sweep of 10,001 points", TALL, "sweep --steps 10001", TALL, "fit", 1.15),
    ("--by, 1,000 groups", (*TALL, "labelled"), f"fit {TEN} --by group", (*TALL, "labelled"), f"fit {TEN}", 2),
    ("semicolons and decimal commas", (*TALL, "european"), "fit", TALL, "fit", 1.3),
    ("1% of cells missing", (*TALL, "missing"), "fit", TALL, "fit", 1.3),
    ("an unused text column", (*TALL, "text"), "fit", TALL, "fit", 1.3),
    ("quoted currency in 2 of 3 columns", (5_000_000, 2, "currency"), "fit", (5_000_000, 2), "fit", 3),
    ("x as ISO time stamps", (*THIN, "iso-dates"), "fit", THIN, "fit", 3),
    ("x as day/month/year and time", (*THIN, "dates"), "fit", THIN, "fit", 3),
)
CAP_KB, REPEATS = 1_000_000, 8


def time_rows():
    for title, shape, arguments, plain_shape, plain_arguments, most in PAIRS:
        path, plain_path = table(*shape), table(*plain_shape)
        commands = {1: f"{FITCLI} {arguments} {path} {JSON}", 2: f"{FITCLI} {plain_arguments} {plain_path} {JSON}"}
        job, plain = race(commands, 7).values()
        ratio = job.seconds / path.stat().st_size / (plain.seconds / plain_path.stat().st_size)
        yield title, f"{ratio:.2f}", most


def memory_rows():
    for title, command in (("from a file", f"{FITCLI} fit {{}}"), ("from a pipe", f"cat {{}} | {FITCLI} fit")):
        small, large = race({rows: command.format(table(rows, 10)) for rows in (500_000, 5_000_000)}, 3).values()
        yield title, f"{small.megabytes:.0f}", f"{large.megabytes:.0f}", f"{large.megabytes / small.megabytes:.2f}"


def under_a_cap():
    path = table(2_000_000, 20, "logistic")
    source = f"(head -n 1 {path}; for n in $(seq {REPEATS}); do tail -n +2 {path}; done)"
    timing = run_once(f"ulimit -v {CAP_KB}; {source} | {FITCLI} fit --family logistic {JSON}")
    print(
        f"Logistic, {json.loads(timing.output)['rows']:,} rows, {REPEATS * path.stat().st_size / 1e9:.1f} GB piped "
        f"under ulimit -v {CAP_KB}: {timing.seconds:.0f} s, peak {timing.megabytes:.0f} MB"
    )


if __name__ == "__main__":
    print_machine(())
    print_table(("job", "time per byte ÷ plain fit", "budget"), time_rows())
    print_table(("fit with 10 features", "peak MB, 500,000 rows", "5M rows", "ratio"), memory_rows())
    under_a_cap()
