"""Settings of the whole process, made before numpy and Arrow load. Each saves over 3% of some run."""

import gc
import importlib
import os
import sys
import threading
from types import ModuleType
from typing import Any

from fitcli.blas import THREAD_VARIABLES

SELDOM_USED = (
    *("ctypes", "ipaddress", "pickle", "socket", "subprocess"),  # which typer, numpy and Arrow import for rare needs
    *("numpy._core._add_newdocs", "numpy._core._add_newdocs_scalars"),  # which only attach docstrings to functions
)


def defer_import(name: str, **known: Any) -> None:
    """Make `import name` give a stand-in, which imports the module when asked for anything that is not `known`."""
    stand_in, lock = ModuleType(name), threading.Lock()

    def from_module(attribute: str) -> Any:
        with lock:
            if sys.modules.get(name) is stand_in:
                del sys.modules[name]
        return getattr(importlib.import_module(name), attribute)

    vars(stand_in).update(known, __getattr__=from_module)
    sys.modules.setdefault(name, stand_in)


def tune_process() -> None:
    for name in THREAD_VARIABLES:
        os.environ[name] = "1"  # so that BLAS does not even start its threads
    # Arrow's own allocator is no quicker here, keeps more memory, and reserves more than a ulimit may allow.
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
    gc.set_threshold(200_000)  # imports make many objects and no garbage
    # Once it has freed a block this large, glibc keeps freed memory rather than fault it in again for each chunk.
    bytes(30 << 20)
    for name in SELDOM_USED:
        defer_import(name)
    # numpy.linalg loads all of numpy's type aliases, a tenth of a small run, to write NDArray[...] in annotations.
    defer_import("numpy._typing", NDArray=list, __path__=[])
    # plotext would typeset its whole manual on import, which is a third of a small run with a plot.
    defer_import("plotext._doc.doc", docs=None, __path__=[])
