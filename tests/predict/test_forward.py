import csv
import io
import subprocess
import threading
from fractions import Fraction

import numpy as np
import pytest
from scipy import stats

import fitcli
from tests.support import LINE, PROGRAM, REFERENCE, SAMPLES, close, exact_fit, table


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


def test_predictions_as_a_table(cli):
    saved(cli, LINE)
    assert cli("predict m.json --format table", LINE).out.splitlines()[1].split() == ["0", "1", "1.4", "-0.4"]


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


@pytest.mark.parametrize("last", ["2,5", "2"])
def test_decimal_commas_are_quoted_in_the_output(cli, last):
    cli("fit --save m.json", "x,y\n0,0\n1,2\n2,4\n")
    lines = cli("predict m.json", f"x;note\n0,5;a\n1,25;b\n{last};c\n").out.splitlines()
    assert lines[1:] == ['"0,5",a,1.0', '"1,25",b,2.5', '"2,5",c,5.0' if "," in last else "2,c,4.0"]


def test_cells_stay_under_their_headings_when_the_model_orders_them_otherwise(cli):
    cli("fit -x h+g --save m.json", "g,h,y\nu,p,1\nv,p,2\nu,q,4\nv,q,5\nu,p,1\n")
    assert cli("predict m.json", "g\th\nu\tp\nv\tq\n").out.splitlines() == ["g,h,prediction", "u,p,1.0", "v,q,5.0"]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("-y y --quantile 0.9", "quantile 0.9 doesn't estimate"),
        ("-y count --family poisson", "only the mean"),
        ("-y y --l1 1", "no standard errors"),
    ],
)
def test_an_interval_that_a_model_can_not_have_is_refused_with_the_reason(cli, options, words):
    saved(cli, REFERENCE / "visits.csv", f"-x x {options}")
    assert words in cli.error("predict m.json --at x=2 --interval prediction", code=2)


def test_a_constant_sigma_needs_no_column(cli):
    saved(cli, LINE, "--sigma 0.5")
    (found,) = cli.json("predict m.json --at x=2 --interval prediction")["predictions"]
    assert found["high"] == close(3 + stats.norm.isf(0.025) * 0.5 * 1.25**0.5)


def test_a_row_outside_a_curves_domain_is_named_or_left_empty(cli):
    x = np.arange(4.0, 12)
    saved(cli, table(x=x, y=2 * np.sqrt(x - 3)), "--curve a*sqrt(x-b)")
    assert "line 3: the model has no finite value where x is 1" in cli.error("predict m.json", "x\n7\n1\n")
    found = cli.json("predict m.json --skip-bad-rows", "x\n7\n1\n")["predictions"]
    assert found == [{"prediction": close(4, 1e-9)}, {"prediction": None}]


def test_a_falling_transformation_turns_a_quantile_over(cli):
    saved(cli, REFERENCE / "visits.csv", "-y 1/hours -x x --quantile 0.9")
    assert "its 0.1 quantile" in cli.json("predict m.json --at x=2")["notices"][0]


def test_an_exposure_is_no_extrapolation(cli):
    saved(cli, REFERENCE / "visits.csv", "-y count -x x --family poisson --offset log(hours)")
    assert cli.json("predict m.json --at x=2 --at hours=1000")["notices"] == []


def test_time_stamps_keep_their_milliseconds(cli):
    saved(cli, "n,at\n0,2026-01-01T10:00:00\n4,2026-01-01T10:00:01\n8,2026-01-01T10:00:02\n")
    found = cli.json("predict m.json", "n\n1\n4\n")["predictions"]
    assert [row["prediction"] for row in found] == ["2026-01-01T10:00:00.250", "2026-01-01T10:00:01"]


def test_a_duration_comes_back_as_a_duration(cli):
    saved(cli, "laps,took\n1,0:01:30\n2,0:03:00\n4,0:06:00\n")
    found = rows_of(cli("predict m.json", "laps,took\n1000,25:00:05\n0.25,0:00:20\n-2,\n0.00001,\nNA,0:00:01\n"))
    assert [row[2:] for row in found[1:]] == [
        ["25:00:00", "0:00:05"],
        ["0:00:22.500", "-0:00:02.500"],
        ["-0:03:00", ""],
        ["0:00:00.000900", ""],
        ["", ""],
    ]


