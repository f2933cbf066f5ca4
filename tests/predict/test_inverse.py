import numpy as np
import pytest
from scipy import optimize, stats

from tests.predict.test_forward import GROUPS, saved
from tests.support import LINE, REFERENCE, SAMPLES, close, table


def test_the_inverse_interval_inverts_the_prediction_interval(cli):
    x, _, y = np.loadtxt(SAMPLES / "calibration.csv", delimiter=",", skiprows=1).T
    line = stats.linregress(x, y)
    spread = line.stderr * x.std() * 10**0.5 * stats.t.isf(0.025, 8)

    def band(at, side):
        return (
            line.intercept + line.slope * at + side * spread * np.sqrt(1.1 + (at - x.mean()) ** 2 / x.var() / 10) - 1.5
        )

    saved(cli, SAMPLES / "calibration.csv", "-x conc")
    expected = {key: optimize.brentq(band, 0, 50, (side,)) for key, side in (("x", 0), ("low", 1), ("high", -1))}
    assert cli.json("predict m.json --inverse 1.5")["solutions"] == [close(expected | {"y": 1.5}, 1e-9)]


def test_a_curve_gives_every_solution_inside_and_else_the_nearest(cli):
    x = np.arange(-2.0, 6)
    saved(cli, table(x=x, y=x**2), "--degree 2")
    for y, expected in ((1, [-1, 1]), (9, [3]), (100, [10]), (0, [0])):
        assert [each["x"] for each in cli.json(f"predict m.json --inverse {y}")["solutions"]] == close(
            expected, 1e-9, 1e-7
        )
    assert cli.json("predict m.json --inverse=-1", code=3)["solutions"] == []


def test_other_variables_are_fixed_with_at(cli):
    saved(cli, "x,z,g,y\n0,0,a,1\n1,0,a,3\n0,1,a,4\n0,0,b,11\n", "-x x+z+g")
    assert "--at" in cli.error("predict m.json --inverse 5 --at g=a", code=2)
    found = cli.json("predict m.json --inverse 18 --at g=b --at z=2")
    assert found["solutions"][0]["x"] == close(0.5) and "extrapolating" in found["notices"][0]


def test_nothing_beyond_a_pole_is_a_solution(cli):
    x = np.arange(1.0, 6)
    saved(cli, table(x=x, y=10 - 10 / x), "-x 1/x")
    assert [each["x"] for each in cli.json("predict m.json --inverse 9")["solutions"]] == close([10])
    assert "no nearer than 10" in cli.error("predict m.json --inverse 12", code=3)


def test_a_slope_that_may_be_zero_has_no_bounded_interval(cli):
    saved(cli, "x,y\n1,2\n2,7\n3,1\n4,6\n5,4\n")
    found = cli.json("predict m.json --inverse 4.6")
    assert found["solutions"] == [{"y": 4.6, "x": close(5), "low": None, "high": None}]
    assert "unbounded" in found["notices"][0] and "unbounded" in cli("predict m.json --inverse 4.6").out


def test_a_date_comes_back_as_a_date(cli):
    saved(cli, "day,used\n2026-01-01,10\n2026-01-11,20\n2026-01-21,30\n")
    assert cli.json("predict m.json --inverse 100")["solutions"][0]["x"] == "2026-04-01"
    assert cli.json("predict m.json --at 'day=1 Feb 2026'")["predictions"][0]["prediction"] == close(41)


def test_the_dose_at_even_odds(cli):
    a, b = (row["estimate"] for row in saved(cli, SAMPLES / "exams.csv", "--family logistic -x hours")["coefficients"])
    (found,) = cli.json("predict m.json --inverse 0.5")["solutions"]
    assert found["low"] < found["x"] == close(-a / b) and found["x"] < found["high"]


def field(document, name="x"):
    return [solution[name] for solution in document["solutions"]]


def fieller(x, y, reading, variance_ratio):
    """The ends of the interval for a straight line, as the roots of a quadratic."""
    line = stats.linregress(x, y)
    spread = np.sum((x - x.mean()) ** 2)
    reach = (stats.t.isf(0.025, len(x) - 2) * line.stderr) ** 2 * spread
    gap = reading - y.mean()
    quadratic = [line.slope**2 - reach / spread, -2 * line.slope * gap, gap**2 - reach * (variance_ratio + 1 / len(x))]
    return np.sort(np.roots(quadratic) + x.mean()).tolist()


