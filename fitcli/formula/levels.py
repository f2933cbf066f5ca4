"""The levels of a category, numbered as they first appear and put in order only at the end."""

import csv
import re
import sys
import unicodedata
from collections.abc import Iterable, Sequence
from decimal import Decimal
from itertools import takewhile
from typing import Any

import numpy as np

from fitcli import limits
from fitcli.arrays import Array
from fitcli.data.blocks import Places
from fitcli.data.cells.labels import Labels
from fitcli.data.cells.numbers import MARKS, read_number
from fitcli.data.sources import ENCODING_HINT, is_undecodable
from fitcli.errors import DataError, UsageError, listed, quote
from fitcli.formula import calendar
from fitcli.formula.terms import Variable

MISSING_CODE = -1
_NEW = -2
_PLAIN_DECIMAL = re.compile(r"[-+]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)")
_NEEDS_QUOTES = re.compile(r'[,"\r\n]')
_MOST_LEVELS_COMPARED = 10_000  # more are identifiers, among which some are alike by chance


def _without_spelling(name: str) -> Decimal | str:
    """What two levels have in common if they differ only in letter case, or as 3.1 and 3.10 do."""
    if _PLAIN_DECIMAL.fullmatch(name):
        return Decimal(name)
    return unicodedata.normalize("NFKC", name).casefold().rstrip(".")


def _number_in(name: str) -> Decimal | None:
    """The value of a level that is a number in any spelling, such as 7, 1e+05 or 5%."""
    if _PLAIN_DECIMAL.fullmatch(name):
        return Decimal(name)
    values = (read_number(name, mark) for mark in MARKS)
    return next((Decimal(repr(value)) for value in values if value is not None), None)


class Levels:
    most, noun = limits.LEVELS, "levels"

    def __init__(self, column: str, fixed: Sequence[str] | None = None, declared: Sequence[str] = ()) -> None:
        """`fixed` levels come from a saved model: they keep their order, and no other is allowed."""
        self.column, self.names, self._is_fixed = column, list(fixed or ()), fixed is not None
        self._codes: dict[str | None, int] = {None: MISSING_CODE} | {n: code for code, n in enumerate(self.names)}
        self._declared = {name: place for place, name in enumerate(declared)}  # where the source has an order
        self._recoding: tuple[list[str | None], Array] = [], np.empty(0, np.int32)

    def encode(self, labels: Labels, places: Places) -> Array:
        """The code of each row. Only a level that some row has is admitted, and in the order of the rows."""
        recoding = self._recoding_for(labels)
        codes = recoding.take(labels.codes)
        rows = np.flatnonzero(codes == _NEW)
        if len(rows):
            first_rows = np.sort(rows[np.unique(labels.codes[rows], return_index=True)[1]])
            new = labels.codes[first_rows]
            names = [labels.levels[code] for code in new.tolist()]
            recoding[new] = self._codes_of(names, places.take(first_rows))
            codes[rows] = recoding.take(labels.codes[rows])
        return codes

    def _recoding_for(self, labels: Labels) -> Array:
        """From the codes of a file's labels to these. It is kept for the file's next block."""
        levels, recoding = self._recoding
        if levels is not labels.levels:
            recoding = recoding[:0]
            for name in labels.reader.declared_order if labels.reader else ():
                self._declared.setdefault(name, len(self._declared))
        if (lacking := len(labels.levels) - len(recoding)) > 0:
            recoding = np.append(recoding, np.full(lacking, _NEW, np.int32))
            self._recoding = labels.levels, recoding
        return recoding

    def _codes_of(self, names: list[str | None], places: Places) -> list[int]:
        """Admits those that are new. `places` has a row for each name."""
        codes = self._codes
        for row, name in enumerate(names):
            if name is not None and name not in codes:
                codes[name] = self._admit(name, places, row)
        return [codes[name] for name in names]

    def known_codes(self, labels: Labels) -> Array:
        """The same, where a new level counts as missing."""
        return np.array([self._codes.get(name, MISSING_CODE) for name in labels.levels]).take(labels.codes)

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
        """The levels that differ from a name only in spelling. 1e+05 finds 100000, but 10E1 does not find 1E2."""
        keys = list(map(_without_spelling, self.names))
        for wanted in (_without_spelling(name), _number_in(name), name.replace(",", ".")):
            if wanted in keys:
                return [code for code, key in enumerate(keys) if key == wanted]
        return []

    def _too_many(self, cell: str) -> DataError:
        return DataError(f"{cell} is past the limit of {self.most:,} {self.noun}", "is this column an identifier?")

    def order(self, baseline: str | None = None) -> list[int]:
        """The codes in the order of a report, after that of the baseline if one was chosen."""
        codes = list(range(len(self.names))) if self._is_fixed else self._sorted()
        if baseline is None:
            return codes
        first = self.code_of(baseline, f"base={baseline}")
        return [first, *(code for code in codes if code != first)]

    def code_of(self, typed: str, described: str) -> int:
        """Of a level that the user named."""
        name = typed.strip()
        for code in [self.names.index(name)] if name in self.names else self._alike(name):
            return code
        choices = listed((quote(self.names[code]) for code in self.order()), 12)
        raise UsageError(f"{described} is not a value of {self.column}", f"choose from {choices}")

    def _sorted(self) -> list[int]:
        """In the declared order; else by value if every level is a number, and else by name whatever its case."""
        codes = sorted(range(len(self.names)), key=self.names.__getitem__)
        values = list(takewhile(lambda value: value is not None, map(_number_in, self.names)))
        keys: list[Any] = values if len(values) == len(codes) else list(map(str.casefold, self.names))
        codes.sort(key=keys.__getitem__)
        if self._declared:
            codes.sort(key=lambda code: self._declared.get(self.names[code], len(self._declared)))
        return codes

    def in_order(self, baseline: str | None = None) -> list[str]:
        return [self.names[code] for code in self.order(baseline)]

    def notices(self) -> list[str]:
        """Aa and aa, or 3.1 and 3.10, may well be different things, so they stay apart, but not in silence."""
        first: dict[Decimal | str, str] = {}
        for name in self.names if len(self.names) <= _MOST_LEVELS_COMPARED else ():
            if (twin := first.setdefault(_without_spelling(name), name)) != name:
                return [
                    f"{self.column} has {self.noun} as alike as {quote(twin)} and {quote(name)}; they are kept apart"
                ]
        return []


