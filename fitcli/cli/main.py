"""The program's entry, and the one place where errors become exit codes."""

import gc
import importlib
import inspect
import os
import signal
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING, Annotated, Any, NoReturn, get_args

from fitcli import __version__
from fitcli.errors import DataError, FitError, NoAnswerError, UsageError

if TYPE_CHECKING:
    import typer

COMMANDS = ("fit", "cost", "sweep", "compare", "predict")
EXIT_CODES = {DataError: 1, UsageError: 2, NoAnswerError: 3}
INTERRUPTED = 130


def _spread(command: Callable[..., None]) -> Callable[..., int]:
    """The command as typer sees it, with each group of options spread into its members."""
    from fitcli.cli.options import GROUPS, single

    parameters, groups = [], {}
    for name, parameter in inspect.signature(command).parameters.items():
        if (group := parameter.annotation) in GROUPS:
            groups[name] = group
            parameters += [
                parameter.replace(name=field, default=group._field_defaults[field], annotation=annotation)
                for field, annotation in group.__annotations__.items()
            ]
        else:
            parameters.append(parameter)

    # Given twice, an option would keep only its last value, so each is collected as a list and judged.
    singles = []
    for at, parameter in enumerate(parameters):
        kind, declaration = get_args(parameter.annotation)
        if kind == str | None:
            singles.append(parameter.name)
            parameters[at] = parameter.replace(annotation=Annotated[list[str] | None, declaration])

    def spread(**values: Any) -> int:
        ascii_only = values["ascii"]

        def work() -> None:
            values.update({name: single(name, values[name]) for name in singles})
            grouped = {name: group(*map(values.pop, group._fields)) for name, group in groups.items()}
            command(**values, **grouped)

        return _exit_code(work, ascii_only)

    spread.__dict__["__signature__"] = inspect.Signature(parameters)
    spread.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    spread.__doc__ = command.__doc__
    return spread


def _exit_code(work: Callable[[], None], ascii_only: bool) -> int:
    import numpy as np

    from fitcli.cli.output import say
    from fitcli.threads import set_up_numpy

    try:
        with np.errstate():
            set_up_numpy()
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
        return EXIT_CODES[type(error)]
    return 0


def _application(first_word: str) -> "typer.Typer":
    import typer

    def show_version(is_asked: bool) -> None:
        if is_asked:
            print(f"fitcli {__version__}")
            raise typer.Exit

    app = typer.Typer(
        add_completion=first_word not in COMMANDS,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"]},
    )

    @app.callback(epilog="Start with: fitcli fit data.csv\n\nEach command's --help has examples.")
    def fitcli(
        version: Annotated[
            bool, typer.Option("--version", callback=show_version, is_eager=True, help="Show the version.")
        ] = False,
    ) -> None:
        """Regression for the terminal: linear and logistic fits, and their cost function J."""

    # typer spends milliseconds on each command's options, so a run builds only the one that it needs.
    for name in [first_word] if first_word in COMMANDS else COMMANDS:
        module = importlib.import_module(f"fitcli.cli.{name}")
        examples = "\n\n".join(["Examples:", *module.EXAMPLES]).replace("[", "\\[")
        app.command(name, epilog=examples)(_spread(getattr(module, name)))
    return app


def run(arguments: list[str]) -> int:
    import typer

    try:
        app = _application(arguments[0] if arguments else "")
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
