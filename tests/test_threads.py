import itertools
import os
import threading
import time

import numpy as np
import pytest

from fitcli import container, threads
from fitcli.data.spool import memory_budget
from fitcli.threads import ordered_map, prompt_map, working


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


@pytest.mark.parametrize("each", [ordered_map, prompt_map])
def test_no_thread_outlives_its_call_though_a_map_is_left_unfinished(count, each):
    before = set(threading.enumerate())
    with working():
        results = each(slow_square, itertools.count())
        assert [next(results) for _ in range(5)] == [0, 1, 4, 9, 16]
        assert set(threading.enumerate()) - before or count == 1
    assert not set(threading.enumerate()) - before


def test_an_interrupt_frees_a_helper_that_waits_for_the_interrupted_task(monkeypatch):
    monkeypatch.setattr(threads, "thread_count", lambda: 2)
    before, helper_is_busy, interrupted = set(threading.enumerate()), threading.Event(), threading.Event()

    def inner(item):
        if item == "second":
            interrupted.set()
            raise KeyboardInterrupt
        helper_is_busy.set()
        interrupted.wait(60)

    def outer(_):
        if threading.current_thread() in before:
            helper_is_busy.wait(60)
            list(ordered_map(str, "a"))  # while it waits for this, the caller takes the helper's second task
        else:
            list(ordered_map(inner, ["first", "second"]))

    with pytest.raises(KeyboardInterrupt), working():
        list(ordered_map(outer, "ab"))
    assert not set(threading.enumerate()) - before


def test_the_work_is_done_where_no_thread_may_start(monkeypatch):
    def refuse(thread):
        raise RuntimeError("can't start new thread")

    monkeypatch.setattr(threads, "thread_count", lambda: 4)
    monkeypatch.setattr(threading.Thread, "start", refuse)
    assert list(ordered_map(slow_square, range(9))) == [n**2 for n in range(9)]


def test_helpers_raise_no_numpy_warning(monkeypatch):
    monkeypatch.setattr(threads, "thread_count", lambda: 2)
    meeting = threading.Barrier(2, timeout=60)
    with np.errstate(all="raise"), working():
        assert list(ordered_map(lambda _: (meeting.wait(), np.geterr()["over"])[1], "ab")) == ["ignore", "ignore"]


V1, V2 = "4:memory:/a/b\n2:cpu,cpuacct:/a/b\n1:name=systemd:/\n", "0::/a/b\n"
PERIOD = {"cpu/cpu.cfs_period_us": 100000}


@pytest.mark.parametrize(
    ("membership", "files", "cores", "megabytes"),
    [
        (None, {}, 6, 256),
        (V2, {"a/b/cpu.max": "max 100000", "a/b/memory.max": "max"}, 6, 256),
        (V2, {"a/b/cpu.max": "150000 100000"}, 2, 256),
        (V2, {"a/b/cpu.max": "1000 100000"}, 1, 256),
        (V2, {"a/b/cpu.max": "6400000 100000"}, 6, 256),
        (V2, {"a/b/cpu.max": "400000 100000", "a/cpu.max": "300000 100000", "c/cpu.max": "1000 100000"}, 3, 256),
        (V2, {"a/memory.max": 1 << 30, "a/b/memory.high": 512 << 20}, 4, 64),
        ("0::/\n", {"memory.max": 96 << 20}, 1, 12),
        (V1, PERIOD | {"cpu/cpu.cfs_quota_us": -1, "memory/memory.limit_in_bytes": 9223372036854771712}, 6, 256),
        # Docker mounts the container's own group at the top, under the host's name for it.
        (V1, PERIOD | {"cpu/cpu.cfs_quota_us": 200000, "memory/memory.limit_in_bytes": 1 << 30}, 2, 128),
        (V1 + "0::/\n", {"memory/a/b/memory.limit_in_bytes": 384 << 20}, 3, 48),
    ],
)
def test_the_limits_of_a_container(tmp_path, monkeypatch, membership, files, cores, megabytes):
    for name, content in (files | ({"cgroup": membership.strip()} if membership else {})).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{content}\n")
    monkeypatch.setattr(container, "MEMBERSHIP", str(tmp_path / "cgroup"))
    monkeypatch.setattr(container, "MOUNT", str(tmp_path))
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: range(6), raising=False)
    monkeypatch.delenv("FITCLI_MEMORY_MB", raising=False)
    assert (threads.thread_count.__wrapped__(), memory_budget()) == (cores, megabytes << 20)
