"""Cross-validation with one Hessian, against each fold fitted by itself."""

import numpy as np
import pytest

import fitcli
from fitcli.commands.cross_validation import Trial
from fitcli.fitting.models.smooth_model import SmoothModel
from tests.support import close

OPTIONS = [
    {"loss": "huber"},
    {"loss": "huber", "weights": "w"},
    {"loss": "huber", "delta": 0.8},
    {"family": "poisson", "offset": "log(w)"},
    {"family": "logistic", "weights": "w"},
    {"family": "probit", "standardize": True},
    {"family": "poisson", "l1": 3, "standardize": True},
    {"loss": "huber", "l1": 3},
]


@pytest.mark.parametrize(("rows", "folds"), [(61, 61), (61, 20), (2001, 3)])
@pytest.mark.parametrize("options", OPTIONS, ids=str)
def test_folds_fitted_together_score_as_those_fitted_alone(options, rows, folds, monkeypatch):
    random = np.random.default_rng(folds)
    x, g = random.normal(size=rows), np.array(["a", "b"] * (rows // 2) + ["b" if "family" in options else "alone"])
    z = x + random.standard_t(3, rows)
    y = {"logistic": 1 * (z > 0), "probit": 1 * (z > 0), "poisson": np.abs(z).round()}.get(
        options.get("family"), 1e6 + z
    )
    columns = {"x": x, "g": g, "w": random.integers(1, 4, rows), "y": y}
    refits, refit = [], Trial.refit
    monkeypatch.setattr(Trial, "refit", lambda *arguments: refits.append(1) or refit(*arguments))

    def costs():
        found = fitcli.compare(columns, formula="y ~ x + g", l2=[0, 2], cv=folds, **options).to_dict()
        return [each["cv_cost"] for each in found["candidates"]]

    together = costs()
    assert len(refits) <= 2 + folds // 5
    monkeypatch.setattr(SmoothModel, "fold_losses", lambda *arguments: np.nan)
    assert together == close(costs(), rel=1e-7)


def test_a_fold_without_which_there_is_no_minimum_is_not_scored():
    x, y = np.linspace(-1, 1, 40), np.resize([0, 1, 1, 0, 1], 40)
    g = np.where((y == 1) & (x > 0) | (x == -1), "one failure", "mixed")
    found = fitcli.compare({"x": x, "g": g, "y": y}, formula=["y ~ x", "y ~ x + g"], family="logistic", cv=40).to_dict()
    assert [each["cv_cost"] is None for each in found["candidates"]] == [False, True]
