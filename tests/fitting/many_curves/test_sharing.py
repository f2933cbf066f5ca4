"""--share, against one least-squares problem in all the parameters, solved by scipy."""

import numpy as np
import pytest
from scipy import stats
from scipy.special import xlogy

import fitcli
from fitcli.fitting.many_curves import sharing, stacked_curve
from fitcli.fitting.models import shared_model
from tests.fitting.by_scipy import DOSES, four_pl, interval, profile_interval, solved, standard_errors
from tests.support import close, column, table

X, GROUP = np.tile(DOSES, 3), np.repeat([0, 1, 2], len(DOSES))
TRUTH = np.array([100, 5, 0.3, 1.5, 4, 1.2, 0.9, -1.4])  # top, bottom, three ec50 and three hill


def curves(theta):
    return four_pl(X, theta[0], theta[1], theta[2:5][GROUP], theta[5:][GROUP])


Y = curves(TRUTH) + np.random.default_rng(5).normal(0, 4, len(X))
ASSAY = table(drug=np.array(["a", "b", "c"])[GROUP][::-1], x=X[::-1], y=Y[::-1])
FIT = "fit --curve 4pl -x x -y y --by drug"


def residuals(theta):
    return curves(theta) - Y


def separate_squares(scale=1):
    starts = [[100, 5, TRUTH[2 + group], TRUTH[5 + group]] for group in range(3)]
    rows = zip(starts, Y.reshape(3, -1), strict=True)
    return sum(2 * solved(lambda theta, y=y: (four_pl(DOSES, *theta) - y) / scale, start).cost for start, y in rows)


def fitted(cli, options, data=ASSAY):
    return cli(f"{FIT} --format json {options}", data).json


@pytest.mark.parametrize("is_in_memory", [True, False])
def test_one_joint_fit_with_the_test_of_sharing(cli, monkeypatch, is_in_memory):
    if not is_in_memory:
        monkeypatch.setattr(sharing, "ROWS_AT_ONCE", 10)
        monkeypatch.setattr(stacked_curve, "ROWS_AT_ONCE", 10)
    fit, best = fitted(cli, "--share top,bottom --ci wald"), solved(residuals, TRUTH)
    assert column(fit, "term") == ["top", "bottom", *(f"{name}[{g}]" for name in ("ec50", "hill") for g in "abc")]
    assert column(fit) == close(best.x, rel=1e-7)
    assert column(fit, "std_error") == close(standard_errors(best), rel=1e-6)
    assert fit["metrics"]["r_squared"] == close(1 - 2 * best.cost / (Y.var() * len(Y)), rel=1e-9)
    f = (2 * best.cost - separate_squares()) / 4 / (separate_squares() / 36)
    (test,) = fit["tests"]
    assert [test["df"], test["statistic"], test["p_value"]] == close([4, f, stats.f.sf(f, 4, 36)], rel=1e-7)
    assert f"F = {f:.6g} on 4 and 36" in cli(f"{FIT} --share top,bottom --no-plot", ASSAY).out


def test_with_known_errors_the_test_is_of_the_likelihood_ratio(cli):
    data = table(drug=GROUP, x=X, y=Y, s=np.full(len(Y), 4))
    (test,) = fitted(cli, "--share top,bottom --sigma s --ci wald", data)["tests"]
    rise = 2 * solved(residuals, TRUTH).cost / 16 - separate_squares(4)
    assert [test["statistic"], test["p_value"]] == close([rise, stats.chi2.sf(rise, 4)], rel=1e-7)


@pytest.mark.parametrize(("refitted_rows", "rel"), [(10**6, 2e-6), (0, 2e-3)], ids=["refitted", "on paper"])
def test_profiles_of_shared_own_and_derived_quantities(cli, monkeypatch, refitted_rows, rel):
    monkeypatch.setattr(shared_model, "_REFITTED_ROWS", refitted_rows)
    fit = fitted(cli, "--share top,bottom --derive 'potency = ec50[c]/ec50[a]'")
    for position in (0, 3, 7):
        assert interval(fit["coefficients"][position]) == close(profile_interval(residuals, TRUTH, position), rel=rel)

    def with_potency(theta):
        return residuals(np.r_[theta[:4], theta[4] * theta[2], theta[5:]])

    expected = profile_interval(with_potency, np.r_[TRUTH[:4], 13, TRUTH[5:]], 4)
    assert interval(fit["derived"][0]) == close(expected, rel=rel)


