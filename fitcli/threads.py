"""Work spread over the cores, with results in the order given and a bounded number in flight.

There is one busy thread for each core, however many maps feed each other: they share the helpers, and a
caller that would wait for a result does some of the work instead.
"""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from itertools import count
from queue import Empty, PriorityQueue, Queue, SimpleQueue
from typing import Any, NamedTuple, TypeVar

import numpy as np

Item = TypeVar("Item")
Result = TypeVar("Result")

MOST_THREADS = 8  # each holds a few blocks, so this bounds the memory on a large machine

_tickets = count()


class _Task(NamedTuple):
    rank: tuple[int, int]  # a map begins before those that feed it, so its tasks go first and nothing piles up
    work: Callable[[Any], Any]
    item: list[Any]  # emptied by the run, to free it
    outcome: SimpleQueue[tuple[Any, Exception | None]]

    def run(self) -> None:
        try:
            self.outcome.put((self.work(self.item.pop()), None))
        except Exception as error:
            self.outcome.put((None, error))


@cache
def thread_count() -> int:
    usable = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(usable or 1, MOST_THREADS)


_tasks: PriorityQueue[_Task] = PriorityQueue()
_helpers: list[threading.Thread] = []


def _help() -> None:
    set_up_numpy()
    while True:
        _tasks.get().run()


def _start_helpers() -> None:
    # A free block this large tells glibc to keep freed memory, rather than fault it in again for each item.
    np.empty(30 << 20, np.uint8)
    while len(_helpers) < thread_count() - 1:
        _helpers.append(helper := threading.Thread(target=_help, daemon=True))
        helper.start()


def set_up_numpy() -> None:
    """For the calling thread, or inside an `np.errstate` until that ends."""
    np.seterr(all="ignore")  # NaN and infinity are part of the arithmetic here; each is checked for where it matters
    np.setbufsize(1024)  # numpy copies rows shorter than its buffer, which triples the time for a wide table


@contextmanager
def working() -> Iterator[None]:
    """The state that all of fitcli's arithmetic runs in, for as long as the context lasts."""
    with np.errstate():
        set_up_numpy()
        yield


def ordered_map(work: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """`map` in threads. A lone item starts none, so small jobs pay nothing."""
    pending: deque[_Task] = deque()
    for task in _submitted(work, items):
        pending.append(task)
        while pending and (len(pending) >= 2 * thread_count() or not pending[0].outcome.empty()):
            yield _result(pending.popleft())
    while pending:
        yield _result(pending.popleft())


def prompt_map(work: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """The same for items that may stall, as a pipe's do. A thread waits for them, so no result or error has to."""
    pending: Queue[_Task | None] = Queue(max(2 * thread_count() - 2, 1))

    def feed() -> None:
        for task in _submitted(work, items):
            pending.put(task)
        pending.put(None)

    threading.Thread(target=feed, daemon=True).start()
    while task := pending.get():
        yield _result(task)


def _submitted(work: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[_Task]:
    """A fault in drawing an item comes as a last task, since an earlier item may hold an earlier one."""
    seniority = next(_tickets)
    try:
        for number, item in enumerate(items):
            _tasks.put(task := _Task((seniority, number), work, [item], SimpleQueue()))
            if number == 1:
                _start_helpers()
            yield task
    except Exception as error:
        task = _Task((seniority, -1), work, [], SimpleQueue())
        task.outcome.put((None, error))
        yield task


def _result(task: _Task) -> Any:
    with suppress(Empty):
        while task.outcome.empty():
            _tasks.get_nowait().run()
    result, error = task.outcome.get()
    if error:
        raise error
    return result
