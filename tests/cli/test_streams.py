"""Standard streams and output files that are full, shared, read-only, non-blocking, or on Windows."""

import errno
import io
import json
import os
import select
import shlex
import subprocess
import sys
import time

import pytest

from fitcli.blas import THREAD_VARIABLES
from fitcli.cli.main import run
from fitcli.cli.process import replace_streams
from tests.support import LINE, PROGRAM

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/full and /proc")


def shell(cli, command):
    cli.write(LINE)
    done = subprocess.run(["bash", "-c", f"{shlex.join(PROGRAM)} {command}"], capture_output=True, timeout=60)
    return done.returncode, done.stderr.decode()


@linux_only
@pytest.mark.parametrize(
    ("options", "written"),
    [
        ("--save /dev/stderr 2>>log", '"version"'),
        ("--save /dev/stderr >>log 2>&1", '"version"'),
        ("--save /dev/fd/7 7>>log", '"version"'),
        ("--save link 2>>log", '"version"'),
        ("--method gd --trace /proc/self/fd/3 3>>log", "cost,"),
    ],
)
def test_a_file_that_is_already_open_is_added_to(cli, options, written):
    cli.write("earlier\n", "log")
    os.symlink("/dev/stderr", "link")
    assert shell(cli, f"fit data.csv --no-plot {options}")[0] == 0
    log = (cli.folder / "log").read_text()
    assert log.startswith("earlier\n") and written in log


@linux_only
@pytest.mark.parametrize(
    ("command", "code", "reason"),
    [
        ("fit data.csv --save log 2>>log", 2, "where the messages are redirected"),
        ("fit data.csv --save log >>log", 2, "where the report is redirected"),
        ("fit data.csv --save /dev/stdout >>log", 2, "where the report is redirected"),
        ("cost data.csv --model log >>log", 2, "one of the inputs"),
        ("compare data.csv --validate log >>log", 2, "one of the inputs"),
        ("predict log data.csv >>log", 2, "one of the inputs"),
        ("fit <log >>log", 2, "one of the inputs"),
        ("fit data.csv --save /dev/fd/3 3>&-", 1, "it is not open"),
        ("fit data.csv --save /dev/stdin <log", 1, "can't write /dev/stdin"),
    ],
)
def test_a_redirected_file_is_not_spoilt(cli, command, code, reason):
    cli.write(LINE, "log")
    found, message = shell(cli, command)
    log = (cli.folder / "log").read_text()
    assert found == code and log.startswith(LINE) and reason in message + log


@pytest.mark.parametrize("option", ["--save", "--method gd --trace"])
def test_a_read_only_file_is_not_replaced(cli, option):
    os.chmod(cli.write("precious", "kept"), 0o444)
    assert "read-only" in cli.error(f"fit {option} kept", LINE)
    assert (cli.folder / "kept").read_text() == "precious"


@pytest.mark.parametrize(
    ("option", "name", "hint"),
    [
        ("--save", "fig.png", "--figure"),
        ("--save", "FIG.JPEG", "--figure"),
        ("--method gd --trace", "path.svg", "--figure"),
        ("--save", "table.xlsx", "--format"),
        ("--save", "model.json.gz", ".json"),
        ("--method gd --trace", "steps.json", ".csv"),
    ],
)
def test_a_name_for_another_kind_of_file_is_refused(cli, option, name, hint):
    assert hint in cli.error(f"fit {option} {name}", LINE, code=2).partition("hint:")[2]
    assert os.listdir() == ["data.csv"]


@pytest.mark.parametrize("name", ["model", "m.JSON", "m.txt", "m.fit", "png", "v1.2"])
def test_any_other_name_will_do(cli, name):
    cli.json(f"fit --save {name}", LINE)
    assert json.loads((cli.folder / name).read_text())


@linux_only
@pytest.mark.parametrize("command", ["--help", "fit --help", "--version", "", "fit data.csv"])
def test_a_full_disk_under_the_output_is_an_error(cli, command):
    assert shell(cli, f"{command} >/dev/full") == (1, "error: can't write the output: No space left on device\n")


@linux_only
@pytest.mark.parametrize(("command", "code"), [("fit --nonsense", 2), ("fit data.csv -y z", 2), ("fit gaps.csv", 0)])
@pytest.mark.parametrize("where", ["2>/dev/full", "2>&-"])
def test_lost_messages_leave_the_exit_code_as_it_was(cli, command, code, where):
    cli.write(LINE + "5,NA\n", "gaps.csv")
    assert shell(cli, f"{command} {where}")[0] == code


@linux_only
@pytest.mark.parametrize("command", ["--help", "--version"])
def test_help_into_a_closed_pipe_ends_quietly(command):
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run([*PROGRAM, command], stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (done.returncode, done.stderr) == (0, b"")


@linux_only
def test_non_blocking_pipes_lose_nothing(cli):
    (theirs_in, ours_in), (ours_out, theirs_out) = os.pipe(), os.pipe()
    os.set_blocking(theirs_in, False), os.set_blocking(theirs_out, False)
    command = ["sweep", "--steps", "20000", "--format", "csv"]
    with subprocess.Popen([*PROGRAM, *command], stdin=theirs_in, stdout=theirs_out) as child:
        for line in LINE.splitlines(keepends=True):
            os.write(ours_in, line.encode())
            while select.select([theirs_in], [], [], 0)[0] and child.poll() is None:  # until it finds the pipe empty
                time.sleep(0.01)
        os.close(ours_in)
        while select.select([], [theirs_out], [], 0)[1] and child.poll() is None:  # until it finds the pipe full
            time.sleep(0.01)
        os.close(theirs_in), os.close(theirs_out)
        with open(ours_out) as output:
            assert output.read() == cli(command, LINE).out
    assert child.returncode == 0


def pretend_windows(patch):
    patch.setattr(sys, "platform", "win32")
    for name in THREAD_VARIABLES:  # as the program sets them, so that threadpoolctl does not look for Windows' DLLs
        patch.setenv(name, "1")


class WindowsDevice(io.FileIO):
    """Like NUL it claims to be a terminal, and like a closed pipe it finds each write invalid."""

    def isatty(self):
        return True

    def write(self, data):
        raise OSError(errno.EINVAL, "Invalid argument")


@pytest.mark.parametrize(("options", "code"), [([], 0), (["-y", "z"], 2)])
def test_nul_and_a_closed_pipe_on_windows(cli, monkeypatch, options, code):
    arguments = ["fit", cli.write(LINE), "--format", "csv", *options]
    cli(arguments)  # so that every library loads for the real system
    with monkeypatch.context() as patch:
        for name in ("stdout", "stderr"):
            patch.setattr(sys, name, io.TextIOWrapper(WindowsDevice(os.devnull, "w")))
            patch.setattr(sys, f"__{name}__", None)
        pretend_windows(patch)
        replace_streams()
        assert run(arguments) == code


def test_windows_expands_the_files_and_not_the_terms(cli, monkeypatch):
    for name in ("one[1].csv", "two[1].csv", "a-b"):
        cli.write("a,b,y\n1,2,3\n2,1,5\n3,5,4\n4,3,9\n", name)
    expected = cli.json("fit one[1].csv two[1].csv -x a*b")
    assert "can't read *[1].csv" in cli.error("fit *[1].csv")
    pretend_windows(monkeypatch)
    assert cli.json("fit *[1].csv -x a*b") == expected
    assert "can't read *.tsv" in cli.error("fit *.tsv")