@pytest.mark.parametrize(
    ("question", "points"),
    [
        ("x=-0.3..0.35 --step 0.1", "-0.3 -0.2 -0.1 0 0.1 0.2 0.3"),
        ("x=2025..2027", "2025 2026 2027"),
        ("x=0..1", "0 0.1 0.2 0.3 0.4 0.5 0.6 0.7 0.8 0.9 1"),
        ("x=0.5..5.7", "0.5 1 1.5 2 2.5 3 3.5 4 4.5 5 5.5 5.7"),
        ("x=0..50000", " ".join(map(str, range(0, 50_001, 5_000)))),
        ("x=2.5..2.5", "2.5"),
    ],
)
def test_a_range_of_points(cli, question, points):
    saved(cli, LINE)
    _, *rows = rows_of(cli(f"predict m.json --at {question}"))
    assert [x for x, _ in rows] == points.split()
    assert [float(y) for _, y in rows] == close([1.4 + 0.8 * float(x) for x in points.split()])


@pytest.mark.parametrize(
    ("step", "points", "predictions"),
    [
        ("", ["2026-02-27", "2026-02-28", "2026-03-01"], [67, 68, 69]),
        ("--step 2", ["2026-02-27", "2026-03-01"], [67, 69]),
        ("--step 18h", ["2026-02-27", "2026-02-27T18:00:00", "2026-02-28T12:00:00"], [67, 67.75, 68.5]),
    ],
)
def test_dates_step_in_days(cli, step, points, predictions):
    saved(cli, "day,used\n2026-01-01,10\n2026-01-11,20\n2026-01-21,30\n")
    found = cli.json(f"predict m.json --at day=2026-02-27..2026-03-01 {step}")
    assert found["at"] == {"day": points}
    assert [row["prediction"] for row in found["predictions"]] == close(predictions)


def test_two_ranges_make_a_grid_and_a_level_may_hold_dots(cli):
    saved(cli, "x,z,g,y\n0,0,a,1\n1,0,a,3\n0,1,a,4\n0,0,b..c,11\n", "-x x+z+g")
    _, *rows = rows_of(cli("predict m.json --at x=1..2 --at g=b..c --at z=0..4 --step 1 --step 4"))
    assert [row[:3] for row in rows] == [[x, "b..c", z] for x in "12" for z in "04"]
    assert [float(row[3]) for row in rows] == close([13, 25, 15, 27])


@pytest.mark.parametrize(
    ("question", "words"),
    [
        ("--at x=0..1e9 --step 1e-9", "limit"),
        ("--at x=3..1", "LOW below HIGH"),
        ("--at x=1..", "both ends"),
        ("--at x=1..3 --step 0", "above 0"),
        ("--at x=1..3 --step soon", "above 0"),
        ("--at x=1 --step 1", "needs a range"),
        ("--at x=1 --by g", "without --inverse"),
        ("--at x=1 data.csv", "no FILE"),
    ],
)
def test_a_wrong_question_is_refused(cli, question, words):
    saved(cli, LINE)
    assert words in cli.error(f"predict m.json {question}", code=2)


def test_a_point_has_no_row_number_of_its_own(cli):
    saved(cli, LINE, "-y y -x x+row")
    assert "--at row=" in cli.error("predict m.json --at x=1", code=2)


GROUPS = "g,x,y\na,0,0\na,1,1\na,2,2\nb,1000,5\nb,1001,7\nb,1002,9\nc,1,NA\n"


