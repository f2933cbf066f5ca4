"""What the screens say of each kind of model."""

import math
import re

import pytest

import fitcli
from tests.support import LINE, REFERENCE, SAMPLES, close

VISITS = REFERENCE / "visits.csv"
CLASSES = "x,y\n0,a\n1,b\n2,c\n3,a\n4,c\n5,b\n6,c\n"


def rows(text):
    return [re.split(r"\s{2,}", line.strip()) for line in text.splitlines()]


def test_a_curve_shows_its_formula_and_marks_what_was_not_free(cli):
    text = cli("fit --curve exponential --hold c=20 --bound tau=:10 --no-plot", SAMPLES / "cooling.csv").out
    assert text.startswith("temp = a*exp(-t/tau) + c\n")
    assert ["c (held)", "20"] in rows(text) and ["tau (at bound)", "10"] in rows(text)
    assert "R² =" in text and "uncentred" not in text


def test_a_guess_at_a_curve_shows_its_values(cli):
    assert "h = a*x + b at a = 2, b = 0.5" in cli("cost --curve a*x+b --theta 2,0.5 --no-plot", LINE).out


@pytest.mark.parametrize(
    ("options", "named"),
    [("--loss huber --delta 1.5", "δ = 1.5"), ("--quantile 0.9", "quantile 0.9"), ("--loss absolute", "absolute loss")],
)
@pytest.mark.parametrize("by", ["", "--by g"])
def test_a_robust_loss_is_named_and_has_no_r_squared(cli, options, named, by):
    text = cli(f"fit -y y -x x {options} {by} --no-plot", VISITS).out
    assert named in text and "MAE" in text and "R²" not in text


def test_counts_show_rate_ratios_and_dispersion(cli):
    text = cli("fit -x g --family poisson --no-plot", "g,y\na,1\na,3\nb,4\nb,8\n").out
    # The means are 2 and 6, and Pearson's χ² is 1 + 4/3 on 2 degrees of freedom.
    assert rows(text)[2][-1] == "rate ratio" and rows(text)[4][-1] == "3" and "dispersion = 1.16667" in text


def test_many_classes_come_class_by_class_with_their_confusion(cli):
    text = cli("fit --family multinomial --no-plot", CLASSES).out
    assert [line.split(" =")[0] for line in text.splitlines()[:2]] == ["log(P(b)/P(a))", "log(P(c)/P(a))"]
    assert [row[:2] for row in rows(text)[4:8]] == [[name, term] for name in "bc" for term in ("intercept", "x")]
    assert [(row[0], sum(map(int, row[1:]))) for row in rows(text)[-3:]] == [("a", 2), ("b", 2), ("c", 3)]


def test_the_lassos_zeros_leave_the_equation_and_stay_in_the_table(cli):
    text = cli("fit --l1 4 --no-plot", "a,b,y\n-1,-1,-2.5\n-1,1,-1.5\n1,-1,3.5\n1,1,4.5\n").out
    assert text.startswith("y = 1 + 2·a\n") and ["b", "0"] in rows(text) and "1 of 2 terms at exactly 0" in text


@pytest.mark.parametrize(
    ("options", "statistic"),
    [("-y y", "F"), ("-y count --family poisson", "LR χ²"), ("-y count --family poisson --cluster site", "Wald χ²")],
)
def test_the_tests_of_terms_name_their_statistic(cli, options, statistic):
    table = rows(cli(f"fit {options} -x x+g --anova --no-plot", VISITS).out)
    start = table.index(["term", "df", statistic, "p"])
    assert [row[:2] for row in table[start + 1 : start + 3]] == [["x", "1"], ["g", "2"]]


def test_clusters_are_counted(cli):
    sites = {line.split(",")[4] for line in VISITS.read_text().splitlines()[1:]}
    assert f"{len(sites)} clusters" in cli("fit -y y -x x --cluster site --no-plot", VISITS).out


def test_intervals_outlast_t_and_p(cli, monkeypatch):
    monkeypatch.setenv("COLUMNS", "55")
    assert rows(cli("fit --no-plot", LINE).out)[2] == ["term", "estimate", "std error", "95% low", "95% high"]


def test_a_saved_model_is_scored_and_not_refitted(cli):
    cli("fit --save model.json", LINE)
    text = cli("cost --model model.json --no-plot", "x,y\n0,2.4\n5,4.4\n10,9.4\n").out
    assert "RMSE = 0.816497" in text and "R² = 0.923077" in text  # residuals 1, -1, 0 about a spread of 26
    assert "minimum" not in text and "best" not in text


@pytest.mark.parametrize(
    ("options", "data"),
    [
        ("--theta 1,0.5 --loss absolute", LINE),
        ("--theta 1,0.5 --quantile 0.2", LINE),
        ("--theta 1,0.5 --loss huber --delta 1", LINE),
        ("--theta 1,0.1 --family poisson", LINE),
        ("--theta 0,0.1,-1,0.3 --family multinomial", CLASSES),
    ],
)
def test_the_working_of_any_loss_averages_to_j(cli, options, data):
    text = cli(f"cost {options} --no-plot", data).out
    worked = [float(row[-1]) for row in rows(text) if row[0].isdigit()]
    assert len(worked) == data.count("\n") - 1
    assert math.fsum(worked) / len(worked) == close(cli.json(f"cost {options}", data)["results"][0]["cost"], 1e-5)


def test_costs_of_different_kinds_have_no_best(cli):
    assert cli("compare --loss squared,absolute --no-plot", LINE).out.startswith("None is best: each loss")


def test_a_long_path_is_kept_short_with_its_best(cli):
    command = "compare --l1 path --cv 3"
    best = cli.json(command, SAMPLES / "houses.csv")["best"] + 1
    table = rows(cli(f"{command} --no-plot", SAMPLES / "houses.csv").out)
    numbers = [int(row[0]) for row in table if row[0].isdigit()]
    assert len(numbers) <= 13 and {1, best, 30} <= set(numbers)


def test_a_surface_implies_the_first_two_parameters(cli):
    assert "θ0 is intercept   θ1 is x" in cli("sweep --plot surface", LINE).out
    assert "θ1 is area   θ2 is bedrooms" in cli("sweep --plot surface --no-intercept", SAMPLES / "houses.csv").out
    assert "needs two parameters" in cli.error("sweep --plot surface --param x", LINE, code=2)
    assert "needs two parameters" in cli.error("sweep --plot surface --no-intercept", LINE, code=2)


def test_a_result_prints_as_its_table_with_plots_on_request(cli):
    path = cli.write(LINE)
    assert repr(fitcli.fit(path)) + "\n" == cli("fit --no-plot", LINE).out
    assert repr(fitcli.fit(path, plot="fit")) + "\n" == cli("fit", LINE).out
    assert repr(fitcli.sweep(path, plot="surface")) + "\n" == cli("sweep --plot surface", LINE).out


def test_groups_build_their_models_only_when_asked(monkeypatch):
    from fitcli.fitting import saved_model

    built, build = [], saved_model._fit_to_save
    monkeypatch.setattr(saved_model, "_fit_to_save", lambda *arguments: built.append(1) or build(*arguments))
    result = fitcli.fit({"g": list("aaabbb"), "x": [0, 1, 2] * 2, "y": [1, 3, 5, 0, -1, -2]}, target="y", by="g")
    assert not built
    assert result.predict({"g": ["b", "a"], "x": [10, 10]}).tolist() == close([-10, 21]) and len(built) == 2


def test_a_learning_curve_of_too_few_rows_says_so(cli):
    assert "no learning curve" in cli("fit --plot learning", LINE).err
