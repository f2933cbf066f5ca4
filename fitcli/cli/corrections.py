"""From a command that failed, the command that was probably meant. Nothing here runs until there is an error."""

import os
import re
import shlex
from collections.abc import Iterable, Mapping
from contextlib import suppress
from difflib import get_close_matches
from itertools import takewhile
from typing import NamedTuple

from fitcli.cli.completion import choices_of, column_names
from fitcli.cli.subcommands import COMMANDS
from fitcli.errors import FitError, quote
from fitcli.options.guesses import MEANINGS
from fitcli.options.option import Option, declared, flag
from fitcli.options.output import FIGURE_FORMATS, figure_format

_LEAST_LIKENESS = 0.75  # of a misspelt word to the right one, as difflib measures it
_OF_THE_PROGRAM = ("-h", "--help", "--version", "--install-completion", "--show-completion")
_TABLE_ENDINGS = (".csv", ".tsv", ".xlsx", ".parquet")
_OUTPUT_GUESSES = ("o", "out", "output", "export")


class _Argument(NamedTuple):
    """An option with its value, a switch with none, or a file with no option."""

    option: str
    value: str | None = None

    @property
    def words(self) -> list[str]:
        return [*filter(None, [self.option]), *([] if self.value is None else [self.value])]


def hint_for(arguments: list[str], error: FitError) -> str:
    """The corrected command if a slip can be found, and otherwise the error's own hint."""
    if not arguments or arguments[0] in _OF_THE_PROGRAM:
        return error.hint
    name, *words = arguments
    if name not in COMMANDS:
        return f"try: fitcli {_with_a_command(name, words)}"
    typed = _split(_with_formula_joined(words), _options_of(name))
    meant = _with_files_mended(name, [_mended(name, argument, str(error)) for argument in typed], str(error))
    if COMMANDS[name].takes_model:
        meant = _with_model_first(meant)
    if meant == _split(words, _options_of(name)) and not _foreign(name, typed):
        return error.hint
    if not (foreign := _foreign(name, meant)):
        return f"try: fitcli {_joined(name, meant)}"
    owners = [other for other in COMMANDS if foreign[0] in _options_of(other)]
    if not owners:
        return error.hint
    for owner in owners:
        if COMMANDS[owner].takes_model == COMMANDS[name].takes_model and not _foreign(owner, meant):
            return f"{foreign[0]} is an option of {owner}; try: fitcli {_joined(owner, meant)}"
    return f"{foreign[0]} is an option of {owners[0]}; see fitcli {owners[0]} -h"


def _options_of(name: str) -> dict[str, Option]:
    """A command's options, by every spelling."""
    options = declared(*COMMANDS[name].options)
    return {spelling: option for key, option in options.items() for spelling in option.spellings(key)}


def _foreign(name: str, arguments: list[_Argument]) -> list[str]:
    """The options that a command does not have."""
    known = {"", ">", *_options_of(name)}
    return [option for option, _ in arguments if option not in known]


def _joined(name: str, arguments: list[_Argument]) -> str:
    words = (word if word == ">" else shlex.quote(word) for argument in arguments for word in argument.words)
    return " ".join([name, *words])


def _nearest(word: str, known: Iterable[str]) -> str | None:
    """The one known word that begins with it, or else the one that is most like it."""
    known = list(known)
    longer = [each for each in known if each.startswith(word)]
    if len(longer) == 1 and len(word.lstrip("-")) > 2:
        return longer[0]
    return next(iter(get_close_matches(word, known, 1, _LEAST_LIKENESS)), None)


def _with_a_command(first: str, words: list[str]) -> str:
    """The arguments of a call whose first word is no command."""
    if first.lower().lstrip("-") in ("v", "version"):
        return "--version"
    if first.lower() == "help":
        return f"{words[0]} --help" if words and words[0] in COMMANDS else "--help"
    if named := next((word for word in words if word in COMMANDS), None):
        name, words = named, [word for word in (first, *words) if word != named]
    elif os.path.exists(first) or first.startswith("-") or "." in first or "~" in first:
        name, words = "fit", [first, *words]
    elif near := _nearest(first.lower(), COMMANDS):
        name = near
    elif meaning := _meaning(first):
        name, words = "fit", [*words, *meaning.words]
    else:
        return _joined("fit", _split(words, _options_of("fit"))) if words else "-h"
    return _joined(name, [_mended(name, argument, "") for argument in _split(words, _options_of(name))])


def _with_formula_joined(words: list[str]) -> list[str]:
    """Without quotes, y ~ a + b arrives in pieces, and the shell has made the ~ a folder."""
    tildes = [at for at, word in enumerate(words) if at and word in ("~", os.path.expanduser("~"))]
    if not tildes or os.path.exists(words[tildes[0] - 1]) or _is_option(words[tildes[0] - 1]):
        return words
    at = tildes[0]
    terms = list(takewhile(lambda word: not _is_option(word) and not os.path.exists(word), words[at + 1 :]))
    return [*words[: at - 1], " ".join([words[at - 1], "~", *terms]), *words[at + 1 + len(terms) :]]


def _split(words: list[str], options: Mapping[str, Option]) -> list[_Argument]:
    """An unknown option takes the next word as its value, unless that is another option or the only file."""
    arguments: list[_Argument] = []
    left = list(words)
    while left:
        word = left.pop(0)
        option, equals, value = word.partition("=")
        if not _is_option(word):
            arguments.append(_Argument("", word))
        elif equals:
            arguments.append(_Argument(option, value))
        elif word in options:
            arguments.append(_Argument(word, left.pop(0) if left and options[word].metavar else None))
        elif word[:2] in options:  # as in -yprice
            arguments.append(_Argument(word[:2], word[2:]))
        else:
            has_file = any(not argument.option for argument in arguments)
            has_value = left and not _is_option(left[0]) and (has_file or not os.path.exists(left[0]))
            arguments.append(_Argument(word, left.pop(0) if has_value else None))
    return arguments


