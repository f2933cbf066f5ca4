"""The pages of help: -h is one screen for most days, and --help has every option."""

import ast
import inspect
import re
import sys
from collections.abc import Iterable
from itertools import pairwise

from fitcli.cli.subcommands import COMMANDS
from fitcli.core.families.registry import FAMILIES
from fitcli.formula.curve_parser import NAMED_CURVES
from fitcli.options import commands, output, reading, shared
from fitcli.options.option import Option, declared
from fitcli.options.values import either
from fitcli.render.terminal.screen import Screen
from fitcli.render.text import can_show_symbols
from fitcli.render.widths import wrapped

_SECTIONS = ("Question", "Parameters", "Model", "Ranking", "Cost", "Errors", "Method", "Input", "Output", "Figure")
_MOST_WIDTH = 100
_INDENT = "  "
_NAME_WIDTH = 22  # an option's name that is longer gets a line of its own

_SYMBOLS = (
    "θ (theta) stands for the parameters of the model: θ0 is the intercept, and θ1, θ2 and so on are the coefficients "
    "of its terms. J is the cost function, which says how badly a given θ fits the data; by default it is half the "
    "mean squared error. A fit is the θ with the lowest J."
)
_FILES = (
    "FILE may be CSV or other delimited text, a workbook, Parquet or JSON. Several files with the same columns are "
    "read as one table. Without a FILE, or with -, the rows come from standard input."
)
_EXIT_CODES = (
    "The exit code is 0 on success, 1 if the data can't be used, 2 if the command is wrong, and 3 if there is no "
    "answer that can be trusted."
)
# What stands in for each name in braces, in the help of an option.
_LISTS = {
    "curves": ", ".join(NAMED_CURVES),
    "families": either(FAMILIES),
    "losses": either(shared.LOSS_NAMES),
    "methods": either(f"{name} ({title})" for name, title in shared.METHODS.items()),
    "plots": ", ".join(commands.FIT_PLOTS),
}


def _option_help(groups: Iterable[type]) -> dict[str, str]:
    """The docstring under each key of some groups of options. Python does not keep those, so the source is read."""
    source = ast.parse("".join(map(inspect.getsource, (commands, output, reading, shared))))
    classes = {node.name: node for node in source.body if isinstance(node, ast.ClassDef)}
    texts, names = {}, [group.__name__ for group in groups]
    while names:
        group = classes[names.pop()]
        names += [name for name in map(ast.unparse, group.bases) if name in classes]
        for pair in pairwise(group.body):
            match pair:
                case ast.AnnAssign(target=ast.Name(key)), ast.Expr(ast.Constant(str(text))):
                    texts[key] = " ".join(text.split()).format_map(_LISTS)
    return texts


def help_page(arguments: list[str]) -> str:
    """The help of the command that the arguments name, or else that of the program."""
    name, is_full = next((word for word in arguments if word in COMMANDS), None), "--help" in arguments
    screen = Screen(ascii_only="--ascii" in arguments or not can_show_symbols(sys.stdout.encoding))
    screen.width = min(screen.width, _MOST_WIDTH)
    if name is None:
        _show_program(screen, is_full)
    elif is_full:
        _show_every_option(screen, name)
    else:
        _show_everyday_options(screen, name)
    return screen.text()


def _show_program(screen: Screen, is_full: bool) -> None:
    screen.prose("Regression for the terminal: lines, curves and classifiers.")
    screen.prose("Usage: fitcli COMMAND [FILE]... [OPTIONS]", "bold")
    screen.gap()
    _show_list(screen, [(name, command.summary) for name, command in COMMANDS.items()])
    screen.gap()
    _show_list(
        screen,
        [
            ("fitcli fit data.csv", "Start here. It fits the last column to the others."),
            ("fitcli COMMAND -h", "Show a command's usual options, and examples."),
            ("fitcli COMMAND --help", "Show all of its options."),
            ("--version", "Show the version."),
            ("--install-completion", "Make Tab complete options, columns and curves."),
            ("--show-completion", "Print the shell script that does so."),
        ],
    )
    _show_paragraphs(screen, _SYMBOLS, _EXIT_CODES if is_full else "")


def _show_everyday_options(screen: Screen, name: str) -> None:
    """Each option is shown with the first sentence of its help."""
    command = COMMANDS[name]
    options, texts = declared(*command.options), _option_help(command.options)
    _show_usage(screen, name)
    screen.gap()
    rows = [(_spelled(key, options[key]), re.split(r"(?<=\.) ", texts[key])[0]) for key in command.everyday]
    _show_list(screen, rows)
    screen.gap()
    _show_examples(screen, command.examples)
    _show_paragraphs(screen, f"fitcli {name} --help lists all {len(options)} options, and explains J and θ.")


def _show_every_option(screen: Screen, name: str) -> None:
    command = COMMANDS[name]
    _show_usage(screen, name)
    _show_paragraphs(screen, command.details, _SYMBOLS, _FILES)
    sections: dict[str, list[tuple[str, str]]] = {section: [] for section in _SECTIONS}
    texts = _option_help(command.options)
    for key, option in declared(*command.options).items():
        sections[option.panel].append((_spelled(key, option), texts[key]))
    for section, rows in sections.items():
        if rows:
            _show_heading(screen, section)
            _show_list(screen, rows, _NAME_WIDTH)
    _show_heading(screen, "Examples")
    _show_examples(screen, [*command.examples, *command.more_examples])
    _show_paragraphs(screen, _EXIT_CODES)


def _spelled(key: str, option: Option) -> str:
    return " ".join(filter(None, [", ".join(option.spellings(key)), option.metavar]))


def _show_usage(screen: Screen, name: str) -> None:
    command = COMMANDS[name]
    screen.prose(command.summary)
    screen.prose(f"Usage: fitcli {name} {'MODEL ' * command.takes_model}[FILE]... [OPTIONS]", "bold")


def _show_heading(screen: Screen, text: str) -> None:
    screen.gap()
    screen.prose(f"{text}:", "bold")


def _show_paragraphs(screen: Screen, *texts: str) -> None:
    for text in filter(None, texts):
        screen.gap()
        screen.prose(text)


def _show_examples(screen: Screen, examples: Iterable[str]) -> None:
    """Examples are never wrapped, so that each can be copied."""
    screen.lines += [[(_INDENT + example, "")] for example in examples]


def _show_list(screen: Screen, rows: list[tuple[str, str]], name_width: int | None = None) -> None:
    """Names on the left, and what they mean on the right."""
    name_width = name_width or max(len(name) for name, _ in rows)
    margin = len(_INDENT) + min(name_width, screen.width // 3) + 2
    for name, meaning in rows:
        name = _INDENT + name
        if len(name) + 2 > margin:
            screen.lines.append([(name, "bold")])
            name = ""
        for line in wrapped(screen.shown(meaning), screen.width - margin):
            screen.lines.append([(name, "bold"), (" " * (margin - len(name)) + line, "")])
            name = ""
