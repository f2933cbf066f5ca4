"""A model's parameters, and how the user's text names them and gives them values."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from fitcli.arrays import Array
from fitcli.errors import UsageError, listed, quote
from fitcli.options.spec import Spec
from fitcli.options.values import finite_number


def squeezed(name: str) -> str:
    """The name without spaces or letter case, so that what the user typed can be matched loosely."""
    return "".join(name.casefold().split())


def theta_symbols(count: int, has_intercept: bool) -> list[str]:
    """The names theta0, theta1 and so on. theta1 is the first term, with or without an intercept."""
    first = 0 if has_intercept else 1
    return [f"theta{number}" for number in range(first, first + count)]


def _bound(text: str) -> tuple[float, float]:
    ends = [end.strip() for end in text.split(":")]
    if len(ends) == 2 and any(ends):
        low = -np.inf if ends[0].lower() in ("", "-inf") else finite_number(ends[0], "--bound")
        high = np.inf if ends[1].lower() in ("", "inf") else finite_number(ends[1], "--bound")
        if low <= high:
            return low, high
    raise UsageError(f"--bound needs LOW:HIGH with LOW below HIGH, not {quote(text)}", "either may be left empty")


class Effects(NamedTuple):
    """What each level of an absorbed factor adds to the prediction that the terms give."""

    levels: list[str]
    values: Array


class Parameters(NamedTuple):
    """The table of a model's parameters. Each is free, unless it is held or bounded."""

    names: list[str]
    has_intercept: bool
    held: Mapping[int, float] = {}  # by position
    bounds: Mapping[int, tuple[float, float]] = {}  # an open end is infinite

    def constrained(self, spec: Spec) -> "Parameters":
        """These parameters with the spec's --hold and --bound applied."""
        bounds = {index: _bound(text) for index, text in self._assigned_texts(spec.bounds, "--bound").items()}
        return self._replace(held=self.assignments(spec.holds, "--hold"), bounds=bounds)

    @property
    def is_free(self) -> Array:
        is_free = np.ones(len(self.names), bool)
        is_free[list(self.held)] = False
        return is_free

    def with_held(self, theta: Array) -> Array:
        theta = theta.copy()
        theta[list(self.held)] = list(self.held.values())
        return theta

    def constraints(self, theta: Array) -> dict[str, str]:
        """The parameters that were not free to move at θ, each marked as "held" or "at bound"."""
        at_bound = {self.names[index]: "at bound" for index, ends in self.bounds.items() if theta[index] in ends}
        return at_bound | {self.names[index]: "held" for index in self.held}

    @property
    def symbols(self) -> list[str]:
        return theta_symbols(len(self.names), self.has_intercept)

    def find(self, text: str) -> int:
        """The position of the parameter that the user gave by its name, or as theta1 or θ1."""
        wanted = text.strip().strip("`")
        for simplified in (str, squeezed):
            matches = [index for index, name in enumerate(self.names) if simplified(name) == simplified(wanted)]
            if len(matches) == 1:
                return matches[0]
        number = wanted.lower().removeprefix("theta").removeprefix("θ").lstrip("_")
        symbols = self.symbols
        if number != wanted and (symbol := "theta" + (number.lstrip("0") or number[:1])) in symbols:
            return symbols.index(symbol)
        known = (f"{symbol} ({name})" for symbol, name in zip(symbols, self.names, strict=True))
        raise UsageError(f"the model has no parameter {quote(text)}", f"it has {listed(known)}")

    def _assigned_texts(self, texts: tuple[str, ...], option: str) -> dict[int, str]:
        """The VALUE of each NAME=VALUE,NAME=VALUE in the texts, by position. A name may itself hold commas."""
        values = {}
        for text in texts:
            name = ""
            for piece in text.split(","):
                head, equals, value = piece.rpartition("=")
                if not equals:
                    name += piece + ","
                    continue
                index, name = self.find(name + head), ""
                if index in values:
                    raise UsageError(f"{option} gives {self.names[index]} twice")
                values[index] = value
            if name:
                raise UsageError(f"{option} takes NAME=VALUE, not {quote(text)}")
        return values

    def assignments(self, texts: tuple[str, ...], option: str) -> dict[int, float]:
        """The values that NAME=VALUE texts give, by position."""
        return {index: finite_number(text, option) for index, text in self._assigned_texts(texts, option).items()}

    def some_values(self, text: str, option: str) -> dict[int, float]:
        """The values in a text that gives some parameters by name, or all of them in order."""
        return self.assignments((text,), option) if "=" in text else dict(enumerate(self.theta(text, option).tolist()))

    def theta(self, text: str, option: str) -> Array:
        """θ from a text that gives every parameter in order, or names every one that is not held."""
        if "=" in text:
            values = {**self.held, **self.assignments((text,), option)}
        else:
            values = dict(enumerate(finite_number(piece, option) for piece in text.split(",")))
        count = len(self.names)
        if len(values) != count:
            raise UsageError(
                f"{option} {text} has {len(values)} of the model's {count} parameters"
                if len(values) < count
                else f"{option} {text} has {len(values)} values, but the model takes {count}",
                f"give one for each of {listed(self.names)}",
            )
        return np.array([values[index] for index in range(count)])
