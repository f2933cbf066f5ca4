"""What a call may do to the process that makes it."""

import doctest
import os
import shutil
import subprocess
import sys

import pytest

from fitcli.blas import THREAD_VARIABLES
from tests.support import ROOT, SAMPLES

PROGRAMS = [
    "nothing_changes",
    "blas_changes_no_digit",
    "blas_is_serial_until_the_last_call_ends",
    "calls_at_once",
    "calls_after_a_fork",
    "calls_after_an_interrupt",
    "errors_leave_nothing",
]


@pytest.mark.skipif(os.name != "posix", reason="needs fork, signals and /dev/fd")
@pytest.mark.parametrize("program", PROGRAMS)
def test_in_a_process_of_its_own(tmp_path, program):
    environment = {name: value for name, value in os.environ.items() if name not in THREAD_VARIABLES}
    # From 3.12 Python warns of a fork in any process with threads, such as those of BLAS.
    command = [sys.executable, "-W", "ignore:This process:DeprecationWarning", "-m", "tests.api.caller", program]
    done = subprocess.run(
        command, cwd=tmp_path, env=environment | {"PYTHONPATH": str(ROOT)}, capture_output=True, text=True, timeout=300
    )
    assert done.returncode == 0, done.stderr
    assert done.stdout + done.stderr == ""


def test_the_examples_in_the_manual(cli):
    shutil.copytree(SAMPLES, "sample_data")
    page = (ROOT / "docs" / "python.md").read_text("utf-8").replace("\n```", "\n\n```")
    outcome = doctest.DocTestRunner().run(doctest.DocTestParser().get_doctest(page, {}, "python.md", "python.md", 0))
    assert outcome.attempted > 10 and not outcome.failed
