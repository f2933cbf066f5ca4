"""Leave-one-out with one Hessian, against each fold fitted by itself."""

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
]


@pytest.mark.parametrize("folds", [20, 41])
@pytest.mark.parametrize("options", OPTIONS, ids=str)
def test_folds_fitted_together_score_as_those_fitted_alone(options, folds, monkeypatch):
    random = np.random.default_rng(folds)
    x, g = random.normal(size=41), np.array(["a", "b"] * 20 + ["b" if "family" in options else "alone"])
    z = x + random.standard_t(3, 41)
    y = {"logistic": 1 * (z > 0), "poisson": np.abs(z).round()}.get(options.get("family"), 1e6 + z)
    columns = {"x": x, "g": g, "w": random.integers(1, 4, 41), "y": y}
    refits, refit = [], Trial.refit
    monkeypatch.setattr(Trial, "refit", lambda *arguments: refits.append(1) or refit(*arguments))

    def costs():
        found = fitcli.compare(columns, formula="y ~ x + g", l2=[0, 2], cv=folds, **options).to_dict()
        return [each["cv_cost"] for each in found["candidates"]]

    together = costs()
    assert len(refits) < folds / 2
    monkeypatch.setattr(SmoothModel, "small_fold_losses", lambda *arguments: np.nan)
    assert together == close(costs(), rel=1e-7)
