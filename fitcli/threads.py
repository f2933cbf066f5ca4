"""Work spread over the cores, with results in the order given and a bounded number in flight."""

import os
import threading
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from itertools import islice
from queue import SimpleQueue
from typing import TYPE_CHECKING, TypeVar

import numpy as np

if TYPE_CHECKING:
    from concurrent.futures import Future, ThreadPoolExecutor

Item = TypeVar("Item")
Result = TypeVar("Result")

MOST_THREADS = 8  # each holds a few blocks, so this bounds the memory on a large machine


@cache
def thread_count() -> int:
    usable = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(usable or 1, MOST_THREADS)


@cache
def _pool() -> "ThreadPoolExecutor":
    from concurrent.futures import ThreadPoolExecutor

    return ThreadPoolExecutor(thread_count(), initializer=np.seterr, initargs=("ignore",))


def ordered_map(work: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """`map` in threads. A lone item starts none, so small jobs pay nothing."""
    remaining = iter(items)
    yield from map(work, islice(remaining, 1))
    for second in remaining:
        yield from _threaded(work, second, remaining)


def _threaded(work: Callable[[Item], Result], first: Item, rest: Iterator[Item]) -> Iterator[Result]:
    # Items are drawn in a thread of their own, so a slow source never holds back a finished result.
    pending: SimpleQueue[Future[Result] | BaseException | None] = SimpleQueue()
    room = threading.Semaphore(thread_count() + 1)
    abandoned = threading.Event()
    pool = _pool()

    def feed() -> None:
        np.seterr(all="ignore")
        try:
            for item in rest:
                pending.put(pool.submit(work, item))
                del item
                room.acquire()
                if abandoned.is_set():
                    return
            pending.put(None)
        except BaseException as error:
            pending.put(error)

    pending.put(pool.submit(work, first))
    threading.Thread(target=feed, daemon=True).start()
    try:
        while (future := pending.get()) is not None:
            if isinstance(future, BaseException):
                raise future
            result = future.result()
            room.release()
            yield result
    finally:
        abandoned.set()
        room.release()
