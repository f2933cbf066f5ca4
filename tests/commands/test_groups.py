import numpy as np
import pytest

from tests.support import REFERENCE, SAMPLES, close, column, table

LINES = (REFERENCE / "survey.csv").read_text().splitlines(keepends=True)


def known(metrics):
    return {key: value for key, value in metrics.items() if value is not None}


@pytest.mark.parametrize(
    "options",
    [
        "-y y -x poly(x,2)+cat(k) --weights w",
        "-y y -x x --l2 2",
        "-y y -x x+z --robust",
        "-y y -x x --method gd",
        "-y won -x x --family logistic",
    ],
)
def test_each_group_has_the_fit_of_its_own_rows(cli, options):
    groups = cli.json(f"fit {options} --by city", "".join(LINES))["groups"]
    assert [group["group"] for group in groups] == ["Lima", "Oslo", "Rome"]
    for group in groups:
        alone = cli.json(f"fit {options}", LINES[0] + "".join(line for line in LINES if group["group"] in line))
        assert known(group["metrics"]) == close(known(alone["metrics"]), 1e-9)
        for field in ("estimate", "std_error", "p_value"):
            assert np.allclose(
                *(np.array(column(fit, field), float) for fit in (group, alone)), 1e-9, 0, equal_nan=True
            )


def test_many_uneven_groups_far_apart(cli):
    random = np.random.default_rng(0)
    group = random.zipf(1.3, 200_000) % 700
    x, noise = random.normal(size=(2, len(group))).round(3)
    y = (group * x + noise).round(3)
    found = cli.json("fit --by g", table(g=group, x=x + 1e9 * (group % 2), y=y))["groups"]
    assert [int(each["group"]) for each in found] == sorted(set(group))
    for each in found[::25]:
        rows, offset = group == int(each["group"]), 1e9 * (int(each["group"]) % 2)
        assert column(each)[1] == close(np.polyfit((x[rows] + offset) - offset, y[rows], 1)[0], 1e-9)


def test_a_degenerate_group_stops_no_other(cli):
    groups = cli.json("fit --by g", "g,x,y\na,0,1\na,1,3\nb,2,2\nc,1,\na,3,3\na,4,5\na,,1\n")["groups"]
    assert [(g["status"], g["rows"], g["rows_dropped"]) for g in groups] == [
        ("converged", 4, 1),
        ("degenerate", 1, 0),
        ("degenerate", 0, 1),
    ]
    assert [column(group) for group in groups] == [close([1.4, 0.8]), [2, None], []]


def test_groups_are_the_same_within_a_small_memory_budget(cli, monkeypatch):
    random = np.random.default_rng(0)
    data = table(
        g=random.integers(12, size=90_000).clip(0, 4),
        x=random.integers(99, size=90_000),
        y=random.integers(2, size=90_000),
    )
    roomy = cli.json("fit --by g --family logistic", data)["groups"]
    monkeypatch.setenv("FITCLI_MEMORY_MB", "0")
    for before, after in zip(roomy, cli.json("fit --by g --family logistic data.csv")["groups"], strict=True):
        assert column(after) == close(column(before), 1e-9)


def test_versions_stay_apart_but_not_in_silence(cli):
    found = cli.json("fit --by v -x x", "v,x,y\n3.1,1,1\n3.1,2,2\n3.10,1,4\n3.10,2,9\n4,1,1\n4.0,2,3\n")
    assert [group["group"] for group in found["groups"]] == ["3.1", "3.10", "4"] and "kept apart" in found["notices"][0]


def test_a_group_without_the_baseline_is_flagged(cli):
    first, second = cli.json("fit --by g -x c", "g,c,y\nA,p,1\nA,q,2\nA,r,4\nB,q,1\nB,r,7\n")["groups"]
    assert (first["status"], second["status"]) == ("converged", "degenerate") and "baseline" in second["notices"][0]


def test_logistic_groups_have_their_own_status(cli):
    data = table(g=list("aaaabbbbcc"), x=[1, 2, 3, 4, 1, 2, 3, 4, 1, 2], y=[0, 1, 0, 1, 0, 0, 1, 1, 1, 1])
    groups = cli.json("fit --by g --family logistic", data)["groups"]
    assert [group["status"] for group in groups] == ["converged", "separated", "degenerate"]


def test_anscombe_has_one_line_and_four_pictures(cli):
    rows = cli("fit --by set --format csv", SAMPLES / "anscombe.csv").out.splitlines()
    assert [float(row.split(",")[2]) for row in rows[1:]] == close([3, 0.5] * 4, 1e-3)
    header, *lines = (SAMPLES / "anscombe.csv").read_text().splitlines(keepends=True)
    first_lines = []
    for start in range(0, 44, 11):
        screen = cli("fit --plot residuals,qq", header + "".join(lines[start : start + 11])).out
        first_lines.append(screen.partition("Cook's distance\n")[2].split()[0])
    assert first_lines[2:] == ["4", "9"]  # the outlier of set III, and the lone x of set IV
