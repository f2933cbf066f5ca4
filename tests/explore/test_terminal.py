import os
import shlex
import subprocess
import sys
from contextlib import suppress

import pytest

from tests.support import PROGRAM, SAMPLES

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs a pseudo-terminal")


def test_data_from_a_pipe_and_keys_from_the_terminal_which_is_then_restored():
    import termios

    ours, theirs = os.openpty()
    termios.tcsetwinsize(theirs, (24, 80))
    before, shown = termios.tcgetattr(theirs), b""
    # A new session takes the first terminal that it opens as its own.
    command = f"exec 3<>{os.ttyname(theirs)}; cat line.csv | {shlex.join(PROGRAM)} explore -x x --alpha 0.1 --no-scale"
    environment = os.environ | {"TERM": "xterm", "PYTHONUTF8": "1"}
    streams = {"stdin": subprocess.DEVNULL, "stdout": theirs, "stderr": theirs}
    with subprocess.Popen(
        ["sh", "-c", command], cwd=SAMPLES, env=environment, start_new_session=True, **streams
    ) as run:
        os.close(theirs)
        while b"quit" not in shown:
            shown += os.read(ours, 65536)
        os.write(ours, b"ss")
        while b"step 2" not in shown:
            shown += os.read(ours, 65536)
        os.write(ours, b"q")
        with suppress(OSError):  # Linux ends a terminal's output with an error
            while piece := os.read(ours, 65536):
                shown += piece
    after = termios.tcgetattr(ours)
    os.close(ours)
    assert run.returncode == 0 and after == before
    assert (
        shown.rpartition(b"\x1b[?1049l")[2]
        .decode()
        .splitlines()[-1]
        .endswith("fitcli fit - -x x --method gd --alpha 0.1 --init 0,0 --iters 2 --no-scale")
    )
