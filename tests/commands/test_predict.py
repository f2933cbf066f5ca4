import csv
import io
from fractions import Fraction

import numpy as np
import pytest
from scipy import optimize, stats

from tests.support import LINE, REFERENCE, SAMPLES, close, exact_fit, table


def saved(cli, data, options=""):
    return cli.json(f"fit {options} --save m.json", data)


def rows_of(outcome):
    assert outcome.code == 0, outcome.err
    return list(csv.reader(io.StringIO(outcome.out, newline="")))


def test_a_row_out_for_each_row_in_with_its_own_cells(cli):
    saved(cli, LINE)
    outcome = cli("predict m.json", 'id,note, X \r\n007,"a, ""b""\nc",1.00\r\n8,,NA\r\n,,\r\n9,z,5e0\r\n')
    assert [row[:3] for row in rows_of(outcome)[1:]] == [
        ["007", 'a, "b"\nc', "1.00"],
        ["8", "", "NA"],
        ["", "", ""],
        ["9", "z", "5e0"],
    ]
    assert [row[3] and float(row[3]) for row in rows_of(outcome)[1:]] == [close(2.2), "", "", close(5.4)]
    assert "extrapolating" in outcome.err and "2 rows" in outcome.err


def test_an_empty_line_of_a_single_column_is_a_row(cli):
    saved(cli, LINE)
    assert [row["prediction"] for row in cli.json("predict m.json", "x\n1\n\n3\n")["predictions"]] == [
        close(2.2),
        None,
        close(3.8),
    ]


def test_other_dialects_and_several_files_come_out_as_one_csv(cli):
    saved(cli, LINE)
    cli.write("y;x\n3;1,5\n", "a.csv"), cli.write("x,y\n2,1\n", "b.csv")
    header, *rows = rows_of(cli("predict m.json a.csv b.csv"))
    assert header == ["y", "x", "prediction", "residual"]
    assert [row[:2] for row in rows] == [["3", "1,5"], ["1", "2"]]
    assert [float(row[3]) for row in rows] == close([0.4, -2])


def test_many_blocks_stay_in_order(cli):
    saved(cli, LINE)
    x = np.arange(900_000)
    found = np.loadtxt(io.StringIO(cli("predict m.json", table(x=x)).out), delimiter=",", skiprows=1)
    assert np.array_equal(found[:, 0], x) and np.allclose(found[:, 1], 1.4 + 0.8 * x, 1e-14, 0)


@pytest.mark.parametrize("delimiter", [",", ";"])
def test_text_stays_text_in_a_spreadsheet(cli, delimiter):
    saved(cli, LINE)
    cells = ["=1+1", "@cmd", "-2+3", "+A1", "-5", "-5%", "-", "ok"]
    data = table(**{"=name": cells, "x": [-1] * 8}).replace(",", delimiter)
    assert [row[0] for row in rows_of(cli("predict m.json", data))] == [
        "'=name",
        *("'" + cell for cell in cells[:4]),
        *cells[4:],
    ]
    assert [row[0] for row in rows_of(cli("predict m.json --verbatim", data))] == ["=name", *cells]


@pytest.mark.parametrize(("offset", "degree"), [(1.7e9, 3), (0, 10)])
def test_intervals_stay_right_for_offsets_and_high_degrees(cli, offset, degree):
    x, y = offset + np.arange(30.0), np.cos(np.arange(30) * 1.7)
    theta, cost, inverse = exact_fit([[Fraction(v) ** k for v in x] for k in range(1, degree + 1)], y)
    row = [Fraction(offset + 7.5) ** k for k in range(degree + 1)]
    mean, freedom = float(np.dot(row, theta)), 29 - degree
    reach = stats.t.isf(0.025, freedom) * float(cost * 60 / freedom * (1 + np.dot(row, np.dot(inverse, row)))) ** 0.5
    saved(cli, table(x=x, y=y), f"--degree {degree}")
    (found,) = cli.json(f"predict m.json --at x={offset + 7.5} --interval prediction")["predictions"]
    assert found == close({"prediction": mean, "low": mean - reach, "high": mean + reach}, 1e-10)


