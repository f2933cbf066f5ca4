"""The levels of a category, numbered as they first appear and put in order only at the end."""

import unicodedata
from collections.abc import Sequence
from contextlib import suppress
from itertools import repeat

import numpy as np

from fitcli import limits
from fitcli.arrays import Array
from fitcli.data.blocks import Places
from fitcli.data.cells.labels import Labels
from fitcli.data.sources import ENCODING_HINT, is_undecodable
from fitcli.errors import DataError, UsageError, listed, quote

MISSING_CODE = -1
_NEW = -2


def _value(name: str) -> float | str:
    """A level without its spelling. A long run of digits is an identifier, which a float would round."""
    if len(name) < 16 and name.lstrip("+-.")[:1].isdecimal():
        with suppress(ValueError):
            return float(name)
    return unicodedata.normalize("NFKC", name).casefold().rstrip(".")


class Levels:
    most, noun = limits.LEVELS, "levels"

    def __init__(self, column: str, fixed: Sequence[str] | None = None) -> None:
        """`fixed` levels come from a saved model: they keep their order, and no other is allowed."""
        self.column, self.names, self._is_fixed = column, list(fixed or ()), fixed is not None
        self._codes: dict[str | None, int] = {None: MISSING_CODE} | {n: code for code, n in enumerate(self.names)}

    def encode(self, labels: Labels, places: Places) -> Array:
        codes = np.fromiter(map(self._codes.get, labels.levels, repeat(_NEW)), np.int32, len(labels.levels))
        if (codes == _NEW).any():
            rows = np.flatnonzero(codes[labels.codes] == _NEW)
            first_rows = np.full(len(codes), -1)
            first_rows[labels.codes[rows[::-1]]] = rows[::-1]
            for row in np.sort(first_rows[first_rows >= 0]).tolist():
                name = labels.levels[labels.codes[row]]
                assert name is not None
                if name not in self._codes:
                    self._codes[name] = self._admit(name, places, row)
                codes[labels.codes[row]] = self._codes[name]
        return codes.take(labels.codes)

    def _admit(self, name: str, places: Places, row: int) -> int:
        if is_undecodable(name):
            raise DataError(f"{self._cell(name, places, row)} is not UTF-8 text", ENCODING_HINT)
        if self._is_fixed:
            alike = self._alike(name)
            if len(alike) == 1:
                return alike[0]
            raise DataError(
                f"{self._cell(name, places, row)} is not a level that the model knows",
                f"it was fitted with {listed(map(quote, self.names))}",
            )
        if len(self.names) >= self.most:
            raise self._too_many(self._cell(name, places, row))
        self.names.append(name)
        return len(self.names) - 1

    def _cell(self, name: str, places: Places, row: int) -> str:
        return f"{places.of(row)}, column {quote(self.column)}: {quote(name)}"

    def _alike(self, name: str) -> list[int]:
        """The levels that differ from a name only in letter case or in how a number is spelled."""
        return [code for code, known in enumerate(self.names) if _value(known) == _value(name)]

    def _too_many(self, cell: str) -> DataError:
        return DataError(f"{cell} is past the limit of {self.most:,} {self.noun}", "is this column an identifier?")

    def order(self) -> list[int]:
        """The codes, sorted by value if every level is a number, and else by name whatever its case."""
        codes = range(len(self.names))
        if self._is_fixed:
            return list(codes)
        values = list(map(_value, self.names))
        is_numeric = not any(isinstance(value, str) for value in values)
        keys = [
            (value if is_numeric else name.casefold(), name) for value, name in zip(values, self.names, strict=True)
        ]
        return sorted(codes, key=keys.__getitem__)

    def in_order(self) -> list[str]:
        return [self.names[code] for code in self.order()]

    def notices(self) -> list[str]:
        """Aa and aa, or 3.1 and 3.10, may well be different things, so they stay apart, but not in silence."""
        first: dict[float | str, str] = {}
        for name in self.names:
            if (twin := first.setdefault(_value(name), name)) != name:
                return [
                    f"{self.column} has {self.noun} as alike as {quote(twin)} and {quote(name)}; they are kept apart"
                ]
        return []


class Groups(Levels):
    most, noun = limits.GROUPS, "groups"


class Classes(Levels):
    """The two values of a logistic target, in any letter case."""

    most = 2

    def _admit(self, name: str, places: Places, row: int) -> int:
        alike = self._alike(name)
        return alike[0] if alike else super()._admit(name, places, row)

    def recognised(self, labels: Labels) -> Array:
        """Each row's class, or NaN where it is neither."""
        classes = [next(iter(self._alike(name or "")), np.nan) for name in labels.levels]
        return np.array(classes, float)[labels.codes]

    def _too_many(self, cell: str) -> DataError:
        return DataError(
            f"{cell} is a third class, after {' and '.join(map(quote, self.names))}",
            "a logistic target has two values: correct the cell, or name the target with -y",
        )

    def positive(self, wanted: str | None, source: str) -> int:
        if len(self.names) < 2:
            raise DataError(
                f"{source}, column {quote(self.column)} has only one class, {quote(self.names[0])}",
                "logistic regression needs rows of both classes",
            )
        if wanted is None:
            return self.order()[1]
        for code in self._alike(wanted.strip()):
            return code
        raise UsageError(
            f"--positive {quote(wanted)} is not a value of {self.column}",
            f"choose {' or '.join(map(quote, self.names))}",
        )
