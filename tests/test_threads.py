import threading
import time

import pytest

from fitcli import threads
from fitcli.threads import ordered_map, prompt_map


@pytest.fixture(params=[1, 2, 8])
def count(request, monkeypatch):
    monkeypatch.setattr(threads, "thread_count", lambda: request.param)
    return request.param


def slow_square(number):
    time.sleep(number * 7 % 5 / 5000)
    return number**2


def test_maps_that_feed_each_other_keep_the_order(count):
    assert list(ordered_map(slow_square, ordered_map(slow_square, range(60)))) == [n**4 for n in range(60)]


def test_a_map_may_run_inside_the_work_of_another(count):
    sums = ordered_map(lambda size: sum(ordered_map(slow_square, range(size))), range(12))
    assert list(sums) == [(n - 1) * n * (2 * n - 1) // 6 for n in range(12)]


def test_few_items_are_drawn_ahead(count):
    numbers = iter(range(1000))
    assert next(ordered_map(slow_square, numbers)) == 0
    assert next(numbers) <= 2 * count


def test_two_items_run_at_once(monkeypatch):
    monkeypatch.setattr(threads, "thread_count", lambda: 2)
    meeting = threading.Barrier(2, timeout=60)
    assert sorted(ordered_map(lambda _: meeting.wait(), "ab")) == [0, 1]


@pytest.mark.parametrize(("divisors", "error"), [([1, 2, 0, 4], ZeroDivisionError), ([1, 2], LookupError)])
@pytest.mark.parametrize("each", [ordered_map, prompt_map])
def test_the_earliest_fault_comes_after_the_results_before_it(count, each, divisors, error):
    def items():
        yield from divisors
        raise LookupError

    results = each(lambda divisor: 4 // divisor, items())
    assert [next(results), next(results)] == [4, 2]
    with pytest.raises(error):
        next(results)


def test_results_come_while_the_items_stall(count):
    seen = threading.Event()

    def items():
        yield from range(3)
        yield seen.wait(60)

    results = prompt_map(int, items())
    assert [next(results) for _ in range(3)] == [0, 1, 2]
    seen.set()
    assert list(results) == [1]
