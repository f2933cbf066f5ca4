import pytest

import fitcli
from fitcli.cli.subcommands import COMMANDS
from fitcli.formula.curve_parser import NAMED_CURVES
from fitcli.options.guesses import MEANINGS
from fitcli.options.option import checked, declared, flag
from tests.support import LINE

GUESSES = {
    "data.csv": "fit data.csv",
    "data.csv --lr 0.1": "fit data.csv --alpha 0.1",
    "data.csv sweep": "sweep data.csv",
    "help fit": "fit --help",
    "help": "--help",
    "version": "--version",
    "swep data.csv": "sweep data.csv",
    "ols data.csv": "fit data.csv --method normal",
    "regress data.csv": "fit data.csv",
    "fit data.csv 'y ~ x'": "fit data.csv -f 'y ~ x'",
    "fit y~x data.csv": "fit -f 'y~x' data.csv",
    "fit data.csv y ~ x --no-plot": "fit data.csv -f 'y ~ x' --no-plot",
    "fit data.csv -f y ~ x": "fit data.csv -f 'y ~ x'",
    "fit data.csv x y": "fit data.csv -x x -y y",
    "fit dta.csv": "fit data.csv",
    "fit data": "fit data.csv",
    "predict m.json 5": "predict m.json --at x=5",
    "predict m.json -5": "predict m.json --at x=-5",
    "predict m.json x=5": "predict m.json --at x=5",
    "predict m.jsn data.csv": "predict m.json data.csv",
    "predict data.csv m.json": "predict m.json data.csv",
    "predict data.csv --model m.json": "predict m.json data.csv",
    "fit data.csv --degree 1 --cv 2": "compare data.csv --degree 1 --cv 2",
    "fit data.csv --theta 1,1": "cost data.csv --theta 1,1",
    "fit data.csv --lr=0.1 --epochs 50": "fit data.csv --alpha 0.1 --iters 50",
    "fit data.csv --learning_rate 0.1": "fit data.csv --alpha 0.1",
    "fit data.csv --ridge 2": "fit data.csv --l2 2",
    "fit --json data.csv": "fit --format json data.csv",
    "fit data.csv -o fit.svg": "fit data.csv --figure fit.svg",
    "fit data.csv -o new.json": "fit data.csv --save new.json",
    "fit data.csv --deg 2": "fit data.csv --degree 2",
    "fit data.csv --no_plot": "fit data.csv --no-plot",
    "fit data.csv --method sgd --iters 5": "fit data.csv --batch-size 1 --iters 5",
    "fit data.csv --method ols": "fit data.csv --method normal",
    "fit data.csv --loss mse": "fit data.csv --loss squared",
    "fit data.csv --loss hubber": "fit data.csv --loss huber",
    "fit data.csv --loss poisson": "fit data.csv --family poisson",
    "fit data.csv --family gaussian": "fit data.csv --family linear",
    "fit data.csv --curve sigmoid": "fit data.csv --curve growth",
}


@pytest.mark.parametrize("guess", GUESSES)
def test_a_good_guess_fails_and_gets_a_command_that_works(cli, guess):
    cli.json("fit --save m.json", LINE)
    code, out, err = cli(guess)
    assert code in (1, 2) and out == "" and err.endswith(f"try: fitcli {GUESSES[guess]}\n")
    assert cli(GUESSES[guess]).code in (0, 3)


@pytest.mark.parametrize(
    ("guess", "hint"),
    [
        ("fit data.csv --ridge", "try: fitcli fit data.csv --l2 LAMBDA"),
        ("fit data.csv --family sigmoid", "try: fitcli fit data.csv --family logistic"),
        ("predict m.json data.csv -o out.csv", "try: fitcli predict m.json data.csv > out.csv"),
        ("predict m.json data.csv -o data.csv", "see fitcli predict --help"),
        ("fit data.csv --at x=1", "--at is an option of predict; see fitcli predict -h"),
        ("fit data.csv --intercept", "see fitcli fit --help"),
        ("fit data.csv --zebra", "see fitcli fit --help"),
    ],
)
def test_a_guess_that_needs_more_than_a_new_spelling(cli, guess, hint):
    cli.json("fit --save m.json", LINE)
    assert cli.error(guess, code=2).endswith(f"hint: {hint}\n")


def test_an_error_that_is_no_slip_keeps_its_own_hint(cli):
    assert "try: fitcli" not in cli.error("fit --curve 4pl -y nothing", LINE, 2)
    assert "hint" not in cli.error("fit elsewhere.csv")


def test_every_guess_means_something_that_exists_and_none_is_an_alias():
    options = declared(*(group for command in COMMANDS.values() for group in command.options))
    keywords = {flag(key): key for key in options}
    for meaning in set(MEANINGS.values()):
        option, *value = meaning.split()
        checked(options, {keywords[option]: value or None})
        assert option != "--curve" or set(value) <= set(NAMED_CURVES)
    assert {f"--{guess}" for guess in MEANINGS}.isdisjoint(map(flag, declared(*COMMANDS["fit"].options)))


def test_python_gets_the_same_hints():
    with pytest.raises(fitcli.FitError) as raised:
        fitcli.fit({"x": [1, 2], "y": [1, 2]}, learning_rate=0.1)
    assert raised.value.hint == "did you mean alpha?"
