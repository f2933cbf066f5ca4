import numpy as np
import pytest

from fitcli.dataset.accumulators import RUN_ROWS
from fitcli.errors import DataError, UsageError
from tests.dataset.support import dataset_of, design, field
from tests.support import close, table

RIDES = "x,mode\n1,car\n2,Bus\n3,walk\n4,bus\n5,CAR\n"


def ys(dataset):
    return field(dataset, lambda batch: batch.y).tolist()


@pytest.fixture
def small_pages(monkeypatch):
    for name in ("PAGE_NUMBERS", "KEPT_PAGE_NUMBERS", "SORTED_PAGE_NUMBERS"):
        monkeypatch.setattr(f"fitcli.dataset.pages.{name}", 2048)


def test_many_classes_are_numbered_in_sorted_order(tmp_path):
    dataset = dataset_of(tmp_path, RIDES, target_kind="many classes")
    assert (dataset.classes, ys(dataset)) == (("Bus", "car", "walk"), [1, 0, 2, 0, 1])


def test_one_class_against_the_rest_is_replayed_on_classes_never_seen(tmp_path):
    dataset = dataset_of(tmp_path, RIDES, target_kind="two classes", positive="car")
    assert (dataset.classes, ys(dataset)) == (("not car", "car"), [1, 0, 0, 0, 1])
    again = dataset_of(tmp_path, "x,mode\n1,tram\n2,Car\n", target_kind="two classes", like=dataset.learned)
    assert (again.classes, ys(again)) == (dataset.classes, [0, 1])


def test_a_third_class_or_an_unknown_positive_is_refused(tmp_path):
    with pytest.raises(DataError, match=r"line 4.*third class"):
        dataset_of(tmp_path, RIDES, target_kind="two classes")
    with pytest.raises(UsageError, match="tram"):
        dataset_of(tmp_path, RIDES, target_kind="two classes", positive="tram")
    with pytest.raises(DataError, match="limit of 100 classes"):
        dataset_of(tmp_path, table(x=range(101), y=range(101)), target_kind="many classes")


def test_trials_turn_successes_into_weighted_shares(tmp_path):
    text = "x,n,w,y\n1,4,2,1\n2,0,1,0\n3,10,3,10\n"
    dataset = dataset_of(tmp_path, text, trials="n", weights="w", target_kind="two classes", sample=True)
    for batch in (dataset.rows(dataset.encodings[0]).fetch(0), dataset.sample(dataset.encodings[0])[1]):
        assert (batch.y.tolist(), batch.weights.tolist(), batch.roles["trials"].tolist()) == (
            [0.25, 1],
            [8, 30],
            [4, 10],
        )
    assert (dataset.tally.dropped, dataset.counts.weight.tolist()) == (1, [38])


@pytest.mark.parametrize(
    ("row", "words"), [("3,4", "more successes"), ("0,1", "more successes"), ("-3,0", "negative"), ("9,0.3", "share")]
)
def test_impossible_successes_are_refused_by_line(tmp_path, row, words):
    text = f"x,n,y\n1,4,1\n2,{row}\n"
    with pytest.raises(DataError, match=f"line 3: .*{words}"):
        dataset_of(tmp_path, text, trials="n")
    assert dataset_of(tmp_path, text, trials="n", skip_bad_rows=True).tally.unreadable == 1


def test_a_negative_count_is_refused_by_line(tmp_path):
    with pytest.raises(DataError, match="line 3: a count can't be negative"):
        dataset_of(tmp_path, "x,y\n1,0\n2,-1\n", target_kind="count")


def test_the_offset_stays_apart_in_rows_and_leaves_the_cross_products_target(tmp_path):
    dataset = dataset_of(tmp_path, "x,o,y\n1,1,5\n2,3,7\n", offset="2*o", intercept=False)
    assert (ys(dataset), field(dataset, lambda batch: batch.x.offset).tolist()) == ([5, 7], [2, 6])
    assert dataset.gram(dataset.encodings[0]).xy.hi.tolist() == [[1 * 3 + 2 * 1]]


