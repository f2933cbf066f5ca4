"""Made-up tables, and whole processes timed in turn."""

import gzip
import os
import platform
import shlex
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

FITCLI = shlex.quote(str(Path(sys.executable).with_name("fitcli")))
PYTHON = shlex.quote(sys.executable)
FOLDER = Path(os.environ.get("FITCLI_BENCHMARK_DATA", Path(tempfile.gettempdir(), "fitcli-benchmark")))


def table(rows, features, kind="linear"):
    """The path of a table, written on first use by a process of its own, so that this one stays small."""
    suffix = {"gzip": "csv.gz", "parquet": "parquet"}.get(kind, "csv")
    path = FOLDER / f"{kind}-{rows}x{features}.{suffix}"
    if not path.exists():
        FOLDER.mkdir(parents=True, exist_ok=True)
        draft = path.with_name(f"draft-{path.name}")
        subprocess.run([sys.executable, __file__, str(draft), str(rows), str(features), kind], check=True)
        draft.rename(path)
    return path


def write_table(path, rows, features, kind):
    import numpy as np
    import polars as pl

    random = np.random.default_rng(rows + features)
    z = random.normal(size=(rows, features))
    x = z * random.uniform(1, 50, features) + random.uniform(-50, 100, features)
    score = z @ random.normal(size=features)
    y = 10 * score + 5 * random.normal(size=rows)
    if kind == "logistic":
        y = (random.random(rows) < 1 / (1 + np.exp(-0.4 * score))).astype(int)
    columns = {f"x{j + 1}": x[:, j] for j in range(features)}
    if kind == "collinear":
        columns["x3"] = x[:, 0].round(6) + x[:, 1].round(6)
    elif kind == "ill-conditioned":
        columns |= {"x1": 1.7e9 + np.arange(rows), "x3": x[:, 1] + 1e-3 * z[:, 2]}
    elif kind == "labelled":
        for name, count in (("few", 500), ("group", 1000), ("many", 100_000)):
            columns[name] = "g" + pl.Series(random.integers(count, size=rows)).cast(pl.String)
        columns["w"] = random.uniform(0.5, 2, rows)
    elif kind == "text":
        columns["note"] = pl.Series(["ok", "checked twice", "see the log"]).gather(random.integers(3, size=rows))
    elif kind == "missing":
        columns = {
            name: pl.Series(values).scatter(random.integers(rows, size=rows // 100), None)
            for name, values in columns.items()
        }
    elif kind == "currency":
        for name in ("x1", "x2"):
            columns[name] = [f"${value:,.2f}" for value in (100 * np.abs(columns[name])).tolist()]
    elif kind in ("dates", "iso-dates"):
        moments = pl.Series(random.integers(1.5e9, 1.8e9, rows) * 1000).cast(pl.Datetime("ms"))
        columns["x1"] = moments.dt.strftime("%d/%m/%Y %H:%M" if kind == "dates" else "%Y-%m-%dT%H:%M:%S")
    frame = pl.DataFrame(columns | {"y": y})
    if kind == "parquet":
        frame.write_parquet(path)
    elif kind == "gzip":
        with gzip.open(path, "wb", compresslevel=6) as file:
            file.write(frame.write_csv(float_precision=6).encode())
    else:
        dialect = {"european": {"separator": ";", "decimal_comma": True}, "spaces": {"separator": " "}}.get(kind, {})
        frame.write_csv(path, float_precision=6, **dialect)


class Timing(NamedTuple):
    seconds: float
    megabytes: float
    output: bytes  # its start, if it is long


def run_once(command):
    """Peak memory is that of the largest process in the command."""
    arguments = ["sh", "-c", command] if " | " in command.split("'")[0] else shlex.split(command)
    with tempfile.TemporaryFile() as output, tempfile.TemporaryFile() as errors:
        started = time.perf_counter()
        process = subprocess.Popen(arguments, stdout=output, stderr=errors, stdin=subprocess.DEVNULL)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - started
        process.returncode = os.waitstatus_to_exitcode(status)
        output.seek(0), errors.seek(0)
        if process.returncode:
            raise RuntimeError(f"{command} failed:\n{errors.read().decode()[-800:]}")
        return Timing(seconds, usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10), output.read(1 << 20))


def race(commands, repeats):
    """The median of each command, run in turn. One that takes over 10 s is run once; the others are warmed first."""
    first = {name: run_once(command) for name, command in commands.items()}
    runs = {name: [timing] if timing.seconds > 10 else [] for name, timing in first.items()}
    for _ in range(repeats):
        for name, command in commands.items():
            if first[name].seconds <= 10:
                runs[name].append(run_once(command))
    return {
        name: Timing(
            statistics.median(t.seconds for t in timings), max(t.megabytes for t in timings), timings[0].output
        )
        for name, timings in runs.items()
    }


def print_table(header, rows):
    print("| " + " | ".join(header) + " |\n|" + "---|" * len(header), flush=True)
    for row in rows:
        print("| " + " | ".join(map(str, row)) + " |", flush=True)
    print()


def print_machine(packages):
    from importlib.metadata import version

    tools = [f"{name} {version(name)}" for name in ("fitcli", "numpy", "pyarrow", *packages)]
    for command in (["R", "--version"], ["mlr", "--version"]):
        if shutil.which(command[0]):
            tools.append(subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()[0])
    print(f"{platform.platform()}, {os.cpu_count()} cores, Python {platform.python_version()}; {', '.join(tools)}\n")


if __name__ == "__main__":
    write_table(sys.argv[1], int(sys.argv[2]), int(sys.argv[3]), sys.argv[4])
