import json
import os

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import fitcli
from fitcli.fitting.model_file import checksum
from tests.support import LINE, REFERENCE, close, table

VERSION_1 = (REFERENCE / "models-v1" / "original.json").read_text()
QUESTION = "predict m.json --at x=3 --at city=Rome --at k=5 --at w=2 --interval prediction"


def test_a_version_1_model_still_opens(cli):
    cli.write(VERSION_1, "m.json")
    # R: predict(lm(y ~ x * city + log(k), d, weights = w), new, interval = "prediction", weights = 2)
    assert list(cli.json(QUESTION)["predictions"][0].values()) == close(
        [7.85331707971511, 6.19457849914571, 9.51205566028452]
    )


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (VERSION_1[:300], "damaged"),
        ("", "not a fitcli model"),
        (LINE, "not a fitcli model"),
        ('{"cost": 1}', "not a fitcli model"),
        (VERSION_1.replace('"version": 1', '"version": 4'), "newer"),
        (VERSION_1.replace('"log"', '"__import__"'), "damaged"),
        (VERSION_1.replace("3.99036", "4.99036"), "disagree"),
    ],
    ids=range(7),
)
def test_a_damaged_or_newer_model_is_refused(cli, text, words):
    cli.write(text, "m.json")
    assert words in cli.error(QUESTION)


@pytest.mark.parametrize("failure", ["diverged", "bad cell", "full disk"])
def test_a_failure_leaves_the_earlier_model_whole(cli, monkeypatch, failure):
    def no_room(descriptor):
        raise OSError(28, "No space left on device")

    cli.write(VERSION_1, "m.json")
    if failure == "full disk":
        monkeypatch.setattr(os, "fsync", no_room)
    outcome = cli(
        "fit --save m.json" + " --alpha 9" * (failure == "diverged"), LINE + "5,x\n" * (failure == "bad cell")
    )
    assert outcome.code in (1, 3)
    assert (cli.folder / "m.json").read_text() == VERSION_1
    assert sorted(os.listdir()) == ["data.csv", "m.json"]


@pytest.mark.parametrize("options", ["--save data.csv", "--trace ./data.csv", "--save link.csv", "--save a --trace a"])
def test_no_output_overwrites_an_input_or_another_output(cli, options):
    os.link(cli.write(LINE), "link.csv")
    cli.error(f"fit data.csv {options}", code=2)
    assert (cli.folder / "data.csv").read_text() == LINE


V1, V2 = REFERENCE / "models-v1", REFERENCE / "models-v2"
RELEASED = [
    pytest.param(folder, released, id=f"{folder.name}/{released['model']}")
    for folder in (V1, V2)
    for released in map(json.loads, (folder / "predictions.jsonl").read_text().splitlines())
]


@pytest.mark.parametrize(("folder", "released"), RELEASED)
def test_a_released_model_predicts_as_its_release_did(cli, folder, released):
    interval = f"--interval {released['interval']}" if released["interval"] else ""
    rows = folder / released.get("rows", "rows.csv")
    found = cli.json(f"predict {folder / released['model']}.json {interval}", rows)["predictions"]
    for row, expected in zip(found, released["predictions"], strict=False):
        assert row == {
            key: value if isinstance(value, str) else close(value, 1e-13, 1e-13) for key, value in expected.items()
        }


FROM_R = json.loads((V2 / "expected.json").read_text())


@pytest.mark.parametrize("is_fresh", [False, True], ids=["as released", "fitted now"])
@pytest.mark.parametrize("kind", FROM_R)
def test_each_kind_of_model_predicts_as_r_does(cli, kind, is_fresh):
    case = FROM_R[kind]
    if is_fresh:
        cli.json(f"fit {case['options']} --save m.json", V2 / "rows.csv")
    found = fitcli.load("m.json" if is_fresh else V2 / f"{kind}.json").predict(
        V2 / "rows.csv", interval=case["interval"]
    )
    assert found.columns.keys() == case["columns"].keys()
    for name, expected in case["columns"].items():
        values = found[name][[0, 4, 10]]
        if kind == "duration":
            assert (values / np.timedelta64(1, "s")).tolist() == close(expected, abs=1e-6)
        else:
            assert values.tolist() == (expected if name == "class" else close(expected, 1e-6, 1e-6))


def places(value, path=()):
    """The path to every value inside a document."""
    inner = value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    return [found for key, item in inner for found in [(*path, key), *places(item, (*path, key))]]


