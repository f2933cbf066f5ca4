"""Work spread over the cores, with results in the order given and a bounded number in flight."""

import os
import threading
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from itertools import chain, islice
from queue import SimpleQueue
from typing import Any, TypeVar

import numpy as np

Item = TypeVar("Item")
Result = TypeVar("Result")

_Slot = SimpleQueue[tuple[list[Any], BaseException | None]]  # one result, or none at the end or on an error

MOST_THREADS = 8  # each holds a few blocks, so this bounds the memory on a large machine


@cache
def thread_count() -> int:
    usable = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(usable or 1, MOST_THREADS)


def ordered_map(work: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """`map` in threads. A lone item starts none, so small jobs pay nothing."""
    remaining = iter(items)
    yield from map(work, islice(remaining, 1))
    for second in remaining:
        yield from _threaded(work, chain([second], remaining))


def _threaded(work: Callable[[Item], Result], items: Iterator[Item]) -> Iterator[Result]:
    """Each thread draws its own next item, which is then still in its core's cache."""
    # A free block this large tells glibc to keep freed memory, rather than fault it in again for each item.
    np.empty(30 << 20, np.uint8)
    slots: SimpleQueue[_Slot] = SimpleQueue()
    room = threading.Semaphore(thread_count() + 2)
    drawing, finished = threading.Lock(), threading.Event()

    def serve_one() -> None:
        slot: _Slot = SimpleQueue()
        try:
            with drawing:
                slots.put(slot)
                drawn = list(islice(items, 1))
            if not drawn:
                finished.set()
            slot.put((list(map(work, drawn)), None))
        except BaseException as error:
            finished.set()
            slot.put(([], error))

    def serve() -> None:
        np.seterr(all="ignore")
        while room.acquire() and not finished.is_set():
            serve_one()

    for _ in range(thread_count()):
        threading.Thread(target=serve, daemon=True).start()
    try:
        while True:
            results, error = slots.get().get()
            if error:
                raise error
            if not results:
                return
            room.release()
            yield results.pop()
    finally:
        finished.set()
        room.release(thread_count())