class CalendarLevels(Levels):
    """Those of weekday(), month() or hour(), which may also be named by three letters or by number."""

    def __init__(self, column: str, function: str, fixed: Sequence[str] | None) -> None:
        super().__init__(column, fixed, declared=list(calendar.LEVELS[function].values()))
        self._function = function

    def _alike(self, name: str) -> list[int]:
        wanted = calendar.value_of(self._function, name)
        return [code for code, known in enumerate(self.names) if calendar.value_of(self._function, known) == wanted]


def levels_of(category: Variable, fixed: Sequence[str] | None = None) -> Levels:
    if category.derivation is None:
        return Levels(category.name, fixed)
    return CalendarLevels(category.name, category.derivation.op, fixed)


class Groups(Levels):
    most, noun = limits.GROUPS, "groups"


def joined_name(parts: Iterable[str]) -> str:
    """Of a combination of levels, as a line of CSV: Oslo, 2024."""
    return ", ".join('"' + part.replace('"', '""') + '"' if _NEEDS_QUOTES.search(part) else part for part in parts)


def name_parts(name: str) -> list[str]:
    """The levels that `joined_name` was given."""
    return next(csv.reader([name], skipinitialspace=True))


def joined_labels(parts: Sequence[Labels]) -> Labels:
    """Each row's combination of several labels, which is missing if any of them is."""
    codes = np.zeros(len(parts[0].codes), np.int64)
    for part in parts:
        _, first_rows, codes = np.unique(codes * len(part.levels) + part.codes, return_index=True, return_inverse=True)
    combinations = zip(
        *([part.levels[code] for code in part.codes[first_rows].tolist()] for part in parts), strict=True
    )
    return Labels(codes, [None if None in levels else joined_name(levels) for levels in combinations])


class JoinedGroups(Groups):
    """Those of --by a,b: the combinations that some row has, in the order of a, and then of b."""

    def __init__(self, parts: Sequence[Levels]) -> None:
        super().__init__(", ".join(part.column for part in parts))
        self._parts = parts

    def _sorted(self) -> list[int]:
        ranks = [{name: rank for rank, name in enumerate(part.in_order())} for part in self._parts]
        keys = [
            [own.get(level, len(own)) for own, level in zip(ranks, name_parts(name), strict=True)]
            for name in self.names
        ]
        return sorted(range(len(keys)), key=keys.__getitem__)

    def notices(self) -> list[str]:
        return []  # the parts have their own


class Clusters(Levels):
    most, noun = sys.maxsize, "clusters"


class ClassLevels(Levels):
    """The values of a target that is a category, in any letter case."""

    def __init__(self, column: str, fixed: Sequence[str] | None = None, most: int = 2) -> None:
        super().__init__(column, fixed)
        self.most, self.noun = most, "classes"
        self._code_by_value = {_without_spelling(name): code for code, name in enumerate(self.names)}
        self._takes_any_other = len(self.names) == 2 and self.names[0] == f"not {self.names[1]}"

    def _alike(self, name: str) -> list[int]:
        if (code := self._code_by_value.get(_without_spelling(name))) is not None:
            return [code]
        return (super()._alike(name) if self._is_fixed else []) or ([0] if self._takes_any_other else [])

    def _admit(self, name: str, places: Places, row: int) -> int:
        for code in self._alike(name):
            return code
        code = self._code_by_value[_without_spelling(name)] = super()._admit(name, places, row)
        return code

    def recognised(self, labels: Labels) -> Array:
        """Each row's class, or NaN where it is missing or none of them."""
        present, which = np.unique(labels.codes, return_inverse=True)
        found = (self._alike(name) if (name := labels.levels[code]) else [] for code in present.tolist())
        return np.array([codes[0] if codes else np.nan for codes in found], float)[which]

    def _too_many(self, cell: str) -> DataError:
        if self.most > 2:
            return super()._too_many(cell)
        return DataError(
            f"{cell} is a third class, after {' and '.join(map(quote, self.names))}",
            "correct the cell, or name the target with -y; for more classes pass --family multinomial, for one class "
            "against the rest --positive, and for counts out of a total --trials",
        )

    def coding(self, positive: str | None, source: str) -> tuple[tuple[str, ...], Array]:
        """The classes as a model knows them, and the value of y for each code."""
        if len(self.names) < 2:
            raise DataError(
                f"{source}, column {quote(self.column)} has only one class, {quote(self.names[0])}",
                "a model of classes needs rows of at least two; if this is not the target, name that with -y",
            )
        if positive is None or self._is_fixed:
            return tuple(self.in_order()), np.argsort(self.order()).astype(float)
        code = self.code_of(positive, f"--positive {quote(positive)}")
        negative = self.names[1 - code] if len(self.names) == 2 else f"not {self.names[code]}"
        return (negative, self.names[code]), (np.arange(len(self.names)) == code).astype(float)
