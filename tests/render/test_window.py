"""On a terminal, the answer is in view when the prompt returns."""

import os
import shlex
import subprocess
import sys
from contextlib import suppress

import pytest

from tests.support import PROGRAM, SAMPLES

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs a pseudo-terminal")


def on_terminal(command, width, height):
    """Every line that it prints, on either stream."""
    import termios

    ours, theirs = os.openpty()
    termios.tcsetwinsize(theirs, (height, width))
    environment = {name: value for name, value in os.environ.items() if name not in ("COLUMNS", "LINES")}
    environment |= {"TERM": "xterm", "NO_COLOR": "1", "PYTHONUTF8": "1"}
    streams = {"stdin": theirs, "stdout": theirs, "stderr": theirs}
    with subprocess.Popen([*PROGRAM, *shlex.split(command)], cwd=SAMPLES, env=environment, **streams):
        os.close(theirs)
        shown = b""
        with suppress(OSError):  # Linux ends a terminal's output with an error
            while piece := os.read(ours, 65536):
                shown += piece
    os.close(ours)
    return shown.decode().splitlines()


@pytest.mark.parametrize(
    ("command", "wanted"),
    [
        ("fit houses.csv --method gd --alpha 0.01", ["price = ", "bedrooms ", "note: descent", "J (log scale)"]),
        ("fit exams.csv --family logistic", ["P(passed = yes) = ", "accuracy = "]),
        ("fit calibration.csv --plot fit,residuals,qq", ["signal = ", "intercept "]),
        ("fit ../tests/reference/visits.csv -y y -x site+x*g", ["y = ", "R² = "]),
        ("cost elisa.csv --theta 0,1", ["h = 0 + 1·dose", "best: "]),
        ("sweep line.csv", ["lowest J on the grid", "← lowest", "┌"]),
        ("compare houses.csv --alpha 0.01,0.3,5", ["best: #2", "alpha=0.01", "note: alpha=5"]),
    ],
)
def test_the_answer_is_in_view_on_a_small_window(command, wanted):
    lines = on_terminal(command, 80, 24)
    in_view = "\n".join(lines[-23:])
    assert [text for text in wanted if text not in in_view] == []
    assert any("┌" in line for line in lines) and in_view.count("┌") == in_view.count("┘")  # only whole plots


def test_details_scroll_away_before_a_plot_does():
    text = "\n".join(on_terminal("fit exams.csv", 80, 24))
    assert text.index("predicted no") < text.index("┌") < text.index("P(passed = yes) = ")


def test_a_plot_fills_a_window_below_the_answer():
    small, large = (on_terminal("fit line.csv", *size) for size in ((80, 24), (120, 36)))
    assert small[0] == large[0] == "y = 1.4 + 0.8·x"
    assert len(small) == 22 and 30 < len(large) < 36 and max(map(len, large)) > 100


def test_a_pipe_keeps_the_order(cli):
    text = cli("fit --plot fit,residuals,qq", SAMPLES / "calibration.csv").out
    assert text.index("signal = ") < text.index("┌") < text.index("Most influential rows")