def _is_option(word: str) -> bool:
    return word.startswith("-") and word.lstrip("-")[:1].isalpha()


def _meaning(word: str, option: str = "") -> _Argument | None:
    """What a word stands for: by the table of guesses, or as the choice of some option, as huber is of --loss."""
    word = word.lower().lstrip("-").replace("_", "-")
    if meaning := MEANINGS.get(f"{option.lstrip('-')}={word}") or MEANINGS.get(word):
        return _Argument(*meaning.split())
    options = declared(*COMMANDS["fit"].options)
    return next((_Argument(flag(key), word) for key, each in options.items() if word in choices_of(key, each)), None)


def _mended(name: str, argument: _Argument, message: str) -> _Argument:
    """An option as fitcli spells it. A value is in doubt only if the error's `message` quotes it."""
    (option, value), options = argument, _options_of(name)
    if not option:
        return argument
    if option in options:
        choices = choices_of(option.lstrip("-"), options[option])
        if not (value and choices and quote(value) in message) or value.lower() in choices:
            return argument
        if meaning := _meaning(value, option):
            return _completed(meaning, None, options)
        return _Argument(option, _nearest(value.lower(), choices) or value)
    if option.lstrip("-") in (*_OUTPUT_GUESSES, *FIGURE_FORMATS):
        return _output(name, value or "FILE") or argument
    if option == "--model" and value and (meaning := _meaning(value)):
        return _completed(meaning, None, options)
    is_of_another_command = any(option in _options_of(other) for other in COMMANDS)
    if is_of_another_command and "~" not in (value or ""):
        return argument
    spelling = "--" + option.lstrip("-").lower().replace("_", "-")
    meaning = _Argument(spelling) if spelling in options else _meaning(option)
    if meaning is None and (near := _nearest(spelling, options)) and ("no" in near) == ("no" in spelling):
        meaning = _Argument(near)
    return _completed(meaning, value, options) if meaning else argument


def _completed(meaning: _Argument, value: str | None, options: Mapping[str, Option]) -> _Argument:
    """Gives an option its own value, or the one that was typed, or else a placeholder such as LAMBDA."""
    placeholder = options[meaning.option].metavar if meaning.option in options else None
    return _Argument(meaning.option, meaning.value or value or placeholder)


def _output(name: str, path: str) -> _Argument | None:
    """What -o stands for, going by the file's ending. > is not offered for a file that it would empty."""
    ending = figure_format(path)
    if ending in FIGURE_FORMATS:
        return _Argument("--figure", path)
    if ending == "json" and "--save" in _options_of(name):
        return _Argument("--save", path)
    return None if os.path.exists(path) else _Argument(">", path)


def _with_files_mended(name: str, arguments: list[_Argument], message: str) -> list[_Argument]:
    """Where the error is that a file can't be read: a misspelt name, or a word that is no file at all."""
    missing = [
        argument
        for argument in arguments
        if argument.option in ("", "--model", "--validate") and argument.value != "-"
        if not os.path.exists(argument.value or "")
    ]
    is_negative_number = re.fullmatch(r"no such option: -\d", message)
    if not (is_negative_number or (missing and message.startswith("can't read"))):
        return arguments
    files = [argument.value or "" for argument in arguments if not argument.option and argument not in missing]
    meant = {argument: _file_or_option(name, argument, files) for argument in missing}
    columns = [argument for argument in missing if meant[argument].option == "-y"]
    for argument in columns[:-1]:  # as in a table, the target is the last
        meant[argument] = _Argument("-x", argument.value)
    return [meant.get(argument, argument) for argument in arguments]


def _file_or_option(name: str, argument: _Argument, files: list[str]) -> _Argument:
    """`files` are those of the command that do exist."""
    word = argument.value or ""
    if not argument.option and COMMANDS[name].takes_model:
        if "=" in word:
            return _Argument("--at", word)
        if files and word.lstrip("-")[:1].isdigit() and not word[-1].isalpha():
            return _Argument("--at", f"{_first_variable(files[0])}={word}")
    elif not argument.option:
        if "~" in word[1:]:
            return _Argument("-f", word)
        if word in column_names(files):
            return _Argument("-y", word)
        if meaning := _meaning(word):
            return _completed(meaning, None, _options_of(name))
    return argument._replace(value=_similar_file(word) or word)


def _with_model_first(arguments: list[_Argument]) -> list[_Argument]:
    """Moves a model to the front, if it was given after the data or as --model."""
    models = [each for each in arguments if each.option in ("", "--model") and (each.value or "").endswith(".json")]
    files = [each for each in arguments if not each.option]
    is_first_a_table = bool(files) and (files[0].value or "").endswith(_TABLE_ENDINGS)
    if len(models) != 1 or not (models[0].option or is_first_a_table):
        return arguments
    return [_Argument("", models[0].value), *(each for each in arguments if each != models[0])]


def _first_variable(saved: str) -> str:
    from fitcli.fitting.model_file import load

    with suppress(FitError, StopIteration):
        return next(iter(load(saved).first.ranges))
    return "NAME"


def _similar_file(path: str) -> str | None:
    folder, name = os.path.split(path)
    with suppress(OSError):
        names = {each.lower(): each for each in sorted(os.listdir(folder or "."))}
        if near := _nearest(name.lower(), names):
            return os.path.join(folder, names[near])
    return None