def test_each_row_gets_its_groups_model(cli):
    saved(cli, GROUPS, "-y y -x x --by g")
    found = cli.json("predict m.json", "x,g\n1001,b\n1,a\n1,c\n1,\n1001,a\n")
    assert [row["prediction"] for row in found["predictions"]] == [close(7), close(1), None, None, close(1001)]
    assert 'no model for g "c"' in found["notices"][0] and "x (for that g) in 1 row" in found["notices"][1]
    assert cli.json("predict m.json --at x=1002 --at g=b")["predictions"] == [{"prediction": close(9)}]


def test_a_level_that_a_group_never_had_gets_no_answer(cli):
    rows = "g,k,x,y\n" + "".join(
        f"{group},{level},{x},{base + x}\n"
        for group, level, base in [("a", "p", 10), ("a", "q", 20), ("b", "q", 30), ("b", "r", 40)]
        for x in (0, 1)
    )
    saved(cli, rows, "-y y -x x+k --by g")
    new = "g,k,x,od\na,p,1,11\na,r,1,11\nb,p,1,41\nb,r,1,41\n"
    found = cli.json("predict m.json", new)
    assert [row["prediction"] for row in found["predictions"]] == [close(11), None, None, close(41)]
    assert 'k "r" in g "a"' in found["notices"][0]
    solutions = cli.json("predict m.json --inverse od", new)["solutions"]
    assert [each["x"] for each in solutions] == [close(1), None, None, close(1)]


def test_a_group_that_can_not_be_answered_is_named(cli):
    saved(cli, GROUPS, "-y y -x x --by g")
    assert 'line 3, column "g": "d"' in cli.error("predict m.json", "x,g\n1,a\n1,d\n")
    assert 'no model for g "c"' in cli.error("predict m.json --at x=1 --at g=c")
    assert "--at g=" in cli.error("predict m.json --at x=1", code=2)


def test_a_live_pipes_rows_are_answered_as_they_come(cli):
    saved(cli, "x,y\n0,0\n1,2\n2,4\n")
    with subprocess.Popen([*PROGRAM, "predict", "m.json"], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as child:
        guard = threading.Timer(60, child.kill)  # so that a row held back fails the test rather than hangs it
        guard.start()
        try:
            for sent, answers in [(b"x,id\n1,a\n", [b"x,id,prediction\n", b"1,a,2.0\n"]), (b"2,b\n", [b"2,b,4.0\n"])]:
                child.stdin.write(sent)
                child.stdin.flush()
                assert [child.stdout.readline() for _ in answers] == answers
        finally:
            guard.cancel()
    assert child.returncode == 0


def test_python_gets_an_array_with_the_commands_answers(cli):
    saved(cli, LINE)
    found = fitcli.load("m.json").predict({"x": [1, None, 9], "y": [3, 1, 9]}, interval="confidence")
    assert found.tolist() == pytest.approx([2.2, np.nan, 8.6], nan_ok=True)
    assert found["residual"][0] == close(0.8) and found.low[0] < found[0] < found.high[0] and found.classes is None
    assert found.to_dict() == cli.json("predict m.json --interval confidence", "x,y\n1,3\n,1\n9,9\n")
    assert found.notices == found.to_dict()["notices"] != []
    assert {type(found * 2), type(found[1:]), type(np.isnan(found))} == {np.ndarray}
    assert type(np.nanmax(found)) is type(found.sum()) is np.float64


def test_python_gets_classes_dates_and_solutions(cli):
    saved(cli, SAMPLES / "exams.csv", "--family logistic -x hours")
    assert fitcli.load("m.json").predict({"hours": [1, 11, None]}).classes.tolist() == ["no", "yes", None]
    saved(cli, "day,used\n2026-01-01,10\n2026-01-11,20\n2026-01-21,30\n")
    model = fitcli.load("m.json")
    assert model.predict(at={"day": "2026-01-02..2026-01-03"}).tolist() == close([11, 12])
    dates = model.predict(inverse=[12, 100.5])
    assert np.datetime_as_string(dates, "m").tolist() == ["2026-01-03T00:00", "2026-04-01T12:00"]
    assert dates.to_dict() == cli.json("predict m.json --inverse 12,100.5")
    with pytest.raises(fitcli.FitError, match="no rows"):
        model.predict()
