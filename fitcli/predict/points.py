"""--at: one point given on the command line, or a grid of them where some values are ranges."""

import math
import re
from collections.abc import Collection, Sequence
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from fitcli.arrays import Array
from fitcli.data.blocks import Block, Echo
from fitcli.data.cells.dates import SECONDS_A_DAY, value_text
from fitcli.data.cells.readings import Reading
from fitcli.data.cells.shapes import binary_list, index_array
from fitcli.data.options import ReadOptions
from fitcli.data.sources import encode
from fitcli.data.table import Table
from fitcli.errors import DataError, UsageError, listed, quote
from fitcli.options.values import range_ends
from fitcli.predict.model_choice import Models

MOST_POINTS = 1_000_000
_MOST_WHOLE_STEPS = 1_000  # of 1, unless another step is asked for
_FEWEST_ROUND_STEPS = 10
_CLOCK_STEPS = (21_600, 3_600, 900, 300, 60, 15, 5, 1)  # in seconds
_TWO_DAYS = r"\d+[-/.][-/.\d]+:\d+[-/.][-/.\d]+"  # as in 2025-01-01:2025-03-31, where the colon is no clock's
_MICROSECONDS_A_DAY = 1_000_000 * SECONDS_A_DAY


def assignments(texts: Sequence[str]) -> dict[str, str]:
    cells = {}
    for text in texts:
        name, equals, value = text.partition("=")
        if not (equals and name.strip() and value.strip()) or name.strip() in cells:
            raise UsageError(f"--at needs NAME=VALUE, once for each name, not {quote(text)}")
        cells[name.strip()] = value
    return cells


def typed_ends(models: Models, name: str, text: str) -> list[str]:
    """The ends of the range that --at gives a column, or its one value."""
    if name not in models.first.ranges:
        return [text]
    kind = models.first.kind_of(name)
    is_two_days = kind == "date" and re.fullmatch(_TWO_DAYS, text.strip())
    return range_ends(text, may_hold_colons=kind != "number" and not is_two_days)


def read_cell(option: str, name: str, text: str, reading: Reading | None, options: ReadOptions) -> float:
    """A value typed for a column, read as a cell of that column would be."""
    table = Table.of_cells(option, {name: text}, options)
    table.adopt({name: reading} if reading else {}, [name])
    values = [value for block in table.scan([name], [], lambda block: block.numbers[0]) for value in block]
    if not values or np.isnan(values[0]):
        raise DataError(f"{option} has a missing value")
    return float(values[0])


def model_names(table: Table, usable: Collection[str], weights: str | None) -> dict[str, str]:
    """What the model calls each column of a table from --at, which may name only what the model can use."""
    names = {column.name: name for name in usable if (column := table.columns.named(name))}
    for column in table.columns.all:
        if column.name not in names and column.name not in (weights or ""):
            raise UsageError(
                f"--at {column.name} can't apply: the model has no such column",
                f"it has {listed(dict.fromkeys(usable))}",
            )
    return {column.name: names.get(column.name, column.name) for column in table.columns.all}


class PointRange(NamedTuple):
    """The points of one range."""

    name: str  # the model's
    place: int  # among the values given
    kind: str
    values: Array

    def texts(self) -> list[str]:
        if self.kind == "number":
            return [repr(value).removesuffix(".0") for value in self.values.tolist()]
        return [value_text(value, self.kind) for value in self.values.tolist()]