def test_clusters_have_no_limit(tmp_path):
    firms = [f"f{row // 2}" for row in range(8000)]
    dataset = dataset_of(tmp_path, table(firm=firms, x=range(8000), y=range(8000)), cluster="firm")
    assert len(dataset.role_levels["cluster"][0].names) == 4000
    assert field(dataset, lambda batch: batch.roles["cluster"][0]).tolist() == [row // 2 for row in range(8000)]


@pytest.mark.parametrize(("y", "is_binary"), [([0, 1, 1], True), ([0, 0.5, 1], False), ([0, 1, 2], False)])
def test_a_target_of_zeros_and_ones_is_noticed(tmp_path, y, is_binary):
    assert dataset_of(tmp_path, table(x=[1, 2, 3], y=y), block_bytes=8).is_target_binary == is_binary


def test_groups_have_their_own_ranges_and_origins(tmp_path, small_pages):
    groups, x = np.arange(3000) // 1000, np.arange(3000.0)
    dataset = dataset_of(tmp_path, table(g=groups, x=x, y=-x), by="g", rows=False, group_ranges=True, sample=True)
    assert dataset.group_ranges(1) == {"x": (1000, 1999), "y": (-1999, -1000)}
    assert (dataset.ranges["x"], dataset.target_range) == ((0, 2999), (-2999, 0))
    values, batch = dataset.sample(dataset.encodings[0])
    assert dataset.sample_groups().tolist() == (values[0] // 1000).tolist()
    assert batch.x.dense[1].tolist() == (values[0] % 1000).tolist()
    assert list(dataset.transform(dataset.encodings[0], group=2).origins.values()) == [2000]


@pytest.mark.parametrize("rows", [5, 4100])
def test_the_tail_run_is_the_last_rows_in_order(tmp_path, small_pages, rows):
    dataset = dataset_of(tmp_path, table(x=range(rows), y=range(rows)), rows=False, run=True, block_bytes=3000)
    assert dataset.tail_run(dataset.encodings[0], slice(0, 1)).y.tolist() == list(range(rows))[-RUN_ROWS:]


def test_only_what_the_plan_asks_for_is_kept(tmp_path):
    dataset = dataset_of(tmp_path, "x,y\n1,a\n2,b\n", gram=False, rows=False)
    assert (dataset.gram(dataset.encodings[0]), dataset.rows(dataset.encodings[0])) == (None, None)


def test_rows_for_few_passes_go_to_disk_unchanged(tmp_path, small_pages, monkeypatch):
    dataset = dataset_of(tmp_path, table(x=range(3000), y=range(3000)), few_passes=True)
    assert ys(dataset) == list(range(3000))
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path / "absent"))
    with pytest.raises(DataError, match="temporary file"):
        dataset_of(tmp_path, table(x=range(3000), y=range(3000)), few_passes=True)


def test_a_learned_encoding_is_replayed(tmp_path):
    wording = {"features": ("x + cat(g, base=b)",)}
    learned = dataset_of(tmp_path, "g,x,y\na,1,1\nb,2,2\nc,3,4\n", **wording).learned
    again = dataset_of(tmp_path, "g,x,y\nc,50,1\nc,60,2\n", like=learned, **wording)
    assert design(again) == {"intercept": [1, 1], "x": [50, 60], "g[a]": [0, 0], "g[c]": [1, 1]}
    assert field(again, lambda batch: batch.x.dense[1]).tolist() == [48, 58]
    assert again.encodings[0].columns_of == [[1], [2, 3]]


def test_the_kept_first_rows_are_those_that_the_cross_products_sum(tmp_path):
    random = np.random.default_rng(1)
    text = table(b=[*"pq"] * 15, g=[*"rst"] * 10, x=random.normal(size=30), w=range(1, 31), y=random.normal(size=30))
    dataset = dataset_of(tmp_path, text, features=("x*g",), weights="w", by="b")
    gram = dataset.gram(dataset.encodings[0])
    rows = gram.kept.fetch()
    for group in (0, 1):
        factor = rows.factor().hi[:, rows.cells == group]
        assert factor @ factor.T == close(gram.products.hi[group], abs=1e-12)


def test_time_stamps_a_microsecond_apart_keep_their_spacing(tmp_path):
    text = table(t=[f"2026-03-01T12:00:00.00000{step}" for step in range(5)], y=range(5))
    dataset = dataset_of(tmp_path, text, degree=2)
    columns = field(dataset, lambda batch: batch.x.dense)
    assert np.diff(columns[1]) == close([1 / 86_400e6] * 4, 1e-6)  # one double alone is off by a quarter
    assert columns[2] == close(columns[1] ** 2)
    assert not dataset.encodings[0].basis(dataset.origins).offsets.any()


def test_dropped_rows_name_their_columns(tmp_path):
    dataset = dataset_of(tmp_path, "a,b,y\n1,,1\n2,,\n3,1,2\n4,2,3\n")
    assert dataset.notices == ["dropped 2 rows with a missing value in b (2), y (1)"]


def test_bad_cells_in_a_default_feature_suggest_leaving_it_out(tmp_path):
    text = table(x=range(12), ticket=[*range(8), *["PC 17"] * 4], y=range(12))
    with pytest.raises(DataError, match="line 10") as by_default:
        dataset_of(tmp_path, text)
    with pytest.raises(DataError, match="line 10") as by_name:
        dataset_of(tmp_path, text, features=("x + ticket",))
    assert "leave it out" in by_default.value.hint and "--skip-bad-rows" not in by_default.value.hint
    assert "leave it out" not in by_name.value.hint


def test_a_difference_of_time_stamps_is_exact(tmp_path):
    stamps = [f"2026-03-01T12:00:00.00{step}" for step in (0, 1, 3, 7)]
    dataset = dataset_of(tmp_path, table(a=stamps[:-1], b=stamps[1:], y=[1, 2, 3]), features=("I((b - a)*86400e3)",))
    assert design(dataset)["I((b - a)*86400000)"] == close([1, 2, 4], 1e-7)
