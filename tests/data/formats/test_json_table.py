"""JSON lines, and arrays of objects."""

import gzip
import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fitcli.data.formats import json_table
from fitcli.errors import DataError
from tests.data.tables import days, echoed, levels, numbers, opened
from tests.support import close, column, process

pytestmark = pytest.mark.usefixtures("cli")
FORMS = {
    "lines": lambda records: "".join(json.dumps(record) + "\n" for record in records),
    "lines with blanks": lambda records: "\r\n\r\n".join(map(json.dumps, records)),
    "array": json.dumps,
    "indented array": lambda records: json.dumps(records, indent=1),
    "as jq prints": lambda records: "\n".join(json.dumps(record, indent=2) for record in records),
}


def read(text, **options):
    Path("data").write_text(text, "utf-8")
    return opened("data", **options)


@given(
    st.lists(
        st.tuples(
            st.none() | st.integers(-(10**18), 10**18) | st.floats(allow_nan=False, allow_infinity=False),
            st.text('{}[]",:\\\né ', max_size=5),
            st.booleans(),
        ),
        min_size=2,
    ),
    st.sampled_from(sorted(FORMS)),
    st.sampled_from([None, 7, 200]),
)
def test_every_form_gives_the_same_rows(rows, form, size):
    records = [{"note": note, "req": {"x": str(x) if quoted and isinstance(x, int) else x}} for x, note, quoted in rows]
    text = FORMS[form](records)
    assert numbers(read(text, block_bytes=size), "req.x") == [x if x is None else float(x) for x, _, _ in rows]
    assert echoed(read(text, block_bytes=size))["note"] == [note for _, note, _ in rows]


@pytest.mark.parametrize("form", FORMS)
def test_from_a_pipe(form):
    records = [{"x": x, "y": y} for x, y in ((0, 1), (1, 3.0), (3, "3"), (4, 5))]
    assert column(process("fit --format json", FORMS[form](records).encode()).json) == close([1.4, 0.8])


def test_values_of_each_type():
    text = (
        '{"t": "2024-01-02", "ok": true, "tags": ["a"], "id": 9007199254740993, "g": "NA", "x": NaN}\n'
        '{"t": null, "ok": false, "tags": [], "id": 9007199254740992, "g": null, "x": 1.125}\n'
    )
    assert numbers(read(text), "t") == [days(2024, 1, 2), None]
    assert numbers(read(text, decimal=","), "x") == [None, 1.125]
    assert levels(read(text), "id") == ["9007199254740993", "9007199254740992"]
    assert levels(read(text), "g") == ["NA", None]
    assert [echoed(read(text))[name] for name in ("ok", "tags")] == [["true", "false"], ['["a"]', "[]"]]


EARLY = '{"x": 1, "z": null}\n' * 3000
LATE = EARLY + '{"x": 2, "late": {"v": 5}, "z": "2024-01-02"}\n' + EARLY


def test_keys_and_values_that_start_late():
    assert [each.name for each in read(LATE, block_bytes=4096).columns.all] == ["x", "z", "late.v"]
    assert numbers(read(LATE, block_bytes=4096), "z")[3000] == days(2024, 1, 2)


@pytest.mark.parametrize("pack", [bytes, gzip.compress], ids=["read again", "kept on disk"])
def test_a_key_beyond_the_look_ahead_is_searched_for(monkeypatch, pack):
    monkeypatch.setattr(json_table, "LOOK_AHEAD_BYTES", 1)
    Path("data").write_bytes(pack(LATE.encode()))
    table = opened("data", block_bytes=4096)
    assert table.columns.named("late.v") is None
    assert table.columns.find_late("never") is None
    assert numbers(table, "late.v") == [*[None] * 3000, 5, *[None] * 3000]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('{"x": 1}\n\n{"x": 2}\n{"x": \n', "line 4 is not valid JSON"),
        ('{"x": 1}\n{"x": 2}\nnull\n{"x": 3}\n', "line 3 is JSON, but not an object"),
        ('{"x": 1}\n{"x": 2}\n{"x": "many"}\n', 'line 3, column "x": "many"'),
        ('{"x": 1}\n{"x": 2}\n{"x": [3]}\n', 'line 3, column "x"'),
        ('[\n{\n"x": 1\n},\n{"x": 2},\n{"x": "many"}]', 'line 6, column "x"'),
        ('[{"x": 1},\n{"x": 2},\n{"x"', "line 3 is not valid JSON"),
        ('[{"x": 1},\n{"x": 2},\n', "cut off"),
        ('{"rows": [{"x": 1}, {"x": 2}]}', "one JSON object"),
        ("[]", "no rows"),
    ],
)
def test_errors_name_the_line(text, words):
    with pytest.raises(DataError, match=words):
        numbers(read(text), "x")


def test_damaged_lines_are_counted_when_skipped():
    table = read('{"x": 1}\nstarting up\n{"x": 2}\n{"x"', skip_bad_rows=True)
    blocks = list(table.scan(["x"], [], lambda block: block))
    assert [value for block in blocks for value in block.numbers[0]] == [1, 2]
    assert sum(block.ragged for block in blocks) == 2


@pytest.mark.parametrize("settings", ['{"rate": 5}', '{\n "rate": 5\n}'])
def test_settings_in_json_above_a_csv(settings):
    assert numbers(read(settings + "\nx,y\n1,2\n3,4\n"), "x") == [1, 3]


@pytest.mark.parametrize("form", FORMS)
def test_a_banner_is_refused_or_skipped(form):
    text = "starting up\n" + FORMS[form]([{"x": 1}, {"x": 2}, {"x": 3}])
    with pytest.raises(DataError, match=r"line [123] is not valid JSON"):
        numbers(read(text), "x")
    assert numbers(read(text, skip=1), "x") == [1, 2, 3]


@given(st.sampled_from(sorted(FORMS)), st.integers(12, 90), st.sampled_from([*'{}[]",:\\\n x', "", "null"]))
def test_a_changed_byte_gives_rows_or_a_clear_error(form, place, letter):
    text = FORMS[form]([{"x": 1, "a": {"b": "c"}}] * 4)
    try:
        found = numbers(read(text[:place] + letter + text[place + 1 :]), "x")
    except DataError as error:
        assert str(error).startswith("data")
    else:
        assert set(found) <= {1, None}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("half", ["\ud83d", "\ude00"])
def test_half_an_emoji_fails_nothing(cli, form, half):
    records = [{"note": f"cut {half}", half: [half], "x": x, "y": y} for x, y in ((0, 1), (1, 3), (3, 3), (4, 5))]
    assert cli.estimates("--save m.json", FORMS[form](records)) == close([1.4, 0.8])
    assert cli("predict m.json data.csv --format csv").out.count("cut ") == 4
    assert cli.json("predict m.json data.csv")
