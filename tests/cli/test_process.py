"""What only a real process shows: pipes, signals, terminals and imports."""

import os
import signal
import subprocess
import sys
from contextlib import suppress

import pytest

from tests.support import LINE, PROGRAM, process

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals and terminals")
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


@posix_only
@pytest.mark.parametrize("stop", ["SIGINT", "SIGTERM"])
def test_a_signal_ends_a_spilling_fit_quietly_and_leaves_no_file(tmp_path, stop):
    command = [*PROGRAM, "fit", "--family", "logistic", "--trace", "t.csv"]
    environment = os.environ | {"TMPDIR": str(tmp_path), "FITCLI_MEMORY_MB": "0"}
    with subprocess.Popen(command, cwd=tmp_path, env=environment, preexec_fn=_interruptible, **PIPES) as child:
        child.stdin.write(b"x,y\n" + b"1.5,0\n2.5,1\n" * 2_000_000)  # returns only once most of it is read
        child.stdin.flush()
        child.send_signal(getattr(signal, stop))
        assert (child.wait(60), child.stderr.read(), os.listdir(tmp_path)) == (130, b"", [])


@posix_only
def test_a_bad_cell_is_reported_while_the_input_is_still_open():
    with subprocess.Popen([*PROGRAM, "fit"], **PIPES) as child:
        with suppress(BrokenPipeError):
            os.write(child.stdin.fileno(), b"x,y\n1,2\n3,oops\n" + b"1.5,0\n2.5,1\n" * 400_000)
        assert child.wait(60) == 1
        assert b"line 3" in child.stderr.read()


def _interruptible():
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # a test run in the background ignores it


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


def test_shell_completion():
    request = {"_FITCLI_COMPLETE": "complete_bash", "COMP_WORDS": "fitcli sweep --ra", "COMP_CWORD": "2"}
    assert process("", env=os.environ | request).out.split() == ["--range"]


@pytest.mark.parametrize(
    ("arguments", "unwanted"),
    [
        (["--version"], {"numpy", "pyarrow", "rich"}),
        (["fit", "--format", "json"], {"rich", "plotext", "contourpy", "pyarrow.compute", "python_calamine", "scipy"}),
        (["fit", "--no-plot"], {"plotext", "contourpy"}),
    ],
)
def test_libraries_load_only_when_needed(arguments, unwanted):
    done = subprocess.run(
        [sys.executable, "-X", "importtime", *PROGRAM[1:], *arguments], input=LINE, capture_output=True, text=True
    )
    loaded = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert done.returncode == 0 and "fitcli.cli.main" in loaded and not loaded & unwanted
