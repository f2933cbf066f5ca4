"""Regression for the terminal, and from Python. docs/python.md shows the calls."""

from typing import TYPE_CHECKING, Any

from fitcli.errors import FitError

if TYPE_CHECKING:
    from fitcli.api.calls import compare, cost, fit, load, sweep

__version__ = "0.3.0"
__all__ = ["FitError", "compare", "cost", "fit", "load", "sweep"]


def __getattr__(name: str) -> Any:
    """The calls are imported on first use, so that the command line can prepare the process before numpy loads."""
    if name not in __all__:
        raise AttributeError(f"module 'fitcli' has no attribute {name!r}")
    from fitcli.api import calls

    return getattr(calls, name)


def __dir__() -> list[str]:
    return [*globals(), *__all__]
