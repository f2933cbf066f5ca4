"""--by for a curve: a batch of groups gives what each group gives alone, and what scipy finds from the truth."""

import numpy as np
import pytest

import fitcli
from fitcli.fitting.many_curves import group_fits
from fitcli.fitting.models import curve_model
from tests.fitting.by_scipy import DOSES, four_pl, interval, profile_interval, solved, standard_errors
from tests.support import close, column, table

TIMES = np.array([0.25, 0.5, 1, 2, 3.5, 5, 7, 9, 12, 24])


def screen(count, seed=0):
    """Rising and falling curves of unequal sizes, some with a dose of 0, as (truth, x, y)."""
    rng, groups = np.random.default_rng(seed), []
    for number in range(count):
        x = np.append(DOSES, 10 ** rng.uniform(-2, 2, rng.integers(0, 25)))
        x[0] *= number % 3 > 0
        truth = [rng.uniform(80, 110), rng.uniform(-5, 15), 10 ** rng.uniform(-0.7, 0.7), rng.uniform(0.8, 1.6)]
        truth[3] *= rng.choice([-1, 1])
        groups.append((truth, x, four_pl(x, *truth) + rng.normal(0, 3, len(x))))
    return groups


def long_table(groups):
    """With the groups' rows shuffled together."""
    names = np.concatenate([[f"g{number:03}"] * len(x) for number, (_, x, _) in enumerate(groups)])
    x, y = (np.concatenate([group[field] for group in groups]) for field in (1, 2))
    order = np.random.default_rng(0).permutation(len(x))
    return {"g": names[order], "x": x[order], "y": y[order], "w": 1 + order % 3}


def fitted_groups(groups, **options):
    return fitcli.fit(long_table(groups), features="x", target="y", by="g", **options).to_dict()["groups"]


@pytest.fixture
def searches(monkeypatch):
    calls, real = [], curve_model.fit_curve
    monkeypatch.setattr(curve_model, "fit_curve", lambda *args: calls.append(1) or real(*args))
    return calls


def test_most_groups_need_no_search_and_reach_scipys_minima(searches):
    groups = screen(90)
    fits = fitted_groups(groups, curve="4pl")
    assert len(searches) < 20
    for (truth, x, y), fit in zip(groups, fits, strict=True):
        best = solved(lambda theta, x=x, y=y: four_pl(x, *theta) - y, truth)
        assert column(fit) == close(best.x, rel=1e-6, abs=1e-6)
        assert column(fit, "std_error") == close(standard_errors(best), rel=1e-5)
    for (truth, x, y), fit in list(zip(groups, fits, strict=True))[5::40]:
        expected = profile_interval(lambda theta, x=x, y=y: four_pl(x, *theta) - y, truth, 2)
        assert interval(fit["coefficients"][2]) == close(expected, rel=2e-6)


@pytest.mark.parametrize(
    "options",
    [
        {"weights": "w", "derive": "ec90 = ec50*9^(1/abs(hill))", "ci": "wald"},
        {"sigma": "w", "hold": "bottom=5", "ci": "wald"},
        {"robust": True, "test": "hill = 1"},
        {"bound": "top=:95", "ci": "wald"},
    ],
    ids=lambda options: next(iter(options)),
)
def test_a_batch_reports_what_the_groups_report_one_by_one(monkeypatch, options):
    together = fitted_groups(screen(24), curve="4pl", **options)
    monkeypatch.setattr(group_fits, "MOST_STACKED_ROWS", 0)
    for fit, alone in zip(together, fitted_groups(screen(24), curve="4pl", **options), strict=True):
        assert list(fit) == list(alone) and fit["notices"] == alone["notices"]
        assert fit["metrics"] == close(alone["metrics"], rel=1e-7)
        for key in ("coefficients", "derived", "tests"):
            for row, expected in zip(fit.get(key, []), alone.get(key, []), strict=True):
                assert list(row.values())[1:] == [x and close(x, rel=1e-5) for x in list(expected.values())[1:]]


