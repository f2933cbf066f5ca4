"""The program's entry, and the one place where errors become exit codes."""

import os
import sys
from typing import NoReturn

from fitcli import __version__
from fitcli.cli.process import ending_by_signal, replace_streams, tune_process
from fitcli.errors import DataError, FitError, NoAnswerError, UsageError

EXIT_CODES = {DataError: 1, UsageError: 2, NoAnswerError: 3}
INTERRUPTED = 130  # on Windows; elsewhere the process ends by the signal
_COMPLETION_VARIABLE = "_FITCLI_COMPLETE"  # the shell sets it, and passes no arguments, when Tab is pressed


def run(arguments: list[str]) -> int:
    """Run a command line, and give its exit code."""
    try:
        if arguments[:1] == ["--version"]:
            print(f"fitcli {__version__}")
        elif {"-h", "--help"}.intersection(arguments) or not (arguments or _COMPLETION_VARIABLE in os.environ):
            from fitcli.cli.help import help_page

            sys.stdout.write(help_page(arguments))
            return 0 if arguments else EXIT_CODES[UsageError]
        else:
            return _run_command(arguments)
    except BrokenPipeError:
        return 0
    except SystemExit as stop:  # how typer ends, after shell completion or on a closed pipe
        return 0 if isinstance(stop.__context__, BrokenPipeError) else int(stop.code or 0)
    except MemoryError:
        return _reported(DataError("out of memory", "use fewer terms, or lower FITCLI_MEMORY_MB"), arguments)
    except FitError as error:
        return _reported(error, arguments)
    return 0


def _run_command(arguments: list[str]) -> int:
    import pyarrow
    import typer

    from fitcli.cli.application import application
    from fitcli.threads import working

    pyarrow.enable_signal_handlers(False)  # Arrow's own handlers lose a Ctrl-C that comes as a read ends
    try:
        with working():
            return int(application(arguments)(arguments, "fitcli", standalone_mode=False) or 0)
    except typer.TyperException as error:
        # Without typer's own guesses, which go by spelling alone and take --lr for --cluster.
        message = error.format_message().partition(" (Possible options")[0].partition(" Did you mean")[0]
        raise UsageError(message[:1].lower() + message[1:].rstrip("."), f"see fitcli {arguments[0]} --help") from error


def _reported(error: FitError, arguments: list[str]) -> int:
    from fitcli.cli.corrections import hint_for
    from fitcli.cli.printing import say

    ascii_only = "--ascii" in arguments
    say("error", str(error), ascii_only)
    if hint := hint_for(arguments, error):
        say("hint", hint, ascii_only)
    return next(code for kind, code in EXIT_CODES.items() if isinstance(error, kind))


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