def test_robust_errors_are_those_of_the_joint_fit(cli):
    best = solved(residuals, TRUTH)
    influence = np.linalg.pinv(best.jac)
    scaled = best.fun / (1 - np.diag(best.jac @ influence))
    expected = np.linalg.norm(influence * scaled, axis=1)
    assert column(fitted(cli, "--share top,bottom --robust"), "std_error") == close(expected, rel=1e-6)


def test_sharing_nothing_pools_only_the_variance_and_sharing_all_is_one_curve(cli):
    fit = fitted(cli, "--share none --ci wald")
    assert len(fit["coefficients"]) == 12 and "tests" not in fit
    assert fit["metrics"]["residual_sd"] == close(np.sqrt(separate_squares() / 36), rel=1e-9)
    two = table(drug=GROUP[:32], x=X[:32], y=Y[:32])
    best = solved(lambda theta: four_pl(X[:32], *theta) - Y[:32], [100, 5, 1, 1])
    fit = fitted(cli, "--share all --save one.json", two)
    assert column(fit) == close(best.x, rel=1e-6) and fit["tests"][0]["df"] == 4
    assert float(cli("predict one.json", "x\n2\n").out.split(",")[-1]) == close(four_pl(2, *best.x), rel=1e-7)


def test_it_saves_and_predicts_each_row_by_its_level_with_the_joint_errors(cli):
    fitted(cli, "--share top,bottom --ci wald --save joint.json")
    best, row = solved(residuals, TRUTH), len(DOSES) + 8
    variance = 2 * best.cost / 40 * best.jac[row] @ np.linalg.solve(best.jac.T @ best.jac, best.jac[row])
    reach = stats.t.ppf(0.975, 40) * np.sqrt(variance)
    line = cli("predict joint.json --interval confidence --format csv", f"drug,x\nb,{X[row]}\n").out.splitlines()[1]
    assert list(map(float, line.split(",")[2:5])) == close(curves(best.x)[row] + np.array([0, -reach, reach]), rel=1e-6)


def test_a_group_too_small_to_fit_alone_borrows_from_the_others():
    kept = (GROUP < 2) | np.isin(np.arange(len(X)), [38, 40, 42])
    data = {"g": GROUP[kept], "x": X[kept], "y": Y[kept]}
    fit = fitcli.fit(data, curve="4pl", features="x", target="y", by="g", share=["top", "bottom"], ci="wald")
    assert list(fit.estimates.values()) == close(solved(lambda theta: residuals(theta)[kept], TRUTH).x, rel=1e-6)
    assert fit.tests[0].df == 3


def test_a_plate_with_a_dead_well():
    rng, wells = np.random.default_rng(6), np.arange(40).repeat(8)
    x, km = np.tile(2.0 ** np.arange(8), 40), rng.uniform(3, 20, 40)
    y = np.where(wells == 7, 50 * x / (1e9 + x) - 0.002 * x, 50 * x / (km[wells] + x)) + rng.normal(0, 0.05, len(x))
    y[wells == 7] = 0
    data = {"well": wells, "x": x, "y": y}
    fit = fitcli.fit(data, curve="michaelis-menten", features="x", target="y", by="well", share="vmax")
    alive = np.delete(np.arange(40), 7)
    rows, numbers = wells != 7, np.searchsorted(alive, wells[wells != 7])
    best = solved(lambda theta: theta[0] * x[rows] / (theta[1:][numbers] + x[rows]) - y[rows], np.r_[50, km[alive]])
    assert [value for name, value in fit.estimates.items() if name != "km[7]"] == close(best.x, rel=1e-6)
    assert np.isnan(fit.estimates["km[7]"]) and "1 of 40 groups" in fit.notices[0]


def test_a_parameter_that_runs_off_under_sharing_is_named():
    """At the EC50 of b, the steeper curve a fits best as a step."""
    x, g = np.tile(np.repeat([0, 10, 20, 40, 80, 160, 320], 4), 2), np.repeat(["a", "b"], 28)
    y = 0.7 + 3.1 / (1 + (x / np.where(g == "a", 28, 62)) ** np.where(g == "a", 5, 2.7))
    data = {"g": g, "x": x, "y": y + np.random.default_rng(0).normal(0, 0.25, 56)}
    found = fitcli.fit(data, curve="4pl", by="g", share="ec50")
    assert found.status == "unbounded" and "hill[a] has reached" in found.failure.message


