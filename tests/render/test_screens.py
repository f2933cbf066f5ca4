import re

import pytest
from rich.cells import cell_len

from tests.support import LINE, SAMPLES

COMMANDS = [
    "fit {0}/line.csv",
    "fit {0}/houses.csv --alpha 0.01 --plot fit,cost,path,residuals,qq",
    "fit {0}/houses.csv --alpha 50 --no-scale --plot cost,path",
    "fit {0}/exams.csv --family logistic --degree 2",
    "fit {0}/exams.csv --family logistic -x hours --plot fit,path,residuals",
    "fit {0}/disk.csv",
    "fit {0}/../tests/reference/survey.csv --family logistic",
    "sweep {0}/line.csv --alpha 0.3",
    "compare {0}/houses.csv --terms area --terms area+age",
    "fit {0}/anscombe.csv --by set",
    "cost {0}/line.csv --theta 1.5,0.1 --theta 1e200,0.6",
    "sweep {0}/houses.csv",
    "sweep {0}/line.csv --param theta0 --param theta1 --no-plot",
    "sweep {0}/bumpy.csv --family logistic --loss squared --param theta0 --param theta1 --alpha 1",
    "compare {0}/houses.csv --alpha 0.01,0.3,5",
    "compare {0}/curve.csv --degree 1:6 --cv 5",
    "compare {0}/curve.csv --degree 1,3",
    "compare {0}/houses.csv --l1 path --cv 3",
    "fit {0}/cooling.csv --curve exponential --hold c=20",
    "fit {0}/../tests/reference/visits.csv -y mode -x x --family multinomial --anova",
    "fit {0}/../tests/reference/visits.csv -y y -x x --loss huber --by g",
    "sweep {0}/line.csv --plot surface",
]


@pytest.mark.parametrize("command", COMMANDS)
@pytest.mark.parametrize("width", [50, 80, 160])
def test_a_screen_fits_its_width_and_cuts_no_number(cli, monkeypatch, command, width):
    monkeypatch.setenv("COLUMNS", str(width))
    outcome = cli(command.format(SAMPLES.as_posix()))
    assert outcome.code in (0, 3) and outcome.out
    assert max(map(cell_len, outcome.out.splitlines())) <= width
    assert "\x1b" not in outcome.out and not re.search(r"\d\.\d*…", outcome.out)


@pytest.mark.parametrize("command", [*COMMANDS, "fit --help"])
def test_ascii_by_option_or_by_need(cli, command):
    command = command.format(SAMPLES.as_posix())
    outcomes = [cli(command, encoding="cp1252"), *([] if "--help" in command else [cli(f"{command} --ascii")])]
    for outcome in outcomes:
        assert outcome.out and (outcome.out + outcome.err).isascii() and "\\u" not in outcome.out + outcome.err


def test_the_answer_comes_first_and_fits_a_screen(cli):
    lines = cli("fit", LINE).out.splitlines()
    assert lines[0] == "y = 1.4 + 0.8·x" and len(lines) <= 25


def test_colour_only_where_wanted(cli, monkeypatch):
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm-256color")
    assert "\x1b[" in cli("fit", LINE).out
    monkeypatch.setenv("NO_COLOR", "1")
    assert "\x1b" not in cli("fit", LINE).out


@pytest.mark.parametrize("command", ["fit", "sweep", "cost --theta 1,1", "fit -x nothing", "fit --format json"])
def test_markup_and_escapes_in_names_stay_inert(cli, command):
    outcome = cli(command, LINE.replace("x,y", "[red]:smile:\x1b[2J\x9b,rate [/s]"))
    text = outcome.out + outcome.err
    assert "[red]:smile:" in text and not re.search("[\x1b\x9b]", text)


def test_names_in_any_script_align(cli):
    rows = cli("fit --no-plot", "面積,größe,y\n0,1,1\n1,0,3\n3,5,3\n4,2,5\n6,1,9\n").out.splitlines()[3:6]
    assert len({cell_len(row[: row.index(".")]) for row in rows}) == 1


def test_cost_shows_the_working(cli):
    rows = [line.split() for line in cli("cost --theta 1.5,0.1 --no-plot", LINE).out.splitlines()]
    assert ["4", "5", "1.9", "-3.1", "9.61"] in rows


def test_a_contour_map_has_levels_a_minimum_and_the_path(cli):
    screen = cli("sweep --param theta0 --param theta1 --alpha 0.1 --no-scale", LINE).out
    assert screen.count("★") == screen.count("▲") == 2 and screen.count("J=") >= 4 and "• descent" in screen


@pytest.mark.parametrize(
    ("command", "start"),
    [
        ("cost --theta 2,0.5", "theta0,theta1,cost,mse,above_minimum,gradient0,gradient1\n2.0,0.5,0.3125"),
        ("compare --theta 2,0.5", 'label,status,cost,cv_cost,aic,iterations,seconds,best\n"theta=2,0.5",fixed,0.3125'),
        ("fit", "term,estimate,std_error,statistic,p_value,ci_low,ci_high\nintercept,1.4,0.7211"),
    ],
)
def test_csv(cli, command, start):
    assert cli(f"{command} --format csv", LINE).out.startswith(start)


def test_csv_guards_names(cli):
    assert "\n'=x,0.8," in cli("fit --format csv", LINE.replace("x", "=x")).out
