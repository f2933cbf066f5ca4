import shlex

import pytest

from fitcli.cli.subcommands import COMMANDS
from fitcli.formula.curve_parser import NAMED_CURVES
from fitcli.options.option import declared, flag


@pytest.mark.parametrize("encoding", ["utf-8", "ascii"])
@pytest.mark.parametrize("command", ["", *COMMANDS])
def test_short_help_fits_one_screen_above_the_prompt(cli, command, encoding):
    code, text, _ = cli(f"{command} -h", encoding=encoding)
    lines = text.splitlines()
    assert code == 0 and 10 < len(lines) < 24 and max(map(len, lines)) <= 80


@pytest.mark.parametrize("command", COMMANDS)
def test_long_help_has_every_option_and_explains_the_symbols(cli, command):
    text = cli(f"{command} --help").out
    assert [key for key in declared(*COMMANDS[command].options) if flag(key) not in text] == []
    assert "θ (theta) stands for" in text and "J is the cost function" in " ".join(text.split())
    assert max(map(len, text.splitlines())) <= 80


def test_long_help_names_the_curves(cli):
    assert ", ".join(NAMED_CURVES) in " ".join(cli("fit --help").out.split())


@pytest.mark.parametrize("command", COMMANDS)
def test_examples_use_only_options_that_exist(cli, command):
    for example in (*COMMANDS[command].examples, *COMMANDS[command].more_examples):
        outcome = cli([*shlex.split(example.partition("fitcli ")[2]), "absent.csv"])
        assert any(text in outcome.err for text in ("can't read", "takes no FILE", "needs a terminal")), example


def test_no_arguments_show_the_commands_and_exit_2(cli):
    code, text, _ = cli("")
    assert code == 2 and "fitcli fit data.csv" in text