class Points:
    """`table` has one row, with each range at its low end. `spread` turns that row into the whole grid."""

    def __init__(
        self, models: Models, cells: dict[str, str], steps: Sequence[str], weights: str | None, options: ReadOptions
    ) -> None:
        self._models, self._options = models, options
        model = models.first
        usable = [*model.ranges, *models.labels, *model.target.columns]
        names = list(model_names(Table.of_cells("--at", cells, options), usable, weights).values())
        texts = list(cells.values())
        ends = [typed_ends(models, name, text) for name, text in zip(names, texts, strict=True)]
        ranged = [place for place, each in enumerate(ends) if len(each) > 1]
        if len(steps) > len(ranged) or 1 < len(steps) < len(ranged):
            raise UsageError("--step needs a range to go with it", "give one for each --at NAME=LOW..HIGH, or for all")
        each_step: Sequence[str | None] = steps if len(steps) > 1 else [next(iter(steps), None)] * len(ranged)
        self.axes = [
            self._axis(names[place], place, texts[place], step) for place, step in zip(ranged, each_step, strict=True)
        ]
        self._shape = [len(axis.values) for axis in self.axes]
        _check_count(math.prod(self._shape))
        for place in ranged:
            texts[place] = ends[place][0]
        self._texts = texts
        self.table = Table.of_cells("--at", dict(zip(cells, texts, strict=True)), options)

    def _axis(self, name: str, place: int, text: str, step_text: str | None) -> PointRange:
        """The points of a range. Without a step they are round numbers, and the high end is among them."""
        kind, reading = self._models.first.kind_of(name), self._models.first.readings.get(name)
        ends = typed_ends(self._models, name, text)
        if len(ends) != 2 or not all(map(str.strip, ends)):
            raise UsageError(f"--at {name} needs both ends of a range, as LOW..HIGH, not {quote(text)}")
        low, high = (_exact(read_cell("--at", name, end, reading, self._options), kind) for end in ends)
        if low > high:
            raise UsageError(f"--at {name} needs LOW..HIGH with LOW below HIGH, not {quote(text)}")
        step = _usual_step(low, high, kind) if step_text is None else self._step(name, step_text)
        count = (high - low) // step + 1
        _check_count(count)
        # In whole numbers, so that 0.1 + 2 × 0.1 is 0.3.
        scale = math.lcm(low.denominator, step.denominator)
        start, stride = int(low * scale), int(step * scale)
        values = [(start + number * stride) / scale for number in range(count)]
        if step_text is None and values[-1] < float(high):
            values.append(float(high))
        return PointRange(name, place, kind, np.array(values))

    def _step(self, name: str, text: str) -> Fraction:
        """For dates and durations, a plain number counts days."""
        model = self._models.first
        kind = model.kind_of(name)
        try:
            step = float(text)
        except ValueError:
            reading = model.readings.get(name) if kind == "number" else Reading("duration")
            try:
                step = read_cell("--step", name, text, reading, self._options._replace(date_format=None))
            except DataError:
                step = math.nan
        if not (0 < step < math.inf and _exact(step, kind)):
            wanted = "a number above 0" if kind == "number" else "a number of days above 0, or a duration such as 6h"
            raise UsageError(f"--step needs {wanted}, not {quote(text)}")
        return _exact(step, kind)

    def indices(self) -> list[Array]:
        """For each axis, which of its values each point has. The last axis runs fastest."""
        return list(np.indices(self._shape).reshape(len(self._shape), math.prod(self._shape)))

    def spread(self, row: Block, numbers: list[str]) -> Block:
        """`numbers` names the rows of the block's numbers."""
        if not self.axes:
            return row
        first_row = np.zeros(math.prod(self._shape), int)
        block = row.take(first_row)
        remainders = dict(block.remainders)
        cells = [binary_list([encode(text)]).take(index_array(first_row)) for text in self._texts]
        for axis, indices in zip(self.axes, self.indices(), strict=True):
            if axis.name in numbers:
                block.numbers[numbers.index(axis.name)] = axis.values[indices]
                remainders.pop(numbers.index(axis.name), None)
            if row.echo:
                cells[axis.place] = binary_list(list(map(encode, axis.texts()))).take(index_array(indices))
        return block._replace(
            low=block.numbers.min(axis=1),
            high=block.numbers.max(axis=1),
            remainders=remainders,
            echo=row.echo and Echo(texts=cells, cells=lambda: cells, lines=None),
        )


def _check_count(count: int) -> None:
    if count > MOST_POINTS:
        raise UsageError(f"--at asks for more points than the limit of {MOST_POINTS:,}", "give a larger --step")


def _exact(value: float, kind: str) -> Fraction:
    """The decimal that was typed, or a whole number of microseconds."""
    if kind == "number":
        return Fraction(repr(value))
    return Fraction(round(Fraction(value) * _MICROSECONDS_A_DAY), _MICROSECONDS_A_DAY)


def _usual_step(low: Fraction, high: Fraction, kind: str) -> Fraction:
    """1 between whole numbers, as for years and days; otherwise a round step that gives ten points or more."""
    width = high - low
    are_whole = low.denominator == high.denominator == 1
    if kind == "date" and (are_whole or width >= _FEWEST_ROUND_STEPS):
        return Fraction(1)
    is_count = are_whole and max(-low, high) > 1 and width <= _MOST_WHOLE_STEPS  # 0..1 is more likely a share
    if is_count or not width:
        return Fraction(1)
    longest = width / _FEWEST_ROUND_STEPS
    if kind == "number" or longest >= 1:
        return _rounded_down(longest)
    seconds = longest * SECONDS_A_DAY
    return Fraction(next((step for step in _CLOCK_STEPS if step <= seconds), _rounded_down(seconds))) / SECONDS_A_DAY


def _rounded_down(value: Fraction) -> Fraction:
    """Rounds down to 1, 2 or 5 times a power of ten."""
    power = Fraction(10) ** (len(str(value.numerator)) - len(str(value.denominator)) - 1)
    return max(power * digit for digit in (1, 2, 5, 10, 20, 50) if power * digit <= value)
