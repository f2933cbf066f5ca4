"""What a result offers in Python beyond the command's own output."""

import io
from html.parser import HTMLParser

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import optimize, special

import fitcli
from tests.support import SAMPLES, close

HOUSES = pd.read_csv(SAMPLES / "houses.csv")
DESIGN = np.column_stack([np.ones(len(HOUSES)), HOUSES.area, HOUSES.area**2, HOUSES.age])
THETA, (SQUARES,), *_ = np.linalg.lstsq(DESIGN, HOUSES.price.to_numpy())


@pytest.fixture(scope="module")
def result():
    return fitcli.fit(HOUSES, "price ~ poly(area, 2) + age")


@pytest.mark.parametrize("library", [pd, pl])
def test_the_coefficients_make_a_frame(result, library):
    frame = library.DataFrame(result.coefficients)
    assert list(frame["estimate"]) == close(THETA, 1e-7) and list(frame["term"])[-1] == "age"
    groups = library.DataFrame(fitcli.fit(SAMPLES / "anscombe.csv", by="set", l2=1).coefficients)
    assert list(groups["group"])[::2] == ["I", "II", "III", "IV"] and np.isnan(groups["std_error"].to_numpy()).all()


def test_the_covariance_of_least_squares(result):
    inverse = np.linalg.pinv(DESIGN)
    assert result.covariance.ravel() == close((SQUARES / (len(HOUSES) - 4) * inverse @ inverse.T).ravel(), 1e-7)


def test_the_covariance_of_a_curve():
    t, temp = np.loadtxt(SAMPLES / "cooling.csv", delimiter=",", skiprows=1).T
    _, expected = optimize.curve_fit(lambda t, a, tau, c: a * np.exp(-t / tau) + c, t, temp, [60, 10, 20])
    assert fitcli.fit(SAMPLES / "cooling.csv", curve="exponential").covariance.ravel() == close(expected.ravel(), 1e-4)


def test_the_covariance_of_several_classes_is_the_inverse_information():
    random = np.random.default_rng(0)
    x = random.normal(50, 2, 90)
    fit = fitcli.fit({"x": x, "y": random.choice(list("abc"), 90)}, family="multinomial")
    design = np.column_stack([np.ones(90), x])
    linear = design @ np.reshape(list(fit.estimates.values()), (2, 2)).T
    shares = special.softmax(np.column_stack([np.zeros(90), linear]), axis=1)[:, 1:]
    information = sum(
        np.kron(np.diag(p) - np.outer(p, p), np.outer(row, row)) for p, row in zip(shares, design, strict=True)
    )
    assert fit.covariance.ravel() == close(np.linalg.inv(information).ravel(), 1e-6)


def test_each_group_has_its_own_covariance():
    rows = pd.read_csv(SAMPLES / "anscombe.csv").query("set == 'IV'")
    expected = np.polyfit(rows.x, rows.y, 1, cov=True)[1][::-1, ::-1]
    assert fitcli.fit(SAMPLES / "anscombe.csv", by="set").covariance["IV"].ravel() == close(expected.ravel(), 1e-9)


def test_absorbed_effects_leave_the_covariance_of_the_terms():
    dummies = pd.get_dummies(HOUSES.bedrooms).to_numpy(float)
    design = np.column_stack([HOUSES.area, HOUSES.age, dummies])
    (squares,), inverse = np.linalg.lstsq(design, HOUSES.price.to_numpy())[1], np.linalg.pinv(design)
    expected = (squares / (len(design) - design.shape[1]) * inverse @ inverse.T)[:2, :2]
    assert fitcli.fit(HOUSES, "price ~ area + age | bedrooms").covariance.ravel() == close(expected.ravel(), 1e-8)


def test_a_joint_fit_has_one_covariance():
    rows = pd.read_csv(SAMPLES / "anscombe.csv")
    fit = fitcli.fit(rows, target="y", curve="a + b*x", by="set", share="b")
    columns = {"b": rows.x} | {f"a[{name}]": rows.set == name for name in rows.set}
    design = np.column_stack([columns[name] for name in fit.estimates]).astype(float)
    expected = np.linalg.lstsq(design, rows.y.to_numpy())[1] / (44 - 5) * np.linalg.inv(design.T @ design)
    assert fit.covariance.ravel() == close(expected.ravel(), 1e-6)


def test_residuals_need_the_target(result):
    assert result.residuals(HOUSES) == close(HOUSES.price.to_numpy() - DESIGN @ THETA, abs=1e-3)
    with pytest.raises(fitcli.FitError, match="lacks price"):
        result.residuals(HOUSES[["area", "age"]])


def test_a_result_or_a_loaded_model_can_be_scored(result, tmp_path):
    result.save(tmp_path / "m.json")
    for model in (result, fitcli.load(tmp_path / "m.json"), tmp_path / "m.json"):
        assert fitcli.cost(HOUSES, model=model).costs == close([SQUARES / (2 * len(HOUSES))], 1e-9)


@pytest.mark.parametrize("data", [HOUSES, pl.DataFrame(HOUSES.to_dict("list")), HOUSES.to_dict("list")])
def test_a_column_may_stand_for_its_name(data):
    slope, intercept = np.polyfit(HOUSES.area, HOUSES.price, 1, w=np.sqrt(HOUSES.bedrooms))
    fit = fitcli.fit(data, target=data["price"], features="area", weights=data["bedrooms"])
    assert list(fit.estimates.values()) == close([intercept, slope], 1e-9)


@pytest.mark.parametrize("weights", [1 / HOUSES.bedrooms, HOUSES.bedrooms.to_numpy(), [1.0] * len(HOUSES)])
def test_other_values_are_refused_with_what_to_pass(weights):
    with pytest.raises(fitcli.FitError, match="weights takes the name of a column"):
        fitcli.fit(HOUSES, "price ~ area", weights=weights)


def test_the_data_comes_before_the_formula():
    with pytest.raises(fitcli.FitError, match="second argument"):
        fitcli.fit("price ~ area", HOUSES)


def test_a_figure_can_be_added_to_in_the_data_s_own_units():
    figure = fitcli.fit({"$x^{$": [10, 20, 40], "y": [1, 3, 4]}).figure(title="Run 3", size=(5, 4))
    axes = figure.axes[0]
    assert figure.get_size_inches().tolist() == [5, 4] and figure.axes[1].get_xlabel() == "$x^{$"
    (rows,) = (line for line in axes.lines if len(line.get_xdata()) == 3)
    (added,) = axes.plot([10, 20, 40], [1, 3, 4])
    figure.savefig(io.BytesIO(), format="svg")
    drawn, expected = (line.get_transform().transform(line.get_xydata()) for line in (added, rows))
    assert drawn.ravel() == close(expected.ravel(), 1e-9)


class Page(HTMLParser):
    def __init__(self, markup):
        super().__init__()
        self.tags, self.pieces = set(), []
        self.feed(markup)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)

    def handle_data(self, text):
        self.pieces.append(text)


def test_a_notebook_gets_tables_in_which_names_stay_text():
    name = "<script>alert(1)</script> $a$ & b"
    page = Page(fitcli.fit({name: [0, 1, 3, 4], "y": [1, 3, 3, 5]}, plot="fit")._repr_html_())
    assert page.tags == {"p", "b", "span", "table", "thead", "tbody", "tr", "th", "td", "img"}
    assert name in "".join(page.pieces) and "0.282843" in page.pieces
    assert max(piece.count("$") for piece in page.pieces) == 1
