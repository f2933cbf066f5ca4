"""Each key of from_r.json is a command's options; from_r.R has the R call beside it."""

import json

import pytest

from tests.support import REFERENCE, close, column

FROM_R = json.loads((REFERENCE / "from_r.json").read_text())
SURVEY = REFERENCE / "survey.csv"
NEW_ROWS = "x,z,city,k,w\n2,0.5,Oslo,5,2\n11,-3,Rome,10,4\n"
each_model = pytest.mark.parametrize("options", FROM_R)


def tolerance(options):
    return 1e-6 if "logistic" in options else 1e-9  # glm's errors come from its last iterate but one


@each_model
def test_coefficients_and_metrics(cli, options):
    found, expected = cli.json(f"fit {options} --level 0.9", SURVEY), FROM_R[options]
    for field in ("estimate", "std_error", "statistic", "p_value", "ci_low", "ci_high"):
        assert column(found, field) == close(expected[field], tolerance(options)), field
    shared = found["metrics"].keys() & expected.keys()
    assert len(shared) >= 3
    assert {key: found["metrics"][key] for key in shared} == close({key: expected[key][0] for key in shared})


@each_model
def test_robust_errors(cli, options):
    found = cli.json(f"fit {options} --robust", SURVEY)
    assert column(found, "std_error") == close(FROM_R[options]["robust"], tolerance(options))


@each_model
def test_a_saved_model_gives_the_fitted_values_and_intervals(cli, options):
    fitted, expected = cli.json(f"fit {options} --save m.json", SURVEY), FROM_R[options]
    again = cli.json("predict m.json", SURVEY)["predictions"]
    assert [row["prediction"] for row in again[:5]] == close(expected["fitted"], 1e-10)
    assert cli.json("cost --model m.json", SURVEY)["results"][0]["cost"] == close(fitted["cost"])
    for kind in {"confidence", "prediction"} & expected.keys():
        rows = cli.json(f"predict m.json --interval {kind}", NEW_ROWS)["predictions"]
        assert [row[key] for row in rows for key in ("prediction", "low", "high")] == close(
            expected[kind], tolerance(options)
        )


@each_model
def test_most_influential_rows(cli, options):
    listing = cli(f"fit {options} --plot residuals --digits 8", SURVEY).out.partition("Cook's distance\n")[2]
    assert [float(line.split()[-1]) for line in listing.splitlines()[:3]] == close(FROM_R[options]["cook"], 1e-5)


def test_known_errors_are_not_rescaled(cli):
    relative, known = (cli.json(f"fit -y y -x x {option}", SURVEY) for option in ("--weights 1/sd^2", "--sigma sd"))
    scale = relative["metrics"]["residual_sd"]
    assert column(known, "std_error") == close([error / scale for error in column(relative, "std_error")])
    assert known["metrics"]["reduced_chi_squared"] == close(scale**2)


def test_term_names(cli):
    found = cli.json("fit -y log(y) -x 'poly(x,2) + 1/x^2 + city + cat(k) + x:city + log10(sd)'", SURVEY)
    assert found["target"] == "log(y)"
    names = "intercept x x^2 1/x^2 city[Oslo] city[Rome] k[5] k[10] x:city[Oslo] x:city[Rome] log10(sd)"
    assert column(found, "term") == names.split()
