"""Files that the shell has made standard output or error, and that the command also reads or writes by name."""

import sys
from typing import TextIO

from fitcli.api.files import descriptor_named, identity
from fitcli.errors import UsageError
from fitcli.options.option import Given

_STDERR = 2


def _file_behind(stream: TextIO) -> tuple[int, int] | None:
    try:
        return identity(stream.fileno())
    except OSError:  # a stream in memory
        return None


def check_redirections(arguments: list[str], given: Given) -> None:
    """`>> data.csv` would feed a file to itself, and `--save log 2>> log` would erase the log."""
    report, messages = _file_behind(sys.stdout), _file_behind(sys.stderr)
    inputs = [*arguments, *given.get("validate", [])]
    if "model" in given:
        inputs.append(given["model"])
    if report and report in map(identity, inputs):
        raise UsageError("the output is redirected to one of the inputs", "write it to another file")
    for option in ("save", "trace", "figure"):
        path = given.get(option)
        if path in (None, "-") or descriptor_named(path) == _STDERR:
            continue
        if report and identity(path) == report:
            raise UsageError(f"--{option} {path} is where the report is redirected", "choose another name")
        if messages and identity(path) == messages:
            raise UsageError(f"--{option} {path} is where the messages are redirected", "choose another name")
