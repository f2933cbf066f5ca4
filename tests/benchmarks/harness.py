"""Whole processes, timed in turn."""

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
