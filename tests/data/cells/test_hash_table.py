import random

from hypothesis import given
from hypothesis import strategies as st

from fitcli.data.cells.labels import TextTable
from fitcli.data.cells.shapes import binary_list


def check_against_a_dict(batches):
    table, expected = TextTable(), {}

    def numbered(texts):
        texts = [text.rstrip(b" ") for text in texts]
        assert not expected.keys() & texts, "a text was asked about twice"
        return [expected.setdefault(text, len(expected)) for text in texts]

    for batch in batches:
        found = table.look_up(binary_list([b"passed over", *batch])[1:], numbered)
        assert found.tolist() == [expected[text] for text in batch]


TEXTS = st.lists(st.sampled_from([b"a", b"\0", b"\xff", b"12345678", b" b"]), max_size=6).map(b"".join)


@given(st.lists(st.lists(TEXTS, unique=True)))
def test_texts_of_any_bytes_and_lengths_stay_apart(batches):
    check_against_a_dict(batches)


def test_many_similar_texts_stay_apart_as_the_table_grows():
    texts = [form % count for count in range(20_000) for form in (b"%d", b"customer-%012d")]
    check_against_a_dict(random.Random(seed).sample(texts, 5000) for seed in range(12))