X, Y = np.arange(8.0), np.array([0.1, 1.2, 1.9, 3.2, 3.8, 5.1, 6.2, 6.9])


def test_thousands_of_readings_each_get_their_own_interval(cli):
    saved(cli, table(x=X, y=Y))
    readings = np.random.default_rng(0).uniform(-5, 20, 3000)
    found = cli.json("predict m.json --inverse od", table(od=readings))
    assert field(found, "row") == list(range(1, 3001)) and field(found, "y") == readings.tolist()
    for solution in found["solutions"][::100]:
        assert [solution["low"], solution["high"]] == close(fieller(X, Y, solution["y"], 1), 1e-10)


def test_replicates_are_averaged_and_a_sample_without_readings_is_kept(cli):
    saved(cli, table(x=X, y=Y))
    found = cli.json("predict m.json --inverse od --by id", "id,od\nB,2\nA,5\nB,3\nC,NA\nB,NA\nB,4\n")
    assert [field(found, name) for name in ("group", "n", "y")] == [["B", "A", "C"], [3, 1, 0], [3, 5, None]]
    first, _, last = found["solutions"]
    assert [first["low"], first["high"]] == close(fieller(X, Y, 3, 1 / 3))
    assert last["x"] is None and found["notices"] == ['there is no usable reading for "C"']


def test_a_reading_of_no_sample_is_counted_and_left_out(cli):
    saved(cli, table(x=X, y=Y))
    found = cli.json("predict m.json --inverse od --by id", "id,od\nA,2\n,5\n,\n")
    assert field(found, "n") == [1] and found["notices"] == ["left out 1 reading with no id"]


def test_replicates_of_unequal_weight_add_their_variances(cli):
    saved(cli, table(x=X, y=Y, w=[1] * 8), "-y y -x x --weights w")
    (found,) = cli.json("predict m.json --inverse od --by id", "id,od,w\nA,2,1\nA,4,0.25\n")["solutions"]
    assert [found["low"], found["high"]] == close(fieller(X, Y, 3, (1 + 4) / 2**2))


def test_replicates_are_averaged_on_the_scale_of_the_fit(cli):
    saved(cli, table(x=X, y=np.exp(Y)), "-y log(y)")
    (found,) = cli.json("predict m.json --inverse od --by id", "id,od\nA,4\nA,100\n")["solutions"]
    assert [found["y"], found["low"], found["high"]] == close([20, *fieller(X, Y, np.log(20), 1 / 2)])


def test_a_curves_interval_inverts_its_band(cli):
    saved(cli, REFERENCE / "models-v2" / "rows.csv", "-y decay --curve a*exp(-x/tau)+c")
    (found,) = cli.json("predict m.json --inverse 5")["solutions"]
    for end, column in (("x", "prediction"), ("low", "low"), ("high", "high")):
        (row,) = cli.json(f"predict m.json --at x={found[end]} --interval prediction")["predictions"]
        assert row[column] == close(5)


def test_a_reading_out_of_reach_costs_no_other_its_answer(cli):
    x = np.arange(1.0, 9)
    saved(cli, table(x=x, y=10 * x / (2 + x)), "--curve michaelis-menten")
    found = cli.json("predict m.json --inverse 5,11,8")
    assert field(found) == [close(2, 1e-9), None, close(8, 1e-9)] and "no solution for 11" in found["notices"][-1]
    assert field(cli.json("predict m.json --inverse 11,12", code=3)) == [None, None]


def test_above_the_top_standard_is_not_the_far_branch(cli):
    conc, od = np.array([0.1, 0.3, 1, 3, 10]), np.array([0.0988, 0.1969, 0.5012, 0.9993, 1.7006])
    saved(cli, table(conc=conc, od=od), "-x poly(log(conc),2)")
    expected = np.exp(np.roots(np.polyfit(np.log(conc), od - 1.8, 2)).max())
    assert field(cli.json("predict m.json --inverse 1.8")) == close([expected])


