"""The program's entry, and the one place where errors become exit codes."""

import gc
import os
import signal
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import NoReturn

from fitcli import __version__
from fitcli.errors import DataError, FitError, NoAnswerError, UsageError

EXIT_CODES = {DataError: 1, UsageError: 2, NoAnswerError: 3}
INTERRUPTED = 130


def _exit_code(work: Callable[[], None], ascii_only: bool) -> int:
    from fitcli.cli.output import say
    from fitcli.threads import working

    try:
        with working():
            work()
    except BrokenPipeError:
        return 0
    except KeyboardInterrupt:
        return INTERRUPTED
    except (FitError, MemoryError) as raised:
        error = (
            raised
            if isinstance(raised, FitError)
            else DataError("out of memory", "use fewer terms, or lower FITCLI_MEMORY_MB")
        )
        with suppress(BrokenPipeError):
            say("error", str(error), ascii_only)
            if error.hint:
                say("hint", error.hint, ascii_only)
        return next(code for kind, code in EXIT_CODES.items() if isinstance(error, kind))
    return 0


def run(arguments: list[str]) -> int:
    if arguments[:1] == ["--version"]:
        print(f"fitcli {__version__}")
        return 0
    import typer

    from fitcli.cli.application import application
    from fitcli.cli.commands import COMMANDS

    try:
        app = application(arguments, _exit_code)
        return app(arguments or ["--help"], "fitcli", standalone_mode=False) or (0 if arguments else 2)
    except typer.TyperException as error:
        from fitcli.cli.output import say

        message = error.format_message()
        say("error", message[:1].lower() + message[1:])
        say("hint", f"see fitcli {arguments[0] + ' ' if arguments[0] in COMMANDS else ''}--help")
        return EXIT_CODES[UsageError]


def main() -> NoReturn:
    # The threads are fitcli's own, each with a serial BLAS, so their number changes no digit.
    for library in ("OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"):
        os.environ[library] = "1"
    # Arrow's own allocator is no quicker here, keeps more memory, and reserves more than a ulimit may allow.
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
    if sys.platform != "win32":
        sys.setdlopenflags(os.RTLD_LAZY)  # Arrow has thousands of symbols that a run never calls
    gc.set_threshold(200_000)  # imports make many objects and no garbage
    for name in ("stdout", "stderr"):
        if getattr(sys, name) is None:  # closed by the caller
            setattr(sys, name, open(os.devnull, "w"))  # noqa: SIM115
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        code = run(sys.argv[1:])
    except KeyboardInterrupt:
        code = INTERRUPTED
    except SystemExit as stop:
        code = 0 if isinstance(stop.__context__, BrokenPipeError) else int(stop.code or 0)
    with suppress(OSError):
        sys.stdout.flush()
    # A reader may still be waiting on an open pipe, and tidying the interpreter would only take time.
    os._exit(code)
