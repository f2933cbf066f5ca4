import pytest

from fitcli import __version__
from tests.support import LINE


@pytest.mark.parametrize(
    "command",
    [
        "fit --method normal --alpha 0.1",
        "fit --method normal --iters 5",
        "fit --method newton --trace t.csv",
        "fit --family logistic --method normal",
        "fit --family logistic --method newton --momentum 0.5",
        "fit --family logistic --sigma x",
        "fit --loss log",
        "fit --family linear --positive 1",
        "fit --seed 1",
        "fit --weights x --sigma x",
        "fit --l2 1 --robust",
        "fit --plot path",
        "fit --plot fit --no-plot",
        "fit --plot fit --format json",
        "fit --digits 3 --format csv",
        "fit --verbatim",
        "fit --by x --trace t.csv",
        "fit -x x --offset x",
        "fit --standardize",
        "fit --l1 path",
        "fit --l1 1 --anova",
        "fit --l1 1 --method gd",
        "fit --loss absolute --alpha 0.1",
        "fit --loss absolute --iters 5",
        "fit --loss absolute --l2 1",
        "fit --loss absolute --robust",
        "fit --loss absolute --delta 1",
        "fit --loss huber --quantile 0.5",
        "fit --family poisson --loss huber",
        "fit --family multinomial --robust",
        "fit --family multinomial --l1 1",
        "fit --cluster x --robust",
        "fit --curve a*x --degree 2",
        "fit --curve a*x --anova",
        "fit --curve a*x --family multinomial",
        "compare --cv 2 --validate data.csv",
        "fit --sheet one",
        "fit --date-format %Y-%m",
        "cost --model m.json --degree 2",
        "sweep --alpha 0.1 --format csv",
        "cost --theta 0,1 --figure d.gif",
        "fit --method normal --figure d.gif",
        "fit --plot steps",
        "compare --theta 1,1 --alpha 0.1",
        "compare --seed 2",
        "predict m.json --level 0.9",
    ],
)
def test_an_option_that_can_not_apply_is_an_error(cli, command):
    assert "can't apply" in cli.error(command, LINE, 2)


@pytest.mark.parametrize(
    "command",
    [
        *(f"fit --alpha {value}" for value in ("0", "-1", "inf", "nan", "fast", "0.1,0.2")),
        *("fit --iters 1.5", "fit --momentum 1", "fit --level 95", "fit --degree 0", "fit --l2=-1", "fit --init 1"),
        *(
            "fit --encoding rot13",
            "fit --delimiter ab",
            "fit --date-format %Q",
            "fit --format xml",
            "fit --nothing",
            "fit -x y",
        ),
        *("cost", "cost --theta 1,2,3", "cost --theta x=1", "cost --theta 1,inf", "cost --theta z=1,x=2"),
        *(
            "sweep --range 2:1",
            "sweep --range 1",
            "sweep --range 0...5",
            "sweep --steps 1",
            "sweep --param theta2",
            "sweep --hold theta1=0",
        ),
        *("compare --cv 5", "compare --cv 1", "compare --method best", "nothing"),
    ],
)
def test_a_wrong_call_exits_2(cli, command):
    assert cli(command, LINE)[:2] == (2, "")


@pytest.mark.parametrize(
    "command",
    [
        "sweep data.csv --range=-1.5{}2",
        "compare data.csv --degree 1{}2",
        "fit data.csv --curve a*x --bound a=0{}0.5",
        "fit data.csv --curve a*x --bound a={}0.5",
        "predict m.json --at x=-1{}3",
        "predict dated.json --at day=2024-01-30{}2024-02-02",
    ],
)
def test_a_range_may_have_a_colon_or_two_dots(cli, command):
    cli.json("fit --save dated.json", "day,y\n2024-01-01,1\n2024-01-02,3\n2024-01-04,4\n")
    cli.json("fit --save m.json", LINE)
    with_colon, with_dots = (cli.json(command.format(between)) for between in (":", ".."))
    for candidate in (*with_colon.get("candidates", ()), *with_dots.get("candidates", ())):
        del candidate["seconds"]
    assert with_colon == with_dots


def test_the_colon_of_a_time_is_no_range(cli):
    cli.json("fit --save m.json", "time,y\n0:10:00,1\n0:20:00,2\n0:40:00,4\n")
    assert float(cli("predict m.json --at time=0:30:00").out.split(",")[-1]) == pytest.approx(3)


def test_a_repeated_option_joins_its_list_or_is_refused(cli):
    assert len(cli.json("compare --alpha 0.1 --alpha 0.2,0.3", LINE)["candidates"]) == 3
    assert "twice" in cli.error("fit --weights x --weights y", LINE, 2)


def test_version(cli):
    assert cli("--version") == (0, f"fitcli {__version__}\n", "")
