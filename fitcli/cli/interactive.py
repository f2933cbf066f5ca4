"""What explore needs of the process: a terminal to draw on, its keyboard, and the command to print at the end."""

import os
import shlex
import sys
from collections.abc import Mapping
from typing import Any

from fitcli.cli.printing import Output, say
from fitcli.errors import UsageError
from fitcli.explore.explorer import STEERED, Explorer
from fitcli.options.commands import ExploreOptions
from fitcli.options.option import Given, declared
from fitcli.options.reading import read_options
from fitcli.options.spec import Source
from fitcli.render.terminal.screen import Screen
from fitcli.render.text import can_show_symbols, inert

_NO_TERMINAL = (
    "explore needs a terminal",
    "fitcli fit --plot steps lists the steps, and --figure descent.gif animates them",
)


def require_terminal() -> None:
    """Textual draws on standard error, at the size of standard output."""
    if not (sys.stdout.isatty() and sys.stderr.isatty()) or os.environ.get("TERM") == "dumb":
        raise UsageError(*_NO_TERMINAL)


def explore(paths: list[str], given: Given, typed: Mapping[str, Any]) -> None:
    """`typed` has the texts of the options, as the command line gave them."""
    with Output(given) as output:
        explorer = Explorer(Source(paths, read_options(given), output.progress), given)
    _read_keys_from_terminal()
    from fitcli.explore.app import ExploreApp

    ascii_only = "ascii" in given or not can_show_symbols(sys.stdout.encoding)
    ExploreApp(explorer, Screen(ascii_only=ascii_only)).run()
    for notice in explorer.notices:
        say("note", notice, ascii_only)
    command, *options = explorer.command()
    print(inert(shlex.join(["fitcli", command, *paths, *_kept_options(typed), *options])))


def _read_keys_from_terminal() -> None:
    """Standard input may have been the pipe that brought the data."""
    if sys.stdin and sys.stdin.isatty():
        return
    try:
        os.dup2(os.open("CONIN$" if sys.platform == "win32" else "/dev/tty", os.O_RDWR), 0)
    except OSError:
        raise UsageError(*_NO_TERMINAL) from None


def _kept_options(typed: Mapping[str, Any]) -> list[str]:
    """The typed options that explore does not change, which are those of the model and the input."""
    words = []
    for name, option in declared(ExploreOptions).items():
        value, spellings = typed.get(name), option.spellings(name)
        if value is None or name in STEERED:
            continue
        if option.metavar:
            words += [word for text in value for word in (spellings[0], text)]
        else:
            words.append(spellings[0] if value else spellings[-1])
    return words
