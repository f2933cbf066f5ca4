import json
import os

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support import LINE, REFERENCE, close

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
        (VERSION_1.replace('"version": 1', '"version": 3'), "newer"),
        (VERSION_1.replace('"log"', '"__import__"'), "damaged"),
        (VERSION_1.replace("3.99036", "4.99036"), "disagree"),
    ],
    ids=range(7),
)
def test_a_damaged_or_newer_model_is_refused(cli, text, words):
    cli.write(text, "m.json")
    assert words in cli.error(QUESTION)


@given(
    st.sampled_from(sorted(json.loads(VERSION_1))),
    st.sampled_from([None, 0, -1.5, "a", [], {}, [[]], [{}], {"x": []}, True]),
)
def test_no_value_of_any_key_gives_a_traceback(cli, key, value):
    cli.write(json.dumps(json.loads(VERSION_1) | {key: value}), "m.json")
    outcome = cli(QUESTION)
    assert outcome.code == 0 or "error: " in outcome.err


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


RELEASED = [json.loads(line) for line in (REFERENCE / "models-v1" / "predictions.jsonl").read_text().splitlines()]


@pytest.mark.parametrize("released", RELEASED, ids=lambda released: released["model"])
def test_a_version_1_model_predicts_as_its_release_did(cli, released):
    folder = REFERENCE / "models-v1"
    interval = f"--interval {released['interval']}" if released["interval"] else ""
    found = cli.json(f"predict {folder / released['model']}.json {interval}", folder / "rows.csv")["predictions"]
    for row, expected in zip(found, released["predictions"], strict=False):
        assert row == {
            key: value if isinstance(value, str) else close(value, 1e-13, 1e-13) for key, value in expected.items()
        }
