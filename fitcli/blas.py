"""Keeps BLAS to one thread while fitcli's own threads call it.

Otherwise the two kinds fight for the cores, which costs up to 8 times the CPU, and the last digits of a sum
depend on how BLAS shared it out. BLAS has one setting for the whole process, so the last call to end restores it.
"""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

# With all of these at 1 when it loads, each make of BLAS is serial already.
THREAD_VARIABLES = ("OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS")


class _Limit:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._holders: set[object] = set()
        self._limiter: Any = None

    def hold(self, holder: object) -> None:
        with self._lock:
            self._holders.add(holder)
            self._update()

    def release(self, holder: object) -> None:
        with self._lock:
            self._holders.discard(holder)
            self._update()

    def forget_holders(self) -> None:
        """A forked child has none of its parent's threads, and so none of their calls."""
        self._lock = threading.Lock()
        self._holders.clear()
        self._update()

    def _update(self) -> None:
        """threadpoolctl heeds only the thread that set a limit, for as long as that lives. But the call that lifts
        the limit may not be the one that set it, so each change is made by a thread that ends at once.
        """
        if bool(self._holders) == (self._limiter is not None):
            return
        from threadpoolctl import threadpool_limits

        def change() -> None:
            if self._holders and self._limiter is None:
                self._limiter = threadpool_limits(1, user_api="blas")
            elif not self._holders and self._limiter is not None:
                self._limiter.restore_original_limits()
                self._limiter = None

        with suppress(RuntimeError):  # the system allows no more threads, so there are no helpers to fight with
            thread = threading.Thread(target=change)
            thread.start()
            thread.join()


_limit = _Limit()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_limit.forget_holders)


@contextmanager
def serial_blas() -> Iterator[None]:
    if all(os.environ.get(name) == "1" for name in THREAD_VARIABLES):
        yield
        return
    holder = object()
    try:
        _limit.hold(holder)
        yield
    finally:
        _limit.release(holder)
