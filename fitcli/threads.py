"""Work spread over the cores, with results in the order given and a bounded number in flight.

There is one busy thread for each core, however many maps feed each other: they share the helpers, and a
caller that would wait for a result does some of the work instead. The helpers belong to one `working` context
and end with it, so a call leaves no thread behind, and shares nothing with another call or a forked process.

Threads wait only on SimpleQueue and plain locks. Those written in Python can be left locked by a KeyboardInterrupt.
"""

import heapq
import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar, copy_context
from functools import cache
from io import IOBase
from itertools import count
from queue import SimpleQueue
from typing import Any, TypeVar

import numpy as np

from fitcli import container
from fitcli.blas import serial_blas

Item = TypeVar("Item")
Result = TypeVar("Result")

MOST_THREADS = 8  # each holds a few blocks, so this bounds the memory on a large machine
_BYTES_A_THREAD = 128 << 20  # of a container's limit: its blocks, and its share of the libraries and the kept rows
_NUMPY_BUFFER = 1024  # numpy copies rows shorter than its buffer, which is 5% of a wide fit
_STALLED_SECONDS = 0.1  # a thread that takes longer to draw an item is waiting on a pipe, and can't be hurried


@cache
def thread_count() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    counts = [cores or 1, container.cpu_quota() or MOST_THREADS, MOST_THREADS]
    if limit := container.memory_limit():
        counts.append(max(limit // _BYTES_A_THREAD, 1))
    return min(counts)


class _Abandoned(Exception):
    """The call has ended, so what is left of its work is dropped."""


class _Task:
    def __init__(self, work: Callable[[Any], Any], item: Any) -> None:
        self._work, self._item = work, item
        self.outcome: SimpleQueue[tuple[Any, Exception | None]] = SimpleQueue()

    def run(self) -> None:
        item, self._item = self._item, None  # so that it is freed before the result is taken
        try:
            self.outcome.put((self._work(item), None))
        except Exception as error:
            self.outcome.put((None, error))


def _started(work: Callable[[], None]) -> threading.Thread:
    """A thread with its starter's crew and numpy settings, which are both context variables."""
    thread = threading.Thread(target=copy_context().run, args=[work], name="fitcli", daemon=True)
    thread.start()
    return thread


class _Crew:
    """The helper threads of one call, and the tasks that wait for them."""

    def __init__(self) -> None:
        self.feeders: list[tuple[threading.Thread, SimpleQueue[bool]]] = []  # of prompt_map, each with its `has_room`
        self.files: list[IOBase] = []
        self._helpers: list[threading.Thread] = []
        self._lock = threading.Lock()
        self._map_numbers = count()
        self._waiting: list[tuple[int, int, _Task]] = []  # a heap, by the number of the map and then of the item
        self._unfinished: set[_Task] = set()
        self._bell: SimpleQueue[None] = SimpleQueue()  # rung for each task, and at the end
        self._has_ended = False

    def submitted(self, work: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[_Task]:
        """A fault in drawing an item comes as a last task, since an earlier item may hold an earlier one."""
        # A map begins before those that feed it, so its tasks go first and nothing piles up.
        map_number = next(self._map_numbers)
        try:
            for number, item in enumerate(items):
                task = _Task(work, item)
                with self._lock:
                    if self._has_ended:
                        raise _Abandoned
                    self._unfinished.add(task)
                    heapq.heappush(self._waiting, (map_number, number, task))
                    if number == 1:  # a lone item starts no thread, so small jobs pay nothing
                        self._start_helpers()
                if self._helpers:
                    self._bell.put(None)
                yield task
        except Exception as error:
            task = _Task(work, None)
            task.outcome.put((None, error))
            yield task

    def result(self, task: _Task) -> Any:
        while task.outcome.empty() and self._run_next():
            pass
        result, error = task.outcome.get()
        if error:
            raise error
        return result

    def end(self) -> None:
        with self._lock:
            self._has_ended = True
            self._waiting.clear()
            for task in self._unfinished:  # a helper may be waiting for it, in a map inside its own task
                task.outcome.put((None, _Abandoned()))
        self._bell.put(None)
        for helper in self._helpers:
            helper.join()
        for feeder, has_room in self.feeders:
            has_room.put(False)
            feeder.join(_STALLED_SECONDS)
        for file in self.files:
            file.close()

    def _start_helpers(self) -> None:
        with suppress(RuntimeError):  # the system allows no more threads, so those there are do the work
            while len(self._helpers) < thread_count() - 1:
                self._helpers.append(_started(self._help))

    def _help(self) -> None:
        while not self._has_ended:
            if not self._run_next():
                self._bell.get()
        self._bell.put(None)  # for the next helper

    def _run_next(self) -> bool:
        with self._lock:
            if not self._waiting:
                return False
            *_, task = heapq.heappop(self._waiting)
        task.run()
        with self._lock:
            self._unfinished.remove(task)
        return True


_crew: ContextVar[_Crew | None] = ContextVar("crew", default=None)


@contextmanager
def _current_crew() -> Iterator[_Crew]:
    """That of the enclosing `working`, or else a new one for as long as the context lasts."""
    if crew := _crew.get():
        yield crew
        return
    crew = _Crew()
    try:
        yield crew
    finally:
        crew.end()


@contextmanager
def working() -> Iterator[None]:
    """The state that all of fitcli's arithmetic runs in, for as long as the context lasts."""
    # NaN and infinity are part of the arithmetic here; each is checked for where it matters.
    with np.errstate(all="ignore"), serial_blas(), _current_crew() as crew:
        np.setbufsize(_NUMPY_BUFFER)  # which errstate puts back
        token = _crew.set(crew)
        try:
            yield
        finally:
            _crew.reset(token)


def close_at_end(file: IOBase) -> None:
    """Of the enclosing `working`. Otherwise an error would keep the file open for as long as its traceback lives."""
    if crew := _crew.get():
        crew.files.append(file)


def ordered_map(work: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """`map` in threads. The items are drawn in the caller's own thread, as a database may need."""
    with _current_crew() as crew:
        pending: deque[_Task] = deque()
        for task in crew.submitted(work, items):
            pending.append(task)
            while pending and (len(pending) >= 2 * thread_count() or not pending[0].outcome.empty()):
                yield crew.result(pending.popleft())
        while pending:
            yield crew.result(pending.popleft())


def prompt_map(work: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """The same for items that may stall, as a pipe's do. A thread waits for them, so no result or error has to."""
    pending: SimpleQueue[_Task | None] = SimpleQueue()
    has_room: SimpleQueue[bool] = SimpleQueue()  # True for each item that may be drawn ahead, and False to stop
    for _ in range(max(2 * thread_count() - 2, 1)):
        has_room.put(True)

    def feed() -> None:
        for task in crew.submitted(work, items):
            if not has_room.get():
                return
            pending.put(task)
        pending.put(None)

    with _current_crew() as crew:
        crew.feeders.append((_started(feed), has_room))
        while task := pending.get():
            has_room.put(True)
            yield crew.result(task)
