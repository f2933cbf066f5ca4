"""What only a real process shows: pipes, signals, terminals and imports."""

import os
import signal
import subprocess
import sys
from contextlib import suppress

import pytest

from fitcli.cli.process import SELDOM_USED
from tests.support import LINE, PROGRAM

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals and terminals")
STOPS = ["SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT"]
PIPES = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}


def test_a_closed_pipe_ends_quietly(cli):
    with subprocess.Popen([*PROGRAM, "sweep", cli.write(LINE), "--steps", "1e6", "--format", "csv"], **PIPES) as child:
        assert child.stdout.readline().strip() == b"theta1,cost"
        child.stdout.close()
        assert (child.wait(60), child.stderr.read()) == (0, b"")


@posix_only
def test_a_closed_pipe_ends_predict_while_its_input_is_still_open(cli):
    cli.json("fit --save m.json", LINE)
    with subprocess.Popen([*PROGRAM, "predict", "m.json"], **PIPES) as child:
        child.stdout.close()
        assert (child.wait(60), child.stderr.read()) == (0, b"")


def _spilling_fit(folder, ignored=None):
    """A fit that has opened its trace and is waiting for more rows."""

    def set_signals():
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        for name in STOPS:  # a test run in the background inherits some as ignored
            signal.signal(getattr(signal, name), signal.SIG_IGN if name == ignored else signal.SIG_DFL)

    command = [*PROGRAM, "fit", "--family", "logistic", "--trace", "t.csv"]
    environment = os.environ | {"TMPDIR": str(folder), "FITCLI_MEMORY_MB": "0"}
    child = subprocess.Popen(command, cwd=folder, env=environment, preexec_fn=set_signals, **PIPES)
    child.stdin.write(b"x,y\n" + b"1.5,0\n2.5,1\n1.5,1\n2.5,0\n" * 400_000)  # returns only once most of it is read
    child.stdin.flush()
    assert len(os.listdir(folder)) == 1
    return child


@posix_only
@pytest.mark.parametrize("times", [1, 2])
@pytest.mark.parametrize("stop", STOPS)
def test_a_signal_leaves_no_file_and_is_what_ends_the_process(tmp_path, stop, times):
    number = getattr(signal, stop)
    with _spilling_fit(tmp_path) as child:
        for _ in range(times):
            child.send_signal(number)
        assert (child.wait(60), child.stderr.read(), os.listdir(tmp_path)) == (-number, b"", [])


@posix_only
def test_an_ignored_signal_stays_ignored(tmp_path):
    with _spilling_fit(tmp_path, ignored="SIGHUP") as child:
        child.send_signal(signal.SIGHUP)
        child.communicate(timeout=60)
    assert (child.returncode, os.listdir(tmp_path)) == (0, ["t.csv"])


@posix_only
def test_a_bad_cell_is_reported_while_the_input_is_still_open():
    with subprocess.Popen([*PROGRAM, "fit"], **PIPES) as child:
        with suppress(BrokenPipeError):
            os.write(child.stdin.fileno(), b"x,y\n1,2\n3,oops\n" + b"1.5,0\n2.5,1\n" * 400_000)
        assert child.wait(60) == 1
        assert b"line 3" in child.stderr.read()


@posix_only
def test_a_terminal_is_not_read_as_data():
    ours, theirs = os.openpty()
    done = subprocess.run([*PROGRAM, "fit"], stdin=theirs, capture_output=True, timeout=60)
    os.close(ours), os.close(theirs)
    assert done.returncode == 2 and b"name a file" in done.stderr


@posix_only
def test_long_work_shows_progress_on_a_terminal(cli):
    ours, theirs = os.openpty()
    command = [*PROGRAM, "fit", cli.write(LINE), "--alpha", "1e-9", "--iters", "1e13"]
    with subprocess.Popen(command, stderr=theirs, env=os.environ | {"TERM": "xterm"}) as child:
        os.close(theirs)
        shown = b""
        while b"descending" not in shown and len(shown) < 10_000:
            shown += os.read(ours, 1000)
        child.kill()
    os.close(ours)
    assert b"descending" in shown


def test_output_appended_to_the_input_is_refused(cli):
    with open(cli.write(LINE), "ab") as same:
        assert subprocess.run([*PROGRAM, "fit", "data.csv"], stdout=same, stderr=subprocess.PIPE).returncode == 2
    assert (cli.folder / "data.csv").read_text() == LINE


@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("sweep --ra", ["--range"]),
        ("fit data.csv -y pr", ["price"]),
        ("fit data.csv -y price -x area+a", ["area+area", "area+age"]),
        ("fit data.csv --by ", ["area", "age", "price"]),
        ("fit missing.csv -y pr", []),
        ("fit data.csv --curve mich", ["michaelis-menten"]),
        ("fit --plot fit,re", ["fit,residuals"]),
    ],
)
def test_shell_completion(cli, monkeypatch, typed, offered):
    cli.write("area,age,$(date),price\n1,2,3,4\n2,3,5,7\n")
    monkeypatch.setenv("_FITCLI_COMPLETE", "complete_bash")
    monkeypatch.setenv("COMP_WORDS", f"fitcli {typed}")
    monkeypatch.setenv("COMP_CWORD", str(typed.count(" ") + 1))
    assert cli("").out.split() == offered


@pytest.mark.parametrize(
    ("arguments", "unwanted"),
    [
        (["--version"], {"numpy", "pyarrow", "rich"}),
        (["fit", "--format", "json"], {"rich", "plotext", "contourpy", "pyarrow.compute", "python_calamine", "scipy"}),
        (["fit", "--format", "json"], {"threadpoolctl", *SELDOM_USED}),
        (
            ["fit"],
            {"plotext.prettydoc", "PIL.Image", "fitcli.cli.corrections", "fitcli.cli.help", "fitcli.cli.completion"},
        ),
        (["fit", "--no-plot"], {"plotext", "contourpy", "numpy._typing._array_like"}),
        (["fit", "--method", "gd"], {"textual", "asyncio", "fitcli.explore", "matplotlib"}),
    ],
)
def test_libraries_load_only_when_needed(arguments, unwanted):
    done = subprocess.run(
        [sys.executable, "-X", "importtime", *PROGRAM[1:], *arguments], input=LINE, capture_output=True, text=True
    )
    loaded = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert done.returncode == 0 and "fitcli.cli.main" in loaded and not loaded & unwanted


def test_a_deferred_module_loads_when_it_is_used():
    script = "from fitcli.cli.process import defer_import; defer_import('colorsys'); import colorsys as first, sys\n"
    script += "assert 'ONE_THIRD' not in vars(first) and first.ONE_THIRD == 1 / 3\n"
    script += "assert 'ONE_THIRD' in vars(sys.modules['colorsys'])"
    subprocess.run([sys.executable, "-c", script], check=True)
