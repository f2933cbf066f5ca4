"""A list that moves to a temporary file when it outgrows a memory budget."""

import os
import sys
import threading
from collections.abc import Iterator
from typing import IO, Generic, TypeVar

from fitcli import container, limits
from fitcli.errors import DataError, UsageError

Item = TypeVar("Item")


def memory_budget() -> int:
    """The bytes of rows to keep in memory."""
    if (megabytes := os.environ.get("FITCLI_MEMORY_MB")) is not None:
        if not megabytes.isdecimal():
            raise UsageError(f"FITCLI_MEMORY_MB must be a whole number of megabytes, not {megabytes}")
        return int(megabytes) << 20
    budgets = [limits.MEMORY_MB << 20]
    if limit := container.memory_limit():
        budgets.append(limit // 8)  # the rest is for the libraries, the blocks in flight and the solver's copies
    if sys.platform != "win32":
        import resource

        for kind in (resource.RLIMIT_AS, resource.RLIMIT_DATA):
            limit, _ = resource.getrlimit(kind)
            if limit != resource.RLIM_INFINITY:
                budgets.append(limit // 16)  # libraries and threads reserve most of what a ulimit allows
    return min(budgets)


class Spool(Generic[Item]):
    """The file has no name, so the system removes it however the process ends."""

    def __init__(self, budget: int) -> None:
        self.bytes = 0
        self._budget = budget
        self._held: list[Item] = []
        self._offsets: list[int] = []
        self._file: IO[bytes] | None = None
        self._lock = threading.Lock()

    def append(self, item: Item, size: int) -> None:
        self.bytes += size
        if self.bytes <= self._budget:
            self._held.append(item)
            return
        import pickle
        import tempfile

        try:
            self._file = self._file or tempfile.TemporaryFile(prefix="fitcli-")  # noqa: SIM115
            self._offsets.append(self._file.seek(0, os.SEEK_END))
            pickle.dump(item, self._file, protocol=5)
            self._file.flush()
        except OSError as error:
            raise DataError(
                f"can't keep the rows in a temporary file: {error.strerror}",
                "point TMPDIR at a disk with room, or raise FITCLI_MEMORY_MB",
            ) from error

    def __len__(self) -> int:
        return len(self._held) + len(self._offsets)

    def __getitem__(self, index: int) -> Item:
        if index < len(self._held) or self._file is None:
            return self._held[index]
        import pickle

        with self._lock:
            self._file.seek(self._offsets[index - len(self._held)])
            item: Item = pickle.load(self._file)
        return item

    def __iter__(self) -> Iterator[Item]:
        return (self[index] for index in range(len(self)))

    def __del__(self) -> None:
        if self._file:
            self._file.close()
