"""The commands and their options as typer wants them."""

import inspect
import sys
from collections.abc import Callable, Mapping
from typing import Annotated, Any

import typer

from fitcli.cli.commands import COMMANDS, Command
from fitcli.cli.redirections import check_redirections
from fitcli.options.option import Option, checked, declared, flag

_PANELS = ("Question", "Parameters", "Model", "Ranking", "Cost", "Errors", "Method", "Input", "Output")
_EXIT_CODES = "Exit codes: 0 done; 1 the data can't be used; 2 a wrong call; 3 no answer to trust."


def _spellings(name: str, option: Option) -> list[str]:
    spellings = [option.short] if option.short else []
    return [*spellings, flag(name), *([flag(f"no_{name}")] if option.has_opposite else [])]


def _parameter(name: str, kind: Any, declaration: Any, default: Any = None) -> inspect.Parameter:
    return inspect.Parameter(
        name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=Annotated[kind, declaration]
    )


def _option_parameter(name: str, option: Option) -> inspect.Parameter:
    """Every value arrives as a list of texts, to be checked just as those from Python are."""
    spellings = _spellings(name, option)
    declaration = typer.Option(
        *(["/".join(spellings)] if option.has_opposite else spellings),
        metavar=option.metavar,
        help=option.help.replace("[", "\\["),
        rich_help_panel=option.panel,
        show_default=False,
        autocompletion=(lambda: option.choices) if option.choices else None,
    )
    return _parameter(name, list[str] | None if option.metavar else bool | None, declaration)


def _argument_parameters(command: Command) -> list[inspect.Parameter]:
    text = "Tables with the same columns. None, or -, is standard input."
    parameters = [
        _parameter("files", list[str] | None, typer.Argument(metavar="[FILE]...", help=text, show_default=False))
    ]
    if command.takes_model:
        model = typer.Argument(metavar="MODEL", help="A file written by fit --save.", show_default=False)
        parameters.insert(0, _parameter("saved", str, model, inspect.Parameter.empty))
    return parameters


def _needed(options: Mapping[str, Option], arguments: list[str]) -> Mapping[str, Option]:
    """typer spends milliseconds on a command's options, so a run without --help or a typo declares only its own."""
    typed = {argument.partition("=")[0] for argument in arguments if argument.startswith("-") and argument != "-"}
    needed = {name: option for name, option in options.items() if typed.intersection(_spellings(name, option))}
    if typed.difference(*(_spellings(name, option) for name, option in needed.items())):
        return options
    return needed


def _expanded(files: list[str]) -> list[str]:
    """Windows' shells leave *.csv to the program. typer would expand every argument, and so the term a*b too."""
    if sys.platform != "win32":
        return files
    from glob import glob

    # Only * and ? are wild there, and no file can have either in its name.
    return [path for file in files for path in sorted(glob(file.replace("[", "[[]"))) or [file]]


def _callback(command: Command, options: Mapping[str, Option], guarded: "Guard") -> Callable[..., int]:
    def callback(files: list[str] | None, saved: str | None = None, **values: Any) -> int:
        def work() -> None:
            given = checked(options, values)
            paths = _expanded(files or [])
            model = [] if saved is None else [saved]
            check_redirections([*model, *(paths or ["-"])], given)
            command.run([*model, *paths], given)

        return guarded(work, bool(values.get("ascii")))

    by_panel = sorted(options, key=lambda name: _PANELS.index(options[name].panel))
    parameters = [*_argument_parameters(command), *(_option_parameter(name, options[name]) for name in by_panel)]
    callback.__dict__["__signature__"] = inspect.Signature(parameters)
    callback.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return callback


Guard = Callable[[Callable[[], None], bool], int]  # runs some work, in ASCII or not, and gives its exit code


def application(arguments: list[str], guarded: Guard) -> typer.Typer:
    chosen = arguments[0] if arguments and arguments[0] in COMMANDS else None
    app = typer.Typer(
        add_completion=chosen is None,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"]},
    )

    @app.callback(epilog=f"Start with: fitcli fit data.csv\n\nEach command's --help has examples.\n\n{_EXIT_CODES}")
    def fitcli(version: Annotated[bool, typer.Option("--version", help="Show the version.")] = False) -> None:
        """Regression for the terminal: lines, curves and classes, and their cost function J."""

    for name in [chosen] if chosen else COMMANDS:
        command = COMMANDS[name]
        options = _needed(declared(*command.options), arguments) if chosen else declared(*command.options)
        epilog = "\n\n".join(["Examples:", *command.examples, _EXIT_CODES]).replace("[", "\\[")
        app.command(name, help=command.help, epilog=epilog)(_callback(command, options, guarded))
    return app
