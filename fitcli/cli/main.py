"""The program's entry, and the one place where errors become exit codes."""

import os
import sys
from collections.abc import Callable
from typing import NoReturn

from fitcli import __version__
from fitcli.cli.signals import ending_by_signal
from fitcli.cli.startup import tune_process
from fitcli.cli.streams import replace_streams
from fitcli.errors import DataError, FitError, NoAnswerError, UsageError

EXIT_CODES = {DataError: 1, UsageError: 2, NoAnswerError: 3}
INTERRUPTED = 130  # on Windows; elsewhere the process ends by the signal


def _reported(error: FitError, ascii_only: bool = False) -> int:
    from fitcli.cli.output import say

    say("error", str(error), ascii_only)
    if error.hint:
        say("hint", error.hint, ascii_only)
    return next(code for kind, code in EXIT_CODES.items() if isinstance(error, kind))


def _exit_code(work: Callable[[], None], ascii_only: bool) -> int:
    import pyarrow

    from fitcli.threads import working

    pyarrow.enable_signal_handlers(False)  # Arrow's own handlers lose a Ctrl-C that comes as a read ends
    try:
        with working():
            work()
    except BrokenPipeError:
        return 0
    except MemoryError:
        return _reported(DataError("out of memory", "use fewer terms, or lower FITCLI_MEMORY_MB"), ascii_only)
    except FitError as error:
        return _reported(error, ascii_only)
    return 0


def _run_command(arguments: list[str]) -> int:
    import typer

    from fitcli.cli.application import application
    from fitcli.cli.commands import COMMANDS

    app = application(arguments, _exit_code)
    try:
        code = app(arguments or ["--help"], "fitcli", standalone_mode=False)
    except typer.TyperException as error:
        message = error.format_message()
        command = f"fitcli {arguments[0]}" if arguments[0] in COMMANDS else "fitcli"
        raise UsageError(message[:1].lower() + message[1:], f"see {command} --help") from error
    return int(code or 0) if arguments else EXIT_CODES[UsageError]


def run(arguments: list[str]) -> int:
    try:
        if arguments[:1] == ["--version"]:
            print(f"fitcli {__version__}")
            return 0
        return _run_command(arguments)
    except BrokenPipeError:
        return 0
    except SystemExit as stop:  # how typer and rich end, after shell completion or on a closed pipe
        return 0 if isinstance(stop.__context__, BrokenPipeError) else int(stop.code or 0)
    except FitError as error:
        return _reported(error)


def main() -> NoReturn:
    try:
        with ending_by_signal():
            replace_streams()
            tune_process()
            code = run(sys.argv[1:])
    except KeyboardInterrupt:
        code = INTERRUPTED
    # A reader may still be waiting on an open pipe, and tidying the interpreter would only take time.
    os._exit(code)
