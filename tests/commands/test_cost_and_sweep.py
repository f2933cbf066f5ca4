import numpy as np
import pytest
from scipy import special

from tests.support import LINE, REFERENCE, SAMPLES, close

SURVEY = REFERENCE / "survey.csv"
ROWS = np.genfromtxt(SURVEY, delimiter=",", names=True, dtype=None, encoding="utf-8")


def by_definition(theta, loss):
    """J of -x x+x^2 --weights w --l2 2."""
    z = np.polyval(theta[::-1], ROWS["x"])
    won = ROWS["won"] == "yes"
    losses = {
        "linear": (z - ROWS["y"]) ** 2 / 2,
        "log": np.logaddexp(0, z) - won * z,
        "squared": (special.expit(z) - won) ** 2 / 2,
    }
    return (ROWS["w"] @ losses[loss] + np.sum(np.square(theta[1:]))) / ROWS["w"].sum()


def options(loss):
    return (
        "-y y" if loss == "linear" else f"-y won --family logistic --loss {loss}"
    ) + " -x x --degree 2 --weights w --l2 2"


def test_the_worked_example(cli):
    first, second = cli.json("cost --theta 1.5,0.1 --theta x=0.6,intercept=1.9", LINE)["results"]
    assert [first["mse"], second["mse"], first["cost"], first["above_minimum"]] == close([3.315, 0.51, 1.6575, 1.4575])
    assert first["gradient"] == close([-1.3, -4.35])


@pytest.mark.parametrize("loss", ["linear", "log", "squared"])
def test_cost_and_gradient_follow_the_definition(cli, loss):
    theta = np.array([0.3, -0.2, 0.05])
    (found,) = cli.json(f"cost {options(loss)} --theta 0.3,-0.2,0.05", SURVEY)["results"]
    slopes = [
        (by_definition(theta + step, loss) - by_definition(theta - step, loss)) / 2e-6 for step in 1e-6 * np.eye(3)
    ]
    assert (found["cost"], found["gradient"]) == (close(by_definition(theta, loss)), close(slopes, 1e-6))


@pytest.mark.parametrize("loss", ["linear", "log", "squared"])
def test_a_surface_follows_the_definition(cli, loss):
    grid = "--param x^2 --range=-1:1 --param θ0 --range 0:3 --steps 3 --steps 4 --hold x=0.25"
    found = cli.json(f"sweep {options(loss)} {grid}", SURVEY)
    places = [[a, b] for a in (-1, 0, 1) for b in (0, 1, 2, 3)]
    costs = [by_definition([b, 0.25, a], loss) for a, b in places]
    assert found["params"] == ["theta2", "theta0"]
    assert [point["at"] for point in found["points"]] == places
    assert [point["cost"] for point in found["points"]] == close(costs)
    assert found["minimum"]["at"] == places[np.argmin(costs)]


def test_the_parabola_as_csv(cli):
    found = cli("sweep --range=-1:3 --steps 5 --hold theta0=0 --format csv", SAMPLES / "parabola.csv").out.split()
    assert found[0] == "theta1,cost"
    assert [float(line.split(",")[1]) for line in found[1:]] == close([28 / 3, 7 / 3, 0, 7 / 3, 28 / 3], 1e-14)


@pytest.mark.parametrize(
    ("extra", "lowest"), [("", [0.8]), ("--hold theta0=-20", [192 / 26]), ("--param theta0 --param x", [1.4, 0.8])]
)
def test_the_default_range_surrounds_the_minimum(cli, extra, lowest):
    points = np.array([point["at"] for point in cli.json(f"sweep {extra}", LINE)["points"]])
    assert (points.min(axis=0) < lowest).all() and (points.max(axis=0) > lowest).all()


def test_theta1_is_the_first_term_without_an_intercept(cli):
    assert cli.json("sweep --no-intercept --range 0:2 --steps 3", SAMPLES / "parabola.csv")["minimum"] == {
        "at": [1],
        "cost": 0,
    }


def test_a_range_that_misses_the_minimum_says_so(cli):
    assert "theta1 = 0.8" in cli.json("sweep --range 5:6", LINE)["notices"][0]


def test_the_cost_of_a_guess_includes_the_lasso(cli):
    """Residuals 0.5, -1.4, -1.2 and -3.1 give 1.6575, and λ|θ1|/m adds 0.05 to J and 0.5 to its slope."""
    (result,) = cli.json("cost --theta 1.5,0.1 --l1 2", LINE)["results"]
    assert (result["cost"], result["mse"], result["gradient"]) == (close(1.7075), close(3.315), close([-1.3, -3.85]))


@pytest.mark.parametrize(
    ("options", "ending"),
    [
        ("", ["Σ 13.26", "÷ 2m 1.6575"]),
        ("--weights x+1", ["Σ 57.98", "÷ 2m 2.41583"]),
        ("--loss absolute", ["Σ 6.2", "÷ m 1.55"]),
        ("--l2 8", ["Σ 13.26", "÷ 2m 1.6575", "+ penalty 1.6675"]),
    ],
)
def test_the_working_ends_with_the_sum_and_j(cli, options, ending):
    """The residuals are 0.5, -1.4, -1.2 and -3.1."""
    table = cli(f"cost -x x --theta 1.5,0.1 --no-plot {options}", LINE).out.split("\n\n")[1].splitlines()
    assert [" ".join(line.split()) for line in table[5:]] == ending


@pytest.mark.parametrize("start", ["2", "x=2", "7,2"])
def test_the_path_of_a_sweep_is_in_its_json(cli, start):
    """With θ0 at 0, the gradient is 6.5 θ1 − 8."""
    path = cli.json(f"sweep --hold theta0=0 --alpha 0.1 --no-scale --iters 2 --init {start}", LINE)["path"]
    assert [step["at"] for step in path] == [close([2]), close([1.5]), close([1.325])]
    assert [step["cost"] for step in path] == close([3.25 * at**2 - 8 * at + 5.5 for at in (2, 1.5, 1.325)])