def test_sharing_that_leaves_parameters_undetermined_names_them(cli):
    data = table(drug=GROUP, x=X, y=(1 + GROUP) * X + np.cos(X))
    fit = cli("fit --curve 'a*b*x + c' -y y --by drug --share a --format json", data).json
    assert "leaves a, b[0], b[1] and b[2] undetermined" in " ".join(fit["notices"]).replace(
        "b[1], b[2]", "b[1] and b[2]"
    )
    assert [error is None for error in column(fit, "std_error")] == [True] * 4 + [False] * 3


@pytest.mark.parametrize(
    ("command", "message"),
    [
        (f"{FIT} --share top,ic50", "no parameter"),
        ("fit --curve 4pl -x x -y y --share top", "without --by"),
        ("fit -x x -y y --by drug --share x", "without --curve"),
        (f"{FIT} --share top --method gd", "--share"),
        (f"{FIT} --share top --loss huber", "--share"),
        (f"{FIT} --share top --sigma 1 --sigma-x 0.1", "--share"),
        (f"{FIT} --share top --hold ec50[a]=1", "every group"),
    ],
)
def test_what_cannot_be_shared_is_refused(cli, command, message):
    refused = cli(command, ASSAY)
    assert refused.code == 2 and message in refused.err


def test_shares_of_successes_have_the_joint_likelihood_and_its_profiles(cli):
    rng, x, group = np.random.default_rng(7), np.tile(2.0 ** np.arange(-3, 4), 2), np.arange(2).repeat(7)
    dead = rng.binomial(30, 1 / (1 + (np.array([0.7, 1.6])[group] / x) ** 1.3))

    def deviance_residuals(theta):
        """Both ld50, and then one slope or two."""
        expected = 30 / (1 + (theta[:2][group] / x) ** theta[2:][group * (len(theta) - 3)])
        halves = xlogy(dead, dead / expected) + xlogy(30 - dead, (30 - dead) / (30 - expected))
        return np.sign(dead - expected) * np.sqrt(2 * halves)

    data = table(g=group, x=x, n=np.full(14, 30), dead=dead)
    fit = cli.json("fit -y dead --trials n --curve '1/(1 + (ld50/x)^h)' --by g --share h", data)
    best = solved(deviance_residuals, [1, 1, 1.0])
    assert column(fit) == close(best.x, rel=1e-6)
    rise = 2 * (best.cost - solved(deviance_residuals, [1, 1, 1, 1.0]).cost)
    assert [fit["tests"][0]["statistic"], fit["tests"][0]["p_value"]] == close([rise, stats.chi2.sf(rise, 1)], rel=1e-6)
    for position, row in enumerate(fit["coefficients"]):
        assert interval(row) == close(profile_interval(deviance_residuals, best.x, position, 0.95, True), rel=2e-6)


@pytest.mark.parametrize("shared", ["top,bottom", "all"])
def test_weights_from_the_fit_come_from_the_joint_fit(cli, shared):
    rows, places = (slice(None), np.arange(8)) if shared != "all" else (slice(32), [0, 1, 2, 2, 2, 3, 3, 3])
    y = (curves(TRUTH) * np.random.default_rng(8).normal(1, 0.05, len(X)))[rows]
    theta = TRUTH if shared != "all" else np.array([100, 5, 1, 1.0])
    for _ in range(40):
        sd = curves(theta[places])[rows]
        theta = solved(lambda free, sd=sd: (curves(free[places])[rows] - y) / sd, theta).x
    fit = fitted(cli, f"--share {shared} --weights 1/fitted^2 --ci wald", table(drug=GROUP[rows], x=X[rows], y=y))
    assert column(fit) == close(theta, rel=1e-6)


def test_profiles_of_counts_that_press_against_zero_take_few_passes(cli, monkeypatch):
    """If each fit of a group's own parameters begins from the joint minimum, they take 35,000."""
    rng, groups, x = np.random.default_rng(0), np.arange(4).repeat(24), np.tile(np.logspace(-2, 2, 8).repeat(3), 4)
    means = 30 / (1 + (10 ** rng.uniform(-0.5, 0.5, 4)[groups] / x) ** 2)
    data = table(g=groups, x=x, y=rng.negative_binomial(5, 5 / (5 + means)))
    calls, real = [], sharing.GroupedCurve.__call__
    monkeypatch.setattr(sharing.GroupedCurve, "__call__", lambda *args: calls.append(1) or real(*args))
    found = cli.json("fit --curve 4pl -x x -y y --by g --share top,bottom --family poisson", data)
    bottom = found["coefficients"][1]
    assert bottom["ci_low"] < 0 < bottom["estimate"]  # so its profile ends where some mean is 0
    assert 0 < len(calls) < 10_000