def test_a_plateau_leaves_one_end_and_the_slope_is_not_blamed(cli):
    saved(cli, REFERENCE / "models-v2" / "rows.csv", "-y decay --curve a*exp(-x/tau)+c")
    found = cli.json("predict m.json --inverse 3.3")
    (solution,) = found["solutions"]
    assert solution["high"] is None and solution["low"] < solution["x"]
    assert "levels off" in found["notices"][0] and "slope" not in found["notices"][0]
    assert "no upper end" in cli("predict m.json --inverse 3.3").out


def test_the_edge_of_a_gap_between_two_rays_is_no_bound(cli):
    saved(cli, "x,y\n1,2\n2,7\n3,1\n4,6\n5,4\n")
    found = cli.json("predict m.json --inverse 100")
    assert field(found, "low") == field(found, "high") == [None] and "slope may be zero" in found["notices"][-1]


def test_a_date_before_the_data_is_no_forecast(cli):
    saved(cli, "day,used\n2026-01-01,30\n2026-01-11,20\n2026-01-21,10\n")
    assert "moves away" in cli("predict m.json --inverse 100").err
    assert "moves away" not in cli("predict m.json --inverse 0").err


def test_each_reading_is_solved_with_its_own_model_and_columns(cli):
    saved(cli, GROUPS, "-y y -x x --by g")
    found = cli.json("predict m.json --inverse od", "g,od\nb,6\na,1.5\nc,1\n")
    assert field(found, "model") == ["b", "a", "c"] and field(found) == [close(1000.5), close(1.5), None]
    assert field(cli.json("predict m.json --inverse 8 --at g=b")) == close([1001.5])
    saved(cli, "x,z,g,y\n0,0,a,1\n1,0,a,3\n0,1,a,4\n0,0,b,11\n", "-x x+z+g")
    assert field(cli.json("predict m.json --inverse od", "g,z,od\nb,2,18\na,0,5\n")) == close([0.5, 2])


def test_a_comma_may_be_a_decimal_mark_or_part_of_a_date(cli):
    saved(cli, "x;y\n0;0,5\n1;1,5\n2;2,5\n")
    assert field(cli.json("predict m.json --inverse 1,75")) == close([1.25])
    assert field(cli.json("predict m.json --inverse '1,75;2'")) == close([1.25, 1.5])
    saved(cli, "used,day\n10,2026-01-01\n20,2026-01-11\n30,2026-01-21\n")
    assert field(cli.json("predict m.json --inverse 'Jan 5, 2026,2026-01-06'")) == close([14, 15], 1e-9)


def test_the_csv_of_one_reading_keeps_its_three_columns(cli):
    saved(cli, LINE)
    assert cli("predict m.json --inverse 3 --format csv").out.startswith("x,low,high\n")
    assert cli("predict m.json --inverse od --by id --format csv", "id,od\n=A1,3\n").out.startswith(
        "group,n,y,x,low,high\n'=A1,1,3.0,"
    )


@pytest.mark.parametrize(
    ("options", "question", "words"),
    [
        ("-y kind -x x --family multinomial", "0.5", "one class against the rest"),
        ("-y y -x day+weekday(day)", "9", "makes the model jump"),
        ("-y hits -x x --family logistic --trials n", "2", "between 0 and 1"),
        ("-y log(y) -x x", "0", "has no value"),
        ("-y y -x x", "1,000", "thousands"),
        ("-y y -x x", "od", "name its FILE"),
    ],
)
def test_what_can_not_be_solved_is_refused_with_the_reason(cli, options, question, words):
    saved(cli, REFERENCE / "models-v2" / "rows.csv", options)
    assert words in cli.error(f"predict m.json --inverse {question}", code=2)


def test_several_readings_make_a_table(cli):
    cli("fit --save m.json", "x,y\n0,1\n1,3\n3,3\n4,5\n")  # y = 1.4 + 0.8x
    header, *rows = (line.split() for line in cli("predict m.json --inverse 2.2,3").out.splitlines())
    assert header[:2] == ["y", "x"] and [row[:2] for row in rows] == [["2.2", "1"], ["3", "2"]]
