"""Every command in a console block of the manual is run, and must print what the block shows.

After a change of output, `python -m tests.test_docs` rewrites the blocks; read the difference before keeping it.
"""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from fitcli import limits
from fitcli.cli.subcommands import COMMANDS
from tests.support import ROOT, SAMPLES

PAGES = [ROOT / "README.md", SAMPLES / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
CONSOLE = re.compile(r"(?s)(?<=```console\n).*?(?=```)")


def replayed(text):
    """The page, with each command followed by what it prints now. Commands run in one folder, in order."""
    environment = {name: value for name, value in os.environ.items() if name not in ("COLUMNS", "FORCE_COLOR")}
    environment |= {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}", "PYTHONUTF8": "1"}
    with tempfile.TemporaryDirectory() as folder:
        shutil.copytree(SAMPLES, Path(folder, "sample_data"))

        def transcript(command):
            streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
            done = subprocess.run(["bash", "-c", command], cwd=folder, env=environment, timeout=120, **streams)
            return f"$ {command}\n{done.stdout.decode()}{done.stderr.decode()}"

        return CONSOLE.sub(lambda block: "".join(map(transcript, re.findall(r"(?m)^\$ (.*)", block[0]))), text)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_a_page_shows_what_its_commands_print(page):
    text = page.read_text("utf-8")
    unchecked = re.findall(r"(?s)```(?:sh|bash)\n(.*?)```", text)
    assert not re.search(r"(?m)(^|\| )fitcli ", "".join(unchecked)), "a fitcli command belongs in a console block"
    if missing := [tool for tool in ("bash", "jq") if not shutil.which(tool) and (tool == "bash" or "| jq" in text)]:
        pytest.skip(f"needs {missing[0]}")
    assert replayed(text) == text


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\(([^)#:]+)[^)]*\)", page.read_text("utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


@pytest.mark.parametrize("command", COMMANDS)
def test_the_reference_names_every_option(cli, command):
    reference = "".join(page.read_text("utf-8") for page in PAGES)
    options = set(re.findall(r"(?m)^  (?:-., )?(--[a-z0-9-]+)", cli(f"{command} --help").out))
    assert len(options) > 10 and [option for option in options if f"`{option}" not in reference] == []


def test_the_stated_limits_are_the_real_ones():
    page = (ROOT / "docs" / "input.md").read_text("utf-8")
    for name in ("HEAD_LINES", "COLUMNS", "TERMS", "DIRECT_TERMS", "LEVELS", "GROUPS", "SWEEP_POINTS", "CANDIDATES"):
        assert f"| {getattr(limits, name):,} |" in page, name


if __name__ == "__main__":
    for page in PAGES:
        page.write_text(replayed(page.read_text("utf-8")), "utf-8")
