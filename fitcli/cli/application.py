"""The commands and their options as typer wants them. It splits the arguments and talks to the shell."""

import inspect
import sys
from collections.abc import Callable, Mapping
from typing import Annotated, Any

import typer

from fitcli.cli.subcommands import COMMANDS, Command, check_redirections
from fitcli.errors import UsageError
from fitcli.options.option import Option, checked, declared


def _parameter(name: str, kind: Any, declaration: Any) -> inspect.Parameter:
    return inspect.Parameter(
        name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=Annotated[kind, declaration]
    )


def _option_parameter(name: str, option: Option) -> inspect.Parameter:
    """Every value arrives as a list of texts, to be checked just as those from Python are."""

    def complete(context: typer.Context, incomplete: str) -> list[str]:
        from fitcli.cli.completion import completions

        return completions(name, option, [*(context.params.get("files") or ()), *context.args], incomplete)

    spellings = option.spellings(name)
    declaration = typer.Option(*(["/".join(spellings)] if option.has_opposite else spellings), autocompletion=complete)
    return _parameter(name, list[str] | None if option.metavar else bool | None, declaration)


def _needed(options: Mapping[str, Option], arguments: list[str]) -> Mapping[str, Option]:
    """typer spends milliseconds on a command's options, so a run without a typo declares only its own."""
    typed = {argument.partition("=")[0] for argument in arguments if argument.startswith("-") and argument != "-"}
    needed = {name: option for name, option in options.items() if typed.intersection(option.spellings(name))}
    if typed.difference(*(option.spellings(name) for name, option in needed.items())):
        return options
    return needed


def _expanded(files: list[str]) -> list[str]:
    """Windows' shells leave *.csv to the program. typer would expand every argument, and so the term a*b too."""
    if sys.platform != "win32":
        return files
    from glob import glob

    # Only * and ? are wild there, and no file can have either in its name.
    return [path for file in files for path in sorted(glob(file.replace("[", "[[]"))) or [file]]


def _callback(command: Command, options: Mapping[str, Option]) -> Callable[..., None]:
    """A function whose signature has the options, which is how typer learns of them."""

    def callback(files: list[str] | None, **values: Any) -> None:
        given, paths = checked(options, values), _expanded(files or [])
        if command.takes_model and not paths:
            raise UsageError("there is no MODEL to apply", "write one with fitcli fit data.csv --save model.json")
        has_data = len(paths) > command.takes_model
        check_redirections(paths if has_data else [*paths, "-"], given)
        command.run(paths, {**given, "typed": values} if command.echoes_options else given)

    parameters = [
        _parameter("files", list[str] | None, typer.Argument()),
        *(_option_parameter(name, option) for name, option in options.items()),
    ]
    callback.__dict__["__signature__"] = inspect.Signature(parameters)
    callback.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return callback


def application(arguments: list[str]) -> typer.Typer:
    """Builds the command that the arguments name, or else all of them, as completion needs."""
    chosen = arguments[0] if arguments and arguments[0] in COMMANDS else None
    app = typer.Typer(add_completion=chosen is None, pretty_exceptions_enable=False)

    @app.callback()
    def fitcli(version: Annotated[bool, typer.Option("--version")] = False) -> None:
        """Without a callback, typer would take a lone command for the whole program."""

    for name in [chosen] if chosen else COMMANDS:
        command = COMMANDS[name]
        options = _needed(declared(*command.options), arguments) if chosen else declared(*command.options)
        app.command(name, help=command.summary)(_callback(command, options))
    return app