@st.composite
def edited(draw, files):
    """A model's file, and its document with one value replaced."""
    file = draw(st.sampled_from(files))
    holder = document = json.loads(file.read_text())
    *path, last = draw(st.sampled_from(places(document)))
    for key in path:
        holder = holder[key]
    holder[last] = draw(st.sampled_from([None, 0, 1, -1.5, 1e300, "a", "x", [], {}, [[]], [{}], {"x": []}, True]))
    return file, document


def predicted(cli, model, folder):
    return cli(f"predict {model} --interval confidence --format json", folder / "rows.csv")


V2_FILES = [V2 / f"{kind}.json" for kind in FROM_R]


@given(edited(V2_FILES))
def test_no_edit_changes_a_prediction_unnoticed(cli, edit):
    file, document = edit
    found = predicted(cli, cli.write(json.dumps(document), "m.json"), V2)
    assert found == predicted(cli, file, V2) or (found.code == 1 and "m.json" in found.err)


@given(edited([*V2_FILES, *sorted(V1.glob("*.json"))]))
def test_no_value_gives_a_traceback_even_under_a_matching_checksum(cli, edit):
    file, document = edit
    if "checksum" in document:
        document["checksum"] = checksum(document)
    found = predicted(cli, cli.write(json.dumps(document), "m.json"), file.parent)
    assert found.code == 0 or "error: " in found.err


@pytest.mark.parametrize("kind", ["curve", "groups", "duration"])
def test_a_model_survives_being_written_again_as_jq_would(cli, kind):
    def shortest(text):
        return int(float(text)) if float(text).is_integer() else float(text)

    document = json.loads((V2 / f"{kind}.json").read_text(), parse_float=shortest) | {"note": "mine"}
    cli.write(json.dumps(document, sort_keys=True, indent="\t"), "m.json")
    assert predicted(cli, "m.json", V2) == predicted(cli, V2 / f"{kind}.json", V2)


@pytest.mark.parametrize(
    ("name", "key", "change"),
    [
        ("sigma", "weights", lambda weights: weights | {"is_sigma": "z"}),
        ("sigma", "weights", lambda weights: weights | {"is_sigma": False}),
        ("weights", "weights", lambda weights: weights | {"is_sigma": True}),
        ("sigma", "covariance_root", lambda root: np.transpose(root).tolist()),
        ("log-target", "covariance_root", lambda root: (2 * np.array(root)).tolist()),
        ("date-target", "covariance_root", lambda root: (np.array(root) * [1, 0.1]).tolist()),
        ("log-target", "covariance_root", lambda root: [row[:1] for row in root]),
        ("log-target", "uncertainty", lambda given: given | {"residual_variance": 9.0}),
        ("log-target", "uncertainty", lambda given: given | {"degrees_of_freedom": 99}),
        ("logistic", "covariance_root", lambda root: [root[0], [0, 0]]),
        ("logistic", "covariance_root", lambda root: [root[0], [True, 1.0]]),
        ("logistic", "family", lambda family: "poisson"),
    ],
    ids=range(12),
)
def test_a_version_1_model_whose_keys_disagree_is_refused(cli, name, key, change):
    document = json.loads((V1 / f"{name}.json").read_text())
    cli.write(json.dumps(document | {key: change(document[key])}), "m.json")
    assert "damaged" in cli.error("predict m.json", V1 / "rows.csv")


def test_the_keys_that_scripts_read_are_kept(cli):
    rows = "day,won\n2026-01-01,no\n2026-01-02,yes\n2026-01-03,no\n2026-01-04,yes\n"
    cli.json("fit --family logistic --na never --save m.json", rows)
    document = json.loads((cli.folder / "m.json").read_text())
    assert document["classes"] == {"negative": "no", "positive": "yes"}
    assert (document["dates"], document["missing"]) == (["day"], ["never"])


def test_each_group_of_a_dated_exponential_keeps_its_own_first_day(cli):
    steps = np.tile(np.arange(12), 2)
    days = np.datetime64("2024-01-01") + (steps + np.repeat([0, 40], 12)).astype("m8[D]")
    y = 5 * np.exp(-0.3 * steps) + 1
    cli.write(table(day=days.astype(str), g=np.repeat(["a", "b"], 12), y=y), "days.csv")
    cli.json("fit days.csv -x day --by g --curve exponential --save m.json")
    assert [row["prediction"] for row in cli.json("predict m.json days.csv")["predictions"]] == close(list(y), 1e-8)