@pytest.mark.parametrize(
    ("target", "forward", "back"),
    [
        ("log(y)", np.log, np.exp),
        ("sqrt(y)", np.sqrt, np.square),
        ("1/y", np.reciprocal, np.reciprocal),
        ("y^2", np.square, np.sqrt),
    ],
)
def test_a_transformed_target_comes_back_in_its_own_units(cli, target, forward, back):
    x, y = np.arange(1.0, 9), np.array([2, 2.6, 3.5, 4.4, 6.1, 7.7, 10.4, 13.2])
    saved(cli, table(x=x, y=y), f"-y {target}")
    expected = back(np.polyval(np.polyfit(x, forward(y), 1), 4))
    found = cli.json("predict m.json --at x=4 --at y=5 --interval confidence")
    (row,) = found["predictions"]
    assert [row["prediction"], row["residual"]] == close([expected, 5 - expected])
    assert row["low"] < expected < row["high"] and "units of y" in found["notices"][0]
    assert cli.json(f"predict m.json --inverse {expected}")["solutions"][0]["x"] == close(4)


def test_a_weighted_interval_asks_for_the_weight(cli):
    saved(cli, REFERENCE / "survey.csv", "-y y -x x --weights w")
    assert "--weights" in cli.error("predict m.json --at x=2 --interval prediction", code=2)
    by_column, by_option = (
        cli.json(f"predict m.json --at x=2 --interval prediction {how}") for how in ("--at w=3", "--weights 3")
    )
    assert by_column == by_option


def test_logistic_gives_probability_and_class(cli):
    saved(cli, SAMPLES / "exams.csv", "--family logistic")
    header, low, high = rows_of(cli("predict m.json", "sleep,hours\n7,1\n7,11\n"))
    assert (header[2:], low[3], high[3]) == (["prediction", "class"], "no", "yes")
    assert 0 < float(low[2]) < 0.5 < float(high[2]) < 1


def test_what_the_model_can_not_use_is_an_error(cli):
    saved(cli, REFERENCE / "survey.csv", "-y y -x log(x)+city")
    assert 'line 3, column "city": "Kyiv"' in cli.error("predict m.json", "x,city\n1,Rome\n2,Kyiv\n")
    assert "line 2: log(x)" in cli.error("predict m.json", "x,city\n0,Rome\n")
    assert '"city"' in cli.error("predict m.json", "x,z\n1,2\n")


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


def test_predictions_as_a_table(cli):
    saved(cli, LINE)
    assert cli("predict m.json --format table", LINE).out.splitlines()[1].split() == ["0", "1", "1.4", "-0.4"]


def test_nothing_beyond_a_pole_is_a_solution(cli):
    x = np.arange(1.0, 6)
    saved(cli, table(x=x, y=10 - 10 / x), "-x 1/x")
    assert [each["x"] for each in cli.json("predict m.json --inverse 9")["solutions"]] == close([10])
    assert "no nearer than 10" in cli.error("predict m.json --inverse 12", code=3)


def test_a_square_of_negative_values_is_not_undone(cli):
    saved(cli, "x,y\n1,-1\n4,-2\n9,-3\n", "-y y^2")
    found = cli.json("predict m.json --at x=4")
    assert found["predictions"] == [{"prediction": close(4)}] and "are of y^2" in found["notices"][0]


def test_a_date_target_comes_back_as_a_date(cli):
    saved(cli, "used,day\n10,2026-01-01\n20,2026-01-11\n30,2026-01-21\n")
    found = cli.json("predict m.json", "used,n\n100.5,1\n,2\n")["predictions"]
    assert found == [{"prediction": "2026-04-01T12:00:00"}, {"prediction": None}]


def test_the_fits_missing_values_hold_and_an_odd_target_fails_nothing(cli):
    saved(cli, LINE, "--na -999")
    found = cli.json("predict m.json", "x,y\n-999,1\n1,TBD\n1,3\n")["predictions"]
    assert [list(row.values()) for row in found] == [[None, None], [close(2.2), None], close([2.2, 0.8])]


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


@pytest.mark.parametrize("last", ["2,5", "2"])
def test_decimal_commas_are_quoted_in_the_output(cli, last):
    cli("fit --save m.json", "x,y\n0,0\n1,2\n2,4\n")
    lines = cli("predict m.json", f"x;note\n0,5;a\n1,25;b\n{last};c\n").out.splitlines()
    assert lines[1:] == ['"0,5",a,1.0', '"1,25",b,2.5', '"2,5",c,5.0' if "," in last else "2,c,4.0"]


def test_cells_stay_under_their_headings_when_the_model_orders_them_otherwise(cli):
    cli("fit -x h+g --save m.json", "g,h,y\nu,p,1\nv,p,2\nu,q,4\nv,q,5\nu,p,1\n")
    assert cli("predict m.json", "g\th\nu\tp\nv\tq\n").out.splitlines() == ["g,h,prediction", "u,p,1.0", "v,q,5.0"]