def test_awkward_groups_end_as_they_do_alone():
    groups, rng = screen(24), np.random.default_rng(3)
    groups[4] = (None, DOSES[:3], np.array([1.0, 2, 3]))
    groups[5] = (None, DOSES, np.full(16, 7.0))
    groups[6] = (None, DOSES[::4], four_pl(DOSES[::4], 90, 3, 1, 1))
    groups[7] = (None, DOSES * 1e-9, four_pl(DOSES, 9e6, 3e5, 1, 1) + rng.normal(0, 1e5, 16))
    groups[8] = (None, DOSES, four_pl(DOSES, 90, 3, 40, 1) + rng.normal(0, 9, 16))
    fits = fitted_groups(groups, curve="4pl", ci="wald")
    assert [fit["status"] for fit in fits[4:8]] == ["degenerate", "stalled", "converged", "converged"]
    for (_, x, y), fit in zip(groups[6:9], fits[6:9], strict=True):
        alone = fitcli.fit({"x": x, "y": y}, curve="4pl", ci="wald")
        assert column(fit) == close(list(alone.estimates.values()), rel=1e-6)


@pytest.mark.parametrize(("start", "is_ka_faster"), [(None, True), ("ka=2", True), ("ka=0.05", False)])
def test_all_groups_are_on_one_branch(start, is_ka_faster):
    """By itself, the group with ka = 9 and ke = 0.6 would be nearer to ka = 2 with the two exchanged."""
    rng = np.random.default_rng(4)
    rates = [(9, 0.6), *zip(rng.uniform(0.8, 3, 24), rng.uniform(0.05, 0.15, 24), strict=True)]
    curves = (10 * ka / (ka - ke) * (np.exp(-ke * TIMES) - np.exp(-ka * TIMES)) for ka, ke in rates)
    groups = [(None, TIMES, y + rng.normal(0, 0.03, 10)) for y in curves]
    options = {"init": start} if start else {}
    fits = fitted_groups(groups, curve="a*ka/(ka - ke)*(exp(-ke*x) - exp(-ka*x))", ci="wald", **options)
    for fit, truth in zip(fits, rates, strict=True):
        assert column(fit)[1:] == close(truth if is_ka_faster else truth[::-1], rel=0.15)
        assert "exactly the same curve" in fit["notices"][0]


def test_the_screen_keeps_the_errors_of_four_parameters_and_shows_intervals_on_request(cli):
    data = table(**long_table(screen(3)))
    lines = cli("fit --curve 4pl -x x -y y --by g --no-plot", data).out.splitlines()
    assert lines[2].count("± se") == 4 and max(map(len, lines)) <= 80
    truth, x, y = screen(3)[0]
    rows = [
        line.split() for line in cli("fit --curve 4pl -x x -y y --by g --ci profile --no-plot", data).out.split("\n")
    ]
    shown = next(row[-2:] for row in rows if row[:2] == ["g000", "ec50"])
    assert list(map(float, shown)) == close(profile_interval(lambda theta: four_pl(x, *theta) - y, truth, 2), rel=1e-5)


def test_a_neat_fit_to_a_small_peak_does_not_hide_a_larger_one():
    """The other groups suggest the place of the smaller."""
    rng, x = np.random.default_rng(9), np.linspace(0, 100, 201)
    heights = [(1, 2 * (number in (17, 18, 19))) for number in range(100)]
    peaks = (small * np.exp(-((x - 20) ** 2)) + large * np.exp(-((x - 77.3) ** 2)) for small, large in heights)
    fits = fitted_groups([(None, x, y + rng.normal(0, 0.01, 201)) for y in peaks], curve="h*exp(-(x - m)^2)", ci="wald")
    assert [column(fit) for fit in fits[17:20]] == [close([2, 77.3], rel=0.02)] * 3


def test_a_batch_says_which_5pls_are_upside_down():
    rng, x = np.random.default_rng(0), np.logspace(-2, 2, 25)
    groups = [(None, x, 5 + side * (4 - 8 / (1 + x**2) ** 0.4) + rng.normal(0, 0.02, 25)) for side in [1, -1] * 10]
    fits = fitted_groups(groups, curve="5pl", ci="wald")
    assert ["lower plateau" in str(fit["notices"]) for fit in fits] == [False, True] * 10
