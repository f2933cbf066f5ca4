"""Keeps BLAS to one thread while fitcli's own threads call it.

Otherwise the two kinds fight for the cores, which costs up to 8 times the CPU, and the last digits of a sum
depend on how BLAS shared it out. BLAS has one setting for the whole process, so the last call to end restores it.
"""

import os
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

# With all of these at 1 when it loads, each make of BLAS is serial already.
THREAD_VARIABLES = ("OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS")


class _Limit:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._holders: set[object] = set()
        self._undo = ExitStack()

    def hold(self, holder: object) -> None:
        from threadpoolctl import threadpool_limits

        with self._lock:
            if not self._holders:
                self._undo.enter_context(threadpool_limits(1, user_api="blas"))
            self._holders.add(holder)

    def release(self, holder: object) -> None:
        with self._lock:
            self._holders.discard(holder)
            if not self._holders:
                self._undo.close()

    def forget_holders(self) -> None:
        """A forked child has none of its parent's threads, and so none of their calls."""
        self._lock = threading.Lock()
        self._holders.clear()
        self._undo.close()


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
