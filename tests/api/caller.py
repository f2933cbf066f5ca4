"""Programs that call fitcli in a process of their own. Each is run by its name, and fails by an assertion."""

import csv
import gc
import locale
import os
import random
import signal
import sys
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.csv
from threadpoolctl import threadpool_info, threadpool_limits

from tests.api.examples import EXAMPLES, LINE, untimed


def process_state():
    return {
        "environment": dict(os.environ),
        "folder": os.getcwd(),
        "signals": {number: signal.getsignal(number) for number in signal.valid_signals()},
        "streams": (sys.stdin, sys.stdout, sys.stderr, sys.excepthook),
        "interpreter": (sys.getrecursionlimit(), sys.getswitchinterval(), list(sys.path), sys.getdlopenflags()),
        "locale": locale.setlocale(locale.LC_ALL),
        "csv": (csv.field_size_limit(), csv.list_dialects()),
        "numpy": (np.geterr(), np.getbufsize(), np.get_printoptions(), np.add.__doc__),
        "random": (hash(random.getstate()), hash(np.random.get_state()[1].tobytes()), np.random.get_state()[2]),
        "arrow": (pa.cpu_count(), pa.io_thread_count(), pa.default_memory_pool().backend_name),
        "blas": [library["num_threads"] for library in threadpool_info()],
        "gc": (gc.get_threshold(), gc.isenabled(), gc.get_freeze_count()),
        "warnings": list(warnings.filters),
        "descriptors": sorted(os.listdir("/dev/fd")),
        "threads": threading.enumerate(),
        "libraries": sys.modules.keys() & {"pandas", "polars", "scipy", "typer", "matplotlib"},
    }


def wide_table(rows=20_000, columns=200):
    """Large enough to start the helpers, and wide enough that BLAS would use its threads too."""
    values = np.random.default_rng(0).normal(size=(columns, rows))
    return {f"x{number}": column for number, column in enumerate(values)}


def nothing_changes():
    pyarrow.csv.read_csv(LINE)  # Arrow opens a pipe for signals at its first read, whoever asks for it
    np.seterr(all="raise")
    warnings.simplefilter("error")
    gc.disable()  # or a collection could hide a file that was left open
    before = process_state()

    def check(step):
        changed = {name: (before[name], now) for name, now in process_state().items() if now != before[name]}
        assert not changed, (step, changed)

    import fitcli

    check("import")
    for example in EXAMPLES:
        result = getattr(fitcli, example.call)(example.data, **example.keywords)
        result.to_dict(), repr(result)
        if example.call == "fit" and not result.failure and "skip" not in example.keywords:
            result.save("model.json")
            fitcli.load("model.json").predict(example.data).to_dict()
        check(example.command)
    repr(fitcli.fit(LINE, plot="residuals"))
    check("a plot")
    days = np.datetime64("2026-01-01") + np.arange(6).astype("m8[D]")
    small = {"day": days, "kind": list("aabbab"), "y": [1, 3, None, 4.5, 9, 2]}
    for data in (small, pyarrow.csv.read_csv(LINE), wide_table()):
        fitcli.fit(data).predict(data)
        check(type(data))
    fitcli.fit(LINE).predict(inverse=[2, 3]), fitcli.fit(LINE).predict(at={"x": 2}, interval="prediction")
    check("inverse")


def errors_leave_nothing():
    import fitcli

    fitcli.fit(LINE)
    gc.disable()
    before = process_state()
    with open("bad.csv", "w") as file:
        file.write("x,y\n" + "1.5,2\n2.5,1\n" * 500_000 + "3,oops\n" + "1.5,2\n" * 500_000)
    for data, keywords in [("bad.csv", {}), (LINE, {"target": "z"})]:
        with suppress(fitcli.FitError):
            fitcli.fit(data, **keywords)
            raise AssertionError("there was no error")
        assert process_state() == before


def blas_changes_no_digit():
    import fitcli

    table = wide_table()
    with threadpool_limits(1):
        serial = fitcli.fit(table).to_dict()
    assert fitcli.fit(table).to_dict() == serial


def blas_is_serial_until_the_last_call_ends():
    from fitcli.blas import serial_blas

    def blas_threads():
        return [library["num_threads"] for library in threadpool_info() if library["user_api"] == "blas"]

    before, first, second = blas_threads(), serial_blas(), serial_blas()
    with ThreadPoolExecutor(1) as other:
        first.__enter__()
        other.submit(second.__enter__).result()
        first.__exit__(None, None, None)
        assert blas_threads() == [1] * len(before)
        if not (child := os.fork()):
            os._exit(0 if blas_threads() == before else 1)
        assert os.waitpid(child, 0)[1] == 0
        other.submit(second.__exit__, None, None, None).result()
        assert blas_threads() == before


def calls_at_once():
    import fitcli

    def document(example):
        return untimed(getattr(fitcli, example.call)(example.data, **example.keywords).to_dict())

    examples = [*EXAMPLES[::3], *[EXAMPLES[0]._replace(data=wide_table(300_000, 4))] * 4]
    before = [library["num_threads"] for library in threadpool_info()]
    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(document, examples))  # first, so that the imports race too
    assert together == list(map(document, examples))
    assert before == [library["num_threads"] for library in threadpool_info()]


def calls_after_a_fork():
    import fitcli

    table = wide_table(300_000, 4)
    expected = [fitcli.fit(data).estimates for data in (table, LINE)]
    if not (child := os.fork()):
        signal.alarm(60)
        os._exit(0 if [fitcli.fit(data).estimates for data in (table, LINE)] == expected else 1)
    assert os.waitpid(child, 0)[1] == 0


def calls_after_an_interrupt():
    import fitcli

    class Interrupting(list):
        def __getitem__(self, rows):
            if isinstance(rows, slice) and rows.stop >= len(self) and not sent:
                sent.append(signal.pthread_kill(threading.main_thread().ident, signal.SIGINT))
            return super().__getitem__(rows)

    signal.signal(signal.SIGINT, signal.default_int_handler)
    table, sent = wide_table(600_000, 4), []
    expected, before = fitcli.fit(table).estimates, process_state()
    with suppress(KeyboardInterrupt):
        fitcli.fit(table | {"x0": Interrupting(table["x0"].tolist())})
        raise AssertionError("there was no interrupt")
    assert process_state() == before
    assert fitcli.fit(table).estimates == expected


if __name__ == "__main__":
    globals()[sys.argv[1]]()
